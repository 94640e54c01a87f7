"""Predict each subject from a model that was fitted without them."""

import warnings
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import pandas as pd

from jmlib.data.tables import Table, refuse, spell
from jmlib.errors import DataError, first_few

Tables = tuple[pd.DataFrame, ...]
Method = Callable[[Tables, Tables, int], pd.Series | pd.DataFrame]


def cross_validate(
    method: Method,
    visits: pd.DataFrame,
    subjects: pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    id: str,
    folds: int = 5,
    seed: int | np.random.Generator = 0,
    n_jobs: int | None = None,
) -> Any:
    """Deal the subjects into folds, and predict each fold from the others.

    Parameters
    ----------
    method : callable
        ``method(train, test, seed)`` fits a model to `train` and returns its predictions for
        `test`: a Series or DataFrame indexed by id. Each of `train` and `test` is the tuple
        ``(visits, subjects)``, with `covariates` third if given. The test tables are whole, so
        `method` must ignore what follows its landmark, as ``predict_survival`` does.
    visits, subjects, covariates : DataFrame
        The tables. All of a subject's rows go to the same fold.
    id : str
        The column that names the subject, in every table.
    folds : int
        The number of folds, and so of fits.
    seed : int or numpy.random.Generator
        The folds depend only on this and on the set of ids, so methods that are given the same
        integer are compared on the same folds. A generator moves on, and deals new folds at each
        call. It also sets the integer seed that `method` gets.
    n_jobs : int, optional
        Folds to run at once; give each fit ``cores=1``. By default one, or as
        ``joblib.parallel_config`` says.

    Returns
    -------
    Series or DataFrame
        The predictions, indexed by id in the order of `subjects`, and missing for those whom
        `method` did not predict, as ``predict_survival`` does not for those who enter after the
        landmark. Its warnings are repeated with the number of their fold.

    Examples
    --------
    >>> import jmlib as jm
    >>> def cox_score(train, test, seed):
    ...     fit = jm.classical.cox("Surv(followup, died) ~ age", train[1], id="id")
    ...     return test[1].set_index("id")["age"] * fit.params[0]
    >>> visits, subjects = jm.datasets.load_pbc()
    >>> score = cross_validate(cox_score, visits, subjects, id="id")
    >>> outcome = subjects.set_index("id")
    >>> round(jm.accuracy.auc(score, outcome["followup"], outcome["died"], horizon=5), 2)
    0.67
    """
    given = {"visits": visits, "subjects": subjects, "covariates": covariates}
    tables = [Table(name, frame, id) for name, frame in given.items() if frame is not None]
    ids = pd.Index(tables[1].ids)
    if ids.has_duplicates:
        refuse("An id is repeated in subjects", tables[1].ids[ids.duplicated()], "Keep one row.")
    for table in tables:
        if (unknown := ids.get_indexer(pd.Index(table.ids)) < 0).any():
            problem = f"{table.name} has an id that subjects lacks"
            refuse(problem, table.ids[unknown], "Add the subjects, or remove the rows.")
    if not 2 <= folds <= len(ids):
        raise ValueError(f"folds must be from 2 to {len(ids):,}, the number of subjects.")

    rng = np.random.default_rng(seed)
    fold = pd.Series(rng.permutation(len(ids)) % folds, ids.sort_values())
    placed = [(table.frame, fold.loc[table.ids].to_numpy()) for table in tables]
    results = joblib.Parallel(n_jobs)(
        joblib.delayed(_run)(
            method,
            tuple(frame[place != k] for frame, place in placed),
            tuple(frame[place == k] for frame, place in placed),
            fold_seed,
        )
        for k, fold_seed in enumerate(rng.integers(2**31, size=folds).tolist())
    )
    parts = []
    for k, (result, caught) in enumerate(results):
        for category, message in caught:
            warnings.warn(f"Fold {k + 1}: {message}", category, stacklevel=2)
        parts.append(_by_id(result, fold.index[fold == k]))
    return pd.concat(parts).reindex(ids).set_axis(pd.Index(tables[1].frame[id]))


def _run(method: Method, train: Tables, test: Tables, seed: int) -> tuple[Any, list[Any]]:
    """Keep the warnings, which would not reach the caller from another process."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = method(train, test, seed)
    return result, [(each.category, str(each.message)) for each in caught]


def _by_id(result: object, held_out: pd.Index) -> Any:
    if not isinstance(result, pd.Series | pd.DataFrame):
        raise TypeError(f"method must return a Series or DataFrame, not {type(result).__name__}.")
    ids = pd.Index(np.array([spell(label) for label in result.index], object))
    if (wrong := ~ids.isin(held_out) | ids.duplicated()).any():
        raise DataError(
            "method must return at most one row for each subject of test, indexed by id. These "
            f"labels are repeated or are not in test: {first_few(ids[wrong])}."
        )
    return result.set_axis(ids)

"""Run a simulation study: simulate, analyse and record, replicate after replicate."""

import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from jmlib.classical.result import CoxFit
from jmlib.errors import DataError
from jmlib.fit import JointFit
from jmlib.kernel.compiled import shows_progress
from jmlib.seeds import Seed, as_integer
from jmlib.simulation import records
from jmlib.simulation.performance import Study, as_key
from jmlib.simulation.records import COLUMNS, NUMBERS

_SECONDS_BETWEEN_WRITES = 10

Simulate = Callable[[int], Any]
Analyses = Mapping[str, Callable[..., Any]]
Row = tuple[Any, ...]


def run_study(
    simulate: Simulate,
    analyses: Analyses,
    *,
    replicates: int,
    seed: Seed = 0,
    path: str | Path | None = None,
    n_jobs: int | None = None,
    progressbar: bool | None = None,
) -> Study:
    """Simulate many data sets, and apply each analysis to every one.

    A replicate's seeds depend on `seed` and its own number alone. So its results, which are kept to
    seven significant digits, do not depend on the workers, on the other analyses, or on whether
    the study was interrupted.

    Parameters
    ----------
    simulate : callable
        Takes a seed and returns a table or a tuple of tables, as
        ``lambda seed: simulator.draw(300, seed)`` does.
    analyses : dict
        Functions by name. Each takes the tables and then a seed, and returns one of:

        - a `JointFit`, for the means, SDs and 95% intervals of its ``summary()``;
        - a fit of `jmlib.classical.cox`, whose terms get the part ``"event"``;
        - a DataFrame with ``estimate`` or ``mean``, and any of ``sd``, ``lower`` and ``upper``;
        - a dict or Series of numbers, such as a test's p-value.

        Rows are named by (part, term), and a plain name gets the part ``"result"``. An error or
        an estimate that is not finite is recorded as a failure, and the study goes on. Warnings
        are recorded, not shown.
    replicates : int
        The number of data sets.
    seed : int, numpy.random.Generator or numpy.random.SeedSequence
        Seeds the whole study. To resume one, a generator must be in the state that it was in.
    path : str or Path, optional
        A CSV file that is kept up to date, compressed if its name ends in ``.gz``. Results already
        in it are not computed again, so the same call resumes a study that was killed, and more
        replicates or analyses extend it. A file that was cut short, or is from another seed or
        `simulate`, is refused. A change to an analysis cannot be seen: rename the analysis or
        delete the file.
    n_jobs : int, optional
        Replicates to run at once, or -1 for all cores; give each fit ``cores=1``. By default one,
        or as ``joblib.parallel_config`` says. Warnings are recorded by process, so the workers of
        a cluster should have one thread each.
    progressbar : bool, optional
        By default progress is shown in terminals and notebooks.

    Returns
    -------
    Study
        The replicates and analyses that were asked for.

    Warns
    -----
    RuntimeWarning
        If an analysis failed in any replicate.

    Examples
    --------
    >>> def simulate(seed):
    ...     return pd.DataFrame({"y": np.random.default_rng(seed).normal(3, 1, size=25)})
    >>> def mean(table, seed):
    ...     y, se = table["y"].mean(), table["y"].sem()
    ...     return pd.DataFrame({"estimate": y, "lower": y - 2 * se, "upper": y + 2 * se}, ["mu"])
    >>> study = run_study(simulate, {"mean": mean}, replicates=100, seed=1)
    >>> study.summary({"mu": 3})[["sd", "replicates", "failed"]].round(1)
                            sd  replicates  failed
    analysis part   term
    mean     result mu     0.2         100       0
    >>> study.rejection_rates(lambda rows: rows.loc[("result", "mu"), "lower"] > 0)
              rate  mcse  replicates  failed  warned
    analysis
    mean       1.0   0.0         100       0       0
    """
    if not callable(simulate):
        raise TypeError("simulate is a function, such as lambda seed: simulator.draw(300, seed).")
    named = isinstance(analyses, Mapping) and all(isinstance(name, str) for name in analyses)
    if not (named and analyses and all(map(callable, analyses.values()))):
        raise TypeError('analyses is a dict of functions by name, such as {"Cox": cox}.')
    if replicates < 1:
        raise ValueError(f"replicates must be at least 1, not {replicates}.")
    if (seed := as_integer(seed)) is None:
        raise TypeError("A study needs a seed: an integer or a NumPy generator.")
    path = None if path is None else Path(path).expanduser()
    with warnings.catch_warnings(action="ignore"):  # the first replicate records them
        design = {"seed": int(seed), "checksum": _checksum(_tables(simulate, _seeds(seed, 0)[0]))}
    rows = _resume(path, design) if path is not None and path.exists() else []
    done = {row[:2] for row in rows}
    tasks = [
        joblib.delayed(_replicate)(simulate, missing, seed, replicate)
        for replicate in range(replicates)
        if (missing := {name: f for name, f in analyses.items() if (name, replicate) not in done})
    ]
    order = list(dict.fromkeys([*(row[0] for row in rows), *analyses]))

    def record() -> Study:
        rows.sort(key=lambda row: (order.index(row[0]), row[1]))
        study = Study(pd.DataFrame(rows, columns=list(COLUMNS)), design)
        if path is not None and tasks:
            study.write(path)
        return study

    record()  # a path that cannot be written should fail before the work
    written = time.monotonic()
    try:
        for new in tqdm(
            joblib.Parallel(n_jobs, return_as="generator_unordered")(tasks),
            total=replicates,
            initial=replicates - len(tasks),
            unit="replicate",
            disable=not (shows_progress() if progressbar is None else progressbar),
        ):
            rows += new
            if path is not None and time.monotonic() - written > _SECONDS_BETWEEN_WRITES:
                record()
                written = time.monotonic()
    finally:
        results = record().results
    results = results[results["analysis"].isin(analyses) & (results["replicate"] < replicates)]
    for name, failed in results[results["status"] == "failed"].groupby("analysis", sort=False):
        warnings.warn(
            f"{name!r} failed in {len(failed)} of {replicates} replicates, first with "
            f"{failed['message'].iloc[0]}",
            RuntimeWarning,
            stacklevel=2,
        )
    return Study(results, design)


def _seeds(seed: int, replicate: int) -> list[int]:
    """Return a seed for the data, and an independent one for the analyses."""
    return np.random.SeedSequence(seed, spawn_key=(replicate,)).generate_state(2).tolist()


def _tables(simulate: Simulate, seed: int) -> tuple[pd.DataFrame, ...]:
    with threadpool_limits(1):
        tables = simulate(seed)
    tables = tables if isinstance(tables, tuple) else (tables,)
    if not all(isinstance(table, pd.DataFrame) for table in tables):
        raise TypeError("simulate must return a DataFrame or a tuple of DataFrames.")
    return tables


def _checksum(tables: tuple[pd.DataFrame, ...]) -> list[float]:
    """Sum each numeric column. Unlike a hash, this survives another processor's rounding."""
    columns = (table.select_dtypes(["number", "bool"]).astype(float).abs() for table in tables)
    return [float(f"{total:.9g}") for table in columns for total in table.sum()]


def _resume(path: Path, design: dict[str, Any]) -> list[Row]:
    stored = Study(*records.read(path, resuming=True))
    old, new = stored.design["checksum"], design["checksum"]
    same = len(old) == len(new) and np.allclose(old, new, rtol=1e-7, atol=0)
    if stored.design["seed"] != design["seed"] or not same:
        raise DataError(
            f"{path} holds a study of other data: the seed or simulate has changed, or simulate "
            "does not use its seed. Give another path, or delete the file."
        )
    return list(stored.results.itertuples(index=False, name=None))


def _replicate(simulate: Simulate, analyses: Analyses, seed: int, replicate: int) -> list[Row]:
    data_seed, analysis_seed = _seeds(seed, replicate)

    def failure(name: str, message: str) -> Row:
        return name, replicate, "", "", *[np.nan] * len(NUMBERS), "failed", _one_line(message)

    try:
        with warnings.catch_warnings(record=True, action="always") as earlier:
            tables = _tables(simulate, data_seed)
    except Exception as error:  # noqa: BLE001
        return [failure(name, f"{type(error).__name__} in simulate: {error}") for name in analyses]
    rows = []
    with threadpool_limits(1):
        for name, analysis in analyses.items():
            try:
                with warnings.catch_warnings(record=True, action="always") as caught:
                    table = _estimates(analysis(*(given.copy() for given in tables), analysis_seed))
            except Exception as error:  # noqa: BLE001
                rows.append(failure(name, f"{type(error).__name__}: {error}"))
                continue
            caught = earlier + caught
            status = "warned" if caught else "ok"
            message = f"{caught[0].category.__name__}: {caught[0].message}" if caught else ""
            for key, values in zip(table.index, table.to_numpy(), strict=True):
                rounded = (float(f"{value:.7g}") for value in values)
                rows.append((name, replicate, *as_key(key), *rounded, status, _one_line(message)))
                message = ""
    return rows


def _one_line(message: str) -> str:
    return " ".join(message.split())[:200]


def _estimates(result: Any) -> pd.DataFrame:
    """Return what an analysis gave as a table of estimates, SDs and limits."""
    if isinstance(result, JointFit):
        result = result.summary()
    elif isinstance(result, CoxFit):
        keys = pd.Index([("event", name) for name in result.model.exog_names])
        result = pd.DataFrame(np.c_[result.params, result.bse, result.conf_int()], keys, NUMBERS)
    elif isinstance(result, Mapping | pd.Series):
        keys = pd.Index([as_key(key) for key, _ in result.items()])
        result = pd.DataFrame({"estimate": [value for _, value in result.items()]}, keys)
    if not isinstance(result, pd.DataFrame) or result.empty or not {"estimate", "mean"} & {*result}:
        raise TypeError(
            "An analysis returns a fit, a dict of numbers, or a DataFrame with a column named "
            "estimate or mean."
        )
    table = result if "estimate" in result else result.rename(columns={"mean": "estimate"})
    table = table.reindex(columns=NUMBERS).astype(float)
    if len({as_key(key) for key in table.index}) < len(table):
        raise ValueError("Two estimates have the same name.")
    if not (finite := np.isfinite(table["estimate"])).all():
        raise ValueError(f"The estimate of {table.index[~finite][0]} is not finite.")
    return table

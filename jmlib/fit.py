"""A fitted model: its draws, and all that can be asked of them."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from jmlib import description
from jmlib.generation.process import replicate
from jmlib.generation.tabulate import as_tables
from jmlib.model.priors.coordinates import as_draws
from jmlib.posterior import summaries
from jmlib.posterior.criteria import Criteria
from jmlib.posterior.curves import Curves
from jmlib.posterior.hazard_ratios import hazard_ratios
from jmlib.posterior.population import Population
from jmlib.posterior.predictions import Predictions
from jmlib.seeds import Seed


class JointFit(Criteria, Predictions, Population, Curves, description.Described):
    """The posterior of a joint model. `JointModel.fit` makes one.

    Examples
    --------
    >>> import jmlib as jm
    >>> visits, subjects = jm.datasets.load_aids()
    >>> fit = jm.JointModel(
    ...     "sqrt(cd4) ~ month + (month | id)",
    ...     "Surv(followup, died) ~ drug + value(cd4)",
    ...     visits=visits, subjects=subjects, id="id", time="month",
    ... ).fit(seed=1)
    >>> fit.hazard_ratios().loc[("event", "value(cd4)"), "unit"]
    'per 1 of sqrt(cd4)'
    >>> bool((fit.draws()["event", "value(cd4)"] < 0).mean() > 0.99)
    True
    """

    @cached_property
    def idata(self) -> Any:
        """ArviZ's ``DataTree``, in the data's units.

        Each part is a variable, such as ``event`` or ``random_effects``, along a dimension of its
        terms, such as ``event_term``. A name that is taken, as ``chain`` is, gains ``_part``.
        """
        return summaries.as_datatree(self.spec.keys, self.values, self.statistics)

    @property
    def divergences(self) -> int:
        """The number of draws that diverged."""
        return int(self.statistics["diverging"].sum())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Return each parameter's posterior mean, SD, central interval and diagnostics.

        The index is (part, term). The part is a marker's name, ``"<marker> variance"``,
        ``"random effects"``, ``"event"`` or a cause's name, or ``"baseline"``.
        """
        lower, upper = np.quantile(self._theta, summaries.tails(level), axis=0)
        moments = {"mean": self._theta.mean(axis=0), "sd": self._theta.std(axis=0, ddof=1)}
        columns = moments | {"lower": lower, "upper": upper} | self._diagnostics
        return pd.DataFrame(columns, summaries.as_index(self.spec.keys))

    def draws(self) -> pd.DataFrame:
        """Return the draws, chain after chain, with the index of `summary` as their columns."""
        return pd.DataFrame(self._theta, columns=summaries.as_index(self.spec.keys), copy=True)

    def hazard_ratios(
        self,
        per: Mapping[Any, float] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return each term's ``hazard_ratio`` (its posterior median), interval and ``unit``.

        Parameters
        ----------
        per : dict, optional
            The increment for some terms, such as ``{"age": 10, "value(bili)": np.log(2)}``.
        at : dict, optional
            Values of covariates, or of time, that other terms interact with, such as
            ``{"sex": "female"}``. Those interactions are folded into the terms that they modify.
        level : float
            The probability of the interval.
        """
        return hazard_ratios(self.spec, self._theta, per or {}, at or {}, level)

    def simulate(self, seed: Seed = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Simulate the study again at one posterior draw, and return ``visits, subjects``.

        Subjects keep their covariates, entry, treatment times and visits, and get new random
        effects, readings and outcomes. One whose event cut their follow-up short borrows the
        later visits and the censoring time of someone who was followed for longer.
        """
        generator = np.random.default_rng(seed)
        draw = as_draws(self.spec, self._theta[generator.integers(len(self._theta), size=1)])
        return as_tables(self.spec, replicate(self.spec, *self.observed, draw, generator))

    def save(self, path: str | PathLike[str], data: bool = True) -> None:
        """Write the fit to one netCDF file, which ``jm.load`` reads.

        **By default the file holds the study's data**: every id, reading, covariate and outcome
        that the model uses. Protect it as you protect the tables.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced once the new one is complete, unless read-only.
        data : bool
            With ``False``, the file holds no id and nobody's record. The loaded fit still
            summarises and predicts, but cannot be compared, checked or simulated from. It keeps
            what predictions need: the levels of factors, and knots and time limits, which may be
            values from the data, such as the longest follow-up.
        """
        from jmlib.storage import fits as storage

        storage.write(self, path, data)

    def _sections(self) -> description.Sections:
        chains, draws, _ = self.values.shape
        sampling = [
            ("draws", f"{chains} chains of {draws:,}; {self.divergences} diverged"),
            ("largest R-hat", f"{self._diagnostics['r_hat'].max():.3f}"),
            ("least bulk ESS", f"{self._diagnostics['ess_bulk'].min():,.0f}"),
        ]
        estimates = [
            (": ".join(key), "{:.4g} ({:.4g} to {:.4g})".format(*row))
            for key, row in zip(
                self.spec.keys, self.summary()[["mean", "lower", "upper"]].to_numpy(), strict=True
            )
            if not key[1].startswith("spline[")
        ]
        return {
            "Fitted joint model": description.describe_model(self.spec),
            "Sampling": sampling,
            "Posterior means and 95% intervals": estimates,
        }


def load(path: str | PathLike[str]) -> JointFit:
    """Read a fit that `JointFit.save` wrote, in this or any earlier release.

    The file holds only numbers and text, and nothing in it is run.

    Raises
    ------
    DataError
        If the file is incomplete or damaged, is not a saved fit, or needs a later release.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import jmlib as jm
    >>> visits, subjects = jm.datasets.load_pbc()
    >>> fit = jm.JointModel(
    ...     "log(bili) ~ year + (year | id)", "Surv(followup, died) ~ value(bili)",
    ...     visits=visits, subjects=subjects, id="id", time="year",
    ... ).fit(seed=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(pathlib.Path(folder, "pbc.nc"))
    ...     loaded = jm.load(pathlib.Path(folder, "pbc.nc"))
    >>> loaded.summary().equals(fit.summary())
    True
    """
    from jmlib.storage import fits as storage

    return storage.read(path, JointFit)

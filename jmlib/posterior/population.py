"""Curves for the fitted population, averaged over its covariates and random effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from jmlib.data.cohort import Cohort
from jmlib.data.edits import with_values, with_visits
from jmlib.data.followup import FollowUp
from jmlib.errors import suggest
from jmlib.inference.evaluator import Assembly
from jmlib.kernel.jobs import normal_points
from jmlib.kernel.lanes import LANES
from jmlib.posterior import risks
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.landmark import as_known, checked_times
from jmlib.posterior.summaries import estimates

_DRAWS = 400
_PEOPLE = 4096
"""Each subject is repeated, with other random effects, to make a population at least this large."""
_INTERVALS = 16


class Population(Fitted):
    """The methods of a fit that describe its population."""

    def _standardised(self, at: Mapping[str, Any]) -> Cohort:
        """Return the subjects as they were at entry, with some covariates set for all."""
        cohort, follow_up = self.observed
        cohort = as_known(self.spec, with_visits(cohort, np.empty(0, int)), follow_up.entry, {})
        baseline = [name for name in self.spec.predictors if name in cohort.constant]
        for name, value in at.items():
            if name not in baseline:
                raise ValueError(f"{name!r} is no baseline covariate. {suggest(name, baseline)}")
            if np.ndim(value):
                raise ValueError(f"{name!r} is set to one value for everyone, not to several.")
            cohort = with_values(cohort, name, value)
        self.spec.check_covariates(cohort, at)
        return cohort

    def _risk(
        self, at: Mapping[str, Any], edges: np.ndarray, cause: str | None, most: int
    ) -> np.ndarray:
        """Return the population's risk by each edge, by draw."""
        spec, cohort, draws = self.spec, self._standardised(at), self.posterior(most)
        names, n = [each.name for each in spec.causes], len(cohort)
        if cause is not None and cause not in names:
            raise ValueError(f"There is no cause {cause!r}. {suggest(cause, names)}")
        origin = np.full(n, spec.origin)
        assembly = Assembly(spec, cohort, FollowUp.censored(origin, origin), fitted=False)
        hazard, copies = assembly.hazard(np.tile(edges, (n, 1)), 1), 2 * -(-_PEOPLE // (2 * n))
        points = assembly.in_lanes(normal_points(spec.size, n, copies).swapaxes(0, 1))
        total = np.zeros((len(edges) - 1, len(draws.theta)))
        step = max(1, 2**19 // (copies * LANES * hazard.segments))
        for block, first in np.ndindex(assembly.blocks, -(-len(draws.theta) // step)):
            rows = slice(first * step, (first + 1) * step)
            theta, root = draws.take(rows)
            effects = points[:, block * LANES : (block + 1) * LANES] @ root.mT[:, None]
            hazards = assembly.cumulative(hazard, theta, effects, block)[..., : n - block * LANES]
            if cause is None:
                total[:, rows] += (1 - risks.survival(hazards)).sum(axis=(2, 3))
            else:
                total[:, rows] += risks.incidence(hazards)[:, names.index(cause)].sum(axis=(2, 3))
        return np.c_[np.zeros(total.shape[1]), total.T / (n * copies)]

    def _grid(self, times: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        targets = checked_times(self.spec, np.unique(times))
        steps = np.linspace(0, 1, _INTERVALS + 1)[:-1] ** 1.5
        origin, knots = self.spec.origin, [c.baseline.jumps(c.edges) for c in self.spec.causes]
        edges = np.unique(np.r_[targets, origin + (targets[-1] - origin) * steps, *knots])
        if targets[-1] == origin:
            raise ValueError("Give a time after the origin.")
        edges = edges[edges <= targets[-1]]
        return targets, edges, np.searchsorted(edges, targets)

    def population_survival(
        self, times: ArrayLike, at: Mapping[str, Any] | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Return the share of the population that is free of every event, from the origin.

        The population has the fitted subjects' covariates, except for those set by `at`, as in
        ``{"drug": "ddI"}``. Treatments and changing covariates stay as they were at entry.
        The columns are ``time``, ``mean``, ``lower`` and ``upper``.
        """
        targets, edges, ends = self._grid(times)
        free = 1 - self._risk(at or {}, edges, None, _DRAWS)[:, ends]
        return pd.DataFrame({"time": targets} | estimates(free, level))

    def population_marker(
        self,
        times: ArrayLike,
        at: Mapping[str, Any] | None = None,
        *,
        marker: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return a marker's mean, on its modelled scale, if nobody had an event or dropped out.

        The population and the columns are those of `population_survival`.
        """
        spec, cohort = self.spec, self._standardised(at or {})
        chosen, targets = spec.marker(marker), checked_times(spec, np.unique(times), cohort)
        design = np.array([chosen.fixed(cohort.everyone(time)).mean(axis=0) for time in targets])
        beta = self._theta[:, [spec.keys.index(key) for key in chosen.mean_keys]]
        return pd.DataFrame({"time": targets} | estimates(beta @ design.T, level))

    def contrast(
        self,
        column: str,
        a: Any,
        b: Any,
        *,
        times: ArrayLike,
        cause: str | None = None,
        draws: int = _DRAWS,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return the overall effect of a baseline covariate, directly and through the markers.

        A coefficient holds the markers fixed, so it is not a trial's result. This compares the
        population of `population_survival` if everyone had the value `a` with that if all had `b`.

        Parameters
        ----------
        column : str
            A baseline covariate, such as the arm of a trial.
        a, b
            Two of its values. Differences are `a` minus `b`, and the ratio is `a` over `b`.
        times : array_like
            The times by which risks are taken.
        cause : str, optional
            With competing risks, the cause whose cumulative incidence is the risk. By default,
            the risk is of any event.
        draws : int
            The most posterior draws to use. With 400, an end of an interval has a Monte Carlo
            error of about 0.13 posterior SDs, so use thousands where one is close to no effect.
        level : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``lower`` and ``upper`` by ``quantity`` and ``time``. The quantities are
            ``risk[<a>]``, ``risk[<b>]``, ``risk_difference``, ``rmst_difference`` (in the mean
            time without the event, up to that time) and the marginal ``hazard_ratio``, which is
            the ratio of the two cumulative hazards −log(1 − risk).
        """
        targets, edges, ends = self._grid(times)
        if targets[0] <= self.spec.origin:
            raise ValueError("A contrast is taken at times after the origin.")
        if draws < 2:
            raise ValueError(f"draws must be at least 2, not {draws}.")
        first, second = (self._risk({column: value}, edges, cause, draws) for value in (a, b))
        gain = PchipInterpolator(edges, second - first, axis=1).antiderivative()(targets)
        first, second = first[:, ends], second[:, ends]
        quantities = {
            f"risk[{a}]": first,
            f"risk[{b}]": second,
            "risk_difference": first - second,
            "rmst_difference": gain,
            "hazard_ratio": np.log1p(-first) / np.log1p(-second),
        }
        index = pd.MultiIndex.from_product([list(quantities), targets], names=["quantity", "time"])
        return pd.DataFrame(estimates(np.hstack(list(quantities.values())), level), index)

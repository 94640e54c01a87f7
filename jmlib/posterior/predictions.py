"""Predictions for subjects from their history up to a landmark."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmlib.data.cohort import Cohort, Times
from jmlib.data.followup import FollowUp
from jmlib.data.tables import refuse
from jmlib.formula.invert import invert
from jmlib.inference.evaluator import Assembly
from jmlib.kernel.jobs import EFFECTS, Draws, Integrator, normal_points
from jmlib.kernel.lanes import LANES
from jmlib.posterior import risks
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.landmark import history, target_times
from jmlib.posterior.summaries import tails

_DRAWS, _POINTS = 500, 16
_SHARING_INTERVALS = 16
_ESTIMATES = ["mean", "lower", "upper"]

type Quantity = Callable[[np.ndarray, int, np.ndarray], np.ndarray]
"""From a block's effects, its number and its subjects, to values by ..., draw, point, subject."""


def _summarise(values: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Return the weighted mean and interval along the last axis, as a new last axis."""
    order = np.argsort(values, axis=-1)
    mass = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(axis=-1)
    ranks = np.stack([np.argmax(mass >= p, axis=-1) for p in tails(level)], axis=-1)
    limits = np.take_along_axis(values, np.take_along_axis(order, ranks, -1), -1)
    mean = np.vecdot(values, weights) / np.vecdot(np.ones(values.shape[-1]), weights)
    return np.concatenate([mean[..., None], limits], axis=-1)


def _expect(assembly: Assembly, draws: Draws, quantity: Quantity, level: float) -> np.ndarray:
    """Summarise a quantity over the parameters and each subject's effects, a block at a time."""
    integrator, parts = Integrator(assembly.data, draws.mean()), []
    points = normal_points(assembly.spec.size, len(draws.theta), _POINTS)
    by_slot = np.argsort(assembly.slot)
    if (lost := ~integrator.found[assembly.slot]).any():
        problem = "The readings are too extreme to predict from"
        refuse(problem, assembly.cohort.ids[lost], "Check their unit, and the covariates'.")
    for block in range(assembly.blocks):
        subjects = by_slot[block * LANES : (block + 1) * LANES]
        _, weights, effects = integrator.sample(draws, points, range(block, block + 1), EFFECTS)
        values = quantity(effects, block, subjects)[..., : len(subjects)]
        values = np.ascontiguousarray(values.reshape(*values.shape[:-3], -1, len(subjects)).mT)
        weights = weights.reshape(-1, LANES)[:, : len(subjects)].T / len(draws.theta)
        parts.append(np.moveaxis(_summarise(values, np.ascontiguousarray(weights), level), -2, 0))
    return np.concatenate(parts)[assembly.slot]


def _table(cohort: Cohort, times: np.ndarray, estimates: np.ndarray, **kinds: Any) -> pd.DataFrame:
    """Lay out estimates by subject, kind and time, where `kinds` holds a label for each kind."""
    _, count, length, _ = estimates.shape
    columns: dict[str, Any] = {cohort.id: cohort.index.repeat(count * length)}
    columns |= {
        name: np.tile(np.repeat(labels, length), len(cohort)) for name, labels in kinds.items()
    }
    columns["time"] = np.repeat(times[cohort.listed], count, axis=0).ravel()
    values = estimates[cohort.listed].reshape(-1, 3).T
    return pd.DataFrame(columns | dict(zip(_ESTIMATES, values, strict=True)))


class Predictions(Fitted):
    """The methods of a fit that predict."""

    def _event_free(self, cohort: Cohort, at: np.ndarray) -> Assembly:
        origin = np.full(len(cohort), self.spec.origin)
        return Assembly(self.spec, cohort, FollowUp.censored(origin, at), effort=1.5, fitted=False)

    def _curves(
        self,
        curve: Callable[[np.ndarray], np.ndarray],
        cohort: Cohort,
        at: np.ndarray,
        times: np.ndarray,
        level: float,
    ) -> np.ndarray:
        if np.any(times < at[:, None]):
            raise ValueError(
                "Risks are predicted from the landmark on, and some times precede it. "
                "To count from the landmark, give horizon= and not times=."
            )
        assembly, draws = self._event_free(cohort, at), self.posterior(_DRAWS)
        competing = self.spec.causes if len(self.spec.causes) > 1 else []
        jumps = Times.join(times for cause in competing for times in cause.breaks(cohort))
        edges, ends = risks.subdivided(at, times, _SHARING_INTERVALS if competing else 1, jumps)
        future = assembly.hazard(edges, 1.5)

        def quantity(effects: np.ndarray, block: int, subjects: np.ndarray) -> np.ndarray:
            hazards = assembly.cumulative(future, draws.theta, effects, block)
            curves = curve(hazards[..., : len(subjects)])
            return np.stack([curves[ends[i], ..., k] for k, i in enumerate(subjects)], axis=-1)

        return _expect(assembly, draws, quantity, level)

    def predict_survival(
        self,
        visits: pd.DataFrame,
        subjects: pd.DataFrame,
        *,
        landmark: float | str,
        times: ArrayLike | None = None,
        horizon: ArrayLike | None = None,
        covariates: pd.DataFrame | None = None,
        scenario: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predict the chance of staying free of every event, for those who are at a landmark.

        Subjects may be new or known; the model is not refitted. Nothing later than the landmark
        is used: not later visits or covariates, not the outcome, not a later start of treatment.
        The result is deterministic, and the same for a subject alone as among others.

        Parameters
        ----------
        visits, subjects, covariates : pandas.DataFrame
            As for `JointModel`. No outcome is needed, and a subject may have no visits.
            If `subjects` has the entry times, those who enter after the landmark get no rows.
        landmark : float or str
            A time, a column of `subjects`, or ``"last_visit"``.
        times : array_like, optional
            When to predict for. By default, a grid from the landmark to the longest follow-up.
        horizon : array_like, optional
            In place of `times`, lengths of time from the landmark.
        scenario : dict, optional
            The future. ``{"start": 6}`` starts at time 6 a treatment, ``after(start)``, that has
            not started by the landmark; ``{"smoking": 0}`` changes a column of `covariates` at
            the landmark. By default everything stays as it was at the landmark.
        level : float
            The probability of the interval, which is over the parameters and the random effects.

        Returns
        -------
        pandas.DataFrame
            The id, ``time``, ``mean``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import jmlib as jm
        >>> visits, subjects = jm.datasets.load_pbc()
        >>> fit = jm.JointModel(
        ...     "log(bili) ~ year + (year | id)", "Surv(followup, died) ~ age + value(bili)",
        ...     visits=visits, subjects=subjects, id="id", time="year",
        ... ).fit(seed=1)
        >>> patient = visits.query("id == 2"), subjects.query("id == 2")
        >>> fit.predict_survival(*patient, landmark=5, times=[6]).round(1)
           id  time  mean  lower  upper
        0   2   6.0   0.9    0.9    1.0
        """
        cohort, at = history(self.spec, visits, subjects, covariates, landmark, scenario)
        targets = target_times(self.spec, at, times, horizon)
        estimates = self._curves(risks.survival, cohort, at, targets, level)
        return _table(cohort, targets, estimates[:, None])

    def predict_incidence(
        self,
        visits: pd.DataFrame,
        subjects: pd.DataFrame,
        *,
        landmark: float | str,
        times: ArrayLike | None = None,
        horizon: ArrayLike | None = None,
        covariates: pd.DataFrame | None = None,
        scenario: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predict the chance of each cause by some times, allowing for the others.

        It takes what `predict_survival` takes, and its result has a column ``cause`` too.
        The means of all causes and of survival sum to 1.
        """
        cohort, at = history(self.spec, visits, subjects, covariates, landmark, scenario)
        targets = target_times(self.spec, at, times, horizon)
        estimates = self._curves(risks.incidence, cohort, at, targets, level).swapaxes(1, 2)
        return _table(cohort, targets, estimates, cause=[cause.name for cause in self.spec.causes])

    def predict_marker(
        self,
        visits: pd.DataFrame,
        subjects: pd.DataFrame,
        *,
        landmark: float | str,
        times: ArrayLike | None = None,
        horizon: ArrayLike | None = None,
        covariates: pd.DataFrame | None = None,
        scenario: Mapping[str, Any] | None = None,
        level: float = 0.95,
        marker: str | None = None,
        scale: str = "modelled",
        noise: bool = False,
    ) -> pd.DataFrame:
        """Predict the markers, given the readings and being event-free at the landmark.

        It takes what `predict_survival` takes, and times may precede the landmark, or the origin
        if some readings do. Its result has the columns ``marker`` and ``scale`` too. A future value
        is the one that the subject would have if no event intervened.

        Parameters
        ----------
        marker : str, optional
            One marker's name. By default, all of them.
        scale : {"modelled", "original"}
            That of the formula's response, such as ``log(bili)``, or the column's own.
        noise : bool
            Whether to predict a reading, and not the true value.
        """
        spec = self.spec
        markers = spec.markers if marker is None else [spec.marker(marker)]
        if scale not in ("modelled", "original"):
            raise ValueError(f'scale is "modelled" or "original", not {scale!r}.')
        cohort, at = history(spec, visits, subjects, covariates, landmark, scenario)
        targets, draws = target_times(spec, at, times, horizon, cohort), self.posterior(_DRAWS)
        errors = normal_points(spec.size + 1, len(draws.theta), _POINTS)[..., -1:]

        def quantity(effects: np.ndarray, block: int, subjects: np.ndarray) -> np.ndarray:
            given = spec.keys, draws.theta[:, None], effects[:, :, : len(subjects)]
            values = np.empty((len(markers), targets.shape[1], *given[2].shape[:3]))
            for k, j in np.ndindex(values.shape[:2]):
                points = cohort.at(subjects, targets[subjects, j])
                y = markers[k].mean(points).evaluate(*given)
                if noise:
                    y += errors * np.exp(markers[k].log_variance(points).evaluate(*given) / 2)
                values[k, j] = invert(markers[k].response, y) if scale == "original" else y
            return values

        estimates = _expect(self._event_free(cohort, at), draws, quantity, level)
        scales = [m.response.names[0] if scale == "original" else m.response.label for m in markers]
        return _table(cohort, targets, estimates, marker=[m.name for m in markers], scale=scales)

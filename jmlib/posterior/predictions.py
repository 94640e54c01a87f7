"""Predictions for subjects from their history up to a landmark."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmlib.data.cohort import Cohort, Times
from jmlib.data.followup import FollowUp, Observed
from jmlib.formula.invert import invert
from jmlib.inference.evaluator import Evaluator
from jmlib.inference.integrator import normal_points
from jmlib.inference.packing import Batch
from jmlib.kernel.jobs import Draws
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import Key
from jmlib.model.serial import at_times
from jmlib.posterior import risks
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.landmark import target_times
from jmlib.posterior.summaries import tails

_DRAWS, _POINTS = 1000, 16
_SHARING_INTERVALS = 16
_ESTIMATES = ["mean", "lower", "upper"]

type Known = tuple[Cohort, np.ndarray]
"""Some subjects' histories, and their landmarks."""
type Quantity = Callable[[np.ndarray, Batch], np.ndarray]
"""From a batch's effects to values by ..., draw, point and subject."""


def _summarise(values: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Return the weighted mean and interval along the last axis, as a new last axis."""
    order = np.argsort(values, axis=-1)
    mass = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(axis=-1)
    ranks = np.stack([np.argmax(mass >= p, axis=-1) for p in tails(level)], axis=-1)
    limits = np.take_along_axis(values, np.take_along_axis(order, ranks, -1), -1)
    mean = np.vecdot(values, weights) / np.vecdot(np.ones(values.shape[-1]), weights)
    return np.concatenate([mean[..., None], limits], axis=-1)


def _event_free(fit: Fitted, cohort: Cohort, at: np.ndarray) -> Evaluator:
    observed = Observed(cohort, FollowUp.censored(np.full(len(cohort), fit.spec.origin), at))
    return Evaluator(fit.spec, observed, effort=1.5, fitted=False).near(fit.central)


def _expect(evaluator: Evaluator, draws: Draws, quantity: Quantity, level: float) -> np.ndarray:
    """Summarise a quantity over the parameters and each subject's effects, a batch at a time."""
    parts, order = [], []
    for batch, _, weights, effects in evaluator.integrator.weighted(draws, _POINTS, width=64):
        values, n = quantity(effects, batch), len(batch.subjects)
        values = np.ascontiguousarray(values.reshape(*values.shape[:-3], -1, n).mT)
        shares = np.ascontiguousarray(weights.reshape(-1, n).T) / len(draws.theta)
        parts.append(np.moveaxis(_summarise(values, shares, level), -2, 0))
        order.append(batch.subjects)
    return np.concatenate(parts)[np.argsort(np.concatenate(order))]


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


def _curves(
    fit: Fitted,
    curve: Callable[[np.ndarray], np.ndarray],
    known: Known,
    times: np.ndarray,
    level: float,
) -> np.ndarray:
    (cohort, at), draws = known, fit.draws(_DRAWS)
    if np.any(times < at[:, None]):
        raise ValueError(
            "Risks are predicted from the landmark on, and some times precede it. "
            "To count from the landmark, give horizon= and not times=."
        )
    competing = fit.spec.causes if len(fit.spec.causes) > 1 else []
    jumps = Times.join(times for cause in competing for times in cause.breaks(cohort))
    edges, ends = risks.subdivided(at, times, _SHARING_INTERVALS if competing else 1, jumps)
    evaluator = _event_free(fit, *known)
    future = evaluator.hazards(edges)

    def quantity(effects: np.ndarray, batch: Batch) -> np.ndarray:
        curves = curve(future(draws.theta, effects, batch))
        return np.stack([curves[ends[i], ..., k] for k, i in enumerate(batch.subjects)], axis=-1)

    return _expect(evaluator, draws, quantity, level)


def survival(
    fit: Fitted, known: Known, times: ArrayLike | None, horizon: ArrayLike | None, level: float
) -> pd.DataFrame:
    """Predict the chance of staying free of every event."""
    targets = target_times(fit.spec, known[1], times, horizon)
    return _table(known[0], targets, _curves(fit, risks.survival, known, targets, level)[:, None])


def incidence(
    fit: Fitted, known: Known, times: ArrayLike | None, horizon: ArrayLike | None, level: float
) -> pd.DataFrame:
    """Predict the chance of each cause."""
    targets = target_times(fit.spec, known[1], times, horizon)
    estimates = _curves(fit, risks.incidence, known, targets, level).swapaxes(1, 2)
    return _table(known[0], targets, estimates, cause=[cause.name for cause in fit.spec.causes])


def _serial_process(
    marker: MarkerModel,
    cohort: Cohort,
    batch: Batch,
    targets: np.ndarray,
    position: dict[Key, int],
    theta: np.ndarray,
    effects: np.ndarray,
) -> np.ndarray:
    """Return its mean and its variance given the readings, by draw, point, subject and time."""
    (points, y), found = marker.readings(cohort), []
    for k, subject in enumerate(batch.subjects):
        own = points.subject == subject
        seen = cohort.at_visits(marker.reading.measured(cohort)[own])
        eta, v, shapes, _ = marker.given(seen, position, theta, effects[:, :, [k]])
        process = at_times(targets[subject], seen.time, y[own] - eta, np.exp(v), *shapes)
        found.append(np.broadcast_arrays(*process))
    return np.stack(found, axis=3)


def _scale(marker: MarkerModel, original: bool, noise: bool) -> str:
    """Name the scale of a prediction."""
    if marker.variance_keys:
        return marker.response.names[0] if original else marker.response.label
    return marker.response.label if original or noise else marker.label


def markers(
    fit: Fitted,
    known: Known,
    times: ArrayLike | None,
    horizon: ArrayLike | None,
    level: float,
    marker: str | None,
    scale: str,
    noise: bool,
) -> pd.DataFrame:
    """Predict true values or, with `noise`, readings."""
    spec, (cohort, at), draws = fit.spec, known, fit.draws(_DRAWS)
    chosen = spec.markers if marker is None else [spec.marker(marker)]
    if scale not in ("modelled", "original"):
        raise ValueError(f'scale is "modelled" or "original", not {scale!r}.')
    targets = target_times(spec, at, times, horizon, cohort)
    scores = normal_points(spec.effects.size + 1, len(draws.theta), _POINTS)[..., -1:]

    def quantity(effects: np.ndarray, batch: Batch) -> np.ndarray:
        values = np.empty((len(chosen), targets.shape[1], *effects.shape[:3]))
        for k, each in enumerate(chosen):
            at = spec.position, draws.theta[:, None], effects
            if noise and each.serial:
                wander = _serial_process(each, cohort, batch, targets, *at)
            for j in range(targets.shape[1]):
                given = each.given(cohort.at(batch.subjects, targets[batch.subjects, j]), *at)
                if noise and each.serial:
                    mean, variance = wander[..., j]
                    given = given._replace(
                        eta=given.eta + mean, v=np.log(np.exp(given.v) + variance)
                    )
                y = each.family.quantile(scores, given) if noise else given.eta
                if scale == "original":
                    y = y if noise else each.family.mean(given)
                    y = invert(each.response, y) if each.variance_keys else y
                values[k, j] = y
        return values

    estimates = _expect(_event_free(fit, *known), draws, quantity, level)
    scales = [_scale(each, scale == "original", noise) for each in chosen]
    return _table(cohort, targets, estimates, marker=[m.name for m in chosen], scale=scales)

"""Default priors and starting values, on scales taken from the data so that units do not matter.

A coefficient's prior is on its column centred: freed of the intercept and, for an interaction,
of its main effects. Its SD lets one SD of what is that column's own, and not shared with the
others, move the outcome by 2.5 of its SDs, or a log hazard or log variance by 2.5. No prior is
centred on an estimate of an effect.
"""

import math

import numpy as np
import pandas as pd

from jmlib.data.cohort import Cohort, Points
from jmlib.data.followup import FollowUp
from jmlib.formula.design import Design
from jmlib.model.baselines import Exposure
from jmlib.model.causes import Cause
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import Key, Role
from jmlib.model.priors.distributions import (
    CORRELATIONS,
    Coordinate,
    Prior,
    half_normal,
    normal,
    positive,
)
from jmlib.model.priors.groups import group_coordinates
from jmlib.model.priors.rough import log_variance_sd, mixed_model
from jmlib.model.specification import Specification

WIDTH = 2.5


def _centre(matrix: np.ndarray, terms: list[frozenset[object]]) -> tuple[np.ndarray, np.ndarray]:
    """Free each column of those whose factors are among its own; return them and the map."""
    centred, mixing = matrix.copy(), np.eye(len(terms))
    for j in sorted(range(len(terms)), key=lambda j: len(terms[j])):
        margins = [k for k, term in enumerate(terms) if term < terms[j] and centred[:, k].any()]
        if margins:
            sizes = np.abs(centred[:, margins]).max(axis=0)
            weights = np.linalg.lstsq(centred[:, margins] / sizes, matrix[:, j])[0] / sizes
            centred[:, j] -= centred[:, margins] @ weights
            mixing[:, j] -= mixing[:, margins] @ weights
    return centred, mixing


def _terms(design: Design) -> list[frozenset[object]]:
    return [frozenset(factor for factor, _ in column) for column in design.layout()]


def _own_size(matrix: np.ndarray) -> np.ndarray:
    """Return the root mean square of each column, once it is freed of all the others."""
    sizes = np.sqrt(np.mean(matrix**2, axis=0))
    sizes[sizes == 0] = 1
    unit = matrix / sizes
    gram = unit.T @ unit / len(unit) + 1e-12 * np.eye(len(sizes))
    return sizes / np.sqrt(np.diag(np.linalg.inv(gram)).clip(max=1e10))


def _regression(
    design: Design,
    keys: list[Key],
    centred: tuple[np.ndarray, np.ndarray],
    outcome: tuple[float, float],
    starts: np.ndarray,
    scales: np.ndarray,
) -> list[Coordinate]:
    """Return a linear predictor's coordinates, given the outcome's level and spread."""
    (columns, mixing), (level, spread) = centred, outcome
    if () not in design.terms:  # then the other columns must carry the level
        spread = math.hypot(spread, level)
    rows = zip(keys, _terms(design), _own_size(columns), starts, scales, mixing.T, strict=True)
    return [
        Coordinate(
            key,
            normal(0 if term else level, WIDTH * spread / size),
            start,
            scale,
            _nonzero(keys, feeds),
        )
        for key, term, size, start, scale, feeds in rows
    ]


def _marker(
    marker: MarkerModel, cohort: Cohort, widths: np.ndarray, root: np.ndarray
) -> list[Coordinate]:
    """Return a marker's coordinates, and fill in its effects' prior widths and covariance root."""
    points, y = marker.readings(cohort)
    spread, random = float(y.std()), marker.random(points).matrix
    centred = _centre(marker.fixed(points), _terms(marker.fixed))
    fit = mixed_model(points.subject, centred[0], random, y)
    scales = np.sqrt(len(cohort) / fit.information)
    outcome = y.mean(), spread
    sampled = _regression(marker.fixed, marker.mean_keys, centred, outcome, fit.beta, scales)
    intercepts = marker.mean_keys[:1] if () in marker.fixed.terms else []
    for grouping in marker.groupings:
        codes = grouping.codes(cohort)[np.unique(points.subject)]
        precision = np.bincount(codes, fit.level_precision, len(grouping.levels))
        sampled += group_coordinates(grouping, precision, spread, intercepts)
    own = marker.random.span
    widths[own], root[own, own] = WIDTH * spread / _own_size(random), fit.root
    if marker.spread is None:
        return [*sampled, positive(marker.variance_keys[0], half_normal(WIDTH * spread), fit.sigma)]
    centred, level = _centre(marker.spread(points), _terms(marker.spread)), 2 * math.log(fit.sigma)
    logs = np.log(fit.residuals**2 + (0.01 * fit.sigma) ** 2)
    sizes = _own_size(centred[0])
    starts = np.linalg.lstsq(centred[0] / sizes, logs - logs.mean() + level)[0] / sizes
    if marker.own_variance is not None:
        squares = np.bincount(
            np.unique(points.subject, return_inverse=True)[1],
            fit.residuals**2 / np.exp(centred[0] @ starts),
        )
        j = marker.own_variance.first
        widths[j], root[j, j] = 1, log_variance_sd(squares, fit.freedom)
    keys = marker.variance_keys
    return sampled + _regression(marker.spread, keys, centred, (level, 1), starts, 1 / sizes)


def predictors(
    spec: Specification, cause: Cause, points: Points, theta: np.ndarray, effects: np.ndarray
) -> np.ndarray:
    """Evaluate what each of a cause's coefficients multiplies, with any scale at its default."""
    theta = theta.copy()
    theta[[spec.position[t.scale_key] for t in cause.estimated_scales]] = _usual_scale(spec)
    columns = np.zeros((*effects.shape[:-2], len(points), len(cause.keys)))
    for j, term in enumerate(cause.predictors(points, {})):
        columns[..., j] = term.evaluate(points, spec.position, theta, effects)
    return columns


def _usual_scale(spec: Specification) -> float:
    return (spec.end - spec.origin) / 5


def _hazard_coefficients(
    cause: Cause, points: Points, stratum: np.ndarray, matrix: np.ndarray
) -> list[Coordinate]:
    """Return the coordinates of a cause's terms, given their values by set of effects and point.

    The first set is zero, and each other one is a column of the root of the effects' covariance.
    A term is also freed of the baseline's levels and trends. An area grows with time for everyone,
    and the priors on those would otherwise hold its coefficient back.
    """
    common, roles = {}, {key: each.role for key, each in cause.baseline_parameters.items()}
    for code, name in enumerate(cause.namers):
        coefficients, columns = cause.baseline.log_hazard(cause.edges, name, points.time)
        for (sources, *_), column in zip(coefficients, columns.T, strict=True):
            if sources and roles[sources[0].key] in (Role.LEVEL, Role.TREND):
                common[sources[0].key] = column * (stratum == code)
    average, level = matrix[0], matrix[0].mean(axis=0)
    shared = np.transpose(list(common.values()))
    norms = np.fmax(np.abs(shared).max(axis=0), 1e-300)
    absorbed = np.linalg.lstsq(shared / norms, average - level)[0] / norms[:, None]
    absorbed[[roles[key] is Role.LEVEL for key in common]] += level
    # Only differences between subjects at one time say anything about a coefficient.
    peers = pd.DataFrame(average).groupby([points.time, stratum]).transform("mean").to_numpy()
    differences = np.vstack([average - peers, *(matrix[1:] - average)]) * math.sqrt(len(matrix))
    centred, mixing = _centre(differences, _terms(cause.design))
    sizes, whole = _own_size(centred), np.sqrt(np.mean(centred**2, axis=0))
    keys, feeds = [*cause.keys, *common], np.vstack([mixing, -absorbed @ mixing])
    return [
        Coordinate(key, normal(0, WIDTH / size), 0, 1 / max(step, size), _nonzero(keys, weights))
        for key, size, step, weights in zip(cause.keys, sizes, whole, feeds.T, strict=True)
    ]


def _nonzero(keys: list[Key], weights: np.ndarray) -> dict[Key, float]:
    return {key: weight for key, weight in zip(keys, weights, strict=True) if weight}


def _cause(
    spec: Specification,
    k: int,
    cohort: Cohort,
    follow_up: FollowUp,
    theta: np.ndarray,
    root: np.ndarray,
) -> list[Coordinate]:
    cause, stratum = spec.causes[k], spec.stratum(cohort)
    at_risk = follow_up.episodes(len(spec.causes)).of(k)
    nodes, baseline = cause.nodes(cohort, at_risk, np.ones(len(cohort))), []
    for code, name in enumerate(cause.namers):
        among = stratum[at_risk.subject] == code
        time, weight = nodes.time[among[nodes.owner]], nodes.weight[among[nodes.owner]]
        exposure = Exposure(time, weight, at_risk.event[among].sum() / weight.sum())
        baseline += cause.baseline.coordinates(cause.edges, name, exposure)
    # Those at risk when events happen are whom a hazard ratio compares.
    grid = np.unique(np.quantile(at_risk.stop[at_risk.event], np.linspace(0, 1, 8), method="lower"))
    rows, when = np.nonzero((at_risk.start[:, None] < grid) & (grid <= at_risk.stop[:, None]))
    points = cohort.at(subjects := at_risk.subject[rows], grid[when])
    matrix = predictors(spec, cause, points, theta, np.pad(root.T, [(1, 0), (0, 0)])[:, None])
    sampled = _hazard_coefficients(cause, points, stratum[subjects], matrix)
    for term in cause.estimated_scales:
        middle = _usual_scale(spec)
        prior = Prior("LogNormal", {"mu": math.log(middle), "sigma": 1.25})
        sampled.append(
            Coordinate(
                term.scale_key, prior, middle, middle, {term.scale_key: 1}, *term.scale_range
            )
        )
    levels = [key for key, each in cause.baseline_parameters.items() if each.role is Role.LEVEL]
    for grouping in cause.groupings:
        codes = grouping.codes(cohort)[at_risk.subject]
        time = np.bincount(codes, at_risk.stop - at_risk.start, len(grouping.levels))
        sampled += group_coordinates(grouping, time * at_risk.event.sum() / time.sum(), 1, levels)
    return sampled + baseline


def default_coordinates(
    spec: Specification, cohort: Cohort, follow_up: FollowUp
) -> list[Coordinate]:
    """Return all that is sampled, in the kernel's order."""
    q, places = spec.effects.size, spec.effects.places
    widths, root = np.zeros(q), np.zeros((q, q))
    sampled = [each for marker in spec.markers for each in _marker(marker, cohort, widths, root)]
    theta, sds = np.zeros(len(spec.position)), np.linalg.norm(root, axis=1)
    for each in sampled:
        theta[[spec.position[key] for key in each.feeds]] += np.multiply(
            [*each.feeds.values()], each.start
        )
    for k in range(len(spec.causes)):
        sampled += _cause(spec, k, cohort, follow_up, theta, root)
    names = {i: key for key, (i, j) in places.items() if i == j}
    sampled += [positive(names[i], half_normal(widths[i]), sds[i]) for i in range(q)]
    uniform = Prior("LKJ", {"eta": 1})
    sampled += [Coordinate(CORRELATIONS, uniform, 0, 1) for _ in range(len(places) - q)]
    return sorted(sampled, key=lambda each: each.local)

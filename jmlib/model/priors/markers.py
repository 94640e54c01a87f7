"""A marker's default priors and starting values, from a quick fit of it alone."""

import math
from collections.abc import Iterator

import numpy as np

from jmlib.data.cohort import Cohort, Points
from jmlib.model.families.base import Given
from jmlib.model.families.continuous import Gaussian, Student
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import Key
from jmlib.model.priors.distributions import Coordinate, Prior, half_normal, normal, positive
from jmlib.model.priors.groups import group_coordinates
from jmlib.model.priors.rough import Rough, log_variance_sd, mixed_model
from jmlib.model.priors.scaling import WIDTH, centre, factors_of, nonzero, own_size
from jmlib.model.serial import gaps

_ROUNDS = 6


def rough_fit(
    marker: MarkerModel, points: Points, y: np.ndarray, x: np.ndarray
) -> tuple[Rough, np.ndarray]:
    """Fit normal working readings again and again. Return the fit, and the readings of η."""
    family, setting, z = marker.family, marker.reading.setting(points), marker.random(points).matrix
    eta, shapes = family.start(y, setting.trials)
    y = eta if isinstance(family, Gaussian) else y
    pseudo, root, v = eta - setting.offset, np.ones(len(y)), np.zeros(1)
    for turn in range(1 if type(family) is Gaussian else _ROUNDS):
        if turn or not isinstance(family, Gaussian):
            given = Given(eta, v, [*map(np.array, shapes)], setting.trials)
            pseudo, weight = family.working(y, given, np.zeros(len(y)))
            # Far from the data, a full step of this kind can overshoot without end.
            pseudo = pseudo if isinstance(family, Gaussian) else eta + (pseudo - eta).clip(-20, 20)
            pseudo, root = pseudo - setting.offset, np.sqrt(weight)
        weighted = x * root[:, None], z * root[:, None], pseudo * root
        fit = mixed_model(points.subject, *weighted, 0 if family.continuous else 1)
        eta, v = pseudo - fit.residuals / root + setting.offset, 2 * np.log([fit.sigma])
    return fit, (y if isinstance(family, Gaussian) else eta) - setting.offset


def _regression(
    keys: list[Key],
    terms: list[frozenset[object]],
    centred: tuple[np.ndarray, np.ndarray],
    outcome: tuple[float, float],
    starts: np.ndarray,
    scales: np.ndarray,
) -> list[Coordinate]:
    """Return a linear predictor's coordinates, given the outcome's level and spread."""
    (columns, mixing), (level, spread) = centred, outcome
    if all(terms):  # then the other columns must carry the level
        spread = math.hypot(spread, level)
    rows = zip(
        keys, terms, WIDTH * spread / own_size(columns), starts, scales, mixing.T, strict=True
    )
    return [
        Coordinate(key, normal(0 if term else level, width), start, scale, nonzero(keys, feeds))
        for key, term, width, start, scale, feeds in rows
    ]


def _thresholds(
    keys: list[Key], starts: list[float], sampled: list[Coordinate], width: float
) -> None:
    """Make the first coordinate, an intercept, the first threshold, and add the gaps after it."""
    for each in sampled:
        each.feeds |= dict.fromkeys(
            keys, -each.feeds.pop(keys[0], 0) * (-1 if each is sampled[0] else 1)
        )
    sampled[0].start = starts[0] - sampled[0].start
    sampled[0].prior = normal(starts[0], 2 * width)
    for k, gap in enumerate(np.diff(starts), 1):
        sampled.append(
            Coordinate(
                keys[k], half_normal(2 * width), gap, gap, dict.fromkeys(keys[k:], 1), lower=0
            )
        )


def _log_normal(key: Key, median: float, sigma: float) -> Coordinate:
    prior = Prior("LogNormal", {"mu": math.log(median), "sigma": sigma})
    return Coordinate(key, prior, median, median, {key: 1}, lower=0, logged=True)


def _shapes(marker: MarkerModel, points: Points, fit: Rough, spread: float) -> Iterator[Coordinate]:
    keys = marker.shape_keys
    if marker.serial:
        gap = gaps(points.subject, points.time)
        span = np.bincount(points.subject, gap)
        typical = np.median(gap[gap > 0]) * np.median(span[span > 0]) if gap.any() else 1
        yield positive(keys[0], half_normal(WIDTH * spread), fit.sigma)
        yield _log_normal(keys[1], math.sqrt(typical), 1)
    elif isinstance(marker.family, Student):
        yield Coordinate(
            keys[0], Prior("Gamma", {"alpha": 2, "beta": 0.1}), 6, 6, {keys[0]: 1}, lower=1
        )
    elif keys and not marker.graded:  # the quick fit's weights were for a shape of 10
        yield _log_normal(keys[0], 10 / fit.sigma**2, 2.5)


def marker_coordinates(
    marker: MarkerModel, cohort: Cohort, widths: np.ndarray, root: np.ndarray
) -> list[Coordinate]:
    """Return a marker's coordinates, and fill in its effects' prior widths and covariance root."""
    points, y = marker.readings(cohort)
    keys, terms, x = marker.mean_keys, factors_of(marker.fixed), marker.fixed(points)
    if marker.graded:
        keys, terms, x = (
            [marker.shape_keys[0], *keys],
            [frozenset(), *terms],
            np.c_[np.ones(len(y)), x],
        )
    centred = centre(x, terms)
    fit, eta = rough_fit(marker, points, y, centred[0])
    spread = max(float(eta.std()), 0 if marker.variance_keys else 1)
    scales = np.sqrt(len(cohort) / fit.information)
    sampled = _regression(keys, terms, centred, (eta.mean(), spread), fit.beta, scales)
    if marker.graded:
        _thresholds(marker.shape_keys, marker.family.start(y, 0 * y)[1], sampled, WIDTH * spread)
    levels = (
        dict.fromkeys(marker.shape_keys, -1.0)
        if marker.graded
        else dict.fromkeys(keys[: not all(terms)], 1.0)
    )
    for grouping in marker.groupings:
        codes = grouping.codes(cohort)[np.unique(points.subject)]
        precision = np.bincount(codes, fit.level_precision, len(grouping.levels))
        sampled += group_coordinates(grouping, precision, spread, levels)
    own = marker.random.span
    widths[own], root[own, own] = WIDTH * spread / own_size(marker.random(points).matrix), fit.root
    if marker.spread is not None:
        terms, level = factors_of(marker.spread), 2 * math.log(fit.sigma)
        centred, logs = (
            centre(marker.spread(points), terms),
            np.log(fit.residuals**2 + (0.01 * fit.sigma) ** 2),
        )
        sizes = own_size(centred[0])
        starts = np.linalg.lstsq(centred[0] / sizes, logs - logs.mean() + level)[0] / sizes
        sampled += _regression(marker.variance_keys, terms, centred, (level, 1), starts, 1 / sizes)
    elif marker.variance_keys:
        sampled.append(positive(marker.variance_keys[0], half_normal(WIDTH * spread), fit.sigma))
    if marker.own_variance is not None:
        subject, own = np.unique(points.subject, return_inverse=True)[1], marker.own_variance.span
        squares = np.bincount(subject, fit.residuals**2 / np.exp(centred[0] @ starts))
        sizes, sd = (
            own_size(marker.own_variance(points).matrix),
            log_variance_sd(squares, fit.freedom),
        )
        widths[own], root[own, own] = 1 / sizes, np.diag(sd / sizes / len(sizes))
    return [*sampled, *_shapes(marker, points, fit, spread)]

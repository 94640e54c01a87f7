"""Between the sampler's coordinates, with their priors, and the parameters that are reported."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jmlib.errors import suggest
from jmlib.kernel.jobs import Draws
from jmlib.kernel.priors import BETWEEN, FREE, ONE_SIDED, PENALISED, Coordinates
from jmlib.model.columns import Key
from jmlib.model.priors.distributions import CORRELATIONS, Coordinate, Prior
from jmlib.model.specification import Specification


def is_centred(coordinate: Coordinate, among: list[Coordinate]) -> bool:
    """Whether its parameter is also fed by other coordinates."""
    return any(coordinate.key in other.feeds for other in among if other is not coordinate)


def with_priors(defaults: list[Coordinate], priors: Mapping[Key, Any]) -> list[Coordinate]:
    """Put the user's priors in place of the defaults."""
    known = [coordinate.key for coordinate in defaults if coordinate.smoothing is None]
    for key in priors:
        if key not in known:
            raise ValueError(f"No parameter {key!r} takes a prior. {suggest(key, known)}")
    sampled = [replace(each, feeds=dict(each.feeds)) for each in defaults]
    for each in (each for each in sampled if each.key in priors):
        each.prior, each.reported = Prior.given(each.key, priors[each.key]), True
        if np.isfinite(each.prior.density[-2:]).any() and is_centred(each, sampled):
            # Bounds are put on a coordinate, so this one must be the parameter itself.
            for other in (other for other in sampled if other is not each):
                each.start += other.feeds.pop(each.key, 0) * other.start
    return sampled


def _inside(start: float, scale: float, lower: float, upper: float) -> float:
    margin = min(scale, (upper - lower) / 2)
    return start if lower < start < upper else min(max(start, lower + margin), upper - margin)


def pack_coordinates(sampled: list[Coordinate], spec: Specification) -> Coordinates:
    """Describe the coordinates to the engine, so that u = 0 is their start."""
    keys = spec.keys
    links, moves = np.zeros((len(sampled), 3), np.int64), np.zeros((len(sampled), 3))
    priors = np.zeros((len(sampled), 5))
    columns = iter([j for i in range(spec.size) for j in range(i)])
    for j, each in enumerate(sampled):
        density = each.prior.density
        lower, upper = max(density.lower, each.lower), min(density.upper, each.upper)
        if lower >= upper:
            raise ValueError(f"The prior for {each.key} excludes every value that it can take.")
        if each.key == CORRELATIONS:
            power = density.a + (spec.size - 2 - next(columns)) / 2
            density = density._replace(a=power, b=power)
        links[j], priors[j] = (FREE, density.family, -1), (*density[1:4], lower, upper)
        if each.reported and is_centred(each, sampled):
            links[j, 2] = keys.index(each.key)
        start = _inside(each.start, each.scale, lower, upper)
        if each.smoothing is not None:
            links[j] = PENALISED, 0, [other.key for other in sampled].index(each.smoothing)
            moves[j] = 0, each.scale, 0
        elif math.isfinite(upper - lower):
            links[j, 0] = BETWEEN
            moves[j] = lower, upper - lower, math.log((start - lower) / (upper - start))
        elif math.isfinite(bound := lower if math.isfinite(lower) else upper):
            links[j, 0], moves[j] = ONE_SIDED, (bound, start - bound, math.log(math.e - 1))
        else:
            moves[j] = start, each.scale, 0
    feeds = [(j, keys.index(k), w) for j, each in enumerate(sampled) for k, w in each.feeds.items()]
    source, target, weight = (np.array(column) for column in zip(*feeds, strict=True))
    return Coordinates(len(keys), links, moves, priors, source, target, weight.astype(float))


def report(spec: Specification, draws: Draws) -> np.ndarray:
    """Return the parameters, with their SDs and correlations filled in from the roots."""
    root = spec.shear @ draws.root
    covariance, theta = root @ root.mT, draws.theta.copy()
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    for key, (i, j) in spec.covariance_keys.items():
        value = sd[:, i] if i == j else covariance[:, i, j] / (sd[:, i] * sd[:, j])
        theta[:, spec.keys.index(key)] = value
    return theta


def as_draws(spec: Specification, theta: np.ndarray) -> Draws:
    """Reverse `report`."""
    table = np.zeros((len(theta), spec.size, spec.size))
    for key, (i, j) in spec.covariance_keys.items():
        table[:, i, j] = table[:, j, i] = theta[:, spec.keys.index(key)]
    sd = np.diagonal(table, axis1=1, axis2=2)
    values, vectors = np.linalg.eigh(np.where(np.eye(spec.size), 1, table))
    if values.min() < -1e-9:
        raise ValueError("The correlations of the random effects are not positive definite.")
    square = np.linalg.inv(spec.shear) @ (
        sd[..., None] * vectors * values.clip(1e-13)[:, None] ** 0.5
    )
    root = np.linalg.qr(square.mT, mode="r").mT
    return Draws(np.ascontiguousarray(theta), root * np.sign(np.diagonal(root, 0, 1, 2))[:, None])


def checked_values(spec: Specification, parameters: Any) -> np.ndarray:
    """Read one value for each parameter from a mapping or Series keyed like ``summary()``."""
    given = dict(parameters.items())
    for key in given:
        if key not in spec.keys:
            raise ValueError(f"The model has no parameter {key!r}. {suggest(key, spec.keys)}")
    # The smoothing is part of the prior, so the likelihood needs no value for it.
    unused = [k for k in spec.keys if k[0] == "baseline" and k[1].startswith("smoothing")]
    given = dict.fromkeys(unused, 1.0) | given
    if missing := [key for key in spec.keys if key not in given]:
        raise ValueError(f"These parameters have no value: {missing}.")
    above_zero = [marker.variance_keys[0] for marker in spec.markers if marker.spread is None]
    above_zero += [key for key, (i, j) in spec.covariance_keys.items() if i == j]
    above_zero += [key for key in spec.keys if key[0] == "baseline" and key[1].startswith("shape")]
    ranges = dict.fromkeys(above_zero, (0.0, math.inf))
    ranges |= {t.scale_key: t.scale_range for cause in spec.causes for t in cause.estimated_scales}
    for key in spec.keys:
        low, high = ranges.get(key, (-math.inf, math.inf))
        if not low < given[key] < high:
            raise ValueError(f"{key} must lie between {low:g} and {high:g}, not at {given[key]}.")
    return np.array([given[key] for key in spec.keys], float)

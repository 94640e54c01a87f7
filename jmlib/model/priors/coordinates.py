"""The sampler's coordinates, with the user's priors on them, as the kernel takes them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jmlib.errors import suggest
from jmlib.kernel.priors import BETWEEN, FREE, LOGGED, ONE_SIDED, PENALISED, Coordinates
from jmlib.model.parameters import Key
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
            if math.isfinite(each.lower):  # a threshold's coordinate is its gap, which is bounded
                raise ValueError(f"Give {each.key} a prior without bounds, such as a Normal.")
            # Bounds are put on a coordinate, so this one must be the parameter itself.
            for other in (other for other in sampled if other is not each):
                weight = other.feeds.pop(each.key, 0)
                each.start += weight * other.start
                for key in (key for key in each.feeds if key != each.key and weight):
                    other.feeds[key] = other.feeds.get(key, 0) - weight * each.feeds[key]
    return sampled


def _inside(start: float, scale: float, lower: float, upper: float) -> float:
    margin = min(scale, (upper - lower) / 2)
    return start if lower < start < upper else min(max(start, lower + margin), upper - margin)


def pack_coordinates(sampled: list[Coordinate], spec: Specification) -> Coordinates:
    """Describe the coordinates to the kernel, so that u = 0 is their start."""
    position, q = spec.position, spec.effects.size
    places, covariance = spec.effects.places, np.full((q, q), -1)
    links, moves = np.zeros((len(sampled), 3), np.int64), np.zeros((len(sampled), 3))
    priors = np.zeros((len(sampled), 5))
    pairs = iter(sorted((i, j) for i, j in places.values() if i != j))
    for j, each in enumerate(sampled):
        density = each.prior.density
        lower, upper = max(density.lower, each.lower), min(density.upper, each.upper)
        if lower >= upper:
            raise ValueError(f"The prior for {each.key} excludes every value that it can take.")
        if each.key == CORRELATIONS:
            covariance[pair := next(pairs)] = j
            block = spec.effects.blocks[pair[1]]
            power = density.a + (len(block) - 2 - block.index(pair[1])) / 2
            density = density._replace(a=power, b=power)
        elif each.key in places:
            covariance[places[each.key]] = j
        links[j], priors[j] = (FREE, density.family, -1), (*density[1:4], lower, upper)
        if each.reported and is_centred(each, sampled):
            links[j, 2], priors[j, 3:] = position[each.key], density[4:]
        start = _inside(each.start, each.scale, lower, upper)
        if each.smoothing is not None:
            links[j] = PENALISED, 0, [other.key for other in sampled].index(each.smoothing)
            moves[j] = 0, each.scale, 0
        elif math.isfinite(upper - lower):
            links[j, 0] = BETWEEN
            moves[j] = lower, upper - lower, math.log((start - lower) / (upper - start))
        elif each.logged:
            links[j, 0], moves[j] = LOGGED, (lower, start - lower, 0)
        elif math.isfinite(bound := lower if math.isfinite(lower) else upper):
            links[j, 0], moves[j] = ONE_SIDED, (bound, start - bound, math.log(math.e - 1))
        else:
            moves[j] = start, each.scale, 0
    feeds = [(j, position[k], w) for j, each in enumerate(sampled) for k, w in each.feeds.items()]
    source, target, weight = (np.array(column) for column in zip(*feeds, strict=True))
    return Coordinates(
        len(position),
        links,
        moves,
        priors,
        source,
        target,
        weight.astype(float),
        covariance,
        sum(not each.local for each in sampled),
    )

"""A rule for averaging survival to entry over a subject's random effects.

Survival depends on the effects mostly through one direction, the gradient of the log cumulative
hazard, and a little through a second, in which it curves. Each subject's rule is turned to put
many nodes along the first, a few Gauss-Hermite nodes along the second, and two along each other.

Along the first, survival falls as a step whose steepness s is that gradient's length. Evenly spaced
nodes h apart follow a step far better than Hermite's: their error is about exp(−π² / (s h)).
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from jmlib.inference.hazards import Hazards
from jmlib.kernel.jobs import Draws


class Cubature(NamedTuple):
    """Standard normal points by subject, point and effect, and the weight of each."""

    points: np.ndarray
    weights: np.ndarray


def _standard_rule(q: int, steepness: float, effort: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and weights, before turning."""
    spacing = np.clip(1.1 / max(steepness, 1e-9), 0.15, 0.8) / effort
    even = spacing * np.arange(-(5 // spacing), 5 // spacing + 1)
    axes = [(even, np.exp(-(even**2) / 2)), hermegauss(round(4 * effort))][:q]
    rules = [(nodes[:, None], weights / weights.sum()) for nodes, weights in axes]
    if (rest := q - 2) > 0:
        rules.append(
            (np.sqrt(rest) * np.r_[np.eye(rest), -np.eye(rest)], np.full(2 * rest, 0.5 / rest))
        )
    points, weights = np.zeros((1, 0)), np.ones(1)
    for nodes, shares in rules:
        points = np.c_[np.repeat(points, len(nodes), axis=0), np.tile(nodes, (len(points), 1))]
        weights = np.outer(weights, shares).ravel()
    kept = weights > 1e-6 / effort**6
    return points[kept], weights[kept] / weights[kept].sum()


def unturned(q: int, subjects: int, effort: float) -> Cubature:
    """Return the rule to use before anything is known of the parameters."""
    points, weights = _standard_rule(q, 2, effort)
    return Cubature(np.broadcast_to(points, (subjects, *points.shape)), weights)


def _cumulative(before: Hazards, draw: Draws, points: np.ndarray) -> np.ndarray:
    """Return the hazard up to entry, by point and subject, at standardised effects."""
    return before(draw.theta, points.swapaxes(0, 1)[None] @ draw.root[0].T).sum(axis=(0, 1, 2))


def aimed(before: Hazards, draw: Draws, effort: float) -> Cubature:
    """Turn each subject's rule to their most telling axes, and space it for a steep subject."""
    q, subjects = len(draw.root[0]), len(before.seating.slot)
    steps = 0.5 * np.r_[np.zeros((1, q)), np.eye(q)]
    grid = (steps[:, None] + steps).reshape(-1, q) - 0.5 / q
    logs = _cumulative(before, draw, np.broadcast_to(grid, (subjects, *grid.shape)))
    logs = np.log(logs + 1e-300).T.reshape(-1, q + 1, q + 1)
    slope = logs[:, 0, 1:] - logs[:, 0, :1]
    curve = logs[:, 1:, 1:] - logs[:, 1:, :1] - slope[:, None]
    importance = 100 * slope[:, :, None] * slope[:, None] + curve
    lengths = np.nan_to_num(np.linalg.norm(slope, axis=1)) / 0.5
    axes = np.linalg.eigh(np.nan_to_num(importance)).eigenvectors[..., ::-1]
    steepness = float(np.quantile(lengths[lengths > 0], 0.95)) if lengths.any() else 0.0
    points, weights = _standard_rule(q, steepness, effort)
    return Cubature(points @ axes.mT, weights)


def error(before: Hazards, draw: Draws, rule: Cubature, effort: float) -> np.ndarray:
    """Return each subject's error in log survival to entry, judged by a finer rule."""
    used, better = (
        weights @ np.exp(-_cumulative(before, draw, points)) + 1e-300
        for points, weights in (rule, aimed(before, draw, 1.6 * effort))
    )
    return np.log(used / better)

"""A rule for averaging survival to entry over a subject's random effects.

Survival depends on the effects mostly through one direction, the gradient of the log cumulative
hazard, and a little through a second, in which it curves. Each subject's rule is turned to put
many nodes along the first, a few Gauss-Hermite nodes along the second, and two along each other.

Along the first, survival falls as a step whose steepness s is that gradient's length. Evenly spaced
nodes h apart follow a step far better than Hermite's: their error is about exp(−π² / (s h)).
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss


def standard_rule(q: int, steepness: float, effort: float) -> tuple[np.ndarray, np.ndarray]:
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


def directions(q: int, cumulative: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, float]:
    """Return each subject's axes as columns, the most telling first, and a steep subject's s.

    `cumulative` gives the hazard up to entry, by point and subject, at standardised effects.
    """
    steps = 0.5 * np.r_[np.zeros((1, q)), np.eye(q)]
    grid = (steps[:, None] + steps).reshape(-1, q) - 0.5 / q
    logs = np.log(cumulative(grid) + 1e-300).T.reshape(-1, q + 1, q + 1)
    slope = logs[:, 0, 1:] - logs[:, 0, :1]
    curve = logs[:, 1:, 1:] - logs[:, 1:, :1] - slope[:, None]
    importance = 100 * slope[:, :, None] * slope[:, None] + curve
    lengths = np.nan_to_num(np.linalg.norm(slope, axis=1)) / 0.5
    axes = np.linalg.eigh(np.nan_to_num(importance)).eigenvectors[..., ::-1]
    return axes, float(np.quantile(lengths[lengths > 0], 0.95)) if lengths.any() else 0.0

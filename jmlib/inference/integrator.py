"""Each subject's log-likelihood with their random effects integrated out."""

from typing import NamedTuple

import numpy as np

from jmlib.inference.evaluator import Assembly
from jmlib.kernel.jobs import CONDITIONAL, EFFECTS, Draws, Integrator, normal_points
from jmlib.seeds import Seed

TARGET_ERROR = 0.01
"""Points are added until a draw's error, as a root mean square over subjects, is below this."""
_MOST_POINTS = 1024


class Marginal(NamedTuple):
    """Log-likelihoods by draw and subject, and the numerical SD of one, by subject."""

    values: np.ndarray
    error: np.ndarray


def thinned(count: int, most: int) -> np.ndarray:
    """Choose at most so many evenly spaced draws."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def _integrate(integrator: Integrator, draws: Draws, count: int, scramble: int = 0) -> np.ndarray:
    points = normal_points(integrator.data.effects, len(draws.theta), count, scramble)
    batches = integrator.batches(len(draws.theta) * count)
    return np.hstack([integrator.sample(draws, points, blocks)[0] for blocks in batches])


def marginal_log_likelihood(
    assembly: Assembly, draws: Draws, points: int | None = None
) -> Marginal:
    """Integrate at every draw, with so many `points` each or as many as are needed."""
    integrator = Integrator(assembly.data, draws.mean())
    some, count = draws.take(thinned(len(draws.theta), 16)), points or 16
    while True:
        first, second = (_integrate(integrator, some, count, k)[:, assembly.slot] for k in (0, 1))
        error = np.sqrt(np.mean((first - second) ** 2, axis=0) / 2)
        if points or count >= _MOST_POINTS or np.sqrt(np.mean(error**2)) < TARGET_ERROR:
            break
        count *= 2
    if len(draws.theta) > len(some.theta):
        return Marginal(_integrate(integrator, draws, count)[:, assembly.slot], error)
    return Marginal((first + second) / 2, error / np.sqrt(2))


def redraw_effects(assembly: Assembly, draws: Draws, seed: Seed) -> np.ndarray:
    """Draw each subject's sampled effects given each draw, by draw, subject and effect."""
    integrator, generator = Integrator(assembly.data, draws.mean()), np.random.default_rng(seed)
    points, parts = normal_points(assembly.spec.size, len(draws.theta), 32), []
    for blocks in integrator.batches(points.size):
        _, weights, effects = integrator.sample(draws, points, blocks, EFFECTS)
        below = weights.cumsum(axis=1) < generator.random((len(weights), 1, weights.shape[2]))
        chosen = below.sum(axis=1, keepdims=True).clip(max=points.shape[1] - 1)
        parts.append(np.take_along_axis(effects, chosen[..., None], axis=1)[:, 0])
    return np.hstack(parts)[:, assembly.slot]


def conditional_log_likelihoods(
    assembly: Assembly, draws: Draws, plug_in: Draws
) -> tuple[float, float]:
    """Return the posterior mean of log p(data | effects), and its value at the mean effects."""
    integrator, q = Integrator(assembly.data, plug_in), assembly.spec.size
    points, means, effects = normal_points(q, len(draws.theta), 32), [], []
    for blocks in integrator.batches(points.size):
        _, weights, values = integrator.sample(draws, points, blocks, CONDITIONAL)
        means.append(np.sum(weights * values[..., 0], where=weights > 0, axis=(0, 1)))
        _, weights, values = integrator.sample(draws, points, blocks, EFFECTS)
        effects.append(np.einsum("dks,dksj->sj", weights, values))
    at_mean = integrator.conditional_at(plug_in, np.vstack(effects) / len(draws.theta))
    return np.hstack(means)[assembly.slot].sum() / len(draws.theta), at_mean[assembly.slot].sum()

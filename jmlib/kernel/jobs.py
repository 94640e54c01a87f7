"""Subject by subject at given parameters: marginal likelihoods, effects and cumulative hazards.

Integrals over a subject's random effects are importance sampled in the whitened z, from a normal
fitted at their mode. The points are a scrambled Sobol sequence, the same for every subject, so a
result is deterministic and does not depend on who else is in the data.
"""

from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from jmlib.inference.preconditioner import by_lane, by_subject, inverse_root
from jmlib.kernel import coefficients, hazard, likelihood
from jmlib.kernel.coefficients import Products
from jmlib.kernel.compiled import run
from jmlib.kernel.hazard import Hazard
from jmlib.kernel.lanes import LANES
from jmlib.kernel.likelihood import Likelihood
from jmlib.kernel.memory import (
    Floats,
    LaneFloats,
    aligned,
    lane_floats,
    load,
    new_pool,
    release,
    row_of,
    width_of,
)

_WIDENING = 1.15
"""Keeps the importance weights bounded where an event skews the posterior."""

DENSITY, EFFECTS, CONDITIONAL, GRADIENT = range(4)


class Draws(NamedTuple):
    """Values of the parameters and the matching roots of the random effects' covariance."""

    theta: np.ndarray
    root: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Draws":
        """Keep some of the draws."""
        return Draws(self.theta[rows], self.root[rows])

    def mean(self) -> "Draws":
        """Return one central draw."""
        return Draws(self.theta.mean(axis=0)[None], self.root.mean(axis=0)[None])


class _Evaluation(NamedTuple):
    data: Likelihood
    first: int
    wanted: int
    theta: Floats
    L: Floats
    points: Floats
    centre: LaneFloats
    root: LaneFloats
    density: LaneFloats
    extra: LaneFloats


def _evaluate(address: int) -> None:
    job, pool = load(_Evaluation, address), new_pool()
    data, q, n = job.data, job.data.effects, width_of(job.theta)
    work, blocks = likelihood.new_work(pool, data, n), len(job.centre)
    count = len(job.points) // len(job.theta)
    for draw in range(len(job.theta)):
        likelihood.set_draw(data, work, row_of(job.theta, draw, n), row_of(job.L, draw, q))
        for at in range(blocks):
            block = job.first + at
            entry = likelihood.start_block(data, work, block)
            for k in range(count):
                point = draw * count + k
                for i in range(q):
                    z = job.centre[at, i]
                    for j in range(q):
                        z += job.root[at * q + i, j] * job.points[point, j]
                    work.z[i] = z
                observed, effects = likelihood.given_effects(data, work, block, k > 0)
                out = point * blocks + at
                job.density[out] = entry + observed + effects
                if job.wanted == GRADIENT:
                    likelihood.pull_block(data, work, block)
                if job.wanted == CONDITIONAL:
                    job.extra[out, 0] = entry + observed
                elif job.wanted != DENSITY:
                    for i in range(q):
                        job.extra[out, i] = work.z_bar[i] if job.wanted == GRADIENT else work.x.r[i]
    release(pool)


@lru_cache(maxsize=16)
def normal_points(q: int, draws: int, count: int, scramble: int = 0) -> np.ndarray:
    """Return `count` standard normal points for each draw, in pairs of opposite sign."""
    from scipy.stats import qmc

    pairs = draws * count // 2
    uniform = qmc.Sobol(q, rng=scramble).random_base2(int(np.ceil(np.log2(pairs))))[:pairs]
    half = ndtri(uniform + 2.0**-31).reshape(draws, count // 2, q)
    return np.concatenate([half, -half], axis=1)


class Integrator:
    """Importance sampling of every lane's random effects, fitted at one central draw.

    `found` says whose mode was found, which fails only for absurd readings.
    """

    def __init__(self, data: Likelihood, central: Draws) -> None:
        self.data, q = data, data.effects
        self.centre = np.zeros((data.blocks * LANES, q))
        self.root = np.tile(np.eye(q), (len(self.centre), 1, 1))
        self._find_modes(central)

    def _find_modes(self, central: Draws) -> None:
        """Take damped Newton steps, each subject for as long as they need."""
        q, everyone, mode = self.data.effects, range(self.data.blocks), self.centre
        nudges = np.vstack([np.zeros(q), 1e-5 * np.eye(q)])[None]
        best, step, root = np.full(len(mode), -np.inf), np.zeros_like(mode), self.root.copy()
        for _ in range(200):
            self.centre = mode + step
            density, gradient = self._at(central, nudges, everyone, GRADIENT)
            better = (density[0, 0] >= best) & np.isfinite(gradient[0]).all(axis=(0, 2))
            curvature = (gradient[0, 0] - gradient[0, 1:])[:, better].transpose(1, 0, 2) / 1e-5
            mode[better], best[better] = self.centre[better], density[0, 0, better]
            root[better] = inverse_root(curvature)
            step /= 2
            step[better] = np.matvec(root[better] @ root[better], gradient[0, 0, better])
            step[np.abs(step).max(axis=1) < 1e-3] = 0
            if not step.any():
                break
        self.centre, self.root = mode, _WIDENING * root
        self.found = np.isfinite(best) & (best > -1e15) & ~step.any(axis=1)

    def _at(
        self, draws: Draws, points: np.ndarray, blocks: range, wanted: int
    ) -> tuple[np.ndarray, np.ndarray]:
        q, own = self.data.effects, slice(blocks.start * LANES, blocks.stop * LANES)
        shape, width = (*points.shape[:2], len(blocks) * LANES), (0, q, 1, q)[wanted]
        rows = points.shape[0] * points.shape[1] * len(blocks)
        density, extra = aligned(rows), aligned(rows, width)
        arrays = [draws.theta, draws.root.reshape(-1, q * q), points.reshape(-1, q)]
        frame = by_lane(self.centre[own]), by_lane(self.root[own])
        inputs: list[Any] = [*map(np.ascontiguousarray, arrays), *frame, density, extra]
        run(_evaluate, _Evaluation(self.data, blocks.start, wanted, *inputs))
        return density.reshape(shape), by_subject(extra, width).reshape(
            *shape, width
        ) if width else extra

    def sample(
        self, draws: Draws, points: np.ndarray, blocks: range, wanted: int = DENSITY
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Integrate some blocks' subjects.

        Returns the marginal log-likelihood by draw and subject; the normalised weights by draw,
        point and subject; and the `wanted` effects or conditional log-likelihood at each.
        """
        density, extra = self._at(draws, points, blocks, wanted)
        squares = (points**2).sum(axis=-1) / 2
        density += squares[..., None]
        peak = np.fmax.reduce(density, axis=1, keepdims=True)
        weights = np.fmax(np.exp(density - peak, out=density), 0, out=density)
        mass = weights.sum(axis=1, keepdims=True)
        # Dividing by the rule's own estimate of ∫ N(z; mode, curvature⁻¹) dz, and not by the number
        # of points, makes the rule exact for a normal posterior.
        unit = np.exp((1 - _WIDENING**2) * squares).sum(axis=1)[:, None]
        own = self.root[blocks.start * LANES : blocks.stop * LANES] / _WIDENING
        marginal = peak[:, 0] + np.log(mass[:, 0] / unit) + np.linalg.slogdet(own).logabsdet
        return marginal, np.divide(weights, mass, out=weights), extra

    def conditional_at(self, draw: Draws, effects: np.ndarray) -> np.ndarray:
        """Return each lane's log-likelihood given these effects, at one draw."""
        q, everyone, moved = self.data.effects, range(self.data.blocks), copy(self)
        nudges = np.vstack([np.zeros(q), 1e-5 * np.eye(q)])[None]
        for _ in range(3):  # Newton's method is exact for the variance effects, then for the rest
            found = moved._at(draw, nudges, everyone, EFFECTS)[1][0]
            slopes = (found[1:] - found[0]).transpose(1, 2, 0) / 1e-5
            step = moved.root @ np.linalg.solve(slopes, (effects - found[0])[..., None])
            moved.centre = moved.centre + step[..., 0]
        return moved._at(draw, nudges, everyone, CONDITIONAL)[1][0, 0, :, 0]

    def batches(self, values_per_subject: int) -> list[range]:
        """Split the blocks so that a batch's arrays stay small."""
        size, blocks = max(1, 2**20 // (values_per_subject * LANES)), self.data.blocks
        return [range(first, min(first + size, blocks)) for first in range(0, blocks, size)]


class _Accumulation(NamedTuple):
    products: Products
    hazard: Hazard
    first: int
    blocks: int
    theta: Floats
    effects: LaneFloats
    result: LaneFloats


def _accumulate(address: int) -> None:
    job, pool = load(_Accumulation, address), new_pool()
    h, q, n = job.hazard, width_of(job.effects), width_of(job.theta)
    c, nodes = coefficients.new_coefficients(pool, job.products, n), hazard.new_nodes(pool, h, 1)
    r, count = lane_floats(pool, q, 1), len(job.effects) // (len(job.theta) * job.blocks)
    for draw in range(len(job.theta)):
        coefficients.set_coefficients(job.products, c, row_of(job.theta, draw, n))
        for at in range(job.blocks):
            block = job.first + at
            hazard.set_fixed(h, block, c, nodes)
            for k in range(count):
                out = (draw * count + k) * job.blocks + at
                for i in range(q):
                    r[i] = job.effects[out, i]
                coefficients.share(job.products, c, r)
                for s in range(h.segments):
                    value = hazard.segments_log_likelihood(h, block, s, s + 1, c, nodes, 0)
                    job.result[s, out] = 0.0 - value
    release(pool)


def cumulative_hazards(
    products: Products, nodes: Hazard, theta: np.ndarray, effects: np.ndarray, first: int = 0
) -> np.ndarray:
    """Integrate the hazard over each segment, for the subjects from block `first` on.

    `effects` is by draw, point, subject and effect; the result by segment, draw, point and subject.
    """
    lanes = by_lane(effects.reshape(-1, effects.shape[-1]))
    result, blocks = aligned(nodes.segments, len(lanes)), effects.shape[2] // LANES
    job = _Accumulation(products, nodes, first, blocks, np.ascontiguousarray(theta), lanes, result)
    run(_accumulate, job)
    return result.reshape(nodes.segments, *effects.shape[:3])

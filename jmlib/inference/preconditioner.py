"""Find the frame in which the posterior looks like independent standard normals.

The Hessian is shaped like an arrow, since subjects meet only through the parameters. So all of
it comes from one gradient for each coordinate of u and one for each random effect. Averaged over
a short pilot run, it gives every correlation that a diagonal mass matrix would miss.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from jmlib.inference.nuts import sample
from jmlib.kernel import likelihood
from jmlib.kernel.coefficients import add_row
from jmlib.kernel.compiled import run
from jmlib.kernel.density import Frame, Posterior
from jmlib.kernel.informed import Informed
from jmlib.kernel.lanes import LANES
from jmlib.kernel.likelihood import Likelihood
from jmlib.kernel.memory import (
    Floats,
    LaneFloats,
    aligned,
    load,
    new_pool,
    release,
    row_of,
    width_of,
)

_STEP = 1e-5
_PILOT_TUNE, _PILOT_DRAWS, _HESSIANS = 60, 48, 16
_LEAST_CURVATURE = 0.1


def by_subject(array: np.ndarray, *shape: int) -> np.ndarray:
    """Turn an array by block, of this shape and then by lane, into one by subject."""
    return np.moveaxis(array.reshape(-1, *shape, LANES), -1, 1).reshape(-1, *shape)


def by_lane(array: np.ndarray) -> np.ndarray:
    """Reverse `by_subject`, merging all axes but the last into the blocks."""
    lanes = np.moveaxis(array.reshape(len(array) // LANES, LANES, *array.shape[1:]), 1, -1)
    result = aligned(*lanes.shape[:-1])
    result[:] = lanes
    return result.reshape(math.prod(result.shape[:-2]), array.shape[-1], LANES)


def inverse_root(curvature: np.ndarray) -> np.ndarray:
    """Return the symmetric inverse root, as if flat or convex directions were mildly concave."""
    values, vectors = np.linalg.eigh((curvature + curvature.mT) / 2)
    return (vectors / np.sqrt(np.maximum(abs(values), _LEAST_CURVATURE))[..., None, :]) @ vectors.mT


def two_stage_estimate(posterior: Posterior) -> np.ndarray:
    """Maximise over u with each subject's effects where their readings alone put them."""
    point, d = np.zeros(posterior.size), posterior.population
    scale = np.sqrt(posterior.data.blocks * LANES)  # makes the first step a modest one

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        point[:d] = u / scale
        value, gradient = posterior(point)
        return (-value, -gradient[:d] / scale) if np.isfinite(value) else (1e100, np.zeros(d))

    options = {"maxiter": 300, "gtol": 1e-2, "ftol": 0, "maxcor": 20}
    point[:d] = minimize(objective, np.zeros(d), jac=True, method="L-BFGS-B", options=options).x
    return point / scale


def framed(posterior: Posterior, centre: np.ndarray, points: list[np.ndarray]) -> Posterior:
    """Put a posterior in (u, z) into the frame given by its mean Hessian at some points."""
    d, q = posterior.population, posterior.data.effects
    columns = np.zeros((d + q, posterior.size))
    for point in points:
        _, gradient = posterior(point)
        for j in range(d + q):
            moved = point.copy()
            if j < d:
                moved[j] += _STEP
            else:
                moved[d:].reshape(-1, q, LANES)[:, j - d] += _STEP
            columns[j] += np.nan_to_num(gradient - posterior(moved)[1]) / (_STEP * len(points))
    subjects = by_subject(np.moveaxis(columns[:, d:].reshape(d + q, -1, q, LANES), 0, 2), q, d + q)
    z_root = inverse_root(subjects[..., d:])
    half = z_root @ subjects[..., :d]
    root = inverse_root(columns[:d, :d] - half.reshape(-1, d).T @ half.reshape(-1, d))
    z_centre = by_lane(by_subject(centre[d:], q))
    frame = Frame(
        centre[:d].copy(), root, z_centre, by_lane(-z_root @ half @ root), by_lane(z_root)
    )
    return Posterior(posterior.coordinates, posterior.data, frame)


def _pilot(posterior: Posterior, seed: int, length: int) -> np.ndarray:
    """Return the points of one short chain."""
    options = {"tune": length * _PILOT_TUNE, "draws": length * _PILOT_DRAWS, "seed": seed}
    options |= {"chains": 1, "cores": 1, "maxdepth": 6, "progress_bar": False}
    return sample(posterior, posterior.size, spread=0.2, **options).points[0]


def after_pilot(posterior: Posterior, start: np.ndarray, seed: int, length: int = 1) -> Posterior:
    """Frame a posterior in (u, z) by a short run from a starting point."""
    rough = framed(posterior, start, [start])
    pilot = _pilot(rough, seed, length)
    points = [rough.unframe(point) for point in pilot[:: _PILOT_DRAWS // _HESSIANS]]
    return framed(posterior, rough.unframe(pilot.mean(axis=0)), points)


class _Averaging(NamedTuple):
    data: Likelihood
    theta: Floats
    L: Floats
    z: LaneFloats
    sums: Informed


def _average(address: int) -> None:
    """Add up each node's weighted hazard and log hazard over some draws."""
    (data, theta, L, z, sums), pool = load(_Averaging, address), new_pool()
    q, n, h = data.effects, width_of(theta), data.hazard
    work = likelihood.new_work(pool, data, n)
    for draw in range(len(theta)):
        likelihood.set_draw(data, work, row_of(theta, draw, n), row_of(L, draw, q))
        for block in range(data.blocks):
            for i in range(q):
                work.z[i] = z[draw * data.blocks + block, i]
            likelihood.start_block(data, work, block)
            likelihood.given_effects(data, work, block, False)
            first = h.start[block * h.segments]
            for node in range(first, h.start[(block + 1) * h.segments]):
                fixed = work.nodes.fixed[node - first]
                sums.precision[node] += h.event[node] - work.nodes.slope[0, node - first]
                sums.pull[node] += add_row(fixed, h.random, node, work.c, work.c.shared)
    release(pool)


def informed_by_events(posterior: Posterior, seed: int) -> Posterior:
    """Let the event into a framed posterior's whitening, and frame it anew."""
    data, d, pilot = posterior.data, posterior.population, _pilot(posterior, seed, 2)[::3]
    (theta, L), nodes = posterior.parameters(pilot), len(data.hazard.weight)
    z = np.array([posterior.unframe(point)[d:] for point in pilot]).reshape(-1, data.effects, LANES)
    sums = Informed(aligned(nodes), aligned(nodes))
    run(_average, _Averaging(data, theta, L.reshape(len(L), -1), z, sums))
    expected, eta = (np.divide(total, len(pilot), out=total) for total in sums)
    sums.pull[:] = data.hazard.event - expected + expected * eta
    start = np.r_[posterior.unframe(pilot.mean(axis=0))[:d], np.zeros(posterior.size - d)]
    return after_pilot(
        Posterior(posterior.coordinates, data._replace(informed=sums)), start, seed, 3
    )

"""The log posterior and its gradient, as the sampler calls them."""

import ctypes
import math
from typing import NamedTuple

import numpy as np

from jmlib.kernel import likelihood, priors
from jmlib.kernel.compiled import compiled, run
from jmlib.kernel.lanes import LANES, lanes, total
from jmlib.kernel.likelihood import Likelihood
from jmlib.kernel.memory import (
    FLOATS,
    LANE_FLOATS,
    Floats,
    LaneFloats,
    Pinned,
    aligned,
    floats,
    lane_floats,
    load,
    new_pool,
    release,
    row_of,
    view,
)
from jmlib.kernel.priors import Coordinates


class Frame(NamedTuple):
    """An affine map from the sampler's point (x, y) under which the posterior is nearly N(0, I).

    The coordinates are u = centre + root x, and each subject's z = z_centre + z_slope x + z_root y.
    """

    centre: Floats
    root: Floats
    z_centre: LaneFloats
    z_slope: LaneFloats
    z_root: LaneFloats


class Target(NamedTuple):
    """What is sampled."""

    frame: Frame
    coordinates: Coordinates
    data: Likelihood


def _log_posterior(size: int, point: int, gradient: int, result: int, address: int) -> int:
    frame, coordinates, data = load(Target, address)
    d, q, pool = len(frame.centre), data.effects, new_pool()
    x, x_bar = view(FLOATS, point, d, 1), view(FLOATS, gradient, d, 1)
    y = view(LANE_FLOATS, point + 8 * d, data.blocks, q)
    y_bar = view(LANE_FLOATS, gradient + 8 * d, data.blocks, q)
    u, s, bar, local = (
        floats(pool, d, 1),
        floats(pool, d, 1),
        floats(pool, d, 1),
        floats(pool, d, 4),
    )
    n = coordinates.parameters
    theta, theta_bar, L_bar = floats(pool, n, 1), floats(pool, n, 1), floats(pool, q, q)
    work, through_z = likelihood.new_work(pool, data, n), lane_floats(pool, d, 1)

    for i in range(d):
        value = frame.centre[i]
        for j in range(d):
            value += frame.root[i, j] * x[j]
        u[i] = value
    value = priors.constrain(coordinates, u, s, local, theta, work.L)
    value += priors.log_prior(coordinates, s, theta, bar, theta_bar)
    likelihood.set_parameters(data, work, theta)

    subjects = lanes(0.0)
    for block in range(data.blocks):
        for i in range(q):
            z = frame.z_centre[block, i]
            for j in range(q):
                z += frame.z_root[block * q + i, j] * y[block, j]
            for j in range(d):
                z += frame.z_slope[block * q + i, j] * x[j]
            work.z[i] = z
        subjects += likelihood.start_block(data, work, block)
        observed, effects = likelihood.given_effects(data, work, block, False)
        subjects += observed + effects
        likelihood.pull_block(data, work, block)
        for j in range(q):
            z = lanes(0.0)
            for i in range(q):
                z += frame.z_root[block * q + i, j] * work.z_bar[i]
            y_bar[block, j] = z
        for j in range(d):
            z = through_z[j]
            for i in range(q):
                z += frame.z_slope[block * q + i, j] * work.z_bar[i]
            through_z[j] = z
    value += total(subjects)

    likelihood.pull_parameters(pool, data, work, theta_bar, L_bar)
    priors.pull_constraints(coordinates, s, local, work.L, theta_bar, L_bar, bar)
    for j in range(d):
        x_bar[j] = total(through_z[j])
    for i in range(d):
        for j in range(d):
            x_bar[j] += frame.root[i, j] * bar[i]
    check = value
    for j in range(d):  # every subject's gradient has reached these, so they show any overflow
        check += x_bar[j]
    release(pool)
    view(FLOATS, result, 1, 1)[0] = value if math.isfinite(check) else -math.inf
    return 0 if math.isfinite(check) else 4  # to nutpie, a positive code is a rejected step


class _Report(NamedTuple):
    coordinates: Coordinates
    effects: int
    u: Floats
    theta: Floats
    L: Floats


def _report(address: int) -> None:
    job, pool = load(_Report, address), new_pool()
    d, q = len(job.coordinates.links), job.effects
    s, local = floats(pool, d, 1), floats(pool, d, 4)
    for draw in range(len(job.u)):
        theta, L = row_of(job.theta, draw, job.coordinates.parameters), row_of(job.L, draw, q)
        priors.constrain(job.coordinates, row_of(job.u, draw, d), s, local, theta, L)
    release(pool)


class Posterior:
    """A model's posterior in some frame; by default the one in which (x, y) is (u, z)."""

    def __init__(
        self, coordinates: Coordinates, data: Likelihood, frame: Frame | None = None
    ) -> None:
        self.coordinates, self.data = coordinates, data
        d, q, blocks = len(coordinates.links), data.effects, data.blocks
        self.population, self.size = d, d + blocks * q * LANES
        if frame is None:
            z_root = aligned(blocks * q, q)
            z_root[:] = np.tile(np.eye(q), (blocks, 1))[..., None]
            frame = Frame(
                np.zeros(d), np.eye(d), aligned(blocks, q), aligned(blocks * q, d), z_root
            )
        self.frame = frame
        self.pinned = Pinned(Target(frame, coordinates, data))
        self.callback = compiled(_log_posterior, "int64(int64, int64, int64, int64, int64)")

    def __reduce__(self) -> tuple[type, tuple[Coordinates, Likelihood, Frame]]:
        return Posterior, (self.coordinates, self.data, self.frame)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density, up to a constant, and its gradient."""
        point = np.ascontiguousarray(point, float).reshape(self.size)
        gradient, value = np.empty(self.size), ctypes.c_double()
        addresses = point.ctypes.data, gradient.ctypes.data, ctypes.addressof(value)
        self.callback.ctypes(self.size, *addresses, self.pinned.address)
        return value.value, gradient

    def unframe(self, point: np.ndarray) -> np.ndarray:
        """Return the (u, z) of a point."""
        f, (blocks, q) = self.frame, self.frame.z_centre.shape[:2]
        x, y = point[: self.population], point[self.population :].reshape(blocks, 1, q, LANES)
        z = (f.z_root.reshape(blocks, q, q, LANES) * y).sum(axis=2) + f.z_centre
        return np.r_[f.centre + f.root @ x, z.ravel() + (x @ f.z_slope).ravel()]

    def parameters(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return θ and L for each row of points."""
        u = self.frame.centre + points[:, : self.population] @ self.frame.root.T
        q = self.data.effects
        theta, L = np.empty((len(u), self.coordinates.parameters)), np.zeros((len(u), q * q))
        run(_report, _Report(self.coordinates, q, u, theta, L))
        return theta, L.reshape(-1, q, q)

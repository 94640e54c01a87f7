"""Random effects from standard normal z, and the markers' log-likelihood at them.

Given its readings alone, a subject's effects are Gaussian. With prior precision Ω, residual
precisions w, design rows Z and residuals e from the fixed effects,

    P = Ω + Σ w ZZᵀ = (KKᵀ)⁻¹     h = Σ w e Z     u = Kᵀh     r = K(u + z)

so z is close to standard normal, and independent of the parameters, however many readings there
are. This is only a change of variable: the density is evaluated at r, times its Jacobian |K|.

It is done in two stages. The variance effects come first, from pseudo-readings of each subject's
log variance that are no part of the likelihood. They then fix w for the effects in the mean.
With few readings, a subject's level says more about their variance than their residuals do, so
the first stage sees all the effects, at a typical w. As K is lower triangular, its first rows are
the variance effects' own distribution, with the others integrated out.
"""

import math
from typing import NamedTuple

import numpy as np

from jmlib.kernel.coefficients import Coefficients, Sparse, add_row, pull_row
from jmlib.kernel.lanes import Lanes, exp, lanes, sqrt
from jmlib.kernel.memory import Floats, Ints, LaneFloats, divides, inline, lane_floats, within

_LOG_TWO_PI = math.log(2 * math.pi)


class Readings(NamedTuple):
    """Rows by block and then by group. The first `pseudo` groups speak of the `variances`.

    A group's design `random` covers the effects from `first` to `last`, and `own` is its variance
    effect, or -1. A row may stand for several `readings`. Only the groups that are `scored` are
    part of the likelihood.
    """

    variances: int
    pseudo: int
    longest: int
    first: Ints
    last: Ints
    own: Ints
    scored: Ints
    start: Ints
    y: LaneFloats
    readings: LaneFloats
    random: LaneFloats
    mean: Sparse
    variance: Sparse

    def fits(self) -> bool:
        """Whether its arrays agree."""
        rows, groups = len(self.y), len(self.own)
        return (
            len(self.readings) == len(self.random) == self.mean.rows == self.variance.rows == rows
            and len(self.first) == len(self.last) == len(self.scored) == groups > self.pseudo
            and divides(self.start, len(self.start) - 1, rows)
            and within(np.diff(self.start[::groups]), self.longest + 1)
            and within(self.last - self.first, self.random.shape[1] + 1)
            and within(self.own, self.variances, -1)
        )


class Effects(NamedTuple):
    """Working values: by row, `e`, the fixed log variance `v`, `w` and the `residual` at r.

    Each stage has its own `w`, `K` and `u`.
    """

    e: LaneFloats
    v: LaneFloats
    w: LaneFloats
    residual: LaneFloats
    K: LaneFloats
    P: LaneFloats
    M: LaneFloats
    h: LaneFloats
    u: LaneFloats
    r: LaneFloats
    r_bar: LaneFloats
    A: LaneFloats
    A_bar: LaneFloats


@inline
def new_effects(pool: Ints, rows: int, q: int) -> Effects:
    """Allocate the working values."""
    return Effects(
        lane_floats(pool, rows, 1),
        lane_floats(pool, rows, 1),
        lane_floats(pool, 2, rows),
        lane_floats(pool, rows, 1),
        lane_floats(pool, 2 * q, q),
        lane_floats(pool, q, q),
        lane_floats(pool, q, q),
        lane_floats(pool, q, 1),
        lane_floats(pool, 2 * q, 1),
        lane_floats(pool, q, 1),
        lane_floats(pool, q, 1),
        lane_floats(pool, q, 1),
        lane_floats(pool, q, 1),
    )


@inline
def bounds(d: Readings, stage: int, q: int) -> tuple[int, int]:
    """Return the range of effects that a stage places. It sees those, and all later ones."""
    return (0, d.variances) if stage == 0 else (d.variances, q)


@inline
def first_stage(d: Readings) -> int:
    """Return 0, or 1 if there are no variance effects."""
    return 0 if d.variances else 1


@inline
def set_residuals(d: Readings, block: int, c: Coefficients, x: Effects) -> None:
    """Compute what does not depend on the random effects."""
    base = d.start[block * len(d.own)]
    for row in range(base, d.start[(block + 1) * len(d.own)]):
        x.e[row - base] = d.y[row] - add_row(lanes(0.0), d.mean, row, c, c.value)
        x.v[row - base] = add_row(lanes(0.0), d.variance, row, c, c.value)


@inline
def gather(d: Readings, block: int, stage: int, omega: Floats, x: Effects) -> None:
    """Sum P and h for one stage, given the effects that are placed already."""
    q, groups = len(x.r), block * len(d.own)
    low, _ = bounds(d, stage, q)
    for i in range(low, q):
        x.h[i] = 0.0
        for j in range(low):
            x.h[i] -= omega[i, j] * x.r[j]
        for j in range(low, i + 1):
            x.P[i, j] = omega[i, j]
    for group in range(stage * d.pseudo, len(d.own)):
        first = d.first[group]
        own = x.r[d.own[group]] if stage and d.own[group] >= 0 else lanes(0.0)
        for row in range(d.start[groups + group], d.start[groups + group + 1]):
            at = row - d.start[groups]
            w = exp(0.0 - x.v[at] - own)
            x.w[stage, at] = w
            for i in range(first, d.last[group]):
                weighted = w * d.random[row, i - first]
                x.h[i] += weighted * x.e[at]
                for j in range(first, i + 1):
                    x.P[i, j] += weighted * d.random[row, j - first]


@inline
def factorise(d: Readings, stage: int, x: Effects) -> None:
    """Overwrite P with K⁻¹, from the last row up, and compute K and u."""
    q = len(x.r)
    low, o = bounds(d, stage, q)[0], stage * q
    for i in range(q - 1, low - 1, -1):
        for j in range(i, low - 1, -1):
            value = x.P[i, j]
            for k in range(i + 1, q):
                value -= x.P[k, i] * x.P[k, j]
            if j < i:
                x.P[i, j] = value * x.K[o + i, i]
            else:
                x.K[o + i, i] = 1.0 / sqrt(value)
    for j in range(low, q):
        u = x.K[o + j, j] * x.h[j]
        for i in range(j + 1, q):
            value = lanes(0.0)
            for k in range(j, i):
                value -= x.P[i, k] * x.K[o + k, j]
            x.K[o + i, j] = value * x.K[o + i, i]
            u += x.K[o + i, j] * x.h[i]
        x.u[o + j] = u


@inline
def place(d: Readings, stage: int, z: LaneFloats, x: Effects) -> Lanes:
    """Compute one stage's effects, and return its Jacobian."""
    low, placed = bounds(d, stage, len(x.r))
    o, jacobian = stage * len(x.r), lanes(1.0)
    for i in range(low, placed):
        value = lanes(0.0)
        for k in range(low, i + 1):
            value += x.K[o + i, k] * (x.u[o + k] + z[k])
        x.r[i] = value
        jacobian *= x.K[o + i, i]
    return jacobian


@inline
def marker_log_likelihood(d: Readings, block: int, x: Effects) -> Lanes:
    """Return the log density of the readings at r."""
    groups, twice = block * len(d.own), lanes(0.0)
    for group in range(d.pseudo, len(d.own)):
        if not d.scored[group]:
            continue
        first, own = d.first[group], x.r[d.own[group]] if d.own[group] >= 0 else lanes(0.0)
        for row in range(d.start[groups + group], d.start[groups + group + 1]):
            at = row - d.start[groups]
            residual = x.e[at]
            for i in range(first, d.last[group]):
                residual -= d.random[row, i - first] * x.r[i]
            x.residual[at] = residual
            twice += d.readings[row] * (x.v[at] + own + _LOG_TWO_PI)
            twice += x.w[1, at] * residual * residual
    return -0.5 * twice


@inline
def _pull_factor(d: Readings, stage: int, z: LaneFloats, z_bar: LaneFloats, x: Effects) -> None:
    """Reverse `place`, its log Jacobian and `factorise`, leaving the gradients in P and h.

    With a = Kᵀ r_bar, that of h is Ka. That of P is −½ K(I + auᵀ + uaᵀ + S)Kᵀ, where S is
    symmetric with the lower triangle of azᵀ. Both I and a are zero beyond the placed effects.
    """
    q = len(x.r)
    (low, placed), o = bounds(d, stage, q), stage * q
    for i in range(low, placed):
        value = lanes(0.0)
        for k in range(i, placed):
            value += x.K[o + k, i] * x.r_bar[k]
        z_bar[i] = value
    for i in range(low, q):
        h_bar = lanes(0.0)
        for j in range(low, i + 1):
            value = lanes(0.0)
            if j < placed:
                h_bar += x.K[o + i, j] * z_bar[j]
                value = x.u[o + i] * z_bar[j]
            if i < placed:
                value += z_bar[i] * (x.u[o + j] + z[j]) + (1.0 if i == j else 0.0)
            x.P[i, j] = value
            x.P[j, i] = value
        x.h[i] = h_bar
    for i in range(low, q):
        for j in range(low, i + 1):
            value = lanes(0.0)
            for k in range(low, i + 1):
                value += x.K[o + i, k] * x.P[k, j]
            x.M[i, j] = value
    for i in range(low, q):
        for j in range(low, i + 1):
            value = lanes(0.0)
            for k in range(low, j + 1):
                value += x.M[i, k] * x.K[o + j, k]
            x.P[i, j] = value * (-0.5 if i == j else -1.0)  # only the lower triangle was read


@inline
def pull_stage(
    d: Readings,
    block: int,
    stage: int,
    omega: Floats,
    omega_bar: LaneFloats,
    z: LaneFloats,
    z_bar: LaneFloats,
    c: Coefficients,
    x: Effects,
) -> None:
    """Reverse one stage and, with the second, `marker_log_likelihood`."""
    q, groups = len(x.r), block * len(d.own)
    low, end = bounds(d, stage, q)[0], len(d.own)
    for group in range(d.pseudo, end * stage):
        if not d.scored[group]:
            continue
        for row in range(d.start[groups + group], d.start[groups + group + 1]):
            at = row - d.start[groups]
            for i in range(d.first[group], d.last[group]):
                x.r_bar[i] += x.w[1, at] * x.residual[at] * d.random[row, i - d.first[group]]
    _pull_factor(d, stage, z, z_bar, x)
    for i in range(low, q):
        for j in range(low):
            omega_bar[i, j] -= x.h[i] * x.r[j]
            x.r_bar[j] -= omega[i, j] * x.h[i]
        for j in range(low, i + 1):
            omega_bar[i, j] += x.P[i, j]
    for group in range(stage * d.pseudo, end):
        first = d.first[group]
        for row in range(d.start[groups + group], d.start[groups + group + 1]):
            at = row - d.start[groups]
            by_h, by_P = lanes(0.0), lanes(0.0)
            for i in range(first, d.last[group]):
                value = lanes(0.0)
                for j in range(first, i + 1):
                    value += x.P[i, j] * d.random[row, j - first]
                by_P += value * d.random[row, i - first]
                by_h += x.h[i] * d.random[row, i - first]
            w = x.w[stage, at]
            e_bar, v_bar = w * by_h, w * (0.0 - by_P - by_h * x.e[at])
            if stage and d.scored[group]:
                e_bar -= w * x.residual[at]
                v_bar += 0.5 * (w * x.residual[at] * x.residual[at] - d.readings[row])
            if stage and d.own[group] >= 0:
                x.r_bar[d.own[group]] += v_bar
            pull_row(0.0 - e_bar, d.mean, row, c, c.bar)
            pull_row(v_bar, d.variance, row, c, c.bar)

"""Readings that are scored row by row, because they are not independent and normal.

A model that has none has None here, and none of this is compiled for it.
"""

import math
from typing import NamedTuple

import numpy as np

from jmlib.kernel.coefficients import Coefficients, Products, Sparse, add_row, pull_row
from jmlib.kernel.families import NORMAL, SERIAL, linked_density, of_shape, scaled_density
from jmlib.kernel.lanes import Lanes, choose, exp, lanes, log
from jmlib.kernel.memory import Ints, LaneFloats, divides, inline, lane_floats, within


class Scores(NamedTuple):
    """Rows by block and then by group. A group has a density's `code`, and two shapes' columns.

    The designs of η and of v each have a fixed and a random part. `constant` is by block.
    """

    longest: int
    code: Ints
    shapes: Ints
    start: Ints
    y: LaneFloats
    weight: LaneFloats
    constant: LaneFloats
    eta: Sparse
    eta_random: Sparse
    v: Sparse
    v_random: Sparse

    def fits(self) -> bool:
        """Whether its arrays agree."""
        rows, groups = len(self.y), len(self.code)
        return (
            {len(self.weight), *(design.rows for design in self[-4:])} == {rows}
            and self.shapes.shape == (groups, 2)
            and divides(self.start, len(self.constant) * groups, rows)
            and within(np.diff(self.start[::groups]), self.longest + 1)
        )

    def suits(self, products: Products, blocks: int) -> bool:
        """Whether it has these coefficients, and at least so many blocks."""
        known = products.cover(*self[-4:]) and within(self.shapes, len(products.effect))
        return known and len(self.constant) >= blocks


class AtRows(NamedTuple):
    """Working values: the `fixed` parts of η and v, the slopes, and a Kalman filter's `tape`."""

    fixed: LaneFloats
    slope: LaneFloats
    shape_slope: LaneFloats
    tape: LaneFloats


@inline
def new_rows(pool: Ints, s: Scores | None) -> AtRows | None:
    """Allocate the working values."""
    if s is None:
        return None
    return AtRows(
        lane_floats(pool, s.longest, 2),
        lane_floats(pool, s.longest, 2),
        lane_floats(pool, len(s.code), 2),
        lane_floats(pool, s.longest, 6),
    )


@inline
def set_rows(s: Scores | None, block: int, c: Coefficients, rows: AtRows) -> None:
    """Compute η and v at zero random effects."""
    if s is None:
        return
    base = s.start[block * len(s.code)]
    for row in range(base, s.start[(block + 1) * len(s.code)]):
        rows.fixed[row - base, 0] = add_row(lanes(0.0), s.eta, row, c, c.value)
        rows.fixed[row - base, 1] = add_row(lanes(0.0), s.v, row, c, c.value)


@inline
def _filter(s: Scores, block: int, group: int, c: Coefficients, rows: AtRows) -> Lanes:
    """Score residuals η that are white noise plus a process with correlation exp(−gap / range).

    A Kalman filter carries the process's mean m and variance P from one reading to the next, which
    is y later. Its reverse pass follows at once.
    """
    first, sd, reach = block * len(s.code), c.value[s.shapes[group, 0]], c.value[s.shapes[group, 1]]
    base, low, high, tape = (
        s.start[first],
        s.start[first + group],
        s.start[first + group + 1],
        rows.tape,
    )
    m, P, value = lanes(0.0), lanes(sd * sd), lanes(0.0)
    for row in range(low, high):
        at, rho = row - base, exp(s.y[row] * (-1 / reach))
        noise = exp(add_row(rows.fixed[at, 1], s.v_random, row, c, c.shared))
        e = add_row(rows.fixed[at, 0], s.eta_random, row, c, c.shared) - rho * m
        excess = P - sd * sd
        precision = 1.0 / (sd * sd + rho * rho * excess + noise)
        tape[at, 0], tape[at, 1], tape[at, 2] = rho, m, excess
        tape[at, 3], tape[at, 4], tape[at, 5] = noise, e, precision
        gain = 1.0 - noise * precision
        m, P = rho * m + gain * e, gain * noise
        value += 0.5 * s.weight[row] * (log(precision / (2 * math.pi)) - e * e * precision)
    m_bar, P_bar, variance_bar, reach_bar = lanes(0.0), lanes(0.0), lanes(0.0), lanes(0.0)
    for row in range(high - 1, low - 1, -1):
        at = row - base
        rho, noise, e, precision = tape[at, 0], tape[at, 3], tape[at, 4], tape[at, 5]
        gain, weighted = 1.0 - noise * precision, s.weight[row] * precision
        gain_bar, e_bar = (m_bar * e + P_bar * noise) * precision, m_bar * gain - weighted * e
        total_bar = 0.5 * weighted * (e * e * precision - 1.0) - gain_bar * gain
        prior_bar, mean_bar = gain_bar + total_bar, m_bar - e_bar
        rows.slope[at, 0], rows.slope[at, 1] = e_bar, noise * (P_bar * gain + total_bar)
        variance_bar += prior_bar * (1.0 - rho * rho)
        reach_bar += (mean_bar * tape[at, 1] + 2 * prior_bar * rho * tape[at, 2]) * rho * s.y[row]
        m_bar, P_bar = mean_bar * rho, prior_bar * rho * rho
    rows.shape_slope[group, 0] = 2 * sd * (variance_bar + P_bar)
    rows.shape_slope[group, 1] = reach_bar / (reach * reach)
    return value


@inline
def rows_log_likelihood(s: Scores | None, block: int, c: Coefficients, rows: AtRows) -> Lanes:
    """Sum over a block's rows at the effects last shared, and keep the slopes."""
    if s is None:
        return lanes(0.0)
    first, total = block * len(s.code), s.constant[block]
    for group in range(len(s.code)):
        code, shape, shape_bar = s.code[group], c.value[s.shapes[group, 0]], lanes(0.0)
        if code == SERIAL:
            total += _filter(s, block, group, c, rows)
            continue
        k, k_slope = of_shape(code, shape)
        for row in range(s.start[first + group], s.start[first + group + 1]):
            at, weight, by_v = row - s.start[first], s.weight[row], lanes(0.0)
            # An empty lane has no weight, but must not make a NaN.
            eta = choose(weight, add_row(rows.fixed[at, 0], s.eta_random, row, c, c.shared), 1.0)
            if code < NORMAL:
                value, by_eta, by_shape = linked_density(code, eta, s.y[row], shape, k, k_slope)
            else:
                v = add_row(rows.fixed[at, 1], s.v_random, row, c, c.shared)
                value, by_eta, by_v, by_shape = scaled_density(code, eta, v, shape, k, k_slope)
            total += weight * value
            shape_bar += weight * by_shape
            rows.slope[at, 0], rows.slope[at, 1] = weight * by_eta, weight * by_v
        rows.shape_slope[group, 0] = shape_bar
    return total


@inline
def pull_rows(s: Scores | None, block: int, c: Coefficients, rows: AtRows) -> None:
    """Reverse `set_rows` and `rows_log_likelihood`."""
    if s is None:
        return
    base = s.start[block * len(s.code)]
    for row in range(base, s.start[(block + 1) * len(s.code)]):
        pull_row(rows.slope[row - base, 0], s.eta, row, c, c.bar)
        pull_row(rows.slope[row - base, 0], s.eta_random, row, c, c.shared_bar)
        pull_row(rows.slope[row - base, 1], s.v, row, c, c.bar)
        pull_row(rows.slope[row - base, 1], s.v_random, row, c, c.shared_bar)
    for j in range(2 * len(s.code)):
        c.bar[s.shapes[j]] += rows.shape_slope[j]

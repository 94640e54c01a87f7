"""Each design column's coefficient, which is a product of three factors.

The factors are, in order: 1; the parameters; their logarithms; and, for each estimated weight
scale, the cubic B-splines of its logarithm that interpolate between tabulated designs. So the
kernel knows no association term by name: ``value(y)`` is just columns with coefficients α β.
"""

import math
from typing import NamedTuple

import numpy as np

from jmlib.kernel.lanes import Lanes, total
from jmlib.kernel.memory import (
    Floats,
    Ints,
    LaneFloats,
    divides,
    floats,
    inline,
    lane_floats,
    within,
)

GRID = 32
"""The number of B-splines over the logarithm of an estimated scale."""


class Products(NamedTuple):
    """Each column's three factors; the last is its gate.

    `random` lists the columns that also multiply a random effect, which `effect` gives by column.
    `logged` and `scales` list the parameters behind the other factors; `ranges` limits the scales.
    """

    parameters: int
    factors: Ints
    random: Ints
    effect: Ints
    logged: Ints
    scales: Ints
    ranges: Floats

    def fits(self) -> bool:
        """Whether its arrays agree."""
        n, columns, scales = self.parameters, len(self.effect), len(self.scales)
        return (
            (self.factors.shape, self.ranges.shape) == ((columns, 3), (scales, 2))
            and within(self.factors, 1 + 2 * n + GRID * scales)
            and np.array_equal(self.random, np.flatnonzero(self.effect >= 0))
            and within(np.r_[self.logged, self.scales], n)
        )

    def cover(self, *designs: "Sparse") -> bool:
        """Whether they describe every column and layer of some designs."""
        layers = 1 + GRID * len(self.scales)
        return all(
            within(each.column, len(self.effect))
            and len(each.start) == 1 + each.rows * (layers if each.layered else 1)
            for each in designs
        )


class Sparse(NamedTuple):
    """Compressed rows of a design, without the columns that are zero in every lane.

    All `rows` of the ordinary columns come first. If it is `layered`, they are followed by as many
    for each B-spline of an estimated scale.
    """

    rows: int
    layered: int
    start: Ints
    column: Ints
    value: LaneFloats

    def fits(self) -> bool:
        """Whether its arrays agree."""
        entries = len(self.column)
        return len(self.value) == entries and divides(self.start, len(self.start) - 1, entries)


class Coefficients(NamedTuple):
    """Working values. `layer` lists those that are not 0, and `shared` includes the effects."""

    factor: Floats
    factor_bar: Floats
    spline_slope: Floats
    layer: Floats
    gate: Floats
    value: Floats
    bar: LaneFloats
    shared: LaneFloats
    shared_bar: LaneFloats


@inline
def new_coefficients(pool: Ints, products: Products) -> Coefficients:
    """Allocate the working values."""
    factors = 1 + 2 * products.parameters + GRID * len(products.scales)
    columns = len(products.factors)
    return Coefficients(
        floats(pool, factors, 1),
        floats(pool, factors, 1),
        floats(pool, len(products.scales), GRID),
        floats(pool, 1 + 4 * len(products.scales), 1),
        floats(pool, columns, 1),
        floats(pool, columns, 1),
        lane_floats(pool, columns, 1),
        lane_floats(pool, columns, 1),
        lane_floats(pool, columns, 1),
    )


@inline
def set_coefficients(products: Products, c: Coefficients, theta: Floats) -> None:
    """Compute the factors and their products."""
    n = len(theta)
    c.factor[0] = 1.0
    for j in range(n):
        c.factor[1 + j] = theta[j]
    for k in range(len(products.logged)):
        c.factor[1 + n + products.logged[k]] = math.log(theta[products.logged[k]])
    for k in range(len(products.scales)):
        scale, low = theta[products.scales[k]], products.ranges[k, 0]
        step = math.log(products.ranges[k, 1] / low) / (GRID - 3)
        place = math.log(scale / low) / step
        for g in range(4):
            c.layer[1 + 4 * k + g] = (
                1 + GRID * k + g + (min(place // 1, GRID - 4) if place > 0 else 0)
            )
        for g in range(GRID):
            x = place + 1 - g
            far, near = max(2 - abs(x), 0.0), max(1 - abs(x), 0.0)
            c.factor[1 + 2 * n + GRID * k + g] = (far**3 - 4 * near**3) / 6
            c.spline_slope[k, g] = math.copysign(far**2 / 2 - 2 * near**2, -x) / (step * scale)
    f = products.factors
    for column in range(len(f)):
        c.gate[column] = c.factor[f[column, 2]]
        c.value[column] = c.factor[f[column, 0]] * c.factor[f[column, 1]] * c.gate[column]


@inline
def pull_coefficients(products: Products, c: Coefficients, theta_bar: Floats) -> None:
    """Add the gradient that the columns gathered to that of the parameters."""
    n, f = len(theta_bar), products.factors
    for column in range(len(f)):
        if c.gate[column]:
            bar, left, right = total(c.bar[column]), c.factor[f[column, 0]], c.factor[f[column, 1]]
            c.factor_bar[f[column, 0]] += bar * right * c.gate[column]
            c.factor_bar[f[column, 1]] += bar * left * c.gate[column]
            c.factor_bar[f[column, 2]] += bar * left * right
    for j in range(n):
        theta_bar[j] += c.factor_bar[1 + j]
    for k in range(len(products.logged)):
        j = products.logged[k]
        theta_bar[j] += c.factor_bar[1 + n + j] / c.factor[1 + j]
    for k in range(len(products.scales)):
        for g in range(GRID):
            bar = c.factor_bar[1 + 2 * n + GRID * k + g]
            theta_bar[products.scales[k]] += bar * c.spline_slope[k, g]


@inline
def share(products: Products, c: Coefficients, r: LaneFloats) -> None:
    """Multiply coefficients by their random effects."""
    for k in range(len(products.random)):
        column = products.random[k]
        if c.gate[column]:
            c.shared[column] = c.value[column] * r[products.effect[column]]


@inline
def pull_shared(products: Products, c: Coefficients, r: LaneFloats, r_bar: LaneFloats) -> None:
    """Reverse `share`, and clear what it used up."""
    for k in range(len(products.random)):
        column = products.random[k]
        if c.gate[column]:
            bar, effect = c.shared_bar[column], products.effect[column]
            c.bar[column] += bar * r[effect]
            r_bar[effect] += bar * c.value[column]
            c.shared_bar[column] = 0.0


@inline
def layers_of(matrix: Sparse, c: Coefficients) -> int:
    """Count the layers of a design that are in use."""
    return len(c.layer) if matrix.layered else 1


@inline
def row_in(matrix: Sparse, row: int, k: int, c: Coefficients) -> int:
    """Find a row in the k-th layer in use."""
    return row + matrix.rows * int(c.layer[k]) if k else row


@inline
def add_row(value: Lanes, matrix: Sparse, row: int, c: Coefficients, vector: Floats) -> Lanes:
    """Add a row of a design times a vector."""
    for k in range(layers_of(matrix, c)):
        at = row_in(matrix, row, k, c)
        for entry in range(matrix.start[at], matrix.start[at + 1]):
            value += vector[matrix.column[entry]] * matrix.value[entry]
    return value


@inline
def pull_row(bar: Lanes, matrix: Sparse, row: int, c: Coefficients, vector_bar: LaneFloats) -> None:
    """Reverse `add_row`."""
    for k in range(layers_of(matrix, c)):
        at = row_in(matrix, row, k, c)
        for entry in range(matrix.start[at], matrix.start[at + 1]):
            vector_bar[matrix.column[entry]] += bar * matrix.value[entry]

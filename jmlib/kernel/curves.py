"""The part of a log hazard that is not linear in the random effects, as a short program.

Each step makes one number from earlier ones. A model that has no such part has None here, and none
of this is compiled for it.
"""

from typing import NamedTuple

import numpy as np

from jmlib.kernel.coefficients import Coefficients, Sparse, add_row, pull_row
from jmlib.kernel.lanes import Lanes, choose, exp, lanes
from jmlib.kernel.memory import Floats, Ints, LaneFloats, inline, lane_floats, within

READ, WEIGH, ADD, MULTIPLY, EXP, EXPIT, ABS, CUBE = range(8)
"""READ takes design b. WEIGH adds design b times step a to the log hazard. CUBE is (a − knot)₊³."""


class Curves(NamedTuple):
    """Each of the `steps` is an operation, a and b. A node has a row for each of the `designs`."""

    designs: int
    steps: Ints
    knots: Floats
    fixed: Sparse
    random: Sparse

    def fits(self) -> bool:
        """Whether its arrays agree."""
        operation, a, b = self.steps.T
        reads = operation <= WEIGH
        return (
            len(self.knots) == len(self.steps)
            and self.fixed.rows == self.random.rows
            and within(b[reads], self.designs)
            and within(np.r_[a, b[~reads]], len(self.steps))
        )


class Tape(NamedTuple):
    """Each step's value by node, and its gradient at the node in hand."""

    value: LaneFloats
    bar: LaneFloats


@inline
def new_tape(pool: Ints, curves: Curves | None, nodes: int) -> Tape | None:
    """Allocate the working values."""
    if curves is None:
        return None
    return Tape(
        lane_floats(pool, nodes, len(curves.steps)), lane_floats(pool, len(curves.steps), 1)
    )


@inline
def add_curves(
    eta: Lanes, curves: Curves | None, node: int, at: int, c: Coefficients, tape: Tape
) -> Lanes:
    """Add them to a node's log hazard, at the effects last shared, and fill the tape's row `at`."""
    if curves is None:
        return eta
    for i in range(len(curves.steps)):
        operation, x, b = curves.steps[i, 0], tape.value[at, curves.steps[i, 1]], curves.steps[i, 2]
        if operation <= WEIGH:
            value = add_row(lanes(0.0), curves.fixed, node * curves.designs + b, c, c.value)
            if operation == READ:
                value = add_row(value, curves.random, node * curves.designs + b, c, c.shared)
            else:
                eta += value * x
        elif operation == CUBE:
            beyond = x - curves.knots[i]
            value = choose(beyond, beyond * beyond * beyond, 0.0)
        elif operation == ADD:
            value = x + tape.value[at, b]
        elif operation == MULTIPLY:
            value = x * tape.value[at, b]
        elif operation == EXP:
            value = exp(x)
        elif operation == EXPIT:
            value = 1.0 / (1.0 + exp(0.0 - x))
        else:
            value = choose(x, x, 0.0 - x)
        tape.value[at, i] = value
    return eta


@inline
def pull_curves(
    eta_bar: Lanes,
    curves: Curves | None,
    node: int,
    at: int,
    c: Coefficients,
    tape: Tape,
    stale: bool,
) -> None:
    """Reverse `add_curves`. If the tape is `stale`, it is first filled again."""
    if curves is None:
        return
    if stale:
        add_curves(eta_bar, curves, node, at, c, tape)
    for i in range(len(curves.steps) - 1, -1, -1):
        operation, a, b = curves.steps[i, 0], curves.steps[i, 1], curves.steps[i, 2]
        x, value, bar = tape.value[at, a], tape.value[at, i], tape.bar[i]
        tape.bar[i] = 0.0
        if operation <= WEIGH:
            if operation == WEIGH:
                tape.bar[a] += eta_bar * value
                bar = eta_bar * x
            else:
                pull_row(bar, curves.random, node * curves.designs + b, c, c.shared_bar)
            pull_row(bar, curves.fixed, node * curves.designs + b, c, c.bar)
        elif operation == CUBE:
            beyond = x - curves.knots[i]
            tape.bar[a] += bar * choose(beyond, 3.0 * beyond * beyond, 0.0)
        elif operation == ADD:
            tape.bar[a] += bar
            tape.bar[b] += bar
        elif operation == MULTIPLY:
            tape.bar[a] += bar * tape.value[at, b]
            tape.bar[b] += bar * x
        elif operation == EXP:
            tape.bar[a] += bar * value
        elif operation == EXPIT:
            tape.bar[a] += bar * value * (1.0 - value)
        else:
            tape.bar[a] += choose(x, bar, 0.0 - bar)

"""Functions of marker terms that are not linear, as steps that the kernel and NumPy both follow."""

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jmlib.errors import DataError
from jmlib.formula.evaluate import constant
from jmlib.formula.splines import natural_basis
from jmlib.formula.syntax import Node
from jmlib.kernel.curves import ABS, ADD, CUBE, EXP, EXPIT, MULTIPLY, READ, WEIGH

_FUNCTIONS = {"exp": EXP, "expit": EXPIT, "abs": ABS}
_IN_NUMPY: dict[int, Callable[[np.ndarray, np.ndarray, float], np.ndarray]] = {
    ADD: lambda a, b, _: a + b,
    MULTIPLY: lambda a, b, _: a * b,
    EXP: lambda a, *_: np.exp(np.fmin(a, 300)),
    EXPIT: lambda a, *_: expit(a),
    ABS: lambda a, *_: np.abs(a),
    CUBE: lambda a, _, knot: np.fmax(a - knot, 0) ** 3,
}
MOST_POWER = 6

type Sum = dict[int | None, float]
"""Some steps' values, each times a number. None stands for 1."""


class Step(NamedTuple):
    """An operation on earlier steps a and b. For READ and WEIGH, b is a design."""

    operation: int
    a: int = 0
    b: int = 0
    knot: float = 0.0

    def shifted(self, steps: int, designs: int) -> "Step":
        """Move it behind so many steps and designs of another program."""
        return self._replace(
            a=self.a + steps, b=self.b + (designs if self.operation <= WEIGH else steps)
        )


def _times(number: float, node: Node) -> Node:
    return Node("operator", "*", (Node("literal", number), node))


class Program:
    """Steps that give some `columns`. It `reads` the parts for which `is_linear` holds.

    Its designs are those parts, and then a weight for each of the steps that it `weighs`.
    """

    def __init__(
        self,
        columns: dict[int, list[tuple[Node, int | None]]],
        is_linear: Callable[[Node], bool],
        frozen: dict[str, Any],
    ) -> None:
        self.steps: list[Step] = []
        self.reads: list[Node] = []
        self._is_linear, self._frozen = is_linear, frozen
        self.columns = {
            j: reduce(self._product, (self._factor(*choice) for choice in choices))
            for j, choices in columns.items()
        }
        self.weighs = sorted({k for each in self.columns.values() for k in each if k is not None})
        self.steps += [Step(WEIGH, k, b) for b, k in enumerate(self.weighs, len(self.reads))]

    def _step(self, *step: Any) -> int:
        if Step(*step) not in self.steps:
            self.steps.append(Step(*step))
        return self.steps.index(Step(*step))

    def _product(self, left: Sum, right: Sum) -> Sum:
        total: Sum = {}
        for (a, x), (b, y) in product(left.items(), right.items()):
            k = b if a is None else a if b is None else self._step(MULTIPLY, *sorted((a, b)))
            total[k] = total.get(k, 0) + x * y
        return total

    def _factor(self, node: Node, index: int | None) -> Sum:
        """Return a factor's value or, as a line and a cubic beyond each knot, a spline's column."""
        if index is None:
            return {self._value(node): 1}
        x, knots = self._value(node.args[0]), np.array(self._frozen[node.text])
        edges = np.r_[2 * knots[0] - knots[-1], knots, 2 * knots[-1] - knots[0]]
        # Third differences give the cubic's coefficient between each pair of knots.
        within = np.linspace(edges[:-1], edges[1:], 4)
        basis = natural_basis(within.ravel(), list(knots))[:, index].reshape(within.shape)
        cubes = np.diff(np.diff(basis, 3, axis=0)[0] / (6 * (np.diff(edges) / 3) ** 3))
        slope = (basis[3, 0] - basis[0, 0]) / (edges[1] - edges[0])
        line: Sum = {None: basis[3, 0] - slope * knots[0], x: slope}
        return line | {
            self._step(CUBE, x, 0, float(k)): c for k, c in zip(knots, cubes, strict=True)
        }

    def _value(self, node: Node) -> int:
        if self._is_linear(node):
            self.reads += [node] * (node not in self.reads)
            return self._step(READ, 0, self.reads.index(node))
        a, *rest = node.args or [node]
        if not (rest or node.keywords) and node.calls("I", *_FUNCTIONS):
            return (
                self._value(a)
                if node.value == "I"
                else self._step(_FUNCTIONS[node.value], self._value(a))
            )
        if node.applies("+", "-") and not rest:
            return self._value(_times(-1.0 if node.value == "-" else 1.0, a))
        if node.applies("+", "-", "*"):
            b = _times(-1.0, rest[0]) if node.value == "-" else rest[0]
            return self._step(
                MULTIPLY if node.value == "*" else ADD, self._value(a), self._value(b)
            )
        if node.applies("/"):
            inverse = Node("operator", "/", (Node("literal", 1.0), rest[0]))
            if self._is_linear(inverse):
                return self._step(MULTIPLY, self._value(a), self._value(inverse))
        if (
            node.applies("**")
            and not rest[0].names
            and constant(rest[0]) in range(1, MOST_POWER + 1)
        ):
            powers = [self._value(a)] * int(constant(rest[0]))
            return reduce(lambda x, y: self._step(MULTIPLY, x, y), powers)
        raise DataError(
            f"{node.text} is not smooth and defined for every value that a marker term can take. "
            f"Terms may be added, multiplied, raised to a whole power up to {MOST_POWER}, and put "
            "in exp(), expit() or abs(); ns() stands by itself. For a logarithm or a root, "
            "transform the marker in its own formula."
        )

    def evaluate(self, read: Callable[[Node], np.ndarray]) -> dict[int, Any]:
        """Return each column's values, given those of the linear parts."""
        values: dict[int | None, Any] = {None: 1.0}
        for k, (operation, a, b, knot) in enumerate(self.steps[: -len(self.weighs) or None]):
            if operation == READ:
                values[k] = read(self.reads[b])
            else:
                values[k] = _IN_NUMPY[operation](values[a], values[b], knot)
        return {j: sum(x * values[k] for k, x in each.items()) for j, each in self.columns.items()}

"""The value of an expression at some points. Only columns and a fixed list of calls are known."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jmlib.data import factors
from jmlib.data.cohort import ROUNDING, Cohort, Points, Times
from jmlib.data.tables import refuse, spell
from jmlib.errors import DataError, suggest
from jmlib.formula import splines
from jmlib.formula.syntax import COMPARISONS, Node

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "expit": expit,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
_TESTS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_COMPARISONS = dict(zip(COMPARISONS, _TESTS, strict=True))
_WHY_A_COLUMN = "Predictions can then hide a time that follows the landmark."


class Factor(NamedTuple):
    """Each point's group, as a position among the levels."""

    codes: np.ndarray
    levels: list[str]


def arguments(function: Callable[..., Any], node: Node, *leading: Any) -> inspect.BoundArguments:
    """Match a call in a formula to a Python signature."""
    try:
        return inspect.signature(function).bind(*leading, *node.args, **dict(node.keywords))
    except TypeError as error:
        raise DataError(f"In {node.text}: {error}.") from None


def constant(node: Node | None) -> Any:
    """Evaluate an argument that may not depend on the data."""
    if node is None or node.kind == "literal":
        return node and node.value
    if node.calls("c"):
        return [constant(item) for item in node.args]
    if node.applies(*_ARITHMETIC):
        operands = [0.0] * (2 - len(node.args)) + [constant(arg) for arg in node.args]
        if all(isinstance(operand, int | float) for operand in operands):
            with np.errstate(all="ignore"):
                return float(_ARITHMETIC[node.value](*map(float, operands)))
    raise DataError(f"{node.text} must be a literal here, such as 2 or [1, 3].")


class Evaluator:
    """Evaluates expressions. Knots, levels and scalings are learnt at first use, into `frozen`."""

    def __init__(self, points: Points, frozen: dict[str, Any]) -> None:
        self.points, self.frozen = points, frozen

    def term(self, node: Node) -> np.ndarray | Factor:
        """Evaluate a factor of a term: a column of numbers, several, or groups."""
        if node.calls("C"):
            return self._grouped(*arguments(self._grouped, node, node).args)
        if node.kind == "name" and node.value != self.points.cohort.time:
            column, _ = self.points.column(node.value)
            if self._learn(f"groups: {node.value}", lambda: factors.names_groups(column)):
                return self.groups(node.value)
        return self.finite(node)

    def finite(self, node: Node, *limits: np.ndarray) -> np.ndarray:
        """Evaluate numbers, within any two limits, and refuse any that are missing or infinite."""
        with np.errstate(all="ignore"):
            values = np.clip(self._numbers(node), *limits) if limits else self._numbers(node)
        self._require_finite(node, values)
        return values

    def groups(self, name: str) -> Factor:
        """Read a column as a factor."""
        column, rows = self.points.column(name)
        levels = self._learn(f"levels: {name}", lambda: factors.levels(column))
        if column is self.points.cohort.readings.get(name):  # it may be missing at other visits
            return Factor(factors.level_codes(column.take(rows), levels), levels)
        return Factor(factors.level_codes(column, levels)[rows], levels)

    def _learn(self, key: str, learn: Callable[[], Any]) -> Any:
        if key not in self.frozen:
            self.frozen[key] = learn()
        return self.frozen[key]

    def _require_finite(self, node: Node, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            bad = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
            ids = self.points.cohort.ids[self.points.subject[bad]]
            remedy = "Correct the values or change the transformation, as with log(x + 1)."
            refuse(f"{node.text} is infinite or undefined", ids, remedy)

    def _numbers(self, node: Node) -> np.ndarray:
        if node.kind == "name":
            if node.value == self.points.cohort.time:
                return self.points.time
            column, rows = self.points.column(node.value)
            if np.isnan(values := column.numbers[rows]).any():
                column.require_complete()
            return values
        if node.kind == "literal" and isinstance(node.value, int | float):
            return np.full(len(self.points), float(node.value))
        if node.applies(*_ARITHMETIC):
            operands = [0.0] * (2 - len(node.args)) + [self.vector(arg) for arg in node.args]
            return _ARITHMETIC[node.value](*operands)
        if node.applies(*_COMPARISONS):
            return self._compare(node).astype(float)
        if node.calls(*ELEMENTWISE):
            (x,) = arguments(lambda x: x, node).args
            return ELEMENTWISE[node.value](self._numbers(x))
        if node.calls(*_LEARNING):
            bound = arguments(method := _LEARNING[node.value], node, self, node)
            return method(*bound.args, **bound.kwargs)
        if node.kind == "call":
            known = suggest(node.value, [*ELEMENTWISE, *_LEARNING, "C"])
            raise DataError(f"{node.value}() cannot be used in this part of a formula. {known}")
        raise DataError(
            f"{node.text} cannot be used as a number in a formula. Between comparisons in "
            'brackets, * means "and", and + means "or" if only one can be true.'
        )

    def vector(self, node: Node) -> np.ndarray:
        """Evaluate what must be one number for each point."""
        values = self.finite(node)
        if values.ndim > 1:
            raise DataError(f"{node.text} has several columns, so it must stand by itself.")
        return values

    def _compare(self, node: Node) -> np.ndarray:
        left, right = sorted(node.args, key=lambda side: side.kind == "literal")
        if self.points.cohort.time in node.names and len(set(node.names)) > 1:
            raise DataError(f"In {node.text}: write after(column) instead. {_WHY_A_COLUMN}")
        if not (right.kind == "literal" and isinstance(right.value, str)):
            held = Evaluator(replace(self.points, time=self.points.state), self.frozen)
            return _COMPARISONS[node.value](*map(held.vector, node.args))
        if left.kind != "name" or node.value not in ("==", "!="):
            raise DataError(f"In {node.text}: compare text with a column, by == or !=.")
        codes, levels = self.groups(left.value)
        if right.value not in levels:
            hint = suggest(right.value, levels)
            raise DataError(f"Column {left.value!r} never equals {right.value!r}. {hint}")
        return _COMPARISONS[node.value](codes, levels.index(right.value))

    def _grouped(self, node: Node, x: Node, ref: Node | None = None) -> Factor:
        if x.kind != "name" or x.value == self.points.cohort.time:
            raise DataError(f"In {node.text}: C() takes a covariate, such as C(stage).")
        codes, levels = self.groups(x.value)
        first = levels[0] if ref is None else spell(constant(ref))
        if first not in levels:
            raise DataError(f"In {node.text}: there is no such level. {suggest(first, levels)}")
        ordered = [first, *(level for level in levels if level != first)]
        return Factor(np.array([ordered.index(level) for level in levels])[codes], ordered)

    def moment(self, node: Node) -> np.ndarray:
        """Evaluate a time at which something starts or stops: infinite if it never did."""
        cohort = self.points.cohort
        if any(name not in cohort.constant or name == cohort.time for name in node.names):
            raise DataError(f"{node.text} must be a number or a column of subjects.")
        if not node.names:
            return self.vector(node)
        if node.kind != "name":
            raise DataError(f"Put {node.text} in a column of subjects. {_WHY_A_COLUMN}")
        return np.nan_to_num(cohort.constant[node.value].numbers, nan=np.inf)[self.points.subject]

    def _after(self, node: Node, start: Node, stop: Node | None = None) -> np.ndarray:
        state = self.points.state - ROUNDING * np.abs(self.points.state)
        begins = self.moment(start)
        if stop is None or stop == Node("literal", None):
            return (state > begins).astype(float)
        ends = self.moment(stop)
        if (wrong := ends < begins).any():
            ids = self.points.cohort.ids[np.unique(self.points.subject[wrong])]
            refuse(f"{node.text} stops before it starts", ids, "Correct the times.")
        return ((state > begins) & (state <= ends)).astype(float)

    def _since(self, node: Node, start: Node, stop: Node | None = None) -> np.ndarray:
        return np.where(self._after(node, start, stop), self.points.time - self.moment(start), 0)

    def _center(self, node: Node, x: Node) -> np.ndarray:
        values = self.vector(x)
        return values - self._learn(node.text, lambda: float(values.mean()))

    def _scale(self, node: Node, x: Node) -> np.ndarray:
        values = self._center(node, x)
        return values / self._learn(f"sd: {node.text}", lambda: float(values.std()) or 1.0)

    def _ns(
        self,
        node: Node,
        x: Node,
        df: Node | None = None,
        knots: Node | None = None,
        boundary: Node | None = None,
    ) -> np.ndarray:
        values, options = self.vector(x), [constant(arg) for arg in (df, knots, boundary)]
        placed = self._learn(node.text, lambda: splines.natural_knots(values, *options))
        return splines.natural_basis(values, placed)

    def _bs(
        self,
        node: Node,
        x: Node,
        df: Node | None = None,
        knots: Node | None = None,
        degree: Node | None = None,
        boundary: Node | None = None,
    ) -> np.ndarray:
        values, order = self.vector(x), 3 if degree is None else constant(degree)
        size, inner = constant(df), constant(knots)
        if order not in (1, 2, 3) or not (size is None or inner is None):
            raise DataError(f"In {node.text}: give df or knots, and a degree of 1, 2 or 3.")
        options = order if size is None else size, int(order), inner, constant(boundary)
        placed = self._learn(node.text, lambda: splines.place_knots(values, *options))
        return splines.b_splines(placed, int(order))(values)[:, 1:]


_LEARNING: dict[str, Callable[..., np.ndarray]] = {
    "after": Evaluator._after,
    "since": Evaluator._since,
    "center": Evaluator._center,
    "scale": Evaluator._scale,
    "standardize": Evaluator._scale,
    "ns": Evaluator._ns,
    "bs": Evaluator._bs,
}


def moments(node: Node) -> list[Node]:
    """List the starts and stops of ``after`` and ``since`` in an expression."""
    calls = [part for part in node.walk() if part.calls("after", "since")]
    given = [arg for call in calls for arg in (*call.args, *dict(call.keywords).values())]
    return [arg for arg in given if arg != Node("literal", None)]


def breaks(node: Node, cohort: Cohort, frozen: dict[str, Any], *, knots: bool) -> list[Times]:
    """Find where an expression jumps or bends and, on request, the knots of smooth splines."""
    everyone = Evaluator(cohort.everyone(0.0), frozen)
    found = [everyone.moment(moment) for moment in moments(node)]
    for part in node.walk():
        timed = [arg for arg in part.args if cohort.time in arg.names]
        if part.applies(*_COMPARISONS) and timed:
            if len(timed) > 1 or timed[0].kind != "name":
                raise DataError(f"In {part.text}: compare {cohort.time} itself with a fixed time.")
            found += [everyone.moment(arg) for arg in part.args if arg not in timed]
        elif part.calls("ns", "bs") and timed and timed[0].kind == "name":
            if not (knots or len(part.args) > 3 or "degree" in dict(part.keywords)):
                continue
            found += [np.full(len(cohort), knot) for knot in frozen[part.text]]
    changes = [cohort.changes] if set(node.names) & set(cohort.varying) else []
    return changes + [Times(everyone.points.subject, times) for times in found]

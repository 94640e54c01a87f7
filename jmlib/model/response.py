"""The left of a marker's formula, and its offset: what each reading was, and in what setting."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jmlib.data import factors
from jmlib.data.cohort import ROUNDING, Cohort, Points
from jmlib.data.tables import spell
from jmlib.errors import DataError
from jmlib.formula.evaluate import Evaluator, arguments
from jmlib.formula.invert import invert
from jmlib.formula.syntax import Node

_STATUSES = ["none", "left", "right"]


class Setting(NamedTuple):
    """Each reading's number of trials, offset and limits of detection."""

    trials: np.ndarray
    offset: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def side(self, y: np.ndarray) -> np.ndarray:
        """Return −1 for a reading that is known only to be low, 1 for a high one, and else 0."""
        return 1 * (y >= self.high) - (y <= self.low)


class Response:
    """A reading's `value`, perhaps inside ``censored(...)`` or ``p(...)``."""

    def __init__(self, node: Node, offsets: list[Node], frozen: dict[str, Any]) -> None:
        self.value, self.frozen = node, frozen
        self.offsets = [arguments(lambda x: x, offset).args[0] for offset in offsets]
        self.trials = self.status = self.left = self.right = None
        if node.calls("p", "prop", "proportion"):
            self.value, self.trials = arguments(lambda successes, trials: 0, node).args
        if censored := node.calls("censored"):
            given = arguments(lambda y, status=None, *, left=None, right=None: 0, node).arguments
            self.value = given["y"]
            self.status, self.left, self.right = map(given.get, ("status", "left", "right"))
            if (self.status is None) == (self.left is None and self.right is None) or (
                self.status is not None and self.status.kind != "name"
            ):
                raise DataError(
                    f"Write {node.text} with its limits, as censored(y, left=0.5) or "
                    'censored(y, right=top), or with a column of "none", "left" and "right".'
                )
        self.is_censored = censored

    @property
    def others(self) -> list[str]:
        """The columns that give the setting."""
        nodes = filter(None, (self.trials, self.status, self.left, self.right, *self.offsets))
        return list(dict.fromkeys(name for node in nodes for name in node.names))

    def measured(self, cohort: Cohort) -> np.ndarray:
        """Return the rows of the visits that have a reading."""
        return np.flatnonzero(
            np.all([cohort.readings[n].codes >= 0 for n in self.value.names], axis=0)
        )

    def learn_grades(self, points: Points) -> None:
        """Freeze the ordered grades."""
        if self.value.kind == "name":
            column = points.column(self.value.value)[0]
            reordered = np.any(np.diff(column.parsed[column.used]) < 0)
            if column.ordered and (column.is_text or reordered):
                self.frozen["grade names"] = factors.levels(column)
            elif column.is_text:
                raise DataError(
                    f"Column {column.name!r} holds text, whose order is unknown. Give it one, as "
                    'with pd.Categorical(x, ["mild", "moderate", "severe"], ordered=True).'
                )
        grades, counts = np.unique(self.values(points), return_counts=True)
        self.frozen["grades"] = grades.tolist()
        self.frozen["grade shares"] = ((counts + 1) / np.sum(counts + 1)).tolist()

    def values(self, points: Points) -> np.ndarray:
        """Return the readings. Named grades count from 1, and a censored reading is its limit."""
        if names := self.frozen.get("grade names"):
            column, rows = points.column(self.value.value)
            return factors.level_codes(column.take(rows), names) + 1.0
        evaluator = Evaluator(points, self.frozen)
        if self.status is not None or not self.is_censored:
            return evaluator.vector(self.value)
        *_, low, high = self.setting(points)
        y = evaluator.finite(self.value, low, high)
        for limit in (low, high):
            y = np.where(np.isclose(y, limit, rtol=ROUNDING, atol=0), limit, y)
        return y

    def setting(self, points: Points) -> Setting:
        """Return that of some readings or, away from any visit, one trial with nothing else."""
        trials, offset, low, high = (np.full(len(points), x) for x in (1.0, 0.0, -np.inf, np.inf))
        if points.visit is None:
            return Setting(trials, offset, low, high)
        evaluator = Evaluator(points, self.frozen)
        trials = trials if self.trials is None else evaluator.vector(self.trials)
        offset = sum(map(evaluator.vector, self.offsets), offset)
        if self.status is not None:
            column, rows = points.column(self.status.value)
            codes, y = (
                factors.level_codes(column.take(rows), _STATUSES),
                evaluator.vector(self.value),
            )
            for code, limit, sign in ((1, low, 1), (2, high, -1)):
                if len(known := np.unique(y[codes == code])) == 1:  # then it held for others too
                    limit[sign * y > sign * known[0]] = known[0]
                limit[codes == code] = y[codes == code]
        for node, limit in ((self.left, low), (self.right, high)):
            if node is not None:  # a visit whose limit is missing had none
                columns = (points.column(name) for name in node.names if name != points.cohort.time)
                has = np.all([np.ones(len(points)), *(c.codes[r] >= 0 for c, r in columns)], axis=0)
                some = points.cohort.at_visits(points.visit[has])
                limit[has] = Evaluator(some, self.frozen).vector(node)
        if np.any(low >= high):
            raise DataError(f"A lower limit of {self.value.text} is not below the upper one.")
        return Setting(trials, offset, low, high)

    def as_columns(self, cohort: Cohort, y: np.ndarray) -> dict[str, Any]:
        """Return the columns of ``visits`` that give these readings, which are NaN if not taken."""
        columns: dict[str, Any] = {
            name: cohort.readings[name].as_series()
            for name in self.others
            if name in cohort.readings
        }
        if self.status is not None:
            rows, status = self.measured(cohort), np.full(len(y), None)
            status[rows] = np.take(
                _STATUSES, self.setting(cohort.at_visits(rows)).side(y[rows]) * -1
            )
            columns[self.status.value] = status
        if names := self.frozen.get("grade names"):
            codes = np.nan_to_num(y).astype(int) - 1
            return columns | {
                self.value.value: pd.Categorical.from_codes(codes, pd.Index(names), ordered=True)
            }
        if self.value.applies("==", "!=") and self.value.args[1].kind == "literal":
            name, level = (arg.value for arg in self.value.args)
            other = np.nan
            for code in (column := cohort.readings[name]).used:
                other = other if column.labels[code] == spell(level) else column.distinct[code]
            equal = pd.Series(y == (self.value.value == "==")).map({True: level, False: other})
            return columns | {name: equal.mask(np.isnan(y))}
        return columns | {self.value.names[0]: invert(self.value, y)}

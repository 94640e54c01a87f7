"""The response of an event formula: ``Surv(time, event)`` or ``Surv(entry, time, event)``."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points
from jmlib.data.followup import FollowUp, check_follow_up
from jmlib.errors import DataError
from jmlib.formula.evaluate import Evaluator
from jmlib.formula.syntax import Node


class Outcome:
    """The responses of every cause's formula, which share their entry and exit times."""

    def __init__(self, responses: Sequence[Node]) -> None:
        if not responses:
            raise DataError("Give an outcome, such as Surv(time, event).")
        for node in responses:
            if not node.calls("Surv") or len(node.args) not in (2, 3) or node.keywords:
                raise DataError(
                    f"An event formula's response is Surv(time, event) or "
                    f"Surv(entry, time, event), not {node.text}."
                )
            if node.args[:-1] != responses[0].args[:-1]:
                raise DataError("Competing causes must share their entry and exit times.")
        *times, _ = responses[0].args
        self.entry, self.exit = times[0] if len(times) == 2 else None, times[-1]
        self.events = [node.args[-1] for node in responses]
        if len(set(self.events)) < len(self.events):
            raise DataError("Two causes have the same event. Give each its own.")
        self.results = [name for node in (self.exit, *self.events) for name in node.names]
        self.names = list(dict.fromkeys(self.results + (self.entry.names if self.entry else [])))

    def refuse_as_covariates(self, names: Iterable[str], time: str) -> None:
        """Refuse a right-hand side that reads the exit time or the event."""
        starts = self.entry.names if self.entry else []
        for name in names:
            if name in self.results and name != time and name not in starts:
                raise DataError(
                    f"{name!r} is part of the outcome, so it cannot be a covariate: it is not "
                    f"known while the subject is at risk. Running time is {time!r}."
                )

    def read(self, cohort: Cohort, frozen: dict[str, Any]) -> FollowUp:
        """Evaluate and check it."""
        return check_follow_up(cohort, *self.evaluate(cohort, frozen))

    @staticmethod
    def evaluator(cohort: Cohort, frozen: dict[str, Any]) -> Evaluator:
        """Return what evaluates a part of the outcome, once for each subject."""
        # The exit time may share its name with running time; here the name means the column.
        named = cohort.constant.get(cohort.time)
        if named is not None:
            named.require_complete()
        time = np.zeros(len(cohort)) if named is None else named.numbers
        return Evaluator(Points(cohort, np.arange(len(cohort)), time, time), frozen)

    def evaluate(
        self, cohort: Cohort, frozen: dict[str, Any]
    ) -> tuple[tuple[str, np.ndarray] | None, tuple[str, np.ndarray], dict[str, np.ndarray]]:
        """Return the entry, the exit and the events, each with its spelling."""
        evaluator = self.evaluator(cohort, frozen)
        for node in self.events:
            if node.kind == "name" and (column := cohort.constant[node.value]).is_text:
                raise DataError(
                    f"The event {node.value!r} is in words ({column.shown(column.codes >= 0)}). "
                    f'Say which is the event, as in Surv({self.exit.text}, {node.text} == "...").'
                )
        return (
            None if self.entry is None else (self.entry.label, evaluator.vector(self.entry)),
            (self.exit.label, evaluator.vector(self.exit)),
            {node.label: evaluator.vector(node) for node in self.events},
        )

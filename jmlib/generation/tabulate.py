"""A simulated study as the two tables that its model would read."""

from collections.abc import Iterable
from itertools import count

import numpy as np
import pandas as pd

from jmlib.data.followup import FollowUp
from jmlib.errors import DataError, warn
from jmlib.formula.invert import invert
from jmlib.generation.process import Generated
from jmlib.model.specification import Specification


def outcome_columns(spec: Specification, follow_up: FollowUp) -> dict[str, np.ndarray]:
    """Return the columns from which ``Surv(...)`` gives this follow-up."""
    outcome = spec.outcome
    times = [(outcome.entry, follow_up.entry), (outcome.exit, follow_up.exit)]
    columns = {node.names[0]: invert(node, time) for node, time in times if node is not None}
    taken = [arg.value for node in outcome.events for arg in node.args if arg.kind == "literal"]
    for k, node in enumerate(outcome.events):
        happened = follow_up.cause == k
        if node.kind == "name":
            columns[node.value] = happened.astype(int)
        elif node.applies("==", "!=") and {arg.kind for arg in node.args} == {"name", "literal"}:
            (value,), equal = [arg.value for arg in node.args if not arg.names], node.value == "=="
            others: Iterable[int | str] = count()
            if isinstance(value, str):
                others = ["censored", "no event"] if equal else ["event", "any event"]
            rest = columns.get(node.names[0], next(x for x in others if x not in taken))
            columns[node.names[0]] = np.where(happened == equal, value, rest)
        else:
            raise DataError(f"To simulate, write {node.text} as a column, or as column == value.")
    return columns


def as_tables(
    spec: Specification, study: Generated, *, effects: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``visits`` and ``subjects``, on request with each subject's true random effects."""
    cohort, (subject, time) = study.cohort, study.cohort.visits
    visits = pd.DataFrame({spec.id: cohort.labels[subject], spec.time: time})
    for marker in spec.markers:
        y = study.readings[marker.name]
        visits = visits.assign(**marker.reading.as_columns(cohort, y))
        if marker.response.calls("sqrt") and (negative := np.sum(y < 0)):
            warn(
                f"{negative:,} simulated values of {marker.response.text} are negative, and "
                "became 0. To keep them, store the root as a column and model that column."
            )
    subjects = pd.DataFrame({spec.id: cohort.labels})
    for name, column in cohort.constant.items():
        subjects[name] = column.as_series()
    for name in spec.moments:  # what had not happened by a subject's exit was never seen
        times = cohort.constant[name].numbers
        subjects[name] = np.where(times < study.follow_up.exit, times, np.nan)
    subjects = subjects.assign(**outcome_columns(spec, study.follow_up))
    if effects:
        reported = study.effects @ spec.effects.shear.T
        subjects = subjects.assign(
            **{f"b[{k}]": reported[:, j] for k, j in spec.effects.labels.items()}
        )
    visits, subjects = visits.iloc[cohort.listed_order(subject)], subjects.iloc[cohort.listed]
    return visits.reset_index(drop=True), subjects.reset_index(drop=True)

"""One long table becomes visits and subjects, with a count of all that was removed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmlib.data.cohort import Cohort, rounded_up
from jmlib.data.followup import which_cause
from jmlib.data.tables import Table, as_list, one_each
from jmlib.errors import DataError, first_few, suggest, warn
from jmlib.formula.outcome import Outcome
from jmlib.formula.syntax import parse

REMOVALS = ("missing_outcome", "prevalent", "missing_baseline", "early_visits", "late_visits")


class Split(NamedTuple):
    """The two tables, and the counts for a flow chart."""

    visits: pd.DataFrame
    subjects: pd.DataFrame
    flow: pd.DataFrame


def split(
    long: pd.DataFrame,
    outcome: str | Sequence[str],
    *,
    id: str,
    time: str,
    markers: str | Sequence[str],
    baseline: str | Sequence[str] = (),
    remove: str | Sequence[str] = (),
) -> Split:
    """Turn a table with a row for each visit into the `visits` and `subjects` of a model.

    Parameters
    ----------
    long : pandas.DataFrame
        A row for each visit, with the subject's outcome on some or all of their rows.
    outcome : str, or list of str
        ``"Surv(time, event)"`` or ``"Surv(entry, time, event)"``, or one for each competing cause.
    id, time : str
        The columns that name the subject and hold the time of the visit.
    markers : str or list of str
        The columns to keep at every visit.
    baseline : str or list of str
        The columns to take from each subject's entry row: their last at or before entry, or else
        their first if the column changes within no subject. One that is also among `markers` is
        renamed ``<name>_baseline``.
    remove : str or list of str
        What to leave out; by default, nothing. Whatever their order here, these apply in turn:

        - ``"missing_outcome"``: subjects with a missing entry, exit or event;
        - ``"prevalent"``: subjects whose event is at or before entry;
        - ``"missing_baseline"``: subjects with a missing `baseline` value;
        - ``"early_visits"``: visits before entry;
        - ``"late_visits"``: visits after the event or censoring.

    Returns
    -------
    visits, subjects : pandas.DataFrame
        With the values and dtypes of `long`.
    flow : pandas.DataFrame
        The ``subjects``, ``visits`` and ``events`` given, removed at each step, and kept.

    Examples
    --------
    >>> long = pd.DataFrame({
    ...     "id": [1, 1, 1, 2, 3, 3], "year": [0, 2, 4, 0, 0, 2], "age": [50, 52, 54, 61, 47, 49],
    ...     "sbp": [130, 138, 151, 160, 121, 119],
    ...     "exit": [3, 3, 3, 0, 5, 5], "stroke": [1, 1, 1, 1, 0, 0],
    ... })
    >>> visits, subjects, flow = split(
    ...     long, "Surv(exit, stroke)", id="id", time="year", markers="sbp", baseline="age",
    ...     remove=["prevalent", "late_visits"],
    ... )
    >>> subjects
       id  exit  stroke  age
    0   1     3       1   50
    1   3     5       0   47
    >>> flow
                          subjects  visits  events
    given                        3       6       2
    removed: prevalent           1       1       1
    removed: late visits         0       1       0
    kept                         2       4       1
    """
    markers, baseline, remove = as_list(markers), as_list(baseline), as_list(remove)
    for step in remove:
        if step not in REMOVALS:
            raise ValueError(f"{step!r} cannot be removed. {suggest(step, REMOVALS)}")
    response = Outcome([parse(text) for text in as_list(outcome)])
    renamed = {f"{name}_baseline" if name in markers else name: name for name in baseline}
    columns = [id, time, *markers, *response.names]
    columns += [name for name in renamed if name not in response.names]
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise DataError(f"Column {first_few(map(repr, repeated))} is given two roles. Keep one.")

    table = Table("long", long, id)
    owner, ids = pd.factorize(table.ids)
    time_column, is_visit = table.timed(time, markers)
    when = time_column.numbers

    def gather(name: str, rows: np.ndarray) -> pd.Series:
        """Take each subject's one value among some rows."""
        rows = rows[table[name].codes[rows] >= 0]
        one_each(table[name].take(rows), owner[rows], ids, "long")
        source = np.full(len(ids), -1)
        source[owner[rows]] = rows
        return table.frame[name].reset_index(drop=True).reindex(source).reset_index(drop=True)

    every_row = np.arange(len(owner))
    subjects = pd.DataFrame({name: gather(name, every_row) for name in [id, *response.names]})
    known = subjects.notna().all(axis=1).to_numpy()
    entry, exit, event = _follow_up(response, subjects, known | ("missing_outcome" not in remove))

    rounded_down = -rounded_up(-when)
    # A subject with no visit has only the row that a join made for them.
    order = np.where(is_visit, when, -np.inf)
    usable = np.where(is_visit, rounded_down <= entry[owner], np.bincount(owner)[owner] == 1)
    latest = np.full(len(ids), -np.inf)
    np.maximum.at(latest, owner[usable], order[usable])
    entry_rows = np.flatnonzero(usable & (order == latest[owner]))
    unseen = np.bincount(owner[entry_rows], minlength=len(ids)) == 0
    earliest = pd.Series(when).groupby(owner).transform("min").to_numpy()
    first_rows = np.flatnonzero(unseen[owner] & (when == earliest))
    changing = []
    for name, source in renamed.items():
        if name not in response.names:
            values = pd.DataFrame({"owner": owner, "code": table[source].codes}).query("code >= 0")
            if source in markers or values.drop_duplicates()["owner"].duplicated().any():
                changing.append(source)
            rows = entry_rows if source in changing else np.r_[entry_rows, first_rows]
            subjects[name] = gather(source, rows)

    nobody, no_visit = np.zeros(len(ids), bool), np.zeros(len(owner), bool)
    steps = {
        "missing_outcome": (~known, no_visit),
        "prevalent": (event & (exit <= rounded_up(entry)), no_visit),
        "missing_baseline": (subjects[list(renamed)].isna().any(axis=1).to_numpy(), no_visit),
        "early_visits": (nobody, rounded_up(when) < entry[owner]),
        "late_visits": (nobody, when > rounded_up(exit)[owner]),
    }
    stays, seen = ~nobody, is_visit

    def count() -> np.ndarray:
        return np.array([stays.sum(), seen.sum(), event[stays].sum()])

    flow = {"given": count()}
    for step in (step for step in REMOVALS if step in remove):
        before = count()
        stays = stays & ~steps[step][0]
        seen = seen & ~steps[step][1] & stays[owner]
        flow[f"removed: {step.replace('_', ' ')}"] = before - count()
    flow["kept"] = count()

    if changing and (unseen := unseen & known).any():
        warn(
            f"There is no row at or before entry for {unseen.sum():,} of the subjects (id "
            f"{first_few(ids[unseen])}), so their baseline values are missing for what changes "
            f"between visits: {first_few(changing)}."
        )
    return Split(
        table.frame.loc[seen, [id, time, *markers]].reset_index(drop=True),
        subjects[stays].reset_index(drop=True),
        pd.DataFrame(list(flow.values()), list(flow), ["subjects", "visits", "events"]),
    )


def _follow_up(
    response: Outcome, subjects: pd.DataFrame, read: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each subject's entry, exit and whether they had an event, where `read` is true."""
    if not read.any():
        raise DataError(f"No subject has a complete outcome ({', '.join(response.names)}).")
    cohort = Cohort.without_visits(subjects[read], str(subjects.columns[0]), response.names)
    start, end, events = response.evaluate(cohort, {})
    entry, exit = np.full((2, len(subjects)), np.nan)
    event = np.zeros(len(subjects), bool)
    entry[read] = 0 if start is None else start[1][cohort.listed]
    exit[read] = end[1][cohort.listed]
    event[read] = which_cause(cohort, end[0], events)[cohort.listed] >= 0
    return entry, exit, event

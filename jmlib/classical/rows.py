"""Follow-up cut into start-stop rows, with the last reading carried forward."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jmlib.data.cohort import ROUNDING, Cohort, Times
from jmlib.data.followup import FollowUp, warn_of_units
from jmlib.data.tables import as_list
from jmlib.errors import DataError, first_few, warn
from jmlib.formula.outcome import Outcome
from jmlib.formula.syntax import parse


def start_stop(
    outcome: str,
    *,
    visits: pd.DataFrame,
    subjects: pd.DataFrame,
    id: str,
    time: str,
    markers: str | Sequence[str],
    keep: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Cut each subject's follow-up at their readings, carrying the last value forward.

    A row covers the times (start, stop], so a reading counts only *after* it was taken, and one
    taken at the exit time is never used. A missing reading leaves the earlier value in place.
    Several readings of a marker at one time are averaged.

    Parameters
    ----------
    outcome : str
        ``"Surv(time, event)"`` or ``"Surv(entry, time, event)"``, in columns of `subjects`.
    visits, subjects : DataFrame
        A row for each measurement occasion, and a row for each person.
    id, time : str
        The column that joins the tables, and the time of a visit.
    markers : str or list of str
        The numeric columns of `visits` to carry forward.
    keep : str or list of str
        Covariates, constant within a subject, to repeat on every row.

    Returns
    -------
    DataFrame
        The id, ``start``, ``stop``, ``event`` (1 on the row that ends with it), the markers and
        the covariates. Subjects are in the order of `subjects`.

    Warns
    -----
    DataWarning
        If follow-up is left out because it comes before a subject's first reading of a marker.

    Examples
    --------
    >>> from jmlib.datasets import load_aids
    >>> visits, subjects = load_aids()
    >>> rows = start_stop(
    ...     "Surv(followup, died)", visits=visits, subjects=subjects, id="id", time="month",
    ...     markers="cd4", keep="drug",
    ... )
    >>> rows[rows["id"] == 3]
       id  start   stop  event   cd4 drug
    7   3    0.0   2.00      0  12.0  ddI
    8   3    2.0   6.00      0  13.0  ddI
    9   3    6.0  18.53      1  38.0  ddI
    """
    markers, keep = as_list(markers), as_list(keep)
    if not markers:
        raise DataError("Name at least one marker to carry forward.")
    columns = [id, "start", "stop", "event", *markers, *keep]
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise DataError(f"The rows would have two columns named {first_few(repeated)}. Rename one.")
    response = Outcome([parse(outcome)])
    response.refuse_as_covariates(keep, time)
    cohort = Cohort(
        visits, subjects, id=id, time=time, markers=markers, outcomes=response.names,
        predictors=keep,
    )  # fmt: skip
    follow_up = response.read(cohort, {})
    for name in keep:
        cohort.constant[name].require_complete()
    entry, exit, taken = tie(follow_up.entry, follow_up.exit, cohort.visits.time)

    values = pd.DataFrame({name: cohort.readings[name].numbers for name in markers}, dtype=float)
    values.index = pd.MultiIndex.from_arrays([cohort.visits.subject, taken])
    values = values.groupby(level=[0, 1]).mean().dropna(how="all").groupby(level=0).ffill().dropna()
    subject, taken = (values.index.get_level_values(level).to_numpy() for level in (0, 1))
    following = pd.Series(taken).groupby(subject).shift(-1, fill_value=np.inf).to_numpy()
    start, stop = np.maximum(taken, entry[subject]), np.minimum(following, exit[subject])
    event = (stop == exit[subject]) & (follow_up.cause[subject] == 0)

    rows = pd.DataFrame(
        {id: cohort.labels[subject], "start": start, "stop": stop, "event": event.astype(int)}
        | {name: values[name].to_numpy() for name in markers}
        | {name: cohort.constant[name].take(subject).as_series() for name in keep}
    )
    warn_of_units(taken.max(initial=-np.inf), entry.min(), exit.max(), time)
    _warn_of_late_readings(cohort, FollowUp(entry, exit, follow_up.cause), Times(subject, taken))
    order = cohort.listed_order(subject)
    return rows.iloc[order[(start < stop)[order]]].reset_index(drop=True)


def tie(*times: np.ndarray) -> list[np.ndarray]:
    """Make times equal that differ only by rounding, such as 0.1 + 0.2 and 0.3."""
    distinct = np.unique(np.concatenate(times))
    firsts = distinct[np.r_[True, np.diff(distinct) > ROUNDING * np.abs(distinct[1:])]]
    return [firsts[np.searchsorted(firsts, some, "right") - 1] for some in times]


def _warn_of_late_readings(cohort: Cohort, follow_up: FollowUp, known: Times) -> None:
    first = follow_up.exit.copy()
    np.minimum.at(first, known.subject, known.time)
    if (late := first > follow_up.entry).any():
        lost = late & (first == follow_up.exit) & (follow_up.cause == 0)
        warn(
            f"There is no reading to carry forward from entry for {late.sum():,} of the subjects "
            f"(id {first_few(cohort.ids[late])}). Their follow-up before it is left out, and with "
            f"it {lost.sum():,} of the events."
        )

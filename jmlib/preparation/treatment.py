"""From a treatment indicator at each visit to the times at which treatment starts and stops."""

import numpy as np
import pandas as pd

from jmlib.data.cohort import ROUNDING, Cohort
from jmlib.data.tables import Table, refuse
from jmlib.errors import DataError

_CHOICES = {
    "means": ("prescribed", "taking"),
    "missing": ("unchanged", "untreated", "refuse"),
    "restarts": ("refuse", "join"),
}


def treatment_times(
    visits: pd.DataFrame,
    indicator: str,
    *,
    id: str,
    time: str,
    means: str,
    missing: str,
    restarts: str = "refuse",
    backdate: float = 1.0,
) -> tuple[pd.DataFrame, pd.Series]:
    """Turn a yes-or-no column of `visits` into the times that ``after`` and ``since`` need.

    The table cannot show what its indicator means, and a wrong guess shifts every course of
    treatment by one visit. So `means` and `missing` have no defaults.

    Parameters
    ----------
    visits : DataFrame
        A row for each measurement occasion. Remove visits after the event first.
    indicator : str
        The column that records treatment, as 0/1 or False/True.
    id, time : str
        The column that names the subject, and the time of a visit.
    means : {"prescribed", "taking"}
        ``"prescribed"``: the decision made at the visit, after its reading, as in Keizer et al.
        Treatment starts and stops at that visit. ``"taking"``: what the subject was taking when
        the reading was made, like Framingham's ``BPMEDS``. The change came before that visit.
    missing : {"unchanged", "untreated", "refuse"}
        A missing indicator repeats the subject's last known one (untreated if there is none),
        means untreated, or is an error.
    restarts : {"refuse", "join"}
        A subject has one course. A second is an error, or is joined to the first, which counts
        the pause as treated. To keep the pauses, give the model the indicator in ``covariates``.
    backdate : float
        With ``"taking"``, how far to date a change back, as a share of the gap between visits: 1
        is the previous visit and 0.5 halfway. It does not alter which readings are treated.

    Returns
    -------
    times : DataFrame
        The id, ``start`` and ``stop`` of each subject in `visits`; missing means never. Join it to
        ``subjects``. Someone already taking treatment at their first visit starts just before it,
        so ``since(start)`` leaves out their earlier, unknown, time on treatment.
    counts : Series
        How many subjects and visits are of each kind.

    Notes
    -----
    With ``"taking"``, a start is known only for those who lived to report it, so the backdated
    time is free of events by construction. That flatters treatment in the hazard, above all
    through a direct ``after(start)`` term. A `backdate` near 0 shows how much it matters.

    Examples
    --------
    >>> visits = pd.DataFrame({"id": 1, "year": [0, 2, 4, 6], "meds": [0, 1, None, 0]})
    >>> columns = {"id": "id", "time": "year", "missing": "unchanged"}
    >>> treatment_times(visits, "meds", means="prescribed", **columns)[0]
       id  start  stop
    0   1    2.0   6.0
    >>> times, counts = treatment_times(visits, "meds", means="taking", **columns)
    >>> times
       id  start  stop
    0   1    0.0   4.0
    >>> int(counts["treated visits"]), int(counts["visits with a missing indicator"])
    (2, 1)
    """
    for name, given in {"means": means, "missing": missing, "restarts": restarts}.items():
        if given not in _CHOICES[name]:
            raise ValueError(f"{name} is one of {_CHOICES[name]}, not {given!r}.")
    if not 0.01 <= backdate <= 1 or (means == "prescribed" and backdate != 1):
        raise ValueError('backdate is between 0.01 and 1, and applies only to means="taking".')
    if id in ("start", "stop"):
        raise DataError(f"The result would have two columns named {id!r}. Rename the id.")
    if not len(Table("visits", visits, id).ids):
        raise DataError("visits has no rows.")
    cohort = Cohort(visits, visits, id=id, time=time, markers=[indicator])
    subject, when, recorded = _one_state_a_visit(cohort, indicator)
    unknown = np.isnan(recorded)
    if missing == "refuse" and unknown.any():
        remedy = 'Fill it in, or say what it means with missing="unchanged" or "untreated".'
        refuse(f"Column {indicator!r} is missing", cohort.ids[subject[unknown]], remedy)
    if missing == "unchanged":
        recorded = pd.Series(recorded).groupby(subject).ffill().to_numpy()

    on, first = recorded == 1, np.diff(subject, prepend=-1) != 0
    was_on = np.roll(on, 1) & ~first
    courses = np.bincount(subject[on & ~was_on], minlength=len(cohort))
    again = on & ~was_on & (pd.Series(on).groupby(subject).cumsum().to_numpy() > 1)
    if restarts == "refuse" and again.any():
        remedy = 'Pass restarts="join" to count the pauses as treated, or use covariates=.'
        refuse(f"Treatment ({indicator!r}) starts again", cohort.ids[subject[again]], remedy)

    change = when
    if means == "taking":
        earlier = backdate * np.roll(when, 1) + (1 - backdate) * when
        change = np.where(first, when - 10 * ROUNDING * (np.abs(when).max() or 1), earlier)
    start, stop = np.full((2, len(cohort)), np.nan)
    np.fmin.at(start, subject[on], change[on])
    np.fmax.at(stop, subject[was_on & ~on], change[was_on & ~on])
    stop[subject[np.roll(first, -1) & on]] = np.nan

    treated = (when > start[subject]) & ~(when > stop[subject])
    counts = {
        "subjects": len(cohort),
        "never treated": np.sum(courses == 0),
        f"{means} at the first visit": np.sum(on & first),
        "started later": np.sum(courses > 0) - np.sum(on & first),
        "stopped for good": np.isfinite(stop).sum(),
        "restarted": np.sum(courses > 1),
        "visits": len(when),
        "treated visits": treated.sum(),
        "visits with a missing indicator": unknown.sum(),
    }
    times = {id: cohort.index, "start": start[cohort.listed], "stop": stop[cohort.listed]}
    return pd.DataFrame(times), pd.Series(counts, name="count")


def _one_state_a_visit(cohort: Cohort, indicator: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each visit's subject, time and indicator. Rows at one time are one visit."""
    column, (subject, when) = cohort.readings[indicator], cohort.visits
    values = np.full(len(when), 2.0) if column.is_text else column.numbers
    if (wrong := ~np.isin(values, (0, 1)) & (column.codes >= 0)).any():
        remedy = f"Recode it, as with visits[{indicator!r}].map({{'no': 0, 'yes': 1}})."
        column.refuse(f"is not 0/1 or False/True ({column.shown(wrong)})", wrong, remedy)
    apart = (np.diff(subject) != 0) | (np.diff(when) > ROUNDING * np.abs(when[1:]))
    new = np.r_[True, apart]
    low, high = (each.reduceat(values, np.flatnonzero(new)) for each in (np.fmin, np.fmax))
    if (clash := (low < high)[np.cumsum(new) - 1]).any():
        column.refuse("has two values at one visit", clash, "Keep one.")
    return subject[new], when[new], high

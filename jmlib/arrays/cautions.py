"""Warn of data that are legal but may mislead."""

import numpy as np

from jmlib.arrays.identify import ENOUGH
from jmlib.data.cohort import Cohort
from jmlib.data.followup import FollowUp, warn_of_units
from jmlib.errors import first_few, warn
from jmlib.structure.markers import MarkerModel
from jmlib.structure.specification import Specification


def last_readings(spec: Specification, cohort: Cohort) -> np.ndarray:
    """Return the time of each subject's last reading of any marker, or the origin."""
    last = np.full(len(cohort), spec.origin)
    for marker in spec.markers:
        points, _ = marker.readings(cohort)
        np.maximum.at(last, points.subject, points.time)
    return last


def warn_of_hazards(spec: Specification, cohort: Cohort, follow_up: FollowUp) -> None:
    """Warn of data that are legal but often a mistake."""
    latest = last_readings(spec, cohort).max()
    events = follow_up.exit[follow_up.cause >= 0]
    early = warn_of_units(latest, spec.origin, spec.end, spec.time)
    if not early and np.mean(events > latest) > 0.25:
        warn(
            f"{np.sum(events > latest):,} of {len(events):,} events come after anyone's last "
            f"reading ({spec.time} {latest:.4g}), where the marker is extrapolated. Consider "
            "censoring follow-up soon after that time."
        )
    first = min(cohort.visits.time.min(), follow_up.exit.min())
    if spec.outcome.entry is None and first - spec.origin > 0.25 * (spec.end - spec.origin):
        warn(
            f"Everyone counts as at risk from {spec.time} {spec.origin:.4g}, but nobody is seen "
            f"before {first:.4g}. If the times are ages or calendar dates, count them from entry, "
            "or write Surv(entry, time, event)."
        )
    others = {repr(name): cohort.constant[name].numbers for name in spec.moments}
    for name, times in (others | {"covariates": cohort.changes.time}).items():
        given = times[times > spec.origin]
        if len(given) >= ENOUGH and np.mean(given > spec.end) > 0.75:
            warn(
                f"Most times in {name} are beyond the longest follow-up, {spec.end:.4g}. Check "
                f"that they are in the unit of {spec.time}, and missing if nothing happened."
            )
    for marker in spec.markers:
        _warn_of_readings(marker, cohort)
    for k, cause in enumerate(spec.causes):
        if labels := _separating(spec, k, cohort, follow_up):
            warn(
                f"In {cause.formula!r}, {first_few(labels)} separates the events: they fall only "
                "on those at risk with its highest value, or only on those with its lowest, as "
                "when a group has no events. The data put no limit on that hazard ratio, so its "
                "size comes from the prior. Merge groups, remove it, or choose its prior."
            )


def _warn_of_readings(marker: MarkerModel, cohort: Cohort) -> None:
    points, y = marker.readings(cohort)
    same_subject = np.diff(points.subject) == 0
    repeats = same_subject & (np.diff(points.time) == 0)
    if len(y) >= ENOUGH and not same_subject.any():
        warn(
            f"Nobody has two readings of {marker.name}, so its noise cannot be told from the "
            "differences between subjects, and its association rests on the priors."
        )
    if marker.spread is not None and repeats.any():
        warn(
            f"{repeats.sum():,} readings of {marker.name} repeat a subject's visit. Readings at "
            "one time are more alike than others, and pose as differences in variability. Fit "
            "the variance model to visit means."
        )
    elif repeats.sum() >= ENOUGH and not np.diff(y)[repeats].any():
        warn(
            f"{repeats.sum():,} readings of {marker.name} are exact copies of another (id "
            f"{first_few(cohort.ids[points.subject[1:][repeats]])}), and each counts as a new "
            "one. If a merge made them, use drop_duplicates()."
        )
    low, middle, high = np.quantile(y, [0.1, 0.5, 0.9])
    squares = (y - middle) ** 2
    far = squares > (5 * (high - low)) ** 2
    if squares[far].sum() > squares.sum() / 2:
        worst = np.argsort(-squares)[: far.sum()]
        warn(
            f"Most of the variance of {marker.response.text} comes from {far.sum():,} of its "
            f"{len(y):,} readings ({first_few(f'{value:.4g}' for value in y[worst])}; id "
            f"{first_few(cohort.ids[points.subject[worst]])}), which will dominate a model with "
            "normal errors. Correct mistakes and missing-value codes, or take logs of a skewed "
            "marker."
        )


def _separating(spec: Specification, k: int, cohort: Cohort, follow_up: FollowUp) -> list[str]:
    """Name each covariate or level that is at one extreme of those at risk at every event."""
    cause, cases = spec.causes[k], np.flatnonzero(follow_up.cause == k)
    layout = cause.design.layout()
    if len(cases) < ENOUGH:
        return []
    unit, tests = np.eye(len(layout)), {}
    for j, (label, choices) in enumerate(zip(cause.design.labels, layout, strict=True)):
        if not any(factor in cause.associations for factor, _ in choices):
            tests[label] = unit[j]
            reference = cause.design.references.get(choices[0][0].label)
            if len(choices) == 1 and reference is not None and choices[0][1] == 2:
                # With three or more levels, the reference is not the mirror of any one column.
                own = [[f for f, _ in other] == [choices[0][0]] for other in layout]
                tests[f"{choices[0][0].label}[{reference}]"] = np.array(own, float)
    if not tests:
        return []
    weights, stratum = np.array(list(tests.values())).T, spec.stratum(cohort)
    cases = cases[np.argsort(follow_up.exit[cases], kind="stable")]
    if len(cases) > 200:  # keep those likeliest to break a pattern, and a spread of the others
        at_event = cause.design(cohort.at(cases, follow_up.exit[cases])) @ weights
        extremes = np.argsort(np.c_[at_event, -at_event], axis=0, kind="stable")[:3]
        cases = cases[np.union1d(extremes, np.linspace(0, len(cases) - 1, 100).astype(int))]
    above, below = np.zeros((2, len(tests)), bool)
    for case in cases:
        time = follow_up.exit[case]
        at_risk = (follow_up.entry < time) & (time <= follow_up.exit) & (stratum == stratum[case])
        subjects = np.r_[case, np.flatnonzero(at_risk)]
        values = cause.design(cohort.at(subjects, np.full(len(subjects), time))) @ weights
        above |= (values > values[0]).any(axis=0)
        below |= (values < values[0]).any(axis=0)
        if (above & below).all():
            break
    return [label for label, one_sided in zip(tests, above != below, strict=True) if one_sided]

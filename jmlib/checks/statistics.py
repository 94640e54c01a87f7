"""What a predictive check compares: summaries of a study, taken alike from every replicate."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jmlib.data.followup import FollowUp

SHARES = np.array([0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99])
_CURVE_POINTS = 24


class Measured(NamedTuple):
    """One marker's readings on the modelled scale, sorted by subject and time."""

    subject: np.ndarray
    time: np.ndarray
    value: np.ndarray


class Sample(NamedTuple):
    """The readings by marker, and everyone's outcome: observed or simulated."""

    readings: dict[str, Measured]
    follow_up: FollowUp

    def among(self, kept: np.ndarray) -> "Sample":
        """Keep the subjects for whom `kept` is true."""
        readings = {
            name: Measured(*(column[kept[own.subject]] for column in own))
            for name, own in self.readings.items()
        }
        return Sample(readings, self.follow_up.among(kept))


class Statistic(NamedTuple):
    """A summary of one part of a study, with a value for each of `at`."""

    name: str
    part: str
    at: np.ndarray
    of: Callable[[Sample], np.ndarray]


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.quantile(values, SHARES) if len(values) else np.full(len(SHARES), np.nan)


def _of_marker(name: str, observed: Measured, periods: int) -> Iterator[Statistic]:
    times = cuts = np.unique(observed.time)
    if len(times) > periods:
        shares = np.arange(1, periods) / periods
        cuts = np.unique(np.quantile(observed.time, shares, method="inverted_cdf"))
    cuts = cuts[cuts < times[-1]]
    cuts = (cuts + times[np.searchsorted(times, cuts, "right")]) / 2

    def means(time: np.ndarray, values: np.ndarray, lost: int = 0) -> np.ndarray:
        period = np.searchsorted(cuts, time)
        counts = np.bincount(period, minlength=len(cuts) + 1) - lost
        return np.bincount(period, values, len(counts)) / np.where(counts > 0, counts, np.nan)

    def mean(study: Sample) -> np.ndarray:
        return means(*study.readings[name][1:])

    def variance(study: Sample) -> np.ndarray:
        _, time, value = study.readings[name]
        return means(time, (value - mean(study)[np.searchsorted(cuts, time)]) ** 2, lost=1)

    def change(study: Sample) -> np.ndarray:
        subject, _, value = study.readings[name]
        return _quantiles(np.diff(value)[np.diff(subject) == 0])

    yield Statistic("distribution", name, SHARES, lambda s: _quantiles(s.readings[name].value))
    yield Statistic("change", name, SHARES, change)
    yield Statistic("mean", name, means(observed.time, observed.time), mean)
    yield Statistic("variance", name, means(observed.time, observed.time), variance)


def incidence(follow_up: FollowUp, times: np.ndarray, cause: int | None = None) -> np.ndarray:
    """Estimate the risk of a cause by Aalen and Johansen's method, or of any by Kaplan-Meier."""
    happened = follow_up.cause >= 0
    steps, step = np.unique(follow_up.exit[happened], return_inverse=True)
    entered, left = (np.searchsorted(np.sort(t), steps) for t in (follow_up.entry, follow_up.exit))
    at_risk = np.maximum(entered - left, 1)
    hazard = np.minimum(np.bincount(step, minlength=len(steps)) / at_risk, 1)
    drops = -np.diff(np.cumprod(np.r_[1, 1 - hazard]))
    if cause is not None:
        drops *= np.bincount(step, follow_up.cause[happened] == cause) / np.bincount(step)
    return np.cumsum(np.r_[0, drops])[np.searchsorted(steps, times, "right")]


def curve_times(follow_up: FollowUp) -> np.ndarray:
    """Choose times that are spread over both time and events, so that no spike is missed."""
    first, last = follow_up.entry.min(), np.quantile(follow_up.exit, 0.95)
    events = follow_up.exit[(follow_up.cause >= 0) & (follow_up.exit < last)]
    times = np.unique(np.r_[first, events, last])
    passed = np.searchsorted(np.sort(events), times, "right") / max(len(events), 1)
    progress = passed + (times - first) / max(last - first, 1e-300)
    return np.interp(np.linspace(0, progress[-1], _CURVE_POINTS + 1)[1:], progress, times)


def statistics(observed: Sample, causes: list[str], periods: int) -> Iterator[Statistic]:
    """List the summaries, with periods and times that suit the observed study."""
    for name, readings in observed.readings.items():
        if len(readings.time):
            yield from _of_marker(name, readings, periods)
    times = curve_times(observed.follow_up)
    part = causes[0] if len(causes) == 1 else "any cause"
    yield Statistic("survival", part, times, lambda s: 1 - incidence(s.follow_up, times))
    for k, cause in enumerate(causes if len(causes) > 1 else []):

        def risk(study: Sample, k: int = k) -> np.ndarray:
            return incidence(study.follow_up, times, k)

        yield Statistic("incidence", cause, times, risk)

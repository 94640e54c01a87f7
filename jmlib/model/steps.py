"""Find where a hazard changes too sharply for a smooth curve to follow.

A smooth curve is fitted to the events and the time at risk. Runs of events of every length are
then set against what it expects. A run that chance cannot explain gets a step at each end, the
curve is fitted again, and so on until none is left. Steps that later ones made needless then go.

Runs begin and end at event times, so rounded times do not pose as spikes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, xlogy

from jmlib.data.followup import FollowUp

_ANYWHERE = 2e-4
"""How unlikely a run must be, for each stretch of its length. Few smooth hazards have one."""
_BESIDE_A_STEP = 0.02
"""The same for a run that starts or ends at a step, where a spike has a shape and a tail."""
_FEWEST = 3
"""A cluster of fewer events is never called a spike."""


class _Regression(NamedTuple):
    """A Poisson regression's design, coefficients and their covariance, and expected counts."""

    design: np.ndarray
    beta: np.ndarray
    covariance: np.ndarray
    expected: np.ndarray


def _time_at_risk(follow_up: FollowUp, grid: np.ndarray) -> np.ndarray:
    """Return the person-time between neighbouring times."""

    def until(times: np.ndarray) -> np.ndarray:
        ordered = np.sort(times) - grid[0]
        earlier = np.searchsorted(ordered, grid - grid[0])
        return np.r_[0, ordered.cumsum()][earlier] + (grid - grid[0]) * (len(times) - earlier)

    return np.diff(until(follow_up.exit) - until(follow_up.entry)).clip(1e-9 * np.diff(grid))


def _regress(
    design: np.ndarray, penalty: np.ndarray, events: np.ndarray, time: np.ndarray
) -> _Regression:
    """Use Newton's method, with a `penalty` on the first coefficients and a slight one on all."""
    crude, beta = time * events.sum() / time.sum(), np.zeros(design.shape[1])
    precision = np.pad(penalty, (0, len(beta) - len(penalty))) + np.eye(len(beta)) / 100
    for _ in range(100):
        expected = crude * np.exp(design @ beta)
        covariance = np.linalg.inv((design.T * expected) @ design + precision)
        step = covariance @ (design.T @ (events - expected) - precision @ beta)
        if (largest := np.abs(design @ step).max()) < 1e-3:
            break
        beta += step / max(largest / 1.5, 1)
    return _Regression(design, beta, covariance, expected)


def _unexplained(
    fit: _Regression, events: np.ndarray, cuts: list[int], given: int, share: float
) -> list[int]:
    """Return the edges of the least likely run of cells, unless chance explains it."""
    cells = len(events)
    lengths = np.unique(np.ceil(1.3 ** np.arange(math.log(cells + 1, 1.3)))).astype(int)
    starts = [
        np.r_[0 : cells - n : -(-n // 8), cells - n, cuts, np.subtract(cuts, n)] for n in lengths
    ]
    runs = np.vstack([np.c_[s, s + n] for s, n in zip(starts, lengths, strict=True)]).astype(int)
    first, last = runs[(runs[:, 0] >= 0) & (runs[:, 1] <= cells)].T
    pulls = fit.expected[:, None] * fit.design @ np.linalg.cholesky(fit.covariance)
    sums = np.pad(np.c_[events, fit.expected, pulls].cumsum(axis=0), [(1, 0), (0, 0)])
    within = sums[last] - sums[first]
    seen, due = within[:, 0], within[:, 1].clip(1e-100)
    deviance = 2 * (xlogy(seen, seen / due) - seen + due) * ((seen < due) | (seen >= _FEWEST))
    # The curve has already bent towards each run, which leaves its residual less room to vary.
    room = (1 - np.sum(within[:, 2:] ** 2, axis=1) / due).clip(0.1)
    new = ~np.isin([first, last], [0, *cuts, cells])
    beside = ~new.all(axis=0) & (len(cuts) > given)
    allowed = np.where(beside, _BESIDE_A_STEP, share * _ANYWHERE * (last - first) / cells)
    margin = (log_ndtr(-np.sqrt(deviance.clip(0) / room)) - np.log(allowed)) * new.any(axis=0)
    worst = margin.argmin()
    return [*np.array([first[worst], last[worst]])[new[:, worst]]] if margin[worst] < 0 else []


def find_steps(
    follow_up: FollowUp,
    origin: float,
    smooth: Callable[[np.ndarray], np.ndarray],
    penalty: np.ndarray,
    given: list[float],
    most: int,
    share: float,
) -> list[float]:
    """Add to the `given` steps, up to the `most`, for the hazard of any event in a follow-up.

    `smooth` gives the curve's basis at some times, and `penalty` the precision of its coefficients.
    A stratum gets its `share` of the chance of a false alarm.
    """
    ended, end = follow_up.exit[follow_up.cause >= 0], follow_up.exit.max()
    grid = np.unique(np.r_[origin, ended, np.fmin(given, end), end])
    events = np.bincount(np.searchsorted(grid, ended) - 1, minlength=len(grid) - 1)
    time, basis = _time_at_risk(follow_up, grid), smooth((grid[1:] + grid[:-1]) / 2)
    cuts = np.searchsorted(grid, np.fmin(given, end)).tolist()

    def regress() -> _Regression:
        later = np.arange(len(events))[:, None] >= cuts
        return _regress(np.c_[basis, later], penalty, events, time)

    fit = regress()
    while len(cuts) < 2 * most and (more := _unexplained(fit, events, cuts, len(given), share)):
        cuts += more
        fit = regress()
    while len(cuts) > len(given):
        z = np.abs(fit.beta / np.sqrt(np.diag(fit.covariance)))[len(penalty) + len(given) :]
        if z.min() > 1.5 and len(cuts) <= most:
            break
        del cuts[len(given) + z.argmin()]
        fit = regress()
    found = np.array(cuts[len(given) :], int)
    # After a lull, a rise shows itself at its first event, but began about one gap earlier.
    gap = (grid[np.fmin(found + 5, len(events))] - grid[found]) / np.fmin(5, len(events) - found)
    lull = (fit.beta[len(penalty) + len(given) :] > 0) & (np.diff(grid)[found - 1] > 2 * gap)
    return sorted(given + (grid[found] - gap * lull).tolist())

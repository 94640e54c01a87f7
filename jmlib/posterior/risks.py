"""Survival and cumulative incidence from hazards integrated over consecutive intervals."""

import numpy as np

from jmlib.data.cohort import Times
from jmlib.model.quadrature import count_within


def subdivided(
    start: np.ndarray, times: np.ndarray, parts: int, jumps: Times
) -> tuple[np.ndarray, np.ndarray]:
    """Cut each subject's future at their times, at their jumps, and into so many parts.

    The parts are shorter early on, where a sick subject's survival is spent. Returns each
    subject's edges, and the interval that ends at each of their times.
    """
    last = times.max(axis=1)
    grid = start[:, None] + (last - start)[:, None] * (np.arange(1, parts) / parts) ** 1.5
    ahead = (jumps.time > start[jumps.subject]) & (jumps.time < last[jumps.subject])
    subject, time = np.unique(np.c_[jumps][ahead], axis=0).T
    counts = np.bincount(subject.astype(int), minlength=len(start))
    more = np.repeat(last[:, None], counts.max(), axis=1)
    more[subject.astype(int), count_within(counts)] = time
    ends = np.c_[times, grid, more]
    order = np.argsort(ends, axis=1, kind="stable")
    return np.c_[start, np.sort(ends, axis=1)], np.argsort(order, axis=1)[:, : times.shape[1]]


def survival(hazards: np.ndarray) -> np.ndarray:
    """Return survival to the end of each interval, from hazards by interval and cause."""
    total = hazards.sum(axis=1)
    for k in range(1, len(total)):  # several times faster than cumsum along a first axis
        total[k] += total[k - 1]
    return np.exp(np.negative(total, out=total), out=total)


def incidence(hazards: np.ndarray) -> np.ndarray:
    """Return each cause's cumulative incidence to the end of each interval.

    Each interval's fall in survival is shared among the causes as their hazards in it are, so
    that incidences and survival sum to 1.
    """
    fall = -np.diff(survival(hazards), axis=0, prepend=1)
    shares = hazards * (fall / (hazards.sum(axis=1) + 1e-300))[:, None]
    for k in range(1, len(shares)):
        shares[k] += shares[k - 1]
    return shares

"""Residuals that are white noise plus a stationary process with correlation exp(−gap / range).

Rows are in order of subject and time, along the last axis.
"""

import numpy as np

from jmlib.model.quadrature import count_within


def gaps(subject: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the time since each subject's previous row, or 0."""
    return np.abs(np.diff(time, prepend=time[:1])) * (np.diff(subject, prepend=-1) == 0)


def _later_rows(subject: np.ndarray) -> list[np.ndarray]:
    """List everyone's second rows, then their third, and so on."""
    rank = count_within(np.bincount(subject))
    return np.split(np.argsort(rank, kind="stable"), np.bincount(rank).cumsum()[:-1])[1:]


def standard_process(
    subject: np.ndarray, time: np.ndarray, reach: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Turn independent standard normals into the process, with SD 1."""
    rho, process = np.exp(-gaps(subject, time) / reach), noise.copy()
    for rows in _later_rows(subject):
        process[rows] = rho[rows] * process[rows - 1] + np.sqrt(1 - rho[rows] ** 2) * noise[rows]
    return process


def forecast(
    subject: np.ndarray,
    time: np.ndarray,
    residuals: np.ndarray,
    white: np.ndarray,
    sd: np.ndarray,
    reach: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the process's mean and variance at each row, given the subject's earlier rows.

    This is a Kalman filter. A row whose `white` variance is infinite was not observed.
    """
    rho, mean = np.exp(-gaps(subject, time) / reach), np.zeros_like(residuals)
    variance = np.zeros_like(white) + sd**2
    for rows in _later_rows(subject):
        m, p, r = mean[..., rows - 1], variance[..., rows - 1], rho[..., rows]
        gain = p / (p + white[..., rows - 1])
        mean[..., rows] = r * (m + gain * (residuals[..., rows - 1] - m))
        variance[..., rows] = sd**2 + r**2 * (p * (1 - gain) - sd**2)
    return mean, variance


def at_times(
    times: np.ndarray,
    seen: np.ndarray,
    residuals: np.ndarray,
    white: np.ndarray,
    sd: np.ndarray,
    reach: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return one subject's process at any times, given all their residuals at the times `seen`."""
    pooled, spare = np.r_[seen, times], [*[(0, 0)] * (residuals.ndim - 1), (0, len(times))]
    residuals, white = np.pad(residuals, spare), np.pad(white, spare, constant_values=np.inf)
    precision, pull = -1 / sd**2, np.zeros(1)
    order = np.argsort(pooled, kind="stable")
    for rows in (order, order[::-1]):  # the earlier and the later readings speak independently
        given = 0 * rows, pooled[rows], residuals[..., rows], white[..., rows], sd, reach
        mean, variance = (x[..., np.argsort(rows)[len(seen) :]] for x in forecast(*given))
        precision, pull = precision + 1 / variance, pull + mean / variance
    return pull / precision, 1 / precision

"""A quick fit of one marker alone, which says how much subjects differ, and in what."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, polygamma


class Rough(NamedTuple):
    """A linear mixed model's estimates.

    `information` is each coefficient's precision given the others, and `root` that of the effects'
    covariance. Each subject's residuals have `freedom` degrees of freedom, and their readings fix
    a shift of them all with the `level_precision`. Subjects without readings are left out.
    """

    beta: np.ndarray
    information: np.ndarray
    root: np.ndarray
    sigma: float
    residuals: np.ndarray
    freedom: np.ndarray
    level_precision: np.ndarray


def mixed_model(
    subject: np.ndarray, x: np.ndarray, z: np.ndarray, y: np.ndarray, least: float = 0
) -> Rough:
    """Maximise the likelihood by fixed-point steps, leaning away from a variance of zero.

    A spread that the readings cannot show comes out as about the least that they could. The
    residual SD is kept above the `least`.
    """
    (x, x_scale), (z, z_scale), q = np.linalg.qr(x), np.linalg.qr(z), z.shape[1]
    beta = x.T @ y
    y, subject = y - x @ beta, np.unique(subject, return_inverse=True)[1]
    owner = sparse.csr_array((np.ones(len(y)), (subject, np.arange(len(y)))))
    sums = np.stack([owner @ (column[:, None] * np.c_[z, x, y]) for column in z.T], axis=1)
    sigma = max(y.std(), 1e-9 * np.abs(beta).max(initial=1)) / 2
    sigma = max(sigma, least)
    root, least = np.eye(q) * sigma * (len(y) / q) ** 0.5, max(1e-6 * sigma, least)
    for _ in range(40):
        # The effects are root @ b, where b is standard normal and has this posterior covariance.
        seen = root.T @ sums / sigma
        unsure = np.linalg.inv(np.eye(q) + seen[..., :q] @ root / sigma)
        pulled = unsure @ seen[..., q:]
        taken = np.tensordot(seen[..., q:-1], pulled, ((0, 1), (0, 1)))
        precision = np.eye(len(beta)) - taken[:, :-1]
        shift = np.linalg.lstsq(precision, -taken[:, -1])[0]
        b = pulled @ np.r_[-shift, 1] / sigma
        residuals = y - x @ shift - np.vecdot(z, (b @ root.T)[subject])
        freedom = np.bincount(subject) - q + np.trace(unsure, axis1=1, axis2=2)
        values, vectors = np.linalg.eigh((len(b) + 0.5) * np.eye(q) - unsure.sum(axis=0))
        growth = vectors / np.sqrt(values) @ vectors.T @ np.linalg.cholesky(b.T @ b + np.eye(q))
        before, sigma = sigma, max(np.sqrt(residuals @ residuals / freedom.sum()), least)
        root = root @ growth
        if max(np.abs(growth - np.eye(q)).max(), abs(sigma / before - 1)) < 5e-3:
            break
    information = np.diag(x_scale.T @ precision @ x_scale) / before**2
    along = owner @ z @ root / sigma
    inner = np.eye(q) + root.T @ sums[..., :q] @ root / sigma**2
    level = np.bincount(subject) - np.vecdot(
        along, np.linalg.solve(inner, along[..., None])[..., 0]
    )
    level = level.clip(0) / sigma**2
    beta, root = np.linalg.solve(x_scale, beta + shift), np.linalg.solve(z_scale, root)
    return Rough(beta, information, root, sigma, residuals, freedom, level)


def log_variance_sd(squares: np.ndarray, freedom: np.ndarray) -> float:
    """Estimate how much subjects' log variances differ, from their sums of squared residuals."""
    half = freedom[kept := (freedom > 0.5) & (squares > 0)] / 2
    if len(half) < 2:
        return 0.4
    logs, weights = np.log(squares[kept]) - digamma(half), 1 / polygamma(1, half)
    excess = weights @ (logs - np.average(logs, weights=weights)) ** 2 - len(logs)
    return min(max(excess / weights.sum(), np.sqrt(2 / (weights @ weights))) ** 0.5, 3)

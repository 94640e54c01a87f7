"""Independent draws from the priors."""

import math
from typing import Any

import numpy as np

from jmlib.kernel import priors
from jmlib.kernel.jobs import Draws
from jmlib.model.specification import Specification


def _distribution(family: int, a: float, b: float, c: float, lower: float, upper: float) -> Any:
    """Return a row of the kernel's priors as SciPy's distribution, before it is bounded."""
    from scipy import stats

    if family == priors.FLAT and not math.isfinite(upper - lower):
        raise ValueError("A flat prior cannot be drawn from. Give that parameter a proper one.")
    return {
        priors.FLAT: lambda: stats.uniform(lower, upper - lower),
        priors.NORMAL: lambda: stats.norm(a, b),
        priors.STUDENT: lambda: stats.t(c, a, b),
        priors.LAPLACE: lambda: stats.laplace(a, b),
        priors.GAMMA: lambda: stats.gengamma((a + 1) / c, c, scale=b ** (-1 / c)),
        priors.LOGNORMAL: lambda: stats.lognorm(b, scale=math.exp(a)),
        priors.BETA: lambda: stats.beta(a + 1, b + 1, c, 1 - c),
    }[family]()


def _try(
    spec: Specification, k: priors.Coordinates, n: int, generator: np.random.Generator
) -> np.ndarray:
    s, rule = np.zeros((n, len(k.links))), np.eye(len(k.links))
    mixing = np.zeros((k.parameters, len(k.links)))
    np.add.at(mixing, (k.target, k.source), k.weight)
    for j, (kind, family, other) in enumerate(k.links):
        if kind == priors.PENALISED:
            s[:, j] = s[:, other] * generator.standard_normal(n)
            continue
        distribution = _distribution(family, *k.priors[j])
        low, high = distribution.cdf(k.priors[j, 3:])
        s[:, j] = distribution.ppf(generator.uniform(low, high, n))
        if other >= 0:  # what was drawn is the parameter, so solve for the coordinate
            rule[j] = mixing[other]
    s, (bound, scale, _) = np.linalg.solve(rule, s.T).T, k.moves.T
    # Thresholds whose priors the user gave may have come out of order.
    solved = (k.links[:, 0] == priors.ONE_SIDED) & (k.links[:, 2] >= 0)
    s = s[np.all(((s - bound) * scale)[:, solved] > 0, axis=1)]
    entries = np.where(k.covariance >= 0, s[:, k.covariance], 0)
    partial = np.tril(entries, -1) + np.eye(len(k.covariance))
    left = np.cumprod(np.sqrt(1 - partial[..., :-1] ** 2), axis=2)
    root = entries.diagonal(0, 1, 2)[..., None] * partial * np.insert(left, 0, 1, axis=2)
    return spec.report(Draws(s @ mixing.T, root))


def sample_prior(
    spec: Specification, k: priors.Coordinates, n: int, generator: np.random.Generator
) -> np.ndarray:
    """Return parameters by draw."""
    for factor in (1, 30, 1000):
        if len(theta := _try(spec, k, min(n * factor, max(n, 500_000)), generator)) >= n:
            return theta[:n]
    raise ValueError("The thresholds' priors seldom put them in order. Set their means apart.")

"""A prior of every family, beside SciPy's distribution with the meaning that PyMC gives it."""

import numpy as np
from bambi import Prior
from scipy import stats

FAMILIES = {
    "Normal": (Prior("Normal", mu=0.4, sigma=1.5), stats.norm(0.4, 1.5)),
    "HalfNormal": (Prior("HalfNormal", sigma=2), stats.halfnorm(0, 2)),
    "TruncatedNormal": (
        Prior("TruncatedNormal", mu=1, sigma=2, lower=-1, upper=4),
        stats.truncnorm(-1, 1.5, 1, 2),
    ),
    "TruncatedNormal above": (
        Prior("TruncatedNormal", mu=1, sigma=2, upper=3),
        stats.truncnorm(-np.inf, 1, 1, 2),
    ),
    "StudentT": (Prior("StudentT", nu=4, mu=-0.5, sigma=2), stats.t(4, -0.5, 2)),
    # Truncation at 0 changes only the constant of a density.
    "HalfStudentT": (Prior("HalfStudentT", nu=5, sigma=2), stats.t(5, 0, 2)),
    "Cauchy": (Prior("Cauchy", alpha=-0.3, beta=2), stats.cauchy(-0.3, 2)),
    "HalfCauchy": (Prior("HalfCauchy", beta=2), stats.halfcauchy(0, 2)),
    "Laplace": (Prior("Laplace", mu=0.2, b=0.7), stats.laplace(0.2, 0.7)),
    "Exponential": (Prior("Exponential", lam=2), stats.expon(0, 0.5)),
    "Gamma": (Prior("Gamma", alpha=3, beta=2), stats.gamma(3, 0, 0.5)),
    "Gamma by moments": (Prior("Gamma", mu=2, sigma=0.5), stats.gamma(16, 0, 0.125)),
    "InverseGamma": (Prior("InverseGamma", alpha=4, beta=3), stats.invgamma(4, 0, 3)),
    "Weibull": (Prior("Weibull", alpha=1.7, beta=2), stats.weibull_min(1.7, 0, 2)),
    "LogNormal": (Prior("LogNormal", mu=-0.3, sigma=0.6), stats.lognorm(0.6, 0, np.exp(-0.3))),
    "Beta": (Prior("Beta", alpha=2, beta=3.5), stats.beta(2, 3.5)),
    "Uniform": (Prior("Uniform", lower=-2, upper=3), stats.uniform(-2, 5)),
    "Flat": (Prior("Flat"), stats.uniform(-1e6, 2e6)),
    "HalfFlat": (Prior("HalfFlat"), stats.uniform(0, 1e6)),
}

"""Priors as plain data, and the coordinates that they are put on."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jmlib.errors import suggest
from jmlib.kernel.priors import BETA, FLAT, GAMMA, LAPLACE, LOGNORMAL, NORMAL, STUDENT
from jmlib.model.parameters import Key

CORRELATIONS: Key = ("random effects", "cor")


class Density(NamedTuple):
    """A prior as the kernel computes it."""

    family: int
    a: float = 0
    b: float = 1
    c: float = 0
    lower: float = -math.inf
    upper: float = math.inf


def _gamma(alpha: float = 0, beta: float = 0, mu: float = 0, sigma: float = 0) -> Density:
    if not (bool(alpha) == bool(beta) != bool(mu) == bool(sigma)):
        raise TypeError("give alpha and beta, or mu and sigma")
    return Density(GAMMA, (alpha or (mu / sigma) ** 2) - 1, beta or mu / sigma**2, 1, lower=0)


_FAMILIES: dict[str, Callable[..., Density]] = {
    "Normal": lambda mu=0, sigma=1: Density(NORMAL, mu, sigma),
    "HalfNormal": lambda sigma=1: Density(NORMAL, 0, sigma, lower=0),
    "TruncatedNormal": lambda mu=0, sigma=1, lower=-math.inf, upper=math.inf: Density(
        NORMAL, mu, sigma, 0, lower, upper
    ),
    "StudentT": lambda nu, mu=0, sigma=1: Density(STUDENT, mu, sigma, nu),
    "HalfStudentT": lambda nu, sigma=1: Density(STUDENT, 0, sigma, nu, lower=0),
    "Cauchy": lambda alpha, beta: Density(STUDENT, alpha, beta, 1),
    "HalfCauchy": lambda beta: Density(STUDENT, 0, beta, 1, lower=0),
    "Laplace": lambda mu, b: Density(LAPLACE, mu, b),
    "Exponential": lambda lam: Density(GAMMA, 0, lam, 1, lower=0),
    "Gamma": _gamma,
    "InverseGamma": lambda alpha, beta: Density(GAMMA, -alpha - 1, beta, -1, lower=0),
    "Weibull": lambda alpha, beta: Density(GAMMA, alpha - 1, beta**-alpha, alpha, lower=0),
    "LogNormal": lambda mu=0, sigma=1: Density(LOGNORMAL, mu, sigma, lower=0),
    "Beta": lambda alpha, beta: Density(BETA, alpha - 1, beta - 1, 0, lower=0, upper=1),
    "Uniform": lambda lower=0, upper=1: Density(FLAT, lower=lower, upper=upper),
    "Flat": lambda: Density(FLAT),
    "HalfFlat": lambda: Density(FLAT, lower=0),
    # The density of the last partial correlation; each earlier column adds a half to a and b.
    "LKJ": lambda eta=1, n=None: Density(BETA, eta - 1, eta - 1, -1, lower=-1, upper=1),
}
_SIGNED = {"Cauchy": {"alpha"}, "Gamma": set()}
"""The arguments that need not be positive, where they are not mu, lower and upper."""


@dataclass(frozen=True)
class Prior:
    """A distribution, named and parametrised as in PyMC."""

    name: str
    args: dict[str, float]

    @staticmethod
    def given(key: Key, prior: Any) -> "Prior":
        """Check a user's ``bambi.Prior``."""
        if not (hasattr(prior, "name") and hasattr(prior, "args")) or getattr(prior, "dist", None):
            raise TypeError(
                f'The prior for {key} must be like bambi.Prior("Normal", mu=0, sigma=1).'
            )
        name = "LKJ" if str(prior.name).startswith("LKJ") else prior.name
        if name not in _FAMILIES:
            raise ValueError(f"The prior {name!r} is not supported. {suggest(name, _FAMILIES)}")
        if (name == "LKJ") != (key == CORRELATIONS):
            raise ValueError(f'Correlations, and only they, take Prior("LKJ", eta=...): see {key}.')
        try:
            checked = Prior(name, {arg: float(value) for arg, value in prior.args.items()})
            signed = _SIGNED.get(name, {"mu", "lower", "upper"})
            proper = all(v > 0 or (k in signed and v <= 0) for k, v in checked.args.items())
            proper &= all(
                math.isfinite(v) or k in ("lower", "upper") for k, v in checked.args.items()
            )
            if not (proper and checked.density.lower < checked.density.upper):
                raise TypeError("an argument is out of its range")
        except TypeError as error:
            usage = f"{name}{inspect.signature(_FAMILIES[name])}"
            raise ValueError(
                f"The prior for {key} must be {usage}, with numbers: {error}."
            ) from None
        return checked

    @property
    def density(self) -> Density:
        """Its family, arguments and support."""
        return _FAMILIES[self.name](**self.args)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v:.4g}' for k, v in self.args.items())})"


def normal(mu: float, sigma: float) -> Prior:
    """Return a normal prior."""
    return Prior("Normal", {"mu": float(mu), "sigma": float(sigma)})


def half_normal(sigma: float) -> Prior:
    """Return a half-normal prior."""
    return Prior("HalfNormal", {"sigma": float(sigma)})


@dataclass
class Coordinate:
    """One number that is sampled.

    It starts at `start`, moves in steps of about `scale`, and adds to the parameters that it
    `feeds`. One that names a `smoothing` scale τ is N(0, τ²), and the data give it about the
    precision `scale`. A `reported` prior is on the parameter, even if others feed that too.
    A `local` one is among many that are nearly independent, so it need not be turned with the rest.
    A `logged` one may range over orders of magnitude above its bound.
    """

    key: Key
    prior: Prior
    start: float
    scale: float
    feeds: dict[Key, float] = field(default_factory=dict)
    lower: float = -math.inf
    upper: float = math.inf
    smoothing: Key | None = None
    reported: bool = False
    local: bool = False
    logged: bool = False


def positive(key: Key, prior: Prior, start: float) -> Coordinate:
    """Return the coordinate of a parameter that is above 0."""
    return Coordinate(key, prior, start, start, {key: 1}, lower=0)

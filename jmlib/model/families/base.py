"""What a family provides, and the links."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from jmlib.model.columns import Linear
from jmlib.model.parameters import Key

TINY = 1e-12


class Link(NamedTuple):
    """From a mean to the linear predictor, and back."""

    to: Callable[[Any], Any]
    back: Callable[[Any], Any]


LINKS = {
    "identity": Link(np.positive, np.positive),
    "log": Link(np.log, lambda eta: np.exp(np.fmin(eta, 40))),
    "logit": Link(special.logit, special.expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(lambda p: np.log(-np.log1p(-p)), lambda x: -np.expm1(-np.exp(np.fmin(x, 40)))),
}


class Given(NamedTuple):
    """What fixes some readings' distribution: η with its offset, the log variance, and the rest."""

    eta: np.ndarray
    v: np.ndarray
    shapes: list[np.ndarray]
    trials: np.ndarray


class Term(NamedTuple):
    """One of the kernel's densities, for the readings whose `weight` is not 0."""

    code: int
    eta: Linear
    weight: Any = 1
    y: Any = 0


class Family:
    """A distribution of readings. Each reading has a standard normal score, and each score one.

    `shapes` names its own parameters. `continuous` ones have a density, and the others a mass.
    """

    links: ClassVar[tuple[str, ...]]
    possible: ClassVar[str] = "numbers"
    continuous: ClassVar[bool] = True
    shapes: tuple[str, ...] = ()

    def __init__(self, link: str, frozen: dict[str, Any]) -> None:
        self.link_name, self.frozen = link, frozen

    @property
    def link(self) -> Link:
        """Its link function."""
        return LINKS[self.link_name]

    def allows(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Say which readings are `possible`."""
        return np.isfinite(y)

    def terms(
        self, y: np.ndarray, eta: Linear, trials: np.ndarray, keys: list[Key]
    ) -> Iterator[Term]:
        """Yield what adds up to the log-likelihood, but for its `constant`."""
        raise NotImplementedError

    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Return the part of each log-likelihood that depends on no parameter."""
        return np.zeros(len(y))

    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        """Return it as one of SciPy's `stats`."""
        raise NotImplementedError

    def _frozen(self, given: Given) -> Any:
        from scipy import stats

        return self.distribution(stats, self.mean(given), given)

    def mean(self, given: Given) -> np.ndarray:
        """Return the expected reading."""
        return self.link.back(given.eta).clip(TINY) * given.trials

    def sd(self, given: Given) -> np.ndarray:
        """Return a reading's SD."""
        return self._frozen(given).std()

    def quantile(self, score: np.ndarray, given: Given) -> np.ndarray:
        """Return the reading that has this score."""
        return self._frozen(given).ppf(special.ndtr(score))

    def cdf(self, y: np.ndarray, given: Given) -> np.ndarray:
        """Return the chance of a reading up to y."""
        return self._frozen(given).cdf(y)

    def score(
        self, y: np.ndarray, given: Given, side: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        """Reverse `quantile`. A count, grade or censored reading has many scores: choose one."""
        upper = self.cdf(y, given)
        lower = upper if self.continuous else self.cdf(y - 0.5, given)
        lower, upper = np.where(side < 0, 0, lower), np.where(side > 0, 1, upper)
        return special.ndtri((lower + (upper - lower) * uniform).clip(1e-16, 1 - 1e-16))

    def start(self, y: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """Guess each reading's η, and the shapes."""
        return self.link.to(y if self.continuous else y + 0.5), [10.0] * len(self.shapes)

    def working(
        self, y: np.ndarray, given: Given, side: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return normal readings of η that say about what these do, and their weights."""
        lower, upper = (self.mean(given._replace(eta=given.eta + h)) for h in (-1e-4, 1e-4))
        rise, variance = (upper - lower) / 2e-4, np.fmax(self.sd(given) ** 2, 1e-3 * TINY)
        step = (y - self.mean(given)) / np.fmax(rise, TINY)
        return given.eta + step.clip(-30, 30), np.fmax(rise**2 / variance, TINY)

"""The families of counts and grades."""

from collections.abc import Iterator
from typing import Any, override

import numpy as np
from scipy import special

from jmlib.kernel import families as codes
from jmlib.model.columns import Linear, coefficient_of
from jmlib.model.families.base import TINY, Family, Given, Term
from jmlib.model.parameters import Key


class Binomial(Family):
    """Successes in so many trials."""

    links = ("logit", "probit", "cloglog")
    possible, continuous = "whole numbers from 0 to the number of trials", False

    @override
    def allows(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return (y % 1 == 0) & (trials % 1 == 0) & (y >= 0) & (y <= trials)

    @override
    def terms(
        self, y: np.ndarray, eta: Linear, trials: np.ndarray, keys: list[Key]
    ) -> Iterator[Term]:
        if self.link_name == "cloglog":
            yield from (Term(codes.CLOGLOG, eta, y), Term(codes.POISSON, eta, trials - y))
            return
        code = codes.LOGISTIC if self.link_name == "logit" else codes.NORMAL_TAIL
        yield Term(code, eta.affine(np.where(y > 0, 1, -1)), np.where(y > 0, y, trials))
        yield Term(code, eta.affine(-1), (trials - y) * (y > 0))

    @override
    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)

    @override
    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        return stats.binom(given.trials, self.link.back(given.eta))

    @override
    def start(self, y: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, list[float]]:
        return self.link.to((y + 0.5) / (trials + 1)), []


class Bernoulli(Binomial):
    """Yes or no."""

    possible = '0 or 1, or False or True. A comparison may stand for them, as in x == "yes"'


class Poisson(Family):
    """Counts."""

    links = ("log",)
    possible, continuous, code = "whole numbers from 0 up", False, codes.POISSON

    @override
    def allows(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return (y % 1 == 0) & (y >= 0)

    @override
    def terms(
        self, y: np.ndarray, eta: Linear, trials: np.ndarray, keys: list[Key]
    ) -> Iterator[Term]:
        yield Term(self.code, eta, y=y)

    @override
    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return -special.gammaln(y + 1)

    @override
    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        return stats.poisson(mean.clip(max=1e9))


class NegativeBinomial(Poisson):
    """Counts whose variance is μ + μ² / alpha."""

    shapes, code = ("alpha",), codes.NEGATIVE_BINOMIAL

    @override
    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        return stats.nbinom(alpha := given.shapes[0], alpha / (alpha + mean.clip(max=1e9)))


class Cumulative(Family):
    """Ordered grades, with P(y ≤ the k-th) = expit(threshold[k] − η)."""

    links = ("logit",)
    possible, continuous = "whole numbers, and grades that the model has seen", False

    @property
    def grades(self) -> np.ndarray:
        """The values that readings take, in order."""
        return np.array(self.frozen["grades"])

    @property
    def shapes(self) -> tuple[str, ...]:  # type: ignore[override]
        """A threshold between each grade and the next."""
        return tuple(f"threshold[{k}]" for k in range(len(self.grades) - 1))

    @override
    def allows(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return (y % 1 == 0) & np.isin(y, self.grades)

    @override
    def terms(
        self, y: np.ndarray, eta: Linear, trials: np.ndarray, keys: list[Key]
    ) -> Iterator[Term]:
        """Use expit(a) − expit(b) = expit(a) expit(−b) (1 − exp(b − a))."""
        own, cuts = 1.0 * (y[:, None] == self.grades), [coefficient_of(key) for key in keys]
        above, below = own[:, :-1], own[:, 1:]
        yield Term(codes.LOGISTIC, Linear.sum(Linear(cuts, above), eta.affine(-1)), above.sum(1))
        yield Term(codes.LOGISTIC, Linear.sum(Linear(cuts, -below), eta), below.sum(1))
        yield Term(codes.GAP, Linear(cuts, above - below), own[:, 1:-1].sum(1))

    def _beyond(self, given: Given) -> list[np.ndarray]:
        return [special.expit(given.eta - threshold) for threshold in given.shapes]

    def _expected(self, values: np.ndarray, given: Given) -> np.ndarray:
        return values[0] + sum(map(np.multiply, np.diff(values), self._beyond(given)))

    @override
    def mean(self, given: Given) -> np.ndarray:
        return self._expected(self.grades, given)

    @override
    def sd(self, given: Given) -> np.ndarray:
        return np.sqrt((self._expected(self.grades**2, given) - self.mean(given) ** 2).clip(0))

    @override
    def quantile(self, score: np.ndarray, given: Given) -> np.ndarray:
        return self.grades[sum(special.ndtr(-score) < chance for chance in self._beyond(given))]

    @override
    def cdf(self, y: np.ndarray, given: Given) -> np.ndarray:
        place, beyond = np.searchsorted(self.grades, y, "right"), self._beyond(given)
        return (place > 0) - sum((place == k + 1) * chance for k, chance in enumerate(beyond))

    @override
    def start(self, y: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, list[float]]:
        shares = np.r_[0, np.cumsum(self.frozen["grade shares"])]
        middles = special.logit((shares[1:] + shares[:-1]) / 2)
        return middles[np.searchsorted(self.grades, y)], special.logit(shares[1:-1]).tolist()

    @override
    def working(
        self, y: np.ndarray, given: Given, side: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        upper, lower = self.cdf(y, given), self.cdf(y - 0.5, given)
        weight = np.fmax(upper * (1 - upper) + lower * (1 - lower), TINY)
        return given.eta + ((upper + lower - 1) / weight).clip(-30, 30), weight

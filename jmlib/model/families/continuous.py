"""The families of readings that have a density."""

import math
from collections.abc import Iterator
from typing import Any, override

import numpy as np
from scipy import special

from jmlib.kernel import families as codes
from jmlib.model.columns import Linear
from jmlib.model.families.base import TINY, Family, Given, Term
from jmlib.model.parameters import Key


class Gaussian(Family):
    """Normal errors, whose log variance has a model of its own. Weights multiply the precision."""

    links = ("identity",)
    density, tail = codes.NORMAL, codes.NORMAL_TAIL

    @override
    def mean(self, given: Given) -> np.ndarray:
        return given.eta

    @override
    def sd(self, given: Given) -> np.ndarray:
        return np.exp(given.v / 2)

    @override
    def quantile(self, score: np.ndarray, given: Given) -> np.ndarray:
        return given.eta + self.sd(given) * score

    @override
    def score(
        self, y: np.ndarray, given: Given, side: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        z = (y - given.eta) / self.sd(given)
        beyond = special.ndtri_exp(special.log_ndtr(-side * z) + np.log(uniform))
        return np.where(side, -side * beyond, z)

    @override
    def working(
        self, y: np.ndarray, given: Given, side: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        z = (side * (given.eta - y) / self.sd(given)).clip(-30, 6)
        slope = math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))
        beyond = given.eta + side * self.sd(given) / (slope + z)
        return np.where(side, beyond, y), np.where(side, slope * (slope + z), 1)


class Student(Gaussian):
    """Student errors, for which `sd` is the scale."""

    shapes = ("nu",)
    density, tail = codes.STUDENT, codes.STUDENT_TAIL
    score = Family.score

    @override
    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        return stats.t(given.shapes[0], mean, self.sd(given))

    @override
    def quantile(self, score: np.ndarray, given: Given) -> np.ndarray:
        return given.eta + self.sd(given) * special.stdtrit(given.shapes[0], special.ndtr(score))

    @override
    def start(self, y: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """Pull gross outliers in, lest a trajectory start by passing through one, and stay."""
        return super().start(y.clip(*self.frozen["bulk"]), trials)

    @override
    def working(
        self, y: np.ndarray, given: Given, side: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Use the weights of EM, since an outlier's own curvature is negative."""
        (nu,), (pseudo, weight) = given.shapes, super().working(y, given, side)
        z = np.where(side * (given.eta - y) > 0, 0, (y - given.eta) / self.sd(given))
        return pseudo, weight * (nu + 1) / (nu + z**2)


class Gamma(Family):
    """Positive amounts whose variance is μ² / alpha."""

    links = ("log",)
    possible, shapes = "above 0. Zeros need a second marker, for whether there is any", ("alpha",)

    @override
    def allows(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return y > 0

    @override
    def terms(
        self, y: np.ndarray, eta: Linear, trials: np.ndarray, keys: list[Key]
    ) -> Iterator[Term]:
        yield Term(codes.GAMMA, eta.affine(-1, np.log(y)))

    @override
    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return -np.log(y)

    @override
    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        return stats.gamma(given.shapes[0], scale=mean / given.shapes[0])

    @override
    def quantile(self, score: np.ndarray, given: Given) -> np.ndarray:
        return super().quantile(score, given).clip(1e-300)


class Beta(Family):
    """Proportions whose variance is μ (1 − μ) / (1 + kappa)."""

    links = ("logit",)
    possible, shapes = "between 0 and 1, and at neither", ("kappa",)

    @override
    def allows(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return (y > 0) & (y < 1)

    @override
    def terms(
        self, y: np.ndarray, eta: Linear, trials: np.ndarray, keys: list[Key]
    ) -> Iterator[Term]:
        yield Term(codes.BETA, eta, y=special.logit(y))

    @override
    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return -np.log(y * (1 - y))

    @override
    def distribution(self, stats: Any, mean: np.ndarray, given: Given) -> Any:
        return stats.beta(given.shapes[0] * mean, given.shapes[0] * (1 - mean).clip(TINY))

    @override
    def quantile(self, score: np.ndarray, given: Given) -> np.ndarray:
        return super().quantile(score, given).clip(1e-300, 1 - 1e-16)

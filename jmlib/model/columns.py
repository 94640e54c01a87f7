"""The language in which every part of a model states its design."""

from collections.abc import Collection
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from jmlib.data.cohort import Cohort, Points
from jmlib.kernel.coefficients import GRID
from jmlib.model.parameters import Key


class Groups(Protocol):
    """Puts subjects in groups."""

    @property
    def parameters(self) -> Collection[Key]:
        """A parameter for each group, which are neighbours in ``summary()``."""

    def codes(self, cohort: Cohort) -> np.ndarray:
        """Return each subject's group."""


class Source(NamedTuple):
    """A parameter or its logarithm. With a `group`, it is the one of the subject's own group."""

    key: Key
    logged: bool = False
    group: Groups | None = None


class Gate(NamedTuple):
    """One of the cubic B-splines over the logarithm of a parameter, between its limits."""

    key: Key
    number: int
    low: float
    high: float

    def at(self, value: np.ndarray) -> np.ndarray:
        """Evaluate it at values of the parameter."""
        place = (GRID - 3) * np.log(value / self.low) / np.log(self.high / self.low)
        far, near = (np.fmax(reach - np.abs(place + 1 - self.number), 0) for reach in (2, 1))
        return (far**3 - 4 * near**3) / 6


class Coefficient(NamedTuple):
    """A product of up to two sources, a random effect, and one B-spline of an estimated scale."""

    sources: tuple[Source, ...] = ()
    effect: int | None = None
    gate: Gate | None = None

    def times(self, key: Key) -> "Coefficient":
        """Multiply by a parameter."""
        return self._replace(sources=(Source(key), *self.sources))


class Linear(NamedTuple):
    """A quantity at some points: a matrix, and the coefficient of each of its columns."""

    coefficients: list[Coefficient]
    matrix: np.ndarray

    @staticmethod
    def sum(*parts: "Linear") -> "Linear":
        """Add some up."""
        coefficients = [coefficient for part in parts for coefficient in part.coefficients]
        return Linear(coefficients, np.hstack([part.matrix for part in parts]))

    def take(self, rows: np.ndarray) -> "Linear":
        """Keep some points."""
        return Linear(self.coefficients, self.matrix[rows])

    def affine(self, factor: np.ndarray | float, shift: np.ndarray | float = 0) -> "Linear":
        """Multiply by a number at each point, and add another."""
        matrix = np.c_[(self.matrix.T * factor).T, np.broadcast_to(shift, len(self.matrix))]
        return Linear([*self.coefficients, Coefficient()], matrix)

    def split(self) -> tuple["Linear", "Linear"]:
        """Return its columns without a random effect, and those with one."""
        random = np.array([c.effect is not None for c in self.coefficients], bool)
        fixed, own = (
            Linear(list(compress(self.coefficients, kept)), self.matrix[:, kept])
            for kept in (~random, random)
        )
        return fixed, own

    def evaluate(
        self,
        points: Points | None,
        position: dict[Key, int],
        theta: np.ndarray,
        effects: np.ndarray,
    ) -> np.ndarray:
        """Evaluate it by draw and point, given each draw's `theta` and each point's `effects`.

        The points are the last axis but one of `effects`, and the last axis of the result.
        """
        weights = np.ones((*theta.shape[:-1], len(self.coefficients)))
        by_factor: dict[int | Source | None, list[int]] = {None: []}
        for j, (sources, effect, gate) in enumerate(self.coefficients):
            for key, logged, _ in (source for source in sources if not source.group):
                value = theta[..., position[key]]
                weights[..., j] *= np.log(value) if logged else value
            if gate:
                weights[..., j] *= gate.at(theta[..., position[gate.key]])
            by_factor.setdefault(next((s for s in sources if s.group), effect), []).append(j)
        total = 0.0
        for factor, own in by_factor.items():
            part = weights[..., own] @ self.matrix[:, own].T
            if isinstance(factor, Source) and factor.group and points is not None:
                codes = factor.group.codes(points.cohort)[points.subject]
                part *= theta[..., position[factor.key] + codes]
            elif isinstance(factor, int):
                part = part * effects[..., factor]
            total = total + part
        return np.asarray(total)


def coefficient_of(key: Key, logged: bool = False) -> Coefficient:
    """Return the coefficient that is one parameter."""
    return Coefficient((Source(key, logged),))

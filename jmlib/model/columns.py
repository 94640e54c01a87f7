"""The language in which every part of a model states its design."""

from typing import NamedTuple

import numpy as np

from jmlib.kernel.coefficients import GRID
from jmlib.model.parameters import Key


class Source(NamedTuple):
    """A parameter, or its logarithm."""

    key: Key
    logged: bool = False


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

    def evaluate(
        self, position: dict[Key, int], theta: np.ndarray, effects: np.ndarray
    ) -> np.ndarray:
        """Evaluate it by draw and point, given each draw's `theta` and each point's `effects`.

        The points are the last axis but one of `effects`, and the last axis of the result.
        """
        weights = np.ones((*theta.shape[:-1], len(self.coefficients)))
        for j, coefficient in enumerate(self.coefficients):
            for key, logged in coefficient.sources:
                value = theta[..., position[key]]
                weights[..., j] *= np.log(value) if logged else value
            if gate := coefficient.gate:
                weights[..., j] *= gate.at(theta[..., position[gate.key]])
        fixed = [c.effect is None for c in self.coefficients]
        total = weights[..., fixed] @ self.matrix[:, fixed].T
        for effect in sorted({c.effect for c in self.coefficients if c.effect is not None}):
            own = [c.effect == effect for c in self.coefficients]
            total = total + weights[..., own] @ self.matrix[:, own].T * effects[..., effect]
        return total


def coefficient_of(key: Key, logged: bool = False) -> Coefficient:
    """Return the coefficient that is one parameter."""
    return Coefficient((Source(key, logged),))

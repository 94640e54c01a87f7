"""The scale of a design's columns, from which their coefficients get their priors."""

import numpy as np

from jmlib.formula.design import Design
from jmlib.model.parameters import Key

WIDTH = 2.5


def centre(matrix: np.ndarray, terms: list[frozenset[object]]) -> tuple[np.ndarray, np.ndarray]:
    """Free each column of those whose factors are among its own; return them and the map."""
    centred, mixing = matrix.copy(), np.eye(len(terms))
    for j in sorted(range(len(terms)), key=lambda j: len(terms[j])):
        margins = [k for k, term in enumerate(terms) if term < terms[j] and centred[:, k].any()]
        if margins:
            sizes = np.abs(centred[:, margins]).max(axis=0)
            weights = np.linalg.lstsq(centred[:, margins] / sizes, matrix[:, j])[0] / sizes
            centred[:, j] -= centred[:, margins] @ weights
            mixing[:, j] -= mixing[:, margins] @ weights
    return centred, mixing


def factors_of(design: Design) -> list[frozenset[object]]:
    """List each column's factors."""
    return [frozenset(factor for factor, _ in column) for column in design.layout()]


def own_size(matrix: np.ndarray) -> np.ndarray:
    """Return the root mean square of each column, once it is freed of all the others."""
    sizes = np.sqrt(np.mean(matrix**2, axis=0))
    sizes[sizes == 0] = 1
    unit = matrix / sizes
    gram = unit.T @ unit / len(unit) + 1e-12 * np.eye(len(sizes))
    return sizes / np.sqrt(np.diag(np.linalg.inv(gram)).clip(max=1e10))


def nonzero(keys: list[Key], weights: np.ndarray) -> dict[Key, float]:
    """Pair keys with their weights, but for those of 0."""
    return {key: weight for key, weight in zip(keys, weights, strict=True) if weight}

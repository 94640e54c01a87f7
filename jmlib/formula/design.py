"""Terms become labelled columns, which can be rebuilt for any subjects at any times."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points, Times
from jmlib.errors import DataError
from jmlib.formula.evaluate import Evaluator, Factor, breaks
from jmlib.formula.syntax import Node, Term

MOST_COLUMNS = 300
MOST_CELLS = 500_000_000


def _check_size(columns: int, rows: int) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(f"A formula may give at most {MOST_COLUMNS} columns.")
    if columns * rows > MOST_CELLS:
        raise DataError(
            f"A design of {columns} columns at {rows:,} times is over the limit of "
            f"{MOST_CELLS:,} numbers. Use fewer terms, or fewer subjects at once."
        )


def _never(_: frozenset[Node]) -> bool:
    return False


class Design:
    """The design matrix of some terms.

    As in R, a factor drops its reference level in a term when the model also holds that term
    without the factor.

    Parameters
    ----------
    terms
        The terms.
    frozen
        Knots, levels and scalings. What is not there yet is learnt from the first points seen.
    implied
        Whether a term that is not among `terms` is in the model all the same.
    stand_ins
        Factors that count as 1 here, because their values are supplied elsewhere.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        frozen: dict[str, Any],
        implied: Callable[[frozenset[Node]], bool] = _never,
        stand_ins: Collection[Node] = (),
    ) -> None:
        # A factor may be spelled in several ways, as sex and `sex`. The first stands for all.
        factors: dict[Node, Node] = {}
        self.terms = [tuple(factors.setdefault(f, f) for f in term) for term in terms]
        self.frozen, self.implied = frozen, implied
        self.factors = [factor for factor in factors if factor not in stand_ins]

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.names))

    def __call__(self, points: Points) -> np.ndarray:
        """Return the matrix, with a row for each point."""
        evaluator = Evaluator(points, self.frozen)
        values, width = {}, 0
        for factor in self.factors:
            value = values[factor] = evaluator.term(factor)
            if not isinstance(value, Factor):
                parts: list[Any] = list(range(value.shape[1])) if value.ndim == 2 else []
            elif len(parts := value.levels) < 2:
                raise DataError(f"{factor.text} is constant: its one level is {parts[0]}.")
            self.frozen.setdefault(f"columns: {factor.text}", parts)
            _check_size(width := width + max(len(parts) - 1, 1), len(points))
        layout = self.layout()
        _check_size(len(layout), len(points))
        matrix = np.ones((len(layout), len(points)))
        for j, choices in enumerate(layout):
            for factor, index in choices:
                if isinstance(found := values.get(factor), Factor):
                    matrix[j] *= found.codes == index
                elif found is not None:
                    matrix[j] *= found if index is None else found[:, index]
        return matrix.T

    def parts(self, factor: Node) -> list[Any]:
        """List a factor's levels, or the numbers of its basis functions."""
        return self.frozen.get(f"columns: {factor.text}") or []

    def _is_grouped(self, factor: Node) -> bool:
        return any(isinstance(part, str) for part in self.parts(factor)[:1])

    def layout(self) -> list[list[tuple[Node, int | None]]]:
        """Return each column's factors, with the level or basis function taken from each."""
        present = {frozenset(term) for term in self.terms}
        layout: list[list[tuple[Node, int | None]]] = []
        for term in self.terms:
            columns: list[list[tuple[Node, int | None]]] = [[]]
            for factor in term:
                parts, rest = self.parts(factor), frozenset(term) - {factor}
                grouped = self._is_grouped(factor)
                skip = grouped and (rest in present or self.implied(rest))
                if grouped and not any(self._is_grouped(other) for other in rest):
                    present.add(rest)  # all its levels add up to the term without it
                indices = range(skip, len(parts)) or [None]
                columns = [[*column, (factor, index)] for column in columns for index in indices]
                _check_size(len(layout) + len(columns), 0)
            layout += columns
        return layout

    def spell(self, factor: Node, index: int | None) -> str:
        """Name one level or basis function of a factor."""
        return factor.label + ("" if index is None else f"[{self.parts(factor)[index]}]")

    @property
    def labels(self) -> list[str]:
        """Each column's name."""
        return [
            ":".join(self.spell(*choice) for choice in column) or "Intercept"
            for column in self.layout()
        ]

    @property
    def references(self) -> dict[str, str]:
        """Each factor's reference level."""
        return {f.label: self.parts(f)[0] for f in self.factors if self._is_grouped(f)}

    def breaks(self, cohort: Cohort, *, knots: bool = False) -> list[Times]:
        """Find where any column jumps or bends."""
        return [t for f in self.factors for t in breaks(f, cohort, self.frozen, knots=knots)]


def dependent_column(matrix: np.ndarray) -> tuple[int, list[int]] | None:
    """Find the first column that is a combination of earlier ones, and which those are."""
    scaled = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    padding = np.zeros((max(0, matrix.shape[1] - len(matrix)), matrix.shape[1]))
    triangle = np.linalg.qr(np.vstack([scaled, padding]), mode="r")
    for index in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-9)[:1]:
        weights = np.linalg.solve(triangle[:index, :index], triangle[:index, index])
        return int(index), np.flatnonzero(np.abs(weights) > 1e-6).tolist()
    return None

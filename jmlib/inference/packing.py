"""Rows that belong to subjects are laid side by side, a subject to a lane."""

import numpy as np

from jmlib.kernel.coefficients import GRID, Products, Sparse
from jmlib.kernel.lanes import LANES
from jmlib.kernel.memory import aligned
from jmlib.model.columns import Coefficient
from jmlib.model.quadrature import count_within
from jmlib.model.specification import Specification


class Layout:
    """Where each row goes, given its subject's slot (block × LANES + lane) and its segment.

    A block's segment has as many packed rows as its longest subject needs; the rest is zero.
    """

    def __init__(self, slot: np.ndarray, segment: np.ndarray, blocks: int, segments: int) -> None:
        block, self.lane = np.divmod(slot, LANES)
        self.group = block * segments + segment
        cell = self.group * LANES + self.lane
        sizes = np.bincount(cell, minlength=blocks * segments * LANES)
        self.start = np.r_[0, np.cumsum(sizes.reshape(-1, LANES).max(axis=1))]
        self.row = self.start[self.group]
        self.row[np.argsort(cell, kind="stable")] += count_within(sizes)
        self.longest = int(np.diff(self.start[::segments]).max())

    def dense(self, values: np.ndarray) -> np.ndarray:
        """Pack a value, or a row of them, for each row."""
        packed = aligned(self.start[-1], *values.shape[1:])
        packed[self.row, ..., self.lane] = values
        return packed


class Catalogue:
    """Numbers the coefficients as designs are packed, then tells the engine what each one is."""

    def __init__(self, spec: Specification) -> None:
        self.spec = spec
        self.numbers: dict[Coefficient, int] = {}
        self.scales = {t.scale_key: t.scale_range for c in spec.causes for t in c.estimated_scales}

    def __getitem__(self, coefficient: Coefficient) -> int:
        return self.numbers.setdefault(coefficient, len(self.numbers))

    def layer(self, coefficient: Coefficient) -> int:
        """Return 0 for an ordinary coefficient, and otherwise its B-spline's number from 1."""
        gate = coefficient.gate
        return 0 if gate is None else 1 + GRID * list(self.scales).index(gate.key) + gate.number

    def products(self) -> Products:
        """Describe every coefficient so far."""
        position = {key: j for j, key in enumerate(self.spec.keys)}
        factors, logged = np.zeros((len(self.numbers), 3), np.int64), set()
        for column, coefficient in enumerate(self.numbers):
            for place, source in enumerate(coefficient.sources):
                factors[column, place] = 1 + position[source.key] + source.logged * len(position)
            logged |= {position[source.key] for source in coefficient.sources if source.logged}
            if layer := self.layer(coefficient):
                factors[column, 2] = 2 * len(position) + layer
        effect = np.array([-1 if c.effect is None else c.effect for c in self.numbers], np.int64)
        return Products(
            factors,
            np.flatnonzero(effect >= 0),
            effect,
            np.array(sorted(logged), np.int64),
            np.array([position[key] for key in self.scales], np.int64),
            np.array(list(self.scales.values()), float).reshape(-1, 2),
        )


class SparseBuilder:
    """Collects a packed design column by column."""

    def __init__(self, rows: int, catalogue: Catalogue) -> None:
        self.rows, self.catalogue = rows, catalogue
        self.parts = [(np.empty((0, 3), int), np.empty((0, LANES)))]

    def add(
        self, coefficient: Coefficient, row: np.ndarray, lane: np.ndarray, values: np.ndarray
    ) -> None:
        """Add a column's values at these packed rows and lanes."""
        packed = np.zeros((self.rows, LANES))
        packed[row, lane] = values
        used = np.flatnonzero(packed.any(axis=1))
        labels = self.catalogue.layer(coefficient), self.catalogue[coefficient]
        self.parts.append((np.c_[used, np.tile(labels, (len(used), 1))], packed[used]))

    def build(self) -> Sparse:
        """Return the design."""
        labels, values = (np.concatenate(part) for part in zip(*self.parts, strict=True))
        layers = 1 + GRID * len(self.catalogue.scales) if labels[:, 1].any() else 1
        row = labels[:, 0] + self.rows * labels[:, 1]
        order = np.argsort(row, kind="stable")
        packed = np.take(values, order, axis=0, out=aligned(len(order)))
        start = np.searchsorted(row[order], np.arange(self.rows * layers + 1))
        return Sparse(self.rows, int(layers > 1), start, labels[order, 2], packed)

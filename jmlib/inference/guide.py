"""The guide: normal rows that tell the whitening where each subject's random effects lie.

Whitening is only a change of variable, so any normal stand-in for the data leaves the posterior
exact. A normal marker is its own guide, and its rows are scored too. Those of a variance effect
are pseudo-readings, which are not.

Readings with one variance can be multiplied by any orthogonal matrix. One such matrix leaves as
many rows as the design has rank, and one more that holds the residual sum of squares. So a
gradient costs the same for a subject with five visits as with two thousand.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from jmlib.data.cohort import Cohort
from jmlib.inference.packing import Catalogue, Layout, Seating, SparseBuilder
from jmlib.kernel.whitening import Readings
from jmlib.model.columns import Linear
from jmlib.model.markers import MarkerModel


class Rows(NamedTuple):
    """One group of the kernel's readings."""

    subject: np.ndarray
    y: np.ndarray
    readings: np.ndarray
    mean: Linear
    variance: Linear
    first: int
    random: np.ndarray
    own: int


def _rotate(group: np.ndarray, design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the new rows' groups, designs and values, and each group's RSS and its df."""
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
    starts, norms = np.cumsum(sizes) - sizes, np.abs(design).max(axis=0, initial=1e-300)
    parts = [(np.empty(0, int), design[:0], y[:0])]
    squares, df = np.zeros(len(sizes)), np.zeros(len(sizes))
    for size in np.unique(sizes[sizes > 0]):
        which = np.flatnonzero(sizes == size)
        rows = order[starts[which, None] + np.arange(size)]
        scaled = design[rows] / np.abs(design[rows]).max(axis=1, keepdims=True).clip(1e-14 * norms)
        basis, strength, _ = np.linalg.svd(scaled, full_matrices=False)
        kept = strength > 1e-11 * strength[:, :1]
        basis *= kept[:, None, :]
        values = np.vecmat(y[rows], basis)
        squares[which] = ((y[rows] - np.matvec(basis, values)) ** 2).sum(axis=1)
        df[which] = size - kept.sum(axis=1)
        parts.append((which[kept.nonzero()[0]], (basis.mT @ design[rows])[kept], values[kept]))
    left = np.flatnonzero(df)
    parts.append((left, np.zeros((len(left), design.shape[1])), np.sqrt(squares[left])))
    return *(np.concatenate(part) for part in zip(*parts, strict=True)), squares, df


def _marker_rows(marker: MarkerModel, cohort: Cohort) -> list[Rows]:
    """Return a marker's rows, after the pseudo-readings of its variance effect if it has one."""
    points, y = marker.readings(cohort)
    (common, random), (fixed, spread) = (
        marker.mean(points).split(),
        marker.log_variance(points).split()[0],
    )
    mean, p = Linear.sum(common, random), len(common.coefficients)
    own = marker.own_variance.first if marker.own_variance else -1
    order = np.lexsort([*spread.T, points.subject])
    changes = np.diff(np.c_[points.subject, spread][order], axis=0, prepend=np.nan).any(axis=1)
    group, leaders = np.empty(len(y), int), order[changes]
    group[order] = np.cumsum(changes) - 1
    owner, design, values, _, _ = _rotate(group, mean.matrix, y)
    counts = np.zeros(len(owner))
    counts[np.unique(owner, return_index=True)[1]] = np.bincount(group)
    rows = Rows(
        points.subject[leaders[owner]],
        values,
        counts,
        Linear(mean.coefficients[:p], design[:, :p]),
        Linear(fixed, spread[leaders[owner]]),
        marker.random.first,
        design[:, p:],
        own,
    )
    if own < 0:
        return [rows]
    # log(RSS / 2) − digamma(df / 2) estimates the log variance, with variance trigamma(df / 2).
    *_, squares, df = _rotate(points.subject, mean.matrix, y)
    sums = np.zeros((len(df), len(fixed)))
    np.add.at(sums, points.subject, spread)
    who = np.flatnonzero((df > 0) & (squares > 1e-24 * np.bincount(points.subject, y**2)))
    root = polygamma(1, df[who] / 2)[:, None] ** -0.5
    estimate = (np.log(squares[who] / 2) - digamma(df[who] / 2)) * root[:, 0]
    typical = Linear(fixed, root * sums[who] / np.bincount(points.subject)[who, None])
    nothing = Linear([], root[:, :0])
    return [Rows(who, estimate, 0 * estimate, typical, nothing, own, root, -1), rows]


def guide(markers: list[MarkerModel], cohort: Cohort) -> list[Rows]:
    """Return every marker's rows, in the order of the effects that they speak of."""
    groups = (rows for marker in markers for rows in _marker_rows(marker, cohort))
    return sorted(groups, key=lambda rows: rows.first)


def pack_readings(groups: list[Rows], seating: Seating, catalogue: Catalogue) -> Readings:
    """Pack those rows."""
    segment = np.repeat(np.arange(len(groups)), [len(rows.y) for rows in groups])
    subject = np.concatenate([rows.subject for rows in groups])
    layout = Layout(seating, subject, segment, len(groups))
    mean, variance = (
        SparseBuilder(layout.start[-1], catalogue),
        SparseBuilder(layout.start[-1], catalogue),
    )
    widths = np.array([rows.random.shape[1] for rows in groups])
    random = np.zeros((len(subject), widths.max()))
    for k, rows in enumerate(groups):
        own = segment == k
        random[own, : widths[k]] = rows.random
        for builder, (coefficients, matrix) in ((mean, rows.mean), (variance, rows.variance)):
            for coefficient, values in zip(coefficients, matrix.T, strict=True):
                builder.add(coefficient, layout.places.take(own), values)
    first = np.array([rows.first for rows in groups])
    return Readings(
        sum(rows.own >= 0 for rows in groups),
        layout.longest,
        first,
        first + widths,
        np.array([rows.own for rows in groups]),
        layout.start,
        layout.dense(np.concatenate([rows.y for rows in groups])),
        layout.dense(np.concatenate([rows.readings for rows in groups])),
        layout.dense(random),
        mean.build(),
        variance.build(),
    )

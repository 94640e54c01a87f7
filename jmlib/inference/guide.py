"""The guide: normal rows that tell the whitening where each subject's random effects lie.

Whitening is only a change of variable, so any normal stand-in for the data leaves the posterior
exact. A plain normal marker is its own guide, and its rows are scored too. Any other gives working
readings and weights, which are best taken near the posterior's centre, and is scored apart. A
variance effect has pseudo-readings of its own.

Readings with one variance can be multiplied by any orthogonal matrix. One such matrix leaves as
many rows as the design has rank, and one more that holds the residual sum of squares. So a
gradient costs the same for a subject with five visits as with two thousand.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from jmlib.data.cohort import Cohort, Points
from jmlib.inference.packing import Catalogue, Layout, Seating, SparseBuilder
from jmlib.kernel.whitening import Readings
from jmlib.model.bars import OwnEffects
from jmlib.model.columns import Linear
from jmlib.model.families.base import Given
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import Key
from jmlib.model.serial import forecast


class Centre(NamedTuple):
    """Central parameters with their positions, and likely effects at them, by point and subject."""

    position: dict[Key, int]
    theta: np.ndarray
    effects: np.ndarray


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
    scored: bool = False


def _rotate(group: np.ndarray, design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the new rows' groups, designs and values, and each old row's residual and its df."""
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
    starts, norms = np.cumsum(sizes) - sizes, np.abs(design).max(axis=0, initial=1e-300)
    parts = [(np.empty(0, int), design[:0], y[:0])]
    residuals, df = np.zeros(len(y)), np.zeros(len(sizes))
    for size in np.unique(sizes[sizes > 0]):
        which = np.flatnonzero(sizes == size)
        rows = order[starts[which, None] + np.arange(size)]
        scaled = design[rows] / np.abs(design[rows]).max(axis=1, keepdims=True).clip(1e-14 * norms)
        basis, strength, _ = np.linalg.svd(scaled, full_matrices=False)
        kept = strength > 1e-11 * strength[:, :1]
        basis *= kept[:, None, :]
        values = np.vecmat(y[rows], basis)
        residuals[rows] = y[rows] - np.matvec(basis, values)
        df[which] = size - kept.sum(axis=1)
        parts.append((which[kept.nonzero()[0]], (basis.mT @ design[rows])[kept], values[kept]))
    left, squares = np.flatnonzero(df), np.bincount(group, residuals**2)
    parts.append((left, np.zeros((len(left), design.shape[1])), np.sqrt(squares[left])))
    return *(np.concatenate(part) for part in zip(*parts, strict=True)), residuals, df


def _compressed(
    subject: np.ndarray, y: np.ndarray, mean: Linear, variance: Linear, first: int, own: int = -1
) -> Rows:
    """Rotate the rows that share a subject and a variance. The effects start at the `first`."""
    (common, random), spread = mean.split(), variance.matrix
    order = np.lexsort([*spread.T, subject])
    changes = np.diff(np.c_[subject, spread][order], axis=0, prepend=np.nan).any(axis=1)
    group, leaders, p = np.empty(len(y), int), order[changes], len(common.coefficients)
    group[order] = np.cumsum(changes) - 1
    owner, design, values, _, _ = _rotate(group, np.c_[common.matrix, random.matrix], y)
    counts = np.zeros(len(owner))
    counts[np.unique(owner, return_index=True)[1]] = np.bincount(group)
    fixed, rows = Linear(common.coefficients, design[:, :p]), leaders[owner]
    return Rows(
        subject[rows], values, counts, fixed, variance.take(rows), first, design[:, p:], own
    )


def _of_variance(marker: MarkerModel, own: OwnEffects, points: Points, y: np.ndarray) -> Rows:
    """Return pseudo-readings of the log variance, from each subject's own least squares."""
    subject, variance = points.subject, marker.log_variance(points)
    *_, residuals, df = _rotate(subject, marker.mean(points).matrix, y)
    squares, counts = np.bincount(subject, residuals**2), np.bincount(subject)
    useful = (df > 0) & (squares > 1e-24 * np.bincount(subject, y**2))
    if own.design.terms == [()]:  # then a subject's readings can be pooled
        who, sums = np.flatnonzero(useful), np.zeros((len(df), variance.matrix.shape[1]))
        np.add.at(sums, subject, variance.matrix)
        design, squares, half = sums[who] / counts[who, None], squares[who], df[who] / 2
        share = np.ones(len(who))
    else:
        who, design = subject[kept := useful[subject]], variance.matrix[kept]
        share, half = df[who] / counts[who], np.full(len(who), 0.5)
        squares = (residuals[kept] ** 2 + 1e-3 * squares[who] / counts[who]) / share
    # log(RSS / 2) − digamma(df / 2) estimates the log variance, with variance trigamma(df / 2).
    root = np.sqrt(share / polygamma(1, half))
    estimates, weighted = np.log(squares / 2) - digamma(half), design * root[:, None]
    nothing = Linear([], weighted[:, :0])
    return _compressed(
        who, root * estimates, Linear(variance.coefficients, weighted), nothing, own.first
    )


def _of_marker(marker: MarkerModel, cohort: Cohort, centre: Centre | None) -> Iterator[Rows]:
    points, y = marker.readings(cohort)
    setting, family, first = marker.reading.setting(points), marker.family, marker.random.first
    subject, side, own = points.subject, setting.side(y), -1
    mean, (variance, slopes) = marker.mean(points), marker.log_variance(points).split()
    if marker.own_variance:
        yield _of_variance(marker, marker.own_variance, points, y - setting.offset)
        own = marker.own_variance.first if () in marker.own_variance.design.terms else -1
    exact = (side == 0) & marker.is_plain
    if marker.is_plain:
        given = subject[exact], (y - setting.offset)[exact], mean.take(exact), variance.take(exact)
        yield _compressed(*given, first, own)._replace(scored=True)
    if marker.is_plain and exact.all():
        return
    if centre is not None:
        at = marker.given(points, *centre[:2], centre.effects[:, subject])
        pseudo, weight = family.working(y, at, side)
        for column, (_, effect, _) in zip(slopes.matrix.T, slopes.coefficients, strict=True):
            weight = weight * np.exp(-column * centre.effects[:, subject, effect] * (effect != own))
        pseudo, weight = np.average(pseudo, 0, weight), weight.mean(axis=0)
    elif marker.variance_keys:
        pseudo, weight = family.start(y, setting.trials)[0], np.ones(len(y))
    else:
        eta, shapes = family.start(y, setting.trials)
        pseudo, weight = family.working(
            y, Given(eta, 0 * eta, [*map(np.array, shapes)], setting.trials), side
        )
    table = np.c_[mean.matrix, pseudo - setting.offset].T
    if marker.serial and centre is not None:  # what is new in each row, given the earlier ones
        white = np.exp(np.atleast_2d(at.v).mean(axis=0))
        known, unsure = forecast(subject, points.time, table, white, *at.shapes)
        table, weight = table - known, 1 / (unsure + white)
        variance, own = Linear([], mean.matrix[:, :0]), -1
    table = (table * np.sqrt(weight)).T[~exact]
    working = Linear(mean.coefficients, table[:, :-1])
    yield _compressed(subject[~exact], table[:, -1], working, variance.take(~exact), first, own)


def guide(markers: list[MarkerModel], cohort: Cohort, centre: Centre | None = None) -> list[Rows]:
    """Return every marker's rows, in the order of the effects that they speak of."""
    groups = (rows for marker in markers for rows in _of_marker(marker, cohort, centre))
    return sorted(groups, key=lambda rows: rows.first)


def pack_readings(groups: list[Rows], seating: Seating, catalogue: Catalogue) -> Readings:
    """Pack those rows."""
    variances = catalogue.spec.markers[0].random.first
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
        variances,
        int(np.sum(first < variances)),
        layout.longest,
        first,
        first + widths,
        np.array([rows.own for rows in groups]),
        np.array([rows.scored for rows in groups], int),
        layout.start,
        layout.dense(np.concatenate([rows.y for rows in groups])),
        layout.dense(np.concatenate([rows.readings for rows in groups])),
        layout.dense(random),
        mean.build(),
        variance.build(),
    )

"""The hazards at quadrature nodes, between any times for each subject."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jmlib.data.cohort import Cohort, Points, Times
from jmlib.inference.packing import Catalogue, Layout, SparseBuilder
from jmlib.kernel.hazard import Hazard
from jmlib.kernel.lanes import LANES
from jmlib.model.causes import Cause
from jmlib.model.quadrature import Pieces, cut, gauss
from jmlib.model.specification import Specification

_LEAST_NODES = 1.5


class Nodes(NamedTuple):
    """One cause's nodes. One that marks an event has no weight."""

    subject: np.ndarray
    interval: np.ndarray
    time: np.ndarray
    weight: np.ndarray
    event: np.ndarray


def place_nodes(
    cause: Cause, cohort: Cohort, edges: np.ndarray, effort: np.ndarray, more: list[Times]
) -> Nodes:
    """Place nodes in the intervals between each subject's `edges`, split at `more` times too.

    A subject's number of nodes is about proportional to their `effort`.
    """
    (origin, end), baseline, intervals = cause.span, cause.baseline, edges.shape[1] - 1
    subject = np.repeat(np.arange(len(cohort)), intervals)
    breaks = Times.join(cause.breaks(cohort) + more)
    pieces = cut(edges[:, :-1].ravel(), edges[:, 1:].ravel(), subject, breaks)
    who = subject[pieces.owner]
    low, high, first, last = (
        (time - origin) ** (1 / baseline.warp)
        for time in (pieces.low, pieces.high, edges[who, 0], edges[who, -1])
    )
    wanted = _LEAST_NODES + baseline.nodes * (high - low) / np.fmax(last - first, 1e-300)
    wanted += baseline.bends(cause.edges) * (pieces.high - pieces.low) / (end - origin)
    rule = gauss(Pieces(pieces.owner, low, high), np.ceil(effort[who] * wanted - 1e-9).astype(int))
    weight = rule.weight * baseline.warp * rule.time ** (baseline.warp - 1)
    # On an age scale, a node very near the origin must not round to it.
    time = np.fmax(origin + rule.time**baseline.warp, np.nextafter(origin, np.inf))
    return Nodes(*np.divmod(rule.owner, intervals), time, weight, np.zeros(len(time)))


def joined(parts: Iterable[Nodes]) -> Nodes:
    """Put nodes one after another."""
    return Nodes(*map(np.concatenate, zip(*parts, strict=True)))


def with_events(nodes: Nodes, subject: np.ndarray, time: np.ndarray) -> Nodes:
    """Add a node for each event."""
    events = subject, np.zeros(len(time), int), time, np.zeros(len(time)), np.ones(len(time))
    return joined([nodes, Nodes(*events)])


def _last_visits(nodes: Nodes, cohort: Cohort, visits: Times, origin: float) -> Points:
    """Return the points of each node's last reading, or of the origin. Events stay as they are."""
    held = np.append(visits.time, origin)[visits.last(nodes.subject, nodes.time, before=True)]
    return cohort.at(nodes.subject, np.where(nodes.event, nodes.time, np.fmax(held, origin)))


def pack_hazard(
    spec: Specification,
    cohort: Cohort,
    by_cause: list[Nodes],
    intervals: int,
    slot: np.ndarray,
    catalogue: Catalogue,
    hold_at: dict[str, Times],
) -> Hazard:
    """Pack the log hazard at the nodes. Segment number interval × causes + cause holds each.

    The markers in `hold_at` keep the values that they had at the last of those times.
    """
    causes, blocks = len(by_cause), -(-len(cohort) // LANES)
    cause_of = np.repeat(np.arange(causes), [len(nodes.time) for nodes in by_cause])
    pooled = joined(by_cause)
    segments = intervals * causes
    layout = Layout(slot[pooled.subject], pooled.interval * causes + cause_of, blocks, segments)
    steady = SparseBuilder(blocks * segments, catalogue)
    fixed, random = (
        SparseBuilder(layout.start[-1], catalogue),
        SparseBuilder(layout.start[-1], catalogue),
    )
    stratum = spec.stratum(cohort)
    for k, (cause, nodes) in enumerate(zip(spec.causes, by_cause, strict=True)):
        row, group, lane = (
            array[cause_of == k] for array in (layout.row, layout.group, layout.lane)
        )
        _, leaders, led_by = np.unique(group * LANES + lane, return_index=True, return_inverse=True)
        held = {name: _last_visits(nodes, cohort, at, spec.origin) for name, at in hold_at.items()}
        points = cohort.at(nodes.subject, nodes.time)
        for coefficients, matrix in cause.log_hazard(points, stratum[nodes.subject], held):
            for coefficient, values in zip(
                coefficients, np.array(matrix.T, order="C"), strict=True
            ):
                if not values.any():
                    continue
                if coefficient.effect is not None:
                    random.add(coefficient, row, lane, values)
                elif np.array_equal(values, values[leaders][led_by]):
                    steady.add(coefficient, group[leaders], lane[leaders], values[leaders])
                else:
                    fixed.add(coefficient, row, lane, values)
    designs = steady.build(), fixed.build(), random.build()
    weight, event = layout.dense(pooled.weight), layout.dense(pooled.event)
    return Hazard(segments, layout.longest, layout.start, *designs, weight, event)

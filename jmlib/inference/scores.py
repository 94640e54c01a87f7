"""Pack the readings that the kernel scores row by row."""

from typing import NamedTuple

import numpy as np

from jmlib.inference.packing import Catalogue, Layout, Seating, SparseBuilder, by_lane, padded
from jmlib.kernel.scores import Scores
from jmlib.model.columns import Coefficient, Linear, coefficient_of
from jmlib.model.families.base import Term


class _Group(NamedTuple):
    subject: np.ndarray
    term: Term
    variance: Linear
    shapes: list[Coefficient]


def pack_scores(seating: Seating, catalogue: Catalogue) -> Scores | None:
    """Return every marker's terms, or None if all readings are plain and normal."""
    cohort, groups = catalogue.cohort, []
    constant = np.zeros(len(cohort))
    for marker in catalogue.spec.markers:
        if marker.is_plain and not marker.reading.is_censored:
            continue
        points, y = marker.readings(cohort)
        each = marker.family.constant(y, marker.reading.setting(points).trials)
        constant += np.bincount(points.subject, each, len(cohort))
        shapes = [*map(coefficient_of, marker.shape_keys), Coefficient(), Coefficient()][:2]
        for code, eta, *numbers in marker.terms(points, y):
            weight, values = (np.broadcast_to(x, len(y)).astype(float) for x in numbers)
            if (kept := weight > 0).any():
                term = Term(code, eta.take(kept), weight[kept], values[kept])
                variance = marker.log_variance(points).take(kept)
                groups.append(_Group(points.subject[kept], term, variance, shapes))
    if not groups:
        return None
    segment = np.repeat(np.arange(len(groups)), [len(group.subject) for group in groups])
    layout = Layout(seating, np.concatenate([g.subject for g in groups]), segment, len(groups))
    builders = [SparseBuilder(layout.start[-1], catalogue) for _ in range(4)]
    for k, group in enumerate(groups):
        designs, at = (
            (*group.term.eta.split(), *group.variance.split()),
            layout.places.take(segment == k),
        )
        for builder, (coefficients, matrix) in zip(builders, designs, strict=True):
            for coefficient, values in zip(coefficients, matrix.T, strict=True):
                builder.add(coefficient, at, values)
    return Scores(
        layout.longest,
        np.array([group.term.code for group in groups]),
        np.array([[catalogue.columns(shape)[0] for shape in group.shapes] for group in groups]),
        layout.start,
        layout.dense(np.concatenate([group.term.y for group in groups])),
        layout.dense(np.concatenate([group.term.weight for group in groups])),
        by_lane(padded(constant[seating.everyone.subjects, None], 0)),
        *(builder.build() for builder in builders),
    )

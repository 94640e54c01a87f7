"""A typical subject, and how much subjects differ, without anybody's own record."""

from typing import Any

import numpy as np

from jmlib.data.followup import Observed
from jmlib.model.specification import Specification
from jmlib.model.validation.ranges import measures, values_of


def _rounded(values: np.ndarray) -> float:
    """Return the mean, to a tenth of its size or of the SD, or finer."""
    mean = float(values.mean())
    size = min(abs(mean), values.std())
    return round(mean, 1 - int(np.floor(np.log10(size)))) if size > 0 else mean


def describe_typical(spec: Specification, observed: Observed) -> dict[str, Any]:
    """Return a ``time`` in mid follow-up, each covariate's typical value, and hazard terms' SDs.

    A number is at its mean. A factor, or a number with two values, is at its commonest. A
    treatment has not started, and a centre is left out.
    """
    cohort, follow_up = observed
    parts = [part for part in spec.frozen.values() if isinstance(part, dict)]
    read = {name for node in measures(spec.factors, spec.time) for name in node.names}
    columns: dict[str, Any] = dict.fromkeys(spec.moments)
    for name in (name for name in spec.predictors if name in read):
        column = (cohort.constant | cohort.varying)[name]
        if any(f"levels: {name}" in part for part in parts):
            counts = np.bincount(column.codes)
            columns[name] = min(column.labels[k] for k in np.flatnonzero(counts == counts.max()))
        else:
            distinct, counts = np.unique(column.numbers, return_counts=True)
            commonest = float(distinct[counts.argmax()])
            columns[name] = commonest if len(distinct) <= 2 else _rounded(column.numbers)
    sds = {
        factor.label: float(values_of(factor, cohort, dict(cause.frozen))[1].std(ddof=1))
        for cause in spec.causes
        for factor in cause.terms.covariates
        if not cause.design.parts(factor) and {spec.time, *spec.moments}.isdisjoint(factor.names)
        if factor.names and not any(node.calls("after", "since") for node in factor.walk())
    }
    middle = (follow_up.entry + follow_up.exit) / 2 - spec.origin
    return {"time": spec.origin + _rounded(middle), "columns": columns, "sd": sds}

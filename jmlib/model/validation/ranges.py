"""Where the fitted covariates lay, so that a result is not computed for an impossible subject."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points
from jmlib.errors import DataError, first_few, warn
from jmlib.formula.evaluate import Evaluator
from jmlib.formula.syntax import Node

_CODES = ([0, 1], [1, 2], [-1, 1], [-0.5, 0.5])
_IMPOSSIBLE = 3
"""A value is refused at this many times the distance that draws a warning."""


def spread(values: np.ndarray, least: float) -> list[float]:
    """Return the mean and SD, and a round number of SDs that no value comes near."""
    reach = np.ceil(np.abs(values - values.mean()).max() / values.std()) + 1
    return [float(values.mean()), float(values.std()), float(max(reach, least))]


def measures(nodes: Iterable[Node], time: str) -> Iterator[Node]:
    """Yield the columns in some expressions, each on the log scale if that is how it is used."""
    for node in nodes:
        logged = node.calls("log", "log2", "log10", "log1p") and node.names
        simple = sum(part.kind == "call" for part in node.walk()) <= 1 and time not in node.names
        if simple and (logged or node.kind == "name"):
            yield node
        elif not node.calls("after", "since"):
            yield from measures((*node.args, *dict(node.keywords).values()), time)


def values_of(node: Node, cohort: Cohort, frozen: dict[str, Any]) -> tuple[Points, np.ndarray]:
    """Evaluate a number for each subject or, if it changes, for each row of the changes."""
    points = cohort.everyone(0.0)
    if not cohort.varying.keys().isdisjoint(node.names):
        points = cohort.at(cohort.changes.subject, np.nextafter(cohort.changes.time, np.inf))
    return points, Evaluator(points, frozen).vector(node)


def learn_ranges(nodes: Iterable[Node], cohort: Cohort) -> dict[str, Any]:
    """Describe each of these numbers without keeping anybody's own value."""
    ranges: dict[str, Any] = {}
    for node in nodes:
        values = values_of(node, cohort, {})[1]
        if (distinct := np.unique(values).tolist()) in _CODES:
            ranges[node.label] = {"codes": distinct}
        elif len(distinct) > 1:
            ranges[node.label] = {"spread": spread(values, 4), "negative": distinct[0] < 0}
    return ranges


def _is_set(node: Node, only: Collection[str], cohort: Cohort) -> bool:
    names = set(node.names)
    return not names.isdisjoint(only) and names <= {*cohort.constant, *cohort.varying}


def check_ranges(
    nodes: Iterable[Node],
    cohort: Cohort,
    ranges: dict[str, Any],
    only: Collection[str] | None,
    between: bool,
) -> None:
    """Refuse values that the fit can say nothing about, and warn of doubtful ones."""
    for node in nodes:
        if node.label not in ranges or not (only is None or _is_set(node, only, cohort)):
            continue
        (points, values), fitted = values_of(node, cohort, {}), ranges[node.label]
        if "codes" in fitted:
            low, high = fitted["codes"]
            wrong = (values < low) | (values > high) if between else ~np.isin(values, [low, high])
            doubtful, seen = wrong, f"only {low:g} and {high:g}"
        else:
            mean, sd, reach = fitted["spread"]
            distance = np.abs(values - mean) / (reach * sd)
            negative = (values < 0) & (not fitted["negative"] and node.kind == "name")
            wrong = distance > np.where(negative, 1, _IMPOSSIBLE)
            doubtful = negative | (distance > 1)
            seen = f"mean {mean:.4g} and SD {sd:.4g}{', and none negative' * bool(negative.any())}"
        if doubtful.any():
            rows = wrong if wrong.any() else doubtful
            who = f" (id {first_few(cohort.ids[points.subject[rows]])})" if only is None else ""
            given = first_few(f"{value:.4g}" for value in values[rows])
            problem = f"{node.label} is {given}{who}, but the fitted values had {seen}."
            if wrong.any():
                raise DataError(f"{problem} Correct it: check its unit and coding.")
            warn(f"{problem} The result is extrapolated; check its unit.")

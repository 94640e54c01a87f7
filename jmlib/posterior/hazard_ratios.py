"""Hazard ratios, each with the unit in which it must be read."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jmlib.data.cohort import Cohort
from jmlib.errors import first_few, suggest
from jmlib.formula.evaluate import Evaluator, Factor, moments
from jmlib.formula.syntax import Node
from jmlib.model.causes import Cause
from jmlib.model.specification import Specification
from jmlib.posterior.landmark import checked_times
from jmlib.posterior.summaries import as_index, tails

type Choice = tuple[Node, int | None]
"""A factor, and the level or basis function that a column takes from it."""
type Row = tuple[Choice, ...]

_UNCUT = {"display.max_colwidth": None, "display.max_columns": None}


class HazardRatios(pd.DataFrame):
    """A DataFrame that prints its text in full, where pandas would cut it at 50 characters."""

    @property
    def _constructor(self) -> type["HazardRatios"]:
        return HazardRatios

    def __repr__(self) -> str:
        with pd.option_context(_UNCUT):
            return super().__repr__()

    def _repr_html_(self) -> str | None:
        with pd.option_context(_UNCUT):
            return super()._repr_html_()  # type: ignore[misc]


def _inputs(spec: Specification, factor: Node) -> list[str]:
    """List what a factor's value depends on: ``after(start)`` reads the time too."""
    return factor.names + ([spec.time] if moments(factor) else [])


def _check_at(spec: Specification, at: Mapping[str, Any]) -> None:
    """Refuse a value that would change no row."""
    modifiers = [
        set(_inputs(spec, factor))
        for cause in spec.causes
        for term in cause.design.terms
        for factor in term
        if len(term) > 1 and factor not in cause.associations
    ]
    for name in at:
        lacking = [inputs - set(at) for inputs in modifiers if name in inputs]
        if not lacking:
            known = suggest(name, sorted(set().union(*modifiers)))
            raise ValueError(f"at= takes covariates that are in an interaction. {known}")
        if all(lacking):
            raise ValueError(f"With {name}, at= needs {first_few(sorted(lacking[0]))} too.")


def _values_at(spec: Specification, cause: Cause, at: Mapping[str, Any]) -> dict[Choice, float]:
    """Evaluate every factor that depends only on the columns in `at`."""
    subjects = pd.DataFrame({name: [value] for name, value in at.items()} | {spec.id: [0]})
    nobody = pd.DataFrame({spec.id: [], spec.time: []})
    columns = [name for name in at if name != spec.time]
    cohort = Cohort(nobody, subjects, id=spec.id, time=spec.time, predictors=columns)
    spec.check_covariates(cohort, columns, between=True)
    evaluator = Evaluator(cohort.everyone(at.get(spec.time, np.nan)), cause.frozen)
    values = {}
    for factor, index in {choice for column in cause.design.layout() for choice in column}:
        inputs = set(_inputs(spec, factor))
        if factor not in cause.associations and inputs and inputs <= set(at):
            found = evaluator.term(factor)
            value = found.codes == index if isinstance(found, Factor) else found[..., index or 0]
            values[factor, index] = float(np.ravel(value)[0])
    return values


def _folded(
    spec: Specification, cause: Cause, theta: np.ndarray, values: dict[Choice, float]
) -> dict[Row, np.ndarray]:
    """Return each row's log ratio, with the factors that have `values` folded into the rest."""
    effects: dict[Row, np.ndarray] = {}
    for key, column in zip(cause.keys, cause.design.layout(), strict=True):
        rest = tuple(choice for choice in column if choice not in values)
        weight = np.prod([values[choice] for choice in column if choice in values]) if rest else 1
        row = next((other for other in effects if set(other) == set(rest)), rest or tuple(column))
        effects[row] = effects.get(row, 0) + weight * theta[:, spec.position[key]]
    # From sex + sex:age, a reference level would be left with a ratio against itself.
    present = [set(), *map(set, effects)]
    for factor, row in [(f, each) for each in effects for f, index in each if index == 0]:
        if factor.label in cause.design.references and set(row) - {(factor, 0)} in present:
            raise ValueError(
                f"at= cannot set a covariate that has a coefficient for each {factor.label}. "
                "Write their interaction with *, which gives the same model."
            )
    return effects


def _changes(
    spec: Specification, cause: Cause, row: Row, step: float
) -> tuple[list[str], set[str]]:
    """Say what changes in a row, and the groups that it is confined to."""
    design, changes, groups = cause.design, [], set()
    columns = [set(column) for column in design.layout()]
    for factor, index in row:
        reference = design.references.get(factor.label)
        # With a column for the reference too, as in value(y):sex, no level is set against another.
        for_reference = set(row) - {(factor, index)} | {(factor, 0)}
        if reference is None:
            unit = design.spell(factor, index)
            if association := cause.associations.get(factor):
                marker = association.marker.label
                unit = association.unit.format(marker=marker, time=spec.time)
            changes.append(f"per {step:.4g} of {unit}")
            step = 1
        elif len(row) > 1 and for_reference in columns:
            groups.add(f"{factor.label} = {design.parts(factor)[index or 0]}")
        else:
            changes.append(f"{design.spell(factor, index)} against {reference}")
    if step != 1:
        term = ":".join(design.spell(*choice) for choice in row)
        raise ValueError(f"per= cannot scale {term!r}, which compares groups.")
    return changes, groups


def _unit(
    spec: Specification,
    cause: Cause,
    row: Row,
    step: float,
    at: Mapping[str, Any],
    values: dict[Choice, float],
    rows: Iterable[Row],
) -> str:
    """Say how to read a row: what changes, and what is held at which value."""
    design, (changes, settings) = cause.design, _changes(spec, cause, row, step)
    unit = ", ".join(changes)
    if len(changes) > 1 and any(set(other) < set(row) for other in rows):
        unit = f"ratio of hazard ratios: {unit}"
    partners = {c for column in design.layout() if set(row) < set(column) for c in column}
    for factor, index in partners - set(row):
        if (factor, index) in values and not set(row) <= set(values):
            settings |= {f"{name} = {at[name]}" for name in _inputs(spec, factor)}
        else:
            settings.add(f"{factor.label} = {design.references.get(factor.label, 0)}")
    if settings:
        unit += f", at {' and '.join(sorted(settings))}"
    if cause.associations and not any(factor in cause.associations for factor, _ in row):
        unit += ", holding the marker fixed"
    return unit


def hazard_ratios(
    spec: Specification,
    theta: np.ndarray,
    per: Mapping[Any, float],
    at: Mapping[str, Any],
    level: float,
) -> pd.DataFrame:
    """Tabulate the hazard ratios of every cause."""
    _check_at(spec, at)
    if spec.time in at:
        checked_times(spec, at[spec.time])
    table = {}
    for cause in spec.causes:
        values = _values_at(spec, cause, at)
        effects = _folded(spec, cause, theta, values)
        for row, effect in effects.items():
            term = ":".join(cause.design.spell(*choice) for choice in row)
            step = per.get((cause.name, term), per.get(term, 1))
            with np.errstate(over="ignore"):
                ratios = np.exp(np.quantile(step * effect, [0.5, *tails(level)]))
            table[cause.name, term] = (*ratios, _unit(spec, cause, row, step, at, values, effects))
    for term in per:
        if not any(term in (key, key[1]) for key in table):
            raise ValueError(f"per= names no row: {term!r}. {suggest(term, [k[1] for k in table])}")
    columns = ["hazard_ratio", "lower", "upper", "unit"]
    return HazardRatios(list(table.values()), as_index(list(table)), columns)

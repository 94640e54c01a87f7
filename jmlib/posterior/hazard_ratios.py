"""Hazard ratios, each with the unit in which it must be read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from html import escape
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jmlib.data.cohort import Cohort
from jmlib.errors import first_few, suggest
from jmlib.formula.evaluate import Evaluator, Factor, moments
from jmlib.formula.syntax import Node
from jmlib.model.causes import Cause
from jmlib.model.specification import Specification
from jmlib.model.terms import leaves
from jmlib.posterior import units
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.landmark import checked_times
from jmlib.posterior.summaries import as_index, tails
from jmlib.posterior.typical import between_subjects

type Choice = tuple[Node, int | None]
"""A factor, and the level or basis function that a column takes from it."""
type Row = tuple[Choice, ...]

_SEE_CURVE = "{0} has a curve, and no one hazard ratio: see fit.hazard_curve({0!r})."
_UNCUT = {"display.max_colwidth": None, "display.max_columns": None}


class HazardRatios(pd.DataFrame):
    """A DataFrame that prints its text in full, where pandas would cut it at 50 characters."""

    @property
    def _constructor(self) -> type["HazardRatios"]:
        return HazardRatios

    def formatted(self) -> "HazardRatios":
        """Return it for a paper: each ratio with its interval as text, and its ``unit``."""
        rows = self[["hazard_ratio", "lower", "upper"]].to_numpy(float)
        level = f"{100 * self.attrs['level']:g}% " if "level" in self.attrs else ""
        table = HazardRatios(self.drop(columns=["hazard_ratio", "lower", "upper"]))
        table.insert(0, f"hazard ratio ({level}interval)", [units.figures(x)[0] for x in rows])
        return table

    def _notes(self) -> list[str]:
        return [_SEE_CURVE.format(term) for term in self.attrs.get("curves", [])]

    def __repr__(self) -> str:
        with pd.option_context(_UNCUT):
            return "\n".join([super().__repr__(), *self._notes()])

    def _repr_html_(self) -> str | None:
        with pd.option_context(_UNCUT):
            table = super()._repr_html_()  # type: ignore[misc]
        return table and table + "".join(f"<p>{escape(note)}</p>" for note in self._notes())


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
        if len(term) > 1 and not leaves(factor)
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
        if not leaves(factor) and inputs and inputs <= set(at):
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


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _step(fit: Fitted, cause: Cause, row: Row, given: float | str) -> tuple[float, str | None]:
    """Return the rise in a row's first number and, if that is an SD, how to say so."""
    design = cause.design
    numbers = [choice for choice in row if choice[0].label not in design.references]
    if given != 1 and not numbers:
        term = ":".join(design.spell(*choice) for choice in row)
        raise ValueError(f"per= cannot scale {term!r}, which compares groups.")
    if given != "sd":
        return float(given), None
    sd, time = between_subjects(fit, cause, numbers[0][0])
    words = f"per SD ({sd:.3g}) of {units.quantity(fit.spec, cause, *numbers[0])} between subjects"
    return sd, words + ("" if time is None else f" at {fit.spec.time} {time:g}")


def _changes(
    spec: Specification, cause: Cause, row: Row, step: float, words: str | None
) -> tuple[list[str], set[str]]:
    """Say what changes in a row, and the groups that it is confined to."""
    design, changes, groups = cause.design, [], set()
    columns = [set(column) for column in design.layout()]
    for factor, index in row:
        reference = design.references.get(factor.label)
        # With a column for the reference too, as in value(y):sex, no level is set against another.
        for_reference = set(row) - {(factor, index)} | {(factor, 0)}
        if reference is None:
            changes.append(words or units.change(spec, cause, factor, index, step))
            step, words = 1, None
        elif len(row) > 1 and for_reference in columns:
            groups.add(f"{factor.label} = {design.parts(factor)[index or 0]}")
        else:
            changes.append(f"{design.spell(factor, index)} against {reference}")
    return changes, groups


def _unit(
    spec: Specification,
    cause: Cause,
    row: Row,
    step: tuple[float, str | None],
    at: Mapping[str, Any],
    values: dict[Choice, float],
    rows: Iterable[Row],
) -> str:
    """Say how to read a row: what changes, and what is held at which value."""
    design, (changes, settings) = cause.design, _changes(spec, cause, row, *step)
    unit = ", ".join(changes)
    if len(changes) > 1 and any(set(other) < set(row) for other in rows):
        unit = f"ratio of hazard ratios: {unit}"
    partners = {c for column in design.layout() if set(row) < set(column) for c in column}
    for factor, index in partners - set(row):
        if (factor, index) in values and not set(row) <= set(values):
            settings |= {f"{name} = {_shown(at[name])}" for name in _inputs(spec, factor)}
        else:
            settings.add(f"{factor.label} = {design.references.get(factor.label, 0)}")
    if settings:
        unit += f", at {' and '.join(sorted(settings))}"
    if cause.associations and not any(leaves(factor) for factor, _ in row):
        unit += ", holding the marker fixed"
    return unit


def curved_terms(cause: Cause) -> list[Node]:
    """List the marker terms whose effect is a curve, of which no one coefficient is a ratio.

    One function, such as ``expit(value(y))``, has its own ratio if nothing else holds that term.
    """
    forms: dict[Node, set[Any]] = {}
    for own in cause.terms.of_markers:
        for leaf in (leaf for factor, _ in own for leaf in leaves(factor)):
            forms.setdefault(leaf, set()).add(frozenset(own))
    curved = {frozenset(cause.terms.of_markers[j]) for j in cause.terms.program.columns}
    return [leaf for leaf, its in forms.items() if its & curved and sum(map(len, its)) > 1]


def _rows(
    fit: Fitted, cause: Cause, at: Mapping[str, Any], step_of: Callable[..., Any], level: float
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield a cause's terms, each with its ratio, limits and unit at one value of each `at`."""
    spec, values = fit.spec, _values_at(fit.spec, cause, at)
    effects = _folded(spec, cause, fit.theta, values)
    curves = curved_terms(cause)
    for row, effect in effects.items():
        if any(leaf in curves for factor, _ in row for leaf in leaves(factor)):
            continue
        term = ":".join(cause.design.spell(*choice) for choice in row)
        step = step_of(cause, row, term)
        with np.errstate(over="ignore"):
            ratios = np.exp(np.quantile(step[0] * effect, [0.5, *tails(level)]))
        yield term, (*ratios, _unit(spec, cause, row, step, at, values, effects))


def hazard_ratios(
    fit: Fitted, per: Mapping[Any, float | str], at: Mapping[str, Any], level: float
) -> HazardRatios:
    """Tabulate every cause's hazard ratios, with a level of the index for each list in `at`."""
    spec = fit.spec
    _check_at(spec, at)
    for term, step in per.items():
        if not (step == "sd" if isinstance(step, str) else isinstance(step, Real)):
            raise ValueError(f'per= gives {term!r} one number or "sd", not {step!r}.')
    lists = {
        name: pd.Index(given).unique().tolist() for name, given in at.items() if np.ndim(given)
    }
    if not all(lists.values()):
        raise ValueError("A list in at= needs at least one value.")
    if spec.time in at:
        checked_times(spec, at[spec.time])

    @cache
    def step_of(cause: Cause, row: Row, term: str) -> tuple[float, str | None]:
        return _step(fit, cause, row, per.get((cause.name, term), per.get(term, 1)))

    by_term: dict[tuple[str, str], dict[Any, Any]] = {}
    for cause, chosen in product(spec.causes, product(*lists.values())):
        single = {**at, **dict(zip(lists, chosen, strict=True))}
        for term, row in _rows(fit, cause, single, step_of, level):
            by_term.setdefault((cause.name, term), {})[cause.name, term, *chosen] = row
    curves = [leaf.label for cause in spec.causes for leaf in curved_terms(cause)]
    if curves and (not by_term or any(name in str(term) for term in per for name in curves)):
        raise ValueError(_SEE_CURVE.format(curves[0]))
    for term in (term for term in per if not any(term in (key, key[1]) for key in by_term)):
        raise ValueError(f"per= names no row: {term!r}. {suggest(term, [k[1] for k in by_term])}")
    rows = {key: row for each in by_term.values() for key, row in each.items()}
    index = as_index(rows, ["part", "term", *lists])
    table = HazardRatios(list(rows.values()), index, ["hazard_ratio", "lower", "upper", "unit"])
    table.attrs |= {"level": level, "curves": list(dict.fromkeys(curves))}
    # pandas warns at a lookup by part and term, unless the rows below them are in order.
    return table.iloc[np.lexsort(index.codes[::-1])] if lists else table

"""One cause's log hazard: its baseline in each stratum, its covariates and its marker terms."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points, Times
from jmlib.data.episodes import Episodes
from jmlib.errors import DataError, suggest
from jmlib.formula.design import Design
from jmlib.formula.evaluate import ELEMENTWISE, constant
from jmlib.formula.syntax import Node, Term, parse_sides, refuse_square, squared
from jmlib.model.associations import ASSOCIATIONS, Association, Effect, WeightedArea
from jmlib.model.bars import Grouping, is_grouping, split_bars
from jmlib.model.baselines import Baseline, Namer
from jmlib.model.columns import Coefficient, Linear
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import FREE, Key, Parameter, Parameters, Role
from jmlib.model.quadrature import Pieces, Rule, cut, gauss

_LEAST_NODES = 1.5
_NOT_LINEAR = (
    "is a product or a non-linear function of marker terms, and the log hazard must be linear in "
    "each marker. Transform the marker in its own formula, or rescale a hazard ratio with "
    "hazard_ratios(per=...)."
)


def _is_association(node: Node) -> bool:
    return node.calls(*ASSOCIATIONS)


class Cause:
    """An event formula. `tag` tells its baseline's parameters from those of other causes.

    `columns` names the id and the time.
    """

    def __init__(
        self,
        name: str,
        formula: str,
        tag: tuple[str, ...],
        baseline: Baseline,
        markers: dict[str, MarkerModel],
        columns: tuple[str, str],
        frozen: dict[str, Any],
    ) -> None:
        self.name, self.formula, self.tag, self.baseline = name, formula, tag, baseline
        self.markers, (id, self.time), self.frozen = markers, columns, frozen
        self.response, self.side = parse_sides(formula, "Surv(time, event) ~ value(y)")
        terms, bars = split_bars(self.side)
        for bar in (bar for bar in bars if not is_grouping(bar, id)):
            raise DataError(
                f"An event formula has no {bar.text}. Share a marker's effects with effects(y). A "
                "centre may have an intercept, as (1 | centre)."
            )
        self.terms = [term for term in terms if term]
        self.groupings = [Grouping(name, bar.args[1].value, frozen) for bar in bars]
        for term in self.terms:
            self._check(term)
        self.covariates = [f for term in self.terms for f in term if not _is_association(f)]

    def _check(self, term: Term) -> None:
        spelled = ":".join(factor.text for factor in term)
        found = [node for factor in term for node in factor.walk() if _is_association(node)]
        if len(found) > 1 or any(node not in term for node in found):
            raise DataError(f"{spelled} {_NOT_LINEAR}")
        for node in term:
            of_marker = node.kind == "call" and not self.markers.keys().isdisjoint(node.names)
            if of_marker and not found and node.value not in ELEMENTWISE:
                known = suggest(node.value, ASSOCIATIONS)
                raise DataError(f"{node.text} is not a term for a marker. {known}")
        for node in found:
            if len(node.args) != 1 or node.args[0].kind != "name":
                raise DataError(
                    f"{node.text} takes a marker's name, which means its modelled scale, and "
                    f"options by keyword. The markers are {', '.join(self.markers)}."
                )
            allowed = ASSOCIATIONS[node.value][1]
            for option, given in node.keywords:
                if option != allowed:
                    raise DataError(f"{node.text}: its options are: {allowed or 'none'}.")
                value = constant(given)
                least = 0 if option == "lag" else math.ulp(0)
                if not (isinstance(value, int | float) and least <= value < math.inf):
                    raise DataError(f"In {node.text}: {option} must be a positive length of time.")

    def learn(self, exits: Points, events: np.ndarray, origin: float, strata: list[str]) -> None:
        """Freeze knots and levels, given each subject's exit and this cause's event times."""
        for node in squared(self.side, _is_association):
            if _is_association(node):
                raise DataError(f"{node.text}:{node.text} {_NOT_LINEAR}")
            refuse_square(node)
        for node in (f for term in self.terms for f in term if _is_association(f)):
            if (name := node.args[0].value) not in self.markers:
                raise DataError(f"In {node.text}: no such marker. {suggest(name, self.markers)}")
        end = float(exits.time.max())
        edges = [origin, *map(float, self.baseline.knots_for(events, origin, end)), end]
        if not np.all(np.diff(edges) > 0):
            raise DataError(
                f"The baseline's knots must increase, between {origin:g} and the longest "
                f"follow-up, {end:g}. They are {edges[1:-1]}."
            )
        self.frozen.update(edges=edges, strata=strata)
        self.design(exits)

    @property
    def edges(self) -> np.ndarray:
        """The origin, the baseline's knots and the longest follow-up."""
        return np.array(self.frozen["edges"])

    @cached_property
    def _expanded(self) -> tuple[list[Term], dict[Node, Association]]:
        """The terms with ``effects(y)`` spelled out, and the marker terms among their factors."""
        terms: list[Term] = []
        associations: dict[Node, Association] = {}
        for term in self.terms:
            node = next(filter(_is_association, term), None)
            if node is None:
                terms.append(term)
                continue
            kind, marker = ASSOCIATIONS[node.value][0], self.markers[node.args[0].value]
            variants = {node: {option: constant(value) for option, value in node.keywords}}
            if kind is Effect:
                # In brackets, so that the effect called log_variance is not the term of that name.
                variants = {
                    replace(node, value=f"[{x}]", text=f"{node.text}[{x}]"): {"label": x}
                    for x in marker.effects
                }
            for variant, options in variants.items():
                associations[variant] = kind(variant, self.name, marker, *self.span, **options)
                terms.append(tuple(variant if factor == node else factor for factor in term))
        return terms, associations

    @property
    def span(self) -> tuple[float, float]:
        """The origin and the longest follow-up."""
        return self.frozen["edges"][0], self.frozen["edges"][-1]

    @property
    def associations(self) -> dict[Node, Association]:
        """Its marker terms."""
        return self._expanded[1]

    @cached_property
    def design(self) -> Design:
        """Its covariates, and what multiplies each marker term."""
        return Design(self._expanded[0], self.frozen, self._in_baseline, self.associations)

    def _in_baseline(self, term: frozenset[Node]) -> bool:
        return all(f.names == [self.time] and f not in self.associations for f in term)

    @property
    def keys(self) -> list[Key]:
        """Its coefficients."""
        return [(self.name, label) for label in self.design.labels]

    @property
    def estimated_scales(self) -> list[WeightedArea]:
        """Its weighted areas whose scale is a parameter."""
        weighted = [a for a in self.associations.values() if isinstance(a, WeightedArea)]
        return [association for association in weighted if association.scale is None]

    @property
    def namers(self) -> list[Namer]:
        """For each stratum, what names its baseline's parameters."""

        def name(tags: tuple[str, ...], term: str, *number: int) -> Key:
            index = ", ".join([*map(str, number), *tags])
            return "baseline", f"{term}[{index}]" if index else term

        strata = [(level,) for level in self.frozen["strata"]] or [()]
        return [partial(name, (*self.tag, *stratum)) for stratum in strata]

    @property
    def parameters(self) -> Parameters:
        """Its coefficients, and any estimated scales."""
        of_marker = [any(f in self.associations for f, _ in each) for each in self.design.layout()]
        return {
            key: Parameter(Role.ASSOCIATION) if shared else FREE
            for key, shared in zip(self.keys, of_marker, strict=True)
        } | {t.scale_key: Parameter(Role.OTHER, *t.scale_range) for t in self.estimated_scales}

    @property
    def baseline_parameters(self) -> Parameters:
        """Its baseline's parameters, in every stratum."""
        strata = [self.baseline.parameters(self.edges, name) for name in self.namers]
        return {key: parameter for each in strata for key, parameter in each.items()}

    def predictors(self, points: Points, held: dict[str, Points]) -> Iterator[Linear]:
        """Yield what each of `keys` multiplies. Markers named in `held` are read at other times."""
        terms = {
            node: association(held.get(association.marker.name, points))
            for node, association in self.associations.items()
        }
        for column, choices in zip(self.design(points).T, self.design.layout(), strict=True):
            found = [terms[factor] for factor, _ in choices if factor in terms]
            coefficients, matrix = found[0] if found else ([Coefficient()], 1.0)
            yield Linear(coefficients, column[:, None] * matrix)

    def log_hazard(
        self, points: Points, stratum: np.ndarray, held: dict[str, Points]
    ) -> Iterator[Linear]:
        """Yield the parts that add up to the log hazard, given each point's stratum."""
        for k, name in enumerate(self.namers):
            coefficients, matrix = self.baseline.log_hazard(self.edges, name, points.time)
            yield Linear(coefficients, matrix * (stratum == k)[:, None])
        yield from (grouping(points) for grouping in self.groupings)
        for key, (coefficients, matrix) in zip(
            self.keys, self.predictors(points, held), strict=True
        ):
            yield Linear([coefficient.times(key) for coefficient in coefficients], matrix)

    def nodes(
        self, cohort: Cohort, episodes: Episodes, effort: np.ndarray, more: Iterable[Times] = ()
    ) -> Rule:
        """Place nodes in its episodes, split at `more` times too, by each subject's effort."""
        (origin, end), baseline, subject = self.span, self.baseline, episodes.subject
        pieces = cut(
            episodes.start, episodes.stop, subject, Times.join([*self.breaks(cohort), *more])
        )
        who = subject[pieces.owner]
        # More nodes alone gain little on a singularity at the origin, so the warp grows with them.
        warp = 1 + (baseline.warp - 1) * np.fmax(effort / 2, 1)
        low, high = ((time - origin) ** (1 / warp[who]) for time in pieces[1:])
        share = (high - low) / np.fmax(np.bincount(who, high - low), 1e-300)[who]
        wanted = _LEAST_NODES + baseline.nodes * share
        wanted += baseline.bends(self.edges) * (pieces.high - pieces.low) / (end - origin)
        rule = gauss(
            Pieces(pieces.owner, low, high), np.ceil(effort[who] * wanted - 1e-9).astype(int)
        )
        warp = warp[subject[rule.owner]]
        # On an age scale, a node very near the origin must not round to it.
        time = np.fmax(origin + rule.time**warp, np.nextafter(origin, np.inf))
        return Rule(rule.owner, time, rule.weight * warp * rule.time ** (warp - 1))

    def breaks(self, cohort: Cohort) -> list[Times]:
        """Find where the log hazard jumps or bends."""
        subjects = np.arange(len(cohort))
        found = [Times(subjects, np.full(len(cohort), t)) for t in self.baseline.jumps(self.edges)]
        found += [times for term in self.associations.values() for times in term.breaks(cohort)]
        return found + self.design.breaks(cohort)

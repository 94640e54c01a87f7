"""One cause's log hazard: its baseline in each stratum, its covariates and its marker terms."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points, Times
from jmlib.data.episodes import Episodes
from jmlib.errors import DataError
from jmlib.formula.design import Design
from jmlib.formula.syntax import Node, parse_sides, refuse_square, squared
from jmlib.model.associations import Association, WeightedArea
from jmlib.model.bars import Grouping, is_grouping, split_bars
from jmlib.model.baselines import Baseline, Namer
from jmlib.model.columns import Coefficient, Linear, coefficient_of
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import FREE, Key, Parameter, Parameters, Role
from jmlib.model.quadrature import Pieces, Rule, cut, gauss
from jmlib.model.terms import HazardTerms, leaves

_LEAST_NODES = 1.5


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
        (id, self.time), self.frozen = columns, frozen
        self.response, self.side = parse_sides(formula, "Surv(time, event) ~ value(y)")
        terms, bars = split_bars(self.side)
        for bar in (bar for bar in bars if not is_grouping(bar, id)):
            raise DataError(
                f"An event formula has no {bar.text}. Share a marker's effects with effects(y). A "
                "centre may have an intercept, as (1 | centre)."
            )
        self.terms = HazardTerms(name, [term for term in terms if term], markers, self.time, frozen)
        self.groupings = [Grouping(name, bar.args[1].value, frozen) for bar in bars]

    def learn(self, exits: Points, events: np.ndarray, origin: float, strata: list[str]) -> None:
        """Freeze knots and levels, given each subject's exit and this cause's event times."""
        for node in squared(self.side, lambda factor: bool(leaves(factor))):
            refuse_square(node)
        end = float(exits.time.max())
        edges = [origin, *map(float, self.baseline.knots_for(events, origin, end)), end]
        if not np.all(np.diff(edges) > 0):
            raise DataError(
                f"The baseline's knots must increase, between {origin:g} and the longest "
                f"follow-up, {end:g}. They are {edges[1:-1]}."
            )
        self.frozen.update(edges=edges, strata=strata)
        self.terms.learn(exits)

    @property
    def edges(self) -> np.ndarray:
        """The origin, the baseline's knots and the longest follow-up."""
        return np.array(self.frozen["edges"])

    @property
    def span(self) -> tuple[float, float]:
        """The origin and the longest follow-up."""
        return self.frozen["edges"][0], self.frozen["edges"][-1]

    @property
    def associations(self) -> dict[Node, Association]:
        """Its marker terms."""
        return self.terms.associations

    @property
    def design(self) -> Design:
        """Its covariates, and what multiplies each marker term."""
        return self.terms.design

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
        return {
            key: Parameter(Role.ASSOCIATION) if shared else FREE
            for key, shared in zip(self.keys, self.terms.of_markers, strict=True)
        } | {t.scale_key: Parameter(Role.OTHER, *t.scale_range) for t in self.estimated_scales}

    @property
    def baseline_parameters(self) -> Parameters:
        """Its baseline's parameters, in every stratum."""
        strata = [self.baseline.parameters(self.edges, name) for name in self.namers]
        return {key: parameter for each in strata for key, parameter in each.items()}

    def _designs(self, points: Points, held: dict[str, Points]) -> Callable[[Node], Linear]:
        """Return each marker term's design. Markers named in `held` are read at other times."""
        terms = self.associations
        return cache(lambda leaf: terms[leaf](held.get(terms[leaf].marker.name, points)))

    def log_hazard(
        self, points: Points, stratum: np.ndarray, held: dict[str, Points]
    ) -> Iterator[Linear]:
        """Yield the parts that add up to the log hazard, but for those that are `curved`."""
        for k, name in enumerate(self.namers):
            coefficients, matrix = self.baseline.log_hazard(self.edges, name, points.time)
            yield Linear(coefficients, matrix * (stratum == k)[:, None])
        yield from (grouping(points) for grouping in self.groupings)
        designs, curved = self._designs(points, held), self.terms.program.columns
        for j, (key, column) in enumerate(zip(self.keys, self.design(points).T, strict=True)):
            term = Linear(
                [Coefficient()], np.array([[curved[j].get(None, 0) if j in curved else 1]])
            )
            if j not in curved and (own := self.terms.of_markers[j]):
                term = self.terms.linear(own[0][0], points, designs)
            yield Linear(
                [each.times(key) for each in term.coefficients], column[:, None] * term.matrix
            )

    def curved(self, points: Points, held: dict[str, Points]) -> Iterator[Linear]:
        """Yield the designs that its program reads, and then those that weigh its steps."""
        program, designs = self.terms.program, self._designs(points, held)
        yield from (self.terms.linear(node, points, designs) for node in program.reads)
        for step in program.weighs:
            own = {j: each[step] for j, each in program.columns.items() if step in each}
            matrix = self.design(points)[:, list(own)] * list(own.values())
            yield Linear([coefficient_of(self.keys[j]) for j in own], matrix)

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
        return found + self.terms.breaks(cohort)

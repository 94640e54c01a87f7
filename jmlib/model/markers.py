"""A marker: a linear mixed model for its mean, and a linear model for its log variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points, Times
from jmlib.errors import DataError
from jmlib.formula.design import Design
from jmlib.formula.evaluate import Evaluator
from jmlib.formula.syntax import (
    expand,
    parse,
    parse_sides,
    refuse_square,
    squared,
)
from jmlib.model.bars import Grouping, OwnEffects, is_grouping, split_bars
from jmlib.model.columns import Linear, coefficient_of
from jmlib.model.families import Family
from jmlib.model.parameters import FREE, POSITIVE, Key, Parameters
from jmlib.model.validation.ranges import spread

VARIANCE_EFFECT = "log_variance"
SWAPPED = "The formulas seem to be swapped: the markers' come first, and the event's second."


@dataclass(frozen=True)
class Marker:
    """A repeatedly measured quantity, where a formula alone is not enough.

    Parameters
    ----------
    formula : str
        Its mixed model, such as ``"log(bili) ~ year + (year | id)"``. ``(year || id)`` makes its
        effects independent, and ``(1 | centre)`` adds an effect for each level of a column.
    variance : str, optional
        A right-hand side for the log residual variance, such as ``"after(start) + (1 | id)"``.
        ``(1 | id)`` gives each subject their own variance, correlated with their other effects.
    name : str, optional
        What association terms and results call it. By default, the column in its response.

    Examples
    --------
    >>> Marker("sbp ~ year + (year | id)", variance="(1 | id)").variance
    '(1 | id)'
    """

    formula: str
    variance: str | None = None
    name: str | None = None


class MarkerModel:
    """A marker's designs."""

    def __init__(self, marker: Marker, id: str, frozen: dict[str, Any]) -> None:
        self.source, self.frozen = marker, frozen
        self.response, side = parse_sides(marker.formula, f"y ~ time + (time | {id})")
        if self.response.calls("Surv"):
            raise DataError(SWAPPED)
        self.sides = [side]
        if len(self.response.names) != 1 and not (self.response.names and marker.name):
            raise DataError(
                f"The response {self.response.text} must use one column. If it uses several, "
                "name it: jm.Marker(formula, name=...)."
            )
        self.name: str = marker.name or self.response.names[0]
        fixed, bars = split_bars(side)
        # A lone bar is taken for the subject's, since it may be the id that is misspelt.
        own = [bar for bar in bars if not is_grouping(bar, id)] or bars[:1]
        if len(own) > 1:
            raise DataError(
                f"Put a subject's effects in one (... | {id}), or (... || {id}) to make them "
                "independent. A centre may have only an intercept, as (1 | centre)."
            )
        if not own or not expand(own[0].args[0]):
            raise DataError(f"The formula of {self.name} needs random effects, as (1 | {id}).")
        self.fixed, self.random = Design(fixed, frozen), OwnEffects(own[0], frozen, "anchor")
        self.groupings = [
            Grouping(self.name, b.args[1].value, frozen) for b in bars if b not in own
        ]
        self.designs = [self.fixed, self.random.design]
        self.spread: Design | None = None
        self.own_variance: OwnEffects | None = None
        if marker.variance is not None:
            if "~" in marker.variance:
                raise DataError(f'A variance has no response and no ~, as in "(1 | {id})".')
            self.sides.append(parse(marker.variance))
            terms, bars = split_bars(self.sides[1])
            own_only = [(expand(bar.args[0]), is_grouping(bar, id)) for bar in bars]
            if own_only not in ([], [([()], False)]) or () not in terms:
                raise DataError(f"A variance keeps its intercept, and may only add (1 | {id}).")
            self.spread = Design(terms, frozen)
            self.own_variance = OwnEffects(bars[0], frozen, "variance anchor") if bars else None
            self.designs.append(self.spread)
        self.family = Family()

    def measured(self, cohort: Cohort) -> np.ndarray:
        """Return the rows of the visits at which it was measured."""
        given = [~np.isnan(cohort.readings[name].numbers) for name in self.response.names]
        return np.flatnonzero(np.all(given, axis=0))

    def readings(self, cohort: Cohort) -> tuple[Points, np.ndarray]:
        """Return the visits at which it was measured, and its values on the modelled scale."""
        points = cohort.at_visits(self.measured(cohort))
        return points, Evaluator(points, self.frozen).vector(self.response)

    def learn(self, cohort: Cohort, anchor: float | None) -> None:
        """Freeze knots and levels, and move the random intercept to the time `anchor`."""
        for factor in (factor for side in self.sides for factor in squared(side)):
            refuse_square(factor)
        points, y = self.readings(cohort)
        if not len(y):
            raise DataError(f"The marker {self.response.text} has no readings in visits.")
        if len(np.unique(y)) < 3:
            raise DataError(
                f"The marker {self.response.text} has {len(np.unique(y))} different values in "
                f"{len(y):,} readings. A marker must be continuous, not constant or two-valued."
            )
        for design in self.designs:
            design(points)
        for own in filter(None, (self.random, self.own_variance)):
            own.learn(points, anchor)
        self.frozen["readings"] = spread(y, 5)

    @property
    def effects(self) -> dict[str, tuple[OwnEffects, int]]:
        """Each random effect's label, with its bar and its number there."""
        effects = {label: (self.random, j) for j, label in enumerate(self.random.design.labels)}
        return effects | ({VARIANCE_EFFECT: (self.own_variance, 0)} if self.own_variance else {})

    @property
    def mean_keys(self) -> list[Key]:
        """The fixed effects."""
        return [(self.name, label) for label in self.fixed.labels]

    @property
    def variance_keys(self) -> list[Key]:
        """The parameters of the residual variance."""
        if self.spread is None:
            return [(self.name, "sigma")]
        return [(f"{self.name} variance", label) for label in self.spread.labels]

    @property
    def parameters(self) -> Parameters:
        """All its parameters but those of its random effects."""
        variance = dict.fromkeys(self.variance_keys, POSITIVE if self.spread is None else FREE)
        return dict.fromkeys(self.mean_keys, FREE) | variance

    def predictors(self, points: Points, *given: Any) -> list[np.ndarray]:
        """Return what its family takes, `given` the other arguments of `Linear.evaluate`."""
        return [part(points).evaluate(points, *given) for part in (self.mean, self.log_variance)]

    def mean(self, points: Points) -> Linear:
        """Return the true value m(t): its fixed columns, then the subject's, then any centre's."""
        fixed = Linear([coefficient_of(key) for key in self.mean_keys], self.fixed(points))
        return Linear.sum(fixed, self.random(points), *(each(points) for each in self.groupings))

    def log_variance(self, points: Points) -> Linear:
        """Return log σ²(t): fixed columns, then any random ones."""
        if self.spread is None:
            sigma = coefficient_of(self.variance_keys[0], logged=True)
            return Linear([sigma], np.full((len(points), 1), 2.0))
        fixed = Linear([coefficient_of(key) for key in self.variance_keys], self.spread(points))
        return Linear.sum(fixed, self.own_variance(points)) if self.own_variance else fixed

    def breaks(self, cohort: Cohort, *, knots: bool = False) -> Times:
        """Find where its mean jumps or bends."""
        designs = (self.fixed, self.random.design)
        return Times.join(t for design in designs for t in design.breaks(cohort, knots=knots))

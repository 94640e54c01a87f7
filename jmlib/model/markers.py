"""A marker: a linear mixed model for its mean, and a linear model for its log variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jmlib.data.cohort import Cohort, Points, Times
from jmlib.errors import DataError
from jmlib.formula.design import Design
from jmlib.formula.evaluate import Evaluator
from jmlib.formula.syntax import (
    Node,
    Term,
    column,
    expand,
    parse,
    parse_sides,
    refuse_square,
    squared,
)
from jmlib.model.columns import Coefficient, Linear, coefficient_of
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
        Its mixed model, such as ``"log(bili) ~ year + (year | id)"``.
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


def _split(side: Node, id: str) -> tuple[list[Term], list[Term]]:
    """Separate the fixed terms from those on the left of the bar."""
    terms = expand(side)
    bars = [term for term in terms if any(factor.applies("|") for factor in term)]
    if len(bars) > 1 or any(len(term) > 1 for term in bars):
        raise DataError(
            f"Put all random effects in one (... | {id}), added to the rest. They are correlated."
        )
    return [term for term in terms if term not in bars], expand(bars[0][0].args[0]) if bars else []


class MarkerModel:
    """A marker's designs. Its effects sit from `first` on, and its variance effect at `own`."""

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
        fixed, random = _split(side, id)
        if not random:
            raise DataError(f"The formula of {self.name} needs random effects, as (1 | {id}).")
        self.fixed, self.random = Design(fixed, frozen), Design(random, frozen)
        self.spread: Design | None = None
        self.has_own_variance = False
        if marker.variance is not None:
            if "~" in marker.variance:
                raise DataError(f'A variance has no response and no ~, as in "(1 | {id})".')
            self.sides.append(parse(marker.variance))
            terms, random = _split(self.sides[1], id)
            if random not in ([], [()]) or () not in terms:
                raise DataError(f"A variance keeps its intercept, and may only add (1 | {id}).")
            self.spread, self.has_own_variance = Design(terms, frozen), bool(random)
        self.designs = [d for d in (self.fixed, self.random, self.spread) if d is not None]
        self.family, self.first = Family(), 0
        self.own: int | None = None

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
        # Only now is the id known to be a column, and so fit to be recommended.
        for side in self.sides:
            for bar in (f for term in expand(side) for f in term if f.applies("|")):
                if bar.args[1] != column(id := cohort.id):
                    raise DataError(
                        f"In {bar.text}: random effects are by subject, as (... | {id})."
                    )
            for factor in squared(side):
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
        offsets = np.zeros(len(self.random.labels))
        if anchor is not None and () in self.random.terms:
            there = self.random(cohort.everyone(anchor))
            offsets[1:] = np.where(np.ptp(there, axis=0) == 0, there[0], 0)[1:]
        self.frozen["anchor"] = offsets.tolist()
        self.frozen["readings"] = spread(y, 5)

    @property
    def shear(self) -> np.ndarray:
        """The map from the effects that are sampled to those that are reported.

        On an age scale the reported intercept is at birth, far from any data. The one that is
        sampled and given a prior is at the origin, so that shifting all times changes nothing.
        """
        shear = np.eye(len(self.frozen["anchor"]))
        shear[0] -= self.frozen["anchor"]
        return shear

    @property
    def effects(self) -> dict[str, int]:
        """Each random effect's label and position."""
        effects = {label: self.first + j for j, label in enumerate(self.random.labels)}
        return effects if self.own is None else effects | {VARIANCE_EFFECT: self.own}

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
        """Return what its family takes, `given` the arguments of `Linear.evaluate`."""
        return [part(points).evaluate(*given) for part in (self.mean, self.log_variance)]

    def mean(self, points: Points) -> Linear:
        """Return the true value m(t): fixed columns, then random ones."""
        random = self.random(points) @ self.shear
        effects = [Coefficient(effect=self.first + j) for j in range(random.shape[1])]
        fixed = [coefficient_of(key) for key in self.mean_keys]
        return Linear(fixed + effects, np.hstack([self.fixed(points), random]))

    def log_variance(self, points: Points) -> Linear:
        """Return log σ²(t): fixed columns, then any random one."""
        ones = np.ones((len(points), 1))
        if self.spread is None:
            return Linear([coefficient_of(self.variance_keys[0], logged=True)], 2 * ones)
        fixed = Linear([coefficient_of(key) for key in self.variance_keys], self.spread(points))
        if self.own is None:
            return fixed
        own = Coefficient(effect=self.own)
        return Linear([*fixed.coefficients, own], np.hstack([fixed.matrix, ones]))

    def breaks(self, cohort: Cohort, *, knots: bool = False) -> Times:
        """Find where its mean jumps or bends."""
        designs = (self.fixed, self.random)
        return Times.join(t for design in designs for t in design.breaks(cohort, knots=knots))

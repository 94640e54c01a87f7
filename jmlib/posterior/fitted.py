"""Posterior draws with their model and data: what every kind of result starts from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jmlib.data.followup import Observed
from jmlib.inference.diagnostics import diagnose
from jmlib.inference.evaluator import Evaluator
from jmlib.inference.integrator import thinned
from jmlib.kernel.jobs import Draws
from jmlib.model.priors.distributions import Coordinate
from jmlib.model.specification import Specification


@dataclass(eq=False)
class Fitted:
    """The state of a fit. `values` is by chain, draw and parameter. `kept` holds slow results."""

    spec: Specification
    values: np.ndarray
    statistics: dict[str, np.ndarray]
    coordinates: list[Coordinate]
    data: Observed | None
    attempt: str | None = None
    kept: dict[str, Any] = field(default_factory=dict)

    @property
    def observed(self) -> Observed:
        """The data that it was fitted to."""
        if self.data is None:
            raise ValueError("This fit was saved without its data, which this operation needs.")
        return self.data

    @property
    def theta(self) -> np.ndarray:
        """The parameters, chain after chain."""
        return self.values.reshape(-1, self.values.shape[-1])

    @property
    def divergences(self) -> int:
        """The number of draws that diverged."""
        return int(self.statistics["diverging"].sum())

    def draws(self, most: int | None = None) -> Draws:
        """Return all the draws, or at most so many evenly spaced ones, as the kernel takes them."""
        return self.spec.as_draws(self.theta[thinned(len(self.theta), most or len(self.theta))])

    @cached_property
    def opened(self) -> "Fitted":
        """The same fit for predictions, whose subjects may come from new centres."""
        return replace(self, spec=self.spec.opened) if self.spec.groupings else self

    @cached_property
    def central(self) -> Draws:
        """The posterior mean."""
        return self.spec.as_draws(self.theta.mean(axis=0)[None])

    @cached_property
    def diagnostics(self) -> dict[str, np.ndarray]:
        """Each parameter's effective sample sizes and R-hat."""
        return diagnose(self.values)

    @cached_property
    def evaluator(self) -> Evaluator:
        """The likelihood, with its quadrature checked at the posterior mean."""
        return Evaluator(self.spec, self.observed).near(self.central)

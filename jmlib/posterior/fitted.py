"""Posterior draws with their model and data: what every kind of result starts from."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jmlib.data.cohort import Cohort
from jmlib.data.followup import FollowUp
from jmlib.inference import integrator as marginal
from jmlib.inference.evaluator import Assembly
from jmlib.kernel.jobs import Draws
from jmlib.model.priors.coordinates import as_draws
from jmlib.model.priors.distributions import Coordinate
from jmlib.model.specification import Specification
from jmlib.posterior import summaries


class Observed(NamedTuple):
    """The data that a model is fitted to."""

    cohort: Cohort
    follow_up: FollowUp


class Fitted:
    """The state of a fit. `values` is by chain, draw and parameter."""

    def __init__(
        self,
        spec: Specification,
        values: np.ndarray,
        statistics: dict[str, np.ndarray],
        coordinates: list[Coordinate],
        observed: Observed | None,
        diagnostics: dict[str, np.ndarray] | None = None,
    ) -> None:
        self.spec, self.values, self.statistics = spec, values, statistics
        self.coordinates, self._observed = coordinates, observed
        self._diagnosed = diagnostics
        self._theta = values.reshape(-1, values.shape[-1])
        self._marginals: dict[str, marginal.Marginal] = {}

    @property
    def observed(self) -> Observed:
        """The data that it was fitted to."""
        if self._observed is None:
            raise ValueError("This fit was saved without its data, which this operation needs.")
        return self._observed

    def posterior(self, most: int) -> Draws:
        """Return at most so many evenly spaced draws, as the engine takes them."""
        return as_draws(self.spec, self._theta[marginal.thinned(len(self._theta), most)])

    @cached_property
    def _diagnostics(self) -> dict[str, np.ndarray]:
        return self._diagnosed or summaries.diagnose(self.values)

    @cached_property
    def _plug_in(self) -> Draws:
        return as_draws(self.spec, self._theta.mean(axis=0)[None])

    @cached_property
    def assembly(self) -> Assembly:
        """The data as the engine reads them, with quadrature checked at the posterior mean."""
        assembly = Assembly(self.spec, *self.observed)
        assembly.refine(self._plug_in)
        return assembly

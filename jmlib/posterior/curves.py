"""What a fit says of its own subjects, and the curves among its parameters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmlib.errors import suggest
from jmlib.formula.syntax import column
from jmlib.inference import integrator as marginal
from jmlib.model.associations import ASSOCIATIONS, WeightedArea, half_normal_weight
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.landmark import checked_times
from jmlib.posterior.summaries import estimates
from jmlib.seeds import Seed

_KINDS = ("value", "slope", "area", "average", "log_variance")
_MOST_VALUES = 250_000_000


class Curves(Fitted):
    """The methods of a fit that give its latent quantities."""

    def _by_subject(self, name: str, values: np.ndarray, draws: int, **last: Any) -> Any:
        import xarray as xr

        cohort, rows = self.observed.cohort, marginal.thinned(len(self._theta), draws)
        subject = "subject" if self.spec.id in ("draw", *last) else self.spec.id
        coords = {"draw": rows, subject: np.asarray(cohort.index)} | last
        return xr.DataArray(values[:, cohort.listed], coords, list(coords), name=name)

    def _effects(self, draws: int, width: int, seed: Seed) -> np.ndarray:
        if draws * len(self.observed.cohort) * max(width, self.spec.size) > _MOST_VALUES:
            raise ValueError(f"That is over {_MOST_VALUES:,} values. Ask for fewer draws.")
        return marginal.redraw_effects(self.assembly, self.posterior(draws), seed)

    def random_effects(self, draws: int = 500, *, seed: Seed = 0) -> Any:
        """Draw each subject's random effects, given their readings and their outcome.

        A fit does not store these. They are redrawn at evenly spaced rows of `draws()`.

        Returns
        -------
        xarray.DataArray
            By ``draw``, subject and ``effect``. The subjects' dimension is named after the id
            column, or is ``subject`` if that name is taken.
        """
        effects, labels = self._effects(draws, 1, seed) @ self.spec.shear.T, self.spec.effects
        values = effects[..., list(labels.values())]
        return self._by_subject("random_effects", values, draws, effect=list(labels))

    def trajectories(
        self,
        times: ArrayLike,
        kind: str = "value",
        *,
        marker: str | None = None,
        draws: int = 200,
        seed: Seed = 0,
    ) -> Any:
        """Draw each fitted subject's true trajectory, given all their readings and their outcome.

        Parameters
        ----------
        times : array_like
            Where to evaluate it.
        kind : {"value", "slope", "area", "average", "log_variance"}
            What to evaluate, as in an event formula.
        marker : str, optional
            Which marker, if there are several.
        draws, seed : int
            As for `random_effects`; with the same ones, the effects are the same.

        Returns
        -------
        xarray.DataArray
            By ``draw``, subject and ``time``.
        """
        if kind not in _KINDS:
            raise ValueError(f"There is no kind {kind!r}. {suggest(kind, _KINDS)}")
        spec, chosen = self.spec, self.spec.marker(marker)
        read = None if kind in ("area", "average") else self.observed.cohort
        targets, name = checked_times(spec, np.ravel(times), read), f"{kind}({chosen.name})"
        term = ASSOCIATIONS[kind][0](column(name), "", chosen, spec.origin, spec.end)
        given = spec.keys, self.posterior(draws).theta, self._effects(draws, len(targets), seed)
        values = [term(self.observed.cohort.everyone(time)).evaluate(*given) for time in targets]
        return self._by_subject(name, np.stack(values, axis=-1), draws, time=targets)

    def baseline_hazard(
        self, times: ArrayLike | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Return h₀(t): the hazard with every covariate and marker term at zero.

        The columns are ``cause``, ``stratum`` if there are strata, ``time``, ``mean``, ``lower``
        and ``upper``. By default the times span the follow-up.
        """
        spec, tables = self.spec, []
        everywhere = np.linspace(spec.origin, spec.end, 101)[1:]
        targets = checked_times(spec, np.ravel(everywhere if times is None else times))
        for cause in spec.causes:
            strata = [{"stratum": name} for name in cause.frozen["strata"]] or [{}]
            for stratum, name in zip(strata, cause.namers, strict=True):
                design = cause.baseline.log_hazard(cause.edges, name, targets)
                hazard = np.exp(design.evaluate(spec.keys, self._theta, np.empty(0)))
                labels = {"cause": cause.name, **stratum, "time": targets}
                tables.append(pd.DataFrame(labels | estimates(hazard, level)))
        return pd.concat(tables, ignore_index=True)

    def weight_function(
        self, lags: ArrayLike | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Return the weight that each ``weighted_area`` gives to the marker some time ago.

        The columns are ``part``, ``term``, ``lag``, ``mean``, ``lower`` and ``upper``. Weights are
        per unit of time, and integrate to 1 over the longest follow-up.
        """
        spec, tables, span = self.spec, [], self.spec.end - self.spec.origin
        ago = np.ravel(np.linspace(0, span, 201) if lags is None else lags).astype(float)
        for term in (term for cause in spec.causes for term in cause.associations.values()):
            if isinstance(term, WeightedArea):
                scale = term.scale or self._theta[:, [spec.keys.index(term.scale_key)]]
                weights = np.atleast_2d(half_normal_weight(ago, scale, span) * (ago >= 0))
                labels = {"part": term.part, "term": term.node.text, "lag": ago}
                tables.append(pd.DataFrame(labels | estimates(weights, level)))
        if not tables:
            raise ValueError("This model has no weighted_area() term.")
        return pd.concat(tables, ignore_index=True)

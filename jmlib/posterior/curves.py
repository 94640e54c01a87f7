"""What a fit says of its own subjects, and the curves among its parameters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmlib.errors import suggest
from jmlib.formula.syntax import column
from jmlib.inference.integrator import thinned
from jmlib.model.associations import ASSOCIATIONS, WeightedArea, half_normal_weight
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.landmark import checked_times
from jmlib.posterior.summaries import estimates
from jmlib.seeds import Seed

_KINDS = ("value", "slope", "area", "average", "log_variance")
_MOST_VALUES = 250_000_000


def _by_subject(fit: Fitted, name: str, values: np.ndarray, draws: int, **last: Any) -> Any:
    import xarray as xr

    cohort, rows = fit.observed.cohort, thinned(len(fit.theta), draws)
    subject = "subject" if fit.spec.id in ("draw", *last) else fit.spec.id
    coords = {"draw": rows, subject: np.asarray(cohort.index)} | last
    return xr.DataArray(values[:, cohort.listed], coords, list(coords), name=name)


def _effects(fit: Fitted, draws: int, width: int, seed: Seed) -> np.ndarray:
    if draws * len(fit.observed.cohort) * max(width, fit.spec.effects.size) > _MOST_VALUES:
        raise ValueError(f"That is over {_MOST_VALUES:,} values. Ask for fewer draws.")
    return fit.evaluator.integrator.draw_effects(fit.draws(draws), np.random.default_rng(seed))


def random_effects(fit: Fitted, draws: int, seed: Seed) -> Any:
    """Draw each subject's random effects, given their readings and their outcome."""
    effects, labels = (
        _effects(fit, draws, 1, seed) @ fit.spec.effects.shear.T,
        fit.spec.effects.labels,
    )
    values = effects[..., list(labels.values())]
    return _by_subject(fit, "random_effects", values, draws, effect=list(labels))


def trajectories(
    fit: Fitted, times: ArrayLike, kind: str, marker: str | None, draws: int, seed: Seed
) -> Any:
    """Draw each fitted subject's true trajectory, given all their readings and their outcome."""
    if kind not in _KINDS:
        raise ValueError(f"There is no kind {kind!r}. {suggest(kind, _KINDS)}")
    spec, chosen = fit.spec, fit.spec.marker(marker)
    read = None if kind in ("area", "average") else fit.observed.cohort
    targets, name = checked_times(spec, np.ravel(times), read), f"{kind}({chosen.name})"
    term = ASSOCIATIONS[kind][0](column(name), "", chosen, spec.origin, spec.end)
    given = spec.position, fit.draws(draws).theta, _effects(fit, draws, len(targets), seed)
    values = [term(at).evaluate(at, *given) for at in map(fit.observed.cohort.everyone, targets)]
    return _by_subject(fit, name, np.stack(values, axis=-1), draws, time=targets)


def weight_function(fit: Fitted, lags: ArrayLike | None, level: float) -> pd.DataFrame:
    """Return the weight that each ``weighted_area`` gives to the marker some time ago."""
    spec, tables, span = fit.spec, [], fit.spec.end - fit.spec.origin
    ago = np.ravel(np.linspace(0, span, 201) if lags is None else lags).astype(float)
    for term in (term for cause in spec.causes for term in cause.associations.values()):
        if isinstance(term, WeightedArea):
            scale = term.scale or fit.theta[:, [spec.position[term.scale_key]]]
            weights = np.atleast_2d(half_normal_weight(ago, scale, span) * (ago >= 0))
            labels = {"part": term.part, "term": term.node.text, "lag": ago}
            tables.append(pd.DataFrame(labels | estimates(weights, level)))
    if not tables:
        raise ValueError("This model has no weighted_area() term.")
    return pd.concat(tables, ignore_index=True)

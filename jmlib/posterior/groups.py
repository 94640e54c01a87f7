"""The groups that ArviZ's data gain on request: the log-likelihood and the log prior."""

from dataclasses import replace

import numpy as np
import xarray

from jmlib.model.priors.sampling import log_priors
from jmlib.posterior.criteria import marginal
from jmlib.posterior.fitted import Fitted
from jmlib.posterior.summaries import variables


def _by_draw(fit: Fitted, values: np.ndarray, dimension: str, labels: object) -> xarray.DataArray:
    chains, draws, _ = fit.values.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), dimension: labels}
    return xarray.DataArray(values.reshape(chains, draws, -1), coords, list(coords))


def log_likelihood(fit: Fitted, part: str) -> xarray.Dataset:
    """Return each subject's marginal log-likelihood at every draw."""
    cohort = fit.observed.cohort
    values = marginal(replace(fit, kept={}), part, None).values[:, cohort.listed]
    dimension = "subject" if cohort.id in ("chain", "draw", part) else cohort.id
    return xarray.Dataset({part: _by_draw(fit, values, dimension, np.asarray(cohort.index))})


def log_prior(fit: Fitted) -> xarray.Dataset:
    """Return each prior's log density at every draw, with a variable for each part."""
    densities = log_priors(fit.spec, fit.coordinates, fit.draws())
    keys, values = list(densities), np.transpose(list(densities.values()))
    return xarray.Dataset(
        {
            name: _by_draw(fit, values[:, rows], f"{name}_term", [keys[j][1] for j in rows])
            for name, rows in variables(keys).items()
        }
    )

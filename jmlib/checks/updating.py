"""How far the data moved each prior."""

import numpy as np
import pandas as pd

from jmlib.fit import JointFit
from jmlib.model.parameters import Role
from jmlib.model.priors.coordinates import pack_coordinates
from jmlib.model.priors.sampling import sample_prior
from jmlib.posterior.summaries import tails
from jmlib.seeds import Seed

_PRIOR_DRAWS = 10_000


def prior_updating(fit: JointFit, *, level: float = 0.95, seed: Seed = 0) -> pd.DataFrame:
    """Compare each parameter's posterior with its prior.

    Intervals are compared, not SDs, because a prior with heavy tails may have no SD. A spline
    baseline's coefficients are left out: their prior is set by ``smoothing``, which is shown.

    Parameters
    ----------
    fit : JointFit
        A fit, none of whose priors is flat.
    level : float
        The probability of both central intervals.
    seed : int or numpy.random.Generator, optional
        Seeds the 10,000 draws from the priors.

    Returns
    -------
    pandas.DataFrame
        By part and term: ``prior_lower`` and ``prior_upper``; the posterior's ``lower`` and
        ``upper``; ``width_ratio``, the posterior interval's width over the prior's, near 1 if the
        data taught little; and ``prior_below``, the prior probability below the posterior median,
        near 0 or 1 if the data and the prior disagree.

    Examples
    --------
    >>> import jmlib as jm
    >>> visits, subjects = jm.datasets.load_aids()
    >>> fit = jm.JointModel(
    ...     "sqrt(cd4) ~ month + (1 | id)", "Surv(followup, died) ~ value(cd4)",
    ...     visits=visits, subjects=subjects, id="id", time="month", baseline="weibull",
    ... ).fit(seed=1)
    >>> bool(prior_updating(fit).loc[("event", "value(cd4)"), "width_ratio"] < 0.1)
    True
    """
    spec, posterior = fit._fitted.spec, fit.draws()
    packed = pack_coordinates(fit._fitted.coordinates, spec)
    prior = sample_prior(spec, packed, _PRIOR_DRAWS, np.random.default_rng(seed))
    before, after = (np.quantile(draws, tails(level), axis=0) for draws in (prior, posterior))
    columns = {
        "prior_lower": before[0],
        "prior_upper": before[1],
        "lower": after[0],
        "upper": after[1],
        "width_ratio": (after[1] - after[0]) / (before[1] - before[0]),
        "prior_below": np.mean(prior < np.median(posterior, axis=0), axis=0),
    }
    return pd.DataFrame(columns, posterior.columns).drop(spec.having(Role.PENALISED))

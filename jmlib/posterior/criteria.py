"""How well a fit predicts: LOO, WAIC and DIC."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from jmlib.data.followup import FollowUp
from jmlib.inference import integrator as marginal
from jmlib.inference.evaluator import Assembly
from jmlib.posterior.fitted import Fitted

_CRITERION_DRAWS, _LEAST_DRAWS = 1000, 50


def _dic(mean_log_likelihood: float, at_mean: float, kind: str) -> pd.Series:
    """Return the deviance information criterion."""
    p_d = 2 * (at_mean - mean_log_likelihood)
    values = {"dic": -2 * at_mean + 2 * p_d, "p_d": p_d, "deviance_at_mean": -2 * at_mean}
    return pd.Series(values, name=f"{kind} DIC")


def _waic(values: np.ndarray) -> pd.Series:
    """Return the widely applicable information criterion."""
    penalty = values.var(axis=0, ddof=1)
    elpd = logsumexp(values, axis=0) - np.log(len(values)) - penalty
    se = np.sqrt(len(elpd) * elpd.var())
    result = {"waic": -2 * elpd.sum(), "elpd_waic": elpd.sum(), "se": se, "p_waic": penalty.sum()}
    return pd.Series(result, name="marginal WAIC")


def _loo(values: np.ndarray, ids: pd.Index, efficiency: float) -> Any:
    """Return ArviZ's Pareto-smoothed leave-one-subject-out result."""
    import arviz_stats
    from arviz_base import from_dict

    dimension = "subject" if ids.name in ("chain", "draw", "joint") else ids.name
    data = from_dict(
        {"posterior": {"unused": values[None, :, 0]}, "log_likelihood": {"joint": values[None]}},
        coords={dimension: np.asarray(ids)},
        dims={"joint": [dimension]},
    )
    return arviz_stats.loo(data, pointwise=True, reff=efficiency)


class Criteria(Fitted):
    """The methods of a fit that score it."""

    def _marginal(self, part: str) -> marginal.Marginal:
        if part not in ("joint", "event"):
            raise ValueError(f'part is "joint" or "event", not {part!r}.')
        if part not in self._marginals:
            draws = self.posterior(_CRITERION_DRAWS)
            if part == "joint":
                self._marginals[part] = marginal.marginal_log_likelihood(self.assembly, draws)
            else:
                cohort, follow_up = self.observed
                unknown = FollowUp.censored(follow_up.entry, follow_up.entry)
                history = Assembly(self.spec, cohort, unknown)
                history.aim(self._plug_in)
                given, joint = (
                    marginal.marginal_log_likelihood(history, draws),
                    self._marginal("joint"),
                )
                error = np.hypot(joint.error, given.error)
                self._marginals[part] = marginal.Marginal(joint.values - given.values, error)
        return self._marginals[part]

    def integration_error(self, part: str = "joint") -> pd.Series:
        """Return the numerical SD of each subject's marginal log-likelihood at one draw.

        It is measured by integrating twice with independent points. Errors are independent
        between draws, so they mostly cancel in `loo`, `waic` and `dic`.
        """
        cohort = self.observed.cohort
        return pd.Series(self._marginal(part).error[cohort.listed], cohort.index, name="error")

    def loo(self, part: str = "joint") -> Any:
        """Estimate how well each subject is predicted by a fit to the others.

        Random effects are integrated out, at 1,000 evenly spaced draws.

        Parameters
        ----------
        part : {"joint", "event"}
            Score all of a subject's data, or their outcome given their readings.

        Returns
        -------
        arviz.ELPDData
            Pareto-smoothed importance sampling, with ``elpd``, ``se``, and ``elpd_i`` and
            ``pareto_k`` for each subject.
        """
        if len(self._theta) < _LEAST_DRAWS:
            raise ValueError(
                f"Leaving subjects out needs a fit with at least {_LEAST_DRAWS} draws."
            )
        cohort, values = self.observed.cohort, self._marginal(part).values
        efficiency = min(1.0, self._diagnostics["ess_bulk"].mean() / len(values))
        return _loo(values[:, cohort.listed], cohort.index, efficiency)

    def waic(self, part: str = "joint") -> pd.Series:
        """Return the marginal ``waic`` (a deviance), ``elpd_waic``, its ``se`` and ``p_waic``."""
        return _waic(self._marginal(part).values)

    def dic(self, kind: str = "marginal") -> pd.Series:
        """Return ``dic``, the effective number of parameters ``p_d``, and ``deviance_at_mean``.

        Parameters
        ----------
        kind : {"marginal", "conditional"}
            Whether random effects are integrated out, or count as parameters. The conditional
            kind asks about more data from the same subjects, and is a poor guide to structure.
        """
        if kind == "conditional":
            draws = self.posterior(_CRITERION_DRAWS)
            both = marginal.conditional_log_likelihoods(self.assembly, draws, self._plug_in)
            return _dic(*both, kind)
        if kind != "marginal":
            raise ValueError(f'kind is "marginal" or "conditional", not {kind!r}.')
        at_mean = marginal.marginal_log_likelihood(self.assembly, self._plug_in, points=4096).values
        return _dic(self._marginal("joint").values.sum(axis=1).mean(), at_mean.sum(), kind)

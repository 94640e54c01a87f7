"""Scores with intervals, for several models of the same subjects under the same weights.

Each score is nearly a weighted mean of the subjects' influences on it. So its variance, and that of
a difference, is the one that `Weights.mean` gives, which allows for the weights being estimated.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import nnls
from scipy.special import expit, logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from jmlib.accuracy.censoring import Weights
from jmlib.accuracy.window import Window

NULL = "null"
_LEAST_RISK = 1e-6

type Interval = tuple[float, float, float]


class Score(NamedTuple):
    """An estimate, and each subject's influence on it."""

    estimate: float
    influence: np.ndarray


def _auc(risk: np.ndarray, case: np.ndarray, weights: np.ndarray) -> Score:
    place = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(place, weights * group) for group in (case, ~case))
    below = [(each.cumsum() - each / 2)[place] / each.sum() for each in (cases, controls)]
    ordered, share = np.where(case, below[1], 1 - below[0]), cases.sum() / weights.sum()
    auc = np.average(ordered, weights=weights * case)
    return Score(auc, (ordered - auc) / np.where(case, share, 1 - share))


def _brier(risk: np.ndarray, case: np.ndarray, weights: np.ndarray) -> Score:
    return Score(np.average((case - risk) ** 2, weights=weights), (case - risk) ** 2)


def _slope(risk: np.ndarray, case: np.ndarray, weights: np.ndarray) -> Score:
    """Regress the outcome on the log odds. There is no slope if they separate it, or are equal."""
    odds, known = logit(risk.clip(_LEAST_RISK, 1 - _LEAST_RISK)), weights > 0
    cases, controls = odds[known & case], odds[known & ~case]
    if cases.min() >= controls.max() or cases.max() <= controls.min():
        return Score(np.nan, np.zeros(len(risk)))
    x = np.c_[np.ones(len(risk)), odds - odds.mean()]
    beta = GLM(1.0 * case[known], x[known], Binomial(), var_weights=weights[known]).fit().params
    fitted = expit(x @ beta)
    information = (x.T * weights * fitted * (1 - fitted)) @ x / len(x)
    return Score(beta[1], x @ np.linalg.pinv(information)[1] * (case - fitted))


def _ratio(risk: np.ndarray, case: np.ndarray, weights: np.ndarray) -> Score:
    expected = risk.mean() or np.nan
    ratio = np.average(case, weights=weights) / expected
    return Score(ratio, (case - ratio * risk) / expected)


MEASURES = {
    "auc": _auc,
    "brier": _brier,
    "calibration_slope": _slope,
    "observed_to_expected": _ratio,
}


def _margin(influence: np.ndarray, weights: Weights, groups: np.ndarray | None) -> float:
    """Return half the width of a 95% interval, which is wider if a group's members are alike."""
    mean, variance = weights.mean(influence)
    errors, count = weights.values * (influence - mean), len(influence)
    margin = stats.t.ppf(0.975, count - 1) * np.sqrt(max(variance, 0))
    if groups is None or not margin > 0:
        return margin
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], errors)
    if (count := len(sums)) < 2:
        return margin
    inflation = count / (count - 1) * (sums @ sums) / (errors @ errors)
    return max(margin, stats.t.ppf(0.975, count - 1) * np.sqrt(variance * inflation))


def _interval(measure: str, estimate: float, margin: float) -> Interval:
    """Make the interval symmetric on a scale on which the measure has no bounds."""
    steps = np.array([-margin, margin])
    if measure in ("auc", "brier"):
        room = estimate * (1 - estimate)
        lower, upper = expit(logit(estimate) + steps / room) if room > 1e-12 else [np.nan] * 2
    elif measure == "observed_to_expected":
        lower, upper = estimate * np.exp(steps / estimate)
    else:
        lower, upper = estimate + steps
    return estimate, lower, upper


def shared_weights(windows: Mapping[str, Window]) -> Weights:
    """Return the weights of the model that best tells cases from controls."""
    first = next(iter(windows.values()))
    plain = replace(first, weight_by=np.zeros(len(first.case))).weights().values
    return max(windows.values(), key=lambda each: _auc(each.risk, each.case, plain)[0]).weights()


def scored(
    windows: Mapping[str, Window], weights: Weights, groups: np.ndarray | None
) -> tuple[dict[tuple[str, str], Interval], dict[tuple[str, str, str], Interval]]:
    """Return the intervals by model and measure, and by pair of models and measure."""
    case = next(iter(windows.values())).case
    risks = {name: window.risk for name, window in windows.items()}
    risks[NULL] = np.full(len(case), np.average(case, weights=weights.values))
    found = {
        (name, measure): score(risk, case, weights.values)
        for name, risk in risks.items()
        for measure, score in MEASURES.items()
    }
    found[NULL, "observed_to_expected"] = Score(1, np.zeros(len(case)))  # in every study
    scores = {
        key: _interval(key[1], estimate, _margin(influence, weights, groups))
        for key, (estimate, influence) in found.items()
    }
    differences = {}
    for a, b in combinations(risks, 2):
        for measure in MEASURES:
            first, second = found[a, measure], found[b, measure]
            gap = first.estimate - second.estimate
            margin = _margin(first.influence - second.influence, weights, groups)
            differences[a, b, measure] = gap, gap - margin, gap + margin
    return scores, differences


def mixture(windows: Mapping[str, Window], weights: Weights) -> np.ndarray:
    """Return the shares, which sum to 1, of the mixture of risks with the least Brier score."""
    root = np.sqrt(weights.values / len(weights.values))
    errors = np.transpose([root * (each.risk - each.case) for each in windows.values()])
    # The errors scale with the shares, so pulling their sum towards 1 changes only that sum.
    shares = nnls(np.vstack([errors, np.ones(len(windows))]), np.r_[0 * root, 1])[0]
    return shares / shares.sum()

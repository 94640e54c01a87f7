"""Discrimination, overall error and calibration of the risks predicted for one window of time."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.stats.proportion import proportion_confint

from jmlib.accuracy.window import WeightBy, read_window
from jmlib.errors import DataError, warn
from jmlib.posterior.summaries import tails


def roc(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    horizon: float,
    landmark: float = 0,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weight_by: WeightBy = "risk",
) -> pd.DataFrame:
    """Return the time-dependent ROC curve, weighted for censoring. See `auc` for the arguments.

    Returns
    -------
    DataFrame
        The ``sensitivity`` and ``specificity`` of the rule "risk is at least ``threshold``", from
        an infinite threshold down through every distinct risk.

    Examples
    --------
    >>> roc([0.9, 0.6, 0.4, 0.1], time=[1, 5, 2, 6], event=[1, 0, 1, 0], horizon=3)
       threshold  sensitivity  specificity
    0        inf          0.0          1.0
    1        0.9          0.5          1.0
    2        0.6          0.5          0.5
    3        0.4          1.0          0.5
    4        0.1          1.0          0.0
    """
    window = read_window(
        risk, time, event, competing, entry, weight_by, landmark, horizon, probabilities=False
    )
    weights = window.weights().values
    if window.case[weights > 0].all() or not window.case.any():
        raise DataError(
            f"{'Everybody' if window.case.any() else 'Nobody'} has the event between "
            f"{landmark:g} and {landmark + horizon:g}, so there are no two groups to tell apart."
        )
    negated, place = np.unique(-window.risk, return_inverse=True)
    cases, controls = (
        np.r_[0, np.bincount(place, weights * group).cumsum()]
        for group in (window.case, ~window.case)
    )
    return pd.DataFrame(
        {
            "threshold": np.r_[np.inf, -negated],
            "sensitivity": cases / cases[-1],
            "specificity": 1 - controls / controls[-1],
        }
    )


def auc(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    horizon: float,
    landmark: float = 0,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weight_by: WeightBy = "risk",
) -> float:
    """Return the chance that a subject with the event had a higher risk than one without.

    Only subjects who have entered by the landmark and are followed beyond it count. Cases have the
    event after the landmark and no later than ``landmark + horizon``. Controls are all the others,
    those with a competing event included. Equal risks count a half.

    A subject censored inside the window has weight 0, and the rest have 1 over the chance of not
    yet being censored. That chance comes from a Kaplan-Meier curve for each band of similar risks:
    5 bands for 100 known outcomes, and 50 for 10,000. So censoring may depend on the risk in any
    way, but among equal risks it must say nothing of the outcome. An event precedes a censoring at
    the same time, and a subject censored at the window's very end is a control.

    Parameters
    ----------
    risk : array-like
        Each subject's risk of the event in the window, predicted at the landmark. For `auc` and
        `roc`, any score that rises with the risk will do. It may be missing for those who have
        left by the landmark, or have yet to enter.
    time, event : array-like
        The exit time, and whether it was the event. Series must all have the same index.
    horizon : float
        The length of the window.
    landmark : float
        The time at which the window starts.
    competing : array-like, optional
        Whether the exit was another event that rules this one out. Otherwise it is censoring.
    entry : array-like, optional
        With delayed entry, the time at which each subject came under observation.
    weight_by : "risk", array-like or None
        What censoring may depend on. To compare models under the same weights, give them all the
        risks of the best. None uses one Kaplan-Meier curve for everybody, as scikit-survival does
        (Blanche et al. 2015), which is biased if censoring depends on risk.

    Examples
    --------
    >>> from jmlib.datasets import load_pbc
    >>> _, subjects = load_pbc()
    >>> round(auc(subjects["age"], subjects["followup"], subjects["died"], horizon=5), 2)
    0.66
    """
    curve = roc(
        risk, time, event, horizon=horizon, landmark=landmark, competing=competing,
        entry=entry, weight_by=weight_by,
    )  # fmt: skip
    return float(np.trapezoid(curve["sensitivity"], 1 - curve["specificity"]))


def brier(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    horizon: float,
    landmark: float = 0,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weight_by: WeightBy = "risk",
) -> float:
    """Return the mean squared difference between the outcome, 0 or 1, and its predicted risk.

    Lower is better. Giving everybody the overall risk p scores p (1 - p), so compare scores only
    within one window. The arguments and the weights for censoring are those of `auc`.

    Examples
    --------
    >>> round(brier([0.9, 0.6, 0.4, 0.1], time=[1, 5, 2, 6], event=[1, 0, 1, 0], horizon=3), 3)
    0.185
    """
    window = read_window(
        risk, time, event, competing, entry, weight_by, landmark, horizon, probabilities=True
    )
    return float(np.mean(window.weights().values * (window.case - window.risk) ** 2))


def calibration(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    horizon: float,
    landmark: float = 0,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weight_by: WeightBy = "risk",
    groups: int = 5,
    level: float = 0.95,
) -> pd.DataFrame:
    """Compare predicted and observed risks in groups of similar predicted risk.

    The observed risk is the share of cases, weighted for censoring as in `auc` but within the group
    alone. With ``weight_by=None`` that is the group's Kaplan-Meier estimate, or Aalen-Johansen with
    competing events. Its interval is Wilson's, for the sample size that would give the estimate's
    variance; if the risk is 0 or 1, for the number not censored.

    Parameters
    ----------
    risk, time, event, horizon, landmark, competing, entry, weight_by
        As for `auc`.
    groups : int
        How many groups, cut at quantiles. Equal risks stay together, so there may be fewer.
    level : float
        The coverage of the intervals.

    Returns
    -------
    DataFrame
        For each group, from the lowest risk: ``subjects``, ``events``, the mean ``predicted``
        risk, and the ``observed`` risk with its ``lower`` and ``upper`` limits. These three
        are missing, with a warning, if the group's last subject is censored inside the window.

    Examples
    --------
    >>> time, event = [1, 2, 5, 2, 4, 6], [1, 1, 0, 0, 0, 0]
    >>> calibration([0.8, 0.7, 0.6, 0.3, 0.2, 0.1], time, event, horizon=3, groups=2).round(2)
           subjects  events  predicted  observed  lower  upper
    group
    1             3       0        0.2      0.00   0.00   0.66
    2             3       2        0.7      0.67   0.21   0.94
    """
    window = read_window(
        risk, time, event, competing, entry, weight_by, landmark, horizon, probabilities=True
    )
    if not 1 <= groups <= len(window.risk):
        raise ValueError(f"groups must be from 1 to {len(window.risk):,}, the number at risk.")
    cuts = np.quantile(window.risk, np.linspace(0, 1, groups + 1)[1:-1])
    membership, alpha = np.searchsorted(cuts, window.risk), 2 * tails(level)[0]
    rows: list[tuple[float, ...]] = []
    for label in np.unique(membership):
        group = window.take(membership == label)
        observed, limits, size = np.nan, (np.nan, np.nan), float(np.sum(~group.lost))
        if group.estimable:
            observed, variance = group.weights().mean(group.case)
            if 0 < group.case.sum() < size:
                size = observed * (1 - observed) / variance
            limits = proportion_confint(observed * size, size, alpha, method="wilson")
        else:
            warn(
                f"Group {len(rows) + 1} has no observed risk, since its last subject is censored "
                "before the window ends. Shorten the horizon, or use fewer groups."
            )
        rows.append((len(group.risk), group.case.sum(), group.risk.mean(), observed, *limits))
    columns = ["subjects", "events", "predicted", "observed", "lower", "upper"]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="group"), columns)

"""Kaplan-Meier curves above their numbers at risk."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.stats import norm
from statsmodels.duration.survfunc import SurvfuncRight

from jmlib.plots.drawing import LINE_STYLES, axes_or_new
from jmlib.plots.style import PALETTE

_TABLE_TOP = 38  # points below the axes: clear of the tick labels and the axis label
_ROW_HEIGHT = 13


def kaplan_meier(
    curves: Mapping[Any, SurvfuncRight],
    *,
    times: ArrayLike | None = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw Kaplan-Meier curves, with the numbers at risk under the time axis.

    Parameters
    ----------
    curves : dict from label to statsmodels' SurvfuncRight
        One curve for each group. Each is drawn as far as its longest follow-up.
    times : array-like, optional
        Where to put ticks and count those at risk; by default, round times within follow-up. A
        subject is at risk at t if they left at or after t (and, with delayed entry, came before t).
    level : float or None
        Coverage of the pointwise bands, or None for no bands. They use Greenwood's standard error
        on the log scale, as R's ``survfit`` does.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        Set its x label to give the unit of time.

    Examples
    --------
    >>> from jmlib.datasets import load_aids
    >>> _, subjects = load_aids()
    >>> curves = {
    ...     drug: SurvfuncRight(arm["followup"], arm["died"])
    ...     for drug, arm in subjects.groupby("drug")
    ... }
    >>> ax = kaplan_meier(curves, times=[0, 6, 12, 18])
    >>> [text.get_text() for text in ax.texts][:6]
    ['At risk', 'ddC', '237', '205', '169', '28']
    """
    if level is not None and not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    ax = axes_or_new(ax, (7, 4.2))
    looks = list(zip(curves.items(), cycle(PALETTE), cycle(LINE_STYLES)))
    for (label, curve), color, style in looks:
        time, survival, se = _steps(curve)
        ax.step(time, survival, where="post", color=color, linestyle=style, label=str(label))
        if level is not None:
            factor = np.exp(norm.ppf((1 + level) / 2) * se / np.where(survival, survival, np.nan))
            lower, upper = survival / factor, np.minimum(survival * factor, 1)
            ax.fill_between(time, lower, upper, step="post", color=color, alpha=0.15, linewidth=0)
    ax.set(xlabel="Time", ylabel="Probability of survival", ylim=(0, 1.02))
    ax.legend(loc="lower left")

    if times is None:
        ticks = ax.get_xticks()
        times = ticks[(ticks >= ax.dataLim.x0) & (ticks <= ax.dataLim.x1)]
    times = np.atleast_1d(np.asarray(times, dtype=float))
    ax.set_xticks(times)
    _write_row(ax, 0, "At risk", {}, "black")
    for row, ((label, curve), color, _) in enumerate(looks, start=1):
        _write_row(ax, row, str(label), {time: _at_risk(curve, time) for time in times}, color)
    return ax


def _steps(curve: SurvfuncRight) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Extend a curve's event times back to its start and on to its last exit."""
    start = np.min(getattr(curve, "entry", 0))
    time = np.r_[start, curve.surv_times, curve.time.max()]
    survival, se = np.r_[1, curve.surv_prob], np.r_[0, curve.surv_prob_se]
    return time, np.r_[survival, survival[-1]], np.r_[se, se[-1]]


def _at_risk(curve: SurvfuncRight, time: float) -> int:
    """Count those at risk. A curve has ``entry`` and ``freq_weights`` only if it was given them."""
    present = (getattr(curve, "entry", -np.inf) < time) & (curve.time >= time)
    return round(np.sum(present * getattr(curve, "freq_weights", 1)))


def _write_row(ax: Axes, row: int, label: str, counts: dict[float, int], color: str) -> None:
    """Write one line of the table under the axes."""
    drop = -_TABLE_TOP - row * _ROW_HEIGHT
    look: dict[str, Any] = {
        "textcoords": "offset points",
        "annotation_clip": False,
        "va": "top",
        "fontsize": 9,
        "color": color,
    }
    ax.annotate(label, (0, 0), (-8, drop), xycoords="axes fraction", ha="right", **look)
    for time, count in counts.items():
        ax.annotate(
            str(count), (time, 0), (0, drop), xycoords=ax.get_xaxis_transform(), ha="center", **look
        )

"""ROC curves, calibration plots and scores, from the tables of ``jmlib.accuracy``."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jmlib.plots.drawing import LINE_STYLES, axes_or_new, chosen_colors
from jmlib.plots.style import PALETTE

_MEASURES = {
    "auc": "AUC (higher is better)",
    "brier": "Brier score (lower is better)",
    "calibration_slope": "Calibration slope",
    "observed_to_expected": "Observed / expected",
}


def roc(
    curves: Mapping[str, pd.DataFrame],
    *,
    colors: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw ROC curves over the diagonal of a useless prediction.

    Parameters
    ----------
    curves : dict from label to DataFrame
        Results of ``jm.accuracy.roc``.
    colors : dict, optional
        A colour for some labels. Others take theirs from `METHOD_COLORS`, or else `PALETTE`.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import jmlib as jm
    >>> _, subjects = jm.datasets.load_pbc()
    >>> curve = jm.accuracy.roc(subjects["age"], subjects["followup"], subjects["died"], horizon=5)
    >>> ax = roc({"age": curve})
    """
    ax = _unit_square(ax)
    for (curve, look), style in zip(_looks(curves, colors), cycle(LINE_STYLES)):
        ax.plot(1 - curve["specificity"], curve["sensitivity"], linestyle=style, **look)
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity")
    ax.legend(loc="lower right")
    return ax


def calibration(
    tables: Mapping[str, pd.DataFrame],
    *,
    colors: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw observed risks, with their intervals, against predicted risks.

    Parameters
    ----------
    tables : dict from label to DataFrame
        Results of ``jm.accuracy.calibration``.
    colors, ax
        As for `roc`.

    Examples
    --------
    >>> import jmlib as jm
    >>> _, subjects = jm.datasets.load_pbc()
    >>> risk, time, event = subjects["age"] / 200, subjects["followup"], subjects["died"]
    >>> ax = calibration({"a guess": jm.accuracy.calibration(risk, time, event, horizon=5)})
    """
    ax = _unit_square(ax)
    for (table, look), marker in zip(_looks(tables, colors), cycle("os^D")):
        ax.vlines(table["predicted"], table["lower"], table["upper"], look["color"], linewidth=1)
        ax.plot(table["predicted"], table["observed"], marker, **look)
    ax.set(xlabel="Predicted risk", ylabel="Observed risk")
    if len(tables) > 1:  # a lone key would pass for one more point
        ax.legend(loc="upper left")
    return ax


def evaluation(
    result: Any, *, colors: Mapping[str, str] | None = None, axes: Any = None
) -> np.ndarray:
    """Draw each model's scores and intervals by landmark, with a panel for each measure.

    Dashes mark the null model's AUC and Brier score, and perfect calibration. Intervals that
    overlap do not show that two models are alike: read ``result.differences`` for that.

    Parameters
    ----------
    result : Evaluation
        From ``jm.accuracy.evaluate``.
    colors : dict, optional
        As for `roc`.
    axes : four Axes, optional
        Where to draw.

    Examples
    --------
    >>> import jmlib as jm
    >>> def by_age(train, test, seed):
    ...     return test[1].set_index("id")["age"] / 200
    >>> result = jm.accuracy.evaluate(
    ...     {"age": by_age}, landmarks=[0], horizon=5,
    ...     data=jm.datasets.load_pbc(), outcome="Surv(followup, died)", id="id",
    ... )
    >>> evaluation(result).shape
    (2, 2)
    """
    if axes is None:
        _, axes = plt.subplots(2, 2, figsize=(7, 5), sharex=True, layout="constrained")
    panels, times = np.ravel(axes), result.weights.index.to_numpy(float)
    models = {name: result.scores.loc[name] for name in result.weights.columns}
    gap = np.diff(times).min() if len(times) > 1 else 1
    shifts = gap * 0.4 * ((np.arange(len(models)) + 0.5) / len(models) - 0.5)
    for ax, (measure, label) in zip(panels, _MEASURES.items(), strict=True):
        for (table, look), shift, shape in zip(_looks(models, colors), shifts, cycle("os^D")):
            rows = table.xs(measure, level="measure")
            ax.vlines(times + shift, rows["lower"], rows["upper"], look["color"], linewidth=1)
            ax.plot(times + shift, rows["estimate"], shape, **look)
        null = result.scores.loc["null"].xs(measure, level="measure")["estimate"].fillna(1)
        ax.hlines(null, times - gap / 2, times + gap / 2, "black", "--", linewidth=1)
        ax.set_xticks(times, [f"{time:g}" for time in times])
        ax.set(title=label, xlabel="Landmark" if ax in panels[2:] else "")
    panels[0].legend()
    return np.asarray(axes)


def _unit_square(ax: Axes | None) -> Axes:
    ax = axes_or_new(ax, (4.2, 4.2))
    ax.plot([0, 1], [0, 1], color="black", linewidth=0.6)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def _looks(
    tables: Mapping[str, pd.DataFrame], colors: Mapping[str, str] | None
) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    chosen = chosen_colors(colors, tables)
    for (label, table), color in zip(tables.items(), cycle(PALETTE)):
        yield table, {"color": chosen.get(label, color), "label": str(label)}

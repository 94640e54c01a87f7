"""ROC curves and calibration plots, from the tables of ``jmlib.accuracy``."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from jmlib.plots.drawing import LINE_STYLES, axes_or_new, chosen_colors
from jmlib.plots.style import PALETTE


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

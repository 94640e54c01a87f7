"""Hazard ratios from several analyses, one above another."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from jmlib.errors import suggest
from jmlib.plots.drawing import axes_or_new, chosen_colors
from jmlib.plots.style import METHOD_COLORS

_COLUMNS = ["hazard_ratio", "lower", "upper"]


def forest(
    estimates: Mapping[Any, Any],
    term: str | tuple[str, str] | None = None,
    *,
    colors: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw hazard ratios and their intervals on a log axis, with their figures on the right.

    Ratios can be compared only if they share a unit. For several terms, call it once for each.

    Parameters
    ----------
    estimates : dict
        From each row's label, top to bottom, to one of:

        - a `JointFit`, which gives the posterior median and 95% interval of `term`;
        - the table from its ``hazard_ratios(...)``, to choose the increment or the level, or one
          row of that table;
        - three numbers from any analysis: the hazard ratio, its lower and its upper limit.
    term : str or (cause, term), optional
        The row to take from each fit or table.
    colors : dict, optional
        A colour for some labels. Others take theirs from `METHOD_COLORS`, or the joint model's.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        Set its x label to give the unit.

    Examples
    --------
    >>> ax = forest({"time-varying Cox": (1.5, 1.2, 1.9), "joint model": (1.8, 1.3, 2.5)})
    >>> [text.get_text() for text in ax.texts]
    ['1.50 (1.20 to 1.90)', '1.80 (1.30 to 2.50)']
    """
    if not estimates:
        raise ValueError("Give at least one estimate to draw.")
    chosen = chosen_colors(colors, estimates)
    rows = np.array([_interval(label, given, term) for label, given in estimates.items()])
    ax = axes_or_new(ax, (7, 0.9 + 0.35 * len(rows)))
    digits = int(np.clip(-np.floor(np.log10((rows[:, 2] - rows[:, 1]).min())), 2, 6))
    for y, (label, (ratio, lower, upper)) in enumerate(zip(estimates, rows, strict=True)):
        color = chosen.get(label, METHOD_COLORS["joint model"])
        ax.plot([lower, ratio, upper], [y] * 3, "o-", markevery=[1], markersize=6, color=color)
        text = f"{ratio:.{digits}f} ({lower:.{digits}f} to {upper:.{digits}f})"
        ax.text(1.02, y, text, transform=ax.get_yaxis_transform(), va="center", fontsize=9)
    ax.axvline(1, color="black", linestyle="--", linewidth=1, zorder=1.5)
    ax.set(xscale="log", xlabel="Hazard ratio", ylim=(len(rows) - 0.5, -0.5))
    ax.set_yticks(range(len(rows)), [str(label) for label in estimates])
    ax.grid(visible=False, axis="y")

    low, high = ax.get_xlim()
    wide = LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,))
    ax.xaxis.set_major_locator(wide if high / low > 8 else MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
    return ax


def _interval(label: Hashable, given: Any, term: str | tuple[str, str] | None) -> np.ndarray:
    """Read a hazard ratio and its limits from a fit, a table, a row or three numbers."""
    if hasattr(given, "hazard_ratios"):
        given = given.hazard_ratios()
    if isinstance(given, pd.DataFrame):
        keys = list(given.index)
        found = [k for k, key in enumerate(keys) if term in (key, key[-1])]
        if len(found) != 1:
            raise ValueError(f"term={term!r} must name one row of {label!r}. {suggest(term, keys)}")
        given = given.iloc[found[0]]
    if isinstance(given, pd.Series) and set(_COLUMNS) <= set(given.index):
        given = given[_COLUMNS]
    row = np.asarray(given, dtype=float)
    if row.shape != (3,) or not (0 < row[1] < row[0] < row[2] < np.inf):
        raise ValueError(
            f"{label!r} must be a hazard ratio, then its lower and upper limits, all positive and "
            f"finite, not {row.tolist()}. Take the exponential of a log hazard ratio first."
        )
    return row

"""Hazard ratios: one above another, or as a curve."""

from collections.abc import Hashable, Mapping
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from jmlib.errors import suggest
from jmlib.plots.drawing import axes_or_new, chosen_colors, curve_with_band
from jmlib.plots.style import METHOD_COLORS
from jmlib.posterior.units import figures

_COLUMNS = ["hazard_ratio", "lower", "upper"]


def forest(
    estimates: Any,
    term: str | tuple[str, str] | None = None,
    *,
    colors: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw hazard ratios and their intervals on a log axis, with their figures on the right.

    It draws all the terms of one model, each with its unit, or one term from several analyses.

    Parameters
    ----------
    estimates : JointFit, DataFrame or dict
        One fit, or rows of its ``hazard_ratios(...)``. Or else a dict from each row's label, top to
        bottom, to one of:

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
    units = {}
    if hasattr(estimates, "hazard_ratios") or isinstance(estimates, pd.DataFrame):
        estimates = _labelled(_table(estimates, term))
        units = {k: f"\n{fill(row['unit'], 44)}" for k, row in estimates.items() if "unit" in row}
    if not isinstance(estimates, Mapping):
        raise TypeError("estimates is a fit, a table of hazard ratios, or a dict of these.")
    if not estimates:
        raise ValueError("Give at least one estimate to draw.")
    chosen = chosen_colors(colors, estimates)
    rows = np.array([_interval(label, given, term) for label, given in estimates.items()])
    labels, texts = [f"{label}{units.get(label, '')}" for label in estimates], figures(rows)
    lines = max((unit.count("\n") for unit in units.values()), default=0)
    ax = axes_or_new(ax, (7, 0.9 + (0.35 + 0.14 * lines) * len(rows)))
    for y, (label, (ratio, lower, upper)) in enumerate(zip(estimates, rows, strict=True)):
        color = chosen.get(label, METHOD_COLORS["joint model"])
        ax.plot([lower, ratio, upper], [y] * 3, "o-", markevery=[1], markersize=6, color=color)
        ax.text(1.02, y, texts[y], transform=ax.get_yaxis_transform(), va="center", fontsize=9)
    ax.axvline(1, color="black", linestyle="--", linewidth=1, zorder=1.5)
    ax.set(xscale="log", xlabel="Hazard ratio", ylim=(len(rows) - 0.5, -0.5))
    ax.set_yticks(range(len(rows)), labels)
    ax.grid(visible=False, axis="y")

    _plain_ticks(ax.xaxis)
    return ax


def hazard_ratio(
    table: pd.DataFrame, term: str | tuple[str, str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one term's hazard ratio against time, or against a covariate that modifies it.

    Parameters
    ----------
    table : DataFrame
        From ``hazard_ratios(at=...)`` with a list of numbers, such as ``{"year": times}``. With
        more lists, the longest is the x axis, and each value of the others has a curve.
    term : str or (cause, term), optional
        Which term, if there are several.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> index = pd.MultiIndex.from_product([["age"], [1, 5]], names=["term", "year"])
    >>> table = pd.DataFrame({"hazard_ratio": [2, 1.5], "lower": 1, "upper": 3}, index)
    >>> hazard_ratio(table).get_xlabel()
    'year'
    """
    rows = _table(table, term).reset_index()
    varied = [name for name in table.index.names if name not in ("part", "term", None)]
    if not (numeric := [name for name in varied if rows[name].dtype.kind in "iuf"]):
        raise ValueError('Give hazard_ratios a list of numbers, as in at={"year": [1, 2, 5]}.')
    x = max(numeric, key=lambda name: rows[name].nunique())
    if rows.duplicated(varied).any():
        raise ValueError("Say which term to draw, with term=, or term=(cause, term).")
    ax, others = axes_or_new(ax), [name for name in varied if name != x]
    for values, own in rows.groupby(others, sort=False) if others else [((), rows)]:
        label = ", ".join(f"{name} = {value}" for name, value in zip(others, values, strict=True))
        curve = own.assign(time=own[x], mean=own["hazard_ratio"]).sort_values("time")
        curve_with_band(ax, curve, 0.2, label=label)
    ax.axhline(1, color="black", linestyle="--", linewidth=1)
    unit = "\n" + rows["unit"].iloc[0].split(", at ")[0] if "unit" in rows else ""
    ax.set(xlabel=x, ylabel=f"Hazard ratio{unit}", yscale="log")
    _plain_ticks(ax.yaxis)
    if others:
        ax.legend()
    return ax


def _plain_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    wide = LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,))
    axis.set_major_locator(wide if high / low > 8 else MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def _table(given: Any, term: str | tuple[str, str] | None, label: Hashable = None) -> pd.DataFrame:
    """Return the hazard ratios of a fit or a table, or those of one term."""
    table = given if isinstance(given, pd.DataFrame) else given.hazard_ratios()
    if not set(_COLUMNS) <= set(table.columns):
        raise ValueError(f"A table of hazard ratios has the columns {', '.join(_COLUMNS)}.")
    keys = [key if isinstance(key, tuple) else (key,) for key in table.index]
    place = table.index.names.index("term") if "term" in table.index.names else -1
    found = [term is None or term in (key[:2], key[place]) for key in keys]
    if term is not None and not any(found):
        owner = "the table" if label is None else repr(label)
        raise ValueError(f"term={term!r} must name one row of {owner}. {suggest(term, keys)}")
    return table[found]


def _labelled(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Name each row by its term, by its cause if there are several, and by any other levels."""
    keys = table.index.to_frame(index=False).astype(str)
    if "part" in keys and keys["part"].nunique() == 1:
        keys = keys.drop(columns="part")
    labels = [": ".join(key) for key in keys.to_numpy()]
    if len(set(labels)) < len(labels):
        raise ValueError("Two rows have one label. Join tables with pd.concat({name: table}).")
    return {label: table.iloc[k] for k, label in enumerate(labels)}


def _interval(label: Hashable, given: Any, term: str | tuple[str, str] | None) -> np.ndarray:
    """Read a hazard ratio and its limits from a fit, a table, a row or three numbers."""
    if hasattr(given, "hazard_ratios") or isinstance(given, pd.DataFrame):
        table = _table(given, term, label)
        if len(table) != 1:
            hint = suggest(term, table.index)
            raise ValueError(f"term={term!r} must name one row of {label!r}. {hint}")
        given = table.iloc[0]
    if isinstance(given, pd.Series) and set(_COLUMNS) <= set(given.index):
        given = given[_COLUMNS]
    row = np.asarray(given, dtype=float)
    if row.shape != (3,) or not (0 < row[1] < row[0] < row[2] < np.inf):
        raise ValueError(
            f"{label!r} must be a hazard ratio, then its lower and upper limits, all positive and "
            f"finite, not {row.tolist()}. Take the exponential of a log hazard ratio first."
        )
    return row

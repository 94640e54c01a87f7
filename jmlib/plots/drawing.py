"""What several plots draw alike."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from jmlib.plots.style import METHOD_COLORS

LINE_STYLES = ("-", "--", "-.", ":")


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Return the given axes, or those of a new figure."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def chosen_colors(colors: Mapping[Any, str] | None, labels: Iterable[Any]) -> dict[Any, str]:
    """Return each method's colour, and the user's own for some of the labels."""
    for unknown in set(colors or {}) - set(labels):
        raise ValueError(f"colors names no label: {unknown!r}. The labels are {list(labels)}.")
    return {**METHOD_COLORS, **(colors or {})}


def curve_with_band(ax: Axes, curve: pd.DataFrame, alpha: float, **look: Any) -> None:
    """Draw ``mean`` against ``time``, over the band from ``lower`` to ``upper``."""
    (line,) = ax.plot(curve["time"], curve["mean"], **look)
    color = line.get_color()
    ax.fill_between(curve["time"], curve["lower"], curve["upper"], color=color, alpha=alpha, lw=0)

"""A model as boxes and arrows."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from jmlib.errors import suggest
from jmlib.plots.drawing import axes_or_new
from jmlib.plots.style import PALETTE

_INK, _ACCENT = "#444444", PALETTE[1]


def diagram(
    boxes: Mapping[str, tuple[float, float, str]],
    arrows: Sequence[tuple[str, ...]],
    *,
    observed: Collection[str] = (),
    new: Collection[str | tuple[str, str]] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw what depends on what. Observed boxes are shaded, and unknown ones are white.

    Parameters
    ----------
    boxes : dict
        For each name, a column, a row counted from the top, and the text.
    arrows : list
        ``(from, to)`` or ``(from, to, label)``.
    observed : list of str
        The boxes that are data.
    new : list
        The boxes, and the ``(from, to)`` of the arrows, to pick out in colour.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Examples
    --------
    >>> boxes = {"m": (0, 0.5, "true value"), "y": (1, 0, "readings"), "T": (1, 1, "event")}
    >>> ax = diagram(boxes, [("m", "y"), ("m", "T", "α")], observed=["y", "T"])
    """
    for name in [*(end for arrow in arrows for end in arrow[:2]), *observed]:
        if name not in boxes:
            raise ValueError(f"There is no box {name!r}. {suggest(name, boxes)}")
    places = {name: np.array(box[:2], float) for name, box in boxes.items()}
    low, high = np.min(list(places.values()), axis=0), np.max(list(places.values()), axis=0)
    ax = axes_or_new(ax, (7, 1.05 * (high[1] - low[1] + 1)))
    ax.set(xlim=(low[0] - 0.45, high[0] + 0.45), ylim=(high[1] + 0.45, low[1] - 0.45))
    ax.set_axis_off()

    def line(which: str | tuple[str, ...]) -> dict[str, str | float]:
        return {"ec": _ACCENT, "lw": 2} if which in new else {"ec": _INK, "lw": 1}

    outlines = {}
    for name, (x, y, text) in boxes.items():
        fill = "#DDDDDD" if name in observed else "white"
        outline = {"boxstyle": "round,pad=0.5", "fc": fill} | line(name)
        outlines[name] = ax.text(x, y, text, ha="center", va="center", bbox=outline)
    for start, end, *label in arrows:
        look = line((start, end))
        ends = {
            "patchA": outlines[start].get_bbox_patch(),
            "patchB": outlines[end].get_bbox_patch(),
        }
        arrow = {"arrowstyle": "-|>", "mutation_scale": 14, "fc": look["ec"]} | look | ends
        ax.annotate("", tuple(places[end]), tuple(places[start]), arrowprops=arrow)
        for text in label:
            x, y = (places[start] + places[end]) / 2
            ax.annotate(text, (x, y), (4, 4), textcoords="offset points", ha="left", va="bottom")
    return ax

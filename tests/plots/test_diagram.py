import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from jmlib import plots

BOXES = {
    "b": (0, 0.5, "random effects $b_i$"),
    "m": (1, 0.5, "trajectory $m_i(t)$"),
    "y": (2, 0, "readings $y_{ij}$"),
    "h": (2, 1, "hazard $h_i(t)$"),
    "T": (3, 1, "outcome $T_i, d_i$"),
}
ARROWS = [("b", "m"), ("m", "y"), ("m", "h", r"$\alpha$"), ("h", "T")]


def draw(**options):
    """Return the outline of each box and the patch of each arrow, once rendered."""
    ax = Figure(figsize=(9, 2.5)).subplots()
    assert plots.diagram(BOXES, ARROWS, ax=ax, **options) is ax
    FigureCanvasAgg(ax.figure).draw()
    outlines = {text.get_text(): text.get_bbox_patch() for text in ax.texts}
    patches = [text.arrow_patch for text in ax.texts if isinstance(text, Annotation)]
    arrows = zip((arrow[:2] for arrow in ARROWS), filter(None, patches), strict=True)
    return {name: outlines[box[2]] for name, box in BOXES.items()}, dict(arrows)


def test_columns_run_to_the_right_and_rows_downwards():
    boxes = {name: box.get_window_extent() for name, box in draw()[0].items()}
    assert boxes["b"].x1 < boxes["m"].x0 < boxes["m"].x1 < boxes["h"].x0 < boxes["T"].x0
    assert boxes["y"].y0 > boxes["m"].y0 > boxes["h"].y0


def test_an_arrow_runs_from_the_edge_of_one_box_to_the_edge_of_the_next():
    boxes, arrows = draw()
    for (start, end), arrow in arrows.items():
        path = arrow.get_path().transformed(arrow.get_transform())
        tail, head = path.vertices[0], path.vertices[-3]
        for name, point in [(start, tail), (end, head)]:
            box = boxes[name].get_window_extent()
            assert box.padded(8).contains(*point)
            assert not box.padded(-3).contains(*point)


def test_only_observed_boxes_are_shaded():
    boxes, _ = draw(observed=["y", "T"])
    shaded = [name for name, box in boxes.items() if not same_color(box.get_facecolor(), "white")]
    assert shaded == ["y", "T"]


def test_what_is_new_differs_in_colour_and_in_weight():
    boxes, arrows = draw(new=["h", ("m", "h")])
    parts = boxes | arrows
    coloured = [k for k, v in parts.items() if same_color(v.get_edgecolor(), plots.PALETTE[1])]
    heavy = [k for k, v in parts.items() if v.get_linewidth() > boxes["b"].get_linewidth()]
    assert coloured == heavy == ["h", ("m", "h")]


def test_a_label_stands_halfway_along_its_arrow():
    (label,) = (t for t in plots.diagram(BOXES, ARROWS).texts if t.get_text() == r"$\alpha$")
    assert np.allclose(label.xy, (1.5, 0.75))


def test_a_new_figure_has_no_axes_and_grows_with_the_rows():
    one, two = plots.diagram({"a": (0, 0, "alone")}, []), plots.diagram(BOXES, ARROWS)
    assert not one.axison
    assert two.figure.get_figheight() == pytest.approx(2 * one.figure.get_figheight())


@pytest.mark.parametrize(
    ("arrows", "observed"), [([("m", "hh")], []), ([("hh", "m", "label")], []), ([], ["hh"])]
)
def test_an_unknown_box_is_refused(arrows, observed):
    with pytest.raises(ValueError, match="no box 'hh'"):
        plots.diagram(BOXES, arrows, observed=observed)

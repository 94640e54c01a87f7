import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jmlib as jm
from jmlib import plots


def draw(*arguments, **options):
    ax = Figure().subplots()
    assert plots.forest(*arguments, ax=ax, **options) is ax
    return ax


def test_rows_run_downwards_on_a_log_axis_that_includes_one():
    ax = draw({"two-stage": (2, 1.5, 3), "mine": pd.Series([4, 3, 5]), "other": [3, 2, 4]},
              colors={"mine": "red"})  # fmt: skip
    assert_allclose(ax.lines[0].get_xydata(), [[1.5, 0], [2, 0], [3, 0]])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["two-stage", "mine", "other"]
    colors = [plots.METHOD_COLORS["two-stage"], "red", plots.METHOD_COLORS["joint model"]]
    assert [line.get_color() for line in ax.lines[:3]] == colors
    assert ax.yaxis_inverted()
    assert ax.get_xscale() == "log"
    assert ax.get_xlim()[0] < 1


def test_a_narrow_interval_gets_more_digits():
    assert draw({"a": (1.0021, 1.0012, 1.003)}).texts[0].get_text() == "1.002 (1.001 to 1.003)"


@pytest.mark.filterwarnings("ignore::jmlib.ConvergenceWarning")
def test_a_fit_its_table_and_its_row_show_the_quantiles_of_the_draws():
    visits, subjects = jm.datasets.load_aids()
    fit = jm.JointModel(
        "sqrt(cd4) ~ month + (1 | id)", "Surv(followup, died) ~ drug + value(cd4)",
        visits=visits, subjects=subjects, id="id", time="month", baseline="weibull",
    ).fit(draws=200, chains=1, seed=1)  # fmt: skip
    table = fit.hazard_ratios(per={"value(cd4)": 2})
    ax = draw({"fit": fit, "table": table, "row": table.iloc[1]}, "value(cd4)")
    expected = np.exp(fit.draws()["event", "value(cd4)"].quantile([0.025, 0.5, 0.975]))
    for line, power in zip(ax.lines[:3], [1, 2, 2], strict=True):
        assert_allclose(line.get_xdata(), expected**power)


def test_a_term_of_two_causes_needs_its_cause():
    index = pd.MultiIndex.from_tuples([("death", "age"), ("transplant", "age")])
    table = pd.DataFrame([[2, 1, 3], [5, 4, 6]], index, ["hazard_ratio", "lower", "upper"])
    assert_allclose(draw({"a": table}, ("transplant", "age")).lines[0].get_xdata(), [4, 5, 6])
    for term in ["age", "sex", None]:
        with pytest.raises(ValueError, match="must name one row of 'a'"):
            draw({"a": table}, term)


@pytest.mark.parametrize("row", [(-0.2, -0.3, -0.1), (1, 2, 3), (2, 1), (2, 1, np.nan)])
def test_numbers_that_are_no_hazard_ratio_are_refused(row):
    with pytest.raises(ValueError, match="'a' must be a hazard ratio, then its lower and upper"):
        draw({"a": row})


def test_no_rows_and_a_colour_for_no_row_are_refused():
    with pytest.raises(ValueError, match="at least one"):
        draw({})
    with pytest.raises(ValueError, match="colors names no label: 'b'"):
        draw({"a": (2, 1, 3)}, colors={"b": "red"})

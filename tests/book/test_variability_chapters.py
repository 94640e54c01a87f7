"""The functions that chapters 10 and 11 show, taken from their own cells."""

import ast
from pathlib import Path

import jupytext
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jmlib as jm

BOOK = Path(__file__).parents[2] / "book"


def function(chapter, name):
    (cell,) = (c for c in jupytext.read(BOOK / chapter).cells if f"def {name}(" in c.source)
    (node,) = (n for n in ast.parse(cell.source).body if getattr(n, "name", None) == name)
    namespace = {"jm": jm, "np": np, "pd": pd, "stats": stats}
    exec(ast.unparse(node), namespace)
    return namespace[name]


TABLE_3 = {
    ("sbp", "after(start)"): -2.640,
    ("sbp variance", "after(start)"): 0.5567,
    ("random effects", "sd(after(start))"): 111.41**0.5,
    ("event", "value(sbp)"): 0.01539,
    ("event", "log_variance(sbp)"): 0.3829,
}


def test_the_derived_quantities_of_table_3():
    derived = function("11-variance-dependent-hazards.md", "derived")
    for parameters in (TABLE_3, jm.simulation.framingham_like().parameters):
        *ratios, share = derived(parameters).values()
        assert np.round(ratios, 2).tolist() == [1.17, 1.70, 1.74]
        assert round(share, 1) == 14.4


@pytest.mark.parametrize("on_level", [0.01539, -0.03])
def test_the_share_who_benefit_is_what_a_count_gives(on_level):
    derived = function("11-variance-dependent-hazards.md", "derived")
    share = derived(TABLE_3 | {("event", "value(sbp)"): on_level})["% who benefit at once"]
    shifts = np.random.default_rng(1).normal(-2.640, 111.41**0.5, 400_000)
    assert share == pytest.approx(100 * np.mean(on_level * shifts + 0.3829 * 0.5567 < 0), abs=0.3)


def test_the_teaching_file_recipe_on_made_up_rows():
    people = [  # CVD, its year, and BPMEDS at years 0, 6 and 12
        (1, 0, [0, 0, 0]),  # prevalent
        (1, 8, [0, 0, 1]),  # treated only after the event
        (1, 20, [0, 1, np.nan]),  # the event is after the recipe's censoring
        (0, 24, [1, 1, 0]),
        (1, 3, [0, 0, 0]),
    ]
    rng, copies = np.random.default_rng(1), 8
    rows = []
    for who, (cvd, year, taking) in enumerate(people * copies):
        age, level = rng.integers(35, 65), rng.normal(130, 15)
        rows += [
            (who, 6 * j * 365.25, age + 6 * j, 1 + who % 2, rng.normal(level, 9), on, cvd, year)
            for j, on in enumerate(taking)
        ]
    names = ["RANDID", "TIME", "AGE", "SEX", "SYSBP", "BPMEDS", "CVD", "TIMECVD"]
    exams = pd.DataFrame(rows, columns=names).eval("TIMECVD = TIMECVD * 365.25")

    model, flow, counts = function("10-treatment-changes-the-course.md", "framingham_model")(exams)
    assert (flow.loc["kept"] / copies).to_dict() == {"subjects": 4, "visits": 9, "events": 2}
    assert (counts / copies).to_dict() == {
        "subjects": 4,
        "never treated": 2,
        "taking at the first visit": 1,
        "started later": 1,
        "stopped for good": 1,
        "restarted": 0,
        "visits": 9,
        "treated visits": 4,
        "visits with a missing indicator": 1,
    }
    assert set(model._observed.follow_up.exit) == {3, 8, 14}
    assert ("SYSBP variance", "after(start, stop)") in model.parameters
    assert ("random effects", "sd(log_variance)") in model.parameters
    assert ("event", "log_variance(SYSBP)") in model.parameters

"""A long table small enough to split by hand."""

import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from jmlib.preparation.split import REMOVALS
from tests.data import study

LONG = pd.DataFrame(
    [
        ("a", 2, 11.0, 52, 1, 3.0, 1),
        ("a", 0, 10.0, 50, 0, 3.0, 1),
        ("a", 3, 12.0, 53, 1, None, None),  # at the event
        ("a", 4, 13.0, 54, 1, 3.0, 1),  # after it
        ("b", 0, 20.0, 60, 0, 0.0, 1),  # prevalent
        ("b", 2, 21.0, 62, 0, 0.0, 1),
        ("c", 0, 30.0, 70, None, 5.0, 0),  # smoking is known only later
        ("c", 2, 31.0, 72, 1, 5.0, 0),
        ("d", -1, 40.0, 39, 1, 5.0, 0),  # screened before entry
        ("d", 0, None, 40, 0, 5.0, 0),
        ("e", None, None, 45, 0, 1.0, 1),  # never seen
        ("f", 0, 60.0, 55, 0, None, 0),  # no exit time
    ],
    columns=["id", "t", "y", "age", "smokes", "exit", "died"],
    index=[0] * 12,
)


def split(long=LONG, outcome="Surv(exit, died)", **options):
    defaults = {"markers": "y", "baseline": ["age", "smokes"], "remove": REMOVALS}
    return jm.split(long, outcome, id="id", time="t", **defaults | options)


def test_tables_and_counts_by_hand():
    before = LONG.copy()
    visits, subjects, flow = split(remove=REMOVALS[::-1])
    assert subjects.to_dict("list") == {
        "id": ["a", "d", "e"],
        "exit": [3, 5, 1],
        "died": [1, 0, 1],
        "age": [50, 40, 45],
        "smokes": [0, 0, 0],
    }
    assert list(visits) == ["id", "t", "y"]
    assert visits[["id", "t"]].to_numpy().tolist() == [["a", 2], ["a", 0], ["a", 3], ["d", 0]]
    assert flow.T.to_dict("list") == {
        "given": [6, 11, 3],
        "removed: missing outcome": [1, 1, 0],
        "removed: prevalent": [1, 2, 1],
        "removed: missing baseline": [1, 2, 0],
        "removed: early visits": [0, 1, 0],
        "removed: late visits": [0, 1, 0],
        "kept": [3, 4, 2],
    }
    assert LONG.equals(before)


def test_nothing_is_removed_or_filled_in_unless_asked():
    visits, subjects, flow = split(LONG[:-1], remove=())
    assert flow.to_numpy().tolist() == [[5, 10, 3]] * 2
    assert len(visits) == 10
    assert np.isnan(subjects.set_index("id").loc["c", "smokes"])


def test_a_later_row_never_gives_a_baseline_value():
    with pytest.warns(jm.DataWarning, match=r"no row at or before entry for 1 .*\(id a\)"):
        subjects = split(LONG[LONG["y"] != 10], remove="missing_outcome").subjects
    assert subjects.set_index("id").loc["a", ["age", "smokes"]].isna().all()


def test_a_column_that_never_changes_is_taken_from_a_late_first_visit():
    long = LONG[LONG["y"] != 10].assign(sex=lambda d: np.where(d["id"] == "a", "f", "m"))
    subjects = split(long, baseline="sex", remove="missing_outcome").subjects
    assert subjects["sex"].tolist() == ["f", "m", "m", "m", "m"]


def test_delayed_entry_competing_causes_and_a_marker_at_baseline():
    long = LONG[:8].assign(entry=2.5, end=["stroke"] * 4 + ["death"] * 2 + ["none"] * 2)
    causes = [f"Surv(entry, exit, end == '{cause}')" for cause in ("stroke", "death")]
    _, subjects, flow = split(long, causes, baseline=["y", "entry"], remove="prevalent")
    assert subjects[["id", "y_baseline"]].to_numpy().tolist() == [["a", 11], ["c", 31]]
    assert flow["events"].tolist() == [2, 1, 1]


def test_the_result_gives_the_clean_model_and_keeps_reference_levels():
    visits, subjects = study.tables()
    subjects["arm"] = pd.Categorical(subjects["arm"], ["new", "control"])
    long = visits.merge(subjects).eval("age = age + t").sample(frac=1, random_state=0)
    found = study.model(*split(long, baseline=["arm", "age"])[:2])
    assert ("event", "arm[control]") in found.parameters
    expected = study.log_likelihood(study.model(visits, subjects))
    pd.testing.assert_series_equal(study.log_likelihood(found).sort_index(), expected)


@pytest.mark.parametrize(
    ("long", "options", "message"),
    [
        (LONG, {"remove": ()}, r"'exit' is missing in 1 row \(id f\)"),
        (study.put(LONG, "exit", 2), {}, r"'exit' of long changes within a subject.*id a"),
        (study.put(LONG, "t", 0), {}, r"'age' of long changes within a subject.*id a"),
        (study.put(LONG, "t", None), {}, r"'t' of long is missing in 1 row \(id a\)"),
        (LONG.assign(died=LONG["died"] + 1), {}, "not 0/1"),
        (LONG.assign(t="2020-01-05"), {}, "holds dates"),
        (LONG.assign(exit=None), {}, "No subject has a complete outcome"),
        (LONG, {"markers": "yy"}, "Did you mean 'y'"),
        (LONG, {"markers": "exit"}, "'exit' is given two roles"),
        (LONG, {"remove": "prevalant"}, "Did you mean 'prevalent'"),
    ],
)
def test_refusals(long, options, message):
    with pytest.raises(ValueError, match=message):
        split(long, **options)

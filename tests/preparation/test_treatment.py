import numpy as np
import pandas as pd
import pytest

import jmlib as jm

NAN = np.nan
HISTORIES = {
    "never": [0, 0, 0, 0],
    "later": [0, 0, 1, 1],
    "at entry": [1, 1, 1, 1],
    "stops": [0, 1, 1, 0],
    "gap": [0, 1, NAN, NAN],
    "unknown at first": [NAN, 1, 1, 1],
}


def table(histories=HISTORIES):
    rows = [(who, 2 * j, x) for who, history in histories.items() for j, x in enumerate(history)]
    return pd.DataFrame(rows, columns=["id", "year", "meds"])


def convert(visits, means="taking", missing="unchanged", **options):
    return jm.treatment_times(
        visits, "meds", id="id", time="year", means=means, missing=missing, **options
    )


@pytest.mark.parametrize(
    ("options", "start", "stop"),
    [
        ({"means": "prescribed"}, [NAN, 4, 0, 2, 2, 2], [NAN, NAN, NAN, 6, NAN, NAN]),
        ({"means": "taking"}, [NAN, 2, 0, 0, 0, 0], [NAN, NAN, NAN, 4, NAN, NAN]),
        ({"backdate": 0.5}, [NAN, 3, 0, 1, 1, 1], [NAN, NAN, NAN, 5, NAN, NAN]),
        ({"missing": "untreated"}, [NAN, 2, 0, 0, 0, 0], [NAN, NAN, NAN, 4, 2, NAN]),
    ],
)
def test_histories_worked_by_hand(options, start, stop):
    times, _ = convert(table(), **options)
    assert times["id"].to_list() == list(HISTORIES)
    np.testing.assert_allclose(times[["start", "stop"]].T, [start, stop], atol=1e-4)


def test_counts():
    assert convert(table())[1].to_dict() == {
        "subjects": 6,
        "never treated": 1,
        "taking at the first visit": 1,
        "started later": 4,
        "stopped for good": 1,
        "restarted": 0,
        "visits": 24,
        "treated visits": 14,
        "visits with a missing indicator": 3,
    }
    assert convert(table(), "prescribed")[1]["treated visits"] == 10


@pytest.mark.parametrize("origin", [0, 65])
@pytest.mark.parametrize("options", [{"means": "prescribed"}, {}, {"backdate": 0.01}])
def test_a_model_sees_the_readings_as_the_indicator_says(options, origin):
    rng = np.random.default_rng(1)
    visits = pd.DataFrame({"id": np.repeat(range(40), 5), "visit": np.tile(range(5), 40)})
    first, last = np.repeat(np.sort(rng.integers(0, 7, (40, 2))), 5, axis=0).T
    visits["meds"] = (visits["visit"] >= first) & (visits["visit"] < last)
    visits["year"] = origin + visits["visit"] * rng.uniform(0.9, 1.1, 200)
    expected = visits["meds"]
    if options.get("means") == "prescribed":
        expected = expected.groupby(visits["id"]).shift(fill_value=False)
    visits["y"] = 100 * expected + rng.normal(size=200)
    times, counts = convert(visits, **options)
    model = jm.JointModel(
        "y ~ after(start, stop) + (1 | id)",
        "Surv(followup, died) ~ value(y)",
        visits=visits,
        subjects=times.assign(followup=visits.groupby("id")["year"].max(), died=np.arange(40) % 2),
        id="id",
        time="year",
        baseline="weibull",
        origin=origin,
    )
    marker = model._spec.markers[0]
    points, y = marker.readings(model._observed.cohort)
    np.testing.assert_array_equal(marker.fixed(points)[:, 1], y > 50)
    assert counts["treated visits"] == expected.sum()


def test_order_dtypes_and_repeated_rows_change_nothing():
    clean = table()
    messy = pd.concat([clean, clean, clean.assign(meds=NAN)]).sample(frac=1, random_state=1)
    messy = messy.astype({"meds": "boolean", "id": "category", "year": str})
    before = messy.copy()
    times, counts = convert(messy)
    expected, expected_counts = convert(clean)
    times = times.astype({"id": str}).set_index("id").loc[list(HISTORIES)]
    pd.testing.assert_frame_equal(times, expected.set_index("id"))
    pd.testing.assert_series_equal(counts, expected_counts)
    pd.testing.assert_frame_equal(messy, before)


def test_a_second_course_is_refused_or_joined():
    visits = table({"a": [1, 0, 1, 1], "b": [1, 0, 1, 0], "c": [0, 1, 0, 0]})
    with pytest.raises(jm.DataError, match=r"starts again in 2 rows \(id [ab], [ab]\)"):
        convert(visits)
    times, counts = convert(visits, "prescribed", restarts="join")
    np.testing.assert_array_equal(times[["start", "stop"]], [[0, NAN], [0, 6], [2, 4]])
    assert counts["restarted"] == 2


@pytest.mark.parametrize(
    ("visits", "options", "message"),
    [
        (table(), {"missing": "refuse"}, "'meds' is missing in 3 rows"),
        (table({"a": [1, 2]}), {}, r"not 0/1 or False/True \('2'\)"),
        (table({"a": ["no", "yes"]}), {}, "not 0/1 or False/True"),
        (table({"a": [0, 1]}).assign(year=3), {}, "two values at one visit"),
        (table({"a": [0, 1]}).assign(year=[0, NAN]), {}, "'year' of visits is missing"),
        (table().rename(columns={"meds": "med"}), {}, "Did you mean 'med'"),
        (table().drop(columns="id"), {}, "visits has no column 'id'"),
        (table().iloc[:0], {}, "visits has no rows"),
    ],
)
def test_bad_tables(visits, options, message):
    with pytest.raises(jm.DataError, match=message):
        convert(visits, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"means": "on"},
        {"missing": None},
        {"restarts": "drop"},
        {"backdate": 0},
        {"means": "prescribed", "backdate": 0.5},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        convert(table(), **options)


def test_the_meanings_have_no_defaults():
    with pytest.raises(TypeError, match="'means' and 'missing'"):
        jm.treatment_times(table(), "meds", id="id", time="year")

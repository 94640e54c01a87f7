"""Tables that give the result of the clean table, or are used as they are."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import jmlib as jm
from tests.data import study
from tests.data.study import log_likelihood, model, put

V, S = study.tables()
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=12)


def results(visits, subjects, **options):
    """Analyse in every way, and return numbers that do not depend on order or labels."""
    before = visits.copy(), subjects.copy()
    joint, cox = model(visits, subjects, **options), study.classical(visits, subjects, **options)
    numbers = [*sorted(log_likelihood(joint)), *cox.params, *cox.bse]
    pd.testing.assert_frame_equal(visits, before[0])
    pd.testing.assert_frame_equal(subjects, before[1])
    return numbers, joint.priors.tolist()


@cache
def clean():
    return results(V, S)


def assert_clean(visits, subjects, **options):
    numbers, priors = results(visits, subjects, **options)
    assert_allclose(numbers, clean()[0], rtol=1e-9)
    assert priors == clean()[1]


def both(change):
    return change(V), change(S)


def with_empty_rows(table):
    return table.reindex([-1, *table.index[:5], -2, *table.index[5:], -3])


LONG = V.merge(S)
FORMS = {
    "reversed": (V[::-1], S.sort_values("age")),
    "odd index": both(lambda d: d.set_axis(["k"] * len(d))),
    "id in the index too": both(lambda d: d.set_index("id", drop=False)),
    "ids with gaps": both(lambda d: d.assign(id=7 - 1000 * d["id"])),
    "text ids": both(lambda d: d.astype({"id": str})),
    "categorical ids": both(lambda d: d.assign(id=pd.Categorical(d["id"], range(99, 0, -1)))),
    "float and text ids": (V.astype({"id": float}), S.astype({"id": str})),
    "01 and 1": both(lambda d: d.assign(id=d["id"].astype(str).replace("2", "01"))),
    "nullable": both(lambda d: d.convert_dtypes()),
    "arrow": both(lambda d: d.convert_dtypes(dtype_backend="pyarrow")),
    "object": both(lambda d: d.astype(object)),
    "text": both(lambda d: d.astype(str)),
    "padded text": (V.assign(y=" " + V["y"].astype(str)), S.assign(arm=S["arm"] + "  ")),
    "float32": both(lambda d: d.astype(dict.fromkeys(d.select_dtypes("number"), "float32"))),
    "decimal": (V.assign(y=V["y"].astype(str).map(Decimal)), S),
    "categorical": both(lambda d: d.astype("category")),
    "unused category": (V, S.assign(arm=pd.Categorical(S["arm"], ["a", "control", "b", "new"]))),
    "boolean event": (V, S.astype({"died": bool})),
    "event as TRUE": (V, S.assign(died=S["died"].map({0: "FALSE", 1: "TRUE"}))),
    "empty rows": both(with_empty_rows),
    "blank rows": both(lambda d: with_empty_rows(d.astype(str)).fillna(" ")),
    "unused columns": both(lambda d: d.assign(note=None, when=pd.NaT, tags=[[]] * len(d))),
    "one long table": (LONG, LONG),
    "outcome on one row": (V, LONG.assign(died=LONG["died"].mask(LONG["t"] > 0))),
    "covariate in visits": (V.merge(S[["id", "age"]]), S.drop(columns="age")),
    "row with no time or reading": (pd.concat([V, pd.DataFrame({"id": [3]})]), S),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_clean_result(form):
    assert_clean(*FORMS[form])


@pytest.mark.parametrize("form", ["reversed", "float and text ids", "arrow", "text", "categorical"])
def test_the_clean_prediction(form):
    visits, subjects = (d[pd.to_numeric(d["id"].astype(str)) < 5] for d in FORMS[form])
    found = study.predict(visits, subjects)
    expected = study.predict(V[V["id"] < 5], S[:4]).set_index("id")["mean"]
    assert found["id"].tolist() == subjects["id"].tolist()
    assert_allclose(found["mean"], expected[[int(id) for id in found["id"]]], rtol=1e-9)


@pytest.mark.parametrize(
    ("codes", "event"),
    [
        (["alive", "dead"], 'died == "dead"'),
        (["alive", "dead"], "died != 'alive'"),
        ([1, 2], "died == 2"),
    ],
)
def test_the_event_as_a_comparison(codes, event):
    assert_clean(V, S.assign(died=np.array(codes)[S["died"]]), outcome=f"Surv(exit, {event})")


@pytest.mark.parametrize(
    "names",
    [
        ("patient no.", "año", "CD4 (µL)", "follow-up", "décès", "study arm", "âge"),
        ("id", "time", "value", "time", "event", "area", "slope"),
        ("subject", "id", "area", "stop", "Surv", "C", "value"),
    ],
)
@pytest.mark.parametrize("quote", ["`{}`".format, lambda n: n if n.isalpha() else f"`{n}`"])
def test_any_column_names(names, quote):
    renamed = dict(zip(["id", "t", "y", "exit", "died", "arm", "age"], names, strict=True))
    id, t, y, exit, died, arm, age = map(quote, names)
    joint = model(
        *both(lambda d: d.rename(columns=renamed)),
        marker=f"{y} ~ {t} + {arm} + ({t} | {id})",
        event=f"Surv({exit}, {died}) ~ {arm} + {age} + value({y})",
        id=names[0],
        time=names[1],
    )
    assert_allclose(sorted(log_likelihood(joint)), clean()[0][: len(S)], rtol=1e-9)


@pytest.mark.parametrize("time", [0.3, 0.1 + 0.2, float(np.float32(0.3))])
def test_a_visit_at_the_event_time(time):
    visits = pd.concat([V[V["id"] != 1], pd.DataFrame({"id": 1, "t": [0, time], "y": [10, 11]})])
    subjects = put(put(S, "exit", 0.3), "died", 1)
    expected, _ = results(visits.replace({"t": {time: 0.3}}), subjects)
    assert_allclose(results(visits, subjects)[0], expected, rtol=1e-6)


@SEEDED
@given(
    st.permutations(range(len(V))),
    st.permutations(range(len(S))),
    st.one_of(
        st.lists(labels, min_size=len(S), max_size=len(S), unique=True)
        for labels in (st.integers(-(2**62), 2**62), st.text("01aé-.", min_size=1, max_size=6))
    ),
)
def test_row_order_and_id_labels_change_no_subjects_likelihood(rows, people, labels):
    relabel = dict(zip(S["id"], labels, strict=True))
    visits, subjects = (d.assign(id=d["id"].map(relabel)) for d in (V.iloc[rows], S.iloc[people]))
    found = log_likelihood(model(visits, subjects))
    assert found.index.tolist() == subjects["id"].tolist()
    assert_array_equal(found.loc[labels], log_likelihood(model(V, S)))


REALS = ["float32", "Float32", "Float64", "float[pyarrow]", "double[pyarrow]", "object", "category"]
TEXTS = ["str", "string[python]", "object", "category"]
WHOLE = [*REALS, "str", "int8", "uint16", "Int64", "int32[pyarrow]"]


@SEEDED
@given(
    st.fixed_dictionaries(
        {"id": st.sampled_from(WHOLE), "t": st.sampled_from(WHOLE), "y": st.sampled_from(REALS)}
    ),
    st.fixed_dictionaries(
        {
            "id": st.sampled_from(WHOLE),
            "exit": st.sampled_from([*REALS, "str"]),
            "died": st.sampled_from([*WHOLE, "boolean", "bool[pyarrow]"]),
            "arm": st.sampled_from(TEXTS),
            "age": st.sampled_from([*REALS, "str"]),
        }
    ),
)
def test_dtypes_change_nothing(of_visits, of_subjects):
    assert_clean(V.astype(of_visits), S.astype(of_subjects))


def converted(values, days, times, plus):
    """Restate parameters for a time multiplied by `days` and a marker of `times` y + `plus`."""
    new = values.copy()
    new["y"] *= times
    new["y", "Intercept"] += plus
    new["y", "t"] /= days
    new["random effects", "sd(Intercept)"] *= times
    new["random effects", "sd(t)"] *= times / days
    new["event", "value(y)"] /= times
    shift = values["baseline", "shape"] * np.log(days) + plus * new["event", "value(y)"]
    new["baseline", "log_rate"] -= shift
    return new


def in_units(days, times, plus):
    return V.assign(t=V["t"] * days, y=V["y"] * times + plus), S.assign(exit=S["exit"] * days)


@SEEDED
@given(st.floats(1e-2, 1e4), st.floats(1e-3, 1e6), st.floats(-1e3, 1e3))
def test_units_change_the_likelihood_by_its_jacobian(days, times, sds):
    joint, plus = model(V, S), sds * times
    values = pd.DataFrame([study.VALUES], columns=joint.parameters)
    found = model(*in_units(days, times, plus)).log_likelihood(
        converted(values, days, times, plus).iloc[0]
    )
    jacobian = V.groupby("id").size() * np.log(times) + S["died"].to_numpy() * np.log(days)
    assert_allclose(found + jacobian, log_likelihood(joint), atol=1e-5)


@pytest.mark.parametrize("units", [(365.25, 1000, 0), (1, 1, 1e6)])
def test_a_fit_in_other_units_is_the_same_after_conversion(units):
    expected = converted(study.clean_fit().draws(), *units)
    found = model(*in_units(*units)).fit(seed=2, cores=1).draws()
    # With 1,000 effective draws or more, the SE of a difference in means is under 0.05 SD.
    assert_allclose((found.mean() - expected.mean()) / expected.std(), 0, atol=0.15)
    assert_allclose(found.std() / expected.std(), 1, atol=0.12)


def test_a_missing_marker_drops_that_reading_only():
    joint = model(put(put(V, "y", None, 3), "y", " ", 8), S)
    assert_allclose(log_likelihood(joint), log_likelihood(model(V.drop([3, 8]), S)), atol=1e-3)
    assert f"{len(V) - 2}; per subject" in repr(joint)
    assert "2 missing" in repr(joint)


def test_an_arrow_nan_is_missing():
    values = pa.array(put(V, "y", np.nan)["y"].to_numpy(), from_pandas=False)
    assert "1 missing" in repr(model(V.assign(y=pd.arrays.ArrowExtensionArray(values)), S))


def test_a_subject_with_no_visit_still_informs_the_hazard():
    visits = V[V["id"] != 1]
    found = log_likelihood(model(visits, put(put(S, "died", 0), "exit", 2)))[1]
    b = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.02], [0.02, 0.04]], 50_000)
    t = np.linspace(0.025, 1.975, 40)
    marker = 10 + b[:, :1] + (0.2 + b[:, 1:]) * t
    hazard = 1.1 * t**0.1 * np.exp(-7.5 + 0.01 * S["age"][0] + 0.5 * marker)
    assert found == pytest.approx(np.log(np.exp(-0.05 * hazard.sum(axis=1)).mean()), rel=0.01)
    long = S.merge(visits, how="left")
    assert_array_equal(log_likelihood(model(long, long)), log_likelihood(model(visits, S)))


def test_censoring_at_zero_leaves_the_density_of_the_readings():
    visits = pd.concat([V[V["id"] != 1], pd.DataFrame({"id": 1, "t": 0, "y": [9.0, 10.5]})])
    found = log_likelihood(model(visits, put(put(S, "exit", 0), "died", 0)))[1]
    assert found == pytest.approx(
        multivariate_normal.logpdf([9, 10.5], [10, 10], 1 + 0.16 * np.eye(2))
    )


@pytest.mark.parametrize("baseline", ["spline", "piecewise"])
def test_tied_events_and_a_random_intercept_alone(baseline):
    tied = S.assign(exit=np.where(S["exit"] < 3, 3, 5))
    joint = model(V, tied, marker="y ~ t + (1 | id)", baseline=baseline)
    assert np.isfinite(joint.log_likelihood(joint.prior_draws(1, seed=0).iloc[0])).all()


def test_markers_on_different_schedules():
    other = V.assign(t=V["t"] * 0.9, z=V["y"][::-1].to_numpy()).drop(columns="y")[::2]
    joint = model(pd.concat([V, other]), S, marker=[study.MARKER, "z ~ t + (1 | id)"])
    assert f"readings of y {len(V)};" in " ".join(repr(joint).split())
    assert f"readings of z {len(other)};" in " ".join(repr(joint).split())


@pytest.mark.parametrize("rows", [slice(None), slice(0)])
def test_one_new_patient_has_one_level_and_no_outcome(rows):
    visits = V[V["id"] == 2][rows]
    patient = pd.DataFrame({"id": ["new"], "arm": ["new"], "age": [S["age"][1]]})
    alone = study.predict(visits.assign(id="new"), patient)
    among = study.predict(pd.concat([V[V["id"] == 1], visits]), S[:2])
    assert alone["mean"][0] == pytest.approx(among["mean"][1])


def test_a_reading_of_none_at_prediction_is_no_reading():
    visits = pd.DataFrame({"id": [1], "t": [0], "y": [None]})
    pd.testing.assert_frame_equal(study.predict(visits, S[:1]), study.predict(V[:0], S[:1]))


def test_cox_takes_the_subjects_table_in_any_form():
    def fit(table):
        return jm.classical.cox("Surv(exit, died) ~ arm + age", table, id="id").params

    for form in ("reversed", "odd index", "arrow", "text", "float32", "categorical", "blank rows"):
        assert_allclose(fit(FORMS[form][1]), fit(S), rtol=1e-6)

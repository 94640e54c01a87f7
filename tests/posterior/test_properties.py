"""What must hold of any prediction, whatever its value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jmlib as jm
from tests.model.cases import CASES

ESTIMATES = ["mean", "lower", "upper"]
METHODS = ["predict_survival", "predict_incidence", "predict_marker"]


def tables(case, ids):
    return {name: table[table["id"].isin(ids)] for name, table in case.data.items()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["keizer, stopping", "everything", "two markers"])
def test_many_subjects_equal_each_alone(fit_at, name, method):
    case = CASES[name]
    predict, when = getattr(fit_at(case), method), {"landmark": "late", "horizon": [0.2, 0.5]}
    shuffled = {name: table.sample(frac=1, random_state=1) for name, table in case.data.items()}
    together = predict(**shuffled, **when)
    assert together["id"].unique().tolist() == shuffled["subjects"]["id"].tolist()
    for id in (2, 3, 4, 19):
        rows = together[together["id"] == id].reset_index(drop=True)
        assert_frame_equal(rows, predict(**tables(case, [id]), **when), rtol=0, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["keizer, stopping", "keizer, held at visits", "everything"])
def test_nothing_after_the_landmark_reaches_a_prediction(fit_at, name, method):
    case, landmark = CASES[name], 1.8
    predict = getattr(fit_at(case), method)
    whole = tables(case, range(6))
    whole["subjects"] = whole["subjects"].drop(columns="entry", errors="ignore")
    known = {
        name: table.query("year <= @landmark") for name, table in whole.items() if "year" in table
    }
    known["subjects"] = whole["subjects"][["id", "age", "arm"]].join(
        whole["subjects"][["start", "stop"]].where(lambda times: times <= landmark)
    )
    other = {name: table.copy() for name, table in whole.items()}
    other["subjects"] = known["subjects"].fillna({"start": 1.81, "stop": 3})
    other["subjects"] = other["subjects"].assign(followup=1.9, status="other")
    other["visits"].loc[other["visits"]["year"] > landmark, "y"] = 1e6
    if "covariates" in other:
        later = pd.DataFrame({"id": range(6), "year": 1.81, "smokes": 7.0})
        other["covariates"] = pd.concat([other["covariates"], later])
    expected = predict(**known, landmark=landmark, times=[2, 7])
    for given in (whole, other):
        assert_frame_equal(predict(**given, landmark=landmark, times=[2, 7]), expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["weibull 3.0", "keizer", "everything"])
def test_curves_start_at_one_and_never_rise(fit_at, name):
    fit, given = fit_at(CASES[name]), tables(CASES[name], range(8))
    for table, start, sign in [
        (fit.predict_survival(**given, landmark=2), 1, -1),
        (fit.predict_incidence(**given, landmark=2), 0, 1),
    ]:
        curves = table[ESTIMATES].to_numpy().reshape(-1, table["time"].nunique(), 3)
        assert (curves[:, 0] == start).all()
        assert (sign * np.diff(curves, axis=1) >= 0).all()
        assert ((curves >= 0) & (curves <= 1 + 1e-12)).all()


def test_ways_of_giving_the_times_agree(fit_at):
    case = CASES["spline"]
    predict, given = fit_at(case).predict_survival, tables(case, [5, 1])
    given["visits"] = given["visits"].query("year <= 2")
    expected = predict(**given, landmark="last_visit", horizon=[3, 1])
    assert expected["time"].to_list() == [5, 3, 3, 1]
    named = given | {"subjects": given["subjects"].assign(seen=[2, 0])}
    assert_frame_equal(predict(**named, landmark="seen", horizon=[3, 1]), expected)
    plain = predict(**given, landmark=2, times=[3, 5, 5, 9])
    assert_allclose(plain[ESTIMATES].iloc[[1, 0]], expected[ESTIMATES][:2], atol=5e-4)
    narrow = predict(**given, landmark=2, times=[3, 5, 5, 9], level=0.5)
    assert ((plain["lower"] < narrow["lower"]) & (narrow["upper"] < plain["upper"])).all()


def test_the_tables_are_left_as_they_were(fit_at):
    case = CASES["changing covariate"]
    given = tables(case, [1, 2])
    copies = {name: table.copy() for name, table in given.items()}
    fit_at(case).predict_survival(**given, landmark=3, times=[5], scenario={"smokes": 1})
    assert all(given[name].equals(copies[name]) for name in given)


def test_warnings(fit_at):
    predict, given = fit_at(CASES["spline"]).predict_survival, tables(CASES["spline"], [1])
    with pytest.warns(jm.DataWarning, match="beyond the longest fitted follow-up") as caught:
        predict(**given, landmark=2, horizon=[9])
    assert caught[0].filename == __file__
    given["visits"] = given["visits"].assign(y=lambda visits: 17.1 * visits["y"])
    with pytest.warns(jm.DataWarning, match=r"far outside those fitted.*id 1.*unit"):
        predicted = predict(**given, landmark=2, horizon=[1])
    assert predicted[ESTIMATES].notna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [1]}, "precede"),
        ({"times": [np.nan]}, "Times must be numbers"),
        ({"horizon": [1]}, "not both"),
        ({"landmark": -1}, "landmark is not a time"),
        ({"landmark": "seen"}, "no column 'seen'"),
        ({"scenario": {"begin": 4}}, "'begin' is neither"),
        ({"scenario": {"start": 1}}, "precedes the landmark"),
        ({"level": 95}, "level is a probability"),
    ],
)
def test_bad_requests_are_named(fit_at, change, message):
    given = tables(CASES["keizer"], [0]) | {"landmark": 2, "times": [5]}
    with pytest.raises(ValueError, match=message):
        fit_at(CASES["keizer"]).predict_survival(**given | change)

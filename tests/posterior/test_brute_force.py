"""Predictions against integration that shares no code with them, at known parameters."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jmlib import DataError
from tests.model.cases import CASES, LINE, VALUE, Case, keizer
from tests.posterior.brute_force import Patient

ESTIMATES = ["mean", "lower", "upper"]
HISTORIES = {
    "very high": ([0, 1, 2], [5.0, 5.5, 6.0]),
    "too high to have survived": ([0, 1, 2], [10.0, 10.5, 11.0]),
    "very low": ([0, 1, 2], [-4.0, -5.0, -6.0]),
    "soaring": ([0, 1, 2, 3], [-1.0, 1.0, 3.0, 5.0]),
    "erratic": ([0, 0.5, 1, 1.5, 2.5], [5.0, -3.0, 6.0, -2.0, 4.0]),
    "constant": (np.linspace(0, 3, 25), 2.0),
    "long": (np.linspace(0, 3, 300), 2 + np.sin(np.arange(300))),
    "stale": ([0], [4.0]),
    "empty": ([], []),
}
far_readings = pytest.mark.filterwarnings("ignore:.*far outside those fitted")


def tables(case, *ids):
    """Pose as new subjects, who have no entry time and so may be predicted at any landmark."""
    return {
        name: table[table["id"].isin(ids)].drop(columns="entry", errors="ignore")
        for name, table in case.data.items()
    }


def assert_matches(predicted, expected):
    assert_allclose(predicted["mean"], expected[:, 0], rtol=0, atol=0.005)
    assert_allclose(predicted[["lower", "upper"]], expected[:, 1:], rtol=0, atol=0.02)


def history(name):
    return pd.DataFrame(dict(zip(["year", "y"], HISTORIES[name], strict=True))).assign(id=1)


@pytest.mark.parametrize(
    "name",
    [
        "weibull 0.5", "piecewise", "value(y, lag=1.5)", "area(y)", "estimated scale 1", "effects",
        "by time", "keizer, stopping", "terms across changes", "strata", "two variances",
        "entry, 3 effects", "everything", "age scale, spline",
    ],
)  # fmt: skip
def test_survival_for_every_kind_of_model(fit_at, name):
    case = CASES[name]
    for id, landmark in [(1, 0), (4, 2), (3, 4)]:
        times = case.shift + np.array([landmark + 1, 9.5])
        at = case.shift + landmark
        predicted = fit_at(case).predict_survival(**tables(case, id), landmark=at, times=times)
        assert_matches(predicted, Patient(case.oracle, id, at).risks(times)[0])


@far_readings
@pytest.mark.parametrize("kind", HISTORIES)
@pytest.mark.parametrize("name", ["weibull 1.3", "keizer"])
def test_extreme_histories_with_uncertain_parameters(fit_at, name, kind):
    case, visits, times = CASES[name], history(kind), [3.02, 3.5, 5, 10]
    rng, n = np.random.default_rng(1), len(case.parameters)
    draws = [pd.Series(case.parameters) * rng.lognormal(0, 0.1, n) for _ in range(2)]
    subjects = tables(case, 1)["subjects"]
    predicted = fit_at(case, *draws).predict_survival(visits, subjects, landmark=3, times=times)
    each = [Patient(case.oracle_at(draw), 1, 3, visits=visits).risks(times)[0] for draw in draws]
    assert_allclose(predicted["mean"], np.mean(each, axis=0)[:, 0], rtol=0, atol=0.005)


@pytest.mark.parametrize(
    ("name", "id", "landmark", "plan"),
    [
        ("keizer", 0, 3, {"start": 6}),
        ("keizer", 0, 3, {"start": 3}),
        ("keizer", 1, 1.5, {"start": 4}),  # in place of the start that followed, at year 2
        ("keizer", 1, 3, {"start": 6}),  # already treated
        ("keizer, stopping", 3, 4, {"stop": 7}),
        ("keizer, stopping", 0, 1, {"start": 2, "stop": 5}),
        ("changing covariate", 0, 3, {"smokes": 1}),
        ("changing covariate", 1, 2, {"smokes": 1}),  # a reading and a change at the landmark
        ("terms across changes", 2, 1, {"smokes": 1}),
    ],
)
def test_scenarios(fit_at, name, id, landmark, plan):
    case, times = CASES[name], [4.5, 6.5, 10]
    given = tables(case, id) | {"landmark": landmark, "times": times, "scenario": plan}
    patient, fit = Patient(case.oracle, id, landmark, plan=plan), fit_at(case)
    assert_matches(fit.predict_survival(**given), patient.risks(times)[0])
    marker = fit.predict_marker(**given)[ESTIMATES]
    assert_allclose(marker, patient.marker("y", times), rtol=0, atol=0.06)


# One cause's hazard falls as the other's climbs, so their shares change within any long interval.
CROSSING = Case(LINE, {"value(y)": 0.8, "year:age": 0.5}, {"value(y)": -0.8}, shape=0.7, level=-1.5)
TREATED = Case(keizer(), {"value(y)": 0.8, "after(start)": -2}, {"after(start)": 2}, level=-2)


@pytest.mark.parametrize(
    "times", [[10], [10, 2.5, 6], [*np.linspace(2.1, 3, 16), 10]], ids=["one", "few", "uneven"]
)
@pytest.mark.parametrize(
    ("case", "id", "plan"),
    [(CASES["competing"], 2, {}), (CROSSING, 1, {}), (TREATED, 0, {"start": 3.2})],
    ids=["plain", "crossing", "treated"],
)
def test_competing_risks(fit_at, case, id, plan, times):
    given = tables(case, id) | {"landmark": 2, "times": times, "scenario": plan}
    fit = fit_at(case)
    survival, incidence = fit.predict_survival(**given), fit.predict_incidence(**given)
    free, causes = Patient(case.oracle, id, 2, plan=plan, points=2**12).risks(times)
    assert_matches(survival, free)
    for cause, expected in zip(case.oracle.causes, causes, strict=True):
        assert_matches(incidence[incidence["cause"] == cause], expected)
    total = incidence.groupby("time", sort=False)["mean"].sum().to_numpy() + survival["mean"]
    assert_allclose(total, 1, atol=1e-12)


def test_competing_risks_from_the_origin_of_a_falling_hazard(fit_at):
    case = Case(LINE, VALUE, {"value(y)": -0.3}, shape=0.4, level=-2.5)
    predicted = fit_at(case).predict_incidence(**tables(case, 1), landmark=0, times=[10])
    assert_matches(predicted, np.vstack(Patient(case.oracle, 1, 0).risks([10])[1]))


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("id", [1, 4, 5])
def test_marker_is_the_mixed_models_when_survival_says_nothing(fit_at, id, noise):
    case, times = Case(LINE, {"age": 0.3}), np.array([0.5, 3, 8])
    given = tables(case, id)
    t, y = given["visits"].query("year <= 3")[["year", "y"]].to_numpy().T
    Z, new = np.c_[np.ones(len(t)), t], np.c_[np.ones(3), times]
    covariance = np.linalg.inv(np.linalg.inv(case.oracle.covariance) + Z.T @ Z / 0.5**2)
    mean = new @ ([1, 0.1] + covariance @ Z.T @ (y - Z @ [1, 0.1]) / 0.5**2)
    sd = np.sqrt(np.diag(new @ covariance @ new.T) + noise * 0.5**2)
    predicted = fit_at(case).predict_marker(**given, landmark=3, times=times, noise=noise)
    scores = (predicted[ESTIMATES].to_numpy() - mean[:, None]) / sd[:, None]
    assert_allclose(scores, [stats.norm.ppf([0.5, 0.025, 0.975])] * 3, atol=0.03)


def test_surviving_lowers_the_predicted_marker(fit_at):
    case, times = Case(LINE, VALUE, level=-2), [0, 8]
    predicted = fit_at(case).predict_marker(**tables(case, 4), landmark=8, times=times)
    assert_allclose(predicted[ESTIMATES], Patient(case.oracle, 4, 8).marker("y", times), atol=0.02)
    assert predicted["mean"].iloc[1] < 1.8 - 0.5


@far_readings
@pytest.mark.parametrize("kind", ["very high", "soaring", "empty"])
def test_competing_risks_when_treatment_starts_soon(fit_at, kind):
    visits, subjects, plan = history(kind), tables(TREATED, 0)["subjects"], {"start": 3.2}
    predicted = fit_at(TREATED).predict_incidence(
        visits.assign(id=0), subjects, landmark=3, times=[10], scenario=plan
    )
    patient = Patient(TREATED.oracle, 0, 3, plan=plan, visits=visits, points=2**11)
    assert_matches(predicted, np.vstack(patient.risks([10], steps=400)[1]))


@far_readings
@pytest.mark.parametrize("y", [20, 100, 300, 1e3, 1e4, 1e5])
def test_absurd_readings_are_refused_or_dire(fit_at, y):
    given = tables(CASES["spline"], 0)
    given["visits"] = given["visits"].assign(y=y)
    with suppress(DataError):
        predicted = fit_at(CASES["spline"]).predict_survival(**given, landmark=3, times=[6])
        assert predicted["mean"].item() < 0.005

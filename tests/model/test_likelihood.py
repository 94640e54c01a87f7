"""Marginal log-likelihoods against the oracle, and models that must reduce to simpler ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jmlib as jm
from tests.model.cases import CASES, HANDFUL, LINE, SMOKING, VALUE, Case, on_age_scale


@pytest.mark.parametrize("name", CASES)
def test_each_subject_matches_the_oracle(name):
    case = CASES[name]
    expected = [case.oracle[id].log_likelihood() for id in HANDFUL]
    found = case.model.log_likelihood(case.parameters)
    np.testing.assert_allclose(found[HANDFUL], expected, rtol=0, atol=1e-3)


def test_the_oracle_matches_a_likelihood_written_out_in_full():
    case = Case(CASES["random intercept"].markers, {"area(y)": 0.1}, shape=0.5)
    subject, log_rate = case.oracle[0], case.parameters["baseline", "log_rate"]
    t, y = subject.visits[["year", "y"]].to_numpy().T

    def density(b):
        def hazard(s):
            return 0.5 * s**-0.5 * np.exp(log_rate + 0.1 * ((1 + b) * s + 0.05 * s**2))

        event = hazard(7.3) * np.exp(-integrate.quad(hazard, 0, 7.3)[0])
        return stats.norm.pdf(y, 1 + b + 0.1 * t, 0.5).prod() * event * stats.norm.pdf(b, 0, 0.8)

    expected = np.log(integrate.quad(density, -4, 4, epsabs=0)[0])
    assert subject.log_likelihood() == pytest.approx(expected, abs=1e-5)


def test_the_reported_error_is_of_the_size_of_the_real_one():
    case = CASES["weibull 1.3"]
    found = case.model.log_likelihood(case.parameters)
    real = found.sum() - sum(case.oracle[id].log_likelihood() for id in found.index)
    assert abs(real) < 5 * found.attrs["error"] < 1e-3


@pytest.mark.parametrize("baseline", ["weibull", "piecewise", "spline"])
@pytest.mark.parametrize("variant", ["one cause", "one stratum", "entry at 0"])
def test_a_feature_that_does_nothing_gives_the_simpler_density_exactly(variant, baseline):
    case = Case(LINE, VALUE, baseline=baseline)
    formula = 'Surv({}followup, status == "event") ~ arm + age + value(y)'
    changes = {
        "one cause": {"event": {"death": formula.format("")}},
        "one stratum": {"event": formula.format(""), "strata": "site"},
        "entry at 0": {"event": formula.format("entry, ")},
    }[variant]
    model = case.build(subjects=case.data["subjects"].assign(site="only", entry=0.0), **changes)
    values = [case.parameters[key] for key in case.model.parameters]
    found = model.log_likelihood(dict(zip(model.parameters, values, strict=True)))
    np.testing.assert_array_equal(found, case.model.log_likelihood(case.parameters))


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("hazard", [{"age": 0.3}, {"age": 0.3, "value(y)": 0, "slope(y)": 0}])
def test_no_association_gives_a_mixed_model_and_a_weibull_regression(hazard, delayed):
    case = Case(LINE, hazard, delayed=delayed)
    expected = []
    for row in case.data["subjects"].itertuples():
        t, y = case.data["visits"].query(f"id == {row.id}")[["year", "y"]].to_numpy().T
        Z = np.c_[np.ones(len(t)), t]
        V = Z @ case.oracle.covariance @ Z.T + 0.25 * np.identity(len(t))
        readings = stats.multivariate_normal.logpdf(y, 1 + 0.1 * t, V) if len(t) else 0
        log_rate = case.parameters["baseline", "log_rate"] + 0.3 * row.age
        time = stats.weibull_min(1.3, scale=np.exp(-log_rate / 1.3))
        outcome = (time.logpdf if row.status == "event" else time.logsf)(row.followup)
        expected.append(readings + outcome - time.logsf(row.late * delayed))
    np.testing.assert_allclose(case.model.log_likelihood(case.parameters), expected, atol=1e-6)


@pytest.mark.parametrize("baseline", ["weibull", "piecewise", "spline"])
@pytest.mark.parametrize("shift", [65, 1990])
def test_shifting_all_times_changes_nothing(shift, baseline):
    plain, moved = (on_age_scale(by, baseline) for by in (0, shift))
    found, expected = (case.model.log_likelihood(case.parameters) for case in (moved, plain))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_results_follow_the_order_and_ids_of_the_subjects_table():
    case = CASES["competing"]
    shuffled = {name: table.sample(frac=1, random_state=1) for name, table in case.data.items()}
    found = case.build(**shuffled).log_likelihood(case.parameters)
    assert list(found.index) == list(shuffled["subjects"]["id"])
    assert found.sort_index().equals(case.model.log_likelihood(case.parameters))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({("event", "value(z)"): 1}, r"no parameter \('event', 'value\(z\)'\)"),
        ({("y", "sigma"): -1}, "must lie between 0"),
        ({("y", "year"): np.nan}, "must lie between"),
        ({("baseline", "shape"): 0}, "must lie between 0"),
        ({("random effects", "cor(Intercept, year)"): 1.2}, "not positive definite"),
    ],
)
def test_impossible_parameters_are_refused(change, message):
    case = CASES["weibull 1.3"]
    with pytest.raises(ValueError, match=message):
        case.model.log_likelihood(case.parameters | change)


def test_a_missing_parameter_is_named():
    case = CASES["weibull 1.3"]
    with pytest.raises(ValueError, match=r"have no value.*sigma"):
        case.model.log_likelihood({k: v for k, v in case.parameters.items() if k[1] != "sigma"})


def test_a_spline_baseline_takes_the_users_knots():
    case = Case(LINE, VALUE, baseline="spline")
    case.oracle.knots = [0.1, 0.3, 0.5, 1, 2, 6, 9]
    found = case.build(baseline=jm.Spline(case.oracle.knots)).log_likelihood(case.parameters)
    expected = [case.oracle[id].log_likelihood() for id in HANDFUL]
    np.testing.assert_allclose(found[HANDFUL], expected, rtol=0, atol=1e-3)


def test_an_event_at_a_knot_belongs_to_the_interval_that_ends_there():
    case = CASES["piecewise"]
    assert case.oracle[5].row["followup"] == case.knots[0]
    moved = case.parameters | {("baseline", "log_rate[1]"): 0.0}
    before, after = (case.model.log_likelihood(values)[5] for values in (case.parameters, moved))
    assert after == pytest.approx(before, abs=1e-9)


def test_a_steep_weibull_gains_nothing_from_the_time_before_entry():
    rng = np.random.default_rng(1)
    entry, wait = rng.uniform(0.01, 4, 30), rng.exponential(10, 30)
    exit, died = entry + wait.clip(max=8), wait < 8
    subjects = pd.DataFrame({"id": range(30), "entry": entry, "exit": exit, "died": died})
    visits = pd.DataFrame({"id": [*range(30)] * 2, "t": [*entry, *exit], "y": rng.normal(size=60)})
    tables = {"visits": visits, "subjects": subjects, "id": "id", "time": "t"}
    event = "Surv(entry, exit, died) ~ 1"
    model = jm.JointModel("y ~ 1 + (1 | id)", event, baseline="weibull", origin=0, **tables)

    def excess(shape, rate):
        values = dict(zip(model.parameters, [0, 1, 1, np.log(rate), shape], strict=True))
        hazard = rate * shape * exit ** (shape - 1)
        exact = died * np.log(hazard) - rate * (exit**shape - entry**shape)
        return model.log_likelihood(values).to_numpy() - exact

    np.testing.assert_allclose(excess(0.01, 20), excess(1, 0.1), atol=1e-3)


def test_the_variance_effect_and_the_log_variance_are_different_terms():
    hazard = {"effects(y)[Intercept]": 0.3, "effects(y)[year]": 1, "effects(y)[log_variance]": 0.4}
    case = Case(SMOKING, hazard, formula="effects(y)")
    formula = case.model._spec.causes[0].formula + " + log_variance(y):age"
    found = case.build(event=formula).log_likelihood(
        case.parameters | {("event", "log_variance(y):age"): 0}
    )
    expected = [case.oracle[id].log_likelihood() for id in HANDFUL]
    np.testing.assert_allclose(found[HANDFUL], expected, rtol=0, atol=1e-3)

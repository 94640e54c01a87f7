"""Every operation on a fit, over small models that mix all features.

Chains are short, so nothing here judges an estimate. The operations must agree with each other.
"""

import subprocess
import sys
import warnings
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from bambi import Prior

import jmlib as jm
from tests.mixed import MODELS, TRANSPLANT, Case

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
every_model = pytest.mark.parametrize("name", MODELS)


class Study(NamedTuple):
    case: Case
    model: jm.JointModel
    fit: jm.JointFit


@cache
def study(name, seed=1):
    model = MODELS[name].model()
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        fit = model.fit(draws=50, tune=60, chains=2, cores=1, seed=seed)
    return Study(MODELS[name], model, fit)


def moved(fit, key, by):
    """The same fit with one parameter moved."""
    values = fit._fitted.values + by * np.array(
        [other == key for other in fit._fitted.spec.parameters]
    )
    return jm.JointFit(replace(fit._fitted, values=values, kept={}))


def assert_intervals(table, centre="mean"):
    assert np.isfinite(table[["lower", centre, "upper"]].to_numpy(float)).all()
    assert (table["lower"] <= table["upper"]).all()


@every_model
def test_summaries_agree(name):
    _, model, fit = study(name)
    summary, draws = fit.summary(), fit.draws()
    assert summary.index.equals(model.parameters)
    assert_intervals(summary)
    np.testing.assert_allclose(summary["mean"], draws.mean())
    assert sum(part.size for part in fit.idata.posterior.data_vars.values()) == draws.size
    ratios = fit.hazard_ratios()
    np.testing.assert_allclose(ratios["hazard_ratio"], np.exp(draws[ratios.index].median()))
    assert_intervals(fit.baseline_hazard())
    for shown in (repr(model), repr(fit), model._repr_html_(), fit._repr_html_()):
        assert all(cause.name in shown for cause in fit._fitted.spec.causes)


def test_another_seed_finds_the_same_posterior():
    """With delayed entry, an inaccurate denominator can draw the chains to a false mode."""
    first, second = study("everything").fit.summary(), study("everything", 3).fit.summary()
    assert ((first["mean"] - second["mean"]).abs() < 1.5 * first["sd"]).all()


@every_model
def test_comparison_prefers_the_fit_to_a_spoiled_one(name):
    case, model, fit = study(name)
    spoiled = moved(fit, next(iter(fit._fitted.spec.causes[-1].baseline_parameters)), 3)
    for part in ("joint", "event"):
        table = jm.compare({"spoiled": spoiled, "fit": fit}, part=part)
        assert list(table.index) == ["fit", "spoiled"]
        assert table["elpd_diff"].iloc[1] < 0
        assert table["waic"].is_monotonic_increasing
    assert list(fit.loo().elpd_i["id"]) == list(case.subjects["id"])
    deviance = -2 * model.log_likelihood(fit.summary()["mean"]).sum()
    if not any(cause.associations for cause in model._spec.causes):  # so no products to average
        assert fit.dic()["deviance_at_mean"] == pytest.approx(deviance, abs=0.3)
    assert fit.dic("conditional")["p_d"] > fit.dic()["p_d"] > 0


@every_model
def test_incidences_and_survival_sum_to_one_and_move_one_way(name):
    case, _, fit = study(name)
    survival, incidence = (
        case.predict(method) for method in (fit.predict_survival, fit.predict_incidence)
    )
    assert_intervals(survival)
    assert_intervals(incidence)
    total = incidence.groupby(["id", "time"], sort=False)["mean"].sum().to_numpy()
    np.testing.assert_allclose(total + survival["mean"], 1, rtol=1e-12)
    assert (survival.groupby("id")["mean"].first() == 1).all()
    assert (survival.groupby("id")["mean"].diff().dropna() < 0).all()
    assert (incidence.groupby(["id", "cause"])["mean"].diff().dropna() > 0).all()


@every_model
def test_a_prediction_uses_only_that_subjects_past(name):
    case, _, fit = study(name)
    past = case.known_at_landmark()
    for method in (fit.predict_incidence, fit.predict_marker):
        together = case.predict(method)
        pd.testing.assert_frame_equal(past.predict(method), together, rtol=1e-9)
        alone = case.predict(method, patients=slice(2, 3))
        own = together[together["id"].isin(alone["id"])].reset_index(drop=True)
        pd.testing.assert_frame_equal(alone, own, rtol=1e-9)


@every_model
def test_no_input_of_a_prediction_is_ignored(name):
    case, _, fit = study(name)
    before = case.predict(fit.predict_survival)["mean"]
    linked = any(cause.associations for cause in fit._fitted.spec.causes)
    for column in [*fit._fitted.spec.predictors, *fit._fitted.spec.marker_columns * linked]:
        after = case.with_other(column).predict(fit.predict_survival)["mean"]
        assert np.abs(after - before).max() > 1e-6, column
    scenarios = {"start": case.landmark + 0.5, "exposed": 1}
    for column in set(scenarios) & set(fit._fitted.spec.predictors):
        after = case.predict(fit.predict_survival, scenario={column: scenarios[column]})["mean"]
        assert np.abs(after - before).max() > 1e-6, column


@every_model
def test_population_curves_and_contrasts_agree(name):
    case, _, fit = study(name)
    times, arms = [case.landmark], ("D-penicillamine", "placebo")
    whole = fit.contrast("drug", *arms, times=times)
    assert_intervals(whole)
    free = fit.population_survival(times, {"drug": "placebo"})["mean"].item()
    assert whole.loc["risk[placebo]", "mean"].item() == pytest.approx(1 - free)
    if len(fit._fitted.spec.causes) > 1:
        parts = [
            fit.contrast("drug", *arms, times=times, cause=c.name) for c in fit._fitted.spec.causes
        ]
        np.testing.assert_allclose(sum(p["mean"][:3] for p in parts), whole["mean"][:3], atol=1e-9)
    for marker in fit._fitted.spec.markers:
        assert_intervals(fit.population_marker(times, marker=marker.name))
        drawn = fit.trajectories(times, marker=marker.name, draws=5)
        assert list(drawn["id"]) == list(case.subjects["id"])


@every_model
def test_checks_describe_the_fitted_data(name):
    case, model, fit = study(name)
    readings = jm.checks.marker_residuals(fit, draws=2)
    assert len(readings) == 2 * case.visits[fit._fitted.spec.marker_columns].count().sum()
    np.testing.assert_allclose(readings.groupby("marker")["residual"].std(), 1, atol=0.2)
    assert_intervals(jm.checks.serial_correlation(readings), "correlation")
    events = jm.checks.event_residuals(fit, draws=40, split_at=[case.landmark])
    totals = events.groupby("cause")[["event", "martingale"]].sum() / 40
    assert totals["event"].sum() == np.sum(fit._fitted.observed.follow_up.cause >= 0)
    assert (totals["martingale"].abs() < np.sqrt(totals["event"])).all()
    assert (jm.checks.prior_updating(fit)["width_ratio"] > 0).all()
    parts = {marker.name for marker in fit._fitted.spec.markers}
    assert parts < set(jm.checks.posterior_predictive(fit, replicates=3)["part"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*gave no replicate")
        assert parts < set(jm.checks.prior_predictive(model, replicates=10)["part"])


@every_model
def test_a_simulated_study_can_be_modelled_again(name):
    case, model, fit = study(name)
    visits, subjects = fit.simulate(1)
    assert visits.equals(fit.simulate(1)[0])
    assert not visits.equals(fit.simulate(2)[0])
    kept = ["id", "drug"]
    pd.testing.assert_frame_equal(subjects[kept], case.subjects[kept].reset_index(drop=True))
    again = case._replace(visits=visits, subjects=subjects).model()
    assert set(again.parameters.get_level_values(0)) == set(fit.draws().columns.levels[0])
    simulated, seen = (np.sum(m._observed.follow_up.cause >= 0) for m in (again, model))
    assert abs(simulated - seen) < 4 * np.sqrt(seen)


@every_model
def test_a_loaded_fit_gives_the_same_results(name, tmp_path):
    case, _, fit = study(name)
    fit.save(tmp_path / "whole.nc")
    fit.save(tmp_path / "shared.nc", data=False)
    whole, shared = jm.load(tmp_path / "whole.nc"), jm.load(tmp_path / "shared.nc")
    without_data = [
        lambda f: f.summary(),
        lambda f: f.hazard_ratios(),
        lambda f: case.predict(f.predict_incidence),
        lambda f: case.predict(f.predict_marker, scale="original", noise=True),
    ]
    with_data = [
        lambda f: f.waic().to_frame(),
        lambda f: f.simulate(1)[0],
        lambda f: f.simulate(1)[1],
        lambda f: jm.checks.event_residuals(f, draws=1),
        lambda f: f.population_marker([case.landmark], marker="bili"),
    ]
    for operation in without_data + with_data:
        expected = operation(fit)
        pd.testing.assert_frame_equal(operation(whole), expected, check_exact=True)
        if operation in without_data:
            pd.testing.assert_frame_equal(operation(shared), expected, check_exact=True)
        else:
            with pytest.raises(ValueError, match="saved without its data"):
                operation(shared)


def results(fit, case):
    tables = fit.summary(), jm.compare({"fit": fit}), case.predict(fit.predict_incidence)
    return "".join(table.to_csv() for table in tables)


def test_a_new_process_gets_the_same_results(tmp_path, pytestconfig):
    case, _, fit = study("everything")
    fit.save(tmp_path / "fit.nc")
    code = (
        "import sys; from tests.test_operations import *;"
        "print(results(jm.load(sys.argv[1]), MODELS['everything']), end='')"
    )
    command = [sys.executable, "-c", code, tmp_path / "fit.nc"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, check=True)
    assert run.stdout.decode().split() == results(fit, case).split()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"strata": "exposed"}, "may not change"),
        ({"strata": "drug"}, "drug"),
        ({"origin": 60}, "must precede every entry"),
        ({"baseline": {"death": "weibull"}}, "one baseline for each cause"),
        ({"marker": ["bili ~ (1 | id)", *["albumin ~ (1 | id)"] * 2]}, "called 'albumin'"),
        ({"priors": {("event", "drug"): Prior("Normal")}}, "No parameter"),
        ({"transplant": "Surv(exit, status == 'transplant') ~ 1"}, "share their entry and exit"),
        ({"transplant": "Surv(entry, exit, status != 'alive') ~ 1"}, "Two causes are true"),
        ({"transplant": f"{TRANSPLANT} ~ slope(bili)"}, "slope"),
        (
            {"transplant": f"{TRANSPLANT} ~ log_variance(albumin)"},
            "no variance model",
        ),
        (
            {"transplant": f"{TRANSPLANT} ~ I(value(bili) / value(albumin))"},
            "not smooth",
        ),
    ],
)
def test_a_model_that_cannot_work_is_refused_with_the_reason(changes, reason):
    case = MODELS["everything"]
    if "transplant" in changes:
        changes = {"event": case.arguments["event"] | changes}
    with pytest.raises(ValueError, match=reason):
        case.model(**changes)


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (lambda f, c: c._replace(covariates=None).predict(f.predict_survival), "exposed"),
        (lambda f, c: c._replace(landmark=0).predict(f.predict_survival), "origin"),
        (lambda f, c: c.predict(f.predict_survival, scenario={"dose": 1}), "neither"),
        (
            lambda f, c: c._replace(subjects=c.subjects.assign(site="Z")).predict(
                f.predict_survival
            ),
            "has not seen",
        ),
        (lambda f, c: f.contrast("exposed", 1, 0, times=[c.landmark]), "no baseline covariate"),
        (lambda f, c: f.population_marker([c.landmark]), "marker"),
        (lambda f, c: f.weight_function(), "no weighted_area"),
        (lambda f, c: jm.compare({"a": f, "b": study("standard").fit}), "cannot be compared"),
    ],
)
def test_an_operation_that_cannot_work_is_refused_with_the_reason(operation, reason):
    case, _, fit = study("everything")
    with pytest.raises(ValueError, match=reason):
        operation(fit, case)

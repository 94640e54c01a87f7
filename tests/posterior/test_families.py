"""Predictions, population means, simulation and residuals in each family, against SciPy."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jmlib as jm
from tests.fits import made_up
from tests.model.family_cases import FAMILY_CASES, SERIAL, THRESHOLDS
from tests.model.test_families import at_truth

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat a subject's visit")
KINDS = ["logit", "probit", "cloglog with an offset", "poisson", "negative binomial", "ordinal"]
KINDS += ["gamma", "beta", "censored student"]
Z = np.linspace(-8, 8, 3201)


def moments(case, eta):
    """The mean and the variance of a reading with one trial and no offset."""
    ((name, how),), own = case.readings.items(), case.oracle
    if how.family == "cumulative":
        cuts = np.r_[-np.inf, list(THRESHOLDS.values()), np.inf]
        chances = np.diff(special.expit(cuts - eta[..., None]))
        mean = chances @ [1, 2, 3, 4]
        return mean, chances @ [1, 4, 9, 16] - mean**2
    shapes = {term: value for (_, term), value in own.shapes.items()}
    return how.distribution(eta, own.parts[name].get("sigma"), shapes).stats()


@pytest.mark.parametrize(
    "name", ["probit", "negative binomial", "grades", "beta", "censored student"]
)
def test_predictions_match_a_sum_over_the_intercept(name):
    case = FAMILY_CASES[name]
    fit, subject, b = at_truth(case, 400), case.oracle[3], 0.8 * Z[:, None]
    landmark, time = subject.visits["year"].max(), 9.5
    alive = subject.cumulative_hazard("event", landmark)(b)
    weights = special.softmax(subject.readings(b) - alive + stats.norm.logpdf(Z))
    eta = subject.mean(*case.readings, np.array(time)) @ np.r_[[np.ones(len(Z))], b.T]
    mean, variance = moments(case, eta)
    tables = [table[table["id"] == 3] for table in case.data.values()]

    def predict(**options):
        return fit.predict_marker(*tables, landmark=landmark, times=[time], **options)

    linear, sd = predict().iloc[0], np.sqrt(np.cov(eta, aweights=weights, ddof=0))
    ends = np.interp([0.025, 0.975], weights.cumsum(), eta)
    found = linear[["mean", "lower", "upper"]].to_numpy(float)
    np.testing.assert_allclose(found, [weights @ eta, *ends], atol=0.08 * sd)
    assert predict(scale="original")["mean"].item() == pytest.approx(weights @ mean, rel=0.005)
    spread = np.sqrt(weights @ (variance + mean**2) - (weights @ mean) ** 2)
    assert abs(predict(noise=True)["mean"].item() - weights @ mean) < 0.02 * spread
    drawn = predict(noise=True, draws=400)["value"]
    assert abs(drawn.mean() - weights @ mean) < 4 * spread / 20
    assert drawn.std() == pytest.approx(spread, rel=0.3)
    risk = subject.cumulative_hazard("event", time)(b) - alive
    survival = fit.predict_survival(*tables, landmark=landmark, times=[time])["mean"].item()
    assert survival == pytest.approx(weights @ np.exp(-risk), abs=0.005)


def test_a_serial_reading_is_predicted_by_the_conditional_normal():
    case = FAMILY_CASES["serial"]
    model = case.build(event='Surv(followup, status == "event") ~ age')
    fit = made_up(model, np.tile([case.parameters[k] for k in model.parameters], (1, 1000, 1)))
    tables = [table[table["id"] == 1] for table in case.data.values()]
    seen, y = tables[0][["year", "y"]].to_numpy().T
    times = np.array([0, 0.5, seen.max(), seen.max() + 0.2, 9])
    t, n = np.r_[seen, times], len(seen)
    z, lags = np.c_[np.ones(len(t)), t], abs(t - t[:, None])
    true = z @ case.oracle.covariance @ z.T
    read = true + SERIAL["serial_sd"] ** 2 * np.exp(-lags / SERIAL["serial_range"])
    read += SERIAL["sigma"] ** 2 * np.identity(len(t))
    for noise, covariance in [(True, read), (False, true)]:
        gain = np.linalg.solve(read[:n, :n], covariance[:n, n:]).T
        mean = 0.7 + 0.1 * times + gain @ (y - 0.7 - 0.1 * seen)
        sd = np.sqrt(np.diag(covariance[n:, n:] - gain @ covariance[:n, n:]))
        found = fit.predict_marker(*tables, landmark=seen.max(), times=times, noise=noise)
        scores = (found[["lower", "mean", "upper"]].to_numpy().T - mean) / sd
        np.testing.assert_allclose(scores.T, [[-1.96, 0, 1.96]] * len(times), atol=0.05)


@pytest.mark.parametrize("name", KINDS)
def test_a_population_mean_is_averaged_over_subjects(name):
    case, times = FAMILY_CASES[name], np.array([0, 6])
    line = case.oracle.parts[next(iter(case.readings))]
    design = np.c_[np.ones(2), times][:, : len(case.oracle.covariance)]
    sd = np.sqrt(np.diag(design @ case.oracle.covariance @ design.T))
    eta = (line.get("Intercept", 0) + line["year"] * times) + sd * Z[:, None]
    expected = special.softmax(-(Z**2) / 2) @ moments(case, eta)[0]
    np.testing.assert_allclose(at_truth(case).population_marker(times)["mean"], expected, rtol=0.01)


def simulator(case):
    return jm.Simulator(
        case.markers.formulas,
        case.model._spec.causes[0].formula,
        parameters=case.parameters,
        schedule=[0, 0.5, 1, 3, 6],
        subjects=pd.DataFrame({"age": [-1, 0, 1], "n": [1, 5, 20], "weeks": [3, 0.5, 1]}),
        id="id",
        time="year",
    )


@pytest.mark.parametrize("name", [*KINDS, "censored", "serial", "variance slopes"])
def test_simulated_readings_follow_the_family_and_their_residuals_are_normal(name):
    case, rng = FAMILY_CASES[name], np.random.default_rng(0)
    ((marker, how),), made = case.readings.items(), simulator(case)
    visits, subjects = made.draw(1500, seed=1, effects=True)
    rows, value = visits.merge(subjects), case.parameters.get
    y, t = rows[marker].to_numpy(float), rows["year"].to_numpy()
    trials, offset, low, high = how.setting(rows)
    eta = value((marker, "Intercept"), 0) + rows["b[Intercept]"] + offset
    eta = (eta + (0.1 + rows.get("b[year]", 0)) * t).to_numpy()
    sd = np.hypot(value((marker, "sigma"), 0), value((marker, "serial_sd"), 0))
    if "b[log_variance]" in rows:
        own = rows["b[log_variance]"] + rows["b[log_variance:year]"] * t
        sd = np.exp((-1.4 + 0.05 * t + own) / 2)
    if how.family == "cumulative":
        cuts = np.r_[-np.inf, list(THRESHOLDS.values()), np.inf]
        below, above = (special.expit(cuts[y.astype(int) - k] - eta) for k in (1, 0))
    else:
        shapes = {term: value for (_, term), value in case.oracle.shapes.items()}
        exact = how.distribution(eta, sd, shapes, trials)
        below, above = exact.cdf(y - 0.5 * hasattr(exact, "pmf")), exact.cdf(y)
        assert np.all((y >= low) & (y <= high))
        below, above = np.where(y == low, 0, below), np.where(y == high, 1, above)
    places = rng.uniform(below, above)
    assert stats.kstest(places[t == 0] if name == "serial" else places, "uniform").pvalue > 1e-3
    if name == "serial":
        errors = rows.assign(e=y - eta).pivot(index="id", columns="year", values="e")
        shared = SERIAL["serial_sd"] ** 2 * np.exp(-errors.columns[1:] / SERIAL["serial_range"])
        np.testing.assert_allclose(errors.cov()[0][1:], shared, atol=0.035)
    model = made.model(visits, subjects)
    fit = made_up(model, made.parameters[model.parameters].to_numpy()[None, None])
    residuals = jm.checks.marker_residuals(fit, draws=1)
    assert stats.kstest(residuals["residual"], "norm").pvalue > 1e-3
    neighbours = jm.checks.serial_correlation(residuals, lags=1, level=0.999).iloc[0]
    assert abs(neighbours["correlation"]) < neighbours["upper"]


@pytest.mark.parametrize(
    "name", [*KINDS, "bernoulli", "t censored by status", "limits in a column", "mixture"]
)
def test_a_fits_simulated_study_is_one_that_its_model_reads_and_plots(name):
    case = FAMILY_CASES[name]
    fit = at_truth(case, 4)
    visits, subjects = fit.simulate(1)
    with warnings.catch_warnings(action="ignore", category=jm.DataWarning):
        again = case.build(visits=visits, subjects=subjects)
    assert np.isfinite(again.log_likelihood(case.parameters)).all()
    if name in ("ordinal", "bernoulli", "poisson", "censored student"):
        check, axes = jm.checks.posterior_predictive(fit, replicates=4), plt.subplots(2)[1]
        jm.plots.predictive_check(check, "mean", ax=axes[0])
        jm.plots.residual_quantiles(jm.checks.marker_residuals(fit, draws=2), ax=axes[1])
        assert all(ax.has_data() for ax in axes)
        plt.close("all")


def test_named_grades_keep_their_order_when_saved_and_simulated(tmp_path):
    case, names = FAMILY_CASES["ordinal"], ["none", "mild", "bad", "awful"]
    visits, subjects = case.data.values()
    codes = visits["grade"].astype(int) - 1
    named = visits.assign(grade=pd.Categorical.from_codes(codes, names, ordered=True))
    at_truth(case, 20, visits=named).save(tmp_path / "fit.nc")
    fit, when = jm.load(tmp_path / "fit.nc"), {"landmark": 0.1, "horizon": 2, "scale": "original"}
    expected = at_truth(case, 20).predict_marker(visits, subjects, **when)
    for given in (named, named.astype({"grade": str})):
        pd.testing.assert_frame_equal(fit.predict_marker(given, subjects, **when), expected)
    simulated = fit.simulate(1)[0]["grade"]
    assert simulated.dtype == named["grade"].dtype
    assert list(simulated.cat.codes + 1) == list(at_truth(case, 20).simulate(1)[0]["grade"])
    with pytest.raises(jm.DataError, match="has not seen"):
        fit.predict_marker(named.assign(grade="fatal"), subjects, **when)

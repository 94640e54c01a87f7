import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import jmlib as jm
from jmlib.checks import posterior_predictive, prior_predictive, prior_updating
from jmlib.checks.statistics import incidence
from jmlib.data.followup import FollowUp
from tests.fits import made_up


def worst(check):
    """The largest miss of each statistic, in half-widths of the 95% band: 2 is about 4 SDs."""
    miss = (check["observed"] - check["median"]).abs() / (check["upper"] - check["lower"]) * 2
    return miss.groupby(check["statistic"]).max()


@pytest.fixture(scope="module")
def check(true):
    return posterior_predictive(true[1], replicates=39)


def test_the_true_model_passes(check):
    assert worst(check).max() < 2


def test_observed_values_are_those_of_the_tables(check, tables):
    (visits, subjects), rows = tables, check.set_index("statistic")
    for name, expected in {
        "mean": visits.groupby("year")["y"].mean(),
        "variance": visits.groupby("year")["y"].var(),
        "distribution": visits["y"].quantile(rows.loc["distribution", "at"]),
        "change": visits.groupby("id")["y"].diff().quantile(rows.loc["change", "at"]),
    }.items():
        np.testing.assert_allclose(rows.loc[name, ["at", "observed"]], expected.reset_index())
    curve = SurvfuncRight(subjects["exit"], subjects["died"]).summary()["Surv prob"]
    survival = rows.loc["survival"]
    np.testing.assert_allclose(survival["observed"], curve.asof(survival["at"].to_numpy()))


def test_replicates_lose_their_sickest_subjects(check):
    last = check.query("statistic == 'mean'").iloc[-1]
    assert last["upper"] < 0.2 * last["at"] - 0.5  # far below the mean of everyone


def test_incidence_matches_statsmodels_with_ties_and_delayed_entry():
    rng = np.random.default_rng(1)
    exit, cause = rng.integers(2, 12, 200).astype(float), rng.integers(-1, 2, 200)
    reference = CumIncidenceRight(exit, cause + 1)
    for k in range(2):
        ours = incidence(FollowUp(np.zeros(200), exit, cause), reference.times, k)
        np.testing.assert_allclose(ours, reference.cinc[k])
    entry = np.floor(exit * rng.random(200)) + 0.5
    curve = SurvfuncRight(exit, cause >= 0, entry=entry)
    ours = incidence(FollowUp(entry, exit, cause), curve.surv_times)
    np.testing.assert_allclose(1 - ours, curve.surv_prob)


def test_a_wrong_trajectory_fails(bent):
    assert worst(posterior_predictive(bent, replicates=39))["mean"] > 2


def test_a_wrong_baseline_fails(humped):
    assert worst(posterior_predictive(humped, replicates=39))["survival"] > 2


def test_a_missing_variance_model_fails_until_it_is_added(unequal):
    wrong, right = (worst(posterior_predictive(fit, replicates=39))["change"] for fit in unequal)
    assert wrong > 2 > right


def test_groups_find_an_omitted_covariate(true, ageless, tables):
    old = tables[1].sample(frac=1, random_state=1).set_index("id")["age"] > 0
    wrong, right = (
        worst(posterior_predictive(fit, by=old, replicates=39))["survival"]
        for fit in (ageless, true[1])
    )
    assert wrong > 2 > right


def test_every_feature_at_once(everything):
    check = posterior_predictive(everything[1], replicates=39)
    assert set(check["part"]) == {"y", "z", "a", "b", "any cause"}
    assert worst(check).max() < 2
    assert len(prior_updating(everything[1])) == len(everything[0].parameters)


def test_treatment_that_readings_prompt_must_be_simulated_too():
    rule = jm.simulation.ProbitTreatment("y", intercept=-1, slope=2)
    truth = {("y", "Intercept"): 0, ("y", "after(start)"): -2, ("y", "sigma"): 0.3}
    truth |= {("random effects", "sd(Intercept)"): 1, ("event", "value(y)"): 0.3}
    simulator = jm.Simulator(
        "y ~ after(start) + (1 | id)", "Surv(exit, died) ~ value(y)",
        parameters=truth | {("baseline", "log_rate"): -2, ("baseline", "shape"): 1},
        schedule=range(5), treatment=rule, id="id", time="year",
    )  # fmt: skip
    model = simulator.model(*simulator.draw(400, seed=1))
    values = np.tile(simulator.parameters, (1, 39, 1))
    fit = made_up(model, values)
    held, redrawn = (worst(posterior_predictive(fit, treatment=t)) for t in (None, rule))
    assert held["variance"] > 2 > redrawn["variance"]


def test_a_prior_in_the_wrong_place_shows_before_and_after_fitting(true, tables, quick_fit):
    wrong = {("y", "Intercept"): bmb.Prior("Normal", mu=50, sigma=1)}
    model, fit = quick_fit(tables, priors=wrong)
    first = [
        prior_predictive(m, replicates=39).query("statistic == 'mean'") for m in (model, true[0])
    ]
    assert [rows["outside"].iloc[0] for rows in first] == [True, False]
    assert prior_updating(fit).loc[("y", "Intercept"), "prior_below"] < 0.001


def test_a_firm_prior_is_hardly_updated(true, tables, quick_fit):
    firm = {("event", "age"): bmb.Prior("Normal", mu=0.6, sigma=0.01)}
    row = prior_updating(quick_fit(tables, priors=firm)[1]).loc["event", "age"]
    assert row[["prior_lower", "prior_upper"]].tolist() == pytest.approx([0.5804, 0.6196], abs=1e-3)
    assert row["width_ratio"] > 0.7
    assert prior_updating(true[1]).loc[("event", "age"), "width_ratio"] < 0.1


def test_mistakes_are_refused(true, tables):
    fit, age = true[1], tables[1].set_index("id")["age"]
    for error, message, options in [
        (TypeError, "Series by id", {"by": "age"}),
        (TypeError, "Series by id", {"by": tables[1]["age"]}),
        (jm.DataError, "no group for", {"by": age.iloc[1:] > 0}),
        (ValueError, "at least 2", {"replicates": 1}),
        (ValueError, "at least 1", {"periods": 0}),
        (ValueError, "after", {"treatment": jm.simulation.ProbitTreatment("y", 0, 1)}),
    ]:
        with pytest.raises(error, match=message):
            posterior_predictive(fit, **options)


def test_a_seed_fixes_the_replicates(true):
    first, second = (posterior_predictive(true[1], replicates=2, seed=3) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)

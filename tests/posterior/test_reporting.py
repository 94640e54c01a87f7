"""What a paper asks of a fit, for one with two causes, strata and centres, and for saved ones."""

from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bambi import Prior
from scipy import stats

import jmlib as jm
from tests.fits import made_up

VISITS, SUBJECTS = jm.datasets.load_pbc()
SUBJECTS = SUBJECTS.assign(centre=SUBJECTS["id"] % 6, male=1 * (SUBJECTS["sex"] == "male"))
SUBJECTS["half"] = np.where(SUBJECTS["id"] % 4 < 2, "a", "b")
PATIENT = VISITS.query("id == 2"), SUBJECTS.query("id == 2")
ARMS, TREATED = ["D-penicillamine", "placebo"], "drug[D-penicillamine]"
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version_1.nc"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model(small_model):
    return small_model(
        marker=jm.Marker("log(bili) ~ year * drug + (year | id) + (1 | centre)", "(1 | id)"),
        event={
            "dead": 'Surv(followup, status == "dead") ~ age + male + drug + value(bili) '
            "+ value(bili):year + log_variance(bili) + (1 | centre)",
            "transplant": 'Surv(followup, status == "transplant") ~ log(age) + value(bili)',
        },
        visits=VISITS,
        subjects=SUBJECTS,
        strata="half",
        priors={("random effects", "cor"): Prior("LKJ", eta=3)},
    )


@pytest.fixture(scope="module")
def fit(model, short_fit):
    return short_fit(model, draws=150)


def test_a_list_gives_a_row_for_each_value_and_a_curve(fit):
    table, draws = fit.hazard_ratios(at={"year": [1, 2, 5]}), fit.draws()["dead"]
    rows = table.loc["dead", "value(bili)"]
    expected = [np.median(draws["value(bili)"] + t * draws["value(bili):year"]) for t in (1, 2, 5)]
    np.testing.assert_allclose(np.log(rows.loc[[1, 2, 5], "hazard_ratio"]), expected)
    line = jm.plots.hazard_ratio(table, ("dead", "value(bili)")).lines[0]
    np.testing.assert_allclose(line.get_xydata().T, [[1, 2, 5], np.exp(expected)])
    assert len(jm.plots.forest(table, ("dead", "value(bili)")).texts) == 3
    with pytest.raises(ValueError, match="Say which term"):
        jm.plots.hazard_ratio(table, "value(bili)")


def test_per_sd(fit):
    terms, draws = ["age", "log_variance(bili)", "value(bili)"], fit.draws()
    table, own = fit.hazard_ratios(dict.fromkeys(terms, "sd")).loc["dead"], draws["random effects"]
    time = round(SUBJECTS["followup"].mean() / 2, 1)
    a, b = own["sd(Intercept)"], time * own["sd(year)"]
    value = np.sqrt(a**2 + b**2 + 2 * a * b * own["cor(Intercept, year)"]).mean()
    sds = [SUBJECTS["age"].std(), own["sd(log_variance)"].mean(), value]
    expected = draws["dead"][terms].median() * sds
    np.testing.assert_allclose(np.log(table.loc[terms, "hazard_ratio"]), expected)
    assert f"between subjects at year {time}" in table.loc["value(bili)", "unit"]
    assert table.loc["log_variance(bili)", "unit"].endswith("between subjects")


@pytest.mark.parametrize(
    ("term", "step", "unit"),
    [
        ("male", 1, "male against not"),
        ("value(bili)", np.log(2), "per doubling of bili"),
        ("value(bili)", -np.log(2), "per halving of bili"),
        ("value(bili)", 0.5, "per 0.5 of log(bili)"),
        ("log(age)", np.log(1.1), "per 10% rise in age"),
        ("log_variance(bili)", np.log(2), "per doubling of the variance of log(bili)"),
        ("log_variance(bili)", np.log(4), "per doubling of the SD of log(bili)"),
    ],
)
def test_units_are_in_words(fit, term, step, unit):
    assert fit.hazard_ratios({term: step}).xs(term, level="term")["unit"].iloc[0].startswith(unit)


def test_one_models_table_and_forest(fit):
    table = fit.hazard_ratios({"age": 10}, level=0.9)
    text = "{:.2f} ({:.2f} to {:.2f})".format(*table.iloc[0, :3])
    assert table.formatted().iloc[0]["hazard ratio (90% interval)"] == text
    ax = jm.plots.forest(table)
    assert ax.get_yticklabels()[0].get_text().startswith("dead: age\nper 10 of age")
    np.testing.assert_allclose([line.get_xdata()[1] for line in ax.lines[:-1]], table.iloc[:, 0])


def test_the_baseline_hazard_at_given_values(fit):
    at = {"age": 60, "male": 1, "drug": ARMS[0], "centre": 3, "half": "b"}
    table = fit.baseline_hazard([2], at | {"value(bili)": 1.5, "log_variance(bili)": -2})
    draws = fit.draws()
    values = {"age": 60, "male": 1, TREATED: 1, "value(bili)": 1.5, "value(bili):year": 3}
    rest = draws["dead"] @ pd.Series(values | {"log_variance(bili)": -2})
    rate, shape = (draws["baseline", f"{name}[dead, b]"] for name in ("log_rate", "shape"))
    zero = shape * 2 ** (shape - 1) * np.exp(rate)
    assert list(table["stratum"]) == ["b", "b"]
    expected = zero * np.exp(rest + draws["dead by centre", "3"])
    assert table["mean"][0] == pytest.approx(expected.mean())
    assert fit.baseline_hazard([2], "zero")["mean"][1] == pytest.approx(zero.mean())


def test_the_typical_subject_is_among_the_data(fit):
    table = fit.baseline_hazard([3])
    at, means = table.attrs["at"], fit.summary()["mean"]
    assert (at["age"], at["male"], at["drug"]) == (50, 0, ARMS[0])
    assert at["log_variance(bili)"] == pytest.approx(means["bili variance", "Intercept"])
    assert (table["upper"] / table["lower"])[:2].max() < 4
    pd.testing.assert_frame_equal(fit.baseline_hazard([3], at), table)


@pytest.mark.parametrize(
    "at", [{"aeg": 1}, {"centre": 9}, {"half": "c"}, {"age": [50, 60]}, {"age": 18000}, "typical"]
)
def test_an_impossible_subject_is_refused(fit, at):
    with pytest.raises(
        (ValueError, TypeError), match=next(iter(at)) if at != "typical" else "dict"
    ):
        fit.baseline_hazard(at=at)


def test_at_the_origin_an_arm_is_the_same_patient_in_that_arm(fit):
    asked = {"visits": VISITS[:0], "landmark": 0, "times": [2, 5]}
    table = fit.predict_incidence(subjects=PATIENT[1], scenario={"drug": ARMS}, **asked)
    first, second, gap = (
        own["mean"].to_numpy() for _, own in table.groupby("scenario", sort=False)
    )
    for arm, found in zip(ARMS, (first, second), strict=True):
        expected = fit.predict_incidence(subjects=PATIENT[1].assign(drug=arm), **asked)["mean"]
        np.testing.assert_allclose(found, expected, rtol=1e-3)
    np.testing.assert_allclose(gap, first - second)


def test_readings_are_understood_under_the_patients_own_arm(fit):
    asked = {"landmark": 4, "times": [6]}
    own, _, gap = fit.predict_marker(*PATIENT, scenario={"drug": ARMS}, **asked).iloc[:, -3:].values
    np.testing.assert_allclose(own, fit.predict_marker(*PATIENT, **asked).iloc[0, -3:].to_list())
    effect = fit.draws()["bili"].eval(f"`{TREATED}` + 6 * `year:{TREATED}`")
    np.testing.assert_allclose(gap, [effect.mean(), *effect.quantile([0.025, 0.975])], atol=0.02)


def test_draws_match_the_summary_and_are_paired(fit):
    asked = {"landmark": 4, "times": [8], "scenario": {"drug": ARMS}}
    draws = fit.predict_survival(*PATIENT, draws=300, **asked)
    summary = fit.predict_survival(*PATIENT, **asked).set_index("scenario")
    wide = draws.pivot_table("value", "draw", "scenario")[summary.index]
    np.testing.assert_allclose(wide.iloc[:, 0] - wide.iloc[:, 1], wide.iloc[:, 2])
    assert ((wide.mean() - summary["mean"]).abs() < 3 * wide.sem()).all()
    inside = wide.ge(summary["lower"]) & wide.le(summary["upper"])
    assert inside.mean().between(0.91, 0.99).all()


def test_subjects_draws_share_only_their_parameters(fit):
    twins = pd.concat([PATIENT[1]] * 2).assign(id=[1, 2])
    draws = fit.predict_marker(VISITS[:0], twins, landmark=0, times=[1], noise=True, draws=300)
    assert abs(draws.pivot_table("value", "draw", "id").corr().iloc[0, 1]) < 0.2


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_arviz_gets_its_groups_on_request(fit):
    fit.compute_log_likelihood()
    fit.compute_log_prior()
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loo().elpd, abs=1)
    assert len(az.compare({"a": fit.idata, "b": fit.idata})) == 2
    assert len(az.psense_summary(fit.idata)) == len(fit.summary())
    own = fit.draws()["random effects"].filter(like="cor(").to_numpy().T
    determinant = 1 - np.sum(own**2, axis=0) + 2 * own.prod(axis=0)
    found = fit.idata.log_prior["random_effects"].sel(random_effects_term="cor")
    np.testing.assert_allclose(found.to_numpy().ravel(), 2 * np.log(determinant))


def test_normal_log_priors_of_prior_draws_are_chi_squared(small_model):
    model = small_model(baseline="spline", event="Surv(followup, died) ~ age * value(bili)")
    groups = made_up(model, model.prior_draws(2000, seed=1).to_numpy()[None]).compute_log_prior()
    for (part, term), text in model.priors.items():
        if text.startswith(("Normal", "HalfNormal")):
            name = part.replace(" ", "_")
            values = groups.log_prior[name].sel({f"{name}_term": term}).to_numpy().ravel()
            assert stats.kstest(2 * (values.max() - values), "chi2", [1]).statistic < 0.05


def test_a_file_without_data_answers_alike(fit, tmp_path):
    fit.save(tmp_path / "fit.nc", data=False)
    loaded = jm.load(tmp_path / "fit.nc")
    for ask in (
        lambda f: f.baseline_hazard(),
        lambda f: f.hazard_ratios({"age": "sd", "value(bili)": "sd"}, {"year": [1, 2]}),
        lambda f: f.predict_survival(*PATIENT, landmark=2, times=[4], scenario={"drug": ARMS}),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(fit))
    assert "log_prior" in loaded.compute_log_prior()
    with pytest.raises(ValueError, match=r"without its data.*data=True"):
        loaded.compute_log_likelihood()


def test_version_1_learns_its_typical_subject_or_says_what_to_do(tmp_path):
    old, per = jm.load(VERSION_1), {"log_variance(x)": "sd"}
    assert np.isfinite(old.baseline_hazard()["upper"]).all()
    assert old.hazard_ratios(per).loc[("heart", "log_variance(x)"), "unit"].startswith("per SD")
    assert np.isfinite(old.compute_log_prior().log_prior["heart"]).all()
    old.save(tmp_path / "bare.nc", data=False)
    bare = jm.load(tmp_path / "bare.nc")
    assert bare.baseline_hazard(at="zero").equals(old.baseline_hazard(at="zero"))
    with pytest.raises(ValueError, match='Give at="zero"'):
        bare.baseline_hazard()
    with pytest.raises(ValueError, match="Give a number"):
        bare.hazard_ratios(per)


def test_plots_name_the_modelled_scale(fit):
    check = jm.checks.posterior_predictive(fit, replicates=2)
    assert jm.plots.predictive_check(check, "mean").get_ylabel() == "Mean of log(bili)"
    curves = (f(*PATIENT, landmark=2) for f in (fit.predict_marker, fit.predict_survival))
    readings = np.log(PATIENT[0].set_index("year")["bili"])
    assert jm.plots.prediction(readings, *curves, landmark=2)[0].get_ylabel() == "log(bili)"


def test_printing_counts_those_with_no_reading(small_model):
    model = small_model(visits=small_model.visits.query("id > 35"))
    assert "35 subjects with no reading" in repr(model)
    assert "median 0" not in repr(model)


def test_tab_completion_offers_only_documented_names(fit):
    names = [name for name in dir(fit) if not name.startswith("_")]
    assert "hazard_ratios" in names
    assert [name for name in names if not getattr(jm.JointFit, name).__doc__] == []

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jmlib as jm
from studies import evaluation as study
from tests.fits import made_up

SUBJECTS = study.simulate(np.random.default_rng(1), 600, dependence=0.8, rival=0.08, late=1.3)
SUBJECTS["centre"] = SUBJECTS["id"] % 12
OUTCOME = {"a": "Surv(entry, exit, status == 1)", "b": "Surv(entry, exit, status == 2)"}
CAUSES = {
    name: f'Surv(followup, status == "{name}") ~ value(bili)' for name in ("dead", "transplant")
}


def by(column, slope=1):
    def method(train, test, seed):
        risk = special.expit(slope * test[1].set_index("id")[column] - 1)
        return pd.DataFrame({1: risk, 2: risk / 2})

    return method


def evaluate(models=None, subjects=SUBJECTS, **changes):
    options = {"landmarks": [1, 2], "horizon": 3, "cause": "a", "outcome": OUTCOME, "id": "id"}
    models = models or {"weak": by("weak"), "strong": by("strong")}
    return jm.accuracy.evaluate(models, data=(subjects[["id"]], subjects), **options | changes)


@pytest.fixture(scope="module")
def result():
    return evaluate()


@pytest.mark.parametrize("measure", ["auc", "brier"])
def test_scores_are_the_plain_measures_under_the_best_models_weights(result, measure):
    given = {"competing": SUBJECTS["status"] == 2, "entry": SUBJECTS["entry"]}
    given |= {"landmark": 1, "horizon": 3, "weight_by": result.risks["strong", 1]}
    expected = {
        name: getattr(jm.accuracy, measure)(
            result.risks[name, 1], SUBJECTS["exit"], SUBJECTS["status"] == 1, **given
        )
        for name in ("weak", "strong")
    }
    for name, value in expected.items():
        assert result.scores.loc[(name, 1, measure), "estimate"] == pytest.approx(value)
    gap = result.differences.loc[("weak", "strong", 1, measure), "estimate"]
    assert gap == pytest.approx(expected["weak"] - expected["strong"])


def test_without_censoring_the_measures_are_the_textbook_ones():
    subjects = SUBJECTS.assign(entry=0, status=SUBJECTS["status"].clip(1))
    found, rows = evaluate(subjects=subjects), subjects.query("exit > 1")
    y = ((rows["status"] == 1) & (rows["exit"] <= 4)).to_numpy()
    risks = found.risks.xs(1, axis=1, level="landmark").dropna()
    scores, risk = found.scores.loc["strong"].loc[1], risks["strong"].to_numpy()

    def variance(ordered):  # DeLong's
        return sum(ordered.mean(axis=k).var(ddof=1) / ordered.shape[1 - k] for k in (0, 1))

    weak, strong = (1.0 * (x[y, None] > x[~y]) for x in risks.to_numpy().T)
    row = found.differences.loc["weak", "strong", 1, "auc"]
    margin = 1.96 * variance(weak - strong) ** 0.5
    assert row["upper"] - row["estimate"] == pytest.approx(margin, rel=0.01)

    def loss(beta):
        odds = beta[0] + beta[1] * special.logit(risk)
        return np.mean(np.logaddexp(0, odds) - y * odds)

    slope, ratio = optimize.minimize(loss, [0, 1]).x[1], y.mean() / risk.mean()
    expected = [strong.mean(), np.mean((y - risk) ** 2), slope, ratio]
    np.testing.assert_allclose(scores["estimate"], expected, rtol=1e-3)
    null = found.scores.loc["null"].loc[1]["estimate"]
    np.testing.assert_allclose(null, [0.5, y.var(), np.nan, 1])
    best = min(np.linspace(0, 1, 1001), key=lambda w: np.mean((y - risks @ [w, 1 - w]) ** 2))
    np.testing.assert_allclose(found.weights.loc[1], [best, 1 - best], atol=1e-3)


def test_the_order_of_rows_changes_nothing(result):
    shuffled = evaluate(subjects=SUBJECTS.sample(frac=1, random_state=1))
    pd.testing.assert_frame_equal(shuffled.scores, result.scores)
    pd.testing.assert_frame_equal(shuffled.risks.sort_index(), result.risks)


def test_groups_stay_together_and_a_method_runs_once_a_fold():
    seen = []

    def method(train, test, seed):
        assert set(train[1]["centre"]).isdisjoint(test[1]["centre"])
        seen.append(len(test[1]))
        return by("weak")(train, test, seed)

    evaluate({"m": method}, groups="centre", folds=4)
    assert seen == [150] * 4


def test_copies_of_a_subject_in_one_group_do_not_narrow_the_interval():
    once = SUBJECTS.assign(status=SUBJECTS["status"].clip(1), person=SUBJECTS["id"])
    copies = pd.concat([once] * 4).assign(id=range(2400))
    found = evaluate(subjects=copies, groups="person").scores
    np.testing.assert_allclose(found, evaluate(subjects=once).scores, rtol=0.005)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cause": None}, "which of the competing causes"),
        ({"cause": "c"}, "which of the competing causes"),
        ({"landmarks": [1, 1]}, "different times"),
        ({"landmarks": [1, 3]}, "a column for each landmark"),
        ({"horizon": 1e-9}, "no two groups"),
        ({"groups": "center"}, "Did you mean 'centre'"),
        ({"groups": "centre", "folds": 13}, "number of groups"),
        ({"models": {"null": by("weak")}}, "is kept for"),
        ({"models": {"m": lambda *given: 9 * by("weak")(*given)}}, "'m' at.*between 0 and 1"),
        ({"models": {"m": lambda *given: by("weak")(*given)[9:]}}, "'m' at.*missing"),
    ],
)
def test_mistakes_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**changes)


def test_the_plot_has_each_score(result):
    auc = jm.plots.evaluation(result)[0, 0]
    expected = result.scores.loc["strong"].xs("auc", level="measure")["estimate"]
    np.testing.assert_array_equal(auc.lines[1].get_ydata(), expected)
    plt.close()


def test_the_stored_intervals_cover():
    table = pd.read_csv(study.Path(study.__file__).with_suffix(".csv"))
    assert table["studies"].min() >= 200
    assert table.query("measure in ['auc', 'brier']")["coverage"].between(0.91, 0.98).all()


def test_a_joint_model_is_rebuilt_from_each_folds_subjects(small_model, short_fit, monkeypatch):
    visits, subjects = jm.datasets.load_pbc()
    options = {"marker": "log(bili) ~ ns(year, 2) + (1 | id) + (1 | centre)", "event": CAUSES}
    subjects = subjects.assign(centre=subjects["id"] % 8)
    model, fits = small_model(visits=visits, subjects=subjects, strata="drug", **options), []
    values = short_fit(model, draws=100)._fitted
    by_key = dict(zip(values.spec.parameters, np.moveaxis(values.values, -1, 0), strict=True))

    def fit(self, **_):
        fits.append(made_up(self, np.stack([by_key[key] for key in self.parameters], axis=-1)))
        return fits[-1]

    monkeypatch.setattr(jm.JointModel, "fit", fit)
    asked = {"landmarks": [1, 3], "horizon": 3, "folds": 2, "cause": "dead", "groups": "centre"}
    risks = jm.accuracy.evaluate({"m": model}, **asked).risks["m", 3]
    assert len(fits) == 2
    trained = subjects["id"].isin(fits[0]._fitted.observed.cohort.index)
    train, test = (
        {"visits": visits[visits["id"].isin(rows["id"])], "subjects": rows}
        for rows in (subjects[trained], subjects[~trained & (subjects["followup"] > 3)])
    )
    assert (
        fits[0]._fitted.spec.frozen == small_model(strata="drug", **train, **options)._spec.frozen
    )
    full = fits[0].predict_incidence(**test, landmark=3, horizon=3).query("cause == 'dead'")
    np.testing.assert_allclose(risks[full["id"]], full["mean"], atol=0.01)


def test_a_saved_fit_is_scored_on_another_cohort(small_model, short_fit, tmp_path):
    fit, (visits, subjects) = short_fit(small_model(), draws=500), jm.datasets.load_pbc()
    fit.save(tmp_path / "fit.nc", data=False)
    others, asked = (visits.query("id > 60"), subjects.query("id > 60")), {"horizon": 4}
    found = jm.accuracy.evaluate(
        {"m": jm.load(tmp_path / "fit.nc")}, landmarks=2, data=others, **asked
    )
    risks, full = found.risks["m", 2].dropna(), fit.predict_survival(*others, landmark=2, **asked)
    np.testing.assert_allclose(risks, 1 - full.set_index("id")["mean"][risks.index], atol=0.015)
    with pytest.raises(ValueError, match="too well on its own subjects"):
        jm.accuracy.evaluate({"m": fit}, landmarks=2, **asked)
    with pytest.warns(jm.DataWarning, match="scores are too good"):
        jm.accuracy.evaluate({"m": fit}, landmarks=2, data=(visits, subjects), **asked)


def test_models_of_different_outcomes_are_refused(small_model):
    other = small_model(event='Surv(followup, status != "dead") ~ value(bili)')
    with pytest.raises(jm.DataError, match="differ in the outcome's event"):
        jm.accuracy.evaluate({"a": small_model(), "b": other}, landmarks=1, horizon=3)


@pytest.mark.filterwarnings("ignore::jmlib.ConvergenceWarning")
def test_delayed_entry_and_changing_covariates_in_worker_processes(small_model):
    visits, subjects = jm.datasets.load_pbc()
    late = np.where((subjects["id"] % 3 == 0) & (subjects["followup"] > 2), 1.5, 0)
    changes = pd.concat([subjects[["id"]].assign(year=t) for t in (0, 2)])
    model = small_model(
        marker="log(bili) ~ year + (1 | id)",
        event="Surv(entry, followup, died) ~ smokes + value(bili)",
        visits=visits,
        subjects=subjects.assign(entry=late),
        covariates=changes.assign(smokes=(changes["id"] + changes["year"] / 2) % 2),
    )
    found = jm.accuracy.evaluate({"m": model}, landmarks=[1, 3], horizon=3, folds=2, n_jobs=2)
    for landmark in (1, 3):
        at_risk = (late <= landmark) & (subjects["followup"] > landmark)
        np.testing.assert_array_equal(found.risks["m", landmark].notna(), at_risk)
        assert found.scores.loc[("m", landmark, "auc"), "lower"] > 0.65

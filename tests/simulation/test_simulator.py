"""The simulator against closed forms, and against NumPy that shares no code with it."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jmlib as jm

RARE = 1e-3  # the chance that a right simulator fails one statistical check
Z = stats.norm.isf(RARE / 2)
SD, COR, SIGMA = np.array([1, 0.3]), 0.4, 0.5
COVARIANCE = np.outer(SD, SD) * [[1, COR], [COR, 1]]
MARKER = {
    ("y", "Intercept"): 1,
    ("y", "t"): 0.2,
    ("y", "sigma"): SIGMA,
    ("random effects", "sd(Intercept)"): SD[0],
    ("random effects", "sd(t)"): SD[1],
    ("random effects", "cor(Intercept, t)"): COR,
}


def weibull(rate, shape=1, tag=""):
    return {("baseline", f"log_rate{tag}"): np.log(rate), ("baseline", f"shape{tag}"): shape}


NO_EVENTS = weibull(1e-14)


def simulator(parameters, event="Surv(exit, died) ~ 1", marker="y ~ t + (t | id)", **design):
    truth = {key: value for key, value in (MARKER | parameters).items() if value is not None}
    design = {"schedule": [0, 1, 2, 3], "end": 4, "id": "id", "time": "t"} | design
    return jm.Simulator(marker, event, parameters=truth, **design)


def line(subjects):
    return 1 + subjects["b[Intercept]"], 0.2 + subjects["b[t]"]


def residuals(visits, subjects):
    rows = visits.merge(subjects, on="id")
    level, slope = line(rows)
    return rows.assign(residual=rows["y"] - level - slope * rows["t"])


def assert_share(happened, chance):
    chance = np.broadcast_to(chance, len(happened))
    assert abs(np.sum(happened) - chance.sum()) < Z * np.sqrt(np.sum(chance * (1 - chance)))


def assert_follows(sample, distribution):
    assert stats.kstest(sample, distribution.cdf).pvalue > RARE


def assert_exponential(cumulative_hazard, event):
    """At its exit, a subject's cumulative hazard is a censored Exp(1) variate."""
    unseen = np.random.default_rng(0).exponential(size=len(event))
    assert_follows(cumulative_hazard + np.where(event, 0, unseen), stats.expon())


def test_readings_have_the_mixed_models_mean_and_covariance():
    visits, _ = simulator(NO_EVENTS, marker="log(y) ~ t + (t | id)").draw(4000, seed=1)
    y = np.log(visits.pivot_table("y", "id", "t").to_numpy())
    design = np.c_[np.ones(4), range(4)]
    root = np.linalg.cholesky(design @ COVARIANCE @ design.T + SIGMA**2 * np.eye(4))
    white = np.linalg.solve(root, (y - design @ [1, 0.2]).T)
    assert_follows(white.ravel(), stats.norm())
    np.testing.assert_allclose(np.cov(white), np.eye(4), atol=Z * np.sqrt(2 / 4000))


def test_residuals_have_each_subjects_own_variance():
    variance = {
        ("y", "sigma"): None,
        ("y variance", "Intercept"): -1,
        ("y variance", "t"): 0.4,
        ("random effects", "sd(log_variance)"): 0.8,
        ("random effects", "cor(Intercept, log_variance)"): 0.5,
        ("random effects", "cor(t, log_variance)"): -0.2,
    }
    marker = jm.Marker("y ~ t + (t | id)", variance="t + (1 | id)")
    visits, subjects = simulator(variance | NO_EVENTS, marker=marker).draw(3000, 1, effects=True)
    rows = residuals(visits, subjects)
    sd = np.exp((-1 + 0.4 * rows["t"] + rows["b[log_variance]"]) / 2)
    assert_follows(rows["residual"] / sd, stats.norm())
    effects = subjects[["b[Intercept]", "b[t]", "b[log_variance]"]]
    np.testing.assert_allclose(effects.std(), [1, 0.3, 0.8], rtol=Z / np.sqrt(6000))
    np.testing.assert_allclose(effects.corr().iloc[2, :2], [0.5, -0.2], atol=Z / np.sqrt(3000))


def test_event_times_follow_the_closed_form_of_a_linear_marker():
    given = weibull(0.05) | {("event", "value(y)"): 0.8}
    visits, subjects = simulator(given, "Surv(exit, died) ~ value(y)").draw(4000, 1, effects=True)
    level, slope = line(subjects)
    hazard = 0.05 * np.exp(0.8 * level) * np.expm1(0.8 * slope * subjects["exit"]) / (0.8 * slope)
    assert_exponential(hazard, subjects["died"])
    assert (subjects.loc[subjects["died"] == 0, "exit"] == 4).all()
    counts = visits.groupby("id").size()
    np.testing.assert_array_equal(counts, np.floor(subjects["exit"]).clip(upper=3) + 1)


@pytest.mark.parametrize(
    ("term", "shape", "value"),
    [
        ("value(y)", 0.6, lambda a, b, t: a + b * t),
        ("value(y)", 2.5, lambda a, b, t: a + b * t),
        ("value(y, lag=1.5)", 1.3, lambda a, b, t: a + b * max(t - 1.5, 0)),
        ("slope(y)", 1.3, lambda a, b, t: b),
        ("area(y)", 1.3, lambda a, b, t: a * t + b * t**2 / 2),
        ("after(1.5)", 1.3, lambda a, b, t: t > 1.5),
    ],
)
def test_each_event_time_is_exact(term, shape, value):
    """A seed fixes each subject's exponential variate, which a constant hazard reveals."""

    def subjects(alpha, baseline):
        given = baseline | {("event", term): alpha}
        return simulator(given, f"Surv(exit, died) ~ {term}").draw(60, 1, effects=True)[1]

    variates, drawn = 10 * subjects(0, weibull(10))["exit"], subjects(0.7, weibull(0.15, shape))

    def cumulative(a, b, exit):
        def hazard(t):
            return 0.15 * shape * t ** (shape - 1) * np.exp(0.7 * value(a, b, t))

        return integrate.quad(hazard, 0, exit, points=[min(1.5, exit)])[0]

    reached = np.array([cumulative(*row) for row in zip(*line(drawn), drawn["exit"], strict=True)])
    died = drawn["died"] == 1
    assert died.sum() > 20
    np.testing.assert_allclose(reached[died], variates[died], rtol=3e-4)
    assert (reached[~died] < variates[~died]).all()


def test_competing_causes_in_strata_have_their_own_incidences():
    rates = {("a", "x"): 0.1, ("b", "x"): 0.2, ("a", "z"): 0.4, ("b", "z"): 0.05}
    given = {
        k: v for tag, r in rates.items() for k, v in weibull(r, 1.5, f"[{', '.join(tag)}]").items()
    }
    events = {cause: f"Surv(exit, status == '{cause}') ~ 1" for cause in "ab"}
    sites = pd.DataFrame({"site": ["x", "z"]})
    _, subjects = simulator(given, events, strata="site", subjects=sites).draw(4000, 1)
    for (cause, site), rate in rates.items():
        own, total = subjects[subjects["site"] == site], rates["a", site] + rates["b", site]
        for t in (1, 4):
            incidence = rate / total * -np.expm1(-total * t**1.5)
            assert_share((own["status"] == cause) & (own["exit"] <= t), incidence)


def test_a_changing_covariate_reaches_the_marker_and_the_hazard():
    def smoking(rng, n):
        stops = pd.DataFrame({"id": range(1, n + 1), "t": rng.uniform(0, 4, n), "smokes": 0})
        return pd.concat([stops.assign(t=0.0, smokes=1), stops])

    given = weibull(0.1) | {("event", "smokes"): 1.2, ("y", "smokes"): 3}
    visits, subjects, covariates = simulator(
        given, "Surv(exit, died) ~ smokes", "y ~ t + smokes + (t | id)", covariates=smoking
    ).draw(3000, 1, effects=True)
    subjects = subjects.join(covariates.groupby("id")["t"].max().rename("stop"), on="id")
    smoked = np.fmin(subjects["stop"], subjects["exit"])
    assert_exponential(0.1 * (subjects["exit"] + np.expm1(1.2) * smoked), subjects["died"])
    rows = residuals(visits, subjects)
    assert_follows(rows["residual"] - 3 * (rows["t"] < rows["stop"]), stats.norm(0, SIGMA))


def test_dropout_is_exponential_and_ends_the_visits():
    visits, subjects = simulator(NO_EVENTS, dropout=0.3).draw(3000, 1)
    assert_exponential(0.3 * subjects["exit"], subjects["exit"] < 4)
    last = visits.groupby("id")["t"].max()
    np.testing.assert_array_equal(last, np.floor(subjects["exit"]).clip(upper=3))


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_event_share_sets_the_rate_and_nothing_else(share):
    given = weibull(1) | {("event", "value(y)"): 0.8}
    truth = simulator(
        given, "Surv(exit, died) ~ value(y)", event_share=share, dropout=0.1
    ).parameters
    rate = "baseline", "log_rate"
    assert truth.to_dict() | {rate: 0} == MARKER | given
    rng = np.random.default_rng(1)
    level, slope = 0.8 * rng.multivariate_normal([1, 0.2], COVARIANCE, 200_000).T
    end = np.fmin(rng.exponential(10, 200_000), 4)
    risk = -np.expm1(-np.exp(truth[rate] + level) * np.expm1(slope * end) / slope)
    assert abs(risk.mean() - share) < Z * risk.std() / np.sqrt(6000)  # it calibrates on 6,000


def test_treatment_is_started_by_a_reading_and_acts_only_afterwards():
    given = weibull(0.2) | {("y", "after(start)"): -2, ("event", "after(start)"): -1}
    visits, subjects = simulator(
        given,
        "Surv(exit, died) ~ after(start)",
        "y ~ t + after(start) + (t | id)",
        treatment=jm.simulation.ProbitTreatment("y", intercept=-2, slope=1),
    ).draw(3000, 1, effects=True)
    rows = residuals(visits, subjects)
    treated = rows["t"] > rows["start"]
    assert_follows(rows["residual"] + 2 * treated, stats.norm(0, SIGMA))
    for _, some in rows[~treated].groupby(rows["residual"] > 0):  # the reading, not the true value
        assert_share(some["t"] == some["start"], stats.norm.cdf(-2 + some["y"]))
    on = (subjects["exit"] - subjects["start"]).fillna(0)
    assert (on >= 0).all()
    assert_exponential(0.2 * (subjects["exit"] + np.expm1(-1) * on), subjects["died"])


def test_late_entrants_are_survivors():
    visits, subjects = simulator(
        weibull(0.1) | {("event", "value(y)"): 1},
        "Surv(entry, exit, died) ~ value(y)",
        entry=lambda rng, n: rng.choice([0.0, 5.0], n),
        origin=0,
    ).draw(4000, 1, effects=True)

    def cumulative(level, slope, t):
        return 0.1 * np.exp(level) * np.expm1(slope * t) / slope

    rng = np.random.default_rng(1)
    born = rng.multivariate_normal([1, 0.2], COVARIANCE, 200_000)
    for entry, entrants in subjects.groupby("entry"):
        alive = born[cumulative(*born.T, entry) < rng.exponential(size=len(born))]
        assert entry == 0 or len(alive) < 0.3 * len(born)
        for drawn, expected in zip(line(entrants), alive.T, strict=True):
            assert stats.ks_2samp(drawn, expected).pvalue > RARE
    at_exit, at_entry = (cumulative(*line(subjects), subjects[t]) for t in ("exit", "entry"))
    assert_exponential(at_exit - at_entry, subjects["died"])
    np.testing.assert_array_equal(visits.groupby("id")["t"].min(), subjects["entry"])


def test_each_subject_keeps_their_own_design():
    schedule = np.array([[0, 1, np.nan], [0, np.nan, 2.5], [0.5, 1.5, 3.5]])
    visits, subjects = simulator(
        NO_EVENTS,
        schedule=lambda rng, n: schedule[np.arange(n) % 3],
        end=lambda rng, n: 3 - np.arange(n) % 3 / 4,
        subjects=pd.DataFrame({"arm": ["c", "a", "b"]}),
    ).draw(3, 1)
    assert visits[["id", "t"]].to_numpy().tolist() == [
        [1, 0], [1, 1], [2, 0], [2, 2.5], [3, 0.5], [3, 1.5],
    ]  # fmt: skip
    assert subjects[["id", "exit", "arm"]].to_numpy().tolist() == [
        [1, 3, "c"], [2, 2.75, "a"], [3, 2.5, "b"],
    ]  # fmt: skip


def test_the_seed_alone_decides_a_study():
    first, second = (simulator(weibull(1), event_share=0.4, dropout=0.1) for _ in range(2))
    other = first.draw(50, seed=2)
    for a, b, c in zip(first.draw(50, seed=1), second.draw(50, seed=1), other, strict=True):
        assert a.equals(b)
        assert not a.equals(c)
    assert not first.draw(50)[0].equals(first.draw(50)[0])


def test_its_model_has_the_parameters_of_the_truth():
    given = weibull(0.1) | {("event", "slope(y)"): 1}
    truth = simulator(given, "Surv(exit, died) ~ slope(y)", end=3)
    assert truth.model(*truth.draw(200, 1)).parameters.equals(truth.parameters.index)


@pytest.mark.parametrize(
    ("changes", "design", "message"),
    [
        ({("y", "t"): None}, {}, "have no value"),
        ({("y", "time"): 1}, {}, "no parameter"),
        ({("y", "sigma"): -1}, {}, "must lie between"),
        ({("random effects", "cor(Intercept, t)"): 1.5}, {}, "positive definite|must lie between"),
        ({}, {"event_share": 30}, "between 0 and 1"),
        ({}, {"dropout": -1}, "dropout is a rate"),
        ({}, {"entry": 2}, "Delayed entry takes"),
        ({}, {"baseline": "piecewise"}, "knots"),
        ({}, {"treatment": jm.simulation.ProbitTreatment("z", 0, 1)}, "needs a marker"),
    ],
)
def test_an_impossible_design_is_refused(changes, design, message):
    with pytest.raises(ValueError, match=message):
        simulator(weibull(0.1) | changes, **design).draw(10, 1)


def test_censoring_gets_a_code_that_no_cause_has():
    event = {"a": "Surv(exit, status == 0) ~ 1", "b": "Surv(exit, status == 1) ~ 1"}
    rates = weibull(0.1, tag="[a]") | weibull(0.1, tag="[b]")
    _, subjects = simulator(rates, event).draw(200, seed=1)
    assert subjects["status"].isin([0, 1]).equals(subjects["exit"] < 4)

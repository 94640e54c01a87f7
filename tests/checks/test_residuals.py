import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import jmlib as jm
from jmlib.checks import (
    event_residuals,
    marker_residuals,
    observed_and_expected,
    serial_correlation,
)
from tests.fits import made_up


def normality(fit):
    return stats.kstest(marker_residuals(fit, draws=1)["residual"], "norm").pvalue


def misses(table):
    return (table["lower"] > 1) | (table["upper"] < 1)


def test_the_true_models_marker_residuals_are_independent_normals(true):
    assert normality(true[1]) > 0.001
    table = serial_correlation(marker_residuals(true[1]), level=0.999)
    assert table["correlation"].between(table["lower"], table["upper"]).all()


def test_bent_trajectories_show_as_serial_correlation(bent):
    first = serial_correlation(marker_residuals(bent), level=0.999).loc["y", 1]
    assert first["correlation"] > 2 * first["upper"]


def test_unequal_variances_show_as_heavy_tails_until_they_are_modelled(unequal):
    wrong, right = (marker_residuals(fit, draws=1)["residual"] for fit in unequal)
    assert stats.kurtosistest(wrong).statistic > 8
    assert abs(stats.kurtosistest(right).statistic) < 3.3


def test_serial_correlation_pairs_readings_within_a_subject_in_order_of_time():
    rows = {"id": [1, 2, 1, 2, 1], "time": [2, 1, 0, 0, 1], "residual": [3.0, 5, 1, -4, 2]}
    table = serial_correlation(pd.DataFrame(rows | {"marker": "y", "draw": 0}))
    with pytest.raises(ValueError, match="give only the id"):
        serial_correlation(pd.DataFrame(rows | {"marker": "y", "draw": 0, "arm": 1}))
    assert table["pairs"].tolist() == [3, 1]
    assert table["correlation"].iloc[0] == pytest.approx((2 + 6 - 20) / np.sqrt(21 * 38))


def test_cox_snell_residuals_equal_the_integral_worked_by_hand(tables):
    """With a Weibull shape of 1 and a straight trajectory, the integral has a closed form."""
    visits, subjects = tables
    model = jm.JointModel(
        "y ~ year + (year | id)", "Surv(exit, died) ~ value(y) + age",
        visits=visits, subjects=subjects, id="id", time="year", baseline="weibull",
    )  # fmt: skip
    truth = np.tile([0, 0.2, 0.4, 1, 0.25, 0, 0.8, 0.6, -3, 1.0], (1, 10, 1))
    fit = made_up(model, truth)
    rows = event_residuals(fit, split_at=[1], draws=2).merge(subjects, on="id")
    rows["slope"] = rows.groupby(["draw", "id"])["value(y)"].diff()
    rows = rows.dropna()
    at_start = np.exp(-3 + 0.8 * rows["value(y)"] + 0.6 * rows["age"])
    growth = 0.8 * rows["slope"]
    by_hand = at_start * np.expm1(growth * (rows["exit"] - 1)) / growth
    np.testing.assert_allclose(rows["cox_snell"], by_hand, rtol=1e-3)
    assert (rows["event"] == rows["died"]).all()


def test_the_true_models_cox_snell_residuals_are_unit_exponential(true):
    residuals = event_residuals(true[1], draws=1)
    curve = SurvfuncRight(residuals["cox_snell"], residuals["event"]).summary().loc[0.05:2]
    assert (abs(curve["Surv prob"] - np.exp(-curve.index)) < 4 * curve["Surv prob SE"]).all()


def test_splitting_follow_up_keeps_each_subjects_total(true):
    whole, split = (event_residuals(true[1], split_at=at, draws=2) for at in ([], [4, 1, 99]))
    totals = split.groupby(["draw", "id"], sort=False)[["event", "cox_snell"]].sum()
    np.testing.assert_allclose(totals, whole[["event", "cox_snell"]], rtol=1e-3)


def test_martingale_residuals_find_an_omitted_covariate(true, ageless, tables):
    def by_age(fit):
        return observed_and_expected(event_residuals(fit).merge(tables[1]), "age", level=0.99)

    assert not misses(by_age(true[1])).any()
    assert misses(by_age(ageless)).iloc[[0, -1]].all()


def test_martingale_residuals_find_a_wrong_baseline(true, humped):
    def by_period(fit):
        return observed_and_expected(event_residuals(fit, split_at=[2, 4]), "start", level=0.99)

    assert not misses(by_period(true[1])).any()
    assert misses(by_period(humped)).all()


def test_residuals_hold_with_every_feature_at_once(everything):
    _, fit, visits, subjects = everything
    residuals = marker_residuals(fit, draws=1)
    for name, own in residuals.groupby("marker"):
        given = visits.dropna(subset=name)
        assert own[["id", "time", "reading"]].to_numpy().tolist() == (
            given[["id", "year", name]].to_numpy().tolist()
        )
        assert stats.kstest(own["residual"], "norm").pvalue > 0.001
    events = event_residuals(fit).merge(subjects)
    assert (events["start"] == events["entry"]).all()
    assert (events["event"] == (events["status"] == events["cause"])).all()
    for by in ["site", "entry"]:
        assert not misses(observed_and_expected(events, by, level=0.999)).any()


def test_a_seed_fixes_the_draws(true):
    same, again, other = (marker_residuals(true[1], draws=1, seed=seed) for seed in (1, 1, 2))
    assert same.equals(again)
    assert not same.equals(other)


def test_mistakes_are_refused(true):
    with pytest.raises(ValueError, match="draws must be"):
        marker_residuals(true[1], draws=201)
    with pytest.raises(ValueError, match="finite times"):
        event_residuals(true[1], split_at=[np.nan])
    residuals = event_residuals(true[1], draws=1).assign(gaps=np.nan)
    for by, message in [("age", "no column"), ("stop", "on the outcome"), ("gaps", "missing")]:
        with pytest.raises(ValueError, match=message):
            observed_and_expected(residuals, by)

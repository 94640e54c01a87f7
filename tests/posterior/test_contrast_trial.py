"""The overall effect, against Kaplan-Meier curves of a very large trial simulated in NumPy."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import CensoredData, ecdf

import jmlib as jm
from tests.fits import made_up

TIMES = [1, 2.5, 4]
TRUTH = {
    ("y", "Intercept"): 0.5,
    ("y", "year"): 0.3,
    ("y", "year:drug"): -0.25,
    ("y", "sigma"): 0.4,
    ("random effects", "sd(Intercept)"): 1,
    ("random effects", "sd(year)"): 0.2,
    ("random effects", "cor(Intercept, year)"): 0.6,
    ("event", "drug"): -0.3,
    ("event", "old"): 0.8,
    ("event", "value(y)"): 1.1,
    ("baseline", "log_rate"): -3.5,
    ("baseline", "shape"): 1,
}


def trial(n, rng):
    """The log hazard is a line, so each event time has a closed form."""
    drug, old, (u, v) = np.arange(n) % 2, np.arange(n) % 4 // 2, rng.normal(size=(2, n))
    level, slope = 0.5 + u, 0.3 - 0.25 * drug + 0.2 * (0.6 * u + 0.8 * v)
    at_zero, growth = np.exp(-3.5 - 0.3 * drug + 0.8 * old + 1.1 * level), 1.1 * slope
    reach = growth * rng.exponential(size=n) / at_zero
    death = np.where(reach > -1, np.log1p(np.where(reach > -1, reach, 0)) / growth, np.inf)
    exit = np.minimum(death, rng.uniform(3, 6, n))
    who, year = np.nonzero(np.arange(6) < exit[:, None])
    y = level[who] + slope[who] * year + rng.normal(0, 0.4, len(who))
    subjects = {"id": range(n), "drug": drug, "old": old, "exit": exit, "died": exit == death}
    return pd.DataFrame({"id": who, "year": year, "y": y}), pd.DataFrame(subjects)


@pytest.fixture(scope="module")
def kaplan_meier():
    """Every quantity of a contrast, from 500,000 patients an arm."""
    subjects, risk, lived = trial(1_000_000, np.random.default_rng(1))[1], {}, {}
    for drug, arm in subjects.groupby("drug"):
        curve = ecdf(CensoredData.right_censored(arm["exit"], ~arm["died"])).sf
        risk[drug] = 1 - curve.evaluate(TIMES)
        lived[drug] = np.array([t * curve.evaluate(np.linspace(0, t, 2001)).mean() for t in TIMES])
    return {
        "risk[1]": risk[1],
        "risk[0]": risk[0],
        "risk_difference": risk[1] - risk[0],
        "rmst_difference": lived[1] - lived[0],
        "hazard_ratio": np.log(1 - risk[1]) / np.log(1 - risk[0]),
    }


@pytest.fixture(scope="module")
def model():
    visits, subjects = trial(2000, np.random.default_rng(2))
    return jm.JointModel(
        "y ~ year + year:drug + (year | id)", "Surv(exit, died) ~ drug + old + value(y)",
        visits=visits, subjects=subjects, id="id", time="year", baseline="weibull",
    )  # fmt: skip


def test_at_the_true_parameters_it_is_the_kaplan_meier_answer(model, kaplan_meier):
    values = np.tile([TRUTH[key] for key in model.parameters], (1, 2, 1)).astype(float)
    fit = made_up(model, values)
    contrast = fit.contrast("drug", 1, 0, times=TIMES)["mean"]
    # About four of Kaplan-Meier's standard errors, which are largest at year 4 (year 1 for ratios).
    tolerances = dict(zip(kaplan_meier, [0.003, 0.003, 0.004, 0.011, 0.018], strict=True))
    for quantity, expected in kaplan_meier.items():
        np.testing.assert_allclose(contrast[quantity], expected, atol=tolerances[quantity])


def test_a_fit_finds_it_and_the_coefficient_does_not(model, kaplan_meier):
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        fit = model.fit(draws=300, chains=1, seed=1, progressbar=False)
    contrast = fit.contrast("drug", 1, 0, times=TIMES)
    for quantity, expected in kaplan_meier.items():
        mean, lower, upper = contrast.loc[quantity].to_numpy().T
        assert (abs(mean - expected) < upper - lower).all()  # within four posterior SDs
    few = fit.contrast("drug", 1, 0, times=TIMES, draws=2)
    assert (few["upper"] - few["lower"]).sum() < (contrast["upper"] - contrast["lower"]).sum()
    assert kaplan_meier["hazard_ratio"][-1] < np.exp(TRUTH["event", "drug"]) - 0.08

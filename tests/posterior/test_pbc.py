"""Predictions from fits to the PBC data, against R and against a grid over the effects."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jmlib as jm

VISITS, SUBJECTS = jm.datasets.load_pbc()
IDS, TIMES = [2, 25, 81], [6, 7, 8, 10]

# Mean survival to TIMES from year 5, for IDS. Both packages start from
#   fm <- lme(log(serBilir) ~ year, random = ~ year | id, data = pbc2)
#   cox <- coxph(Surv(years, status2) ~ drug + age + sex, data = pbc2.id, x = TRUE)
# and ND holds the three subjects' visits up to year 5.
REFERENCE = {
    # JM 1.5-2: fit <- jointModel(fm, cox, timeVar = "year", method = "weibull-PH-aGH");
    # survfitJM(fit, ND, last.time = rep(5, 3), survTimes = c(6, 7, 8, 10), M = 1000)
    "weibull": [
        [0.9290, 0.8414, 0.7388, 0.5139],
        [0.9962, 0.9924, 0.9883, 0.9796],
        [0.7804, 0.5710, 0.3943, 0.1702],
    ],
    # JMbayes2 0.6-5: fit <- jm(cox, fm, time_var = "year"), rewritten in its uncentred form;
    # predict(fit, ND, process = "event", times = c(6, 7, 8, 10), n_samples = 2000L)
    "spline": [
        [0.9334, 0.8440, 0.7290, 0.4683],
        [0.9967, 0.9930, 0.9888, 0.9789],
        [0.7942, 0.5791, 0.3847, 0.1464],
    ],
}


@cache
def fitted(baseline):
    return jm.JointModel(
        "log(bili) ~ year + (year | id)",
        "Surv(followup, died) ~ drug + age + sex + value(bili)",
        visits=VISITS, subjects=SUBJECTS, id="id", time="year", baseline=baseline,
    ).fit(seed=1, cores=1)  # fmt: skip


def tables(*ids):
    return VISITS[VISITS["id"].isin(ids)], SUBJECTS[SUBJECTS["id"].isin(ids)]


@pytest.mark.parametrize("baseline", REFERENCE)
def test_against_r(baseline):
    predicted = fitted(baseline).predict_survival(*tables(*IDS), landmark=5, times=TIMES)
    assert_allclose(predicted["mean"], np.ravel(REFERENCE[baseline]), rtol=0, atol=0.03)


def on_a_grid(draws, t, y, age):
    """Survival from year 5 to 8 of a man on placebo, averaged over the draws."""
    # The hazard is integrated in closed form, and each draw's grid spans 5 SDs either way.
    axis = np.linspace(-5, 5, 15)
    grid, Z = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2), np.c_[np.ones(len(t)), t]
    means = []
    for p in draws.to_dict("records"):
        sd = np.array([p["random effects", f"sd({name})"] for name in ("Intercept", "year")])
        rho, sigma = p["random effects", "cor(Intercept, year)"], p["bili", "sigma"]
        precision = np.linalg.inv(np.outer(sd, sd) * [[1, rho], [rho, 1]])
        beta = np.array([p["bili", "Intercept"], p["bili", "year"]])
        spread = np.linalg.inv(precision + Z.T @ Z / sigma**2)
        centre = spread @ (precision @ beta + Z.T @ y / sigma**2)
        level, rise = p["event", "value(bili)"] * (centre + grid @ np.linalg.cholesky(spread).T).T
        shape, u = p["baseline", "shape"], np.array([[5], [8]])
        rate = np.exp(p["baseline", "log_rate"] + p["event", "age"] * age + level)
        alive = np.exp(-rate * u**shape * special.hyp1f1(shape, shape + 1, rise * u))
        before, after = alive @ stats.norm.pdf(grid).prod(axis=1)
        means.append(after / before)
    return np.mean(means)


@pytest.mark.parametrize(
    "bili", [[], [6.0], [1.0, 2.0, 4.0, 9.0, 20.0], [25.0, 9.0, 4.0, 2.0, 1.0]]
)
def test_against_a_grid_over_the_whole_posterior(bili):
    fit, (visits, subjects) = fitted("weibull"), tables(25)
    visits, subjects = visits[: len(bili)].assign(bili=bili), subjects.assign(sex="male")
    predicted = fit.predict_survival(visits, subjects, landmark=5, times=[8])["mean"].item()
    expected = on_a_grid(fit.draws()[::6], visits["year"], np.log(bili), subjects["age"].item())
    assert predicted == pytest.approx(expected, abs=0.005)


def test_the_marker_in_its_own_units():
    given, fit = {"landmark": 5, "times": [2, 8]}, fitted("weibull")
    logs = fit.predict_marker(*tables(81), **given)
    plain = fit.predict_marker(*tables(81), **given, scale="original")
    assert (logs["scale"][0], plain["scale"][0]) == ("log(bili)", "bili")
    assert_allclose(plain[["lower", "upper"]], np.exp(logs[["lower", "upper"]]))
    sd = (logs["upper"] - logs["lower"]) / (2 * stats.norm.ppf(0.975))
    assert_allclose(plain["mean"], np.exp(logs["mean"] + sd**2 / 2), rtol=0.005)


def test_a_population_takes_one_value_of_a_covariate():
    with pytest.raises(ValueError, match="one value for everyone"):
        fitted("weibull").population_survival([5], at={"age": SUBJECTS["age"] + 10})

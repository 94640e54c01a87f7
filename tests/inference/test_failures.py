"""A numerical method gives an accurate result or an error, and never a wrong number."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import jmlib as jm
from jmlib.inference import hazards
from tests.fits import made_up
from tests.model.cases import CASES, LEVEL, Case

X, W = special.roots_hermitenorm(60)
HARD = {"singular": (0.15, 0.0), "steep": (12.0, 0.0), "soaring marker": (1.0, 30.0)}
"""A Weibull shape, and an association with a marker that rises by 0.1 a year."""


@pytest.mark.parametrize(
    "change",
    [
        {("event", "value(y)"): 1e4},
        {("baseline", "log_rate"): 1e3},
        {("baseline", "shape"): 1e3},
        {("y", "Intercept"): 1e12},
        {("y", "sigma"): 1e-200},
        {("y", "year"): 1e200},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_absurd_parameters_are_refused(change):
    case = CASES["weibull 1.3"]
    with pytest.raises(ValueError, match=r"too extreme|too sharp|cannot be integrated"):
        case.model.log_likelihood(case.parameters | change)


@pytest.mark.parametrize(("association", "error"), [(3, 0.005), (6, 0.05), (12, 0.05), (40, 0.05)])
def test_a_strong_association_is_integrated_as_well_as_the_limits_page_says(association, error):
    """The reference is a plain sum over a fine grid of the one random effect, whose SD is 0.8."""
    case = Case(LEVEL, {"value(y)": association}, level=-3 - 1.5 * association)
    b = np.linspace(-8, 8, 4001)[:, None]
    logs = [case.oracle[id].conditional(b) + stats.norm.logpdf(b[:, 0], 0, 0.8) for id in range(8)]
    expected = special.logsumexp(logs, axis=1) + np.log(16 / 4000)
    np.testing.assert_allclose(case.model.log_likelihood(case.parameters)[:8], expected, atol=error)


def test_a_quadrature_that_never_settles_says_for_whom():
    def integral(effort):
        return np.array([1.0, 1 + effort[1] ** -4, np.log(effort[2]) + 1, np.nan])

    effort, short = hazards.refined_effort(integral, np.ones(4))
    assert list(short) == [False, False, True, True]
    assert effort[0] == 1 < 3e-4**-0.25 * 0.9 < effort[1] < effort[2]


def fixed(case):
    return made_up(
        case.model, np.tile([case.parameters[k] for k in case.model.parameters], (1, 60, 1))
    )


def simulator(case):
    return jm.Simulator(
        case.markers.formulas, "Surv(followup, died) ~ value(y)",
        parameters=case.parameters, schedule=[0], end=9, id="id", time="year",
    )  # fmt: skip


NOBODY = pd.DataFrame({"id": [], "year": [], "y": []}), pd.DataFrame({"id": [1]})


@pytest.mark.parametrize(
    "operation",
    [
        lambda case: case.model.log_likelihood(case.parameters),
        lambda case: fixed(case).waic(),
        lambda case: fixed(case).random_effects(2),
        lambda case: fixed(case).predict_survival(*NOBODY, landmark=0, times=[5]),
        lambda case: fixed(case).population_survival([5]),
        lambda case: fixed(case).simulate(1),
        lambda case: simulator(case).draw(20, 1),
    ],
    ids=["likelihood", "waic", "effects", "prediction", "population", "replicate", "simulator"],
)
def test_every_operation_refuses_a_quadrature_that_did_not_converge(operation, monkeypatch):
    monkeypatch.setattr(hazards, "_ROUNDS", 1)
    with pytest.raises(jm.DataError, match="too sharp to integrate"):
        operation(Case(LEVEL, {"value(y)": 0.5}, shape=0.05))


def hard(name):
    """Return a case in which about half die by year 6, and its survival function."""
    shape, association = HARD[name]
    sd = 0.5 / max(association, 1)

    def cumulative(t):  # in u = t ** shape, the Weibull's part is constant
        return integrate.quad(lambda u: np.exp(0.1 * association * u ** (1 / shape)), 0, t**shape)[
            0
        ]

    case = Case(LEVEL, {"value(y)": association}, shape=shape)
    case.parameters["baseline", "log_rate"] = np.log(0.7 / cumulative(6)) - association
    case.parameters["random effects", "sd(Intercept)"] = sd

    def survival(times):
        each = [0.7 * cumulative(t) / cumulative(6) for t in times]
        return np.exp(-np.outer(each, np.exp(association * sd * X))) @ W / W.sum()

    return case, survival


@pytest.mark.parametrize("name", HARD)
def test_a_hard_hazard_is_accurate_in_predictions_curves_and_simulation(name):
    (case, survival), times = hard(name), np.array([1e-3, 1, 5.5, 6, 6.5])
    fit, expected = fixed(case), survival(times)
    for wanted in (times, times[[3]]):  # alone, one rule must span the whole of the time
        found = fit.predict_survival(*NOBODY, landmark=0, times=wanted)
        np.testing.assert_allclose(found["mean"], survival(wanted), atol=0.003)
        found = fit.population_survival(wanted)
        np.testing.assert_allclose(found["mean"], survival(wanted), atol=0.003)
    exits = simulator(case).draw(3000, 1)[1][["followup"]].to_numpy()
    error = np.sqrt(expected * (1 - expected) / 3000)
    assert (abs((exits > times).mean(axis=0) - expected) <= 4 * error + 1e-3).all()

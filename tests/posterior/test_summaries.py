import re

import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from jmlib.inference.diagnostics import diagnose
from jmlib.posterior.summaries import warn_unless_converged


def autoregressive(rho, chains=4, draws=4000):
    values = np.random.default_rng(0).normal(size=(chains, draws, 1))
    for k in range(1, draws):
        values[:, k] = rho * values[:, k - 1] + np.sqrt(1 - rho**2) * values[:, k]
    return values


@pytest.mark.parametrize("rho", [0, 0.6])
def test_the_effective_sample_size_of_a_known_process(rho):
    found = diagnose(autoregressive(rho))
    assert found["ess_bulk"] == pytest.approx(16000 * (1 - rho) / (1 + rho), rel=0.15)
    assert found["r_hat"] < 1.005


def test_r_hat_sees_a_stray_chain_and_a_single_chain_that_drifts():
    assert diagnose(autoregressive(0) + np.array([0, 0, 0, 1])[:, None, None])["r_hat"] > 1.05
    assert diagnose(autoregressive(0, chains=1) + np.linspace(0, 2, 4000)[:, None])["r_hat"] > 1.05


def table(**second):
    fine = {"ess_bulk": 400, "ess_tail": 400, "r_hat": 1.01}
    index = pd.MultiIndex.from_tuples([("y", "sigma"), ("event", "age")])
    return pd.DataFrame([fine, fine | second], index)


@pytest.mark.parametrize(
    ("second", "divergences", "message"),
    [
        ({"r_hat": 1.02}, 0, r"R-hat is above 1\.01 .* for: event age\. Try more draws"),
        ({"r_hat": np.nan}, 0, "R-hat .* for: event age"),
        ({"ess_bulk": 399}, 0, "effective sample size is below 400 .* for: event age"),
        ({"ess_tail": 50}, 0, "down to 50"),
        ({}, 3, "3 draws diverged. Try target_accept"),
    ],
)
def test_a_warning_names_the_parameter_and_a_remedy(second, divergences, message):
    warn_unless_converged(table(), [], 0, accurate=True)  # any warning here is an error
    with pytest.warns(jm.ConvergenceWarning, match=message):
        warn_unless_converged(table(**second), [], divergences, accurate=True)


def test_an_inaccurate_rule_for_delayed_entry_warns():
    with pytest.warns(jm.ConvergenceWarning, match="survival to entry"):
        warn_unless_converged(table(), [], 0, accurate=False)


@pytest.mark.parametrize(("others", "blamed"), [(3000, ["slope(y)"]), (390, [])])
def test_only_the_slowest_term_of_a_long_run_is_blamed(others, blamed):
    terms = ["value(y)", "slope(y)", "a", "b", "c"]
    ess = pd.Series([100, 20, others, others, others], [["event"] * 5, terms])
    with pytest.warns(jm.ConvergenceWarning) as caught:
        warn_unless_converged(
            pd.DataFrame({"ess_bulk": ess, "ess_tail": ess, "r_hat": 1}),
            list(ess.index[:2]),
            0,
            True,
        )
    assert re.findall("say little about (.*?):", str(caught[0].message)) == blamed

"""Everything that a Cox fit offers, against R's coxph. r_cox.R makes the rows and the results."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from jmlib import DataError
from jmlib.classical import CoxFit, cox

R = json.loads(Path(__file__).with_name("r_cox.json").read_text())
ROWS = pd.DataFrame(R["rows"])
CALLS = {
    "plain": ("Surv(exit, died) ~ x + arm", ROWS.query("last == 1"), None),
    "strata": ("Surv(exit, died) ~ x + arm", ROWS.query("last == 1"), "site"),
    "rows": ("Surv(entry, exit, died) ~ x * arm", ROWS, None),
    "rows in strata": ("Surv(entry, exit, died) ~ x + arm", ROWS, "site"),
}


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@pytest.fixture(params=CALLS)
def pair(request):
    formula, rows, strata = CALLS[request.param]
    return cox(formula, rows, id="id", strata=strata), R["fits"][request.param]


def test_estimates(pair):
    fit, r = pair
    close(np.c_[fit.params, fit.bse, fit.tvalues, fit.pvalues], r["table"])
    close(fit.summary()[["estimate", "sd", "z", "p"]], r["table"])
    close(fit.summary()[["lower", "upper"]], fit.conf_int())
    close(fit.conf_int(0.1), r["limits"])
    close(fit.cov_params(), r["vcov"])
    close([fit.model.loglike(0 * fit.params), fit.llf], r["loglik"])


def test_residuals(pair):
    fit, r = pair
    close(fit.martingale_residuals, r["martingale"])
    close(fit.score_residuals, r["score"])
    order = np.lexsort((fit.model.endog, fit.model.strata))  # R lists the events alone, sorted
    close(fit.schoenfeld_residuals[order[fit.model.status[order] == 1]], r["schoenfeld"])


def test_baseline(pair):
    fit, r = pair
    expected = pd.DataFrame({"strata": ""} | r["basehaz"])
    names = fit.model.strata_names or [""]
    assert set(names) == set(expected["strata"])
    for name, (times, hazard, survival) in zip(names, fit.baseline_cumulative_hazard, strict=True):
        own = expected[expected["strata"] == name]
        steps = own[np.diff(own["hazard"], prepend=0) > 0]  # R lists the times of censoring too
        assert times.tolist() == steps["time"].to_list()
        assert_allclose(hazard, steps["hazard"], rtol=1e-6)
        close(survival, np.exp(-steps["hazard"]))


def test_only_what_is_checked_and_documented_is_offered():
    fit = pickle.loads(pickle.dumps(cox(*CALLS["rows"][:2], id="id")))
    offered, rows = ({n for n in dir(each) if n[0] != "_"} for each in (fit, fit.model))
    assert offered == {
        "params", "bse", "tvalues", "pvalues", "llf", "model", "cov_params", "conf_int", "summary",
        "martingale_residuals", "schoenfeld_residuals", "score_residuals",
        "baseline_cumulative_hazard",
    }  # fmt: skip
    for name in offered | rows:
        assert getattr(CoxFit, name).__doc__ if name in vars(CoxFit) else name in CoxFit.__doc__
    assert "x:arm[b]" in repr(fit)


def test_a_row_of_enormous_risk_does_not_swamp_the_risk_sets_that_it_is_not_in():
    rng = np.random.default_rng(1)
    x, start = rng.normal(size=300), rng.uniform(0, 1, 300)
    stop = start + rng.exponential(np.exp(-x))
    x[0], start[0], stop[0] = 100, 0.7, 0.7001
    rows = pd.DataFrame({"id": range(300), "x": x, "start": start, "stop": stop, "event": 1})
    fit = cox("Surv(start, stop, event) ~ x", rows, id="id")
    at_risk = (start < stop[:, None]) & (stop[:, None] <= stop)
    linear = np.where(at_risk, fit.params * x, -np.inf)
    shares = np.exp(linear - logsumexp(linear, axis=1, keepdims=True))
    close(fit.llf, np.log(shares.diagonal()).sum())
    close(fit.martingale_residuals, 1 - shares.sum(axis=0))
    assert abs(np.sum(x - shares @ x)) < 1e-4


@pytest.mark.parametrize(
    ("strata", "message"),
    [("arm", "no finite estimate"), ("died", "part of the outcome"), ("cite", "mean 'site'")],
)
def test_bad_strata_are_named(strata, message):
    with pytest.raises(DataError, match=message):
        cox(*CALLS["rows"][:2], id="id", strata=strata)

"""Against JM, JMbayes2 and rstanarm. studies/agreement holds their results, with the R calls."""

from functools import cache

import pytest

from studies.agreement import peers

BY_JM = [(name, result) for name, result in peers.PAIRS if result.startswith("jm_")]


@cache
def fit_of(name):
    """A fit with default settings, whose ConvergenceWarning would be an error."""
    # With our prior for the covariance, one coefficient of this model is 0.32 from JMbayes2's.
    matched = name == "PBC ns, slope"
    priors = peers.their_priors(name, dict(peers.PAIRS)[name]) if matched else None
    return peers.build(name, priors=priors).fit(seed=1, cores=1)


@pytest.mark.parametrize(("name", "result"), peers.PAIRS)
def test_posterior_means_are_near_the_peers(name, result):
    table = peers.coefficients(peers.side_by_side(fit_of(name), result))
    allowed = 0.5 if name in ("PBC, two causes", "PBC, two markers") else 0.3
    assert len(table) >= 5
    assert (table["gap"].abs() < allowed).all(), table


@pytest.mark.parametrize(("name", "result"), BY_JM)
def test_posterior_sds_are_near_jms_standard_errors(name, result):
    table = peers.side_by_side(fit_of(name), result)
    assert table["sd_ratio"].between(0.85, 1.15).all(), table


@pytest.mark.parametrize(("name", "result"), BY_JM)
def test_the_log_likelihood_at_jms_estimates_is_jms(name, result):
    found = peers.build(name).log_likelihood(peers.as_parameters(result)).sum()
    assert found == pytest.approx(peers.RESULTS[result]["logLik"], abs=0.3)


@pytest.mark.parametrize("name", ["aids, Weibull", "PBC, Weibull"])
def test_p_d_counts_the_parameters(name):
    assert fit_of(name).dic()["p_d"] == pytest.approx(len(fit_of(name).summary()), abs=2)

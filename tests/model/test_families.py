"""Each family's likelihood against the oracle, its gradient, its priors, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from bambi import Prior
from scipy import stats

import jmlib as jm
from jmlib.inference.evaluator import Evaluator
from tests.fits import made_up
from tests.kernel.test_gradient import check_gradient, posterior_of, somewhere
from tests.model.cases import CASES
from tests.model.family_cases import FAMILY_CASES

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat a subject's visit")
AWKWARD = [0, 1, 4, 5]


def at_truth(case, draws=1, **changes):
    model = case.build(**changes) if changes else case.model
    return made_up(model, np.tile([case.parameters[k] for k in model.parameters], (1, draws, 1)))


@pytest.mark.parametrize("name", FAMILY_CASES)
def test_the_likelihood_matches_the_oracle_and_the_gradient_differences(name):
    case = FAMILY_CASES[name]
    expected = [case.oracle[id].log_likelihood() for id in AWKWARD]
    found = case.model.log_likelihood(case.parameters)
    np.testing.assert_allclose(found[AWKWARD], expected, rtol=0, atol=1e-3)
    check_gradient(posterior_of(case.model))


def test_plain_normal_readings_leave_nothing_to_compile():
    models = [CASES[name].model for name in ("spline", "keizer", "two markers", "everything")]
    for model in [*models, FAMILY_CASES["normal with an offset"].model]:
        assert Evaluator(model._spec, model._observed).data.scores is None


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("cloglog with an offset", "yes", 2),
        ("logit", "k", 31),
        ("logit", "k", 0.5),
        ("poisson", "count", -1),
        ("negative binomial", "count", 2.5),
        ("ordinal", "grade", 1.5),
        ("gamma", "amount", 0),
        ("beta", "share", 1.2),
        ("beta", "share", 1),
    ],
)
def test_an_impossible_reading_is_refused_in_a_fit_and_a_prediction(name, column, value):
    case = FAMILY_CASES[name]
    visits = case.data["visits"].copy()
    visits.loc[0, column] = value
    with pytest.raises(jm.DataError, match=r"impossible.*\(id 0\)"):
        case.build(visits=visits)
    with pytest.raises(jm.DataError, match=r"impossible.*\(id 0\)"):
        at_truth(case).predict_survival(visits, case.data["subjects"], landmark=0.1, horizon=1)


def test_grades_may_be_numbers_as_text_and_a_categoricals_order_is_kept():
    case = FAMILY_CASES["grades"]
    visits, expected = case.data["visits"], case.model.log_likelihood(case.parameters)
    backwards = pd.Categorical(5 - visits["grade"], [4, 3, 2, 1], ordered=True)
    for grade in (visits["grade"].astype(str), backwards):
        found = case.build(visits=visits.assign(grade=grade)).log_likelihood(case.parameters)
        np.testing.assert_allclose(found, expected)


def test_an_unseen_grade_is_refused_in_a_prediction():
    case = FAMILY_CASES["ordinal"]
    visits = case.data["visits"].assign(grade=5)
    with pytest.raises(jm.DataError, match="grades that the model has seen"):
        at_truth(case).predict_marker(visits, case.data["subjects"], landmark=0.1, horizon=1)


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("y", {"family": "student"}, "no family"),
        ("count", {"family": "poisson", "link": "logit"}, "link of the family"),
        ("y", {"serial": "ar1"}, "serial is"),
        ("y", {"family": "t", "serial": "exponential"}, "uncensored normal"),
        ("censored(y, left=0)", {"serial": "exponential"}, "uncensored normal"),
        ("censored(count, left=1)", {"family": "poisson"}, "normal and Student"),
        ("count", {"family": "poisson", "variance": "year"}, "normal and Student"),
        ("k", {"family": "binomial"}, "successes, trials"),
        ("p(k, n)", {}, "successes, trials"),
        ("censored(y)", {}, "with its limits"),
        ("censored(y, left=2, right=1)", {}, "not below"),
        ("censored(y, left=1e5)", {}, "Every reading"),
        ("side", {"family": "cumulative"}, "order is unknown"),
        ("side", {"family": "bernoulli"}, "holds text"),
    ],
)
def test_options_that_do_not_go_together_are_refused(response, options, message):
    marker = jm.Marker(f"{response} ~ year + (1 | id)", name="y", **options)
    with pytest.raises(ValueError, match=message):
        FAMILY_CASES["student"].build(marker=marker)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_densities_and_probabilities_are_not_compared():
    def fit(response, family):
        marker = jm.Marker(f"{response} ~ year + (1 | id)", name="y", family=family)
        model = FAMILY_CASES["student"].build(marker=marker)
        posterior = posterior_of(model)
        points = np.random.default_rng(0).normal(0, 0.02, (100, posterior.population))
        return made_up(model, model._spec.report(posterior.parameters(points))[None])

    normal, counts = fit("count", "gaussian"), fit("count", "poisson")
    for pair in [
        (normal, counts),
        (fit("clipped", "gaussian"), fit("censored(clipped, left=0.6)", "gaussian")),
        (fit("k", "poisson"), fit("p(k, n)", "binomial")),
        (fit("amount", "gamma"), fit("log(amount)", "gaussian")),
    ]:
        with pytest.raises(jm.DataError, match="cannot be compared"):
            jm.compare(dict(zip("ab", pair, strict=True)))
    assert len(jm.compare({"a": counts, "b": fit("count", "negativebinomial")})) == 2
    assert len(jm.compare({"a": normal, "b": fit("count", "t")})) == 2
    assert len(jm.compare({"a": normal, "b": counts}, part="event")) == 2


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("student", ("y", "nu")),
        ("negative binomial", ("count", "alpha")),
        ("beta", ("share", "kappa")),
        ("serial", ("y", "serial_sd")),
        ("serial", ("y", "serial_range")),
        ("variance slopes", ("random effects", "sd(log_variance:year)")),
    ],
)
def test_a_users_prior_is_on_the_reported_shape(name, key):
    model = FAMILY_CASES[name].build(priors={key: Prior("Gamma", alpha=40, beta=10)})
    assert stats.kstest(model.prior_draws(1000, 1)[key], stats.gamma(40, 0, 0.1).cdf).pvalue > 1e-3
    check_gradient(posterior_of(model))


KEYS = [("grade", f"threshold[{k}]") for k in range(3)]


def test_users_priors_on_thresholds_hold_where_those_are_in_order():
    priors = {key: Prior("Normal", mu=k, sigma=1) for k, key in enumerate(KEYS)}
    model = FAMILY_CASES["ordinal in centres"].build(priors=priors)
    expected = np.random.default_rng(0).normal(range(3), 1, (4000, 3))
    expected = expected[(np.diff(expected) > 0).all(axis=1)]
    assert (stats.ks_2samp(model.prior_draws(2000, 1)[KEYS], expected).pvalue > 1e-3).all()
    check_gradient(posterior_of(model))


def test_a_bounded_prior_on_the_first_threshold_keeps_them_in_order():
    model = FAMILY_CASES["ordinal"].build(priors={KEYS[0]: Prior("Uniform", lower=-3, upper=1)})
    drawn = model.prior_draws(2000, 1)[KEYS].to_numpy()
    assert (np.diff(drawn) > 0).all()
    assert stats.kstest(drawn[:, 0], stats.uniform(-3, 4).cdf).pvalue > 1e-3


def test_a_bounded_prior_on_a_later_threshold_is_refused():
    with pytest.raises(ValueError, match="without bounds"):
        FAMILY_CASES["ordinal"].build(priors={KEYS[1]: Prior("Uniform", lower=-3, upper=1)})


@pytest.mark.parametrize("size", [30, 1e200, np.nan])
@pytest.mark.parametrize("name", ["mixture", "censored student", "ordinal", "beta", "cloglog"])
def test_a_wild_point_is_rejected_or_has_a_finite_gradient(name, size):
    posterior = posterior_of(FAMILY_CASES[name].model)
    for seed in range(10):
        value, gradient = posterior(size * somewhere(posterior, seed))
        assert value == -np.inf or np.isfinite([value, *gradient]).all()

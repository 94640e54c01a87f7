import numpy as np
import pytest
from bambi import Prior

SLOPE, COR = ("bili", "year"), ("random effects", "cor")


@pytest.mark.parametrize(
    ("key", "prior", "message"),
    [
        (("bili", "yaer"), Prior("Normal"), "No parameter.*Did you mean"),
        (("random effects", "cor(Intercept, year)"), Prior("Uniform"), "No parameter"),
        (SLOPE, Prior("Gumbel", mu=0, beta=1), "not supported"),
        (SLOPE, Prior("Normal", mu=0, sd=1), r"must be Normal\(mu=0, sigma=1\)"),
        (SLOPE, Prior("Normal", sigma=0), "out of its range"),
        (SLOPE, Prior("Normal", mu=np.nan), "out of its range"),
        (SLOPE, Prior("Normal", mu=np.inf), "out of its range"),
        (SLOPE, Prior("Normal", sigma=Prior("HalfNormal")), "with numbers"),
        (SLOPE, Prior("Normal", mu=np.zeros(2)), "with numbers"),
        (SLOPE, Prior("Uniform", lower=2, upper=1), "out of its range"),
        (SLOPE, Prior("Gamma", alpha=2), "alpha and beta"),
        (SLOPE, Prior("Gamma", alpha=2, sigma=1), "alpha and beta"),
        (SLOPE, Prior("Gamma", mu=-1, sigma=1), "out of its range"),
        (SLOPE, Prior("LKJ", eta=2), "Correlations, and only they"),
        (COR, Prior("Normal"), "Correlations, and only they"),
        (COR, Prior("LKJ", eta=0), "out of its range"),
        (("bili", "sigma"), Prior("Uniform", lower=-2, upper=-1), "excludes every value"),
    ],
)
def test_a_bad_prior_is_refused(small_model, key, prior, message):
    with pytest.raises(ValueError, match=message):
        small_model(priors={key: prior})


def test_a_prior_must_be_bambis(small_model):
    with pytest.raises(TypeError, match=r"bambi\.Prior"):
        small_model(priors={SLOPE: (0, 1)})


def test_a_given_prior_is_printed(small_model):
    model = small_model(priors={("bili", "Intercept"): Prior("StudentT", nu=3, mu=1, sigma=2)})
    assert model.priors["bili", "Intercept"] == "StudentT(nu=3, mu=1, sigma=2)"


@pytest.mark.parametrize(
    ("key", "value"), [(("bili", "Intercept"), 1), (("baseline", "log_rate"), -6)]
)
def test_a_firm_prior_pins_the_intercept_that_is_reported(small_model, short_fit, key, value):
    model = small_model(priors={key: Prior("Normal", mu=value, sigma=0.005)})
    draws = short_fit(model).draws()[key]
    assert draws.mean() == pytest.approx(value, abs=0.002)
    assert draws.std() == pytest.approx(0.005, rel=0.25)


@pytest.mark.parametrize(
    ("key", "lower", "upper"),
    [
        (("event", "value(bili)"), -1, 0.8),
        (("baseline", "shape"), 1.5, 2),
        (("bili", "Intercept"), 1, 2),
        (("baseline", "log_rate"), -5, -3),
    ],
)
def test_a_bounded_prior_holds_against_the_data(small_model, key, lower, upper):
    fit = small_model(priors={key: Prior("Uniform", lower=lower, upper=upper)}).fit(seed=1, cores=1)
    assert fit.draws()[key].between(lower, upper).all()


@pytest.mark.parametrize("key", [COR, ("random effects", "sd(year)")])
def test_restating_a_default_prior_changes_nothing_on_an_age_scale(small_model, short_fit, key):
    older = {
        "event": "Surv(entry, exit, died) ~ value(bili)",
        "visits": small_model.visits.eval("year = year + 65"),
        "subjects": small_model.subjects.assign(entry=65.0).eval("exit = followup + 65"),
    }
    model = small_model(**older)
    default = next(each.prior for each in model._coordinates if each.key == key)
    restated = small_model(**older, priors={key: Prior(default.name, **default.args)})
    np.testing.assert_array_equal(short_fit(restated).draws(), short_fit(model).draws())

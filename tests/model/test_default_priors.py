"""Default priors must not shrink a real effect, whatever the spread of what it multiplies."""

import numpy as np
import pytest

import jmlib as jm
from studies.defaults.designs import SPREADS, TERMS, association, spread_study
from tests.model.studies import build, lines


def prior_sd(model, key):
    return model.prior_draws(2000, seed=1)[key].std()


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("term", [*TERMS, "log_variance(y)"])
def test_a_hazard_ratio_of_two_for_one_sd_is_well_inside_the_prior(term, spread):
    marker = "y ~ t + (t | id)"
    if term == "log_variance(y)":
        marker = jm.Marker("y ~ t + (1 | id)", variance="(1 | id)")
    model = build(marker, term.removesuffix("[t]"), *spread_study(term, spread, 1))
    # The truth is 0.6 for one SD and the prior's SD should be 2.5, or more beside a similar term.
    ratio = prior_sd(model, ("event", term.partition(" + ")[0])) / association(term, spread)
    assert 2.5 < ratio < 25


@pytest.mark.parametrize("term", ["slope(y)", "value(y) + value(y, lag=1)"])
def test_an_association_is_recovered_where_slopes_differ_a_thousandth_as_much_as_levels(
    term, short_fit
):
    model = build("y ~ t + (t | id)", term, *spread_study(term, "small", 1, 600))
    row, truth = short_fit(model).summary().loc["event"].iloc[0], association(term, "small")
    assert abs(row["mean"] - truth) < 3.5 * row["sd"] < 0.6 * truth


def test_a_quadratic_in_calendar_year_is_that_in_centred_years(short_fit):
    rng = np.random.default_rng(1)
    born = rng.uniform(1940, 1960, 400)
    bend = ((born - 1950) / 10) ** 2
    level = 2 * bend + rng.normal(size=400)
    visits, subjects = lines(rng, level, np.full(400, 0.1), -2.5 + 1.5 * bend, 0.01)
    found = []
    for years in (born, born - 1950):
        terms = "born + I(born ** 2)"
        model = build(f"y ~ t + {terms} + (1 | id)", terms, visits, subjects.assign(born=years))
        found.append(short_fit(model).summary().xs("I(born ** 2)", level="term"))
    calendar, centred = found
    assert (abs(calendar["mean"] - centred["mean"]) < 0.4 * centred["sd"]).all()
    assert (abs(calendar["mean"] - [0.02, 0.015]) < 3.5 * calendar["sd"]).all()
    np.testing.assert_allclose(calendar["sd"], centred["sd"], rtol=0.25)

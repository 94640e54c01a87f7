"""Simulated studies with effects of centre, and with independent effects."""

import numpy as np
import pandas as pd
import pytest

import jmlib as jm

EFFECTS = "random effects"
TRUTH = {
    ("y", "Intercept"): 0,
    ("y", "sigma"): 0.1,
    (EFFECTS, "sd(Intercept)"): 0.1,
    (EFFECTS, "sd(y by centre)"): 2,
    (EFFECTS, "sd(event by centre)"): 0.8,
    ("baseline", "log_rate"): 0,
    ("baseline", "shape"): 1,
}


def simulator(centres, parameters=TRUTH, **options):
    return jm.Simulator(
        "y ~ 1 + (1 | id) + (1 | centre)",
        "Surv(exit, died) ~ (1 | centre)",
        parameters=parameters,
        subjects=pd.DataFrame({"centre": range(centres)}),
        **{"schedule": [0], "end": 50, "id": "id", "time": "t"} | options,
    )


def by_centre(visits, subjects):
    """Return each centre's mean reading and log event rate."""
    groups = subjects.merge(visits.query("t == 0")).groupby("centre")
    return np.c_[groups["y"].mean(), np.log(groups["died"].sum() / groups["exit"].sum())]


def test_each_study_draws_its_centres_anew():
    source = simulator(100)
    assert set(source.parameters.index) == set(TRUTH)
    effects = np.hstack([by_centre(*source.draw(4000, seed)) for seed in (1, 2)])
    np.testing.assert_allclose(effects.std(axis=0), [2, 0.8] * 2, rtol=0.3)
    np.testing.assert_allclose(np.corrcoef(effects.T), np.identity(4), atol=0.4)
    assert source.draw(50, 1)[0].equals(source.draw(50, 1)[0])


def test_effects_that_are_given_are_kept():
    effects = np.array([[1, 0.5], [-3, -1], [2, 0]])
    parts = "y by centre", "event by centre"
    given = {(part, str(k)): effects[k, j] for k in range(3) for j, part in enumerate(parts)}
    source = simulator(3, TRUTH | given, schedule=np.r_[0:3:0.5, 10, 20, 40])
    np.testing.assert_allclose(by_centre(*source.draw(3000, 1)), effects, atol=0.13)
    assert set(source.model(*source.draw(60, 1)).parameters) == set(source.parameters.index)


def test_the_share_of_events_is_that_expected_over_the_centres_that_might_be_drawn():
    rate = simulator(3, event_share=0.3, end=1).parameters["baseline", "log_rate"]
    effects = np.random.default_rng(1).normal(0, 0.8, 100_000)
    assert np.mean(-np.expm1(-np.exp(rate + effects))) == pytest.approx(0.3, abs=0.025)


def test_a_missing_sd_and_an_incomplete_set_of_effects_are_refused():
    with pytest.raises(ValueError, match=r"no value.*sd\(y by centre\)"):
        simulator(3, {k: v for k, v in TRUTH.items() if k[1] != "sd(y by centre)"})
    with pytest.raises(ValueError, match=r"no value.*'y by centre', '1'"):
        simulator(3, TRUTH | {("y by centre", "0"): 1})


def test_independent_effects_are_simulated_so_on_an_age_scale():
    truth = {key: value for key, value in TRUTH.items() if "centre" not in key[1]}
    source = jm.Simulator(
        "y ~ 1 + (t || id)", "Surv(exit, died) ~ 1", parameters=truth | {(EFFECTS, "sd(t)"): 0.01},
        schedule=[0, 1], origin=60, id="id", time="t",
    )  # fmt: skip
    effects = source.draw(3000, 1, effects=True)[1][["b[Intercept]", "b[t]"]] / [0.1, 0.01]
    np.testing.assert_allclose(effects.cov(), np.identity(2), atol=0.1)

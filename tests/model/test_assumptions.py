"""Unstated assumptions are refused when plainly false, and only then."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from tests.model.studies import build

LINE = "y ~ t + (t | id)"


def study(rng, n=200, visits=6, *, noise=0.4, slopes=0.1, personal=0.0, wander=0.0):
    """A level with SD 1, whose log hazard ratio is −0.6, and visits over six years."""
    level, slope = rng.normal(0, [[1], [slopes]], (2, n))
    death = rng.exponential(10 * np.exp(0.6 * level))
    t = np.linspace(0, 6, visits, endpoint=False)
    root = np.linalg.cholesky(np.exp(-abs(t - t[:, None])))
    errors = noise * np.exp(personal * rng.normal(size=(n, 1)) / 2) * rng.normal(size=(n, visits))
    y = level[:, None] + slope[:, None] * t + errors
    y += wander * rng.normal(size=y.shape) @ root.T
    who, k = np.nonzero(t < death[:, None])
    subjects = pd.DataFrame({"id": range(n), "exit": death.clip(max=6), "died": death < 6})
    return pd.DataFrame({"id": who, "t": t[k], "y": y[who, k]}), subjects


def clean(seed):
    """A study of any design in which normal, independent errors are right but for rounding."""
    rng = np.random.default_rng(seed)
    visits, subjects = study(
        rng,
        rng.choice([20, 50, 150, 400]),
        rng.choice([2, 3, 5, 8, 15, 30, 60]),
        noise=rng.choice([0.05, 0.2, 0.5, 1.5]),
        slopes=rng.choice([0, 0.05, 0.2, 0.6]),
        personal=rng.choice([0, 0, 0.5, 1]),
    )
    unit = rng.choice([1e-6, 1e-6, 0.1, 0.5])
    return visits.assign(y=50 + np.round(visits["y"] / unit) * unit), subjects


def refusal(marker, visits, subjects):
    with warnings.catch_warnings(action="ignore", category=jm.DataWarning):
        try:
            build(marker, "1", visits, subjects)
        except jm.DataError as error:
            return str(error)
    return ""


def put(y, rows, value):
    return y.mask(y.index.isin(rows), value)


FAULTS = {
    "yes or no": (lambda y: 1 * (y > 0), 'family="bernoulli"'),
    "two other codes": (lambda y: 1 + (y > 0), 'family="bernoulli"'),
    "four grades": (lambda y: np.digitize(y, [-1, 0, 1]), 'family="cumulative"'),
    "a lower limit": (lambda y: y.clip(-0.2), r"censored\(y, left=-0.2\)"),
    "an upper limit": (lambda y: y.clip(upper=1), r"censored\(y, right=1\)"),
    "half the limit": (lambda y: y.mask(y < -0.5, -1.2), r"censored\(y, left="),
    "a limit, with rounding": (lambda y: y.round(1).clip(-0.5), r"censored\(y, left=-0.5\)"),
    "many zero counts": (lambda y: np.floor(np.exp(1.2 * y - 0.5)), "negativebinomial"),
    "one code": (lambda y: put(130 + 15 * y, [50], 999), r'\(999; id \d+\).*family="t"'),
    "several codes": (lambda y: put(130 + 15 * y, range(0, 900, 60), 999), 'family="t"'),
    "a zero for missing": (lambda y: put(130 + 8 * y, range(0, 900, 150), 0), 'family="t"'),
    "a slipped decimal point": (lambda y: put(8 + y, [50], 84.0), 'family="t"'),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_plainly_other_readings_are_refused_unless_the_family_is_stated(fault):
    (spoil, remedy), (visits, subjects) = FAULTS[fault], study(np.random.default_rng(0))
    visits["y"] = spoil(visits["y"])
    with pytest.raises(jm.DataError, match=f'{remedy}.*family="gaussian"'):
        build(LINE, "value(y)", visits, subjects)
    assert not refusal(jm.Marker(LINE, family="gaussian"), visits, subjects)


def test_a_second_limit_is_noticed_and_a_declared_one_is_not_refused():
    visits, subjects = study(np.random.default_rng(0))
    visits["y"] = visits["y"].clip(-0.5, 1)
    assert "right=1" in refusal("censored(y, left=-0.5) ~ t + (t | id)", visits, subjects)
    assert not refusal("censored(y, left=-0.5, right=1) ~ t + (t | id)", visits, subjects)


@pytest.mark.parametrize("options", [{}, {"family": "gaussian"}, {"variance": "(1 | id)"}])
def test_dense_readings_that_wander_are_refused_unless_serial_is_stated(options):
    tables = study(np.random.default_rng(0), 50, 60, noise=0.2, wander=0.6)
    assert 'serial="exponential"' in refusal(jm.Marker(LINE, **options), *tables)
    for serial in ("independent", "exponential"):
        assert not refusal(jm.Marker(LINE, serial=serial, **options), *tables)


def test_coarse_rounding_of_dense_readings_is_not_taken_for_wandering():
    visits, subjects = study(np.random.default_rng(0), 50, 60, noise=0.03)
    assert not refusal(LINE, visits.assign(y=np.round(2 * visits["y"])), subjects)


def test_clean_studies_are_not_refused():
    assert not any(refusal(LINE, *clean(seed)) for seed in range(25))


@pytest.mark.parametrize(
    "response", ["bili", "log(bili)", "albumin", "log(protime)", "platelets", "log(alk_phos)"]
)
def test_ordinary_models_of_pbc_are_not_refused(response):
    visits, subjects = jm.datasets.load_pbc()
    tables = visits.rename(columns={"year": "t"}), subjects.rename(columns={"followup": "exit"})
    assert not refusal(f"{response} ~ t + (1 | id)", *tables)


@pytest.mark.parametrize("fault", ["limit", "code"])
def test_the_model_that_is_offered_recovers_the_association(fault, short_fit):
    visits, subjects = study(np.random.default_rng(0), 400, slopes=0)
    if fault == "limit":
        visits["y"], marker = visits["y"].clip(0), "censored(y, left=0) ~ (1 | id)"
    else:
        visits["y"], marker = put(visits["y"], [50], 999), jm.Marker(LINE, family="t")
    row = short_fit(build(marker, "value(y)", visits, subjects)).summary().loc["event", "value(y)"]
    assert abs(row["mean"] + 0.6) < 3 * row["sd"] < 0.35

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest

import jmlib as jm


def test_parameters_are_named_as_the_formulas_spell_them(small_model):
    model = small_model(
        marker=jm.Marker("log(bili) ~ year + (1 | id)", variance="sex + (1 | id)"),
        event="Surv(followup, died) ~ value(bili):age + weighted_area(bili) + log_variance(bili)",
    )
    assert set(model.parameters) == {
        ("bili", "Intercept"),
        ("bili", "year"),
        ("bili variance", "Intercept"),
        ("bili variance", "sex[female]"),
        ("random effects", "sd(Intercept)"),
        ("random effects", "sd(log_variance)"),
        ("random effects", "cor(Intercept, log_variance)"),
        ("event", "value(bili):age"),
        ("event", "weighted_area(bili)"),
        ("event", "scale(weighted_area(bili))"),
        ("event", "log_variance(bili)"),
        ("baseline", "log_rate"),
        ("baseline", "shape"),
    }


def test_printing_a_model_shows_its_data_and_every_prior(small_model):
    model = small_model(event="Surv(followup, died) ~ sex + value(bili)")
    lines = [" ".join(line.split()) for line in repr(model).splitlines()]
    assert "bili log(bili) ~ year + (year | id)" in lines
    assert "reference levels sex = male" in lines
    assert {"subjects 60", f"events {small_model.subjects['died'].sum()}"} <= set(lines)
    assert len(model.priors) == len(model.parameters)
    assert all(f"{part}: {term} {text}" in lines for (part, term), text in model.priors.items())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"baseline": "weibul"}, ValueError, "Did you mean 'weibull'"),
        ({"baseline": jm.Piecewise([5, 2])}, jm.DataError, "knots must increase"),
        ({"integration": "last"}, ValueError, '"exact" or "visits"'),
        ({"origin": 1}, jm.DataError, "origin"),
        ({"prior": {}}, TypeError, "unexpected keyword"),
    ],
)
def test_bad_arguments_are_refused(small_model, changes, error, message):
    with pytest.raises(error, match=message):
        small_model(**changes)


def test_pymc_samples_the_same_posterior(small_model):
    model = small_model(marker="log(bili) ~ year + (1 | id)")
    with model.to_pymc():
        idata = pm.sample(600, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)
    for (part, term), row in model.fit(seed=1, cores=1).summary().iterrows():
        name = part.replace(" ", "_")
        draws = idata.posterior[name].sel({f"{name}_term": term}).to_numpy()
        assert np.mean(draws) == pytest.approx(row["mean"], abs=0.2 * row["sd"])
        assert np.std(draws) == pytest.approx(row["sd"], rel=0.2)


def test_importing_and_fitting_load_no_heavy_library():
    script = """
import sys
import jmlib as jm
assert not {"pymc", "matplotlib"} & set(sys.modules), "on import"
visits, subjects = jm.datasets.load_pbc()
jm.JointModel(
    "log(bili) ~ year + (1 | id)", "Surv(followup, died) ~ value(bili)",
    visits=visits, subjects=subjects, id="id", time="year",
).fit(draws=10, tune=10, chains=1).summary()
assert not {"pymc", "pytensor"} & set(sys.modules), "on fitting"
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()

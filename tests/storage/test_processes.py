"""Models, fits, simulators and studies as pickles and copies, and the seeds that they take."""

import copy
import multiprocessing
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from tests.mixed import MODELS

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
CASE = MODELS["variability and treatment"]
COPIES = [copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]


@pytest.fixture(scope="module")
def model():
    return CASE.model()


@pytest.fixture(scope="module")
def fit(model, short_fit):
    return short_fit(model, draws=50)


def sampled(model, seed=1):
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        return model.fit(draws=10, tune=20, chains=1, seed=seed)


def results(fit):
    """Ask for much, which also fills the fit's caches."""
    with warnings.catch_warnings(action="ignore"):
        return [
            fit.summary(),
            fit.idata.posterior.to_dataset(),
            fit.loo().elpd_i,
            fit.waic("event"),
            fit.random_effects(5),
            fit.simulate(1)[0],
            CASE.predict(fit.predict_survival),
        ]


def assert_same(first, second):
    assert [a.equals(b) for a, b in zip(first, second, strict=True)] == [True] * len(first)


def simulator():
    rate = 0.5
    return jm.simulation.framingham_like(end=lambda rng, n: 5 + rng.exponential(1 / rate, n))


def study(seed=0):
    draw = lambda seed: pd.DataFrame({"y": np.random.default_rng(seed).random(1)})  # noqa: E731
    analyses = {"a": lambda table, seed: {"y": table["y"][0]}}
    return jm.simulation.run_study(draw, analyses, replicates=2, seed=seed)


@pytest.mark.parametrize("clone", COPIES)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_copied(name, clone):
    model = MODELS[name].model()
    twin = clone(model)
    assert repr(twin) == repr(model)
    assert twin.prior_draws(2, 1).equals(model.prior_draws(2, 1))


@pytest.mark.parametrize("clone", COPIES)
def test_loaded_fits_simulators_and_studies_are_copied(clone):
    loaded = jm.load(Path(__file__).parents[1] / "fixtures" / "version_1.nc")
    assert_same(loaded.simulate(1), clone(loaded).simulate(1))
    for each in (simulator(), jm.simulation.keizer_design(4)):
        assert_same(each.draw(20, 1), clone(clone(each)).draw(20, 1))
    assert clone(study()).results.equals(study().results)


def test_a_used_fit_is_copied(fit):
    assert_same(results(fit), results(copy.deepcopy(fit)))


def test_they_cross_to_a_new_process_and_back(model, fit):
    expected, population = results(fit), simulator()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(results, fit).result(), expected)
        assert pool.submit(sampled, model).result().draws().equals(sampled(model).draws())
        assert_same(pool.submit(population.draw, 20, 1).result(), population.draw(20, 1))
        assert pool.submit(study().counts).result().equals(study().counts())


SEEDED = {
    "fit": lambda model, fit, seed: sampled(model, seed).draws(),
    "prior_draws": lambda model, fit, seed: model.prior_draws(2, seed),
    "simulate": lambda model, fit, seed: fit.simulate(seed)[0],
    "random_effects": lambda model, fit, seed: fit.random_effects(2, seed=seed),
    "trajectories": lambda model, fit, seed: fit.trajectories([1], draws=2, seed=seed),
    "residuals": lambda model, fit, seed: jm.checks.marker_residuals(fit, draws=2, seed=seed),
    "updating": lambda model, fit, seed: jm.checks.prior_updating(fit, seed=seed),
    "predictive": lambda model, fit, seed: jm.checks.posterior_predictive(
        fit, replicates=20, seed=seed
    ),
    "run_study": lambda model, fit, seed: study(seed).results,
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_generator_advances_and_a_seed_sequence_does_not(name, model, fit):
    generator, sequence = np.random.default_rng(1), np.random.SeedSequence(1)
    seeds = generator, generator, sequence, sequence
    first, second, *again = (SEEDED[name](model, fit, seed) for seed in seeds)
    assert not first.equals(second)
    assert_same([first, first], again)

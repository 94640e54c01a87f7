"""The ladder of attempts, with each run of the chains replaced by a stated outcome."""

import numpy as np
import pytest

import jmlib as jm
from jmlib.inference import sampler
from tests.model.cases import CASES

CASE = CASES["random intercept"]


@pytest.fixture
def climb(monkeypatch):
    """Fit with these outcomes in turn. Return the fit, and how each attempt was set up."""

    def fit(*outcomes, **options):
        calls = []

        def attempt(name, evaluator, informed, **given):
            outcome, shape = outcomes[len(calls)], (given["chains"], given["draws"])
            calls.append(given | {"effort": evaluator._entry_effort, "informed": informed})
            row = CASE.model._spec.checked_values(CASE.parameters)
            values = np.tile(row * len(calls), (*shape, 1))
            statistics = {"diverging": np.zeros(shape, bool), "step_size": np.full(shape, 0.4)}
            statistics["diverging"][0, 0] = outcome == "diverges"
            ess = np.full(len(row), {"slow": 100, "few": 300}.get(outcome, 3000))
            diagnostics = {"ess_bulk": ess, "ess_tail": ess, "r_hat": np.ones(len(row))}
            return sampler.Sampled(values, statistics, diagnostics, outcome != "inaccurate", name)

        monkeypatch.setattr(sampler, "_attempt", attempt)
        monkeypatch.setattr(sampler, "tuned", lambda e, *_, informed=False: (e, informed))
        fit = CASE.model.fit(**{"draws": 250, "seed": 1} | options)
        assert len(calls) == len(outcomes)
        assert fit.draws()["y", "Intercept"].mean() == len(calls)  # the last run is the one kept
        assert len({call["seed"] for call in calls}) == len(calls)
        return fit, calls

    return fit


def test_a_good_run_is_kept(climb):
    fit, (first,) = climb("good")
    assert (fit.attempt, first["target_accept"], first["informed"]) == ("first", 0.8, False)


def test_a_divergence_halves_the_steps(climb):
    fit, (_, second) = climb("diverges", "good")
    assert (fit.attempt, fit.divergences, second["informed"]) == ("shorter steps", 0, False)
    assert second["max_step_size"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("failures", "effort"),
    [
        (["slow"], 1),
        (["inaccurate"], 1.7),
        (["diverges", "diverges"], 1),
        (["diverges", "slow"], 1),
        (["diverges", "inaccurate"], 1.7),
    ],
)
def test_anything_worse_brings_the_careful_attempt(climb, failures, effort):
    fit, (*_, last) = climb(*failures, "good")
    assert (fit.attempt, last["target_accept"], last["informed"]) == ("careful", 0.95, True)
    assert last["effort"] == effort


def test_the_careful_attempt_keeps_a_higher_target(climb):
    assert climb("slow", "good", target_accept=0.99)[1][-1]["target_accept"] == 0.99


def test_a_careful_attempt_that_diverges_is_repeated_once_with_shorter_steps(climb):
    with pytest.warns(jm.ConvergenceWarning, match="diverged"):
        fit, (*_, last) = climb("slow", "diverges", "diverges")
    assert (fit.attempt, last["informed"]) == ("shortest steps", True)
    assert last["max_step_size"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [("slow", "effective sample size"), ("inaccurate", "integrated")],
)
def test_the_careful_attempt_is_otherwise_the_last_and_its_failure_warns(climb, outcome, message):
    with pytest.warns(jm.ConvergenceWarning, match=message):
        assert climb("slow", outcome)[0].attempt == "careful"


@pytest.mark.parametrize(("outcome", "draws"), [("slow", 200), ("diverges", 200), ("few", 250)])
def test_a_run_that_is_merely_short_warns_and_is_not_repeated(climb, outcome, draws):
    with pytest.warns(jm.ConvergenceWarning):
        assert climb(outcome, draws=draws)[0].attempt == "first"


def test_the_attempt_is_saved(climb, tmp_path):
    climb("diverges", "good")[0].save(tmp_path / "fit.nc")
    assert jm.load(tmp_path / "fit.nc").attempt == "shorter steps"

import gzip
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jmlib as jm
from jmlib.simulation.performance import Study
from jmlib.simulation.study import run_study


def simulate(seed, n=16):
    return pd.DataFrame({"y": np.random.default_rng(seed).normal(0.5, 1, n)})


def mean(table, seed):
    y, se = table["y"].mean(), 1 / np.sqrt(len(table))
    row = {"estimate": y, "sd": se, "lower": y - 1.96 * se, "upper": y + 1.96 * se}
    return pd.DataFrame(row, ["mu"])


def noisy(table, seed):
    return {"mu": table["y"].mean() + np.random.default_rng(seed).normal(), ("a", "NA"): 1}


def positive(rows):
    return rows.loc[("result", "mu"), "lower"] > 0


def test_a_normal_mean_performs_as_theory_says():
    study = run_study(simulate, {"mean": mean}, replicates=200, seed=1)
    row = study.summary({"mu": 0.5}).loc["mean", "result", "mu"]
    for name, expected in {"bias": 0, "sd": 0.25, "mse": 0.0625, "coverage": 0.95}.items():
        assert abs(row[name] - expected) < 3.5 * row[f"{name}_mcse"]
    power = study.rejection_rates(positive).loc["mean"]
    assert abs(power["rate"] - stats.norm.cdf(2 - 1.96)) < 3.5 * power["mcse"]


def test_measures_match_a_study_worked_by_hand():
    estimates = iter([1.0, 2.0, None, 6.0])

    def scripted(table, seed):
        if (y := next(estimates)) == 2:
            warnings.warn("take\ncare", stacklevel=1)
        return pd.DataFrame({"mean": y + 0, "sd": y, "lower": y - 1, "upper": y + 1}, ["mu"])

    with pytest.warns(RuntimeWarning, match="'a' failed in 1 of 4 replicates, first with TypeE"):
        study = run_study(simulate, {"a": scripted}, replicates=4)
    assert study.results["status"].tolist() == ["ok", "warned", "failed", "ok"]
    assert study.results["message"][1] == "UserWarning: take care"
    assert study.summary({"mu": 2}).iloc[0].to_dict() == pytest.approx(
        {"truth": 2, "mean": 3, "bias": 1, "bias_mcse": (7 / 3) ** 0.5, "mean_sd": 3}
        | {"sd": 7**0.5, "sd_mcse": 7**0.5 / 2, "mse": 17 / 3, "mse_mcse": 241**0.5 / 3}
        | {"coverage": 2 / 3, "coverage_mcse": (2 / 27) ** 0.5}
        | {"replicates": 4, "failed": 1, "warned": 1}
    )
    assert study.rejection_rates({"a": positive}).iloc[0].tolist() == [0.5, 0.25, 4, 1, 1]


def test_results_depend_on_neither_workers_nor_other_analyses(tmp_path):
    def spoils(table, seed):
        table["y"] = 0.0
        return {"zero": 0}

    one, two = tmp_path / "one.csv", tmp_path / "two.csv"
    draw = lambda seed: pd.DataFrame({"y": np.random.default_rng(seed).random(3)})  # noqa: E731
    analyses = {"spoils": spoils, "sum": lambda table, seed: {"y": table["y"].sum(), "seed": seed}}
    run_study(draw, analyses, replicates=6, path=one)
    both = run_study(draw, analyses, replicates=6, path=two, n_jobs=2).results
    assert one.read_bytes() == two.read_bytes()
    alone = run_study(draw, {"sum": analyses["sum"]}, replicates=6).results
    pd.testing.assert_frame_equal(alone, both[both["analysis"] == "sum"].reset_index(drop=True))
    assert alone["estimate"].is_unique


def test_a_killed_study_resumes_where_it_stopped(tmp_path):
    script = """
        import os, signal, sys
        import numpy as np, pandas as pd
        from jmlib.simulation import study

        def first(table, seed, calls=[]):
            calls.append(seed)
            if len(calls) == 4:
                os.kill(os.getpid(), signal.SIGTERM)
            return {"y": table["y"][0]}

        study._SECONDS_BETWEEN_WRITES = -1
        draw = lambda seed: pd.DataFrame({"y": np.random.default_rng(seed).normal(0.5, 1, 16)})
        study.run_study(draw, {"first": first}, replicates=8, seed=3, path=sys.argv[1])
    """
    killed, whole, calls = tmp_path / "killed.csv", tmp_path / "whole.csv", []
    command = [sys.executable, "-c", textwrap.dedent(script), killed]
    assert subprocess.run(command, check=False).returncode != 0
    assert Study.read(killed).results["replicate"].tolist() == [0, 1, 2]

    def first(table, seed):
        calls.append(seed)
        return {"y": table["y"][0]}

    run_study(simulate, {"first": first}, replicates=8, seed=3, path=killed)
    assert len(calls) == 5
    run_study(simulate, {"first": first}, replicates=8, seed=3, path=whole)
    assert killed.read_bytes() == whole.read_bytes()


def test_an_interrupt_keeps_what_was_done(tmp_path):
    left = [1, 2]

    def interrupted(table, seed):
        if not left:
            raise KeyboardInterrupt
        return {"left": left.pop()}

    with pytest.raises(KeyboardInterrupt):
        run_study(simulate, {"a": interrupted}, replicates=5, path=tmp_path / "study.csv")
    assert Study.read(tmp_path / "study.csv").results["estimate"].tolist() == [2, 1]


def test_a_file_is_extended_and_never_loses_results(tmp_path):
    path = tmp_path / "study.csv"
    run_study(simulate, {"mean": mean}, replicates=5, path=path)
    fewer = run_study(simulate, {"noisy": noisy}, replicates=2, path=path)
    assert fewer.counts()["replicates"].to_dict() == {"noisy": 2}
    assert Study.read(path).counts()["replicates"].to_dict() == {"mean": 5, "noisy": 2}
    run_study(simulate, {"noisy": noisy}, replicates=5, path=path)
    fresh = run_study(simulate, {"mean": mean, "noisy": noisy}, replicates=5)
    pd.testing.assert_frame_equal(Study.read(path).results, fresh.results, check_exact=True)


def test_a_file_from_another_study_is_refused(tmp_path):
    path = tmp_path / "study.csv"
    run_study(simulate, {"mean": mean}, replicates=2, path=path)
    for draw, seed in [(simulate, 1), (lambda seed: simulate(seed, 17), 0)]:
        with pytest.raises(jm.DataError, match="a study of other data"):
            run_study(draw, {"mean": mean}, replicates=2, seed=seed, path=path)
    path.write_text("id,y\n1,2\n")
    with pytest.raises(jm.DataError, match="not written by run_study"):
        run_study(simulate, {"mean": mean}, replicates=2, path=path)
    assert path.read_text() == "id,y\n1,2\n"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"mu": np.nan}, "not finite"),
        (0.3, "An analysis returns"),
        ({}, "An analysis returns"),
        (pd.Series([1, 2], ["mu", "mu"]), "same name"),
    ],
)
def test_an_analysis_that_always_fails_stays_in_every_table(result, message):
    with pytest.warns(RuntimeWarning, match=message):
        study = run_study(simulate, {"bad": lambda *_: result, "noisy": noisy}, replicates=2)
    summary = study.summary({"mu": 0.5})
    assert summary["failed"].tolist() == [2, 0, 0]
    assert summary["bias"].notna().tolist() == [False, True, False]
    assert summary["coverage"].isna().all()
    assert study.rejection_rates(lambda rows: True)["rate"].tolist() == [0, 1]


def test_a_failure_to_simulate_is_counted():
    calls = []

    def sometimes(seed):
        calls.append(seed)
        return simulate(seed) if len(set(calls)) != 2 else 1 / 0

    with pytest.warns(RuntimeWarning, match="ZeroDivisionError in simulate"):
        study = run_study(sometimes, {"mean": mean}, replicates=3)
    assert study.results["status"].tolist() == ["ok", "failed", "ok"]


def test_fits_are_read_as_estimates():
    visits, subjects = jm.datasets.load_aids()
    fits = {}

    def cox(visits, subjects, seed):
        fits["cox"] = jm.classical.cox("Surv(followup, died) ~ drug", subjects, id="id")
        return fits["cox"]

    def joint(visits, subjects, seed):
        fits["joint"] = jm.JointModel(
            "sqrt(cd4) ~ month + (1 | id)", "Surv(followup, died) ~ drug + value(cd4)",
            visits=visits, subjects=subjects, id="id", time="month", baseline="weibull",
        ).fit(draws=20, chains=1, seed=seed)  # fmt: skip
        return fits["joint"]

    study = run_study(lambda seed: (visits, subjects), {"cox": cox, "joint": joint}, replicates=1)
    rows = study.results.query("term == 'drug[ddI]'")[["estimate", "sd", "lower", "upper"]]
    log_ratio, se = fits["cox"].params[0], fits["cox"].bse[0]
    expected = [log_ratio, se, log_ratio - 1.959964 * se, log_ratio + 1.959964 * se]
    np.testing.assert_allclose(rows.iloc[0], expected, rtol=1e-5)
    posterior = fits["joint"].summary().loc["event", "drug[ddI]"]
    np.testing.assert_allclose(rows.iloc[1], posterior[["mean", "sd", "lower", "upper"]], rtol=1e-6)
    assert study.counts()["warned"].tolist() == [0, 1]


def test_mistakes_are_named():
    study = run_study(simulate, {"mean": mean}, replicates=2)
    with pytest.raises(ValueError, match="names none of the estimates"):
        study.summary({"nu": 0})
    with pytest.raises(ValueError, match="Did you mean 'mean'"):
        study.rejection_rates({"maen": positive})
    with pytest.raises(TypeError, match="True or False"):
        study.rejection_rates(lambda rows: rows["estimate"].iloc[0])
    with pytest.raises(TypeError, match="dict of functions"):
        run_study(simulate, mean, replicates=2)
    with pytest.raises(ValueError, match="at least 1"):
        run_study(simulate, {"mean": mean}, replicates=0)


def test_progress_is_shown_in_a_terminal_unless_quiet(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for quiet in ("", "1"):
        monkeypatch.setenv("JMLIB_QUIET", quiet)
        run_study(simulate, {"mean": mean}, replicates=2)
        assert ("2/2" in capsys.readouterr().err) == (not quiet)


def test_a_warning_from_simulate_is_recorded():
    def wary(seed):
        warnings.warn("negative root", jm.DataWarning, stacklevel=1)
        return simulate(seed)

    study = run_study(wary, {"mean": mean}, replicates=2)
    assert study.results["message"].tolist() == ["DataWarning: negative root"] * 2
    assert study.counts()["warned"].tolist() == [2]


def test_a_compressed_file_resumes_and_holds_the_same_text(tmp_path):
    plain, packed = tmp_path / "study.csv", tmp_path / "study.csv.gz"
    for replicates, path in [(2, packed), (4, packed), (4, plain)]:
        run_study(simulate, {"noisy": noisy}, replicates=replicates, path=path)
    assert gzip.decompress(packed.read_bytes()) == plain.read_bytes()

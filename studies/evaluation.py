"""Measure how often the intervals of ``jm.accuracy.evaluate`` cover the truth.

    python studies/evaluation.py [replicates]

Writes ``evaluation.csv`` beside this script. The intervals depend only on the risks, so the models
are quick ones: exponential hazards, one with a strong and a weak predictor and one with the weak
alone. The truth is the score that a study's own five fits have in 20,000 new subjects, whose
chances of the event are known exactly. It shares no code with the library.
"""

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import jmlib as jm

LANDMARK, HORIZON, FOLDS = 1, 3, 5
MODELS = {"both": ["strong", "weak"], "weak": ["weak"]}
DESIGNS: dict[str, dict[str, Any]] = {
    "independent censoring": {},
    "censoring by risk": {"dependence": 0.8},
    "200 subjects, censoring by risk": {"dependence": 0.8, "n": 200},
    "a competing cause and delayed entry": {"dependence": 0.8, "rival": 0.08, "late": 1.3},
}


def rate(subjects: pd.DataFrame) -> np.ndarray:
    """Return the true hazard."""
    return 0.1 * np.exp(0.8 * subjects["strong"] + 0.5 * subjects["weak"]).to_numpy()


def simulate(
    rng: np.random.Generator, n: int = 500, dependence: float = 0, rival: float = 0, late: float = 0
) -> pd.DataFrame:
    """Draw subjects, whose hazard of censoring is a power of their hazard of the event."""
    subjects = pd.DataFrame({"id": range(n), "strong": rng.normal(size=n)})
    subjects["weak"], subjects["entry"] = rng.normal(size=n), rng.uniform(0, late, n)
    hazards = [0.1 * (rate(subjects) / 0.1) ** dependence, rate(subjects), np.full(n, rival + 1e-9)]
    times = rng.exponential(1 / np.array(hazards))
    exit = subjects["entry"] + times.min(axis=0)
    subjects = subjects.assign(exit=exit, status=times.argmin(axis=0))
    return subjects.assign(followed=np.exp(-sum(hazards) * (LANDMARK - subjects["entry"])))


def regress(x: np.ndarray, y: np.ndarray, weight: Any, mean: Callable[..., Any]) -> np.ndarray:
    """Fit a regression with a canonical link, whose `mean` gives its own derivative too."""
    beta = np.zeros(x.shape[1])
    for _ in range(25):
        fitted, slope = mean(x @ beta)
        beta += (step := np.linalg.solve((x.T * weight * slope) @ x, x.T @ (weight * (y - fitted))))
        if np.abs(step).max() < 1e-6:
            break
    return beta


def chance(hazard: np.ndarray, rival: float) -> np.ndarray:
    """Return the cumulative incidence over the horizon."""
    return hazard / (hazard + rival) * -np.expm1(-(hazard + rival) * HORIZON)


def method(columns: list[str], fits: list[Any]) -> Any:
    """Return a method that fits exponential hazards, and keeps each fit."""

    def run(train: Any, test: Any, seed: int) -> pd.Series:
        rows = train[1]
        time, x = (rows["exit"] - rows["entry"]).to_numpy(), np.c_[[1] * len(rows), rows[columns]]
        events = (rows["status"] == 1).to_numpy()
        beta = regress(x, events, 1, lambda eta: [0.1 * time * np.exp(eta)] * 2)
        rival = (rows["status"] == 2).sum() / time.sum()
        fits.append(lambda new: chance(0.1 * np.exp(beta[0] + new[columns] @ beta[1:]), rival))
        return pd.Series(fits[-1](test[1]).to_numpy(), test[1]["id"])

    return run


def true_scores(risk: np.ndarray, p: np.ndarray, weight: np.ndarray) -> pd.Series:
    """Score risks against true chances, in a population with these weights."""
    order, odds = np.argsort(risk), np.c_[np.ones(len(p)), logit(risk.clip(1e-6, 1 - 1e-6))]
    cases, controls = (weight * p)[order], (weight * (1 - p))[order]
    slope = regress(odds, p, weight, lambda eta: (fitted := expit(eta), fitted * (1 - fitted)))[1]
    scores = {
        "auc": cases @ (controls.cumsum() - controls / 2) / cases.sum() / controls.sum(),
        "brier": np.average((risk - p) ** 2 + p * (1 - p), weights=weight),
        "calibration_slope": slope,
        "observed_to_expected": weight @ p / (weight @ risk),
    }
    return pd.Series(scores)


def replicate(seed: int, design: dict[str, Any]) -> pd.DataFrame:
    """Return one study's estimates and intervals, beside the truth."""
    rng = np.random.default_rng(seed)
    subjects, new = simulate(rng, **design), simulate(rng, **design | {"n": 20_000})
    fits: dict[str, list[Any]] = {name: [] for name in MODELS}
    outcome = {str(k): f"Surv(entry, exit, status == {k})" for k in (1, 2)}
    result = jm.accuracy.evaluate(
        {name: method(columns, fits[name]) for name, columns in MODELS.items()},
        landmarks=[LANDMARK], horizon=HORIZON, folds=FOLDS, cause="1", seed=seed,
        data=(subjects[["id"]], subjects), outcome=outcome, id="id",
    )  # fmt: skip
    new = new[new["entry"] <= LANDMARK]
    p, weight = chance(rate(new), design.get("rival", 0)), new["followed"].to_numpy()
    truth, fold = {}, np.arange(len(new)) % FOLDS
    for name, own in fits.items():
        truth[name] = true_scores(np.choose(fold, [fit(new) for fit in own]), p, weight)
    overall = np.average(p, weights=weight)
    truth["null"] = pd.Series({"auc": 0.5, "brier": overall * (1 - overall)})
    found = {name: result.scores.loc[name].loc[LANDMARK] for name in truth}
    for a, b in [("both", "weak"), ("both", "null"), ("weak", "null")]:
        truth[f"{a} - {b}"] = (truth[a] - truth[b])[["auc", "brier"]]
        found[f"{a} - {b}"] = result.differences.loc[a].loc[b].loc[LANDMARK]
    table = pd.concat(found, names=["score"]).assign(truth=pd.concat(truth))
    return table.dropna().drop(("null", "auc"))


def coverage(design: dict[str, Any], replicates: int) -> pd.DataFrame:
    """Summarise the replicates of one design, leaving out any that are refused."""
    tables = []
    for seed in range(replicates):
        with suppress(jm.DataError), warnings.catch_warnings(action="ignore"):
            tables.append(replicate(seed, design))
    rows = pd.concat(tables)
    columns = {
        "truth": rows["truth"],
        "bias": rows["estimate"] - rows["truth"],
        "width": rows["upper"] - rows["lower"],
        "coverage": rows["truth"].between(rows["lower"], rows["upper"]),
    }
    by_score = pd.DataFrame(columns).groupby(["score", "measure"], sort=False)
    return by_score.mean().assign(studies=by_score.size())


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 400
    results = {name: coverage(design, count) for name, design in DESIGNS.items()}
    table = pd.concat(results, names=["design"]).round(4)
    table.to_csv(Path(__file__).with_suffix(".csv"))
    print(table.to_string())

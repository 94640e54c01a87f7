"""Hard but legitimate studies, simulated without the library and fitted with default settings.

``python studies/hard_cases.py [CASE ...]`` prints each one's association beside the truth, its
diagnostics and its warnings. With no argument it runs them all and writes ``hard_cases.csv``.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jmlib as jm

END = 8.0


class Study(NamedTuple):
    """The tables, the true association (NaN if the model is wrong), and what to fit."""

    visits: pd.DataFrame
    subjects: pd.DataFrame
    truth: float
    marker: str | jm.Marker = "y ~ year + (year | id)"
    event: str = "Surv(exit, died) ~ arm + value(y)"


def simulate(
    size: int = 200,
    *,
    association: float = 0.6,
    slope_sd: float = 0.2,
    noise: float = 0.5,
    events: int | None = None,
    seen_again: float = 1,
    most_visits: int = 0,
) -> Study:
    """Draw straight trajectories, read yearly, and a hazard that follows their current value."""
    rng = np.random.default_rng(7)
    arm, level = np.arange(size) % 2, rng.normal(0, 1, size)
    slope = 0.15 + slope_sd * rng.normal(size=size)
    rate, growth = 0.06 * np.exp(-0.3 * arm + association * level), association * slope
    with np.errstate(invalid="ignore"):  # a falling hazard may never add up to an event
        onset = np.nan_to_num(np.log1p(growth * rng.exponential(size=size) / rate) / growth, nan=99)
    limit = rng.uniform(END / 2, END, size)
    if events is not None:
        limit = np.fmin(limit, np.sort(onset[onset <= limit])[events - 1])
    exit = np.fmin(onset, limit)
    step = exit.max() / END
    times = [np.arange(0, t, step)[: None if rng.random() < seen_again else 1] for t in exit]
    if most_visits:
        times[exit.argmax()] = np.linspace(0, exit.max(), most_visits)
    id, year = np.repeat(np.arange(size), list(map(len, times))), np.concatenate(times)
    y = level[id] + slope[id] * year + noise * rng.normal(size=len(id))
    return Study(
        pd.DataFrame({"id": id, "year": year, "y": y}),
        pd.DataFrame({"id": range(size), "exit": exit, "died": onset <= limit, "arm": arm}),
        association,
    )


def separated() -> Study:
    """Mark some survivors as a group, which so has no events."""
    study = simulate()
    study.subjects["spared"] = ~study.subjects["died"] & (study.subjects["id"] % 3 == 0)
    return study._replace(event=f"{study.event} + spared")


def outlier() -> Study:
    """Put a missing-value code in one reading, and allow for it with Student errors."""
    study = simulate()
    study.visits.loc[100, "y"] = 999
    return study._replace(marker=jm.Marker("y ~ year + (year | id)", family="t"))


def skewed(*, logged: bool) -> Study:
    """Make the marker log-normal, like a viral load."""
    study = simulate()
    study.visits["y"] = 200_000 * np.exp(study.visits["y"])
    if logged:
        return study._replace(marker="log(y) ~ year + (year | id)")
    return study._replace(truth=np.nan)


CASES: dict[str, Callable[[], Study]] = {
    "30-subjects": lambda: simulate(30),
    "10-events": lambda: simulate(events=10),
    "no-slope-variance": lambda: simulate(slope_sd=0),
    "strong-noisy-once": lambda: simulate(300, association=1.5, noise=1.5, seen_again=0.15),
    "separation": separated,
    "2000-visits": lambda: simulate(most_visits=2000),
    "outlier": outlier,
    "skewed-raw": lambda: skewed(logged=False),
    "skewed-logged": lambda: skewed(logged=True),
}


def run(name: str) -> dict[Any, Any]:
    """Fit one case, and note all that a user would be told."""
    visits, subjects, truth, marker, event = CASES[name]()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = jm.JointModel(marker, event, visits=visits, subjects=subjects, id="id", time="year")
        fit = model.fit(seed=1, cores=1)
    summary = fit.summary()
    return {
        "case": name,
        "events": int(subjects["died"].sum()),
        "truth": truth,
        **summary[["mean", "lower", "upper"]].loc[("event", "value(y)"), :].to_dict(),
        "finite": bool(np.isfinite(summary).all(axis=None)),
        "r_hat": summary["r_hat"].max(),
        "ess": summary[["ess_bulk", "ess_tail"]].min(axis=None),
        "divergences": fit.divergences,
        "warnings": " | ".join(f"{each.category.__name__}: {each.message}" for each in caught),
    }


if __name__ == "__main__":
    results = []
    for case in sys.argv[1:] or CASES:
        results.append(run(case))
        print(results[-1], flush=True)
    if not sys.argv[1:]:
        path = Path(__file__).with_suffix(".csv")
        pd.DataFrame(results).to_csv(path, index=False, float_format="%.4g")

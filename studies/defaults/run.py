"""Coverage under default settings: of survival under a sharp hazard, and of every association.

    python -m studies.defaults.run [REPLICATES]

writes ``default_*.csv.gz`` among the stored studies, resumes if interrupted, and prints coverage.
To save time each fit is one chain of 400 draws, so most of them warn of a small sample.
"""

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

import jmlib as jm
from studies.defaults import designs


def _fit(marker: Any, term: str, visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> Any:
    event = f"Surv(exit, died) ~ {term}"
    model = jm.JointModel(marker, event, visits=visits, subjects=subjects, id="id", time="t")
    return model.fit(draws=400, tune=60, chains=1, seed=seed, progressbar=False)


def survival(shape: str, *study: Any) -> pd.DataFrame:
    """Estimate the population's survival."""
    fit = _fit("y ~ t + (1 | id)", "value(y)", *study)
    return fit.population_survival(designs.HAZARDS[shape][1]).set_index("time")


def _row(term: str) -> tuple[str, str]:
    return "event", term.partition(" + ")[0]


def coefficient(term: str, *study: Any) -> pd.DataFrame:
    """Estimate one association."""
    marker: Any = "y ~ t + (t | id)"
    if term == "log_variance(y)":
        marker = jm.Marker("y ~ t + (1 | id)", variance="(1 | id)")
    return _fit(marker, term.removesuffix("[t]"), *study).summary().loc[[_row(term)]]


def cells() -> Iterator[tuple[str, Any, Any, dict[Any, float]]]:
    """Yield each study's name, simulator, analysis and truth."""
    for shape in designs.HAZARDS:
        simulate, truth = partial(designs.sharp_study, shape), designs.true_survival(shape)
        yield shape, simulate, partial(survival, shape), truth
    for term in [*designs.TERMS, "log_variance(y)"]:
        for spread in designs.SPREADS:
            simulate = partial(designs.spread_study, term, spread)
            truth = {_row(term): designs.association(term, spread)}
            yield f"{term} {spread}", simulate, partial(coefficient, term), truth


def main(replicates: int = 200) -> None:
    """Run every study, and print its bias and coverage."""
    for seed, (name, simulate, analysis, truth) in enumerate(cells()):
        path = jm.simulation.stored_path("default_" + "_".join(re.findall(r"\w+", name)), ".csv.gz")
        study = jm.simulation.run_study(
            simulate, {name: analysis}, replicates=replicates, seed=seed, path=path
        )
        columns = ["truth", "bias", "sd", "coverage", "failed"]
        print(study.summary(truth)[columns].to_string(header=not seed), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

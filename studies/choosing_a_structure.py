"""Count how often each criterion finds the true structure with about 69 deaths (chapter 8).

    python studies/choosing_a_structure.py [replicates]

Writes ``choice_<truth>.csv`` among the stored studies, from simulated trials shaped like SAPiT.
"""

import sys
from functools import partial

import pandas as pd

import jmlib as jm

SEEDS = {"area": 1, "value": 2}
CANDIDATES = {
    "value": "value(sqrt_cd4)",
    "value + slope": "value(sqrt_cd4) + slope(sqrt_cd4)",
    "area": "area(sqrt_cd4)",
    "weighted area": "weighted_area(sqrt_cd4, scale=0.5)",  # an estimated scale costs far more
}


def criteria(
    source: jm.Simulator, visits: pd.DataFrame, subjects: pd.DataFrame, seed: int
) -> dict[tuple[str, str], float]:
    """Score each candidate as a deviance, with the SE of its distance from the best by LOO.

    The slope's coefficient is kept too. When the value is the truth, it should scatter about 0.
    """
    fits = {}
    for name, terms in CANDIDATES.items():
        event = f"Surv(followup, died) ~ arm + age + sex + {terms}"
        model = source.model(visits, subjects, event=event)
        fits[name] = model.fit(draws=500, tune=100, chains=1, seed=seed, progressbar=False)
    table = jm.compare(fits)
    scores = {
        "LOO": -2 * table["elpd_loo"],
        "WAIC": table["waic"],
        "marginal DIC": table["dic"],
        "conditional DIC": {name: fit.dic("conditional")["dic"] for name, fit in fits.items()},
        "SE of LOO's difference": 2 * table["diff_se"],
    }
    slope = fits["value + slope"].summary().loc[("event", "slope(sqrt_cd4)")]
    rows = {(score, name): scores[score][name] for score in scores for name in CANDIDATES}
    return rows | {("slope", column): slope[column] for column in ["mean", "sd", "ess_bulk"]}


def main(replicates: int = 40) -> None:
    """Run the study for each truth, and print how often each candidate won."""
    for truth, seed in SEEDS.items():
        source = jm.simulation.sapit_like(truth)
        study = jm.simulation.run_study(
            partial(source.draw, 642),
            {"criteria": partial(criteria, source)},
            replicates=replicates,
            seed=seed,
            path=jm.simulation.stored_path(f"choice_{truth}"),
        )
        rows = study.results[study.results["part"].str.fullmatch("LOO|WAIC|.*DIC")]
        winners = rows.loc[rows.groupby(["part", "replicate"])["estimate"].idxmin()]
        print(f"\nTruth: {truth}\n{study}\n{pd.crosstab(winners['part'], winners['term'])}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

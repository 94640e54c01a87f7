"""Keizer et al.'s simulation study (2019, arXiv:1912.06398, section 5), with default priors.

    python studies/keizer_study.py 100x30

writes ``keizer_100x30.csv.gz`` among the stored studies, for the chapter on recovering the truth,
and likewise for the other three settings. The same command resumes an interrupted run. Rows carry
the paper's names. Fits keep its two chains of 500 draws, so many warn of an R-hat above 1.01.
"""

import argparse
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

import jmlib as jm

SEEDS = {"100x30": 1, "100x60": 2, "500x30": 3, "750x30": 4}
"""The seed of each setting, subjects x visits."""
EFFECTS = {
    "b0": "Intercept",
    "b1": "year",
    "b2": "after(start)",
    "b3": "since(start)",
    "c": "log_variance",
}


def in_papers_terms(draws: pd.DataFrame) -> pd.DataFrame:
    """Turn each draw into the ten parameters and 15 covariance entries of the paper's tables."""
    table = {f"beta{k}": draws["sbp", term] for k, term in enumerate(list(EFFECTS.values())[:4])}
    table |= {
        "nu": draws["sbp variance", "after(start)"],
        "sigma0": np.exp(draws["sbp variance", "Intercept"] / 2),
        "gamma0": draws["event", "value(sbp)"],
        "gamma1": draws["event", "log_variance(sbp)"],
        "k": draws["baseline", "shape"],
        "log_rate": draws["baseline", "log_rate"],
    }
    for (i, a), (j, b) in combinations_with_replacement(EFFECTS.items(), 2):
        sds = draws["random effects", f"sd({a})"] * draws["random effects", f"sd({b})"]
        if i == j:
            table[f"var({i})"] = sds
        else:
            table[f"cov({i}, {j})"] = sds * draws["random effects", f"cor({a}, {b})"]
    return pd.DataFrame(table)


def joint(
    design: jm.Simulator, visits: pd.DataFrame, subjects: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """Return posterior means, SDs and 95% intervals, the fit's diagnostics and the data's size."""
    model = design.model(visits, subjects)
    fit = model.fit(draws=500, chains=2, cores=1, seed=seed, progressbar=False)
    draws = in_papers_terms(fit.draws())
    table = draws.agg(["mean", "std"]).T.set_axis(["estimate", "sd"], axis=1)
    table["lower"], table["upper"] = draws.quantile(0.025), draws.quantile(0.975)
    checks = {
        "r_hat": fit.summary()["r_hat"].max(),
        "divergences": fit.divergences,
        "events": subjects["cvd"].sum(),
        "treated": subjects["start"].count(),
    }
    return pd.concat([table, pd.DataFrame({"estimate": checks})]).map(lambda x: float(f"{x:.5g}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run Keizer et al.'s simulation study.")
    parser.add_argument("setting", choices=SEEDS, help="subjects x visits")
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=1, help="replicates to run at once")
    options = parser.parse_args()
    n_subjects, n_visits = map(int, options.setting.split("x"))
    simulator = jm.simulation.keizer_design(n_visits)
    study = jm.simulation.run_study(
        partial(simulator.draw, n_subjects),
        {"joint": partial(joint, simulator)},
        replicates=options.replicates,
        seed=SEEDS[options.setting],
        path=jm.simulation.stored_path(f"keizer_{options.setting}", ".csv.gz"),
        n_jobs=options.jobs,
    )
    print(study.counts())

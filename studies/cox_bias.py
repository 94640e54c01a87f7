"""Measure the bias of three estimators of the association over simulated trials (chapter 5).

    python studies/cox_bias.py [replicates]

Writes ``cox_bias.csv`` and ``cox_bias_noisy.csv`` among the stored studies. The first has trials
shaped like the ddI/ddC trial, and the second has noisier readings.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import jmlib as jm

OUTCOME = "Surv(followup, died)"
NOISE = {"cox_bias": 1.75, "cox_bias_noisy": 4}


def simulator(sigma: float) -> jm.Simulator:
    """Return the simulator of trials whose readings have this much noise."""
    return jm.Simulator(
        "y ~ year + (year | id)",
        f"{OUTCOME} ~ value(y)",
        parameters={
            ("y", "Intercept"): 7.2,
            ("y", "year"): -2.3,
            ("y", "sigma"): sigma,
            ("random effects", "sd(Intercept)"): 4.6,
            ("random effects", "sd(year)"): 2.1,
            ("random effects", "cor(Intercept, year)"): 0,
            ("event", "value(y)"): -0.29,
            ("baseline", "log_rate"): 0,
            ("baseline", "shape"): 1.2,
        },
        schedule=[0, 2 / 12, 0.5, 1, 1.5],
        event_share=0.4,
        id="id",
        time="year",
    )


def carried_forward(visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> Any:
    """Fit the time-varying Cox model."""
    rows = jm.classical.start_stop(
        OUTCOME, visits=visits, subjects=subjects, id="id", time="year", markers="y"
    )
    return jm.classical.cox("Surv(start, stop, event) ~ y", rows, id="id")


def two_stage(visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> Any:
    """Fit a mixed model, and give a Cox model each subject's line at the middle of each month."""
    mixed = smf.mixedlm("y ~ year", visits, groups="id", re_formula="~ year").fit(method="lbfgs")
    lines = pd.DataFrame(mixed.random_effects).T.set_axis(["level", "slope"], axis="columns")
    lines = (lines + mixed.fe_params.to_numpy()).rename_axis("id").reset_index()
    months = lines.merge(pd.DataFrame({"year": np.arange(24) / 12}), how="cross")
    months["y"] = months["level"] + months["slope"] * (months["year"] + 1 / 24)
    months = months.merge(subjects, on="id").query("year < followup")
    return carried_forward(months[["id", "year", "y"]], subjects, seed)


def joint(visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Fit the joint model, with a spline baseline: like the others, it is not told the shape."""
    model = jm.JointModel(
        "y ~ year + (year | id)", f"{OUTCOME} ~ value(y)",
        visits=visits, subjects=subjects, id="id", time="year",
    )  # fmt: skip
    fit = model.fit(cores=1, seed=seed, progressbar=False)
    return fit.summary().loc[[("event", "value(y)")]]


def main(replicates: int = 100) -> None:
    """Run the study at each level of noise, and print its summary."""
    for seed, (name, sigma) in enumerate(NOISE.items(), 1):
        source = simulator(sigma)
        study = jm.simulation.run_study(
            partial(source.draw, 300),
            {"time-varying Cox": carried_forward, "two-stage": two_stage, "joint model": joint},
            replicates=replicates,
            seed=seed,
            path=jm.simulation.stored_path(name),
        )
        alpha = source.parameters["event", "value(y)"]
        summary = study.summary({("event", "y"): alpha, ("event", "value(y)"): alpha})
        print(f"\nNoise of SD {sigma}\n{summary.T.round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

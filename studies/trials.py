"""Power and type I error in simulated trials: the joint model beside the log-rank test.

    python studies/trials.py

writes ``trials_<effect>_<patients>.csv`` among the stored studies, for the chapter on trials. A fit
that warns about its sampling is counted and kept.
"""

from functools import partial

import pandas as pd
import statsmodels.api as sm

import jmlib as jm

COMMON = {
    ("log_bili", "Intercept"): 0.5,
    ("log_bili", "year"): 0.2,
    ("log_bili", "sigma"): 0.35,
    ("random effects", "sd(Intercept)"): 1.0,
    ("random effects", "sd(year)"): 0.18,
    ("random effects", "cor(Intercept, year)"): 0.4,
    ("event", "value(log_bili)"): 1.2,
    ("baseline", "log_rate"): -3.8,
    ("baseline", "shape"): 1.0,
}
EFFECTS = {"none": (0.0, 0.0), "benefit": (-0.12, -0.25)}
"""The drug's effect on the marker's yearly rise, and directly on the log hazard."""
DESIGNS = [("none", 200, 200), ("benefit", 200, 120), ("benefit", 400, 120)]
"""The effect, the number of patients and the number of trials."""


def design(on_slope: float, direct: float) -> jm.Simulator:
    """Return a five-year trial with equal arms."""
    return jm.Simulator(
        "log_bili ~ year + year:drug + (year | id)",
        "Surv(followup, died) ~ drug + value(log_bili)",
        parameters=COMMON | {("log_bili", "year:drug"): on_slope, ("event", "drug"): direct},
        subjects=pd.DataFrame({"drug": [0, 1]}),
        schedule=[0, 0.5, 1, 2, 3, 4],
        end=5,
        dropout=0.03,
        id="id",
        time="year",
    )


def log_rank(visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> dict[str, float]:
    """Compare the arms' survival, ignoring the marker."""
    return {"p": sm.duration.survdiff(subjects["followup"], subjects["died"], subjects["drug"])[1]}


def adjusted_cox(visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> object:
    """Compare them given the reading at randomisation."""
    patients = subjects.merge(visits.query("year == 0"), on="id")
    return jm.classical.cox("Surv(followup, died) ~ drug + log_bili", patients, id="id")


def joint(
    simulator: jm.Simulator, visits: pd.DataFrame, subjects: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """Estimate the difference in four-year risk, and the drug's own coefficient."""
    model = simulator.model(visits, subjects)
    fit = model.fit(draws=750, cores=1, seed=seed, progressbar=False)
    overall = fit.contrast("drug", 1, 0, times=[4]).loc["risk_difference", 4]
    return pd.DataFrame({"overall": overall, "direct": fit.summary().loc["event", "drug"]}).T


if __name__ == "__main__":
    for number, (effect, patients, replicates) in enumerate(DESIGNS, start=1):
        simulator = design(*EFFECTS[effect])
        study = jm.simulation.run_study(
            partial(simulator.draw, patients),
            {
                "log-rank": log_rank,
                "adjusted Cox": adjusted_cox,
                "joint": partial(joint, simulator),
            },
            replicates=replicates,
            seed=number,
            path=jm.simulation.stored_path(f"trials_{effect}_{patients}"),
        )
        print(effect, patients, study.counts(), sep="\n")

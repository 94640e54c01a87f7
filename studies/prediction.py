"""Are predicted risks calibrated, and do their intervals cover? Simulated studies.

Each replicate fits the true model to 300 subjects, and predicts the three-year risk of those among
300 new subjects who are event-free at year 2. It records how often the 95% interval holds the risk
at the subject's true random effects and, for bands of predicted risk, the events that were expected
and seen. Nobody is censored before year 8. A fit that warns about its sampling is counted and
kept.

    python studies/prediction.py
"""

from functools import partial

import numpy as np
import pandas as pd

import jmlib as jm

LANDMARK, HORIZON, SIZE = 2, 3, 300
BANDS = [0, 0.1, 0.2, 0.4, 0.6, 1]
REPLICATES = {"standard": 80, "variance": 30}

LINE = {
    ("y", "Intercept"): 0.5,
    ("y", "year"): 0.2,
    ("random effects", "sd(Intercept)"): 1.0,
    ("random effects", "sd(year)"): 0.2,
    ("random effects", "cor(Intercept, year)"): 0.4,
    ("event", "value(y)"): 1.2,
    ("baseline", "log_rate"): -4.2,
    ("baseline", "shape"): 1.1,
}
VARIANCE = {
    ("y variance", "Intercept"): -1.5,
    ("random effects", "sd(log_variance)"): 0.8,
    ("random effects", "cor(Intercept, log_variance)"): 0.2,
    ("random effects", "cor(year, log_variance)"): 0.0,
    ("event", "log_variance(y)"): 0.6,
    ("baseline", "log_rate"): -3.3,
}


def design(name: str) -> jm.Simulator:
    """Return the standard model, or one whose hazard also depends on each subject's variance."""
    varies = name == "variance"
    return jm.Simulator(
        jm.Marker("y ~ year + (year | id)", variance="(1 | id)" if varies else None),
        "Surv(followup, died) ~ value(y)" + " + log_variance(y)" * varies,
        parameters=LINE | (VARIANCE if varies else {("y", "sigma"): 0.35}),
        schedule=[0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 7],
        end=8,
        id="id",
        time="year",
    )


def simulate(simulator: jm.Simulator, seed: int) -> tuple[pd.DataFrame, ...]:
    """Draw a study, and then new subjects with their random effects."""
    generator = np.random.default_rng(seed)
    return *simulator.draw(SIZE, generator), *simulator.draw(SIZE, generator, effects=True)


def true_risk(truth: pd.Series, subjects: pd.DataFrame) -> np.ndarray:
    """Integrate each subject's true hazard by the midpoint rule, without the library."""
    t = LANDMARK + HORIZON * (np.arange(500)[:, None] + 0.5) / 500
    b = {name: subjects[name].to_numpy() for name in subjects if name.startswith("b[")}
    marker = truth["y", "Intercept"] + b["b[Intercept]"] + (truth["y", "year"] + b["b[year]"]) * t
    linear = truth["baseline", "log_rate"] + truth["event", "value(y)"] * marker
    if "b[log_variance]" in b:
        log_variance = truth["y variance", "Intercept"] + b["b[log_variance]"]
        linear += truth["event", "log_variance(y)"] * log_variance
    shape = truth["baseline", "shape"]
    return -np.expm1(-HORIZON * np.mean(shape * t ** (shape - 1) * np.exp(linear), axis=0))


def score(
    simulator: jm.Simulator,
    visits: pd.DataFrame,
    subjects: pd.DataFrame,
    new_visits: pd.DataFrame,
    new: pd.DataFrame,
    seed: int,
) -> dict[tuple[str, str], float]:
    """Fit, predict and count."""
    fit = simulator.model(visits, subjects).fit(draws=1000, cores=1, seed=seed, progressbar=False)
    new = new[new["followup"] > LANDMARK].reset_index(drop=True)
    new_visits = new_visits[new_visits["id"].isin(new["id"])]
    predicted = fit.predict_survival(new_visits, new, landmark=LANDMARK, horizon=HORIZON)
    truth = 1 - true_risk(simulator.parameters, new)
    counts = pd.DataFrame(
        {
            "subjects": 1,
            "expected": 1 - predicted["mean"],
            "events": new["died"] * (new["followup"] <= LANDMARK + HORIZON),
            "covered": (predicted["lower"] <= truth) & (truth <= predicted["upper"]),
        }
    )
    totals = counts.groupby(pd.cut(counts["expected"], BANDS), observed=False).sum()
    return {
        (f"{band.left:g} to {band.right:g}", name): value
        for band, row in totals.iterrows()
        for name, value in row.items()
    }


def report(study: jm.simulation.Study) -> pd.DataFrame:
    """Pool the replicates, with Monte Carlo errors that treat each as one cluster."""
    counts = study.results.pivot(index=["part", "replicate"], columns="term", values="estimate")
    counts = pd.concat([counts, pd.concat({"all": counts.groupby("replicate").sum()})])
    counts["excess"] = counts["events"] - counts["expected"]
    totals = counts.groupby(level=0).sum()
    rates = totals.div(totals["subjects"], axis=0)
    residuals = counts - rates.mul(counts["subjects"], axis=0, level=0)
    errors = np.sqrt((residuals**2).groupby(level=0).sum()).div(totals["subjects"], axis=0)
    rates["subjects"] = totals["subjects"]
    return rates.join(errors[["covered", "excess"]].add_suffix(" mcse"))


if __name__ == "__main__":
    for name, replicates in REPLICATES.items():
        simulator = design(name)
        study = jm.simulation.run_study(
            partial(simulate, simulator),
            {"joint": partial(score, simulator)},
            replicates=replicates,
            seed=1,
            path=jm.simulation.stored_path(f"prediction_{name}"),
        )
        print(name, study.counts(), report(study).round(4).to_string(), sep="\n")

"""Does a spline's band cover a U-shaped association? The studies are simulated in plain NumPy.

    python -m studies.curves [REPLICATES]

writes ``curve_u.csv.gz`` among the stored studies, resumes if interrupted, and prints coverage.
"""

import sys

import numpy as np
import pandas as pd

import jmlib as jm

VALUES = [-1.5, -1.0, -0.5, 0.5, 1.0, 1.5]
SUBJECTS, END = 300, 4


def log_ratio(value: np.ndarray) -> np.ndarray:
    """Return the true log hazard ratio against a value of 0. It is no spline."""
    return 1.2 * (np.hypot(1, value - 0.2) - np.hypot(1, 0.2))


def simulate(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate levels that stay as they are, read with noise twice a year."""
    rng, times = np.random.default_rng(seed), np.arange(0, END, 0.5)
    level = rng.normal(size=SUBJECTS)
    death = rng.exponential(8 / np.exp(log_ratio(level)))
    who, visit = np.nonzero(times <= death[:, None])
    visits = pd.DataFrame({"id": who, "t": times[visit], "y": rng.normal(level[who], 0.4)})
    subjects = {"id": range(SUBJECTS), "exit": np.fmin(death, END), "died": death < END}
    return visits, pd.DataFrame(subjects)


def curve(visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Estimate the log hazard ratio at each of the values."""
    event = "Surv(exit, died) ~ ns(value(y), 3)"
    model = jm.JointModel(
        "y ~ t + (1 | id)", event, visits=visits, subjects=subjects, id="id", time="t"
    )
    fit = model.fit(draws=500, tune=80, chains=1, seed=seed, progressbar=False)
    table = fit.hazard_curve("value(y)", VALUES, reference=0).set_index("value")
    return np.log(table).rename(columns={"hazard_ratio": "estimate"})


def main(replicates: int = 200) -> None:
    """Run the study, and print its bias and coverage."""
    path = jm.simulation.stored_path("curve_u", ".csv.gz")
    study = jm.simulation.run_study(simulate, {"spline": curve}, replicates=replicates, path=path)
    truth = dict(zip(VALUES, log_ratio(np.array(VALUES)), strict=True))
    print(study.summary(truth)[["truth", "bias", "sd", "coverage", "failed"]])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

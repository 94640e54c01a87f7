"""Fit one large simulated study for each feature of real cohorts, and store it beside the truth.

    python studies/real_cohorts.py                  # every design
    python studies/real_cohorts.py "delayed entry"  # some of them; the other rows are kept

The results are in ``jmlib/simulation/stored/real_cohorts.csv``, which chapter 14 reads.
"""

import sys

import numpy as np
import pandas as pd

import jmlib as jm
from jmlib.simulation.performance import stored_path

SUBJECTS = 3000
TRIAL = {"schedule": [0, 0.5, 1, 2, 3, 4, 5, 6], "end": 6, "dropout": 0.03}
NAMES = {"id": "id", "time": "year"}
LINE = "y ~ year + (year | id)"

type Truth = dict[tuple[str, str], float]


def part(name: str, terms: dict[str, float]) -> Truth:
    """Key some values as ``summary()`` does."""
    return {(name, term): value for term, value in terms.items()}


def weibull(log_rate: float, shape: float, tag: str = "") -> Truth:
    """Return the parameters of one baseline hazard."""
    return part("baseline", {f"log_rate{tag}": log_rate, f"shape{tag}": shape})


Y = part("y", {"Intercept": 0.5, "year": 0.2, "sigma": 0.4})
EFFECTS = part("random effects", {"sd(Intercept)": 1, "sd(year)": 0.2, "cor(Intercept, year)": 0.4})


def competing_risks() -> jm.Simulator:
    """Simulate two causes, on which the marker and the treatment act differently."""
    return jm.Simulator(
        LINE,
        {
            "death": "Surv(followup, status == 'death') ~ treated + value(y)",
            "transplant": "Surv(followup, status == 'transplant') ~ treated + slope(y)",
        },
        parameters=Y
        | EFFECTS
        | part("death", {"treated": -0.5, "value(y)": 1})
        | part("transplant", {"treated": 0.3, "slope(y)": 3})
        | weibull(-3.8, 1.1, "[death]")
        | weibull(-4.6, 1.5, "[transplant]"),
        subjects=pd.DataFrame({"treated": [0, 1]}),
        **TRIAL | NAMES,
    )


def two_markers() -> jm.Simulator:
    """Simulate two markers that are correlated, and have opposite effects on the hazard."""
    effects = ["y: Intercept", "y: year", "z: Intercept", "z: year"]
    pairs = [f"cor({a}, {b})" for k, a in enumerate(effects) for b in effects[k + 1 :]]
    return jm.Simulator(
        [LINE, "z ~ year + (year | id)"],
        "Surv(followup, died) ~ value(y) + value(z)",
        parameters=Y
        | part("z", {"Intercept": 3.5, "year": -0.1, "sigma": 0.3})
        | part(
            "random effects",
            {f"sd({e})": sd for e, sd in zip(effects, [1, 0.2, 0.4, 0.1], strict=True)},
        )
        | part("random effects", dict(zip(pairs, [0.4, -0.5, -0.3, -0.3, -0.6, 0.2], strict=True)))
        | part("event", {"value(y)": 0.8, "value(z)": -1.2})
        | weibull(-0.2, 1.2),
        **TRIAL | NAMES,
    )


def delayed_entry() -> jm.Simulator:
    """Simulate grip strength on the age scale, in people recruited from 65 to 90."""
    years = "I(age - 60)"
    return jm.Simulator(
        f"grip ~ {years} + ({years} | id)",
        "Surv(entry, exit, died) ~ value(grip)",
        parameters=part("grip", {"Intercept": 34, years: -0.4, "sigma": 3})
        | part(
            "random effects",
            {"sd(Intercept)": 6, f"sd({years})": 0.25, f"cor(Intercept, {years})": -0.2},
        )
        | part("event", {"value(grip)": -0.12})
        | weibull(-1, 1.6),
        entry=lambda rng, n: rng.uniform(65, 90, n),
        origin=60,
        schedule=[0, 2, 4, 6, 8],
        end=8,
        id="id",
        time="age",
    )


def strata() -> jm.Simulator:
    """Simulate three sites, whose baseline hazards fall, stay level and rise."""
    return jm.Simulator(
        LINE,
        "Surv(followup, died) ~ value(y)",
        parameters=Y
        | EFFECTS
        | part("event", {"value(y)": 1})
        | weibull(-2.5, 0.7, "[A]")
        | weibull(-3.8, 1, "[B]")
        | weibull(-5, 2, "[C]"),
        strata="site",
        subjects=pd.DataFrame({"site": ["A", "B", "C"]}),
        **TRIAL | NAMES,
    )


def changing_covariate() -> jm.Simulator:
    """Simulate an exposure that switches, and acts on the mean, the variance and the hazard."""

    def exposure(rng: np.random.Generator, n: int) -> pd.DataFrame:
        years = np.c_[np.zeros(n), np.sort(rng.uniform(0, 8, (n, 2)))]
        exposed = (rng.integers(2, size=(n, 1)) + np.arange(3)) % 2
        ids = np.repeat(np.arange(1, n + 1), 3)
        return pd.DataFrame({"id": ids, "year": years.ravel(), "exposed": exposed.ravel()})

    return jm.Simulator(
        jm.Marker("y ~ year + exposed + (year | id)", variance="exposed"),
        "Surv(followup, died) ~ exposed + value(y)",
        parameters=part("y", {"Intercept": 0.5, "year": 0.2, "exposed": 0.4})
        | part("y variance", {"Intercept": -2, "exposed": 0.6})
        | EFFECTS
        | part("event", {"exposed": 0.5, "value(y)": 1})
        | weibull(-4.5, 1.2),
        covariates=exposure,
        **TRIAL | NAMES,
    )


DESIGNS = {
    "competing risks": (competing_risks, {}),
    "two markers": (two_markers, {}),
    "delayed entry": (delayed_entry, {}),
    "entry ignored": (delayed_entry, {"event": "Surv(exit, died) ~ value(grip)"}),
    "strata": (strata, {}),
    "changing covariate": (changing_covariate, {}),
}


def run(design: str) -> pd.DataFrame:
    """Simulate one study, fit it, and set the estimates beside the truth."""
    make, changes = DESIGNS[design]
    simulator = make()
    model = simulator.model(*simulator.draw(SUBJECTS, seed=1), **changes)
    fit = model.fit(draws=750, cores=1, seed=1, progressbar=False)
    table = fit.summary().drop(columns="ess_tail")
    table.insert(0, "truth", simulator.parameters)
    events = np.sum(model._observed.follow_up.cause >= 0)
    return table.assign(subjects=SUBJECTS, events=events, divergences=fit.divergences)


def main(designs: list[str]) -> None:
    """Run each design, and replace its stored rows."""
    path = stored_path("real_cohorts")
    for design in designs:
        table = pd.concat({design: run(design)}, names=["design"])
        print(table.round(3).to_string(), flush=True)
        if path.exists():
            kept = pd.read_csv(path, index_col=[0, 1, 2])
            table = pd.concat([kept[kept.index.get_level_values("design") != design], table])
        table.to_csv(path, float_format="%.5g")


if __name__ == "__main__":
    main(sys.argv[1:] or list(DESIGNS))

"""Markers of PBC that are not normal, beside long runs of JMbayes2 with the same priors.

    python -m studies.agreement.families

r_families.json holds the R calls, their priors, and each parameter's mean, SD and effective sample
size. JMbayes2 fixes a Student marker's degrees of freedom, here at 4.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from bambi import Prior

import jmlib as jm

RESULTS = json.loads(Path(__file__).with_name("r_families.json").read_text())
MARKERS = {
    "bernoulli": ("hepatomegaly == 'yes'", "bernoulli"),
    "poisson": ("platelets", "poisson"),
    "student": ("log(bili)", "t"),
}


def side_by_side(name: str, **options: Any) -> pd.DataFrame:
    """Fit one of the models. The ``gap`` is in JMbayes2's posterior SDs."""
    (response, family), (visits, subjects) = MARKERS[name], jm.datasets.load_pbc()
    given, theirs = (
        {tuple(k.replace("marker/", "y/").split("/")): v for k, v in RESULTS[name][part].items()}
        for part in ("priors", "estimates")
    )
    priors = {
        key: Prior(prior["dist"], **{k: v for k, v in prior.items() if k != "dist"})
        for key, prior in given.items()
    }
    if family == "t":
        priors["y", "nu"] = Prior("Uniform", lower=3.99, upper=4.01)
    fit = jm.JointModel(
        jm.Marker(f"{response} ~ year + (year | id)", name="y", family=family),
        "Surv(followup, died) ~ age + value(y)",
        visits=visits,
        subjects=subjects,
        id="id",
        time="year",
        priors=priors,
    ).fit(seed=1, cores=1, **options)
    table = pd.DataFrame(theirs, index=["estimate", "se", "ess"]).T
    table[["mean", "sd"]] = fit.summary().loc[table.index, ["mean", "sd"]]
    gap = (table["mean"] - table["estimate"]) / table["se"]
    return table.assign(gap=gap, sd_ratio=table["sd"] / table["se"])


if __name__ == "__main__":
    print(pd.concat({name: side_by_side(name) for name in MARKERS}).round(3).to_string())

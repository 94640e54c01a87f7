"""Small models that mix all features, on part of the PBC data with some simulated columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from bambi import Prior

import jmlib as jm


class Case(NamedTuple):
    arguments: dict
    visits: pd.DataFrame
    subjects: pd.DataFrame
    covariates: pd.DataFrame | None
    landmark: float

    def model(self, **changes):
        tables = {"visits": self.visits, "subjects": self.subjects, "covariates": self.covariates}
        return jm.JointModel(**tables | self.arguments | changes, id="id", time="t")

    def predict(self, method, patients=slice(6), **options):
        """Predict for some of those who were at risk at the landmark, without their outcomes."""
        at_risk = self.subjects[self.subjects["exit"] > self.landmark + 1].iloc[patients]
        visits, covariates = (
            None if table is None else table[table["id"].isin(at_risk["id"])]
            for table in (self.visits, self.covariates)
        )
        subjects = at_risk.drop(columns=["exit", "died", "status"])
        when = {"landmark": self.landmark, "horizon": [0, 1, 3]}
        return method(visits, subjects, covariates=covariates, **when, **options)

    def known_at_landmark(self):
        start = self.subjects["start"]
        return self._replace(
            visits=self.visits[self.visits["t"] <= self.landmark],
            subjects=self.subjects.assign(start=start.where(start <= self.landmark)),
            covariates=self.covariates[self.covariates["t"] <= self.landmark],
        )

    def with_other(self, column):
        """Give every row the next row's value of a column."""
        tables = {name: getattr(self, name) for name in ("visits", "subjects", "covariates")}
        name = next(name for name, table in tables.items() if column in table)
        shifted = np.roll(tables[name][column], 1)
        return self._replace(**{name: tables[name].assign(**{column: shifted})})


def case(marker, event, *, delayed=False, text_ids=False, **arguments):
    """With `delayed`, time is on a scale on which patients enter between 40 and 43."""
    rng = np.random.default_rng(1)
    visits, subjects = jm.datasets.load_pbc()
    subjects = subjects[(subjects["id"] % 4 == 0) | (subjects["status"] == "transplant")]
    subjects = subjects.sample(frac=1, random_state=1)
    n = len(subjects)
    entry = rng.uniform(40, 43, n) if delayed else np.zeros(n)
    start = rng.exponential(4, n)
    subjects = subjects.assign(
        entry=entry,
        exit=entry + subjects["followup"],
        start=entry + np.where(start < subjects["followup"], start, np.nan),
        site=rng.choice(["north", "south"], n),
        centre=[f"centre {id % 7}" for id in subjects["id"]],
    )
    visits = visits.merge(subjects[["id", "entry"]]).eval("t = entry + year")
    visits["limit"] = np.resize([0.6, 0.7, 0.8], len(visits))
    visits["edema"] = visits["edema"].cat.as_ordered()
    first = pd.DataFrame({"id": subjects["id"], "t": entry, "exposed": rng.integers(2, size=n)})
    switch = first.assign(t=entry + rng.uniform(0, 8, n), exposed=1 - first["exposed"])
    tables = [visits.drop(columns="entry"), subjects, pd.concat([first, switch])]
    if text_ids:
        tables = [table.assign(id=table["id"].map("P-{}".format)) for table in tables]
    return Case({"marker": marker, "event": event} | arguments, *tables, 44 if delayed else 3)


LINE = "log(bili) ~ t + (t | id)"
DEATH = "Surv(exit, died) ~ drug"
TRANSPLANT = "Surv(entry, exit, status == 'transplant')"
MODELS = {
    "standard": case(LINE, f"{DEATH} + age + value(bili)"),
    "separate": case(LINE, DEATH, baseline="weibull", text_ids=True),
    "curves and interactions": case(
        "log(bili) ~ ns(t, 2) * drug + (ns(t, 2) | id)",
        f"{DEATH} + value(bili) * scale(age) + slope(bili)",
        baseline="piecewise",
        priors={
            ("event", "slope(bili)"): Prior("StudentT", nu=4, sigma=2),
            ("random effects", "cor"): Prior("LKJ", eta=2),
        },
    ),
    "areas in strata": case(
        "log(bili) ~ t + exposed + (t | id)",
        f"{DEATH} + weighted_area(bili) + area(bili, window=2):exposed",
        baseline="weibull",
        strata="site",
    ),
    "variability and treatment": case(
        jm.Marker(
            "log(bili) ~ t + after(start) + since(start) + (t | id)",
            variance="after(start) + (1 | id)",
        ),
        f"{DEATH} + value(bili) + log_variance(bili)",
        baseline=jm.Piecewise(knots=[3, 6]),
    ),
    "curved associations": case(
        LINE,
        "Surv(entry, exit, died) ~ drug + ns(value(bili), 2) + abs(slope(bili)):exposed",
        baseline="weibull",
        delayed=True,
    ),
    "held between visits": case(
        "log(bili) ~ t + (1 | id)", f"{DEATH} + value(bili)", integration="visits"
    ),
    "two markers and two causes": case(
        [LINE, "log(cholesterol) ~ t + (1 | id)"],
        {
            "death": "Surv(exit, died) ~ drug + value(bili, lag=1) + value(cholesterol)",
            "transplant": "Surv(exit, status == 'transplant') ~ age + effects(bili)",
        },
        baseline={"death": jm.Spline(intervals=3), "transplant": "weibull"},
    ),
    "delayed entry": case(LINE, "Surv(entry, exit, died) ~ drug + average(bili)", delayed=True),
    "independent effects": case(
        [jm.Marker("log(bili) ~ t + (t || id)", variance="(1 | id)"), "albumin ~ t + (t | id)"],
        f"{DEATH} + value(bili) + value(albumin)",
        baseline="weibull",
        correlated=False,
    ),
    "centres and a step": case(
        f"{LINE} + (1 | centre)",
        f"{DEATH} + value(bili) + (1 | centre)",
        baseline=jm.Spline(intervals=3, steps=[4]),
    ),
    "grades and yes or no": case(
        [
            jm.Marker("edema ~ t + (1 | id) + (1 | centre)", family="cumulative"),
            jm.Marker("hepatomegaly == 'yes' ~ t + (1 | id)", family="bernoulli"),
            jm.Marker("bili ~ t + (1 | id)", family="gamma"),
        ],
        f"{DEATH} + value(edema) + value(hepatomegaly) + value(bili)",
        baseline="weibull",
    ),
    "limits, counts and serial correlation": case(
        [
            jm.Marker("censored(log(bili), left=log(limit)) ~ t + (1 | id)", family="t"),
            jm.Marker("platelets ~ offset(log(limit)) + (1 | id)", family="negativebinomial"),
            jm.Marker("albumin ~ t + (1 | id)", serial="exponential"),
        ],
        f"{DEATH} + value(bili) + value(platelets) + value(albumin)",
        baseline="weibull",
    ),
    "everything": case(
        [
            jm.Marker("log(bili) ~ t + after(start) + (1 | id)", variance="exposed + (1 | id)"),
            "albumin ~ t + exposed + (1 | id)",
        ],
        {
            "death": "Surv(entry, exit, status == 'dead') ~ drug + value(bili) + value(albumin)",
            "transplant": f"{TRANSPLANT} ~ exposed + log_variance(bili)",
        },
        baseline="weibull",
        strata="site",
        delayed=True,
        text_ids=True,
    ),
}

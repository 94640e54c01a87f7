"""Small models whose readings are not independent and normal, each with its oracle."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

import jmlib as jm
from tests.model.cases import Case, Markers
from tests.oracle_readings import Reading, ReadingsOracle


@dataclass
class FamilyCase(Case):
    """`readings` tells the oracle how each marker is read. `extreme` replaces a reading or two."""

    readings: dict = field(default_factory=dict)
    extreme: dict = field(default_factory=dict)

    @cached_property
    def data(self):
        data, rng = Case.data.func(self), np.random.default_rng(2)
        visits = data["visits"]
        tied = visits[visits["id"] == 1][-2:].assign(y=[0.3, 2.4])
        visits = pd.concat([visits, tied], ignore_index=True)
        y, n = visits["y"], len(visits)
        visits["n"], visits["weeks"] = np.resize([4, 1, 9, 0, 30], n), rng.uniform(0.5, 3, n)
        visits["limit"] = np.resize([0.5, 1.2, np.nan], n)
        visits["side"] = np.select([y <= 0.6, y >= 2], ["left", "right"], "none")
        visits = visits.assign(
            yes=1.0 * (y > 1.2),
            k=1.0 * rng.binomial(visits["n"], special.expit(y - 1)),
            count=1.0 * rng.poisson(np.exp(y) * visits["weeks"]),
            grade=1.0 + np.searchsorted([0.5, 1.2, 2], y),
            amount=np.exp(y),
            share=special.expit(y),
            clipped=y.clip(0.6, 2),
        )
        for name, values in self.extreme.items():
            visits.loc[[1, 9][: len(values)], name] = values
        return data | {"visits": visits}

    def oracle_at(self, parameters, **more):
        return ReadingsOracle(parameters, self.readings, **self.data | more, knots=self.knots)


def one(name, response, reading, own, *, slopes=False, terms="", extreme=(), **options):
    """A line in time, with parameters of its `own`, whose value enters the hazard."""
    formula = f"{response} ~ year{terms} + ({'year' if slopes else 1} | id)"
    line = {"year": 0.1} | ({} if reading.family == "cumulative" else {"Intercept": 0.7})
    marker = jm.Marker(formula, name=name, **{"family": reading.family} | options)
    sds = {"Intercept": 0.8} | ({"year": 0.12} if slopes else {})
    markers = Markers([marker], {name: line | own}, sds)
    hazard = {"age": 0.3, f"value({name})": 0.8}
    return FamilyCase(markers, hazard, readings={name: reading}, extreme={name: extreme})


def unsteady(case, variance="year + (year | id)"):
    """Give the marker y a variance model, with or without a random slope."""
    markers, sds = case.markers, {"log_variance": 0.5, "log_variance:year": 0.08}
    parts = {"y": {k: v for k, v in markers.parts["y"].items() if k != "sigma"}}
    parts["y variance"] = {"Intercept": -1.4, "year": 0.05}
    sds = markers.sds | dict(list(sds.items())[: 1 + ("(year" in variance)])
    markers = Markers([replace(markers.formulas[0], variance=variance)], parts, sds)
    return replace(case, markers=markers, hazard=case.hazard | {"log_variance(y)": 0.5})


def mixture(*cases, **options):
    formulas, parts, sds, hazard, readings = [], {}, {}, {}, {}
    for case in cases:
        formulas, name = formulas + case.markers.formulas, case.markers.formulas[0].name
        sds |= {f"{name}: {effect}": sd for effect, sd in case.markers.sds.items()}
        parts, readings = parts | case.markers.parts, readings | case.readings
        hazard[f"value({name})"] = 0.4
    return FamilyCase(Markers(formulas, parts, sds), hazard, readings=readings, **options)


def on_ages(case):
    """Start time at 65. The effects are still reported at time 0."""
    names = list(case.markers.sds)
    parts = {
        part: terms | {"Intercept": terms["Intercept"] - 65 * terms["year"]}
        for part, terms in case.markers.parts.items()
    }
    move = np.identity(3)
    move[1, 2] = -65
    root = move * list(case.markers.sds.values())
    sds = np.linalg.norm(root, axis=1)
    markers = Markers(case.markers.formulas, parts, dict(zip(names, sds, strict=True)))
    case = replace(case, markers=markers, delayed=True, shift=65)
    for i, j in [(0, 1), (0, 2), (1, 2)]:
        correlation = root[i] @ root[j] / sds[i] / sds[j]
        case.parameters["random effects", f"cor({names[i]}, {names[j]})"] = correlation
    return case


SIGMA, NU = {"sigma": 0.5}, {"sigma": 0.5, "nu": 3.5}
SERIAL = {"sigma": 0.3, "serial_sd": 0.5, "serial_range": 1.7}
THRESHOLDS = {"threshold[0]": -1.0, "threshold[1]": 0.6, "threshold[2]": 0.9}
_EXPOSURE, _OFFSET = " + offset(log(weeks))", "log(weeks)"
_LIMITS = {"low": "0.6", "high": "2"}

_YES = one("yes", "yes", Reading("binomial"), {}, family="bernoulli")
_GRADE = one("grade", "grade", Reading("cumulative"), THRESHOLDS)
_COUNT = one("count", "count", Reading("poisson", offset=_OFFSET), {}, terms=_EXPOSURE)
_SERIAL = one("y", "y", Reading(), SERIAL, serial="exponential")
_CENSORED = one("y", "censored(y, left=0.6, right=2)", Reading(**_LIMITS), SIGMA, extreme=[-50])
_SLOPES = unsteady(one("y", "y", Reading(), SIGMA))

FAMILY_CASES = {
    "bernoulli": one("yes", "yes == 1", Reading("binomial"), {}, slopes=True, family="bernoulli"),
    **{
        link: one("k", "p(k, n)", Reading("binomial", link, "n"), {}, link=link)
        for link in ("logit", "probit", "cloglog")
    },
    "cloglog with an offset": one(
        "yes",
        "yes",
        Reading("binomial", "cloglog", offset=_OFFSET),
        {},
        terms=_EXPOSURE,
        family="bernoulli",
        link="cloglog",
    ),
    "poisson": replace(_COUNT, extreme={"count": [0, 5000]}),
    "negative binomial": one(
        "count",
        "count",
        Reading("negativebinomial", offset=_OFFSET),
        {"alpha": 2.5},
        terms=_EXPOSURE,
        extreme=[0, 5000],
    ),
    "ordinal": one("grade", "grade", Reading("cumulative"), THRESHOLDS, slopes=True),
    "gamma": one("amount", "amount", Reading("gamma"), {"alpha": 4}, extreme=[1e-12, 1e3]),
    "beta": one("share", "share", Reading("beta"), {"kappa": 9}, extreme=[1e-12, 1 - 1e-9]),
    "student": one("y", "y", Reading("t"), NU, slopes=True, extreme=[-999, 1e4]),
    "normal with an offset": one("y", "y", Reading(offset=_OFFSET), SIGMA, terms=_EXPOSURE),
    "censored": _CENSORED,
    "censored student": one("y", "censored(y, left=0.6, right=2)", Reading("t", **_LIMITS), NU),
    **{
        f"{family} censored by status": one(
            "clipped", "censored(clipped, side)", Reading(family, **_LIMITS), own
        )
        for family, own in [("gaussian", SIGMA), ("t", NU)]
    },
    "limits in a column": one("y", "censored(y, left=limit)", Reading(low="limit"), SIGMA),
    "censored, with own variances": unsteady(_CENSORED, "year + (1 | id)"),
    "student, with own variances": unsteady(one("y", "y", Reading("t"), NU), "year + (1 | id)"),
    "serial": one("y", "y", Reading(), SERIAL, slopes=True, serial="exponential"),
    "serial, with own variances": unsteady(_SERIAL, "year + (1 | id)"),
    "variance slopes": _SLOPES,
    "variance slopes on ages": on_ages(_SLOPES),
    "mixture": mixture(_YES, _SERIAL, _COUNT),
    "mixture with entry": mixture(_GRADE, _CENSORED, delayed=True, level=-2.5),
    "grades": _GRADE,
    "ordinal in centres": replace(
        one("grade", "grade", Reading("cumulative"), THRESHOLDS, terms=" + (1 | centre)"),
        centres={"grade": 0.5, "event": 0.6},
    ),
}

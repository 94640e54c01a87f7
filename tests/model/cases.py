"""Small models of every structure, each with parameters and its oracle. The data are made up."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

import jmlib as jm
from tests.oracle import Oracle

HANDFUL = range(8)
CENTRES = {"east": 1.2, "north": -0.7, "west": 0.3, "south": -1.5}
"""Each centre's effect, in SDs."""


def tables():
    """Return visits, subjects and covariates. The first eight subjects are the awkward ones.

    0 is never treated, 1 is treated from a visit on, 2 from before entry, 3 stops, 4 has no
    visits, 5 has one, 6 has the longest follow-up and 7 the shortest.
    """
    rng, n = np.random.default_rng(1), 20
    followup = np.r_[7.3, 6.1, 5.2, 9.4, 4.4, 3.0, 10.0, 0.2, rng.uniform(1, 9.8, n - 8)]
    subjects = pd.DataFrame({"id": range(n), "followup": followup, "age": rng.normal(size=n)})
    subjects["status"] = np.resize(["event", "event", "other", "event", "event", "event", "no"], n)
    subjects["arm"] = np.resize(["a", "b", "b", "a"], n)
    subjects["start"] = np.resize([np.nan, 2.0, -1.5, 1.7, 2.5, 1.2, 0.0], n)
    subjects["stop"] = np.resize([np.nan, np.nan, np.nan, 5.3, np.nan, 2.0, 6.0], n)
    subjects["late"] = followup * np.resize([0.9, 0.3, 0.0, 0.8, 0.95, 0.5, 0.7], n)
    subjects["centre"] = np.resize([*CENTRES, "north"], n)
    visits, changes = [], []
    for i in range(n):
        times = np.r_[0, 1, 2, np.sort(rng.uniform(2, 10, 6))]
        level, rise = rng.normal(0, [0.8, 0.12])
        for t in times[times < followup[i]][: {4: 0, 5: 1}.get(i)]:
            y = 1 + level + (0.1 + rise) * t + rng.normal(0, 0.5)
            visits.append((i, t, y, rng.normal(3 - level / 2, 0.4) if t != 1 else np.nan))
        for k, t in enumerate([0, 2, rng.uniform(2.5, 9)][: 1 + i % 3]):
            changes += [(i, t, float((i + k) % 2))] * bool(t < followup[i])
    visits = pd.DataFrame(visits, columns=["id", "year", "y", "x"])
    return visits, subjects, pd.DataFrame(changes, columns=["id", "year", "smokes"])


@dataclass
class Markers:
    """Formulas, the coefficients of each part, and the SD of each random effect.

    `blocks` lists the sets of effects that are correlated. By default they all are.
    """

    formulas: list
    parts: dict
    sds: dict
    blocks: list | None = None

    @property
    def parameters(self):
        values = {(part, k): v for part, terms in self.parts.items() for k, v in terms.items()}
        values |= {("random effects", f"sd({name})"): sd for name, sd in self.sds.items()}
        correlations = [0.3, -0.2, 0.15, 0.25, -0.1, 0.2, -0.3, 0.1, 0.05, -0.15]
        blocks = [self.sds] if self.blocks is None else self.blocks
        pairs = [pair for block in blocks for pair in combinations(block, 2)]
        for (a, b), value in zip(pairs, correlations, strict=False):
            values["random effects", f"cor({a}, {b})"] = value
        return values


_LINE, _SIGMA = {"Intercept": 1.0, "year": 0.1}, {"sigma": 0.5}
_SDS, _NS = {"Intercept": 0.8, "year": 0.12}, ["ns(year, 2)[0]", "ns(year, 2)[1]"]
LEVEL = Markers(["y ~ year + (1 | id)"], {"y": _LINE | _SIGMA}, {"Intercept": 0.8})
LINE = Markers(["y ~ year + (year | id)"], {"y": _LINE | _SIGMA}, _SDS)
CURVE = Markers(
    ["y ~ ns(year, 2) + age + (ns(year, 2) | id)"],
    {"y": {"Intercept": 1.0, _NS[0]: 1.8, _NS[1]: -0.4, "age": 0.2} | _SIGMA},
    {"Intercept": 0.8, _NS[0]: 1.1, _NS[1]: 0.9},
)
WAVE = Markers(
    ["y ~ bs(year, 5) + (year | id)"],
    {"y": {f"bs(year, 5)[{k}]": (-1) ** k * 0.7 for k in range(5)} | {"Intercept": 1} | _SIGMA},
    _SDS,
)
SMOKING = Markers(
    [jm.Marker("y ~ year * smokes + (year | id)", variance="smokes + age + year + (1 | id)")],
    {
        "y": _LINE | {"smokes": 0.6, "year:smokes": -0.08},
        "y variance": {"Intercept": -1.4, "smokes": 0.5, "age": 0.2, "year": -0.05},
    },
    _SDS | {"log_variance": 0.6},
)
PAIR = Markers(
    ["y ~ year + (year | id)", "x ~ year + (year | id)"],
    {"y": _LINE | _SIGMA, "x": {"Intercept": 3.0, "year": -0.03, "sigma": 0.4}},
    {"y: Intercept": 0.8, "y: year": 0.12, "x: Intercept": 0.4, "x: year": 0.05},
)
UNSTEADY_PAIR = Markers(
    [jm.Marker(f"{name} ~ year + (1 | id)", variance="(1 | id)") for name in "yx"],
    {"y": _LINE, "y variance": {"Intercept": -1.2}}
    | {"x": {"Intercept": 3.0, "year": -0.03}, "x variance": {"Intercept": -1.8}},
    {"y: Intercept": 0.8, "y: log_variance": 0.6, "x: Intercept": 0.4, "x: log_variance": 0.4},
)
INDEPENDENT = Markers(["y ~ year + (year || id)"], LINE.parts, _SDS, [])
INDEPENDENT_VARIANCE = Markers(
    [jm.Marker("y ~ year + (year || id)", variance="(1 | id)")],
    {"y": _LINE, "y variance": {"Intercept": -1.4}},
    _SDS | {"log_variance": 0.6},
    [],
)
_OF_Y, _OF_X = ([f"{name}: {effect}" for effect in _SDS] for name in "yx")
SEPARATE_PAIR = replace(PAIR, blocks=[_OF_Y, _OF_X])
HALF_INDEPENDENT_PAIR = replace(
    PAIR, formulas=[*INDEPENDENT.formulas, PAIR.formulas[1]], blocks=[_OF_X]
)
BY_CENTRE = replace(LINE, formulas=["y ~ year + (year | id) + (1 | centre)"])


def keizer(when="start"):
    after, since = f"after({when})", f"since({when})"
    terms = f"year + {after} + {since}"
    return Markers(
        [jm.Marker(f"y ~ {terms} + ({terms} | id)", variance=f"{after} + (1 | id)")],
        {"y": _LINE | {after: -0.5, since: -0.07}, "y variance": {"Intercept": -1.4, after: 0.55}},
        _SDS | {after: 0.5, since: 0.08, "log_variance": 0.6},
    )


@dataclass
class Case:
    """A model. `hazard` holds the event's coefficients, and `other` those of a second cause.

    `centres` has the SD among centres of each marker or cause in which they differ.
    """

    markers: Markers
    hazard: dict
    other: dict | None = None
    baseline: str = "weibull"
    shape: float = 1.3
    level: float = -3.5
    delayed: bool = False
    shift: float = 0
    formula: str | None = None
    options: dict = field(default_factory=dict)
    centres: dict = field(default_factory=dict)
    steps: tuple = ()

    @property
    def causes(self):
        return {"event": self.hazard} | ({"other": self.other} if self.other else {})

    @cached_property
    def data(self):
        visits, subjects, covariates = tables()
        if self.delayed:
            subjects["entry"] = subjects["late"] + self.shift
            visits = visits[visits["year"] >= visits["id"].map(subjects["late"])]
        subjects[["followup", "start", "stop"]] += self.shift
        visits["year"] += self.shift
        covariates["year"] += self.shift
        data = {"visits": visits, "subjects": subjects}
        return data | ({"covariates": covariates} if self.markers is SMOKING else {})

    @property
    def knots(self):
        given = {"weibull": [], "piecewise": [3.0, 4.5, 7.0], "spline": np.arange(1, 8) * 10 / 8}
        return [self.shift + knot for knot in given[self.baseline]]

    @cached_property
    def parameters(self):
        values = self.markers.parameters
        strata = [["a"], ["b"]] if "strata" in self.options else [[]]
        tags = [[cause] * bool(self.other) + s for cause in self.causes for s in strata]
        for cause, terms in self.causes.items():
            values |= {(cause, term): value for term, value in terms.items()}
        for j, (owner, sd) in enumerate(self.centres.items()):
            values["random effects", f"sd({owner} by centre)"] = sd
            effects = sd * np.roll(list(CENTRES.values()), j)
            values |= {(f"{owner} by centre", k): v for k, v in zip(CENTRES, effects, strict=True)}
        for j, tag in enumerate(tags):
            level, shape = self.level - 0.3 * j, self.shape + 0.2 * j
            terms = {
                "weibull": {("log_rate",): level - 2 * (shape - 1), ("shape",): shape},
                "piecewise": {("log_rate", k): level + np.sin(k + j) for k in range(4)},
                "spline": {("log_rate",): level, ("trend",): 0.05, ("smoothing",): 0.3}
                | {("spline", k): 0.6 * np.sin(1.5 * k + j) for k in range(11)}
                | {("step", k): (-1) ** k * (2 - j) for k in range(len(self.steps))},
            }[self.baseline]
            for (name, *number), value in terms.items():
                index = ", ".join(map(str, number + tag))
                values["baseline", f"{name}[{index}]" if index else name] = value
        return values

    def build(self, **changes):
        times, event = "entry, followup" if self.delayed else "followup", {}
        for cause, terms in self.causes.items():
            plain = [t.replace("[b]", "") for t in terms if not t.startswith("scale(")]
            event[cause] = f'Surv({times}, status == "{cause}") ~ {self.formula or "+".join(plain)}'
            event[cause] += " + (1 | centre)" * (cause in self.centres)
        baseline = jm.Piecewise(self.knots) if self.baseline == "piecewise" else self.baseline
        baseline = jm.Spline(steps=self.steps) if self.steps else baseline
        arguments = self.data | self.options | {"marker": self.markers.formulas, "event": event}
        return jm.JointModel(**arguments | {"baseline": baseline} | changes, id="id", time="year")

    @cached_property
    def model(self):
        return self.build()

    def oracle_at(self, parameters, **more):
        options = {name: value for name, value in self.options.items() if name != "correlated"}
        return Oracle(parameters, **self.data | options | more, knots=self.knots, steps=self.steps)

    @cached_property
    def oracle(self):
        return self.oracle_at(self.parameters)


def _estimated(scale):
    return {"weighted_area(y)": 0.8, "scale(weighted_area(y))": scale}


VALUE = {"arm[b]": -0.4, "age": 0.3, "value(y)": 0.8}
VARIABLE = {"value(y)": 0.8, "log_variance(y)": 0.5}
_TERMS = {
    "value(y)": 0.8, "value(y, lag=1.5)": 0.8, "slope(y)": 2.5, "area(y)": 0.12,
    "area(y, window=2)": 0.4, "average(y)": 0.8, "average(y, window=2.5)": 0.8,
    "weighted_area(y, scale=0.02)": 0.8, "weighted_area(y, scale=1)": 0.8,
    "weighted_area(y, scale=30)": 1.2,
}  # fmt: skip
_ACROSS_JUMPS = {
    "value(y, lag=0.7)": 0.4, "slope(y)": 1.5, "average(y, window=2)": 0.3,
    "weighted_area(y, scale=0.3)": 0.3,
}  # fmt: skip
_VISITS, _STRATA = {"integration": "visits"}, {"strata": "arm"}
_BOTH = {"value(y)": 0.8, "value(x)": -0.6}

CASES = {
    **{f"weibull {k}": Case(LINE, VALUE, shape=k) for k in (0.5, 0.8, 1.0, 1.3, 3.0)},
    "piecewise": Case(LINE, VALUE, baseline="piecewise"),
    "spline": Case(LINE, VALUE, baseline="spline"),
    "random intercept": Case(LEVEL, VALUE),
    **{term: Case(CURVE, {term: value}, baseline="spline") for term, value in _TERMS.items()},
    **{
        f"estimated scale {s}": Case(CURVE, _estimated(s), baseline="spline") for s in (0.06, 1, 17)
    },
    "wavy trajectory": Case(WAVE, {"value(y)": 0.8, "slope(y)": 1.0}, baseline="piecewise"),
    "effects": Case(
        CURVE,
        {"effects(y)[Intercept]": 0.7, f"effects(y)[{_NS[0]}]": 0.4, f"effects(y)[{_NS[1]}]": -0.3},
        formula="effects(y)",
    ),
    "acceleration": Case(CURVE, {"acceleration(y)": 6.0, "value(y)": 0.3}),
    "change": Case(CURVE, {"I(value(y) - value(y, lag=1))": 1.5, "I((slope(y) - age) / 2)": 0.4}),
    "square": Case(LINE, VALUE | {"I(value(y) ** 2)": -0.15}, baseline="spline"),
    "spline of the value": Case(
        LINE,
        {f"ns(value(y), 3)[{k}]": v for k, v in enumerate([-1.0, 1.5, 2.0])}
        | {f"ns(value(y), 3)[{k}]:age": 0.3 - 0.2 * k for k in range(3)},
        formula="ns(value(y), 3) + ns(value(y), 3):age",
    ),
    "products": Case(
        PAIR,
        {"value(y):value(x)": 0.15, "value(y):slope(y)": 0.8},
        {"expit(value(y) - age)": 1.5, "I(-exp(slope(x)) / 2 + value(x) ** 3 / 30)": 0.7},
    ),
    "size of the slope, and the SD": Case(
        SMOKING, {"abs(slope(y) + 1)": 1.0, "exp(log_variance(y) / 2)": 0.6}, options=_STRATA
    ),
    "entry, square": Case(
        LINE, {"value(y)": -0.3, "I(value(y) ** 2)": 0.15}, delayed=True, level=-2.5
    ),
    "by covariates": Case(CURVE, VALUE | {"value(y):arm[b]": -0.5, "slope(y):age": 1.0}),
    "by time": Case(
        CURVE,
        {"value(y)": 0.8, f"value(y):{_NS[0]}": -0.9, f"value(y):{_NS[1]}": 0.5}
        | {"area(y):year": 0.01, "age:log(year + 1)": 0.2},
        formula="value(y) + value(y):ns(year, 2) + area(y):year + age:log(year + 1)",
    ),
    "keizer": Case(keizer(), VARIABLE | {"after(start)": -0.3}),
    "keizer, stopping": Case(keizer("start, stop"), VARIABLE | {"since(start, stop)": -0.1}),
    "keizer, held at visits": Case(keizer(), VARIABLE | {"after(start)": -0.3}, options=_VISITS),
    "terms across jumps": Case(keizer("start, stop"), _ACROSS_JUMPS, baseline="spline"),
    "estimated scale across jumps": Case(keizer(), _estimated(0.15), baseline="piecewise"),
    "shared variance effect": Case(
        SMOKING,
        {
            f"effects(y)[{k}]": v
            for k, v in {"Intercept": 0.6, "year": 2, "log_variance": 1}.items()
        },
        formula="effects(y)",
    ),
    "changing covariate": Case(SMOKING, VARIABLE | {"smokes": 0.5, "value(y):smokes": -0.3}),
    "terms across changes": Case(SMOKING, _ACROSS_JUMPS, baseline="piecewise"),
    "competing": Case(LINE, VALUE, {"slope(y)": -2.0, "age": -0.4}),
    "strata": Case(LINE, {"value(y)": 0.8}, baseline="spline", options=_STRATA),
    "two markers": Case(PAIR, {"value(y)": 0.8, "value(x)": -0.6, "slope(x)": 3.0}, level=-2),
    "two variances": Case(UNSTEADY_PAIR, VARIABLE | {"log_variance(x)": -0.4}),
    "two markers held": Case(PAIR, {"area(y)": 0.1, "value(x)": -0.6}, level=-1, options=_VISITS),
    "steps": Case(LINE, VALUE, baseline="spline", steps=(0.1, 3.0, 4.1)),
    "steps in strata and causes": Case(
        LINE, {"value(y)": 0.8}, {"age": 0.2}, "spline", steps=(1.5, 6.0), options=_STRATA
    ),
    "independent": Case(INDEPENDENT, VALUE | {"slope(y)": 2}),
    "independent variance": Case(INDEPENDENT_VARIANCE, VARIABLE),
    "independent markers": Case(SEPARATE_PAIR, _BOTH, level=-2, options={"correlated": False}),
    "one marker's effects independent": Case(HALF_INDEPENDENT_PAIR, _BOTH, level=-2),
    "centre in the marker": Case(BY_CENTRE, VALUE | {"area(y)": 0.05}, centres={"y": 0.5}),
    "centre in the hazard": Case(LINE, VALUE, baseline="spline", centres={"event": 0.6}),
    "centres everywhere": Case(
        BY_CENTRE, VALUE, _estimated(1.5), centres={"y": 0.5, "event": 0.6, "other": 0.9}
    ),
    "entry, centres": Case(
        BY_CENTRE, VALUE, delayed=True, level=-2, centres={"y": 0.5, "event": 0.6}
    ),
    # The latest entrants had a small chance of reaching their entry: down to 0.3%.
    "entry, 1 effect": Case(LEVEL, {"value(y)": 1.2}, delayed=True, level=-2),
    "entry, 2 effects": Case(LINE, VALUE, delayed=True, level=-1.5),
    "entry, 3 effects": Case(CURVE, {"value(y)": 0.8, "slope(y)": 2}, delayed=True, level=-1.5),
    "entry, 4 effects": Case(PAIR, {"value(y)": 0.8, "value(x)": -1}, delayed=True, level=1.5),
    "entry, 5 effects": Case(keizer(), VARIABLE, delayed=True, level=-1),
    "entry, strong association": Case(LINE, {"value(y)": 2.0}, delayed=True, level=-3),
    "entry, strong opposed causes": Case(
        LINE, {"value(y)": 1.2}, {"value(y)": -1.2}, delayed=True, level=-1.2
    ),
    "entry, held at visits": Case(LINE, VALUE, delayed=True, level=-2, options=_VISITS),
    "entry, given origin": Case(LINE, {"area(y)": 0.15}, delayed=True, options={"origin": -2.0}),
    "everything": Case(
        SMOKING,
        VARIABLE | {"smokes": 0.5},
        _estimated(1.5),
        baseline="piecewise",
        delayed=True,
        level=-2.5,
        options=_STRATA,
    ),
}


def on_age_scale(shift, baseline):
    """One model for any shift: the reported intercept moves, so that trajectories do not."""
    move = np.array([[1, -shift], [0, 1]])
    covariance = move @ (np.outer([0.8, 0.12], [0.8, 0.12]) * [[1, 0.3], [0.3, 1]]) @ move.T
    sd = np.sqrt(np.diag(covariance))
    mean = {"Intercept": 1 - 0.1 * shift, "year": 0.1}
    markers = Markers(LINE.formulas, {"y": mean | _SIGMA}, dict(zip(_SDS, sd, strict=True)))
    hazard = {"value(y, lag=1)": 0.6, "area(y)": 0.05, "after(stop)": -0.3}
    case = Case(markers, hazard, baseline=baseline, shape=0.7, level=-2, delayed=True, shift=shift)
    case.parameters["random effects", "cor(Intercept, year)"] = covariance[0, 1] / sd.prod()
    return case


CASES |= {f"age scale, {kind}": on_age_scale(65, kind) for kind in ("weibull", "spline")}

# Independent effects are so at birth, which makes the level at entry go with the slope.
CASES["age scale, independent"] = Case(
    replace(
        INDEPENDENT_VARIANCE,
        parts={"y": {"Intercept": 1 - 0.1 * 65, "year": 0.1}, "y variance": {"Intercept": -1.4}},
        sds={"Intercept": 0.6, "year": 0.012, "log_variance": 0.6},
    ),
    VARIABLE,
    level=-2,
    delayed=True,
    shift=65,
)

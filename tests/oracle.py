"""The joint model's likelihood, worked from its definition with SciPy alone.

It imports nothing from jmlib. A parameter's name says what it multiplies, so the oracle evaluates
each name as an expression, one subject at a time. Whatever depends on the random effects b is
affine in them, and is held as an array whose last axis multiplies (1, b).
"""

import math
import re
from functools import cache, cached_property

import numpy as np
from scipy import interpolate, linalg, optimize, special, stats


def b_splines(knots, degree=3):
    full = np.r_[np.repeat(knots[0], degree), knots, np.repeat(knots[-1], degree)]
    return interpolate.BSpline(full, np.identity(len(knots) + degree - 1), degree)


@cache
def natural_splines(knots):
    """R's basis: the natural splines that pass through its values at the knots."""
    basis, ends = b_splines(knots), [knots[0], knots[-1]]
    free = linalg.qr(basis.derivative(2)(ends)[:, 1:].T)[0][:, 2:]
    curve = interpolate.CubicSpline(knots, basis(knots)[:, 1:] @ free, bc_type="natural")

    def evaluate(x):
        nearest = np.clip(x, *ends)
        return np.moveaxis(curve(nearest) + curve(nearest, 1) * (x - nearest)[..., None], -1, 0)

    return evaluate


def panels(edges, order=8):
    """Composite Gauss-Legendre nodes and weights along the last axis of the sorted edges."""
    x, w = special.roots_legendre(order)
    low, half = edges[..., :-1, None], np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (low + half * (x + 1)).reshape(shape), (half * w).reshape(shape)


@cache
def hermite_grid(q, nodes):
    x, w = special.roots_hermitenorm(nodes)
    index = np.indices([len(x)] * q).reshape(q, -1).T
    log_weights = np.log(w[index]).sum(axis=1)
    kept = log_weights > log_weights.max() - (60 if q < 4 else 23)
    return x[index[kept]], log_weights[kept]


def integrate_effects(log_density, covariance):
    """The log of E exp(log_density(b)) for normal b, by adaptive Gauss-Hermite quadrature."""
    root, q = linalg.cholesky(covariance), len(covariance)
    steps = 1e-3 * np.identity(q)

    def target(z):
        return log_density(z @ root) + stats.norm.logpdf(z).sum(axis=-1)

    def slope(z):
        return -np.subtract(*target(np.r_[z + steps, z - steps]).reshape(2, q)) / 2e-3

    def curvature(z):
        return np.array([slope(z + step) - slope(z - step) for step in steps]) / 2e-3

    centre = optimize.minimize(lambda z: -target(z[None])[0], np.zeros(q), jac=slope, tol=1e-3).x
    spread = linalg.cholesky(linalg.inv(curvature(centre)))
    # A variance effect skews the integrand, so move the rule to its mean and covariance.
    for nodes in (5, {1: 80, 2: 48, 3: 24, 4: 14, 5: 10}[q]):
        x, log_weights = hermite_grid(q, nodes)
        z = centre + x @ spread
        logs = np.concatenate([target(part) for part in np.array_split(z, 1 + len(z) // 2000)])
        logs += log_weights + (x**2).sum(axis=1) / 2 + np.log(linalg.det(spread))
        shares = special.softmax(logs)
        centre = shares @ z
        spread = linalg.cholesky(np.atleast_2d(np.cov(z.T, aweights=shares, ddof=0)))
    return special.logsumexp(logs)


class Oracle:
    """A model at given parameters.

    `subjects` has id, followup, status (a cause's name, or anything else if censored) and, with
    delayed entry, entry. `visits` has id, year and each marker on its modelled scale. `knots`
    holds the inner knots of a piecewise or spline baseline, and `steps` a spline's steps. With
    `new_centres`, a centre's effect is one more random effect, and not a parameter.
    """

    def __init__(self, parameters, visits, subjects, *, covariates=None, strata=None, origin=None,
                 knots=(), steps=(), integration="exact", new_centres=False):  # fmt: skip
        self.parts = {}
        for (part, term), value in parameters.items():
            self.parts.setdefault(part, {})[term] = value
        self.visits, self.subjects, self.covariates = visits, subjects, covariates
        self.strata, self.knots, self.integration = strata, list(knots), integration
        self.steps = list(steps)
        self.markers = [part for part in self.parts if part in visits]
        self.causes = [part for part in self.parts if part in set(subjects["status"])]
        self.origin = np.min(subjects.get("entry", 0.0)) if origin is None else origin
        self.end = subjects["followup"].max()
        table = self.parts["random effects"]
        self.effects = [term[3:-1] for term in table if term.startswith("sd(")]
        self.effects = [name for name in self.effects if new_centres or name not in self.parts]
        sd = np.array([table[f"sd({name})"] for name in self.effects])
        upper = np.array(
            [[table.get(f"cor({a}, {b})", 0) for b in self.effects] for a in self.effects]
        )
        self.covariance = np.outer(sd, sd) * (np.identity(len(sd)) + upper + upper.T)
        self.unit = np.identity(1 + len(sd))

    def __getitem__(self, id):
        return Subject(self, id)

    def own_effects(self, marker):
        """A marker's random effects by term, each as an affine function."""
        prefix = f"{marker}: " if len(self.markers) > 1 else ""
        return {
            name.removeprefix(prefix): self.unit[1 + j]
            for j, name in enumerate(self.effects)
            if name.startswith(prefix) and name not in self.parts
        }

    @cache  # noqa: B019
    def spline_knots(self, part, inner):
        """Quantiles of a marker's reading times or, in a hazard, of the exit times."""
        times = self.subjects["followup"]
        if part not in self.causes:
            times = self.visits.dropna(subset=part.removesuffix(" variance"))["year"]
        return tuple(np.quantile(times, np.linspace(0, 1, inner + 2)))


class Subject:
    def __init__(self, model, id):
        self.model, self.origin = model, model.origin
        self.row = model.subjects[model.subjects["id"] == id].iloc[0].to_dict()
        self.visits = model.visits[model.visits["id"] == id].sort_values("year")
        self.changes = {"year": np.empty(0)}
        if model.covariates is not None:
            rows = model.covariates[model.covariates["id"] == id].sort_values("year")
            self.changes = {name: rows[name].to_numpy() for name in rows}
        moments = [self.row.get(name, np.nan) for name in ("start", "stop")]
        self.jumps = np.array([t for t in [*moments, *self.changes["year"]] if t > self.origin])

    def column(self, part, label, t, state=None, reading=False):
        """One factor at times t. Whatever jumps is read at the times `state`."""
        state = t if state is None else state
        if (level := re.fullmatch(r"(\w+)\[(.+)]", label)) and level[1] in self.row:
            return np.full(t.shape, float(self.row[level[1]] == level[2]))

        def after(start, stop=np.nan):
            return 1.0 * ((state > start) & ~(state > stop))

        def ns(x, df):
            return natural_splines(self.model.spline_knots(part, df - 1))(x)

        def bs(x, df):
            return np.moveaxis(b_splines(self.model.spline_knots(part, df - 3))(x), -1, 0)[1:]

        latest = np.searchsorted(self.changes["year"], state, "right" if reading else "left") - 1
        varying = {k: v[latest.clip(0)] for k, v in self.changes.items() if k != "year"}
        names = {"Intercept": 1, "year": t, "I": lambda x: x, "log": np.log, "sqrt": np.sqrt}
        names |= {"after": after, "ns": ns, "bs": bs}
        names["since"] = lambda start, stop=np.nan: np.where(after(start, stop), t - start, 0)
        return np.broadcast_to(eval(label, self.row | varying | names), t.shape)

    def _linear(self, part, weights, t, **how):
        total = np.zeros((*t.shape, len(self.model.unit)))
        for term, weight in weights:
            factors = [self.column(part, factor, t, **how) for factor in term.split(":")]
            total += np.prod(factors, axis=0)[..., None] * weight
        return total

    def centre(self, owner):
        """What the subject's centre adds to a marker or to a log hazard."""
        model, total = self.model, 0
        for part, levels in model.parts.items():
            if part in model.effects and part.startswith(f"{owner} by "):
                total = total + model.unit[1 + model.effects.index(part)]
            elif part.startswith(f"{owner} by "):
                total = total + levels[self.row[part.split(" by ")[1]]] * model.unit[0]
        return total

    def mean(self, marker, t, **how):
        model = self.model
        fixed = [(term, beta * model.unit[0]) for term, beta in model.parts[marker].items()]
        terms = [*fixed, *model.own_effects(marker).items()]
        terms = [(k, weight) for k, weight in terms if not k.startswith(("sigma", "log_variance"))]
        return self._linear(marker, terms, t, **how) + self.centre(marker)

    def log_variance(self, marker, t, **how):
        model, part = self.model, f"{marker} variance"
        table = model.parts.get(part) or {"Intercept": 2 * np.log(model.parts[marker]["sigma"])}
        fixed = self._linear(part, [(k, v * model.unit[0]) for k, v in table.items()], t, **how)
        own = [(k, b) for k, b in model.own_effects(marker).items() if k.startswith("log_variance")]
        own = [(k.partition(":")[2] or "Intercept", b) for k, b in own]
        return fixed + self._linear(part, own, t, **how)

    def _past(self, marker, t, reach, weight):
        """∫ weight(t − s) m(s) ds over the last `reach` before each t."""
        low = np.maximum(t - reach, self.origin)[:, None]
        even = low + (t[:, None] - low) * np.linspace(0, 1, 7)
        bends = np.r_[self.jumps, self.model.spline_knots(marker, 1)].clip(low, t[:, None])
        s, w = panels(np.sort(np.c_[even, bends]), order=6)
        return np.einsum("ts,tsj->tj", w * weight(t[:, None] - s), self.mean(marker, s))

    def association(self, cause, label, t):
        """A marker term at times t, or None if the label is not one."""
        found = re.fullmatch(r"(\w+)\((\w+)(?:, \w+=(.+))?\)(?:\[(.+)])?", label)
        if not found or found[2] not in self.model.markers:
            return None
        kind, marker, option = found[1], found[2], float(found[3] or 0)
        if kind == "value":
            return self.mean(marker, np.maximum(t - option, self.origin))
        if kind == "slope":
            rise = self.mean(marker, t + 1e-5, state=t) - self.mean(marker, t - 1e-5, state=t)
            return rise / 2e-5
        if kind == "acceleration":
            a, b, c = (self.mean(marker, t + h, state=t) for h in (-3e-4, 0, 3e-4))
            return (a - 2 * b + c) / 3e-4**2
        if kind == "log_variance":
            return self.log_variance(marker, t)
        if kind == "effects":
            return np.tile(self.model.own_effects(marker)[found[4]], (len(t), 1))
        if kind == "weighted_area":
            normal = stats.norm(0, option or self.model.parts[cause][f"scale({label})"])
            mass = normal.cdf(self.model.end - self.origin) - 0.5
            return self._past(marker, t, 8 * normal.std(), normal.pdf) / mass
        area = self._past(marker, t, option or np.inf, np.ones_like)
        if kind == "area":
            return area
        assert kind == "average", kind
        length = np.minimum(t - self.origin, option or np.inf)[:, None]
        return np.where(length > 1e-9, area / length.clip(1e-9), self.mean(marker, t))

    def log_baseline(self, cause, elapsed):
        model = self.model
        tags = [cause] * (len(model.causes) > 1) + [self.row.get(model.strata)] * bool(model.strata)

        def get(name, *number):
            index = ", ".join(map(str, [*number, *tags]))
            return model.parts["baseline"].get(f"{name}[{index}]" if index else name)

        t = self.origin + elapsed
        if shape := get("shape"):
            return get("log_rate") + np.log(shape * elapsed ** (shape - 1))
        if get("trend") is None:
            rates = np.array([get("log_rate", k) for k in range(len(model.knots) + 1)])
            return rates[(t[:, None] > model.knots).sum(axis=1)]
        basis = b_splines([self.origin, *model.knots, model.end])(t)
        wiggles = basis @ [get("spline", k) for k in range(basis.shape[1])]
        steps = sum(get("step", k) * (t > when) for k, when in enumerate(model.steps))
        return get("log_rate") + get("trend") * elapsed + wiggles + steps

    def factor(self, cause, label, t, hold):
        """The function of b that gives a factor of a hazard's term, by set of effects and time."""
        model, affine = self.model, []

        def name(found):
            at, marker = t, re.match(r"\w+\((\w+)", found[0])[1]
            if hold:
                seen = np.r_[self.origin, self.visits.dropna(subset=marker)["year"]]
                at = np.where(seen < t[:, None], seen, self.origin).max(axis=1)
            affine.append(self.association(cause, found[0], at))
            return f"terms[{len(affine) - 1}]"

        plain = "value|slope|acceleration|area|average|weighted_area|log_variance"
        text = re.sub(rf"effects\(.*|\b(?:{plain})\([^)]*\)", name, label)
        if not affine:
            column = self.column(cause, label, t)
            return lambda b: column

        def ns(x, df=None, knots=None, boundary=None):
            if df is not None:
                readings = model.visits[re.search(r"\((\w+)[,)]", label)[1]].dropna()
                boundary = np.quantile(readings, [0.05, 0.95])
                knots = np.quantile(readings[readings.between(*boundary)], np.arange(1, df) / df)
            return natural_splines((boundary[0], *knots, boundary[1]))(x)

        names = self.row | {
            "year": t,
            "I": lambda x: x,
            "exp": np.exp,
            "expit": special.expit,
            "ns": ns,
        }
        return lambda b: eval(text, names | {"terms": [a[:, 0] + b @ a[:, 1:].T for a in affine]})

    def log_hazard(self, cause, elapsed, hold=False):
        """The function of b that gives it at some times since the origin.

        With `hold`, markers stay as at their last reading.
        """
        model, t = self.model, self.origin + elapsed
        start = self.log_baseline(cause, elapsed)[:, None] * model.unit[0] + self.centre(cause)
        terms = [
            (coefficient, [self.factor(cause, factor, t, hold) for factor in term.split(":")])
            for term, coefficient in model.parts[cause].items()
            if not term.startswith("scale(")
        ]

        def total(b):
            parts = (math.prod((f(b) for f in factors), start=x) for x, factors in terms)
            return sum(parts, start[:, 0] + b @ start[:, 1:].T)

        return total

    def cumulative_hazard(self, cause, until):
        """Return the function of b that integrates the hazard from the origin."""
        model, span = self.model, until - self.origin
        if span == 0:
            return lambda b: np.zeros(len(b))
        hold = model.integration == "visits"
        jumps = np.r_[0, self.jumps - self.origin]
        options = re.findall(r"(lag|window|scale)=([\d.]+)", " ".join(model.parts[cause]))
        delays = [0, *(float(v) * (3 if name == "scale" else 1) for name, v in options)]
        delays += [3 * v for term, v in model.parts[cause].items() if term.startswith("scale(")]
        knots = np.r_[model.knots, model.steps, self.visits["year"] if hold else []] - self.origin
        # Panels shrink towards the origin, where a Weibull hazard is singular.
        levels = 14 if any("shape" in term for term in model.parts["baseline"]) else 3
        even = np.r_[np.linspace(0, 1, 7), 5.0 ** -np.arange(2, levels)] * span
        edges = np.r_[even, knots, np.add.outer(jumps, delays).ravel()].clip(0, span)
        elapsed, weights = panels(np.unique(edges))
        log_hazard = self.log_hazard(cause, elapsed, hold)
        return lambda b: np.exp(np.minimum(log_hazard(b), 200)) @ weights

    @cached_property
    def readings(self):
        """The function of b that gives the log density of the readings."""
        blocks = []
        for marker in self.model.markers:
            t, y = self.visits.dropna(subset=marker)[["year", marker]].to_numpy(float).T
            mean = self.mean(marker, t, reading=True)
            blocks.append((y, mean, self.log_variance(marker, t, reading=True)))
        y, mean, spread = map(np.concatenate, zip(*blocks, strict=True))

        def density(b):
            sd = np.exp((spread[:, 0] + b @ spread[:, 1:].T) / 2)
            return stats.norm.logpdf(y, mean[:, 0] + b @ mean[:, 1:].T, sd).sum(axis=1)

        return density

    @cached_property
    def outcome(self):
        """The function of b that gives the log density of the outcome, from the origin."""
        exit, status, causes = self.row["followup"], self.row["status"], self.model.causes
        hazards = [self.cumulative_hazard(cause, exit) for cause in causes]
        events = (
            [self.log_hazard(status, np.array([exit - self.origin]))] if status in causes else []
        )
        return lambda b: sum(e(b)[:, 0] for e in events) - sum(hazard(b) for hazard in hazards)

    @cached_property
    def log_entry(self):
        """The log of the marginal probability of being free of every cause at entry."""
        if (entry := self.row.get("entry", self.origin)) == self.origin:
            return 0.0
        hazards = [self.cumulative_hazard(cause, entry) for cause in self.model.causes]
        return integrate_effects(lambda b: -sum(h(b) for h in hazards), self.model.covariance)

    def conditional(self, b):
        return self.readings(b) + self.outcome(b) - self.log_entry

    def log_likelihood(self):
        return integrate_effects(self.conditional, self.model.covariance)

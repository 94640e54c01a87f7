"""The oracle's readings in every family, from SciPy's distributions and dense covariances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from tests.oracle import Oracle, Subject

SHAPES = ("nu", "alpha", "kappa", "serial_sd", "serial_range", "threshold")
LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@dataclass
class Reading:
    """How a marker is read. Its trials, offset and limits are expressions in the visits."""

    family: str = "gaussian"
    link: str = "logit"
    trials: str = "1"
    offset: str = "0"
    low: str = "-inf"
    high: str = "inf"

    def setting(self, visits):
        names = dict(visits.items()) | {"inf": np.inf, "log": np.log}
        texts = self.trials, self.offset, self.low, self.high
        return [np.broadcast_to(eval(text, names), len(visits)) for text in texts]

    def distribution(self, eta, sd, shapes, trials=1):
        """Return it, for any family but the cumulative."""
        mean, a = np.exp(np.fmin(eta, 200)), shapes.get("alpha", shapes.get("kappa"))
        return {
            "gaussian": lambda: stats.norm(eta, sd),
            "t": lambda: stats.t(shapes["nu"], eta, sd),
            "binomial": lambda: stats.binom(trials, LINKS[self.link].cdf(eta)),
            "poisson": lambda: stats.poisson(mean),
            "negativebinomial": lambda: stats.nbinom(a, a / (a + mean)),
            "gamma": lambda: stats.gamma(a, scale=mean / a),
            "beta": lambda: stats.beta(a * special.expit(eta), a * special.expit(-eta)),
        }[self.family]()

    def log_density(self, visits, y, eta, sd, shapes):
        """Of all of one subject's readings, for each row of `eta`. Grades count from 1."""
        trials, offset, low, high = self.setting(visits)
        eta, t = eta + offset, visits["year"].to_numpy()
        if "serial_sd" in shapes:
            shared = shapes["serial_sd"] ** 2 * np.exp(
                -abs(t - t[:, None]) / shapes["serial_range"]
            )
            covariance = shared + sd[:, None] ** 2 * np.identity(len(t))
            solved = np.linalg.solve(covariance, (y - eta)[..., None])[..., 0]
            return -(np.linalg.slogdet(2 * np.pi * covariance)[1] + np.vecdot(y - eta, solved)) / 2
        if self.family == "cumulative":
            cuts, grade = np.r_[-np.inf, list(shapes.values()), np.inf], y.astype(int)
            upper, lower = cuts[grade] - eta, cuts[grade - 1] - eta
            flip = np.where(lower > 0, -1, 1)
            return np.log(abs(special.expit(flip * upper) - special.expit(flip * lower))).sum(1)
        if self.family == "binomial":  # its probability may round to 1
            link = LINKS[self.link]
            ways = np.log(special.comb(trials, y))
            return (ways + y * link.logcdf(eta) + (trials - y) * link.logsf(eta)).sum(axis=1)
        found = self.distribution(eta, sd, shapes)
        if not hasattr(found, "logpdf"):
            return found.logpmf(y).sum(axis=1)
        each = found.logpdf(y)
        for beyond, tail, limit in ((y <= low, found.logcdf, low), (y >= high, found.logsf, high)):
            each = np.where(beyond, tail(limit), each) if beyond.any() else each
        return each.sum(axis=1)


class ReadingsOracle(Oracle):
    """`readings` has a `Reading` for each marker that needs one."""

    def __init__(self, parameters, readings, **options):
        self.readings = readings
        self.shapes = {k: v for k, v in parameters.items() if k[1].split("[")[0] in SHAPES}
        super().__init__({k: v for k, v in parameters.items() if k not in self.shapes}, **options)

    def __getitem__(self, id):
        return _Subject(self, id)


class _Subject(Subject):
    @cached_property
    def readings(self):
        model, blocks = self.model, []
        for marker in model.markers:
            visits, how = self.visits.dropna(subset=marker), model.readings.get(marker, Reading())
            t, y = visits[["year", marker]].to_numpy(float).T
            mean = self.mean(marker, t, reading=True)
            scaled = how.family in ("gaussian", "t")
            spread = self.log_variance(marker, t, reading=True) if scaled else 0 * mean
            shapes = {term: v for (part, term), v in model.shapes.items() if part == marker}
            blocks += [(how, visits, y, mean, spread, shapes)] * bool(len(t))

        def density(b):
            b, total = np.c_[np.ones(len(b)), b], np.zeros(len(b))
            for how, visits, y, mean, spread, shapes in blocks:
                total += how.log_density(visits, y, b @ mean.T, np.exp(b @ spread.T / 2), shapes)
            return total

        return density

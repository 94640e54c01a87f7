"""Predictions by summing over thousands of values of the random effects, with SciPy alone."""

import numpy as np
from scipy import optimize, special, stats


class Patient:
    """One subject of an oracle, who is event-free at a landmark and stays as they were then."""

    def __init__(self, oracle, id, landmark, *, plan=None, visits=None, points=2**13):
        self.subject = subject = oracle[id]
        self.oracle, self.landmark, plan = oracle, landmark, plan or {}
        visits = subject.visits if visits is None else visits
        subject.visits = visits[visits["year"] <= landmark]
        for name in ("start", "stop"):
            if not subject.row[name] <= landmark:
                subject.row[name] = plan.get(name, np.nan)
        known = subject.changes["year"] <= landmark
        subject.changes = {name: values[known] for name, values in subject.changes.items()}
        if "smokes" in plan:
            new = {"year": landmark + 1e-9, "smokes": plan["smokes"]}
            subject.changes = {k: np.r_[subject.changes[k], value] for k, value in new.items()}
        jumps = np.r_[subject.row["start"], subject.row["stop"], subject.changes["year"]]
        subject.jumps = jumps[jumps > oracle.origin]

        past = [subject.cumulative_hazard(cause, landmark) for cause in oracle.causes]
        b, self.weights = weighted_points(
            lambda b: subject.readings(b) - sum(hazard(b) for hazard in past),
            oracle.covariance,
            points,
        )
        self.effects = np.c_[np.ones(len(b)), b]

    def summarise(self, values):
        """The mean and 95% interval of each column."""
        weights = self.weights
        limits = np.quantile(values, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
        return np.c_[weights @ values, limits.T]

    def risks(self, times, steps=120):
        """Survival, and each cause's incidence, by the midpoint rule in the fourth root of time."""
        oracle = self.oracle

        def root(t):
            return (np.clip(t, self.landmark, max(times)) - oracle.origin) ** 0.25

        even = np.linspace(root(self.landmark), root(max(times)), steps)
        breaks = np.r_[times, self.subject.jumps, oracle.knots, oracle.steps]
        edges = np.unique(np.r_[even, root(breaks)])
        middle = (edges[1:] + edges[:-1]) / 2
        logs = [self.subject.log_hazard(c, middle**4)(self.effects[:, 1:]) for c in oracle.causes]
        hazards = np.exp(np.minimum(logs, 200)) * 4 * middle**3 * np.diff(edges)
        total, ends = hazards.sum(axis=0), np.searchsorted(edges, root(times)) - 1
        survival = np.exp(-total.cumsum(axis=1))
        if len(hazards) == 1:
            return self.summarise(survival[:, ends]), None
        incidences = (-np.diff(survival, prepend=1) * hazards / (total + 1e-300)).cumsum(axis=2)
        return self.summarise(survival[:, ends]), [self.summarise(f[:, ends]) for f in incidences]

    def marker(self, name, times):
        return self.summarise(self.effects @ self.subject.mean(name, np.array(times, float)).T)


def weighted_points(log_likelihood, covariance, count):
    """Importance sample the effects, from a heavy-tailed proposal that is moved to fit them."""
    root, q = np.linalg.cholesky(covariance).T, len(covariance)

    def target(z):
        return log_likelihood(z @ root) - (z**2).sum(axis=1) / 2

    def slope(z):
        steps = 1e-5 * np.identity(q)
        return -np.subtract(*target(np.r_[z + steps, z - steps]).reshape(2, q)) / 2e-5

    centre = optimize.minimize(lambda z: -target(z[None])[0], np.zeros(q), jac=slope).x
    spread = np.linalg.inv(optimize.approx_fprime(centre, slope, 1e-3).reshape(q, q))
    for size in (1024, 1024, count):
        x = stats.logistic.ppf(stats.qmc.Sobol(q, rng=1).random(size) + 2.0**-31)
        z = centre + 0.6 * x @ np.linalg.cholesky(spread).T
        weights = special.softmax(target(z) - stats.logistic.logpdf(x).sum(axis=1))
        centre, spread = weights @ z, np.atleast_2d(np.cov(z.T, aweights=weights))
    assert 1 / (weights @ weights) > count / 8, "The brute force has too few effective points."
    return z @ root, weights

"""From the sampler's unbounded coordinates u to the parameters, with the prior's log density.

Each coordinate is first moved into its bounds, as s. The parameters θ are linear in s, which
undoes the centring of intercepts and the rotation of a spline. Other entries of s are the random
effects' SDs and their partial correlations, which give the root L of Σ.
"""

import math
from typing import NamedTuple

import numpy as np

from jmlib.kernel.memory import Floats, Ints, inline, within

FREE, ONE_SIDED, BETWEEN, PENALISED, LOGGED = range(5)
FLAT, NORMAL, STUDENT, LAPLACE, GAMMA, LOGNORMAL, BETA = range(7)


class Coordinates(NamedTuple):
    """A row for each coordinate, and the sparse map from s to θ.

    `links` holds its kind of bounds, its prior's family, and either the parameter that the prior
    is on (-1 for s itself) or, if it is penalised, the coordinate of its smoothing scale.
    `moves` holds an offset, a scale and a shift; `priors` three arguments and two bounds.
    `covariance` holds each SD's coordinate, and below those each partial correlation's, or -1.
    The preconditioner turns so many of the first coordinates, and only scales the rest.
    """

    parameters: int
    links: Ints
    moves: Floats
    priors: Floats
    source: Ints
    target: Ints
    weight: Floats
    covariance: Ints
    turned: int

    def fits(self) -> bool:
        """Whether its arrays agree."""
        d, q, penalised = len(self.links), len(self.covariance), self.links[:, 0] == PENALISED
        shapes = self.links.shape, self.moves.shape, self.priors.shape, self.covariance.shape
        return (
            shapes == ((d, 3), (d, 3), (d, 5), (q, q))
            and len(self.source) == len(self.target) == len(self.weight)
            and within(np.r_[self.source, self.links[penalised, 2], self.covariance.diagonal()], d)
            and within(self.covariance, d, -1)
            and within(self.target, self.parameters)
            and within(self.links[~penalised, 2], self.parameters, -1)
        )


@inline
def _density(family: int, x: float, a: float, b: float, c: float) -> tuple[float, float]:
    """Return a prior's log density, without its constant, and the derivative."""
    if family == FLAT:
        return 0.0, 0.0
    if family == GAMMA:  # x**a exp(-b x**c) covers the exponential, inverse gamma and Weibull too
        return a * math.log(x) - b * x**c, (a - b * c * x**c) / x
    if family == BETA:  # on (c, 1)
        return a * math.log(x - c) + b * math.log(1 - x), a / (x - c) - b / (1 - x)
    if family == LOGNORMAL:
        t = (math.log(x) - a) / b
        return -0.5 * t * t - math.log(x), -(t / b + 1) / x
    t = (x - a) / b
    if family == NORMAL:
        return -0.5 * t * t, -t / b
    if family == LAPLACE:
        return -abs(t), math.copysign(1 / b, -t)
    return -0.5 * (c + 1) * math.log1p(t * t / c), -(c + 1) * t / (c + t * t) / b


@inline
def constrain(
    k: Coordinates, u: Floats, s: Floats, local: Floats, theta: Floats, L: Floats
) -> float:
    """Fill s, θ and L, and return the log Jacobian.

    `local` receives the derivatives of s and of that log by u, then by the smoothing scale.
    """
    value = 0.0
    for j in range(len(u)):
        kind, offset, scale, x = k.links[j, 0], k.moves[j, 0], k.moves[j, 1], u[j] + k.moves[j, 2]
        if kind == FREE:
            s[j], local[j, 0] = offset + scale * x, scale
        elif kind == LOGGED:
            local[j, 0], local[j, 1] = scale * math.exp(x), 1.0
            s[j] = offset + local[j, 0]
            value += x
        elif kind == PENALISED:
            # s ~ N(0, τ²), and the data give it precision `scale`. Whatever τ is, x then has
            # a posterior variance near 1, so there is no funnel.
            tau = s[k.links[j, 2]]
            shrink = 1 / (1 + tau * tau * scale)
            local[j, 0], local[j, 1] = tau * math.sqrt(shrink), -x * shrink
            local[j, 2] = x * shrink * math.sqrt(shrink)
            local[j, 3] = tau * scale * shrink * (x * x * shrink - 1)
            s[j] = x * local[j, 0]
            value += 0.5 * (math.log(shrink) - x * x * shrink)
        else:
            tail = math.log1p(math.exp(-abs(x)))
            log_p, log_q = min(x, 0.0) - tail, -max(x, 0.0) - tail
            p, q = math.exp(log_p), math.exp(log_q)
            if kind == ONE_SIDED:  # softplus: unlike exp, it leaves no cliff under a light tail
                s[j], local[j, 0], local[j, 1] = offset - scale * log_q, scale * p, q
                value += log_p
            else:
                s[j], local[j, 0], local[j, 1] = offset + scale * p, scale * p * q, q - p
                value += log_p + log_q
    for j in range(len(theta)):
        theta[j] = 0.0
    for entry in range(len(k.weight)):
        theta[k.target[entry]] += k.weight[entry] * s[k.source[entry]]
    for i in range(len(L)):
        left = s[k.covariance[i, i]]
        for j in range(i):
            partial = s[k.covariance[i, j]] if k.covariance[i, j] >= 0 else 0.0
            L[i, j] = left * partial
            left *= math.sqrt(1 - partial**2)
        L[i, i] = left
    return value


@inline
def log_prior(k: Coordinates, s: Floats, theta: Floats, s_bar: Floats, theta_bar: Floats) -> float:
    """Return the priors' log density, and add its gradient."""
    value = 0.0
    for j in range(len(s)):
        if k.links[j, 0] != PENALISED:
            on, p = k.links[j, 2], k.priors
            x = s[j] if on < 0 else theta[on]
            if not p[j, 3] < x < p[j, 4]:
                return -math.inf
            density, slope = _density(k.links[j, 1], x, p[j, 0], p[j, 1], p[j, 2])
            value += density
            if on < 0:
                s_bar[j] += slope
            else:
                theta_bar[on] += slope
    return value


@inline
def pull_constraints(
    k: Coordinates,
    s: Floats,
    local: Floats,
    L: Floats,
    theta_bar: Floats,
    L_bar: Floats,
    bar: Floats,
) -> None:
    """Reverse `constrain`, turning `bar` from the gradient of s into that of u."""
    for i in range(len(L)):
        later, left = L_bar[i, i] * L[i, i], L[i, i]
        for j in range(i - 1, -1, -1):
            partial = k.covariance[i, j]
            if partial >= 0:
                room = 1 - s[partial] ** 2
                left /= math.sqrt(room)
                bar[partial] += L_bar[i, j] * left - later * s[partial] / room
                later += L_bar[i, j] * L[i, j]
        bar[k.covariance[i, i]] += later / s[k.covariance[i, i]]
    for entry in range(len(k.weight)):
        bar[k.source[entry]] += k.weight[entry] * theta_bar[k.target[entry]]
    for j in range(len(s) - 1, -1, -1):
        if k.links[j, 0] == PENALISED:
            bar[k.links[j, 2]] += bar[j] * local[j, 2] + local[j, 3]
        bar[j] = bar[j] * local[j, 0] + local[j, 1]

"""The kernel's elementary densities and their slopes against SciPy's, far into the tails."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from jmlib.kernel import families as codes
from jmlib.kernel.families import NORMAL, linked_density, of_shape, scaled_density
from jmlib.kernel.lanes import LANES, lanes, total


@numba.njit(error_model="numpy")
def evaluate(code, etas, y, shape):
    """Return the values, and the slopes by η and the shape. For a scaled density, y is v."""
    found, (k, k_slope) = np.empty((3, len(etas))), of_shape(code, shape)
    for j in range(len(etas)):
        eta = lanes(etas[j])
        if code < NORMAL:
            value, by_eta, by_shape = linked_density(code, eta, lanes(y), shape, k, k_slope)
        else:
            value, by_eta, _, by_shape = scaled_density(code, eta, lanes(y), shape, k, k_slope)
        found[0, j], found[1, j], found[2, j] = total(value), total(by_eta), total(by_shape)
    return found / LANES


def both_ways(most):
    return np.outer([-1, 1], np.geomspace(1e-3, most, 40)).ravel()


def negative_binomial(eta, y, a):
    odds = eta - np.log(a)
    ways = special.gammaln(y + a) - special.gammaln(a)
    return ways + y * special.log_expit(odds) + a * special.log_expit(-odds)


def beta(eta, y, kappa):
    a, b = kappa * special.expit(eta), kappa * special.expit(-eta)
    return a * special.log_expit(y) + b * special.log_expit(-y) - special.betaln(a, b)


NUS, SHAPES = [1, 1.5, 4, 30, 300], [0.02, 1, 7, 3000]
DENSITIES = {
    "LOGISTIC": (lambda x, y, a: special.log_expit(x), both_ways(600), [0], [1]),
    "POISSON": (lambda x, y, a: y * x - np.exp(x), both_ways(40), [0, 3, 1e6], [1]),
    "GAP": (lambda x, y, a: stats.expon.logcdf(x), np.geomspace(1e-12, 600, 200), [0], [1]),
    "CLOGLOG": (lambda x, y, a: np.log(-np.expm1(-np.exp(x))), both_ways(300), [0], [1]),
    "NEGATIVE_BINOMIAL": (negative_binomial, both_ways(40), [0, 3, 1e4], SHAPES),
    "GAMMA": (lambda x, y, a: stats.loggamma.logpdf(x + np.log(a), a), both_ways(40), [0], SHAPES),
    "BETA": (beta, both_ways(30), [-25, 0.3, 25], SHAPES),
    "NORMAL": (lambda x, v, a: stats.norm.logpdf(x, 0, np.exp(v / 2)), both_ways(1e4), [-1], [1]),
    "NORMAL_TAIL": (lambda x, v, a: special.log_ndtr(x), both_ways(1e4), [0], [1]),
    "STUDENT": (lambda x, v, a: stats.t.logpdf(x, a, 0, np.exp(v / 2)), both_ways(1e8), [-1], NUS),
    "STUDENT_TAIL": (lambda x, v, a: stats.t.logcdf(x, a), both_ways(100), [0], NUS),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_and_its_slopes(name):
    exact, x, readings, shapes = DENSITIES[name]
    for y, a in ((float(y), float(a)) for y in readings for a in shapes):
        value, by_eta, by_shape = evaluate(getattr(codes, name), x, y, a)
        np.testing.assert_allclose(value, exact(x, y, a), rtol=1e-9, atol=1e-7)
        h, rounding = 1e-6 * (x if name == "GAP" else np.fmax(abs(x), 1)), 1e-8 * (1e2 + a + abs(y))
        slope = (exact(x + h, y, a) - exact(x - h, y, a)) / (2 * h)
        np.testing.assert_allclose(by_eta, slope, rtol=1e-5, atol=rounding)
        slope = (exact(x, y, a * (1 + 1e-4)) - exact(x, y, a * (1 - 1e-4))) / 2e-4
        np.testing.assert_allclose(a * by_shape, slope, rtol=1e-5, atol=rounding)


def test_a_cauchy_tail_however_far():
    z = -np.geomspace(1, 1e100, 50)
    found = evaluate(codes.STUDENT_TAIL, z, 0.0, 1.0)[0]
    np.testing.assert_allclose(found, np.log(np.arctan(-1 / z) / np.pi), rtol=0, atol=1e-7)

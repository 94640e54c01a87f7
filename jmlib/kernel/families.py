"""The few log densities of which every family is made, for one row, with their slopes.

Each takes a linear predictor η, into which a family has folded any sign, reading or threshold; a
log variance v; a number y; and a shape. Constants that depend on the reading alone are left out.
"""

import math

from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx, roots_legendre

from jmlib.kernel.lanes import Lanes, choose, exp, lanes, log, polynomial, sqrt
from jmlib.kernel.memory import inline

LOGISTIC, POISSON, GAP, CLOGLOG, NEGATIVE_BINOMIAL, GAMMA, BETA = range(7)
NORMAL, NORMAL_TAIL, STUDENT, STUDENT_TAIL, SERIAL = range(7, 12)

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_NODES, _WEIGHTS = (tuple(array) for array in roots_legendre(24))

# (x + 4) Φ(−x) / φ(x) is smooth in t = (x − 4) / (x + 4), from x = 0 to infinity.
_scaled_mills = polynomial(
    Chebyshev.interpolate(
        lambda t: 8 / (1 - t) * math.sqrt(math.pi / 2) * erfcx(8**0.5 * (1 + t) / (1 - t)), 22
    )
    .convert(kind=Polynomial)
    .coef.tolist()
)
_small_loss = polynomial([0, *((-1) ** k / math.factorial(k + 1) for k in range(7))])
_stirling = polynomial([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
_stirling_slope = polynomial([1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760])


@inline
def _one_minus_exp(x: Lanes) -> Lanes:
    """Return 1 − exp(−x), accurately for small x too."""
    return choose(x - 0.03, 1.0 - exp(0.0 - x), _small_loss(x))


@inline
def _log_gamma(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return log Γ(x) and its slope, by Stirling's series at x + 6."""
    rising, slope = x, lanes(1.0)
    for k in range(1, 6):
        rising, slope = rising * (x + k), slope * (x + k) + rising
    far, inverse = log(x + 6.0), 1.0 / (x + 6.0)
    square = inverse * inverse
    value = (x + 5.5) * far - x - 6.0 + _LOG_ROOT_TWO_PI + inverse * _stirling(square) - log(rising)
    return value, far - 0.5 * inverse - square * _stirling_slope(square) - slope / rising


@inline
def _log_expit(eta: Lanes) -> tuple[Lanes, Lanes]:
    small = exp(choose(eta, 0.0 - eta, eta))
    return choose(eta, 0.0, eta) - log(1.0 + small), choose(eta, small, 1.0) / (1.0 + small)


@inline
def _normal_tail(z: Lanes) -> tuple[Lanes, Lanes]:
    """Return log Φ(z) and its slope."""
    inverse = 1.0 / (choose(z, z, 0.0 - z) + 4.0)
    mills, log_density = (
        _scaled_mills(1.0 - 8.0 * inverse) * inverse,
        -0.5 * z * z - _LOG_ROOT_TWO_PI,
    )
    density = exp(log_density)
    share = choose(z, 1.0 - density * mills, mills)
    return log(share) + choose(z, 0.0, log_density), choose(z, density, 1.0) / share


@inline
def _student_tail(z: Lanes, nu: float, k: Lanes, k_slope: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return log T(z), and its slopes by z and ν, given the log density k at 0.

    With u² = ν log(1 + z² / ν), a tail is ∫ exp(k − u² / 2) u / √(ν (1 − exp(−u² / ν))) du.
    """
    square = nu * log(1.0 + z * z / nu)
    start = sqrt(square)
    half, mass, moment = 0.5 * (sqrt(square + 56.0) - start), lanes(0.0), lanes(0.0)
    for node in range(len(_NODES)):
        u = start + half * (1 + _NODES[node])
        loss = _one_minus_exp(u * u / nu)
        part = _WEIGHTS[node] * exp(0.5 * (square - u * u)) * u / sqrt(nu * loss)
        mass += part
        moment += part * ((nu + 1) * loss - u * u)
    log_tail = k - 0.5 * square + log(half * mass)
    tail, by_nu = exp(log_tail), k_slope + moment / (2 * nu * mass)
    value = choose(z, log(1.0 - tail), log_tail)
    slope = exp(k - 0.5 * (1 + 1 / nu) * square - value)
    return value, slope, by_nu * choose(z, tail / (tail - 1.0), 1.0)


@inline
def of_shape(code: int, shape: float) -> tuple[Lanes, Lanes]:
    """Return the part of a log density that depends on the shape alone, and its slope."""
    if code in (STUDENT, STUDENT_TAIL):
        upper, lower = _log_gamma(lanes(shape / 2 + 0.5)), _log_gamma(lanes(shape / 2))
        value = upper[0] - lower[0] - 0.5 * math.log(shape * math.pi)
        return value, 0.5 * (upper[1] - lower[1] - 1 / shape)
    if code in (NEGATIVE_BINOMIAL, GAMMA, BETA):
        return _log_gamma(lanes(shape))
    return lanes(0.0), lanes(0.0)


@inline
def scaled_density(
    code: int, eta: Lanes, v: Lanes, nu: float, k: Lanes, k_slope: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return a density or a tail at z = η / σ, and its slopes by η, v and ν."""
    precision = exp(-0.5 * v)
    z, by_nu, jacobian = eta * precision, lanes(0.0), 0.5 if code in (NORMAL, STUDENT) else 0.0
    if code == NORMAL:
        value, by_z = -0.5 * z * z - _LOG_ROOT_TWO_PI, 0.0 - z
    elif code == NORMAL_TAIL:
        value, by_z = _normal_tail(z)
    elif code == STUDENT:
        spread, by_z = log(1.0 + z * z / nu), -(nu + 1) * z / (nu + z * z)
        value, by_nu = k - 0.5 * (nu + 1) * spread, k_slope - 0.5 * (spread + by_z * z / nu)
    else:
        value, by_z, by_nu = _student_tail(z, nu, k, k_slope)
    return value - jacobian * v, by_z * precision, -jacobian - 0.5 * by_z * z, by_nu


@inline
def linked_density(
    code: int, eta: Lanes, y: Lanes, shape: float, k: Lanes, k_slope: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a density that has no variance, and its slopes by η and the shape."""
    by_shape = lanes(0.0)
    if code == LOGISTIC:
        value, slope = _log_expit(eta)
    elif code == POISSON:
        mean = exp(eta)
        value, slope = y * eta - mean, y - mean
    elif code in (GAP, CLOGLOG):  # log(1 − exp(−x)), where x is η or its exponential
        x = eta if code == GAP else exp(eta)
        loss = _one_minus_exp(x)
        value, slope = log(loss), (1.0 - loss) / loss * (lanes(1.0) if code == GAP else x)
    elif code == NEGATIVE_BINOMIAL:
        odds = eta - math.log(shape)
        (log_q, p), (gamma, digamma) = _log_expit(0.0 - odds), _log_gamma(y + shape)
        value, slope = gamma - k + (shape + y) * log_q + y * odds, y - (shape + y) * p
        by_shape = digamma - k_slope + log_q - slope / shape
    elif code == GAMMA:  # η is log(reading / mean)
        ratio = exp(eta)
        inner = math.log(shape) + eta - ratio
        value, slope, by_shape = shape * inner - k, shape * (1.0 - ratio), inner + 1.0 - k_slope
    else:  # beta, where y is the reading's logit
        odds, rest = exp(eta), _log_expit(0.0 - y)[0]
        p, q = odds / (1.0 + odds), 1.0 / (1.0 + odds)
        a, b = _log_gamma(shape * p), _log_gamma(shape * q)
        value, slope = k - a[0] - b[0] + shape * (p * y + rest), shape * p * q * (y - a[1] + b[1])
        by_shape = k_slope + p * (y - a[1]) - q * b[1] + rest
    return value, slope, by_shape

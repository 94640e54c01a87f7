import numba
import numpy as np
import pytest

from jmlib.kernel.lanes import LANES, exp, log, total


@numba.njit
def exp_and_log(x):
    result = np.empty((2, len(x)))
    for k in range(len(x)):
        result[0, k], result[1, k] = total(exp(x[k])) / LANES, total(log(x[k])) / LANES
    return result


def test_exp_matches_numpy():
    x = np.r_[np.linspace(-700, 700, 20001), np.linspace(-1, 1, 2001)]
    np.testing.assert_allclose(exp_and_log(x)[0], np.exp(x), rtol=1e-13)


def test_log_matches_numpy():
    x = np.r_[np.geomspace(1e-300, 1e300, 20001), np.linspace(0.5, 2, 3001)]
    np.testing.assert_allclose(exp_and_log(x)[1], np.log(x), rtol=1e-14)


def test_exp_saturates_where_it_would_overflow():
    found = exp_and_log(np.array([-np.inf, -1e4, 1e4, np.inf]))[0]
    assert found == pytest.approx(np.exp([-700, -700, 700, 700]), rel=1e-13, abs=0)


def test_what_is_not_finite_is_not_hidden():
    assert np.isnan(exp_and_log(np.array([np.nan]))).all()
    assert not np.isfinite(exp_and_log(np.array([np.inf]))[1, 0])


def test_the_log_of_what_is_not_positive_is_not_a_number():
    assert np.isnan(exp_and_log(np.array([0.0, -0.0, -1e-300, -1.0, -np.inf]))[1]).all()

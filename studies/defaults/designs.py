"""Studies that test the default baseline and the default priors, simulated in plain NumPy."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

type Tables = tuple[pd.DataFrame, pd.DataFrame]
type Curve = Callable[[np.ndarray], np.ndarray]

HAZARDS: dict[str, tuple[Curve, list[float]]] = {
    "early spike": (
        lambda t: -np.log(0.1 * np.exp(-t * 365 / 3) + 0.9 * np.exp(-t / 25)),
        [2 / 365, 7 / 365, 30 / 365, 0.5, 2, 5],
    ),
    "middle spike": (
        lambda t: 0.04 * t + 0.15 * special.ndtr((t - 4) / 0.05),
        [2, 3.8, 4, 4.2, 5, 8],
    ),
    "late start": (lambda t: 0.002 * t + 0.12 * np.fmax(t - 3, 0), [2, 3, 3.5, 4, 6, 9]),
}
"""Each baseline's cumulative hazard by year, and the times at which survival is estimated."""

_LEVEL_EFFECT = 0.5


def _tables(times: np.ndarray, y: np.ndarray, death: np.ndarray, end: float) -> Tables:
    subjects = pd.DataFrame({"id": range(len(y)), "exit": np.fmin(death, end), "died": death < end})
    who, visit = np.nonzero(times <= subjects[["exit"]].to_numpy())
    return pd.DataFrame({"id": who, "t": times[visit], "y": y[who, visit]}), subjects


def sharp_study(shape: str, seed: int, n: int = 500) -> Tables:
    """Simulate ten years in which the hazard depends on each subject's level."""
    rng, times = np.random.default_rng(seed), np.arange(10.0)
    grid, level = (
        np.r_[0, np.geomspace(1e-5, 0.3, 500), 0.3 + np.arange(1, 9701) / 1000],
        rng.normal(size=n),
    )
    needed = rng.exponential(size=n) / np.exp(_LEVEL_EFFECT * level)
    death = np.interp(needed, HAZARDS[shape][0](grid), grid, right=np.inf)
    return _tables(times, level[:, None] + rng.normal(0, 0.5, (n, len(times))), death, 10)


def true_survival(shape: str) -> dict[float, float]:
    """Average survival over the levels."""
    (cumulative, times), (x, w) = HAZARDS[shape], special.roots_hermitenorm(60)
    survival = np.exp(-np.outer(cumulative(np.array(times)), np.exp(_LEVEL_EFFECT * x)))
    return dict(zip(map(float, times), survival @ w / w.sum(), strict=True))


END = 4
_EDGES = np.linspace(0, END, 801)
_T = (_EDGES[1:] + _EDGES[:-1]) / 2
_MASS = special.erf(_T / 2**0.5) / special.erf(END / 2**0.5)
_MOMENT = -np.expm1(-(_T**2) / 2) * (2 / np.pi) ** 0.5 / special.erf(END / 2**0.5)

TERMS: dict[str, tuple[np.ndarray | float, np.ndarray | float]] = {
    "value(y)": (1, _T),
    "value(y, lag=1)": (1, np.fmax(_T - 1, 0)),
    "slope(y)": (0, 1),
    "area(y)": (_T, _T**2 / 2),
    "average(y)": (1, _T / 2),
    "weighted_area(y, scale=1)": (_MASS, _T * _MASS - _MOMENT),
    "effects(y)[t]": (0, 1),
    "value(y) + value(y, lag=1)": (0, np.fmin(_T, 1)),
}
"""What a subject's intercept and slope are multiplied by in each term.

In the last, the hazard depends on the year's change, so the two coefficients are opposite.
"""

SPREADS = {"small": 0.001, "large": 1.0}
"""The SD of the slopes. That of the intercepts is 1, and the noise is half the slopes' SD."""
VARIANCE_SPREADS = {"small": 0.3, "large": 2.0}
"""The SD of the log variances. Readings could not show a thousandth of 2."""


def association(term: str, spread: str) -> float:
    """Return the coefficient that gives a log hazard ratio of 0.6 for one SD, at mid follow-up."""
    if term == "log_variance(y)":
        return 0.6 / VARIANCE_SPREADS[spread]
    level, slope = (np.broadcast_to(x, _T.shape)[len(_T) // 2] for x in TERMS[term])
    return 0.6 / np.hypot(level, slope * SPREADS[spread])


def spread_study(term: str, spread: str, seed: int, n: int = 200) -> Tables:
    """Simulate four years in which the hazard depends on one term."""
    rng = np.random.default_rng(seed)
    level, own = rng.normal(size=(2, n, 1))
    if term == "log_variance(y)":
        times, value = np.arange(0, END, 0.04), own * VARIANCE_SPREADS[spread]
        y = level + np.exp(value / 2) * rng.normal(size=(n, len(times)))
    else:
        times, slope = np.arange(0, END, 0.25), own * SPREADS[spread]
        value = level * TERMS[term][0] + slope * TERMS[term][1]
        y = level + slope * times + rng.normal(0, SPREADS[spread] / 2, (n, len(times)))
    cells = 0.15 * np.exp(association(term, spread) * value) * np.diff(_EDGES)
    cumulative, needed = np.c_[np.zeros(n), cells.cumsum(axis=1)], rng.exponential(size=n)
    death = [
        np.interp(*pair, _EDGES, right=np.inf) for pair in zip(needed, cumulative, strict=True)
    ]
    return _tables(times, y, np.array(death), END)

"""Simulated cohorts from the model of Keizer et al. (2019, arXiv:1912.06398)."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from jmlib.generation.process import ProbitTreatment
from jmlib.model.markers import Marker
from jmlib.model.parameters import Key
from jmlib.simulation.simulator import Simulator

_TERMS = ("Intercept", "year", "after(start)", "since(start)")
_EFFECTS = (*_TERMS, "log_variance")
_MODEL: dict[str, Any] = {
    "marker": Marker(
        "sbp ~ year + after(start) + since(start) + (year + after(start) + since(start) | id)",
        variance="after(start) + (1 | id)",
    ),
    "event": "Surv(followup, cvd) ~ value(sbp) + log_variance(sbp)",
    "id": "id",
    "time": "year",
}


def _keyed(
    *,
    mean: Sequence[float],
    log_variance: Sequence[float],
    sds: Sequence[float],
    correlations: Sequence[float],
    association: Sequence[float],
    weibull: Sequence[float],
) -> dict[Key, float]:
    """Name the values as ``summary()`` does. Correlations run along the upper triangle's rows."""
    parts = [
        ("sbp", _TERMS, mean),
        ("sbp variance", ["Intercept", "after(start)"], log_variance),
        ("random effects", [f"sd({effect})" for effect in _EFFECTS], sds),
        ("random effects", [f"cor({a}, {b})" for a, b in combinations(_EFFECTS, 2)], correlations),
        ("event", ["value(sbp)", "log_variance(sbp)"], association),
        ("baseline", ["log_rate", "shape"], weibull),
    ]
    return {
        (part, term): value
        for part, terms, values in parts
        for term, value in zip(terms, values, strict=True)
    }


def keizer_design(visits: int = 30) -> Simulator:
    """Return the design of Keizer et al.'s simulation study (their section 5.1).

    The data are simulated, in arbitrary units, with the column names of `framingham_like`. Visit
    j falls at a uniform time in [j, j + 1), and follow-up ends at the last one.

    Two values differ from the paper's text. It prints the probit slope as −0.05, which would treat
    almost nobody. With +0.05, about 28% would be treated within 30 visits (it reports 30%), and
    about 24% are treated before their event. And the residual variance before treatment is 2, as
    in its tables, where the text gives that figure for the SD.

    Parameters
    ----------
    visits : int
        The number of planned visits. The paper uses 30, 45 and 60.

    Examples
    --------
    >>> design = keizer_design()
    >>> visits, subjects = design.draw(500, seed=1)
    >>> list(visits), float(design.parameters["event", "log_variance(sbp)"])
    (['id', 'year', 'sbp'], 0.2)
    """
    if not isinstance(visits, int | np.integer) or visits < 2:
        raise ValueError(f"visits is a whole number of at least 2, not {visits!r}.")
    covariance = np.array(
        [
            [4, -0.02, -0.2, -0.05, 0.6],
            [-0.02, 0.005, -0.015, 0.005, 0.01],
            [-0.2, -0.015, 1, -0.02, -0.1],
            [-0.05, 0.005, -0.02, 0.015, -0.025],
            [0.6, 0.01, -0.1, -0.025, 0.3],
        ]
    )
    sds = np.sqrt(np.diag(covariance))
    return Simulator(
        **_MODEL,
        parameters=_keyed(
            mean=[12, 0.1, -0.3, -0.05],
            log_variance=[math.log(2), 0.5],
            sds=sds.tolist(),
            correlations=(covariance / np.outer(sds, sds))[np.triu_indices(5, 1)].tolist(),
            association=[0.05, 0.2],
            weibull=[-1.5 * math.log(150), 1.5],
        ),
        schedule=lambda rng, n: np.arange(1, visits + 1) + rng.random((n, visits)),
        treatment=ProbitTreatment("sbp", intercept=-3, slope=0.05),
    )


def framingham_like(parameters: Mapping[Key, float] | None = None, **changes: Any) -> Simulator:
    """Return a simulated cohort that follows Keizer et al.'s estimates for Framingham.

    These are not Framingham data, and results from them are not findings about blood pressure.
    ``sbp`` is in mmHg, ``year`` counts from entry, and ``start`` is the exam at which treatment
    was prescribed. The original cohort had 5,209 people.

    **From the paper** come every value of its Table 3, the correlations of its Table 4, the
    variance of treatment's immediate effect (111.41) and exams every two years.

    **Assumed**, because it does not report them, are:

    - the SDs of the intercept (19 mmHg), the slope (0.7 mmHg a year), treatment's change to the
      slope (1 mmHg a year) and the log variance (0.6);
    - a Weibull baseline with shape 1.6 and log rate −10.3;
    - treatment at an exam with probability Φ(−6 + 0.03 × reading), never stopped;
    - 20 exams, 40 years of follow-up, and random loss at a rate of 0.01 a year.

    About 45% of subjects are then treated, and about 45% have the event.

    Parameters
    ----------
    parameters : dict, optional
        True values to replace, keyed like ``summary()``.
    **changes
        Other arguments of `Simulator` to replace, such as ``schedule`` or ``treatment``.

    Examples
    --------
    >>> cohort = framingham_like()
    >>> visits, subjects = cohort.draw(300, seed=1)
    >>> sorted(subjects), float(cohort.parameters["sbp", "after(start)"])
    (['cvd', 'followup', 'id', 'start'], -2.64)
    """
    truth = _keyed(
        mean=[128.963, 0.741, -2.640, -0.516],
        log_variance=[2 * math.log(11.524), 0.5567],
        sds=[19, 0.7, math.sqrt(111.41), 1, 0.6],
        correlations=[
            -0.1763, -0.0986, -0.2360, 0.6285,
            -0.2782, -0.5728, 0.2691,
            -0.1319, -0.1241,
            -0.3713,
        ],
        association=[0.01539, 0.3829],
        weibull=[-10.3, 1.6],
    )  # fmt: skip
    design: dict[str, Any] = {
        "schedule": np.arange(0, 40, 2),
        "end": 40,
        "dropout": 0.01,
        "treatment": ProbitTreatment("sbp", intercept=-6, slope=0.03),
    }
    return Simulator(parameters=truth | dict(parameters or {}), **_MODEL | design | changes)

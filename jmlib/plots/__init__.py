"""The book's figure style, and the plots that several of its chapters share.

Each function draws on the axes given as ``ax``, or on new ones, and returns them.
"""

from jmlib.plots.accuracy import calibration, roc
from jmlib.plots.checks import (
    baseline_hazard,
    cox_snell,
    observed_and_expected,
    predictive_check,
    prior_updating,
    residual_quantiles,
    serial_correlation,
)
from jmlib.plots.diagram import diagram
from jmlib.plots.forest import forest
from jmlib.plots.prediction import landmarks, prediction
from jmlib.plots.style import ARM_COLORS, METHOD_COLORS, PALETTE, use_style
from jmlib.plots.survival import kaplan_meier

__all__ = [
    "ARM_COLORS",
    "METHOD_COLORS",
    "PALETTE",
    "baseline_hazard",
    "calibration",
    "cox_snell",
    "diagram",
    "forest",
    "kaplan_meier",
    "landmarks",
    "observed_and_expected",
    "prediction",
    "predictive_check",
    "prior_updating",
    "residual_quantiles",
    "roc",
    "serial_correlation",
    "use_style",
]


def __dir__() -> list[str]:
    return __all__

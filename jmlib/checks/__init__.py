"""Does the model fit? Each check returns a tidy table, which `jmlib.plots` can draw."""

from jmlib.checks.predictive import posterior_predictive, prior_predictive
from jmlib.checks.residuals import (
    event_residuals,
    marker_residuals,
    observed_and_expected,
    serial_correlation,
)
from jmlib.checks.updating import prior_updating

__all__ = [
    "event_residuals",
    "marker_residuals",
    "observed_and_expected",
    "posterior_predictive",
    "prior_predictive",
    "prior_updating",
    "serial_correlation",
]


def __dir__() -> list[str]:
    return __all__

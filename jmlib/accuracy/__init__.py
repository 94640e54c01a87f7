"""How well predicted risks match what happened, whichever model made them."""

from jmlib.accuracy.folds import cross_validate
from jmlib.accuracy.measures import auc, brier, calibration, roc

__all__ = ["auc", "brier", "calibration", "cross_validate", "roc"]


def __dir__() -> list[str]:
    return __all__

"""How well predicted risks match what happened, whichever model made them."""

from jmlib.accuracy.evaluation import Evaluation, evaluate
from jmlib.accuracy.folds import cross_validate
from jmlib.accuracy.measures import auc, brier, calibration, roc

__all__ = ["Evaluation", "auc", "brier", "calibration", "cross_validate", "evaluate", "roc"]


def __dir__() -> list[str]:
    return __all__

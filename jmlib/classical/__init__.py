"""The analyses that a joint model is compared with: start-stop rows and the Cox model."""

from jmlib.classical.regression import cox
from jmlib.classical.result import CoxFit
from jmlib.classical.rows import start_stop

__all__ = ["CoxFit", "cox", "start_stop"]


def __dir__() -> list[str]:
    return __all__

"""Simulated studies from any model that jmlib can state."""

from jmlib.generation.process import ProbitTreatment
from jmlib.simulation.keizer import framingham_like, keizer_design
from jmlib.simulation.performance import Study, stored_path
from jmlib.simulation.sapit import sapit_like
from jmlib.simulation.simulator import Simulator
from jmlib.simulation.study import run_study

__all__ = [
    "ProbitTreatment",
    "Simulator",
    "Study",
    "framingham_like",
    "keizer_design",
    "run_study",
    "sapit_like",
    "stored_path",
]


def __dir__() -> list[str]:
    return __all__

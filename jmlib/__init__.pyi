from . import accuracy, checks, classical, datasets, plots, simulation
from .comparison import compare
from .errors import ConvergenceWarning, DataError, DataWarning
from .fit import JointFit, load
from .formula.splines import ns
from .model import JointModel
from .preparation.split import split
from .preparation.treatment import treatment_times
from .simulation.simulator import Simulator
from .structure.baselines import Piecewise, Spline, Weibull
from .structure.markers import Marker

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "JointFit",
    "JointModel",
    "Marker",
    "Piecewise",
    "Simulator",
    "Spline",
    "Weibull",
    "accuracy",
    "checks",
    "classical",
    "compare",
    "datasets",
    "load",
    "ns",
    "plots",
    "simulation",
    "split",
    "treatment_times",
]

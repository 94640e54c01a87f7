"""What each parameter is for, and the values that it can take."""

import math
from enum import Enum, auto
from typing import NamedTuple

type Key = tuple[str, str]
"""A parameter's (part, term), as in ``summary()``."""


class Role(Enum):
    """A parameter's job. Nothing should tell it from the parameter's name."""

    OTHER = auto()
    ASSOCIATION = auto()
    """The coefficient of a marker term in a hazard."""
    LEVEL = auto()
    """An intercept of a log baseline hazard."""
    TREND = auto()
    """A log baseline hazard's slope over time."""
    SMOOTHING = auto()
    """The SD of some penalised parameters. It is part of their prior, and not of the likelihood."""
    PENALISED = auto()
    """One of many that share a prior, and mean little one by one."""


class Parameter(NamedTuple):
    """A role and bounds."""

    role: Role = Role.OTHER
    lower: float = -math.inf
    upper: float = math.inf


type Parameters = dict[Key, Parameter]

FREE, POSITIVE = Parameter(), Parameter(lower=0)

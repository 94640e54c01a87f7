"""Fits whose draws are given, and not sampled."""

import numpy as np

import jmlib as jm
from jmlib.posterior.fitted import Fitted


def made_up(model, values, statistics=None, *, data=True):
    """`values` is by chain, draw and parameter."""
    statistics = statistics or {"diverging": np.zeros(np.shape(values)[:2], bool)}
    observed = model._observed if data else None
    return jm.JointFit(Fitted(model._spec, values, statistics, model._coordinates, observed))

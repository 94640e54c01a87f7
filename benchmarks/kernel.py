"""The time of one gradient, beside its floor: the exponentials in it, and nothing else."""

import ctypes
import timeit
from typing import Any, NamedTuple

import numpy as np

import jmlib as jm
from jmlib.inference.evaluator import Evaluator
from jmlib.inference.sampler import tuned
from jmlib.kernel.compiled import entry_point
from jmlib.kernel.lanes import exp
from jmlib.kernel.memory import LaneFloats, Pinned, aligned
from jmlib.model.priors.coordinates import pack_coordinates


class _Exponentials(NamedTuple):
    count: int
    given: LaneFloats
    result: LaneFloats

    def fits(self) -> bool:
        return len(self.given) == len(self.result) == 64


def _exponentiate(pointer: Any) -> int:
    job = pointer[0]
    for k in range(job.count):
        job.result[k & 63] = exp(job.given[k & 63])
    return 1


def seconds(model: jm.JointModel) -> dict[str, float]:
    """Return the least time of a gradient, and of as many of the kernel's own exponentials."""
    evaluator = Evaluator(model._spec, model._observed)
    _, posterior = tuned(evaluator, pack_coordinates(model._coordinates, model._spec), 0)
    data = posterior.data
    count = len(data.hazard.weight) + len(data.readings.y) * (2 if data.readings.variances else 1)
    count += (len(data.entry.hazard.weight) + data.blocks) * len(data.entry.weight)
    floor = Pinned(_Exponentials(count, aligned(64), aligned(64)))
    point, gradient, value = np.zeros(posterior.size), np.zeros(posterior.size), ctypes.c_double()
    addresses = point.ctypes.data, gradient.ctypes.data, ctypes.addressof(value)
    arguments = posterior.size, *addresses, posterior.pinned.address
    exponentiate = entry_point(_exponentiate, floor.kind)[1]
    calls = {
        "gradient": lambda: posterior.call(*arguments),
        "exponentials": lambda: exponentiate(floor.address),
    }
    return {
        name: min(timeit.repeat(call, number=40, repeat=9)) / 40 for name, call in calls.items()
    }

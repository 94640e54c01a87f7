"""The kernel's posterior as a PyMC model."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

from jmlib.kernel.density import LogPosterior
from jmlib.model.specification import Specification
from jmlib.posterior.summaries import variables


class _LogPosterior(Op):
    """The log density of a point, and its gradient."""

    def __init__(self, posterior: LogPosterior) -> None:
        self.posterior = posterior

    def make_node(self, point: Any) -> Any:  # type: ignore[override]
        return Apply(self, [point], [pt.dscalar(), point.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        value, outputs[1][0] = self.posterior(inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return [cotangents[0] * outputs[1]]


class _Parameters(Op):
    """The reported parameters at a point."""

    def __init__(self, spec: Specification, posterior: LogPosterior) -> None:
        self.spec, self.posterior = spec, posterior

    def make_node(self, point: Any) -> Any:  # type: ignore[override]
        return Apply(
            self, [point], [pt.tensor(dtype="float64", shape=(len(self.spec.parameters),))]
        )

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.spec.report(self.posterior.parameters(inputs[0][None]))[0]


@numba_funcify.register(_LogPosterior)
@numba_funcify.register(_Parameters)
def _through_python(op: Op, node: Any, **options: Any) -> Any:
    """Call back into Python, which costs little here, without PyTensor's warning that it may."""
    with warnings.catch_warnings(action="ignore"):
        return generate_fallback_impl(op, node, **options)


def as_pymc(spec: Specification, posterior: LogPosterior) -> pm.Model:
    """Wrap a posterior, with a deterministic for each part of the model."""
    groups = variables(keys := list(spec.parameters))
    coords = {f"{name}_term": [keys[j][1] for j in rows] for name, rows in groups.items()}
    with pm.Model(coords=coords) as model:
        point = pm.Flat("whitened", shape=posterior.size)
        pm.Potential("log_posterior", _LogPosterior(posterior).make_node(point).outputs[0])
        theta = _Parameters(spec, posterior).make_node(point).outputs[0]
        for name, rows in groups.items():
            pm.Deterministic(name, theta[np.array(rows)], dims=f"{name}_term")
    return model

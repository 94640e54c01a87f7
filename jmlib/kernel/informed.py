"""Let the event into the whitening, for when it says more about the effects than the readings do.

Near a pilot run's values, the event's log-likelihood is about Σ (pull × η − precision × η² / 2)
over nodes. With η = η₀ + Aᵀr, that adds Σ precision AAᵀ to P and Σ (pull − precision η₀) A to h.
Both follow the parameters, so z stays near standard normal even where an association's coefficient
ranges widely. Like the rest of the whitening, this changes the variables and not the posterior.
"""

from typing import NamedTuple

from jmlib.kernel.coefficients import Coefficients, Products, layers_of, row_in
from jmlib.kernel.hazard import AtNodes, Hazard
from jmlib.kernel.lanes import Lanes
from jmlib.kernel.memory import LaneFloats, inline
from jmlib.kernel.whitening import Effects


class Informed(NamedTuple):
    """The quadratic at each node, if any."""

    precision: LaneFloats
    pull: LaneFloats

    def fits(self) -> bool:
        """Whether its arrays agree."""
        return len(self.precision) == len(self.pull)


class Stage(NamedTuple):
    """A block, and the first effect that is not yet placed in it."""

    block: int
    low: int


@inline
def _linearise(
    f: Informed,
    h: Hazard,
    products: Products,
    at: Stage,
    node: int,
    c: Coefficients,
    x: Effects,
    eta: Lanes,
) -> Lanes:
    """Fill A, and return pull − precision η₀, where η₀ includes the placed effects."""
    for i in range(len(x.r)):
        x.A[i] = 0.0
    for k in range(layers_of(h.random, c)):
        row = row_in(h.random, node, k, c)
        for entry in range(h.random.start[row], h.random.start[row + 1]):
            column = h.random.column[entry]
            x.A[products.effect[column]] += c.value[column] * h.random.value[entry]
    for i in range(at.low):
        eta += x.A[i] * x.r[i]
    return f.pull[node] - f.precision[node] * eta


@inline
def inform(
    f: Informed,
    h: Hazard,
    products: Products,
    at: Stage,
    c: Coefficients,
    nodes: AtNodes,
    x: Effects,
) -> None:
    """Add the event's share to P and h."""
    first = h.start[at.block * h.segments]
    for node in range(first, h.start[(at.block + 1) * h.segments]):
        pull = _linearise(f, h, products, at, node, c, x, nodes.fixed[node - first])
        for i in range(at.low, len(x.r)):
            x.h[i] += pull * x.A[i]
            weighted = f.precision[node] * x.A[i]
            for j in range(at.low, i + 1):
                x.P[i, j] += weighted * x.A[j]


@inline
def pull_inform(
    f: Informed,
    h: Hazard,
    products: Products,
    at: Stage,
    c: Coefficients,
    nodes: AtNodes,
    x: Effects,
) -> None:
    """Reverse `inform`, while P and h hold their gradients."""
    first = h.start[at.block * h.segments]
    for node in range(first, h.start[(at.block + 1) * h.segments]):
        pull = _linearise(f, h, products, at, node, c, x, nodes.fixed[node - first])
        eta_bar = 0.0 * pull
        for i in range(at.low, len(x.r)):
            x.A_bar[i] = pull * x.h[i]
            eta_bar -= f.precision[node] * x.A[i] * x.h[i]
            for j in range(at.low, i + 1):
                bar = f.precision[node] * x.P[i, j]
                x.A_bar[i] += bar * x.A[j]
                x.A_bar[j] += bar * x.A[i]
        nodes.fixed_bar[node - first] += eta_bar
        for i in range(at.low):
            x.A_bar[i] = eta_bar * x.r[i]
            x.r_bar[i] += eta_bar * x.A[i]
        for k in range(layers_of(h.random, c)):
            row = row_in(h.random, node, k, c)
            for entry in range(h.random.start[row], h.random.start[row + 1]):
                column = h.random.column[entry]
                c.bar[column] += x.A_bar[products.effect[column]] * h.random.value[entry]

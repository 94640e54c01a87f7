"""All of a cohort's arrays, with quadrature that is refined until it is accurate."""

import numpy as np

from jmlib.data.cohort import Cohort, Times
from jmlib.data.followup import FollowUp
from jmlib.inference import entry
from jmlib.inference.guide import pack_readings
from jmlib.inference.hazards import Nodes, joined, pack_hazard, place_nodes, with_events
from jmlib.inference.packing import Catalogue
from jmlib.inference.preconditioner import by_lane
from jmlib.kernel.hazard import Entry, Hazard
from jmlib.kernel.informed import Informed
from jmlib.kernel.jobs import EFFECTS, Draws, Integrator, cumulative_hazards
from jmlib.kernel.lanes import LANES
from jmlib.kernel.likelihood import Likelihood
from jmlib.kernel.memory import aligned
from jmlib.model.specification import Specification

TOLERANCE = 3e-4
"""The relative error allowed in a cumulative hazard, at central parameters and likely effects."""
ENTRY_TOLERANCE = 3e-3
"""The relative error allowed in a subject's chance of being event-free at entry."""

type Rule = tuple[np.ndarray, np.ndarray]


class Assembly:
    """A cohort laid out for the engine.

    Parameters
    ----------
    effort
        Scales the number of quadrature nodes.
    fitted
        Whether this is the likelihood that is fitted, to which ``integration="visits"`` applies.

    Attributes
    ----------
    slot
        Each subject's lane, counted through all blocks. Lanes left over hold nobody.
    data
        The engine's arrays.
    """

    def __init__(
        self,
        spec: Specification,
        cohort: Cohort,
        follow_up: FollowUp,
        *,
        effort: float = 1,
        fitted: bool = True,
    ) -> None:
        self.spec, self.cohort, self.follow_up = spec, cohort, follow_up
        self.catalogue, self.blocks = Catalogue(spec), -(-len(cohort) // LANES)
        self.effort = np.full(len(cohort), float(effort))
        self.hold_at: dict[str, Times] = {}
        if fitted and spec.integration == "visits":
            readings = {marker.name: marker.readings(cohort)[0] for marker in spec.markers}
            self.hold_at = {name: Times(at.subject, at.time) for name, at in readings.items()}
        nodes = self._to_exit(self.effort)
        sizes = np.bincount(np.concatenate([n.subject for n in nodes]), minlength=len(cohort))
        order = np.lexsort((follow_up.exit, sizes, spec.stratum(cohort)))
        self.slot = np.argsort(order)
        self.readings = pack_readings(spec.markers, cohort, self.slot, self.blocks, self.catalogue)
        self.before = self.hazard(self._from_origin(follow_up.entry), self.effort)
        self.entry_effort = float(effort)
        self.rule = entry.standard_rule(spec.size, 2, effort)
        if not np.any(follow_up.entry > spec.origin):
            self.rule = self.rule[0][:0], self.rule[1][:0]
        self.axes = np.tile(np.eye(spec.size), (self.blocks * LANES, 1, 1))
        self._finish(nodes)

    def _from_origin(self, time: np.ndarray) -> np.ndarray:
        return np.c_[np.full(len(time), self.spec.origin), time]

    def _nodes(self, edges: np.ndarray, effort: np.ndarray) -> list[Nodes]:
        visits = list(self.hold_at.values())
        return [place_nodes(c, self.cohort, edges, effort, visits) for c in self.spec.causes]

    def _to_exit(self, effort: np.ndarray) -> list[Nodes]:
        """Place nodes from the origin to each exit.

        Those before entry are the ones in `before`, so that their errors cancel in the likelihood.
        """
        entry, exit = self.follow_up.entry, self.follow_up.exit
        parts = (
            self._nodes(edges, effort) for edges in (self._from_origin(entry), np.c_[entry, exit])
        )
        return [joined(pair) for pair in zip(*parts, strict=True)]

    def _pack(self, nodes: list[Nodes], intervals: int) -> Hazard:
        return pack_hazard(
            self.spec, self.cohort, nodes, intervals, self.slot, self.catalogue, self.hold_at
        )

    def _with_events(self, nodes: list[Nodes]) -> Hazard:
        exit, cause = self.follow_up.exit, self.follow_up.cause
        ended = [np.flatnonzero(cause == k) for k in range(len(nodes))]
        return self._pack(
            [with_events(n, i, exit[i]) for n, i in zip(nodes, ended, strict=True)], 1
        )

    def _finish(self, nodes: list[Nodes]) -> None:
        hazard, q = self._with_events(nodes), self.spec.size
        before = Entry(self.before, by_lane(self.rule[0] @ self.axes.mT), self.rule[1])
        uninformed = Informed(aligned(0), aligned(0))
        products = self.catalogue.products()
        self.data = Likelihood(self.blocks, q, products, self.readings, hazard, before, uninformed)

    def since_entry(self) -> Likelihood:
        """Return the likelihood of time at risk alone, which ignores that entrants are survivors.

        It is a safe source of starting values. With effects held fixed, the true one is not.
        """
        if not len(self.rule[1]):
            return self.data
        hazard = self._with_events(
            self._nodes(np.c_[self.follow_up.entry, self.follow_up.exit], self.effort)
        )
        nobody = self.data.entry._replace(weight=np.empty(0))
        return self.data._replace(products=self.catalogue.products(), hazard=hazard, entry=nobody)

    def hazard(self, edges: np.ndarray, effort: np.ndarray | float = 2) -> Hazard:
        """Pack the hazards in the intervals between each subject's row of `edges`."""
        nodes = self._nodes(edges, np.broadcast_to(effort, len(edges)))
        return self._pack(nodes, edges.shape[1] - 1)

    def in_lanes(self, effects: np.ndarray) -> np.ndarray:
        """Move effects, whose last axes are subject and effect, to the subjects' lanes."""
        placed = np.zeros((*effects.shape[:-2], self.blocks * LANES, effects.shape[-1]))
        placed[..., self.slot, :] = effects
        return placed

    def cumulative(
        self, hazard: Hazard, theta: np.ndarray, effects: np.ndarray, first: int = 0
    ) -> np.ndarray:
        """Integrate packed hazards, for the lanes from block `first` on.

        `effects` is by draw, point, lane and effect. The result is by interval, cause, draw,
        point and lane.
        """
        result = cumulative_hazards(self.catalogue.products(), hazard, theta, effects, first)
        return result.reshape(-1, len(self.spec.causes), *result.shape[1:])

    def _to_entry(self, draw: Draws, points: np.ndarray) -> np.ndarray:
        """Return the hazard up to entry at standardised effects, which are by point and lane."""
        effects = np.broadcast_to(points, (len(points), *self.axes.shape[:2])) @ draw.root[0].T
        return self.cumulative(self.before, draw.theta, effects[None]).sum(axis=(0, 1, 2))

    def _aimed(self, draw: Draws, effort: float) -> tuple[Rule, np.ndarray]:
        q = self.spec.size
        axes, steepness = entry.directions(q, lambda grid: self._to_entry(draw, grid[:, None]))
        return entry.standard_rule(q, steepness, effort), axes

    def _entry_error(self, draw: Draws) -> np.ndarray:
        """Return each lane's error in log survival to entry, judged by a finer rule."""
        used, better = (
            weights @ np.exp(-self._to_entry(draw, (points @ axes.mT).swapaxes(0, 1))) + 1e-300
            for (points, weights), axes in [
                (self.rule, self.axes),
                self._aimed(draw, 1.6 * self.entry_effort),
            ]
        )
        return np.log(used / better)

    def aim(self, central: Draws) -> None:
        """Turn and space the rule for delayed entry to suit these parameters."""
        if len(self.rule[1]):
            self.rule, self.axes = self._aimed(central, self.entry_effort)
            rule = Entry(self.before, by_lane(self.rule[0] @ self.axes.mT), self.rule[1])
            self.data = self.data._replace(entry=rule)

    def entry_is_accurate(self, draws: Draws) -> bool:
        """Whether the rule for delayed entry holds across these draws."""
        if not len(self.rule[1]):
            return True
        rows = range(len(draws.theta))
        errors = [self._entry_error(draws.take(slice(k, k + 1))).sum() for k in rows]
        # A constant error does no harm. One that varies this little moves no estimate by 0.2 SD.
        return bool(np.std(errors) < 0.2)

    def refine(self, central: Draws) -> None:
        """Give more nodes to each subject whose cumulative hazard needs them."""
        axes = 1.5 * np.eye(self.spec.size)
        around_mode = np.r_[axes, -axes][None]
        *_, effects = Integrator(self.data, central).sample(
            central, around_mode, range(self.blocks), EFFECTS
        )
        effort = self.effort.copy()

        def integral(hazard: Hazard) -> np.ndarray:
            uneventful = hazard._replace(event=np.zeros_like(hazard.event))
            return self.cumulative(uneventful, central.theta, effects)[0, :, 0][..., self.slot]

        coarse = integral(self.data.hazard)
        for _ in range(5):
            fine = integral(self._pack(self._to_exit(1.6 * effort), 1))
            if not (short := (np.abs(coarse - fine) > TOLERANCE * fine).any(axis=(0, 1))).any():
                break
            effort[short] *= 1.6
            coarse[..., short] = fine[..., short]
        if (effort > self.effort).any():
            self.effort = effort
            self.before = self.hazard(self._from_origin(self.follow_up.entry), effort)
            self._finish(self._to_exit(effort))
        self.aim(central)
        for _ in range(2 if len(self.rule[1]) else 0):
            if np.abs(self._entry_error(central)).max() > ENTRY_TOLERANCE:
                self.entry_effort *= 1.5
                self.aim(central)

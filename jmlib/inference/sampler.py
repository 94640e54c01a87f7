"""From a model to posterior draws: a quick estimate, a pilot run, the chains, and a second try."""

from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from jmlib.errors import DataError
from jmlib.inference import preconditioner as frame
from jmlib.inference.evaluator import Assembly
from jmlib.inference.integrator import thinned
from jmlib.inference.nuts import sample
from jmlib.kernel.density import Posterior
from jmlib.kernel.jobs import Draws
from jmlib.kernel.priors import Coordinates
from jmlib.model.priors.coordinates import report
from jmlib.model.specification import Specification
from jmlib.posterior import summaries
from jmlib.posterior.fitted import Observed
from jmlib.seeds import Seed, as_integer

_FEWEST_TO_JUDGE = 1000
_POOR_EFFICIENCY = 0.2
_RUNAWAY = 12


class Sampled(NamedTuple):
    """Parameters by chain and draw, with what is known of their quality."""

    values: np.ndarray
    statistics: dict[str, np.ndarray]
    diagnostics: dict[str, np.ndarray]
    entry_is_accurate: bool

    @property
    def is_sound(self) -> bool:
        """Whether the entry rule held, and nothing but too few draws has held the chains back."""
        draws, found = self.statistics["diverging"].size, self.diagnostics
        least = min(found["ess_bulk"].min(), found["ess_tail"].min())
        failed = least < summaries.LEAST_ESS or found["r_hat"].max() > summaries.MOST_R_HAT
        poor = draws >= _FEWEST_TO_JUDGE and failed and least < _POOR_EFFICIENCY * draws
        return self.entry_is_accurate and not poor

    @property
    def diverged(self) -> bool:
        """Whether a draw diverged, in a run that is more than a trial."""
        diverging = self.statistics["diverging"]
        return bool(diverging.size >= _FEWEST_TO_JUDGE and diverging.any())


def _centre(posterior: Posterior) -> Draws:
    return Draws(*posterior.parameters(np.zeros((1, posterior.population))))


def tuned_posterior(
    assembly: Assembly, coordinates: Coordinates, seed: int, *, informed: bool = False
) -> Posterior:
    """Return the posterior in a frame that suits NUTS, with its quadrature checked there.

    An `informed` one lets the event into the whitening, and gets a longer pilot run.
    """
    with threadpool_limits(1):
        plain = Posterior(coordinates, assembly.since_entry())
        start = frame.two_stage_estimate(plain)
        if not np.isfinite(plain(start)[0]):
            raise ValueError("The posterior density is zero at the start. Check the priors.")
        assembly.aim(Draws(*plain.parameters(start[None])))
        piloted = frame.after_pilot(Posterior(coordinates, assembly.data), start, seed)
        _refuse_runaway(assembly.spec, piloted)
        assembly.refine(_centre(piloted))
        posterior = Posterior(coordinates, assembly.data, piloted.frame)
        return frame.informed_by_events(posterior, seed) if informed else posterior


def _refuse_runaway(spec: Specification, posterior: Posterior) -> None:
    """Refuse last-visit integration where it has no maximum near the data."""
    k = posterior.coordinates
    hazard = [spec.keys.index(key) for cause in spec.causes for key in cause.keys]
    moved = posterior.frame.centre[k.source[np.isin(k.target, hazard)]]
    if spec.integration == "visits" and np.any(np.abs(moved) > _RUNAWAY):
        raise DataError(
            'integration="visits" fails for these data: an association grows without limit. The '
            "event is scored at the marker's current value but the cumulative hazard at its last "
            'visit, which needs close visits and a slow trend. Use integration="exact".'
        )


def _attempt(assembly: Assembly, posterior: Posterior, **options: Any) -> Sampled:
    points, statistics = sample(posterior, posterior.population, spread=2, **options)
    draws = Draws(*posterior.parameters(np.vstack(list(points))))
    values = report(assembly.spec, draws).reshape(*points.shape[:2], -1)
    accurate = assembly.entry_is_accurate(draws.take(thinned(len(draws.theta), 12)))
    return Sampled(values, statistics, summaries.diagnose(values), accurate)


def draw_posterior(
    spec: Specification,
    observed: Observed,
    coordinates: Coordinates,
    seed: Seed,
    **options: Any,
) -> Sampled:
    """Sample the quick way, with shorter steps if that diverges, and carefully if need be."""
    seeds = np.random.SeedSequence(as_integer(seed)).generate_state(5).tolist()
    assembly = Assembly(spec, *observed)
    posterior = tuned_posterior(assembly, coordinates, seeds[0])
    first = _attempt(assembly, posterior, seed=seeds[1], **options)
    if first.is_sound and first.diverged:
        shorter = first.statistics["step_size"].mean() / 2
        first = _attempt(assembly, posterior, seed=seeds[4], max_step_size=shorter, **options)
    if first.is_sound and not first.diverged:
        return first
    assembly = Assembly(spec, *observed, effort=1 if first.entry_is_accurate else 1.7)
    posterior = tuned_posterior(assembly, coordinates, seeds[2], informed=True)
    options["target_accept"] = max(options["target_accept"], 0.95)
    return _attempt(assembly, posterior, seed=seeds[3], **options)

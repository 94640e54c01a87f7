"""From a model to posterior draws: a quick estimate, a pilot run, the chains, and a second try."""

from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from jmlib.data.followup import Observed
from jmlib.errors import DataError
from jmlib.inference import preconditioner
from jmlib.inference.diagnostics import LEAST_ESS, MOST_R_HAT, diagnose
from jmlib.inference.evaluator import Evaluator
from jmlib.inference.integrator import thinned
from jmlib.inference.nuts import sample
from jmlib.kernel.density import LogPosterior
from jmlib.kernel.priors import Coordinates
from jmlib.model.specification import Specification
from jmlib.seeds import Seed, as_integer

_FEWEST_TO_JUDGE = 1000
_POOR_EFFICIENCY = 0.2
_RUNAWAY = 12


class Sampled(NamedTuple):
    """Parameters by chain and draw, with what is known of their quality."""

    values: np.ndarray
    statistics: dict[str, np.ndarray]
    diagnostics: dict[str, np.ndarray]
    accurate: bool
    attempt: str

    @property
    def is_sound(self) -> bool:
        """Whether the quadrature held, and nothing but too few draws has held the chains back."""
        draws, found = self.statistics["diverging"].size, self.diagnostics
        least = min(found["ess_bulk"].min(), found["ess_tail"].min())
        failed = least < LEAST_ESS or found["r_hat"].max() > MOST_R_HAT
        poor = draws >= _FEWEST_TO_JUDGE and failed and least < _POOR_EFFICIENCY * draws
        return self.accurate and not poor

    @property
    def diverged(self) -> bool:
        """Whether a draw diverged, in a run that is more than a trial."""
        diverging = self.statistics["diverging"]
        return bool(diverging.size >= _FEWEST_TO_JUDGE and diverging.any())


def tuned(
    evaluator: Evaluator, coordinates: Coordinates, seed: int, *, informed: bool = False
) -> tuple[Evaluator, LogPosterior]:
    """Return the posterior as it suits NUTS, and the evaluator that was refined at its centre.

    An `informed` one lets the event into the whitening, and gets a longer pilot run.
    """
    with threadpool_limits(1):
        rough = evaluator.data.scores is not None  # then the guide improves with the estimate
        start = np.zeros(len(coordinates.links))
        for _ in range(3 if rough else 1):
            plain = LogPosterior(coordinates, evaluator.since_entry())
            start = preconditioner.two_stage_estimate(plain, start)
            if not np.isfinite(plain(start)[0]):
                raise ValueError("The posterior density is zero at the start. Check the priors.")
            evaluator = evaluator.aimed(draw := plain.parameters(start[None])).guided(draw)
        piloted = preconditioner.after_pilot(LogPosterior(coordinates, evaluator.data), start, seed)
        if rough:
            evaluator = evaluator.guided(piloted.parameters(np.zeros((1, piloted.population))))
            start[: piloted.population] = piloted.preconditioner.centre
            piloted = preconditioner.after_pilot(
                LogPosterior(coordinates, evaluator.data), start, seed, 2
            )
        _refuse_runaway(evaluator.spec, piloted)
        evaluator = evaluator.refined(piloted.parameters(np.zeros((1, piloted.population))))
        posterior = LogPosterior(coordinates, evaluator.data, piloted.preconditioner)
        if informed:
            posterior = preconditioner.informed_by_events(posterior, seed)
        return evaluator, posterior


def _refuse_runaway(spec: Specification, posterior: LogPosterior) -> None:
    """Refuse last-visit integration where it has no maximum near the data."""
    k = posterior.coordinates
    hazard = [spec.position[key] for cause in spec.causes for key in cause.keys]
    moved = posterior.preconditioner.centre[k.source[np.isin(k.target, hazard)]]
    if spec.integration == "visits" and np.any(np.abs(moved) > _RUNAWAY):
        raise DataError(
            'integration="visits" fails for these data: an association grows without limit. The '
            "event is scored at the marker's current value but the cumulative hazard at its last "
            'visit, which needs close visits and a slow trend. Use integration="exact".'
        )


def _attempt(name: str, evaluator: Evaluator, posterior: LogPosterior, **options: Any) -> Sampled:
    points, statistics = sample(posterior, posterior.population, spread=2, **options)
    draws = posterior.parameters(np.vstack(list(points)))
    values = evaluator.spec.report(draws).reshape(*points.shape[:2], -1)
    accurate = evaluator.holds_across(draws.take(thinned(len(draws.theta), 12)))
    return Sampled(values, statistics, diagnose(values), accurate, name)


def draw_posterior(
    spec: Specification,
    observed: Observed,
    coordinates: Coordinates,
    seed: Seed,
    **options: Any,
) -> Sampled:
    """Sample the quick way, then carefully if need be. A divergence shortens the steps."""
    seeds = np.random.SeedSequence(as_integer(seed)).generate_state(6).tolist()
    quick = tuned(Evaluator(spec, observed), coordinates, seeds[0])
    run = _attempt("first", *quick, seed=seeds[1], **options)
    if run.is_sound and run.diverged:
        shorter = run.statistics["step_size"].mean() / 2
        run = _attempt("shorter steps", *quick, seed=seeds[4], max_step_size=shorter, **options)
    if run.is_sound and not run.diverged:
        return run
    evaluator = Evaluator(spec, observed, effort=1 if run.accurate else 1.7)
    careful = tuned(evaluator, coordinates, seeds[2], informed=True)
    options["target_accept"] = max(options["target_accept"], 0.95)
    run = _attempt("careful", *careful, seed=seeds[3], **options)
    if run.accurate and run.diverged:
        shorter = run.statistics["step_size"].mean() / 4
        run = _attempt("shortest steps", *careful, seed=seeds[5], max_step_size=shorter, **options)
    return run

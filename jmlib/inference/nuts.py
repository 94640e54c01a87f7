"""The one place that calls nutpie. Its sampler is handed our density as a C pointer.

Its integrator follows a standard normal exactly, and steps only through what is left. The
preconditioner leaves little, so the steps stay long however many subjects there are.
"""

from typing import Any, NamedTuple

import numpy as np

from jmlib.kernel.compiled import compiled
from jmlib.kernel.density import LogPosterior
from jmlib.kernel.memory import FLOATS, view

LONGEST_STEP = 0.5
"""Seven such steps just make a U-turn. Longer ones would save none, and diverge more often."""

_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


class Chains(NamedTuple):
    """Points and the sampler's statistics after tuning, by chain and draw."""

    points: np.ndarray
    statistics: dict[str, np.ndarray]


def _keep_first(size: int, kept: int, point: int, result: int, address: int) -> int:
    for j in range(kept):
        view(FLOATS, result, kept, 1)[j] = view(FLOATS, point, size, 1)[j]
    return 0


def sample(posterior: LogPosterior, kept: int, spread: float, **options: Any) -> Chains:
    """Run NUTS from points around the centre, keeping the first coordinates of each."""
    import nutpie
    import pyarrow as pa
    from nutpie.compile_pymc import CompiledPyMCModel

    def start(seed: int) -> np.ndarray:
        generator = np.random.default_rng(seed)
        point = generator.standard_normal(posterior.size)
        point[: posterior.population] *= spread * generator.uniform(0.5, 1)
        return point

    model = CompiledPyMCModel(
        compiled_logp_func=posterior.callback,
        compiled_expand_func=compiled(_keep_first, "int64(int64, int64, int64, int64, int64)"),
        initial_point_func=start,
        user_data=posterior.pinned.words,
        n_expanded=kept,
        shape_info=(["point"], None, [(kept,)]),
        logp_func=posterior,
        expand_func=None,
        shared_data={},
        shared_var_keys={},
        dims={},
        _n_dim=posterior.size,
        _shapes={"point": (kept,)},
        _coords={},
    )
    options = {"exact_normal_trajectory": True, "max_step_size": LONGEST_STEP} | options
    running = nutpie.sample(model, blocking=False, return_raw_trace=True, **options)
    try:
        points, statistics = running.wait().get_arrow_trace()
    except KeyboardInterrupt:
        running.cancel()
        raise KeyboardInterrupt("Sampling was stopped, so there is no fit.") from None

    def after_tuning(batches: Any, name: str) -> list[Any]:
        return [pa.array(batch.column(name)).slice(options["tune"]) for batch in batches]

    flat = [chain.flatten().to_numpy() for chain in after_tuning(points, "point")]
    return Chains(
        np.reshape(flat, (len(flat), -1, kept)),
        {
            ours: np.array([chain.to_numpy(False) for chain in after_tuning(statistics, theirs)])
            for theirs, ours in _STATISTICS.items()
        },
    )

"""Whether chains have converged."""

import numpy as np

MOST_R_HAT = 1.01
LEAST_ESS = 400


def diagnose(values: np.ndarray) -> dict[str, np.ndarray]:
    """Return each parameter's effective sample sizes and R-hat, from chain × draw × parameter."""
    from arviz_stats.base import array_stats

    chains = np.ascontiguousarray(np.moveaxis(values, -1, 0))
    # R-hat splits each chain in two, so it can be had from the halves of a single one.
    halves = chains[..., : chains.shape[-1] // 2 * 2].reshape(len(chains), 2, -1)
    with np.errstate(all="ignore"):
        return {
            "ess_bulk": array_stats.ess(chains, method="bulk"),
            "ess_tail": array_stats.ess(chains, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(chains if len(values) > 1 else halves),
        }

"""Draws as a table of estimates, as ArviZ's data, and as a verdict on convergence."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from jmlib.errors import ConvergenceWarning, first_few
from jmlib.model.associations import ASSOCIATIONS
from jmlib.model.columns import Key

MOST_R_HAT = 1.01
LEAST_ESS = 400
_RESERVED = ("", "chain", "draw", "whitened", "whitened_dim_0", "log_posterior")
_TERMS = tuple(f"{name}(" for name in ASSOCIATIONS)


def tails(level: float) -> list[float]:
    """Return the probabilities at the ends of a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level is a probability, such as 0.95, not {level}.")
    return [(1 - level) / 2, (1 + level) / 2]


def estimates(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Return each column's mean and central interval."""
    lower, upper = np.quantile(draws, tails(level), axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def as_index(keys: list[Key]) -> pd.MultiIndex:
    """Index by part and term."""
    parts, terms = (pd.Index([key[level] for key in keys]).factorize() for level in range(2))
    # With levels in order of appearance the index counts as sorted, and lookups do not warn.
    return pd.MultiIndex(
        [list(parts[1]), list(terms[1])], [list(parts[0]), list(terms[0])], names=["part", "term"]
    )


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


def warn_unless_converged(summary: pd.DataFrame, divergences: int, entry_is_accurate: bool) -> None:
    """Name what went wrong in sampling, and what to try."""
    problems = []
    least = summary[["ess_bulk", "ess_tail"]].min(axis=1)
    for fine, problem in [
        (
            summary["r_hat"] <= MOST_R_HAT,
            f"R-hat is above {MOST_R_HAT} (up to {summary['r_hat'].max():.3f})",
        ),
        (
            least >= LEAST_ESS,
            f"The effective sample size is below {LEAST_ESS} (down to {least.min():.0f})",
        ),
    ]:
        if not fine.all():
            names = first_few(" ".join(key) for key in summary.index[~fine])
            problems.append(f"{problem} for: {names}.")
    if problems:
        problems.append("Try more draws and tune, fewer random effects or firmer priors.")
        slow = least[least < min(LEAST_ESS, least.median() / 3)].sort_values()
        terms = [term for _, term in slow.index if term.startswith(_TERMS)]
        if terms and least.max() >= LEAST_ESS:  # else the run may merely be short
            problems.append(
                f"The data say little about {terms[0]}: most subjects have too few "
                "readings to pin that term down, or it hardly differs between them (is an SD near "
                "0?). Drop it, or give its coefficient a firmer prior."
            )
    if not entry_is_accurate:
        problems.append(
            "Survival to entry could not be integrated accurately, because the random effects "
            "have so strong a hold on the hazard. Use fewer marker terms, or firmer priors on them."
        )
    if divergences:
        problems.append(f"{divergences} draws diverged. Try target_accept=0.99 or firmer priors.")
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=3)


def variables(keys: list[Key]) -> dict[str, list[int]]:
    """Group the parameters' positions by part, under names that ArviZ, PyMC and netCDF accept.

    A name gains ``_part`` if it is taken, by another variable or by a dimension.
    """
    cleaned = {part: re.sub("[ /,]|::", "_", part) for part, _ in keys}
    names, taken = {}, set(_RESERVED)
    own = "random effects", "baseline"
    for part in sorted(cleaned, key=lambda p: (p not in own, cleaned[p] != p, len(p))):
        name = cleaned[part]
        while taken & {name, f"{name}_term"} or name.endswith("__"):  # PyMC hides such a name
            name += "_part"
        names[part] = name
        taken |= {name, f"{name}_term"}
    return {names[part]: [j for j, key in enumerate(keys) if key[0] == part] for part in cleaned}


def as_datatree(keys: list[Key], values: np.ndarray, statistics: dict[str, np.ndarray]) -> Any:
    """Return ArviZ's data: a variable for each part, along a dimension of its terms."""
    from arviz_base import from_dict

    groups = variables(keys)
    return from_dict(
        {
            "posterior": {name: values[..., rows] for name, rows in groups.items()},
            "sample_stats": statistics,
        },
        coords={f"{name}_term": [keys[j][1] for j in rows] for name, rows in groups.items()},
        dims={name: [f"{name}_term"] for name in groups},
        sample_dims=["chain", "draw"],
        check_conventions=False,
    )

"""Draws as a table of estimates, as ArviZ's data, and as a verdict on convergence."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jmlib.errors import ConvergenceWarning, first_few
from jmlib.inference.diagnostics import LEAST_ESS, MOST_R_HAT
from jmlib.model.parameters import Key
from jmlib.posterior.fitted import Fitted

_RESERVED = ("", "chain", "draw", "whitened", "whitened_dim_0", "log_posterior")


def tails(level: float) -> list[float]:
    """Return the probabilities at the ends of a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level is a probability, such as 0.95, not {level}.")
    return [(1 - level) / 2, (1 + level) / 2]


def estimates(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Return each column's mean and central interval."""
    lower, upper = np.quantile(draws, tails(level), axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def as_index(keys: Collection[Any], names: Sequence[str] = ("part", "term")) -> pd.MultiIndex:
    """Index by part and term, or by other `names`."""
    levels = [pd.Index([key[level] for key in keys]).factorize() for level in range(len(names))]
    # With levels in order of appearance the index counts as sorted, and lookups do not warn.
    return pd.MultiIndex([list(x[1]) for x in levels], [list(x[0]) for x in levels], names=[*names])


def summary(fit: Fitted, level: float) -> pd.DataFrame:
    """Return each parameter's posterior mean, SD, central interval and diagnostics."""
    table = pd.DataFrame(
        estimates(fit.theta, level) | fit.diagnostics, as_index(fit.spec.parameters)
    )
    table.insert(1, "sd", fit.theta.std(axis=0, ddof=1))
    return table


def warn_unless_converged(
    summary: pd.DataFrame, associations: list[Key], divergences: int, accurate: bool
) -> None:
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
        terms = [key[1] for key in slow.index if key in associations]
        if terms and least.max() >= LEAST_ESS:  # else the run may merely be short
            problems.append(
                f"The data say little about {terms[0]}: most subjects have too few "
                "readings to pin that term down, or it hardly differs between them (is an SD near "
                "0?). Drop it, or give its coefficient a firmer prior."
            )
    if not accurate:
        problems.append(
            "The hazard, or survival to entry, could not be integrated accurately across the "
            "posterior. Use fewer marker terms, or firmer priors on them."
        )
    if divergences:
        problems.append(f"{divergences} draws diverged. Try target_accept=0.99 or firmer priors.")
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=3)


def variables(keys: Collection[Key]) -> dict[str, list[int]]:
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


def as_datatree(fit: Fitted) -> Any:
    """Return ArviZ's data: a variable for each part, along a dimension of its terms."""
    from arviz_base import from_dict

    groups = variables(keys := list(fit.spec.parameters))
    return from_dict(
        {
            "posterior": {name: fit.values[..., rows] for name, rows in groups.items()},
            "sample_stats": fit.statistics,
        },
        coords={f"{name}_term": [keys[j][1] for j in rows] for name, rows in groups.items()},
        dims={name: [f"{name}_term"] for name in groups},
        sample_dims=["chain", "draw"],
        check_conventions=False,
    )

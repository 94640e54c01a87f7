"""Hazard ratios in words: the change that each is for, and figures as a paper prints them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jmlib.formula.syntax import COMPARISONS, Node
from jmlib.model.associations import Average, LogVariance, Value
from jmlib.model.causes import Cause
from jmlib.model.specification import Specification

_LOG_BASES = {"log": 1, "log2": math.log(2), "log10": math.log(10)}


def figures(rows: ArrayLike) -> list[str]:
    """Spell ratios with their limits, to enough decimals to tell the closest limits apart."""
    table = np.atleast_2d(np.asarray(rows, float))
    width = np.fmin(table[:, 2] - table[:, 1], 3 * table[:, 1]).min()
    digits = int(np.clip(-np.floor(np.log10(max(width, 1e-9))), 2, 6))
    return ["{:.{n}f} ({:.{n}f} to {:.{n}f})".format(*row, n=digits) for row in table]


def _multiple(log_ratio: float) -> str | None:
    """Name a change by some factor, if that is a round number."""
    ratio = math.exp(min(abs(log_ratio), 30))
    if math.isclose(ratio, 2, rel_tol=2e-4):
        return "doubling of" if log_ratio > 0 else "halving of"
    if 3 <= round(ratio) <= 10 and math.isclose(ratio, round(ratio), rel_tol=2e-4):
        return f"{round(ratio)}-fold {'rise' if log_ratio > 0 else 'fall'} in"
    percent = 100 * abs(math.expm1(min(log_ratio, 30)))
    if 0 < round(percent) < 100 and math.isclose(percent, round(percent), rel_tol=1e-4):
        return f"{round(percent)}% {'rise' if log_ratio > 0 else 'fall'} in"
    return None


def _is_indicator(spec: Specification, factor: Node) -> bool:
    if factor.calls("I") and len(factor.args) == 1:
        return _is_indicator(spec, factor.args[0])
    codes = spec.frozen["covariates"].get(factor.label, {}).get("codes")
    return factor.applies(*COMPARISONS) or factor.calls("after") or codes == [0, 1]


def quantity(spec: Specification, cause: Cause, factor: Node, index: int | None) -> str:
    """Name what a factor that is a number measures."""
    if association := cause.associations.get(factor):
        return association.unit.format(marker=association.marker.label, time=spec.time)
    return cause.design.spell(factor, index)


def change(spec: Specification, cause: Cause, factor: Node, index: int | None, step: float) -> str:
    """Say what it is for such a factor to rise by a step."""
    association, measured = cause.associations.get(factor), quantity(spec, cause, factor, index)
    if step == 1 and _is_indicator(spec, factor):
        return f"{measured} against not"
    if isinstance(association, LogVariance):
        for what, power in [("SD", 2), ("variance", 1)]:
            if (words := _multiple(step / power)) and (power == 1 or not words[0].isdigit()):
                return f"per {words} the {what} of {association.marker.response.text}"
    # A marker's multiple shifts its value and its average by one amount, but not its other terms.
    logged = association.marker.response if isinstance(association, Value | Average) else factor
    if logged.calls(*_LOG_BASES) and logged.args:
        words = _multiple(step * _LOG_BASES[logged.value])
        if words:
            return f"per {words} {measured.replace(logged.text, logged.args[0].label)}"
    return f"per {step:.4g} of {measured}"

"""A number type for Numba that holds one value for each of several subjects.

The kernel reads as if it handled one subject. Each of its numbers is a SIMD vector, so every
operation serves a whole block of subjects, on any processor that LLVM knows.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)

type Lanes = Any


class LanesType(types.Type):
    """The Numba type of a vector with a lane for each subject."""


lanes_type = LanesType("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Emit the code that copies a scalar into every lane."""
    if kind == lanes_type:
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define_arithmetic(function: Any, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        numeric = all(isinstance(kind, LanesType | types.Number) for kind in (a, b))
        return lanes_type if numeric and lanes_type in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (
            as_lanes(context, builder, *pair) for pair in zip(signature.args, args, strict=True)
        )
        return getattr(builder, instruction)(a, b, flags=["contract"])

    type_callable(function)(lambda _: typer)
    for kinds in [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]:
        lower_builtin(function, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, "i" + _name), _instruction)


def _function(result: Any) -> Callable[[Callable[[Any, Any], Any]], Any]:
    """Make a function of lanes, or of a scalar copied into them, from the code that it emits."""

    def define(emit: Callable[[Any, Any], Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, as_lanes(context, builder, signature.args[0], args[0]))

        return intrinsic(lambda _, x: (result(x), lower))

    return define


def _all(value: float, kind: Any = VECTOR) -> Any:
    return kind([value] * LANES)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _all(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        product = builder.fmul(value, x, flags=["contract"])
        value = builder.fadd(product, _all(coefficient), flags=["contract"])
    return value


@_function(lanes_type)
def lanes(builder: Any, x: Any) -> Any:
    """Copy a scalar into every lane."""
    return x


@_function(types.float64)
def total(builder: Any, x: Any) -> Any:
    """Add up the lanes."""
    parts = [builder.extract_element(x, ir.IntType(32)(lane)) for lane in range(LANES)]
    while len(parts) > 1:
        half = len(parts) // 2
        parts = [builder.fadd(a, b) for a, b in zip(parts[:half], parts[half:], strict=True)]
    return parts[0]


@_function(lanes_type)
def sqrt(builder: Any, x: Any) -> Any:
    """Take square roots."""
    kind, name = ir.FunctionType(VECTOR, [VECTOR]), f"llvm.sqrt.v{LANES}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])


@_function(lanes_type)
def exp(builder: Any, x: Any) -> Any:
    """Exponentiate as 2**n * exp(r) with |r| < 0.35, saturating beyond ±700."""
    for comparison, limit in ((">", _all(700.0)), ("<", _all(-700.0))):
        x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
    # Adding this constant rounds to an integer, and leaves n + 1023 in the lowest bits.
    rounder = 1.5 * 2.0**52 + 1023
    rounded = _polynomial(builder, x, [rounder, 1 / math.log(2)])
    n = builder.fsub(rounded, _all(rounder))
    r = builder.fsub(x, builder.fmul(n, _all(math.log(2)), flags=["contract"]), flags=["contract"])
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, _BITS), _all(52, _BITS)), VECTOR)
    return builder.fmul(_polynomial(builder, r, [1 / math.factorial(k) for k in range(12)]), power)


@_function(lanes_type)
def log(builder: Any, x: Any) -> Any:
    """Take the log of x = 2**n * m as n log 2 + 2 artanh((m - 1) / (m + 1)); NaN unless x > 0."""
    bits, shift = builder.bitcast(x, _BITS), _all(52, _BITS)
    root_half = _all(int(np.float64(0.5**0.5).view(np.int64)), _BITS)
    n = builder.ashr(builder.sub(bits, root_half), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, shift)), VECTOR)
    s = builder.fdiv(builder.fsub(m, _all(1.0)), builder.fadd(m, _all(1.0)))
    series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(10)])
    whole = builder.fmul(builder.sitofp(n, VECTOR), _all(math.log(2)))
    positive = builder.fcmp_ordered(">", x, _all(0.0))
    not_finite = builder.select(positive, builder.fsub(x, x), _all(math.nan))
    return builder.fadd(builder.fadd(whole, builder.fmul(s, series)), not_finite)


@intrinsic
def choose(_: Any, x: Any, if_positive: Any, otherwise: Any) -> Any:
    """Take one of two values in each lane, by the sign of x."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, *values = (
            as_lanes(context, builder, *a) for a in zip(signature.args, args, strict=True)
        )
        return builder.select(builder.fcmp_ordered(">", x, _all(0.0)), *values)

    return lanes_type(x, if_positive, otherwise), lower


def polynomial(coefficients: list[float]) -> Any:
    """Make the function of lanes that has these coefficients, the constant first."""
    return _function(lanes_type)(lambda builder, x: _polynomial(builder, x, coefficients))

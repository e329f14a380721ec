"""Conversions and comparisons of traced numbers, by Python's rules."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.ir import dims
from pirx.ir.types import C128, F64, I64
from pirx.ops import basic
from pirx.ops.tensor import Tensor, apply
from pirx.tracing.values.lifting import is_numeric, present, to_traced
from pirx.tracing.values.traced import Traced, number

_EXACT = 2.0**53
"""A float holds every int up to this."""
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def scalar_of(item: Any) -> Tensor:
    if not is_numeric(present(item)):
        raise ArgumentTypeError(f"expected a number, not a {type(item).__name__}")
    return basic.reshape(to_traced(item).held(), ())


def python_number(tensor: Tensor) -> Any:
    return number(Tensor(tensor.content, weak=True))


def to_float(item: Any) -> Any:
    return python_number(basic.cast(scalar_of(item), F64))


def to_int(item: Any, rounding: str = "trunc") -> Any:
    tensor = scalar_of(item)
    if tensor.dtype.kind == "f":
        tensor = apply(rounding, basic.cast(tensor, F64))
        basic.require(tensor == tensor, "cannot convert float NaN to integer")
    if tensor.dtype in (F64, np.uint64):
        fits = (tensor >= -(2**63)) & (tensor < 2**63)
        basic.require(fits, "cannot convert {} to an integer of 64 bits", tensor, error="OverflowError")
    return python_number(basic.cast(tensor, I64))


def as_python_number(item: Any) -> Any:
    """`item.item()`."""
    kind = to_traced(item).dtype.kind
    if kind == "c":
        return python_number(basic.cast(scalar_of(item), C128))
    return to_float(item) if kind == "f" else python_number(scalar_of(item)) if kind == "b" else to_int(item)


def to_index(item: Any) -> Any:
    return number(basic.as_size(to_traced(item).read()))


def _is_python_number(item: Any) -> bool:
    return item.is_weak if isinstance(item, Traced) else type(item) in (int, float)


def _is_small(tensor: Tensor) -> bool:
    if tensor.array is not None:
        return not _EXACT <= abs(tensor.array.item()) < math.inf
    return tensor.known is not None and dims.symbol_name(tensor.known) is not None  # the size of an array


def compare_exactly(function: Any, *operands: Any) -> Any:
    """Python compares an int with a float without rounding it. None if this is no such case, or it cannot show."""
    if function not in COMPARISONS or not all(map(_is_python_number, operands)):
        return None
    if any(type(item) is int and not -(2**63) <= item < 2**63 for item in operands):
        return None
    a, b = (to_traced(item).held() for item in operands)
    if {a.dtype, b.dtype} != {I64, F64} or _is_small(a) or _is_small(b):
        return None
    left, right, real = basic.cast(a, F64), basic.cast(b, F64), basic.strong(a if a.dtype == F64 else b)
    is_beyond = real >= 2.0**63
    whole = basic.cast(basic.select((left == right) & ~is_beyond, real, 0.0), I64)
    ints = (whole, basic.strong(b)) if a.dtype == F64 else (basic.strong(a), whole)
    if_tied = basic.select(is_beyond, function(1, 0) if a.dtype == F64 else function(0, 1), function(*ints))
    return python_number(basic.select(left == right, if_tied, function(left, right)))


def require_unrounded(result: Traced, operands: Sequence[Any]) -> None:
    """`result` is held as a float, but is an int on some paths, where Python would not round it."""
    if result.dtype == C128 and I64 in result.python_kinds:
        result, operands = Traced(result.held().real), [Traced(scalar_of(operand).real) for operand in operands]
    if result.dtype != F64:
        return
    is_safe = abs(basic.strong(result.held())) < _EXACT
    for operand in operands:
        x = basic.cast(scalar_of(operand), F64)
        is_safe = is_safe | ~(abs(x) < _EXACT) | (x != apply("floor", x))
    message = "this number is an int on some paths and a float on others, and has passed 2**53; give it one type"
    basic.require(is_safe, message, error="OverflowError")

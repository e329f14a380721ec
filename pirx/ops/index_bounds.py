"""What is known of the integers in an array from the ops that made it, so that it may index with no check."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pirx.ir import Dim, Value, dims
from pirx.ir.types import I64

_MOVES = ("gather", "slice", "reshape", "transpose", "broadcast_to", "ensure_shape", "sort")
_MAX_DEPTH = 6


class Bounds(NamedTuple):
    """Each element is from `low` to `high`. None is no bound."""

    low: Dim | None = None
    high: Dim | None = None


def _either(pick: Callable[[Dim, Dim], Dim], a: Dim | None, b: Dim | None) -> Dim | None:
    return b if a is None else a if b is None else pick(a, b)


def _both(pick: Callable[[Dim, Dim], Dim], a: Dim | None, b: Dim | None) -> Dim | None:
    return None if a is None or b is None else pick(a, b)


def bounds_of(value: Value, depth: int = _MAX_DEPTH) -> Bounds:
    op = value.op
    if value.tensor_type.dtype != I64 or op is None or not depth:
        return Bounds()
    if value.known is not None:
        return Bounds(value.known, value.known)
    if op.name == "constant" and (constant := op.attrs["value"]).size:
        return Bounds(int(constant.min()), int(constant.max()))
    if op.name in _MOVES:
        return bounds_of(op.operands[0], depth - 1)
    if op.name == "iota":
        return Bounds(0, value.tensor_type.shape[0] - 1)
    if op.name in ("nonzero", "argsort", "argmax", "argmin"):
        return Bounds(0, op.operands[0].tensor_type.shape[op.attrs.get("axis", 0)] - 1)
    if op.name == "cast" and (source := op.operands[0].tensor_type.dtype).kind in "bu" and source.itemsize < 8:
        return Bounds(0, 1 if source.kind == "b" else 256**source.itemsize - 1)
    if op.name == "remainder" and (divisor := op.operands[1].known) is not None and dims.less_equal(0, divisor):
        return Bounds(0, dims.maximum(divisor - 1, 0))  # the remainder by zero is zero
    if op.name not in ("minimum", "maximum", "where"):
        return Bounds()
    a, b = (bounds_of(operand, depth - 1) for operand in op.operands[-2:])
    if op.name == "minimum":
        return Bounds(_both(dims.minimum, a.low, b.low), _either(dims.minimum, a.high, b.high))
    if op.name == "maximum":
        return Bounds(_either(dims.maximum, a.low, b.low), _both(dims.maximum, a.high, b.high))
    return Bounds(_both(dims.minimum, a.low, b.low), _both(dims.maximum, a.high, b.high))


def is_within(index: Value, size: Dim) -> bool:
    """Whether the types show that each element is from 0 to below `size`."""
    total = index.produced_by("add")  # only here: a sum may wrap around, unless it is shown to be in range
    low: Dim = 0
    high: Dim = 0
    for term in map(bounds_of, total.operands if total else [index]):
        if term.low is None or term.high is None:
            return False
        low, high = low + term.low, high + term.high
    return bool(dims.less_equal(0, low) and dims.less_equal(high + 1, size))

"""Looks through the broadcasts that elementwise ops put on their operands."""

from __future__ import annotations

from pirx.ir import Value
from pirx.passes.simplification import constant_of


def unbroadcast(value: Value) -> Value:
    """What `value` is a broadcast of, if that is sure to fit; else `value`.

    It is for an operand beside another of its shape, which shows that no size is negative.
    """
    op = value.produced_by("broadcast_to")
    if op is None:
        return value
    pairs = zip(reversed(op.operands[0].tensor_type.shape), reversed(value.tensor_type.shape), strict=False)
    return op.operands[0] if all(own in (1, size) for own, size in pairs) else value


def number_of(value: Value) -> float | None:
    constant = constant_of(unbroadcast(value))
    return None if constant is None or constant.size != 1 else float(constant.item())

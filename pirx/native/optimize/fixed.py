"""The values that depend only on parameters and constants, and so can be worked out before any run."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping

from pirx.ir import Effect, Operation, Program, TensorType, Value, effect_of
from pirx.ops.primitive import definition_of
from pirx.ops.primitives.elementwise import ELEMENTWISE


def is_fixed(op: Operation, fixed: Mapping[Value, object]) -> bool:
    """Whether `op` can run ahead of time, given that the values in `fixed` do. It may not outgrow its operands."""
    if not op.operands:
        return op.name in ("constant", "parameter")
    if op.is_foreign or op.regions or len(op.results) != 1 or not all(value in fixed for value in op.operands):
        return False
    result = op.result().type
    if not isinstance(result, TensorType) or not all(isinstance(size, int) for size in result.shape):
        return False
    is_safe = _picks_one_part(op) or (effect_of(op) is Effect.PURE and definition_of(op.name).folds)
    return is_safe and element_count(op.result()) <= sum(map(element_count, op.operands))


def _picks_one_part(op: Operation) -> bool:
    """As `stacked[layer]` does, with an index that is known to be in range."""
    if op.name != "gather":
        return False
    sizes = op.operands[0].tensor_type.shape[op.attrs["axis"] :]
    return all(
        isinstance(index.known, int) and isinstance(size, int) and -size <= index.known < size
        for index, size in zip(op.operands[1:], sizes, strict=False)
    )


def element_count(value: Value) -> int:
    size = value.tensor_type.size
    assert isinstance(size, int)
    return size


def _spread_operands(op: Operation, fixed: Mapping[Value, object]) -> list[Value]:
    """If `op` is elementwise on a fixed tensor, its operands that broadcast fixed values for it, as scales do."""
    if op.name not in ELEMENTWISE or not any(value in fixed and value.tensor_type.rank for value in op.operands):
        return []
    others = [value for value in op.operands if value not in fixed]
    makers = [value.produced_by("broadcast_to") for value in others]
    is_ready = all(
        maker and effect_of(maker) is Effect.PURE and all(value in fixed for value in maker.operands)
        for maker in makers
    )
    return others if is_ready and is_fixed(op, ChainMap(dict.fromkeys(others), fixed)) else []  # type: ignore[arg-type]


def fixed_values(program: Program) -> dict[Value, None]:
    fixed: dict[Value, None] = {}
    for op in program.walk():
        fixed |= dict.fromkeys(_spread_operands(op, fixed))
        if is_fixed(op, fixed):
            fixed[op.result()] = None
    return fixed

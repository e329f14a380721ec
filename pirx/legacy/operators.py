"""What each legacy op computes, as primitives. The executor runs these steps, and `to_pir` emits them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import OperandError
from pirx.ir import Operation, Value, dims
from pirx.ir.types import as_dtype, shape_of
from pirx.legacy.program import LegacyOp
from pirx.ops import basic
from pirx.ops.tensor import Tensor

#: The legacy name of each primitive on two operands that has one. The legacy ops broadcast as NumPy does.
BINARY_NAMES = {
    "add": "elementwise_add",
    "subtract": "elementwise_sub",
    "multiply": "elementwise_mul",
    "divide": "elementwise_div",
    "less": "less_than",
    "greater": "greater_than",
    **{name: name for name in ("less_equal", "greater_equal", "equal", "not_equal", "logical_and", "logical_or")},
}
_BINARY_PRIMITIVES = {legacy: name for name, legacy in BINARY_NAMES.items()}
_MAX_FILLED = 1024  # elements; a larger `fill_constant` is a broadcast


class Step(NamedTuple):
    """The primitive that gives one output. An operand is one of the op's own, or a `Tensor`."""

    name: str
    operands: Sequence[Any]
    attrs: Mapping[str, Any]


def operand_names(op: LegacyOp) -> tuple[str, ...]:
    if not op.inputs.keys() <= {"X", "Y"} or not op.outputs.keys() <= {"Out"}:
        raise OperandError("its input slots should be X and Y, and its output slot Out")
    return op.inputs.get("X", ()) + op.inputs.get("Y", ())


def only_name(slots: Mapping[str, Sequence[str]], slot: str) -> str:
    if len(slots.get(slot, ())) != 1:
        raise OperandError(f"slot {slot} should hold one variable")
    return slots[slot][0]


def _tensors(operands: Sequence[Any], count: int) -> list[Tensor]:
    if len(operands) != count:
        raise OperandError(f"it takes {count} inputs, not {len(operands)}")
    if not all(isinstance(operand, Value | np.ndarray | np.generic) for operand in operands):
        raise OperandError("it takes tensors, not lists")
    return [Tensor(operand if isinstance(operand, Value) else np.asarray(operand)) for operand in operands]


def _options(op: LegacyOp, **defaults: Any) -> list[Any]:
    """The op's attributes, in the order of `defaults`. One that pirx would ignore is refused."""
    if unknown := sorted(op.attrs.keys() - defaults.keys()):
        raise OperandError(f"it has no attribute {unknown[0]!r}; its attributes are: {', '.join(defaults) or 'none'}")
    return [op.attrs.get(key, default) for key, default in defaults.items()]


def _size(size: Any) -> Tensor:
    return basic.cast(size, "int64")


def _binary(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    if _options(op, axis=-1) != [-1]:
        raise OperandError("it aligns the last axes, as NumPy does, so `axis` can only be -1")
    return [Step(_BINARY_PRIMITIVES[op.type], basic.broadcast(*_tensors(operands, 2)), {})]


def _fill_constant(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    shape, value, dtype = _options(op, shape=(), value=0, dtype="float32")
    try:
        element = np.array(value, as_dtype(dtype)).reshape(())
        if math.prod(shape) <= _MAX_FILLED:
            return [Step("constant", operands, {"value": np.full(shape, element)})]
    except (TypeError, ValueError, OverflowError) as error:
        raise OperandError(f"it cannot fill {shape} with {value!r}: {error}") from None
    return [Step("broadcast_to", [Tensor(element), *map(_size, shape)], {})]


def _increment(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    (x,), (step,) = _tensors(operands, 1), _options(op, step=1)
    return [Step("add", [x, basic.cast(step, x.dtype)], {})]


def _matmul(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    pairs = zip(_tensors(operands, 2), _options(op, trans_x=False, trans_y=False), strict=True)
    return [Step("matmul", [basic.move_axis(x, x.ndim - 1, x.ndim - 2) if swap else x for x, swap in pairs], {})]


def _axis(axis: Any, x: Tensor) -> int:
    if not isinstance(axis, int) or not -x.ndim <= axis < x.ndim:
        raise OperandError(f"axis {axis!r} is out of range for rank {x.ndim}")
    return axis % x.ndim


def _concat(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    (first,), (axis,) = _tensors(operands[:1], 1), _options(op, axis=0)
    return [Step("concatenate", operands, {"axis": _axis(axis, first)})]


def _split(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    (x,), (axis, count, sections) = _tensors(operands, 1), _options(op, axis=0, num=0, sections=())
    axis = _axis(axis, x)
    total = x.shape[axis]
    count = count or len(op.outputs.get("Out", ())) or 1
    sizes = [total - sum(sections) - 1 if size == -1 else size for size in sections] or [total // count] * count
    *starts, end = itertools.accumulate(sizes, initial=0)
    basic.require(end == total, "the parts of a split add up to {}, not {}", end, total)
    return [
        Step("slice", [x, *map(_size, part), _size(1)], {"axes": (axis,)}) for part in zip(starts, sizes, strict=True)
    ]


def _cast(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    dtype, _ = _options(op, out_dtype="float32", in_dtype=None)
    return [Step("cast", operands, {"dtype": as_dtype(dtype).name})]


_EXPANSIONS: dict[str, Callable[[LegacyOp, Sequence[Any]], list[Step]]] = {
    **dict.fromkeys(_BINARY_PRIMITIVES, _binary),
    "fill_constant": _fill_constant,
    "increment": _increment,
    "matmul_v2": _matmul,
    "concat": _concat,
    "split": _split,
    "cast": _cast,
}


def steps(op: LegacyOp, operands: Sequence[Any]) -> list[Step]:
    """`operands` are arrays or Values. Any op that is not in the table is the primitive of its name."""
    if op.type in _EXPANSIONS:
        return _EXPANSIONS[op.type](op, operands)
    return [Step(op.type, operands, op.attrs)]


def spelling(op: Operation, names: Sequence[str]) -> tuple[str, dict[str, Sequence[str]], Mapping[str, Any]]:
    """The type, input slots and attributes of the legacy op for a primitive, whose operands have these `names`."""
    if op.name == "constant":
        value = op.attrs["value"]
        is_small = 0 < value.size <= _MAX_FILLED
        if is_small and np.full_like(value, value.item(0)).tobytes() == value.tobytes():
            return "fill_constant", {}, {"shape": value.shape, "value": value.item(0), "dtype": value.dtype.name}
    if op.name == "cast":
        return "cast", {"X": names}, {"out_dtype": op.attrs["dtype"]}
    if op.name == "concatenate":
        return "concat", {"X": names}, op.attrs
    if op.name == "matmul":
        return "matmul_v2", {"X": names[:1], "Y": names[1:]}, {}
    if op.name in BINARY_NAMES:
        # Where the sizes may differ, the primitive faults and the legacy op would broadcast.
        cannot_broadcast = all(map(dims.equal, *(shape_of(value.type) for value in op.operands)))
        if cannot_broadcast or BINARY_NAMES[op.name] == op.name:
            return BINARY_NAMES[op.name], {"X": names[:1], "Y": names[1:]}, {}
    return op.name, {"X": names} if names else {}, op.attrs

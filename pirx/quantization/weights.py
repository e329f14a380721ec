"""Finds a program's weights, and rounds them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from pirx.ir import Operation, Program, TensorType, Value
from pirx.ir.types import F32, Array
from pirx.native.codegen.weights import plan_weights
from pirx.native.optimize.fixed import element_count, fixed_values
from pirx.native.optimize.kernel_choice import suits_integers
from pirx.native.target import GENERIC

Storage = Literal["int8", "float16"]
LARGEST_CODE = 127
SMALLEST_SCALE = np.finfo(F32).tiny
_MIN_ELEMENTS = 1024
_MIN_CHANNEL_ELEMENTS = 8  # each channel's scale takes four bytes
_MIN_INTEGER_CHANNELS = 16
_MAX_HALF_ERROR = 1e-3


class Use(NamedTuple):
    """An op that takes a weight, perhaps transposed."""

    op: Operation
    position: int
    perm: tuple[int, ...]
    axis: int
    """The axis of the weight itself that has the op's channels."""


class Rounded(NamedTuple):
    codes: Array
    scale: Array | None = None
    """It has the rank of `codes`, and varies only along `axis`."""
    axis: int = 0


@dataclass
class Weight:
    name: str
    value: Value
    rounded: Rounded
    uses: list[Use] = field(default_factory=list)


def _channel_axes(op: Operation) -> Iterator[tuple[int, int]]:
    """The positions of the operands that may be weights, each with its axis that no sum runs along."""
    if op.name == "matmul":
        yield from ((0, -2), (1, -1))
    elif op.name in ("conv", "conv_transpose"):
        yield 1, int(op.name == "conv_transpose")
    elif op.name == "gather" and len(op.operands) == 2 and op.attrs["axis"] == 0:
        yield 0, 0


def _is_large(value: Value, fixed: Mapping[Value, object], least: int = _MIN_ELEMENTS) -> bool:
    type_ = value.type
    is_matrix = isinstance(type_, TensorType) and type_.dtype == F32 and type_.rank >= 2
    return is_matrix and value in fixed and element_count(value) >= least


def pays_in_integers(op: Operation, is_calibrated: bool) -> bool:
    """Whether this op, whose second operand is fixed, gains more than it costs to round its input."""
    if op.name not in ("matmul", "conv") or not suits_integers(op):
        return False
    weights = op.operands[1]
    columns = weights.tensor_type.shape[0 if op.name == "conv" else 1]
    assert isinstance(columns, int)
    if op.attrs.get("groups", 1) > 1:  # so little work does not pay for finding a range
        return is_calibrated and columns >= _MIN_INTEGER_CHANNELS
    return columns >= _MIN_INTEGER_CHANNELS and element_count(weights) >= _MIN_INTEGER_CHANNELS * columns


def _uses(program: Program, fixed: Mapping[Value, object], is_calibrated: bool) -> dict[Value, list[Use]]:
    uses: dict[Value, list[Use]] = {}
    for op in program.walk():
        for position, axis in () if op.results and op.results[0] in fixed else _channel_axes(op):
            value = op.operands[position]
            # Small filters save no room, but they often meet the largest images, which then pass on as bytes.
            is_worth_it = is_calibrated and op.name == "conv" and value in fixed and pays_in_integers(op, True)
            if _is_large(value, fixed, 1 if is_worth_it else _MIN_ELEMENTS):
                perm = tuple(range(value.tensor_type.rank))
                while transpose := value.produced_by("transpose"):
                    value, perm = transpose.operands[0], tuple(transpose.attrs["perm"][each] for each in perm)
                uses.setdefault(value, []).append(Use(op, position, perm, perm[axis]))
    return uses


def _leaves(value: Value) -> list[Value]:
    seen, pending = {}, [value]
    while pending:
        if (next_ := pending.pop()) not in seen:
            seen[next_] = operands = next_.op.operands if next_.op else ()
            pending += operands
    return sorted((each for each, operands in seen.items() if not operands), key=element_count, reverse=True)


def _to_int8(array: Array, uses: list[Use]) -> Rounded | None:
    """Symmetric, with a scale for each channel. A product's channels come before a table's."""
    axis = min(uses, key=lambda use: use.op.name == "gather").axis
    if array.size < _MIN_CHANNEL_ELEMENTS * array.shape[axis] or not np.isfinite(array).all():
        return None
    others = tuple(other for other in range(array.ndim) if other != axis)
    scale = np.maximum(abs(array).max(others, keepdims=True) / np.float32(LARGEST_CODE), SMALLEST_SCALE)
    return Rounded(np.rint(array / scale).astype(np.int8, order="C"), scale, axis)


def _to_float16(array: Array) -> Rounded | None:
    """None if a number is too large for it, or the whole is too small."""
    with np.errstate(all="ignore"):
        codes, finite = array.astype(np.float16, order="C"), np.isfinite(array)
        error, size = (abs(part).max(initial=0, where=finite) for part in (codes - array, array))
    return Rounded(codes) if error <= _MAX_HALF_ERROR * size else None


def find_weights(program: Program, storage: Storage, is_calibrated: bool) -> list[Weight]:
    """The large float32 tensors that depend on no input and that `storage` can hold.

    For int8 they are those of products and tables alone, since only there is it known what the channels are.
    """
    fixed = fixed_values(program)
    uses = _uses(program, fixed, is_calibrated and storage == "int8")
    if storage == "float16":
        uses = {value: [] for value in fixed if value.op and not value.op.operands and _is_large(value, fixed)} | uses
    sources = {value: _leaves(value)[0] for value in uses}
    values = [value for value, source in sources.items() if source.tensor_type.dtype.kind == "f"]  # not codes already
    arrays = plan_weights(fixed, [(value, "plain") for value in values], GENERIC).prepare(program.parameters)
    weights, taken = [], set(program.parameters)
    for value, array in zip(values, arrays, strict=True):
        if rounded := _to_int8(array, uses[value]) if storage == "int8" else _to_float16(array):
            parameter = sources[value].produced_by("parameter")
            stem = parameter.attrs["name"] if parameter else sources[value].name or "constant"
            name, number = stem, 0
            while (name in taken and not value.produced_by("parameter")) or f"{name}.{storage}" in taken:
                name = f"{stem}.{(number := number + 1)}"
            taken |= {name, f"{name}.{storage}"}
            weights.append(Weight(name, value, rounded, uses[value]))
    return weights

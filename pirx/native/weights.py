"""What depends only on parameters and constants is worked out once, by NumPy, and handed to the C as a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pirx.ir import Effect, Operation, Program, TensorType, Value, effect_of
from pirx.ir.types import Array
from pirx.native.target import Target
from pirx.ops.primitive import definition_of

_ALIGNMENT = 64
_WINOGRAD = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def is_fixed(op: Operation, fixed: Mapping[Value, object]) -> bool:
    """Whether `op` can run ahead of time, given that the values in `fixed` do. It may not outgrow its operands."""
    if not op.operands:
        return op.name in ("constant", "parameter")
    if op.is_foreign or op.regions or len(op.results) != 1 or not all(value in fixed for value in op.operands):
        return False
    result = op.result().type
    if not isinstance(result, TensorType) or not all(isinstance(size, int) for size in result.shape):
        return False
    return _count(op.result()) <= sum(map(_count, op.operands)) and effect_of(op) is Effect.PURE


def _count(value: Value) -> int:
    size = value.tensor_type.size
    assert isinstance(size, int)
    return size


def fixed_values(program: Program) -> dict[Value, None]:
    fixed: dict[Value, None] = {}
    for op in program.walk():
        if is_fixed(op, fixed):
            fixed[op.result()] = None
    return fixed


def _zeros(count: int, dtype: Any) -> Array:
    """Aligned, so that no vector straddles two cache lines."""
    size = count * np.dtype(dtype).itemsize
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -block.__array_interface__["data"][0] % _ALIGNMENT
    aligned: Array = block[start : start + size].view(dtype)
    return aligned


def _pack(parts: Callable[[slice], Array], depth: int, columns: int, dtype: Any, lanes: int, panel: int) -> Array:
    """A matrix as `[panel][depth][column]`, with the last panel padded to whole vectors. `parts` gives some columns."""
    packed = _zeros(depth * -(-columns // lanes) * lanes, dtype)
    for first in range(0, columns, panel):
        part = parts(slice(first, first + panel))
        width = -(-part.shape[-1] // lanes) * lanes
        room = packed[first * depth : (first + width) * depth].reshape(*part.shape[:-1], width)
        room[..., : part.shape[-1]] = part
    return packed


def _panels(parts: Callable[[slice], Array], depth: int, columns: int, dtype: Any, target: Target) -> Array:
    lanes = target.lanes(np.dtype(dtype).itemsize)
    return _pack(parts, depth, columns, dtype, lanes, lanes * target.panel_vectors)


def _matrix(matrix: Array, target: Target) -> Array:
    return _panels(lambda some: matrix[:, some], len(matrix), matrix.shape[1], matrix.dtype, target)


def _filters(filters: Array, target: Target) -> Array:
    """`[output][input][*window]` as a matrix whose depth is `[*window][input]`."""
    moved = filters.transpose(*range(2, filters.ndim), 1, 0)
    return _panels(lambda some: moved[..., some], int(np.prod(filters.shape[1:])), len(filters), filters.dtype, target)


def _winograd(filters: Array, target: Target) -> Array:
    outputs, inputs = filters.shape[:2]
    transform = np.kron(_WINOGRAD, _WINOGRAD).astype(filters.dtype)
    taps = filters.reshape(outputs, inputs, 9).transpose(1, 2, 0)

    def transformed(some: slice) -> Array:
        """By many small products, since a large one would leave the BLAS's threads spinning."""
        part: Array = transform @ np.ascontiguousarray(taps[..., some])
        return part.swapaxes(0, 1)

    return _panels(transformed, 36 * inputs, outputs, filters.dtype, target)


def _by_vector(array: Array, target: Target) -> Array:
    """`[channel][...]` as `[vector of channels][...][lane]`."""
    rows, lanes = array.reshape(len(array), -1).T, target.lanes(array.itemsize)
    if len(rows) == 1:
        return _pack(lambda some: rows, 1, len(array), array.dtype, lanes, len(array))
    return _pack(lambda some: rows[:, some], len(rows), len(array), array.dtype, lanes, lanes)


def _plain(array: Array, target: Target) -> Array:
    return np.require(array, requirements=["C", "A"])


LAYOUTS: dict[str, Callable[[Array, Target], Array]] = {
    "plain": _plain,
    "matrix": _matrix,
    "filters": _filters,
    "winograd": _winograd,
    "by_vector": _by_vector,
}


class Step(NamedTuple):
    """One primitive, whose operands are the results of earlier steps."""

    name: str
    operands: tuple[int, ...]
    attrs: Mapping[str, Any]


@dataclass(frozen=True)
class WeightPlan:
    """How to get the table of weights from a program's parameters."""

    target: Target
    steps: Sequence[Step]
    entries: Sequence[tuple[int, str]]
    """For each entry of the table, a step and a key of `LAYOUTS`."""

    def prepare(self, parameters: Mapping[str, Array]) -> list[Array]:
        """Each entry, contiguous. Some may be the parameters themselves."""
        results: list[Any] = []
        with np.errstate(all="ignore"):
            for name, operands, attrs in self.steps:
                if name == "parameter":
                    results.append(np.asarray(parameters[attrs["name"]], attrs["dtype"]))
                else:
                    results.append(definition_of(name).kernel(*(results[index] for index in operands), **attrs))
            return [LAYOUTS[layout](np.asarray(results[step]), self.target) for step, layout in self.entries]


def plan_weights(fixed: Mapping[Value, object], entries: Sequence[tuple[Value, str]], target: Target) -> WeightPlan:
    """`fixed` is in program order."""
    needed = {value for value, _ in entries}
    for op in _ops(reversed(list(fixed))):
        if op.result() in needed:
            needed.update(op.operands)
    numbers = {value: number for number, value in enumerate(value for value in fixed if value in needed)}
    steps = [Step(op.name, tuple(numbers[value] for value in op.operands), op.attrs) for op in _ops(iter(numbers))]
    return WeightPlan(target, steps, [(numbers[value], layout) for value, layout in entries])


def _ops(values: Iterator[Value]) -> Iterator[Operation]:
    return (value.op for value in values if value.op is not None)

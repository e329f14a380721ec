"""What depends only on parameters and constants is worked out once, by NumPy, and handed to the C as a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import LimitError
from pirx.ir import Builder, Operation, TensorType, Value
from pirx.ir.limits import MAX_EXPANSION, allowance
from pirx.ir.types import Array
from pirx.locks import cached_property
from pirx.native.optimize.fixed import element_count
from pirx.native.target import Target
from pirx.ops import basic
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, apply, building

_ALIGNMENT = 64
_WINOGRAD = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class _Matrix(NamedTuple):
    """What to pack as `[panel][depth][column]`, with the last panel padded to whole vectors."""

    parts: Callable[[slice], Any]
    """Gives some of the columns, as its last axis."""
    depth: int
    columns: int
    panel_vectors: int | None = None
    """By default, as many as the target's register tile has."""

    lane_bytes: int | None = None
    """What an element takes in a register, if that is more than in memory."""

    def lanes(self, item_bytes: int, target: Target) -> int:
        return target.lanes(self.lane_bytes or item_bytes)

    def size(self, lanes: int) -> int:
        return self.depth * -(-self.columns // lanes) * lanes

    def panel(self, lanes: int, target: Target) -> int:
        return lanes * (self.panel_vectors or target.panel_vectors)

    def panels(self, packed: Array, target: Target) -> Iterator[tuple[Array, Array]]:
        """Each part, with its place in `packed`."""
        lanes = self.lanes(packed.itemsize, target)
        panel = self.panel(lanes, target)
        for first in range(0, self.columns, panel):
            part = self.parts(slice(first, first + panel))
            width = -(-part.shape[-1] // lanes) * lanes
            room = packed[first * self.depth : (first + width) * self.depth].reshape(*part.shape[:-1], width)
            yield part, room[..., : part.shape[-1]]


def _matrix(matrix: Array) -> _Matrix:
    return _Matrix(lambda some: matrix[:, some], matrix.shape[0], matrix.shape[1])


def _filters(filters: Array) -> _Matrix:
    """`[output][input][*window]` as a matrix whose depth is `[*window][input]`."""
    moved = filters.transpose(*range(2, filters.ndim), 1, 0)
    return _Matrix(lambda some: moved[..., some], math.prod(filters.shape[1:]), filters.shape[0])


def _winograd(filters: Array) -> _Matrix:
    outputs, inputs = filters.shape[:2]
    transform = np.kron(_WINOGRAD, _WINOGRAD).astype(filters.dtype)
    taps = filters.reshape(outputs, inputs, 9).transpose(1, 2, 0)

    def transformed(some: slice) -> Array:
        """By many small products, since a large one would leave the BLAS's threads spinning."""
        part: Array = transform @ taps[..., some].copy()
        return part.swapaxes(0, 1)

    return _Matrix(transformed, 36 * inputs, outputs)


def _taps(filters: Array) -> _Matrix:
    """`[output][input][*window]` as `[vector of outputs][input][*window][lane]`."""
    moved = np.moveaxis(filters, 0, -1)
    return _Matrix(lambda some: moved[..., some], math.prod(filters.shape[1:]), filters.shape[0], 1)


def _by_vector(array: Array) -> _Matrix:
    """`[channel][...]` as `[vector of channels][...][lane]`. For a vector, one wide panel is the same and quicker."""
    rows = array.reshape(array.shape[0], -1).T
    return _Matrix(
        lambda some: rows[:, some], rows.shape[0], array.shape[0], array.shape[0] if rows.shape[0] == 1 else 1
    )


def _quads(matrix: _Matrix) -> _Matrix:
    """Bytes, with four neighbours along the depth side by side, so that they fill one lane of 32 bits."""
    quads = -(-matrix.depth // 4)

    def parts(some: slice) -> Any:
        first, last, _ = some.indices(4 * matrix.columns)
        part = matrix.parts(slice(first // 4, last // 4)).reshape(matrix.depth, (last - first) // 4)
        part = np.pad(part, ((0, -matrix.depth % 4), (0, 0))) if matrix.depth % 4 else part
        return part.reshape(quads, 4, (last - first) // 4).swapaxes(1, 2).reshape(quads, last - first)

    return _Matrix(parts, quads, 4 * matrix.columns, matrix.panel_vectors)


def _window_quads(filters: Array) -> _Matrix:
    """Bytes, `[channel][1][row][column]`, as `[vector of channels][column][row / 4][lane][4]`."""
    channels, width = filters.shape[0], filters.shape[-1]
    windows = filters.reshape(channels, math.prod(filters.shape[1:-1]), width).swapaxes(1, 2)
    return _quads(_taps(np.pad(windows, ((0, 0), (0, 0), (0, -windows.shape[2] % 4)))))


LAYOUTS: dict[str, Callable[[Any], _Matrix] | None] = {
    "plain": None,
    "matrix": _matrix,
    "half_matrix": lambda matrix: _matrix(matrix)._replace(lane_bytes=4),
    "filters": _filters,
    "winograd": _winograd,
    "taps": _taps,
    "by_vector": _by_vector,
    "matrix_quads": lambda matrix: _quads(_matrix(matrix)),
    "filter_quads": lambda filters: _quads(_filters(filters)),
    "window_quads": _window_quads,
}
"""Each takes an array or a Tensor."""
_REVERSIBLE = {"matrix": _matrix, "filters": _filters, "taps": _taps}
"""The layouts whose parts are views, and so can be filled from what was packed."""


def laid_out_size(type_: TensorType, layout: str, target: Target) -> int:
    """The elements that a value of this type has in the table."""
    with building(builder := Builder()):
        x, arrange = Tensor(builder.add_input(type_, "x")), LAYOUTS[layout]
        matrix = arrange and arrange(x)
        return int(x.size) if matrix is None else matrix.size(matrix.lanes(type_.dtype.itemsize, target))


def laid_out(x: Tensor, layout: str, target: Target) -> Tensor:
    """An entry of the table, flat, by ops of the program that is being built."""
    arrange = LAYOUTS[layout]
    if arrange is None:
        return basic.reshape(x, [x.size])
    matrix = arrange(x)
    lanes = matrix.lanes(x.dtype.itemsize, target)
    depth, columns, panel = matrix.depth, matrix.columns, matrix.panel(lanes, target)
    rows, whole = basic.reshape(matrix.parts(slice(None)), [depth, columns]), columns // panel * panel
    panels = basic.transpose(basic.reshape(rows[:, :whole], [depth, whole // panel, panel]), (1, 0, 2))
    last = basic.pad(rows[:, whole:], {1: (0, -columns % lanes)})
    parts = [basic.reshape(part, [part.size]) for part in (panels, last) if part.size] or [basic.reshape(rows, [0])]
    return apply("concatenate", *parts, axis=0)


def _lay_out(entries: Sequence[tuple[Array, str]], target: Target) -> list[Array]:
    """What is packed shares one block, in the order of use.

    So a kernel that prefetches past the end of its weights fetches the next one's, and the block gets huge pages.
    """
    table = [array if LAYOUTS[layout] else np.require(array, requirements=["C", "A"]) for array, layout in entries]
    matrices = {index: arrange(table[index]) for index, (_, name) in enumerate(entries) if (arrange := LAYOUTS[name])}
    widths = {index: table[index].itemsize for index in matrices}
    sizes = {
        index: matrix.size(matrix.lanes(widths[index], target)) * widths[index] for index, matrix in matrices.items()
    }
    block = np.zeros(sum(sizes.values()) + _ALIGNMENT * (len(sizes) + 1), np.uint8)
    address, end = block.__array_interface__["data"][0], 0
    for index, matrix in matrices.items():
        start = end + -(address + end) % _ALIGNMENT
        end = start + sizes[index]
        table[index] = block[start:end].view(table[index].dtype)
        for part, place in matrix.panels(table[index], target):
            place[...] = part
    return table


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

    def spent(self) -> list[list[int]]:
        """For each step, the results that nothing needs after it."""
        last_uses = {operand: index for index, step in enumerate(self.steps) for operand in step.operands}
        for step, _ in self.entries:
            last_uses.pop(step, None)
        spent: list[list[int]] = [[] for _ in self.steps]
        for operand, index in last_uses.items():
            spent[index].append(operand)
        return spent

    def prepare(self, parameters: Mapping[str, Array]) -> list[Array]:
        """Each entry, contiguous. Some may be the parameters themselves."""
        results: list[Any] = []
        with np.errstate(all="ignore"):
            for (name, operands, attrs), spent in zip(self.steps, self.spent(), strict=True):
                if name == "parameter":
                    results.append(np.asarray(parameters[attrs["name"]], attrs["dtype"]))
                else:
                    results.append(definition_of(name).kernel(*(results[index] for index in operands), **attrs))
                for index in spent:
                    results[index] = None
            return _lay_out([(np.asarray(results[step]), layout) for step, layout in self.entries], self.target)

    def _untransposed(self, step: int) -> tuple[Step, Sequence[int] | None]:
        name, operands, attrs = self.steps[step]
        return (self.steps[operands[0]], attrs["perm"]) if name == "transpose" else (self.steps[step], None)

    @cached_property
    def packed_parameters(self) -> dict[str, int]:
        """The parameters that `unpack` can give back, with the entry for each. The table holds no view of them."""
        viewed = {step for step, layout in self.entries if layout == "plain"}
        for step in reversed(range(len(self.steps))):
            viewed.update(self.steps[step].operands if step in viewed else ())
        kept = {self.steps[step].attrs["name"] for step in viewed if self.steps[step].name == "parameter"}
        sources = ((self._untransposed(step)[0], layout) for step, layout in self.entries)
        return {
            source.attrs["name"]: entry
            for entry, (source, layout) in enumerate(sources)
            if layout in _REVERSIBLE and source.name == "parameter" and source.attrs["name"] not in kept
        }

    def unpack(self, name: str, table: Sequence[Array]) -> Array:
        """One of `packed_parameters`, from what `prepare` gave."""
        entry = self.packed_parameters[name]
        step, layout = self.entries[entry]
        source, perm = self._untransposed(step)
        array = np.empty(source.attrs["shape"], source.attrs["dtype"])
        matrix = _REVERSIBLE[layout](array if perm is None else array.transpose(perm))
        for part, place in matrix.panels(table[entry], self.target):
            part[...] = place
        return array


def plan_weights(fixed: Mapping[Value, object], entries: Sequence[tuple[Value, str]], target: Target) -> WeightPlan:
    """`fixed` is in program order."""
    needed = {value for value, _ in entries}
    for op in _ops(reversed(list(fixed))):
        if op.result() in needed:
            needed.update(op.operands)
    numbers = {value: number for number, value in enumerate(value for value in fixed if value in needed)}
    steps = [Step(op.name, tuple(numbers[value] for value in op.operands), op.attrs) for op in _ops(iter(numbers))]
    plan = WeightPlan(target, steps, [(numbers[value], layout) for value, layout in entries])
    _check_memory(plan, list(numbers))
    return plan


def _check_memory(plan: WeightPlan, values: Sequence[Value]) -> None:
    """No one step outgrows its operands, but a chain of them may double a constant again and again."""
    sizes = [element_count(value) * value.tensor_type.dtype.itemsize for value in values]
    room = allowance(sum(size for size, step in zip(sizes, plan.steps, strict=True) if not step.operands))
    for op, size, spent in zip(_ops(iter(values)), sizes, plan.spent(), strict=True):
        if size > room:
            place = f"{op.location}: " if op.location else ""
            raise LimitError(
                f"{place}what is computed from the program's weights alone needs more than {MAX_EXPANSION}"
            )
        room += sum(sizes[index] for index in spent) - size


def _ops(values: Iterator[Value]) -> Iterator[Operation]:
    return (value.op for value in values if value.op is not None)

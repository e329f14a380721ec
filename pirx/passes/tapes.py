"""What a loop records on its way forward, for its gradient to take back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pirx.ir import ListType, Operation, TensorType, Type, Value
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.composites.arguments import flat
from pirx.ops.composites.subscripts import unravel
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Tensor, apply, as_tensor
from pirx.passes.gradient_lists import extended

_WRITES = ("scatter", "update_slice")
_MAX_COPIED_ELEMENTS = 32


class Tape:
    """What a carried value held on each iteration. A list's items are laid end to end, and `ends` says where."""

    def __init__(self, items: TensorList, ends: TensorList | None = None) -> None:
        self.items, self.ends = items, ends

    @classmethod
    def empty(cls, type_: Type) -> Tape:
        assert isinstance(type_, TensorType | ListType)
        ends = TensorList.of(I64, 0, [0]) if isinstance(type_, ListType) else None
        return cls(TensorList.of(type_.dtype, type_.rank), ends)

    @property
    def lists(self) -> list[TensorList]:
        return [self.items] if self.ends is None else [self.items, self.ends]

    def pushed(self, item: Any) -> Tape:
        if self.ends is None:
            return Tape(self.items.appended(item))
        items = extended(self.items, item.length, item.get)
        return Tape(items, self.ends.appended(items.length))

    def at(self, iteration: Tensor) -> Any:
        if self.ends is None:
            return self.items.get(iteration)
        start = self.ends.get(iteration)
        empty = TensorList.of(self.items.type.dtype, self.items.type.rank)
        return extended(empty, self.ends.get(iteration + 1) - start, lambda index: self.items.get(start + index))


class UndoLog(NamedTuple):
    """For each write to an array, in order: the flat positions that it wrote to, and what they held before."""

    positions: TensorList
    contents: TensorList

    @classmethod
    def empty(cls, type_: TensorType) -> UndoLog:
        return cls(TensorList.of(I64, 1), TensorList.of(type_.dtype, 1))

    def before(self, op: Operation, operands: Sequence[Value]) -> UndoLog:
        """The log with an entry for `op`, a link of a `write_chain`, which is about to run on `operands`."""
        if op.name not in _WRITES:
            return self
        x, _, *where = map(as_tensor, operands)
        if op.name == "scatter":
            old = apply("gather", x, *where, axis=op.attrs["axis"])
            indices = _scattered_indices(x, old, where, op.attrs["axis"])
        else:
            old = apply("slice", x, *where, axes=op.attrs["axes"])
            indices = [basic.positions(old, axis) for axis in range(x.ndim)]
            for axis, start, step in zip(op.attrs["axes"], where[::3], where[2::3], strict=True):
                indices[axis] = indices[axis] * step + start
        position = indices[0]
        for index, size in zip(indices[1:], x.shape[1:], strict=True):
            position = position * size + index
        return UndoLog(
            self.positions.appended(flat(basic.broadcast_to(position, old.shape))), self.contents.appended(flat(old))
        )

    def undone(self, x: Tensor, first: Tensor, stop: Tensor) -> Tensor:
        """`x` as it was before entry `first`, given that no entry from `stop` on has been applied to it."""

        def undo(done: Tensor, array: Tensor) -> list[Tensor]:
            positions, contents = (items.get(stop - 1 - done) for items in self)
            contents = basic.ensure_shape(contents, positions.shape)
            return [apply("scatter", array, contents, *unravel(positions, x.shape), axis=0, mode="set")]

        result: Tensor = counted_loop(stop - first, [x], undo)[0]
        return result


def _scattered_indices(x: Tensor, picked: Tensor, given: Sequence[Tensor], axis: int) -> list[Tensor]:
    """For each axis of `x`, the index from 0 up of each element that a gather `picked`."""
    after = range(picked.ndim - (x.ndim - axis - len(given)), picked.ndim)
    wrapped = [basic.select(index < 0, index + size, index) for index, size in zip(given, x.shape[axis:], strict=False)]
    return [
        *(basic.positions(picked, other) for other in range(axis)),
        *(basic.expand_dims(index, range(index.ndim, index.ndim + len(after))) for index in wrapped),
        *(basic.positions(picked, other) for other in after),
    ]


def write_chain(loop: Operation, position: int) -> set[Value] | None:
    """The versions of a carried array within an iteration, if each comes from the last by a write to a part of it."""
    body = loop.regions[0].block
    first, pending = body.args[position], [body.yielded[1 + position]]
    if not isinstance(first.type, TensorType) or first.type != loop.operands[1 + position].type:
        return None
    if isinstance(first.type.size, int) and first.type.size <= _MAX_COPIED_ELEMENTS:
        return None
    chain = {first}
    while pending:
        if (value := pending.pop()) in chain:
            continue
        chain.add(value)
        op = value.op
        if op is None or not _is_inside(op, loop):
            return None
        if op.name == "if":
            pending += [block.yielded[value.index] for block in op.blocks()]
        elif op.name == "while" and (inner := write_chain(op, value.index)) is not None:
            chain |= inner
            pending.append(op.operands[1 + value.index])
        elif op.name in ("scatter", "ensure_shape") or (op.name == "update_slice" and _is_narrow(op)):
            pending.append(op.operands[0])
        else:
            return None
    return chain


def _is_inside(op: Operation | None, loop: Operation) -> bool:
    while op is not None and op is not loop:
        op = op.parent.parent_op if op.parent else None
    return op is loop


def _is_narrow(update: Operation) -> bool:
    """A window that grows with the array along every axis is cheaper to copy with the rest than to log."""
    sizes = (update.operands[0].tensor_type.shape[axis] for axis in update.attrs["axes"])
    return any(
        count.known is None or (isinstance(count.known, int) and not (isinstance(size, int) and 4 * count.known > size))
        for count, size in zip(update.operands[3::3], sizes, strict=True)
    )

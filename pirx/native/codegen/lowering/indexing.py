"""Ops that index by data. Every index is checked before anything is read or written through it."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.ir import Dim, Operation, Value, dims
from pirx.ir.types import I64
from pirx.native.codegen import nests, nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.nodes import Node, Pick, Scalar, View
from pirx.ops.primitive import out_of_bounds


def checked_position(g: Generator, index: Scalar, size: Scalar, what: str) -> Scalar:
    """`index`, which may count from the end, as a position below `size`."""
    if index.constant is not None and size.constant is not None and -size.constant <= index.constant < size.constant:
        return scalars.literal(index.constant % size.constant, I64)
    wrapped = g.writer.variable(I64, index.code, is_constant=False)
    is_outside = f"(u64){wrapped.code} >= (u64){size.code}"
    with g.writer.block(f"if (PX_UNLIKELY({is_outside}))"):  # so the usual case costs one comparison
        g.writer.line(f"{wrapped.code} = px_wrap({wrapped.code}, {size.code});")
        g.writer.fault_if(is_outside, "IndexError", out_of_bounds(what), index, size)
    return wrapped


def _checked_positions(g: Generator, index: Value, size: Scalar, what: str) -> View:
    """A private copy, which cannot change between the check and the use. What is broadcast is copied once."""
    node, shape = g.node(index), g.shape(index)
    is_moving = [any(view.strides[axis] != 0 for view in nodes.views(node)) for axis in range(len(shape))]
    distinct = [dim if moves else dims.minimum(dim, 1) for dim, moves in zip(shape, is_moving, strict=True)]
    copy = g.memory.materialize(node, distinct, range(len(shape)))
    count, first = g.writer.size(dims.product(distinct)), nests.address(g.writer, copy)
    outside = g.writer.variable(I64, f"px_wrap_all({first}, {count}, {size.code})")
    message = out_of_bounds(what)
    g.writer.fault_if(f"{outside.code} >= 0", "IndexError", message, Scalar(I64, f"{first}[{outside.code}]"), size)
    return nodes.rearranged(copy, [axis if moves else None for axis, moves in enumerate(is_moving)])


class _Selection:
    """The elements of the first operand of `op` that checked indices pick."""

    def __init__(self, g: Generator, op: Operation, indices: Sequence[Value]) -> None:
        self.writer, source, axis = g.writer, g.shape(op.operands[0]), op.attrs["axis"]
        self.starts: dict[int, Dim] = {}
        self.tensors: dict[int, View] = {}
        inner = next((g.shape(index) for index in indices if g.shape(index)), ())
        after = range(axis + len(indices), len(source))
        self.shape = (*source[:axis], *inner, *source[after.start :])
        self.axes = (*range(axis), *[None] * len(inner), *after)
        for at, index in enumerate(indices, axis):
            size, what = g.writer.scalar(source[at]), f"axis {at} with size"
            if (op, at) in g.needless:
                self.starts[at] = g.writer.as_dim(g.scalar(index))
            elif all(dim == 1 for dim in g.shape(index)):
                self.starts[at] = g.writer.as_dim(checked_position(g, g.scalar(index), size, what))
            else:
                places = (*[None] * axis, *range(len(inner)), *[None] * len(after))
                self.tensors[at] = nodes.rearranged(_checked_positions(g, index, size, what), places)

    def strided(self, view: View) -> View:
        """With the single indices applied."""
        for axis, start in self.starts.items():
            view = nodes.advanced(view, axis, start)
        return nodes.rearranged(view, self.axes)

    def of(self, view: View) -> View | Pick:
        base = self.strided(view)
        if not self.tensors:
            return base
        assert view.buffer is not None
        position: Node = nests.position(base.strides, base.offset)
        for axis, index in self.tensors.items():
            position = nests.stepped(self.writer, position, index, view.strides[axis])
        return Pick(view.buffer, position)


def _as_windows(g: Generator, op: Operation) -> View | None:
    """The result as a view, if the index is evenly spaced along each of its axes, as that of sliding windows is."""
    (x, index), axis, writer = op.operands, op.attrs["axis"], g.writer
    positions, shape = g.node(index), g.shape(index)
    if not isinstance(positions, View) or positions.buffer is not None or not nodes.is_rising(positions):
        return None
    source, size = g.in_memory(x), writer.scalar(g.shape(x)[axis])
    writer.require_memory_for(g.shape(op.result()))
    last = sum((stride * (dim - 1) for stride, dim in zip(positions.strides, shape, strict=True)), positions.offset)
    with writer.block(f"if (PX_UNLIKELY({writer.size(last)} >= {size.code}))"):
        _checked_positions(g, index, size, f"axis {axis} with size")
    step, strides = source.strides[axis], source.strides
    inner = (stride * step for stride in positions.strides)
    return View(source.buffer, (*strides[:axis], *inner, *strides[axis + 1 :]), source.offset + positions.offset * step)


@lowers("gather")
def gather(g: Generator, op: Operation) -> Node:
    x, *indices = op.operands
    if len(indices) == 1 and (windows := _as_windows(g, op)):
        return windows
    selection = _Selection(g, op, indices)
    if not selection.tensors:
        return nodes.map_views(g.node(x), selection.strided)
    g.writer.require_memory_for(selection.shape)
    return selection.of(g.in_memory(x))


@lowers("scatter")
def scatter(g: Generator, op: Operation) -> Node:
    updates, *indices = op.operands[1:]
    selection = _Selection(g, op, indices)
    whole = g.to_write(op)
    target, node = selection.of(whole), g.node(updates)
    if op.attrs["mode"] != "set":
        node = scalars.elementwise(op.attrs["mode"], target, node)
    order = range(len(selection.shape)) if selection.tensors else None
    nests.store(g.writer, target, node, selection.shape, order, overlaps=bool(selection.tensors))
    return whole


@lowers("nonzero")
def nonzero(g: Generator, op: Operation) -> Node:
    shape, writer = g.shape(op.operands[0]), g.writer
    mask, found = g.memory.dense(g.node(op.operands[0]), shape), g.memory.allocate(I64, shape)
    arguments = f"{nests.address(writer, mask)}, {writer.size(shape[0])}, {nests.address(writer, found)}"
    g.bind_size(g.shape(op.result())[0], f"px_nonzero({arguments})")
    return found

"""Ops that index by data. Every index is checked before anything is read or written through it."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.ir import Dim, Operation, Value, dims
from pirx.ir.types import I64
from pirx.native.codegen import nests, nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.nodes import Apply, Node, Pick, Scalar, Shape, View
from pirx.ops.index_bounds import bounds_of
from pirx.ops.primitive import out_of_bounds


def checked_position(g: Generator, index: Scalar, size: Scalar, what: str) -> Scalar:
    """`index`, which may count from the end, as a position below `size`."""
    if index.constant is not None and size.constant is not None and -size.constant <= index.constant < size.constant:
        return scalars.literal(index.constant % size.constant, I64)

    def write() -> Scalar:
        wrapped = g.writer.variable(I64, index.code, is_constant=False)
        is_outside = f"(u64){wrapped.code} >= (u64){size.code}"
        with g.writer.block(f"if (PX_UNLIKELY({is_outside}))"):  # so the usual case costs one comparison
            g.writer.line(f"{wrapped.code} = px_wrap({wrapped.code}, {size.code});")
            g.writer.fault_if(is_outside, "IndexError", out_of_bounds(what), index, size)
        return wrapped

    return g.writer.once(("position", index.code, size.code), write)


def _distinct(g: Generator, node: Node, shape: Shape) -> tuple[View, Dim]:
    """`node` in row-major memory that holds what is broadcast only once, and the number of elements there."""
    is_moving = [any(view.strides[axis] != 0 for view in nodes.views(node)) for axis in range(len(shape))]
    sizes = [dim if moves else dims.minimum(dim, 1) for dim, moves in zip(shape, is_moving, strict=True)]
    view = g.memory.dense(node, sizes)
    return nodes.rearranged(view, [axis if moves else None for axis, moves in enumerate(is_moving)]), dims.product(
        sizes
    )


def _check_all(g: Generator, node: Node, shape: Shape, size: Scalar, what: str) -> View:
    """Fault if any index is out of range. The result is `node` in memory."""
    view, count = _distinct(g, node, shape)
    writer, first = g.writer, nests.address(g.writer, view)
    writer.files["positions.c"] = None
    outside = writer.variable(I64, f"px_first_outside({first}, {writer.size(count)}, {size.code})")
    index = Scalar(I64, f"{first}[{outside.code}]")
    writer.fault_if(f"{outside.code} >= 0", "IndexError", out_of_bounds(what), index, size)
    return view


def _checked_positions(g: Generator, op: Operation, index: Value, axis: int) -> Node:
    """An array of indices as positions along `axis`. Where its bounds are known, one comparison checks them all."""
    x, writer, node, shape = op.operands[0], g.writer, g.node(index), g.shape(index)
    length, what, (low, high) = g.shape(x)[axis], f"axis {axis} with size", bounds_of(index)
    size = writer.scalar(length)
    if op.name == "scatter" and nodes.slots(node) & nodes.slots(g.node(x)):
        node = g.memory.materialize(node, shape)
    if low is None or high is None or not dims.less_equal(0, low) or not all(map(writer.is_bound, dims.symbols(high))):
        return Apply(I64, "px_wrap_checked({0}, {1})", (_check_all(g, node, shape, size, what), size))
    is_read_once = (
        op.name == "gather" and len(g.shape(x)) == len(op.operands) - 1 and not index.produced_by("broadcast_to")
    )
    if not is_read_once and not (isinstance(node, View) and node.buffer):
        node = _distinct(g, node, shape)[0]
    if dims.less_equal(high + 1, length):
        return node
    with writer.block(f"if (PX_UNLIKELY({writer.size(high)} >= {size.code}))"):
        _check_all(g, node, shape, size, what)
    is_private = isinstance(node, View) and nodes.slots(node)
    return node if is_private else Apply(I64, "px_wrap_checked({0}, {1})", (node, size))


class _Selection:
    """The elements of the first operand of `op` that checked indices pick."""

    def __init__(self, g: Generator, op: Operation, indices: Sequence[Value]) -> None:
        self.writer, source, axis = g.writer, g.shape(op.operands[0]), op.attrs["axis"]
        self.starts: dict[int, Dim] = {}
        self.tensors: dict[int, Node] = {}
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
                self.tensors[at] = nodes.rearrange(_checked_positions(g, op, index, at), places)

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
        _check_all(g, positions, shape, size, f"axis {axis} with size")
    step, strides = source.strides[axis], source.strides
    inner = (stride * step for stride in positions.strides)
    return View(source.buffer, (*strides[:axis], *inner, *strides[axis + 1 :]), source.offset + positions.offset * step)


@lowers("gather")
def gather(g: Generator, op: Operation) -> Node:
    x, *indices = op.operands
    if element := g.forwarded.get(op.result()):
        return g.writer.variable(element.dtype, element.code)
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
    whole = g.to_write(op, selection.of)
    target, node = selection.of(whole), g.node(updates)
    if element := g.forwarded.get(op.result()):
        g.writer.line(f"{element.code} = {g.scalar(updates).code};")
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
    writer.files["positions.c"] = None
    g.bind_size(g.shape(op.result())[0], f"px_nonzero({arguments})")
    return found

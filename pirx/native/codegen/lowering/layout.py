"""Ops that move elements about. Most only change strides."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pirx.ir import Dim, Operation, dims
from pirx.ir.types import I64
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.memory import slot_of
from pirx.native.codegen.nodes import Node, Order, Scalar, Shape, View
from pirx.native.optimize.estimates import USUALLY_ONE, estimate

_FILLED_WHOLE_ELEMENTS = 1 << 16


@lowers("transpose", defers=True)
def transpose(g: Generator, op: Operation) -> Node:
    return nodes.rearrange(g.node(op.operands[0]), op.attrs["perm"])


@lowers("reshape", defers=True)
def reshape(g: Generator, op: Operation) -> Node:
    node, old, new = g.node(op.operands[0]), g.shape(op.operands[0]), g.shape(op.result())
    if not dims.less_equal(1, dims.product(new)):  # an empty array may take on any other sizes
        g.writer.require_memory_for(new)
    reshaped = {view: nodes.reshaped(view, old, new) for view in nodes.views(node)}
    if all(reshaped.values()):
        return nodes.map_views(node, lambda view: reshaped[view] or view)
    order = _order_for_reshape(node, old, new)
    dense = g.memory.dense(node, old, order)
    result = (
        View(dense.buffer, nodes.dense_strides(new), dense.offset) if order is None else nodes.reshaped(dense, old, new)
    )
    assert result is not None
    return result


def _order_for_reshape(node: Node, old: Shape, new: Shape) -> Order | None:
    """A layout from which strides can express the reshape, as near to that of `node` as may be. None is row-major."""
    boundaries = {dims.product(new[:count]) for count in range(len(new) + 1)}
    groups: list[list[int]] = []  # of axes that are merged or split together, so they must stay together
    for axis in range(len(old)):
        if dims.product(old[:axis]) in boundaries:
            groups.append([])
        groups[-1].append(axis)
    natural = nodes.natural_order(node, old)
    moving = [axis for axis in natural if old[axis] != 1 and any(view.strides[axis] != 0 for view in nodes.views(node))]
    fullest = nodes.fullest_axes(node, old)

    def place(group: list[int]) -> int:
        axes = [axis for axis in group if axis in fullest] or [axis for axis in group if axis in moving]
        return max(map(natural.index, axes), default=-1)

    groups.sort(key=place)
    order = [axis for group in groups for axis in group]
    return order if nodes.reshaped(nests.position(nodes.dense_strides(old, order)), old, new) else None


@lowers("broadcast_to", defers=True)
def broadcast_to(g: Generator, op: Operation) -> Node:
    node, old, new = g.node(op.operands[0]), g.shape(op.operands[0]), g.shape(op.result())
    g.writer.require_memory_for(new)
    added = len(new) - len(old)
    repeats = any(own == 1 and size != 1 for own, size in zip((*[1] * added, *old), new, strict=True))
    if repeats and not isinstance(node, Scalar | View):
        node = g.memory.materialize(node, old)  # or each element would be computed many times

    def moves(own: Dim, size: Dim) -> Dim:
        if own == 1 or own == size or dims.equal(own, 1) is False:
            return int(own != 1)
        return g.writer.as_dim(g.writer.variable(I64, f"{g.writer.size(own)} != 1"), USUALLY_ONE)

    factors = [moves(own, size) for own, size in zip(old, new[added:], strict=True)]

    def spread(view: View) -> View:
        strides = (stride * factor for stride, factor in zip(view.strides, factors, strict=True))
        return View(view.buffer, (*[0] * added, *strides), view.offset)

    return nodes.map_views(node, spread)


def _window(g: Generator, op: Operation, first: int, view: View) -> View:
    bounds = op.operands[first:]
    for axis, start, step in zip(op.attrs["axes"], bounds[::3], bounds[2::3], strict=True):
        view = nodes.advanced(view, axis, g.dim(start), g.dim(step))
    return view


@lowers("slice", defers=True)
def slice_(g: Generator, op: Operation) -> Node:
    return nodes.map_views(g.node(op.operands[0]), lambda view: _window(g, op, 1, view))


@lowers("update_slice")
def update_slice(g: Generator, op: Operation) -> Node:
    x, update = op.operands[:2]
    target, shape = g.to_write(op, lambda whole: _window(g, op, 2, whole)), list(g.shape(x))
    for axis, count in zip(op.attrs["axes"], op.operands[3::3], strict=True):
        shape[axis] = g.dim(count)
    nests.store(g.writer, _window(g, op, 2, target), g.node(update), g.shape(update) or shape)
    return target


@lowers("concatenate")
def concatenate(g: Generator, op: Operation) -> Node:
    axis, result, (first, *rest) = op.attrs["axis"], op.result().tensor_type, op.operands
    others = [other for other in nodes.natural_order(g.node(first), g.shape(first)) if other != axis]
    if g.writer.loop_depth and g.memory.take_over(first, [axis, *others]):  # a cache that grows: append to it
        whole = g.node(first)
        assert isinstance(whole, View)
        buffer = g.memory.reserve(slot_of(whole), result.dtype, result.shape, kept=first.tensor_type.size)
        target, start = View(buffer, nodes.dense_strides(result.shape, [axis, *others])), g.shape(first)[axis]
    else:
        largest = max(op.operands, key=lambda part: estimate(part.tensor_type.size))
        target = g.memory.allocate(result.dtype, result.shape, nodes.natural_order(g.node(largest), g.shape(largest)))
        start, rest = 0, [first, *rest]
    for part in rest:
        nests.store(g.writer, nodes.advanced(target, axis, start), g.node(part), g.shape(part))
        start = start + g.shape(part)[axis]
    return target


def _borders(target: View, shape: Shape, whole: Shape, before: Mapping[int, Dim]) -> list[tuple[View, Shape]]:
    """Parts of `target` that cover its padding. A small one is quicker to fill whole, and to compile."""
    if math.prod(map(estimate, whole)) <= _FILLED_WHOLE_ELEMENTS:
        return [(target, whole)]
    return [
        (nodes.advanced(target, axis, start), [*whole[:axis], size, *whole[axis + 1 :]])
        for axis, amount in before.items()
        for start, size in ((0, amount), (amount + shape[axis], whole[axis] - shape[axis] - amount))
        if size != 0
    ]


def padded(
    g: Generator, node: Node, shape: Shape, whole: Shape, before: Mapping[int, Dim], fill: Node, order: Order
) -> View:
    """`node` inside a new array of the shape `whole`."""
    inside = target = g.memory.allocate(node.dtype, whole, order)
    for border, sizes in _borders(target, shape, whole, before):
        nests.store(g.writer, border, fill, sizes, order)
    for axis, amount in before.items():
        inside = nodes.advanced(inside, axis, amount)
    nests.store(g.writer, inside, node, shape, order)
    return target


@lowers("pad")
def pad(g: Generator, op: Operation) -> Node:
    x, fill, *amounts = op.operands
    before = dict(zip(op.attrs["axes"], map(g.dim, amounts[::2]), strict=True))
    order = nodes.natural_order(g.node(x), g.shape(x))
    return padded(g, g.node(x), g.shape(x), g.shape(op.result()), before, g.node(fill), order)

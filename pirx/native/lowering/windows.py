"""Sliding windows as strided views, and pooling as a reduction over them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pirx.ir import Dim, Operation
from pirx.native import nodes, scalars
from pirx.native.generator import Generator, lowers
from pirx.native.lowering.layout import padded
from pirx.native.lowering.reductions import reduced
from pirx.native.nodes import Node, Order, Scalar, Shape, View


def padded_shape(shape: Shape, pads: Sequence[int]) -> list[Dim]:
    return [*shape[:2], *(size + pads[axis] + pads[len(shape) - 2 + axis] for axis, size in enumerate(shape[2:]))]


def with_padding(g: Generator, node: Node, shape: Shape, pads: Sequence[int], fill: Scalar, order: Order) -> View:
    return padded(g, node, shape, padded_shape(shape, pads), dict(enumerate(pads[: len(shape) - 2], 2)), fill, order)


def window_steps(view: View, attrs: Mapping[str, Any]) -> tuple[list[Dim], list[Dim]]:
    """The strides from one window to the next, and within a window."""
    between, within = (
        [stride * factor for stride, factor in zip(view.strides[2:], attrs[name], strict=True)]
        for name in ("strides", "dilations")
    )
    return between, within


@lowers("max_pool", "avg_pool")
def pool(g: Generator, op: Operation) -> Node:
    x, result, window = op.operands[0], op.result().tensor_type, op.attrs["window"]
    node, is_mean = scalars.widened(g.node(x)), op.name == "avg_pool"
    if any(op.attrs["pads"]):
        fill = scalars.literal(0, node.dtype) if is_mean else scalars.extreme(node.dtype, lowest=True)
        node = with_padding(g, node, g.shape(x), op.attrs["pads"], fill, nodes.natural_order(node, g.shape(x)))
    elif any(size > stride for size, stride in zip(window, op.attrs["strides"], strict=True)):
        node = g.memory.in_memory(node, g.shape(x))  # windows overlap, so elements would be computed many times

    def windows(view: View) -> View:
        between, within = window_steps(view, op.attrs)
        return View(view.buffer, (*view.strides[:2], *between, *within), view.offset)

    axes = range(result.rank, result.rank + len(window))
    node = reduced(g, "add" if is_mean else "maximum", nodes.map_views(node, windows), (*result.shape, *window), axes)
    if is_mean:
        node = scalars.elementwise("divide", node, scalars.literal(math.prod(window), node.dtype))
    return scalars.cast(node, result.dtype)

"""Sliding windows as strided views, and pooling as a reduction over them."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from pirx.ir import Dim, Operation
from pirx.native.codegen import nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.layout import padded
from pirx.native.codegen.lowering.reductions import reduced
from pirx.native.codegen.nodes import Node, Order, Scalar, Shape, View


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


def _windows(view: View, attrs: Mapping[str, Any], axes: Sequence[int]) -> View:
    """`view` as `[batch, channels, *positions, *window]`, with windows only along the spatial `axes`."""
    between, within = window_steps(view, attrs)
    outer = [between[axis - 2] if axis - 2 in axes else stride for axis, stride in enumerate(view.strides)]
    return View(view.buffer, (*outer, *(within[axis] for axis in axes)), view.offset)


@lowers("max_pool", "avg_pool", streams=True)
def pool(g: Generator, op: Operation) -> Node:
    x, result, window = op.operands[0], op.result().tensor_type, op.attrs["window"]
    node, is_mean = scalars.widened(g.node(x)), op.name == "avg_pool"
    shape = padded_shape(g.shape(x), op.attrs["pads"])
    if any(op.attrs["pads"]):
        fill = scalars.literal(0, node.dtype) if is_mean else scalars.extreme(node.dtype, lowest=True)
        node = with_padding(g, node, g.shape(x), op.attrs["pads"], fill, nodes.natural_order(node, g.shape(x)))
    elif any(size > stride for size, stride in zip(window, op.attrs["strides"], strict=True)):
        node = g.memory.in_memory(node, g.shape(x))  # windows overlap, so elements would be computed many times

    # If rows lie along memory, a maximum is taken down the columns first, which whole vectors can do.
    spatial = list(range(len(window)))
    is_planar = not is_mean and len(window) > 1 and nodes.natural_order(node, shape)[-1] == result.rank - 1
    for axes in (spatial[:-1], spatial[-1:]) if is_planar else (spatial,):
        shape = [result.shape[axis] if axis - 2 in axes else size for axis, size in enumerate(shape)]
        windows = nodes.map_views(node, functools.partial(_windows, attrs=op.attrs, axes=axes))
        within = range(result.rank, result.rank + len(axes))
        node = reduced(g, "add" if is_mean else "maximum", windows, [*shape, *(window[axis] for axis in axes)], within)
        if axes[-1] != spatial[-1]:
            node = g.memory.in_memory(node, shape)
    if is_mean:
        node = scalars.elementwise("divide", node, scalars.literal(math.prod(window), node.dtype))
    return scalars.cast(node, result.dtype)

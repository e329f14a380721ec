"""Convolution and pooling. Convolutions work with channels last in memory, and what follows them inherits that."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pirx.ir import Dim, Operation, Value, dims
from pirx.ir.types import F32
from pirx.native import nests, nodes, scalars
from pirx.native.generator import Generator, lowers
from pirx.native.lowering.layout import padded
from pirx.native.lowering.products import Fields, epilogue, in_float, initializer, multiply
from pirx.native.lowering.reductions import reduced
from pirx.native.nodes import Node, Order, Scalar, Shape, View

# Below this many channels the transforms cost more than they save. Above this many filters, or below this many
# pixels, so does reading weights that are four times as large.
_WINOGRAD_CHANNELS, _WINOGRAD_FILTERS, _WINOGRAD_PIXELS = 16, 384 * 384, 100


def _channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _with_padding(g: Generator, node: Node, shape: Shape, pads: Sequence[int], fill: Scalar, order: Order) -> View:
    count = len(shape) - 2
    whole = [*shape[:2], *(size + pads[axis] + pads[count + axis] for axis, size in enumerate(shape[2:]))]
    return padded(g, node, shape, whole, dict(enumerate(pads[:count], 2)), fill, order)


def _window_steps(view: View, attrs: Mapping[str, Any]) -> tuple[list[Dim], list[Dim]]:
    """The strides from one window to the next, and within a window."""
    between, within = (
        [stride * factor for stride, factor in zip(view.strides[2:], attrs[name], strict=True)]
        for name in ("strides", "dilations")
    )
    return between, within


def is_depthwise(op: Operation) -> bool:
    """Whether the hand-written depthwise kernel fits this `conv`, given fixed filters."""
    filters = op.operands[1].tensor_type
    is_one_each = filters.shape[:2] == (op.attrs["groups"], 1) and op.attrs["groups"] > 1
    return is_one_each and filters.dtype == F32 and filters.rank <= 4


def _suits_winograd(op: Operation) -> bool:
    filters, attrs = op.operands[1].tensor_type, op.attrs
    if (filters.dtype, filters.shape[2:], attrs["groups"]) != (F32, (3, 3), 1):
        return False
    outputs, inputs = map(nodes.estimate, filters.shape[:2])
    pixels = dims.product(op.result().tensor_type.shape[2:])
    is_large = not isinstance(pixels, int) or pixels >= _WINOGRAD_PIXELS
    is_plain = attrs["strides"] == attrs["dilations"] == (1, 1)
    return (
        is_plain and is_large and min(outputs, inputs) >= _WINOGRAD_CHANNELS and outputs * inputs <= _WINOGRAD_FILTERS
    )


def _call_image_kernel(g: Generator, op: Operation, name: str, layout: str, *arguments: str) -> View:
    """Call a kernel that takes a `px_conv`. One spatial axis is a row."""
    (x, w), writer, result = op.operands[:2], g.writer, g.shape(op.result())
    order, missing = _channels_last(len(result)), 4 - len(result)
    image, fused = g.memory.dense(g.node(x), g.shape(x), order), epilogue(g, op, order)
    output = g.memory.allocate(F32, result, order)
    names = ("batch", "channels", "height", "width", "output_channels", "output_height", "output_width")
    sizes = (*g.shape(x)[:2], *[1] * missing, *g.shape(x)[2:], result[1], *[1] * missing, *result[2:])
    fields: Fields = {
        "input": nests.address(writer, image),
        "weights": g.weight(w, layout),
        "output": nests.address(writer, output),
        **dict(zip(names, map(writer.size, sizes), strict=True)),
        "window": [*[1] * missing, *g.shape(w)[2:]],
        "stride": [*[1] * missing, *op.attrs["strides"]],
        "dilation": [*[1] * missing, *op.attrs["dilations"]],
        "padding": [*[0] * missing, *op.attrs["pads"][: 2 - missing]],
        "epilogue": fused,
    }
    writer.files[f"{name}.c"] = None
    writer.call_kernel(f"px_{name}", "px_conv", initializer(writer, fields), *arguments)
    writer.charge(dims.product(result))
    return output


def _grouped(g: Generator, w: Value, groups: int) -> tuple[View, list[Dim]]:
    """Filters `[groups * a, b, *window]` as `[groups, a, b, *window]`, and that shape."""
    view, (first, *rest) = in_float(g, w), g.shape(w)
    each = dims.floor_divide(first, groups)
    return View(view.buffer, (view.strides[0] * each, *view.strides), view.offset), [groups, each, *rest]


def _as_product(g: Generator, op: Operation) -> Node:
    """The windows of the padded image are, as they lie, the rows of a matrix."""
    (x, w), result, groups = op.operands[:2], op.result().tensor_type, op.attrs["groups"]
    node, order = scalars.widened(g.node(x)), _channels_last(result.rank)
    if any(op.attrs["pads"]):
        image = _with_padding(g, node, g.shape(x), op.attrs["pads"], scalars.literal(0, node.dtype), order)
    elif isinstance(node, View) and (node.strides[1] == 1 or g.shape(x)[1] == 1):
        image = node
    else:
        image = g.memory.dense(node, g.shape(x), order)
    _, channels, *window = g.shape(w)
    between, within = _window_steps(image, op.attrs)
    steps = (image.strides[1] * channels, image.strides[0], *between, *within, image.strides[1])
    shape = (groups, result.shape[0], *result.shape[2:], *window, channels)
    columns = dims.floor_divide(result.shape[1], groups)
    if w in g.fixed and groups == 1 and node.dtype == result.dtype:
        b: View | str = g.weight(w, "filters")
    else:
        filters, sizes = _grouped(g, w, groups)
        filters = g.memory.dense(filters, sizes, [0, *range(3, len(sizes)), 2, 1])
        b = nodes.rearranged(filters, (0, 2, 1))
    fused = epilogue(g, op, order)
    output = g.memory.allocate(node.dtype, result.shape, order)
    c = View(output.buffer, (columns, result.shape[1], 1))
    multiply(g, View(image.buffer, steps, image.offset), shape, (1, result.rank), b, columns, c, fused)
    return scalars.cast(output, result.dtype)


@lowers("conv", "native.conv")
def conv(g: Generator, op: Operation) -> Node:
    w = op.operands[1]
    if w in g.fixed and is_depthwise(op):
        return _call_image_kernel(g, op, "depthwise", "by_vector")
    if w in g.fixed and g.allows_winograd and _suits_winograd(op):
        g.writer.files["gemm_f32.c"] = None
        return _call_image_kernel(g, op, "winograd", "winograd", g.weight(w, "plain"))
    return _as_product(g, op)


@lowers("conv_transpose")
def conv_transpose(g: Generator, op: Operation) -> Node:
    """One product gives what each pixel adds to the result. Those patches are then added up where they overlap."""
    (x, w), result, attrs = op.operands, op.result().tensor_type, op.attrs
    (batch, _, *space), count, groups = g.shape(x), result.rank - 2, attrs["groups"]
    filters, sizes = _grouped(g, w, groups)
    _, channels, outputs, *window = sizes
    filters = g.memory.dense(filters, sizes, [0, 1, *range(3, len(sizes)), 2])
    image = g.memory.dense(scalars.widened(g.node(x)), g.shape(x), _channels_last(result.rank))
    shape = [batch, *space, groups, *window, outputs]
    patches, columns = g.memory.allocate(image.dtype, shape), dims.product(window) * outputs
    a = View(image.buffer, (channels, g.shape(x)[1], 1), image.offset)
    b = View(filters.buffer, (channels * columns, columns, 1), filters.offset)
    c = View(patches.buffer, (columns, groups * columns, 1))
    multiply(g, a, (groups, batch * dims.product(space), channels), (1, 2), b, columns, c, {})

    pads = attrs["pads"]
    whole = [*result.shape[:2], *(size + pads[axis] + pads[count + axis] for axis, size in enumerate(result.shape[2:]))]
    output = g.memory.allocate(image.dtype, whole, _channels_last(result.rank))
    between, within = _window_steps(output, attrs)
    target = View(output.buffer, (output.strides[0], *between, outputs, *within, 1))
    if tuple(window) == attrs["strides"] and max(attrs["dilations"]) == 1 and not any(attrs["output_padding"]):
        nests.store(g.writer, target, patches, shape)
    else:
        nests.store(g.writer, output, scalars.literal(0, image.dtype), whole)
        nests.store(g.writer, target, scalars.elementwise("add", target, patches), shape, range(len(shape)), True)
    for axis in range(count):
        output = nodes.advanced(output, 2 + axis, pads[axis])
    return scalars.cast(output, result.dtype)


@lowers("max_pool", "avg_pool")
def pool(g: Generator, op: Operation) -> Node:
    x, result, window = op.operands[0], op.result().tensor_type, op.attrs["window"]
    node, is_mean = scalars.widened(g.node(x)), op.name == "avg_pool"
    if any(op.attrs["pads"]):
        fill = scalars.literal(0, node.dtype) if is_mean else scalars.extreme(node.dtype, lowest=True)
        image = _with_padding(g, node, g.shape(x), op.attrs["pads"], fill, nodes.natural_order(node, g.shape(x)))
    else:
        image = g.memory.in_memory(node, g.shape(x))
    between, within = _window_steps(image, op.attrs)
    windows = View(image.buffer, (*image.strides[:2], *between, *within), image.offset)
    axes = range(result.rank, result.rank + len(window))
    node = reduced(g, "add" if is_mean else "maximum", windows, (*result.shape, *window), axes)
    if is_mean:
        node = scalars.elementwise("divide", node, scalars.literal(math.prod(window), node.dtype))
    return scalars.cast(node, result.dtype)

"""Convolutions. Most work with channels last in memory, and what follows them inherits that layout."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pirx.ir import Dim, Operation, Value, dims
from pirx.ir.types import F32
from pirx.native.codegen import nests, nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.products import Field, Fields, Packed, epilogue, in_float, initializer, multiply
from pirx.native.codegen.lowering.windows import padded_shape, window_steps, with_padding
from pirx.native.codegen.nodes import Apply, Node, Shape, View
from pirx.native.optimize.estimates import estimate
from pirx.native.optimize.kernel_choice import is_depthwise, suits_planes, sums_over_images

# Below this many channels the transforms cost more than they save. Above this many filters, or below this many
# pixels, so does reading transformed weights, which are four times as large.
_WINOGRAD_CHANNELS, _WINOGRAD_FILTERS, _WINOGRAD_PIXELS = 16, 384 * 384, 100
_WINOGRAD_GRADIENT_PIXELS = 512  # of the whole batch: fewer do not pay for transforming the sums back
_TAP_GROUP_PIXELS = 40  # what four tiles cost from untransformed weights, in pixels of a direct convolution
_CACHED_IMAGE_ELEMENTS = 4096
_SIZE_FIELDS = ("batch", "channels", "height", "width", "output_channels", "output_height", "output_width")
_KERNEL_FILES = {
    "depthwise": ("depthwise.c",),
    "separable": ("separable.c", "depthwise.c", "gemm_f32.c"),
    "winograd": ("winograd.c", "gemm_f32.c"),
    "winograd_gradient": ("winograd_gradient.c", "gemm_f32.c"),
    "planar": ("planar.c", "gemm_f32.c"),
}


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _winograd_layout(op: Operation) -> str | None:
    """How Winograd wants the filters of this `conv`, transformed or as plain taps, if it pays at all."""
    filters, attrs = op.operands[1].tensor_type, op.attrs
    is_plain = attrs["strides"] == attrs["dilations"] == (1, 1)
    if not is_plain or (filters.dtype, filters.shape[2:], attrs["groups"]) != (F32, (3, 3), 1):
        return None
    outputs, inputs = map(estimate, filters.shape[:2])
    if min(outputs, inputs) < _WINOGRAD_CHANNELS:
        return None
    batch, _, height, width = op.result().tensor_type.shape
    pixels = height * width
    if outputs * inputs <= _WINOGRAD_FILTERS and (not isinstance(pixels, int) or pixels >= _WINOGRAD_PIXELS):
        return "winograd"
    if not (isinstance(height, int) and isinstance(width, int)):
        return "taps"
    images = batch if isinstance(batch, int) else 1
    groups = math.ceil(images * math.ceil(height / 4) * math.ceil(width / 4) / 4)
    return "taps" if images * height * width >= groups * _TAP_GROUP_PIXELS else None


def geometry(g: Generator, op: Operation, shape: Shape) -> dict[str, Field]:
    """The sizes of a `px_conv` whose input has `shape`. One spatial axis is a row."""
    result = g.shape(op.result())
    missing = 4 - len(result)
    sizes = (*shape[:2], *[1] * missing, *shape[2:], result[1], *[1] * missing, *result[2:])
    return {
        **dict(zip(_SIZE_FIELDS, map(g.writer.size, sizes), strict=True)),
        "window": [*[1] * missing, *g.shape(op.operands[1])[2:]],
        "stride": [*[1] * missing, *op.attrs["strides"]],
        "dilation": [*[1] * missing, *op.attrs["dilations"]],
        "padding": [*[0] * missing, *op.attrs["pads"][: 2 - missing]],
    }


def _call(g: Generator, op: Operation, kernel: str, fields: Fields, *arguments: str) -> None:
    g.writer.files |= dict.fromkeys(_KERNEL_FILES[kernel])
    g.writer.call_kernel(f"px_{kernel}", "px_conv", initializer(g.writer, fields), *arguments)
    g.writer.charge(op.result().tensor_type.size)


def _image(g: Generator, value: Value) -> View:
    return g.memory.dense(g.node(value), g.shape(value), channels_last(len(g.shape(value))))


def _new_image(g: Generator, op: Operation) -> View:
    return g.memory.allocate(F32, g.shape(op.result()), channels_last(len(g.shape(op.result()))))


def _channels_last_fields(g: Generator, op: Operation, layout: str) -> dict[str, Field]:
    x, w = op.operands[:2]
    fused = epilogue(g, op, channels_last(len(g.shape(x))))
    return geometry(g, op, g.shape(x)) | {"weights": g.weight(w, layout), "epilogue": fused}


def _winograd(g: Generator, op: Operation, layout: str) -> Node:
    image, fields, output = _image(g, op.operands[0]), _channels_last_fields(g, op, layout), _new_image(g, op)
    fields |= {"input": nests.address(g.writer, image), "output": nests.address(g.writer, output)}
    _call(g, op, "winograd", fields, "NULL" if layout == "taps" else g.weight(op.operands[1], "plain"))
    return output


def _suits_winograd_gradient(op: Operation) -> bool:
    """Whether this `conv` is the gradient of 3x3 filters: its batch and channels are the images' channels and batch."""
    result, slopes, attrs = op.result().tensor_type, op.operands[1].tensor_type, op.attrs
    is_plain = op.name == "conv" and attrs["strides"] == attrs["dilations"] == (1, 1) and attrs["groups"] == 1
    if not is_plain or (result.dtype, result.shape[2:]) != (F32, (3, 3)):
        return False
    batch, *space = map(estimate, slopes.shape[1:])
    is_large = min(space) >= 4 and batch * math.prod(space) >= _WINOGRAD_GRADIENT_PIXELS
    return is_large and min(map(estimate, result.shape[:2])) >= _WINOGRAD_CHANNELS


def _winograd_gradient(g: Generator, op: Operation) -> Node:
    (channels, batch, *space), (outputs, _, *results) = map(g.shape, op.operands)
    image, slopes = (g.memory.dense(g.node(value), g.shape(value), (1, 2, 3, 0)) for value in op.operands)
    places = {"input": image, "weights": slopes, "output": g.memory.allocate(F32, g.shape(op.result()), (2, 3, 0, 1))}
    sizes = map(g.writer.size, (batch, channels, *space, outputs, *results))
    fields: dict[str, Field] = dict(zip(_SIZE_FIELDS, sizes, strict=True))
    fields |= {name: nests.address(g.writer, at) for name, at in places.items()}
    _call(g, op, "winograd_gradient", fields | {"padding": list(op.attrs["pads"][:2])})
    return places["output"]


def _planar(g: Generator, op: Operation) -> Node:
    (x, w), writer, result, pads = op.operands[:2], g.writer, g.shape(op.result()), op.attrs["pads"]
    whole = padded_shape(g.shape(x), pads)
    writer.require_memory_for(whole)
    room = [dims.product(whole) + g.target.lanes(F32.itemsize)]
    image = g.memory.materialize(scalars.literal(0, F32), room)
    inside = View(image.buffer, nodes.dense_strides(whole))
    for axis, amount in enumerate(pads[: len(whole) - 2], 2):
        inside = nodes.advanced(inside, axis, amount)
    nests.store(writer, inside, g.node(x), g.shape(x))
    filters, output = g.memory.dense(g.node(w), g.shape(w)), g.memory.allocate(F32, [*result[:-1], whole[-1]])
    places = {"input": image, "weights": filters, "output": output}
    _call(g, op, "planar", geometry(g, op, whole) | {name: nests.address(writer, at) for name, at in places.items()})
    return output


@dataclass(frozen=True, eq=False)
class _Begun(Apply):
    """The first stages of a `px_separable`, which the very next op goes on with. Its argument keeps the input alive."""

    expand: Fields | None
    depthwise: Fields | None = None


def _is_pointwise(g: Generator, op: Operation) -> bool:
    filters = op.operands[1].tensor_type
    is_plain = op.attrs["groups"] == max(op.attrs["strides"]) == 1 and not any(op.attrs["pads"])
    is_fixed = op.operands[1] in g.fixed and filters.dtype == F32
    return is_plain and is_fixed and filters.shape[2:] == (1, 1)


def _has_residual(op: Operation) -> bool:
    return "residual" in op.attrs.get("epilogue", ())


def _next_stage(g: Generator, op: Operation) -> Operation | None:
    """The next op, if it is a convolution with fixed filters and the only one to read the result of `op`."""
    following, uses = g.following, op.result().uses
    if following is None or uses != [(following, 0)] or following.name.removeprefix("native.") != "conv":
        return None
    return following if following.operands[1] in g.fixed and not _has_residual(op) else None


def _pointwise_fields(g: Generator, op: Operation) -> dict[str, Field]:
    outputs, channels = map(g.writer.size, g.shape(op.operands[1])[:2])
    fields: dict[str, Field] = {"b": g.weight(op.operands[1], "filters"), "packed": "1", "batch": [1, 1]}
    fields |= {"rows": [1, 1, 0], "a_row_step": f"{{0, 0, {channels}}}", "columns": outputs, "c_row_step": outputs}
    fields |= {"depth": f"{{1, 1, {channels}}}", "a_depth_step": [0, 0, 1]}
    return fields | {"epilogue": epilogue(g, op, channels_last(4))}


def _expand(g: Generator, op: Operation) -> Node:
    image = _image(g, op.operands[0])
    g.writer.require_memory_for(g.shape(op.result()))
    return _Begun(F32, "", (image,), _pointwise_fields(g, op) | {"a": nests.address(g.writer, image)})


def _depthwise(g: Generator, op: Operation) -> Node:
    begun, following = g.node(op.operands[0]), _next_stage(g, op)
    fields = _channels_last_fields(g, op, "by_vector")
    if not isinstance(begun, _Begun):
        image = _image(g, op.operands[0])
        begun, fields["input"] = _Begun(F32, "", (image,), None), nests.address(g.writer, image)
    if following is not None and _is_pointwise(g, following):
        g.writer.require_memory_for(g.shape(op.result()))
        return _Begun(F32, "", begun.args, begun.expand, fields)
    output = _new_image(g, op)
    _separable(g, op, begun.expand, fields | {"output": nests.address(g.writer, output)}, None)
    return output


def _project(g: Generator, op: Operation, expand: Fields | None, depthwise: Fields) -> Node:
    fields, output = _pointwise_fields(g, op), _new_image(g, op)
    _separable(g, op, expand, depthwise, fields | {"c": nests.address(g.writer, output)})
    return output


def _separable(g: Generator, op: Operation, expand: Fields | None, conv: Fields, project: Fields | None) -> None:
    sides = [f"&(px_gemm){initializer(g.writer, side)}" if side else "NULL" for side in (expand, project)]
    if expand or project:
        _call(g, op, "separable", conv, *sides)
    else:
        _call(g, op, "depthwise", conv)


def _grouped(g: Generator, w: Value, groups: int) -> tuple[View, list[Dim]]:
    """Filters `[groups * a, b, *window]` as `[groups, a, b, *window]`, and that shape."""
    view, (first, *rest) = in_float(g, w), g.shape(w)
    each = dims.floor_divide(first, groups)
    return View(view.buffer, (view.strides[0] * each, *view.strides), view.offset), [groups, each, *rest]


def _as_product(g: Generator, op: Operation) -> Node:
    """The windows of the padded image are, as they lie, the rows of a matrix."""
    (x, w), result, groups = op.operands[:2], op.result().tensor_type, op.attrs["groups"]
    node, order = scalars.widened(g.node(x)), channels_last(result.rank)
    # Filters as large as an image are no cheaper to rearrange, so the sum then follows the layout that both have.
    keeps_layout = w not in g.fixed and sums_over_images(op)
    depth = list(range(1, result.rank)) if keeps_layout else order[1:]
    if any(op.attrs["pads"]):
        layout = nodes.natural_order(node, g.shape(x)) if keeps_layout else order
        image = with_padding(g, node, g.shape(x), op.attrs["pads"], scalars.literal(0, node.dtype), layout)
    elif keeps_layout or dims.less_equal(x.tensor_type.size, _CACHED_IMAGE_ELEMENTS):  # any layout is quick to read
        image = g.memory.in_memory(node, g.shape(x))
    elif isinstance(node, View) and (node.strides[1] == 1 or g.shape(x)[1] == 1):
        image = node
    else:
        image = g.memory.dense(node, g.shape(x), order)
    between, within = window_steps(image, op.attrs)
    summed = (0, image.strides[1], *within)  # by axis of the filters
    steps = (image.strides[1] * g.shape(w)[1], image.strides[0], *between, *(summed[axis] for axis in depth))
    shape = (groups, result.shape[0], *result.shape[2:], *(g.shape(w)[axis] for axis in depth))
    columns = dims.floor_divide(result.shape[1], groups)
    if w in g.fixed and groups == 1 and node.dtype == result.dtype:
        b: View | Packed = Packed(g.weight(w, "filters"))
    else:
        filters, sizes = _grouped(g, w, groups)
        filters = g.memory.dense(filters, sizes, [0, *(axis + 1 for axis in depth), 1])
        b = nodes.rearranged(filters, (0, depth[-1] + 1, 1))
    fused = epilogue(g, op, order)
    output = g.memory.allocate(node.dtype, result.shape, order)
    c = View(output.buffer, (columns, result.shape[1], 1))
    multiply(g, View(image.buffer, steps, image.offset), shape, (1, result.rank), b, columns, c, fused)
    return scalars.cast(output, result.dtype)


@lowers("conv", "native.conv")
def conv(g: Generator, op: Operation) -> Node:
    x, w = op.operands[:2]
    begun, following = g.node(x), _next_stage(g, op)
    if isinstance(begun, _Begun) and begun.depthwise:
        return _project(g, op, begun.expand, begun.depthwise)
    if w in g.fixed and is_depthwise(op):
        return _depthwise(g, op)
    if following and is_depthwise(following) and not _has_residual(following) and _is_pointwise(g, op):
        return _expand(g, op)
    if suits_planes(op):
        return _planar(g, op)
    if w in g.fixed and g.allows_winograd and (layout := _winograd_layout(op)):
        return _winograd(g, op, layout)
    if g.allows_winograd and _suits_winograd_gradient(op):
        return _winograd_gradient(g, op)
    return _as_product(g, op)


@lowers("conv_transpose")
def conv_transpose(g: Generator, op: Operation) -> Node:
    """One product gives what each pixel adds to the result. Those patches are then added up where they overlap."""
    (x, w), result, attrs = op.operands, op.result().tensor_type, op.attrs
    (batch, _, *space), count, groups = g.shape(x), result.rank - 2, attrs["groups"]
    filters, sizes = _grouped(g, w, groups)
    _, channels, outputs, *window = sizes
    filters = g.memory.dense(filters, sizes, [0, 1, *range(3, len(sizes)), 2])
    image = g.memory.dense(scalars.widened(g.node(x)), g.shape(x), channels_last(result.rank))
    shape = [batch, *space, groups, *window, outputs]
    patches, columns = g.memory.allocate(image.dtype, shape), dims.product(window) * outputs
    a = View(image.buffer, (channels, g.shape(x)[1], 1), image.offset)
    b = View(filters.buffer, (channels * columns, columns, 1), filters.offset)
    c = View(patches.buffer, (columns, groups * columns, 1))
    multiply(g, a, (groups, batch * dims.product(space), channels), (1, 2), b, columns, c, {})

    pads = attrs["pads"]
    whole = padded_shape(result.shape, pads)
    output = g.memory.allocate(image.dtype, whole, channels_last(result.rank))
    between, within = window_steps(output, attrs)
    target = View(output.buffer, (output.strides[0], *between, outputs, *within, 1))
    if tuple(window) == attrs["strides"] and max(attrs["dilations"]) == 1 and not any(attrs["output_padding"]):
        nests.store(g.writer, target, patches, shape)
    else:
        nests.store(g.writer, output, scalars.literal(0, image.dtype), whole)
        nests.store(g.writer, target, scalars.elementwise("add", target, patches), shape, range(len(shape)), True)
    for axis in range(count):
        output = nodes.advanced(output, 2 + axis, pads[axis])
    return scalars.cast(output, result.dtype)

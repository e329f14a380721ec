"""Convolution, pooling and normalization."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import dtype_of, rule
from pirx.interop.rules import UnsupportedAttributeError, choice, sizes
from pirx.ir.types import F32
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import linalg, network, windows
from pirx.ops.composites.arguments import axis_of, flat, product, xp
from pirx.ops.composites.rearranging import merge_axes, scattered
from pirx.ops.composites.shapes import sliding_window_view
from pirx.ops.composites.windows import Pads, Sliding
from pirx.ops.tensor import Size, Tensor


def geometry(
    space: Sequence[Size],
    window: Sequence[Size],
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    **others: Any,
) -> tuple[Sliding, Pads]:
    """From the attributes that ONNX's sliding ops share."""
    for name in others:
        raise UnsupportedAttributeError(f"the attribute `{name}` is not supported")
    rank = len(space)
    sliding = Sliding(window, strides or (1,) * rank, dilations or (1,) * rank)
    if choice("auto_pad", auto_pad, "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER").startswith("SAME"):
        return sliding, sliding.same_pads(space, auto_pad == "SAME_UPPER")
    pads = pads if pads and auto_pad != "VALID" else (0,) * 2 * rank
    return sliding, list(zip(pads[:rank], pads[rank:], strict=True))


@rule("Conv", "kernel_shape")
def conv(x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int = 1, **attrs: Any) -> Tensor:
    return windows.conv(x, w, bias, *geometry(x.shape[2:], w.shape[2:], **attrs), group)


@rule("ConvTranspose", "kernel_shape")
def _conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    output_padding: Any = None,
    output_shape: Any = None,
    auto_pad: str = "NOTSET",
    **attrs: Any,
) -> Tensor:
    space = x.shape[2:]
    sliding, pads = geometry(space, w.shape[2:], auto_pad=auto_pad, **attrs)
    extra = output_padding or (0,) * len(space)
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-len(space) :] if output_shape else map(product, zip(space, sliding.strides, strict=True))
        rows = zip(space, sliding.strides, sliding.extents, extra, wanted, strict=True)
        totals = [
            basic.as_size((size - 1) * stride + extent + more - goal) for size, stride, extent, more, goal in rows
        ]
        # A result that is too small grows at its end.
        pads = [(0, t) if isinstance(t, int) and t < 0 else windows.halves(t, auto_pad == "SAME_UPPER") for t in totals]
    return windows.conv_transpose(x, w, bias, sliding, pads, extra, group)


def _pooling(x: Tensor, kernel_shape: Any, ceil_mode: int = 0, **attrs: Any) -> tuple[Sliding, Pads, list[Size]]:
    sliding, pads = geometry(x.shape[2:], kernel_shape, **attrs)
    rounds_up = ceil_mode and attrs.get("auto_pad", "NOTSET") in ("NOTSET", "")
    return sliding, pads, sliding.overhang(x.shape[2:], pads) if rounds_up else [0] * len(pads)


@rule("MaxPool")
def _max_pool(x: Tensor, *, storage_order: int = 0, node: Node, **attrs: Any) -> tuple[Tensor, ...]:
    pooling = _pooling(x, **attrs)
    if not node.wants(1):
        return (windows.max_pool(x, *pooling),)
    order = [0, 1, *range(2, x.ndim)[:: -1 if storage_order else 1]]
    numbers = basic.transpose(basic.reshape(basic.iota(x.size), [x.shape[axis] for axis in order]), order)
    return windows.max_pool(x, *pooling), windows.max_pool_positions(x, numbers, *pooling)


@rule("AveragePool")
def _average_pool(x: Tensor, *, count_include_pad: int = 0, **attrs: Any) -> Tensor:
    sliding, pads, overhang = _pooling(x, **attrs)
    if count_include_pad and max(sliding.dilations) > 1:
        message = "ONNX's reference and ONNX Runtime differ on whether a dilated window's overhang counts as padding"
        basic.require(sum(overhang) == 0, message, error="NotImplementedError")
    return windows.avg_pool(x, sliding, pads, overhang, bool(count_include_pad))


@rule("LpPool")
def _lp_pool(x: Tensor, *, p: int = 2, **attrs: Any) -> Tensor:
    sliding, pads, overhang = _pooling(x, **attrs)
    pads = [(before, after + more) for (before, after), more in zip(pads, overhang, strict=True)]
    return (windows.avg_pool(abs(x) ** p, sliding, pads) * math.prod(attrs["kernel_shape"])) ** (1 / p)


rule("GlobalAveragePool")(lambda x: xp.mean(x, range(2, x.ndim), keepdims=True))
rule("GlobalMaxPool")(lambda x: xp.max(x, range(2, x.ndim), keepdims=True))
rule("GlobalLpPool")(lambda x, *, p=2: linalg.vector_norm(x, axis=range(2, x.ndim), keepdims=True, ord=p))


@rule("Col2Im")
def _columns_to_image(columns: Tensor, image_shape: Tensor, block_shape: Tensor, **attrs: Any) -> Tensor:
    space, window = sizes(image_shape), sizes(block_shape)
    return windows.fold(columns, space, *geometry(space, window, **attrs))


@rule("MaxUnpool")
def _max_unpool(x: Tensor, indices: Tensor, output_shape: Any = None, *, kernel_shape: Any, **attrs: Any) -> Tensor:
    sliding, pads = geometry(x.shape[2:], kernel_shape, **attrs)
    rows = zip(x.shape[2:], sliding.strides, kernel_shape, pads, strict=True)
    shape = [*x.shape[:2], *((size - 1) * stride + window - sum(pair) for size, stride, window, pair in rows)]
    for size, wanted in zip(shape, sizes(output_shape), strict=False):  # the standard and ONNX Runtime differ there
        basic.require(size == wanted, "an `output_shape` that pads is not supported", error="NotImplementedError")
    return basic.reshape(scattered(basic.full([product(shape)], 0, x.dtype), flat(indices), flat(x), "set"), shape)


def _register_along_axis(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @rule(name)
    def lowered(x: Tensor, *, axis: int | None = None, node: Node) -> Tensor:
        if node.opset >= 13:
            return function(x, -1 if axis is None else axis)
        rows = merge_axes(x, axis_of(1 if axis is None else axis, x.ndim), x.ndim)  # older opsets take all later axes
        return basic.reshape(function(rows, -1), x.shape)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return cast(xp.argmax(x, axis, keepdims=True) == basic.positions(x, axis_of(axis, x.ndim)), x.dtype)


_register_along_axis("Softmax", network.softmax)
_register_along_axis("LogSoftmax", network.log_softmax)
_register_along_axis("Hardmax", _hardmax)


@rule("BatchNormalization", "is_test")
def _batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    node: Node,
) -> tuple[Tensor, ...]:
    choice("spatial", spatial, 1)
    if not training_mode:
        choice("number of outputs", sum(bool(value.name) for value in node.op.results[1:]) + 1, 1)
        return (cast(network.batch_norm(x, mean, variance, scale, bias, epsilon), x.dtype),)
    axes = [0, *range(2, x.ndim)]
    seen = xp.mean(x, axes), xp.var(x, axes)
    running = (
        cast(old * momentum + new * (1 - momentum), old.dtype) for old, new in zip((mean, variance), seen, strict=True)
    )
    return cast(network.batch_norm(x, *seen, scale, bias, epsilon), x.dtype), *running


@rule("InstanceNormalization")
def _instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    rows = network.layer_norm(x, epsilon=epsilon, axis=2)
    return rows * windows.per_channel(scale, x.ndim) + windows.per_channel(bias, x.ndim)


@rule("LayerNormalization")
def _layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    node: Node,
) -> tuple[Tensor, ...]:
    axes = range(axis_of(axis, x.ndim), x.ndim)
    if all(item is None or item.ndim <= len(axes) for item in (scale, bias)):
        result = network.layer_norm(x, scale, bias, epsilon, axis)
    else:
        result = network.layer_norm(x, None, None, epsilon, axis) * scale + (0 if bias is None else bias)
    if not node.wants(1) and not node.wants(2):
        return (result,)
    wide, dtype = cast(x, np.promote_types(x.dtype, F32)), dtype_of(stash_type)
    statistics = xp.mean(wide, axes, keepdims=True), 1 / xp.sqrt(xp.var(wide, axes, keepdims=True) + epsilon)
    return result, *(cast(statistic, dtype) for statistic in statistics)


@rule("LRN")
def _local_response(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    wide = cast(x, np.promote_types(x.dtype, F32))
    squares = sliding_window_view(basic.pad(wide * wide, {1: windows.halves(size - 1)}), size, 1)
    return cast(wide / (bias + alpha / size * xp.sum(squares, -1)) ** beta, x.dtype)

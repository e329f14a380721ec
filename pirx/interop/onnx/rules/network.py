"""Convolution, pooling and normalization."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import arithmetic, dtype_of, rule
from pirx.interop.rules import UnsupportedAttributeError, choice, sizes
from pirx.ir.types import F32
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import linalg, network, windows
from pirx.ops.composites.arguments import axis_of, flat, larger, product, smaller, xp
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


@arithmetic("Conv", "kernel_shape")
def conv(x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int = 1, **attrs: Any) -> Tensor:
    return windows.conv(x, w, bias, *geometry(x.shape[2:], w.shape[2:], **attrs), group)


@arithmetic("ConvTranspose", "kernel_shape")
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
        cuts = [windows.halves(larger(total, 0), auto_pad == "SAME_UPPER") for total in totals]
        pads = [(before, total - before) for (before, _), total in zip(cuts, totals, strict=True)]
    return windows.conv_transpose(x, w, bias, sliding, pads, extra, group)


def _pooled(x: Tensor, pool: Callable[..., Tensor], kernel_shape: Any, ceil_mode: int = 0, **attrs: Any) -> Tensor:
    """`pool(x, sliding, pads, overhang)`.

    As in ONNX Runtime, a window that is less than a stride too large has one position, and a larger one has none.
    """
    sliding, pads = geometry(x.shape[2:], kernel_shape, **attrs)
    overhang: list[Size] = sliding.overhang(x.shape[2:], pads) if ceil_mode else [0] * len(pads)
    counts = {}
    for axis, (size, pair, extent, stride) in enumerate(
        zip(x.shape[2:], pads, sliding.extents, sliding.strides, strict=True)
    ):
        worst = extent - sum(pair) - 1  # what a size of 1 lacks
        if not attrs.get("auto_pad", "").startswith("SAME") and worst > 0:
            room = size + sum(pair) - extent
            least = 1 if worst < stride else smaller(larger(room + stride, 0), 1)
            counts[2 + axis] = 0, larger((room + overhang[axis]) // stride + 1, least), 1
            overhang[axis] = larger(overhang[axis], -room)
    return basic.take_window(pool(x, sliding, pads, overhang), counts)


@rule("MaxPool")
def _max_pool(x: Tensor, *, storage_order: int = 0, node: Node, **attrs: Any) -> tuple[Tensor, ...]:
    def positions(x: Tensor, *pooling: Any) -> Tensor:
        order = [0, 1, *range(2, x.ndim)[:: -1 if storage_order else 1]]
        numbers = basic.transpose(basic.reshape(basic.iota(x.size), [x.shape[axis] for axis in order]), order)
        return windows.max_pool_positions(x, numbers, *pooling)

    return tuple(_pooled(x, pool, **attrs) for pool in (windows.max_pool, positions)[: 1 + node.wants(1)])


@arithmetic("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **attrs: Any) -> Tensor:
    def pool(x: Tensor, sliding: Sliding, pads: Pads, overhang: list[Size]) -> Tensor:
        if count_include_pad and max(sliding.dilations) > 1:
            message = (
                "ONNX's reference and ONNX Runtime differ on whether a dilated window's overhang counts as padding"
            )
            basic.require(sum(overhang) == 0, message, error="NotImplementedError")
        return windows.avg_pool(x, sliding, pads, overhang, bool(count_include_pad))

    return _pooled(x, pool, **attrs)


@arithmetic("LpPool")
def _lp_pool(x: Tensor, *, p: int = 2, **attrs: Any) -> Tensor:
    def mean(x: Tensor, sliding: Sliding, pads: Pads, overhang: list[Size]) -> Tensor:
        return windows.avg_pool(x, sliding, [(a, b + more) for (a, b), more in zip(pads, overhang, strict=True)])

    return (_pooled(abs(x) ** p, mean, **attrs) * math.prod(attrs["kernel_shape"])) ** (1 / p)


arithmetic("GlobalAveragePool")(lambda x: xp.mean(x, range(2, x.ndim), keepdims=True))
rule("GlobalMaxPool")(lambda x: xp.max(x, range(2, x.ndim), keepdims=True))
arithmetic("GlobalLpPool")(lambda x, *, p=2: linalg.vector_norm(x, axis=range(2, x.ndim), keepdims=True, ord=p))


@arithmetic("Col2Im")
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
    @arithmetic(name)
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
    wide = [cast(item, np.promote_types(item.dtype, F32)) for item in (x, mean, variance, scale, bias)]
    if not training_mode:
        choice("number of outputs", sum(bool(value.name) for value in node.op.results[1:]) + 1, 1)
        return (cast(network.batch_norm(wide[0], wide[1], wide[2], wide[3], wide[4], epsilon), x.dtype),)
    axes = [0, *range(2, x.ndim)]
    seen = xp.mean(wide[0], axes), xp.var(wide[0], axes)
    running = (
        cast(old * momentum + new * (1 - momentum), old.dtype) for old, new in zip((mean, variance), seen, strict=True)
    )
    return cast(network.batch_norm(wide[0], *seen, wide[3], wide[4], epsilon), x.dtype), *running


@arithmetic("InstanceNormalization")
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


@arithmetic("MeanVarianceNormalization")
def _mean_variance_normalization(x: Tensor, *, axes: Any = (0, 2, 3)) -> Tensor:
    return (x - xp.mean(x, axes, keepdims=True)) / (xp.std(x, axes, keepdims=True) + 1e-9)


@arithmetic("LRN")
def _local_response(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    squares = sliding_window_view(basic.pad(x * x, {1: windows.halves(size - 1)}), size, 1)
    return x / (bias + alpha / size * xp.sum(squares, -1)) ** beta

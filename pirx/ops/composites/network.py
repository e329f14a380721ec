"""The layers of a neural network. `pirx.ops` offers these to users, for real arrays and for traced ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pirx.errors import ArgumentError
from pirx.ir.types import F32
from pirx.ops import basic
from pirx.ops.basic import cast, require, select
from pirx.ops.composites import elementwise, windows
from pirx.ops.composites.arguments import (
    as_array,
    as_float,
    as_shape,
    at_most,
    axes_of,
    axis_of,
    in_common_dtype,
    one_of,
    part,
    product,
    smaller,
    xp,
)
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.composites.sorting import descending_order
from pirx.ops.composites.windows import Sliding, per_axis, per_channel
from pirx.ops.tensor import Size, Tensor, apply

_BLOCK = 16


def _floats(x: Any) -> Tensor:
    return as_float(as_array(x))


def relu(x: Any) -> Tensor:
    """`max(x, 0)`."""
    return xp.maximum(x, 0)


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Tensor:
    """`x`, scaled by `negative_slope` where it is negative."""
    return xp.where(as_array(x) < 0, as_array(x) * negative_slope, x)


def elu(x: Any, alpha: Any = 1.0) -> Tensor:
    """`alpha * (exp(x) - 1)` where `x` is negative, and `x` elsewhere."""
    x = _floats(x)
    return xp.where(x < 0, alpha * xp.expm1(select(x < 0, x, 0)), x)


def sigmoid(x: Any) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return elementwise.sigmoid(_floats(x))


def silu(x: Any) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    return sigmoid(x) * as_array(x)


def softplus(x: Any) -> Tensor:
    """`log(1 + exp(x))`."""
    return xp.logaddexp(_floats(x), 0)


def erf(x: Any) -> Tensor:
    """The error function."""
    return apply("erf", _floats(x))


def gelu(x: Any, approximate: bool = False) -> Tensor:
    """`x` times the normal distribution's CDF at `x`, or with `approximate` its `tanh` form."""
    y = _floats(x)
    if approximate:
        return 0.5 * y * (1 + xp.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)))
    return 0.5 * y * (1 + erf(y * math.sqrt(0.5)))


def softmax(x: Any, axis: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to one along `axis`."""
    x = _floats(x)
    return apply("softmax", x, axis=axis_of(axis, x.ndim))


def _shift(x: Tensor, axis: Any) -> Tensor:
    top = xp.max(x, axis, keepdims=True, initial=-np.inf)
    return apply("stop_gradient", select(xp.isfinite(top), top, 0))


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    x = _floats(x)
    shift = _shift(x, axis)
    total = xp.log(xp.sum(xp.exp(x - shift), axis, keepdims=True)) + shift
    return total if keepdims else xp.squeeze(total, axes_of(axis, x.ndim))


def log_softmax(x: Any, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, without overflow."""
    shifted = _floats(x) - _shift(_floats(x), axis)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True))


def one_hot(indices: Any, depth: Any, dtype: Any = "float32") -> Tensor:
    """A new last axis of `depth` zeros, with a one at each index."""
    indices = as_array(indices)
    require((indices >= 0) & (indices < depth), "an index is outside the depth of {}", depth, error="IndexError")
    return cast(indices[..., None] == basic.iota(depth), dtype)


def cross_entropy(logits: Any, labels: Any) -> Tensor:
    """The mean of `-log_softmax(logits)` at the integer `labels`. Classes are along the last axis."""
    scores = log_softmax(logits)
    labels = basic.ensure_shape(as_array(labels), scores.shape[:-1])
    require(labels >= 0, "a label is negative", error="IndexError")
    return -xp.mean(xp.take_along_axis(scores, labels[..., None], -1))


def top_k(x: Any, k: Any, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest elements along `axis`, or the smallest, in order, and their positions. Ties keep their order."""
    x = as_array(x)
    axis = axis_of(axis, x.ndim)
    k, last = basic.as_size(k), x.ndim - 1
    require((k >= 0) & (k <= x.shape[axis]), "`k` is {}, but the axis has {} elements", k, x.shape[axis])
    positions = basic.move_axis(_first_ranked(basic.move_axis(x, axis, last), k, largest), last, axis)
    return xp.take_along_axis(x, positions, axis), positions


def _first_ranked(x: Tensor, k: Size, largest: bool, levels: int = 2) -> Tensor:
    """The start of the sorting order along the last axis. It lies in the `k` best blocks, so only those are sorted."""
    last, size = x.ndim - 1, x.shape[-1]
    if not levels or x.dtype.kind == "b" or at_most(size, 2 * _BLOCK * k) or at_most(size, 4 * _BLOCK):
        return part(descending_order(x, last) if largest else xp.argsort(x, last), last, 0, k)
    is_float, count = x.dtype.kind == "f", (size + _BLOCK - 1) // _BLOCK
    worst = windows.lowest(x) if largest else np.nan if is_float else np.iinfo(x.dtype).max
    blocks = basic.reshape(basic.pad(x, {last: (0, count * _BLOCK - size)}, worst), (*x.shape[:-1], count, _BLOCK))
    if largest or not is_float:
        best = (xp.max if largest else xp.min)(blocks, -1)
    else:  # NaN sorts last
        best = select(xp.all(xp.isnan(blocks), -1), np.nan, xp.min(select(xp.isnan(blocks), np.inf, blocks), -1))
    chosen = xp.sort(_first_ranked(best, smaller(k, count), largest, levels - 1), last)
    found = _first_ranked(
        merge_axes(xp.take_along_axis(blocks, chosen[..., None], last), last, last + 2), k, largest, 0
    )
    return xp.take_along_axis(chosen, found // _BLOCK, last) * _BLOCK + found % _BLOCK


def stop_gradient(x: Any) -> Tensor:
    """`x`, with no gradient flowing back through it."""
    return apply("stop_gradient", as_array(x))


def layer_norm(x: Any, scale: Any = None, bias: Any = None, epsilon: float = 1e-5, axis: int = -1) -> Tensor:
    """`x` standardized over the axes from `axis` on, times `scale`, plus `bias`."""
    x = _floats(x)
    first = axis_of(axis, x.ndim)
    width = product(x.shape[first:])
    given = in_common_dtype(x, *(cast(n, x.dtype) if item is None else item for item, n in ((scale, 1), (bias, 0))))
    vectors = (basic.reshape(basic.broadcast_to(item, x.shape[first:]), [width]) for item in given[1:])
    rows = basic.reshape(given[0], (*x.shape[:first], width))
    return basic.reshape(apply("layer_norm", rows, *vectors, epsilon=float(epsilon)), x.shape)


def rms_norm(x: Any, scale: Any = None, epsilon: float = 1e-5) -> Tensor:
    """`x` divided by its root mean square along the last axis, times `scale`."""
    x = _floats(x)
    wide = cast(x, np.promote_types(x.dtype, F32))
    result = cast(wide / xp.sqrt(xp.mean(wide * wide, -1, keepdims=True) + epsilon), x.dtype)
    return result if scale is None else result * scale


def _per_channel_affine(x: Tensor, scale: Any, bias: Any) -> Tensor:
    x = x if scale is None else x * per_channel(as_array(scale), x.ndim)
    return x if bias is None else x + per_channel(as_array(bias), x.ndim)


def batch_norm(x: Any, mean: Any, variance: Any, scale: Any = None, bias: Any = None, epsilon: float = 1e-5) -> Tensor:
    """`[batch, channels, ...]` standardized with the given statistics of each channel, times `scale`, plus `bias`."""
    factor = (1 if scale is None else as_array(scale)) / xp.sqrt(as_array(variance) + epsilon)
    shift = -as_array(mean) * factor
    return _per_channel_affine(_floats(x), factor, shift if bias is None else shift + bias)


def group_norm(x: Any, groups: Any, scale: Any = None, bias: Any = None, epsilon: float = 1e-5) -> Tensor:
    """`[batch, channels, ...]` standardized over each of `groups` runs of channels, times `scale`, plus `bias`."""
    x = _floats(x)
    if x.ndim < 2:
        raise ArgumentError("group_norm takes [batch, channels, ...]")
    require(x.shape[1] % groups == 0, "{} channels do not divide into {} groups", x.shape[1], groups)
    rows = basic.reshape(x, (x.shape[0], groups, product((x.shape[1] // groups, *x.shape[2:]))))
    return _per_channel_affine(basic.reshape(layer_norm(rows, epsilon=epsilon), x.shape), scale, bias)


def _sliding(x: Tensor, window: Any, stride: Any, dilation: Any) -> Sliding:
    if x.ndim < 3 or len(window) != x.ndim - 2:
        raise ArgumentError(f"expected [batch, channels, *space] and a window for each spatial axis, not {x.type}")
    return Sliding(window, per_axis(stride, x.ndim - 2, "stride"), per_axis(dilation, x.ndim - 2, "dilation"))


def conv(
    x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Tensor:
    """The cross-correlation of `[batch, channels, *space]` with `weight`, `[outputs, channels / groups, *window]`.

    `padding` is "same", "valid", a number, or for each spatial axis a number or a pair.
    """
    x, weight = in_common_dtype(_floats(x), weight)
    sliding = _sliding(x, weight.shape[2:], stride, dilation)
    pads = sliding.read_pads(padding, x.shape[2:])
    return windows.conv(x, weight, None if bias is None else as_array(bias), sliding, pads, groups)


def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of `conv`, with a `weight` of `[channels, outputs / groups, *window]`."""
    x, weight = in_common_dtype(_floats(x), weight)
    sliding = _sliding(x, weight.shape[2:], stride, dilation)
    if isinstance(padding, str):
        one_of("padding", padding, "valid")
    pads, extra = sliding.read_pads(padding, x.shape[2:]), per_axis(output_padding, x.ndim - 2, "output_padding")
    return windows.conv_transpose(x, weight, None if bias is None else as_array(bias), sliding, pads, extra, groups)


def _pooling(x: Tensor, window: Any, stride: Any, padding: Any, ceil_mode: bool) -> tuple[Sliding, windows.Pads, Any]:
    sliding = _sliding(x, per_axis(window, x.ndim - 2, "window"), window if stride is None else stride, 1)
    pads = sliding.read_pads(padding, x.shape[2:])
    return sliding, pads, sliding.overhang(x.shape[2:], pads) if ceil_mode else None


def max_pool(x: Any, window: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False) -> Tensor:
    """The largest element of each window of `[batch, channels, *space]`. `stride` is by default the window."""
    return windows.max_pool(as_array(x), *_pooling(as_array(x), window, stride, padding, ceil_mode))


def avg_pool(
    x: Any, window: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True
) -> Tensor:
    """The mean of each window of `[batch, channels, *space]`. `stride` is by default the window."""
    return windows.avg_pool(_floats(x), *_pooling(_floats(x), window, stride, padding, ceil_mode), count_include_pad)


def adaptive_avg_pool(x: Any, size: Any) -> Tensor:
    """The means of windows chosen so that the spatial axes of `[batch, channels, *space]` end up with `size`."""
    x, sizes = _floats(x), as_shape(size)
    if x.ndim < 3 or len(sizes) not in (1, x.ndim - 2):
        raise ArgumentError(f"expected [batch, channels, *space] and a size for each spatial axis, not {x.type}")
    return windows.adaptive_pool(x, sizes * (x.ndim - 2) if len(sizes) == 1 else sizes, is_max=False)

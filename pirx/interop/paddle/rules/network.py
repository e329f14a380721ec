"""Convolution, pooling, normalization and recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.paddle.rules.common import channels_first, rule
from pirx.interop.rules import choice, few, integers, sizes
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import network, recurrent, windows
from pirx.ops.composites.arguments import at_most, axis_of, product, resized, smaller, xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.composites.recurrent import Cell, Projection
from pirx.ops.composites.windows import Pads, Sliding
from pirx.ops.tensor import Size, Tensor


def geometry(
    space: Sequence[Size], window: Sequence[Size], strides: Any, paddings: Any, dilations: Any, algorithm: str
) -> tuple[Sliding, Pads]:
    rank = len(space)
    if choice("padding_algorithm", algorithm, "EXPLICIT", "SAME", "VALID") == "SAME":
        sliding = Sliding(window, strides, (1,) * rank)  # Paddle drops the dilation here
        return sliding, sliding.same_pads(space)
    pairs = (
        zip(paddings, paddings, strict=True)
        if len(paddings) == rank
        else zip(paddings[::2], paddings[1::2], strict=True)
    )
    return Sliding(window, strides, dilations or (1,) * rank), [(0, 0)] * rank if algorithm == "VALID" else list(pairs)


@rule("conv2d depthwise_conv2d conv3d")
def _conv(
    x: Tensor,
    w: Tensor,
    *,
    strides: Any,
    paddings: Any,
    padding_algorithm: str,
    dilations: Any,
    groups: int,
    data_format: str,
) -> Tensor:
    def convolved(x: Tensor) -> Tensor:
        sliding, pads = geometry(x.shape[2:], w.shape[2:], strides, paddings, dilations, padding_algorithm)
        return windows.conv(x, w, None, sliding, pads, groups)

    return channels_first(data_format, x, convolved)


@rule("conv2d_transpose depthwise_conv2d_transpose conv3d_transpose")
def _conv_transpose(
    x: Tensor,
    w: Tensor,
    given_size: Any = None,
    *,
    strides: Any,
    paddings: Any,
    output_padding: Any,
    padding_algorithm: str,
    groups: int,
    dilations: Any,
    data_format: str,
    output_size: Any = None,
) -> Tensor:
    def convolved(x: Tensor) -> Tensor:
        sliding, pads = geometry(x.shape[2:], w.shape[2:], strides, paddings, dilations, padding_algorithm)
        extra = output_padding or (0,) * len(pads)
        if wanted := sizes(output_size if given_size is None else given_size):
            rows = zip(wanted, x.shape[2:], strides, sliding.extents, pads, strict=True)
            extra = [goal - (size - 1) * stride - extent + sum(pair) for goal, size, stride, extent, pair in rows]
        return windows.conv_transpose(x, w, None, sliding, pads, extra, groups)

    return channels_first(data_format, x, convolved)


def _max_pool(x: Tensor, sliding: Sliding, pads: Pads, overhang: Sequence[Size]) -> Tensor:
    """Rounding up can put a whole window in the padding, which gives the lowest finite number."""
    largest = windows.max_pool(x, sliding, pads, overhang)
    return largest if all(at_most(more, 0) for more in overhang) else xp.maximum(largest, np.finfo(x.dtype).min)


@rule("pool2d pool3d")
def _pool(
    x: Tensor,
    given_size: Any = None,
    *,
    strides: Any,
    paddings: Any,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
    kernel_size: Any = None,
) -> Tensor:
    is_max = choice("pooling_type", pooling_type, "max", "avg") == "max"
    given = kernel_size if given_size is None else given_size

    def pooled(x: Tensor) -> Tensor:
        space = x.shape[2:]
        if global_pooling or adaptive:
            return windows.adaptive_pool(x, [1] * len(space) if global_pooling else sizes(given), is_max)
        sliding, pads = geometry(space, integers(given, "a window's size"), strides, paddings, None, padding_algorithm)
        extra = sliding.overhang(space, pads, must_start_inside=False) if ceil_mode else [0] * len(space)
        if is_max:
            return _max_pool(x, sliding, pads, extra)
        # Where padding counts, Paddle counts as much of it after an axis as there is before.
        counted = [(before, smaller(before, after + more)) for (before, after), more in zip(pads, extra, strict=True)]
        rest = [after + more - kept for (_, after), more, (_, kept) in zip(pads, extra, counted, strict=True)]
        return windows.avg_pool(x, sliding, counted, rest, not exclusive)

    return channels_first(data_format, x, pooled)


@rule("max_pool2d_with_index max_pool3d_with_index")
def _max_pool_with_index(
    x: Tensor,
    *,
    kernel_size: Any,
    strides: Any,
    paddings: Any,
    global_pooling: bool,
    adaptive: bool,
    ceil_mode: bool = False,
    node: Node,
) -> tuple[Tensor, ...]:
    space = x.shape[2:]
    if adaptive or global_pooling:
        return (windows.adaptive_pool(x, [1] * len(space) if global_pooling else kernel_size, True),)
    sliding, pads = geometry(space, kernel_size, strides, paddings, None, "EXPLICIT")
    pooling = sliding, pads, sliding.overhang(space, pads, must_start_inside=False) if ceil_mode else [0] * len(space)
    if not node.wants(1):
        return (_max_pool(x, *pooling),)
    numbers = basic.broadcast_to(basic.reshape(basic.iota(product(space)), space), x.shape)
    return _max_pool(x, *pooling), cast(windows.max_pool_positions(x, numbers, *pooling), "int32")


@rule("unfold")
def _unfold(x: Tensor, *, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any) -> Tensor:
    seen = windows.patches(x, Sliding(kernel_sizes, strides, dilations), [paddings[::2], paddings[1::2]])
    return merge_axes(merge_axes(basic.transpose(seen, (0, 1, 4, 5, 2, 3)), 4, 6), 1, 4)


@rule("fold")
def _fold(x: Tensor, *, output_sizes: Any, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any) -> Tensor:
    return windows.fold(x, output_sizes, Sliding(kernel_sizes, strides, dilations), [paddings[::2], paddings[1::2]])


@rule("lp_pool2d", "pooling_type exclusive")
def _lp_pool(
    x: Tensor,
    *,
    norm_type: float,
    kernel_size: Any,
    strides: Any,
    paddings: Any,
    ceil_mode: bool,
    data_format: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Tensor:
    for name, flag in (("global_pooling", global_pooling), ("adaptive", adaptive), ("ceil_mode", ceil_mode)):
        choice(name, flag, False)
    choice("norm_type", norm_type > 0 or norm_type, True)

    def pooled(x: Tensor) -> Tensor:
        sliding, pads = geometry(x.shape[2:], kernel_size, strides, paddings, None, padding_algorithm)
        if norm_type == np.inf:
            return windows.max_pool(x, sliding, pads)
        return (windows.avg_pool(x**norm_type, sliding, pads) * product(kernel_size)) ** (1 / norm_type)

    return channels_first(data_format, x, pooled)


@rule("unpool")
def _unpool(
    x: Tensor, indices: Tensor, output_size: Any, *, ksize: Any, strides: Any, padding: Any, data_format: str
) -> Tensor:
    choice("data_format", data_format, "NCHW")
    rows = zip(sizes(output_size)[-2:], x.shape[2:], ksize, strides, padding, strict=True)
    space = [
        basic.select(given < 0, (size - 1) * stride - 2 * pad + window, given)
        for given, size, window, stride, pad in rows
    ]
    planes = basic.full((*x.shape[:2], product(space)), 0, x.dtype)
    return basic.reshape(
        xp.put_along_axis(planes, merge_axes(indices, 2, 4), merge_axes(x, 2, 4), 2), (*x.shape[:2], *space)
    )


@rule("temporal_shift")
def _temporal_shift(x: Tensor, *, seg_num: int, shift_ratio: float, data_format: str) -> Tensor:
    def shifted(x: Tensor) -> Tensor:
        first, second = (int(np.float32(shift_ratio) * np.float32(int(x.shape[1]) * count)) for count in (1, 2))
        clips = basic.pad(basic.reshape(x, (x.shape[0] // seg_num, seg_num, *x.shape[1:])), {1: (1, 1)})
        parts = clips[:, :-2, :first], clips[:, 2:, first:second], clips[:, 1:-1, second:]
        return basic.reshape(xp.concatenate(parts, 2), x.shape)

    return channels_first(data_format, x, shifted)


@rule("label_smooth")
def _label_smooth(labels: Tensor, prior: Tensor | None, *, epsilon: float) -> Tensor:
    return (1 - epsilon) * labels + epsilon * (1 / labels.shape[-1] if prior is None else xp.ravel(prior))


@rule("cross_entropy_with_softmax", "numeric_stable_mode")
def _cross_entropy(
    x: Tensor, labels: Tensor, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[Tensor, Tensor]:
    choice("use_softmax", use_softmax, True)
    scores = network.log_softmax(x, axis)
    if soft_label:
        return xp.exp(scores), -xp.sum(labels * scores, axis, keepdims=True)
    is_ignored = labels == ignore_index
    return xp.exp(scores), basic.select(
        is_ignored, 0, -xp.take_along_axis(scores, basic.select(is_ignored, 0, labels), axis)
    )


@rule("norm", "is_test")
def _normalize(x: Tensor, *, axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    norm = xp.sqrt(xp.sum(x * x, axis, keepdims=True) + epsilon)
    return x / norm, norm


@rule("maxout")
def _maxout(x: Tensor, *, groups: int, axis: int) -> Tensor:
    axis = axis_of(axis, x.ndim)
    return xp.max(basic.reshape(x, resized(x.shape, axis, x.shape[axis] // groups, groups)), axis + 1)


rule("softmax")(lambda x, *, axis: network.softmax(x, axis))
rule("log_softmax")(lambda x, *, axis: network.log_softmax(x, axis))


@rule("batch_norm", "momentum")
def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    is_test: bool,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> Tensor:
    choice("is_test", use_global_stats or (is_test and not trainable_statistics), True)
    return cast(
        channels_first(data_format, x, lambda x: network.batch_norm(x, mean, variance, scale, bias, epsilon)), x.dtype
    )


@rule("layer_norm")
def _layer_norm(x: Tensor, scale: Any, bias: Any, *, epsilon: float, begin_norm_axis: int) -> Tensor:
    vectors = (None if item is None else basic.reshape(item, x.shape[begin_norm_axis:]) for item in (scale, bias))
    return cast(network.layer_norm(x, next(vectors), next(vectors), epsilon, begin_norm_axis), x.dtype)


@rule("group_norm")
def _group_norm(x: Tensor, scale: Any, bias: Any, *, epsilon: float, groups: int, data_format: str) -> Tensor:
    return channels_first(data_format, x, lambda x: network.group_norm(x, groups, scale, bias, epsilon))


rule("instance_norm")(lambda x, scale, bias, *, epsilon: network.group_norm(x, x.shape[1], scale, bias, epsilon))


def _cell(mode: str, hidden: Projection) -> Cell:
    if mode == "LSTM":
        return recurrent.lstm_cell(hidden, "ifco", (network.sigmoid, xp.tanh, xp.tanh))
    if mode == "GRU":
        return recurrent.gru_cell(hidden, "rzc", (network.sigmoid, xp.tanh))
    return recurrent.simple_cell(hidden, xp.tanh if mode == "RNN_TANH" else network.relu)


@rule("rnn", "input_size hidden_size seed")
def _rnn(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    dropout_state: Any = None,
    *,
    dropout_prob: float,
    is_bidirec: bool,
    num_layers: int,
    mode: str,
    is_test: bool,
) -> tuple[Any, ...]:
    """`weights` holds the two matrices of each layer and direction, and then their biases in the same order."""
    choice("mode", mode, "LSTM", "GRU", "RNN_TANH", "RNN_RELU")
    choice("is_test", is_test or not dropout_prob, True)
    directions = 1 + is_bidirec
    count = few(2 * num_layers * directions, "the list of matrices")
    projections = list(map(Projection, weights[:count], [*weights[count:], *[None] * count]))
    finals = []
    for layer in range(num_layers):
        outputs = []
        for index in range(layer * directions, (layer + 1) * directions):
            inward, hidden = projections[2 * index : 2 * index + 2]
            inits = [state[index] for state in states]
            output, *last = recurrent.run_cell(_cell(mode, hidden), inward(x), inits, lengths, index % directions == 1)
            outputs.append(output)
            finals.append(last)
        x = xp.concatenate(outputs, -1)
    return x, None, [xp.stack(state) for state in zip(*finals, strict=True)]

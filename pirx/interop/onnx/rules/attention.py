"""ONNX Runtime's attention ops. Inside, tensors are `[batch, heads, positions, depth]`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop import regions
from pirx.interop.onnx.rules.common import arithmetic
from pirx.interop.onnx.rules.fused import plus
from pirx.interop.rules import choice, scalar, sizes
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites import network
from pirx.ops.composites.arguments import larger, part, pick, xp
from pirx.ops.composites.rearranging import merge_axes, split_sizes
from pirx.ops.tensor import Size, Tensor


def _heads(x: Tensor, count: Size) -> Tensor:
    return xp.swapaxes(basic.reshape(x, (*x.shape[:2], count, x.shape[2] // count)), 1, 2)


def _merged(x: Tensor) -> Tensor:
    return merge_axes(xp.swapaxes(x, 1, 2), 2, 4)


def _scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    return query @ xp.matrix_transpose(key) * (scale or 1 / xp.sqrt(cast(query.shape[3], query.dtype)))


def _refuse_operands(**operands: Any) -> None:
    for name, operand in operands.items():
        if operand is not None:
            raise UnsupportedError(f"the operand `{name}` is not supported")


def _visible(mask: Tensor, batch: Size, length: Size) -> Tensor:
    """Which keys each query may see. A `mask` of rank 1 lists the end of each sequence, and perhaps then each start."""
    if choice("rank of the mask", mask.ndim, 1, 2, 3) > 1:
        return basic.expand_dims(mask > 0, range(1, 5 - mask.ndim))
    basic.require((mask.size == batch) | (mask.size == 2 * batch), "a mask of {} items is not supported", mask.size)
    bounds = basic.reshape(part(basic.pad(mask, {0: (0, batch)}), 0, 0, 2 * batch), (2, batch, 1, 1, 1))
    return (basic.iota(length) < bounds[0]) & (basic.iota(length) >= bounds[1])


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    past: Size,
    *,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> Tensor:
    scores = plus(_scores(query, key, scale), bias)
    if mask is not None:
        scores = scores + select(_visible(mask, key.shape[0], key.shape[2]), cast(0, scores.dtype), mask_filter_value)
    if unidirectional:
        is_seen = (basic.positions(scores, 3) <= basic.positions(scores, 2) + past) | (query.shape[2] == 1)
        scores = scores + select(is_seen, cast(0, scores.dtype), float(np.finfo(scores.dtype).min))
    return _merged(network.softmax(scores) @ value)


def packed_attention(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Any = None,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    **attrs: Any,
) -> tuple[Any, ...]:
    """`projected` holds the queries, keys and values side by side."""
    choice("do_rotary", do_rotary, 0)
    choice("past_present_share_buffer", past_present_share_buffer, 0)
    widths = qkv_hidden_sizes or [projected.shape[2] // 3] * 3
    query, key, value = (_heads(each, num_heads) for each in split_sizes(projected, widths, 2))
    if past is not None:
        key, value = xp.concatenate([past[0], key], 2), xp.concatenate([past[1], value], 2)
    result = _attend(query, key, value, mask, bias, 0 if past is None else past.shape[3], **attrs)
    return (result, xp.stack([key, value])) if basic.has_shape(key, value.shape) else (result,)


@arithmetic("com.microsoft.Attention", "rotary_embedding_dim")
def _attention(
    x: Tensor, w: Tensor, bias: Any = None, mask: Any = None, past: Any = None, added: Any = None, **attrs: Any
) -> tuple[Any, ...]:
    return packed_attention(plus(x @ w, bias), mask, past, added, **attrs)


@arithmetic("com.microsoft.MultiHeadAttention")
def _multi_head_attention(
    query: Tensor,
    key: Any = None,
    value: Any = None,
    bias: Any = None,
    mask: Any = None,
    added: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    past_length: Any = None,
    beams: Any = None,
    *,
    num_heads: int,
    **attrs: Any,
) -> tuple[Tensor, ...]:
    _refuse_operands(past_sequence_length=past_length, cache_indirection=beams)
    if value is None:
        raise UnsupportedError("packed queries, keys and values are not supported")
    width = query.shape[2]
    biases = [None] * 3 if bias is None else split_sizes(bias, [width, width, bias.size - 2 * width], 0)
    pairs = zip((query, key, value), biases, strict=True)
    query, key, value = (x if x.ndim == 4 else _heads(plus(x, own), num_heads) for x, own in pairs)
    if past_key is not None:
        key, value = xp.concatenate([past_key, key], 2), xp.concatenate([past_value, value], 2)
    return _attend(query, key, value, mask, added, 0 if past_key is None else past_key.shape[2], **attrs), key, value


def _rotated(x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: int) -> Tensor:
    """`positions` is `[batch, positions]`. The tables say how much of the depth turns."""
    basic.require(positions >= 0, "a position is negative", error="IndexError")
    half, (cos, sin) = cosines.shape[1], (pick(table, positions, 0)[:, None] for table in (cosines, sines))
    a, b = (part(x, 3, side, half, 2) if is_interleaved else part(x, 3, side * half, half) for side in (0, 1))
    turned = merge_axes(xp.stack([a * cos - b * sin, b * cos + a * sin], 4 if is_interleaved else 3), 3, 5)
    return xp.concatenate([turned, part(x, 3, 2 * half, x.shape[3] - 2 * half)], 3)


@arithmetic("com.microsoft.RotaryEmbedding")
def _rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    choice("is_packed_batching", is_packed_batching, 0)
    choice("scale", scale, 1.0)
    if rotary_embedding_dim:
        cosines, sines = (part(table, 1, 0, rotary_embedding_dim // 2) for table in (cosines, sines))
    count = num_heads if rotary_embedding_dim else x.shape[2] // (2 * cosines.shape[1])
    heads = x if x.ndim == 4 else _heads(x, count)
    if positions.ndim < 2:  # the position of the first token
        positions = (scalar(positions) + basic.iota(heads.shape[2]))[None]
    turned = _rotated(heads, positions, cosines, sines, interleaved)
    return turned if x.ndim == 4 else _merged(turned)


def _cached(past: Tensor | None, new: Tensor, starts: Tensor, total: Size) -> Tensor:
    """Each sequence's `past` up to its start, then `new`, then zeros."""
    past = part(new, 2, 0, 0) if past is None else past
    length = larger(total, past.shape[2])

    def ragged() -> list[Any]:
        at = basic.iota(length) - starts[:, None]
        sources = select(at < 0, basic.iota(length), past.shape[2] + xp.minimum(at, new.shape[2]))
        rows = basic.pad(xp.concatenate([past, new], 2), {2: (0, 1)})
        return [xp.take_along_axis(rows, sources[:, None, :, None], 2)]

    is_full = xp.all(starts == past.shape[2]) & (length == past.shape[2] + new.shape[2])
    (cache,) = regions.branch(is_full, lambda: [xp.concatenate([past, new], 2)], ragged)
    return basic.ensure_shape(cache, (*new.shape[:2], length, new.shape[3]))


@arithmetic("com.microsoft.GroupQueryAttention")
def _group_query_attention(
    query: Tensor,
    key: Any,
    value: Any,
    past_key: Any,
    past_value: Any,
    last_positions: Tensor,
    total_length: Tensor,
    cosines: Any = None,
    sines: Any = None,
    positions: Any = None,
    bias: Any = None,
    sink: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
) -> tuple[Tensor, ...]:
    _refuse_operands(position_ids=positions, attention_bias=bias, head_sink=sink)
    choice("smooth_softmax", max(smooth_softmax, 0), 0)
    choice("qk_output", qk_output, 0)
    counts, (batch, count, _), (total,) = [num_heads, kv_num_heads, kv_num_heads], query.shape, sizes(total_length)
    if key is None:
        query, key, value = split_sizes(_heads(query, sum(counts)), counts, 1)
    else:
        query, key, value = map(_heads, (query, key, value), counts)
    lengths = basic.reshape(cast(last_positions, I64), [batch]) + 1
    starts = select(total == count, 0, lengths - count)  # the first prompt may be padded at its end
    basic.require((starts >= 0) & (lengths <= total), "`seqlens_k` does not fit the total length {}", total)
    at = starts[:, None] + basic.iota(count)
    if do_rotary:
        turns = select(at < lengths[:, None], at, 1)
        query, key = (_rotated(each, turns, cosines, sines, rotary_interleaved) for each in (query, key))
    key, value = _cached(past_key, key, starts, total), _cached(past_value, value, starts, total)
    group, depth = num_heads // kv_num_heads, query.shape[3]
    scores = _scores(basic.reshape(query, (batch, kv_num_heads, group * count, depth)), key, scale)
    scores = softcap * xp.tanh(scores / softcap) if softcap > 0 else scores
    limit, seen = (
        xp.tile(xp.minimum(at + 1, lengths[:, None]), (1, group))[:, None, :, None],
        basic.positions(scores, 3),
    )
    is_seen = (seen < limit) & ((seen >= limit - local_window_size) | (local_window_size < 0))
    result = network.softmax(select(is_seen, scores, -np.inf)) @ value
    return _merged(basic.reshape(result, (batch, num_heads, count, depth))), key, value

"""Making, reshaping, joining and splitting tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.paddle.rules.common import channels_first, dtype_of, numbers, rule
from pirx.interop.rules import choice, few, integers, keeping_zeros, scalar, sizes
from pirx.ir import TensorType
from pirx.ir.types import F32, F64, I64
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import network, rearranging, windows
from pirx.ops.composites.arguments import at_most, axis_of, by_sign, flat, larger, xp
from pirx.ops.composites.shapes import inferred_shape
from pirx.ops.tensor import Size, Tensor


@rule("full")
def _full(*, shape: Any, value: float, dtype: str, node: Node) -> Tensor:
    declared = node.op.result().type
    if not shape and isinstance(declared, TensorType):
        # A variable that is first set inside a loop or branch starts as a scalar, declared with its later type.
        shape = [max(dim, 0) if isinstance(dim, int) else 0 for dim in declared.shape]
    return basic.broadcast_to(numbers(value, dtype_of(dtype)), shape)


@rule("assign_value")
def _assign_value(*overwritten: Any, shape: Any, dtype: str, values: Any) -> Tensor:
    return basic.reshape(numbers(values, dtype_of(dtype)), shape)


rule("full_int_array")(lambda *, value, dtype: numbers(value, dtype_of(dtype)))
rule("full_like")(lambda x, value, *, dtype: basic.full(x.shape, scalar(value), dtype_of(dtype, x.dtype)))
rule("full_with_tensor")(lambda value, shape, *, dtype: basic.full(sizes(shape), scalar(value), dtype_of(dtype)))
rule("empty")(lambda shape, *, dtype: basic.full(sizes(shape), 0, dtype_of(dtype)))
rule("empty_like")(lambda x, *, dtype: basic.full(x.shape, 0, dtype_of(dtype, x.dtype)))
rule("fill")(lambda x, value: basic.full(x.shape, scalar(value), x.dtype))
rule("assign share_data")(lambda x: x)
rule("assign_out_")(lambda x, overwritten: x)
rule("memcpy", "dst_place_type")(lambda x: x)
rule("shape")(lambda x: cast(xp.array(x.shape, I64), "int32"))
rule("shape64")(lambda x: xp.array(x.shape, I64))
rule("numel")(lambda x: cast(x.size, I64))
rule("is_empty")(lambda x: xp.equal(x.size, 0))
rule("one_hot")(lambda x, depth: network.one_hot(x, sizes(depth)[0]))
rule("meshgrid")(lambda xs: list(xp.meshgrid(*xs, indexing="ij")))
rule("tril")(lambda x, *, diagonal: xp.tril(x, diagonal))
rule("triu")(lambda x, *, diagonal: xp.triu(x, diagonal))
rule("diagonal")(lambda x, *, offset, axis1, axis2: xp.diagonal(x, offset, axis1, axis2))


@rule("arange")
def _arange(start: Tensor, end: Tensor, step: Tensor, *, dtype: str) -> Tensor:
    wanted = dtype_of(dtype, start.dtype)
    if wanted.kind != "f":
        return xp.arange(*(cast(scalar(bound), wanted) for bound in (start, end, step)), dtype=wanted)
    first, last, stride = (cast(scalar(bound), np.promote_types(wanted, F32)) for bound in (start, end, step))
    count = larger(basic.as_size(cast(xp.ceil((last - first) / stride), I64)), 0)
    return cast(first + cast(basic.iota(count), stride.dtype) * stride, wanted)


@rule("linspace")
def _linspace(start: Tensor, stop: Tensor, count: Tensor, *, dtype: str) -> Tensor:
    return cast(xp.linspace(cast(scalar(start), F64), cast(scalar(stop), F64), sizes(count)[0]), dtype_of(dtype))


@rule("eye")
def _eye(rows: Tensor, columns: Tensor, *, dtype: str) -> Tensor:
    height, width = sizes([rows, columns])
    return xp.eye(height, by_sign(width, lambda: height, lambda: width), 0, dtype_of(dtype))


@rule("diag")
def _diag(x: Tensor, *, offset: int, padding_value: float) -> Tensor:
    if x.ndim == 2:
        return xp.diagonal(x, offset)
    return basic.select(xp.diagflat(xp.ones_like(x, bool), offset), xp.diagflat(x, offset), padding_value)


@rule("sequence_mask")
def _sequence_mask(lengths: Tensor, width: Tensor, *, out_dtype: str) -> Tensor:
    (given,) = sizes(width)
    count = by_sign(given, lambda: basic.as_size(xp.max(lengths, initial=0)), lambda: given)
    return cast(basic.iota(count) < lengths[..., None], dtype_of(out_dtype))


def _unbound(x: Tensor, axis: int) -> list[Tensor]:
    few(x.dims[axis], "the result")
    return list(xp.unstack(x, axis=axis))


rule("reshape")(lambda x, shape: basic.reshape(x, inferred_shape(x.size, keeping_zeros(x, sizes(shape)))))
rule("transpose")(lambda x, *, perm: xp.transpose(x, perm))
rule("flip")(lambda x, *, axis: xp.flip(x, axis))
rule("roll")(lambda x, shifts, *, axis: xp.roll(x, sizes(shifts), axis or None))
rule("tile")(lambda x, repeats: xp.tile(x, sizes(repeats)))
rule("concat")(lambda xs, axis: xp.concatenate(xs, integers(axis)[0]))
rule("stack")(lambda xs, *, axis: xp.stack(xs, axis))
rule("unbind")(lambda x, *, axis: _unbound(x, axis))
rule("unstack")(lambda x, *, axis, num: [xp.squeeze(p, axis) for p in xp.split(x, few(num, "the result"), axis)])
rule("split_with_num")(lambda x, axis, *, num: xp.split(x, few(num, "the result"), integers(axis)[0]))
rule("broadcast_tensors")(lambda xs: list(xp.broadcast_arrays(*xs)))
rule("repeat_interleave", "output_size")(lambda x, *, repeats, axis: xp.repeat(x, repeats, axis))
rule("repeat_interleave_with_tensor_index", "output_size")(lambda x, repeats, *, axis: xp.repeat(x, repeats, axis))


@rule("flatten")
def _flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Tensor:
    if not x.ndim:
        return flat(x)
    return rearranging.merge_axes(x, axis_of(start_axis, x.ndim), axis_of(stop_axis, x.ndim) + 1)


@rule("squeeze")
def _squeeze(x: Tensor, axis: Any) -> Tensor:
    """Paddle passes over an axis whose size is not 1. Here the rank is fixed, to the one that Paddle declares."""
    named = [axis_of(given, x.ndim) for given in integers(axis) if x.ndim]
    if named:
        return xp.squeeze(x, [at for at in dict.fromkeys(named) if basic.sizes_equal(x.shape[at], 1) is not False])
    for size in x.shape:
        if basic.sizes_equal(size, 1) is None:
            basic.require(size != 1, "squeezing a dynamic size of 1 would change the rank", error="NotImplementedError")
    return xp.squeeze(x, [at for at, dim in enumerate(x.dims) if dim == 1])


@rule("unsqueeze")
def _unsqueeze(x: Tensor, axis: Any) -> Tensor:
    for at in integers(axis):
        x = xp.expand_dims(x, at)
    return x


def _expanded(x: Tensor, shape: list[Size]) -> Tensor:
    own = [*[1] * (len(shape) - x.ndim), *x.shape]
    pairs = zip(shape, own, strict=True)
    return basic.broadcast_to(
        x, [size if at_most(0, size) else basic.select(size < 0, kept, size) for size, kept in pairs]
    )


rule("expand")(lambda x, shape: _expanded(x, sizes(shape)))
rule("expand_as")(lambda x, like, *, target_shape: _expanded(x, list(target_shape if like is None else like.shape)))


@rule("split")
def _split(x: Tensor, sections: Any, axis: Tensor) -> list[Tensor]:
    lengths, (at,) = sizes(sections), integers(axis)
    is_blank = [isinstance(length, int) and length < 0 for length in lengths]
    rest = x.shape[at] - sum(length for length, blank in zip(lengths, is_blank, strict=True) if not blank)
    return rearranging.split_sizes(x, [rest if blank else n for n, blank in zip(lengths, is_blank, strict=True)], at)


@rule("pad")
def _pad(x: Tensor, value: Any = None, *, paddings: Any, pad_value: float = 0.0) -> Tensor:
    amounts = dict(enumerate(zip(paddings[::2], paddings[1::2], strict=True)))
    return windows.pad_or_crop(x, amounts, "constant", pad_value if value is None else scalar(value))


@rule("pad3d")
def _pad3d(x: Tensor, paddings: Any, *, mode: str, pad_value: float, data_format: str) -> Tensor:
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    amounts, last = sizes(paddings), 4 if choice("data_format", data_format, "NCDHW", "NDHWC") == "NCDHW" else 3
    by_axis = {last - index: (amounts[2 * index], amounts[2 * index + 1]) for index in range(3)}
    return windows.pad_or_crop(x, by_axis, modes[choice("mode", mode, *modes)], pad_value)


@rule("pixel_shuffle")
def _pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str) -> Tensor:
    return channels_first(data_format, x, lambda x: rearranging.depth_to_space(x, upscale_factor, True))


@rule("pixel_unshuffle")
def _pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str) -> Tensor:
    return channels_first(data_format, x, lambda x: rearranging.space_to_depth(x, downscale_factor, True))


@rule("channel_shuffle")
def _channel_shuffle(x: Tensor, *, groups: int, data_format: str) -> Tensor:
    def shuffled(x: Tensor) -> Tensor:
        grouped = basic.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
        return basic.reshape(xp.swapaxes(grouped, 1, 2), x.shape)

    return channels_first(data_format, x, shuffled)


@rule("crop")
def _crop(x: Tensor, shape: Any, offsets: Any) -> Tensor:
    rows = enumerate(zip(sizes(offsets), sizes(shape), x.shape, strict=True))
    return basic.take_window(x, {axis: (at, basic.select(n < 0, size - at, n), 1) for axis, (at, n, size) in rows})


@rule("diag_embed")
def _diag_embed(x: Tensor, *, offset: int, dim1: int, dim2: int) -> Tensor:
    size, steps = x.shape[-1] + abs(offset), basic.iota(x.shape[-1])
    index = ..., steps + max(-offset, 0), steps + max(offset, 0)
    matrices = rearranging.scattered(basic.full((*x.shape[:-1], size, size), 0, x.dtype), index, x, "set")
    return xp.moveaxis(matrices, (-2, -1), (dim1, dim2))


@rule("logspace")
def _logspace(start: Tensor, stop: Tensor, count: Tensor, base: Tensor, *, dtype: str) -> Tensor:
    return cast(cast(scalar(base), F64) ** _linspace(start, stop, count, dtype="float64"), dtype_of(dtype))


rule("tril_indices")(
    lambda *, rows, cols, offset, dtype: cast(xp.stack(xp.tril_indices(rows, offset, cols)), dtype_of(dtype))
)
rule("triu_indices")(
    lambda *, row, col, offset, dtype: cast(xp.stack(xp.triu_indices(row, offset, col)), dtype_of(dtype))
)
rule("multiplex")(lambda xs, index: xp.stack(xs)[flat(index), basic.iota(index.size)])

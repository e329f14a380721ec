"""Joining, splitting, repeating and padding."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir.types import BOOL, F64, I64, as_dtype
from pirx.ops import basic
from pirx.ops.arithmetic import convert, result_type
from pirx.ops.basic import as_size, cast, require, sizes_equal
from pirx.ops.composites.arguments import (
    along,
    as_array,
    as_list,
    as_shape,
    axis_of,
    by_sign,
    common_dtype,
    flat,
    is_sequence,
    larger,
    one_of,
    part,
    pick,
    product,
    resized,
    smaller,
    static_int,
    with_rank,
    xp,
)
from pirx.ops.composites.subscripts import as_index, as_stored, setitem, window_of
from pirx.ops.control import TensorList
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, is_weak


def _require_items(items: TensorList, verb: str) -> None:
    require(items.length > 0, f"need at least one array to {verb}")


def _merged(stacked: Tensor, axis: int) -> Tensor:
    """The items of `stacked`, one after another along their `axis`."""
    moved = basic.move_axis(stacked, 0, axis)
    return basic.reshape(moved, resized(stacked.shape[1:], axis, product(moved.shape[axis : axis + 2])))


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Tensor:
    if isinstance(arrays, TensorList):
        _require_items(arrays, "concatenate")
        if axis is None and arrays.type.rank != 1:
            raise UnsupportedError("`axis=None` is not supported for a list whose length depends on the inputs")
        parts, axis = [arrays.concatenate(axis_of(axis or 0, arrays.type.rank))], 0
    elif isinstance(arrays, Tensor) and axis is not None:
        require(arrays.shape[0] > 0, "need at least one array to concatenate")
        parts, axis = [_merged(arrays, axis_of(axis, arrays.ndim - 1))], 0
    else:
        parts = [as_tensor(item) if is_weak(item) else as_array(item) for item in as_list(arrays)]
    if not parts:
        raise ArgumentError("need at least one array to concatenate")
    if axis is None:
        common = result_type(*parts)  # here a Python number takes the others' dtype
        parts, axis = [flat(convert(item, common) if item.weak else item) for item in parts], 0
    if len(ranks := {item.ndim for item in parts}) > 1 or 0 in ranks:
        raise ArgumentError(f"the arrays to concatenate must have one rank, from 1 up, but have {sorted(ranks)}")
    wanted = common_dtype(parts) if dtype is None else as_dtype(dtype)
    parts = [xp.astype(item, wanted, casting="same_kind") for item in parts]
    axis = axis_of(axis, parts[0].ndim)
    return apply("concatenate", *parts, axis=axis) if len(parts) > 1 else parts[0]


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tensor:
    axis = static_int(axis, "an axis")
    if isinstance(arrays, TensorList):
        _require_items(arrays, "stack")
        arrays = arrays.stack()
    if isinstance(arrays, Tensor):
        require(arrays.shape[0] > 0, "need at least one array to stack")
        return xp.moveaxis(arrays if dtype is None else xp.astype(arrays, dtype, casting="same_kind"), 0, axis)
    return concatenate([xp.expand_dims(item, axis) for item in arrays], axis, dtype=dtype)


def _register_stack(function: Any, widen: Any, axis: int) -> None:
    @implements(function)
    def joined(tup: Any, *, dtype: Any = None) -> Tensor:
        if isinstance(tup, TensorList) and tup.type.rank <= axis + (function is np.vstack):
            if function is np.hstack and tup.type.rank:
                return concatenate(tup, dtype=dtype)
            tup = stack(tup)
        if isinstance(tup, Tensor):  # its rows are the items, however many there are
            item = widen(basic.full(tup.shape[1:], 0, tup.dtype))
            return concatenate(basic.reshape(tup, (tup.shape[0], *item.shape)), min(axis, item.ndim - 1), dtype=dtype)
        if isinstance(tup, TensorList):
            return concatenate(tup, axis, dtype=dtype)
        parts = [widen(item) for item in tup]
        return concatenate(parts, min(axis, parts[0].ndim - 1) if parts else 0, dtype=dtype)


def _as_column(item: Any) -> Tensor:
    item = as_array(item)
    return basic.expand_dims(item, range(item.ndim, 2))


_register_stack(np.vstack, lambda item: xp.atleast_2d(item), 0)
_register_stack(np.hstack, lambda item: xp.atleast_1d(item), 1)
_register_stack(np.dstack, lambda item: xp.atleast_3d(item), 2)
_register_stack(np.column_stack, _as_column, 1)


@implements(np.block)
def block(arrays: Any) -> Tensor:
    def depth(item: Any) -> int:
        depths = {depth(inner) for inner in item} if isinstance(item, list) else {-1}
        if len(depths) != 1 or isinstance(item, tuple):
            raise ArgumentError("blocks should be lists that are not empty and all nest equally deep")
        return depths.pop() + 1

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else as_array(item).ndim

    def build(item: Any, level: int) -> Tensor:
        return concatenate([build(inner, level - 1) for inner in item], -level) if level else xp.array(item, ndmin=ndim)

    ndim = max(depth(arrays), rank(arrays))
    return build(arrays, depth(arrays))


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tensor:
    return concatenate([as_array(arr), as_array(values)], axis)


@implements(np.array_split, aliasing="view")
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary = as_array(ary)
    axis = axis_of(axis, ary.ndim)
    size = ary.shape[axis]
    if is_sequence(indices_or_sections):
        cuts = itertools.pairwise([None, *as_list(indices_or_sections, "the number of pieces"), None])
        return [part(ary, axis, *window_of(slice(*cut), size)) for cut in cuts]
    count = _piece_count(indices_or_sections)
    each, extra = size // count, size % count
    starts = [index * each + smaller(index, extra) for index in range(count + 1)]
    return [part(ary, axis, start, stop - start) for start, stop in itertools.pairwise(starts)]


def _piece_count(sections: Any) -> int:
    if (count := static_int(sections, "the number of pieces")) <= 0:
        raise ArgumentError("number sections must be larger than 0.")
    return count


@implements(np.split, aliasing="view")
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if is_sequence(indices_or_sections):
        return array_split(ary, indices_or_sections, axis)
    ary, count = as_array(ary), _piece_count(indices_or_sections)
    axis = axis_of(axis, ary.ndim)
    require(ary.shape[axis] % count == 0, "array split does not result in an equal division")
    each = ary.shape[axis] // count
    return [part(ary, axis, index * each, each) for index in range(count)]


@implements(np.hsplit, aliasing="view")
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, int(as_array(ary).ndim > 1))


@implements(np.vsplit, aliasing="view")
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    if as_array(ary).ndim < 2:
        raise ArgumentError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


implements(np.dsplit, aliasing="view")(functools.partial(split, axis=2))


@implements(np.unstack, aliasing="view")
def unstack(x: Any, *, axis: int = 0) -> tuple[Tensor, ...]:
    x = as_array(x)
    axis = axis_of(axis, x.ndim)
    return tuple(pick(x, index, axis) for index in range(static_int(x.shape[axis], "the number of pieces")))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tensor:
    counts = as_shape(reps)
    x = xp.array(A, ndmin=len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _repeated(x, axis, count, axis)
    return x


def _repeated(x: Tensor, axis: int, count: Size, new_axis: int) -> Tensor:
    """`count` copies along `new_axis`, which is just before or after `axis`, merged into `axis`."""
    if sizes_equal(count, 1):
        return x
    wide = basic.expand_dims(x, [new_axis])
    wide = basic.broadcast_to(wide, resized(wide.shape, new_axis, count))
    return basic.reshape(wide, resized(x.shape, axis, product(wide.shape[axis : axis + 2])))


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    (a, axis), counts = along(a, axis), as_array(repeats)
    if counts.dtype.kind == "f" and counts.type.size != 0:
        raise ArgumentTypeError("`repeats` should hold integers")
    if counts.type.size == 1:
        return _repeated(a, axis, as_size(basic.reshape(counts, ())), axis + 1)
    counts = basic.broadcast_to(cast(counts, I64), [a.shape[axis]])
    require(counts >= 0, "repeats may not contain negative values.")
    require(xp.sum(counts, dtype=F64) < 2.0**62, "the repeated array is too big")
    total = as_size(xp.sum(counts))
    ends = apply("scatter", basic.full([total + 1], 0, I64), cast(1, I64), xp.cumsum(counts), axis=0, mode="add")
    return pick(a, xp.cumsum(basic.take_window(ends, {0: (0, total, 1)})), axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Tensor:
    arr, axis = along(with_rank(arr, "delete along an axis", int(axis is not None)), axis)
    if not isinstance(obj, slice) and not (index := as_index(obj)).ndim and index.dtype != BOOL:
        at, size = as_size(index), arr.shape[axis]
        require(
            (-size <= index) & (index < size), "index {} is out of bounds for size {}", at, size, error="IndexError"
        )
        at = by_sign(at, lambda: at + size, lambda: at)
        rest = apply("concatenate", part(arr, axis, 0, at), part(arr, axis, at + 1, size - at - 1), axis=axis)
        return basic.ensure_shape(rest, resized(arr.shape, axis, size - 1))
    keep = setitem(basic.full([arr.shape[axis]], True, BOOL), obj if isinstance(obj, slice) else as_index(obj), False)
    return pick(arr, apply("nonzero", keep), axis)


def _inserted_at_each(arr: Tensor, places: Tensor, values: Tensor, axis: int) -> Tensor:
    if places.ndim != 1 or places.dtype == BOOL:
        raise UnsupportedError("np.insert is supported with a vector of positions")
    size, count = arr.shape[axis], places.shape[0]
    require((-size <= places) & (places <= size), "an index is out of bounds for size {}", size, error="IndexError")
    places = basic.select(places < 0, places + size, places)
    # One position takes all the values, and several take one each.
    total = as_size(basic.select(count == 1, values.shape[axis], count))
    added = basic.broadcast_to(values, resized(arr.shape, axis, total))
    order = xp.argsort(concatenate([basic.broadcast_to(places, [total]), basic.iota(size)]))
    return pick(concatenate([added, arr], axis), order, axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tensor:
    arr, axis = along(with_rank(arr, "insert along an axis", int(axis is not None)), axis)
    if isinstance(obj, slice):
        raise UnsupportedError("np.insert is not supported with a slice: use np.arange")
    if is_sequence(obj):
        return _inserted_at_each(arr, as_index(obj), xp.array(values, arr.dtype, ndmin=arr.ndim), axis)
    at, size = as_size(obj), arr.shape[axis]
    require((-size <= at) & (at <= size), "index {} is out of bounds for size {}", at, size, error="IndexError")
    added = basic.move_axis(xp.array(values, arr.dtype, ndmin=arr.ndim), 0, axis)
    added = basic.broadcast_to(added, resized(arr.shape, axis, added.shape[axis]))
    before, after = array_split(arr, [at], axis)
    return concatenate([before, added, after], axis)


@implements(np.packbits)
def packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Tensor:
    x, axis = along(a, axis)
    if x.dtype.kind == "f":
        raise ArgumentTypeError("Expected an input array of integer or boolean data type")
    count = (x.shape[axis] + 7) // 8
    bits = basic.pad(cast(cast(x, BOOL), "uint8"), {axis: (0, 8 * count - x.shape[axis])})
    groups = basic.move_axis(basic.reshape(bits, resized(x.shape, axis, count, 8)), axis + 1, x.ndim)
    return xp.sum(groups << _bit_places(bitorder), -1, "uint8")


@implements(np.unpackbits)
def unpackbits(a: Any, axis: Any = None, *, bitorder: str = "big") -> Tensor:
    x, axis = along(a, axis)
    if x.dtype != np.uint8:
        raise ArgumentTypeError("Expected an input array of unsigned byte data type")
    is_set = (x[..., None] & (1 << _bit_places(bitorder))) != 0  # vectors have no shift of bytes
    bits = basic.move_axis(cast(is_set, x.dtype), x.ndim, axis + 1)
    return basic.reshape(bits, resized(x.shape, axis, 8 * x.shape[axis]))


def _bit_places(bitorder: str) -> Tensor:
    one_of("bitorder", bitorder, "big", "little")
    return as_array(np.arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1])


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """`given` broadcast to a value before and one after, for each axis."""
    rows = [as_list(row) for row in as_list(given)]
    if not any(map(is_sequence, as_list(given))):
        rows = [[row[0] for row in rows]]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ArgumentError(f"expected a number, a pair, or a pair for each of {rank} axes")
    return [row * (2 // len(row)) for row in rows] * (rank if len(rows) == 1 else 1)


def folded_positions(positions: Tensor, size: Size, mode: str) -> Tensor:
    """Where `positions` beyond the ends of `size` elements land, in one of `np.pad`'s modes."""
    if mode == "edge":
        return xp.minimum(xp.maximum(positions, 0), size - 1)
    if mode == "wrap":
        return positions % size
    period = 2 * size if mode == "symmetric" else larger(2 * size - 2, 1)
    phase = positions % period
    return xp.minimum(phase, period - phase - int(mode == "symmetric"))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Tensor:
    one_of("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    if constant_values is not None and mode != "constant":
        raise ArgumentError(f"the mode {mode!r} takes no `constant_values`")
    constant_values = 0 if constant_values is None else constant_values
    x = as_array(array)
    if isinstance(pad_width, dict):
        by_axis = {axis_of(axis, x.ndim): pair for axis, pair in pad_width.items()}
        pad_width = [as_list(by_axis.get(axis, 0)) for axis in range(x.ndim)]
    amounts = {
        axis: (as_size(before), as_size(after)) for axis, (before, after) in enumerate(_pairs(pad_width, x.ndim))
    }
    if mode == "constant" and not is_sequence(constant_values):
        return basic.pad(x, amounts, as_stored(constant_values, x.dtype))
    for axis, (before, after) in amounts.items():
        size = x.shape[axis]
        if mode == "constant":
            first, last = (as_stored(value, x.dtype) for value in _pairs(constant_values, x.ndim)[axis])
            x = basic.pad(basic.pad(x, {axis: (before, 0)}, first), {axis: (0, after)}, last)
        elif not (sizes_equal(before, 0) and sizes_equal(after, 0)):
            require((before >= 0) & (after >= 0), "the amounts to pad by cannot be negative")
            require((size > 0) | (before + after == 0), f"cannot extend an empty axis in the mode {mode!r}")
            margins = basic.iota(before) - before, basic.iota(after) + size
            first, last = (pick(x, folded_positions(margin, size, mode), axis) for margin in margins)
            x = apply("concatenate", first, x, last, axis=axis)
    return x

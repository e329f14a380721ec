"""Functions that pick or replace elements by index or by mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, AxisError, UnsupportedError
from pirx.ir.types import BOOL, I64
from pirx.ops import basic
from pirx.ops.arithmetic import convert, result_type
from pirx.ops.basic import cast, require
from pirx.ops.composites.arguments import (
    along,
    as_array,
    as_list,
    as_mask,
    as_shape,
    flat,
    one_of,
    pick,
    product,
    smaller,
    with_rank,
    xp,
)
from pirx.ops.composites.joining import folded_positions
from pirx.ops.composites.subscripts import (
    as_index,
    as_item,
    as_stored,
    getitem,
    setitem,
    spread,
    true_positions,
    unravel,
)
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, apply, as_tensor


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Tensor, ...]:
    mask = cast(as_array(a), BOOL)
    if not mask.ndim:
        raise ArgumentError("calling nonzero on 0d arrays is not allowed: use np.atleast_1d")
    return tuple(true_positions(mask))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tensor:
    return nonzero(flat(as_array(a)))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Tensor:
    a = as_array(a)
    return xp.stack(nonzero(a), 1) if a.ndim else flatnonzero(a)[:, None][:, :0]


@implements(np.where)
def where(condition: Any, *sides: Any) -> Any:
    if not sides:
        return nonzero(condition)
    if len(sides) != 2:
        raise ArgumentError("either both or neither of x and y should be given")
    dtype = result_type(*sides)
    return basic.select(as_array(condition), *(cast(side, dtype) for side in sides))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    conditions, choices = [as_array(condition) for condition in as_list(condlist)], as_list(choicelist)
    if not conditions or len(conditions) != len(choices) or any(item.dtype != BOOL for item in conditions):
        raise ArgumentError("select takes one or more boolean conditions, and a choice for each")
    result = cast(default, result_type(*choices, default))
    for condition, choice in zip(reversed(conditions), reversed(choices), strict=True):
        result = basic.select(condition, cast(choice, result.dtype), result)
    return result


def _positions(indices: Any, size: Size, mode: str) -> Tensor:
    one_of("mode", mode, "raise", "wrap", "clip")
    positions = cast(as_index(indices), I64)
    return positions if mode == "raise" else folded_positions(positions, size, "edge" if mode == "clip" else mode)


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Tensor:
    a, axis = along(a, axis)
    return pick(a, _positions(indices, a.shape[axis], mode), axis)


def _along_axis_index(arr: Tensor, indices: Any, axis: int) -> tuple[Tensor, ...]:
    indices = as_array(indices)
    if indices.dtype.kind not in "iu":
        raise AxisError("`indices` must be an integer array")
    if indices.ndim != arr.ndim:
        raise ArgumentError("`indices` and `arr` must have the same number of dimensions")
    return basic.indices_along(arr, indices, axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    arr, axis = along(arr, axis)
    return getitem(arr, _along_axis_index(arr, indices, axis))


@implements(np.put_along_axis, aliasing="writes")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> Tensor:
    x, axis = along(arr, axis)
    return basic.reshape(setitem(x, _along_axis_index(x, indices, axis), values), as_array(arr).shape)


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Tensor:
    listed = as_list(choices)
    index, dtype = _positions(a, len(listed), mode), result_type(*listed)
    require((index >= 0) & (index < len(listed)), "invalid entry in choice array")
    return select([index == number for number in range(len(listed))], listed, cast(0, dtype))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    if as_array(condition).ndim != 1:
        raise ArgumentError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis)


implements(method="compress")(lambda a, condition, axis=None: compress(condition, a, axis))
implements(np.extract)(lambda condition, arr: take(arr, flatnonzero(condition)))


def _cycled(values: Any, count: Size, like: Tensor) -> Tensor:
    values = flat(as_stored(values, like.dtype))
    return basic.reshape(values, ()) if values.dims == (1,) else take(values, basic.iota(count), mode="wrap")


@implements(np.put, method="put", aliasing="writes")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> Tensor:
    a = as_array(a)
    positions = flat(_positions(ind, a.size, mode))
    return basic.reshape(setitem(flat(a), positions, _cycled(v, positions.size, a)), a.shape)


@implements(np.putmask, aliasing="writes")
def putmask(a: Any, mask: Any, values: Any) -> Tensor:
    a = as_array(a)
    chosen = basic.reshape(as_array(mask), [a.size])
    return basic.reshape(basic.select(chosen, _cycled(values, a.size, a), flat(a)), a.shape)


@implements(np.place, aliasing="writes")
def place(arr: Any, mask: Any, vals: Any) -> Tensor:
    return put(arr, flatnonzero(basic.reshape(as_array(mask), [as_array(arr).size])), vals)


@implements(np.copyto, aliasing="writes")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Tensor:
    dst, src = as_array(dst), as_tensor(src)
    if not np.can_cast(result_type(dst, src) if src.weak and src.dtype != BOOL else src.dtype, dst.dtype, casting):
        raise ArgumentTypeError(f"cannot cast {src.dtype} to {dst.dtype} according to the rule {casting!r}")
    value = basic.broadcast_to(spread(convert(src, dst.dtype), dst.shape), dst.shape)
    return value if where is True else basic.select(as_mask(where, dst.shape), value, dst)


@implements(method="fill", aliasing="writes")
def fill(a: Tensor, value: Any) -> Tensor:
    return basic.broadcast_to(with_rank(as_stored(as_item(value, a.dtype), a.dtype), "fill", 0, 0), a.shape)


@implements(np.fill_diagonal, aliasing="writes")
def fill_diagonal(a: Any, val: Any) -> Tensor:
    a = as_array(a)
    if a.ndim != 2:
        raise ArgumentError("fill_diagonal is supported for matrices only")
    steps = basic.iota(smaller(*a.shape))
    return setitem(a, (steps, steps), _cycled(val, steps.size, a))


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    positions, sizes = cast(as_index(indices), I64), as_shape(shape)
    for size in sizes:
        require(size >= 0, "negative size {}", size)
    require((positions >= 0) & (positions < product(sizes)), "an index is out of bounds for the shape to unravel")
    return tuple(unravel(positions, sizes))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise") -> Tensor:
    total, sizes = cast(0, I64), as_shape(dims)
    require(product(sizes) >= 0, "negative sizes are not allowed")  # the product itself faults past 64 bits
    for index, size in zip(as_list(multi_index), sizes, strict=True):
        positions = _positions(index, size, mode)
        require((positions >= 0) & (positions < size), "invalid entry in coordinates array")
        total = total * size + positions
    return total


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Tensor:
    a, sizes = flat(as_array(a)), as_shape(new_shape)
    padded = basic.pad(a, {0: (0, 1)})  # an empty array gives zeros
    return basic.reshape(apply("gather", padded, basic.iota(product(sizes)) % a.size, axis=0), sizes)


@implements(np.trim_zeros, aliasing="maybe_view")
def trim_zeros(filt: Any, trim: str = "fb") -> Tensor:
    one_of("trim", trim, "fb", "bf", "f", "b")
    x = as_array(filt)
    if x.ndim != 1:
        raise UnsupportedError("trim_zeros is supported for vectors")
    kept = flatnonzero(x)
    return x[
        xp.min(kept, initial=x.size) if "f" in trim else None : xp.max(kept, initial=-1) + 1 if "b" in trim else None
    ]

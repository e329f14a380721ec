"""Functions that give the same elements another shape or order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir import dims
from pirx.ops import basic
from pirx.ops.basic import as_size, known_size, require, sizes_equal
from pirx.ops.composites.arguments import (
    as_array,
    as_list,
    as_shape,
    axes_of,
    axis_of,
    flat,
    one_of,
    part,
    pick,
    product,
    resized,
    static_int,
)
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, apply, from_dim


def quotient(total: Size, divisor: Size) -> Size:
    """`total // divisor`, in its simplest form, where the division is exact."""
    a, b = known_size(total), known_size(divisor)
    exact = None if a is None or b is None else dims.exact_quotient(a, b)
    return as_size(apply("floor_divide", total, divisor)) if exact is None else from_dim(exact)


def inferred_shape(total: Size, sizes: Sequence[Size]) -> list[Size]:
    """`sizes` with a negative one replaced by whatever makes their product `total`."""
    message = "cannot infer a size when reshaping an array of size {}: the other sizes multiply to 0"
    blanks = [axis for axis, size in enumerate(sizes) if isinstance(size, int) and size < 0]
    if len(blanks) > 1:
        raise ArgumentError("can only specify one unknown dimension")
    if blanks:
        rest = product(resized(sizes, blanks[0]))
        require(rest != 0, message, total)
        return resized(sizes, blanks[0], quotient(total, rest))
    unknown = [axis for axis, size in enumerate(sizes) if known_size(size) is None]
    if not unknown:
        return list(sizes)
    rest = product(as_size(basic.select(s < 0, 1, s)) if axis in unknown else s for axis, s in enumerate(sizes))
    count = sum(as_size(sizes[axis] < 0) for axis in unknown)
    require(count <= 1, "can only specify one unknown dimension")
    require((count == 0) | (rest != 0), message, total)
    blank = quotient(total, rest)
    return [as_size(basic.select(s < 0, blank, s)) if axis in unknown else s for axis, s in enumerate(sizes)]


@implements(np.reshape, aliasing="maybe_view")
def reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Tensor:
    one_of("order", order, "C", "F")
    one_of("copy", copy, None, True)  # whether NumPy can do without one depends on strides
    a = as_array(a)
    sizes = inferred_shape(a.size, as_shape(shape))
    return basic.reshape(a, sizes) if order == "C" else transpose(basic.reshape(transpose(a), sizes[::-1]))


@implements(method="reshape", aliasing="maybe_view")
def _reshape_method(a: Tensor, *shape: Any, **options: Any) -> Tensor:
    return reshape(a, shape[0] if len(shape) == 1 else shape, **options)


@implements(np.ravel, method="ravel", aliasing="maybe_view")
def ravel(a: Any, order: str = "C") -> Tensor:
    one_of("order", order, "C", "F")
    return flat(as_array(a) if order == "C" else transpose(a))


implements(method="flatten")(ravel)


@implements(np.transpose, aliasing="view")
def transpose(a: Any, axes: Any = None) -> Tensor:
    a = as_array(a)
    order = range(a.ndim)[::-1] if axes is None else axes_of(axes, a.ndim)
    if len(order) != a.ndim:
        raise ArgumentError("axes don't match array")
    return basic.transpose(a, order)


@implements(method="transpose", attribute="T", aliasing="view")
def _transpose_method(a: Tensor, *axes: Any) -> Tensor:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes", aliasing="view")
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    a = as_array(a)
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    return basic.transpose(a, ({first: second, second: first}.get(axis, axis) for axis in range(a.ndim)))


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT", aliasing="view")
def matrix_transpose(x: Any) -> Tensor:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, aliasing="view")
def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    a = as_array(a)
    sources, destinations = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if len(sources) != len(destinations):
        raise ArgumentError("`source` and `destination` arguments must have the same number of elements")
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return basic.transpose(a, order)


@implements(np.rollaxis, aliasing="view")
def rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    rank = as_array(a).ndim
    source, before = axis_of(axis, rank), start if start == rank else axis_of(start, rank)
    return moveaxis(a, source, before - (source < before))


@implements(np.expand_dims, aliasing="view")
def expand_dims(a: Any, axis: Any) -> Tensor:
    a, listed = as_array(a), as_list(axis)
    return basic.expand_dims(a, axes_of(listed, a.ndim + len(listed)))


@implements(np.squeeze, method="squeeze", aliasing="view")
def squeeze(a: Any, axis: Any = None) -> Tensor:
    a = as_array(a)
    if axis is None:
        if any(sizes_equal(size, 1) is None for size in a.shape):
            raise UnsupportedError(f"squeezing {a.type} gives a rank that depends on its sizes: name the `axis`")
        axis = [position for position, size in enumerate(a.shape) if sizes_equal(size, 1)]
    axes = axes_of(axis, a.ndim)
    for position in axes:
        require(a.shape[position] == 1, "cannot squeeze out an axis of size {}", a.shape[position])
    return basic.reshape(a, (size for position, size in enumerate(a.shape) if position not in axes))


def _register_at_least(function: Any, added: Sequence[Sequence[int]]) -> None:
    """`added` lists the new axes, for each rank that is too low."""

    @implements(function, aliasing="view")
    def at_least(*arys: Any) -> Any:
        results = [basic.expand_dims(a, added[a.ndim]) if a.ndim < len(added) else a for a in map(as_array, arys)]
        return results[0] if len(results) == 1 else tuple(results)


_register_at_least(np.atleast_1d, [[0]])
_register_at_least(np.atleast_2d, [[0, 1], [0]])
_register_at_least(np.atleast_3d, [[0, 1, 2], [0, 2], [2]])


@implements(np.broadcast_to, aliasing="view")
def broadcast_to(array: Any, shape: Any) -> Tensor:
    return basic.broadcast_to(as_array(array), as_shape(shape))


@implements(np.broadcast_arrays, aliasing="maybe_view")
def broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    arrays = [as_array(arg) for arg in args]
    shape = basic.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(basic.broadcast_to(array, shape) for array in arrays)


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Size, ...]:
    shapes = [as_shape(arg) for arg in args]
    result = basic.broadcast_shapes(*shapes)
    for shape in shapes:
        for own, size in zip(reversed(shape), reversed(result), strict=False):
            require(own >= 0, "negative size {}", own)
            require((own == size) | (own == 1), "sizes {} and {} cannot be broadcast together", own, size)
    return tuple(result)


@implements(np.flip, aliasing="view")
def flip(m: Any, axis: Any = None) -> Tensor:
    m = as_array(m)
    return basic.flip(m, axes_of(axis, m.ndim))


implements(np.flipud, aliasing="view")(lambda m: flip(m, 0))
implements(np.fliplr, aliasing="view")(lambda m: flip(m, 1))


@implements(np.rot90, aliasing="view")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Tensor:
    x = as_array(m)
    first, second = axes_of(axes, x.ndim)
    for _ in range(static_int(k, "`k`") % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    x = as_array(a)
    if axis is None:
        return basic.reshape(roll(flat(x), shift, 0), x.shape)
    shifts, axes = as_list(shift), as_list(axis)
    count = max(len(shifts), len(axes))
    for amount, given in zip(*(side * count if len(side) == 1 else side for side in (shifts, axes)), strict=True):
        position = axis_of(given, x.ndim)
        size = x.shape[position]
        moved = as_size(apply("remainder", as_size(amount), size))
        parts = part(x, position, size - moved, moved), part(x, position, 0, size - moved)
        x = basic.ensure_shape(apply("concatenate", *parts, axis=position), x.shape)
    return x


@implements(np.lib.stride_tricks.sliding_window_view, aliasing="view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    view, windows = as_array(x), as_shape(window_shape)
    axes = range(view.ndim) if axis is None else [axis_of(given, view.ndim) for given in as_list(axis)]
    if len(axes) != len(windows):
        raise ArgumentError(f"got {len(windows)} window sizes for {len(axes)} axes")
    for position, window in zip(axes, windows, strict=True):
        size = view.shape[position]
        require(window <= size, "a window of {} is larger than the input's size, {}", window, size)
        view = pick(view, basic.iota(size - window + 1)[:, None] + basic.iota(window), position)
        view = basic.move_axis(view, position + 1, view.ndim - 1)
    return view


implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(attribute="itemsize")(lambda a: a.dtype.itemsize)
implements(attribute="nbytes")(lambda a: a.size * a.dtype.itemsize)


@implements(np.size)
def size(a: Any, axis: Any = None) -> Size:
    a = as_array(a)
    return product(a.shape[position] for position in axes_of(axis, a.ndim))

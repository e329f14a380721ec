"""Slicing, gathering and scattering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pirx.interop.paddle.rules.common import numbers, rule
from pirx.interop.rules import choice, coordinates, integers, sizes
from pirx.ops import basic
from pirx.ops.basic import Window, as_size, cast
from pirx.ops.composites.arguments import axis_of, by_sign, flat, part, pick, xp
from pirx.ops.composites.rearranging import element_indices, open_slice, scattered
from pirx.ops.composites.subscripts import spread, window_of
from pirx.ops.tensor import Size, Tensor


def windows_of(x: Tensor, axes: Any, starts: Any, ends: Any, steps: Any, dropped: Sequence[int]) -> dict[int, Window]:
    """Along an axis that is dropped, the start is an index."""

    def window(axis: int, start: Size, end: Size, step: Size) -> Window:
        size = x.shape[axis]
        if axis in dropped:
            return by_sign(start, lambda: start + size, lambda: start), 1, 1
        return window_of(open_slice(start, end, step), size)

    positions = [axis_of(axis, x.ndim) for axis in axes]
    rows = zip(positions, sizes(starts), sizes(ends), sizes(steps) or [1] * len(axes), strict=True)
    return {row[0]: window(*row) for row in rows}


@rule("slice", "infer_flags")
def _slice(x: Tensor, starts: Any, ends: Any, *, axes: Any, decrease_axis: Any) -> Tensor:
    return xp.squeeze(basic.take_window(x, windows_of(x, axes, starts, ends, None, decrease_axis)), decrease_axis)


@rule("strided_slice")
def _strided_slice(x: Tensor, starts: Any, ends: Any, strides: Any, *, axes: Any) -> Tensor:
    return basic.take_window(x, windows_of(x, axes, starts, ends, strides, ()))


@rule("set_value_with_tensor")
def _set_value_with_tensor(
    x: Tensor, value: Tensor, starts: Any, ends: Any, steps: Any, *, axes: Any, decrease_axes: Any, none_axes: Any
) -> Tensor:
    taken = windows_of(x, axes, starts, ends, steps, decrease_axes)
    cut = [as_size(taken[axis][1]) if axis in taken else size for axis, size in enumerate(x.shape)]
    shape = [size for axis, size in enumerate(cut) if axis not in decrease_axes]
    for axis in sorted(none_axes, reverse=True):
        shape.insert(axis, 1)
    value = spread(cast(basic.reshape(value, ()) if value.type.size == 1 else value, x.dtype), shape)
    return basic.put_window(x, basic.reshape(value, cut) if value.ndim else value, taken)


@rule("set_value")
def _set_value(
    x: Tensor, *bounds: Any, shape: Any, values: Any, axes: Any, decrease_axes: Any, none_axes: Any
) -> Tensor:
    value = basic.reshape(numbers(values, x.dtype), shape)
    return _set_value_with_tensor(x, value, *bounds, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes)


def _as_vector(index: Tensor) -> Tensor:
    """Paddle takes a column of indices as a vector."""
    return xp.squeeze(index, 1) if index.ndim == 2 else index


rule("gather")(lambda x, index, axis: pick(x, _as_vector(index), axis_of(integers(axis)[0], x.ndim)))
rule("gather_nd")(lambda x, index: x[coordinates(index)])
rule("index_select")(lambda x, index, *, axis: pick(x, flat(index), axis_of(axis, x.ndim)))
rule("index_sample")(lambda x, index: xp.take_along_axis(x, index, 1))
rule("take_along_axis")(lambda x, index, *, axis: x[element_indices(index, axis)])
rule("masked_select")(lambda x, mask: xp.extract(*xp.broadcast_arrays(mask, x)))
rule("nonzero")(lambda x: xp.argwhere(x))
rule("scatter_nd_add")(lambda x, index, updates: scattered(x, coordinates(index), updates, "add"))


@rule("embedding", "sparse")
def _embedding(ids: Tensor, table: Tensor, *, padding_idx: int) -> Tensor:
    basic.require(ids >= 0, "an embedding's index is negative", error="IndexError")
    rows = pick(table, ids, 0)
    return rows if padding_idx < 0 else basic.select((ids == padding_idx)[..., None], 0, rows)


@rule("scatter")
def _scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool) -> Tensor:
    index = _as_vector(index)
    updates = part(updates, 0, 0, index.size) if index.ndim else updates  # spare ones are not read
    if overwrite:
        return scattered(x, index, updates, "set")
    return scattered(scattered(x, index, cast(0, x.dtype), "set"), index, updates, "add")


@rule("index_add")
def _index_add(x: Tensor, index: Tensor, updates: Tensor, *, axis: int) -> Tensor:
    return scattered(x, (*[slice(None)] * axis_of(axis, x.ndim), index), updates, "add")


@rule("index_put")
def _index_put(x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool) -> Tensor:
    value = basic.reshape(value, ()) if value.type.size == 1 else value
    return scattered(x, tuple(indices), value, "add" if accumulate else "set")


@rule("put_along_axis")
def _put_along_axis(
    x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool = True
) -> Tensor:
    modes = {
        "assign": "set",
        "add": "add",
        "mul": "multiply",
        "multiply": "multiply",
        "amin": "minimum",
        "amax": "maximum",
    }
    mode = modes[choice("reduce", reduce, *modes)]
    choice("include_self", include_self or mode == "set", True)
    values = basic.take_window(values, {at: (0, size, 1) for at, size in enumerate(index.shape)})
    return scattered(x, element_indices(index, axis), values, mode)

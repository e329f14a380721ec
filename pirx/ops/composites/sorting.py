"""Sorting, searching and sets. Every sort is stable, which is one of the orders that NumPy may give to ties."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir.types import BOOL, F64, I64
from pirx.ops import basic
from pirx.ops.basic import cast, require, select
from pirx.ops.composites.arguments import (
    along,
    as_array,
    as_list,
    flat,
    in_common_dtype,
    larger,
    one_of,
    pick,
    product,
    smaller,
    static_int,
    with_rank,
    xp,
)
from pirx.ops.composites.subscripts import as_index
from pirx.ops.control import counted_loop, loop
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Tensor, apply


def _sorted(name: str, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    one_of("kind", kind, *[None] if stable is not None else (None, "stable", "quicksort", "mergesort", "heapsort"))
    a, axis = along(with_rank(a, name, int(name == "sort" and axis is not None)), axis)
    return apply(name, a, axis=axis)


@implements(method="sort", aliasing="writes")
def _sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return _sorted("sort", a, static_int(axis, "an axis"), kind, stable=stable)


implements(np.sort)(functools.partial(_sorted, "sort"))
implements(np.argsort, method="argsort")(functools.partial(_sorted, "argsort"))


def _partitioned(name: str, a: Any, kth: Any, axis: Any = -1) -> Tensor:
    """A full sort is one of the orders that NumPy may give."""
    a, axis = along(with_rank(a, "partition", int(name == "sort" and axis is not None)), axis)
    places, size = with_rank(kth, "`kth`", 0, 1), a.shape[axis]
    if places.dtype.kind not in "iu":
        raise ArgumentTypeError(f"`kth` should hold integers, not {places.dtype}")
    require(((-size <= places) & (places < size)) | (a.size == 0), "kth is out of bounds for size {}", size)
    return apply(name, a, axis=axis)


implements(np.partition)(functools.partial(_partitioned, "sort"))
implements(method="partition", aliasing="writes")(
    lambda a, kth, axis=-1: _partitioned("sort", a, kth, static_int(axis, "an axis"))
)
implements(np.argpartition, method="argpartition")(functools.partial(_partitioned, "argsort"))


def descending_order(x: Tensor, axis: int) -> Tensor:
    """The positions that sort `x` from the largest down, with NaN first and ties in their own order."""
    return basic.flip(x.shape[axis] - 1 - apply("argsort", basic.flip(x, [axis]), axis=axis), [axis])


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Tensor:
    first, *rest = (with_rank(key, "each key of lexsort", 1) for key in as_list(keys, "the number of keys"))
    order = xp.argsort(first, static_int(axis, "an axis"))
    for key in (basic.ensure_shape(key, first.shape) for key in rest):
        order = xp.take_along_axis(order, xp.argsort(xp.take_along_axis(key, order, axis), axis), axis)
    return order


def _precedes(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (xp.isnan(b) & ~xp.isnan(a)) if a.dtype.kind == "f" else a < b


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    one_of("side", side, "left", "right")
    table, keys = in_common_dtype(a, v)
    if table.ndim != 1:
        raise ArgumentError("searchsorted takes a sorted array of 1 dimension")
    table = table if sorter is None else pick(table, basic.ensure_shape(as_index(sorter), table.shape), 0)

    def halve(low: Tensor, width: Tensor) -> list[Tensor]:
        """Each answer lies from `low` to `low + width`."""
        step = (width + 1) // 2
        probe = pick(table, low + step - 1, 0)
        is_past = _precedes(probe, keys) if side == "left" else ~_precedes(keys, probe)
        return [width > 1, select(is_past, low + step, low), width - step]

    count = cast(table.size, I64)
    found: Tensor = loop(count > 0, [basic.full(keys.shape, 0, I64), count], halve)[0]
    return found


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    bins, side = as_array(bins), "left" if right else "right"
    steps = cast(bins, F64)  # NumPy finds their direction in floats
    rises, falls = xp.all(steps[1:] >= steps[:-1]), xp.all(steps[1:] <= steps[:-1])
    require(rises | falls, "bins must be monotonically increasing or decreasing")
    found = searchsorted(select(rises, bins, bins[::-1]), x, side)
    return select(rises, found, bins.size - found)


def _row_order(rows: Tensor) -> Tensor:
    def refine(done: Tensor, order: Tensor) -> list[Tensor]:
        return [pick(order, xp.argsort(rows[order, -1 - done]), 0)]

    order: Tensor = counted_loop(rows.shape[1], [basic.iota(rows.shape[0])], refine)[0]
    return order


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    given = as_array(ar)
    x, position = along(given, axis)
    count = x.shape[position]
    rows = x if x.ndim == 1 else basic.move_axis(x, position, 0)
    rows = rows if x.ndim == 1 else basic.reshape(rows, (count, product(rows.shape[1:])))
    order = xp.argsort(rows) if x.ndim == 1 else _row_order(rows)
    ordered = pick(rows, order, 0)
    differs = ordered[1:] != ordered[:-1]
    if x.ndim > 1:
        differs = xp.any(differs, 1)
    elif equal_nan and x.dtype.kind == "f":
        differs = differs & ~xp.isnan(ordered[:-1])
    is_first = basic.ensure_shape(basic.pad(differs, {0: (smaller(count, 1), 0)}, True), [count])
    starts = apply("nonzero", is_first)
    index = pick(order, starts, 0)
    results = [pick(x, index, position), *[index] * bool(return_index)]
    if return_inverse:
        inverse = apply("scatter", order, xp.cumsum(is_first) - 1, order, axis=0, mode="set")
        results.append(basic.reshape(inverse, given.shape) if axis is None else inverse)
    if return_counts:
        results.append(basic.pad(starts, {0: (0, 1)}, count)[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


def _register_unique(function: Any, **wanted: bool) -> None:
    @implements(function)
    def named(x: Any) -> Any:
        return type(function([0]))(*unique(x, equal_nan=False, **wanted))


implements(np.unique_values)(functools.partial(unique, equal_nan=False))
_register_unique(np.unique_all, return_index=True, return_inverse=True, return_counts=True)
_register_unique(np.unique_counts, return_counts=True)
_register_unique(np.unique_inverse, return_inverse=True)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Tensor:
    element, members = as_array(element), flat(as_array(test_elements))
    kinds = {element.dtype.kind, members.dtype.kind}
    one_of("kind", kind, None, "sort", *["table"] * ("f" not in kinds))
    if isinstance(members.size, int) and members.size <= 16:
        found = xp.any(element[..., None] == members, -1)
    elif "f" not in kinds and np.result_type(element.dtype, members.dtype).kind == "f":
        raise UnsupportedError("isin is not supported between uint64 and signed integers: cast one of them")
    else:
        members = xp.sort(members)
        at = searchsorted(members, element)
        found = (pick(basic.pad(members, {0: (0, 1)}), at, 0) == element) & (at < members.size)
    return ~found if invert else found


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(xp.concatenate([ar1, ar2], None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    sides = [(flat(as_array(ar)), None) if assume_unique else unique(ar, return_index=True) for ar in (ar1, ar2)]
    both = xp.concatenate([values for values, _ in sides])
    order = xp.argsort(both)
    repeats = xp.flatnonzero(both[order[1:]] == both[order[:-1]])
    places = order[repeats], order[repeats + 1] - sides[0][0].size
    found = [at if index is None else index[at] for at, (_, index) in zip(places, sides, strict=True)]
    return (both[places[0]], *found) if return_indices else both[places[0]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    first: Tensor = flat(as_array(ar1)) if assume_unique else unique(ar1)
    return first[~isin(first, ar2)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any) -> Tensor:
    return xp.sort(xp.concatenate([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    x, least = as_array(x), basic.as_size(minlength)
    if x.ndim != 1:
        raise ArgumentError("bincount takes an array of 1 dimension")
    bins = xp.astype(x, I64, casting="safe" if x.dtype.kind in "bf" else "unsafe")
    require(xp.all(bins >= 0) & cast(least >= 0, BOOL), "bincount takes no negative values")
    if weights is not None:
        require(x.size > 0, "NumPy gives the weighted bincount of nothing another dtype", error="NotImplementedError")
    added = cast(1, I64) if weights is None else basic.ensure_shape(cast(as_array(weights), "float64"), bins.shape)
    totals = basic.full([larger(basic.as_size(xp.max(bins, initial=-1) + 1), least)], 0, added.dtype)
    return apply("scatter", totals, added, bins, axis=0, mode="add")

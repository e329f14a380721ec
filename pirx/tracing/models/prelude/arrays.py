"""NumPy's functions that call back into Python, or that give Python's containers."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from pirx.tracing.core.registry import model
from pirx.tracing.models.prelude.iterators import combinations_of
from pirx.tracing.values import facts


@model(np.ndindex, "f(m.shape)", folds=True)
def indices_of(*shape: Any) -> Any:
    return combinations_of(*map(range, shape[0] if isinstance(shape[0], tuple) else shape))


@model(np.ndenumerate, "f(m)")
def numbered_elements(array: Any) -> Any:
    return ((index, array[index]) for index in indices_of(array.shape))


def to_list(array: Any) -> Any:
    return [to_list(row) for row in array] if array.ndim else array.item()


@model(np.fromfunction, "f(lambda i, j: i * a + j, m.shape)")
def from_function(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*np.indices(shape, dtype))


@model(np.fromiter, "f((v * v for v in x), float)", folds=True)
def from_iterable(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError("iterator too short")
    return np.array(items, dtype)


def joined_lists(items: Any) -> Any:
    """`np.concatenate` of lists or tuples."""
    return np.concatenate([np.array(item) for item in items])


@model(np.apply_along_axis, "f(np.sort, 0, m)")
def along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    moved = np.moveaxis(arr, axis, -1)
    if math.prod(moved.shape[:-1]) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = np.stack([np.asarray(func1d(moved[index], *args, **kwargs)) for index in np.ndindex(moved.shape[:-1])])
    own, first = results.ndim - 1, axis % moved.ndim
    results = results.reshape(*moved.shape[:-1], *results.shape[1:])
    return np.moveaxis(results, range(results.ndim - own, results.ndim), range(first, first + own))


def vectorized(function: Any, dtype: Any, args: Any) -> Any:
    """What `np.vectorize` makes of `function`. Its first call finds the dtype; the others are given Python numbers."""
    arrays = np.broadcast_arrays(*args)
    if dtype is None:
        if arrays[0].size == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = facts.sure_dtype(function(*[array.flat[0] for array in arrays]))
    results = [function(*[array.item(at) for array in arrays]) for at in range(arrays[0].size)]
    return np.array(results, dtype).reshape(arrays[0].shape)


@model(np.piecewise, "f(x, [x < 0], [np.negative, 1])")
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    conditions = [np.asarray(c, bool) for c in (condlist if isinstance(condlist, list | tuple) else [condlist])]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, axis=0))
    result = np.zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        if not callable(function):
            result[condition] = function
        elif condition.any():
            result[condition] = function(x[condition], *args, **kw)
    return result


def pieces(array: Any, cuts: Any, axis: int, is_even: bool) -> Any:
    """`np.split` and `np.array_split`, into a number of pieces that depends on the inputs."""
    size, before = array.shape[axis], (slice(None),) * (axis % array.ndim)
    if np.ndim(cuts):
        edges = np.concatenate([[0], cuts, [size]])
    else:
        if cuts <= 0 or (is_even and size % cuts):
            raise ValueError("the array cannot be split into this number of sections")
        edges = np.arange(cuts + 1) * (size // cuts) + np.minimum(np.arange(cuts + 1), size % cuts)
    return [array[(*before, slice(edges[at], edges[at + 1]))] for at in range(len(edges) - 1)]

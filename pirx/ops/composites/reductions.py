"""Reductions and running totals, and the `reduce`, `accumulate`, `outer` and `at` methods of ufuncs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir.types import BOOL, DTYPES, F32, F64, I64, DType, as_dtype
from pirx.ops import basic
from pirx.ops.arithmetic import convert, result_type
from pirx.ops.basic import as_size, cast
from pirx.ops.composites.arguments import (
    along,
    as_array,
    as_float,
    as_mask,
    axes_of,
    axis_of,
    flat,
    larger,
    part,
    pick,
    product,
    resized,
    root,
    with_rank,
    xp,
)
from pirx.ops.composites.complex_math import squared_size
from pirx.ops.composites.rearranging import running
from pirx.ops.composites.subscripts import as_index, as_item, as_stored, update
from pirx.ops.control import counted_loop, loop
from pirx.ops.dispatch import FUNCTIONS, implements
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, is_weak

_F16 = DTYPES["f16"]
#: A ufunc's primitives: to reduce numbers, to reduce bools, and to accumulate.
_PRIMITIVES: dict[np.ufunc, tuple[str, str, str]] = {
    np.add: ("reduce_sum", "reduce_any", "cumsum"),
    np.multiply: ("reduce_prod", "reduce_all", "cumprod"),
    np.maximum: ("reduce_max", "", "cummax"),
    np.minimum: ("reduce_min", "", "cummin"),
    np.logical_or: ("", "reduce_any", "cummax"),
    np.logical_and: ("", "reduce_all", "cummin"),
}


_IN_ANY_ORDER = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_xor)
_IN_TURN = (*_IN_ANY_ORDER, np.logaddexp, np.fmax, np.fmin, np.subtract)


def _total_dtype(ufunc: np.ufunc, own: DType, dtype: Any) -> DType:
    if ufunc in (np.logical_or, np.logical_and):
        if dtype is not None and as_dtype(dtype) != BOOL:
            raise ArgumentTypeError(f"{ufunc.__name__} gives bools, not {as_dtype(dtype)}")
        return BOOL
    if dtype is not None:
        return as_dtype(dtype)
    return own if ufunc.identity is None or own.kind in "fc" else DTYPES["u64"] if own.kind == "u" else I64


def reduced_axes(x: Tensor, axis: Any) -> list[int]:
    return [] if not x.ndim and isinstance(axis, int) and axis in (0, -1) else axes_of(axis, x.ndim)


def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    a = as_array(a)
    x, axes = cast(a, _total_dtype(ufunc, a.dtype, dtype)), reduced_axes(a, axis)
    start = None if initial is None else as_stored(as_item(initial, x.dtype), x.dtype)
    neutral = start if ufunc.identity is None else cast(ufunc.identity, x.dtype)
    if where is not True:
        if neutral is None:
            raise ArgumentError(f"{ufunc.__name__} has no identity, so to use `where` one has to specify `initial`")
        x = basic.select(as_mask(where, x.shape), x, neutral)
    if start is not None and ufunc.identity is None:
        x = basic.pad(x, dict.fromkeys(axes, (0, 1)), start)
    on_numbers, on_bools, _ = _PRIMITIVES[ufunc]
    if x.dtype == BOOL and not on_bools:
        for position in axes:
            basic.require(x.shape[position] > 0, f"{on_numbers.removeprefix('reduce_')} of an empty array has no value")
        total = basic.reduce("reduce_any" if ufunc is np.maximum else "reduce_all", x, axes, keepdims)
    else:
        total = basic.reduce(on_bools if x.dtype == BOOL else on_numbers, x, axes, keepdims)
    return total if start is None else FUNCTIONS[ufunc].function(total, start)


def accumulate(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    a, axis = along(a, axis)
    x, name = cast(a, _total_dtype(ufunc, a.dtype, dtype)), _PRIMITIVES[ufunc][2]
    return cast(apply(name, cast(x, I64) if x.dtype == BOOL else x, axis=axis), x.dtype)


def _in_turn(ufunc: np.ufunc, a: Any, axis: Any) -> Tensor:
    """`accumulate`, for a ufunc with no primitive for it."""
    a, combine = as_array(a), FUNCTIONS[ufunc].function
    x = cast(a, ufunc.accumulate(np.ones(1, a.dtype)).dtype)
    if ufunc is np.logical_xor:
        return cast(apply("cumsum", cast(x, I64), axis=axis_of(axis, x.ndim)) & 1, BOOL)
    return running(combine, x, axis_of(axis, x.ndim))


def _in_halves(ufunc: np.ufunc, a: Tensor, axis: int) -> Tensor:
    """`a` with one half folded onto the other until one element at most is left along `axis`."""

    def fold(x: Tensor) -> list[Tensor]:
        size, half = x.shape[axis], x.shape[axis] // 2
        folded = FUNCTIONS[ufunc].function(part(x, axis, 0, half), part(x, axis, half, half))
        return [cast(size > 2, BOOL), apply("concatenate", folded, part(x, axis, 2 * half, size - 2 * half), axis=axis)]

    is_long, x = fold(cast(a, ufunc.accumulate(np.ones(1, a.dtype)).dtype))
    result: Tensor = loop(is_long, [x], fold)[0]
    return result


def _last_in_turn(ufunc: np.ufunc, a: Any, axis: Any, *, keepdims: bool = False) -> Tensor:
    x, position = along(with_rank(a, "subtract.reduce", 0, 1) if ufunc is np.subtract and axis is None else a, axis)
    if ufunc.identity is None:
        basic.require(x.shape[position] > 0, f"zero-size array to reduction operation {ufunc.__name__}")
    if ufunc in (np.fmax, np.fmin) and x.dtype.kind != "c":
        total: Tensor = (xp.nanmax if ufunc is np.fmax else xp.nanmin)(x, position)
        return basic.expand_dims(total, reduced_axes(as_array(a), axis)) if keepdims else total
    totals = (_in_halves if ufunc in _IN_ANY_ORDER else _in_turn)(ufunc, x, position)
    start = 0 if ufunc.identity is None else ufunc.reduce(np.zeros(0, totals.dtype))
    total = pick(basic.pad(totals, {position: (1, 0)}, start), -1, position)
    return basic.expand_dims(total, reduced_axes(as_array(a), axis)) if keepdims else total


def _reduce_at(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0) -> Tensor:
    x, axis = along(_having_axis(array, axis), axis)
    starts, size = cast(as_index(indices), I64), x.shape[axis]
    basic.require((starts >= 0) & (starts < size), "an index is out of bounds in reduceat", error="IndexError")
    stops = basic.pad(starts, {0: (0, 1)}, size)[1:]

    def step(at: Tensor, totals: Tensor) -> list[Tensor]:
        run = part(x, axis, starts[at], larger(as_size(stops[at] - starts[at]), 1))
        return [apply("scatter", totals, reduce(ufunc, run, axis), at, axis=axis, mode="set")]

    blank = basic.full(resized(x.shape, axis, starts.size), 0, _total_dtype(ufunc, x.dtype, None))
    result: Tensor = counted_loop(starts.size, [blank], step)[0]
    return result


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> Tensor:
    a, b = as_array(a), as_tensor(b)
    # Each step is rounded to the dtype of `a`, which for a wider float matters only within its precision.
    wanted = result_type(a, b)
    may_narrow = wanted.kind == a.dtype.kind and (ufunc.identity is not None or wanted.kind == "f")
    if a.dtype == BOOL or (wanted != a.dtype and not may_narrow):
        raise UnsupportedError(f"{ufunc.__name__}.at of {b.dtype} into {a.dtype} is not supported: cast it first")
    value = convert(b, a.dtype)
    return update(a, indices, *((-value, "add") if ufunc is np.subtract else (value, ufunc.__name__)))


_OUTER_KEEPS_NUMBERS_WEAK = np.add.outer(np.ones(1, "f4"), 1.0).dtype == np.float32  # from NumPy 2.6


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Tensor:
    a, b = (as_tensor(x) if is_weak(x) and _OUTER_KEEPS_NUMBERS_WEAK else as_array(x) for x in (a, b))
    spread = basic.expand_dims(a, range(a.ndim, a.ndim + b.ndim)) if a.ndim else a
    result: Tensor = FUNCTIONS[ufunc].function(spread, b, **options)
    return result


def _with_first_axis(function: Any, ufunc: np.ufunc, array: Any, axis: Any = 0, *args: Any, **options: Any) -> Any:
    return function(ufunc, array, axis, *args, **options)


def _with_one_axis(function: Any, ufunc: np.ufunc, array: Any, axis: Any = 0, *args: Any, **options: Any) -> Any:
    return function(ufunc, _having_axis(array, axis), 0 if axis is None else axis, *args, **options)


def _having_axis(array: Any, axis: Any) -> Tensor:
    """Unlike `cumsum`, the methods of ufuncs flatten nothing."""
    return with_rank(array, "this method", 1, 1) if axis is None else with_rank(array, "this method", 1)


def register_ufunc_methods() -> None:
    """Called once every ufunc has its composite."""
    for ufunc in [key for key in FUNCTIONS if isinstance(key, np.ufunc) and key.nin == 2 and key.nout == 1]:
        if ufunc.signature is None:
            implements((ufunc, "outer"))(functools.partial(_outer, ufunc))
    for ufunc in _PRIMITIVES:
        implements((ufunc, "reduce"))(functools.partial(_with_first_axis, reduce, ufunc))
        implements((ufunc, "accumulate"))(functools.partial(_with_one_axis, accumulate, ufunc))
        implements((ufunc, "reduceat"))(functools.partial(_reduce_at, ufunc))
    for ufunc in _IN_TURN:
        implements((ufunc, "reduce"))(functools.partial(_with_first_axis, _last_in_turn, ufunc))
        implements((ufunc, "accumulate"))(functools.partial(_with_one_axis, _in_turn, ufunc))
    for ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum):
        implements((ufunc, "at"), aliasing="writes")(functools.partial(_at, ufunc))


def _register_without_dtype(ufunc: np.ufunc, *functions: Any) -> None:
    @implements(*functions, method=functions[0].__name__)
    def reduced(a: Any, axis: Any = None, **options: Any) -> Tensor:
        return reduce(ufunc, a, axis, None, **options)


implements(np.sum, method="sum")(functools.partial(reduce, np.add))
implements(np.prod, method="prod")(functools.partial(reduce, np.multiply))
implements(np.cumsum, method="cumsum")(functools.partial(accumulate, np.add))
implements(np.cumprod, method="cumprod")(functools.partial(accumulate, np.multiply))
_register_without_dtype(np.maximum, np.max, np.amax)
_register_without_dtype(np.minimum, np.min, np.amin)
_register_without_dtype(np.logical_or, np.any)
_register_without_dtype(np.logical_and, np.all)


def _cumulative(
    ufunc: np.ufunc, x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    if axis is None and as_array(x).ndim > 1:
        raise ArgumentError("for an array of more than one dimension, `axis` is required")
    x, axis = along(x, axis)
    return basic.pad(accumulate(ufunc, x, axis, dtype), {axis: (int(include_initial), 0)}, ufunc.identity)


implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))


def _find(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    a = as_array(a)
    x, position = along(a, axis)
    found = apply(name, x, axis=position)
    return basic.expand_dims(found, reduced_axes(a, axis)) if keepdims else found


implements(np.argmax, method="argmax")(functools.partial(_find, "argmax"))
implements(np.argmin, method="argmin")(functools.partial(_find, "argmin"))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(np.add, cast(as_array(a), BOOL), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return xp.max(a, axis, keepdims=keepdims) - xp.min(a, axis, keepdims=keepdims)


def _count(x: Tensor, axes: list[int], keepdims: bool, where: Any) -> Size:
    if where is True:
        return product(x.shape[axis] for axis in axes)
    return count_nonzero(as_mask(where, x.shape), axes, keepdims=keepdims)


def _divided(total: Tensor, count: Any) -> Tensor:
    """In the dtype of `total`, through one that holds `count`."""
    if total.dtype.kind == "c":
        return total / cast(count, total.dtype)
    working = F64 if total.dtype.kind != "f" else np.promote_types(total.dtype, F32)
    return cast(cast(total, working) / cast(count, working), total.dtype)


@implements(np.mean, method="mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    a = as_array(a)
    x, axes = as_float(a) if dtype is None else cast(a, dtype), axes_of(axis, a.ndim)
    total = reduce(
        np.add, x, axes, F32 if dtype is None and x.dtype == _F16 else x.dtype, keepdims=keepdims, where=where
    )
    return cast(_divided(total, _count(x, axes, keepdims, where)), x.dtype)


def _lost_freedom(ddof: Any = 0, correction: Any = None, **others: Any) -> Any:
    if correction is not None:
        basic.require(ddof == 0, "ddof and correction can't be provided simultaneously.")
    return ddof if correction is None else correction


@implements(np.var, method="var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: Any = None,
) -> Tensor:
    a = as_array(a)
    axes = axes_of(axis, a.ndim)
    if dtype is not None and as_dtype(dtype).kind != "f":
        raise UnsupportedError(f"a variance is supported in floats, not in {as_dtype(dtype)}")
    centred = a - mean(a, axes, as_float(a).dtype if dtype is None else dtype, keepdims=True, where=where)
    total = reduce(np.add, squared_size(centred), axes, dtype, keepdims=keepdims, where=where)
    return _divided(total, xp.maximum(_count(a, axes, keepdims, where) - _lost_freedom(ddof, correction), 0))


@implements(np.std, method="std")
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    return root(var(a, axis, dtype, **options))


def _without_nan(a: Any, value: float) -> Tensor:
    a = as_array(a)
    return basic.select(xp.isnan(a), value, a) if a.dtype.kind == "f" else a


def _register_nan_total(function: Any, plain: Any, neutral: int) -> None:
    @implements(function)
    def total(a: Any, *args: Any, **options: Any) -> Any:
        return FUNCTIONS[plain].function(_without_nan(a, neutral), *args, **options)


def _register_nan_moment(function: Any, plain: Callable[..., Tensor]) -> None:
    @implements(function)
    def moment(a: Any, axis: Any = None, dtype: Any = None, *, where: Any = True, **options: Any) -> Tensor:
        a = as_array(a)
        if a.dtype.kind != "f":
            return plain(a, axis, dtype, where=where, **options)
        if dtype is not None and as_dtype(dtype).kind != "f":
            raise ArgumentTypeError("If a is inexact, then dtype must be inexact")
        counted = ~xp.isnan(a) if where is True else ~xp.isnan(a) & as_mask(where, a.shape)
        result = plain(a, axis, dtype, where=counted, **options)
        if plain is mean:
            return result
        count = count_nonzero(counted, axis, keepdims=options.get("keepdims", False))
        return basic.select(count > _lost_freedom(**options), result, np.nan)


def _register_nan_extreme(function: Any, finder: Any, name: str, worst: float) -> None:
    @implements(function)
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        result: Tensor = getattr(xp, name)(_without_nan(a, worst), axis, keepdims=keepdims)
        is_empty = xp.all(xp.isnan(a), axis, keepdims=keepdims)
        return basic.select(is_empty, np.nan, result) if result.dtype.kind == "f" else result

    @implements(finder)
    def find(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        basic.require(flat(xp.any(~xp.isnan(a), axis)), "All-NaN slice encountered")
        return _find(f"arg{name}", _without_nan(a, worst), axis, keepdims=keepdims)


_register_nan_total(np.nansum, np.sum, 0)
_register_nan_total(np.nanprod, np.prod, 1)
_register_nan_total(np.nancumsum, np.cumsum, 0)
_register_nan_total(np.nancumprod, np.cumprod, 1)
_register_nan_moment(np.nanmean, mean)
_register_nan_moment(np.nanvar, var)
_register_nan_moment(np.nanstd, std)
_register_nan_extreme(np.nanmax, np.nanargmax, "max", -np.inf)
_register_nan_extreme(np.nanmin, np.nanargmin, "min", np.inf)

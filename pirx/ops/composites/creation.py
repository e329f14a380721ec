"""Making arrays. Every array is a plain one, so `subok` changes nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError, fault
from pirx.ir import Value
from pirx.ir.types import ALL_DTYPES, F64, I64, DType, as_dtype
from pirx.ops import basic
from pirx.ops.arithmetic import convert, result_type
from pirx.ops.basic import as_size, cast, require
from pirx.ops.composites.arguments import (
    as_array,
    as_shape,
    at_most,
    axis_of,
    check_layout,
    common_dtype,
    flat,
    in_common_dtype,
    larger,
    one_of,
    part,
    static_int,
    with_rank,
    xp,
)
from pirx.ops.composites.subscripts import as_item, spread
from pirx.ops.control import TensorList
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, is_weak


def _is_traced(item: Any) -> bool:
    return isinstance(item, Tensor | TensorList | Value) or (
        isinstance(item, list | tuple) and any(map(_is_traced, item))
    )


def _converted(item: Any, dtype: Any) -> Tensor:
    if isinstance(item, TensorList):
        item = item.stack()
    elif isinstance(item, list | tuple) and _is_traced(item):
        items = item if dtype is None else [as_item(inner, as_dtype(dtype)) for inner in item]
        return xp.stack([_converted(inner, dtype) for inner in items])
    elif not _is_traced(item) and not isinstance(item, np.ndarray):
        try:
            return as_tensor(np.array(item, dtype))
        except (OverflowError, ValueError) as error:
            raise fault("OverflowError" if isinstance(error, OverflowError) else "ValueError", str(error)) from None
    tensor = as_tensor(item)
    if dtype is None:
        return basic.strong(tensor)
    dtype = as_dtype(dtype)
    if tensor.weak and tensor.dtype.kind == "f" and dtype.kind in "iu":
        limits, whole = np.iinfo(dtype), xp.trunc(tensor)
        require(~xp.isnan(tensor), "cannot convert float NaN to integer")
        fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
        require(fits, f"Python float {{}} out of bounds for {dtype}", tensor, error="OverflowError")
    return convert(tensor, dtype)


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, subok: Any = False, ndmin: int = 0
) -> Tensor:
    result, ndmin = asarray(object, dtype, order, copy=copy), static_int(ndmin, "`ndmin`")
    return basic.expand_dims(result, range(ndmin - result.ndim)) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray, aliasing="maybe_view")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Tensor:
    check_layout(order, device)
    result = _converted(a, dtype)
    if copy is not None and not copy:
        is_array = isinstance(a, np.ndarray) or (isinstance(a, Tensor) and a.ndim > 0)
        if order is not None or not is_array or a.dtype != result.dtype:
            raise UnsupportedError("`copy=False` is supported for an array of that dtype, with no `order`")
    return result


@implements(np.ascontiguousarray, np.asfortranarray, aliasing="maybe_view")
def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    return array(a, dtype, ndmin=1)


@implements(np.copy, method="copy")
def copy(a: Any, order: Any = None) -> Tensor:
    check_layout(order)
    return as_array(a)


@implements(np.astype, method="astype")
def astype(x: Any, dtype: Any, order: Any = None, casting: Any = "unsafe", *, copy: Any = True) -> Tensor:
    check_layout(order)
    x = as_array(x)
    if not np.can_cast(x.dtype, as_dtype(dtype), casting):
        raise ArgumentTypeError(f"cannot cast {x.dtype} to {as_dtype(dtype)} according to the rule {casting!r}")
    return cast(x if as_dtype(dtype).kind in "bc" else x.real, dtype)


_SCALAR_TYPES: list[Any] = [dtype.type for dtype in ALL_DTYPES.values()]
for _type in _SCALAR_TYPES:
    implements(_type, aliasing="maybe_view")(functools.partial(_converted, dtype=_type))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = None, *, device: Any = None) -> Tensor:
    check_layout(order, device, "CF")
    value = as_tensor(fill_value)
    sizes = as_shape(shape)
    return basic.broadcast_to(spread(convert(value, value.dtype if dtype is None else as_dtype(dtype)), sizes), sizes)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = None, subok: Any = True, shape: Any = None
) -> Tensor:
    check_layout(order)
    a = as_array(a)
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


def _register_filled(value: int, functions: tuple[Any, ...], likes: tuple[Any, ...]) -> None:
    @implements(*functions)
    def filled(shape: Any, dtype: Any = None, order: Any = None, *, device: Any = None) -> Tensor:
        return full(shape, value, F64 if dtype is None else dtype, order, device=device)

    @implements(*likes)
    def filled_like(a: Any, dtype: Any = None, order: Any = None, subok: Any = True, shape: Any = None) -> Tensor:
        return full_like(a, value, dtype, order, shape=shape)


_register_filled(0, (np.zeros, np.empty), (np.zeros_like, np.empty_like))
_register_filled(1, (np.ones,), (np.ones_like,))
implements(np.ndarray)(lambda shape, dtype=None, *, order=None: xp.empty(shape, dtype, order))


def range_length(start: Size, stop: Size, step: Size) -> Size:
    """`len(range(start, stop, step))`."""
    if isinstance(step, int) and step == 1:
        return larger(stop - start, 0)
    require(step != 0, "the step of a range cannot be zero", error="ZeroDivisionError")
    return larger(-as_size(apply("floor_divide", start - stop, step)), 0)


def _arange_length(start: Any, stop: Any, step: Any) -> Size:
    """NumPy divides in floats. For integers that is exact up to 2**53, which no size passes."""
    span = as_tensor(stop - start)
    is_small = span.known is not None and not (isinstance(span.known, int) and abs(span.known) > 2**53)
    if span.dtype == as_tensor(step).dtype == I64 and (is_small or basic.sizes_equal(step, 1)):
        return range_length(start, stop, step)
    ratio = span / step
    length = basic.select((ratio == 0) & (span != 0) & ~xp.signbit(ratio), 1, xp.ceil(ratio))
    require(abs(cast(length, F64)) < 2.0**63, "arange cannot compute its length")
    return larger(as_size(cast(length, I64)), 0)


def _stored_end(end: Any, is_there: Any, dtype: DType) -> Tensor:
    """The first or the second element of a range. One that is not there must neither fault nor spoil the rest."""
    end = as_tensor(end)
    if end.dtype == dtype == I64 or (end.array is not None and 0 <= end.array <= 1):
        return cast(end, dtype)
    return _converted(as_item(basic.select(is_there, end, 0), dtype), dtype)


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Tensor:
    check_layout(device=device)
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = map(as_tensor, (start, stop, 1 if step is None else step))
    natural = np.promote_types(common_dtype((start, stop, step)), I64)
    dtype = natural if dtype is None else as_dtype(dtype)
    if natural == I64:
        start, stop, step = map(as_size, (start, stop, step))
    count = _arange_length(start, stop, step)
    first, second = (_stored_end(end, count > at, dtype) for at, end in enumerate((start, start + step)))
    stride = second - first  # NumPy steps by the difference of the first two, as they are stored
    values = cast(basic.iota(count), dtype)
    values = values if stride.array is not None and stride.array == 1 else values * stride
    return values if first.array is not None and first.array == 0 else values + first


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    working = result_type(start, stop, 1.0)
    first, last, count = cast(start, working), cast(stop, working), as_size(num)
    require(count >= 0, "Number of samples, {}, must be non-negative.", count)
    span, steps = last - first, count - 1 if endpoint else count
    step = span / larger(steps, 1)
    positions = basic.expand_dims(basic.iota(count), range(1, 1 + span.ndim))
    values = cast(positions, working) * step + first
    if endpoint:
        values = basic.select((positions == steps) & (steps > 0), last, values)
    values = basic.move_axis(values, 0, axis_of(axis, values.ndim))
    if dtype is not None:
        values = cast(xp.floor(values) if as_dtype(dtype).kind in "iu" else values, dtype)
    return (values, basic.select(steps > 0, step, np.nan)) if retstep else values


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Tensor:
    if not is_weak(base) and as_tensor(base).ndim:
        raise ArgumentError("`base` should be a single number")
    return _converted(xp.power(base, linspace(start, stop, num, endpoint)), dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Tensor:
    first, last = cast(start, F64), cast(stop, F64)
    if first.ndim or last.ndim:
        raise UnsupportedError("geomspace is supported between two numbers")
    require((first != 0) & (last != 0), "Geometric sequence cannot include zero")
    sign, positions = xp.sign(first), basic.iota(num)
    values = logspace(xp.log10(first * sign), xp.log10(last * sign), num, endpoint)
    is_last = (positions == num - 1) & bool(endpoint)
    return sign * basic.select(positions == 0, first * sign, basic.select(is_last, last * sign, values))


def _offsets(rows: Any, columns: Any) -> Tensor:
    """How far each element of a matrix lies above its diagonal."""
    return basic.iota(rows if columns is None else columns) - basic.iota(rows)[:, None]


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = None, *, device: Any = None) -> Tensor:
    check_layout(order, device, "CF")
    return cast(_offsets(N, M) == as_size(k), dtype)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    return cast(_offsets(N, M) <= as_size(k), dtype)


def _register_triangle(function: Any, indices: Any, indices_from: Any, keeps: Callable[[Tensor, Size], Tensor]) -> None:
    @implements(function)
    def triangle(m: Any, k: Any = 0) -> Tensor:
        m = as_array(m)
        if not m.ndim:
            raise ArgumentTypeError(f"{function.__name__} takes an array with at least one axis")
        return basic.select(keeps(_offsets(m.shape[-2:][0], m.shape[-1]), as_size(k)), m, False)

    @implements(indices)
    def triangle_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
        return xp.nonzero(keeps(_offsets(n, m), as_size(k)))

    @implements(indices_from)
    def triangle_indices_from(arr: Any, k: Any = 0) -> Any:
        rows, columns = with_rank(arr, indices_from.__name__, 2, 2).shape
        return triangle_indices(rows, k, columns)


_register_triangle(np.tril, np.tril_indices, np.tril_indices_from, lambda offsets, k: offsets <= k)
_register_triangle(np.triu, np.triu_indices, np.triu_indices_from, lambda offsets, k: offsets >= k)


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    return (arange(n),) * static_int(ndim, "`ndim`")


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Tensor, ...]:
    arr = as_array(arr)
    if arr.ndim < 2:
        raise ArgumentError("input array must be at least 2-d")
    for size in arr.shape[1:]:
        require(size == arr.shape[0], "All dimensions of input must be of equal length")
    return diag_indices(arr.shape[0], arr.ndim)


def diagonal_indices(rows: Size, columns: Size, offset: Any) -> tuple[Tensor, Tensor]:
    offset = as_size(offset)
    top, left = larger(-offset, 0), larger(offset, 0)
    steps = basic.iota(larger(as_size(apply("minimum", rows - top, columns - left)), 0))
    return (steps if at_most(top, 0) else steps + top), (steps if at_most(left, 0) else steps + left)


@implements(np.diagonal, method="diagonal", aliasing="view")
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    a = xp.moveaxis(a, (axis1, axis2), (-2, -1))
    return apply("gather", a, *diagonal_indices(a.shape[-2], a.shape[-1], offset), axis=a.ndim - 2)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Tensor:
    v, k = flat(as_array(v)), as_size(k)
    size = v.shape[0] + larger(k, -k)
    rows, columns = (part(index, 0, 0, v.shape[0]) for index in diagonal_indices(size, size, k))
    return apply("scatter", basic.full((size, size), 0, v.dtype), v, rows, columns, axis=0, mode="set")


@implements(np.diag, aliasing="maybe_view")
def diag(v: Any, k: Any = 0) -> Tensor:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ArgumentError("diag takes a vector or a matrix")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def _open_grid(vectors: list[Tensor]) -> list[Tensor]:
    axes = range(len(vectors))
    return [basic.expand_dims(vector, (a for a in axes if a != axis)) for axis, vector in enumerate(vectors)]


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    one_of("indexing", indexing, "xy", "ij")
    one_of("copy", copy, True)
    grids = _open_grid([flat(as_array(x)) for x in xi])
    if indexing == "xy" and len(grids) > 1:
        grids = [basic.move_axis(grid, 0, 1) for grid in grids]
    return tuple(grids if sparse else xp.broadcast_arrays(*grids))


@implements(np.ix_, aliasing="maybe_view")
def ix(*args: Any) -> tuple[Tensor, ...]:
    vectors = [array(arg, I64) if isinstance(arg, list | tuple) and not arg else as_array(arg) for arg in args]
    if any(vector.ndim != 1 for vector in vectors):
        raise ArgumentError("a cross index must be 1 dimensional")
    return tuple(_open_grid([apply("nonzero", v) if v.dtype.kind == "b" else v for v in vectors]))


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    dtype = (int if sparse else float) if dtype is None else dtype
    grids = meshgrid(*(cast(basic.iota(size), dtype) for size in as_shape(dimensions)), sparse=sparse, indexing="ij")
    return grids if sparse else xp.stack(grids)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    x = with_rank(x, "vander", 1, 1)
    exponents = basic.iota(x.shape[0] if N is None else N)
    powers = cast(x, np.promote_types(x.dtype, I64))[:, None] ** exponents
    return powers if increasing else basic.flip(powers, [1])


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: Any) -> Any:
    def stand_in(item: Any) -> Any:
        return item if not isinstance(item, Tensor) else item.dtype.type().item() if item.weak else item.dtype

    return np.result_type(*map(stand_in, arrays_and_dtypes))


implements(np.iscomplexobj)(lambda x: as_array(x).dtype.kind == "c")
implements(np.isrealobj)(lambda x: as_array(x).dtype.kind != "c")


def _grid_axis(cut: Any) -> Tensor:
    if not isinstance(cut, slice):
        raise ArgumentTypeError("a grid is indexed by slices")
    start, step = 0 if cut.start is None else cut.start, 1 if cut.step is None else cut.step
    result: Tensor = (
        linspace(start, cut.stop, int(abs(step))) if isinstance(step, complex) else arange(start, cut.stop, step)
    )
    return result


def _grid(index: Any, sparse: bool) -> Any:
    if not isinstance(index, tuple):
        return _grid_axis(index)
    grids = meshgrid(*in_common_dtype(*map(_grid_axis, index)), sparse=sparse, indexing="ij")
    return grids if sparse else xp.stack(grids)


def _joined(index: Any, as_columns: bool) -> Tensor:
    given = index if isinstance(index, tuple) else (index,)
    if any(isinstance(item, str) for item in given):
        raise UnsupportedError("np.r_ and np.c_ are supported without directives")
    items = [_grid_axis(item) if isinstance(item, slice) else as_tensor(item) for item in given]
    parts = [xp.atleast_1d(convert(item, result_type(*items))) for item in items]
    return xp.concatenate([x if x.ndim > 1 else x[:, None] for x in parts], -1) if as_columns else xp.concatenate(parts)


# These are subscripted, not called, so each is keyed by its name and takes the index.
implements("numpy.mgrid")(functools.partial(_grid, sparse=False))
implements("numpy.ogrid")(functools.partial(_grid, sparse=True))
implements("numpy.r_")(functools.partial(_joined, as_columns=False))
implements("numpy.c_")(functools.partial(_joined, as_columns=True))

"""Order statistics, histograms and covariance."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir.types import F32, F64, I64
from pirx.ops import basic
from pirx.ops.arithmetic import result_type
from pirx.ops.basic import as_size, cast, require, select
from pirx.ops.composites.arguments import (
    as_array,
    as_float,
    axes_of,
    flat,
    is_sequence,
    one_of,
    part,
    pick,
    product,
    smaller,
    xp,
)
from pirx.ops.control import branch, counted_loop
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, apply, as_tensor

_BLOCK = 2048  # of a histogram's elements, so that what is worked out for them stays in the cache


def _ordered(a: Tensor, axes: list[int]) -> tuple[Tensor, Size]:
    """The elements over `axes`, sorted along a new first axis, and how many they are."""
    moved = xp.moveaxis(a, axes, range(len(axes)))
    count = product(moved.shape[: len(axes)])
    return apply("sort", basic.reshape(moved, (count, *moved.shape[len(axes) :])), axis=0), count


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    a = as_float(as_array(a))
    axes = axes_of(axis, a.ndim)
    ordered, count = _ordered(a, axes)
    ordered = basic.pad(ordered, {0: (0, 1)}, np.nan)  # the median of nothing
    low, high, last = (pick(ordered, at, 0) for at in ((count - 1) // 2, count // 2, count - 1))
    middle = cast((cast(low, np.promote_types(a.dtype, F32)) + high) / 2, a.dtype)
    result = select(xp.isnan(last), last, select(count % 2 == 1, low, middle))
    return basic.expand_dims(result, axes) if keepdims else result


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    a = as_float(as_array(a))
    axes = axes_of(axis, a.ndim)
    ordered = basic.pad(_ordered(a, axes)[0], {0: (0, 1)}, np.nan)
    count = xp.count_nonzero(~xp.isnan(ordered), 0, keepdims=True)
    middles = xp.take_along_axis(ordered, xp.concatenate([(count - 1) // 2, count // 2]), 0)
    return basic.expand_dims(median(middles, 0), axes if keepdims else ())


def _quantile(
    skips_nan: bool, a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    one_of("method", method, "linear", "lower", "higher", "nearest", "midpoint")
    a, share = as_array(a), as_tensor(q)
    if share.dtype.kind != "f" and a.dtype.kind != "f":
        raise UnsupportedError("the quantiles of an integer array should be given as floats")
    dtype = result_type(a, share) if share.dtype.kind == "f" or method != "linear" else a.dtype
    require((share >= 0) & (share <= 1), "Quantiles must be in the range [0, 1]")
    axes = axes_of(axis, a.ndim)
    ordered, count = _ordered(a, axes)
    if skips_nan and a.dtype.kind != "f":
        require(a.size > 0, "NumPy gives the quantiles of no integers another dtype", error="NotImplementedError")
    skips_nan = skips_nan and a.dtype.kind == "f"
    if skips_nan:
        ordered = basic.pad(ordered, {0: (0, 1)}, np.nan)  # the quantile of nothing
        count = xp.count_nonzero(~xp.isnan(ordered), 0)
        is_regular = (as_array(a.size > 0) | (share.ndim == 0)) & (xp.all(flat(count)[:1] > 0) | (dtype == a.dtype))
        require(
            is_regular, "NumPy gives the quantiles of no numbers another shape or dtype", error="NotImplementedError"
        )
        count = xp.maximum(count, 1)
    # The place is rounded to the dtype of the shares, which decides on which side of an element it falls.
    place = basic.expand_dims(as_float(basic.strong(share)), range(share.ndim, share.ndim + ordered.ndim - 1))
    place = place * cast(count - 1, place.dtype)

    def at(rounded: Tensor) -> Tensor:
        rest = (basic.positions(ordered, other)[0] for other in range(1, ordered.ndim))
        return ordered[(cast(rounded, I64), *rest)]

    if method == "linear" and share.dtype.kind != "f":
        result = at(place)
    elif method in ("linear", "midpoint"):
        place = place if method == "linear" else 0.5 * (xp.floor(place) + xp.ceil(place))
        below, last = cast(xp.floor(place), I64), count - 1
        low, high = at(xp.minimum(below, last)), at(xp.minimum(below + 1, last))
        weight = place % 1 if method == "linear" else select(place % 1 == 0, 0.0, cast(0.5, place.dtype))
        near, far = (cast(part, dtype) if share.weak else part for part in (weight, 1 - weight))
        result = cast(select(weight < 0.5, low + (high - low) * near, high - (high - low) * far), dtype)
    else:
        result = at({"lower": xp.floor, "higher": xp.ceil, "nearest": xp.rint}[method](place))
    if a.dtype.kind == "f" and not skips_nan:
        result = select(xp.isnan(pick(ordered, -1, 0)), np.nan, result)
    return basic.expand_dims(result, (share.ndim + axis for axis in axes)) if keepdims else result


def _percentile(skips_nan: bool, a: Any, q: Any, axis: Any = None, **options: Any) -> Tensor:
    return _quantile(skips_nan, a, as_tensor(q) / 100, axis, **options)


implements(np.quantile)(functools.partial(_quantile, False))
implements(np.nanquantile)(functools.partial(_quantile, True))
implements(np.percentile)(functools.partial(_percentile, False))
implements(np.nanpercentile)(functools.partial(_percentile, True))


def _aligned_weights(weights: Tensor, a: Tensor, axes: list[int]) -> Tensor:
    """Weights have the shape of `a`, or failing that, its sizes along `axes` in their order."""

    def along_axes() -> list[Tensor]:
        ordered = basic.ensure_shape(weights, [a.shape[axis] for axis in axes])
        ordered = basic.transpose(ordered, sorted(range(len(axes)), key=axes.__getitem__))
        return [basic.expand_dims(ordered, (other for other in range(a.ndim) if other not in axes))]

    if weights.ndim not in (a.ndim, len(axes)):
        raise ArgumentError("`weights` should have the shape of the array, or its sizes along `axis`")
    if weights.ndim < a.ndim:
        return along_axes()[0]
    if len(axes) == a.ndim and axes != sorted(axes):
        is_whole = xp.all([own == size for own, size in zip(weights.shape, a.shape, strict=True)])
        weights = branch(is_whole, lambda: [weights], along_axes)[0]
    return basic.ensure_shape(weights, a.shape)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    if weights is None:
        return xp.mean(a, axis, keepdims=keepdims)
    a, weights = as_array(a), as_array(weights)
    dtype = np.result_type(as_float(a).dtype, weights.dtype)
    weights = _aligned_weights(weights, a, axes_of(axis, a.ndim))
    scale = xp.sum(weights, axis, dtype, keepdims=keepdims)
    require(scale != 0, "Weights sum to zero, can't be normalized", error="ZeroDivisionError")
    return xp.sum(cast(a, dtype) * weights, axis, keepdims=keepdims) / scale


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Tensor:
    def variables(item: Any) -> Tensor:
        x = cast(as_array(item), F64)
        if x.ndim > 2:
            raise ArgumentError("cov takes arrays of at most 2 dimensions")
        return xp.transpose(x) if x.ndim == 2 and not rowvar else xp.atleast_2d(x)

    if y is not None and not rowvar and as_array(y).ndim == 2:
        rows, columns = as_array(y).shape
        require((rows != 1) | (columns == 1), "NumPy does not transpose a `y` of one row", error="NotImplementedError")
    if ddof is not None:
        require(ddof % 1 == 0, "ddof must be integer")
    x = xp.concatenate([variables(item) for item in (m, y) if item is not None])
    centred = x - xp.mean(x, 1, keepdims=True)
    freedom = xp.maximum(x.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    result = centred @ xp.transpose(centred) * (1 / freedom)
    if x.dims[0] == 1:
        return basic.reshape(result, ())
    require(x.shape[0] > 1, "the covariance of {} variables has another rank", x.shape[0], error="NotImplementedError")
    return result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Tensor:
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    deviation = xp.sqrt(xp.diagonal(c))
    return xp.clip(c / deviation[:, None] / deviation, -1, 1)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Tensor:
    if isinstance(bins, str):
        raise UnsupportedError(f"`bins={bins!r}` is not supported: give their number or their edges")
    if is_sequence(bins):
        edges = as_array(bins)
        require(edges[:-1] <= edges[1:], "`bins` must increase monotonically")
        return edges
    a, count = flat(as_array(a)), as_size(bins)
    require(count >= 1, "`bins` must be positive")
    if range is None:
        values = as_float(a)
        ends = basic.cast([0, 1], values.dtype)
        range = branch(a.size > 0, lambda: [xp.min(values), xp.max(values)], lambda: [ends[0], ends[1]])
    low, high = map(as_tensor, range)
    require(xp.isfinite(low) & xp.isfinite(high) & (low <= high), "the range [{}, {}] is not valid", low, high)
    dtype, margin = result_type(low, high, as_float(a)), select(low == high, 0.5, 0.0)
    edges = xp.linspace(low - margin, high + margin, count + 1, dtype=dtype)
    require(edges[:-1] < edges[1:], "too many bins for the range of the data: {} cannot be told apart", count)
    return edges


def _even_slots(a: Tensor, edges: Tensor, range: Any) -> Tensor:
    """Each element's bin, counted from 1, or 0 outside the edges. As in NumPy, a guess is corrected by one at most."""
    x, first, last, count = cast(a, edges.dtype), edges[0], edges[-1], basic.as_size(edges.size - 1)
    is_inside = (x >= first) & (x <= last)
    if range is not None and a.dtype.kind in "iu" and a.dtype.itemsize == 8:  # as floats, they may round into the range
        for end, is_within in zip(map(as_tensor, range), (xp.greater_equal, xp.less_equal), strict=True):
            is_inside = is_inside & is_within(a, end) if end.dtype.kind in "iu" else is_inside
    share = select(is_inside, (cast(x, F64) - cast(first, F64)) / (cast(last, F64) - cast(first, F64)), 0)
    guess = xp.maximum(xp.minimum(cast(share * count, I64), count - 1), 0)
    is_past = (x >= pick(edges[1:], guess, 0)) & (guess < count - 1)
    found = guess + 1 - cast(x < pick(edges, guess, 0), I64) + cast(is_past, I64)
    return xp.maximum(xp.minimum(select(is_inside, found, 0), count), 0)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    a, edges = as_array(a), histogram_bin_edges(a, bins, range)
    added = cast(1, I64) if weights is None else flat(basic.ensure_shape(as_array(weights), a.shape))
    values, wide = flat(a), cast(added, F64) if added.dtype.kind == "f" else added

    def add_block(number: Tensor, totals: Tensor) -> list[Tensor]:
        """The first and the last slot take what lies outside the edges."""
        start = as_size(number * _BLOCK)
        count = smaller(values.size - start, _BLOCK)
        x, amounts = part(values, 0, start, count), part(wide, 0, start, count) if wide.ndim else wide
        if is_sequence(bins):
            slots = xp.searchsorted(edges, x, "right") - (x == edges[-1])
        else:
            slots = _even_slots(x, edges, range)
        return [apply("scatter", totals, amounts, slots, axis=0, mode="add")]

    blocks = (values.size + _BLOCK - 1) // _BLOCK
    totals = cast(counted_loop(blocks, [basic.full([edges.size + 1], 0, wide.dtype)], add_block)[0][1:-1], added.dtype)
    return totals / cast(xp.diff(edges), F64) / xp.sum(totals) if density else totals, edges

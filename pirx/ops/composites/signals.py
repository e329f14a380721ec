"""Differences, convolution and interpolation along one axis."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir.types import BOOL, F64
from pirx.ops import basic
from pirx.ops.arithmetic import result_type
from pirx.ops.basic import cast, require, select
from pirx.ops.composites.arguments import (
    as_array,
    as_float,
    axes_of,
    axis_of,
    flat,
    in_common_dtype,
    larger,
    one_of,
    part,
    pick,
    resized,
    smaller,
    static_int,
    xp,
)
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, as_tensor


def _neighbours(x: Tensor, axis: int, distance: int = 1) -> tuple[Tensor, Tensor]:
    """Each element that has one `distance` after it, and that one."""
    count = larger(x.shape[axis] - distance, 0)
    return part(x, axis, 0, count), part(x, axis, distance, count)


@implements(np.diff, aliasing="maybe_view")
def diff(a: Any, n: Any = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    y, order = as_array(a), static_int(n, "the order of a difference")
    if order < 0:
        raise ArgumentError(f"order must be non-negative but got {order}")
    axis = axis_of(axis, y.ndim)
    parts = (as_array(item) for item in (prepend, y, append) if item is not None)
    if order:
        y = xp.concatenate([x if x.ndim else basic.broadcast_to(x, resized(y.shape, axis, 1)) for x in parts], axis)
    for _ in range(order):
        earlier, later = _neighbours(y, axis)
        y = later != earlier if y.dtype == BOOL else later - earlier
    return y


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    earlier, later = _neighbours(flat(as_array(ary)), 0)
    steps = later - earlier
    parts = [as_array(item) for item in (to_begin, steps, to_end) if item is not None]
    return xp.concatenate(parts, None, dtype=steps.dtype)


_UNWRAPS_IN_FLOATS = np.lib.NumpyVersion(np.__version__) >= "2.6.0"
"""Before, the steps between integers could wrap around."""


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Tensor:
    p = as_array(p)
    if result_type(p, period).kind != "f":
        raise UnsupportedError("np.unwrap is supported for floats, or with a `period` that is one")
    if _UNWRAPS_IN_FLOATS:
        p = cast(p, result_type(p, period))
    axis, steps, half = axis_of(axis, p.ndim), diff(p, axis=axis), period / 2
    wrapped = (steps + half) % period - half
    wrapped = select((wrapped == -half) & (steps > 0), cast(half, wrapped.dtype), wrapped)
    jumps = select(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    return xp.add(p, basic.pad(xp.cumsum(jumps, axis), {axis: (smaller(p.shape[axis], 1), 0)}))


def _shifted(sign: int, x: Any, axes: Any = None) -> Tensor:
    x = as_array(x)
    listed = axes_of(axes, x.ndim)
    return xp.roll(x, [sign * (x.shape[axis] // 2) for axis in listed], listed)


def _frequencies(is_real: bool, n: Any, d: Any = 1.0) -> Tensor:
    n = basic.as_size(n)
    require(n != 0, "division by zero", error="ZeroDivisionError")
    steps = basic.iota(n // 2 + 1 if is_real else n)
    return xp.multiply(steps if is_real else select(steps > (n - 1) // 2, steps - n, steps), 1.0 / (n * d))


implements(np.fft.fftshift)(functools.partial(_shifted, 1))
implements(np.fft.ifftshift)(functools.partial(_shifted, -1))
implements(np.fft.fftfreq)(functools.partial(_frequencies, False))
implements(np.fft.rfftfreq)(functools.partial(_frequencies, True))


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    one_of("edge_order", edge_order, 1)
    if as_array(f).dtype == BOOL:
        raise ArgumentTypeError("bools have no gradient, as they cannot be subtracted")
    f = as_float(as_array(f))
    axes, spacings = axes_of(axis, f.ndim), [as_tensor(spacing) for spacing in varargs or (1.0,)]
    if any(spacing.ndim for spacing in spacings) or len(spacings) not in (1, len(axes)):
        raise UnsupportedError("gradient is supported with one uniform spacing, or one for each axis")
    results = []
    for position, spacing in zip(axes, spacings * len(axes), strict=False):
        size = f.shape[position]
        require(size >= 2, "a numerical gradient needs at least 2 elements, not {}", size)
        pieces = [  # a difference to one side at each end, and to both between them
            (part(f, position, start + width, count) - part(f, position, start, count))
            / (cast(width, f.dtype) * spacing)
            for start, count, width in ((0, 1, 1), (0, size - 2, 2), (size - 2, 1, 1))
        ]
        results.append(basic.ensure_shape(cast(xp.concatenate(pieces, position), f.dtype), f.shape))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y = as_array(y)
    position = axis_of(axis, y.ndim)
    if x is not None:
        x = as_array(x)
        dx = diff(x, axis=axis) if x.ndim != 1 else basic.expand_dims(diff(x), range(1, y.ndim - position))
    earlier, later = _neighbours(y, position)
    return xp.sum(dx * (later + earlier) / 2.0, axis)


def _convolved(a: Any, v: Any, mode: str, is_correlation: bool) -> Tensor:
    one_of("mode", mode, "full", "same", "valid")
    a, v = (x if is_correlation else xp.atleast_1d(x) for x in in_common_dtype(a, v))
    if a.ndim != 1 or v.ndim != 1:
        raise ArgumentError("both arrays should have 1 dimension")
    short, long = smaller(a.size, v.size), larger(a.size, v.size)
    require(short > 0, "neither array may be empty")
    start: Size = {"full": 0, "valid": short - 1, "same": (short - 1) // 2}[mode]
    if mode == "same" and is_correlation:  # NumPy swaps the arrays if the second is longer, and reverses the result
        start = select(v.size > a.size, short // 2, start)
    count = long + short - 1 if mode == "full" else long if mode == "same" else long - short + 1
    margin, places = larger(v.size - 1, 0), basic.iota(count)[:, None] + basic.iota(v.size)

    def windows(x: Tensor) -> Tensor:
        """Evenly spaced, so that C reads them in place."""
        return pick(part(basic.pad(x, {0: (margin, margin)}), 0, start, count + margin), places, 0)

    # The zeros around `a` would turn an infinite tap into NaN.
    is_inside = windows(basic.full(a.shape, True, bool))
    return xp.sum(windows(a) * (v if is_correlation else v[::-1]), 1, a.dtype, where=is_inside)


implements(np.convolve)(lambda a, v, mode="full": _convolved(a, v, mode, False))
implements(np.correlate)(lambda a, v, mode="valid": _convolved(a, v, mode, True))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tensor:
    points, knots, values = (cast(as_array(item), F64) for item in (x, xp, fp))
    return _interpolated(points, knots, values, left, right)


def _interpolated(x: Tensor, knots: Tensor, values: Tensor, left: Any, right: Any) -> Tensor:
    values = basic.ensure_shape(values, [knots.size])
    require(knots.size > 0, "array of sample points is empty")
    before = xp.maximum(xp.searchsorted(knots, x, "right") - 1, 0)
    after = xp.minimum(before + 1, knots.size - 1)
    x0, x1, y0, y1 = knots[before], knots[after], values[before], values[after]
    slope = (y1 - y0) / select(before == after, 1, x1 - x0)
    result = slope * (x - x0) + y0
    result = select((x == x0) & xp.isnan(result), y0, result)
    # Beside an infinite value, NumPy tries the other end of the segment too.
    result = select(xp.isnan(result), slope * (x - x1) + y1, result)
    result = select(xp.isnan(result) & (y0 == y1) & (~xp.isnan(x) | (knots.size == 1)), y0, result)
    result = select(x < knots[0], values[0] if left is None else cast(left, F64), result)
    return select(x > knots[-1], values[-1] if right is None else cast(right, F64), result)


def _register_window(function: Any, *coefficients: float) -> None:
    @implements(function)
    def window(M: Any) -> Tensor:
        angles = xp.arange(1 - basic.as_size(M), M, 2) * np.pi / larger(basic.as_size(M) - 1, 1)
        return xp.asarray(sum(weight * xp.cos(order * angles) for order, weight in enumerate(coefficients)))


implements(np.bartlett)(lambda M: 1 - abs(xp.arange(1 - basic.as_size(M), M, 2)) / larger(basic.as_size(M) - 1, 1))
_register_window(np.hanning, 0.5, 0.5)
_register_window(np.hamming, 0.54, 0.46)
_register_window(np.blackman, 0.42, 0.5, 0.08)

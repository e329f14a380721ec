"""The elementwise functions that have no primitive of their own."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir.types import BOOL, F64
from pirx.ops import basic
from pirx.ops.arithmetic import convert, promote, result_type
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import as_array, as_list, static_int, xp
from pirx.ops.control import counted_loop, loop
from pirx.ops.dispatch import implements, on_complex
from pirx.ops.tensor import Tensor, apply, as_tensor


def _ufunc(*ufuncs: np.ufunc) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a formula, which gets its operands in the dtypes of the ufunc's loop."""

    def decorate(formula: Callable[..., Any]) -> Callable[..., Any]:
        def call(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> Any:
            if len(operands) != ufunc.nin:
                raise ArgumentTypeError(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(operands)}")
            tensors = promote(ufunc, *operands, dtype=dtype)
            return (on_complex(ufunc.__name__) if tensors[0].dtype.kind == "c" else formula)(*tensors)

        for ufunc in ufuncs:
            implements(ufunc)(functools.partial(call, ufunc))
        return formula

    return decorate


_ufunc(np.square)(lambda x: x * x)
_ufunc(np.fabs)(abs)
_ufunc(np.conjugate)(lambda x: x)
_ufunc(np.float_power)(lambda x, y: xp.power(x, y))
_ufunc(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
_ufunc(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
_ufunc(np.divmod)(lambda x, y: (x // y, x % y))
_ufunc(np.fmax)(lambda x, y: select(xp.isnan(y) | (x >= y), x, y))
_ufunc(np.fmin)(lambda x, y: select(xp.isnan(y) | (x <= y), x, y))
_ufunc(np.heaviside)(lambda x, y: select(x == 0, y, select(xp.isnan(x), x, cast(x > 0, x.dtype))))
_ufunc(np.modf)(lambda x: (xp.copysign(select(xp.isinf(x), 0, x - xp.trunc(x)), x), xp.trunc(x)))


@_ufunc(np.isfinite)
def _isfinite(x: Tensor) -> Tensor:
    return abs(x) < np.inf if x.dtype.kind == "f" else basic.full(x.shape, True, BOOL)


@_ufunc(np.reciprocal)
def _reciprocal(x: Tensor) -> Tensor:
    return 1 / x if x.dtype.kind == "f" else cast(1 / cast(x, F64), x.dtype)


def _log_of_sum(excess: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """`select` takes one smooth formula at a tie, where `maximum` and `abs` would each have a kink."""
    high, low = select(x > y, x, y), select(x > y, y, x)
    return high + excess(select((x == y) & xp.isinf(x), 0, low - high))  # equal infinities have no difference


_ufunc(np.logaddexp)(functools.partial(_log_of_sum, lambda gap: xp.log1p(xp.exp(gap))))
_ufunc(np.logaddexp2)(functools.partial(_log_of_sum, lambda gap: xp.log1p(xp.exp2(gap)) / math.log(2)))


@_ufunc(np.gcd)
def _gcd(x: Tensor, y: Tensor) -> Tensor:
    def step(a: Tensor, b: Tensor) -> list[Tensor]:
        rest = xp.fmod(a, b)
        return [xp.any(rest), select(b == 0, a, b), rest]

    pair = list(xp.broadcast_arrays(x, y))
    return xp.absolute(loop(xp.any(pair[1]), pair, step)[0])


_ufunc(np.lcm)(lambda x, y: abs(x) // _gcd(x, y) * abs(y))


@_ufunc(np.ldexp)
def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    wide, power = cast(x, F64), xp.clip(cast(exponent, F64), -3000, 3000)
    third = xp.trunc(power / 3)  # 2 ** power may not be a float, though the result is
    return cast(wide * xp.exp2(third) * xp.exp2(third) * xp.exp2(power - 2 * third), x.dtype)


@_ufunc(np.bitwise_count)
def _bitwise_count(x: Tensor) -> Tensor:
    bits = cast(cast(abs(x), f"u{x.dtype.itemsize}"), "uint64")
    bits = bits - ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return cast((((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56, "uint8")


@implements(np.clip, method="clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    a = as_array(a)
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ArgumentError("give either `a_min` and `a_max`, or `min` and `max`")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a Python int beyond the dtype's range is no bound
        limits = np.iinfo(a.dtype)
        low = _within(low, lambda bound: select(bound < limits.min, limits.min, bound))
        high = _within(high, lambda bound: select(bound > limits.max, limits.max, bound))
    result = cast(a, result_type(a, *(bound for bound in (low, high) if bound is not None)))
    # Between two numbers, NumPy keeps the sign of a zero. `maximum` gives the second of two zeros, but in float16.
    keeps_zero = result.dtype.itemsize > 2 and all(b is not None and not as_tensor(b).ndim for b in (low, high))
    for limit, bound in ((xp.maximum, low), (xp.minimum, high)):
        if bound is not None:
            result = limit(*(result, convert(bound, result.dtype))[:: -1 if keeps_zero else 1])
    return result


def _within(bound: Any, limited: Callable[[Tensor], Tensor]) -> Any:
    if bound is None or not (bound := as_tensor(bound)).weak or bound.dtype.kind != "i":
        return bound
    return (
        Tensor(cast(limited(bound), bound.dtype).content, weak=True) if limited(bound).dtype == bound.dtype else bound
    )


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0) -> Tensor:
    x, places = as_array(a), static_int(decimals, "`decimals`")
    if x.dtype.kind == "c":
        return basic.from_parts(round_(x.real, places), round_(x.imag, places))
    if x.dtype.kind in "iu" and places >= 0:
        return x
    if places == 0:
        return xp.rint(x)
    if x.dtype == BOOL:
        raise ArgumentTypeError("bools cannot be rounded to a number of decimals")
    scale = 10.0 ** abs(places)
    return cast(xp.rint(x * scale) / scale if places > 0 else xp.rint(x / scale) * scale, x.dtype)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    given = as_array(x)
    if given.dtype.kind != "f":
        return given
    largest = np.finfo(given.dtype).max
    result = select(given == np.inf, cast(largest if posinf is None else posinf, given.dtype), given)
    result = select(given == -np.inf, cast(-largest if neginf is None else neginf, given.dtype), result)
    return select(xp.isnan(given), cast(nan, given.dtype), result)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    b = b * 1.0 if b.weak else cast(b, result_type(b, 1.0))
    close = xp.logical_and(abs(a - b) <= atol + rtol * abs(b), xp.isfinite(b)) | xp.equal(a, b)
    return close | (xp.isnan(a) & xp.isnan(b)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    return Tensor(xp.all(isclose(a, b, rtol, atol, equal_nan)).content, weak=True)


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Tensor:
    a, b = as_array(a1), as_array(a2)
    if a.ndim != b.ndim:
        return as_tensor(False)
    pairs = list(zip(a.shape, b.shape, strict=True))
    shared = {axis: (0, basic.as_size(apply("minimum", *pair)), 1) for axis, pair in enumerate(pairs)}
    a, b = basic.take_window(a, shared), basic.take_window(b, shared)
    same = xp.all((a == b) | (xp.isnan(a) & xp.isnan(b)) if equal_nan else a == b)
    for left, right in pairs:
        same = same & (left == right)
    return Tensor(same.content, weak=True)


@implements(np.sinc)
def sinc(x: Any) -> Tensor:
    angle = as_array(x) * math.pi
    square = angle * angle  # near zero, the slope of the quotient is lost to cancellation
    return select(square < 1e-3, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), xp.sin(angle) / angle)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Tensor:
    p, x = as_array(p), as_array(x)
    if not isinstance(p.shape[0], int):
        start = basic.full(x.shape, 0, result_type(p, x))
        has_its_dtype = as_tensor(p.shape[0] > 0) | (start.dtype == x.dtype)
        basic.require(has_its_dtype, "NumPy gives a polynomial of no terms another dtype", error="NotImplementedError")
        result: Tensor = counted_loop(p.shape[0], [start], lambda at, total: [total * x + p[at]])[0]
        return result
    total = basic.zeros_like(x)
    for coefficient in as_list(as_array(p), "the polynomial's degree"):
        total = total * x + coefficient
    return total


implements(np.fix)(lambda x: xp.trunc(x))
implements(np.isposinf)(lambda x: xp.equal(x, np.inf))
implements(np.isneginf)(lambda x: xp.equal(x, -np.inf))


def sigmoid(x: Tensor) -> Tensor:
    """Never past 0 or 1, and with a gradient that stays finite where `exp(-x)` would overflow."""
    limit = math.floor(math.log(np.finfo(x.dtype).max))
    return select(x < -limit, 0, 1 / (1 + xp.exp(-xp.maximum(x, -limit))))

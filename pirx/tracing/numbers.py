"""Python's own functions of numbers, built in and from `math`, on traced ones. Their results are Python numbers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.ir import dims
from pirx.ir.types import F64, I64
from pirx.ops import basic
from pirx.ops.composites import special
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor, apply
from pirx.tracing import arrays
from pirx.tracing.lifting import is_numeric, lift, present
from pirx.tracing.refusals import refusal
from pirx.tracing.traced import Traced, number

_SPLITTER = 2.0**27 + 1
_MAX_DIGITS = 15
_EXACT = 2.0**53
"""A float holds every int up to this."""
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def _scalar(item: Any) -> Tensor:
    if not is_numeric(present(item)):
        raise ArgumentTypeError(f"expected a number, not a {type(item).__name__}")
    return basic.reshape(lift(item).held(), ())


def _weak(tensor: Tensor) -> Any:
    return number(Tensor(tensor.content, weak=True))


def to_float(item: Any) -> Any:
    return _weak(basic.cast(_scalar(item), F64))


def to_int(item: Any, rounding: str = "trunc") -> Any:
    tensor = _scalar(item)
    if tensor.dtype.kind == "f":
        tensor = apply(rounding, basic.cast(tensor, F64))
        basic.require(tensor == tensor, "cannot convert float NaN to integer")
    if tensor.dtype in (F64, np.uint64):
        fits = (tensor >= -(2**63)) & (tensor < 2**63)
        basic.require(fits, "cannot convert {} to an integer of 64 bits", tensor, error="OverflowError")
    return _weak(basic.cast(tensor, I64))


def as_python_number(item: Any) -> Any:
    """`item.item()`."""
    kind = lift(item).dtype.kind
    return to_float(item) if kind == "f" else _weak(_scalar(item)) if kind == "b" else to_int(item)


def to_index(item: Any) -> Any:
    return number(basic.as_size(lift(item).read()))


def _is_python_number(item: Any) -> bool:
    return item.is_weak if isinstance(item, Traced) else type(item) in (int, float)


def _is_small(tensor: Tensor) -> bool:
    if tensor.array is not None:
        return not _EXACT <= abs(tensor.array.item()) < math.inf
    return tensor.known is not None and dims.symbol_name(tensor.known) is not None  # the size of an array


def compare_exactly(function: Any, *operands: Any) -> Any:
    """Python compares an int with a float without rounding it. None if this is no such case, or it cannot show."""
    if function not in _COMPARISONS or not all(map(_is_python_number, operands)):
        return None
    if any(type(item) is int and not -(2**63) <= item < 2**63 for item in operands):
        return None
    a, b = (lift(item).held() for item in operands)
    if {a.dtype, b.dtype} != {I64, F64} or _is_small(a) or _is_small(b):
        return None
    left, right, real = basic.cast(a, F64), basic.cast(b, F64), basic.strong(a if a.dtype == F64 else b)
    is_beyond = real >= 2.0**63
    whole = basic.cast(basic.select((left == right) & ~is_beyond, real, 0.0), I64)
    ints = (whole, basic.strong(b)) if a.dtype == F64 else (basic.strong(a), whole)
    if_tied = basic.select(is_beyond, function(1, 0) if a.dtype == F64 else function(0, 1), function(*ints))
    return _weak(basic.select(left == right, if_tied, function(left, right)))


def require_unrounded(result: Traced, operands: Sequence[Any]) -> None:
    """`result` is held as a float, but is an int on some paths, where Python would not round it."""
    if result.dtype != F64:
        return
    is_safe = abs(basic.strong(result.held())) < _EXACT
    for operand in operands:
        x = basic.cast(_scalar(operand), F64)
        is_safe = is_safe | ~(abs(x) < _EXACT) | (x != apply("floor", x))
    message = "this number is an int on some paths and a float on others, and has passed 2**53; give it one type"
    basic.require(is_safe, message, error="OverflowError")


def _halves(x: Any) -> tuple[Any, Any]:
    high = x * _SPLITTER - (x * _SPLITTER - x)
    return high, x - high


def rounded(item: Any, ndigits: Any = None) -> Any:
    traced = lift(item)
    if ndigits is None:
        return to_int(item, "rint")
    if not traced.is_weak:
        return arrays.call_numpy(np.round, (item, ndigits), {})
    if isinstance(ndigits, int) and -18 <= ndigits < 0 and traced.dtype == I64:
        unit = 10**-ndigits
        units, rest = divmod(traced, unit)
        return (units + (2 * rest + units % 2 > unit)) * unit
    if not isinstance(ndigits, int) or not 0 <= ndigits <= _MAX_DIGITS:
        raise refusal(f"`round` of a traced Python number takes a fixed number of digits, from 0 to {_MAX_DIGITS}")
    if traced.dtype.kind != "f":
        return to_int(item)
    # Python rounds the exact product, so an apparent tie is decided by what the multiplication lost.
    x, scale = basic.strong(traced.held()), 10.0**ndigits
    scaled, (x_high, x_low), (s_high, s_low) = x * scale, _halves(x), _halves(scale)
    lost = x_high * s_high - scaled + x_high * s_low + x_low * s_high + x_low * s_low
    is_tie = scaled - apply("floor", scaled) == 0.5
    nearest = apply("rint", basic.select(is_tie, scaled + apply("sign", lost) * 0.25, scaled))
    return _weak(basic.select(abs(scaled) < 2.0**52, nearest / scale, x))


def _is_finite(tensor: Tensor) -> Tensor:
    return abs(tensor) < math.inf


def _real_function(compute: Callable[..., Tensor], *items: Any, error: str = "ValueError") -> Any:
    """Where NumPy gives NaN or an infinity from finite operands, `math` raises."""
    operands = [basic.cast(_scalar(item), F64) for item in items]
    result = compute(*operands)
    has_nan = functools.reduce(operator.or_, (operand != operand for operand in operands))
    has_infinity = functools.reduce(operator.or_, (~_is_finite(operand) for operand in operands))
    basic.require((result == result) | has_nan, "math domain error")
    basic.require(_is_finite(result) | has_infinity, "math domain or range error", error=error)
    return _weak(result)


def _log(*items: Any) -> Any:
    logs = [_real_function(functools.partial(apply, "log"), item) for item in items]
    return functools.reduce(operator.truediv, logs)


def _power(base: Any, exponent: Any) -> Any:
    is_pole = (_scalar(base) == 0) & (_scalar(exponent) < 0) & _is_finite(basic.cast(_scalar(exponent), F64))
    basic.require(~basic.strong(is_pole), "math domain error")
    return _real_function(functools.partial(apply, "power"), base, exponent, error="OverflowError")


def _modf(item: Any) -> tuple[Any, ...]:
    return tuple(map(_weak, xp.modf(basic.cast(_scalar(item), F64))))


def _total(compute: Callable[..., Tensor], *items: Any) -> Any:
    return _weak(compute(*(basic.cast(_scalar(item), F64) for item in items)))


_PARTIAL = {
    **{name: name for name in ("sqrt", "log2", "log10", "log1p", "fmod", "sin", "cos", "tan")},
    **{"asin": "arcsin", "acos": "arccos", "acosh": "arccosh", "atanh": "arctanh"},
}
_TOTAL = {
    **{name: name for name in ("tanh", "erf", "cbrt", "copysign")},
    **{"atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh", "fabs": "absolute"},
}

OVERRIDES: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, own): functools.partial(_real_function, functools.partial(apply, name))
        for own, name in _PARTIAL.items()
    },
    **{getattr(math, own): functools.partial(_total, functools.partial(apply, name)) for own, name in _TOTAL.items()},
    **{getattr(math, name): functools.partial(to_int, rounding=name) for name in ("floor", "ceil", "trunc")},
    **{
        getattr(math, name): functools.partial(_real_function, functools.partial(apply, name), error="OverflowError")
        for name in ("exp", "exp2", "expm1", "sinh", "cosh")
    },
    math.log: _log,
    math.pow: _power,
    math.modf: _modf,
    math.erfc: functools.partial(_total, special.erfc),
    math.lgamma: functools.partial(_real_function, special.log_gamma),
    math.hypot: functools.partial(
        _total, lambda *parts: functools.reduce(functools.partial(apply, "hypot"), map(abs, parts))
    ),
    math.degrees: functools.partial(_total, lambda x: x * (180 / math.pi)),
    math.radians: functools.partial(_total, lambda x: x * (math.pi / 180)),
    math.isnan: functools.partial(_total, functools.partial(apply, "isnan")),
    math.isinf: functools.partial(_total, functools.partial(apply, "isinf")),
    math.isfinite: functools.partial(_total, _is_finite),
    int: to_int,
    float: to_float,
    round: rounded,
}

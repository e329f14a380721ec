"""Python's own functions of numbers, built in and from `math`, on traced ones. Their results are Python numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.ir.types import F64, I64
from pirx.ops import basic
from pirx.ops.tensor import Tensor, apply
from pirx.tracing import arrays
from pirx.tracing.lifting import is_numeric, lift, present
from pirx.tracing.refusals import refusal
from pirx.tracing.traced import number

_SPLITTER = 2.0**27 + 1
_MAX_DIGITS = 15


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


def _halves(x: Any) -> tuple[Any, Any]:
    high = x * _SPLITTER - (x * _SPLITTER - x)
    return high, x - high


def rounded(item: Any, ndigits: Any = None) -> Any:
    traced = lift(item)
    if ndigits is None:
        return to_int(item, "rint")
    if not traced.is_weak:
        return arrays.call_numpy(np.round, (item, ndigits), {})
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
    is_excused = functools.reduce(lambda a, b: a | b, (~_is_finite(operand) for operand in operands))
    basic.require(_is_finite(result) | is_excused, "math domain or range error", error=error)
    return _weak(result)


def _log(x: Tensor, base: Tensor | None = None) -> Tensor:
    return apply("log", x) if base is None else apply("log", x) / apply("log", base)


def _total(compute: Callable[..., Tensor], *items: Any) -> Any:
    return _weak(compute(*(basic.cast(_scalar(item), F64) for item in items)))


_PARTIAL = {
    **{name: name for name in ("sqrt", "log2", "log10", "log1p", "fmod")},
    **{"asin": "arcsin", "acos": "arccos", "acosh": "arccosh", "atanh": "arctanh", "pow": "power"},
}
_TOTAL = {
    **{name: name for name in ("sin", "cos", "tan", "tanh", "erf", "cbrt", "copysign")},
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
    math.log: functools.partial(_real_function, _log),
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

"""Python's own functions of numbers, built in and from `math`. Their results are Python numbers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.ir.types import F64, I64
from pirx.ops import basic
from pirx.ops.composites import special
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor, apply
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import model, pure
from pirx.tracing.core.trace import bind, call
from pirx.tracing.flow.folding import are_plain
from pirx.tracing.flow.methods import user_method
from pirx.tracing.models.prelude.numbers import exact_sum
from pirx.tracing.values import prelude, tables
from pirx.tracing.values.alternatives import is_among_labels, may_be_sentinel, on_each, on_each_label
from pirx.tracing.values.lifting import to_traced
from pirx.tracing.values.numbers import python_number, scalar_of, to_float, to_index, to_int

pure("math")
_SPLITTER = 2.0**27 + 1


_MAX_DIGITS = 15


def _halves(x: Any) -> tuple[Any, Any]:
    high = x * _SPLITTER - (x * _SPLITTER - x)
    return high, x - high


def rounded(item: Any, /, ndigits: Any = None) -> Any:
    traced = to_traced(item)
    if ndigits is None:
        return to_int(item, "rint")
    if not traced.is_weak:
        return call(np.round, item, ndigits)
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
    return python_number(basic.select(abs(scaled) < 2.0**52, nearest / scale, x))


def _is_finite(tensor: Tensor) -> Tensor:
    return abs(tensor) < math.inf


def _real_function(compute: Callable[..., Tensor], *items: Any, error: str = "ValueError") -> Any:
    """Where NumPy gives NaN or an infinity from finite operands, `math` raises."""
    operands = [basic.cast(scalar_of(item), F64) for item in items]
    result = compute(*operands)
    has_nan = functools.reduce(operator.or_, (operand != operand for operand in operands))
    has_infinity = functools.reduce(operator.or_, (~_is_finite(operand) for operand in operands))
    basic.require((result == result) | has_nan, "math domain error")
    basic.require(_is_finite(result) | has_infinity, "math domain or range error", error=error)
    return python_number(result)


def _log(*items: Any) -> Any:
    logs = [_real_function(functools.partial(apply, "log"), item) for item in items]
    return functools.reduce(operator.truediv, logs)


def _power(base: Any, exponent: Any) -> Any:
    is_pole = (scalar_of(base) == 0) & (scalar_of(exponent) < 0) & _is_finite(basic.cast(scalar_of(exponent), F64))
    basic.require(~basic.strong(is_pole), "math domain error")
    return _real_function(functools.partial(apply, "power"), base, exponent, error="OverflowError")


def _modf(item: Any) -> tuple[Any, ...]:
    return tuple(map(python_number, xp.modf(basic.cast(scalar_of(item), F64))))


def _total(compute: Callable[..., Tensor], *items: Any) -> Any:
    return python_number(compute(*(basic.cast(scalar_of(item), F64) for item in items)))


_PARTIAL = {
    **{name: name for name in ("sqrt", "log2", "log10", "log1p", "fmod", "sin", "cos", "tan")},
    **{"asin": "arcsin", "acos": "arccos", "acosh": "arccosh", "atanh": "arctanh"},
}


_TOTAL = {
    **{name: name for name in ("tanh", "erf", "cbrt", "copysign")},
    **{"atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh", "fabs": "absolute"},
}


def _register(native: Any, function: Callable[..., Any], *samples: str) -> None:
    """For `native` on numbers. An object answers by its own special method, or else as a float."""

    @functools.wraps(function)
    def on_any(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        if may_be_sentinel(*args) and native in (float, math.isinf, math.isfinite):
            return on_each(bind(native), *args)
        if is_among_labels(first):
            return on_each_label(lambda label: call(native, label, *args[1:]), first)
        if method := user_method(first, f"__{native.__name__}__"):
            return call(method, *args, **kwargs)
        is_real = getattr(native, "__module__", "") == "math"
        args = tuple(call(float, item) if is_real and user_method(item, "__float__") else item for item in args)
        return call(native, *args) if are_plain(args, kwargs) else function(*args, **kwargs)

    model(native, *samples, folds=True)(on_any)


def _primitive(name: str) -> Callable[..., Tensor]:
    return functools.partial(apply, name)


_SAMPLES = {"fmod": "f(a, b)", "copysign": "f(a, -b)", "atan2": "f(a, b)", "acosh": "f(b)"}
for _own, _name in _PARTIAL.items():
    _register(getattr(math, _own), functools.partial(_real_function, _primitive(_name)), _SAMPLES.get(_own, "f(a)"))
for _own, _name in (_TOTAL | {"isnan": "isnan", "isinf": "isinf"}).items():
    _register(getattr(math, _own), functools.partial(_total, _primitive(_name)), _SAMPLES.get(_own, "f(a)"))
for _name in ("floor", "ceil", "trunc"):
    _register(getattr(math, _name), functools.partial(lambda name, x, /: to_int(x, name), _name), "f(-b)")
for _name in ("exp", "exp2", "expm1", "sinh", "cosh"):
    _register(getattr(math, _name), functools.partial(_real_function, _primitive(_name), error="OverflowError"), "f(a)")
_register(math.log, _log, "f(a)", "f(b, 2)")
_register(math.pow, _power, "f(b, a)")
_register(math.modf, _modf, "f(b)")
_register(math.erfc, functools.partial(_total, special.erfc), "f(a)")
_register(math.lgamma, functools.partial(_real_function, special.log_gamma), "f(b)")
_register(
    math.hypot, functools.partial(_total, lambda *p: functools.reduce(_primitive("hypot"), map(abs, p))), "f(a, b)"
)
_register(math.degrees, functools.partial(_total, lambda x: x * (180 / math.pi)), "f(a)")
_register(math.radians, functools.partial(_total, lambda x: x * (math.pi / 180)), "f(a)")
_register(math.isfinite, functools.partial(_total, _is_finite), "f(a)")
_register(int, lambda x, /: to_int(x), "f(b)")
_register(float, lambda x, /: to_float(x), "f(k)")
_register(round, rounded, "f(b)", "f(a, ndigits=1)")
_register(operator.index, lambda x, /: to_index(x), "f(ids[0])")
model(math.prod, "f(ids, start=k)", folds=True)(
    lambda items, /, *, start=1: call(prelude.sequences.product, tables.in_any_order(items), start=start)
)
model(math.fsum, "f(x)", folds=True)(lambda items, /: call(exact_sum, tables.in_any_order(items)))

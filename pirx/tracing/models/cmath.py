"""`complex` and `cmath`. Their results are Python numbers. What has no model here is called at run time."""

from __future__ import annotations

import cmath
import functools
from typing import Any

from pirx.errors import ArgumentTypeError
from pirx.ir.types import C128, F64
from pirx.ops import basic
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor
from pirx.tracing.core.registry import model
from pirx.tracing.values.numbers import python_number, scalar_of


def _as_complex(item: Any) -> Tensor:
    return basic.cast(scalar_of(item), C128)


@model(complex, "f(a, b)", "f(k)", "f(x[0] * 1j)", "f(a * 1j, imag=b + 2j)", folds=True)
def _complex(real: Any = 0, imag: Any = None) -> Any:
    a, b = basic.parts_of(_as_complex(real))
    if imag is None:
        return python_number(basic.from_parts(a, b))
    c, d = basic.parts_of(_as_complex(imag))
    has_parts = [scalar_of(item).dtype.kind == "c" for item in (real, imag)]
    return python_number(basic.from_parts(a - d if has_parts[1] else a, c + b if has_parts[0] else c))


def _require_finite(name: str, z: Tensor) -> None:
    """`cmath` raises for some infinities and NaN where NumPy gives a value."""
    message = f"cmath.{name} is supported on finite numbers"
    basic.require(xp.isfinite(z), message, error="NotImplementedError")


def _function(name: str, error: str, z: Any, /) -> Any:
    _require_finite(name, given := _as_complex(z))
    result = getattr(xp, name)(given)
    basic.require(xp.isfinite(result), "math domain or range error", error=error)
    return python_number(result)


model(cmath.sqrt, "f(a + 1j * b)", folds=True)(functools.partial(_function, "sqrt", "ValueError"))
model(cmath.exp, "f(a + 1j * b)", folds=True)(functools.partial(_function, "exp", "OverflowError"))
for _name in ("isnan", "isinf", "isfinite"):
    model(getattr(cmath, _name), "f(a * 1j)", folds=True)(
        functools.partial(lambda name, z, /: python_number(getattr(xp, name)(_as_complex(z))), _name)
    )


@model(cmath.log, "f(a + 1j * b)", "f(-b, 2)", folds=True)
def _log(z: Any, base: Any = None, /) -> Any:
    result = _function("log", "ValueError", z)
    if base is None:
        return result
    basic.require(_as_complex(base) != 1, "math domain error")
    return result / _function("log", "ValueError", base)


@model(cmath.phase, "f(a - 1j * b)", folds=True)
def _phase(z: Any, /) -> Any:
    return python_number(xp.angle(_as_complex(z)))


@model(cmath.polar, "f(a - 1j * b)", folds=True)
def _polar(z: Any, /) -> Any:
    return abs(python_number(_as_complex(z))), _phase(z)


@model(cmath.rect, "f(a, b)", folds=True)
def _rect(r: Any, phi: Any, /) -> Any:
    if any(scalar_of(item).dtype.kind == "c" for item in (r, phi)):
        raise ArgumentTypeError("must be real number, not complex")
    size, angle = (basic.cast(scalar_of(item), F64) for item in (r, phi))
    _require_finite("rect", basic.from_parts(size, angle))
    return python_number(basic.from_parts(size * xp.cos(angle), size * xp.sin(angle)))

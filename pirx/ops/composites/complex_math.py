"""What stands in for a primitive or a ufunc on complex operands: a formula on their parts, or else a call of NumPy.

Infinities and NaN come out as NumPy's do.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.ir.attributes import Ints
from pirx.ops import basic
from pirx.ops.basic import from_parts, parts_of, select
from pirx.ops.composites.arguments import as_array, xp
from pirx.ops.dispatch import ON_COMPLEX, implements
from pirx.ops.library import call_by_name, call_library, sized
from pirx.ops.tensor import Tensor, apply, as_tensor

_MAX_MULTIPLIED_POWER = 99  # as in NumPy

Formula = Callable[..., Tensor]


def _formula(name: str) -> Callable[[Formula], Formula]:
    return lambda function: ON_COMPLEX.setdefault(name, function)


def _on_each_part(name: str, *operands: Tensor, **attrs: Any) -> Tensor:
    """For an op that is linear in its complex operands."""
    pairs = [parts_of(x) if x.dtype.kind == "c" else (x, x) for x in operands]
    return from_parts(*(apply(name, *side, **attrs) for side in zip(*pairs, strict=True)))


def _product(name: str, z: Tensor, w: Tensor) -> Tensor:
    (a, b), (c, d) = parts_of(z), parts_of(w)
    return from_parts(apply(name, a, c) - apply(name, b, d), apply(name, a, d) + apply(name, b, c))


for _name in ("add", "subtract", "negative", "rint", "reduce_sum", "cumsum", "stop_gradient"):
    ON_COMPLEX[_name] = functools.partial(_on_each_part, _name)
for _name in ("multiply", "matmul"):
    ON_COMPLEX[_name] = functools.partial(_product, _name)
ON_COMPLEX["equal"] = lambda z, w: (z.real == w.real) & (z.imag == w.imag)
ON_COMPLEX["not_equal"] = lambda z, w: (z.real != w.real) | (z.imag != w.imag)
ON_COMPLEX["isnan"] = lambda z: xp.isnan(z.real) | xp.isnan(z.imag)
ON_COMPLEX["isinf"] = lambda z: xp.isinf(z.real) | xp.isinf(z.imag)
ON_COMPLEX["isfinite"] = lambda z: xp.isfinite(z.real) & xp.isfinite(z.imag)
ON_COMPLEX["conjugate"] = lambda z: from_parts(z.real, -z.imag)
ON_COMPLEX["square"] = lambda z: z * z


@_formula("divide")
def _divide(z: Tensor, w: Tensor, by_reciprocal: bool = True) -> Tensor:
    """By Smith's method, which squares nothing. NumPy multiplies by a reciprocal where Python divides."""
    (a, b), (c, d) = parts_of(z), parts_of(w)
    is_flat = abs(c) >= abs(d)
    large, small = select(is_flat, c, d), select(is_flat, d, c)
    ratio, is_zero = small / large, (c == 0) & (d == 0)
    size = select(is_zero, 0, large + small * ratio)
    real = select(is_zero, a, select(is_flat, a + b * ratio, a * ratio + b))
    imag = select(is_zero, b, select(is_flat, b - a * ratio, b * ratio - a))
    return from_parts(*(part * (1 / size) if by_reciprocal else part / size for part in (real, imag)))


@_formula("scatter")
def _scatter(*operands: Tensor, axis: int, mode: str) -> Tensor:
    if mode != "add":
        raise UnsupportedError(f"`{mode}.at` is not supported on complex numbers")
    return _on_each_part("scatter", *operands, axis=axis, mode=mode)


@_formula("absolute")
def _absolute(z: Tensor) -> Tensor:
    """`hypot`, which for an array is written out, so that it vectorizes."""
    if not z.ndim:
        return xp.hypot(*parts_of(z))
    a, b = map(abs, parts_of(z))
    large, small = select(a > b, a, b), select(a > b, b, a)
    ratio = select(large == 0, small, small / large)
    return select((a == np.inf) | (b == np.inf), np.inf, xp.sqrt(1 + ratio * ratio) * select(large == 0, 0, large))


@_formula("exp")
def _exp(z: Tensor) -> Tensor:
    a, b = parts_of(z)
    is_large = a > math.floor(math.log(np.finfo(a.dtype).max))  # the result may fit, though `exp(a)` does not
    size = xp.exp(select(is_large, a / 4, a))
    again = select(is_large, size, 1)
    real, imag = (wave(b) * size * again * again * again for wave in (xp.cos, xp.sin))
    is_lost = xp.isinf(a) & ~xp.isfinite(b)
    imag = select((is_lost & (a < 0)) | ((b == 0) & xp.isnan(imag)), xp.copysign(basic.cast(0, b.dtype), b), imag)
    return from_parts(select(is_lost, size, real), imag)


def _scaled(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The parts times a square at which their sum neither overflows nor loses digits, and that square's root."""
    (a, b), limits = parts_of(z), np.finfo(z.dtype)
    large = xp.fmax(abs(a), abs(b))
    root = select(large > limits.max / 4, 0.5, select(large < limits.tiny, 2.0**limits.nmant, basic.cast(1, a.dtype)))
    return a * root * root, b * root * root, root


@_formula("sqrt")
def _sqrt(z: Tensor) -> Tensor:
    (a, b), (x, y, root) = parts_of(z), _scaled(z)
    large = xp.sqrt((abs(x) + xp.hypot(x, y)) / 2) / root
    small = select(large == 0, 0, b / (2 * large))
    real = select(a < 0, abs(small), large)
    imag = select(a < 0, xp.copysign(large, b), select(large == 0, b, small))
    return from_parts(select(xp.isinf(b), np.inf, real), select(xp.isinf(b), b, imag))


@_formula("log")
def _log(z: Tensor) -> Tensor:
    (a, b), (x, y, root) = parts_of(z), _scaled(z)
    length, is_flat = xp.hypot(x, y), abs(a) > abs(b)
    large, small = select(is_flat, a, b), select(is_flat, b, a)
    near_one = xp.log1p((large - 1) * (large + 1) + small * small) / 2
    return from_parts(select(abs(length - 1) < 0.25, near_one, xp.log(length) - 2 * xp.log(root)), xp.arctan2(b, a))


def _whole_power(z: Tensor, count: int) -> Tensor:
    """For a `count` from 1 up, by squaring, in NumPy's order."""
    if count <= 3:
        return z if count == 1 else z * z if count == 2 else z * (z * z)
    result = basic.cast(1, z.dtype)
    for bit in range(count.bit_length()):
        z = z * z if bit else z
        result = result * z if count >> bit & 1 else result
    return result


@_formula("power")
def _power(z: Tensor, w: Tensor) -> Tensor:
    exponent = None if w.array is None or w.ndim else w.array.item()
    if exponent is None or exponent not in range(1, _MAX_MULTIPLIED_POWER + 1):
        result: Tensor = call_by_name("numpy.power", z, w)
        return result
    return select(z == 0, 0, _whole_power(z, int(exponent.real)))


def _reduced(function: str, z: Tensor, *, axes: Ints = (), axis: int | None = None) -> Tensor:
    result = call_library(f"numpy.{function}", [z], {"axis": tuple(axes) or axis}, depends_on_data=False)
    return sized(result, (size for at, size in enumerate(z.shape) if at not in (*axes, axis)))


def _along(function: str, z: Tensor, **options: Any) -> Tensor:
    return sized(call_library(f"numpy.{function}", [z], options, depends_on_data=False), z.shape)


for _name in ("reduce_prod", "reduce_max", "reduce_min", "argmax", "argmin"):
    ON_COMPLEX[_name] = functools.partial(_reduced, _name.removeprefix("reduce_"))
for _name in ("sort", "argsort"):
    ON_COMPLEX[_name] = functools.partial(_along, _name, kind="stable")
ON_COMPLEX["cumprod"] = functools.partial(_along, "cumprod")


@implements(np.real, attribute="real", aliasing="view")
def real(val: Any) -> Tensor:
    x = as_tensor(val)
    return parts_of(x)[0] if x.dtype.kind == "c" else x


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Tensor:
    return parts_of(as_array(val))[1]


@implements(method="conj", aliasing="view")
@implements(method="conjugate", aliasing="view")
def conjugated(z: Any) -> Tensor:
    """A real array is its own conjugate."""
    z = as_array(z)
    return xp.conjugate(z) if z.dtype.kind == "c" else z


def squared_size(z: Tensor) -> Tensor:
    return z.real * z.real + z.imag * z.imag if z.dtype.kind == "c" else z * z


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Tensor:
    z = as_array(z)
    turn = xp.arctan2(z.imag, z.real) if z.dtype.kind == "c" else xp.arctan2(0, z)
    return turn * (180 / math.pi) if deg else turn


implements(np.isreal)(lambda x: imag(x) == 0)
implements(np.iscomplex)(lambda x: imag(x) != 0)

"""Elementwise primitives in terms of those that ONNX has and ONNX Runtime runs, with NumPy's meaning kept.

A formula gives None where the primitive can stay as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.ir import dims
from pirx.ir.types import F32, F64, I64
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import pick, xp
from pirx.ops.control import counted_loop, loop, unwrap
from pirx.ops.tensor import Tensor, as_tensor, current_builder

Formula = Callable[..., Tensor | None]


def as_is(name: str, *operands: Any, **attrs: Any) -> Tensor:
    """The primitive itself, which no formula replaces."""
    return as_tensor(current_builder().create(name, [unwrap(item) for item in operands], attrs).result())


def _only_for_doubles(formula: Formula) -> Formula:
    return lambda x: formula(x) if x.dtype == F64 else None


def _signbit(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return abs(x) * (1 - 2 * cast(_signbit(y), x.dtype))


def _log1p(x: Tensor) -> Tensor:
    rounded = 1 + x
    return select((rounded == 1) | (x == np.inf), x, xp.log(rounded) * (x / (rounded - 1)))


def _expm1(x: Tensor) -> Tensor:
    half = xp.tanh(x / 2)
    return select(abs(x) < 1e-7, x + x * x / 2, select(abs(x) < 0.5, 2 * half / (1 - half), xp.exp(x) - 1))


def _arctan(x: Tensor) -> Tensor:
    """The float32 angle, corrected by the tangent of what it lacks."""
    angle, x = cast(xp.arctan(cast(x, F32)), F64), select(abs(x) > 1e300, xp.sign(x) * 1e300, x)
    return angle + (x * xp.cos(angle) - xp.sin(angle)) / (xp.cos(angle) + x * xp.sin(angle))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = select(abs(y) == abs(x), cast(y != 0, y.dtype), abs(y) / abs(x))
    return _copysign(select(_signbit(x), math.pi - xp.arctan(ratio), xp.arctan(ratio)), y)


def _arcsinh(x: Tensor) -> Tensor:
    size = abs(x)
    small = _log1p(size + size * size / (1 + xp.sqrt(1 + size * size)))
    return _copysign(select(size > 1e9, xp.log(size) + math.log(2), small), x)


def _erf(x: Tensor) -> Tensor:
    """A series of positive terms. Past 6, the function is 1 to double precision."""
    x = select(abs(x) > 6, xp.sign(x) * 6, x)

    def add_term(done: Tensor, total: Tensor) -> list[Tensor]:
        return [1 + total * (2 * x * x) / cast(2 * (110 - done) + 1, F64)]

    total: Tensor = counted_loop(110, [xp.ones_like(x)], add_term)[0]
    return total * x * xp.exp(-x * x) * (2 / math.sqrt(math.pi))


def _logarithm(base: int) -> Formula:
    """The nearest power of `base` is divided out first, so that its own logarithm is exact."""

    def logarithm(x: Tensor) -> Tensor:
        limits = np.finfo(x.dtype)
        ends = limits.smallest_subnormal if base == 2 else limits.smallest_normal, limits.max
        lowest, highest = (math.log2(end) / math.log2(base) for end in ends)
        whole = xp.clip(xp.rint(xp.log(x) / math.log(base)), math.ceil(lowest), math.ceil(highest) - 1)
        return whole + xp.log(x / xp.power(base, whole)) / math.log(base)

    return logarithm


def _cbrt(x: Tensor) -> Tensor:
    """A third is not a float, so a step of Newton's corrects the power, and a whole root is tried as well."""
    rough = xp.power(abs(x), 1 / 3)
    root = select((x == 0) | xp.isinf(x), rough, rough - (rough - abs(x) / (rough * rough)) / 3)
    whole = xp.rint(root)
    return _copysign(
        select((whole * whole * whole == abs(x)) & (abs(x) < 2.0 ** np.finfo(x.dtype).nmant), whole, root), x
    )


def _half_exp(x: Tensor) -> Tensor:
    """`exp(abs(x)) / 2`, also where only the half is finite."""
    root = xp.exp(abs(x) / 2)
    return root / 2 * root


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = xp.maximum(abs(x), abs(y)), xp.minimum(abs(x), abs(y))
    ratio = small / select(large == 0, 1, large)
    return select(xp.isinf(x) | xp.isinf(y), np.inf, large * xp.sqrt(1 + ratio * ratio))


def _is_positive(y: Tensor) -> bool:
    if y.array is not None:
        return bool((y.array > 0).all())
    return y.known is not None and bool(dims.less_equal(1, y.known))


def _is_trap(y: Tensor) -> Tensor:
    """The integer divisors that can stop a processor."""
    return (y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0


def _floor_divide(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype.kind != "f":
        if _is_positive(y):
            return None
        return select(_is_trap(y), x * y, as_is("floor_divide", x, select(_is_trap(y), 1, y)))
    rest = xp.fmod(x, y)
    whole = xp.rint((x - rest) / y) - cast((rest != 0) & ((rest < 0) != (y < 0)), x.dtype)
    return select(y == 0, x / y, whole)


def _remainder(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype.kind != "f":
        return None if _is_positive(y) else as_is("remainder", x, select(_is_trap(y), 1, y))
    rest = xp.fmod(x, y)
    return select((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _fmod(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype.kind == "f":
        return None
    rest = x % y
    return rest if x.dtype.kind == "u" else select((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


def _power(x: Tensor, y: Tensor) -> Tensor | None:
    """ONNX Runtime raises integers through floats, so they are squared and multiplied here."""
    if x.dtype.kind == "f":
        return None

    def step(total: Tensor, base: Tensor, left: Tensor) -> list[Tensor]:
        return [xp.any(left > 1), select(left % 2 == 1, total * base, total), base * base, left // 2]

    base, left = xp.broadcast_arrays(x, xp.maximum(y, 0))
    result: Tensor = loop(xp.any(left > 0), [xp.ones_like(base), base, left], step)[0]
    return result


def _two_to_the(y: Tensor) -> Tensor:
    """In the dtype of `y`, where it is 0 for a shift that is too far or negative."""
    table = as_tensor(np.array([*(1 << bit for bit in range(64)), 0], np.uint64).astype(y.dtype))
    return pick(table, select((y >= 0) & (y < 64), y, 64), 0)


def _right_shift(x: Tensor, y: Tensor) -> Tensor:
    factor = _two_to_the(y)
    return x // factor if x.dtype.kind == "u" else select(factor > 0, x // factor, -cast(x < 0, x.dtype))


FORMULAS: dict[str, Formula] = {
    "not_equal": lambda x, y: ~(x == y),
    "absolute": lambda x: x if x.dtype.kind == "u" else None,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x) if x.dtype.kind != "u" else x),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _fmod,
    "power": _power,
    "checked_power": _power,
    "left_shift": lambda x, y: x * _two_to_the(y),
    "right_shift": _right_shift,
    "invert": lambda x: cast(-1, I64).astype(x.dtype) - x,
    "trunc": lambda x: select(x < 0, xp.ceil(x), xp.floor(x)),
    "isinf": lambda x: abs(x) == np.inf,
    "signbit": _signbit,
    "copysign": _copysign,
    "hypot": _hypot,
    "cbrt": _cbrt,
    "exp2": lambda x: xp.power(2, x),
    "expm1": _expm1,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": _log1p,
    "arctan2": _arctan2,
    "tan": _only_for_doubles(lambda x: xp.sin(x) / xp.cos(x)),
    "arctan": _only_for_doubles(_arctan),
    "arcsin": _only_for_doubles(lambda x: _arctan2(x, xp.sqrt((1 - x) * (1 + x)))),
    "arccos": _only_for_doubles(lambda x: _arctan2(xp.sqrt((1 - x) * (1 + x)), x)),
    "sinh": _only_for_doubles(lambda x: select(abs(x) > 700, xp.sign(x) * _half_exp(x), (_expm1(x) - _expm1(-x)) / 2)),
    "cosh": _only_for_doubles(lambda x: select(abs(x) > 700, _half_exp(x), (xp.exp(x) + xp.exp(-x)) / 2)),
    "arcsinh": _only_for_doubles(_arcsinh),
    "arccosh": _only_for_doubles(lambda x: _arcsinh(xp.sqrt(x - 1) * xp.sqrt(x + 1))),
    "arctanh": _only_for_doubles(lambda x: (_log1p(x) - _log1p(-x)) / 2),
    "erf": _only_for_doubles(_erf),
}

"""The functions of `scipy.special`. Each works in the dtype that the installed SciPy picks."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.ir.types import F64
from pirx.ops.arithmetic import promote
from pirx.ops.basic import cast, require, select
from pirx.ops.composites import network
from pirx.ops.composites.arguments import as_array, axes_of, xp
from pirx.ops.composites.elementwise import sigmoid
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Tensor, apply

_FRACTION_TERMS = 60
_SHIFT = 10
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def _zero_at(is_root: Tensor, x: Tensor) -> Tensor:
    """`x`, made exactly zero at roots where rounding misses that, with its slope kept."""
    return x - apply("stop_gradient", select(is_root, x, 0))


def times_log(x: Tensor, y: Tensor, logarithm: Tensor) -> Tensor:
    """`x` times the `logarithm` that was taken of `y`, where zero times anything but NaN is zero."""
    is_zero = (x == 0) & ~xp.isnan(y)
    return _zero_at(is_zero, x * select(is_zero & ~xp.isfinite(logarithm), 0, logarithm))


def erfc(x: Tensor) -> Tensor:
    """`1 - erf(x)` loses the tail, which Laplace's continued fraction gives."""
    wide = cast(x, F64)
    far = xp.maximum(wide, 2.0)
    fraction = far
    for term in range(_FRACTION_TERMS, 0, -1):
        fraction = far + term / 2 / fraction
    return cast(select(wide > 2, xp.exp(-far * far) / (math.sqrt(math.pi) * fraction), 1 - apply("erf", wide)), x.dtype)


def log_gamma(x: Tensor) -> Tensor:
    """Stirling's series some way up from `x`, or from its reflection if that is negative."""
    wide = cast(x, F64)
    low = select(wide < 0, 1 - wide, wide)
    rising, high = cast(1, F64), select(low < _SHIFT, low + _SHIFT, low)
    for step in range(_SHIFT):
        rising = rising * select(low < _SHIFT, low + step, 1.0)
    series = xp.polyval(_STIRLING[::-1], 1 / (high * high)) / high
    result = (high - 0.5) * xp.log(high) - high + math.log(2 * math.pi) / 2 + series - xp.log(rising)
    reflected = math.log(math.pi) - xp.log(abs(xp.sin(math.pi * (wide - xp.rint(wide))))) - result
    result = _zero_at((wide == 1) | (wide == 2), select(wide < 0, reflected, result))
    return cast(select(xp.isinf(wide), wide, result), x.dtype)


def _relative_entropy(x: Tensor, y: Tensor) -> Tensor:
    edge = select(xp.isnan(x) | xp.isnan(y), np.nan, select((x == 0) & (y >= 0), cast(0, x.dtype), np.inf))
    return select((x > 0) & (y > 0), x * xp.log(x / y), edge)


def _special(name: str, formula: Callable[..., Tensor]) -> None:
    def call(*operands: Any) -> Tensor:
        tensors = promote(getattr(sys.modules["scipy.special"], name), *operands)
        if tensors[0].dtype.kind == "c":
            raise UnsupportedError(f"pirx has no code of its own for `{name}` of complex numbers")
        return formula(*tensors)

    implements(f"scipy.special.{name}")(call)


_special("erf", lambda x: apply("erf", x))
_special("expit", sigmoid)
_special("logit", lambda x: xp.log(x / (1 - x)))
_special("log_expit", lambda x: -xp.logaddexp(cast(0, x.dtype), -x))
_special("xlogy", lambda x, y: times_log(x, y, xp.log(y)))
_special("xlog1py", lambda x, y: times_log(x, y, xp.log1p(y)))
_special("erfc", erfc)
_special("ndtr", lambda x: cast(erfc(cast(x, F64) * -math.sqrt(0.5)) / 2, x.dtype))
_special("gammaln", log_gamma)
_special("entr", lambda x: select(x == 0, 0, select(x < 0, -np.inf, -x * xp.log(x))))
_special("rel_entr", _relative_entropy)


def _for_softmax(item: Any, axis: Any) -> Tensor:
    """SciPy takes the largest element off in the array's own dtype, and has none to take off an empty array."""
    x = as_array(item)
    for position in axes_of(axis, x.ndim):
        require(x.shape[position] > 0, "max of an empty array has no value")
    return x if x.dtype.kind == "f" else promote(np.exp, x - xp.max(x, axis, keepdims=True))[0]


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Tensor:
    given, shifted = as_array(x), _for_softmax(x, axis)
    if given.dtype.kind == "f" and isinstance(axis, int):
        return network.softmax(shifted, axis)
    powers = xp.exp(shifted - xp.max(shifted, axis, keepdims=True) if given.dtype.kind == "f" else shifted)
    return powers / xp.sum(powers, axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Tensor:
    shifted = _for_softmax(x, axis)
    if as_array(x).dtype.kind == "f":
        return network.log_softmax(shifted, axis)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True))


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return network.logsumexp(xp.atleast_1d(a), axis, keepdims)

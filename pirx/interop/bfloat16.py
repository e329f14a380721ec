"""bfloat16, which NumPy lacks. pirx holds it as float32, of which it is the upper half."""

from __future__ import annotations

import numpy as np

from pirx.ir.types import F32, F64, Array
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor, as_tensor, building

BITS = np.dtype(np.uint16)
_FRACTION_BITS, _LEAST_EXPONENT = 7, -126


def widened(bits: Array) -> Array:
    """The float32 numbers that the 16 `bits` of each element stand for."""
    return np.asarray(bits.astype(np.uint32) << 16).view(F32)


def narrowed(numbers: Array) -> Array:
    """The bits of the nearest bfloat16 numbers."""
    with building(None):
        return np.asarray(np.asarray(rounded_to_bfloat16(as_tensor(numbers))).view(np.uint32) >> 16, BITS)


def rounded_to_bfloat16(x: Tensor) -> Tensor:
    """The nearest bfloat16, with ties to even, as a float32."""
    wide = cast(cast(x, F32), F64)
    step = xp.exp2(xp.maximum(xp.floor(xp.log2(abs(wide))), _LEAST_EXPONENT) - _FRACTION_BITS)
    return cast(select(xp.isfinite(wide), xp.rint(wide / step) * step, wide), F32)

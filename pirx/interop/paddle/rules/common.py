"""What Paddle's rules share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.interop.rules import choice, integers, rules_of
from pirx.ir.types import DTYPES, DType, as_dtype
from pirx.ops.composites.arguments import axes_of, xp
from pirx.ops.tensor import Tensor, as_tensor

rule = rules_of("pd_op")
_DTYPE_NAMES = [dtype.name for dtype in DTYPES.values()]


def dtype_of(name: str, default: DType | None = None) -> DType:
    if default is not None and name.startswith("Undefined"):
        return default
    return as_dtype("float32" if name == "bfloat16" else choice("dtype", name, *_DTYPE_NAMES))


def numbers(values: Any, dtype: DType) -> Tensor:
    """Paddle stores numbers as float64 whatever their dtype, so the ends of int64 arrive rounded."""
    array = np.array(values, object)
    if dtype.kind in "iu":
        array = np.clip(array, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return as_tensor(np.asarray(array).astype(dtype))


def reduced_axes(x: Tensor, axis: Any, reduce_all: bool = False) -> list[int]:
    """An empty list stands for every axis."""
    listed = integers(axis)
    return axes_of(listed if listed and x.ndim and not reduce_all else None, x.ndim)


def channels_first(data_format: str, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function`, which takes and gives `[batch, channels, *space]`, applied in the layout `data_format`."""
    first = ("NC", "NCL", "NCW", "NCHW", "NCDHW", "AnyLayout")
    if choice("data_format", data_format, *first, "NLC", "NWC", "NHWC", "NDHWC") in first:
        return function(x)
    return xp.moveaxis(function(xp.moveaxis(x, -1, 1)), 1, -1)

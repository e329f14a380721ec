"""Quantization to 8 and 16 bits. The products are computed exactly."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.interop.onnx.rules.common import dtype_of, rule
from pirx.interop.onnx.rules.network import conv
from pirx.ir.types import DTYPES, F32, F64, DType
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites.arguments import axis_of, part, xp
from pirx.ops.control import branch
from pirx.ops.tensor import Tensor

_I32 = DTYPES["i32"]


def _spread(factor: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the tensor, for each slice along `axis`, or for each block along it."""
    if factor.type.size == 1:
        return basic.reshape(factor, ())
    axis = axis_of(axis, x.ndim)
    if block_size:
        return part(xp.repeat(factor, block_size, axis), axis, 0, x.shape[axis])
    return basic.expand_dims(factor, range(1, x.ndim - axis)) if factor.ndim == 1 else factor


def saturated(x: Tensor, zero: Any, dtype: DType) -> Tensor:
    return cast(xp.clip(cast(xp.rint(x), F32) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _centred(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    return cast(x, _I32) if zero is None else cast(x, _I32) - _spread(zero, x, axis, block_size)


@rule("QuantizeLinear", "saturate")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
) -> Tensor:
    working = dtype_of(precision) if precision else scale.dtype if scale.dtype.kind == "f" else F32
    steps = cast(x, working) / cast(_spread(scale, x, axis, block_size), working)
    if zero is None:
        return saturated(steps, 0, dtype_of(output_dtype or 2))
    return saturated(steps, _spread(zero, x, axis, block_size), zero.dtype)


@rule("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Any = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    result = cast(_centred(x, zero, axis, block_size), F32) * _spread(scale, x, axis, block_size)
    return cast(result, dtype_of(output_dtype) if output_dtype else scale.dtype)


@rule("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = branch(
        x.size > 0, lambda: [xp.minimum(xp.min(x), 0), xp.maximum(xp.max(x), 0)], lambda: [cast(0, x.dtype)] * 2
    )
    scale = basic.select(high == low, 1, (high - low) / 255)
    zero = saturated(-low / scale, 0, DTYPES["u8"])
    return quantize(x, scale, zero), scale, zero


@rule("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Any = None, b_zero: Any = None) -> Tensor:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@rule("QLinearMatMul")
def _quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    factor = cast(_spread(a_scale, a, -2), F32) * _spread(b_scale, b, -1) / _spread(scale, a, -2)
    return saturated(cast(matmul_integer(a, b, a_zero, b_zero), F32) * factor, _spread(zero, a, -2), zero.dtype)


@rule("ConvInteger", "kernel_shape")
def _conv_integer(x: Tensor, w: Tensor, x_zero: Any = None, w_zero: Any = None, **attrs: Any) -> Tensor:
    return cast(conv(cast(_centred(x, x_zero, 1), F64), cast(_centred(w, w_zero, 0), F64), **attrs), _I32)


@rule("QLinearConv", "kernel_shape")
def _quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attrs: Any,
) -> Tensor:
    total = _conv_integer(x, w, x_zero, w_zero, **attrs)
    total = cast(total if bias is None else total + _spread(bias, total, 1), F32)
    return saturated(total * _spread(x_scale * w_scale / scale, total, 1), _spread(zero, total, 1), zero.dtype)

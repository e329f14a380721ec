"""What ONNX Runtime's quantizer writes, beyond the standard's ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pirx.interop.onnx.rules import attention, fused, network, quantized, recurrent
from pirx.interop.onnx.rules.common import arithmetic, rule
from pirx.interop.onnx.rules.quantized import dequantize, matmul_integer
from pirx.interop.rules import choice
from pirx.ir.types import F32
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import axis_of, part, xp
from pirx.ops.composites.network import leaky_relu, sigmoid, softmax
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.tensor import Tensor

rule("com.microsoft.QuantizeLinear")(quantized.quantize)
rule("com.microsoft.DequantizeLinear")(dequantize)


def _requantized(x: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    return quantized.quantize(x, scale, cast(0, like.dtype) if zero is None else zero)


def _register_unary(name: str, function: Callable[..., Tensor]) -> None:
    @rule(f"com.microsoft.QLinear{name}")
    def lowered(
        x: Tensor,
        x_scale: Tensor,
        x_zero: Any,
        scale: Tensor,
        zero: Any = None,
        *,
        channels_last: int = 0,
        **attrs: Any,
    ) -> Tensor:
        real = xp.moveaxis(dequantize(x, x_scale, x_zero), -1, 1) if channels_last else dequantize(x, x_scale, x_zero)
        result = _requantized(function(real, **attrs), scale, zero, x)
        return xp.moveaxis(result, 1, -1) if channels_last else result


def _register_binary(name: str, function: Callable[..., Tensor]) -> None:
    @rule(f"com.microsoft.QLinear{name}")
    def lowered(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Any,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Any,
        scale: Tensor,
        zero: Any = None,
    ) -> Tensor:
        return _requantized(function(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)), scale, zero, a)


def _softmax(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    if opset >= 13:
        return softmax(x, axis)
    return basic.reshape(softmax(merge_axes(x, axis_of(axis, x.ndim), x.ndim)), x.shape)


_register_unary("Sigmoid", lambda x: sigmoid(x))
_register_unary("LeakyRelu", lambda x, *, alpha=0.01: leaky_relu(x, alpha))
_register_unary("Softmax", _softmax)
_register_unary("AveragePool", network.average_pool)
_register_unary("GlobalAveragePool", lambda x: xp.mean(x, range(2, x.ndim), keepdims=True))
_register_binary("Add", xp.add)
_register_binary("Mul", xp.multiply)


@rule("com.microsoft.QLinearConcat")
def _concat(scale: Tensor, zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    parts = [dequantize(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
    return quantized.quantize(xp.concatenate(parts, axis), scale, zero)


@rule("com.microsoft.QLinearWhere")
def _where(condition: Tensor, *operands: Tensor) -> Tensor:
    return quantized.quantize(select(condition, dequantize(*operands[:3]), dequantize(*operands[3:6])), *operands[6:])


@rule("com.microsoft.QGemm")
def _gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Any = None,
    scale: Any = None,
    zero: Any = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    total = cast(fused.plus(matmul_integer(a.T if transA else a, b.T if transB else b, a_zero, b_zero), bias), F32)
    factor = alpha * a_scale * b_scale
    return total * factor if scale is None else quantized.saturated(total * (factor / scale), zero, zero.dtype)


@rule("com.microsoft.MatMulIntegerToFloat")
def _matmul_to_float(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, a_zero: Any = None, b_zero: Any = None, bias: Any = None
) -> Tensor:
    factor = cast(a_scale, F32) * cast(b_scale, F32)
    return cast(fused.plus(cast(matmul_integer(a, b, a_zero, b_zero), F32) * factor, bias), a_scale.dtype)


@rule("com.microsoft.DynamicQuantizeMatMul")
def _dynamic_matmul(x: Tensor, b: Tensor, b_scale: Tensor, b_zero: Any = None, bias: Any = None) -> Tensor:
    a, a_scale, a_zero = quantized.quantize_dynamically(x)
    return _matmul_to_float(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@rule("com.microsoft.DynamicQuantizeLSTM", "hidden_size")
def _dynamic_lstm(x: Tensor, w: Tensor, r: Tensor, *rest: Any, **attrs: Any) -> Any:
    def weights(matrices: Tensor, scale: Tensor, zero: Tensor) -> recurrent.Weights:
        return lambda side, bias: lambda x: _dynamic_matmul(x, matrices[side], scale[side], zero[side], bias)

    return recurrent.lstm(x, [weights(w, *rest[5:7]), weights(r, *rest[7:])], r.shape[1], *rest[:5], **attrs)


@rule("com.microsoft.QAttention")
def _attention(
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    mask: Any = None,
    x_zero: Any = None,
    w_zero: Any = None,
    past: Any = None,
    **attrs: Any,
) -> Any:
    projected = _matmul_to_float(x, w, x_scale, w_scale, x_zero, w_zero, bias)
    return attention.packed_attention(projected, mask, past, None, **attrs)


@rule("com.microsoft.QEmbedLayerNormalization")
def _embed_layer_norm(ids: Tensor, segment_ids: Any, *rest: Any, epsilon: float = 1e-12) -> tuple[Tensor, ...]:
    rows = zip(rest[:5], rest[6:11], rest[11:], strict=True)
    tables: list[Any] = [None if table is None else dequantize(table, scale, zero) for table, scale, zero in rows]
    return fused.embed_layer_norm(ids, segment_ids, *[*tables, rest[5]], epsilon=epsilon)


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """The numbers in each byte, lowest first, along the last axis."""
    fields = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return merge_axes(xp.stack(fields, -1), packed.ndim - 1, packed.ndim + 1)


@arithmetic("com.microsoft.MatMulNBits", "accuracy_level")
def _matmul_n_bits(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Any = None,
    groups: Any = None,
    bias: Any = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
) -> Tensor:
    choice("g_idx", groups is None, True)
    blocks = -(-K // block_size)
    steps = cast(basic.reshape(_unpacked(packed, choice("bits", bits, 2, 4, 8)), (N, blocks, block_size)), x.dtype)
    if zeros is not None:
        zeros = basic.reshape(zeros, (N, zeros.size // N))
        zeros = cast(part(zeros if zeros.dtype.kind == "f" else _unpacked(zeros, bits), 1, 0, blocks), x.dtype)
    centred = steps - (2 ** (bits - 1) if zeros is None else zeros[..., None])
    weights = merge_axes(centred * basic.reshape(scales, (N, blocks, 1)), 1, 3)
    return fused.plus(x @ part(weights, 1, 0, K).T, bias)

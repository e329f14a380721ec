"""What ONNX Runtime's optimizers fuse, but for attention."""

from __future__ import annotations

from typing import Any

from pirx.interop.onnx.rules.activations import activation as named_activation
from pirx.interop.onnx.rules.common import arithmetic
from pirx.interop.onnx.rules.network import conv
from pirx.interop.onnx.rules.reductions import gemm
from pirx.interop.rules import choice
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import network
from pirx.ops.composites.arguments import axis_of, pick, xp
from pirx.ops.tensor import Tensor


def plus(x: Tensor, *others: Tensor | None) -> Tensor:
    return sum((other for other in others if other is not None), x)


arithmetic("com.microsoft.Gelu")(lambda x: network.gelu(x))
arithmetic("com.microsoft.BiasGelu")(lambda x, bias: network.gelu(x + bias))
arithmetic("com.microsoft.FastGelu")(lambda x, bias=None: network.gelu(plus(x, bias), True))
arithmetic("com.microsoft.QuickGelu")(lambda x, *, alpha=1.702: x * network.sigmoid(alpha * x))


@arithmetic("com.microsoft.FusedConv", "kernel_shape")
def _fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Any = None,
    added: Any = None,
    *,
    activation: str = "",
    activation_params: Any = (),
    **attrs: Any,
) -> Tensor:
    result = plus(conv(x, w, bias, **attrs), added)
    return named_activation(activation, activation_params)(result) if activation else result


@arithmetic("com.microsoft.FusedGemm")
def _fused_gemm(
    *operands: Any,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attrs: Any,
) -> Tensor:
    parameters = activation_alpha, activation_gamma if activation == "Selu" else activation_beta
    return named_activation(activation, parameters)(gemm(*operands, **attrs))


@arithmetic("com.microsoft.FusedMatMul com.microsoft.TransposeMatMul")
def _fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, is_transposed: int, has_rows_first: int) -> Tensor:
        x = xp.moveaxis(x, 0, -2) if has_rows_first else x
        return xp.matrix_transpose(x) if is_transposed and x.ndim > 1 else x

    result = arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB)
    return result if alpha == 1 else result * alpha


@arithmetic("com.microsoft.CDist")
def _distances(a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    squares = xp.sum(xp.square(a[:, None] - b), -1)
    return xp.sqrt(squares) if choice("metric", metric, "euclidean", "sqeuclidean") == "euclidean" else squares


@arithmetic("SimplifiedLayerNormalization", "stash_type")
def _rms_norm(x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
    squares = xp.mean(x * x, range(axis_of(axis, x.ndim), x.ndim), keepdims=True)
    return cast(x / xp.sqrt(squares + epsilon), scale.dtype) * scale


@arithmetic("com.microsoft.SkipLayerNormalization")
def _skip_layer_norm(
    x: Tensor, skip: Tensor, scale: Tensor, shift: Any = None, bias: Any = None, *, epsilon: float = 1e-12
) -> tuple[Any, ...]:
    total = plus(x, skip, bias)
    return network.layer_norm(total, scale, shift, epsilon), ..., ..., total


@arithmetic("com.microsoft.SkipSimplifiedLayerNormalization")
def _skip_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Any = None, *, epsilon: float = 1e-12
) -> tuple[Any, ...]:
    total = plus(x, skip, bias)
    return network.rms_norm(total, scale, epsilon), ..., ..., total


@arithmetic("com.microsoft.EmbedLayerNormalization", "mask_index_type")
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    places: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    def rows(table: Tensor, at: Tensor) -> Tensor:
        basic.require(at >= 0, "an embedding's index is negative", error="IndexError")
        return pick(table, at, 0)

    total = rows(words, ids) + rows(places, basic.iota(ids.shape[1]) if positions is None else positions)
    total = total if segments is None or segment_ids is None else total + rows(segments, segment_ids)
    lengths = basic.full(ids.shape[:1], 0, "int32") if mask is None else xp.sum(mask == 1, 1, "int32")
    return network.layer_norm(total, scale, shift, epsilon), lengths, total

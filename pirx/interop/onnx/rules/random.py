"""The ops that draw random numbers."""

from __future__ import annotations

from typing import Any

from pirx.interop import noise
from pirx.interop.onnx.rules.common import dtype_of, rule
from pirx.ir.types import F64
from pirx.ops.basic import cast
from pirx.ops.composites import network
from pirx.ops.tensor import Tensor


def _form(like: Tensor | None, shape: Any, dtype: int | None) -> tuple[Any, Any]:
    if like is None:
        return shape, dtype_of(dtype or 1)
    return like.shape, dtype_of(dtype) if dtype else like.dtype


@rule("RandomUniform RandomUniformLike")
def _uniform(
    like: Any = None, *, shape: Any = (), dtype: Any = None, low: float = 0.0, high: float = 1.0, seed: Any = None
) -> Tensor:
    shape, dtype = _form(like, shape, dtype)
    return low + (high - low) * noise.uniform(shape, seed, dtype)


@rule("RandomNormal RandomNormalLike")
def _normal(
    like: Any = None, *, shape: Any = (), dtype: Any = None, mean: float = 0.0, scale: float = 1.0, seed: Any = None
) -> Tensor:
    shape, dtype = _form(like, shape, dtype)
    return mean + scale * noise.normal(shape, seed, dtype)


@rule("Bernoulli")
def _bernoulli(x: Tensor, *, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(noise.uniform(x.shape, seed) < x, _form(x, (), dtype)[1])


@rule("Multinomial")
def _multinomial(logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: Any = None) -> Tensor:
    return cast(noise.categories(network.softmax(cast(logits, F64)), sample_size, seed), dtype_of(dtype))

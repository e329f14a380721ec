"""The ops that draw random numbers. A seed of 0 is none."""

from __future__ import annotations

from typing import Any

from pirx.interop import noise
from pirx.interop.paddle.rules.common import dtype_of, rule
from pirx.interop.rules import scalar, sizes
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import network
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor

rule("bernoulli")(lambda x: cast(noise.uniform(x.shape, None) < x, x.dtype))
rule("randperm")(lambda *, n, dtype: cast(xp.argsort(noise.uniform([n], None)), dtype_of(dtype)))


@rule("uniform")
def _uniform(shape: Any, low: Tensor, high: Tensor, *, dtype: str, seed: int = 0) -> Tensor:
    low, high = (cast(scalar(bound), dtype_of(dtype)) for bound in (low, high))
    return low + (high - low) * noise.uniform(sizes(shape), seed or None, low.dtype)


@rule("gaussian")
def _gaussian(shape: Any, *, mean: float, std: float, dtype: str, seed: int = 0) -> Tensor:
    return mean + std * noise.normal(sizes(shape), seed or None, dtype_of(dtype))


@rule("randint")
def _randint(shape: Any, *, low: int, high: int, dtype: str) -> Tensor:
    return cast(low + cast(noise.uniform(sizes(shape), None) * (high - low), I64), dtype_of(dtype))


@rule("multinomial")
def _multinomial(weights: Tensor, samples: Any, *, replacement: bool) -> Tensor:
    (count,) = sizes(samples)
    if replacement:
        return noise.categories(weights, count, None)
    basic.require(xp.all(weights >= 0, -1) & (xp.sum(weights > 0, -1) >= count), "too few weights are positive")
    # The first arrivals of a race with exponential times are a draw without replacement.
    waits = -xp.log1p(-noise.uniform(weights.shape, None))
    return network.top_k(basic.select(weights > 0, weights / waits, -1), count)[1]

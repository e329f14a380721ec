"""Random numbers for foreign ops. Each is a pure hash of a key and its own position, so a gradient can draw it again.

The key is the op's seed, or else one that each run draws, and the turn of every loop around the op.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pirx.interop.size_folding import SizeFoldingBuilder
from pirx.ir.types import DTYPES, F64, I64, DType
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites.arguments import product, xp
from pirx.ops.hashing import mixed
from pirx.ops.tensor import Size, Tensor, apply, current_builder

_U64 = DTYPES["u64"]


def _mixed(key: Tensor, counter: Tensor | int) -> Tensor:
    bits: Tensor = mixed(key, cast(counter, _U64))
    return bits


def _key(seed: float | None) -> Tensor:
    builder = current_builder()
    assert isinstance(builder, SizeFoldingBuilder)
    if seed is not None:
        key = _mixed(cast(0, _U64), int(np.float64(seed).view(np.int64)))
    else:
        with builder.inside(builder.root):
            key = cast(apply("random_below", 2**53), _U64)
    for turn in builder.turns:
        key = _mixed(key, turn)
    return key


def uniform(shape: Sequence[Size], seed: float | None, dtype: DType = F64) -> Tensor:
    """From 0 up to, but not including, 1."""
    digits = np.finfo(dtype).nmant + 1
    bits = _mixed(_key(seed), basic.reshape(basic.iota(product(shape)), shape))
    return cast(cast(cast(bits >> (64 - digits), I64), F64) * 2.0**-digits, dtype)


def normal(shape: Sequence[Size], seed: float | None, dtype: DType) -> Tensor:
    """By the method of Box and Muller."""
    first, second = uniform((2, *shape), seed, np.promote_types(dtype, "float32"))
    return cast(xp.sqrt(-2 * xp.log(1 - first)) * xp.cos(2 * math.pi * second), dtype)


def categories(weights: Tensor, count: Size, seed: float | None) -> Tensor:
    """`count` positions along the last axis, each drawn in proportion to `weights`."""
    totals = xp.cumsum(cast(weights, F64), -1)
    basic.require((weights >= 0) & (totals[..., -1:] > 0), "the weights of a draw must not be negative, or all zero")
    marks = uniform((*weights.shape[:-1], count), seed) * totals[..., -1:]
    return xp.sum(totals[..., None, :-1] <= marks[..., None], -1)

"""Multi-head attention, with Paddle's names and layouts."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx import ops
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.nn.layer import Layer
from pirx.nn.layers import Dropout, Linear


class MultiHeadAttention(Layer):
    """Each position of `query`, `[batch, length, embed_dim]`, attends to those of `key` and takes from `value`.

    Both are by default the array before them. `mask` broadcasts to `[batch, heads, queries, keys]`: bools that say what
    may be attended to, or floats to add to the scores. With `causal`, a query sees no key after its own position.
    """

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, kdim: int | None = None, vdim: int | None = None
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ArgumentError(f"{num_heads} heads do not divide {embed_dim} features")
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.q_proj, self.k_proj = Linear(embed_dim, embed_dim), Linear(kdim or embed_dim, embed_dim)
        self.v_proj, self.out_proj = Linear(vdim or embed_dim, embed_dim), Linear(embed_dim, embed_dim)
        self.dropout = Dropout(dropout)

    def _by_head(self, x: Any) -> Any:
        if x.ndim != 3:
            raise ArgumentError(f"MultiHeadAttention takes [batch, length, features], not rank {x.ndim}")
        return x.reshape(x.shape[0], x.shape[1], self.num_heads, self.embed_dim // self.num_heads).transpose(0, 2, 1, 3)

    def forward(self, query: Any, key: Any = None, value: Any = None, mask: Any = None, causal: bool = False) -> Any:
        key = query if key is None else key
        value = key if value is None else value
        q, k, v = self._by_head(self.q_proj(query)), self._by_head(self.k_proj(key)), self._by_head(self.v_proj(value))
        scores = q @ k.mT * (self.embed_dim // self.num_heads) ** -0.5
        if mask is not None:
            if mask.dtype.kind not in "bf":
                raise ArgumentTypeError(f"`mask` should hold bools or floats, not {mask.dtype}")
            scores = _kept(mask, scores) if mask.dtype.kind == "b" else scores + mask.astype(scores.dtype)
        if causal:
            scores = _kept(np.tri(q.shape[2], k.shape[2], dtype=bool), scores)
        mixed = (self.dropout(ops.softmax(scores)) @ v).transpose(0, 2, 1, 3)
        return self.out_proj(mixed.reshape(mixed.shape[0], mixed.shape[1], self.embed_dim))


def _kept(is_seen: Any, scores: Any) -> Any:
    """The lowest finite score, so that a query of padding that sees nothing gives numbers and not NaN."""
    return np.where(is_seen, scores, np.finfo(scores.dtype).min)

"""Limits on gradients, to apply before an optimizer's step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pirx.errors import ArgumentError


def global_norm(gradients: Mapping[str, Any]) -> Any:
    """The Euclidean norm of all the gradients together, in float64, where their squares do not overflow."""
    return np.sqrt(sum(np.square(gradient, dtype=np.float64).sum() for gradient in gradients.values()))


def clip_by_global_norm(gradients: Mapping[str, Any], max_norm: float) -> dict[str, Any]:
    """The gradients, all scaled down alike if their `global_norm` is above `max_norm`."""
    if not max_norm > 0:
        raise ArgumentError(f"`max_norm` should be positive, not {max_norm}")
    scale = 1 / np.maximum(global_norm(gradients) / max_norm, 1)
    return {name: (gradient * scale).astype(gradient.dtype) for name, gradient in gradients.items()}


def clip_by_value(gradients: Mapping[str, Any], limit: float) -> dict[str, Any]:
    """The gradients, with each element brought to within `limit` of zero."""
    if not limit > 0:
        raise ArgumentError(f"`limit` should be positive, not {limit}")
    return {name: np.clip(gradient, -limit, limit) for name, gradient in gradients.items()}

"""Losses. Each gives the mean over its batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx import ops
from pirx.errors import ArgumentError
from pirx.nn.layer import Layer


def _matched(prediction: Any, target: Any) -> Any:
    """`[n, 1]` against `[n]` would broadcast to a wrong loss, and say nothing."""
    if np.ndim(target) != np.ndim(prediction):
        raise ArgumentError(f"the prediction has rank {np.ndim(prediction)}, but the target has rank {np.ndim(target)}")
    return target


class CrossEntropyLoss(Layer):
    """Of logits `[..., classes]` against integer labels `[...]`."""

    def forward(self, logits: Any, labels: Any) -> Any:
        return ops.cross_entropy(logits, labels)


class MSELoss(Layer):
    def forward(self, prediction: Any, target: Any) -> Any:
        error = prediction - _matched(prediction, target)
        return (error * error).mean()


class L1Loss(Layer):
    def forward(self, prediction: Any, target: Any) -> Any:
        return np.abs(prediction - _matched(prediction, target)).mean()


class BCEWithLogitsLoss(Layer):
    """Binary cross-entropy of `sigmoid(logits)` against targets from 0 to 1."""

    def forward(self, logits: Any, target: Any) -> Any:
        return (ops.softplus(logits) - logits * _matched(logits, target)).mean()

"""What the models of `ai.onnx.ml` share: their input, and how scores become outputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pirx.errors import OperandError
from pirx.interop.rules import UnsupportedAttributeError, choice
from pirx.ir.types import F32, I64
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites import network
from pirx.ops.composites.arguments import pick, xp
from pirx.ops.tensor import Tensor, as_tensor

ML = "ai.onnx.ml."
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def samples(x: Tensor, dtype: Any = F32) -> Tensor:
    """`[samples, features]`. A vector is one sample."""
    if x.ndim not in (1, 2):
        raise OperandError(f"a model takes [samples, features], not {x.type}")
    return cast(x if x.ndim == 2 else basic.expand_dims(x, [0]), dtype)


def labels_of(classlabels_ints: Any = (), classlabels_int64s: Any = ()) -> Tensor:
    if not classlabels_ints and not classlabels_int64s:
        raise UnsupportedAttributeError("it has no class labels")
    return as_tensor(np.array(classlabels_ints or classlabels_int64s, I64))


def best(labels: Tensor, scores: Tensor) -> Tensor:
    """The label of the first largest score. A NaN loses, unless it is the first."""
    is_passed = xp.isnan(scores) & (basic.positions(scores, 1) > 0)
    return pick(labels, xp.argmax(select(is_passed, -np.inf, scores) if scores.dtype.kind == "f" else scores, 1), 0)


def _probit(p: Tensor) -> Tensor:
    """By Winitzki's approximation of the inverse error function, which ONNX Runtime and the reference both use."""
    x = 2 * p - 1
    log = xp.log((1 - x) * (1 + x))
    middle = 2 / (math.pi * 0.147) + log / 2
    return math.sqrt(2) * xp.copysign(xp.sqrt(xp.sqrt(middle * middle - log / 0.147) - middle), x)


def transformed(scores: Tensor, name: str) -> Tensor:
    if choice("post_transform", name, *TRANSFORMS) == "SOFTMAX_ZERO":
        return network.softmax(select(abs(scores) > 1e-7, scores, -np.inf))
    if name == "PROBIT":
        return _probit(scores)
    return scores if name == "NONE" else network.softmax(scores) if name == "SOFTMAX" else network.sigmoid(scores)

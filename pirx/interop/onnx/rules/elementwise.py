"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pirx.interop.bfloat16 import rounded_to_bfloat16
from pirx.interop.lowerer import Node
from pirx.interop.onnx.dtypes import BFLOAT16
from pirx.interop.onnx.rules.common import arithmetic, dtype_of, rule
from pirx.interop.rules import binary, choice, divide, scalar, stored, unary
from pirx.ir.types import F32, F64
from pirx.ops.basic import cast, require, select
from pirx.ops.composites import network
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor

_UNARY = {
    **{
        name: name.lower()
        for name in ["Abs", "Ceil", "Cos", "Cosh", "Exp", "Expm1", "Floor", "IsNaN", "Log", "Log1p", "Reciprocal"]
    },
    **{
        name: name.lower()
        for name in ["Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"]
    },
    **{"Neg": "negative", "Round": "rint", "Not": "logical_not", "BitwiseNot": "invert"},
}
_BINARY = {
    **{"Add": "add", "Sub": "subtract", "Mul": "multiply", "MatMul": "matmul"},
    **{"And": "logical_and", "Or": "logical_or", "Xor": "logical_xor"},
    **{"BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor"},
    **{"Equal": "equal", "Less": "less", "Greater": "greater"},
    **{"LessOrEqual": "less_equal", "GreaterOrEqual": "greater_equal"},
}


for _name, _function in _UNARY.items():
    rule(_name)(unary(getattr(xp, _function)))
for _name, _function in _BINARY.items():
    rule(_name)(binary(getattr(xp, _function)))

rule("Div")(divide)
arithmetic("Sum")(lambda *xs: functools.reduce(xp.add, xs))
arithmetic("Mean")(lambda *xs: functools.reduce(xp.add, xs) / len(xs))
rule("Max")(lambda *xs: functools.reduce(xp.maximum, xs))
rule("Min")(lambda *xs: functools.reduce(xp.minimum, xs))
rule("Where")(lambda condition, x, y: select(condition, x, y))
rule("CastLike", "saturate round_mode")(lambda x, like: cast(x, like.dtype))
rule("Erf")(lambda x: cast(network.erf(x), x.dtype))
rule("Relu")(network.relu)
arithmetic("Sigmoid")(network.sigmoid)
arithmetic("Softplus")(network.softplus)
arithmetic("Softsign")(lambda x: x / (1 + abs(x)))
arithmetic("Elu")(lambda x, *, alpha=1.0: network.elu(x, alpha))
arithmetic("Celu")(lambda x, *, alpha=1.0: alpha * network.elu(x / alpha))
rule("ThresholdedRelu")(lambda x, *, alpha=1.0: select(x > alpha, x, 0))
arithmetic("LeakyRelu")(lambda x, *, alpha=0.01: network.leaky_relu(x, alpha))
rule("PRelu")(network.leaky_relu)
arithmetic("HardSigmoid")(lambda x, *, alpha=0.2, beta=0.5: xp.clip(x * alpha + beta, 0, 1))
arithmetic("HardSwish")(lambda x: x * xp.clip(x / 6 + 0.5, 0, 1))
arithmetic("Selu")(lambda x, *, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * network.elu(x, alpha))
arithmetic("Shrink")(lambda x, *, bias=0.0, lambd=0.5: cast(select(abs(x) > lambd, x - xp.sign(x) * bias, 0), x.dtype))
arithmetic("Gelu")(
    lambda x, *, approximate="none": network.gelu(x, choice("approximate", approximate, "none", "tanh") == "tanh")
)


@rule("Cast", "saturate round_mode")
def _cast(x: Tensor, *, to: int) -> Tensor:
    return rounded_to_bfloat16(x) if to == BFLOAT16 else cast(x, dtype_of(to))


@rule("Mod")
def _modulo(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return xp.fmod(a, b) if choice("fmod", fmod, 0, 1) else a % b


@arithmetic("Pow")
def _power(x: Tensor, y: Tensor) -> Tensor:
    exponent = stored(y, lambda array: array.size == 1 and array.ndim <= x.ndim and array.item() in (2, 3))
    if exponent is not None:
        return x * x if exponent.item() == 2 else x * x * x
    if x.dtype.kind == "f" or y.dtype.kind == "f":
        working = np.promote_types(x.dtype, F32) if x.dtype.kind == "f" and x.dtype != y.dtype else x.dtype
        working = working if x.dtype.kind == "f" else F64
        return cast(xp.power(cast(x, working), cast(y, working)), x.dtype)
    y = cast(y, x.dtype)
    return select((y < 0) & (abs(x) != 1), 0, xp.power(x, abs(y)))


@rule("BitShift")
def _shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return x << y if choice("direction", direction, "LEFT", "RIGHT") == "LEFT" else x >> y


@rule("IsInf")
def _is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return xp.isinf(x)
    return xp.equal(x, -np.inf if detect_negative else np.inf if detect_positive else np.nan)


@rule("Clip")
def _clip(x: Tensor, low: Any = None, high: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    """A bound that is left out is the dtype's last finite number, so it clips an infinity."""
    top = np.finfo(x.dtype).max if x.dtype.kind == "f" else None
    low = scalar(low) if low is not None else min if min is not None else top and -top
    return xp.clip(x, low, scalar(high) if high is not None else top if max is None else max)


@rule("Dropout", "seed ratio is_test")
def _dropout(x: Tensor, rate: Any = None, training_mode: Tensor | None = None, *, node: Node) -> tuple[Tensor, Tensor]:
    if training_mode is not None:
        is_random = training_mode & (True if rate is None else rate != 0)
        require(~is_random, "Dropout in training mode is not supported", error="NotImplementedError")
    return x, xp.ones_like(x, bool if node.opset >= 10 else x.dtype)

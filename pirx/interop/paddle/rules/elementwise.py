"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pirx.interop.bfloat16 import rounded_to_bfloat16
from pirx.interop.paddle.rules.common import channels_first, dtype_of, rule
from pirx.interop.rules import binary, choice, divide, scalar, unary
from pirx.ops.basic import cast, select
from pirx.ops.composites import network, windows
from pirx.ops.composites.arguments import as_float, xp
from pirx.ops.tensor import Tensor

_SAME_NAME = """abs ceil floor trunc sign square isnan isinf isfinite logical_not bitwise_not"""
_FLOATING = (
    """exp expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh reciprocal"""
)
_BINARY = """add subtract multiply maximum minimum fmax fmin floor_divide remainder atan2 copysign nextafter
equal not_equal less_equal greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"""


def _on_floats(name: str) -> Any:
    return lambda x: getattr(xp, name)(x if x.dtype.kind == "f" else cast(x, "float32"))


for _name in _SAME_NAME.split():
    rule(_name)(unary(getattr(xp, _name)))
for _name in _FLOATING.split():
    rule(_name)(_on_floats(_name))
for _name in _BINARY.split():
    rule(_name)(binary(getattr(xp, _name)))

rule("less_than")(binary(xp.less))
rule("greater_than")(binary(xp.greater))
rule("elementwise_pow")(binary(xp.power))
rule("heaviside")(lambda x, y: cast(xp.heaviside(x, y), x.dtype))
rule("divide")(divide)
rule("pow")(lambda x, *, y: x ** (int(y) if x.dtype.kind != "f" else y))
rule("rsqrt")(lambda x: 1 / xp.sqrt(x))
rule("round")(lambda x, *, decimals=0: xp.round(x, decimals))
rule("erf")(network.erf)
rule("cast")(lambda x, *, dtype: rounded_to_bfloat16(x) if dtype == "bfloat16" else cast(x, dtype_of(dtype)))
rule("where")(lambda condition, x, y: select(condition, x, y))
rule("masked_fill")(lambda x, mask, value: select(mask, cast(value, x.dtype), x))
rule("lerp")(lambda x, y, weight: x + weight * (y - x))
rule("add_n")(lambda xs: functools.reduce(xp.add, xs))
rule("increment")(lambda x, *, value: x + cast(value, x.dtype))
rule("equal_all")(lambda x, y: xp.array_equal(x, y))
rule("isclose")(lambda x, y, rtol, atol, *, equal_nan: xp.isclose(x, y, scalar(rtol), scalar(atol), equal_nan))
rule("allclose")(lambda x, y, rtol, atol, *, equal_nan: xp.allclose(x, y, scalar(rtol), scalar(atol), equal_nan))

rule("relu")(network.relu)
rule("relu6")(lambda x: xp.clip(x, 0, 6))
rule("sigmoid")(network.sigmoid)
rule("silu swish")(network.silu)
rule("logsigmoid")(lambda x: -network.softplus(-x))
rule("softsign")(lambda x: x / (1 + abs(x)))
rule("tanh_shrink")(lambda x: x - xp.tanh(x))
rule("hardswish")(lambda x: x * xp.clip(x + 3, 0, 6) / 6)
rule("hardsigmoid")(lambda x, *, slope, offset: xp.clip(x * slope + offset, 0, 1))
rule("hardtanh")(lambda x, *, t_min, t_max: xp.clip(x, t_min, t_max))
rule("hardshrink")(lambda x, *, threshold: x * (abs(x) >= threshold))
rule("softshrink")(lambda x, *, threshold: x - xp.clip(x, -threshold, threshold))
rule("thresholded_relu")(lambda x, *, threshold, value=0.0: select(x > threshold, x, value))
rule("leaky_relu")(lambda x, *, negative_slope: network.leaky_relu(x, negative_slope))
rule("gelu")(lambda x, *, approximate: network.gelu(x, approximate))
rule("elu")(lambda x, *, alpha: network.elu(x, alpha))
rule("celu")(lambda x, *, alpha: select(x < 0, alpha * xp.expm1(xp.minimum(x, 0) / alpha), x))
rule("selu")(lambda x, *, scale, alpha: scale * network.elu(x, alpha))
rule("stanh")(lambda x, *, scale_a, scale_b: scale_b * xp.tanh(scale_a * x))
rule("mish")(lambda x, *, lambda_: x * xp.tanh(select(x > lambda_, x, network.softplus(x))))


@rule("softplus")
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    return select(x * beta > threshold, x, network.softplus(x * beta) / beta)


@rule("logit")
def _logit(x: Tensor, *, eps: float) -> Tensor:
    x = xp.clip(x, eps, 1 - eps) if eps else x
    return xp.log(x / (1 - x))


@rule("rrelu")
def _random_relu(x: Tensor, *, lower: float, upper: float, is_test: bool) -> Tensor:
    choice("is_test", is_test, True)
    return network.leaky_relu(x, (lower + upper) / 2)


@rule("swiglu")
def _swiglu(x: Tensor, y: Tensor | None = None) -> Tensor:
    gate, value = xp.split(x, 2, -1) if y is None else (x, y)
    return network.silu(gate) * value


@rule("prelu")
def _prelu(x: Tensor, alpha: Tensor, *, data_format: str, mode: str) -> Tensor:
    if choice("mode", mode, "all", "channel", "element") == "channel":
        return channels_first(
            data_format, x, lambda x: network.leaky_relu(x, windows.per_channel(xp.ravel(alpha), x.ndim))
        )
    return network.leaky_relu(x, scalar(alpha) if mode == "all" else xp.reshape(alpha, x.shape[1:]))


def _is(number: Tensor, value: int) -> bool:
    return number.array is not None and bool(number.array == value)


@rule("scale")
def _scale(x: Tensor, factor: Tensor, *, bias: float, bias_after_scale: bool) -> Tensor:
    factor, shift = cast(scalar(factor), x.dtype), cast(bias, x.dtype)
    x = x if bias_after_scale or _is(shift, 0) else x + shift
    x = x if _is(factor, 1) else x * factor
    return x + shift if bias_after_scale and not _is(shift, 0) else x


@rule("clip")
def _clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    def bound(given: Tensor) -> Tensor:
        if x.dtype.kind == "f" or given.dtype.kind != "f":
            return cast(scalar(given), x.dtype)
        limits, wide = np.iinfo(x.dtype), as_float(scalar(given))
        return select(wide >= limits.max, limits.max, select(wide <= limits.min, limits.min, cast(wide, x.dtype)))

    return xp.clip(x, bound(low), bound(high))


@rule("dropout", "seed fix_seed")
def _dropout(
    x: Tensor, seed_tensor: Any = None, rate: Any = None, *, is_test: bool, mode: str, p: float = 0.0
) -> Tensor:
    rate = cast(p, x.dtype) if rate is None else cast(scalar(rate), x.dtype)
    choice("is_test", is_test or _is(rate, 0), True)
    is_scaled = choice("mode", mode, "upscale_in_train", "downgrade_in_infer") == "downgrade_in_infer"
    return x * (1 - rate) if is_scaled and not _is(rate, 0) else x


@rule("bitwise_right_shift")
def _right_shift(x: Tensor, y: Tensor, *, is_arithmetic: bool) -> Tensor:
    dtype = x.dtype if is_arithmetic else f"u{x.dtype.itemsize}"
    return cast(cast(x, dtype) >> cast(y, dtype), x.dtype)


rule("bitwise_left_shift", "is_arithmetic")(binary(xp.left_shift))

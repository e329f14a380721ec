"""Primitives that bring values into a program, convert them or check them."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import FAULTS, OperandError, fault
from pirx.ir import Effect, TensorType
from pirx.ir.attributes import DTypeName, Ints
from pirx.ir.inference import ANY, Operand, Rule, fill_message
from pirx.ir.types import BOOL, I64, INDEX, PREDICATE, Array, type_of
from pirx.ops.basic import cast
from pirx.ops.primitive import Linear, Primitive, primitive, sample
from pirx.ops.tensor import Tensor


@primitive("constant")
class Constant(Primitive):
    """The tensor `value`."""

    samples = (sample(value=np.array([[1.5, -0.0], [np.nan, -np.inf]])), sample(value=np.int64(-(2**63))))

    def infer(self, rule: Rule, *, value: Array) -> TensorType:
        if type_of(value) in (INDEX, PREDICATE):
            rule.known = int(value)
        return type_of(value)

    def kernel(self, *, value: Array) -> Array:
        return value


@primitive("parameter")
class ReadParameter(Primitive):
    """The program's parameter `name`."""

    def infer(self, rule: Rule, *, name: str, dtype: DTypeName, shape: Ints) -> TensorType:
        return TensorType(np.dtype(dtype), shape)


@primitive("dim")
class Dimension(Primitive):
    """The size of `x` along `axis`."""

    samples = (sample("f32[n,3]", axis=0), sample("bool[2,n]", axis=0))

    def infer(self, rule: Rule, x: Operand, *, axis: int) -> TensorType:
        shape = rule.tensor(x, ANY).shape
        rule.known = shape[rule.axis(axis, len(shape))]
        return INDEX

    def takes_complex(self, **attrs: Any) -> bool:
        return True

    def kernel(self, x: Array, *, axis: int) -> Any:
        return np.int64(x.shape[axis])


@primitive("iota")
class Iota(Primitive):
    """0, 1, and so on below `count`."""

    reads_sizes = True
    samples = (sample(5), sample(0))

    def infer(self, rule: Rule, count: Operand) -> TensorType:
        return TensorType(I64, (rule.size(count),))

    def kernel(self, count: Array) -> Array:
        return np.arange(int(count), dtype=I64)


@primitive("cast")
class Cast(Linear):
    """`x.astype(dtype)`. As in NumPy, a float that the integer `dtype` cannot hold gives an unspecified value."""

    samples = (
        *(sample(f"{source}[n]", dtype=target) for source in ("i64", "u8", "bool") for target in ("int8", "float32")),
        *(sample("f64[n]", dtype=target) for target in ("bool", "float16", "float32")),
        sample("f16[n]", dtype="float64"),
        sample("u64[n]", dtype="float64"),
        sample(np.array([-2.9, -0.5, 0.5, 100.7], "float32"), dtype="int32"),
    )

    def infer(self, rule: Rule, x: Operand, *, dtype: DTypeName) -> TensorType:
        result = TensorType(np.dtype(dtype), rule.tensor(x).shape)
        if result.dtype.kind == "c":
            raise OperandError("it gives real numbers; `complex` makes others")
        if result == INDEX:
            rule.known = x.known
        return result

    def kernel(self, x: Array, *, dtype: str) -> Array:
        return x.astype(dtype)

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *, dtype: str) -> Tensor:
        return cast(grad, x.dtype)


@primitive("check")
class Check(Primitive):
    """Fault with the built-in `error` unless `condition` holds. The rank-0 `values` fill each `{}` of `message`."""

    effect = Effect.EFFECTFUL
    samples = (sample(np.True_, 3, message="{} is fine", error="ValueError"),)

    def infer(self, rule: Rule, condition: Operand, *values: Operand, message: str, error: str) -> None:
        if condition.type != TensorType(BOOL) or any(rule.tensor(value).rank for value in values):
            raise OperandError(f"it takes a {PREDICATE} and values of rank 0")
        if error not in FAULTS:
            raise OperandError(f"`error` should be one of {', '.join(FAULTS)}, not {error!r}")

    def kernel(self, condition: Array, *values: Array, message: str, error: str) -> None:
        if not condition:
            raise fault(error, fill_message(message, (value[()] for value in values)))

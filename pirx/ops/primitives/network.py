"""Matrix products and normalizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import OperandError
from pirx.ir import TensorType, dims
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import F32, Array
from pirx.ops import basic
from pirx.ops.primitive import Primitive, primitive, sample
from pirx.ops.tensor import Tensor, apply, from_dim


def widened(x: Array) -> Array:
    """`x` in the dtype that sums are kept in."""
    return x.astype(np.promote_types(x.dtype, F32), copy=False)


def _swapped(x: Tensor) -> Tensor:
    return basic.move_axis(x, x.ndim - 1, x.ndim - 2)


def _as_matrix(x: Tensor) -> Tensor:
    return basic.reshape(x, (from_dim(dims.product(x.dims[:-1])), x.shape[-1]))


def _finite_unless(is_used: Tensor, factor: Tensor) -> Tensor:
    """A factor of a sum of products, with no infinity or NaN where only gradients of zero multiply it."""
    return basic.select(is_used | (abs(factor) < np.inf), factor, 0)


def _is_row_used(grad: Tensor, axis: int = -1) -> Tensor:
    return basic.reduce("reduce_any", grad != 0, [axis % grad.ndim], keepdims=True)


class Product(Primitive):
    """It is linear in each of its two operands."""

    def jvp(self, position: int, tangent: Tensor, out: Tensor, a: Tensor, b: Tensor, **attrs: Any) -> Tensor:
        return apply(self.name, *((a, tangent) if position else (tangent, b)), **attrs)


@primitive("matmul")
class Matmul(Product):
    """`a @ b`, for ranks from 2 up. `b` is a matrix, or has the same leading sizes as `a`."""

    samples = (
        *(sample(f"{name}[n,7]", f"{name}[7,3]") for name in ("f64", "f32", "f16", "i32", "u8")),
        sample("f64[2,3,n]", "f64[2,n,4]"),
        sample("f64[2,n,3]", "f64[3,1]"),
        sample("f32[13,n]", "f32[n,70]"),
    )

    def infer(self, rule: Rule, a: Operand, b: Operand) -> TensorType:
        left, right = rule.tensor(a, "iuf"), rule.tensor(b, "iuf")
        if min(left.rank, right.rank) < 2:
            raise OperandError("both operands should have rank 2 or more")
        batch = left.shape[:-2] if right.rank == 2 else rule.same_shape(left.shape[:-2], right.shape[:-2])
        rule.same_size(left.shape[-1], right.shape[-2], "the inner sizes of a matrix product differ: {} and {}")
        return TensorType(rule.same_dtype(left, right), (*batch, left.shape[-2], right.shape[-1]))

    def kernel(self, a: Array, b: Array) -> Any:
        return np.matmul(a, b)

    def vjp(self, position: int, grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
        if position == 0:
            rows = range(grad.ndim - 1) if b.ndim == 2 else [grad.ndim - 2]
            is_used = basic.reduce("reduce_any", grad != 0, rows, keepdims=b.ndim > 2)
            return apply("matmul", grad, _swapped(_finite_unless(is_used, b)))
        a = _finite_unless(_is_row_used(grad), a)
        if b.ndim == 2:
            a, grad = _as_matrix(a), _as_matrix(grad)
        return apply("matmul", _swapped(a), grad)


@primitive("softmax")
class Softmax(Primitive):
    """`exp(x - max(x))`, scaled to sum to one along `axis`."""

    samples = (sample("f32[n,19]", axis=1), sample("f64[2,n]", axis=1), sample("f64[4,n]", axis=0))

    def infer(self, rule: Rule, x: Operand, *, axis: int) -> TensorType:
        type_ = rule.tensor(x, "f")
        rule.axis(axis, type_.rank)
        return type_

    def kernel(self, x: Array, *, axis: int) -> Any:
        powers = np.exp(widened(x) - x.max(axis, keepdims=True, initial=-np.inf))
        return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype, copy=False)

    def expand(self, x: Tensor, *, axis: int) -> Tensor:
        wide = basic.cast(x, np.promote_types(x.dtype, F32))
        may_be_empty = not dims.less_equal(1, x.dims[axis])
        padded = basic.pad(wide, {axis: (0, int(may_be_empty))}, -np.inf)
        powers = apply("exp", wide - basic.reduce("reduce_max", padded, [axis], keepdims=True))
        return basic.cast(powers / basic.reduce("reduce_sum", powers, [axis], keepdims=True), x.dtype)

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Tensor:
        part = out * (grad - basic.reduce("reduce_sum", grad * out, [axis], keepdims=True))
        return basic.masked(_is_row_used(grad, axis), part)


def _row_mean(x: Tensor) -> Tensor:
    return basic.reduce("reduce_sum", x, [x.ndim - 1], keepdims=True) / x.shape[-1]


def _standardize(x: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    centred = x - _row_mean(x)
    deviation = apply("sqrt", _row_mean(centred * centred) + epsilon)
    return centred / deviation, deviation


@primitive("layer_norm")
class LayerNorm(Primitive):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, along the last axis."""

    samples = (
        sample("f32[n,19]", "f32[19]", "f32[19]", epsilon=1e-5),
        sample("f64[2,2,n]", "f64[n]", "f64[n]", epsilon=0.1),
    )

    def infer(self, rule: Rule, x: Operand, scale: Operand, bias: Operand, *, epsilon: float) -> TensorType:
        type_ = rule.tensor(x, "f")
        rule.axis(0, type_.rank)
        for vector in map(rule.tensor, (scale, bias)):
            rule.same_dtype(type_, vector)
            rule.same_shape(type_.shape[-1:], vector.shape)
        return type_

    def kernel(self, x: Array, scale: Array, bias: Array, *, epsilon: float) -> Any:
        centred = widened(x) - widened(x).sum(-1, keepdims=True) / x.shape[-1]
        variance = (centred * centred).sum(-1, keepdims=True) / x.shape[-1]
        return (centred / np.sqrt(variance + epsilon) * scale + bias).astype(x.dtype, copy=False)

    def expand(self, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
        standard, _ = _standardize(basic.cast(x, np.promote_types(x.dtype, F32)), epsilon)
        return basic.cast(standard * scale + bias, x.dtype)

    def vjp(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float
    ) -> Tensor:
        standard, deviation = _standardize(x, epsilon)
        if position:
            terms = basic.masked(grad, grad * standard) if position == 1 else grad
            return basic.reduce("reduce_sum", terms, range(x.ndim - 1))
        grad = basic.masked(grad, grad * scale)
        part = (grad - _row_mean(grad) - standard * _row_mean(grad * standard)) / deviation
        return basic.masked(_is_row_used(grad), part)

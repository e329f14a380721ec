"""Primitives that take complex numbers apart and put them together. Arithmetic is on the parts.

The gradient of a complex tensor holds that of its real part, and as its imaginary part that of the other.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import OperandError
from pirx.ir import TensorType
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import F32, F64, Array, complex_dtype, part_dtype
from pirx.ops.basic import from_parts, parts_of
from pirx.ops.primitive import Linear, primitive, register, sample
from pirx.ops.tensor import Tensor


class Part(Linear):
    """That part of the complex `z`."""

    samples = (sample("c128[n,2]"), sample("c64[n]"), sample("c128[]"))

    def infer(self, rule: Rule, z: Operand) -> TensorType:
        type_ = rule.tensor(z, "c")
        return TensorType(part_dtype(type_.dtype), type_.shape)

    def kernel(self, z: Array) -> Any:
        return getattr(z, self.name)

    def vjp(self, position: int, grad: Tensor, out: Tensor, z: Tensor) -> Tensor:
        return from_parts(grad, 0) if self.name == "real" else from_parts(0, grad)


register("real", Part())
register("imag", Part())


@primitive("complex")
class FromParts(Linear):
    """The complex tensor with these parts, which are both f32 or both f64, and have one shape."""

    samples = (sample("f64[n,2]", "f64[n,2]"), sample("f32[n]", "f32[n]"), sample("f64[]", "f64[]"))

    def infer(self, rule: Rule, real: Operand, imag: Operand) -> TensorType:
        types = rule.tensor(real), rule.tensor(imag)
        if rule.same_dtype(*types) not in (F32, F64):
            raise OperandError(f"the parts should be f32 or f64, not {types[0]}")
        return TensorType(complex_dtype(types[0].dtype), rule.same_shape(types[0].shape, types[1].shape))

    def kernel(self, real: Array, imag: Array) -> Any:
        result = np.empty(real.shape, complex_dtype(real.dtype))
        result.real, result.imag = real, imag
        return result[()]

    def vjp(self, position: int, grad: Tensor, out: Tensor, real: Tensor, imag: Tensor) -> Tensor:
        return parts_of(grad)[position]

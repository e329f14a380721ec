"""Puts ONNX's own ops in the place of the quantization that a program spells out, so that a runtime computes in int8.

Those are the integer ops. Pairs of Quantize and Dequantize would not do: ONNX Runtime computes a convolution between
them in float32 unless its result is quantized at once, and a batch norm or a residual prevents that.
"""

from __future__ import annotations

import numpy as np

from pirx.ir import Builder, Operation, Program, TensorType, Value
from pirx.ir.types import F32, Array
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.tensor import Tensor, building
from pirx.passes.quantized import I32, U8, Product, replace_products, rounding_of
from pirx.passes.simplification import constant_of


def use_integer_ops(program: Program) -> None:
    """In place, for a program whose types are inferred. It leaves dead code."""
    replace_products(program, _integer_product)
    builder = Builder(program)
    for rounding in list(filter(None, map(rounding_of, program.walk()))):
        type_ = rounding.codes.tensor_type
        if rounding.highest - rounding.lowest < 255:
            continue
        builder.location = rounding.ops[-1].location
        with building(builder), builder.inserting_before(rounding.ops[-1]):
            step = cast(Tensor(rounding.step) if rounding.step else 1, F32)
            zero = cast(Tensor(rounding.zero) if rounding.zero else 0, type_.dtype)
            operands = [rounding.x, *(basic.reshape(part, ()).value for part in (step, zero))]
            op = Operation("onnx.QuantizeLinear", operands, [type_], None, (), builder.location)
            rounding.codes.replace_uses(builder.insert(op).result())


def _unsigned(codes: Tensor) -> Tensor:
    """ONNX Runtime's products of unsigned and signed bytes saturate on some processors, and convolve slowly on all."""
    return codes if codes.dtype == U8 else cast(cast(codes, I32) + np.int32(128), U8)


def _stored(program: Program, value: Value) -> Array | None:
    while op := value.produced_by("reshape"):
        value = op.operands[0]
    parameter = value.produced_by("parameter")
    return program.parameters[parameter.attrs["name"]] if parameter else constant_of(value)


def _integer_product(builder: Builder, product: Product) -> Tensor | None:
    if not product.has_integer_sums():
        return None
    op, a, b = product
    x, w, zeros = a.part(a.codes), b.part(b.codes), product.weight_zeros()
    if product.is_conv and b.zero is not None and zeros.ndim:  # ONNX Runtime takes one for all filters
        stored = _stored(builder.program, b.zero)
        if stored is None or stored.min() != stored.max():
            return None
        zeros = cast(int(stored.min()), I32)
    operands = [_unsigned(part).value for part in (x, w, product.shared_zero(), cast(zeros, w.dtype))]
    name = "onnx.ConvInteger" if product.is_conv else "onnx.MatMulInteger"
    sums = Operation(name, operands, [TensorType(I32, op.result().tensor_type.shape)], op.attrs, (), op.location)
    summed_in = F32 if product.depth * 255 < 2**24 else I32  # an exact sum of integers takes ONNX several nodes
    return product.from_sums(Tensor(builder.insert(sums).result()), product.column_sums(summed_in))

"""Gives the products of quantized tensors to the integer kernels."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pirx.ir import Builder, Operation, Program, TensorType, Value
from pirx.ir.types import F32, F64, I64
from pirx.native.optimize.fixed import fixed_values
from pirx.native.optimize.kernel_choice import suits_integers
from pirx.ops.basic import cast
from pirx.ops.tensor import Tensor, apply
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.quantized import I8, I32, LARGEST_TERM, U8, Product, quantized_products, replace_products


def fuse_integer_products(program: Program) -> None:
    """In place, for a program whose types are inferred."""
    if not quantized_products(program):
        return
    fixed = fixed_values(program)

    def replacement(builder: Builder, product: Product) -> Tensor | None:
        return _by_kernel(builder, product) if _suits_kernel(product, fixed) else _in_floats(product)

    replace_products(program, replacement)
    remove_dead_code(program)


def _suits_kernel(product: Product, fixed: Mapping[Value, object]) -> bool:
    op, _, b = product
    is_fixed = b.codes in fixed and (b.zero is None or b.zero in fixed)
    return is_fixed and product.has_integer_sums() and suits_integers(op)


def _by_kernel(builder: Builder, product: Product) -> Tensor:
    op, a, b = product
    x, w = a.part(a.codes), b.part(b.codes)
    shift = 128 * (w.dtype == U8)
    zeros = Tensor(builder.constant(np.full(int(w.shape[product.column_axis]), -shift, I32))) + product.weight_zeros()
    signed = cast(w ^ np.uint8(128), I8) if shift else w
    column_sums = product.column_sums()
    operands = [part.value for part in (x, signed, product.shared_zero(), zeros, column_sums)]
    sums = TensorType(I32, op.result().tensor_type.shape)
    fused = Operation(f"native.integer_{op.name}", operands, [sums], op.attrs, (), op.location)
    return product.from_sums(Tensor(builder.insert(fused).result()), column_sums)


def _in_floats(product: Product) -> Tensor | None:
    """An integer product that no kernel takes, such as a grouped one, in a float that holds it exactly."""
    op = product.op
    dtype, exact = op.result().tensor_type.dtype, F32 if product.depth * LARGEST_TERM <= 2**24 else F64
    if dtype not in (I32, F64) or dtype == exact:
        return None
    result = apply(op.name, *(cast(Tensor(value), exact) for value in op.operands), **op.attrs)
    return cast(result, I64) if exact == F64 else result  # so that it wraps around as an int32 would

"""Finds the products of quantized tensors, and gives them to the integer kernel.

A quantized tensor is `(codes - zero) * scale` in ordinary ops, where `codes` has 8 bits and the other two are optional.
That covers ONNX's integer ops, its QLinear ops, its pairs of Quantize and Dequantize, and `pirx.quantize`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pirx.ir import Builder, Operation, Program, TensorType, Value, rule_of
from pirx.ir.types import DTYPES, F32, F64, I64
from pirx.native.optimize.fixed import fixed_values
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.tensor import Tensor, apply, building
from pirx.passes.broadcasts import unbroadcast
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.simplification import constant_of

I8, U8, I32 = (DTYPES[name] for name in ("i8", "u8", "i32"))
_HOLD_DIFFERENCES = (DTYPES["i16"], I32, I64, F32, F64)
_LARGEST_TERM = 255 * 255
_EXACT_IN_I32, _EXACT_IN_F32 = 2**31 // _LARGEST_TERM, 2**24 // _LARGEST_TERM


class _Quantized(NamedTuple):
    """`zero` and `scale` are as they were before any broadcast."""

    codes: Value
    zero: Value | None = None
    scale: Value | None = None
    perm: tuple[int, ...] | None = None
    """Of a transpose that follows."""

    def part(self, value: Value | None) -> Tensor | None:
        """One of the three, with the rank and the order of axes of the whole."""
        if value is None:
            return None
        x = basic.expand_dims(Tensor(value), range(self.codes.tensor_type.rank - value.tensor_type.rank))
        return x if self.perm is None else basic.transpose(x, self.perm)

    def varying_axes(self, value: Value | None) -> set[int]:
        rank, shape = self.codes.tensor_type.rank, () if value is None else value.tensor_type.shape
        axes = {axis for axis, size in enumerate(shape, rank - len(shape)) if size != 1}
        return axes if self.perm is None else set(map(self.perm.index, axes))


def _uncast(value: Value) -> Value:
    """What `value` comes from by casts that keep any difference of two codes."""
    while value.tensor_type.dtype in _HOLD_DIFFERENCES and (op := value.produced_by("cast")):
        value = op.operands[0]
    return value


def _centred(value: Value) -> _Quantized | None:
    value = _uncast(value)
    if value.tensor_type.dtype in (I8, U8):
        return _Quantized(value)
    op = value.produced_by("subtract")
    if op is None or value.tensor_type.dtype not in _HOLD_DIFFERENCES:
        return None
    codes, zero = _uncast(op.operands[0]), _uncast(unbroadcast(op.operands[1]))
    dtype, known = codes.tensor_type.dtype, constant_of(zero)
    if dtype not in (I8, U8) or codes.tensor_type.shape != value.tensor_type.shape:
        return None
    fits = zero.tensor_type.dtype == dtype or (
        known is not None and np.isin(known, range(256) if dtype == U8 else range(-128, 128)).all()
    )
    return _Quantized(codes, zero) if fits else None


def _quantized(value: Value) -> _Quantized | None:
    if op := value.produced_by("transpose"):
        inner = _quantized(op.operands[0])
        return inner._replace(perm=tuple(op.attrs["perm"])) if inner and inner.perm is None else None
    if (op := value.produced_by("multiply")) and value.tensor_type.dtype == F32:
        for codes, scale in (op.operands, op.operands[::-1]):
            if codes.type == value.type and (found := _centred(codes)):
                return found._replace(scale=unbroadcast(scale))
    return _centred(value)


def fuse_integer_products(program: Program) -> None:
    """In place, for a program whose types are inferred."""
    products = [op for op in program.walk() if op.name in ("matmul", "conv")]
    found = [(op, a, b) for op in products if (a := _quantized(op.operands[0])) and (b := _quantized(op.operands[1]))]
    if not found:
        return
    fixed, builder = fixed_values(program), Builder(program)
    for op, _, _ in found:
        a, b = map(_quantized, op.operands)  # afresh, since an operand may have been replaced
        if a is None or b is None or rule_of(op).types[0] != op.result().type:
            continue
        builder.location = op.location
        with building(builder), builder.inserting_before(op):
            result = _by_kernel(builder, op, a, b) if _suits_kernel(op, a, b, fixed) else _in_floats(op, a, b)
            if result is not None:
                _replace(op, result)
    remove_dead_code(program)


def _replace(op: Operation, result: Tensor) -> None:
    """ONNX's integer convolution is one of float64 and then a cast, which need not go through float64 now."""
    for user in [use.op for use in op.result().uses]:
        if user.name == "cast" and user.result().tensor_type.dtype == I32 and result.dtype in (I32, F32):
            user.set_operands([result.value])
    value = cast(result, op.result().tensor_type.dtype).value
    value.name = op.result().name
    op.result().replace_uses(value)
    op.erase()


def _depth(op: Operation) -> float:
    """The number of terms in each sum, or infinity if it is not known."""
    shape = op.operands[1].tensor_type.shape
    sizes = shape[1:] if op.name == "conv" else shape[-2:-1]
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)


def _suits_kernel(op: Operation, a: _Quantized, b: _Quantized, fixed: Mapping[Value, object]) -> bool:
    """The weights are fixed, and no scale or zero point varies along the sum."""
    is_conv, weights, result = op.name == "conv", op.operands[1].tensor_type, op.result().tensor_type
    if (op.attrs["groups"] != 1 if is_conv else weights.rank != 2) or weights.size == 0:
        return False
    if b.codes not in fixed or (b.zero is not None and b.zero not in fixed):
        return False
    rows, columns = ({0}, {0}) if is_conv else (set(range(result.rank - 1)), {1})
    is_apart = a.varying_axes(a.scale) <= rows and b.varying_axes(b.scale) | b.varying_axes(b.zero) <= columns
    suits_zero = a.varying_axes(a.zero) <= (set() if is_conv else rows)  # a convolution pads with it
    return is_apart and suits_zero and (result.dtype == I32 or _depth(op) <= _EXACT_IN_I32)


def _by_kernel(builder: Builder, op: Operation, a: _Quantized, b: _Quantized) -> Tensor:
    x, w, shape = a.part(a.codes), b.part(b.codes), op.result().tensor_type.shape
    assert x is not None and w is not None
    axis = 0 if op.name == "conv" else 1
    shift, columns = 128 * (w.dtype == U8), int(w.shape[axis])
    w = cast(w ^ np.uint8(128), I8) if shift else w
    zeros = Tensor(builder.constant(np.full(columns, -shift, I32)))
    if b.zero is not None:
        each = b.zero.tensor_type.size != 1
        zeros = zeros + basic.reshape(cast(Tensor(b.zero), I32), [columns] * each)
    sums = basic.reduce("reduce_sum", cast(w, I32), set(range(w.ndim)) - {axis}) - zeros * np.int32(_depth(op))
    is_by_row = bool(a.varying_axes(a.zero))  # the kernel takes one zero point for all
    zero = cast(0, x.dtype) if a.zero is None or is_by_row else basic.reshape(cast(Tensor(a.zero), x.dtype), ())
    operands = [part.value for part in (x, w, zero, zeros, sums)]
    fused = Operation(f"native.integer_{op.name}", operands, [TensorType(I32, shape)], op.attrs, (), op.location)
    result = Tensor(builder.insert(fused).result())
    if is_by_row:
        result = result - cast(a.part(a.zero), I32) * sums
    for side in (b, a):
        if side.scale is not None:
            scale = Tensor(side.scale) if side is b else a.part(side.scale)
            assert scale is not None
            if not side.varying_axes(side.scale):
                scale = basic.reshape(scale, ())
            elif side is b:
                scale = basic.reshape(scale, [columns, *[1] * (len(shape) - 2 if op.name == "conv" else 0)])
            result = cast(result, F32) * scale
    return result


def _in_floats(op: Operation, a: _Quantized, b: _Quantized) -> Tensor | None:
    """An integer product that the kernel does not take, such as a depthwise one, in a float that holds it exactly."""
    dtype, exact = op.result().tensor_type.dtype, F32 if _depth(op) <= _EXACT_IN_F32 else F64
    if dtype not in (I32, F64) or dtype == exact:
        return None
    result = apply(op.name, *(cast(Tensor(value), exact) for value in op.operands), **op.attrs)
    return cast(result, I64) if exact == F64 else result  # so that it wraps around as an int32 would

"""Recognizes quantization, which a program spells in ordinary ops, for the back ends that compute in integers.

A quantized tensor is `(codes - zero) * scale`, where `codes` has 8 bits and the other two are optional. That covers
ONNX's integer ops, its QLinear ops, its pairs of Quantize and Dequantize, and `pirx.quantize`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pirx.ir import Builder, Operation, Program, Value, rule_of
from pirx.ir.types import DTYPES, F32, F64, I64, DType
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.tensor import Tensor, building
from pirx.passes.broadcasts import number_of, unbroadcast
from pirx.passes.simplification import constant_of

I8, U8, I32 = (DTYPES[name] for name in ("i8", "u8", "i32"))
LARGEST_TERM = 255 * 255
_HOLD_DIFFERENCES = (DTYPES["i16"], I32, I64, F32, F64)


class Quantized(NamedTuple):
    """`zero` and `scale` are as they were before any broadcast."""

    codes: Value
    zero: Value | None = None
    scale: Value | None = None
    perm: tuple[int, ...] | None = None
    """Of a transpose that follows."""

    def part(self, value: Value) -> Tensor:
        """One of the three, with the rank and the order of axes of the whole."""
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


def _codes(dtype: DType) -> range:
    return range(256) if dtype == U8 else range(-128, 128)


def _zero_point(value: Value, dtype: DType) -> Value | None:
    """What `value` comes from, if that is sure to hold only codes of `dtype`."""
    zero = _uncast(unbroadcast(value))
    known = constant_of(zero)
    fits = zero.tensor_type.dtype == dtype or (known is not None and np.isin(known, _codes(dtype)).all())
    return zero if fits else None


def _centred(value: Value) -> Quantized | None:
    value = _uncast(value)
    if value.tensor_type.dtype in (I8, U8):
        return Quantized(value)
    op = value.produced_by("subtract")
    if op is None or value.tensor_type.dtype not in _HOLD_DIFFERENCES:
        return None
    codes = _uncast(op.operands[0])
    if codes.tensor_type.dtype not in (I8, U8) or codes.tensor_type.shape != value.tensor_type.shape:
        return None
    zero = _zero_point(op.operands[1], codes.tensor_type.dtype)
    return None if zero is None else Quantized(codes, zero)


def _quantized(value: Value) -> Quantized | None:
    if op := value.produced_by("transpose"):
        inner = _quantized(op.operands[0])
        return inner._replace(perm=tuple(op.attrs["perm"])) if inner and inner.perm is None else None
    if (op := value.produced_by("multiply")) and value.tensor_type.dtype == F32:
        for codes, scale in (op.operands, op.operands[::-1]):
            if codes.type == value.type and (found := _centred(codes)):
                return found._replace(scale=unbroadcast(scale))
    return _centred(value)


class Product(NamedTuple):
    """A `matmul` or a `conv` of inputs `a` and weights `b`."""

    op: Operation
    a: Quantized
    b: Quantized

    @property
    def is_conv(self) -> bool:
        return self.op.name == "conv"

    @property
    def column_axis(self) -> int:
        """Of the weights."""
        return 0 if self.is_conv else 1

    @property
    def depth(self) -> float:
        """The number of terms in each sum, or infinity if it is not known."""
        shape = self.op.operands[1].tensor_type.shape
        sizes = shape[1:] if self.is_conv else shape[-2:-1]
        return math.prod(size if isinstance(size, int) else math.inf for size in sizes)

    def has_integer_sums(self) -> bool:
        """Whether it is sums in int32 and then scales: none of those, and no zero point, varies along a sum."""
        (op, a, b), weights, result = self, self.op.operands[1].tensor_type, self.op.result().tensor_type
        if not isinstance(weights.size, int) or not weights.size or (op.name == "matmul" and weights.rank != 2):
            return False
        rows, columns = {0} if self.is_conv else set(range(result.rank - 1)), {self.column_axis}
        is_apart = a.varying_axes(a.scale) <= rows and b.varying_axes(b.scale) | b.varying_axes(b.zero) <= columns
        suits_zero = a.varying_axes(a.zero) <= (set() if self.is_conv else rows)  # a convolution pads with it
        return is_apart and suits_zero and (result.dtype == I32 or self.depth * LARGEST_TERM < 2**31)

    def shared_zero(self) -> Tensor:
        """The zero point of all inputs, as a code. It is 0 if each row has its own."""
        zero, dtype = self.a.zero, self.a.codes.tensor_type.dtype
        if zero is None or self.a.varying_axes(zero):
            return cast(0, dtype)
        return basic.reshape(cast(Tensor(zero), dtype), ())

    def weight_zeros(self) -> Tensor:
        """In int32: one for all, or a vector."""
        if self.b.zero is None:
            return cast(0, I32)
        size = self.b.zero.tensor_type.size
        return basic.reshape(cast(Tensor(self.b.zero), I32), [size] * (size != 1))

    def column_sums(self, summed_in: DType = I32) -> Tensor:
        """Of the weights less their zero points, in int32."""
        w = self.b.part(self.b.codes)
        totals = basic.reduce("reduce_sum", cast(w, summed_in), set(range(w.ndim)) - {self.column_axis})
        return cast(totals, I32) - self.weight_zeros() * np.int32(self.depth)

    def from_sums(self, sums: Tensor, column_sums: Tensor) -> Tensor:
        """The result, from the sums of the inputs less `shared_zero` times the weights less `weight_zeros`."""
        a, b = self.a, self.b
        if a.zero is not None and a.varying_axes(a.zero):
            sums = sums - cast(a.part(a.zero), I32) * column_sums
        scales = []
        if b.scale is not None:
            by_column = [b.scale.tensor_type.size, *[1] * (sums.ndim - 2 if self.is_conv else 0)]
            scales.append(basic.reshape(Tensor(b.scale), by_column if b.varying_axes(b.scale) else ()))
        if a.scale is not None:
            scales.append(a.part(a.scale) if a.varying_axes(a.scale) else basic.reshape(Tensor(a.scale), ()))
        for scale in scales:
            sums = cast(sums, F32) * scale
        return sums


def replace_products(program: Program, replacement: Callable[[Builder, Product], Tensor | None]) -> None:
    """In place, for a program whose types are inferred. It leaves dead code."""
    builder = Builder(program)
    for op in quantized_products(program):
        a, b = map(_quantized, op.operands)  # afresh, since an operand may have been replaced
        if a is None or b is None or rule_of(op).types[0] != op.result().type:
            continue
        builder.location = op.location
        with building(builder), builder.inserting_before(op):
            if (result := replacement(builder, Product(op, a, b))) is not None:
                _replace(op, result)


def quantized_products(program: Program) -> list[Operation]:
    return [op for op in program.walk() if op.name in ("matmul", "conv") and all(map(_quantized, op.operands))]


def _replace(op: Operation, result: Tensor) -> None:
    """ONNX's integer convolution is one of float64 and then a cast, which need not go through float64 now."""
    for user in [use.op for use in op.result().uses]:
        if user.name == "cast" and user.result().tensor_type.dtype == I32 == result.dtype:
            user.result().replace_uses(result.value)
        elif user.name == "cast" and user.result().tensor_type.dtype == I32 and result.dtype == F32:
            user.set_operands([result.value])
    value = cast(result, op.result().tensor_type.dtype).value
    value.name = op.result().name
    op.result().replace_uses(value)
    op.erase()


class Rounding(NamedTuple):
    """`clip(rint(x / step) + zero, lowest, highest)` in float32, cast to 8 bits. All but `x` are single numbers."""

    ops: tuple[Operation, ...]
    """In their order. Each but the last has only the next as a user."""
    step: Value | None
    zero: Value | None
    lowest: int
    highest: int

    @property
    def x(self) -> Value:
        return self.ops[0].operands[0]

    @property
    def codes(self) -> Value:
        return self.ops[-1].result()


def rounding_of(last: Operation) -> Rounding | None:
    """The rounding that ends in this op, if one does."""
    if last.name != "cast" or (dtype := last.result().tensor_type.dtype) not in (I8, U8):
        return None
    ops, value = [last], last.operands[0]
    type_ = value.tensor_type

    def take(name: str, accept: Callable[[Value], Value | None]) -> Value | None:
        """Step back over the op `name`, if `accept` makes something of its other operand."""
        nonlocal value
        op = value.produced_by(name)
        if op is None or len(value.uses) != 1 or op.parent is not last.parent or rule_of(op).guards:
            return None
        pair = op.operands[0], op.operands[-1]
        for x, other in (pair,) if name == "divide" else (pair, pair[::-1]):
            if x.type == type_ and (found := accept(other)) is not None:
                ops.append(op)
                value = x
                return found
        return None

    def bound(name: str) -> float | None:
        found = take(name, lambda other: other if number_of(other) in _codes(dtype) else None)
        return None if found is None else number_of(found)

    def single(found: Value | None) -> Value | None:
        return found if found is not None and found.tensor_type.size == 1 else None

    if type_.dtype != F32 or (highest := bound("minimum")) is None or (lowest := bound("maximum")) is None:
        return None
    zero = take("add", lambda other: single(_zero_point(other, dtype)))
    if lowest > highest or take("rint", lambda x: x) is None:
        return None
    step = take("divide", lambda other: single(unbroadcast(other)))
    return Rounding(tuple(reversed(ops)), step, zero, int(lowest), int(highest))

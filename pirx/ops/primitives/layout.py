"""Primitives that move elements about. Sizes and positions are `i64[]` operands; axes are attributes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from pirx.errors import OperandError
from pirx.ir import Dim, TensorType, dims
from pirx.ir.attributes import Ints
from pirx.ir.inference import ANY, Comparison, Operand, Rule
from pirx.ir.types import Array
from pirx.ops import basic
from pirx.ops.primitive import Linear, primitive, sample
from pirx.ops.tensor import Size, Tensor, apply

T = TypeVar("T")


def _per_axis(axes: Sequence[int], items: Sequence[T], count: int) -> Iterator[tuple[int, Sequence[T]]]:
    if len(items) != count * len(axes):
        raise OperandError(f"it takes {count} numbers for each of {len(axes)} axes, not {len(items)} in all")
    return ((axis, items[index * count : (index + 1) * count]) for index, axis in enumerate(axes))


@primitive("ensure_shape")
class EnsureShape(Linear):
    """`x`, checked to have these sizes."""

    reads_sizes = True
    samples = (sample("f64[2,3]", 2, 3),)

    def infer(self, rule: Rule, x: Operand, *sizes: Operand) -> TensorType:
        type_ = rule.tensor(x, ANY)
        return TensorType(type_.dtype, rule.same_shape([rule.integer(size) for size in sizes], type_.shape))

    def kernel(self, x: Array, *sizes: Array) -> Array:
        return x

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *sizes: Tensor) -> Tensor:
        return grad


@primitive("reshape")
class Reshape(Linear):
    """The elements of `x`, in C order, with these sizes."""

    reads_sizes = True
    samples = (sample("f64[2,6]", 3, 4), sample("i8[0,3]", 5, 0), sample("f32[1,1]"), sample("bool[]", 1))

    def infer(self, rule: Rule, x: Operand, *sizes: Operand) -> TensorType:
        type_, shape = rule.tensor(x, ANY), tuple(map(rule.size, sizes))
        rule.same_size(type_.size, dims.product(shape), "cannot reshape an array of {} elements into one of {}")
        return TensorType(type_.dtype, shape)

    def kernel(self, x: Array, *sizes: Array) -> Array:
        return np.reshape(x, tuple(map(int, sizes)))

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *sizes: Tensor) -> Tensor:
        return basic.reshape(grad, x.shape)


@primitive("broadcast_to")
class BroadcastTo(Linear):
    """`np.broadcast_to`. Whether a size is 1 may be known only at run time."""

    reads_sizes = True
    samples = (sample("f64[3,1]", 2, 3, 4), sample("i16[]", 0, 2), sample("f32[1]", 5), sample("u8[2,1]", 2, 0))

    def infer(self, rule: Rule, x: Operand, *sizes: Operand) -> TensorType:
        type_, shape = rule.tensor(x, ANY), tuple(map(rule.size, sizes))
        if type_.rank > len(shape):
            raise OperandError(f"cannot broadcast rank {type_.rank} to rank {len(shape)}")
        for own, size in zip(reversed(type_.shape), reversed(shape), strict=False):
            options = Comparison(own, "==", size), Comparison(own, "==", 1)
            rule.require(options, "cannot broadcast a size of {} to {}", own, size)
        return TensorType(type_.dtype, shape)

    def kernel(self, x: Array, *sizes: Array) -> Array:
        return np.broadcast_to(x, tuple(map(int, sizes)))

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *sizes: Tensor) -> Tensor:
        added = grad.ndim - x.ndim
        ones = [axis for axis, dim in enumerate(x.dims) if dim == 1]
        grad = basic.reduce("reduce_sum", grad, [*range(added), *(added + axis for axis in ones)])
        grad = basic.expand_dims(grad, ones)
        for axis, size in enumerate(x.shape):
            if not basic.sizes_equal(size, grad.shape[axis]) and basic.sizes_equal(size, 1) is None:
                sources = basic.elementwise("minimum", basic.iota(grad.shape[axis]), size - 1)
                zeros = basic.full((*grad.shape[:axis], size, *grad.shape[axis + 1 :]), 0, grad.dtype)
                grad = apply("scatter", zeros, grad, sources, axis=axis, mode="add")
        return grad


@primitive("transpose")
class Transpose(Linear):
    """Axis `i` of the result is axis `perm[i]` of `x`."""

    samples = (sample("f64[n,2,3]", perm=(2, 0, 1)), sample("u8[3,n]", perm=(1, 0)), sample("f32[]", perm=()))

    def infer(self, rule: Rule, x: Operand, *, perm: Ints) -> TensorType:
        type_ = rule.tensor(x, ANY)
        if sorted(perm) != list(range(type_.rank)):
            raise OperandError(f"{list(perm)} is not a permutation of {type_.rank} axes")
        return TensorType(type_.dtype, tuple(type_.shape[axis] for axis in perm))

    def kernel(self, x: Array, *, perm: Ints) -> Array:
        return np.transpose(x, perm)

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *, perm: Ints) -> Tensor:
        return basic.transpose(grad, map(perm.index, range(len(perm))))


def _window_shape(rule: Rule, x: TensorType, bounds: Sequence[Operand], axes: Ints) -> tuple[Dim, ...]:
    shape = list(x.shape)
    for axis, (first, length, stride) in _per_axis(rule.axes(axes, x.rank), bounds, 3):
        start, count, step, size = rule.integer(first), rule.size(length), rule.integer(stride), shape[axis]
        rule.require([Comparison(1, "<=", step), Comparison(step, "<=", -1)], "slice step cannot be zero")
        ends = start, start + (count - 1) * step
        is_forward = dims.less_equal(0, step)
        lows, highs = (ends, ends) if is_forward is None else ([ends[not is_forward]], [ends[is_forward]])
        for inside in (
            *(Comparison(0, "<=", end) for end in lows),
            *(Comparison(end + 1, "<=", size) for end in highs),
        ):
            message = "{} elements from position {} in steps of {} do not fit in a size of {}"
            rule.require([inside, Comparison(count, "==", 0)], message, count, start, step, size, error="IndexError")
        shape[axis] = count
    return tuple(shape)


def _window(rank: int, bounds: Sequence[Array], axes: Ints) -> tuple[Any, ...]:
    index = [slice(None)] * rank
    for axis, (start, count, step) in _per_axis(axes, [int(bound) for bound in bounds], 3):
        stop = start + (count - 1) * step + (1 if step > 0 else -1)
        index[axis] = slice(start, stop if stop >= 0 else None, step) if count else slice(0)
    return (*index, ...)


@primitive("slice")
class Slice(Linear):
    """A strided part of `x`: a start, a count and a step for each of `axes`. It must lie inside `x`, or be empty."""

    reads_sizes = True
    samples = (
        sample("f64[n,7]", 1, 3, 2, axes=(1,)),
        sample("i32[5,4]", 4, 5, -1, 3, 2, -2, axes=(0, 1)),
        sample("bool[n]", 9, 0, 1, axes=(0,)),
    )

    def infer(self, rule: Rule, x: Operand, *bounds: Operand, axes: Ints) -> TensorType:
        type_ = rule.tensor(x, ANY)
        return TensorType(type_.dtype, _window_shape(rule, type_, bounds, axes))

    def kernel(self, x: Array, *bounds: Array, axes: Ints) -> Any:
        return np.asarray(x)[_window(x.ndim, bounds, axes)]

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *bounds: Tensor, axes: Ints) -> Tensor:
        return apply("update_slice", basic.zeros_like(x), grad, *bounds, axes=axes)

    def add_vjp(self, total: Tensor, grad: Tensor, *bounds: Tensor, axes: Ints) -> Tensor:
        summed = apply("add", grad, apply("slice", total, *bounds, axes=axes))
        return apply("update_slice", total, summed, *bounds, axes=axes)


@primitive("update_slice")
class UpdateSlice(Linear):
    """`x` with the part that `slice` would take replaced by `update`, which has that part's shape or rank 0."""

    reads_sizes = True
    samples = (
        sample("f64[n,7]", "f64[n,3]", 1, 3, 2, axes=(1,)),
        sample("f64[5,4]", "f64[]", 4, 2, -1, 3, 2, -2, axes=(0, 1)),
        sample("u16[n]", "u16[0]", 0, 0, 1, axes=(0,)),
    )

    def infer(self, rule: Rule, x: Operand, update: Operand, *bounds: Operand, axes: Ints) -> TensorType:
        type_, part = rule.tensor(x, ANY), rule.tensor(update, ANY)
        rule.same_dtype(type_, part)
        shape = _window_shape(rule, type_, bounds, axes)
        if part.rank:
            rule.same_shape(shape, part.shape)
        return type_

    def kernel(self, x: Array, update: Array, *bounds: Array, axes: Ints) -> Array:
        result = np.array(x)
        result[_window(x.ndim, bounds, axes)] = update
        return result

    def vjp(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, update: Tensor, *bounds: Tensor, axes: Ints
    ) -> Tensor:
        if position == 0:
            return apply("update_slice", grad, basic.cast(0, grad.dtype), *bounds, axes=axes)
        return basic.sum_to_rank(apply("slice", grad, *bounds, axes=axes), update)


@primitive("concatenate")
class Concatenate(Linear):
    """The operands, one after another along `axis`."""

    samples = (sample("f64[n,2]", "f64[3,2]", "f64[n,2]", axis=0), sample("i8[2,n]", "i8[2,1]", axis=1))

    def infer(self, rule: Rule, first: Operand, *rest: Operand, axis: int) -> TensorType:
        types = [rule.tensor(operand, ANY) for operand in (first, *rest)]
        rule.axis(axis, min(type_.rank for type_ in types))
        others = types[0].shape[:axis] + types[0].shape[axis + 1 :]
        total = types[0].shape[axis]
        for type_ in types[1:]:
            others = rule.same_shape(others, type_.shape[:axis] + type_.shape[axis + 1 :])
            total = total + type_.shape[axis]
        return TensorType(rule.same_dtype(*types), (*others[:axis], total, *others[axis:]))

    def kernel(self, *parts: Array, axis: int) -> Array:
        return np.concatenate(parts, axis)

    def vjp(self, position: int, grad: Tensor, out: Tensor, *parts: Tensor, axis: int) -> Tensor:
        start: Size = sum(part.shape[axis] for part in parts[:position])
        return basic.take_window(grad, {axis: (start, parts[position].shape[axis], 1)})


@primitive("pad")
class Pad(Linear):
    """`x` with the rank-0 `value` around it: an amount before and one after, for each of `axes`."""

    reads_sizes = True
    samples = (sample("f64[n,2]", "f64[]", 1, 2, 0, 3, axes=(0, 1)), sample("u8[2,n]", "u8[]", 0, 1, axes=(1,)))

    def infer(self, rule: Rule, x: Operand, value: Operand, *amounts: Operand, axes: Ints) -> TensorType:
        type_ = rule.tensor(x, ANY)
        if rule.tensor(value, ANY) != TensorType(type_.dtype):
            raise OperandError(f"the value should be {TensorType(type_.dtype)}, not {value.type}")
        shape = list(type_.shape)
        for axis, (before, after) in _per_axis(rule.axes(axes, type_.rank), amounts, 2):
            shape[axis] = shape[axis] + rule.size(before) + rule.size(after)
        return TensorType(type_.dtype, tuple(shape))

    def kernel(self, x: Array, value: Array, *amounts: Array, axes: Ints) -> Array:
        shape, inside = list(x.shape), [slice(None)] * x.ndim
        for axis, (before, after) in _per_axis(axes, [int(amount) for amount in amounts], 2):
            inside[axis] = slice(before, before + shape[axis])
            shape[axis] += before + after
        result = np.full(shape, value, x.dtype)
        result[tuple(inside)] = x
        return result

    def vjp(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, value: Tensor, *amounts: Tensor, axes: Ints
    ) -> Tensor:
        inside = {axis: (before, x.shape[axis], 1) for axis, (before, _) in _per_axis(axes, amounts, 2)}
        if position == 0:
            return basic.take_window(grad, inside)
        return basic.sum_to_rank(basic.put_window(grad, basic.cast(0, grad.dtype), inside), value)

"""Primitives that index by data. A negative index counts from the end, and one out of range is a fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.errors import OperandError
from pirx.ir import Dim, Effect, TensorType
from pirx.ir.inference import ANY, DATA_DEPENDENT, Operand, Rule
from pirx.ir.types import I64, Array
from pirx.ops import basic
from pirx.ops.control import branch
from pirx.ops.index_bounds import is_within
from pirx.ops.primitive import Linear, Primitive, out_of_bounds, primitive, sample, wrap_index
from pirx.ops.primitives.elementwise import common_shape
from pirx.ops.tensor import Size, Tensor, apply

SCATTER_MODES = ("set", "add", "multiply", "minimum", "maximum")


def _picked_shape(rule: Rule, x: TensorType, indices: Sequence[Operand], axis: int) -> tuple[Dim, ...]:
    types = [rule.tensor(index) for index in indices]
    if not types or any(type_.dtype != I64 for type_ in types):
        raise OperandError("it takes one or more indices, all of them i64")
    rule.axis(axis, x.rank)
    rule.axis(axis + len(indices) - 1, x.rank)
    return (*x.shape[:axis], *common_shape(rule, types), *x.shape[axis + len(indices) :])


def _index(x: Array, indices: Sequence[Array], axis: int) -> tuple[Any, ...]:
    wrapped = (wrap_index(index, x.shape[at], f"axis {at} with size") for at, index in enumerate(indices, axis))
    return (*[slice(None)] * axis, *wrapped)


def check_index(index: Tensor, size: Size, what: str) -> None:
    """Emit the check that `wrap_index` makes."""
    constant = basic.constant_content(index)
    index = index if constant is None else Tensor(constant)
    inside = basic.elementwise("less_equal", apply("negative", size), index) & basic.elementwise("less", index, size)
    if not index.ndim:
        return basic.check(inside, out_of_bounds(what), index, size, error="IndexError")

    def report() -> list[Tensor]:
        indices, verdicts = (basic.reshape(item, [index.size]) for item in (index, inside))
        check_index(apply("gather", indices, apply("argmin", verdicts, axis=0), axis=0), size, what)
        return []

    branch(basic.reduce("reduce_all", inside, range(index.ndim)), list, report)


def _check_indices(x: Tensor, indices: Sequence[Tensor], axis: int) -> None:
    for at, index in enumerate(indices, axis):
        if not is_within(index.value, x.dims[at]):
            check_index(index, x.shape[at], f"axis {at} with size")


@primitive("gather")
class Gather(Linear):
    """`x[:, :, i, j]`, where `axis` colons come first. Indices are i64, of one shape or rank 0, and may be negative."""

    effect = Effect.MAY_FAULT
    samples = (
        sample("f64[4,n]", np.array([[3, -1], [0, 0]]), axis=0),
        sample("f64[n,3,4]", np.array([2, -3, 2]), np.array([1, 0, 1]), axis=1),
        sample("i8[3,4]", 1, -2, axis=0),
        sample("f32[2,3,n]", np.array([1, 0]), 2, axis=0),
        sample("bool[n]", np.zeros(0, I64), axis=0),
    )

    def infer(self, rule: Rule, x: Operand, *indices: Operand, axis: int) -> TensorType:
        type_ = rule.tensor(x, ANY)
        return TensorType(type_.dtype, _picked_shape(rule, type_, indices, axis))

    def kernel(self, x: Array, *indices: Array, axis: int) -> Any:
        return x[_index(x, indices, axis)]

    def check_data(self, x: Tensor, *indices: Tensor, axis: int) -> None:
        _check_indices(x, indices, axis)

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, *indices: Tensor, axis: int) -> Tensor:
        return self.add_vjp(basic.zeros_like(x), grad, *indices, axis=axis)

    def add_vjp(self, total: Tensor, grad: Tensor, *indices: Tensor, axis: int) -> Tensor:
        return apply("scatter", total, grad, *indices, axis=axis, mode="add")


@primitive("scatter")
class Scatter(Primitive):
    """`x` with `updates` combined, in order, into the elements that `gather` would pick. With "set" the last wins.

    `updates` has the shape that `gather` would give, or rank 0. `mode` is set, add, multiply, minimum or maximum.
    """

    effect = Effect.MAY_FAULT
    samples = (
        *(sample("f64[4,n]", "f64[3,n]", np.array([3, 0, -1]), axis=0, mode=mode) for mode in SCATTER_MODES),
        sample("f64[n,3,4]", "f64[]", np.array([2, -3, 2]), np.array([1, 0, 1]), axis=1, mode="set"),
        sample("u8[3,4]", "u8[]", 1, -2, axis=0, mode="add"),
        sample("bool[n]", "bool[0]", np.zeros(0, I64), axis=0, mode="set"),
    )

    def infer(self, rule: Rule, x: Operand, updates: Operand, *indices: Operand, axis: int, mode: str) -> TensorType:
        if mode not in SCATTER_MODES:
            raise OperandError(f"`mode` should be one of {', '.join(SCATTER_MODES)}, not {mode!r}")
        type_, part = rule.tensor(x, ANY if mode == "set" else "iuf"), rule.tensor(updates, ANY)
        rule.same_dtype(type_, part)
        shape = _picked_shape(rule, type_, indices, axis)
        if part.rank:
            rule.same_shape(shape, part.shape)
        return type_

    def kernel(self, x: Array, updates: Array, *indices: Array, axis: int, mode: str) -> Array:
        result, index = np.array(x, order="C"), _index(x, indices, axis)
        if mode == "set":
            result[index] = np.array(updates, order="C")  # NumPy walks reversed strides backwards
        else:
            getattr(np, mode).at(result, index, updates)
        return result

    def is_linear(self, **attrs: Any) -> bool:
        return attrs["mode"] in ("set", "add")

    def takes_complex(self, **attrs: Any) -> bool:
        return bool(attrs["mode"] == "set")

    def check_data(self, x: Tensor, updates: Tensor, *indices: Tensor, axis: int, mode: str) -> None:
        _check_indices(x, indices, axis)

    def vjp(
        self,
        position: int,
        grad: Tensor,
        out: Tensor,
        x: Tensor,
        updates: Tensor,
        *indices: Tensor,
        axis: int,
        mode: str,
    ) -> Tensor:
        def pick(source: Tensor) -> Tensor:
            return apply("gather", source, *indices, axis=axis)

        def put(target: Tensor, values: Any, how: str) -> Tensor:
            return apply("scatter", target, basic.cast(values, target.dtype), *indices, axis=axis, mode=how)

        if mode == "add":
            result = pick(grad) if position else grad
        elif mode == "set" and position == 0:
            result = put(grad, 0, "set")
        elif mode == "set":
            result = pick(grad)
            if any(index.ndim for index in indices):  # of updates to one element, only the last counts
                order = basic.reshape(basic.iota(result.size), result.shape)
                result = basic.select(pick(put(basic.full(x.shape, -1, I64), order, "set")) == order, result, 0)
        elif mode == "multiply" and position == 0:
            result = basic.masked(grad, put(grad, updates, mode))
        elif mode == "multiply":
            is_zero = updates == 0
            factors = basic.select(is_zero, 1, updates)
            other_zeros = pick(put(basic.zeros_like(x), is_zero, "add")) - is_zero
            result = basic.select(other_zeros == 0, pick(put(grad * x, factors, mode)) / factors, 0)
            result = basic.masked(pick(grad), result)
        else:
            kept, won = x == out, updates == pick(out)
            share = grad / put(basic.cast(kept, x.dtype), won, "add")
            result = basic.select(won, pick(share), 0) if position else basic.select(kept, share, 0)
        return basic.sum_to_rank(result, updates) if position else result


@primitive("nonzero")
class Nonzero(Primitive):
    """The positions at which the vector `mask` holds, ascending."""

    samples = (sample("bool[n]"),)

    def infer(self, rule: Rule, mask: Operand) -> TensorType:
        if rule.tensor(mask, "b").rank != 1:
            raise OperandError("the mask should have rank 1")
        return TensorType(I64, (DATA_DEPENDENT,))

    def kernel(self, mask: Array) -> Array:
        return np.flatnonzero(mask).astype(I64)

"""Reductions, scans and sorts. They keep their operand's dtype, and treat NaN as NumPy does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.ir import TensorType
from pirx.ir.attributes import Ints
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import I64, Array
from pirx.ops import basic
from pirx.ops.control import counted_loop
from pirx.ops.primitive import Primitive, register, sample
from pirx.ops.tensor import Tensor, apply

_SAMPLE_DTYPES = {
    "b": ("bool",),
    "iuf": ("f64", "f32", "f16", "i64", "u8"),
    "biuf": ("f64", "f32", "i32", "u8", "bool"),
}


def _require_elements(rule: Rule, name: str, type_: TensorType, axes: Ints) -> None:
    for axis in axes:
        rule.at_most(1, type_.shape[axis], f"{name.removeprefix('reduce_')} of an empty array has no value")


class Reduction(Primitive):
    """Combines the elements along the ascending `axes`, which the result lacks. An extreme of none is a fault."""

    def __init__(self, ufunc: np.ufunc, kinds: str, vjp: Callable[..., Tensor] | None = None) -> None:
        super().__init__()
        self.ufunc, self.kinds, self.vjp = ufunc, kinds, vjp
        size = "n" if ufunc.identity is not None else "n+1"
        self.samples = [sample(f"{name}[n,{size}]", axes=(1,)) for name in _SAMPLE_DTYPES[kinds]]
        first = _SAMPLE_DTYPES[kinds][0]
        self.samples += [sample(f"{first}[2,n,3]", axes=(0, 2)), sample(f"{first}[3,2]", axes=(0, 1))]

    def infer(self, rule: Rule, x: Operand, *, axes: Ints) -> TensorType:
        type_ = rule.tensor(x, self.kinds)
        rule.axes(axes, type_.rank)
        if self.ufunc.identity is None:
            _require_elements(rule, self.name, type_, axes)
        return TensorType(type_.dtype, tuple(dim for axis, dim in enumerate(type_.shape) if axis not in axes))

    def kernel(self, x: Array, *, axes: Ints) -> Any:
        return self.ufunc.reduce(x, axis=axes, dtype=x.dtype)

    def is_linear(self, **attrs: Any) -> bool:
        return self.ufunc is np.add


def _sum_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axes: Ints) -> Tensor:
    return basic.broadcast_to(basic.expand_dims(grad, axes) if grad.ndim else grad, x.shape)


def _product_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axes: Ints) -> Tensor:
    """By the products before and after each element, since dividing by it would fail at a zero."""

    def before(factors: Tensor, axis: int) -> Tensor:
        running = basic.pad(apply("cumprod", factors, axis=axis), {axis: (1, 0)}, 1)
        return basic.take_window(running, {axis: (0, factors.shape[axis], 1)})

    part = grad = basic.expand_dims(grad, axes)
    for axis in axes:
        part = part * before(x, axis) * basic.flip(before(basic.flip(x, [axis]), axis), [axis])
        x = basic.reduce("reduce_prod", x, [axis], keepdims=True)
    return basic.masked(grad, part)


def _extreme_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axes: Ints) -> Tensor:
    """Ties share the gradient."""
    won = x == basic.expand_dims(out, axes)
    count = basic.reduce("reduce_sum", basic.cast(won, x.dtype), axes)
    return basic.select(won, basic.expand_dims(grad / count, axes), 0)


register("reduce_sum", Reduction(np.add, "iuf", _sum_vjp))
register("reduce_prod", Reduction(np.multiply, "iuf", _product_vjp))
register("reduce_max", Reduction(np.maximum, "iuf", _extreme_vjp))
register("reduce_min", Reduction(np.minimum, "iuf", _extreme_vjp))
register("reduce_any", Reduction(np.logical_or, "b"))
register("reduce_all", Reduction(np.logical_and, "b"))


class AlongAxis(Primitive):
    """A running sum, product or extreme along `axis`, or a stable ascending sort with NaN last."""

    def __init__(self, function: Callable[..., Any], kinds: str, vjp: Callable[..., Tensor] | None = None) -> None:
        super().__init__()
        self.function, self.kinds, self.vjp = function, kinds, vjp
        self.samples = [sample(f"{name}[n,n+1]", axis=1) for name in _SAMPLE_DTYPES[kinds]]
        self.samples += [sample("f64[4,n,2]", axis=0)]

    def infer(self, rule: Rule, x: Operand, *, axis: int) -> TensorType:
        type_ = rule.tensor(x, self.kinds)
        rule.axis(axis, type_.rank)
        return self.result_type(rule, type_, axis)

    def result_type(self, rule: Rule, x: TensorType, axis: int) -> TensorType:
        return x

    def kernel(self, x: Array, *, axis: int) -> Any:
        return self.function(x, axis)

    def is_linear(self, **attrs: Any) -> bool:
        return self.name == "cumsum"


class FindExtreme(AlongAxis):
    """The first position of the extreme along `axis`, or of a NaN."""

    def result_type(self, rule: Rule, x: TensorType, axis: int) -> TensorType:
        _require_elements(rule, self.name, x, (axis,))
        return TensorType(I64, x.shape[:axis] + x.shape[axis + 1 :])


class Argsort(AlongAxis):
    """The positions that sort `x` along `axis`: ascending, stable, with NaN last."""

    def result_type(self, rule: Rule, x: TensorType, axis: int) -> TensorType:
        return TensorType(I64, x.shape)


def _add_along_axis(grad: Tensor, sources: Tensor, axis: int) -> Tensor:
    """The gradient of taking the elements at `sources` along `axis`."""
    spread = (basic.broadcast_to(index, grad.shape) for index in basic.indices_along(grad, sources, axis))
    return apply("scatter", basic.zeros_like(grad), grad, *spread, axis=0, mode="add")


def _cumsum_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Tensor:
    return basic.flip(apply("cumsum", basic.flip(grad, [axis]), axis=axis), [axis])


def _cumprod_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Tensor:
    """By a backward loop, since dividing by `x` would fail at a zero."""
    count = x.shape[axis]
    before = basic.pad(out, {axis: (1, 0)}, 1)

    def step(done: Tensor, later: Tensor, result: Tensor) -> list[Tensor]:
        def at(source: Tensor) -> Tensor:
            return apply("gather", source, count - 1 - done, axis=axis)

        total = later + at(grad)
        later, part = (basic.masked(total, total * at(factor)) for factor in (x, before))
        return [later, apply("scatter", result, part, count - 1 - done, axis=axis, mode="set")]

    zero = basic.full(x.shape[:axis] + x.shape[axis + 1 :], 0, x.dtype)
    gradient: Tensor = counted_loop(count, [zero, basic.zeros_like(x)], step)[1]
    return gradient


def _running_extreme_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Tensor:
    return _add_along_axis(grad, apply("cummax", basic.select(x == out, basic.positions(x, axis), 0), axis=axis), axis)


def _sort_vjp(position: int, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Tensor:
    return _add_along_axis(grad, apply("argsort", x, axis=axis), axis)


register("argmax", FindExtreme(lambda x, axis: np.argmax(x, axis).astype(I64), "biuf"))
register("argmin", FindExtreme(lambda x, axis: np.argmin(x, axis).astype(I64), "biuf"))
register("cumsum", AlongAxis(lambda x, axis: np.cumsum(x, axis, x.dtype), "iuf", _cumsum_vjp))
register("cumprod", AlongAxis(lambda x, axis: np.cumprod(x, axis, x.dtype), "iuf", _cumprod_vjp))
register("cummax", AlongAxis(np.maximum.accumulate, "iuf", _running_extreme_vjp))
register("cummin", AlongAxis(np.minimum.accumulate, "iuf", _running_extreme_vjp))
register("sort", AlongAxis(lambda x, axis: np.sort(x, axis, kind="stable"), "biuf", _sort_vjp))
register("argsort", Argsort(lambda x, axis: np.argsort(x, axis, kind="stable").astype(I64), "biuf"))

"""Reductions, scans, sorting and products."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pirx.interop import regions
from pirx.interop.paddle.rules.common import dtype_of, reduced_axes, rule
from pirx.interop.rules import binary, choice, integers, sizes, unary
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites import linalg, network, rearranging
from pirx.ops.composites.arguments import along, axis_of, flat, part, xp
from pirx.ops.composites.sorting import descending_order
from pirx.ops.tensor import Tensor, apply


def _register_reduction(names: str, reduce: Callable[..., Tensor]) -> None:
    @rule(names)
    def lowered(x: Tensor, given: Any = None, *, axis: Any = None, keepdim: bool, reduce_all: bool = False) -> Tensor:
        result = reduce(x, reduced_axes(x, axis if given is None else given, reduce_all), keepdims=keepdim)
        return result if reduce in (xp.any, xp.all) else cast(result, x.dtype)


def _register_search(name: str) -> None:
    @rule(name)
    def lowered(x: Tensor, axis: Tensor, *, keepdims: bool, flatten: bool, dtype: str) -> Tensor:
        return cast(
            getattr(xp, name)(x, None if flatten else integers(axis)[0], keepdims=keepdims), dtype_of(dtype, I64)
        )


for _names, _reduce in {"max amax": xp.max, "min amin": xp.min, "logsumexp": network.logsumexp}.items():
    _register_reduction(_names, _reduce)
for _names in ("mean", "prod", "all", "any"):
    _register_reduction(_names, getattr(xp, _names))
_register_search("argmax")
_register_search("argmin")


@rule("sum")
def _sum(x: Tensor, axis: Any, *, dtype: str, keepdim: bool) -> Tensor:
    usual = I64 if x.dtype.name in ("bool", "int32") else x.dtype
    return xp.sum(x, reduced_axes(x, axis), dtype_of(dtype, usual), keepdims=keepdim)


@rule("p_norm", "epsilon")
def _p_norm(x: Tensor, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    return linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, ord=porder)


@rule("frobenius_norm")
def _frobenius_norm(x: Tensor, axis: Any, *, keep_dim: bool, reduce_all: bool) -> Tensor:
    return linalg.vector_norm(x, axis=reduced_axes(x, axis, reduce_all), keepdims=keep_dim)


@rule("cumsum")
def _cumsum(x: Tensor, axis: Tensor, *, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    return rearranging.scan(
        "cumsum", flat(x) if flatten else x, 0 if flatten else integers(axis)[0], exclusive, reverse
    )


rule("cumprod")(
    lambda x, *, dim, exclusive=False, reverse=False: rearranging.scan("cumprod", x, dim, exclusive, reverse)
)
rule("mean_all")(lambda x: xp.mean(x))
rule("dist")(lambda x, y, *, p: linalg.vector_norm(x - y, ord=p))
rule("trace")(lambda x, *, offset, axis1, axis2: xp.trace(x, offset, axis1, axis2, x.dtype))
rule("topk", "sorted")(lambda x, k, *, axis, largest: network.top_k(x, sizes(k)[0], axis, largest))


@rule("argsort", "stable")
def _argsort(x: Tensor, *, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    order = descending_order(x, axis_of(axis, x.ndim)) if descending else xp.argsort(x, axis)
    return xp.take_along_axis(x, order, axis), order


@rule("kthvalue")
def _kth_value(x: Tensor, *, k: int, axis: int, keepdim: bool) -> tuple[Tensor, ...]:
    found = (part(both, axis_of(axis, x.ndim), k - 1, 1) for both in _argsort(x, axis=axis, descending=False))
    return tuple(item if keepdim else xp.squeeze(item, axis) for item in found)


@rule("searchsorted")
def _searchsorted(table: Tensor, values: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    if table.ndim == 1:
        found = xp.searchsorted(table, values, "right" if right else "left")
    else:
        found = xp.sum((xp.less_equal if right else xp.less)(table[..., None, :], values[..., None]), -1)
    return cast(found, "int32" if out_int32 else I64)


@rule("unique", "return_index return_inverse return_counts is_sorted")
def _unique(x: Tensor, *, axis: Any, dtype: str) -> tuple[Tensor, ...]:
    x, at = along(x, axis[0] if axis else None)
    values, *numbers = xp.unique(x, True, True, True, at)
    return values, *(cast(item, dtype_of(dtype)) for item in numbers)


@rule("bincount")
def _bincount(x: Tensor, weights: Tensor | None, minlength: Tensor) -> Tensor:
    counts = xp.bincount(x, weights, sizes(minlength)[0])
    return counts if weights is None or weights.dtype.name != "float32" else cast(counts, weights.dtype)


@rule("matmul")
def _matmul(x: Tensor, y: Tensor, *, transpose_x: bool, transpose_y: bool) -> Tensor:
    x, y = (
        xp.matrix_transpose(m) if turned and m.ndim > 1 else m for m, turned in ((x, transpose_x), (y, transpose_y))
    )
    return x @ y


@rule("bilinear")
def _bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result = xp.einsum("bi,oij,bj->bo", x, weight, y)
    return result if bias is None else result + bias


@rule("cross")
def _cross(x: Tensor, y: Tensor, *, axis: int) -> Tensor:
    """An axis of 9 stands for the first whose size is 3."""
    return xp.cross(x, y, axis=x.dims.index(3) if axis == 9 else axis)


rule("bmm mv")(binary(xp.matmul))
rule("dot")(binary(xp.vecdot))
rule("kron")(binary(xp.kron))
rule("einsum")(lambda xs, *, equation: xp.einsum(equation, *xs))
rule("inverse")(unary(linalg.inv))
rule("det")(unary(linalg.det))
rule("cholesky")(lambda x, *, upper: linalg.cholesky(x, upper=upper))


@rule("addmm baddbmm")
def _add_product(added: Tensor, x: Tensor, y: Tensor, *, beta: float, alpha: float) -> Tensor:
    """As in BLAS, a term whose factor is zero is not read."""
    scaled = alpha * (x @ y) if alpha else basic.zeros_like(x @ y)
    return beta * added + scaled if beta else scaled


@rule("solve")
def _solve(a: Tensor, b: Tensor) -> Any:
    """As in NumPy 1, `b` holds vectors if it has the shape of `a` less its last axis."""

    def for_vectors() -> list[Tensor]:
        return [linalg.solve(a, b[..., None])[..., 0]]

    if b.ndim == 1:
        return for_vectors()[0]
    if b.ndim != a.ndim - 1:
        return linalg.solve(a, b)
    is_batch = cast(xp.all([p == q for p, q in zip(a.shape, b.shape, strict=False)]), I64)
    return regions.switch(is_batch, {1: for_vectors, 0: lambda: [linalg.solve(a, b)]}, "the sizes do not fit")[0]


rule("matrix_power")(lambda x, *, n: linalg.matrix_power(x, n))
rule("multi_dot")(lambda xs: functools.reduce(xp.matmul, xs))


def _register_running_extreme(name: str) -> None:
    @rule(name)
    def lowered(x: Tensor, *, axis: int, dtype: str) -> tuple[Tensor, Tensor]:
        """Of equal extremes, the last gives its position."""
        axis = axis_of(axis, x.ndim)
        extremes = apply(name, x, axis=axis)
        reached = select((x == extremes) | xp.isnan(x), basic.positions(x, axis), 0)
        return extremes, cast(apply("cummax", reached, axis=axis), dtype_of(dtype))


def _register_median(name: str, median: Callable[..., Tensor]) -> None:
    @rule(name)
    def lowered(x: Tensor, *, axis: Any, keepdim: bool, mode: str) -> Tensor:
        choice("mode", mode, "avg")
        choice("dtype", x.dtype.name, "float16", "float32", "float64")
        return median(x, reduced_axes(x, axis), keepdims=keepdim)


_register_running_extreme("cummax")
_register_running_extreme("cummin")
_register_median("median", xp.median)
_register_median("nanmedian", xp.nanmedian)


@rule("logcumsumexp")
def _log_cumsum_exp(x: Tensor, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    choice("exclusive", exclusive, False)
    rows, at = along(x, None if flatten else axis)
    totals = rearranging.running(xp.logaddexp, basic.flip(rows, [at] * reverse), at)
    return basic.flip(totals, [at] * reverse)


@rule("unique_consecutive", "return_inverse return_counts")
def _unique_consecutive(x: Tensor, *, axis: Any, dtype: str) -> tuple[Tensor, ...]:
    choice("axis", axis, ())
    x = flat(x)
    is_first = (x != xp.roll(x, 1)) | (basic.iota(x.size) == 0)
    starts = xp.flatnonzero(is_first)
    numbers = xp.cumsum(is_first) - 1, xp.diff(starts, append=x.size)
    return x[starts], *(cast(item, dtype_of(dtype)) for item in numbers)

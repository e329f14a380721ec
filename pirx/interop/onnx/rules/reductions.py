"""Reductions, scans, sorting and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.interop.axes import for_axes
from pirx.interop.onnx.rules.common import arithmetic, rule
from pirx.interop.rules import choice, sizes
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import linalg, network, rearranging
from pirx.ops.composites.arguments import as_float, at_most, axis_of, xp
from pirx.ops.tensor import Tensor


def _extreme(function: Callable[..., Tensor], is_max: bool) -> Callable[..., Tensor]:
    """Of nothing, ONNX gives the far end of the dtype."""

    def reduce(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
        if x.dtype.kind == "b":
            return (xp.any if is_max else xp.all)(x, axes, keepdims=keepdims)
        ends = (np.inf, -np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).max, np.iinfo(x.dtype).min)
        open_axes = [axis for axis in axes if not at_most(1, x.shape[axis])]
        padded = basic.pad(x, {axis: (0, basic.as_size(x.shape[axis] == 0)) for axis in open_axes}, ends[is_max])
        return function(padded, axes, keepdims=keepdims)

    return reduce


def _sum(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    return xp.sum(x, axes, x.dtype, keepdims=keepdims)


def _product(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    return xp.prod(x, axes, x.dtype, keepdims=keepdims)


def _mean(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    return xp.mean(x, axes, keepdims=keepdims)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "Sum": _sum,
    "Prod": _product,
    "Mean": _mean,
    "Max": _extreme(xp.max, True),
    "Min": _extreme(xp.min, False),
    "L1": lambda x, *how: _sum(abs(x), *how),
    "L2": lambda x, *how: xp.sqrt(as_float(_sum(x * x, *how))),
    "SumSquare": lambda x, *how: _sum(x * x, *how),
    "LogSum": lambda x, *how: xp.log(as_float(_sum(x, *how))),
    "LogSumExp": network.logsumexp,
}


def _register_reduction(name: str, reduce: Callable[..., Tensor]) -> None:
    @arithmetic(f"Reduce{name}")
    def lowered(
        x: Tensor, given: Any = None, *, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        listed = sizes(axes if given is None else given) or ([] if noop_with_empty_axes else list(range(x.ndim)))
        return for_axes(listed, x.ndim, lambda axes: cast(reduce(x, axes, bool(keepdims)), x.dtype))


def _register_search(name: str, find: Callable[..., Tensor]) -> None:
    @rule(name)
    def lowered(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - find(xp.flip(x, axis), axis, keepdims=bool(keepdims))
        return find(x, axis, keepdims=bool(keepdims))


def _register_scan(name: str) -> None:
    @arithmetic(name)
    def lowered(x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False) -> Any:
        return for_axes(axis, x.ndim, lambda axes: rearranging.scan(name.lower(), x, axes[0], exclusive, reverse))


for _name, _reduce in _REDUCTIONS.items():
    _register_reduction(_name, _reduce)
_register_search("ArgMax", xp.argmax)
_register_search("ArgMin", xp.argmin)
_register_scan("CumSum")
_register_scan("CumProd")
arithmetic("Einsum")(lambda *xs, equation: xp.einsum(equation, *xs))
arithmetic("Det")(linalg.det)


@rule("TopK", "sorted")
def _top_k(x: Tensor, given: Any = None, *, axis: int = -1, largest: int = 1, k: Any = None) -> tuple[Tensor, Tensor]:
    return network.top_k(x, sizes(k if given is None else given)[0], axis, bool(largest))


@arithmetic("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Any = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Tensor:
    result = (xp.matrix_transpose(a) if transA and a.ndim > 1 else a) @ basic.transpose(b, (1, 0) if transB else (0, 1))
    result = result if alpha == 1 else result * alpha
    if c is not None and beta != 0:
        result = result + basic.broadcast_to(c if beta == 1 else c * beta, result.shape)
    return cast(result, a.dtype)


@arithmetic("LpNormalization")
def _lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = linalg.vector_norm(x, axis=axis_of(axis, x.ndim), keepdims=True, ord=choice("p", p, 1, 2))
    return basic.select(norm == 0, 0, x / norm)

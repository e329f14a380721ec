"""Norms, and the factorizations that are short loops. These work in float64, as NumPy's do."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir.types import DTYPES, F64, DType
from pirx.ops import basic
from pirx.ops.basic import cast, require, select
from pirx.ops.composites.arguments import as_array, as_float, axes_of, root, static_int, xp
from pirx.ops.composites.complex_math import squared_size
from pirx.ops.control import branch, counted_loop
from pirx.ops.dispatch import FUNCTIONS, implements
from pirx.ops.tensor import Tensor


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    x = as_float(as_array(x))
    axis = axes_of(axis, x.ndim)
    if isinstance(ord, str):
        raise ArgumentError(f"invalid norm order {ord!r} for vectors")
    order = 2 if ord is None else float(ord)
    if order == 2:
        return root(xp.sum(squared_size(x), axis, keepdims=keepdims))
    if order == np.inf:
        return xp.max(abs(x), axis, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return xp.min(abs(x), axis, keepdims=keepdims)
    if order in (0, 1):
        return xp.sum(abs(x) if order else cast(x != 0, x.real.dtype), axis, keepdims=keepdims)
    return root(xp.sum(abs(x) ** order, axis, keepdims=keepdims), order)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = as_float(as_array(x))
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ArgumentError("improper number of dimensions to norm")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc") and x.ndim == 2:
        values = FUNCTIONS[np.linalg.svdvals].function(x)
        total = xp.sum(values) if ord == "nuc" else xp.max(values, initial=0) if ord == 2 else xp.min(values)
        return basic.expand_dims(total, axes if keepdims else ())
    if ord not in (1, -1, np.inf, -np.inf):
        raise UnsupportedError(f"the matrix norm of order {ord!r} is not supported")
    sums = xp.sum(abs(x), axes[abs(ord) != 1], keepdims=True)
    return xp.max(sums, axes, keepdims=keepdims, initial=0) if ord > 0 else xp.min(sums, axes, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    return norm(x, ord, (-2, -1), keepdims)


def _square(a: Any) -> Tensor:
    a = as_array(a)
    if a.ndim < 2:
        raise ArgumentError(f"a {a.ndim}-dimensional array was given, but it must be at least two-dimensional")
    return basic.ensure_shape(a, (*a.shape[:-1], a.shape[-2]))


def linalg_dtype(*arrays: Tensor) -> DType:
    if any(array.dtype == DTYPES["f16"] for array in arrays):
        raise ArgumentTypeError("array type float16 is unsupported in linalg")
    return np.result_type(*(as_float(array).dtype for array in arrays))


def _with_live_column(rows: Tensor, k: Tensor) -> Tensor:
    """A matrix of the same determinant whose column `k` is not all zero from row `k` down, if any later one is not."""
    numbers = basic.iota(rows.shape[-1])
    is_live = xp.any((rows != 0) & (numbers >= k)[:, None], -2) & (numbers >= k)
    other = xp.maximum(xp.argmax(is_live, -1, keepdims=True), k)[..., None]
    moved = select(numbers == other, -rows[..., k, None], rows)
    return select(numbers == k, xp.take_along_axis(rows, other, -1), moved)


def _eliminate(rows: Tensor, defers_zeros: bool = False) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan with partial pivoting on `[..., n, n + k]`: the reduced rows, and pivots signed by the swaps.

    With `defers_zeros`, a column that has no pivot goes last. Their product then has the determinant's gradient.
    """
    count = rows.shape[-2]
    numbers = basic.iota(count)

    def step(k: Tensor, rows: Tensor, pivots: Tensor) -> list[Tensor]:
        if defers_zeros:
            is_stuck = xp.any(xp.all((numbers < k) | (rows[..., k] == 0), -1))
            rows = branch(is_stuck, lambda: [_with_live_column(rows, k)], lambda: [rows])[0]
        best = xp.argmax(select(numbers >= k, abs(rows[..., k]), -1), -1, keepdims=True)
        chosen = xp.take_along_axis(rows, best[..., None], -2)
        rows = select((numbers == best)[..., None], rows[..., k, None, :], rows)
        pivot = chosen[..., k]
        chosen = chosen / select(pivot == 0, 1, pivot)[..., None]
        rows = select((numbers == k)[:, None], chosen, rows - rows[..., k, None] * chosen)
        return [rows, select(numbers == k, select(best == k, pivot, -pivot), pivots)]

    reduced, pivots = counted_loop(count, [cast(rows, F64), basic.full(rows.shape[:-1], 1, F64)], step)
    return reduced, pivots


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Tensor:
    a, b = _square(a), as_array(b)
    columns = b[:, None] if b.ndim == 1 else b
    batch = basic.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    sides = [basic.broadcast_to(cast(side, F64), (*batch, *side.shape[-2:])) for side in (a, columns)]
    reduced, pivots = _eliminate(xp.concatenate(sides, -1))
    require(pivots != 0, "Singular matrix", error="LinAlgError")
    solution = basic.take_window(reduced, {reduced.ndim - 1: (a.shape[-1], columns.shape[-1], 1)})
    return cast(solution[..., 0] if b.ndim == 1 else solution, linalg_dtype(a, b))


@implements(np.linalg.inv)
def inv(a: Any) -> Tensor:
    a = _square(a)
    return solve(a, xp.eye(a.shape[-1], dtype=linalg_dtype(a)))


@implements(np.linalg.det)
def det(a: Any) -> Tensor:
    a = _square(a)
    return cast(xp.prod(_eliminate(a, defers_zeros=True)[1], -1), linalg_dtype(a))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    a = _square(a)
    pivots = _eliminate(a)[1]
    parts = xp.prod(xp.sign(pivots), -1), xp.sum(xp.log(abs(pivots)), -1)
    return type(np.linalg.slogdet([[1]]))(*(cast(part, linalg_dtype(a)) for part in parts))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Tensor:
    a = _square(a)
    if upper:
        return xp.matrix_transpose(cholesky(xp.matrix_transpose(a)))
    wide, numbers = cast(a, F64), basic.iota(a.shape[-1])

    def step(k: Tensor, lower: Tensor, is_positive: Tensor) -> list[Tensor]:
        column = wide[..., k] - (lower @ lower[..., k, :, None])[..., 0]
        is_positive = is_positive & (column[..., k] > 0).all()
        column = select(numbers >= k, column / xp.sqrt(column[..., k, None]), 0)
        return [select(numbers == k, column[..., None], lower), is_positive]

    lower, is_positive = counted_loop(a.shape[-1], [basic.zeros_like(wide), np.True_], step)
    require(is_positive, "Matrix is not positive definite", error="LinAlgError")  # outside the loop, for a `try`
    return cast(lower, linalg_dtype(a))


@implements(np.linalg.matrix_power, aliasing="maybe_view")
def matrix_power(a: Any, n: Any) -> Tensor:
    a, exponent = _square(a), static_int(n, "the exponent")
    if exponent <= 1:
        identity = basic.broadcast_to(xp.eye(a.shape[-1], dtype=a.dtype), a.shape)
        return matrix_power(inv(a), -exponent) if exponent < 0 else a if exponent else identity
    half = matrix_power(a, exponent // 2)
    return half @ half @ a if exponent % 2 else half @ half

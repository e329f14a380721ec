"""`scipy.linalg`, for one real matrix. Where LAPACK reads one triangle, the other has no slope."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.ops import allow_list
from pirx.ops.basic import as_size, select
from pirx.ops.composites import decompositions, linalg
from pirx.ops.composites.arguments import as_array, one_of, with_rank, xp
from pirx.ops.composites.scipy_slopes.registry import slope_of, wide
from pirx.ops.control import counted_loop
from pirx.ops.tensor import Tensor, apply

_TAYLOR_TERMS = 18  # enough for float64 where the norm is at most 1
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", "pos", "positive definite")


def _matrix(item: Any) -> Tensor:
    return wide(with_rank(item, "a matrix", 2, 2))


def _solved(a: Tensor, b: Any) -> Tensor:
    return linalg.solve(a, wide(with_rank(b, "a right-hand side", 1, 2)))


def _as_lower(a: Any, is_lower: Any) -> Tensor:
    """The triangle that is read, turned to lie below the diagonal."""
    return xp.tril(select(as_array(is_lower) != 0, _matrix(a), _matrix(a).T))


def _mirrored(a: Any, is_lower: Any) -> Tensor:
    lower = _as_lower(a, is_lower)
    return xp.add(lower, xp.tril(lower, -1).T)


@slope_of("scipy.linalg.solve")
def solve(
    a: Any, b: Any, lower: Any = False, *, check_finite: Any = True, assume_a: Any = None, transposed: Any = False
) -> Tensor:
    one_of("assume_a", assume_a, None, "gen", "general", *_SYMMETRIC)
    a = _mirrored(a, lower) if assume_a in _SYMMETRIC else _matrix(a)
    return _solved(select(as_array(transposed) != 0, a.T, a), b)


@slope_of("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: Any = False, unit_diagonal: Any = False, *, check_finite: Any = True
) -> Tensor:
    one_of("trans", trans, 0, 1, 2, "N", "T", "C")
    a = _matrix(a)
    triangle = select(as_array(lower) != 0, xp.tril(a), xp.triu(a))
    triangle = select((as_array(unit_diagonal) != 0) & xp.eye(a.shape[0], dtype=bool), 1.0, triangle)
    return _solved(triangle if trans in (0, "N") else triangle.T, b)


@slope_of("scipy.linalg.inv")
def inv(a: Any, *, check_finite: Any = True) -> Tensor:
    return linalg.inv(_matrix(a))


@slope_of("scipy.linalg.det")
def det(a: Any, *, check_finite: Any = True) -> Tensor:
    return linalg.det(_matrix(a))


@slope_of("scipy.linalg.cholesky")
def cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Tensor:
    factor = linalg.cholesky(_as_lower(a, lower))
    return select(as_array(lower) != 0, factor, factor.T)


@slope_of("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> Tensor:
    """The other triangle keeps the argument's elements or has zeros, as the installed SciPy does."""
    a, factor = _matrix(a), cholesky(a, lower)
    is_kept = allow_list.resolve("scipy.linalg.cho_factor")(np.eye(2) + 1)[0][1, 0]
    return factor + select(as_array(lower) != 0, xp.triu(a, 1), xp.tril(a, -1)) if is_kept else factor


@slope_of("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Tensor:
    factor = _as_lower(*c_and_lower)
    return _solved(factor.T, _solved(factor, b))


@slope_of("scipy.linalg.norm")
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: Any = True) -> Tensor:
    return linalg.norm(wide(a), ord, axis, keepdims)


@slope_of("scipy.linalg.eigvalsh")
def eigvalsh(a: Any, *, lower: Any = True, check_finite: Any = True) -> Tensor:
    return decompositions.eigvalsh(_as_lower(a, lower))


@slope_of("scipy.linalg.svdvals")
def svdvals(a: Any, *, check_finite: Any = True) -> Tensor:
    return decompositions.singular_values(_matrix(a))


@slope_of("scipy.linalg.expm")
def expm(A: Any) -> Tensor:
    """Taylor's series of a small fraction of the matrix, squared until it is whole again."""
    a = _matrix(A)
    size = apply("stop_gradient", xp.max(xp.sum(abs(a), 0), initial=1.0))
    squarings = select(size < np.inf, xp.ceil(xp.log2(size)), 0.0)
    small, identity = a / 2.0**squarings, xp.eye(a.shape[0])
    series = counted_loop(_TAYLOR_TERMS, [identity], lambda k, tail: [identity + small @ tail / (_TAYLOR_TERMS - k)])
    whole: Tensor = counted_loop(as_size(squarings.astype("int64")), series, lambda _, power: [power @ power])[0]
    return whole


@slope_of("scipy.linalg.block_diag")
def block_diag(*arrs: Any) -> Tensor:
    blocks = [_matrix(xp.atleast_2d(block)) for block in arrs]
    rows = [
        [block if at == place else xp.zeros((block.shape[0], other.shape[1])) for place, other in enumerate(blocks)]
        for at, block in enumerate(blocks)
    ]
    return xp.concatenate([xp.concatenate(row, 1) for row in rows])

"""QR, singular values, and what follows from them. Vectors have no one sign, so in Python NumPy gives those."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir.types import F64
from pirx.ops import basic
from pirx.ops.basic import cast, require, select
from pirx.ops.composites.arguments import as_array, larger, one_of, part, smaller, xp
from pirx.ops.composites.linalg import linalg_dtype
from pirx.ops.composites.subscripts import setitem
from pirx.ops.control import counted_loop, loop
from pirx.ops.dispatch import implements
from pirx.ops.library import PORTABLE, SHAPES, WITH_GRADIENT, Portable, call_by_name
from pirx.ops.primitives.derivatives import split_vectors
from pirx.ops.tensor import Tensor, apply

_EPSILON = float(np.finfo(F64).eps)
_MAX_SWEEPS = 60
_NEGLIGIBLE = 1e-5  # of the smallest singular value that is kept


def _matrix(item: Any) -> Tensor:
    a = as_array(item)
    if a.ndim != 2:
        raise (UnsupportedError if a.ndim > 2 else ArgumentError)(
            f"this takes one matrix, not an array of rank {a.ndim}"
        )
    return a


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    """By Householder's reflections, with LAPACK's signs."""
    one_of("mode", mode, "reduced", "complete", "r")
    a = _matrix(a)
    numbers, count = basic.iota(a.shape[0]), smaller(*a.shape)

    def reflect(k: Tensor, q: Tensor, r: Tensor) -> list[Tensor]:
        below, head = select(numbers > k, r[:, k], 0.0), r[k, k]
        column, is_done = select(numbers == k, head, below), ~xp.any(below)
        scale = apply("stop_gradient", xp.max(abs(column)))
        is_idle = is_done & ~((scale > 0) & (scale < np.inf))
        beta = -xp.copysign(scale * xp.sqrt(xp.sum((column / scale) ** 2)), head)
        v = select(numbers == k, 1.0, select(is_idle, 0.0, below / (head - beta)))
        scaled = v * select(is_idle, 0.0, (beta - head) / beta)
        # LAPACK skips a column that is cleared already. To reflect it and undo the sign is the same, but has a slope.
        signs = select((numbers == k) & is_done & ~is_idle, -1.0, 1.0)
        return [(q - xp.outer(q @ v, scaled)) * signs, (r - xp.outer(scaled, v @ r)) * signs[:, None]]

    q, r = counted_loop(count, [xp.eye(a.shape[0]), cast(a, F64)], reflect)
    if mode != "complete":
        q, r = part(q, 1, 0, count), part(r, 0, 0, count)
    q, r = cast(q, linalg_dtype(a)), cast(xp.triu(r), linalg_dtype(a))
    return r if mode == "r" else tuple.__new__(type(np.linalg.qr([[1]])), (q, r))


def _decomposed(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`u.T`, `s` and `v.T` in float64, by Jacobi's rotations of pairs of columns until all are at right angles.

    They have no gradient: a rotation that is skipped has a slope all the same, so each caller names a formula.
    """
    (height, width), wide = a.shape, apply("stop_gradient", cast(a, F64))
    require(xp.isfinite(wide), "SVD did not converge", error="LinAlgError")
    scale = xp.max(abs(wide), initial=np.finfo(F64).tiny)
    negligible = _EPSILON**3

    def rotate(p: Tensor, q: Tensor, rows: Tensor, has_turned: Tensor) -> list[Tensor]:
        first, second = rows[p], rows[q]
        x, y = part(first, 0, 0, height), part(second, 0, 0, height)
        xx, yy, xy = x @ x, y @ y, x @ y
        turns = (abs(xy) > _EPSILON * xp.sqrt(xx * yy)) & (xp.minimum(xx, yy) > negligible)
        angle = select(turns, xp.arctan(2 * xy / (yy - xx)) / 2, 0.0)
        cos, sin = xp.cos(angle), xp.sin(angle)
        return [
            setitem(setitem(rows, p, cos * first - sin * second), q, sin * first + cos * second),
            has_turned | turns,
        ]

    def sweep(rows: Tensor, done: Tensor) -> list[Tensor]:
        def against_earlier(q: Tensor, *state: Tensor) -> list[Tensor]:
            return counted_loop(q, state, lambda p, *inner: rotate(p, q, *inner))

        rows, has_turned = counted_loop(width, [rows, cast(False, bool)], against_earlier)
        return [has_turned & (done < _MAX_SWEEPS), rows, done + 1]

    rows = loop(True, [xp.concatenate([xp.transpose(wide) / scale, xp.eye(width)], 1), cast(0, "int64")], sweep)[0]
    lengths = xp.sqrt(xp.sum(part(rows, 1, 0, height) ** 2, 1))
    order = part(xp.argsort(-lengths), 0, 0, smaller(height, width))
    rows, lengths = rows[order], lengths[order]
    left = part(rows, 1, 0, height) / select(lengths == 0, 1.0, lengths)[:, None]
    return left, lengths * scale, part(rows, 1, height, width)


def _with_gradients(a: Tensor, left: Tensor, values: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The singular values, and rows that hold a left vector and then its right one."""
    vectors = apply("with_gradient", xp.concatenate([left, right], 1), a, formula="singular_vectors")
    return apply("with_gradient", values, a, vectors, formula="singular_values"), vectors


@implements(np.linalg.svdvals)
def singular_values(x: Any) -> Tensor:
    wide = cast(_matrix(x), F64)
    return cast(_with_gradients(wide, *_decomposed(wide))[0], linalg_dtype(as_array(x)))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Tensor:
    if compute_uv:
        raise UnsupportedError("pirx has no code of its own for singular vectors, whose signs are open")
    return singular_values(a)


def _made_positive(a: Tensor, UPLO: str) -> tuple[Tensor, Tensor]:
    """The symmetric matrix, shifted so that each eigenvalue is positive and thus a singular value, and the shift."""
    one_of("UPLO", UPLO, "L", "U")
    wide = cast(basic.ensure_shape(a if UPLO == "L" else xp.transpose(a), [a.shape[0]] * 2), F64)
    symmetric = xp.tril(wide) + xp.transpose(xp.tril(wide, -1))
    bound = apply("stop_gradient", xp.max(xp.sum(abs(symmetric), 1), initial=0))
    shift = select(bound == 0, 1.0, 1.25 * bound)
    return symmetric + shift * xp.eye(a.shape[0]), shift


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    a = _matrix(a)
    shifted, shift = _made_positive(a, UPLO)
    return cast(singular_values(shifted)[::-1] - shift, linalg_dtype(a))


def _eigh(a: Any, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    a = _matrix(a)
    shifted, shift = _made_positive(a, UPLO)
    _, values, vectors = _decomposed(shifted)
    return cast(values[::-1] - shift, linalg_dtype(a)), cast(xp.transpose(vectors[::-1]), linalg_dtype(a))


def _eigh_with_gradient(a: Any, UPLO: str = "L") -> list[Tensor]:
    a = _matrix(a)
    shifted, shift = _made_positive(a, UPLO)
    values, vectors = (cast(x, F64) for x in call_by_name("numpy.linalg.eigh", apply("stop_gradient", a), UPLO))
    values, rows = _with_gradients(shifted, vectors.T, values + shift, vectors.T)
    return [cast(x, linalg_dtype(a)) for x in (values - shift, split_vectors(rows, a)[0].T)]


def _svd_with_gradient(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return singular_values(a)
    a = _matrix(a)
    if full_matrices:
        message = "the gradient of the singular vectors of an oblong matrix needs `full_matrices=False`"
        require(a.shape[0] == a.shape[1], message, error="NotImplementedError")
    u, values, vh = (cast(x, F64) for x in call_by_name("numpy.linalg.svd", apply("stop_gradient", a), False))
    values, rows = _with_gradients(cast(a, F64), u.T, values, vh)
    left, right = split_vectors(rows, a)
    return [cast(x, linalg_dtype(a)) for x in (left.T, values, right)]


def _svd_shapes(a: Tensor, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> list[Any]:
    *batch, rows, columns = as_array(a).shape
    count = smaller(rows, columns)
    left, right = (rows, columns) if full_matrices else (count, count)
    return [(*batch, rows, left), (*batch, count), (*batch, right, columns)] if compute_uv else [(*batch, count)]


PORTABLE["numpy.linalg.eigh"] = Portable(_eigh)
WITH_GRADIENT["numpy.linalg.eigh"] = Portable(_eigh_with_gradient)
WITH_GRADIENT["numpy.linalg.svd"] = Portable(_svd_with_gradient)
SHAPES["numpy.linalg.eigh"] = lambda a, UPLO="L": [as_array(a).shape[:-1], as_array(a).shape]
SHAPES["numpy.linalg.svd"] = _svd_shapes


def _inverse(a: Tensor, cutoff: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The pseudo-inverse, the rank and the singular values."""
    wide = cast(a, F64)
    left, values, right = _decomposed(wide)
    is_kept = values > cutoff * xp.max(values, initial=0)
    inverse = xp.transpose(right) * select(is_kept, 1 / values, 0.0) @ left
    is_exact = xp.max(values, initial=0, where=~is_kept) <= _NEGLIGIBLE * xp.min(values, initial=np.inf, where=is_kept)
    inverse = apply("with_gradient", inverse, wide, is_exact, formula="pseudo_inverse")
    return inverse, xp.count_nonzero(is_kept), _with_gradients(wide, left, values, right)[0]


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = 1e-15) -> Tensor:
    a = _matrix(a)
    if a.dtype.kind != "f":
        require(a.size > 0, "NumPy gives the inverse of no integers another dtype", error="NotImplementedError")
    return cast(_inverse(a, rcond)[0], linalg_dtype(a))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Tensor:
    a, values = _matrix(A), singular_values(A)
    tol = xp.max(values, initial=0) * (larger(*a.shape) * float(np.finfo(values.dtype).eps)) if tol is None else tol
    return xp.count_nonzero(values > tol)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Tensor, ...]:
    a, b = _matrix(a), as_array(b)
    (height, width), dtype, wanted = a.shape, linalg_dtype(a, b), cast(b, F64)
    cutoff = _EPSILON * larger(height, width) if rcond is None else select(rcond < 0, _EPSILON / 2, rcond * 1.0)
    inverse, rank, values = _inverse(a, cutoff)
    solution = inverse @ wanted
    misses = xp.atleast_1d(xp.sum((cast(a, F64) @ solution - wanted) ** 2, 0))
    misses = part(misses, 0, 0, basic.as_size((rank == width) & (height > width)) * misses.shape[0])
    return cast(solution, dtype), cast(misses, dtype), cast(rank, "int32"), cast(values, dtype)


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any) -> Tensor:
    x, y = as_array(x) + 0.0, as_array(y) + 0.0
    require((as_array(x.size) > 0) & (deg >= 0), "expected points to fit, and deg >= 0", error="TypeError")
    powers = xp.vander(x, deg + 1)
    scale = xp.sqrt(xp.sum(powers * powers, 0))
    solution = lstsq(powers / scale, y, x.size * float(np.finfo(x.dtype).eps))[0]
    return xp.transpose(xp.transpose(solution) / scale)

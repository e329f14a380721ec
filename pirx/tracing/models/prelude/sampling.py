"""The draws of NumPy's generators that are made of simpler ones. Each takes those in the order that NumPy does."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

_FEW_TO_HASH = 10_000


def shifted(normal: Any, mean: Any, deviation: Any) -> Any:
    return mean + normal * deviation


def swap_places(generator: Any, limits: Any) -> Any:
    """A number below each limit, by the method that a shuffle uses with either class of generator."""
    return np.random.RandomState(generator._bit_generator).randint(limits)


def is_legacy(generator: Any) -> bool:
    return not isinstance(generator, np.random.Generator)


def _below(generator: Any, limit: Any, size: Any = None) -> Any:
    return generator.randint(0, limit, size) if is_legacy(generator) else generator.integers(0, limit, size)


def _swap_from_the_end(items: Any, places: Any) -> Any:
    for turn in range(len(places)):
        last, other = len(items) - 1 - turn, places[turn]
        items[last], items[other] = items[other], items[last]
    return items


def _order(generator: Any, count: Any) -> Any:
    return _swap_from_the_end(np.arange(count), swap_places(generator, np.arange(count, 1, -1)))


def _permutation(generator: Any, x: Any, axis: int = 0) -> Any:
    if isinstance(x, int | np.integer):
        return _order(generator, x)
    x = np.asarray(x)
    return np.take(x, _order(generator, x.shape[axis]), axis)


def _shuffle(generator: Any, x: Any, axis: int = 0) -> None:
    if not isinstance(x, np.ndarray):
        _swap_from_the_end(x, swap_places(generator, np.arange(len(x), 1, -1)))
    elif x.size:
        x[...] = _permutation(generator, x, axis)


def _checked_weights(p: Any, count: Any) -> Any:
    coarsest = p.dtype if isinstance(p, np.ndarray) and p.dtype.kind == "f" else np.float64
    p = np.array(p, np.float64)
    if p.ndim != 1 or len(p) != count:
        raise ValueError("a and p must have same size")
    if not (p >= 0).all() or not abs(p.sum() - 1) <= math.sqrt(np.finfo(coarsest).eps):
        raise ValueError("probabilities must not be negative, and must sum to 1")
    return p


def _by_weight(p: Any, fractions: Any) -> Any:
    totals = np.cumsum(p)
    return np.searchsorted(totals / totals[-1], fractions, side="right")


def _distinct_by_weight(generator: Any, p: Any, count: Any) -> Any:
    if np.count_nonzero(p) < count:
        raise ValueError("Fewer non-zero entries in p than size")
    picked, found = np.zeros(count, np.int64), 0
    while found < count:
        for place in _by_weight(p, generator.random(count - found)):
            if p[place]:
                picked[found], p[place] = place, 0
                found += 1
    return picked


def _distinct(generator: Any, among: Any, count: Any, shuffle: bool) -> Any:
    """By the end of a shuffle if that is a large share, and else by Floyd's method."""
    if among > _FEW_TO_HASH and count > among // (50 if shuffle else 20):
        limits = np.arange(among, max(among - count, 1), -1)
        return _swap_from_the_end(np.arange(among), generator.integers(0, limits))[among - count :].copy()
    picked, taken = generator.integers(0, np.arange(among - count, among) + 1), set()
    for at in range(count):
        if picked[at] in taken:
            picked[at] = among - count + at
        taken.add(picked[at])
    return _swap_from_the_end(picked, generator.integers(0, np.arange(count, 1, -1))) if shuffle else picked


def _choice(
    generator: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: int = 0, shuffle: bool = True
) -> Any:
    is_count = np.ndim(a) == 0
    among = operator.index(a) if is_count else np.shape(a)[axis]
    shape: Any = () if size is None else size
    if among <= 0 or (is_legacy(generator) and np.ndim(a) > 1):
        raise ValueError("a must be a positive integer, or a sequence that is not empty")
    p, count = None if p is None else _checked_weights(p, among), shape if np.ndim(shape) == 0 else math.prod(shape)
    if replace:
        places = _below(generator, among, count) if p is None else _by_weight(p, generator.random(count))
    elif count > among:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    elif p is not None:
        places = _distinct_by_weight(generator, p, count)
    elif is_legacy(generator):
        places = _order(generator, among)[:count].copy()
    else:
        places = _distinct(generator, among, count, shuffle)
    places = places.item(0) if size is None else places.reshape(shape)
    return places if is_count else np.take(np.asarray(a), places, axis)


def _multivariate_normal(generator: Any, mean: Any, cov: Any, size: Any = None, *, method: str = "svd") -> Any:
    mean, cov = np.array(mean), np.array(cov, np.float64)
    if mean.ndim != 1 or cov.shape != mean.shape * 2 or method not in ("svd", "cholesky"):
        raise ValueError("mean must be a vector, cov a square matrix of its length, and method svd or cholesky")
    shape = (*(() if size is None else (size,) if np.ndim(size) == 0 else size), len(mean))
    normals = generator.standard_normal(shape).reshape(-1, len(mean))
    if method == "cholesky":
        return (mean + normals @ np.linalg.cholesky(cov).T).reshape(shape)
    left, variances, right = np.linalg.svd(cov)
    axes = right if is_legacy(generator) else left.T
    return (mean + normals @ (np.sqrt(variances)[:, None] * axes)).reshape(shape)


METHODS = {
    "choice": _choice,
    "multivariate_normal": _multivariate_normal,
    "permutation": _permutation,
    "shuffle": _shuffle,
}

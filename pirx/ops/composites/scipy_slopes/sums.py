"""Distances, integrals over samples, and short statistics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pirx.ops.composites.arguments import one_of, root, with_rank, xp
from pirx.ops.composites.scipy_slopes.registry import slope_of, wide
from pirx.ops.composites.special import times_log
from pirx.ops.tensor import Tensor

_METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "chebyshev": lambda u, v: xp.max(abs(u - v), -1, initial=0),
    "cityblock": lambda u, v: xp.sum(abs(u - v), -1),
    "cosine": lambda u, v: 1 - xp.sum(u * v, -1) / xp.sqrt(xp.sum(u * u, -1) * xp.sum(v * v, -1)),
    "euclidean": lambda u, v: root(xp.sum((u - v) ** 2, -1)),
    "sqeuclidean": lambda u, v: xp.sum((u - v) ** 2, -1),
}


def _of_vectors(metric: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda u, v: metric(wide(with_rank(u, "a vector", 1, 1)), wide(with_rank(v, "a vector", 1, 1)))


for _name, _metric in _METRICS.items():
    slope_of(f"scipy.spatial.distance.{_name}")(_of_vectors(_metric))


@slope_of("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Tensor:
    one_of("metric", metric, *_METRICS)
    return _METRICS[metric](wide(XA)[:, None], wide(XB)[None])


@slope_of("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: str = "euclidean") -> Tensor:
    one_of("metric", metric, *_METRICS)
    points = wide(X)
    first, second = xp.triu_indices(points.shape[0], 1)
    return _METRICS[metric](points[first], points[second])


def _trapezoids(y: Any, x: Any, dx: Any, axis: int) -> Tensor:
    """Their areas, along the last axis."""
    heights = xp.moveaxis(wide(y), axis, -1)
    widths = wide(dx) if x is None else xp.diff(wide(x) if wide(x).ndim == 1 else xp.moveaxis(wide(x), axis, -1))
    return widths * (heights[..., 1:] + heights[..., :-1]) / 2


@slope_of("scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    return xp.sum(_trapezoids(y, x, dx, axis), -1)


@slope_of("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Tensor:
    sums = xp.cumulative_sum(_trapezoids(y, x, dx, axis), axis=-1, include_initial=initial is not None)
    return xp.moveaxis(sums, -1, axis)


@slope_of("scipy.stats.entropy")
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Tensor:
    def shares(counts: Tensor) -> Tensor:
        return counts / xp.sum(counts, axis, keepdims=True)

    p, q = (wide(pk), None) if qk is None else xp.broadcast_arrays(wide(pk), wide(qk))
    p = shares(p)
    ratio = p if q is None else p / shares(q)
    total = xp.sum(times_log(p, p, xp.log(ratio)), axis)
    return (-total if q is None else total) / (1 if base is None else xp.log(wide(base)))


@slope_of("scipy.stats.zscore")
def zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Tensor:
    a = wide(a)
    scores: Tensor = (a - xp.mean(a, axis, keepdims=True)) / xp.std(a, axis, ddof=ddof, keepdims=True)
    return scores

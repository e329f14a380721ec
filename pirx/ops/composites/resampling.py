"""Reading an array between its elements: the one resize and the one grid sampler that every front end uses."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from pirx.errors import LimitError
from pirx.ir.types import F32, I64
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import flat, part, pick, product, xp
from pirx.ops.tensor import Size, Tensor, apply

_MAX_CORNERS = 256  # each takes ops of its own


def row_major(x: Tensor) -> Tensor:
    """`x`, which native code then holds in C order. A transpose alone stays a view, whose rows are slow to read."""
    return basic.reshape(part(basic.pad(flat(x), {0: (0, 1)}), 0, 0, x.size), x.shape)


def _clamped(positions: Tensor, size: Size) -> Tensor:
    return xp.clip(cast(positions, I64), 0, size - 1)


def nearest(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """`x` at the whole-numbered `positions` along `axis`, with its ends repeated."""
    return pick(x, _clamped(positions, x.shape[axis]), axis)


def _triangle(distance: Tensor) -> Tensor:
    return xp.maximum(1 - distance, 0)


def _cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return select(distance <= 1, near, select(distance < 2, far, 0))


def _taps(positions: Tensor, cubic_a: float | None) -> list[tuple[Tensor, Tensor]]:
    """The whole positions around each of `positions`, with their weights."""
    below = xp.floor(positions)
    fraction = positions - below
    if cubic_a is None:
        return [(below, 1 - fraction), (below + 1, fraction)]
    return [(below + offset, _cubic(abs(fraction - offset), cubic_a)) for offset in (-1, 0, 1, 2)]


def interpolate(x: Tensor, axis: int, positions: Tensor, cubic_a: float | None = None) -> Tensor:
    """The float `x` at `positions` along `axis`: linearly, or by the cubic whose coefficient is `cubic_a`."""
    terms = [
        nearest(x, axis, at) * basic.expand_dims(cast(weight, x.dtype), range(1, x.ndim - axis))
        for at, weight in _taps(positions, cubic_a)
    ]
    return functools.reduce(xp.add, terms)


def filtered(x: Tensor, axis: int, positions: Tensor, cubic_a: float | None, scale: Any, is_clipped: bool) -> Tensor:
    """As `interpolate`, with the kernel stretched by `1 / scale`. If `is_clipped`, taps outside `x` have no weight."""
    reach = basic.as_size(cast(xp.ceil((1 if cubic_a is None else 2) / scale), I64))
    at = xp.floor(positions)[:, None] + cast(basic.iota(2 * reach) + (1 - reach), positions.dtype)
    distance = abs(at - positions[:, None]) * scale
    weights = _triangle(distance) if cubic_a is None else _cubic(distance, cubic_a)
    if is_clipped:
        weights = select((at >= 0) & (at < x.shape[axis]), weights, 0)
    weights = cast(weights / xp.sum(weights, 1, keepdims=True), x.dtype)
    return xp.sum(nearest(x, axis, at) * basic.expand_dims(weights, range(2, x.ndim - axis + 1)), axis + 1)


def _inside(positions: Tensor, size: Size, padding: str, align_corners: bool) -> Tensor:
    if padding == "reflection":
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        phase = abs(positions - low) % cast(xp.maximum(2 * span, 1), positions.dtype)
        positions = xp.minimum(phase, 2 * span - phase) + low
    return positions if padding == "zeros" else xp.clip(positions, 0, size - 1)


def grid_sample(
    x: Tensor, grid: Tensor, mode: str, padding: str, align_corners: bool, rounds_first: bool = False
) -> Tensor:
    """`[batch, channels, *space]` at the points of `[batch, *any, rank]`, which run from -1 to 1, last axis first.

    `mode` is "nearest", "linear" or "cubic", and `padding` is "zeros", "border" or "reflection". If
    `rounds_first`, the nearest position is found before it is reflected, which decides ties.
    """
    space, grid = x.shape[2:], grid if grid.dtype.itemsize > 2 else cast(grid, F32)
    choices = []
    for axis, size in enumerate(space):
        unit = grid[..., len(space) - 1 - axis] + 1
        at = unit / 2 * (size - 1) if align_corners else (unit * size - 1) / 2
        if mode == "cubic":
            choices.append([(_inside(tap, size, padding, align_corners), w) for tap, w in _taps(at, -0.75)])
        else:
            at = _inside(xp.rint(at) if rounds_first and mode == "nearest" else at, size, padding, align_corners)
            choices.append(_taps(at, None) if mode == "linear" else [(xp.rint(at), cast(1, at.dtype))])
    return _weighted(x, choices)


def sample(x: Tensor, points: Sequence[Tensor]) -> Tensor:
    """`[batch, channels, *space]` at `points`, a `[batch, *any]` for each axis. It is linear, with zeros around."""
    return _weighted(x, [_taps(at, None) for at in points])


def _weighted(x: Tensor, choices: Sequence[Sequence[tuple[Tensor, Tensor]]]) -> Tensor:
    """The sum over every choice of one position and weight for each spatial axis."""
    space, like = x.shape[2:], choices[0][0][0]
    if math.prod(map(len, choices)) > _MAX_CORNERS:
        raise LimitError(f"sampling along {len(space)} axes reads more than {_MAX_CORNERS} elements for each point")
    rows = basic.reshape(row_major(xp.moveaxis(x, 1, -1)), (product((x.shape[0], *space)), x.shape[1]))
    terms = []
    for corner in itertools.product(*choices):
        index, weight = basic.positions(like, 0), cast(1, like.dtype)
        for (at, share), size in zip(corner, space, strict=True):
            index, weight = index * size + _clamped(at, size), select((at >= 0) & (at < size), weight * share, 0)
        values = apply("gather", rows, index, axis=0)
        terms.append(select(weight[..., None] == 0, 0, values * weight[..., None]))
    return cast(xp.moveaxis(functools.reduce(xp.add, terms), -1, 1), x.dtype)


def affine_grid(theta: Tensor, space: list[Size], align_corners: bool) -> Tensor:
    """The points of a regular grid over `space`, mapped by each `[rank, rank + 1]` matrix of `theta`."""
    steps = []
    for size in space:
        counts = cast(basic.iota(size), theta.dtype)
        steps.append(
            2 * counts / cast(xp.maximum(size - 1, 1), theta.dtype) - 1
            if align_corners
            else (2 * counts + 1) / size - 1
        )
    coordinates: Any = xp.meshgrid(*steps, indexing="ij")
    points = xp.stack([*coordinates[::-1], basic.full(space, 1, theta.dtype)], -1)
    return xp.einsum("...j,nij->n...i", points, theta)

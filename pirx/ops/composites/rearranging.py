"""Rearrangements that Paddle and ONNX both have, and NumPy has not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pirx.ops import basic
from pirx.ops.composites.arguments import axis_of, part, pick, product, xp
from pirx.ops.composites.subscripts import FAR, update
from pirx.ops.control import counted_loop
from pirx.ops.tensor import Size, Tensor, apply


def merge_axes(x: Tensor, first: int, stop: int) -> Tensor:
    """`x` with the axes from `first` up to `stop` as one."""
    return basic.reshape(x, (*x.shape[:first], product(x.shape[first:stop]), *x.shape[stop:]))


def depth_to_space(x: Tensor, block: int, depth_is_first: bool) -> Tensor:
    """Spreads channels over blocks of pixels. `depth_is_first` says whether a pixel's channels lie apart."""
    batch, channels, height, width = x.shape
    depth = channels // block**2
    split = (depth, block, block) if depth_is_first else (block, block, depth)
    blocks = basic.reshape(x, (batch, *split, height, width))
    moved = basic.transpose(blocks, (0, 1, 4, 2, 5, 3) if depth_is_first else (0, 3, 4, 1, 5, 2))
    return basic.reshape(moved, (batch, depth, height * block, width * block))


def space_to_depth(x: Tensor, block: int, depth_is_first: bool) -> Tensor:
    """The inverse of `depth_to_space`."""
    batch, channels, height, width = x.shape
    blocks = basic.reshape(x, (batch, channels, height // block, block, width // block, block))
    moved = basic.transpose(blocks, (0, 1, 3, 5, 2, 4) if depth_is_first else (0, 3, 5, 1, 2, 4))
    return merge_axes(moved, 1, 4)


def split_sizes(x: Tensor, sizes: Sequence[Size], axis: int) -> list[Tensor]:
    axis, pieces = axis_of(axis, x.ndim), []
    start: Size = 0
    for size in sizes:
        pieces.append(part(x, axis, start, size))
        start = start + size
    basic.require(
        start == x.shape[axis], "pieces of {} elements in all cannot split a size of {}", start, x.shape[axis]
    )
    return pieces


def coordinates(indices: Tensor) -> tuple[Tensor, ...]:
    """An index for each axis, from points whose coordinates lie along the last axis."""
    return tuple(xp.unstack(basic.cast(indices, "int64"), axis=-1))


def element_indices(indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The full index of each element, for `indices` along `axis`. Along other axes, each keeps its position."""
    return basic.indices_along(indices, indices, axis_of(axis, indices.ndim))


def scattered(x: Tensor, index: Any, updates: Tensor, mode: str) -> Tensor:
    """`subscripts.update`, for bools too."""
    if x.dtype.kind != "b" or mode == "set":
        return update(x, index, updates, mode)
    return basic.cast(update(basic.cast(x, "int64"), index, basic.cast(updates, "int64"), mode), x.dtype)


def scan(name: str, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """The primitive "cumsum" or "cumprod", perhaps from the end and without each element's own share."""
    axis = axis_of(axis, x.ndim)
    turned = [axis] * bool(reverse)
    totals = apply(name, basic.flip(x, turned), axis=axis)
    if exclusive:
        totals = part(basic.pad(totals, {axis: (1, 0)}, int(name == "cumprod")), axis, 0, x.shape[axis])
    return basic.flip(totals, turned)


def running(combine: Callable[..., Tensor], x: Tensor, axis: int) -> Tensor:
    """The running total of `x` under any `combine`, one element after another."""

    def step(done: Tensor, totals: Tensor) -> list[Tensor]:
        total = combine(pick(totals, done, axis), pick(x, done + 1, axis))
        return [apply("scatter", totals, total, done + 1, axis=axis, mode="set")]

    result: Tensor = counted_loop(x.shape[axis] - 1, [x], step)[0]
    return result


def open_slice(start: Size, stop: Size, step: Size = 1) -> slice:
    """A slice from a file, in which the limits of 32 or 64 bits stand for an open end."""

    def bound(given: Size) -> Size:
        return given if not isinstance(given, int) or abs(given) < 2**31 - 1 else FAR if given > 0 else -FAR

    return slice(bound(start), bound(stop), step)

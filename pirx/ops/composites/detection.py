"""What object detectors share: suppression of overlapping boxes, pooling over boxes, and deformable convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import resampling
from pirx.ops.composites.arguments import larger, part, pick, product, smaller, xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.composites.windows import Pads, Sliding
from pirx.ops.control import counted_loop, loop
from pirx.ops.tensor import Size, Tensor, apply

Corners = Sequence[Tensor]
"""The low x, low y, high x and high y of boxes."""


def corners_of(boxes: Tensor) -> list[Tensor]:
    boxes = basic.ensure_shape(boxes, (*boxes.shape[:-1], 4))
    return [boxes[..., index] for index in range(4)]


def overlap(a: Corners, b: Corners, border: int = 0) -> Tensor:
    """Intersection over union. `border` is 1 where the high corner is a pixel inside the box."""

    def area(box: Corners) -> Tensor:
        return select((box[2] < box[0]) | (box[3] < box[1]), 0, (box[2] - box[0] + border) * (box[3] - box[1] + border))

    width, height = (xp.minimum(a[axis + 2], b[axis + 2]) - xp.maximum(a[axis], b[axis]) for axis in (0, 1))
    shared = select((width < 0) | (height < 0), 0, (width + border) * (height + border))
    return select(shared > 0, shared / (area(a) + area(b) - shared), 0)


def suppress(boxes: Corners, threshold: Any, most: Size | None = None, border: int = 0, decay: float = 1) -> Tensor:
    """The positions of the `boxes`, best first, that overlap no earlier kept one by more than `threshold`.

    Each kept box multiplies a threshold above 0.5 by `decay`.
    """
    count = boxes[0].shape[0]
    room = count if most is None else larger(smaller(count, most), 0)

    def step(at: Tensor, found: Tensor, limit: Tensor, kept: Tensor, *held: Tensor) -> list[Tensor]:
        box = [pick(side, at, 0) for side in boxes]
        is_kept = ~xp.any(overlap([part(side, 0, 0, as_size(found)) for side in held], box, border) > limit)
        # A box that is dropped lies in the next free place until another overwrites it.
        stored = [
            apply("scatter", *pair, found, axis=0, mode="set") for pair in zip((kept, *held), (at, *box), strict=True)
        ]
        limit = select(is_kept & (limit > 0.5), limit * decay, limit) if decay < 1 else limit
        found = found + is_kept
        return [(at + 1 < count) & (found < room), at + 1, found, limit, *stored]

    dtype = boxes[0].dtype
    buffers = [basic.full([room], 0, each) for each in (I64, *[dtype] * 4)]
    _, found, _, kept, *_ = loop(room > 0, [cast(0, I64), cast(0, I64), cast(threshold, dtype), *buffers], step)
    return part(kept, 0, 0, as_size(found))


def _for_each_box(x: Tensor, images: Tensor, bins: Sequence[int], pool: Callable[..., Tensor]) -> Tensor:
    """`pool(box, read)` gives `[*bins, channels]`, where `read(rows, columns)` has the channels of those pixels."""
    pixels = resampling.row_major(xp.moveaxis(x, 1, -1))
    basic.require((images >= 0) & (images < x.shape[0]), "a box belongs to no image of the batch", error="IndexError")

    def step(box: Tensor, pooled: Tensor) -> list[Tensor]:
        def read(rows: Tensor, columns: Tensor) -> Tensor:
            return apply("gather", pixels, cast(images[box], I64), *basic.broadcast(rows, columns), axis=0)

        result = basic.ensure_shape(pool(box, read), pooled.shape[1:])
        return [apply("scatter", pooled, result, box, axis=0, mode="set")]

    (pooled,) = counted_loop(images.shape[0], [basic.full((images.shape[0], *bins, x.shape[1]), 0, x.dtype)], step)
    return xp.moveaxis(pooled, -1, 1)


def roi_align(
    x: Tensor, boxes: Tensor, images: Tensor, bins: Sequence[int], samples: int, is_aligned: bool, is_max: bool = False
) -> Tensor:
    """`[boxes, channels, *bins]`: the mean of bilinear samples of each bin, or the largest of their weighted corners.

    `samples` is their number along each axis of a bin, or 0 for one to a pixel.
    """
    corners = [side - 0.5 if is_aligned else side for side in corners_of(boxes)]

    def taps(start: Tensor, stop: Tensor, count: int, size: Size) -> tuple[Tensor, Tensor]:
        """Positions and weights, `[count, taps]`."""
        width = (stop - start if is_aligned else xp.maximum(stop - start, 1)) / count
        each = samples if samples > 0 else larger(as_size(cast(xp.ceil(width), I64)), 0)
        steps = (cast(basic.iota(each), x.dtype) + 0.5) * width / each
        at = start + cast(basic.iota(count), x.dtype)[:, None] * width + steps
        inside = xp.clip(at, 0, size - 1)
        below = xp.floor(inside)
        weights = select(((at < -1) | (at > size))[..., None], 0, xp.stack([1 - (inside - below), inside - below], -1))
        positions = xp.clip(cast(below, I64)[..., None] + basic.iota(2), 0, size - 1)
        return merge_axes(positions, 1, 3), merge_axes(weights, 1, 3)

    def pool(box: Tensor, read: Callable[..., Tensor]) -> Tensor:
        left, top, right, bottom = (side[box] for side in corners)
        (rows, down), (columns, across) = taps(top, bottom, bins[0], x.shape[2]), taps(left, right, bins[1], x.shape[3])
        weights = merge_axes(down[:, None, :, None] * across[None, :, None, :], 2, 4)
        seen = merge_axes(read(rows[:, None, :, None], columns[None, :, None, :]), 2, 4) * weights[..., None]
        if is_max:
            return select(weights.shape[2] > 0, xp.max(seen, 2, initial=-float("inf")), 0)
        return xp.sum(seen, 2) / larger(weights.shape[2] // 4, 1)

    return _for_each_box(x, images, bins, pool)


def roi_pool(x: Tensor, boxes: Tensor, images: Tensor, bins: Sequence[int]) -> Tensor:
    """`[boxes, channels, *bins]`: the largest pixel of each bin of the rounded boxes, or 0 for a bin with none."""
    corners = [cast(xp.trunc(side + xp.copysign(0.5, side)), I64) for side in corners_of(boxes)]

    def covered(start: Tensor, last: Tensor, count: int, size: Size) -> tuple[Tensor, Tensor]:
        """The pixels of each bin, `[count, most]`, of which the last repeats; and whether it has any."""
        edges = cast(basic.iota(count + 1), x.dtype) * (cast(xp.maximum(last - start + 1, 1), x.dtype) / count)
        first, stop = (xp.clip(cast(edge, I64) + start, 0, size) for edge in (xp.floor(edges[:-1]), xp.ceil(edges[1:])))
        steps = basic.iota(as_size(xp.max(stop - first, initial=1)))
        return xp.maximum(xp.minimum(first[:, None] + steps, stop[:, None] - 1), 0), stop > first

    def pool(box: Tensor, read: Callable[..., Tensor]) -> Tensor:
        left, top, right, bottom = (side[box] for side in corners)
        rows, has_rows = covered(top, bottom, bins[0], x.shape[2])
        columns, has_columns = covered(left, right, bins[1], x.shape[3])
        largest = xp.max(read(rows[:, None, :, None], columns[None, :, None, :]), (2, 3))
        return select((has_rows[:, None] & has_columns)[..., None], largest, 0)

    return _for_each_box(x, images, bins, pool)


def deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    mask: Tensor | None,
    sliding: Sliding,
    pads: Pads,
    groups: int,
    offset_groups: int,
) -> Tensor:
    """A convolution whose taps are moved by `offsets`, `[batch, offset_groups * taps * rank, *positions]`."""
    batch, space, rank = x.shape[0], x.shape[2:], x.ndim - 2
    rows = zip(space, pads, sliding.extents, sliding.strides, strict=True)
    counts = [as_size((size + sum(pair) - extent) // stride + 1) for size, pair, extent, stride in rows]
    planes, window = as_size(batch * offset_groups), list(sliding.window)
    offsets = basic.ensure_shape(offsets, (batch, offset_groups * product(window) * rank, *counts))
    offsets = xp.moveaxis(basic.reshape(offsets, (planes, *window, rank, *counts)), 1 + rank, 0)
    points = []
    for axis in range(rank):
        tap, place = basic.positions(offsets[axis], 1 + axis), basic.positions(offsets[axis], 1 + rank + axis)
        regular = tap * sliding.dilations[axis] + place * sliding.strides[axis] - pads[axis][0]
        points.append(cast(regular, x.dtype) + offsets[axis])
    seen = resampling.sample(basic.reshape(x, (planes, x.shape[1] // offset_groups, *space)), points)
    if mask is not None:
        seen = seen * basic.reshape(mask, (planes, 1, *window, *counts))
    depth = product(w.shape[1:])
    columns = basic.reshape(seen, (batch, groups, depth, product(counts)))
    result = basic.reshape(w, (groups, w.shape[0] // groups, depth)) @ columns
    return basic.reshape(result, (batch, w.shape[0], *counts))

"""Convolution and pooling on `[batch, channels, *space]`, with padding that may depend on run-time sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pirx.errors import ArgumentError
from pirx.ops import basic
from pirx.ops.basic import as_size, cast
from pirx.ops.composites.arguments import (
    as_list,
    at_most,
    is_sequence,
    larger,
    part,
    pick,
    product,
    smaller,
    static_int,
    xp,
)
from pirx.ops.composites.shapes import sliding_window_view
from pirx.ops.composites.subscripts import update
from pirx.ops.tensor import Size, Tensor, apply

Pads = Sequence[tuple[Size, Size]]
"""For each spatial axis, the amount before it and the amount after."""


def per_axis(given: Any, rank: int, what: str) -> tuple[int, ...]:
    numbers = tuple(static_int(number, what) for number in as_list(given))
    if rank < 1 or len(numbers) not in (1, rank) or min(numbers) < 1 - (what == "output_padding"):
        raise ArgumentError(f"`{what}` should be a positive number, or one for each of the {rank} spatial axes")
    return numbers * rank if len(numbers) == 1 else numbers


def halves(total: Size, more_after: bool = True) -> tuple[Size, Size]:
    less = as_size(total // 2)
    return (less, as_size(total - less)) if more_after else (as_size(total - less), less)


@dataclass(frozen=True)
class Sliding:
    """How a window moves over the spatial axes."""

    window: Sequence[Size]
    strides: Sequence[int]
    dilations: Sequence[int]

    def __post_init__(self) -> None:
        if not len(self.window) == len(self.strides) == len(self.dilations) or min(self.strides, default=0) < 1:
            raise ArgumentError("the window, strides and dilations should be positive, with one of each for each axis")

    @property
    def extents(self) -> list[Size]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.window, self.dilations, strict=True)]

    def same_pads(self, space: Sequence[Size], more_after: bool = True) -> Pads:
        """The least padding that gives `ceil(size / stride)` positions."""
        rows = zip(space, self.extents, self.strides, strict=True)
        return [halves(larger(extent - 1 - (size - 1) % stride, 0), more_after) for size, extent, stride in rows]

    def read_pads(self, padding: Any, space: Sequence[Size]) -> Pads:
        """From "same", "valid", a number, or for each axis a number or a pair."""
        if isinstance(padding, str) and padding.lower() in ("same", "valid"):
            return self.same_pads(space) if padding.lower() == "same" else [(0, 0)] * len(space)
        rows = [as_list(row) for row in (padding if is_sequence(padding) else [padding] * len(space))]
        if isinstance(padding, str) or len(rows) != len(space) or any(len(row) not in (1, 2) for row in rows):
            raise ArgumentError(f'`padding` should be "same", "valid", a number, or {len(space)} numbers or pairs')
        return [(as_size(row[0]), as_size(row[-1])) for row in rows]

    def overhang(self, space: Sequence[Size], pads: Pads, must_start_inside: bool = True) -> list[Size]:
        """The extra padding after each axis that rounds the number of positions up."""
        extra = []
        for size, (before, after), extent, stride in zip(space, pads, self.extents, self.strides, strict=True):
            room = size + before + after - extent
            last = -(-room // stride)
            if must_start_inside:
                last = smaller(last, (size + before - 1) // stride)
            extra.append(larger(last * stride - room, 0))
        return extra


def _padded(x: Tensor, pads: Pads, fill: Any) -> tuple[Tensor, tuple[int, ...]]:
    """`x` and the `pads` attribute for it. Amounts that are not known now are padded ahead."""
    flat = [as_size(pair[side]) for side in (0, 1) for pair in pads]
    fixed = tuple(amount for amount in flat if isinstance(amount, int))
    return (x, fixed) if len(fixed) == len(flat) else (basic.pad(x, dict(enumerate(pads, 2)), fill), (0,) * len(flat))


def per_channel(vector: Tensor, rank: int) -> Tensor:
    return basic.expand_dims(vector, range(1, rank - 1)) if vector.ndim == 1 else vector


def conv(x: Tensor, w: Tensor, bias: Tensor | None, sliding: Sliding, pads: Pads, groups: int) -> Tensor:
    x, fixed = _padded(x, pads, 0)
    result = apply("conv", x, w, strides=sliding.strides, dilations=sliding.dilations, pads=fixed, groups=groups)
    return result if bias is None else result + per_channel(bias, x.ndim)


def conv_transpose(
    x: Tensor, w: Tensor, bias: Tensor | None, sliding: Sliding, pads: Pads, extra: Sequence[Size], groups: int
) -> Tensor:
    """`extra` is added after each axis of the result, and `pads` is cut from it. A negative amount adds."""
    attrs = {"strides": sliding.strides, "dilations": sliding.dilations, "groups": groups}
    flat = [as_size(amount) for amount in (*(pair[side] for side in (0, 1) for pair in pads), *extra)]
    rank = len(pads)
    if all(isinstance(amount, int) and amount >= 0 for amount in flat):
        result = apply("conv_transpose", x, w, pads=flat[: 2 * rank], output_padding=flat[2 * rank :], **attrs)
    else:
        result = apply("conv_transpose", x, w, pads=(0,) * 2 * rank, output_padding=(0,) * rank, **attrs)
        result = pad_or_crop(result, {2 + a: (-pads[a][0], extra[a] - pads[a][1]) for a in range(rank)})
    return result if bias is None else result + per_channel(bias, x.ndim)


def pad_or_crop(x: Tensor, amounts: dict[int, tuple[Size, Size]], mode: str = "constant", value: Any = 0) -> Tensor:
    """`np.pad`, where a negative amount cuts. Modes that repeat elements see only those that are left."""

    def cropped(x: Tensor) -> Tensor:
        for axis, (before, after) in amounts.items():
            x = part(x, axis, larger(-before, 0), x.shape[axis] + smaller(before, 0) + smaller(after, 0))
        return x

    widths: list[tuple[Size, Size]] = [(0, 0)] * x.ndim
    for axis, (before, after) in amounts.items():
        widths[axis] = larger(before, 0), larger(after, 0)
    if not x.ndim:
        return x
    return cropped(xp.pad(x, widths, constant_values=value)) if mode == "constant" else xp.pad(cropped(x), widths, mode)


def _pool(name: str, x: Tensor, sliding: Sliding, pads: Pads, extra: Sequence[Size], fill: Any) -> Tensor:
    x, fixed = _padded(x, [(before, after + more) for (before, after), more in zip(pads, extra, strict=True)], fill)
    return apply(name, x, window=sliding.window, strides=sliding.strides, dilations=sliding.dilations, pads=fixed)


def lowest(x: Tensor) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def max_pool(x: Tensor, sliding: Sliding, pads: Pads, overhang: Sequence[Size] | None = None) -> Tensor:
    return _pool("max_pool", x, sliding, pads, overhang or [0] * len(pads), lowest(x))


def avg_pool(
    x: Tensor, sliding: Sliding, pads: Pads, overhang: Sequence[Size] | None = None, counts_pads: bool = True
) -> Tensor:
    """The `overhang` never counts."""
    extra = overhang or [0] * len(pads)
    mean = _pool("avg_pool", x, sliding, pads, extra, 0)
    uncounted = [*extra, *(amount for pair in pads for amount in pair if not counts_pads)]
    if all(at_most(amount, 0) for amount in uncounted):
        return mean
    counted = basic.full((1, 1, *x.shape[2:]), 1, x.dtype)
    if counts_pads:
        counted, pads = basic.pad(counted, dict(enumerate(pads, 2)), 1), [(0, 0)] * len(pads)
    return mean / _pool("avg_pool", counted, sliding, pads, extra, 0)


def patches(x: Tensor, sliding: Sliding, pads: Pads, fill: Any = 0) -> Tensor:
    """`[batch, channels, *positions, *window]`."""
    views = sliding_window_view(basic.pad(x, dict(enumerate(pads, 2)), fill), sliding.extents, range(2, x.ndim))
    return views[(..., *(slice(None, None, step) for step in (*sliding.strides, *sliding.dilations)))]


def fold(columns: Tensor, space: Sequence[Size], sliding: Sliding, pads: Pads) -> Tensor:
    """Adds up the windows in `[batch, channels * window, positions]` into an image."""
    batch, channels, count = columns.shape[0], columns.shape[1] // product(sliding.window), product(space)
    # What falls in the padding goes to one spare element.
    targets = patches(basic.reshape(basic.iota(count), (1, 1, *space)), sliding, pads, count)
    targets = xp.transpose(basic.reshape(targets, (columns.shape[2], product(sliding.window))))
    image = basic.full((batch, channels, count + 1), 0, columns.dtype)
    image = update(image, (..., targets), basic.reshape(columns, (batch, channels, *targets.shape)), "add")
    return basic.reshape(image[..., :-1], (batch, channels, *space))


def max_pool_positions(x: Tensor, numbers: Tensor, sliding: Sliding, pads: Pads, overhang: Sequence[Size]) -> Tensor:
    """For each window, the entry of `numbers`, which has the shape of `x`, at its first largest element."""
    pads = [(before, after + more) for (before, after), more in zip(pads, overhang, strict=True)]
    count = math.prod(map(int, sliding.window))
    values, places = (
        basic.reshape(seen, (*seen.shape[: x.ndim], count))
        for seen in (patches(x, sliding, pads, lowest(x)), patches(numbers, sliding, pads, -1))
    )
    is_best = ((values == xp.max(values, -1, keepdims=True)) | xp.isnan(values)) & (places >= 0)
    return xp.take_along_axis(places, xp.argmax(is_best, -1, keepdims=True), -1)[..., 0]


def adaptive_pool(x: Tensor, sizes: Sequence[Size], is_max: bool) -> Tensor:
    """Position `i` of `n` covers the input from `floor(i * size / n)` up to `ceil((i + 1) * size / n)`."""
    reduce = xp.max if is_max else xp.mean
    whole = [axis for axis, count in enumerate(sizes, 2) if basic.sizes_equal(count, 1)]
    x = reduce(x, whole, keepdims=True)
    for axis, count in enumerate(sizes, 2):
        size = x.shape[axis]
        if basic.sizes_equal(size, count):
            continue
        first, stop = basic.iota(count) * size // count, -(-(basic.iota(count) + 1) * size // count)
        sources = first[:, None] + basic.iota((size - 1) // count + 2)
        taken = pick(x, xp.minimum(sources, stop[:, None] - 1), axis)
        inside = basic.expand_dims(sources < stop[:, None], range(2, x.ndim - axis + 1))
        x = xp.max(taken, axis + 1) if is_max else cast(xp.mean(taken, axis + 1, where=inside), x.dtype)
    return x

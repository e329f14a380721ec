"""Convolution and pooling, in any number of dimensions, on `[batch, channels, *space]`.

`pads` holds the amount before each spatial axis, then the amount after each. Padding that is known only at run time
is a `pad` op ahead of these.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pirx.errors import OperandError
from pirx.ir import Dim, TensorType, dims
from pirx.ir.attributes import Ints
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import Array
from pirx.ops import basic
from pirx.ops.control import branch
from pirx.ops.primitive import Linear, Primitive, Sample, primitive, sample
from pirx.ops.primitives.network import Product, widened
from pirx.ops.tensor import Size, Tensor, apply, from_dim


def _check_geometry(rank: int, pads: Ints, **positive: Ints) -> None:
    if rank < 3:
        raise OperandError("it takes [batch, channels, *space]")
    if len(pads) != 2 * (rank - 2) or min(pads) < 0:
        raise OperandError(f"`pads` should be {2 * (rank - 2)} numbers from 0 up, not {list(pads)}")
    for name, numbers in positive.items():
        if len(numbers) != rank - 2 or min(numbers) < 1:
            raise OperandError(f"`{name}` should be {rank - 2} numbers from 1 up, not {list(numbers)}")


def _slide(
    rule: Rule, space: Sequence[Dim], window: Sequence[Dim], strides: Ints, dilations: Ints, pads: Ints
) -> list[Dim]:
    """How many positions a window has along each axis."""
    counts = []
    for axis, size in enumerate(space):
        padded, extent = size + pads[axis] + pads[len(space) + axis], (window[axis] - 1) * dilations[axis] + 1
        rule.at_most(1, window[axis], "a window is empty")
        rule.at_most(extent, padded, "a window of {} does not fit in a size of {}", extent, padded)
        counts.append(dims.floor_divide(padded - extent, strides[axis]) + 1)
    return counts


def _pad_amounts(pads: Ints) -> dict[int, tuple[Size, Size]]:
    return dict(enumerate(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True), 2))


def _patches(x: Array, window: Ints, strides: Ints, dilations: Ints, pads: Ints, fill: Any) -> Array:
    """A view `[batch, channels, *positions, *window]`."""
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads, pads[len(window) :], strict=False)], constant_values=fill)
    extents = tuple((size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True))
    views: Any = np.lib.stride_tricks.sliding_window_view(padded, extents, tuple(range(2, x.ndim)))
    patches: Array = views[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    return patches


def _taps(
    window: Sequence[Any], counts: Sequence[Size], strides: Ints, dilations: Ints
) -> Iterator[dict[int, basic.Window]]:
    """For each element of a window, the part of the padded input that it passes over."""
    for tap in itertools.product(*map(range, window)):
        yield {2 + axis: (at * dilations[axis], counts[axis], strides[axis]) for axis, at in enumerate(tap)}


def _unpadded(x: Tensor, space: Sequence[Size], pads: Ints) -> Tensor:
    return basic.take_window(x, {2 + axis: (pads[axis], size, 1) for axis, size in enumerate(space)})


def _filter_types(rule: Rule, x: Operand, w: Operand, groups: int) -> tuple[TensorType, TensorType]:
    image, filters = rule.tensor(x, "f"), rule.tensor(w, "f")
    rule.same_dtype(image, filters)
    if image.rank != filters.rank or image.rank < 3 or groups < 1:
        raise OperandError("the input and the filters should have one rank, from 3 up, and `groups` should be positive")
    rule.same_size(dims.remainder(filters.shape[0], groups), 0, f"the filters do not divide into {groups} groups")
    return image, filters


def _swap_channels(w: Tensor, groups: int) -> Tensor:
    """Filters `[groups * a, b, ...]` as `[groups * b, a, ...]`."""
    grouped = basic.reshape(w, (groups, w.shape[0] // groups, *w.shape[1:]))
    return basic.reshape(basic.move_axis(grouped, 1, 2), (w.shape[1] * groups, w.shape[0] // groups, *w.shape[2:]))


def _filter_gradient(
    x: Tensor, grad: Tensor, w: Tensor, strides: Ints, dilations: Ints, pads: Ints, groups: int
) -> Tensor:
    """For `conv(x, w)` with the gradient `grad`: a `conv` with `grad` as the filters, which sums over the batch."""
    batch, channels, space = x.shape[0], w.shape[1], x.shape[2:]
    images = basic.transpose(basic.reshape(x, (batch, groups, channels, *space)), (2, 1, 0, *range(3, x.ndim + 1)))
    images = basic.reshape(images, (channels, batch * groups, *space))
    geometry = {"strides": dilations, "dilations": strides, "pads": pads, "groups": groups}
    swapped = apply("conv", images, basic.move_axis(grad, 0, 1), **geometry)
    return basic.move_axis(_unpadded(swapped, w.shape[2:], (0,) * len(strides)), 0, 1)


def _image_gradient(
    x: Tensor, grad: Tensor, w: Tensor, strides: Ints, dilations: Ints, pads: Ints, groups: int
) -> Tensor:
    """For `conv(x, w)` with the gradient `grad`. With no stride it is a `conv` too, whose kernels are quicker."""
    reach = [(size - 1) * dilation for size, dilation in zip(w.shape[2:], dilations, strict=True)] * 2
    if max(strides) == 1 and all(isinstance(most, int) and pad <= most for pad, most in zip(pads, reach, strict=True)):
        rest = [most - pad for pad, most in zip(pads, reach, strict=True)]
        filters = basic.flip(_swap_channels(w, groups), range(2, w.ndim))
        return apply("conv", grad, filters, strides=strides, dilations=dilations, pads=rest, groups=groups)
    spare = tuple(stride - 1 for stride in strides)  # the last window may stop short of the padded input's end
    geometry = {"strides": strides, "dilations": dilations, "pads": (0,) * len(pads), "groups": groups}
    return _unpadded(apply("conv_transpose", grad, w, output_padding=spare, **geometry), x.shape[2:], pads)


def _sum_of_products(function: Callable[[Tensor, Tensor], Tensor], grad: Tensor, factor: Tensor) -> Tensor:
    """`function(grad, factor)`, in which an infinity or NaN of `factor` counts only where `grad` is not zero."""
    is_finite = abs(factor) < np.inf
    total = function(grad, basic.select(is_finite, factor, 0))

    def spoilt() -> list[Tensor]:
        meetings = function(basic.cast(grad != 0, grad.dtype), basic.cast(~is_finite, grad.dtype))
        return [basic.select(meetings > 0.5, np.nan, total)]

    result: Tensor = branch(basic.reduce("reduce_all", is_finite, range(factor.ndim)), lambda: [total], spoilt)[0]
    return result


def _filter_sample(x: str, w: str, **changed: Any) -> Sample:
    ones = (1,) * (x.count(",") - 1)
    return sample(x, w, **{"strides": ones, "dilations": ones, "pads": (0, 0) * len(ones), "groups": 1} | changed)


class Windowed(Primitive):
    folds = False  # the kernels pad first


@primitive("conv")
class Conv(Windowed, Product):
    """The cross-correlation of `x` with the filters `w`, which are `[outputs, channels / groups, *window]`."""

    samples = (
        _filter_sample("f32[n,3,9,8]", "f32[20,3,3,3]", pads=(1, 1, 1, 1)),
        _filter_sample("f32[2,18,n+1,7]", "f32[5,18,1,1]", strides=(2, 1)),
        _filter_sample("f32[1,17,6,n+3]", "f32[17,1,3,3]", groups=17, strides=(2, 2), pads=(1, 0, 1, 1)),
        _filter_sample("f64[n,4,7,6]", "f64[6,2,2,3]", groups=2, strides=(2, 1), dilations=(1, 2), pads=(1, 0, 0, 2)),
        _filter_sample("f64[2,2,n+4]", "f64[3,2,3]", strides=(3,), pads=(0, 1)),
        _filter_sample("f32[1,2,3,4,n+2]", "f32[2,2,2,2,2]"),
    )

    def infer(
        self, rule: Rule, x: Operand, w: Operand, *, strides: Ints, dilations: Ints, pads: Ints, groups: int
    ) -> TensorType:
        image, filters = _filter_types(rule, x, w, groups)
        _check_geometry(image.rank, pads, strides=strides, dilations=dilations)
        rule.same_size(image.shape[1], filters.shape[1] * groups, "the input has {} channels, but the filters take {}")
        counts = _slide(rule, image.shape[2:], filters.shape[2:], strides, dilations, pads)
        return TensorType(image.dtype, (image.shape[0], filters.shape[0], *counts))

    def kernel(self, x: Array, w: Array, *, strides: Ints, dilations: Ints, pads: Ints, groups: int) -> Any:
        patches = _patches(widened(x), w.shape[2:], strides, dilations, pads, 0)
        counts, depth = patches.shape[2 : x.ndim], math.prod(w.shape[1:])
        columns = patches.transpose(0, 1, *range(x.ndim, patches.ndim), *range(2, x.ndim))
        columns = columns.reshape(len(x), groups, depth, math.prod(counts))
        result = widened(w).reshape(groups, len(w) // groups, depth) @ columns
        return result.reshape(len(x), len(w), *counts).astype(x.dtype, copy=False)

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor, w: Tensor, **attrs: Any) -> Tensor:
        if position == 1:
            return _sum_of_products(lambda g, image: _filter_gradient(image, g, w, **attrs), grad, x)
        return _sum_of_products(functools.partial(_image_gradient, x, **attrs), grad, w)


@primitive("conv_transpose")
class ConvTranspose(Windowed, Product):
    """The transpose of `conv`, with filters `[channels, outputs / groups, *window]`.

    `output_padding` is added after each spatial axis of the result, and then `pads` is cut from it.
    """

    samples = (
        _filter_sample("f32[n,3,4,5]", "f32[3,4,2,2]", strides=(2, 2), output_padding=(0, 0)),
        _filter_sample("f64[2,4,n+2]", "f64[4,3,3]", strides=(2,), pads=(3, 1), output_padding=(1,), groups=2),
        _filter_sample("f64[1,2,3,n+1]", "f64[2,1,2,3]", dilations=(2, 1), pads=(0, 1, 1, 0), output_padding=(1, 0)),
    )

    def infer(
        self,
        rule: Rule,
        x: Operand,
        w: Operand,
        *,
        strides: Ints,
        dilations: Ints,
        pads: Ints,
        output_padding: Ints,
        groups: int,
    ) -> TensorType:
        image, filters = _filter_types(rule, x, w, groups)
        _check_geometry(image.rank, pads, strides=strides, dilations=dilations)
        if len(output_padding) != len(strides) or min(output_padding) < 0:
            raise OperandError(f"`output_padding` should be {len(strides)} numbers from 0 up")
        rule.same_size(image.shape[1], filters.shape[0], "the input has {} channels, but the filters take {}")
        space = []
        for axis, (size, window) in enumerate(zip(image.shape[2:], filters.shape[2:], strict=True)):
            whole = (size - 1) * strides[axis] + (window - 1) * dilations[axis] + 1 + output_padding[axis]
            space.append(whole - pads[axis] - pads[len(strides) + axis])
            for needed in (size, window, space[-1]):
                rule.at_most(1, needed, "a transposed convolution has a spatial size of {}", needed)
        return TensorType(image.dtype, (image.shape[0], filters.shape[1] * groups, *space))

    def kernel(
        self, x: Array, w: Array, *, strides: Ints, dilations: Ints, pads: Ints, output_padding: Ints, groups: int
    ) -> Any:
        space, axes = x.shape[2:], range(len(strides))
        whole = [
            (space[a] - 1) * strides[a] + (w.shape[2 + a] - 1) * dilations[a] + 1 + output_padding[a] for a in axes
        ]
        columns = widened(x).reshape(len(x), groups, len(w) // groups, math.prod(space))
        result: Any = np.zeros((len(x), w.shape[1] * groups, *whole), columns.dtype)
        for tap in np.ndindex(*w.shape[2:]):
            filters = widened(w[(..., *tap)]).reshape(groups, len(w) // groups, w.shape[1]).swapaxes(1, 2)
            starts = [tap[a] * dilations[a] for a in axes]
            places = (slice(starts[a], starts[a] + (space[a] - 1) * strides[a] + 1, strides[a]) for a in axes)
            result[(..., *places)] += (filters @ columns).reshape(*result.shape[:2], *space)
        return result[(..., *(slice(pads[a], whole[a] - pads[len(axes) + a]) for a in axes))].astype(x.dtype)

    def expand(
        self, x: Tensor, w: Tensor, *, strides: Ints, dilations: Ints, pads: Ints, output_padding: Ints, groups: int
    ) -> Tensor:
        """A `conv` with flipped filters, over the input with zeros between its elements. The filters must be finite."""
        reach = [(size - 1) * dilation for size, dilation in zip(w.shape[2:], dilations, strict=True)]
        axes = range(len(strides))
        space = [(x.shape[2 + a] - 1) * strides[a] + 1 + 2 * reach[a] + output_padding[a] for a in axes]
        places = {2 + a: (reach[a], x.shape[2 + a], strides[a]) for a in axes}
        spread = basic.put_window(basic.full((*x.shape[:2], *space), 0, x.dtype), x, places)
        spread = _unpadded(spread, [space[a] - pads[a] - pads[len(axes) + a] for a in axes], pads)
        filters = basic.flip(_swap_channels(w, groups), range(2, w.ndim))
        ones = (1,) * len(axes)
        return apply("conv", spread, filters, strides=ones, dilations=dilations, pads=(0,) * len(pads), groups=groups)

    def vjp(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, w: Tensor, *, output_padding: Ints, **attrs: Any
    ) -> Tensor:
        if position == 1:
            return _sum_of_products(functools.partial(_filter_gradient, w=w, **attrs), grad, x)
        gathered = _sum_of_products(functools.partial(apply, "conv", **attrs), grad, w)
        return _unpadded(gathered, x.shape[2:], (0,) * len(output_padding))


class Pool(Windowed):
    kinds = "f"

    def infer(self, rule: Rule, x: Operand, *, window: Ints, strides: Ints, dilations: Ints, pads: Ints) -> TensorType:
        image = rule.tensor(x, self.kinds)
        _check_geometry(image.rank, pads, window=window, strides=strides, dilations=dilations)
        counts = _slide(rule, image.shape[2:], window, strides, dilations, pads)
        return TensorType(image.dtype, (*image.shape[:2], *counts))

    samples = (
        sample("f32[n,19,7,6]", window=(3, 3), strides=(2, 2), dilations=(1, 1), pads=(1, 1, 1, 1)),
        sample("f64[2,n,5,6]", window=(2, 2), strides=(2, 1), dilations=(1, 2), pads=(0, 1, 1, 0)),
        sample("f64[1,2,n+3]", window=(3,), strides=(1,), dilations=(1,), pads=(0, 0)),
    )


def _lowest(dtype: Any) -> Any:
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _as_tiles(x: Tensor) -> Tensor:
    """With a size of 1 after each spatial axis, for the position within a window."""
    return basic.expand_dims(x, range(3, 2 * x.ndim - 2, 2))


def _untiled(tiles: Tensor, x: Tensor, pads: Ints) -> Tensor:
    """The gradient of `x`, from that of each element of each window, where windows lie side by side."""
    covered = [count * size for count, size in zip(tiles.shape[2::2], tiles.shape[3::2], strict=True)]
    missed = (apply("maximum", size + pad - own, 0) for size, pad, own in zip(x.shape[2:], pads, covered, strict=False))
    whole = basic.pad(
        basic.reshape(tiles, (*x.shape[:2], *covered)), {axis: (0, n) for axis, n in enumerate(missed, 2)}
    )
    return _unpadded(whole, x.shape[2:], pads)


def _add_to_window(total: Tensor, tap: dict[int, basic.Window], part: Tensor) -> Tensor:
    return basic.put_window(total, basic.take_window(total, tap) + part, tap)


@primitive("max_pool")
class MaxPool(Pool):
    """The largest element of each window, or NaN if it holds one. Padding is the dtype's lowest value."""

    kinds = "iuf"

    def kernel(self, x: Array, *, window: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Any:
        patches = _patches(x, window, strides, dilations, pads, _lowest(x.dtype))
        return functools.reduce(np.maximum, (patches[(..., *tap)] for tap in np.ndindex(*window)))

    def vjp(
        self,
        position: int,
        grad: Tensor,
        out: Tensor,
        x: Tensor,
        *,
        window: Ints,
        strides: Ints,
        dilations: Ints,
        pads: Ints,
    ) -> Tensor:
        """The first largest element of a window takes its gradient."""
        padded = basic.pad(x, _pad_amounts(pads), _lowest(x.dtype))
        taps = list(_taps(window, out.shape[2:], strides, dilations))
        if window == strides and max(dilations) == 1:
            winner = basic.cast(-1, "float32")  # a float has the width of the elements, so the loop vectorizes
            for number, tap in reversed(list(enumerate(taps))):
                winner = basic.select(basic.take_window(padded, tap) == out, number, winner)
            numbers = np.arange(len(taps), dtype="float32").reshape([n for size in window for n in (1, size)])
            tiles = basic.select(_as_tiles(winner) == numbers, _as_tiles(grad), 0)
            return _untiled(tiles, x, pads)
        total = basic.zeros_like(padded)
        for tap in taps:
            won = basic.take_window(padded, tap) == out
            total, grad = _add_to_window(total, tap, basic.select(won, grad, 0)), basic.select(won, 0, grad)
        return _unpadded(total, x.shape[2:], pads)


@primitive("avg_pool")
class AvgPool(Pool, Linear):
    """The mean of each window. Padding is zeros, and counts."""

    def kernel(self, x: Array, *, window: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Any:
        patches = _patches(widened(x), window, strides, dilations, pads, 0)
        return (patches.sum(tuple(range(x.ndim, patches.ndim))) / math.prod(window)).astype(x.dtype, copy=False)

    def vjp(
        self,
        position: int,
        grad: Tensor,
        out: Tensor,
        x: Tensor,
        *,
        window: Ints,
        strides: Ints,
        dilations: Ints,
        pads: Ints,
    ) -> Tensor:
        if window == strides and max(dilations) == 1:
            shape = [size for pair in zip(out.shape[2:], window, strict=True) for size in pair]
            return _untiled(basic.broadcast_to(_as_tiles(grad / math.prod(window)), (*out.shape[:2], *shape)), x, pads)
        weights = basic.full((1, 1, *window), 1 / math.prod(window), x.dtype)
        planes = basic.reshape(grad, (from_dim(x.dims[0] * x.dims[1]), 1, *grad.shape[2:]))
        spare = tuple(stride - 1 for stride in strides)
        geometry = {"strides": strides, "dilations": dilations, "pads": (0,) * len(pads), "output_padding": spare}
        spread = apply("conv_transpose", planes, weights, groups=1, **geometry)
        return basic.reshape(_unpadded(spread, x.shape[2:], pads), x.shape)

"""Resizing, sampling and detection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import rule
from pirx.interop.rules import choice, few, scalar, sizes, stored
from pirx.ir.types import F32, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import resampling
from pirx.ops.composites.arguments import as_float, axes_of, xp
from pirx.ops.composites.sorting import descending_order
from pirx.ops.control import TensorList, counted_loop, loop
from pirx.ops.tensor import Size, Tensor, as_tensor

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda at: xp.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: xp.floor(at + 0.5),
    "floor": xp.floor,
    "ceil": xp.ceil,
}
_TRANSFORMATIONS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_TRANSFORMATIONS += ("tf_half_pixel_for_nn", "tf_crop_and_resize")  # type: ignore[assignment]


def _numbers(given: Tensor | None) -> list[Tensor]:
    if given is None:
        return []
    few(given.size, "a list of scales or bounds")
    known = stored(given)
    return list(given if known is None else as_tensor(known))


def _scaled(size: Size, scale: Tensor) -> Size:
    if scale.array is not None and float(scale).is_integer():
        return size * int(scale)
    return as_size(cast(xp.floor(cast(size, F32) * cast(scale, F32)), I64))


def _sources(transformation: str, size: Size, count: Size, scale: Tensor, crop: list[Tensor]) -> Tensor:
    """Where in the input each of the `count` outputs lies."""
    at = cast(basic.iota(count), F32)
    if transformation in ("align_corners", "tf_crop_and_resize"):
        first, last = (cast(end, F32) for end in crop or (0, 1))
        spread = first * (size - 1) + at * (last - first) * (size - 1) / cast(xp.maximum(count - 1, 1), F32)
        return select(count > 1, spread, (first + last) / 2 * (size - 1)) if crop else spread
    if transformation in ("asymmetric", "tf_half_pixel_for_nn"):
        return (at if transformation == "asymmetric" else at + 0.5) / scale
    centred = (at + 0.5) / scale - 0.5
    if transformation == "half_pixel_symmetric":
        return centred + size / 2 * (1 - count / (scale * size))
    return select(count > 1, centred, 0) if transformation == "pytorch_half_pixel" else centred


def _targets(
    space: list[Size], scales: list[Tensor], counts: list[Size], policy: str
) -> tuple[list[Size], list[Tensor]]:
    if not counts:
        return [_scaled(size, scale) for size, scale in zip(space, scales, strict=True)], scales
    pairs = zip(counts, space, strict=True)
    scales = [cast(1, F32) if basic.sizes_equal(*pair) else cast(pair[0], F32) / pair[1] for pair in pairs]
    if choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller") == "stretch":
        return counts, scales
    scale = (xp.min if policy == "not_larger" else xp.max)(xp.stack(scales))
    return [as_size(cast(xp.floor(scale * size + 0.5), I64)) for size in space], [scale] * len(space)


@rule("Resize")
def _resize(
    x: Tensor,
    *operands: Any,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    node: Node,
) -> Tensor:
    if node.opset < 11:
        for scale in _numbers(operands[0]) if mode == "nearest" else ():
            basic.require(
                scale >= 1, "opset 10 does not define how to round when shrinking", error="NotImplementedError"
            )
        operands, coordinate_transformation_mode, nearest_mode = (None, *operands), "asymmetric", "floor"
    transformation = choice("coordinate_transformation_mode", coordinate_transformation_mode, *_TRANSFORMATIONS)
    rounded = _ROUNDINGS[choice("nearest_mode", nearest_mode, *_ROUNDINGS)]
    cubic_a = cubic_coeff_a if choice("mode", mode, "nearest", "linear", "cubic") == "cubic" else None
    choice("dtype", x.dtype.kind == "f" or mode == "nearest" or x.dtype.name, True)
    (roi, given, wanted), axes = (*operands, None, None)[:3], axes_of(axes, x.ndim)
    crops = _numbers(roi) if transformation == "tf_crop_and_resize" else []
    wanted = sizes(wanted)
    counts, scales = _targets([x.shape[axis] for axis in axes], _numbers(given), wanted, keep_aspect_ratio_policy)
    is_outside = as_tensor(False)
    for index, (axis, count, scale) in enumerate(zip(axes, counts, scales, strict=True)):
        size, factor = x.shape[axis], 0.0 if scale.array is None else float(scale)
        if factor == 1 and not crops and transformation != "tf_half_pixel_for_nn":
            continue
        if (
            mode == "nearest"
            and factor > 1
            and factor.is_integer()
            and (transformation, nearest_mode) == ("asymmetric", "floor")
        ):
            x = xp.repeat(x, int(factor), axis)
            continue
        if not wanted and (crops or transformation == "align_corners") and not (factor and factor.is_integer()):
            message = "the standard and ONNX Runtime differ on aligned corners where a scale gives no whole size"
            basic.require(abs(scale * size - count) < 1e-3, message, error="NotImplementedError")
        at = _sources(transformation, size, count, scale, crops[index :: len(axes)])
        if crops:
            is_outside = is_outside | basic.expand_dims((at < 0) | (at > size - 1), range(1, x.ndim - axis))
        if mode == "nearest":
            x = resampling.nearest(x, axis, rounded(at))
        elif antialias or exclude_outside:
            x = resampling.filtered(
                x, axis, at, cubic_a, xp.minimum(scale, 1) if antialias else 1, bool(exclude_outside)
            )
        else:
            x = resampling.interpolate(x, axis, at, cubic_a)
    return select(is_outside, extrapolation_value, x) if crops else x


@rule("Upsample")
def _upsample(x: Tensor, given: Any = None, *, mode: str = "nearest", scales: Any = None, node: Node) -> Tensor:
    choice("opset", min(node.opset, 11), 7, 8, 9, 10)
    return _resize(x, as_tensor(np.float32(scales)) if given is None else given, mode=mode, node=node)


@rule("GridSample")
def _grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    mode = choice("mode", mode, "nearest", "linear", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    return cast(resampling.grid_sample(as_float(x), grid, mode, padding, bool(align_corners)), x.dtype)


@rule("AffineGrid")
def _affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    return resampling.affine_grid(theta, sizes(size)[2:], bool(align_corners))


def _overlap(low: Tensor, high: Tensor, best: Tensor, rest: Tensor) -> Tensor:
    """Intersection over union, of one box with several."""
    area = xp.prod(high - low, -1)
    shared = xp.prod(xp.maximum(xp.minimum(high[best], high[rest]) - xp.maximum(low[best], low[rest]), 0), -1)
    return select(shared > 0, shared / (area[best] + area[rest] - shared), 0)


@rule("NonMaxSuppression")
def _non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Any = None,
    overlap: Any = None,
    floor: Any = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    a, b = boxes[..., :2], boxes[..., 2:]
    low, high = (a - b / 2, a + b / 2) if center_point_box else (xp.minimum(a, b), xp.maximum(a, b))
    limit, classes = 0 if most is None else scalar(most), scores.shape[1]

    def of_class(number: Tensor, picked: TensorList) -> list[TensorList]:
        batch, label = number // classes, number % classes
        order = descending_order(scores[batch, label], 0)
        order = order if floor is None else order[scores[batch, label][order] > scalar(floor)]

        def take_best(order: Tensor, count: Tensor, picked: TensorList) -> list[Any]:
            best, rest = order[0], order[1:]
            rest = rest[_overlap(low[batch], high[batch], best, rest) <= (0 if overlap is None else scalar(overlap))]
            return [
                (count + 1 < limit) & (rest.size > 0),
                rest,
                count + 1,
                picked.appended(xp.stack([batch, label, best])),
            ]

        return loop(xp.logical_and(order.size > 0, limit > 0), [order, cast(0, I64), picked], take_best)[2:]

    picked: TensorList = counted_loop(scores.shape[0] * classes, [TensorList.of(I64, 1)], of_class)[0]
    return picked.stack([3])

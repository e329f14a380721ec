"""Resizing and sampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import arithmetic
from pirx.interop.rules import choice, few, sizes, stored
from pirx.ir.types import F32, F64, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import resampling
from pirx.ops.composites.arguments import as_float, axes_of, xp
from pirx.ops.tensor import Size, Tensor, as_tensor

_TIE = 1e-6
"""How near a half ONNX Runtime takes to be one, since float32 may just miss it."""


def _rounded(at: Tensor, mode: str) -> Tensor:
    if mode in ("floor", "ceil"):
        return xp.floor(at) if mode == "floor" else xp.ceil(at)
    below = xp.floor(at)
    return below + select(abs(at - below - 0.5) <= _TIE, mode == "round_prefer_ceil", at - below > 0.5)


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
        offset = cast(size, F32) / 2 * (1 - cast(count, F32) / (scale * cast(size, F32)))
        return cast(offset + (cast(at, F64) + 0.5) / scale - 0.5, F32)  # in ONNX Runtime's precisions, for its ties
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


@arithmetic("Resize")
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
        operands, coordinate_transformation_mode, nearest_mode = (None, *operands), "asymmetric", "floor"
    transformation = choice("coordinate_transformation_mode", coordinate_transformation_mode, *_TRANSFORMATIONS)
    choice("nearest_mode", nearest_mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    cubic_a = cubic_coeff_a if choice("mode", mode, "nearest", "linear", "cubic") == "cubic" else None
    choice("dtype", x.dtype.kind == "f" or mode == "nearest" or x.dtype.name, True)
    (roi, given, wanted), axes = (*operands, None, None)[:3], axes_of(axes, x.ndim)
    crops = _numbers(roi) if transformation == "tf_crop_and_resize" else []
    wanted = sizes(wanted)
    counts, scales = _targets([x.shape[axis] for axis in axes], _numbers(given), wanted, keep_aspect_ratio_policy)
    is_outside = as_tensor(False)
    is_kept = xp.all([x.shape[axis] == count for axis, count in zip(axes, counts, strict=True)])
    for index, (axis, count, scale) in enumerate(zip(axes, counts, scales, strict=True)):
        size, factor = x.shape[axis], 0.0 if scale.array is None else float(scale)
        if factor == 1 and not crops:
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
        else:  # ONNX Runtime copies a tensor whose size does not change, whatever the scales are
            at, scale = select(is_kept | (scale == 1), cast(basic.iota(count), F32), at), select(is_kept, 1, scale)
        if mode == "nearest":
            rounded = _rounded(at, nearest_mode)
            x = resampling.nearest(x, axis, rounded if node.opset > 10 else select(scale < 1, xp.ceil(at), rounded))
        elif antialias or exclude_outside:
            x = resampling.filtered(
                x, axis, at, cubic_a, xp.minimum(scale, 1) if antialias else 1, bool(exclude_outside)
            )
        else:
            x = resampling.interpolate(x, axis, at, cubic_a)
    return select(is_outside, extrapolation_value, x) if crops else x


@arithmetic("Upsample")
def _upsample(x: Tensor, given: Any = None, *, mode: str = "nearest", scales: Any = None, node: Node) -> Tensor:
    choice("opset", min(node.opset, 11), 7, 8, 9, 10)
    return _resize(x, as_tensor(np.float32(scales)) if given is None else given, mode=mode, node=node)


@arithmetic("GridSample")
def _grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    mode = choice("mode", mode, "nearest", "linear", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    return cast(resampling.grid_sample(as_float(x), grid, mode, padding, bool(align_corners), True), x.dtype)


@arithmetic("AffineGrid")
def _affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    return resampling.affine_grid(theta, sizes(size)[2:], bool(align_corners))

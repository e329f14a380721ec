"""Resizing and sampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pirx.errors import UnsupportedError
from pirx.interop.paddle.rules.common import channels_first, rule
from pirx.interop.rules import choice, few, sizes
from pirx.ir.types import F32, F64, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import resampling
from pirx.ops.composites.arguments import as_list, xp
from pirx.ops.tensor import Size, Tensor


def _scaled(size: Size, scale: Tensor) -> Size:
    if scale.array is not None and float(scale).is_integer():
        return size * int(scale)
    return as_size(cast(cast(size, scale.dtype) * scale, I64))


def _ratio(size: Size, count: Size, scale: Tensor | None, align_corners: bool) -> Tensor:
    """How far apart in the input two neighbours of the output lie."""
    if align_corners:
        return cast(size - 1, F32) / cast(xp.maximum(count - 1, 1), F32)
    return cast(size, F32) / count if scale is None else cast(1 / cast(scale, F64), F32)


def _targets(
    space: Sequence[Size], out_size: Any, size_vector: Any, scale_tensor: Any, scale: Any, fixed: list[int]
) -> tuple[list[Size], list[Any]]:
    """The new sizes, from the first of Paddle's ways to give them that is used, and the scales if there are any."""
    few(scale_tensor is not None and scale_tensor.size, "the list of scales")
    given = [] if size_vector else as_list(scale if scale_tensor is None else xp.ravel(scale_tensor))
    scales: list[Any] = [cast(factor, F32) for factor in given * len(space)][: len(space)] or [None] * len(space)
    counts = sizes(size_vector) or sizes(out_size) or (list(map(_scaled, space, scales)) if given else [])
    return counts or sizes(fixed[-len(space) :]), scales


@rule("nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp")
def _interpolate(
    x: Tensor,
    out_size: Tensor | None,
    size_vector: Any,
    scale_tensor: Tensor | None,
    *,
    data_format: str,
    out_d: int,
    out_h: int,
    out_w: int,
    scale: Any,
    interp_method: str,
    align_corners: bool,
    align_mode: int,
    from_corner: Any = ("bilinear", "bicubic"),
) -> Tensor:
    """The methods of `from_corner` read a single output from the corner, not the centre."""
    method = choice("interp_method", interp_method, "nearest", "linear", "bilinear", "trilinear", "bicubic")
    is_centred = not align_corners and method != "nearest" and (align_mode == 0 or method == "bicubic")

    def resized(x: Tensor) -> Tensor:
        space = x.shape[2:]
        counts, scales = _targets(space, out_size, size_vector, scale_tensor, scale, [out_d, out_h, out_w])
        is_kept = xp.all(xp.array(space) == xp.array(counts))  # Paddle copies then, whatever the scales are
        for axis, (size, count, factor) in enumerate(zip(space, counts, scales, strict=True), 2):
            ratio = select(is_kept, 1, _ratio(size, count, factor, align_corners))
            if method in from_corner:
                ratio = select(count > 1, ratio, 0)
            at = cast(basic.iota(count), F32)
            at = ratio * (at + 0.5) - 0.5 if is_centred else ratio * at
            if method != "nearest":
                x = resampling.interpolate(x, axis, at, -0.75 if method == "bicubic" else None)
            elif (
                not align_corners
                and factor is not None
                and factor.array is not None
                and float(factor) in (1, 2, 4, 8, 16)
                and out_size is None
            ):
                x = xp.repeat(x, int(factor), axis)
            else:
                x = resampling.nearest(x, axis, at + 0.5 if align_corners else at)
        return x

    if method == "nearest" or x.dtype.kind == "f":
        return channels_first(data_format, x, resized)
    raise UnsupportedError(f"{method} resizing of {x.dtype} is not supported: Paddle's rounding of it is not defined")


@rule("interp_antialias", "out_d align_mode")
def _antialiased(
    x: Tensor,
    out_size: Tensor | None,
    size_vector: Any,
    scale_tensor: Tensor | None,
    *,
    data_format: str,
    out_h: int,
    out_w: int,
    scale: Any,
    interp_method: str,
    align_corners: bool,
) -> Tensor:
    cubic_a = -0.5 if choice("interp_method", interp_method, "bilinear", "bicubic") == "bicubic" else None
    choice("dtype", x.dtype.kind == "f" or x.dtype.name, True)

    def resized(x: Tensor) -> Tensor:
        counts, scales = _targets(x.shape[2:], out_size, size_vector, scale_tensor, scale, [out_h, out_w])
        is_kept = xp.all(xp.array(x.shape[2:]) == xp.array(counts))
        for axis, (size, count, factor) in enumerate(zip(x.shape[2:], counts, scales, strict=True), 2):
            ratio = select(is_kept, 1, _ratio(size, count, factor, align_corners))
            ratio = select((count > 1) | (not align_corners), ratio, 0)
            at = ratio * (cast(basic.iota(count), F32) + 0.5) - 0.5
            x = resampling.filtered(x, axis, at, cubic_a, 1 / xp.maximum(ratio, 1), True)
        return x

    return channels_first(data_format, x, resized)


@rule("grid_sample")
def _grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    mode = choice("mode", mode, "bilinear", "nearest").removeprefix("bi")
    padding = choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    return resampling.grid_sample(x, grid, mode, padding, align_corners)


rule("affine_grid")(
    lambda theta, shape, *, align_corners: resampling.affine_grid(theta, sizes(shape)[2:], align_corners)
)

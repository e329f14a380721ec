"""The ops of object detectors."""

from __future__ import annotations

from typing import Any

from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import arithmetic, rule
from pirx.interop.onnx.rules.network import geometry
from pirx.interop.rules import choice, scalar, sizes
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import detection, windows
from pirx.ops.composites.arguments import xp
from pirx.ops.composites.sorting import descending_order
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Tensor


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
    classes = scores.shape[1]
    boxes = basic.ensure_shape(boxes, (scores.shape[0], scores.shape[2], 4))

    def of_class(number: Tensor, picked: TensorList) -> list[TensorList]:
        batch, label = number // classes, number % classes
        own = scores[batch, label]
        passed = basic.iota(own.size) if floor is None else xp.flatnonzero(own > scalar(floor))
        order = passed[descending_order(own[passed], 0)]
        a, b, c, d = detection.corners_of(boxes[batch, order])
        if center_point_box:
            corners = [a - c / 2, b - d / 2, a + c / 2, b + d / 2]
        else:
            corners = [xp.minimum(a, c), xp.minimum(b, d), xp.maximum(a, c), xp.maximum(b, d)]
        limit = 0 if most is None else sizes(most)[0]
        kept = order[detection.suppress(corners, 0 if overlap is None else scalar(overlap), limit)]
        return [picked.appended(xp.stack(xp.broadcast_arrays(batch, label, kept), 1))]

    picked: TensorList = counted_loop(scores.shape[0] * classes, [TensorList.of(I64, 2)], of_class)[0]
    return picked.concatenate(0, [0, 3])


@arithmetic("RoiAlign")
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    node: Node,
) -> Tensor:
    transformation = coordinate_transformation_mode or ("half_pixel" if node.opset >= 16 else "output_half_pixel")
    choice("coordinate_transformation_mode", transformation, "half_pixel", "output_half_pixel")
    is_aligned, is_max = transformation == "half_pixel", choice("mode", mode.lower(), "avg", "max") == "max"
    bins = output_height, output_width
    return detection.roi_align(x, boxes * spatial_scale, images, bins, sampling_ratio, is_aligned, is_max)


@arithmetic("MaxRoiPool")
def _max_roi_pool(x: Tensor, boxes: Tensor, *, pooled_shape: Any, spatial_scale: float = 1.0) -> Tensor:
    return detection.roi_pool(x, boxes[:, 1:] * spatial_scale, cast(boxes[:, 0], I64), pooled_shape)


@arithmetic("DeformConv", "kernel_shape")
def _deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **attrs: Any,
) -> Tensor:
    sliding, pads = geometry(x.shape[2:], w.shape[2:], **attrs)
    result = detection.deformable_conv(x, w, offsets, mask, sliding, pads, group, offset_group)
    return result if bias is None else result + windows.per_channel(bias, x.ndim)

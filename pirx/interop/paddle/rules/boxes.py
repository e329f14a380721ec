"""Making and decoding a detector's boxes, and reading an image at them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop.paddle.rules.common import rule
from pirx.interop.paddle.rules.network import geometry
from pirx.interop.rules import choice
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites import detection, network
from pirx.ops.composites.arguments import xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.tensor import Tensor, as_tensor


def centres_of(boxes: Tensor, border: int) -> tuple[Tensor, Tensor]:
    """The centres and sizes of `[..., 4]`. `border` is 1 where the high corner is a pixel inside the box."""
    sizes = boxes[..., 2:] - boxes[..., :2] + border
    return boxes[..., :2] + sizes / 2, sizes


def corners_from(centres: Tensor, sizes: Tensor, border: int = 0) -> Tensor:
    return xp.concatenate([centres - sizes / 2, centres + sizes / 2 - border], -1)


def _cells(image: Tensor, dtype: Any) -> Tensor:
    """The (x, y) of each pixel, `[height, width, 2]`."""
    return cast(xp.stack(xp.meshgrid(basic.iota(image.shape[3]), basic.iota(image.shape[2])), -1), dtype)


@rule("box_coder")
def _box_coder(
    priors: Tensor, spread: Any, targets: Tensor, *, code_type: str, box_normalized: bool, axis: int, variance: Any
) -> Tensor:
    border = int(not box_normalized)
    spread = as_tensor(np.array(variance or [1] * 4, priors.dtype))[None] if spread is None else spread
    if choice("code_type", code_type, "encode_center_size", "decode_center_size") == "encode_center_size":
        (centres, sizes), own = centres_of(priors, border), targets[:, None]
        moves = ((own[..., :2] + own[..., 2:]) / 2 - centres) / sizes
        return xp.divide(xp.concatenate([moves, xp.log(abs(centres_of(own, border)[1] / sizes))], -1), spread)
    centres, sizes = centres_of(xp.expand_dims(priors, choice("axis", axis, 0, 1)), border)
    moves = targets * xp.expand_dims(spread, axis)
    return corners_from(moves[..., :2] * sizes + centres, xp.exp(moves[..., 2:]) * sizes, border)


@rule("prior_box")
def _prior_box(
    features: Tensor,
    image: Tensor,
    *,
    min_sizes: Any,
    max_sizes: Any,
    aspect_ratios: Any,
    variances: Any,
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool,
) -> tuple[Tensor, Tensor]:
    ratios, sizes, dtype = [1.0], [], features.dtype
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    for index, least in enumerate(min_sizes):
        square, *others = [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios]
        larger = [(math.sqrt(least * max_sizes[index]),) * 2] if max_sizes else []
        sizes += [square, *larger, *others] if min_max_aspect_ratios_order else [square, *others, *larger]
    extent, cells = (cast(xp.array(x.shape[:1:-1]), dtype) for x in (image, features))
    steps = np.array([step_w, step_h], dtype) if step_w and step_h else extent / cells
    centres = ((_cells(features, dtype) + offset) * steps)[:, :, None]
    boxes = corners_from(centres, as_tensor(np.array(sizes, dtype))) / xp.tile(extent, 2)
    return xp.clip(boxes, 0, 1) if clip else boxes, basic.broadcast_to(np.array(variances, dtype), boxes.shape)


@rule("yolo_box")
def _yolo_box(
    x: Tensor,
    image_sizes: Tensor,
    *,
    anchors: Any,
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> tuple[Tensor, Tensor]:
    count, cells = len(anchors) // 2, cast(xp.array(x.shape[:1:-1]), x.dtype)
    fields = basic.reshape(x[:, count * iou_aware :], (x.shape[0], count, 5 + class_num, *x.shape[2:]))
    fields = xp.moveaxis(fields, 2, -1)
    confidence, extent = network.sigmoid(fields[..., 4:5]), cast(image_sizes, x.dtype)[:, None, None, None, ::-1]
    if iou_aware:
        confidence = (
            confidence ** (1 - iou_aware_factor) * network.sigmoid(x[:, :count, :, :, None]) ** iou_aware_factor
        )
    centres = (_cells(x, x.dtype) + network.sigmoid(fields[..., :2]) * scale_x_y - (scale_x_y - 1) / 2) * extent / cells
    sizes = (
        xp.exp(fields[..., 2:4])
        * np.array(anchors, x.dtype).reshape(count, 1, 1, 2)
        * extent
        / (cells * downsample_ratio)
    )
    boxes = corners_from(centres, sizes)
    if clip_bbox:
        boxes = xp.concatenate([xp.maximum(boxes[..., :2], 0), xp.minimum(boxes[..., 2:], extent - 1)], -1)
    results = boxes, confidence * network.sigmoid(fields[..., 5:])
    boxes, scores = (merge_axes(select(confidence < conf_thresh, 0, each), 1, 4) for each in results)
    return boxes, scores


def _images_of(x: Tensor, boxes: Tensor, counts: Tensor | None) -> Tensor:
    if counts is None:
        raise UnsupportedError("it needs `boxes_num`")
    return basic.ensure_shape(xp.repeat(basic.iota(x.shape[0]), counts), boxes.shape[:1])


@rule("roi_align")
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    bins = pooled_height, pooled_width
    return detection.roi_align(x, boxes * spatial_scale, _images_of(x, boxes, counts), bins, sampling_ratio, aligned)


@rule("roi_pool")
def _roi_pool(
    x: Tensor, boxes: Tensor, counts: Tensor | None, *, pooled_height: int, pooled_width: int, spatial_scale: float
) -> Tensor:
    return detection.roi_pool(x, boxes * spatial_scale, _images_of(x, boxes, counts), (pooled_height, pooled_width))


@rule("deformable_conv", "im2col_step")
def _deformable_conv(
    x: Tensor,
    offsets: Tensor,
    w: Tensor,
    mask: Tensor | None = None,
    *,
    strides: Any,
    paddings: Any,
    dilations: Any,
    deformable_groups: int,
    groups: int,
) -> Tensor:
    sliding, pads = geometry(x.shape[2:], w.shape[2:], strides, paddings, dilations, "EXPLICIT")
    return detection.deformable_conv(x, w, offsets, mask, sliding, pads, groups, deformable_groups)

"""The ops that choose among a detector's boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from pirx.errors import UnsupportedError
from pirx.interop.paddle.rules.boxes import centres_of, corners_from
from pirx.interop.paddle.rules.common import rule
from pirx.interop.rules import few
from pirx.ir.types import I64, DType
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import detection, network
from pirx.ops.composites.arguments import flat, part, smaller, xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.composites.sorting import descending_order
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Size, Tensor

rule("nms")(lambda boxes, *, threshold: detection.suppress(detection.corners_of(boxes), threshold))


def _joined(count: Size, dtypes: Sequence[DType], vectors_at: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
    """For each of `dtypes`, the vectors of every index below `count`, one after another."""

    def step(index: Tensor, *lists: TensorList) -> list[TensorList]:
        return [items.appended(flat(vector)) for items, vector in zip(lists, vectors_at(index), strict=True)]

    return [items.concatenate(0) for items in counted_loop(count, [TensorList.of(each, 1) for each in dtypes], step)]


def _best(scores: Tensor, most: int) -> Tensor:
    """The positions of the largest, in order. A negative `most` is no limit."""
    return descending_order(scores, 0) if most < 0 else network.top_k(scores, smaller(scores.size, most))[1]


def _detections(
    boxes: Tensor,
    scores: Tensor,
    counts: Tensor | None,
    choose: Callable[[list[Tensor], Tensor], tuple[Tensor, Tensor]],
    arrange: Callable[[Tensor, Tensor, Tensor], Tensor],
    score_threshold: float,
    nms_top_k: int,
    background_label: int,
) -> tuple[Tensor, ...]:
    """Rows of (label, score, corners), the position of each box, and the number for each image.

    `choose(corners, scores)` gives the positions that stay of one class, best first, and their new scores.
    `arrange(labels, positions, scores)` gives those that stay of one image, in their order.
    """
    is_shared = scores.ndim == 3  # or else each class has its own boxes, and `counts` divides them among the images
    if not is_shared and counts is None:
        raise UnsupportedError("boxes for each class need `rois_num`")
    classes, dtype = scores.shape[1], scores.dtype
    lengths = basic.full(scores.shape[:1], scores.shape[2], I64) if is_shared else cast(counts, I64)
    starts, table = (
        xp.cumsum(lengths) - lengths,
        merge_axes(basic.ensure_shape(boxes, (scores.shape[0], scores.shape[-1], 4)), 0, 2),
    )

    def of_image(image: Tensor) -> list[Tensor]:
        def of_class(label: Tensor) -> list[Tensor]:
            own = (
                scores[image, label]
                if is_shared
                else part(scores, 0, as_size(starts[image]), as_size(lengths[image]))[:, label]
            )
            passed = xp.flatnonzero((own > score_threshold) & (label != background_label))
            order = passed[_best(own[passed], nms_top_k)]
            at = starts[image] + order if is_shared else (starts[image] + order) * classes + label
            kept, kept_scores = choose(detection.corners_of(table[at]), own[order])
            return [xp.full_like(kept, label), at[kept], kept_scores]

        found = _joined(classes, (I64, I64, dtype), of_class)
        order = arrange(*found)
        return [*(column[order] for column in found), cast(order.size, I64)]

    labels, at, kept_scores, found = _joined(lengths.size, (I64, I64, dtype, I64), of_image)
    rows = xp.concatenate([cast(labels, dtype)[:, None], kept_scores[:, None], table[at]], 1)
    return rows, cast(at, "int32")[:, None], cast(basic.ensure_shape(found, lengths.shape), "int32")


@rule("multiclass_nms3")
def _multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    counts: Tensor | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    nms_eta: float,
    background_label: int,
) -> tuple[Tensor, ...]:
    def choose(corners: list[Tensor], ranked: Tensor) -> tuple[Tensor, Tensor]:
        most = keep_top_k if keep_top_k >= 0 and scores.ndim == 3 else None  # no later one could stay
        kept = detection.suppress(corners, nms_threshold, most, int(not normalized), nms_eta)
        return kept, ranked[kept]

    def arrange(labels: Tensor, at: Tensor, found: Tensor) -> Tensor:
        order = basic.iota(at.size) if scores.ndim == 3 else xp.lexsort([at, labels])
        return order if keep_top_k < 0 else order[xp.sort(_best(found[order], keep_top_k))]

    return _detections(boxes, scores, counts, choose, arrange, score_threshold, nms_top_k, background_label)


@rule("matrix_nms")
def _matrix_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
) -> tuple[Tensor, ...]:
    def choose(corners: list[Tensor], ranked: Tensor) -> tuple[Tensor, Tensor]:
        is_earlier = basic.iota(ranked.size) < basic.iota(ranked.size)[:, None]
        overlaps = select(
            is_earlier, detection.overlap([side[:, None] for side in corners], corners, int(not normalized)), 0
        )
        worst = xp.max(overlaps, 1, initial=0)
        decays = (
            xp.exp((worst * worst - overlaps * overlaps) * gaussian_sigma)
            if use_gaussian
            else (1 - overlaps) / (1 - worst)
        )
        decayed = xp.min(select(is_earlier & (decays < 1), decays, 1), 1, initial=1) * ranked
        kept = xp.flatnonzero(decayed > post_threshold)
        return kept, decayed[kept]

    def arrange(labels: Tensor, at: Tensor, found: Tensor) -> Tensor:
        return _best(found, keep_top_k)

    return _detections(boxes, scores, None, choose, arrange, score_threshold, nms_top_k, background_label)


@rule("generate_proposals")
def _generate_proposals(
    scores: Tensor,
    deltas: Tensor,
    image_sizes: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool,
) -> tuple[Tensor, ...]:
    if nms_thresh <= 0:
        raise UnsupportedError("with no suppression, Paddle leaves the order of the proposals open")
    border, dtype = int(pixel_offset), scores.dtype

    def of_image(image: Tensor) -> list[Tensor]:
        own = flat(xp.moveaxis(scores[image], 0, -1))
        order = _best(own, pre_nms_top_n if pre_nms_top_n > 0 else -1)
        moves, spread, priors = (
            basic.reshape(x, (own.size, 4))[order] for x in (xp.moveaxis(deltas[image], 0, -1), variances, anchors)
        )
        (centres, sizes), moves, extent = centres_of(priors, border), moves * spread, image_sizes[image, 1::-1]
        growth = xp.exp(xp.minimum(moves[:, 2:], math.log(1000 / 16)))
        boxes = corners_from(moves[:, :2] * sizes + centres, growth * sizes, border)
        boxes = xp.maximum(xp.minimum(boxes, xp.tile(extent, 2) - border), 0)
        large = xp.flatnonzero(xp.all(centres_of(boxes, border)[1] >= max(min_size, 1), 1))
        most = post_nms_top_n if post_nms_top_n > 0 else None
        kept = large[detection.suppress(detection.corners_of(boxes[large]), nms_thresh, most, border, eta)]
        blank = {0: (0, as_size(kept.size == 0))}  # an image with no proposal gets one of zeros
        return [basic.pad(boxes[kept], blank), basic.pad(own[order[kept]], blank), xp.maximum(cast(kept.size, I64), 1)]

    boxes, found, counts = _joined(scores.shape[0], (dtype, dtype, I64), of_image)
    return (
        basic.reshape(boxes, (found.size, 4)),
        found[:, None],
        cast(basic.ensure_shape(counts, scores.shape[:1]), "int32"),
    )


@rule("distribute_fpn_proposals")
def _distribute_proposals(
    boxes: Tensor,
    counts: Tensor,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
) -> tuple[Any, ...]:
    sizes = boxes[:, 2:] - boxes[:, :2]
    side = xp.sqrt(select(xp.any(sizes < 0, 1), 0, xp.prod(sizes + int(pixel_offset), 1)))
    levels = xp.clip(xp.floor(xp.log2(cast(side / refer_scale, "float64") + 1e-6) + refer_level), min_level, max_level)
    images = basic.ensure_shape(xp.repeat(basic.iota(counts.size), counts), levels.shape)
    members = [
        xp.flatnonzero(levels == min_level + at) for at in range(few(max_level - min_level + 1, "the list of levels"))
    ]
    found = [xp.sum(images[at] == basic.iota(counts.size)[:, None], 1, "int32") for at in members]
    return [boxes[at] for at in members], found, cast(xp.argsort(xp.concatenate(members)), "int32")[:, None]

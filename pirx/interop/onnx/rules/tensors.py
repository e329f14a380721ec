"""Making, reshaping, joining and indexing tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop import regions
from pirx.interop.axes import MAX_CHOICES, by_axis, for_axes
from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import dtype_of, rule
from pirx.interop.rules import UnsupportedAttributeError, choice, coordinates, keeping_zeros, scalar, sizes
from pirx.ir.types import BOOL, F32, F64, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import rearranging, windows
from pirx.ops.composites.arguments import along, at_most, axis_of, larger, pick, product, smaller, xp
from pirx.ops.composites.rearranging import element_indices, open_slice, scattered
from pirx.ops.composites.shapes import inferred_shape
from pirx.ops.composites.subscripts import FAR, window_of
from pirx.ops.tensor import Tensor, as_tensor

_CONSTANTS = {"value": None, "value_float": F32, "value_floats": F32, "value_int": I64, "value_ints": I64}
_REDUCTIONS = {"none": "set", "add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}


def _tensor_attribute(value: Any, dtype: Any = None) -> Tensor:
    if isinstance(value, dict):
        raise UnsupportedAttributeError(f"a tensor of {value['dtype']} is not supported")
    return as_tensor(np.asarray(value, dtype))


@rule("Constant")
def _constant(**attrs: Any) -> Tensor:
    ((name, value),) = attrs.items()
    return _tensor_attribute(value, _CONSTANTS[choice("attribute", name, *_CONSTANTS)])


@rule("ConstantOfShape")
def _constant_of_shape(shape: Tensor, *, value: Any = None) -> Tensor:
    return basic.broadcast_to(cast(0, F32) if value is None else scalar(_tensor_attribute(value)), sizes(shape))


@rule("Range", "stash_type")
def _range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    bounds = [scalar(bound) for bound in (start, limit, delta)]
    if start.dtype.kind != "f":
        return xp.arange(*bounds, dtype=start.dtype)
    return cast(xp.arange(*(cast(bound, F64) for bound in bounds), dtype=F64), start.dtype)


@rule("EyeLike")
def _eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    rows, columns = x.shape
    return xp.eye(rows, columns, k, x.dtype if dtype is None else dtype_of(dtype))


@rule("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    (count,), at = sizes(depth), cast(indices, I64)
    is_hot = select(at < 0, at + count, at)[..., None] == basic.iota(count)
    return xp.moveaxis(select(is_hot, values[1], values[0]), -1, axis)


rule("Identity")(lambda x: x)
rule("Shape")(lambda x, *, start=0, end=None: xp.array(x.shape[start:end], I64))
rule("Size")(lambda x: cast(x.size, I64))
rule("Transpose")(lambda x, *, perm=None: xp.transpose(x, perm))
rule("Concat")(lambda *xs, axis: xp.concatenate(xs, axis))
rule("Tile")(lambda x, repeats: xp.tile(x, sizes(repeats)))
rule("Expand")(lambda x, shape: basic.broadcast_to(x, basic.broadcast_shapes(x.shape, sizes(shape))))
rule("Gather")(lambda x, indices, *, axis=0: pick(x, indices, axis_of(axis, x.ndim)))
rule("GatherElements")(lambda x, indices, *, axis=0: x[element_indices(indices, axis)])
rule("Compress")(lambda x, condition, *, axis=None: xp.compress(condition, x, axis))
rule("NonZero")(lambda x: xp.transpose(xp.argwhere(x)))


@rule("Squeeze")
def _squeeze(x: Tensor, given: Tensor | None = None, *, axes: Any = None) -> Any:
    if listed := sizes(axes if given is None else given):
        return for_axes(listed, x.ndim, lambda axes: xp.squeeze(x, axes))
    dynamic = [axis for axis, size in enumerate(x.shape) if basic.sizes_equal(size, 1) is None]
    if 2 ** len(dynamic) > MAX_CHOICES:
        raise UnsupportedError(f"squeezing {len(dynamic)} dynamic sizes has too many outcomes: name the axes")

    def squeezed(ones: list[int], undecided: list[int]) -> list[Any]:
        if not undecided:
            return [xp.squeeze(x, ones)]
        axis, *rest = undecided
        is_kept = cast(x.shape[axis] != 1, BOOL)
        return regions.branch(is_kept, lambda: squeezed(ones, rest), lambda: squeezed([*ones, axis], rest))

    return squeezed([axis for axis, dim in enumerate(x.dims) if dim == 1], dynamic)[0]


@rule("Unsqueeze")
def _unsqueeze(x: Tensor, given: Tensor | None = None, *, axes: Any = None) -> Any:
    listed = sizes(axes if given is None else given)
    return for_axes(listed, x.ndim + len(listed), lambda axes: basic.expand_dims(x, axes))


@rule("Reshape")
def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return basic.reshape(x, inferred_shape(x.size, sizes(shape) if allowzero else keeping_zeros(x, sizes(shape))))


@rule("Flatten")
def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return basic.reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Slice")
def _slice(x: Tensor, *bounds: Any, starts: Any = None, ends: Any = None, axes: Any = None) -> Tensor:
    starts, ends, axes, steps = (*bounds, None, None)[:4] if bounds else (starts, ends, axes, None)
    starts = sizes(starts)
    rows = list(zip(starts, sizes(ends), sizes(steps) or [1] * len(starts), strict=True))
    taken = {}
    for axis, (start, end, step) in by_axis(
        [*range(len(rows))] if axes is None else axes, x.ndim, rows, (0, FAR, 1)
    ).items():
        size = x.shape[axis]
        if not at_most(0, step) and not at_most(0, start):  # going backwards, ONNX moves a start before 0 to 0
            start = larger(start, -size)
        if not at_most(0, step):  # as in ONNX Runtime, the largest integer is an open end either way
            end = as_size(select((step < 0) & ((end == 2**31 - 1) | (end == 2**63 - 1)), -FAR, end))
        taken[axis] = window_of(open_slice(start, end, step), size)
    return basic.take_window(x, taken)


@rule("Split")
def _split(
    x: Tensor, given: Any = None, *, axis: int = 0, split: Any = None, num_outputs: int | None = None, node: Node
) -> tuple[Tensor, ...]:
    lengths, count, size = sizes(split if given is None else given), len(node.op.results), x.shape[axis]
    if not lengths:
        each = size // count if num_outputs is None else -(-size // choice("num_outputs", num_outputs, count))
        lengths = [each if num_outputs is None else larger(smaller(each, size - i * each), 0) for i in range(count)]
    return tuple(rearranging.split_sizes(x, lengths, axis))


@rule("Pad")
def _pad(
    x: Tensor,
    given: Any = None,
    fill: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
    pads: Any = None,
    value: float = 0.0,
) -> Tensor:
    choice("mode", mode, "constant", "reflect", "edge", "wrap")
    amounts = sizes(pads if given is None else given)
    pairs = list(zip(amounts[: len(amounts) // 2], amounts[len(amounts) // 2 :], strict=True))
    rows = by_axis([*range(x.ndim)] if axes is None else axes, x.ndim, pairs, (0, 0))
    return windows.pad_or_crop(
        x, {axis: (row[0], row[1]) for axis, row in rows.items()}, mode, value if fill is None else scalar(fill)
    )


@rule("Trilu")
def _triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    return (xp.triu if upper else xp.tril)(x, 0 if k is None else scalar(k))


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if indices.dims[-1] == 0:
        raise UnsupportedError("indices with no coordinates are not supported")
    points = coordinates(indices)
    return x[(*(basic.positions(points[0], axis) for axis in range(batch_dims)), *points)]


def _scattered(x: Tensor, index: Any, updates: Tensor, reduction: str) -> Tensor:
    if choice("reduction", reduction, "mean", *_REDUCTIONS) != "mean":
        return scattered(x, index, updates, _REDUCTIONS[reduction])
    wide = F64 if x.dtype.kind == "f" else x.dtype if x.dtype.itemsize == 8 else I64
    total = scattered(cast(x, wide), index, cast(updates, wide), "add")
    count = scattered(xp.ones_like(total), index, cast(1, wide), "add")
    return cast(total / count if x.dtype.kind == "f" else total // count, x.dtype)


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.dims[-1] == 0:
        raise UnsupportedError("indices with no coordinates are not supported")
    return _scattered(x, coordinates(indices), updates, reduction)


@rule("ScatterElements Scatter")
def _scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return _scattered(x, element_indices(indices, axis), updates, reduction)


@rule("TensorScatter")
def _tensor_scatter(
    cache: Tensor, update: Tensor, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    at = basic.positions(update, axis) + (0 if starts is None else basic.expand_dims(starts, range(1, cache.ndim)))
    at = at % cache.shape[axis] if choice("mode", mode, "linear", "circular") == "circular" else at
    return scattered(cache, element_indices(basic.broadcast_to(at, update.shape), axis), update, "set")


@rule("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    times = basic.positions(x, time_axis)
    lengths = basic.expand_dims(lengths, (axis for axis in range(x.ndim) if axis != batch_axis))
    return xp.take_along_axis(x, select(times < lengths, lengths - 1 - times, times), time_axis)


@rule("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return rearranging.depth_to_space(x, blocksize, choice("mode", mode, "DCR", "CRD") == "CRD")


@rule("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return rearranging.space_to_depth(x, blocksize, choice("mode", mode, "DCR", "CRD") == "CRD")


@rule("Unique")
def _unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = along(x, axis)
    values, index, inverse, counts = xp.unique(x, True, True, True, axis)
    if sorted:
        return values, index, inverse, counts
    order = xp.argsort(index)
    return pick(values, order, axis), index[order], xp.argsort(order)[inverse], counts[order]

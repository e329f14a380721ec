"""Making, reshaping, joining and indexing tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import dtype_of, rule
from pirx.interop.rules import UnsupportedAttributeError, choice, coordinates, integers, keeping_zeros, scalar, sizes
from pirx.ir.types import F32, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import rearranging, windows
from pirx.ops.composites.arguments import along, at_most, axes_of, axis_of, larger, pick, product, smaller, xp
from pirx.ops.composites.rearranging import element_indices, open_slice, scattered
from pirx.ops.composites.shapes import inferred_shape
from pirx.ops.composites.subscripts import window_of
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
    first, last, step = (cast(bound, np.promote_types(start.dtype, F32)) for bound in bounds)
    count = larger(as_size(cast(xp.ceil((last - first) / step), I64)), 0)
    return cast(first + cast(basic.iota(count), step.dtype) * step, start.dtype)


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
rule("Unsqueeze")(lambda x, given=None, *, axes=None: xp.expand_dims(x, integers(axes if given is None else given)))
rule("Gather")(lambda x, indices, *, axis=0: pick(x, indices, axis_of(axis, x.ndim)))
rule("GatherElements")(lambda x, indices, *, axis=0: x[element_indices(indices, axis)])
rule("Compress")(lambda x, condition, *, axis=None: xp.compress(condition, x, axis))
rule("NonZero")(lambda x: xp.transpose(xp.argwhere(x)))


@rule("Squeeze")
def _squeeze(x: Tensor, given: Tensor | None = None, *, axes: Any = None) -> Tensor:
    return xp.squeeze(x, integers(axes if given is None else given) or None)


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
    axes = range(len(starts)) if axes is None else axes_of(integers(axes), x.ndim)
    taken = {}
    for axis, start, end, step in zip(axes, starts, sizes(ends), sizes(steps) or [1] * len(starts), strict=True):
        size = x.shape[axis]
        if not at_most(0, step) and not at_most(0, start):  # going backwards, ONNX moves a start before 0 to 0
            start = larger(start, -size)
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
    padded = range(x.ndim) if axes is None else axes_of(integers(axes), x.ndim)
    amounts = sizes(pads if given is None else given)
    by_axis = dict(zip(padded, zip(amounts[: len(padded)], amounts[len(padded) :], strict=True), strict=True))
    if mode != "constant":
        for amount in amounts:
            basic.require(
                amount >= 0, f"negative amounts are not supported in the mode {mode}", error="NotImplementedError"
            )
    return windows.pad_or_crop(x, by_axis, mode, value if fill is None else scalar(fill))


@rule("Trilu")
def _triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    return (xp.triu if upper else xp.tril)(x, 0 if k is None else scalar(k))


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if indices.dims[-1] == 0:
        raise UnsupportedError("indices with no coordinates are not supported")
    points = coordinates(indices)
    return x[(*(basic.positions(points[0], axis) for axis in range(batch_dims)), *points)]


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.dims[-1] == 0:
        raise UnsupportedError("indices with no coordinates are not supported")
    return scattered(x, coordinates(indices), updates, _REDUCTIONS[choice("reduction", reduction, *_REDUCTIONS)])


@rule("ScatterElements Scatter")
def _scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return scattered(
        x, element_indices(indices, axis), updates, _REDUCTIONS[choice("reduction", reduction, *_REDUCTIONS)]
    )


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

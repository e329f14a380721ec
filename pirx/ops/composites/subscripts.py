"""`x[index]` and `x[index] = value`, for basic and advanced indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, AxisError
from pirx.ir.types import BOOL, F64, I64, DType
from pirx.ops import basic
from pirx.ops.basic import Window, as_size, require
from pirx.ops.composites.arguments import as_array, at_most, by_sign, flat, larger, product, smaller, xp
from pirx.ops.control import TensorList
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, is_weak

FAR = 2**62  # no array is this long, and sums of two such numbers still fit


def _bound(item: Any) -> Size | None:
    """A bound of a slice, no further out than FAR. Python takes any integer for one."""
    if item is None:
        return None
    if not isinstance(item, int):
        given = as_tensor(item)
        item = as_size(apply("minimum", given, np.uint64(FAR)) if given.dtype == np.uint64 else given)
        if not isinstance(item, int) and (item.known is not None or given.dtype != I64):
            return as_size(item)
    return larger(smaller(as_size(item), FAR), -FAR) if isinstance(item, Tensor) else max(-FAR, min(int(item), FAR))


def _forward(size: Size, start: Size | None, stop: Size | None, step: Size) -> tuple[Size, Size]:
    first = 0 if start is None else by_sign(start, lambda: larger(size + start, 0), lambda: start)
    is_open = stop is None or (isinstance(stop, int) and stop == FAR)
    end = size if stop is None or is_open else by_sign(stop, lambda: size + stop, lambda: smaller(stop, size))
    span = larger(end - first, 0)
    return first, span if isinstance(step, int) and step == 1 else (span - 1) // step + 1


def _backward(size: Size, start: Size | None, stop: Size | None, step: Size) -> tuple[Size, Size]:
    first = size - 1 if start is None else by_sign(start, lambda: size + start, lambda: smaller(start, size - 1))
    is_open = stop is None or (isinstance(stop, int) and stop == -FAR)
    end = -1 if stop is None or is_open else by_sign(stop, lambda: larger(size + stop, -1), lambda: stop)
    return first, (larger(first - end, 0) - 1) // -step + 1


def window_of(cut: slice, size: Size) -> Window:
    """What Python's `cut` takes of `size` elements."""
    start, stop, given = _bound(cut.start), _bound(cut.stop), _bound(cut.step)
    step = 1 if given is None else given
    require(step != 0, "slice step cannot be zero")
    if at_most(0, step) is not None:
        return *(_forward if at_most(0, step) else _backward)(size, start, stop, step), step
    sides = zip(_backward(size, start, stop, step), _forward(size, start, stop, step), strict=True)
    first, count = (as_size(basic.select(step < 0, *pair)) for pair in sides)
    return first, count, step


def as_index(item: Any) -> Tensor:
    """An array of i64 or bool."""
    index = as_array(item)
    if index.dtype.kind == "f" and not (isinstance(item, list | tuple) and index.type.size == 0):
        raise AxisError("only integers, slices, ellipsis, None and integer or boolean arrays are valid indices")
    if index.dtype == BOOL:
        return index
    return basic.cast(index, I64) if index.ndim else basic.exact_int64(index)  # as in NumPy, only an array wraps around


def unravel(positions: Tensor, shape: Sequence[Size]) -> list[Tensor]:
    indices = []
    for size in reversed(shape[1:]):
        indices.append(positions % size)
        positions = positions // size
    return [positions, *reversed(indices)]


def true_positions(mask: Tensor) -> list[Tensor]:
    """As `unravel` would give them, but by dividing floats, which vectorizes. Positions are far too small to round."""
    positions, indices = apply("nonzero", flat(mask)), []
    for size in reversed(mask.shape[1:]):
        quotients = basic.cast(basic.cast(positions, F64) / basic.cast(size, F64), I64)
        indices.append(positions - quotients * size)
        positions = quotients
    return [positions, *reversed(indices)]


def _entries(index: Any) -> list[Any]:
    entries = index if isinstance(index, tuple) else (index,)
    return [item if item is None or item is ... or isinstance(item, slice) else as_index(item) for item in entries]


def _is_position(entry: Any) -> bool:
    return isinstance(entry, Tensor) and not entry.ndim and entry.dtype == I64


def _checked_mask(mask: Tensor, shape: Sequence[Size]) -> Tensor:
    message = "boolean index did not match indexed array; size of axis is {} but size of the boolean axis is {}"
    for size, own in zip(shape, mask.shape, strict=False):
        if not basic.sizes_equal(size, own):  # NumPy lets a mask's empty axis index any
            require((size == own) | (own == 0), message, size, own, error="IndexError")
    return mask


@dataclass
class _Plan:
    """An index as three steps: take `windows`, reshape to `shape`, and gather `indices`, keyed by the axes of that."""

    windows: dict[int, Window] = field(default_factory=dict)
    shape: list[Size] = field(default_factory=list)
    indices: dict[int, Tensor] = field(default_factory=dict)
    is_adjacent: bool = True
    """Whether the index arrays stand together. If not, NumPy puts their axes first."""

    @property
    def order(self) -> list[int]:
        axes = range(len(self.shape))
        return list(axes) if self.is_adjacent else sorted(axes, key=lambda axis: axis not in self.indices)

    @property
    def axis(self) -> int:
        return min(self.indices) if self.is_adjacent else 0

    def gathered_shape(self, indices: Sequence[Tensor]) -> list[Size]:
        kept = [size for axis, size in enumerate(self.shape) if axis not in self.indices]
        return [*kept[: self.axis], *max((index.shape for index in indices), key=len), *kept[self.axis :]]


def _plan(x: Tensor, entries: Sequence[Any]) -> _Plan:
    def width(entry: Any) -> int:
        is_mask = isinstance(entry, Tensor) and entry.dtype == BOOL
        return entry.ndim if is_mask else int(entry is not None and entry is not ...)

    spare = x.ndim - sum(map(width, entries))
    if spare < 0:
        raise AxisError(f"too many indices: the array is {x.ndim}-dimensional, but {x.ndim - spare} were indexed")
    if sum(entry is ... for entry in entries) > 1:
        raise AxisError("an index can only have a single ellipsis ('...')")
    arrays = [position for position, entry in enumerate(entries) if isinstance(entry, Tensor)]
    plan = _Plan(is_adjacent=not arrays or arrays[-1] - arrays[0] < len(arrays))
    # Beside a slice, a position is a window of one, so that nothing larger than the result is copied.
    is_cut = any(isinstance(e, slice) and not (e.start is e.stop is e.step is None) for e in entries)
    as_windows = all(_is_position(entries[position]) for position in arrays) and (is_cut or not plan.is_adjacent)
    axis, shape = 0, x.shape
    for entry in entries:
        count = spare if entry is ... else width(entry)
        sizes = list(shape[axis : axis + count]) if count or entry is ... else [1]
        if isinstance(entry, slice):
            plan.windows[axis] = window_of(entry, sizes[0])
            sizes = [as_size(plan.windows[axis][1])]
        elif _is_position(entry):
            at, size = as_size(entry), sizes[0]
            if isinstance(at, int) and isinstance(size, int):
                message = f"index {at} is out of bounds for axis {axis} with size {size}"
                require(-size <= at < size, message, error="IndexError")
            if as_windows:
                plan.windows[axis], sizes = (_from_start(at, size), 1, 1), []
            else:
                plan.indices[len(plan.shape)] = entry
        elif isinstance(entry, Tensor):
            is_mask = entry.dtype == BOOL
            mask = _checked_mask(entry, sizes) if is_mask and entry.ndim else entry
            if is_mask and not is_cut:  # its axes merge, which spares a division for each position
                mask, sizes = flat(mask), [product(sizes)]
            found = true_positions(mask if mask.ndim else flat(mask)) if is_mask else [entry]
            plan.indices.update(enumerate(found, len(plan.shape)))
        plan.shape += sizes
        axis += count
    plan.shape += shape[axis:]
    return plan


def _from_start(position: Size, size: Size) -> Size:
    return by_sign(position, lambda: position + size, lambda: position)


@implements(operator.getitem, aliasing="view")
def getitem(x: Any, index: Any) -> Tensor:
    x = as_array(x)
    plan = _plan(x, _entries(index))
    view = basic.reshape(basic.take_window(x, plan.windows), plan.shape)
    if not plan.indices:
        return view
    return apply("gather", basic.transpose(view, plan.order), *basic.broadcast(*plan.indices.values()), axis=plan.axis)


def as_item(value: Any, dtype: DType) -> Any:
    """NumPy stores a single number in signed integers by way of a Python number, so one that does not fit faults."""
    if not isinstance(value, Tensor | np.generic) or value.ndim or dtype.kind != "i" or np.can_cast(value.dtype, dtype):
        return value
    return Tensor(basic.cast(value, F64 if value.dtype.kind == "f" else value.dtype).content, weak=True)


def as_stored(value: Any, dtype: DType) -> Tensor:
    """`value` as an assignment converts it."""
    if isinstance(value, list | tuple | TensorList) or is_weak(value):
        return xp.array(value, dtype)
    return basic.cast(value, dtype)


def spread(value: Tensor, shape: Sequence[Size]) -> Tensor:
    """`value` as an assignment broadcasts it to `shape`. Rank 0 stays so."""
    extra = max(value.ndim - len(shape), 0)
    if basic.sizes_equal(product(value.shape[:extra]), 1) is False:
        raise ArgumentError(f"could not broadcast an input of shape {list(value.dims)} into rank {len(shape)}")
    value = basic.ensure_shape(value, [*[1] * extra, *value.shape[extra:]])
    value = basic.reshape(value, value.shape[extra:])
    return basic.broadcast_to(value, shape) if value.ndim else value


def _covers(mask: Tensor, x: Tensor) -> bool:
    return basic.has_shape(mask, x.shape[: mask.ndim])


def update(x: Tensor, index: Any, value: Tensor, mode: str = "set") -> Tensor:
    """`x` with `value`, of its dtype, put at `index`. Any other `mode` combines repeats, as `ufunc.at` does."""
    entries = _entries(index)
    mask = entries[0] if len(entries) == 1 and isinstance(entries[0], Tensor) and entries[0].dtype == BOOL else None
    if mode == "set" and mask is not None and value.ndim <= x.ndim - mask.ndim and _covers(mask, x):
        chosen = basic.expand_dims(mask, range(mask.ndim, x.ndim))
        return basic.select(chosen, spread(value, x.shape[mask.ndim :]), x)
    plan = _plan(x, entries)
    cut = [as_size(plan.windows[axis][1]) if axis in plan.windows else size for axis, size in enumerate(x.shape)]
    if plan.indices or mode != "set":
        view = basic.reshape(basic.take_window(x, plan.windows), plan.shape)
    if plan.indices:
        indices = basic.broadcast(*plan.indices.values())
        value = spread(value, plan.gathered_shape(indices))
        value = apply("scatter", basic.transpose(view, plan.order), value, *indices, axis=plan.axis, mode=mode)
        value = basic.transpose(value, map(plan.order.index, range(view.ndim)))
    else:
        value = spread(value, plan.shape)
        value = value if mode == "set" else apply(mode, view, value)
    return basic.put_window(x, basic.reshape(value, cut) if value.ndim else value, plan.windows)


@implements(operator.setitem, aliasing="writes")
def setitem(x: Any, index: Any, value: Any) -> Tensor:
    x, entries = as_tensor(x), tuple(_entries(index))
    is_basic = all(_is_position(entry) or not isinstance(entry, Tensor) for entry in entries)
    return update(x, entries, as_stored(as_item(value, x.dtype) if is_basic else value, x.dtype))

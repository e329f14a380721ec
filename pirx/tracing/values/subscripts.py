"""Reads and writes of an array by index, and the views that they give."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.ir import Value
from pirx.ops import basic
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.trace import call, current
from pirx.tracing.values import lists, numbers, overlap
from pirx.tracing.values.arrays import evaluate, in_order_of, operate, updated, wrap
from pirx.tracing.values.lifting import is_traced, present, reshaping, to_tensor, to_tensors, to_traced
from pirx.tracing.values.prelude import vectors
from pirx.tracing.values.traced import Lens, Traced


def _is_integer(part: Any) -> bool:
    if isinstance(part, Traced):
        return part.storage is None and part.dtype.kind in "iu"
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _is_basic(part: Any) -> bool:
    return part is None or part is ... or isinstance(part, slice) or _is_integer(part)


def _parts_of(key: Any) -> tuple[Any, ...]:
    return tuple(lists.as_indices(present(part)) for part in (key if isinstance(key, tuple) else (key,)))


def _merged(array: Traced, key: Any) -> tuple[Traced, tuple[Any, ...]]:
    """The array and the index to use for `array[key]`, where `a[i][j]` becomes `a[i, j]`."""
    parts = _parts_of(key)
    if array.parent is not None and array.lens is not None and array.lens.integers and all(map(_is_basic, parts)):
        return array.parent, (*array.lens.integers, *parts)
    return array, parts


def _subscript(parent: Tensor, index: Any) -> Tensor:
    result: Tensor = FUNCTIONS[operator.getitem].function(parent, index)
    return result


def _assigned(parent: Tensor, index: Any, value: Any) -> Tensor:
    result: Tensor = FUNCTIONS[operator.setitem].function(parent, index, value)
    return result


def get_item(array: Any, key: Any) -> Any:
    key = _parts_of(key)
    if not isinstance(array, Traced) and not all(map(_is_basic, key)):
        return wrap(evaluate(_subscript, (array, key), {}))
    array, parts = _merged(to_traced(array), key)
    index = to_tensors(parts)
    result = evaluate(_subscript, (array, parts), {})
    is_copied = array.storage is None or (array.lens is not None and array.lens.is_flat)
    gives_array = bool(result.ndim) or any(part is ... for part in parts)
    if is_copied or not all(map(_is_basic, parts)) or not gives_array:
        copy = wrap(result, keeps_rank_0=gives_array)
        return in_order_of(parts, copy) if array.held().ndim == len(parts) == 1 else copy
    integers = parts if all(map(_is_integer, parts)) else ()
    if integers and isinstance(result.content, Value) and result.content.op:
        current().bookkeeping.add(result.content.op)  # `a[i][j]` does not need `a[i]`
    lens = Lens(
        lambda parent: _subscript(parent, index), lambda parent, new: _assigned(parent, index, new), integers, parts
    )
    view = array.seen_through(result, lens).made_by(operator.getitem, array, index)
    view.is_contiguous = array.is_contiguous and bool(integers)
    return view


def set_item(array: Any, key: Any, value: Any) -> None:
    array, parts = _merged(to_traced(array), key)
    value = present(value)
    if isinstance(value, list | tuple) and all(map(_is_basic, parts)) and overlap.may_overlap(array, value):
        target = get_item(array, parts)
        if target.ndim == to_tensor(value).ndim > 0:
            _set_in_turn(target, value)
            return
    if isinstance(value, Traced | np.ndarray) and all(map(_is_basic, parts)) and _copies_in_turn(array, parts, value):
        return
    stored = value.held() if isinstance(value, Traced) else to_tensors(value)
    if isinstance(value, Traced) and value.form == "scalar" and (value.dtype.kind, array.dtype.kind) == ("f", "i"):
        stored = numbers.to_float(value).held() if stored.array is None else stored  # NaN is an error, as for `int`
    array.write(evaluate(lambda parent, index: _assigned(parent, index, stored), (array, parts), {}))


def _strides(array: Traced, key: tuple[Any, ...] = ()) -> list[tuple[int, int] | None]:
    """For each axis of `array[key]`: the axis of its storage that it runs along and its step there, if known."""
    if array.parent is None or array.lens is None:
        axes: list[tuple[int, int] | None] = [(axis, 1) for axis in range(array.held().ndim)]
    else:
        axes = [None] * array.held().ndim if array.lens.key is None else _strides(array.parent, array.lens.key)
    spanned = len(axes) - sum(part is not None and part is not ... for part in key)
    found: list[tuple[int, int] | None] = []
    for part in key:
        if part is None or part is ...:
            found += [None] if part is None else [axes.pop(0) for _ in range(spanned)]
            continue
        axis = axes.pop(0) if axes else None
        if isinstance(part, slice):
            step = 1 if part.step is None else part.step
            found.append((axis[0], axis[1] * step) if axis and isinstance(step, int) else None)
    return found + axes


def _positions(array: Traced) -> tuple[Traced, Tensor]:
    """The array that owns the storage, and where each element of `array` is in that."""
    if array.parent is None or array.lens is None:
        return array, basic.reshape(basic.iota(array.held().size), array.held().shape)
    root, positions = _positions(array.parent)
    return root, array.lens.get(positions)


def _copies_in_turn(array: Traced, key: tuple[Any, ...], value: Any) -> bool:
    """NumPy copies a vector into an overlapping one of another stride element by element, and so does this."""
    if not value.ndim or (isinstance(value, np.ndarray) and not is_traced(value)):
        return False
    source = to_traced(value)
    written, read = _strides(array, key), _strides(source)[-1]
    if len(written) != 1 or not overlap.may_overlap(array, source):
        return False
    if written[0] and read and written[0][0] == read[0] and (written[0][1] == read[1] or written[0][1] * read[1] < 0):
        return False
    target, before = get_item(array, key), source.read()
    (root, to), (other_root, start) = _positions(target), _positions(source)
    if root is other_root and root.ndim == source.ndim == 1:
        call(vectors.copy_in_turn, root, Traced.array(to), Traced.array(basic.broadcast_to(start, to.shape)))
        return True
    target.write(_assigned(target.read(), (...,), before))
    if source.storage is target.storage:  # any order gives this result, if what is read is the same afterwards
        after, message = source.read(), "NumPy would read elements that this write has just changed; assign a `.copy()`"
        basic.require((after == before) | ((after != after) & (before != before)), message)
    return True


def _set_in_turn(target: Traced, rows: Sequence[Any]) -> None:
    """NumPy stores a list of the right shape row by row, so a row that is a view may have changed by its turn."""
    if is_growing(rows):
        overlap.require_apart("this assignment", target, rows)
    for wanted, given in zip(target.held().shape, to_tensor(rows).shape, strict=True):
        basic.require(as_tensor(wanted) == given, "a list of an array's own rows must fit exactly; use np.array(rows)")
    for index, row in enumerate(rows):
        set_item(target, index, row)


def update_item(array: Any, key: Any, function: Callable[..., Any]) -> Callable[[Any], None]:
    """`array[key] += operand`, in two steps, since Python reads the item before it evaluates the operand."""
    old = get_item(array, key)

    def finish(operand: Any) -> None:
        if isinstance(old, Traced) and old.storage:
            set_item(array, key, Traced.array(updated(function, old.read(), operand)))
        else:
            set_item(array, key, operate(function, old, operand))

    return finish


def flat_view(array: Traced) -> Traced:
    lens = reshaping(lambda parent: basic.reshape(parent, [parent.size]))._replace(is_flat=True)
    return array.seen_through(lens.get(array.read()), lens) if array.storage else Traced.array(lens.get(array.read()))

"""Primitives on lists. A list is immutable: each change gives a new one.

Their gradients are in the gradient pass, which keeps a list of gradients beside each list.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import OperandError, fault
from pirx.ir import Effect, ListType, TensorType
from pirx.ir.attributes import DTypeName
from pirx.ir.inference import ANY, DATA_DEPENDENT, Operand, Rule
from pirx.ir.limits import MAX_RANK
from pirx.ir.types import INDEX, Array
from pirx.ops.array_list import ArrayList
from pirx.ops.basic import check
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.primitive import Linear, primitive, sample, wrap_index
from pirx.ops.primitives.indexing import check_index
from pirx.ops.tensor import Tensor, apply

UNEQUAL_ITEMS = "the items of a list differ in size: {} and {}"
TOO_FEW_ITEMS = "cannot keep {} items of a list of length {}"
_LIST = "a list of length"
_RAGGED = ["f64[n,2]", "f64[1,2]", "f64[3,2]"]


def _holding(rule: Rule, items: Operand, item: Operand) -> ListType:
    type_, added = rule.items(items), rule.tensor(item, ANY)
    if (added.dtype, added.rank) != (type_.dtype, type_.rank):
        raise OperandError(f"{type_} cannot hold {added}")
    return type_


def _position(items: ArrayList, index: Array) -> int:
    return int(wrap_index(index, len(items), _LIST))


def _require_shape(shape: Sequence[int], wanted: Sequence[int]) -> None:
    for size, expected in zip(shape, wanted, strict=True):
        if size != expected:
            raise fault("ValueError", UNEQUAL_ITEMS.format(size, expected))


def _check_sizes(items: TensorList, wanted: Mapping[int, Tensor]) -> None:
    """Emit the check that `_require_shape` makes of each item, for the sizes `wanted` by axis."""

    def check_item(index: Tensor) -> list[Tensor]:
        shape = items.get(index).shape
        for axis, size in wanted.items():
            check(apply("equal", shape[axis], size), UNEQUAL_ITEMS, shape[axis], size, error="ValueError")
        return []

    if wanted:
        counted_loop(items.length, [], check_item)


@primitive("list_new")
class ListNew(Linear):
    """An empty list."""

    samples = (sample(dtype="float32", rank=2),)

    def infer(self, rule: Rule, *, dtype: DTypeName, rank: int) -> ListType:
        if not 0 <= rank <= MAX_RANK:
            raise OperandError(f"`rank` should be from 0 to {MAX_RANK}, not {rank}")
        return ListType(np.dtype(dtype), rank)

    def kernel(self, *, dtype: str, rank: int) -> ArrayList:
        return ArrayList(np.dtype(dtype), rank, [])


@primitive("list_append")
class ListAppend(Linear):
    """`items` with `item` at the end."""

    samples = (sample(_RAGGED, "f64[n,5]"), sample(["i8[]"], "i8[]"))

    def infer(self, rule: Rule, items: Operand, item: Operand) -> ListType:
        return _holding(rule, items, item)

    def kernel(self, items: ArrayList, item: Array) -> ArrayList:
        return items.appended(item)


@primitive("list_get")
class ListGet(Linear):
    """`items[index]`."""

    effect = Effect.MAY_FAULT
    samples = (sample(_RAGGED, 0), sample(_RAGGED, -1), sample(["bool[]", "bool[]"], 1))

    def infer(self, rule: Rule, items: Operand, index: Operand) -> TensorType:
        type_ = rule.items(items)
        rule.integer(index)
        return TensorType(type_.dtype, (DATA_DEPENDENT,) * type_.rank)

    def kernel(self, items: ArrayList, index: Array) -> Array:
        return items[_position(items, index)]

    def check_data(self, items: TensorList, index: Tensor) -> None:
        check_index(index, items.length, _LIST)


@primitive("list_set")
class ListSet(Linear):
    """`items` with `item` at `index`."""

    effect = Effect.MAY_FAULT
    samples = (sample(_RAGGED, -2, "f64[4,n]"),)

    def infer(self, rule: Rule, items: Operand, index: Operand, item: Operand) -> ListType:
        rule.integer(index)
        return _holding(rule, items, item)

    def kernel(self, items: ArrayList, index: Array, item: Array) -> ArrayList:
        return items.replaced(_position(items, index), item)

    def check_data(self, items: TensorList, index: Tensor, item: Tensor) -> None:
        check_index(index, items.length, _LIST)


@primitive("list_length")
class ListLength(Linear):
    """`len(items)`."""

    samples = (sample(_RAGGED),)

    def infer(self, rule: Rule, items: Operand) -> TensorType:
        rule.items(items)
        return INDEX

    def kernel(self, items: ArrayList) -> Any:
        return np.int64(len(items))


@primitive("list_truncate")
class ListTruncate(Linear):
    """The first `length` items, of which there must be that many."""

    effect = Effect.MAY_FAULT
    samples = (sample(_RAGGED, 2), sample(_RAGGED, 0))

    def infer(self, rule: Rule, items: Operand, length: Operand) -> ListType:
        rule.integer(length)
        return rule.items(items)

    def kernel(self, items: ArrayList, length: Array) -> ArrayList:
        if not 0 <= length <= len(items):
            raise fault("IndexError", TOO_FEW_ITEMS.format(length, len(items)))
        return items.truncated(int(length))

    def check_data(self, items: TensorList, length: Tensor) -> None:
        check((length >= 0) & (length <= items.length), TOO_FEW_ITEMS, length, items.length, error="IndexError")


@primitive("list_stack")
class ListStack(Linear):
    """The items along a new first axis. Each must have these sizes."""

    effect = Effect.MAY_FAULT
    reads_sizes = True
    samples = (sample(["f64[2,3]"] * 3, 2, 3), sample(["i64[]"] * 2))

    def infer(self, rule: Rule, items: Operand, *sizes: Operand) -> TensorType:
        type_ = rule.items(items)
        if len(sizes) != type_.rank:
            raise OperandError(f"it takes {type_.rank} sizes, not {len(sizes)}")
        return TensorType(type_.dtype, (DATA_DEPENDENT, *map(rule.size, sizes)))

    def kernel(self, items: ArrayList, *sizes: Array) -> Array:
        shape = tuple(map(int, sizes))
        for item in items:
            _require_shape(item.shape, shape)
        return np.array(list(items), items.dtype).reshape(len(items), *shape)

    def check_data(self, items: TensorList, *sizes: Tensor) -> None:
        _check_sizes(items, dict(enumerate(sizes)))


@primitive("list_concat")
class ListConcat(Linear):
    """The items, one after another along `axis`. Each must have these sizes along its other axes."""

    effect = Effect.MAY_FAULT
    reads_sizes = True
    samples = (sample(_RAGGED, 2, axis=0), sample(["f64[2,n]", "f64[2,3]"], 2, axis=1))

    def infer(self, rule: Rule, items: Operand, *sizes: Operand, axis: int) -> TensorType:
        type_, others = rule.items(items), tuple(map(rule.size, sizes))
        rule.axis(axis, type_.rank)
        if len(sizes) != type_.rank - 1:
            raise OperandError(f"it takes {type_.rank - 1} sizes, not {len(sizes)}")
        return TensorType(type_.dtype, (*others[:axis], DATA_DEPENDENT, *others[axis:]))

    def kernel(self, items: ArrayList, *sizes: Array, axis: int) -> Array:
        others = tuple(map(int, sizes))
        for item in items:
            _require_shape(item.shape[:axis] + item.shape[axis + 1 :], others)
        return np.concatenate([np.zeros((*others[:axis], 0, *others[axis:]), items.dtype), *items], axis)

    def check_data(self, items: TensorList, *sizes: Tensor, axis: int) -> None:
        _check_sizes(items, {at + (at >= axis): size for at, size in enumerate(sizes)})

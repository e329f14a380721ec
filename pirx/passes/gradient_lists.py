"""The gradients of list ops, and the tapes of loops. The gradient of a list is a list of the same length and sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pirx.ir import ListType, TensorType, Type, Value
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Size, Tensor, apply


def _extended(items: TensorList, count: Size, item_at: Callable[[Tensor], Tensor]) -> TensorList:
    result: TensorList = counted_loop(count, [items], lambda index, done: [done.appended(item_at(index))])[0]
    return result


def _mapped(like: TensorList, item_at: Callable[[Tensor], Tensor]) -> TensorList:
    return _extended(TensorList.of(like.type.dtype, like.type.rank), like.length, item_at)


def zeros_like(items: TensorList) -> TensorList:
    return _mapped(items, lambda index: basic.zeros_like(items.get(index)))


def add(a: TensorList, b: TensorList) -> TensorList:
    return _mapped(a, lambda index: apply("add", a.get(index), b.get(index)))


def _append(position: int, grad: TensorList, items: TensorList, item: Tensor) -> Any:
    return grad.get(-1) if position else grad.truncated(grad.length - 1)


def _set(position: int, grad: TensorList, items: TensorList, index: Tensor, item: Tensor) -> Any:
    return grad.get(index) if position else grad.replaced(index, basic.zeros_like(items.get(index)))


def _truncate(position: int, grad: TensorList, items: TensorList, length: Tensor) -> TensorList:
    return _extended(grad, items.length - length, lambda index: basic.zeros_like(items.get(length + index)))


def _stack(position: int, grad: Tensor, items: TensorList, *sizes: Tensor) -> TensorList:
    return _mapped(items, lambda index: apply("gather", grad, index, axis=0))


def _concat(position: int, grad: Tensor, items: TensorList, *sizes: Tensor, axis: int) -> TensorList:
    def cut(index: Tensor, parts: TensorList, start: Tensor) -> list[Any]:
        size = items.get(index).shape[axis]
        return [parts.appended(basic.take_window(grad, {axis: (start, size, 1)})), start + size]

    result: TensorList = counted_loop(items.length, [TensorList.of(grad.dtype, grad.ndim), basic.cast(0, I64)], cut)[0]
    return result


def _get(total: TensorList, grad: Tensor, items: TensorList, index: Tensor) -> TensorList:
    return total.replaced(index, apply("add", total.get(index), grad))


#: `rule(position, grad, *operands, **attrs)`, as a primitive's `vjp`.
RULES: dict[str, Callable[..., Any]] = {
    "list_append": _append,
    "list_set": _set,
    "list_truncate": _truncate,
    "list_stack": _stack,
    "list_concat": _concat,
}

#: `rule(total, grad, *operands)` adds to the gradient that the list has so far.
READS: dict[str, Callable[..., Any]] = {"list_get": _get}


class Tape:
    """What a carried value held on each iteration. A list's items are laid end to end, and `ends` says where."""

    def __init__(self, items: TensorList, ends: TensorList | None = None) -> None:
        self.items, self.ends = items, ends

    @classmethod
    def empty(cls, type_: Type) -> Tape:
        assert isinstance(type_, TensorType | ListType)
        ends = TensorList.of(I64, 0, [0]) if isinstance(type_, ListType) else None
        return cls(TensorList.of(type_.dtype, type_.rank), ends)

    @classmethod
    def regrouped(cls, like: Sequence[Tape], values: Sequence[Value]) -> list[Tape]:
        remaining = map(TensorList, values)
        return [cls(*(next(remaining) for _ in tape.values)) for tape in like]

    @property
    def values(self) -> list[Value]:
        return [self.items.value] if self.ends is None else [self.items.value, self.ends.value]

    def pushed(self, item: Any) -> Tape:
        if self.ends is None:
            return Tape(self.items.appended(item))
        items = _extended(self.items, item.length, item.get)
        return Tape(items, self.ends.appended(items.length))

    def at(self, iteration: Tensor) -> Any:
        if self.ends is None:
            return self.items.get(iteration)
        start = self.ends.get(iteration)
        empty = TensorList.of(self.items.type.dtype, self.items.type.rank)
        return _extended(empty, self.ends.get(iteration + 1) - start, lambda index: self.items.get(start + index))

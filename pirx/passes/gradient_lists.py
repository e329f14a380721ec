"""The gradients of list ops. The gradient of a list is a list of the same length and sizes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Size, Tensor, apply


def extended(items: TensorList, count: Size, item_at: Callable[[Tensor], Tensor]) -> TensorList:
    result: TensorList = counted_loop(count, [items], lambda index, done: [done.appended(item_at(index))])[0]
    return result


def _mapped(like: TensorList, item_at: Callable[[Tensor], Tensor]) -> TensorList:
    return extended(TensorList.of(like.type.dtype, like.type.rank), like.length, item_at)


def zeros_like(items: TensorList) -> TensorList:
    return _mapped(items, lambda index: basic.zeros_like(items.get(index)))


def add(a: TensorList, b: TensorList) -> TensorList:
    return _mapped(a, lambda index: apply("add", a.get(index), b.get(index)))


def _append(position: int, grad: TensorList, items: TensorList, item: Tensor) -> Any:
    return grad.get(-1) if position else grad.truncated(grad.length - 1)


def _set(position: int, grad: TensorList, items: TensorList, index: Tensor, item: Tensor) -> Any:
    return grad.get(index) if position else grad.replaced(index, basic.zeros_like(items.get(index)))


def _truncate(position: int, grad: TensorList, items: TensorList, length: Tensor) -> TensorList:
    return extended(grad, items.length - length, lambda index: basic.zeros_like(items.get(length + index)))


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

"""How a primitive runs on a whole batch at once. One that no rule covers runs in a loop."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from pirx.ops import basic
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.control import TensorList
from pirx.ops.primitive import all_primitives
from pirx.ops.primitives.elementwise import ELEMENTWISE
from pirx.ops.primitives.reductions import AlongAxis, Reduction
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, current_builder
from pirx.passes import gradient_lists


class Batched(NamedTuple):
    """An operand. If it `varies` by item, its tensors have a first axis of `batch` items."""

    item: Any
    varies: bool
    batch: Size

    @property
    def shape(self) -> tuple[Size, ...]:
        """Of one item."""
        shape: tuple[Size, ...] = self.item.shape[self.varies :]
        return shape

    def whole(self) -> Any:
        """With the batch's axis, whether or not it varies."""
        if self.varies:
            return self.item
        if isinstance(self.item, Tensor):
            return basic.broadcast_to(self.item, (self.batch, *self.shape))
        items, empty = self.item, TensorList.of(self.item.type.dtype, self.item.type.rank + 1)
        if items.value.produced_by("list_new"):
            return empty
        return gradient_lists.extended(empty, items.length, lambda at: self._replace(item=items.get(at)).whole())

    def spread(self, shape: Sequence[Size]) -> Tensor:
        """An operand that has `shape` or rank 0, as one that has the batch's axis and `shape`, or rank 0."""
        if self.shape:
            return as_tensor(self.whole())
        if not self.varies:
            return as_tensor(self.item)
        return basic.broadcast_to(basic.expand_dims(self.item, range(1, 1 + len(shape))), (self.batch, *shape))


class Rule(NamedTuple):
    function: Callable[..., Any]
    """`function(name, *operands, **attrs)` gives the result with the batch's axis first."""
    varying: Container[int] | None
    """The positions of the operands that may vary by item. None is all."""


RULES: dict[str, Rule] = {}


def _rule(*names: str, varying: Container[int] | None = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, Rule(function, varying)))
        return function

    return register


def _names(*classes: type) -> list[str]:
    return [each.name for each in all_primitives() if isinstance(each, classes)]


def _items(operands: Sequence[Batched]) -> list[Any]:
    return [operand.item for operand in operands]


def _widest(operands: Sequence[Batched]) -> tuple[Size, ...]:
    return max((operand.shape for operand in operands), key=len)


def _shifted(attrs: dict[str, Any]) -> dict[str, Any]:
    if "axes" in attrs:
        return attrs | {"axes": [axis + 1 for axis in attrs["axes"]]}
    return attrs | {"axis": attrs["axis"] + 1} if "axis" in attrs else attrs


@_rule(*sorted(ELEMENTWISE), "stop_gradient")
def _elementwise(name: str, *operands: Batched, **attrs: Any) -> Tensor:
    return apply(name, *(operand.spread(_widest(operands)) for operand in operands), **attrs)


@_rule(*_names(Reduction, AlongAxis), "softmax", "layer_norm", "slice", "pad", "dim", "real", "imag", varying=(0,))
def _along_axes(name: str, *operands: Batched, **attrs: Any) -> Tensor:
    return apply(name, *_items(operands), **_shifted(attrs))


@_rule("reshape", "ensure_shape", varying=(0,))
def _resize(name: str, x: Batched, *sizes: Batched) -> Tensor:
    return apply(name, x.item, x.batch, *_items(sizes))


@_rule("broadcast_to", varying=(0,))
def _broadcast_to(name: str, x: Batched, *sizes: Batched) -> Tensor:
    return apply(name, basic.expand_dims(x.item, range(1, 1 + len(sizes) - len(x.shape))), x.batch, *_items(sizes))


@_rule("transpose")
def _transpose(name: str, x: Batched, *, perm: Sequence[int]) -> Tensor:
    return basic.transpose(x.item, (0, *(axis + 1 for axis in perm)))


@_rule("complex")
def _from_parts(name: str, *parts: Batched) -> Tensor:
    return apply(name, *(part.whole() for part in parts))


@_rule("concatenate")
def _concatenate(name: str, *parts: Batched, axis: int) -> Tensor:
    return apply(name, *(part.whole() for part in parts), axis=axis + 1)


@_rule("update_slice", varying=(0, 1))
def _update_slice(name: str, x: Batched, update: Batched, *bounds: Batched, axes: Sequence[int]) -> Tensor:
    counts = dict(zip(axes, _items(bounds[1::3]), strict=True))
    part = update.spread([counts.get(axis, size) for axis, size in enumerate(x.shape)])
    return apply(name, x.whole(), part, *_items(bounds), axes=[axis + 1 for axis in axes])


def _by_item(indices: Sequence[Batched]) -> list[Tensor]:
    """The indices, after one that picks each item's own array."""
    shape, count = _widest(indices), indices[0].batch
    return [index.spread(shape) for index in (Batched(basic.iota(count), True, count), *indices)]


@_rule("gather")
def _gather(name: str, x: Batched, *indices: Batched, axis: int) -> Tensor:
    if not any(index.varies for index in indices):
        return apply(name, x.item, *_items(indices), axis=axis + 1)
    source, places = basic.move_axis(x.item, 0, axis) if x.varies else x.item, _by_item(indices)[not x.varies :]
    return basic.move_axis(apply(name, source, *places, axis=axis), axis, 0)


@_rule("scatter")
def _scatter(name: str, x: Batched, updates: Batched, *indices: Batched, axis: int, mode: str) -> Tensor:
    part = updates.spread((*x.shape[:axis], *_widest(indices), *x.shape[axis + len(indices) :]))
    if not any(index.varies for index in indices):
        return apply(name, x.whole(), part, *_items(indices), axis=axis + 1, mode=mode)
    target, part = (basic.move_axis(item, 0, axis) if item.ndim else item for item in (x.whole(), part))
    return basic.move_axis(apply(name, target, part, *_by_item(indices), axis=axis, mode=mode), axis, 0)


@_rule("matmul")
def _matmul(name: str, a: Batched, b: Batched) -> Tensor:
    if len(b.shape) > 2:
        return apply(name, a.whole(), b.whole())
    if not b.varies:
        return apply(name, a.item, b.item)
    rows = merge_axes(a.whole(), 1, len(a.shape))
    return basic.reshape(apply(name, rows, b.item), (a.batch, *a.shape[:-1], b.shape[-1]))


@_rule("conv", "conv_transpose", "max_pool", "avg_pool", varying=(0,))
def _over_images(name: str, x: Batched, *filters: Batched, **attrs: Any) -> Tensor:
    result = apply(name, merge_axes(x.item, 0, 2), *_items(filters), **attrs)
    return basic.reshape(result, (x.batch, x.shape[0], *result.shape[1:]))


@_rule("list_length", "list_get", "list_truncate", varying=(0,))
def _read_list(name: str, items: Batched, *indices: Batched) -> Any:
    return current_builder().emit(name, items.item.value, *(as_tensor(index.item).value for index in indices))


@_rule("list_append")
def _append(name: str, items: Batched, item: Batched) -> Any:
    return items.whole().appended(item.whole())


@_rule("list_stack", varying=(0,))
def _stack(name: str, items: Batched, *sizes: Batched) -> Tensor:
    return basic.move_axis(items.item.stack([items.batch, *_items(sizes)]), 1, 0)


@_rule("list_concat", varying=(0,))
def _concat(name: str, items: Batched, *sizes: Batched, axis: int) -> Any:
    shape = [items.batch, *_items(sizes[:axis]), 0, *_items(sizes[axis:])]
    return items.item.concatenate(axis + 1, shape)


@_rule("list_set", varying=(0, 2))
def _replace(name: str, items: Batched, index: Batched, item: Batched) -> Any:
    return items.whole().replaced(index.item, item.whole())

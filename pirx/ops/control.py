"""Lists, branches and loops on Tensors, for composites and lowerings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from pirx.ir import ListType, Value
from pirx.ir.types import BOOL, DType
from pirx.ops.basic import as_size, cast
from pirx.ops.tensor import Size, Tensor, active_builder, as_tensor, current_builder


class TensorList:
    """An immutable list of the program being built."""

    __slots__ = ("type", "value")

    def __init__(self, value: Value) -> None:
        assert isinstance(value.type, ListType)
        self.value, self.type = value, value.type

    @classmethod
    def of(cls, dtype: DType, rank: int, items: Sequence[Any] = ()) -> TensorList:
        result = cls(current_builder().emit("list_new", dtype=dtype, rank=rank))
        for item in items:
            result = result.appended(item)
        return result

    def _emit(self, name: str, *operands: Any, **attrs: Any) -> Value:
        return current_builder().emit(name, self.value, *(as_tensor(item).value for item in operands), **attrs)

    @property
    def length(self) -> Tensor:
        return Tensor(self._emit("list_length"), weak=True)

    def get(self, index: Any) -> Tensor:
        """An item. Its sizes are fresh symbols, which `ensure_shape` can replace."""
        return Tensor(self._emit("list_get", as_size(index)))

    def appended(self, item: Any) -> TensorList:
        return TensorList(self._emit("list_append", item))

    def replaced(self, index: Any, item: Any) -> TensorList:
        return TensorList(self._emit("list_set", as_size(index), item))

    def truncated(self, length: Any) -> TensorList:
        return TensorList(self._emit("list_truncate", as_size(length)))

    def stack(self, item_shape: Sequence[Size] | None = None) -> Tensor:
        """The items along a new first axis. Without `item_shape`, a list of arrays must not be empty."""
        if item_shape is None:
            item_shape = self.get(0).shape if self.type.rank else ()
        return Tensor(self._emit("list_stack", *map(as_size, item_shape)))

    def concatenate(self, axis: int, item_shape: Sequence[Size] | None = None) -> Tensor:
        """The size of `item_shape` at `axis` is not read. Without `item_shape`, the list must not be empty."""
        if item_shape is None:
            item_shape = self.get(0).shape if self.type.rank > 1 else (0,)
        others = (as_size(size) for position, size in enumerate(item_shape) if position != axis)
        return Tensor(self._emit("list_concat", *others, axis=axis))


Item: TypeAlias = Tensor | TensorList


def wrap(value: Value) -> Item:
    return TensorList(value) if isinstance(value.type, ListType) else as_tensor(value)


def unwrap(item: Any) -> Value:
    return item.value if isinstance(item, TensorList) else as_tensor(item).value


def branch(condition: Any, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]) -> list[Any]:
    """What `then` or `otherwise` returns. A condition that is known now makes no `if`."""
    condition = cast(condition, BOOL)
    if condition.array is not None and condition.array.size == 1:
        return list(then() if condition.array.item() else otherwise())
    op = current_builder().build_if(
        condition.value, lambda: [unwrap(item) for item in then()], lambda: [unwrap(item) for item in otherwise()]
    )
    return [wrap(result) for result in op.results]


def loop(go: Any, inits: Sequence[Any], body: Callable[..., Sequence[Any]]) -> list[Any]:
    """While `go` holds, `go, *carried = body(*carried)`. With no program being built, it runs at once."""
    builder = active_builder()
    if builder is None:
        carried = [as_tensor(item) for item in inits]
        while go:
            go, *carried = map(as_tensor, body(*carried))
        return carried

    def fill(args: Sequence[Value]) -> list[Value]:
        return [unwrap(item) for item in body(*map(wrap, args))]

    op = builder.build_while(cast(go, BOOL).value, [unwrap(item) for item in inits], fill)
    return [wrap(result) for result in op.results]


def counted_loop(count: Any, inits: Sequence[Any], body: Callable[..., Sequence[Any]]) -> list[Any]:
    """For each `index` below `count`, `carried = body(index, *carried)`."""
    limit = cast(as_size(count), "int64")

    def step(index: Tensor, *carried: Any) -> list[Any]:
        following = index + 1
        return [following < limit, following, *body(index, *carried)]

    return loop(limit > 0, [cast(0, "int64"), *inits], step)[1:]

"""Branches and loops for lowering, where a list may start out with no known type and a value may be absent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pirx.errors import UnsupportedError
from pirx.ir.types import BOOL
from pirx.ops import basic, control
from pirx.ops.control import TensorList, unwrap, wrap
from pirx.ops.tensor import Size, Tensor, current_builder, from_dim


class EmptyList:
    """A list to which nothing has been added yet. Its first item decides its type."""

    length = 0

    def appended(self, item: Tensor) -> TensorList:
        return TensorList.of(item.dtype, item.ndim, [item])


def _typed_like(item: Any, other: Any) -> Any:
    if isinstance(item, EmptyList) and isinstance(other, TensorList):
        return TensorList.of(other.type.dtype, other.type.rank)
    return item


def _is_value(item: Any) -> bool:
    if isinstance(item, list):
        raise UnsupportedError("a vector of tensors cannot pass through a branch or a loop")
    return isinstance(item, Tensor | TensorList)


def _predicate(condition: Tensor) -> Tensor:
    return basic.reshape(basic.cast(condition, BOOL), ())


def branch(condition: Tensor, then: Callable[[], list[Any]], otherwise: Callable[[], list[Any]]) -> list[Any]:
    condition, builder = _predicate(condition), current_builder()
    if condition.array is not None:
        return then() if condition.array else otherwise()
    predicate, scopes, sides = condition.value, [builder.open_scope(), builder.open_scope()], []
    for scope, fill in zip(scopes, (then, otherwise), strict=True):
        with builder.inside(scope):
            sides.append(fill())
    if any(isinstance(a, Tensor) and isinstance(b, Tensor) and a.ndim != b.ndim for a, b in zip(*sides, strict=True)):
        # Exporters write a squeeze of a dynamic size as a branch, whose first side is the one that the model takes.
        for scope in scopes:
            scope.block.discard()
        message = "these branches give different ranks, so only the first is supported"
        basic.require(condition, message, error="NotImplementedError")
        return then()
    is_kept = [_is_value(a) or _is_value(b) for a, b in zip(*sides, strict=True)]
    bodies = []
    for scope, own, other in zip(scopes, sides, sides[::-1], strict=True):
        with builder.inside(scope):
            yielded = [unwrap(_typed_like(*pair)) for *pair, kept in zip(own, other, is_kept, strict=True) if kept]
        bodies.append((scope, yielded))
    results = map(wrap, builder.close_if(predicate, *bodies).results)
    return [next(results) if kept else item for item, kept in zip(sides[0], is_kept, strict=True)]


def loop(go: Tensor, inits: Sequence[Any], body: Callable[..., list[Any]]) -> list[Any]:
    """While `go` holds, `go, *carried = body(*carried)`."""
    builder = current_builder()

    def merged(values: Sequence[Any]) -> list[Any]:
        remaining = iter(values)
        return [next(remaining) if _is_value(item) else item for item in inits]

    if any(isinstance(item, EmptyList) for item in inits):  # a trial run shows what the lists come to hold
        scope = builder.open_loop([unwrap(item) for item in inits if _is_value(item)], ())
        with builder.inside(scope):
            following = body(*merged([wrap(arg) for arg in scope.block.args]))[1:]
        scope.block.discard()
        inits = [_typed_like(*pair) for pair in zip(inits, following, strict=True)]

    def step(*carried: Any) -> list[Any]:
        again, *following = body(*merged(carried))
        pairs = zip(following, inits, strict=True)
        return [_predicate(again), *(_typed_like(item, init) for item, init in pairs if _is_value(init))]

    return merged(control.loop(_predicate(go), [item for item in inits if _is_value(item)], step))


def stacked(items: TensorList, last: Tensor) -> Tensor:
    """What a loop has collected, along a new first axis. `last` is the item as the loop's body typed it."""
    builder = current_builder()
    if all(map(builder.sees_dim, last.dims)):
        return items.stack(last.shape)
    is_outer = [builder.sees_dim(dim) for dim in last.dims]
    when_empty: list[Size] = [from_dim(dim) if outer else 0 for dim, outer in zip(last.dims, is_outer, strict=True)]
    shape = control.branch(items.length > 0, lambda: items.get(0).shape, lambda: when_empty)
    return items.stack(
        [known if outer else size for known, size, outer in zip(when_empty, shape, is_outer, strict=True)]
    )


def rebuilt(items: TensorList, count: Size, item_at: Callable[[Tensor], Tensor]) -> TensorList:
    """A list of the type of `items`, of `item_at(index)` for each index below `count`."""
    empty = TensorList.of(items.type.dtype, items.type.rank)
    result: TensorList = control.counted_loop(count, [empty], lambda index, made: [made.appended(item_at(index))])[0]
    return result

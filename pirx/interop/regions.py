"""Branches and loops for lowering, where a value may be absent, or have no type yet, or no one rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pirx.errors import PirxError, UnsupportedError
from pirx.interop.any_rank import AnyRank
from pirx.ir.types import BOOL, I64
from pirx.ops import basic, control
from pirx.ops.composites.arguments import xp
from pirx.ops.control import TensorList, unwrap, wrap
from pirx.ops.tensor import Size, Tensor, current_builder, from_dim

INVALID = (PirxError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError, MemoryError)
"""What a rule meets when a model gives it operands or attributes of the wrong kind."""
Side = Callable[[], list[Any]]


class Unassigned:
    """A variable that has no value yet. A branch or a loop that gives it one decides its type."""


class EmptyList:
    """A list to which nothing has been added yet. Its first item decides its type."""

    length = 0

    def appended(self, item: Tensor) -> TensorList:
        return TensorList.of(item.dtype, item.ndim, [item])


def _typed_like(item: Any, other: Any) -> Any:
    if isinstance(item, EmptyList) and isinstance(other, TensorList):
        return TensorList.of(other.type.dtype, other.type.rank)
    if isinstance(item, Unassigned) and isinstance(other, AnyRank):
        other = next(iter(other.by_rank.values()))
    if isinstance(item, Unassigned) and isinstance(other, Tensor | TensorList):
        return wrap(current_builder().placeholder(other.type))
    return other if isinstance(item, Unassigned) else item


def _is_value(item: Any) -> bool:
    if isinstance(item, list):
        raise UnsupportedError("a vector of tensors cannot pass through a branch or a loop")
    return isinstance(item, Tensor | TensorList | AnyRank)


def _predicate(condition: Tensor) -> Tensor:
    return basic.reshape(basic.cast(condition, BOOL), ())


@contextmanager
def _on_trial(inits: Sequence[Any] = ()) -> Iterator[list[Any]]:
    """A scope whose ops are dropped, with an argument like each of `inits`."""
    builder = current_builder()
    scope = builder.open_loop([unwrap(item) for item in inits], ())
    try:
        with builder.inside(scope):
            yield [wrap(arg) for arg in scope.block.args]
    finally:
        scope.block.discard()


def _by_rank(*items: Any) -> dict[int, Tensor]:
    """A tensor of each rank that `items` may have."""
    tensors = (AnyRank.of(item).by_rank for item in items if isinstance(item, Tensor | AnyRank))
    return {rank: tensor for by_rank in tensors for rank, tensor in by_rank.items()}


def _yielded(item: Any, other: Any, ranks: Mapping[int, Tensor]) -> list[Any]:
    """What one side yields for `item`. Of several `ranks`, that is its own, and then a tensor of each."""
    item = _typed_like(item, other)
    if len(ranks) < 2:
        return [item] * _is_value(item)
    own = AnyRank.of(item)
    return [own.rank, *(_typed_like(own.by_rank.get(rank, Unassigned()), like) for rank, like in ranks.items())]


def branch(condition: Tensor, then: Side, otherwise: Side) -> list[Any]:
    condition, builder = _predicate(condition), current_builder()
    if condition.array is not None:
        return then() if condition.array else otherwise()
    predicate, scopes, sides = condition.value, [builder.open_scope(), builder.open_scope()], []
    for scope, fill in zip(scopes, (then, otherwise), strict=True):
        with builder.inside(scope):
            sides.append(fill())
    ranks = [_by_rank(a, b) for a, b in zip(*sides, strict=True)]
    bodies = []
    for scope, own, other in zip(scopes, sides, sides[::-1], strict=True):
        with builder.inside(scope):
            rows = zip(own, other, ranks, strict=True)
            bodies.append((scope, [unwrap(part) for row in rows for part in _yielded(*row)]))
    results: Iterator[Any] = map(wrap, builder.close_if(predicate, *bodies).results)

    def joined(a: Any, b: Any, by_rank: Mapping[int, Tensor]) -> Any:
        if len(by_rank) > 1:
            return AnyRank(next(results), {rank: next(results) for rank in by_rank})
        return next(results) if _is_value(a) or _is_value(b) else _typed_like(a, b)

    return list(map(joined, *sides, ranks))


def switch(key: Tensor, cases: Mapping[int, Side], message: str) -> list[Any]:
    """The results of the case for `key`. Any other key is a fault, as is that of a case which cannot be lowered."""
    if key.array is not None and int(key) in cases:
        return cases[int(key)]()
    errors = {}
    for number, case in cases.items():
        try:
            with _on_trial():
                case()
        except INVALID as error:
            errors[number] = error
    if len(errors) == len(cases):
        raise next(iter(errors.values()), UnsupportedError(message))

    def among(numbers: list[int]) -> list[Any]:
        if len(numbers) == 1:
            return cases[numbers[0]]()
        first, second = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        return branch(xp.any(key == first), lambda: among(first), lambda: among(second))

    valid = [number for number in cases if number not in errors]
    basic.require(xp.any(key == valid), message)
    return among(valid)


def loop(go: Tensor, inits: Sequence[Any], body: Callable[..., list[Any]]) -> list[Any]:
    """While `go` holds, `go, *carried = body(*carried)`."""

    def merged(values: Sequence[Any]) -> list[Any]:
        remaining = iter(values)
        return [next(remaining) if _is_value(item) else item for item in inits]

    inits = [of_one_rank(item) for item in inits]
    if any(isinstance(item, EmptyList | Unassigned) for item in inits):  # a trial shows what they come to hold
        with _on_trial(list(filter(_is_value, inits))) as args:
            following = body(*merged(args))[1:]
        inits = [_typed_like(*pair) for pair in zip(inits, following, strict=True)]

    def step(turn: Tensor, *carried: Any) -> list[Any]:
        turns.append(turn)
        try:
            again, *following = body(*merged(carried))
        finally:
            turns.pop()
        pairs = [(item, init) for item, init in zip(following, inits, strict=True) if _is_value(init)]
        return [_predicate(of_one_rank(again)), turn + 1, *(of_one_rank(_typed_like(*pair), pair[1]) for pair in pairs)]

    turns: list[Tensor] = getattr(current_builder(), "turns", [])
    return merged(control.loop(_predicate(go), [basic.cast(0, I64), *filter(_is_value, inits)], step)[1:])


def of_one_rank(item: Any, like: Any = None) -> Any:
    if not isinstance(item, AnyRank):
        return item
    return item.narrowed(like.ndim if isinstance(like, Tensor) else None, "what a loop carries or collects")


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

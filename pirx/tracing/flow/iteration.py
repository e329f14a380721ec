"""Iterables and iterators whose length is known only when the program runs."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from pirx.ops import basic
from pirx.ops.tensor import Size, as_tensor
from pirx.tracing.core.containers import VIEWS
from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.markers import StandIn, is_growing
from pirx.tracing.core.refusals import AlwaysRaises, Restart, refusal
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import is_literal, viewed
from pirx.tracing.flow import control
from pirx.tracing.flow.exceptions import catching
from pirx.tracing.flow.folding import fold, is_inert
from pirx.tracing.flow.methods import user_method
from pirx.tracing.flow.steps import steps_of
from pirx.tracing.values import prelude
from pirx.tracing.values.iterators import (
    Clause,
    Comprehension,
    Element,
    Filter,
    StepIterator,
    Yielding,
    plain,
    require_fresh,
    use_up,
)
from pirx.tracing.values.lifting import is_traced, present


class Turns:
    """A loop over an iterator that its body may advance too. That is followed only while Python counts the turns."""

    def __init__(self, iterator: StepIterator) -> None:
        self._iterator, self._done, self._is_rolled = iterator, 0, False

    def _skipped(self) -> int:
        if not self._is_rolled:
            present(self._iterator)
        return self._iterator.position - self._done

    def length(self) -> Size:
        return plain("subtract", self._iterator.steps.length(), self._skipped())

    def at(self, index: Size) -> Any:
        position = plain("add", index, self._skipped())
        if isinstance(index, int) and isinstance(position, int):
            self._done, self._iterator.position = index + 1, position + 1
        else:
            self._is_rolled = True
            use_up(self._iterator)
        return self._iterator.steps.at(position)


def taken_over(items: Any) -> Any:
    """An iterator from outside this region, as one of the region's own. The original cannot be used again."""
    is_whole = isinstance(items, StepIterator) or (isinstance(items, Comprehension) and items.pulled is None)
    if not is_whole or current().is_fresh(items):
        return items
    use_up(items)
    return new(copy.copy(items))


def is_pushed(items: Any) -> bool:
    """Whether `items` can only be read by a loop, if its length depends on the inputs."""
    is_generator = isinstance(items, Comprehension) and items.pulled is None
    return (
        is_generator or bool(user_method(items, "__iter__") and not isinstance(items, StandIn))
    ) and current().should_push()


def _advanced(iterator: Any, method: Any) -> Any:
    with catching(lambda: StopIteration):
        return call(method, iterator)


def iterate(items: Any) -> Iterator[Any]:
    """An iterator for Python to run itself, so the number of items must be known now."""
    items = present(items)
    return iterate_started(call(method, items) if (method := user_method(items, "__iter__")) else items)


def iterate_started(items: Any) -> Iterator[Any]:
    """`iterate`, for what an `__iter__` has returned. To call that of an iterator again might rewind it."""
    items = present(items)
    if isinstance(items, Iterator):
        require_fresh(items)
        if method := user_method(items, "__next__"):
            return new(iter(functools.partial(_advanced, items, method), object()))  # type: ignore[no-any-return]
        return items
    if user_method(items, "__next__"):
        raise refusal(f"a {type(items).__name__} has `__next__` and no `__iter__`", "Give it one that returns `self`.")
    if user_method(items, "__iter__"):
        return iterate(items)
    steps = None if isinstance(items, range | tuple) else steps_of(items)
    if steps is not None:
        steps.length()  # a scalar is refused now, as Python would
        return new(StepIterator(steps))  # type: ignore[no-any-return]
    if user_method(items, "__getitem__") and not hasattr(type(items), "__iter__"):
        return iterate(call(prelude.sequences.by_index, items))
    if type(items) is dict and environment().is_live(items) and is_literal(tuple(items)):
        items = call(items.keys)
    current().outer.expose(items, depth=1)
    environment().viewed.add(id(present(viewed(items) if isinstance(items, VIEWS) else items)))
    return new(iter(items) if is_inert(items) else fold(iter, (items,), {}))  # type: ignore[no-any-return]


def unpack(value: Any, pattern: Any) -> list[Any]:
    """The leaves of `value`, as an assignment to a target of the shape `pattern` binds them."""
    if not isinstance(pattern, tuple):
        return [value]
    value = present(value)
    if type(value) is not tuple and (isinstance(value, StandIn) or is_pushed(value)):
        value = call(list, value)
    steps = steps_of(value) if is_traced(value) or is_growing(value) else None
    star = pattern.index("*") if "*" in pattern else len(pattern)
    after = max(len(pattern) - star - 1, 0)
    if steps is None:
        items = list(value) if type(value) is tuple and value not in current().outer else list(iterate(value))
        if star < len(pattern) <= len(items) + 1:
            items[star : len(items) - after] = [new(items[star : len(items) - after])]
    else:
        length = as_tensor(steps.length())
        basic.require(
            length == star if star == len(pattern) else length >= star + after, "cannot unpack {} values", length
        )
        items = [steps.at(index) for index in range(star)]
        if star < len(pattern):
            middle = call(operator.getitem, value, slice(star, -after or None))
            items += [call(list, middle), *(steps.at(index) for index in range(-after, 0))]
    if len(items) != len(pattern):
        raise ValueError(f"expected {len(pattern)} values to unpack, got {len(items)}")
    return [leaf for item, inner in zip(items, pattern, strict=True) for leaf in unpack(item, inner)]


def iterate_unpacked(items: Any, pattern: Any) -> Iterator[list[Any]]:
    return (unpack(item, pattern) for item in iterate(items))


def generator(pull: Callable[..., Iterator[Any]], push: Callable[..., None], *arguments: Any) -> Any:
    """What a generator function gives, from its two converted forms."""
    if is_user_file(pull.__code__.co_filename) and not current().should_push():
        return new(pull(*arguments))
    source = Yielding(functools.partial(pull, *arguments), functools.partial(push, *arguments))
    return new(Comprehension(source))


def close_generators() -> bool:
    """Close those that are unfinished. False if that had an effect, which in Python comes when each is dropped."""
    trace, is_quiet = current(), True
    before = trace.writes, len(trace.builder.log)
    while trace.generators:
        try:
            trace.generators.pop().close()
        except (Exception, Restart, AlwaysRaises):
            is_quiet = False
    return is_quiet and (trace.writes, len(trace.builder.log)) == before


def pull(node: Element | Filter | Clause | Yielding) -> Iterator[Any]:
    if isinstance(node, Element):
        yield node.value
    elif isinstance(node, Yielding):
        yield from node.pull()
    elif isinstance(node, Clause):
        for leaves in iterate_unpacked(node.items, node.pattern):
            yield from pull(node.rest(*leaves))
    elif control.decided(node.test):
        yield from pull(node.rest())

"""Iterables and iterators whose length is known only when the program runs."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirx import tracing
from pirx.ops import basic
from pirx.ops.tensor import Size, Tensor, apply, as_tensor
from pirx.tracing import control, lists, prelude, tables
from pirx.tracing.control import Truth
from pirx.tracing.lifting import is_traced, present, require_intact, to_tensors
from pirx.tracing.locations import is_user_file
from pirx.tracing.markers import Conflict, Marker, StandIn
from pirx.tracing.refusals import refusal
from pirx.tracing.slots import node_of
from pirx.tracing.state import current
from pirx.tracing.traced import Traced, number

_ENDLESS = 2**62


def plain(name: str, a: Size, b: Size) -> Size:
    """Arithmetic on positions, which cannot overflow."""
    if isinstance(b, int) and b == {"multiply": 1, "floor_divide": 1, "add": 0, "subtract": 0}.get(name):
        return a
    return basic.as_size(apply(name, a, b))


class TracedRange(Marker):
    def __init__(self, *bounds: Any) -> None:
        sizes = [basic.as_size(to_tensors(bound)) for bound in bounds]
        self.start, stop, self.step = (0, sizes[0], 1) if len(sizes) == 1 else (*sizes, 1)[:3]
        basic.require(as_tensor(self.step) != 0, "range() arg 3 must not be zero")
        with current().keeping_books():
            if isinstance(self.step, int) and self.step > 0:
                count = plain(
                    "floor_divide", plain("add", plain("subtract", stop, self.start), self.step - 1), self.step
                )
            else:
                count = plain("subtract", 0, plain("floor_divide", plain("subtract", self.start, stop), self.step))
            self.length = plain("maximum", count, 0)

    def at(self, index: Size) -> Any:
        return number(plain("add", plain("multiply", index, self.step), self.start))

    def as_array(self) -> Tensor:
        return basic.iota(self.length) * self.step + self.start


class Steps(NamedTuple):
    """An iterable that can be read at a traced position."""

    length: Callable[[], Size]
    """It is asked again on each turn, since a list may grow meanwhile."""
    at: Callable[[Size], Any]
    can_roll: bool = True
    runs_code: bool = False
    """Whether `at` calls a function of the user's."""


class StepIterator(Marker):
    """What `enumerate`, `zip`, `reversed` and `map` give for `Steps`."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.position, self.is_named = steps, 0, False

    def __iter__(self) -> StepIterator:
        return self

    def __next__(self) -> Any:
        if self.position >= _known_length(self.steps):
            raise StopIteration
        self.position += 1
        return self.steps.at(self.position - 1)

    def remaining(self) -> Steps:
        steps, done = self.steps, self.position
        return steps._replace(
            length=lambda: plain("subtract", steps.length(), done), at=lambda i: steps.at(plain("add", i, done))
        )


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


def _known_length(steps: Steps) -> int:
    length = steps.length()
    if not isinstance(length, int):
        raise refusal(
            "the number of items here depends on the inputs, but Python needs it now",
            "Use a `for` loop or a comprehension, and a list for a tuple.",
        )
    return length


def use_up(iterator: Any) -> None:
    message = "an iterator is used again after a traced loop or another iterator has taken it over\nMake a new one."
    node_of(iterator).replace(Conflict(message))


def expiry_of(iterator: Any) -> Callable[[], None]:
    """A function that uses it up, for converted code, which cannot name an iterator that may be used up already."""
    return lambda: use_up(iterator)


def require_fresh(iterator: Any) -> None:
    if not current().is_fresh(tracing.runtime.load(iterator)):
        raise refusal(
            "an iterator is advanced under a traced condition or loop, or outlives the function",
            "Its position cannot be carried. Index a list or an array with a counter.",
        )


def taken_over(items: Any) -> Any:
    """An iterator from outside this region, as one of the region's own. The original cannot be used again."""
    is_whole = isinstance(items, StepIterator) or (isinstance(items, Comprehension) and items.pulled is None)
    if not is_whole or current().is_fresh(items):
        return items
    use_up(items)
    return tracing.runtime.new(copy.copy(items))


def steps_of(items: Any) -> Steps | None:
    items = present(items)
    if isinstance(items, StepIterator):
        require_fresh(items)
        return items.remaining()
    if isinstance(items, range | TracedRange):
        counted = TracedRange(items.start, items.stop, items.step) if isinstance(items, range) else items
        return Steps(
            lambda: counted.length,
            lambda index: items[index] if isinstance(items, range) and isinstance(index, int) else counted.at(index),
        )
    if isinstance(items, itertools.count):
        require_fresh(items)
        first, second = next(items), next(items)
        use_up(items)
        return Steps(lambda: _ENDLESS, lambda index: number(index) * (second - first) + first)
    if isinstance(items, Traced | np.ndarray) or type(items) in (list, tuple):

        def length() -> Size:
            return basic.as_size(to_tensors(tracing.python_builtins.length(items)))

        can_roll = not isinstance(items, tuple | list) or lists.is_growing(items)
        return Steps(length, lambda index: tracing.access.get_item(items, number(index)), can_roll)
    return None


def _by_position(source: Any) -> Any:
    return tracing.snapshots.guard_for(source)(tables.listed(source)) if isinstance(source, StandIn) else source


def _stepped(native: Callable[..., Any], sources: Sequence[Any], make: Callable[[list[Steps]], Steps]) -> Any:
    """An iterator over `sources`. Python's own is used where one of them may also be advanced by someone else."""
    sources = list(map(_by_position, sources))
    iterators = [source for source in sources if isinstance(source, StepIterator)]
    is_shared = any(source.is_named for source in iterators) or len(set(map(id, iterators))) < len(iterators)
    can_step = all(isinstance(source, _STEPPABLE) or type(source) in (list, tuple) for source in map(present, sources))
    is_dynamic = any(not isinstance(source.steps.length(), int) for source in iterators)
    if not sources or not can_step or (is_shared and not is_dynamic):
        return tracing.runtime.new(native(*map(iterate, sources)))
    parts = []
    for source in sources:
        parts += [steps for steps in [steps_of(source)] if steps]
        if isinstance(source, StepIterator):
            use_up(source)
    return tracing.runtime.new(StepIterator(make(parts)))


_STEPPABLE = (StepIterator, range, TracedRange, itertools.count, Traced, np.ndarray)


def _is_pushed(items: Any) -> bool:
    """Whether `items` can only be read by a loop, if its length depends on the inputs."""
    is_generator = isinstance(items, Comprehension) and items.pulled is None
    return (
        is_generator or bool(tracing.calls.user_method(items, "__iter__") and not isinstance(items, StandIn))
    ) and current().should_push()


def _readers(sources: Sequence[Any]) -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    def reader(source: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
        steps = steps_of(_by_position(source)) or steps_of(
            tracing.snapshots.guard_for(source)(tracing.loops.collect(source))
        )
        assert steps is not None
        if isinstance(source, StepIterator):
            use_up(source)
        at = tracing.snapshots.without_effects(steps).at
        return lambda: number(steps.length()), lambda index: at(basic.as_size(to_tensors(index)))

    return list(map(reader, sources))


def _side_by_side(parts: Sequence[Steps], combine: Callable[..., Any], runs_code: bool = False) -> Steps:
    parts = [*map(tracing.snapshots.without_effects, parts[:-1]), parts[-1]]

    def length() -> Size:
        shortest = parts[0].length()
        for part in parts[1:]:
            shortest = plain("minimum", shortest, part.length())
        return shortest

    return Steps(
        length,
        lambda index: combine(*(part.at(index) for part in parts)),
        all(part.can_roll for part in parts),
        runs_code or any(part.runs_code for part in parts),
    )


def traced_zip(*sources: Any, strict: bool = False) -> Any:
    pushed = [at for at, source in enumerate(sources) if _is_pushed(source)]
    if len(pushed) == 1:
        earlier, later = _readers(sources[: pushed[0]]), _readers(sources[pushed[0] + 1 :])
        return tracing.calls.call(prelude.iterators.zipped, earlier, sources[pushed[0]], later, strict)

    def make(parts: list[Steps]) -> Steps:
        for part in parts[1:] if strict else ():
            basic.require(as_tensor(part.length()) == parts[0].length(), "zip() arguments differ in length")
        return _side_by_side(parts, lambda *items: items)

    return _stepped(lambda *iterators: zip(*iterators, strict=strict), sources, make)


def traced_map(function: Any, *sources: Any) -> Any:
    if len(sources) == 1 and (isinstance(sources[0], Comprehension) or _is_pushed(sources[0])):
        return tracing.calls.call(prelude.iterators.mapped, function, *sources)
    bound = tracing.calls.bind(function)
    return _stepped(
        lambda *iterators: map(bound, *iterators), sources, lambda parts: _side_by_side(parts, bound, runs_code=True)
    )


def traced_enumerate(iterable: Any, start: Any = 0) -> Any:
    if _is_pushed(iterable):
        return tracing.calls.call(prelude.iterators.numbered, iterable, start)

    def make(parts: list[Steps]) -> Steps:
        first = basic.as_size(to_tensors(start))
        return parts[0]._replace(at=lambda index: (number(plain("add", index, first)), parts[0].at(index)))

    return _stepped(lambda iterator: enumerate(iterator, start), [iterable], make)


def traced_reversed(sequence: Any) -> Any:
    steps = steps_of(_by_position(sequence))
    if steps is None:
        return tracing.runtime.new(reversed(sequence))
    length = steps.length()
    last = plain("subtract", length, 1)
    count = steps.length if isinstance(sequence, StandIn) else lambda: length
    backwards = Steps(count, lambda index: steps.at(plain("subtract", last, index)), steps.can_roll)
    return tracing.runtime.new(StepIterator(backwards))


def _is_pulled(items: Any) -> bool:
    """Whether `items` is one of Python's own iterators, which hide what they read."""
    return isinstance(items, Iterator) and not isinstance(items, Marker)


def traced_pairwise(items: Any) -> Any:
    if _is_pulled(items):
        return tracing.runtime.new(itertools.pairwise(iterate(items)))
    return tracing.calls.call(prelude.iterators.neighbours, items)


def traced_accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    func = func or operator.add
    if _is_pulled(iterable):
        return tracing.runtime.new(itertools.accumulate(iterate(iterable), tracing.calls.bind(func), initial=initial))
    return tracing.calls.call(prelude.iterators.running, iterable, func, initial)


def traced_count(start: Any = 0, step: Any = 1) -> Any:
    if type(start) is type(step) is int:
        return tracing.runtime.new(itertools.count(start, step))
    return tracing.calls.call(prelude.iterators.counted, start, step)


def traced_repeat(object: Any, times: Any = None) -> Any:
    count = _ENDLESS if times is None else plain("maximum", basic.as_size(to_tensors(times)), 0)
    return tracing.runtime.new(StepIterator(Steps(lambda: count, lambda index: object)))


def traced_cycle(iterable: Any) -> Any:
    guarded, items = tracing.snapshots.guard_for(iterable), tracing.loops.collect(iterable)
    period = tracing.python_builtins.length(items)
    count = plain("multiply", plain("minimum", basic.as_size(to_tensors(period)), 1), _ENDLESS)
    steps = Steps(lambda: count, lambda index: tracing.access.get_item(items, number(index) % period))
    return guarded(tracing.runtime.new(StepIterator(steps)))


def advance(iterator: Any, *default: Any) -> Any:
    """`next`."""
    if isinstance(iterator, Comprehension) and iterator.pulled is None and not iterator.is_named:
        return tracing.calls.call(prelude.sequences.first, iterator, *default)
    iterator = iterate(iterator)
    if not isinstance(iterator, StepIterator) or isinstance(length := iterator.steps.length(), int):
        return tracing.access.load(next(iterator, *default))
    iterator.position += 1
    steps, position = iterator.steps, iterator.position - 1
    has_item = control.python_bool(length > position)
    return control.choose(
        has_item, lambda: steps.at(position), lambda: tracing.calls.call(prelude.sequences.first, (), *default)
    )


def _advanced(iterator: Any, method: Any) -> Any:
    with tracing.exceptions.catching(lambda: StopIteration):
        return tracing.calls.call(method, iterator)


def iterate(items: Any) -> Iterator[Any]:
    """An iterator for Python to run itself, so the number of items must be known now."""
    items = present(items)
    if isinstance(items, Iterator):
        require_fresh(items)
        if method := tracing.calls.user_method(items, "__next__"):
            return tracing.runtime.new(iter(functools.partial(_advanced, items, method), object()))  # type: ignore[no-any-return]
        return items
    if method := tracing.calls.user_method(items, "__iter__"):
        return iterate(tracing.calls.call(method, items))
    steps = None if isinstance(items, range | tuple) else steps_of(items)
    if steps is not None:
        steps.length()  # a scalar is refused now, as Python would
    else:
        require_intact(items)
    iterator: Iterator[Any] = tracing.runtime.new(iter(items) if steps is None else StepIterator(steps))
    return iterator


def unpack(value: Any, pattern: Any) -> list[Any]:
    """The leaves of `value`, as an assignment to a target of the shape `pattern` binds them."""
    if not isinstance(pattern, tuple):
        return [value]
    value = present(value)
    if type(value) is not tuple and (isinstance(value, StandIn) or _is_pushed(value)):
        value = tracing.loops.collect(value)
    steps = steps_of(value) if is_traced(value) or lists.is_growing(value) else None
    star = pattern.index("*") if "*" in pattern else len(pattern)
    after = max(len(pattern) - star - 1, 0)
    if steps is None:
        items = list(value) if type(value) is tuple else list(iterate(value))
        if star < len(pattern) <= len(items) + 1:
            items[star : len(items) - after] = [tracing.runtime.new(items[star : len(items) - after])]
    else:
        length = as_tensor(steps.length())
        basic.require(
            length == star if star == len(pattern) else length >= star + after, "cannot unpack {} values", length
        )
        items = [steps.at(index) for index in range(star)]
        if star < len(pattern):
            middle = tracing.access.get_item(value, slice(star, -after or None))
            items += [tracing.loops.collect(middle), *(steps.at(index) for index in range(-after, 0))]
    if len(items) != len(pattern):
        raise ValueError(f"expected {len(pattern)} values to unpack, got {len(items)}")
    return [leaf for item, inner in zip(items, pattern, strict=True) for leaf in unpack(item, inner)]


def iterate_unpacked(items: Any, pattern: Any) -> Iterator[list[Any]]:
    return (unpack(item, pattern) for item in iterate(items))


class Element(NamedTuple):
    value: Any


class Filter(NamedTuple):
    test: Truth
    rest: Callable[[], Any]


class Clause(NamedTuple):
    items: Any
    pattern: Any
    rest: Callable[..., Any]


class Yielding(NamedTuple):
    """A call of a generator function."""

    pull: Callable[[], Iterator[Any]]
    push: Callable[[Callable[[Any], Truth]], None]
    """It hands each item to a function, and returns once that says to stop."""


def generator(pull: Callable[..., Iterator[Any]], push: Callable[..., None], *arguments: Any) -> Any:
    """What a generator function gives, from its two converted forms."""
    if is_user_file(pull.__code__.co_filename) and not current().should_push():
        return tracing.runtime.new(pull(*arguments))
    source = Yielding(functools.partial(pull, *arguments), functools.partial(push, *arguments))
    return tracing.runtime.new(Comprehension(source))


class Comprehension(Marker):
    """A generator. Python can pull its items, and a traced loop can have them pushed."""

    def __init__(self, source: Clause | Yielding) -> None:
        self.source = source
        self.pulled: Iterator[Any] | None = None
        self.is_named = False
        """Whether a variable holds it, so that it may be read again."""

    def __iter__(self) -> Comprehension:
        return self

    def __next__(self) -> Any:
        self.pulled = self.pulled or _pull(self.source)
        return next(self.pulled)


def _pull(node: Element | Filter | Clause | Yielding) -> Iterator[Any]:
    if isinstance(node, Element):
        yield node.value
    elif isinstance(node, Yielding):
        yield from node.pull()
    elif isinstance(node, Clause):
        for leaves in iterate_unpacked(node.items, node.pattern):
            yield from _pull(node.rest(*leaves))
    elif control.decided(node.test):
        yield from _pull(node.rest())

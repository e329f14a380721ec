"""Ranges, iterators and generators whose length is known only when the program runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import GeneratorType
from typing import Any, NamedTuple

import numpy as np

from pirx.ops import basic
from pirx.ops.tensor import Size, Tensor, apply, as_tensor
from pirx.tracing.core.markers import Conflict, Marker
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.values import numbers
from pirx.tracing.values.lifting import load, to_tensors
from pirx.tracing.values.slots import node_of
from pirx.tracing.values.traced import Traced, Truth, number

ENDLESS = 2**62


def plain(name: str, a: Size, b: Size) -> Size:
    """Arithmetic on positions, which cannot overflow."""
    if isinstance(b, int) and b == {"multiply": 1, "floor_divide": 1, "add": 0, "subtract": 0}.get(name):
        return a
    return basic.as_size(apply(name, a, b))


def _is_small(size: Size) -> bool:
    """Whether it is a constant that is not huge, or is made of the sizes of arrays."""
    known = basic.known_size(size)
    return abs(known) < 2**61 if isinstance(known, int) else known is not None


class TracedRange(Marker):
    python_types = (range,)

    def __init__(self, *bounds: Any) -> None:
        sizes = [basic.as_size(to_tensors(numbers.to_index(b) if isinstance(b, Traced) else b)) for b in bounds]
        self.start, self.stop, self.step = (0, sizes[0], 1) if len(sizes) == 1 else (*sizes, 1)[:3]
        basic.require(as_tensor(self.step) != 0, "range() arg 3 must not be zero")
        self._fits: Any = True
        with current().keeping_books():
            if isinstance(self.step, int) and (all(map(_is_small, sizes)) or len(sizes) == 1):
                low, high = (self.start, self.stop) if self.step > 0 else (self.stop, self.start)
                span = plain("add", plain("subtract", high, low), abs(self.step) - 1)
                self.length = plain("maximum", plain("floor_divide", span, abs(self.step)), 0)
            else:
                self.length = self._wide_length()

    def _wide_length(self) -> Size:
        """The distance between two ints needs 64 bits without a sign. A loop never reaches the end of a longer one."""
        start, stop, step = (basic.strong(as_tensor(size)) for size in (self.start, self.stop, self.step))
        low, high = basic.select(step > 0, start, stop), basic.select(step > 0, stop, start)
        span, stride = (basic.cast(side, np.uint64) for side in (apply("maximum", high, low) - low, abs(step)))
        count = (
            span
            if stride.array == 1
            else basic.select(span > 0, (span - 1) // apply("maximum", stride, np.uint64(1)) + 1, span)
        )
        self._fits = count < 2**63
        return basic.as_size(basic.cast(apply("minimum", count, np.uint64(2**63 - 1)), np.int64))

    def at(self, index: Size) -> Any:
        return number(plain("add", plain("multiply", index, self.step), self.start))

    def count(self) -> Size:
        """`length`, for anything but a loop from its start."""
        basic.require(self._fits, "a range has more items than a length can hold", error="OverflowError")
        return self.length

    def as_array(self) -> Tensor:
        return basic.iota(self.count()) * self.step + self.start

    def attribute(self, name: str) -> Any:
        return number(getattr(self, name)) if name in ("start", "stop", "step") else super().attribute(name)

    def for_numpy(self) -> Tensor:
        basic.require(as_tensor(self.length) > 0, "NumPy makes float64[0] of an empty range; use np.arange")
        return self.as_array()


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

    python_types: Sequence[type] = (enumerate, zip, map, reversed, type(iter([])))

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


def require_fresh(iterator: Any) -> None:
    if not current().is_fresh(load(iterator)):
        raise refusal(
            "an iterator is advanced under a traced condition or loop, or outlives the function",
            "Its position cannot be carried. Index a list or an array with a counter.",
        )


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


class Comprehension(Marker):
    """A generator. Python can pull its items, and a traced loop can have them pushed."""

    python_types = (GeneratorType,)

    def __init__(self, source: Clause | Yielding) -> None:
        self.source = source
        self.pulled: Iterator[Any] | None = None
        self.is_named = False
        """Whether a variable holds it, so that it may be read again."""

    def __iter__(self) -> Comprehension:
        return self

    def __next__(self) -> Any:
        self.pulled = self.pulled or current().flow.pull(self.source)
        return next(self.pulled)

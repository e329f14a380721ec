"""Some iterators read all of their source at once, where Python's read it as they go. So the source must not change."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from pirx import tracing
from pirx.ops.tensor import Size
from pirx.tracing.containers import contents_of
from pirx.tracing.iteration import Comprehension, StepIterator, Steps, steps_of
from pirx.tracing.lifting import is_numeric, lift
from pirx.tracing.markers import Maybe
from pirx.tracing.refusals import refusal
from pirx.tracing.slots import variables_of
from pirx.tracing.state import current
from pirx.tracing.traced import Traced


def _parts(item: Any, reads_arrays: bool) -> list[Any]:
    if isinstance(item, Traced | np.ndarray):
        storage = lift(item).storage if reads_arrays and is_numeric(item) else None
        return [storage.content] if storage else []
    if isinstance(item, StepIterator):
        return [item.steps]
    if isinstance(item, Comprehension):
        return [item.source]
    if isinstance(item, functools.partial):
        return [item.func, *item.args]
    if isinstance(item, FunctionType):
        return [variable.get() for variable in variables_of(item).values()]
    contents = contents_of(item)
    return contents[1] if contents else []


def _state(source: Any, reads_items: bool) -> list[Any]:
    """All that reading `source` may depend on. A change replaces one of these objects."""
    source = source.value if isinstance(source, Maybe) else source
    is_vector = isinstance(source, Traced | np.ndarray) and source.ndim == 1
    reads_arrays = reads_items or is_vector or isinstance(source, Iterator)
    state, seen = [source], set()
    for item in state:
        if id(item) not in seen and item not in current().outer:
            seen.add(id(item))
            state.extend(_parts(item, reads_arrays))
    return state


def while_unchanged(items: Any, *sources: Any, reads_items: bool = False) -> StepIterator:
    """An iterator over `items`, which came from `sources`. With `reads_items`, arrays in those count too."""
    steps, states = steps_of(items), [_state(source, reads_items) for source in sources]
    assert steps is not None

    def length() -> Size:  # a loop asks for it before and after each turn
        for source, state in zip(sources, states, strict=True):
            if list(map(id, _state(source, reads_items))) != list(map(id, state)):
                raise refusal(
                    "what this iterator reads is changed while it is in use",
                    "Loop over a copy, or over positions if the loop must see the change.",
                )
        return steps.length()

    iterator: StepIterator = tracing.runtime.new(StepIterator(Steps(length, steps.at, steps.can_roll)))
    return iterator


def guard_for(*sources: Any, reads_items: bool = False) -> Callable[[Any], StepIterator]:
    """`while_unchanged` for converted code, which cannot name an iterator once it has read it."""
    return lambda items: while_unchanged(items, *sources, reads_items=reads_items)

"""Some iterators read their source at other times than Python's do. That must make no difference."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator, MappingView
from types import BuiltinMethodType, CellType, FunctionType, MappingProxyType, MethodType
from typing import Any

import numpy as np

from pirx.ops.tensor import Size
from pirx.tracing.core.containers import contents_of
from pirx.tracing.core.markers import Maybe
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current, new
from pirx.tracing.flow.steps import steps_of
from pirx.tracing.values.iterators import Comprehension, StepIterator, Steps, use_up
from pirx.tracing.values.lifting import is_numeric, to_traced
from pirx.tracing.values.slots import variables_of
from pirx.tracing.values.traced import Traced

_WRAPPERS = (Iterator, MappingView, MappingProxyType, MethodType, BuiltinMethodType, CellType)


def _wrapped(item: Any) -> list[Any]:
    """What `item` reads or calls. Only the garbage collector can see into Python's own iterators."""
    if isinstance(item, StepIterator):
        return [item.steps]
    if isinstance(item, Comprehension):
        return [item.source]
    if isinstance(item, Maybe):
        return [item.value]
    return gc.get_referents(item) if isinstance(item, _WRAPPERS) and contents_of(item) is None else []


def _held(item: Any, reads_arrays: bool) -> list[Any]:
    """What `item` holds directly, so that any change to it shows as a change in this list."""
    if isinstance(item, Traced | np.ndarray):
        storage = to_traced(item).storage if reads_arrays and is_numeric(item) else None
        return [storage.content] if storage else []
    if isinstance(item, FunctionType):
        return [*(variable.get() for variable in variables_of(item).values()), item.__defaults__, item.__kwdefaults__]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    contents = contents_of(item)
    return contents[1] if contents else []


class Snapshot:
    """All that reading `source` may depend on or change. With `reads_items`, the arrays in it count too."""

    def __init__(self, source: Any, reads_items: bool = False) -> None:
        source = source.value if isinstance(source, Maybe) else source
        is_vector = isinstance(source, Traced | np.ndarray) and source.ndim == 1
        self._reads_arrays = reads_items or is_vector or isinstance(source, Iterator)
        self._found: dict[int, tuple[Any, list[Any]]] = {}
        pending = [source]
        for item in pending:
            if id(item) not in self._found and item not in current().outer:
                held = _held(item, self._reads_arrays)
                self._found[id(item)] = item, held
                pending += *held, *_wrapped(item)

    def has_changed(self) -> bool:
        return any(
            list(map(id, _held(item, self._reads_arrays))) != list(map(id, held)) for item, held in self._found.values()
        )

    def require_no_effects(self) -> None:
        if self.has_changed():
            raise refusal(
                "reading this iterator has effects, which would not happen when they do in Python",
                "Make it a list first.",
            )

    def after_reading_all(self) -> None:
        self.require_no_effects()
        for iterator in self.iterators():
            use_up(iterator)  # Python may have left items in it

    def iterators(self) -> list[Iterator[Any]]:
        return [item for item, _ in self._found.values() if isinstance(item, Iterator)]


def expiry_of(iterator: Any) -> Callable[[], None]:
    """A function that uses it up, for converted code, which cannot name an iterator that may be used up already."""
    return lambda: use_up(iterator)


def guard_for(*sources: Any, reads_items: bool = False) -> Callable[[Any], StepIterator]:
    """Call this before reading all of `sources`. The result makes an iterator of what was read."""
    snapshots = [Snapshot(source, reads_items) for source in sources]
    iterators = [id(iterator) for snapshot in snapshots for iterator in snapshot.iterators()]
    if len(set(iterators)) < len(iterators):
        raise refusal("one iterator is read through several arguments in turn", "Slice a list or an array instead.")

    def guarded(items: Any) -> StepIterator:
        steps = steps_of(items)
        assert steps is not None
        for snapshot in snapshots:
            snapshot.after_reading_all()

        def length() -> Size:  # a loop asks for it before and after each turn
            if any(snapshot.has_changed() for snapshot in snapshots):
                raise refusal(
                    "what this iterator reads is changed while it is in use",
                    "Loop over a copy, or over positions if the loop must see the change.",
                )
            return steps.length()

        iterator: StepIterator = new(StepIterator(steps._replace(length=length)))
        return iterator

    return guarded


def check_for(*sources: Any) -> Callable[[], None]:
    """Call this before reading all of `sources`, and its result afterwards."""
    snapshot = Snapshot(sources, reads_items=True)
    return snapshot.after_reading_all


def without_effects(steps: Steps) -> Steps:
    """For a source of `zip`, from which Python takes one more item if a later source ends first."""

    def at(index: Size) -> Any:
        snapshot = Snapshot(steps, reads_items=True)
        item = steps.at(index)
        snapshot.require_no_effects()
        return item

    return steps._replace(at=at) if steps.runs_code else steps

"""Reads and writes of a list whose length is known only when the program runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from pirx.ops.tensor import Size
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.trace import current
from pirx.tracing.values import writeback
from pirx.tracing.values.items import is_stored_alike, thinned
from pirx.tracing.values.iterators import TracedRange
from pirx.tracing.values.list_state import ListState, apart_in, state_of, type_of_items
from pirx.tracing.values.traced import Traced


def item_at(items: Sequence[Any], index: Size) -> Any:
    if not isinstance(items, list):
        current().outer.expose(items, depth=1)
        return state_of(list(items)).item(index)
    item = state_of(items).item(index)
    writeback.track(items, index, item)
    return item


def change(items: list[Any], state: ListState) -> None:
    with writeback.changing(items):
        items[:] = [state]


def drawn_from(source: Any, result: list[Any]) -> list[Any]:
    """`result`, whose items come from distinct places of `source`, with what that list knows about its items."""
    if is_growing(result) and type(source) is list and (item_type := type_of_items(source)):
        state = result[0]
        item_type = thinned(item_type) if is_stored_alike(state.item_type, item_type) else state.item_type
        result[0] = dataclasses.replace(state, item_type=item_type, apart=max(state.apart, apart_in(source)))
    return result


def refill(items: list[Any], content: list[Any]) -> None:
    with writeback.changing(items):
        items[:] = [state_of(content).copied()] if is_growing(content) else content


def as_indices(item: Any) -> Any:
    """Where NumPy takes a list as positions, an empty one does not count as floats."""
    if isinstance(item, TracedRange):
        return Traced.array(item.as_array())
    return state_of(item).as_array(even_if_empty=True) if is_growing(item) else item

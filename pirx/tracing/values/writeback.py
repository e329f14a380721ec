"""An array or a container that is read from a traced list is a copy. A write to it is carried back to the list.

That is sound while the list has not changed since the read, and holds no object twice. In any other case the write
spoils the list, as any write to memory that may be shared does.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pirx.ops.tensor import Size
from pirx.tracing.core.markers import Conflict
from pirx.tracing.core.trace import current
from pirx.tracing.values.items import memory_of
from pirx.tracing.values.list_state import Apart, state_of
from pirx.tracing.values.slots import about_to_change, node_of
from pirx.tracing.values.storage import INTACT, Storage
from pirx.tracing.values.traced import Traced

_REVOKED = Conflict("the list has changed since this item was read")


@dataclasses.dataclass(eq=False)
class Origin:
    """Where in a list the copy `item` came from."""

    source: list[Any]
    index: Size
    item: Any
    ticket: Storage
    """A slot, so that a change to the list on any path revokes it."""

    @property
    def is_valid(self) -> bool:
        return self.ticket.content is INTACT and self.ticket.birth.is_open

    def revoke(self) -> None:
        if self.is_valid:
            self.ticket.replace(_REVOKED)

    @staticmethod
    def writing(target: Any) -> AbstractContextManager[None]:
        return writing(target)


def track(source: list[Any], index: Size, item: Any) -> None:
    if memory := memory_of(item):
        origin, origins = Origin(source, index, item, Storage(INTACT)), current().origins
        origins[id(source)] = [other for other in origins.get(id(source), ()) if other.ticket.birth.is_open] + [origin]
        for storage in memory:
            storage.origin = origin


def _storage_of(target: Any) -> Storage | None:
    return target.storage if isinstance(target, Traced) else current().node_at(target)


def is_tracked(item: Any) -> bool:
    """Whether `item` is what its list holds, with every change so far."""
    storage = _storage_of(item)
    return bool(storage and storage.origin and storage.origin.item is item and storage.origin.is_valid)


@contextmanager
def writing(target: Any) -> Iterator[None]:
    """Put this around a write to an array or a container."""
    chain, storage = [], _storage_of(target)
    needed = Apart.ALL if isinstance(target, Traced) else Apart.CONTAINERS
    while storage and (origin := storage.origin) and origin.is_valid:
        state = state_of(origin.source)
        if state.apart < needed:
            break
        storage = node_of(origin.source)
        chain.append((origin, state, memory_of(origin.item)))
    # The write spoils all that may overlap it, but these are known to be apart from it.
    spared = [part for origin, _, parts in chain for part in (*parts, node_of(origin.source), origin.ticket)]
    contents = {part: part.content for part in spared}

    def restore() -> None:
        for part, content in contents.items():
            if isinstance(part.content, Conflict):
                part.replace(content)

    yield
    for level, (origin, state, old_parts) in enumerate(chain):
        restore()
        changed = state.holding(origin.item, origin.index, old_parts)
        for part in memory_of(origin.item):
            part.origin = part.origin or origin
        if level + 1 < len(chain):
            chain[level + 1][2].append(changed.node)
        about_to_change(origin.source)
        origin.source[:] = [changed]
        contents[changed.node] = INTACT
    restore()


@contextmanager
def changing(container: Any) -> Iterator[None]:
    with writing(container):
        about_to_change(container)
        yield

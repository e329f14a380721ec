"""An array or a container that is read from a traced list is a copy. A write to it is carried back to the list.

That is sound while the list has not changed since the read, and holds no object twice. In any other case the write
spoils the list, as any write to memory that may be shared does.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pirx import tracing
from pirx.ops.tensor import Size
from pirx.tracing.containers import contents_of
from pirx.tracing.items import is_constant, is_mutable
from pirx.tracing.lifting import lift
from pirx.tracing.markers import Conflict, Maybe
from pirx.tracing.slots import about_to_change, node_of
from pirx.tracing.state import current
from pirx.tracing.storage import INTACT, Storage
from pirx.tracing.traced import Traced

_REVOKED = Conflict("the list has changed since this item was read")


@dataclasses.dataclass(eq=False)
class Loan:
    source: list[Any]
    index: Size
    item: Any
    ticket: Storage
    """A slot, so that a change to the list on any path revokes it."""

    @property
    def is_valid(self) -> bool:
        return self.ticket.content is INTACT and self.ticket.birth.is_open


def memory_of(item: Any) -> list[Storage]:
    """Whatever could later change `item`, as often as it occurs there."""
    if isinstance(item, Maybe):
        return memory_of(item.value)
    if isinstance(item, Traced | np.ndarray):
        return list(filter(None, [lift(item).storage]))
    if tracing.lists.is_growing(item):
        return [node_of(item), *[item[0].node] * is_mutable(item[0].item_type)]
    contents = None if is_constant(item) else contents_of(item)
    if contents is None:
        return []
    own = [] if isinstance(item, tuple) else [node_of(item)]
    return own + [storage for inner in contents[1] for storage in memory_of(inner)]


def lend(source: list[Any], index: Size, item: Any) -> None:
    if memory := memory_of(item):
        loan, loans = Loan(source, index, item, Storage(INTACT)), current().loans
        loans[id(source)] = [other for other in loans.get(id(source), ()) if other.ticket.birth.is_open] + [loan]
        for storage in memory:
            storage.loan = loan


def revoke(source: Any) -> None:
    for loan in current().loans.get(id(source), ()):
        if loan.is_valid:
            loan.ticket.replace(_REVOKED)


def _storage_of(target: Any) -> Storage | None:
    return target.storage if isinstance(target, Traced) else current().nodes.get(id(target), (None, None))[1]


def is_lent(item: Any) -> bool:
    """Whether `item` is what its list holds, with every change so far."""
    storage = _storage_of(item)
    return bool(storage and storage.loan and storage.loan.item is item and storage.loan.is_valid)


@contextmanager
def writing(target: Any) -> Iterator[None]:
    """Put this around a write to an array or a container."""
    chain, storage = [], _storage_of(target)
    needed = tracing.lists.Apart.ALL if isinstance(target, Traced) else tracing.lists.Apart.CONTAINERS
    while storage and (loan := storage.loan) and loan.is_valid:
        state = tracing.lists.state_of(loan.source)
        if state.apart < needed:
            break
        storage = node_of(loan.source)
        chain.append((loan, state, memory_of(loan.item)))
    # The write spoils all that may overlap it, but these are known to be apart from it.
    spared = [part for loan, _, parts in chain for part in (*parts, node_of(loan.source), loan.ticket)]
    contents = {part: part.content for part in spared}

    def restore() -> None:
        for part, content in contents.items():
            if isinstance(part.content, Conflict):
                part.replace(content)

    yield
    for level, (loan, state, old_parts) in enumerate(chain):
        restore()
        changed = state.holding(loan.item, loan.index, old_parts)
        for part in memory_of(loan.item):
            part.loan = part.loan or loan
        if level + 1 < len(chain):
            chain[level + 1][2].append(changed.node)
        about_to_change(loan.source)
        loan.source[:] = [changed]
        contents[changed.node] = INTACT
    restore()


@contextmanager
def changing(container: Any) -> Iterator[None]:
    with writing(container):
        about_to_change(container)
        yield

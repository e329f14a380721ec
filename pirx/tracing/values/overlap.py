"""A program reads all that a write needs before it writes. In a few places NumPy does not, so overlap matters."""

from __future__ import annotations

from typing import Any

from pirx.tracing.core.refusals import refusal
from pirx.tracing.values.items import memory_of
from pirx.tracing.values.traced import Traced

UNBUFFERED = frozenset({"concat", "concatenate", "fill_diagonal", "place", "stack"})
"""The functions that read their other arguments while they write."""


def may_overlap(target: Traced, sources: Any) -> bool:
    own = target.storage
    return own is not None and not {own, *own.links()}.isdisjoint(memory_of(sources))


def require_apart(writer: str, target: Traced, sources: Any) -> None:
    if may_overlap(target, sources):
        raise refusal(
            f"{writer} writes to an array while it reads one that may share its memory",
            "NumPy would read elements that it has just overwritten. Pass a `.copy()`.",
        )

"""Arrays that may share memory.

A program reads all that a write needs before it writes. In a few places NumPy does not, and overlap is then refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.tracing.core.refusals import refusal
from pirx.tracing.values.items import memory_of
from pirx.tracing.values.lifting import to_traced
from pirx.tracing.values.traced import Traced


def note(result: Any, sources: Sequence[Any]) -> None:
    """Record that the arrays in a new `result` may share memory with those among `sources`."""
    storages = [to_traced(source).storage for source in sources if isinstance(source, np.ndarray | Traced)]
    for part in result if isinstance(result, tuple | list) else [result]:
        for storage in storages:
            if isinstance(part, Traced) and part.storage and storage:
                part.storage.overlap(storage)
                part.is_contiguous = False


def may_overlap(target: Traced, sources: Any) -> bool:
    own = target.storage
    return own is not None and not {own, *own.links()}.isdisjoint(memory_of(sources))


def require_apart(writer: str, target: Traced, sources: Any) -> None:
    if may_overlap(target, sources):
        raise refusal(
            f"{writer} writes to an array while it reads one that may share its memory",
            "NumPy would read elements that it has just overwritten. Pass a `.copy()`.",
        )

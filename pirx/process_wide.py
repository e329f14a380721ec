"""Changes a setting of the whole interpreter for a while, so that threads and forks never leave it changed."""

from __future__ import annotations

import gc
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from pirx.locks import new_lock

_SELDOM = 200_000
_FILTERING = new_lock()
_UNDOS: dict[object, tuple[int, Callable[[], None]]] = {}
"""What is to be put back, and by which thread."""


@contextmanager
def _changed(change: Callable[[], None], undo: Callable[[], None]) -> Iterator[None]:
    """Only for a thread that found the setting unchanged: any other would put back the changed one."""
    _UNDOS[key := object()] = threading.get_ident(), undo
    try:
        change()
        yield
    finally:
        undo()
        del _UNDOS[key]


def _undo_for_lost_threads() -> None:
    for key, (thread, undo) in list(_UNDOS.items()):
        if thread != threading.get_ident():
            undo()
            del _UNDOS[key]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_undo_for_lost_threads)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Keep the cost per op flat while many are made: each collection would walk all of them."""
    with _changed(gc.disable, gc.enable) if gc.isenabled() else nullcontext():
        yield


def gc_seldom() -> AbstractContextManager[None]:
    """As `gc_paused`, around a user's code that may run for long and leave cycles of its own."""
    before = gc.get_threshold()[0]
    if not 0 < before < _SELDOM:
        return nullcontext()
    return _changed(lambda: gc.set_threshold(_SELDOM), lambda: gc.set_threshold(before))


@contextmanager
def warnings_ignored() -> Iterator[None]:
    """Not around a user's code, which might wait for a thread that waits here."""
    with _FILTERING, warnings.catch_warnings(action="ignore"):
        yield

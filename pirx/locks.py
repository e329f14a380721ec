"""Locks that are free in the child of a fork, where a thread that held one is not there to release it."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_T_co = TypeVar("_T_co", covariant=True)
_LOCKS: weakref.WeakSet[Any] = weakref.WeakSet()


def new_lock() -> threading.RLock:
    _LOCKS.add(lock := threading.RLock())
    return lock


class cached_property(functools.cached_property[_T_co]):
    """Before Python 3.12, that of `functools` holds one lock for all the objects of a class."""

    def __init__(self, function: Callable[[Any], _T_co]) -> None:
        super().__init__(function)
        self.lock = new_lock()


def _free_locks() -> None:
    for lock in _LOCKS:
        if not lock._is_owned():  # the thread that forked goes on, and releases its own
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)

"""What is known about functions that pirx does not convert."""

from __future__ import annotations

import builtins
import collections
import dataclasses
import functools
import logging
import operator
import random
import types
from typing import Any

import numpy as np

_VARYING_MODULES = ("time", "secrets", "uuid")
_VARYING_NAMES = ("urandom", "getrandom", "now", "utcnow", "today", "input", "getpid")
_PURE_MODULES = (
    *("numpy", "scipy", "math", "cmath", "operator", "_operator", "itertools", "functools", "_functools", "copy"),
    *("collections", "dataclasses", "typing", "enum", "fractions", "decimal", "statistics", "string", "re", "bisect"),
    *("_bisect", "types"),
)
_EFFECTS = (
    *("open", "print", "breakpoint", "exit", "quit", "save", "savez", "savez_compressed", "savetxt", "tofile", "dump"),
    *(
        "load",
        "loadtxt",
        "genfromtxt",
        "fromfile",
        "set_printoptions",
        "seterr",
    ),
)
_VALUES = (str, bytes, int, float, complex, tuple, frozenset, range, slice, np.generic, np.dtype, np.ndarray, np.ufunc)
CONTAINERS = (list, dict, set, collections.deque)
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_SEEDED = (np.random.default_rng, np.random.SeedSequence)

#: These look at their caller's frame, which conversion changes.
NEED_FRAME = (builtins.locals, builtins.globals, builtins.eval, builtins.exec)

#: These pass arrays along and never look inside them.
STRUCTURAL = (
    *(
        slice,
        callable,
        issubclass,
        functools.partial,
        dataclasses.fields,
    ),
    *(types.SimpleNamespace, operator.itemgetter),
)

LOGGING = ("debug", "info", "warning", "error", "critical", "log")

#: The methods of `CONTAINERS` that leave them as they are.
READING_METHODS = (
    *(
        "get",
        "keys",
        "values",
        "items",
        "copy",
        "index",
        "count",
        "union",
        "intersection",
        "difference",
        "issubset",
        "symmetric_difference",
        "total",
        "elements",
    ),
    *("issuperset", "isdisjoint", "most_common", "__getitem__", "__len__", "__contains__"),
)


def owner_of(function: Any) -> Any:
    """The object that `function` is a method of, if any."""
    owner = getattr(function, "__self__", None)
    return None if isinstance(owner, types.ModuleType) else owner


def _package(function: Any) -> str:
    owner = owner_of(function)
    holder = function if owner is None else owner
    module = getattr(function, "__module__", None) or (holder if isinstance(holder, type) else type(holder)).__module__
    return str(module).partition(".")[0]


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None)
    return name if module in (None, "builtins", "__main__") or "<" in name else f"{module}.{name}"


def makes_generator(function: Any) -> bool:
    return any(function is maker for maker in _SEEDED) or (
        isinstance(function, type) and issubclass(function, GENERATORS)
    )


def varies(function: Any) -> bool:
    """Whether it reads the clock or the system's entropy."""
    is_standard = _package(function) in ("datetime", "posix", "nt", "os", "builtins")
    return _package(function) in _VARYING_MODULES or (
        is_standard and getattr(function, "__name__", "") in _VARYING_NAMES
    )


def is_pure(function: Any) -> bool:
    if getattr(function, "__name__", "") in _EFFECTS:
        return False
    if isinstance(function, np.ufunc) or isinstance(owner_of(function), _VALUES) or _package(function) in _PURE_MODULES:
        return True
    return getattr(builtins, getattr(function, "__name__", ""), None) is function or function is logging.getLogger


def is_record_class(function: Any) -> bool:
    """A class whose instances only hold what they are given."""
    return isinstance(function, type) and issubclass(function, tuple | BaseException) and function is not tuple

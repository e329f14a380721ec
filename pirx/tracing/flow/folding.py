"""Runs a library's code once, while tracing. It is given plain values alone, and may change nothing that is older.

A pure function may always run so. Any other may only under `trace`, where a program is a snapshot, and only outside
traced regions, since it would run once and not each time that the program gets there.
"""

from __future__ import annotations

import array
import copy
import enum
import functools
import inspect
import io
import operator
import pickle
import random
from collections import ChainMap, UserDict, UserList
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from pirx.tracing.core.containers import (
    ATOMS,
    COLLECTIONS,
    CONTAINERS,
    IMMUTABLES,
    VIEWS,
    built_in_base,
    contents_of,
    is_built_in,
    is_library_class,
    name_of,
    owner_of,
    reachable,
    refill,
    remade,
    root_of,
)
from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import PURE
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment.generators import SHARED, is_drawn_from
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import entries, is_literal, viewed
from pirx.tracing.flow.methods import user_method
from pirx.tracing.values.arrays import composite_for
from pirx.tracing.values.lifting import ARRAYS, holds_traced, is_numeric, is_traced, present, to_traced
from pirx.tracing.values.traced import Traced

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_BUFFERS = (bytearray, array.array)
_SEEDS = {"rng", "seed", "random_state", "qrng"}
#: The pure functions of these need not be watched for a draw from a global generator, which is slow.
_NEVER_DRAW = ("builtins", "numpy", "math", "_operator")
#: What a snapshot must not freeze, though it runs other unknown calls once.
_CLOCKS = {"time", "secrets", "uuid", "now", "utcnow", "today", "urandom", "getrandom", "input", "getpid"}


def _dotted_name(function: Any) -> list[str]:
    """Where it is defined, which for a method is its object's class."""
    owner = owner_of(function)
    holder = function if owner is None else owner
    holder = holder if inspect.isroutine(holder) or isinstance(holder, type | type(np.sum)) else type(holder)
    scope = getattr(inspect.unwrap(holder), "__globals__", {})
    module = scope.get("__name__") or getattr(holder, "__module__", None) or ""
    return [*module.split("."), holder.__name__, *([] if owner is None else [function.__name__])]


def is_pure(function: Any) -> bool:
    for ufunc in (function, owner_of(function)):
        if isinstance(ufunc, np.ufunc):
            return any("O" not in loop for loop in ufunc.types)  # one from `frompyfunc` runs Python
    name = _dotted_name(function)
    is_listed = any(".".join(name[: count + 1]) in PURE for count in range(len(name)))
    if is_listed and name[0] == "scipy" and inspect.isfunction(function):
        return _SEEDS.isdisjoint(inspect.signature(function).parameters)
    return is_listed or composite_for(function) is not None


def _is_plain(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        is_plain_class = type(item) in ARRAYS or item not in current().outer
        return is_plain_class and not is_traced(item) and not item.dtype.hasobject
    if is_traced(item) or isinstance(item, Iterator):
        return False
    cls = item if isinstance(item, type) else type(item)
    if not is_built_in(cls) and _has_users_specials(cls, also_constructors=cls is item):
        return False
    if isinstance(item, enum.Enum):
        return is_literal(item.value)
    if isinstance(item, (*IMMUTABLES, *COLLECTIONS, *VIEWS, slice, type)):
        return True
    if inspect.isroutine(item):
        return is_pure(item) and owner_of(item) is None
    return item not in current().outer and is_pure(type(item))


def _has_users_specials(cls: type, also_constructors: bool = False) -> bool:
    """Whether a library would run the user's code, by an operator or a protocol."""
    return any(
        name[0] == name[-1] == "_"
        and (also_constructors or name not in ("__new__", "__init__"))
        and isinstance(code := getattr(getattr(member, "__func__", member), "__code__", None), CodeType)
        and is_user_file(code.co_filename)
        and code.co_filename != "<string>"
        for owner in cls.__mro__
        for name, member in vars(owner).items()
    )


def require_plain_key(key: Any) -> None:
    """A dict or a set would run the user's `__hash__` and `__eq__` itself, which only a snapshot can allow."""
    for part in () if type(key) in (int, str) else reachable(key, into_objects=False):
        hooks = [hook for name in ("__hash__", "__eq__") if (hook := user_method(part, name))]
        is_users = any(is_user_file(path := hook.__code__.co_filename) and path != "<string>" for hook in hooks)
        if is_users and (environment().is_guarded or holds_traced(part, into_objects=True)):
            raise refusal(f"a {type(part).__name__} is a key, and has its own hash or equality", "Use a tuple.")


def _inside(*items: Any) -> Iterator[Any]:
    for item in reachable(*items, into_objects=False):
        yield item
        if isinstance(item, (dict, set, frozenset, *VIEWS)):
            yield from _inside(viewed(item) if isinstance(item, VIEWS) else tuple(built_in_base(item).__iter__(item)))


def are_plain(*items: Any) -> bool:
    """Whether they are data that is known now, and that runs no code of the user's."""
    return all(map(_is_plain, _inside(*items)))


def _wraps_plain(item: Any) -> bool:
    return type(item) in (UserList, UserDict, ChainMap) and are_plain(vars(item))


def may_snapshot() -> bool:
    return not environment().is_guarded and not current().region.depth


def is_own(item: Any) -> bool:
    is_global = any(item is generator for generator in SHARED.values())
    return not is_global and current().is_fresh(root_of(item) if isinstance(item, np.ndarray) else item)


def concrete(item: Any, name: str) -> Any:
    """`item` as the function `name` gets it. A function or an iterator stays traced, and must give plain values."""
    item = present(item)
    if isinstance(item, Iterator) and not isinstance(item, io.IOBase):
        return (concrete(inner, name) for inner in current().flow.iterate(item))
    if is_traced(item):
        if is_numeric(item) and to_traced(item).read().array is not None:
            return to_traced(item).now("")[()]
        current().outer.make_constant([to_traced(item).read()] if is_numeric(item) else [])
        way_out = "The docs list the functions that are. Write it with those, or compute it outside."
        raise refusal(f"`{name}` is not supported on traced values", way_out)
    if isinstance(item, GENERATORS) and (
        isinstance(item, random.SystemRandom) or not is_own(item) or is_drawn_from(item)
    ):
        refuse_draw(name)
    if isinstance(item, FunctionType | MethodType | functools.partial) and not _is_plain(item):
        return functools.wraps(item)(lambda *args, **kwargs: concrete(call(item, *args, **kwargs), name))
    current().outer.expose(item)
    if isinstance(item, tuple | list | dict) and not are_plain(item):
        keys, items = contents_of(item) or ((), [])
        parts = [concrete(inner, name) for inner in items]
        return item if all(map(operator.is_, parts, items)) else remade(item, keys, parts)
    if any(is_traced(inner) and inner not in current().outer for inner in reachable(item)):
        raise refusal(f"`{name}` is given an object that holds a traced value")
    return item


def refuse_draw(name: str) -> NoReturn:
    way_out = "Pass the numbers in, or draw them with the methods of a generator of NumPy's or of `random`."
    raise refusal(f"`{name}` gives other numbers on each call, and the program would freeze one draw", way_out)


def _require_snapshot(function: Any, name: str) -> None:
    parts = _dotted_name(function)
    if {parts[0], parts[-1]} & _CLOCKS:
        raise refusal(f"`{name}` gives another result on each call, and the program would freeze one", "Pass it in.")
    if current().region.depth:
        raise refusal(
            f"`{name}` is called under a traced condition or loop, and is not known to be pure",
            "It would run once, now, and not each time that the program gets here. Move it out of the branch or loop.",
        )
    if environment().is_guarded:
        raise refusal(
            f"`{name}` is not known to be pure on these arguments, so the next call might differ",
            "Call it outside the jitted function, and pass its result in.",
        )


def fold(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of a call that is neither converted nor modelled, or a refusal."""
    name, owner = name_of(function), owner_of(function)
    holder = function if owner is None and not inspect.isroutine(function) else owner
    if concrete(holder, name) is not holder and is_numeric(holder):
        function, holder = getattr(concrete(holder, name), function.__name__), None
    given, named = [concrete(item, name) for item in args], {key: concrete(kwargs[key], name) for key in kwargs}
    others = (item for item in _inside(holder, given, named) if not isinstance(item, FunctionType | GeneratorType))
    is_known = is_pure(function) and all(_is_plain(item) or _wraps_plain(item) for item in others)
    if not is_known:
        _require_snapshot(function, name)
    inputs = list(reachable(holder, given, named))
    cannot_draw = is_known and _dotted_name(function)[0] in _NEVER_DRAW
    with unchanged(name, inputs), nullcontext() if cannot_draw else _without_draws(name):
        result = run_natively(function, given, named)
    if (
        isinstance(result, np.ndarray)
        and root_of(result).base is not None
        and any(isinstance(i, _BUFFERS) for i in inputs)
    ):
        result.flags.writeable = False  # the buffer would miss a traced write
    return result


@contextmanager
def _without_draws(name: str) -> Iterator[None]:
    """Refuse a draw from the generator behind `random` or `np.random`, and undo it."""
    generators = list(SHARED.values())
    before = list(map(pickle.dumps, generators))
    yield
    if list(map(pickle.dumps, generators)) != before:
        for generator, saved in zip(generators, before, strict=True):
            generator.__setstate__(pickle.loads(saved).__getstate__())
        refuse_draw(name)


def _state_of(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item.shape, item.tobytes()
    if isinstance(item, _BUFFERS + GENERATORS):
        return pickle.dumps(item)
    is_private = item in current().outer and not isinstance(item, CONTAINERS)  # a library's object may keep caches
    return None if is_private else list(map(id, entries(item)))


@contextmanager
def unchanged(name: str, items: Sequence[Any]) -> Iterator[None]:
    """Refuse a change to any of `items` that is older than the present region, and undo it."""
    old = [item for item in items if not isinstance(item, (*IMMUTABLES, type, Traced, random.SystemRandom))]
    old = [item for item in old if not is_own(item)]
    before = [
        (item, _state_of(item), copy.copy(item) if isinstance(item, (np.ndarray, *CONTAINERS)) else None)
        for item in old
    ]
    yield
    changed: list[tuple[Any, Any]] = [(item, saved) for item, state, saved in before if _state_of(item) != state]
    for item, saved in changed:
        if isinstance(item, np.ndarray) and item.shape == saved.shape:
            item[...] = saved
        elif isinstance(item, CONTAINERS):
            refill(item, *contents_of(saved) or ((), ()))
    if any(isinstance(item, GENERATORS) for item, _ in changed):
        refuse_draw(name)
    if changed:
        raise refusal(f"`{name}` changes its argument in a way that pirx cannot follow")


def run_natively(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call `function` as it is, and note which objects in its result are new."""
    trace = current()
    if trace.region.depth:
        _record(trace.root, owner_of(function), args, kwargs)
    result = function(*args, **kwargs)
    if trace.region.depth:
        _record(trace.region, result)
    if type(result) is str and any(isinstance(item, np.ndarray | np.generic) for item in reachable(args, kwargs)):
        trace.outer.expose(environment().called(np.get_printoptions, (), "np.printoptions"))
    return result


def _record(region: Any, *items: Any) -> None:
    trace = current()
    for item in reachable(*items):
        if not isinstance(item, (*ATOMS, tuple, Traced, type, FunctionType)):
            trace.record_birth(item, region)
            if isinstance(item, np.ndarray):
                trace.record_birth(root_of(item), region)


def run_builtin(function: Any, *args: Any) -> Any:
    """One of Python's own operations, which a traced value or a class's Python code must not be left to answer."""
    current().outer.expose(args)
    return run_natively(function, args, {}) if are_plain(args) else fold(function, args, {})


def is_inert(item: Any) -> bool:
    """Whether Python's operations on `item` itself run no code of a library's, once `user_method` has found none."""
    is_python = built_in_base(item) is object and not is_library_class(type(item))
    is_known = (
        is_python or isinstance(item, (*COLLECTIONS, *VIEWS, BaseException, ModuleType)) or inspect.isroutine(item)
    )
    return not is_traced(item) and not is_growing(item) and (is_known or _is_plain(item))

"""Dicts, sets and deques. Each is Python's own until its keys or its length turn out to depend on the inputs.

The place that made it is then noted in the `Plan`, and on the next attempt it makes a stand-in from `prelude.tables`.
"""

from __future__ import annotations

import functools
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from pirx import tracing
from pirx.errors import ArgumentTypeError
from pirx.ir.types import F64, I64
from pirx.ops import basic
from pirx.ops.tensor import apply
from pirx.tracing import facts, prelude
from pirx.tracing.lifting import holds_traced, is_numeric, lift
from pirx.tracing.locations import is_user_file
from pirx.tracing.markers import Maybe, StandIn
from pirx.tracing.refusals import Restart, refusal
from pirx.tracing.slots import about_to_change
from pirx.tracing.state import current
from pirx.tracing.traced import number

UNORDERED_OR_QUEUED = (set, deque)
_MAPPINGS = (dict, defaultdict, Counter, OrderedDict)
_CLASSES = (*_MAPPINGS, *UNORDERED_OR_QUEUED)
_PRIME = 2**31 - 1


def _site(cls: type) -> Hashable:
    """The instruction of the user's code that is making a `cls`."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti, cls


def made(container: Any) -> Any:
    """What the user's code gets for a dict, a set or a deque that it has just made."""
    trace, site = current(), _site(type(container))
    trace.record_birth(container)
    if trace.plan and site in trace.plan.dynamic:
        return tracing.runtime.call(prelude.tables.stand_in_for, container)
    trace.sites[id(container)] = container, site
    return container


def make_dynamic(container: Any) -> None:
    """Start again with a stand-in, if the function made `container`."""
    trace = current()
    if trace.plan and id(container) in trace.sites:
        trace.plan.dynamic.add(trace.sites[id(container)][1])
        raise Restart


def require_static_key(container: Any, *keys: Any) -> None:
    """Call this before a write that may add or remove `keys`."""
    if isinstance(container, dict | set) and holds_traced(keys):
        make_dynamic(container)
        about_to_change(container)
        raise refusal(f"this {type(container).__name__} is given a key that depends on the inputs", "Copy it first.")


def hash_of(key: Any) -> Any:
    """A Python int from 0 up, which is the same for keys that are equal."""
    if isinstance(key, tuple):
        return functools.reduce(lambda total, part: (total * 1_000_003 + hash_of(part)) % _PRIME, key, 0)
    if isinstance(key, Maybe):
        return tracing.alternatives.on_each(hash_of, key)
    if not is_numeric(key):
        hash(key)  # a list is refused, as Python would
        return 0
    if lift(key).form == "array":
        raise ArgumentTypeError("unhashable type: 'numpy.ndarray'")
    x = basic.cast(lift(key).read(), F64)
    x = basic.select(abs(x) < 2.0**62, x, 0.0)
    whole = apply("floor", x)
    return number(basic.as_size((basic.cast(whole, I64) + basic.cast((x - whole) * 2**30, I64)) % _PRIME))


def listed(items: Any) -> Any:
    """A stand-in as a list, for what reads it by position."""
    return tracing.loops.collect(items) if isinstance(items, StandIn) else items


def array_like(items: Any) -> Any:
    """`listed`, for NumPy, which reads a sequence and takes anything else for one object."""
    if isinstance(items, StandIn) and items.stands_for is not deque:
        raise refusal(f"NumPy takes a {items.stands_for.__name__} for one object", "Make it a list first.")
    return listed(items)


def _without_effects(code: Callable[..., Any]) -> Callable[..., Any]:
    """The rest of a comprehension, refused if it writes to anything, as the order would then show."""

    @functools.wraps(code)
    def checked(*leaves: Any) -> Any:
        before, node = current().writes, code(*leaves)
        if current().writes != before:
            facts.refuse_order()
        return node._replace(rest=_without_effects(node.rest)) if hasattr(node, "rest") else node

    return checked


def in_any_order(items: Any) -> Any:
    """For a reader that gives the same result in every order."""
    if isinstance(items, prelude.tables.Set):
        return tracing.runtime.call(items.in_any_order)
    clause = getattr(items, "source", None) if isinstance(items, tracing.iteration.Comprehension) else None
    if isinstance(clause, tracing.iteration.Clause) and isinstance(clause.items, prelude.tables.Set):
        items.source = clause._replace(items=in_any_order(clause.items), rest=_without_effects(clause.rest))
    return items


def _construct(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    own, sources = (args[:1], args[1:]) if cls is defaultdict else ((), args[:1])
    limit = [*args[1:], kwargs.get("maxlen")][0] if cls is deque else None
    is_lazy = any(isinstance(source, Iterator) for source in sources)
    is_real_mapping = cls in _MAPPINGS and cls is not Counter and all(type(source) in _MAPPINGS for source in sources)
    if is_real_mapping or not (is_lazy or holds_traced(sources, limit)):
        return made(tracing.calls.run_natively(cls, args, kwargs))
    if cls is deque and holds_traced(limit):
        container = tracing.runtime.call(prelude.queues.Deque, limit)
    else:
        container = made(deque(maxlen=limit) if cls is deque else cls(*own))
    for source in (*sources, *[kwargs] * (cls in _MAPPINGS and bool(kwargs))):
        tracing.runtime.call(
            prelude.tables.FILLERS.get(cls, prelude.tables.set_all),
            container,
            in_any_order(source) if cls is set else source,
        )
    return container


def _from_keys(keys: Any, value: Any = None) -> Any:
    return tracing.runtime.call(prelude.tables.from_keys, made({}), keys, value)


OVERRIDES: dict[Any, Callable[..., Any]] = {
    **{cls: functools.partial(_construct, cls) for cls in _CLASSES},
    dict.fromkeys: _from_keys,
}


def position_of(table: Any, key: Any) -> Any:
    """Where a traced `key` is among those of a real dict or set, or -1."""
    keys = list(table)
    if keys and is_numeric(key) and all(type(own) is int and abs(own) < 2**53 for own in keys):
        hash_of(key)
        matches = basic.pad(np.array(keys) == basic.strong(lift(key).read()), {0: (0, 1)}, True)
        found = apply("argmax", matches, axis=0)
        return number(basic.as_size(basic.select(found < len(keys), found, -1)))
    return tracing.runtime.call(prelude.tables.position_among, keys, key)


def call_method(container: Any, name: str, args: Any, kwargs: Any) -> Any:
    """A method of a real dict, set or deque whose arguments need the tracer. NotImplemented for any other."""
    call, cls = tracing.runtime.call, type(container)
    if isinstance(container, dict) and name == "get" and holds_traced(args[:1]):
        return call(prelude.tables.looked_up, container, *args, *[None] * (len(args) == 1))
    is_lazy = any(isinstance(item, Iterator) for item in args)
    if name == "extendleft" and cls is deque and is_lazy and not kwargs:
        return call(prelude.queues.prepend_all, container, *args)
    if name in ("update", "extend") and cls in _CLASSES and len(args) == 1 and not kwargs:
        if type(args[0]) not in _MAPPINGS and (is_lazy or holds_traced(args) or hasattr(args[0], "keys")):
            return call(prelude.tables.FILLERS.get(cls, prelude.tables.set_all), container, *args)
    elif isinstance(container, set) or name in ("pop", "setdefault", "move_to_end"):
        if holds_traced(args[:1]):
            make_dynamic(container)
    elif (isinstance(container, deque) and name not in ("append", "appendleft") and holds_traced(args)) or (
        name == "most_common" and holds_traced(container, args)
    ):
        make_dynamic(container)
    return NotImplemented

"""The constructors and methods of lists, tuples, dicts, sets, deques and their kin in `collections`."""

from __future__ import annotations

import functools
import operator
from collections import Counter, OrderedDict, UserList, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from types import MappingProxyType
from typing import Any

from pirx.tracing.core.containers import MISSING, is_built_in
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, Family, model
from pirx.tracing.core.trace import call, current, make_dynamic, new
from pirx.tracing.environment import writes
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import is_literal
from pirx.tracing.flow.calls import keywords
from pirx.tracing.flow.exceptions import natively
from pirx.tracing.flow.folding import are_plain, fold, is_inert, require_plain_key, run_natively
from pirx.tracing.flow.indexing import is_precise, store_item, stored_item
from pirx.tracing.flow.iteration import iterate
from pirx.tracing.flow.methods import user_method
from pirx.tracing.values import lists, prelude, tables, writeback
from pirx.tracing.values.items import memory_of
from pirx.tracing.values.lifting import holds_traced, load, present
from pirx.tracing.values.list_state import Apart, ListState, state_of

#: The methods that compare or add the items, those that go on reading the container, and all that leave it unchanged.
_COMPARING = ("index", "count", "remove", "most_common", "total", "elements", "__contains__", "__eq__", "__repr__")
_VIEWING = ("keys", "values", "items", "__iter__", "__reversed__")
_OF_FROZENSET = (name for name in dir(frozenset) if not name.startswith(("__init", "__set", "__del")))
_READING = {"get", *_COMPARING, *_VIEWING, *_OF_FROZENSET} - {"remove"}
_ADDING = {"append": (list, deque), "extend": (list, deque), "add": (set,)}
_MAPPINGS = (dict, defaultdict, Counter, OrderedDict)


_CLASSES = (*_MAPPINGS, set, deque)


def _construct(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    own, sources = (args[:1], args[1:]) if cls is defaultdict else ((), args[:1])
    limit = [*args[1:], kwargs.get("maxlen")][0] if cls is deque else None
    is_lazy = any(
        isinstance(source, Iterator) or not (is_inert(source) and is_built_in(type(source))) for source in sources
    )
    is_real_mapping = cls in _MAPPINGS and cls is not Counter and all(type(source) in _MAPPINGS for source in sources)
    if not is_real_mapping and cls is not deque:
        is_lazy = is_lazy or not are_plain(sources)
    if is_real_mapping or not (is_lazy or holds_traced(sources, limit)):
        return tables.made(run_natively(cls, args, kwargs))
    if cls is deque and holds_traced(limit):
        container = call(prelude.queues.Deque, limit)
    else:
        container = tables.made(deque(maxlen=limit) if cls is deque else cls(*own))
    for source in (*sources, *[kwargs] * (cls in _MAPPINGS and bool(kwargs))):
        call(
            prelude.tables.FILLERS.get(cls, prelude.tables.set_all),
            container,
            tables.in_any_order(source) if cls is set else source,
        )
    return container


def _from_keys(keys: Any, value: Any = None) -> Any:
    return call(prelude.tables.from_keys, tables.made({}), keys, value)


def _on_traced_keys(container: Any, name: str, args: Any, kwargs: Any) -> Any:
    """A method of a real dict, set or deque whose arguments need the tracer. NotImplemented for any other."""
    cls = type(container)
    if isinstance(container, dict) and name == "get" and holds_traced(args[:1]):
        return call(prelude.tables.looked_up, container, *args, *[None] * (len(args) == 1))
    is_lazy = any(isinstance(item, Iterator) for item in args)
    if name == "extendleft" and cls is deque and is_lazy and not kwargs:
        return call(prelude.queues.prepend_all, container, *args)
    if name in ("update", "extend") and cls in _CLASSES and len(args) == 1 and not kwargs:
        if type(args[0]) not in _MAPPINGS and (is_lazy or not are_plain(args) or hasattr(args[0], "keys")):
            return call(prelude.tables.FILLERS.get(cls, prelude.tables.set_all), container, *args)
    elif isinstance(container, set) or name in ("pop", "setdefault", "move_to_end"):
        if holds_traced(args[:1]):
            make_dynamic(container)
    elif (isinstance(container, deque) and name not in ("append", "appendleft") and holds_traced(args)) or (
        name == "most_common" and holds_traced(container, args)
    ):
        make_dynamic(container)
    return NotImplemented


def _on_growing(items: list[Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state = state_of(items)
    if name == "append":
        return lists.change(items, state.holding(*args))
    if name == "clear":
        return lists.change(items, ListState.empty(state.item_type))
    if name == "copy":
        return new([state.copied()])
    if name == "sort":
        return lists.refill(items, call(sorted, items, **kwargs))
    if name == "pop" and (not args or (isinstance(args[0], int) and args[0] == -1)):
        last = state.item(-1)
        rest = state.copied(without=memory_of(last) if state.apart is Apart.ALL else ())
        lists.change(items, rest.truncated(state.length - 1))
        return last
    if name not in prelude.lists.METHODS:
        raise refusal(f"`list.{name}` is not supported on a list whose length depends on the inputs", "Use an array.")
    return call(prelude.lists.METHODS[name], items, *args)


_SAMPLES = {
    dict: "f(zip(ids, x))[ids[0]]",
    defaultdict: "f(float)[k]",
    set: "len(f(ids))",
    deque: "list(f(x, maxlen=k))",
}
for _cls in _CLASSES:
    model(_cls, _SAMPLES.get(_cls, "list(f(dict.fromkeys(ids, 1)).items())"))(functools.partial(_construct, _cls))
model(dict.fromkeys, "list(f(ids, a).items())")(_from_keys)


def _on_outer_dict(table: Any, name: str, args: Sequence[Any]) -> Any:
    """These reads are guarded item by item, so that the floats among them are inputs."""
    outer = environment()
    if name == "get" and 1 <= len(args) <= 2 and is_precise(table, args[0]):
        return item if (item := outer.item(table, args[0])) is not MISSING else [*args, None][1]
    if (
        name in ("keys", "values", "items")
        and type(table) is dict
        and outer.is_live(table)
        and is_literal(tuple(table))
    ):
        copy = writes.mirror_of(table, has_values=name != "keys")
        return new(getattr(copy, name)())
    return DECLINED


def _call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    container, name = present(method.__self__), method.__name__
    if name in ("__setattr__", "__delattr__", "__getattribute__", "__class_getitem__"):
        return DECLINED
    if name == "__getitem__":
        return stored_item(container, *args)
    if name in ("__setitem__", "__delitem__"):
        is_own = not user_method(container, name)
        return call(getattr(operator, name), container, *args) if is_own else store_item(container, *args)
    if container in current().outer and type(container) in _ADDING.get(name, ()) and len(args) == 1:
        require_plain_key(args * (name == "add"))
        return call(getattr(writes.appended_to(container), "extend" if name == "extend" else "append"), *args)
    if is_growing(container):
        return _on_growing(container, name, args, kwargs)
    if not kwargs and isinstance(container, dict) and (result := _on_outer_dict(container, name, args)) is not DECLINED:
        return result
    current().outer.expose(container, depth=1 if name in ("append", "copy") else 2)
    current().outer.expose((args, kwargs), depth=0 if name in ("append", "appendleft") else 4)
    if isinstance(container, dict | set) and name != "update":
        require_plain_key(args[:1])
    if isinstance(container, list | tuple) and name in prelude.lists.METHODS:
        is_search = name in ("index", "count", "remove") and not are_plain(container, args)
        if name == "extend" or is_search or (name in ("pop", "insert") and holds_traced(args[:1])):
            return call(prelude.lists.METHODS[name], container, *args)
    if name == "sort":
        return lists.refill(container, call(sorted, container, **kwargs))
    if (
        not isinstance(container, list | tuple)
        and (result := _on_traced_keys(container, name, args, kwargs)) is not NotImplemented
    ):
        return result
    if name in ("update", "extend", "extendleft", "__init__"):
        args = tuple(item if isinstance(item, dict) or not _is_iterable(item) else _listed(item) for item in args)
    if name in _COMPARING and not are_plain(container, args):
        return fold(method, args, kwargs)  # Python would compare or add the items itself
    if name in _VIEWING:
        environment().viewed.add(id(container))
    with nullcontext() if name in _READING else writeback.changing(container):
        result = natively(method, *args, **kwargs)
    is_new = name == "copy" or (isinstance(container, set) and isinstance(result, set))
    if is_new and not isinstance(result, list):
        return tables.made(result)
    return new(result) if is_new or isinstance(result, Iterator) else load(result)


def _is_iterable(item: Any) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, type)


def _listed(source: Any) -> Any:
    return keywords(source) if hasattr(type(source), "keys") else list(iterate(source))


model(Family("method", list), "(items := [a, b], items.append(a), items.index(b), items)", reads_contents=False)(
    _call_method
)
model(Family("method", tuple), "(a, b, a).count(a)", reads_contents=False)(_call_method)
model(Family("method", dict), "{1: a, 2: b}.get(k, b)", reads_contents=False)(_call_method)
model(Family("method", set), "(items := {1}, items.add(k), len(items))[2]", reads_contents=False)(_call_method)
model(Family("method", deque), "(items := collections.deque(x), items.popleft())[1]", reads_contents=False)(
    _call_method
)


@model(Family("method", range), "(range(5).count(k), range(-9, 9).index(k))")
def _search_range(method: Any, /, *args: Any) -> Any:
    is_search = method.__name__ in ("index", "count") and holds_traced(args)
    return call(prelude.lists.METHODS[method.__name__], method.__self__, *args) if is_search else DECLINED


@model(Family("method", frozenset), "frozenset({1, 2}).issuperset([k])")
def _compare_frozenset(method: Any, /, *args: Any) -> Any:
    is_test = method.__name__ in ("issubset", "issuperset", "isdisjoint") and not are_plain(args)
    return call(call(getattr, call(set, method.__self__), method.__name__), *args) if is_test else DECLINED


@model(MappingProxyType, "f({1: x})[1]", reads_contents=False)
def _proxy(mapping: Any) -> Any:
    return new(MappingProxyType(mapping)) if isinstance(mapping, dict) else DECLINED


@model(Sequence.__iter__, "collections.UserList(x).__iter__()", reads_contents=False)
def _iterate_sequence(items: Any, /) -> Any:
    """The real one yields inside a `try`, which would seem to catch the faults of the loop that reads it."""
    is_list = user_method(items, "__getitem__") is UserList.__getitem__
    return call(iter, call(getattr, items, "data")) if is_list else call(prelude.sequences.by_index, items)

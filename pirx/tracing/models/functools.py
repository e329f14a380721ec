"""`functools`, `copy`, `dataclasses` and the other tools that wrap or remake what they are given."""

from __future__ import annotations

import abc
import collections
import copy
import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pirx.tracing.convert.source import inner_code
from pirx.tracing.core.containers import IMMUTABLES, contents_of, reachable, remade
from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.markers import Marker, Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, Family, model, pure
from pirx.tracing.core.trace import bind, call, current, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import is_literal
from pirx.tracing.flow.attributes import get_attribute
from pirx.tracing.flow.calls import keywords
from pirx.tracing.flow.classes import defined_class
from pirx.tracing.flow.folding import GENERATORS, are_plain, concrete, fold, is_inert, run_natively
from pirx.tracing.flow.iteration import iterate
from pirx.tracing.flow.methods import user_method
from pirx.tracing.models.builtins import holds_only
from pirx.tracing.values import prelude, tables
from pirx.tracing.values.items import Leaf
from pirx.tracing.values.lifting import is_traced, present, python_types, to_traced
from pirx.tracing.values.list_state import ListState, state_of
from pirx.tracing.values.storage import INTACT, Storage
from pirx.tracing.values.traced import Traced

pure("copyreg")
holds_only(functools.partial, "f(np.add, a)(x)")
holds_only(functools.cached_property, "f(len).func(x)")
holds_only(abc.abstractmethod, "f(lambda v: v)(x)")
holds_only(dataclasses.field, "f(default=a).default")
holds_only(dataclasses.fields, "len(f(Pair(x, a)))")
holds_only(dataclasses.is_dataclass, "f(Pair(x, a))")
model(typing.cast, "f(float, a)", reads_contents=False)(lambda typ, val: val)
model(functools.reduce, "f(operator.add, x)", "f(max, x, a)", reads_contents=False)(prelude.sequences.reduce)


@model(Family("call", functools.partial), "functools.partial(np.clip, x, min=a)(max=b)", reads_contents=False)
def _call_partial(partial: Any, /, *args: Any, **kwargs: Any) -> Any:
    outer = environment()
    if not outer.is_live(partial):
        return call(partial.func, *partial.args, *args, **partial.keywords | kwargs)
    path = outer.path(partial)
    function, first = outer.attribute(partial, "func", path), outer.attribute(partial, "args", path or "args")
    return call(function, *iterate(first), *args, **keywords(outer.attribute(partial, "keywords", "")) | kwargs)


@model(functools.update_wrapper, "f(lambda v: v, np.sum)(x)", reads_contents=False)
def _update_wrapper(wrapper: Any, wrapped: Any, *rest: Any, **options: Any) -> Any:
    if wrapper in current().outer or not callable(wrapper):
        return fold(functools.update_wrapper, (wrapper, wrapped, *rest), options)
    return functools.update_wrapper(wrapper, wrapped, *rest, **options)


@model(functools.cache, "f(lambda v: v * a)(2)", reads_contents=False)
def _cache(user_function: Any, /) -> Any:
    return call(functools.lru_cache(None), user_function)


@model(inner_code(functools.lru_cache, "decorating_function"), "functools.lru_cache(2)(abs)(k)", reads_contents=False)
def _decorate_with_cache(decorator: Any, function: Any, /) -> Any:
    """What the cache runs stays traced."""
    return new(decorator(functools.wraps(function)(bind(function))))


@model(functools.lru_cache, "f(abs)(k)", reads_contents=False)
def _lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    return call(functools.lru_cache(128, typed), maxsize) if callable(maxsize) else functools.lru_cache(maxsize, typed)


def _reads_only_code(function: Any) -> bool:
    """Whether it names nothing outside itself but modules, classes and functions of which the same holds."""
    pending, seen = [function], set()
    while pending:
        item = inspect.unwrap(pending.pop())
        if not (callable(item) or isinstance(item, ModuleType)):
            return False
        if isinstance(item, FunctionType) and is_user_file(item.__code__.co_filename) and item not in seen:
            seen.add(item)
            named = inspect.getclosurevars(item)
            pending += [*named.globals.values(), *named.nonlocals.values()]
    return True


@model(Family("call", type(functools.cache(len))), "functools.cache(abs)(-2) + functools.cache(abs)(k)")
def _call_cached(cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    outer = environment()
    if not are_plain(args, kwargs) or (cached in outer and (kwargs or not is_literal(args))):
        return call(get_attribute(cached, "__wrapped__"), *args, **kwargs)
    if cached in outer:
        if outer.has_changes():
            raise refusal(f"the cached `{cached.__name__}` may read what the function has changed", "Call it first.")
        if current().region.depth and outer.is_guarded and not _reads_only_code(cached):
            raise refusal(
                f"the cached `{cached.__name__}` reads outer values, and would be called where Python may not call it",
                "Call it outside the branch or loop.",
            )
        return outer.called(cached, args, cached.__name__)
    if not current().is_fresh(cached):
        raise refusal(f"the cache of `{cached.__name__}` is filled under a traced condition or loop", "Use a dict.")
    return cached(*args, **kwargs)


@model(inner_code(functools.singledispatch, "dispatch"), "describe(x) + describe(a)", reads_contents=False)
def _dispatch(dispatch: Any, cls: type) -> Any:
    return environment().called(dispatch, (cls,), "what is registered for a type")


@model(dataclasses.dataclass, "f(eq=False) is None", reads_contents=False)
def _dataclass(cls: Any = None, /, **options: Any) -> Any:
    if cls is None:
        return functools.partial(_dataclass, **options)
    return defined_class(dataclasses.dataclass(cls, **options)) if id(cls) in current().defined else DECLINED


model(collections.namedtuple, "f('Span', 'low high')(a, b).high")(
    lambda *args, **kwargs: defined_class(collections.namedtuple(*args, **kwargs))
)


def _require_plain_copying(item: Any, hook: str) -> None:
    if isinstance(item, GENERATORS):
        concrete(item, "copy")
    for name in (hook, "__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"):
        if not isinstance(item, (Traced, Marker, *IMMUTABLES)) and user_method(item, name):
            raise refusal(f"this copy would run `{type(item).__name__}.{name}`", "Build the copy in the code.")
    if not (is_inert(item) or is_traced(item) or isinstance(item, SimpleNamespace) or is_growing(item)) or isinstance(
        item, Iterator
    ):
        raise refusal(f"a {python_types(item)[0].__name__} cannot be copied here")


@model(copy.deepcopy, "f({1: [x, a]})", reads_contents=False)
def _deep_copy(item: Any) -> Any:
    """Real arrays that the trace has taken over are out of date, so their stand-ins are copied."""
    if method := user_method(item, "__deepcopy__"):
        return call(method, item, new({}))
    current().outer.expose(item, attributes=True)
    inside = list(reachable(item))
    for part in inside:
        _require_plain_copying(part, "__deepcopy__")
    memo: dict[int, Any] = {
        id(part): copy.copy(to_traced(part)) for part in inside if isinstance(part, np.ndarray) and is_traced(part)
    }
    memo |= {id(part): part for part in inside if isinstance(part, Maybe)}
    for state in (part for part in inside if isinstance(part, ListState)):
        state.node.read()
        memo[id(state)] = dataclasses.replace(state, node=Storage(INTACT))
    return run_natively(lambda original: copy.deepcopy(original, memo), (item,), {})


@model(copy.copy, "f(x)", "f([x, a])", reads_contents=False)
def _copy(x: Any) -> Any:
    if is_growing(item := present(x)) or isinstance(item, StandIn):
        return call(get_attribute(item, "copy"))
    if method := user_method(item, "__copy__"):
        return call(method, item)
    _require_plain_copying(item, "__copy__")
    current().outer.expose(item, depth=1, attributes=True)
    return copy.copy(to_traced(item)) if is_traced(item) else run_natively(copy.copy, (item,), {})


def _fields_as(make: Callable[[Any], Any], item: Any) -> Any:
    """`dataclasses.asdict` or `astuple`, given what to `make` of a record's pairs."""
    if dataclasses.is_dataclass(item):
        return make(
            (field.name, _fields_as(make, get_attribute(item, field.name))) for field in dataclasses.fields(item)
        )
    current().outer.expose(item, depth=1)
    contents = contents_of(item) if isinstance(item, tuple | list | dict) and not is_growing(item) else None
    if contents is None:
        if is_growing(item) and not isinstance(state_of(item).item_type, Leaf):
            raise refusal("a record that holds a traced list of containers cannot be taken apart", "Read its fields.")
        return _deep_copy(item)
    return new(remade(item, contents[0], [_fields_as(make, inner) for inner in contents[1]]))


@model(dataclasses.replace, "f(Pair(x, a), second=b)", reads_contents=False)
def _replace(obj: Any, /, **changes: Any) -> Any:
    kept = (field.name for field in dataclasses.fields(obj) if field.init and field.name not in changes)
    return call(type(obj), **{name: get_attribute(obj, name) for name in kept}, **changes)


model(dataclasses.asdict, "f(Pair(x, [a]))")(functools.partial(_fields_as, lambda pairs: tables.made(dict(pairs))))
model(dataclasses.astuple, "f(Pair(x, a))")(functools.partial(_fields_as, lambda pairs: tuple(v for _, v in pairs)))

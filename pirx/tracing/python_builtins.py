"""Python's built-in functions on traced values."""

from __future__ import annotations

import bisect
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pirx.errors import PirxWarning
from pirx.ops import basic
from pirx.tracing import access, control, iteration, lists, messages, numbers, operators, prelude
from pirx.tracing.alternatives import may_be_sentinel, on_each
from pirx.tracing.calls import bind, call, run_natively, user_method
from pirx.tracing.containers import reachable
from pirx.tracing.lifting import NUMBERS, holds_traced, is_numeric, is_traced, lift, present
from pirx.tracing.locations import here
from pirx.tracing.markers import Maybe
from pirx.tracing.refusals import refusal
from pirx.tracing.state import current
from pirx.tracing.traced import Traced, number


def length(items: Any) -> Any:
    items = present(items)
    if isinstance(items, Traced) and items.ndim:
        return items.shape[0]
    if lists.is_growing(items) or isinstance(items, iteration.TracedRange):
        return number((items if isinstance(items, iteration.TracedRange) else lists.state_of(items)).length)
    method = user_method(items, "__len__")
    return call(method, items) if method else len(items)


def _ask_type(question: Callable[[type], Any], item: Any) -> Any:
    """The answer, which must be the same for every class that `item` may have."""
    if isinstance(item, Maybe):
        return on_each(functools.partial(_ask_type, question), item)
    own = range if isinstance(item, iteration.TracedRange) else type(present(item))
    first, *others = map(question, item.python_types if isinstance(item, Traced) else [own])
    if any(other != first for other in others):
        raise refusal("the type of this value differs from path to path", "Give it one type on every path.")
    return first


def _is_instance(item: Any, classes: Any) -> Any:
    return _ask_type(lambda cls: issubclass(cls, classes), item) if is_traced(item) else isinstance(item, classes)


def _has_attribute(item: Any, name: str) -> Any:
    if isinstance(item, Maybe):
        return on_each(_has_attribute, item, name)
    return _ask_type(lambda cls: hasattr(cls, name), item) if isinstance(item, Traced) else hasattr(item, name)


def _get_attribute(item: Any, name: str, *default: Any) -> Any:
    is_there = _has_attribute(item, name) if default else True
    return control.choose(is_there, lambda: access.get_attribute(item, name), lambda: default[0])


def _pick(kind: str, best: Any, item: Any) -> Any:
    """`max(best, item)` or `min(best, item)`."""
    if all(is_numeric(side) and not lift(side).storage for side in (best, item)) and holds_traced(best, item):
        a, b = lift(best), lift(item)
        strong = {side.dtype for side in (a, b) if not side.is_weak}
        kinds = {kind for side in (a, b) for kind in (side.dtype.kind, side.narrowest.kind)}
        # Two ints have no NaN to tell them apart, and `maximum` keeps sizes symbolic.
        if kinds == {"i"} and strong <= {np.dtype(np.int64)}:
            picked = basic.elementwise("maximum" if kind == "Gt" else "minimum", a.held(), b.held())
            return number(picked if strong else basic.as_size(picked))
    return control.choose(control.truth(operators.binary(kind, item, best)), lambda: item, lambda: best)


def _extreme(kind: str, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 and not kwargs:
        return functools.reduce(functools.partial(_pick, kind), args)
    return call(
        prelude.extreme, functools.partial(operators.binary, kind), args if len(args) > 1 else args[0], **kwargs
    )


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = iteration.collect(items)
    if not holds_traced(items):
        ranks = items if key is None else [call(key, item) for item in items]
        if not holds_traced(ranks):
            return access.new([items[at] for at in sorted(range(len(items)), key=ranks.__getitem__, reverse=reverse)])
    return call(prelude.ordered, items, key=key, reverse=reverse)


def _next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, iteration.Comprehension) and iterator.pulled is None and not iterator.is_named:
        return call(prelude.first, iterator, *default)
    return access.load(next(iteration.iterate(iterator), *default))


def _say(native: Callable[..., Any], *items: Any, **options: Any) -> None:
    """`print` or `warnings.warn`."""
    trace = current()
    if not holds_traced(items) and not trace.region.depth:
        native(*items, **options)
    elif not (trace.plan and trace.plan.has_warned):
        if trace.plan:
            trace.plan.has_warned = True
        message = f"`{native.__name__}` is not part of the program, and traced values are not known yet"
        warnings.warn_explicit(f"{message}; `pirx.debug` records a run", PirxWarning, here().path, here().line)


def _deep_copy(item: Any) -> Any:
    """Real arrays that the trace has taken over are out of date, so their stand-ins are copied."""
    inside = list(reachable(item))
    memo: dict[int, Any] = {
        id(part): copy.copy(lift(part)) for part in inside if isinstance(part, np.ndarray) and is_traced(part)
    }
    memo |= {id(part): part for part in inside if isinstance(part, lists.ListState | Maybe)}
    return run_natively(lambda original: copy.deepcopy(original, memo), (item,), {})


def _replace(record: Any, /, **changes: Any) -> Any:
    kept = {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
    return call(type(record), **kept | changes)


def _power(base: Any, exponent: Any, modulus: Any = None) -> Any:
    if modulus is not None:
        is_real = not holds_traced(base, exponent, modulus)
        return call(prelude.modular_power, base, exponent, modulus) if not is_real else pow(base, exponent, modulus)
    return operators.binary("Pow", base, exponent)


def _if_traced(native: Callable[..., Any], traced: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if native in (float, math.isinf, math.isfinite) and may_be_sentinel(*args):
            return on_each(function, *args)
        if holds_traced(args, kwargs) or any(isinstance(item, Iterator) for item in args):
            return traced(*args, **kwargs)
        return run_natively(native, args, kwargs)

    return function


def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise refusal("`range` takes one to three arguments")
    return iteration.TracedRange(*bounds)


_UNARY = ("USub", "UAdd", "Invert", "Abs")
_IN_PRELUDE: dict[Any, Callable[..., Any]] = {
    **{sum: prelude.total, any: prelude.any_item, all: prelude.all_items, math.prod: prelude.product},
    **{math.gcd: prelude.gcd, math.lcm: prelude.lcm, math.factorial: prelude.factorial, math.isqrt: prelude.isqrt},
    math.isclose: prelude.isclose,
    itertools.product: prelude.combinations_of,
    itertools.pairwise: prelude.neighbours,
    np.fromfunction: prelude.from_function,
    math.comb: prelude.binomial,
    math.dist: prelude.distance,
    itertools.accumulate: prelude.running,
    itertools.combinations: prelude.subsets,
    bisect.bisect_left: prelude.bisect_left,
    bisect.bisect_right: prelude.bisect_right,
    bisect.insort: prelude.insort,
    np.ndindex: prelude.indices_of,
    np.ndenumerate: prelude.numbered_elements,
    math.fsum: lambda items: call(prelude.total, call(map, float, items), 0.0),
}
_ON_TRACED: dict[Any, Callable[..., Any]] = {
    **numbers.OVERRIDES,
    **{native: bind(function) for native, function in _IN_PRELUDE.items()},
    range: _range,
    np.iterable: lambda item: not is_numeric(item) or lift(item).ndim > 0,
    divmod: lambda a, b: (operators.binary("FloorDiv", a, b), operators.binary("Mod", a, b)),
    str: lambda item: messages.format_field(item, "s", ""),
    repr: lambda item: messages.format_field(item, "r", ""),
    format: lambda item, spec="": messages.format_field(item, "", spec),
    operator.index: numbers.to_index,
    copy.copy: lambda item: copy.copy(lift(item)) if is_traced(item) else run_natively(copy.copy, (item,), {}),
    np.isscalar: functools.partial(_ask_type, lambda cls: issubclass(cls, (*NUMBERS, str))),
    np.finfo: lambda item: np.finfo(lift(item).dtype),
    np.iinfo: lambda item: np.iinfo(lift(item).dtype),
    np.fromiter: lambda items, dtype: call(np.array, iteration.collect(items), dtype=dtype),
}

OVERRIDES: dict[Any, Callable[..., Any]] = {
    **{native: _if_traced(native, traced) for native, traced in _ON_TRACED.items()},
    **{
        getattr(operator, f"__{name}__"): functools.partial(operators.binary, kind)
        for kind, name in operators.SPECIAL_NAMES.items()
    },
    **{getattr(operator, operators.SPECIAL_NAMES[kind]): functools.partial(operators.unary, kind) for kind in _UNARY},
    abs: functools.partial(operators.unary, "Abs"),
    len: length,
    bool: lambda item=False: control.truth(item),
    isinstance: _is_instance,
    type: lambda item, *rest: type(item, *rest) if rest else _ask_type(lambda cls: cls, item),
    hasattr: _has_attribute,
    getattr: _get_attribute,
    setattr: lambda owner, name, value: access.set_attribute(value, owner, name),
    vars: lambda item: access.get_attribute(item, "__dict__"),
    delattr: access.delete_attribute,
    operator.getitem: access.get_item,
    operator.setitem: lambda container, key, value: access.set_item(value, container, key),
    list: lambda items=(): iteration.collect(items),
    tuple: lambda items=(): tuple(iteration.iterate(items)),
    iter: iteration.iterate,
    next: _next,
    enumerate: iteration.traced_enumerate,
    zip: iteration.traced_zip,
    reversed: iteration.traced_reversed,
    map: iteration.traced_map,
    filter: bind(prelude.filtered),
    functools.reduce: bind(prelude.reduce),
    sorted: _sorted,
    max: functools.partial(_extreme, "Gt"),
    min: functools.partial(_extreme, "Lt"),
    pow: _power,
    heapq.heappush: bind(prelude.heap_push),
    heapq.heappop: bind(prelude.heap_pop),
    dataclasses.replace: _replace,
    print: functools.partial(_say, print),
    warnings.warn: functools.partial(_say, warnings.warn),
    copy.deepcopy: _deep_copy,
}

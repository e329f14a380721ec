"""Python's built-in functions on traced values."""

from __future__ import annotations

import bisect
import copy
import dataclasses
import functools
import heapq
import itertools
import logging
import math
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pirx.errors import PirxWarning
from pirx.ops import basic
from pirx.tracing import access, control, iteration, lists, loops, messages, numbers, operators, prelude, purity, tables
from pirx.tracing.alternatives import is_among_labels, may_be_sentinel, on_each, on_each_label
from pirx.tracing.calls import DECLINED, bind, call, run_natively, user_method
from pirx.tracing.containers import contents_of, reachable, remade
from pirx.tracing.flat import FlatIterator
from pirx.tracing.items import Leaf
from pirx.tracing.lifting import NUMBERS, holds_traced, is_numeric, is_traced, lift, present
from pirx.tracing.locations import here
from pirx.tracing.markers import Marker, Maybe, StandIn
from pirx.tracing.mixing import python_types
from pirx.tracing.refusals import refusal
from pirx.tracing.state import current
from pirx.tracing.storage import INTACT, Storage
from pirx.tracing.traced import Traced, number


def length(items: Any) -> Any:
    if is_among_labels(items):
        return on_each_label(length, items)
    items = present(items)
    if isinstance(items, FlatIterator):
        return number(items.steps.length())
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
    first, *others = map(question, python_types(item))
    if any(other != first for other in others):
        raise refusal("the type of this value differs from path to path", "Give it one type on every path.")
    return first


def _is_instance(item: Any, classes: Any) -> Any:
    if isinstance(item, StandIn) and isinstance(item, classes):
        return True
    return _ask_type(lambda cls: issubclass(cls, classes), item) if is_traced(item) else isinstance(item, classes)


def _has_attribute(item: Any, name: str) -> Any:
    if isinstance(item, Maybe):
        return on_each(_has_attribute, item, name)
    return _ask_type(lambda cls: hasattr(cls, name), item) if isinstance(item, Traced | Marker) else hasattr(item, name)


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
    items = args if len(args) > 1 else args[0] if kwargs.get("key") else tables.in_any_order(args[0])
    return call(prelude.sequences.extreme, functools.partial(operators.binary, kind), items, **kwargs)


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = loops.collect(items if key else tables.in_any_order(items))
    ranks = items if key is None else call(list, call(map, key, items))
    if holds_traced(ranks, reverse, into_objects=True):
        return call(prelude.sequences.ordered, items, ranks, reverse)
    return access.new([items[at] for at in sorted(range(len(items)), key=ranks.__getitem__, reverse=reverse)])


def say(native: Callable[..., Any], *items: Any, **options: Any) -> None:
    """`print`, `warnings.warn`, or a call of a logger."""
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
    memo |= {id(part): part for part in inside if isinstance(part, Maybe)}
    for state in (part for part in inside if isinstance(part, lists.ListState)):
        state.node.read()
        memo[id(state)] = dataclasses.replace(state, node=Storage(INTACT))
    return run_natively(lambda original: copy.deepcopy(original, memo), (item,), {})


def _copy(item: Any) -> Any:
    if lists.is_growing(item) or isinstance(item, StandIn):
        return call(access.get_attribute(item, "copy"))
    return copy.copy(lift(item)) if is_traced(item) else run_natively(copy.copy, (item,), {})


def _identity(item: Any) -> int:
    storage = lift(item).storage if is_traced(item) and is_numeric(item) else None
    storage = storage or current().nodes.get(id(item), (None, None))[1]
    if storage.links() if storage else isinstance(item, Traced | Maybe):
        raise refusal("which object this is depends on the inputs", "Compare values with `==`.")
    return id(item)


def _fields_as(make: Callable[[Any], Any], item: Any) -> Any:
    """`dataclasses.asdict` or `astuple`, given what to `make` of a record's pairs."""
    if dataclasses.is_dataclass(item):
        return make((field.name, _fields_as(make, getattr(item, field.name))) for field in dataclasses.fields(item))
    contents = contents_of(item) if isinstance(item, tuple | list | dict) and not lists.is_growing(item) else None
    if contents is None:
        if lists.is_growing(item) and not isinstance(lists.state_of(item).item_type, Leaf):
            raise refusal("a record that holds a traced list of containers cannot be taken apart", "Read its fields.")
        return _deep_copy(item)
    return access.new(remade(item, contents[0], [_fields_as(make, inner) for inner in contents[1]]))


def _split(is_even: bool, ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    is_counted = not lists.is_growing(cuts) and not (isinstance(cuts, Traced) and cuts.ndim)
    is_fixed = not isinstance(cuts, Traced) if is_counted else isinstance(length(cuts), int)
    return DECLINED if is_fixed else call(prelude.arrays.pieces, ary, lists.as_indices(cuts), axis, is_even)


def _replace(record: Any, /, **changes: Any) -> Any:
    kept = {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
    return call(type(record), **kept | changes)


def _power(base: Any, exponent: Any, modulus: Any = None) -> Any:
    if modulus is not None:
        is_real = not holds_traced(base, exponent, modulus)
        return (
            call(prelude.numbers.modular_power, base, exponent, modulus)
            if not is_real
            else pow(base, exponent, modulus)
        )
    return operators.binary("Pow", base, exponent)


def _if_traced(native: Callable[..., Any], traced: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if native in (float, math.isinf, math.isfinite) and may_be_sentinel(*args):
            return on_each(function, *args)
        if args and is_among_labels(args[0]) and native in (int, float, operator.index):
            return on_each_label(lambda label: function(label, *args[1:]), args[0])
        if args and (method := user_method(args[0], f"__{native.__name__}__")):
            return call(method, *args, **kwargs)
        is_lazy = any(isinstance(item, Iterator) or user_method(item, "__iter__") for item in args)
        if is_lazy or holds_traced(args, kwargs, into_objects=native in _IN_PRELUDE):
            return traced(*args, **kwargs)
        return run_natively(native, args, kwargs)

    return function


def _if_pushing(traced: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: traced(*args, **kwargs) if current().should_push() else DECLINED


def _in_any_order(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda items, *args, **kwargs: call(function, tables.in_any_order(items), *args, **kwargs)


def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise refusal("`range` takes one to three arguments")
    return iteration.TracedRange(*bounds)


_UNARY = ("USub", "UAdd", "Invert", "Abs")
_IN_PRELUDE: dict[Any, Callable[..., Any]] = {
    sum: _in_any_order(prelude.sequences.total),
    any: _in_any_order(prelude.sequences.any_item),
    all: _in_any_order(prelude.sequences.all_items),
    math.prod: _in_any_order(prelude.sequences.product),
    math.fsum: _in_any_order(prelude.numbers.exact_sum),
    math.gcd: prelude.numbers.gcd,
    math.lcm: prelude.numbers.lcm,
    math.factorial: prelude.numbers.factorial,
    math.isqrt: prelude.numbers.isqrt,
    math.isclose: prelude.numbers.isclose,
    math.comb: prelude.numbers.binomial,
    math.perm: prelude.numbers.falling_factorial,
    math.dist: prelude.numbers.distance,
    itertools.product: prelude.iterators.combinations_of,
    itertools.pairwise: iteration.traced_pairwise,
    itertools.accumulate: iteration.traced_accumulate,
    itertools.combinations: prelude.iterators.subsets,
    bisect.bisect_left: prelude.sequences.bisect_left,
    bisect.bisect_right: prelude.sequences.bisect_right,
    heapq.nsmallest: prelude.lists.smallest,
    heapq.nlargest: prelude.lists.largest,
    np.ndindex: prelude.arrays.indices_of,
    np.ndenumerate: prelude.arrays.numbered_elements,
    np.fromiter: prelude.arrays.from_iterable,
}
_ALWAYS_IN_PRELUDE: dict[Any, Callable[..., Any]] = {
    filter: prelude.iterators.filtered,
    functools.reduce: prelude.sequences.reduce,
    bisect.insort_left: prelude.lists.insort_left,
    bisect.insort_right: prelude.lists.insort_right,
    heapq.heappush: prelude.lists.heap_push,
    heapq.heappop: prelude.lists.heap_pop,
    heapq.heapreplace: prelude.lists.heap_replace,
    heapq.heappushpop: prelude.lists.heap_push_pop,
    heapq.heapify: prelude.lists.heapify,
    np.fromfunction: prelude.arrays.from_function,
    np.apply_along_axis: prelude.arrays.along_axis,
    np.piecewise: prelude.arrays.piecewise,
}
_PUSHED: dict[Any, Callable[..., Any]] = {
    itertools.chain: bind(prelude.iterators.chained),
    itertools.chain.from_iterable: bind(prelude.iterators.flattened),
    itertools.compress: bind(prelude.iterators.selected),
    itertools.dropwhile: bind(prelude.iterators.dropped_while),
    itertools.groupby: bind(prelude.iterators.grouped),
    itertools.islice: bind(prelude.iterators.window_of),
    itertools.permutations: bind(prelude.iterators.arrangements),
    itertools.starmap: bind(prelude.iterators.star_mapped),
    itertools.takewhile: bind(prelude.iterators.taken_while),
    itertools.zip_longest: bind(prelude.iterators.padded_zip),
    itertools.cycle: iteration.traced_cycle,
    itertools.repeat: iteration.traced_repeat,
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
    np.isscalar: functools.partial(_ask_type, lambda cls: issubclass(cls, (*NUMBERS, str))),
    np.finfo: lambda item: np.finfo(lift(item).dtype),
    np.iinfo: lambda item: np.iinfo(lift(item).dtype),
}

OVERRIDES: dict[Any, Callable[..., Any]] = {
    **{native: _if_traced(native, traced) for native, traced in _ON_TRACED.items()},
    **{
        getattr(operator, f"__{name}__"): functools.partial(operators.binary, kind)
        for kind, name in operators.SPECIAL_NAMES.items()
    },
    **{getattr(operator, operators.SPECIAL_NAMES[kind]): functools.partial(operators.unary, kind) for kind in _UNARY},
    **{
        getattr(operator, f"i{name}"): functools.partial(operators.in_place, kind)
        for kind, name in operators.SPECIAL_NAMES.items()
        if hasattr(operator, f"i{name}")
    },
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
    operator.delitem: access.delete_item,
    list: lambda items=(): loops.collect(items),
    tuple: lambda items=(): tuple(iteration.iterate(items)),
    iter: iteration.iterate,
    next: iteration.advance,
    enumerate: iteration.traced_enumerate,
    zip: iteration.traced_zip,
    reversed: iteration.traced_reversed,
    map: iteration.traced_map,
    itertools.count: iteration.traced_count,
    **{native: bind(function) for native, function in _ALWAYS_IN_PRELUDE.items()},
    **{native: _if_pushing(function) for native, function in _PUSHED.items()},
    **tables.OVERRIDES,
    sorted: _sorted,
    max: functools.partial(_extreme, "Gt"),
    min: functools.partial(_extreme, "Lt"),
    pow: _power,
    id: _identity,
    object.__setattr__: lambda owner, name, value: access.set_attribute(value, owner, name, object.__setattr__),
    operator.not_: lambda item: control.negate(control.truth(item)),
    operator.truth: control.truth,
    operator.contains: lambda container, item: operators.compare(["In"], item, container),
    np.split: functools.partial(_split, True),
    np.array_split: functools.partial(_split, False),
    copy.copy: _copy,
    dataclasses.asdict: functools.partial(_fields_as, lambda pairs: tables.made(dict(pairs))),
    dataclasses.astuple: functools.partial(_fields_as, lambda pairs: tuple(value for _, value in pairs)),
    **{getattr(logging, name): functools.partial(say, getattr(logging, name)) for name in purity.LOGGING},
    dataclasses.replace: _replace,
    print: functools.partial(say, print),
    warnings.warn: functools.partial(say, warnings.warn),
    copy.deepcopy: _deep_copy,
}

"""NumPy. A function or a method that has a composite in `ops/` is traced by that."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.ir.types import ALL_DTYPES, Array
from pirx.ops import allow_list, basic
from pirx.ops.composites.arguments import xp
from pirx.ops.dispatch import METHODS, PROPERTIES, Composite, as_library_call
from pirx.ops.library import PORTABLE, call_in_place_of
from pirx.tracing.convert.source import inner_code
from pirx.tracing.core.containers import reachable
from pirx.tracing.core.markers import Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, Family, model, pure
from pirx.tracing.core.trace import bind, call, current, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow.attributes import get_attribute
from pirx.tracing.flow.calls import Arguments, Keywords
from pirx.tracing.flow.folding import fold
from pirx.tracing.flow.methods import user_method
from pirx.tracing.models.builtins import ask_type, holds_only
from pirx.tracing.models.libraries import prefer_snapshot
from pirx.tracing.models.memory import strides_of, view_as
from pirx.tracing.models.prelude.arrays import joined_lists, pieces, to_list, vectorized
from pirx.tracing.models.prelude.numbers import bit_count, bit_length
from pirx.tracing.values import lists, subscripts, tables
from pirx.tracing.values.alternatives import on_each
from pirx.tracing.values.arrays import call_composite, composite_for, is_hashable, on_unsettled
from pirx.tracing.values.conventions import convention_of
from pirx.tracing.values.flat import FlatIterator
from pirx.tracing.values.items import Group, Rows
from pirx.tracing.values.iterators import TracedRange
from pirx.tracing.values.lifting import NUMBERS, holds_traced, is_numeric, is_real_target, is_traced, present, to_traced
from pirx.tracing.values.list_state import state_of
from pirx.tracing.values.numbers import as_python_number, to_float, to_index
from pirx.tracing.values.prelude import times
from pirx.tracing.values.slots import variables_of
from pirx.tracing.values.time_values import call_on_times, holds_time, is_time_dtype
from pirx.tracing.values.traced import Hook, Traced

for _module in ("numeric", "fromnumeric", "shape_base", "function_base", "einsumfunc", "numerictypes", "getlimits"):
    pure(f"numpy._core.{_module}")
for _module in ("arraypad", "arraysetops", "function_base", "histograms", "index_tricks", "nanfunctions", "polynomial"):
    pure(f"numpy.lib._{_module}_impl")
for _module in ("scimath", "shape_base", "stride_tricks", "twodim_base", "type_check", "ufunclike"):
    pure(f"numpy.lib._{_module}_impl")
for _module in ("linalg", "fft", "polynomial", "dtypes", "broadcast", "finfo", "iinfo", "poly1d", "dtype"):
    pure(f"numpy.{_module}")
pure("numpy", " ".join(cls.__name__ for cls in np.sctypeDict.values()))
pure(
    "numpy",
    "asfortranarray can_cast frombuffer lexsort min_scalar_type packbits promote_types putmask result_type",
)
pure("numpy", "datetime_data")
pure("numpy.ndarray", " ".join(name for name in dir(np.ndarray) if name not in ("dump", "tofile")))
pure("numpy", "unpackbits unravel_index ravel_multi_index shares_memory may_share_memory ndindex ndenumerate")
pure("scipy", "fft fftpack integrate interpolate linalg ndimage optimize signal spatial special")


_REORDERING = ("sort", "partition", "argpartition")
"""Methods that compute what the function of their name does, but take no `axis=None`."""
_TAKE_POSITIONS = ("take", "delete", "isin", "put", "at", "insert")


def out_position(function: Any) -> int | None:
    """Where `out` comes among the positional arguments."""
    if isinstance(function, np.ufunc):
        return function.nin
    return {np.dot: 2, np.clip: 3, np.outer: 2}.get(function) if is_hashable(function) else None


def call_numpy(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    composite, name = composite_for(function), getattr(function, "__name__", "this function")
    if composite is None:
        return fold(function, args, kwargs)
    position = out_position(function)
    if position is not None and len(args) > position:
        args, kwargs = args[:position], {"out": tuple(args[position:]), **kwargs}
    args = [*map(tables.array_like, args[:1]), *args[1:]]
    if args and is_growing(present(args[0])):
        joined = _call_joining(name, present(args[0]), args[1:], kwargs)
        if joined is not None:
            return joined
    if (
        convention_of(name).is_conversion
        and args
        and isinstance(args[0], TracedRange)
        and (args[1:] or "dtype" in kwargs)
    ):
        args = [lists.as_indices(args[0]), *args[1:]]
    if name in _TAKE_POSITIONS:
        args = [*args[:1], *map(lists.as_indices, args[1:2]), *args[2:]]
    if (
        (isinstance(function, np.ufunc) or name in ("where", "clip"))
        and not kwargs
        and not getattr(function, "signature", None)
    ):
        unsettled = on_unsettled(composite.function, [present(item) for item in args])
        if unsettled is not None:
            return unsettled
    if composite.calls_library and not environment().is_guarded:
        prefer_snapshot(args, kwargs)
    run = functools.partial(call_composite, name, args=args, kwargs=kwargs, real=function)
    try:
        return run(_quickest(function, composite, args))
    except UnsupportedError:
        if composite.calls_library or (library_call := as_library_call(function)) is None:
            raise
        return run(dataclasses.replace(library_call, aliasing=composite.aliasing))


def _quickest(function: Any, composite: Composite, args: Sequence[Any]) -> Composite:
    """Under `jit`, whose programs run in Python, a call of NumPy may do the work of a composite."""
    name = allow_list.name_of(function) or ""
    has_shortcut = name in PORTABLE and PORTABLE[name].is_quicker is not None
    if not has_shortcut or not args or not environment().is_guarded or current().handlers:
        return composite
    return dataclasses.replace(composite, function=functools.partial(call_in_place_of, name))


def _call_method(name: str, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    doubt = getattr(receiver, "if_empty", None)
    if doubt and name in ("astype", "reshape"):  # each settles one of the ways in which an empty list's array differs
        receiver.if_empty = None
        result = _call_method(name, receiver, *args, **kwargs)
        differs = doubt.differs - {"dtype" if name == "astype" else "rank"}
        result.if_empty = doubt._replace(differs=differs) if differs else None
        receiver.if_empty = doubt
        return result
    is_reordering = name in _REORDERING and all(item is not None for item in (*args, *kwargs.values()))
    composite = _quickest(getattr(np, name), METHODS[name], (receiver, *args)) if is_reordering else METHODS[name]
    result = call_composite(name, composite, (receiver, *args), kwargs, getattr(np.ndarray, name))
    if isinstance(result, Traced) and name in ("copy", "flatten"):
        result.is_contiguous = not args and not kwargs
        return result if to_traced(receiver).storage or name == "flatten" else receiver
    return result


_SCALAR_TYPES = {dtype.name for dtype in ALL_DTYPES.values()}


def _call_joining(name: str, items: list[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced | None:
    """The NumPy function `name` on a traced list. None if it treats the list as any array."""
    state = state_of(items)
    rank = state.rank
    if name in ("array", "asarray") and len(args) + len(kwargs) == 1 and set(kwargs) <= {"dtype"}:
        return state.as_array(*args, **kwargs)
    if name in ("array", "asarray", *_SCALAR_TYPES) and not args and not kwargs:
        return state.as_array(name if name in _SCALAR_TYPES else None)
    if name not in ("stack", "concatenate", "vstack", "hstack", "column_stack", "dstack", "block"):
        return None
    if len(args) + len(kwargs) > 1 or not set(kwargs) <= {"axis"} or name in ("dstack", "block"):
        raise refusal(f"this form of `np.{name}` is not supported on a list whose length depends on the inputs")
    axis = [*args, *kwargs.values(), 0][0]
    if name == "concatenate" and axis == 0 and isinstance(state.item_type, Rows | Group):
        return to_traced(call(joined_lists, items))
    if name == "concatenate" or (rank > 1 and name != "stack") or (rank == 1 and name == "hstack"):
        return Traced.array(state.concatenated({"hstack": min(rank - 1, 1), "column_stack": 1}.get(name, axis)))
    state.require_items("need at least one array to stack")
    stacked = state.as_array().held()
    if name == "hstack":
        return Traced.array(xp.hstack(stacked))
    if name in ("vstack", "column_stack"):
        return Traced.array(getattr(xp, name)(stacked))
    return Traced.array(xp.moveaxis(stacked, 0, axis))


def _real_targets(function: Any, aliasing: str, args: Arguments, kwargs: Keywords) -> list[Array]:
    """The real arrays that a NumPy function is about to write to."""
    position = out_position(function)
    outs = [kwargs.get("out"), *(args[position:] if position else ()), *args[: aliasing == "writes"]]
    outs += args[:1] if function is np.nan_to_num and not kwargs.get("copy", True) else ()
    return [item for item in reachable(outs, into_objects=False) if isinstance(item, np.ndarray)]


def _needs_tracer(function: Any, aliasing: str, args: Arguments, kwargs: Keywords) -> bool:
    targets = _real_targets(function, aliasing, args, kwargs)
    return holds_traced(args, kwargs) or not all(map(is_real_target, targets))


@model(Composite, "np.where(x > 0, np.sqrt(abs(x)), a)", "np.add.reduce(m, axis=1)")
def _call_function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    composite = composite_for(function)
    if function is np.clip and any(isinstance(bound, Maybe) for bound in args[1:]):  # a bound may be None
        return on_each(functools.partial(call, function, args[0], **kwargs), *args[1:])
    if composite and _needs_tracer(function, composite.aliasing, args, kwargs):
        return (call_on_times if holds_time(args, kwargs) else call_numpy)(function, args, kwargs)
    return fold(function, args, kwargs)


def _from_count(cls: type, count: Any, unit: Any = None, /) -> Any:
    if not isinstance(count, Traced) or count.ndim or not isinstance(unit, str):
        return DECLINED
    return call(times.from_numbers, "astype", Traced(basic.strong(count.read())), cls(0, unit).dtype)


for _cls in (np.datetime64, np.timedelta64):
    model(_cls, "(f(k, 'D') - f(n, 'h')).astype(int)", folds=True)(functools.partial(_from_count, _cls))


@model(Family("call", Hook), "eval_free(x)")
def _call_from_hook(hook: Hook, /, *args: Any, **kwargs: Any) -> Any:
    """A call by unconverted code. It may not write into a real array, since that code would read the old content."""
    composite = composite_for(hook.function)
    if _real_targets(hook.function, composite.aliasing if composite else "new", args, kwargs):
        raise refusal(
            "traced values are written into a real array, by code that pirx has not converted",
            "Write `y = y + x` for `y += x`, or make the array from a traced one, as `np.zeros_like(x)` does.",
        )
    return call(hook.function, *args, **kwargs)


def _describe(name: str, a: Any, *axis: Any, **named: Any) -> Any:
    a = a.ticks if isinstance(a, times.Times) else a
    return DECLINED if axis or named else getattr(to_traced(tables.array_like(a)), name)


def _item(array: Traced, *index: Any) -> Any:
    key = index[0] if len(index) == 1 else index
    flat = array if isinstance(key, tuple) else subscripts.flat_view(array)
    return as_python_number(subscripts.get_item(flat, key) if index else array)


_OTHER_METHODS: dict[str, Callable[..., Any]] = {
    "item": _item,
    "flat": lambda array: new(FlatIterator(array)),
    "strides": strides_of,
    "view": view_as,
    "tolist": bind(to_list),
    "bit_length": lambda item: call(bit_length, to_index(item)),
    "bit_count": lambda item: call(bit_count, to_index(item)),
    "is_integer": lambda item: to_float(item) % 1 == 0,
}


@model(
    Family("method", Traced), "x.clip(a, b).sum()", "m.T.tolist()", "x.item(k)", "k.bit_length()", "x.view(np.int64)"
)
@model(Family("method", np.ndarray), "np.arange(5.0).clip(a, b)")
@model(Family("method", np.generic), "np.float64(2).clip(a, b)")
def _call_array_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if hasattr(operator, name) and name.startswith("__"):
        return call(getattr(operator, name), owner, *args)
    if name in ("astype", "view") and len(args) == 1 and not kwargs and is_time_dtype(args[0]) and is_traced(owner):
        return call(times.from_numbers, name, owner, args[0])
    if name in METHODS and _needs_tracer(None, METHODS[name].aliasing, (owner, *args), kwargs):
        return _call_method(name, owner, *args, **kwargs)
    if name in PROPERTIES and isinstance(owner, Traced):
        return call_composite(name, PROPERTIES[name], (owner,), {}, operator.attrgetter(name))
    if name in _OTHER_METHODS and is_traced(owner):
        return _OTHER_METHODS[name](to_traced(owner), *args, **kwargs)
    return fold(method, args, kwargs)


@model(Family("call", np.vectorize), "np.vectorize(lambda v: v if v > 0 else -v)(x)", reads_contents=False)
def _call_vectorized(function: Any, /, *args: Any) -> Any:
    signature, excluded, otypes, pyfunc = (
        get_attribute(function, n) for n in ("signature", "excluded", "otypes", "pyfunc")
    )
    if signature or call(len, excluded) or len(otypes or "d") > 1:
        raise refusal("this form of `np.vectorize` is not supported", "Write the loop.")
    return call(vectorized, pyfunc, otypes and otypes[0], args)


@model(np.errstate, "f(all='ignore') is None")
def _error_state(**modes: Any) -> Any:
    if not set(modes.values()) <= {"ignore", "warn", None}:
        raise refusal("a program cannot raise on floating-point errors", "Test the result with `np.isfinite`.")
    return np.errstate(**modes)


@model(inner_code(np.errstate.__call__, "inner"), "np.errstate(all='ignore')(np.log)(x)", reads_contents=False)
def _call_in_error_state(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    state = variables_of(wrapper)["self"].get()
    with _error_state(**{name: getattr(state, f"_{name}") for name in ("all", "divide", "over", "under", "invalid")}):
        return call(get_attribute(wrapper, "__wrapped__"), *args, **kwargs)


model(Family("call", np.errstate), "np.errstate()(np.log)(x)", reads_contents=False)(lambda state, f, /: state(f))


@model(np.ndarray, "f((k, 2), float).shape")
def _empty_array(shape: Any, dtype: Any = float) -> Any:
    return call(np.empty, shape, dtype)


def _split(is_even: bool, ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    is_counted = not is_growing(cuts) and not (isinstance(cuts, Traced) and cuts.ndim)
    is_fixed = not isinstance(cuts, Traced) if is_counted else isinstance(call(len, cuts), int)
    return DECLINED if is_fixed else call(pieces, ary, lists.as_indices(cuts), axis, is_even)


model(np.split, "f(x[:4], k)", "f(x, [1, k])")(functools.partial(_split, True))
model(np.array_split, "f(x, k)")(functools.partial(_split, False))


@model(np.iterable, "f(x), f(a)", folds=True)
def _is_iterable(y: Any) -> Any:
    if is_numeric(y):
        return to_traced(y).ndim > 0
    is_indexed = not isinstance(y, StandIn) and user_method(y, "__getitem__") is not None
    return is_indexed or call(hasattr, y, "__iter__")


model(np.isscalar, "f(x), f(a)", folds=True)(
    lambda element: ask_type(lambda cls: issubclass(cls, (*NUMBERS, str)), element)
)
model(np.finfo, "f(x[0]).eps", folds=True)(lambda dtype: np.finfo(to_traced(dtype).dtype))
model(np.iinfo, "f(ids[0]).max", folds=True)(lambda int_type: np.iinfo(to_traced(int_type).dtype))
for _name in ("shape", "ndim", "size"):
    model(getattr(np, _name), "f(m)", folds=True)(functools.partial(_describe, _name))
holds_only(np.vectorize, "f(abs)(x)")

"""Decides how each call runs: converted, as a composite, or as it is."""

from __future__ import annotations

import abc
import array
import dataclasses
import functools
import inspect
import logging
import operator
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from types import FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from pirx import tracing
from pirx.errors import PirxError, TraceError
from pirx.ir import Value
from pirx.ir.types import Array
from pirx.ops.dispatch import METHODS
from pirx.tracing import arrays, lists, loans, messages, prelude, purity, tables
from pirx.tracing.alternatives import is_among_labels, on_each, on_each_label
from pirx.tracing.containers import contents_of, is_plain_class, reachable, remade
from pirx.tracing.convert import NotConvertibleError, convert, is_converted
from pirx.tracing.lifting import holds_traced, is_numeric, is_traced, lift, present, spoilt_by
from pirx.tracing.locations import is_pirx_file, is_user_file
from pirx.tracing.markers import Conflict, Marker, Maybe, StandIn
from pirx.tracing.outer import ATOMS, root_of
from pirx.tracing.refusals import refusal
from pirx.tracing.state import current
from pirx.tracing.traced import Traced

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
_CONVERTED_PACKAGES = ("pirx.nn", "pirx.tracing.prelude")
_BUFFERS = (bytearray, array.array)
_CONVERTED_CLASSES = ("collections.UserDict.", "collections.UserList.", "collections.ChainMap.")
DECLINED = object()
"""What an override gives to have the function itself called."""
_SEEDING = (
    "Pass the numbers in as an input, or draw them from a generator that the function seeds, outside any traced loop."
)


def _is_convertible(function: Any) -> bool:
    if not isinstance(function, FunctionType) or arrays.composite_for(function):
        return False
    name = f"{function.__module__}.{function.__qualname__}"
    return is_user_file(function.__code__.co_filename) or name.startswith(_CONVERTED_PACKAGES + _CONVERTED_CLASSES)


def user_method(item: Any, name: str) -> FunctionType | None:
    """The special method `name`, if the class of `item` has one in Python that pirx should follow."""
    method = getattr(type(item), f"{name[2:-2]}_" if isinstance(item, StandIn) else name, None)
    return method if _is_convertible(method) else None


def bind(function: Any) -> Callable[..., Any]:
    """`function`, for code that pirx does not convert to call."""
    return functools.partial(call, function)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_among_labels(function):
        return on_each_label(lambda chosen: call(chosen, *args, **kwargs), function)
    function = present(function)
    if isinstance(function, MethodType) and _is_convertible(function.__func__):
        function, args = function.__func__, (function.__self__, *args)
    if _is_convertible(function):
        return _call_python(function, args, kwargs)
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **function.keywords | kwargs)
    if arrays.is_hashable(function) and function in tracing.python_builtins.OVERRIDES:
        result = tracing.python_builtins.OVERRIDES[function](*args, **kwargs)
        if result is not DECLINED:
            return result
    if method := user_method(function, "__call__"):
        return _call_python(method, (function, *args), kwargs)
    if isinstance(function, type) and (initializer := _initializer(function)):
        instance = tracing.runtime.new(object.__new__(function))
        _call_python(initializer, (instance, *args), kwargs)
        return instance
    return _call_library(function, args, kwargs)


def _initializer(cls: type) -> FunctionType | None:
    initializer = getattr(cls, "__init__")  # noqa: B009  (mypy takes `cls.__init__` for the metaclass's)
    is_plain = type(cls) in (type, abc.ABCMeta) and is_plain_class(cls)
    return initializer if is_plain and _is_convertible(initializer) else None


def _call_python(function: FunctionType, args: Arguments, kwargs: Keywords) -> Any:
    if not is_converted(function):
        if not is_converted(function, or_inside=True):
            current().outer.add(function, "")
            if watch := current().watch:
                watch.function(function)
        try:
            function = convert(function, tracing.runtime)
        except NotConvertibleError as reason:
            return _call_unconverted(function, args, kwargs, str(reason))
    result = function(*args, **kwargs)
    return tracing.runtime.new(result) if function.__code__.co_flags & inspect.CO_GENERATOR else result


def _initialize_dataclass(generated: FunctionType, args: Arguments, kwargs: Keywords) -> None:
    """The generated `__init__` only stores its arguments, but it calls the user's `__post_init__`."""
    trace, instance, hook = current(), args[0], user_method(args[0], "__post_init__")
    given = inspect.signature(generated).bind(*args, **kwargs).arguments
    for field in dataclasses.fields(instance):
        if field.init and field.name not in given and field.default_factory is not dataclasses.MISSING:
            kwargs = {**kwargs, field.name: call(field.default_factory)}
    if hook is not None and not hasattr(instance, "__dict__"):
        _run_on_stand_ins(generated, args, kwargs)
        return
    hook_arguments: list[Any] = []
    _record(trace.root, args, kwargs)
    if hook is not None:
        instance.__dict__["__post_init__"] = lambda *values: hook_arguments.extend(values)
    generated(*args, **kwargs)
    _record(trace.region, instance)  # what its default factories made
    if hook is not None:
        del instance.__dict__["__post_init__"]
        call(hook, instance, *hook_arguments)


def _call_unconverted(function: FunctionType, args: Arguments, kwargs: Keywords, reason: str) -> Any:
    """NumPy's hooks follow it as far as they can."""
    name = function.__qualname__
    if name.endswith("__init__") and args and dataclasses.is_dataclass(args[0]):
        return _initialize_dataclass(function, args, kwargs)
    if current().region.depth and not current().trusts_unconverted:
        raise refusal(f"`{name}` is called under a traced condition or loop, but pirx cannot follow it: {reason}")
    if {"default_rng", "RandomState", "time", "perf_counter"} & set(function.__code__.co_names):
        raise refusal(f"`{name}` seems to read the clock or draw random numbers, and pirx cannot follow it: {reason}")
    try:
        return _run_on_stand_ins(function, args, kwargs)
    except TraceError as error:
        error.args = (f"{error}\npirx could not convert `{name}`: {reason}.",)
        raise


def _call_library(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    owner, name = purity.owner_of(function), getattr(function, "__name__", "")
    if isinstance(function, MethodWrapperType) and name == "__setattr__":
        return call(object.__setattr__, owner, *args)
    if name == "__getitem__" and isinstance(owner, np.ndarray | list | tuple | dict) and not user_method(owner, name):
        return tracing.access.get_item(owner, *args)
    if isinstance(owner, logging.Logger) and name in purity.LOGGING:
        return tracing.python_builtins.say(function, *args, **kwargs)
    if isinstance(function, operator.itemgetter) and len(args) == 1:
        picked = tuple(tracing.access.get_item(args[0], key) for key in function.__reduce__()[1])
        return picked if len(picked) > 1 else picked[0]
    if isinstance(function, operator.attrgetter) and len(args) == 1:
        paths = (path.split(".") for path in function.__reduce__()[1])
        picked = tuple(functools.reduce(tracing.access.get_attribute, path, args[0]) for path in paths)
        return picked if len(picked) > 1 else picked[0]
    if isinstance(function, operator.methodcaller) and len(args) == 1:
        return _call_named_method(args[0], *function.__reduce__())
    if name == "__next__" and isinstance(owner, Iterator):
        return tracing.iteration.advance(owner)
    if isinstance(function, np.vectorize) and holds_traced(args, kwargs):
        return _call_vectorized(function, args, kwargs)
    if isinstance(owner, tuple) and name in ("index", "count") and holds_traced(owner, args):
        return call(prelude.lists.METHODS[name], owner, *args)
    if isinstance(owner, np.ndarray) and is_traced(owner) and hasattr(Traced, name):
        return getattr(lift(owner), name)(*args, **kwargs)
    if isinstance(owner, np.ndarray | np.generic) and name in METHODS:
        if _needs_tracer(None, METHODS[name].aliasing, (owner, *args), kwargs):
            return arrays.call_method(name, owner, *args, **kwargs)
    elif composite := arrays.composite_for(function):
        if function is np.clip and any(isinstance(bound, Maybe) for bound in args[1:]):  # a bound may be None
            return on_each(functools.partial(call, function, args[0], **kwargs), *args[1:])
        if _needs_tracer(function, composite.aliasing, args, kwargs):
            return arrays.call_numpy(function, args, kwargs)
        return _run_on_stand_ins(function, args, kwargs)
    elif isinstance(owner, purity.CONTAINERS):
        return _call_container_method(owner, function, args, kwargs)
    elif isinstance(owner, str) and name == "format" and holds_traced(args, kwargs):
        return messages.fill_template(owner, args, dict(kwargs))
    elif _is_tracer_code(function):
        return function(*args, **kwargs)
    if isinstance(function, type) and issubclass(function, purity.CONTAINERS):
        args = [list(tracing.iteration.iterate(item)) if _may_iterate_traced(item) else item for item in args]
    if purity.is_record_class(function) or any(function is other for other in purity.STRUCTURAL):
        return run_natively(function, args, kwargs)
    if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
        return (
            call(function.__wrapped__, *args, **kwargs)
            if holds_traced(args, kwargs)
            else _cached(function, args, kwargs)
        )
    _require_repeatable(function, args, kwargs)
    if isinstance(owner, np.ndarray) and is_traced(owner):
        return getattr(lift(owner), name)(*args, **kwargs)
    return _run_on_stand_ins(function, args, kwargs)


def _call_named_method(receiver: Any, *reduced: Any) -> Any:
    """A `methodcaller` shows its content only to pickle. With keywords, a partial holds them and the name."""
    make, given = reduced
    name, *args = make.args if isinstance(make, functools.partial) else given
    method = tracing.access.get_attribute(receiver, name)
    return call(method, *given, **make.keywords) if isinstance(make, functools.partial) else call(method, *args)


def _call_vectorized(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    if function.signature or function.excluded or kwargs or len(function.otypes or "d") > 1:
        raise refusal("this form of `np.vectorize` is not supported", "Write the loop.")
    return call(prelude.arrays.vectorized, function.pyfunc, function.otypes and function.otypes[0], args)


def _may_iterate_traced(item: Any) -> bool:
    return isinstance(item, list | np.ndarray | Traced | Iterator)


def _cached(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    if current().region.depth and is_converted(function.__wrapped__):
        raise refusal(f"the cache of `{function.__name__}` is filled under a traced condition or loop", "Use a dict.")
    result = function(*args, **kwargs)
    current().outer.add(result, function.__name__)
    return result


def _is_tracer_code(function: Any) -> bool:
    code = getattr(function if inspect.isroutine(function) else type(function).__call__, "__code__", None)
    return code is not None and is_pirx_file(code.co_filename)


def _real_targets(function: Any, aliasing: str, args: Arguments, kwargs: Keywords) -> list[Array]:
    """The real arrays that a NumPy function is about to write to."""
    out_position = arrays.out_position(function)
    outs = [kwargs.get("out"), *(args[out_position:] if out_position else ()), *args[: aliasing == "writes"]]
    outs += args[:1] if function is np.nan_to_num and not kwargs.get("copy", True) else ()
    return [item for item in reachable(outs, into_objects=False) if isinstance(item, np.ndarray)]


def _needs_tracer(function: Any, aliasing: str, args: Arguments, kwargs: Keywords) -> bool:
    targets = _real_targets(function, aliasing, args, kwargs)
    return holds_traced(args, kwargs) or not all(map(tracing.operators.is_real_target, targets))


def call_from_hook(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A NumPy function that unconverted code calls. That code would go on to read a real array's old content."""
    composite = arrays.composite_for(function)
    if _real_targets(function, composite.aliasing if composite else "new", args, kwargs):
        raise refusal(
            "traced values are written into a real array, by code that pirx has not converted",
            "Write `y = y + x` for `y += x`, or make the array from a traced one, as `np.zeros_like(x)` does.",
        )
    return arrays.call_numpy(function, args, kwargs)


def _call_container_method(container: Any, method: Any, args: Arguments, kwargs: Keywords) -> Any:
    name = method.__name__
    if lists.is_growing(container):
        return lists.call_method(container, name, args, kwargs)
    if type(container) is list and name in prelude.lists.METHODS:
        is_traced_search = name in ("index", "count", "remove") and holds_traced(container, args, into_objects=True)
        if name == "extend" or is_traced_search or (name in ("pop", "insert") and holds_traced(args[:1])):
            return call(prelude.lists.METHODS[name], container, *args)
    if name == "sort":
        lists.refill(container, call(sorted, container, **kwargs))
        return None
    if (
        not isinstance(container, list)
        and (result := tables.call_method(container, name, args, kwargs)) is not NotImplemented
    ):
        return result
    if name in ("update", "extend", "extendleft"):
        reads_by_key = isinstance(container, dict) and any(hasattr(item, "keys") for item in args)
        args = args if reads_by_key else [list(tracing.iteration.iterate(item)) for item in args]
    with nullcontext() if name in purity.READING_METHODS else loans.changing(container):
        result = method(*args, **kwargs)
    is_new = name == "copy" or (isinstance(container, set) and isinstance(result, set))
    if is_new and not isinstance(result, list):
        return tables.made(result)
    return tracing.runtime.new(result) if is_new else tracing.runtime.load(result)


def _require_repeatable(function: Any, args: Arguments, kwargs: Keywords) -> None:
    """Refuse a call whose result or effect the program would freeze."""
    trace, owner, name = current(), purity.owner_of(function), purity.name_of(function)
    if any(function is other for other in purity.NEED_FRAME):
        raise refusal(f"`{name}` cannot be traced, since it reaches variables by name at run time")
    is_unseeded = purity.makes_generator(function) and all(seed is None for seed in (*args, *kwargs.values()))
    is_global = getattr(function, "__module__", None) == "numpy.random" and not purity.makes_generator(function)
    is_shared = isinstance(owner, purity.GENERATORS) and (owner is _GLOBAL_RANDOM or not trace.is_fresh(owner))
    if is_unseeded or is_global or is_shared or owner is _GLOBAL_NUMPY or isinstance(owner, random.SystemRandom):
        raise refusal(f"`{name}` gives other numbers on each call, and the program would freeze one draw", _SEEDING)
    if function is memoryview:
        raise refusal("a `memoryview` cannot be traced", "Index the array itself.")
    if function is np.nditer:
        raise refusal("`np.nditer` cannot be traced", "Loop over `np.ndindex(array.shape)`.")
    if purity.varies(function):
        raise refusal(f"`{name}` gives another result on each call, and the program would freeze one", "Pass it in.")
    if function in (np.errstate, np.seterr) and "raise" in kwargs.values():
        raise refusal("a program cannot raise on floating-point errors", "Test the result with `np.isfinite`.")
    is_known = purity.is_pure(function) or purity.makes_generator(function) or isinstance(owner, purity.GENERATORS)
    is_bare_class = isinstance(function, type) and inspect.getattr_static(function, "__init__") is object.__init__
    if trace.region.depth and not is_known and not (is_bare_class and is_plain_class(function)):
        raise refusal(
            f"`{name}` is called under a traced condition or loop, and is not known to be pure",
            "It would run once, now, and not each time that the program gets here. Move it out of the branch or loop.",
        )


_GLOBAL_RANDOM = purity.owner_of(random.random)
_GLOBAL_NUMPY = purity.owner_of(np.random.random_sample)


def _with_stand_ins(item: Any) -> Any:
    if isinstance(item, np.ndarray | Value) and is_traced(item):
        return lift(item)
    if isinstance(item, tuple | list | dict) and any(
        isinstance(i, np.ndarray) and is_traced(i) for i in reachable(item)
    ):
        keys = tuple(item) if isinstance(item, dict) else range(len(item))
        return remade(item, keys, [_with_stand_ins(item[key]) for key in keys])
    return present(item)


def _run_on_stand_ins(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Run code that pirx cannot follow. It must not see a real array that is out of date, or change an old object."""
    trace = current()
    if getattr(function, "__module__", None) == "itertools":  # its iterators read an array later, as it then is
        args = [lift(item) if isinstance(item, np.ndarray) and is_numeric(item) else item for item in args]
    args, kwargs = _with_stand_ins(tuple(args)), _with_stand_ins(dict(kwargs))
    inputs = list(reachable(purity.owner_of(function), args, kwargs))
    for item in inputs:
        if isinstance(item, Iterator):
            tracing.iteration.iterate(item)
        elif conflict := item if isinstance(item, Conflict) else spoilt_by(item):
            conflict.refuse()
        elif isinstance(item, Marker):
            raise refusal(f"`{purity.name_of(function)}` does not take traced values")
        elif isinstance(item, np.ndarray) and is_traced(item) and item not in trace.outer:
            raise refusal(f"`{purity.name_of(function)}` is given an object that holds a traced array")
    guarded: list[Any] = [item for item in inputs if isinstance(item, np.ndarray | list) and not _is_own(item)]
    before = [(_content_key(item), item.copy()) for item in guarded]
    watched = [(item, _content_key(item)) for item in inputs if not _is_own(item) and item not in trace.outer]
    denied, name = trace.values_denied, purity.name_of(function)
    try:
        result = run_natively(function, args, kwargs)
    except Exception as error:
        if not holds_traced(args, kwargs) or (isinstance(error, PirxError) and _is_convertible(function)):
            raise
        if "is not supported on traced arrays" in str(error):
            raise
        raise refusal(f"`{name}` does not take traced values: {error}") from error
    if trace.values_denied != denied:
        raise refusal(f"`{name}` does not take traced values: it looked at one's content, which is not known yet")
    has_changed = any(_content_key(item) != key for item, key in watched)
    for item, (key, old) in zip(guarded, before, strict=True):
        if _content_key(item) != key:
            has_changed = True
            if isinstance(item, list) or item.shape == old.shape:
                item[... if isinstance(item, np.ndarray) else slice(None)] = old
    if has_changed:
        raise refusal(f"`{name}` changes its argument in a way that pirx cannot follow")
    if (
        isinstance(result, np.ndarray)
        and root_of(result).base is not None
        and any(isinstance(i, _BUFFERS) for i in inputs)
    ):
        result.flags.writeable = False  # the buffer would miss a traced write
    return result


def change(container: Any, name: str, *args: Any) -> Any:
    """Call a special method that writes to `container`. A library's may write to any object that it holds."""
    if isinstance(container, purity.CONTAINERS) or not hasattr(container, name):
        return getattr(operator, name)(container, *args)
    result = _run_on_stand_ins(getattr(container, name), args, {})
    return getattr(operator, name)(container, *args) if result is NotImplemented else result


def _content_key(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item.shape, item.tobytes()
    if isinstance(item, _BUFFERS):
        return bytes(item)
    keys, inner = contents_of(item) or ((), [])
    return keys, list(map(id, inner))


def _is_own(item: Any) -> bool:
    return current().is_fresh(root_of(item) if isinstance(item, np.ndarray) else item)


def call_unsupported(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A NumPy function with no composite, which works if its arguments do not depend on the inputs."""

    def real(item: Any) -> Any:
        if isinstance(item, Traced):
            if item.read().array is None:
                tracing.lifting.retry_with_constants([item.read()])
                raise refusal(
                    f"`{purity.name_of(function)}` is not supported on traced arrays",
                    "The docs list the NumPy functions that are. Write it with those, or compute it outside.",
                )
            return item.now("")[()]
        return type(item)(map(real, item)) if type(item) in (tuple, list) else item

    return run_natively(function, real(tuple(args)), {key: real(item) for key, item in kwargs.items()})


def run_natively(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call `function` as it is, and note which objects in its result are new."""
    trace = current()
    if not trace.region.depth:
        return function(*args, **kwargs)
    _record(trace.root, purity.owner_of(function), args, kwargs)
    result = function(*args, **kwargs)
    _record(trace.region, result)
    return result


def _record(region: Any, *items: Any) -> None:
    trace = current()
    for item in reachable(*items):
        if not isinstance(item, (*ATOMS, tuple, Traced, type, FunctionType)):
            trace.record_birth(item, region)
            if isinstance(item, np.ndarray):
                trace.record_birth(root_of(item), region)

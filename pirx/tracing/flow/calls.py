"""Resolves every call, explicit or not. It is modelled, converted or folded, or else it is not captured."""

from __future__ import annotations

import dis
import functools
import inspect
import operator
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.ops.dispatch import FUNCTIONS, Composite
from pirx.tracing.convert.functions import converted_code, is_converted
from pirx.tracing.convert.source import NotConvertibleError
from pirx.tracing.core.containers import is_built_in, name_of, owner_of, reachable
from pirx.tracing.core.locations import is_standard_file
from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, MODELS, Family, Model
from pirx.tracing.core.trace import current, new
from pirx.tracing.environment.scopes import entered
from pirx.tracing.flow.classes import can_construct, construct, is_generated, run_generated
from pirx.tracing.flow.folding import are_plain, fold, is_pure, may_snapshot, run_natively
from pirx.tracing.flow.iteration import iterate
from pirx.tracing.flow.methods import is_convertible, is_followed, is_in_prelude, user_method
from pirx.tracing.flow.protocols import require_defined
from pirx.tracing.flow.unconverted import run_unconverted
from pirx.tracing.values.alternatives import is_among_labels, on_each_label
from pirx.tracing.values.arrays import composite_for, is_hashable, on_plain_arrays
from pirx.tracing.values.lifting import is_traced, present, python_types
from pirx.tracing.values.traced import Hook, Traced

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
#: pirx's own functions that take traced values as they are.
_TRACER_MODULES = ("pirx.tracing.", "pirx.static.", "pirx.ops.", "pirx.ir.")
_UFUNCS = (np.ufunc, Hook)
_HANDLER_OPCODE = dis.opmap["PUSH_EXC_INFO"]
_ON_NUMBERS = (float, int, complex, round, pow, range, operator.index)
_BY_IDENTITY = frozenset([BuiltinFunctionType, FunctionType, type, type(np.sum)])


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    cls = type(function)
    if cls is FunctionType and is_converted(function):
        return _run_converted(function, args, kwargs)
    if cls in _UFUNCS and (result := _call_ufunc(function, args, kwargs)) is not None:
        return result
    if cls in _BY_IDENTITY and (found := MODELS.get(function) if owner_of(function) is None else None):
        result = _run_model(found, function, (), args, kwargs)
        if result is not DECLINED:
            return result
    if is_among_labels(function):
        return on_each_label(lambda chosen: call(chosen, *args, **kwargs), function)
    function = present(function)
    if isinstance(function, MethodDescriptorType | WrapperDescriptorType) and args:
        function, args = _bound(function, present(args[0])), args[1:]
    if isinstance(function, MethodType) and is_followed(function.__func__, function.__self__):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if not isinstance(function, type) and (method := user_method(function, "__call__")):
        return call(method, function, *args, **kwargs)
    for model, first in _models_of(function):
        result = _run_model(model, function, first, args, kwargs)
        if result is not DECLINED:
            return result
    if _is_tracers(function):
        return function(*args, **kwargs)
    if is_convertible(function) and not _needs_no_tracing(function, args, kwargs):
        return _call_python(function, args, kwargs)
    if isinstance(function, type) and can_construct(function) and not _needs_no_tracing(function, args, kwargs):
        return construct(function, args, kwargs)
    if not callable(function):
        raise TypeError(f"'{python_types(function)[0].__name__}' object is not callable")
    return fold(function, args, kwargs)


def _call_ufunc(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The short way for the commonest call. None unless that is of a ufunc with a composite, on traced arrays."""
    ufunc = function.function if type(function) is Hook else function
    is_usual = type(ufunc) is np.ufunc and not kwargs and len(args) == ufunc.nin and ufunc in FUNCTIONS
    return on_plain_arrays(FUNCTIONS[ufunc], args) if is_usual else None


def _bound(descriptor: Any, owner: Any) -> Any:
    """`dict.get(table, key)` is `table.get(key)`."""
    if isinstance(owner, Traced | StandIn):
        return call(getattr, owner, descriptor.__name__)
    return descriptor.__get__(owner, type(owner))


def _models_of(function: Any) -> Iterator[tuple[Model, tuple[Any, ...]]]:
    """The models that may stand for `function`, in order, each with what it takes before the arguments."""
    owner = owner_of(function)
    keys: list[Hashable] = []
    if isinstance(function, FunctionType):
        keys.append(function.__code__)
    if owner is None:
        keys.append(Family("call", _dotted(type(function))))
    if owner is not None:
        keys += [Family("method", cls) for cls in type(owner).__mro__]
    elif not isinstance(function, FunctionType):
        keys += [Family("call", cls) for cls in type(function).__mro__]
    is_other = isinstance(owner, type) or (owner is None and type(function) not in _BY_IDENTITY)
    if is_other and is_hashable(function) and function in MODELS:
        yield MODELS[function], ()
    if isinstance(function, FunctionType | type) and _dotted(function) in MODELS:
        yield MODELS[_dotted(function)], ()
    if composite_for(function):
        yield MODELS[Composite], (function,)
    yield from ((MODELS[key], (function,)) for key in keys if key in MODELS)


def _dotted(definition: FunctionType | type) -> str:
    """A wrapper takes the name of what it wraps, so a function goes by its code."""
    if isinstance(definition, type):
        return f"{definition.__module__}.{definition.__qualname__}"
    return f"{definition.__globals__.get('__name__')}.{definition.__code__.co_qualname}"


def _run_model(model: Model, function: Any, first: Arguments, args: Arguments, kwargs: Keywords) -> Any:
    if model.reads_contents:
        expose = current().outer.expose
        for item in (owner_of(function), *args, *kwargs.values()):
            expose(item)
    if model.folds and are_plain(args, kwargs):
        return run_natively(function, args, kwargs)
    if not kwargs and _takes_numbers(function):
        require_defined(function, *args)
    if kwargs and not first and misfit_of(function, args, kwargs):
        raise TypeError(f"{name_of(function)}(): {misfit_of(function, args, kwargs)}")
    try:
        if _is_traced_code(model.function):
            return call(model.function, *first, *args, **kwargs)
        return model.function(*first, *args, **kwargs)
    except TypeError:
        if misfit := misfit_of(model.function, (*first, *args), kwargs):
            raise refusal(f"`{name_of(function)}` is not supported with these arguments: {misfit}") from None
        raise


def _takes_numbers(function: Any) -> bool:
    return type(function) in _BY_IDENTITY and (function in _ON_NUMBERS or function.__module__ in ("math", "cmath"))


@functools.cache
def _is_traced_code(function: Any) -> bool:
    return is_convertible(function) or isinstance(function, type)


def misfit_of(function: Any, args: Arguments, kwargs: Keywords) -> str:
    """Why the arguments do not fit the signature of `function`, or else ""."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    except ValueError:  # a built-in that declares no signature
        pass
    return ""


def _is_tracers(function: Any) -> bool:
    inner = function.__func__ if isinstance(function, MethodType) else function
    module = inner.__globals__.get("__name__") or "" if isinstance(inner, FunctionType) else ""
    return module.startswith(_TRACER_MODULES) and not is_convertible(inner) and not composite_for(inner)


def _needs_no_tracing(function: Any, args: Arguments, kwargs: Keywords) -> bool:
    """Whether it is the standard library's, and meets nothing of the user's but data. A closure may hold more."""
    if not _is_standard(function) or getattr(function, "__closure__", None):
        return False
    if is_pure(function) and are_plain(args, kwargs):
        return True
    items = list(reachable(args, kwargs))
    is_data = not any(is_traced(item) or callable(item) or isinstance(item, Iterator) for item in items)
    return may_snapshot() and is_data and all(is_built_in(type(item)) or _is_standard(type(item)) for item in items)


def _is_standard(function: Any) -> bool:
    if isinstance(function, type):
        return str(function.__module__).partition(".")[0] in sys.stdlib_module_names and not issubclass(
            function, BaseException
        )
    return is_standard_file(function.__code__.co_filename)


def _call_python(function: FunctionType, args: Arguments, kwargs: Keywords) -> Any:
    if is_generated(function, args):
        return run_generated(function, args, kwargs)
    try:
        code = converted_code(function)
    except NotConvertibleError as reason:
        return run_unconverted(function, args, kwargs, str(reason))
    try:
        return _run_converted(entered(function, code, len(args), current().flow), args, kwargs)
    except TypeError:
        if is_in_prelude(function) and (misfit := misfit_of(function, args, kwargs)):  # the real one may take more
            raise ArgumentTypeError(f"`{function.__name__}` is not supported with these arguments: {misfit}") from None
        raise


def _run_converted(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    result = function(*args, **kwargs)
    if not function.__code__.co_flags & inspect.CO_GENERATOR:
        return result
    if _HANDLER_OPCODE in function.__code__.co_code[::2]:
        current().generators.append(result)
    return new(result)


def keywords(mapping: Any) -> dict[str, Any]:
    """`**mapping` in a call."""
    mapping = present(mapping)
    if isinstance(mapping, StandIn):
        raise refusal("`**` is given a dict whose keys depend on the inputs", "Pass the dict itself.")
    return {key: call(operator.getitem, mapping, key) for key in iterate(call(call(getattr, mapping, "keys")))}

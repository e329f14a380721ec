"""Making objects and classes, and the methods that `dataclass` and `namedtuple` write without source."""

from __future__ import annotations

import dataclasses
import inspect
import operator
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from pirx.tracing.core.containers import is_built_in, is_holder, is_library_class
from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import Source
from pirx.tracing.flow.exceptions import raising
from pirx.tracing.flow.messages import join_text
from pirx.tracing.flow.methods import is_convertible, user_method

_ORDERS = {"__lt__": operator.lt, "__le__": operator.le, "__gt__": operator.gt, "__ge__": operator.ge}


def can_construct(cls: type) -> bool:
    return issubclass(cls, BaseException) or (not is_library_class(cls) and (is_holder(cls) or not is_built_in(cls)))


def construct(cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if hook := user_method(cls, "__call__"):
        return call(hook, cls, *args, **kwargs)
    return instantiate(cls, *args, **kwargs)


def instantiate(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__`."""
    lookup = environment().lookup
    make, initialize = (lookup(cls.__mro__, name) for name in ("__new__", "__init__"))
    if is_convertible(lookup(cls.__mro__, "__del__")):
        raise refusal(f"a {cls.__name__} has a `__del__`, which a program would not run", "Make it outside.")
    if make is object.__new__ and initialize is object.__init__ and (args or kwargs):
        raise TypeError(f"{cls.__name__}() takes no arguments")
    if make is object.__new__:
        instance = new(object.__new__(cls))
    else:
        instance = call(getattr(make, "__func__", make), cls, *args, **kwargs)
        initialize = lookup(type(instance).__mro__, "__init__")  # `__new__` may have chosen a subclass
    if issubclass(type(instance), cls) and initialize is not object.__init__:
        call(initialize, instance, *args, **kwargs)
    return instance


def base(cls: Any) -> Any:
    """A base or the metaclass of a class that traced code defines. Python itself would run their hooks."""
    if isinstance(cls, type):
        meta = cls if issubclass(cls, type) else type(cls)
        for owner, name in ((cls, "__init_subclass__"), (meta, "__new__"), (meta, "__init__")):
            _require_no_hook(owner, name)
    return cls


def _require_no_hook(cls: type, name: str) -> None:
    hook = environment().lookup(cls.__mro__, name)
    if isinstance(hook := getattr(hook, "__func__", hook), FunctionType) and is_user_file(hook.__code__.co_filename):
        raise refusal(f"defining this class runs `{hook.__qualname__}`", "Define it outside the function.")


def defined_class(cls: type) -> type:
    for member in vars(cls).values():
        _require_no_hook(type(member), "__set_name__")
    current().defined[id(cls)] = cls, current().region
    return cls


def is_generated(function: FunctionType, args: Sequence[Any]) -> bool:
    """Whether `dataclass` or `namedtuple` wrote it."""
    is_of_dataclass = inspect.unwrap(function).__code__.co_qualname.startswith("__create_fn__.")
    return bool(args) and (is_of_dataclass or str(function.__globals__.get("__name__")).startswith("namedtuple_"))


def _initialize(function: FunctionType, owner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    bound = inspect.signature(function).bind(*args, **kwargs)
    instance, given, extras = args[0], bound.arguments, []
    is_frozen, real = owner.__dataclass_params__.frozen, dataclasses.fields(owner)
    for field in owner.__dataclass_fields__.values():
        if field.init and field.name in given:
            value = given[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            value = call(field.default_factory)
        elif field.default is not dataclasses.MISSING:
            value = environment().read(Source.pinned(field.default), field.default, field.name, as_input=False)
        else:
            continue
        if field in real:
            call(object.__setattr__ if is_frozen else setattr, instance, field.name, value)
        elif field.name in bound.signature.parameters:
            extras.append(value)
    if "__post_init__" in function.__code__.co_names:
        call(call(getattr, instance, "__post_init__"), *extras)


def run_generated(function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name, instance = function.__name__, args[0]
    if name == "__new__":
        return function(*args, **kwargs)
    owner: Any = next(cls for cls in type(instance).__mro__ if vars(cls).get(name) is function)
    if name == "__init__":
        return _initialize(function, owner, args, kwargs)
    fields = dataclasses.fields(owner)
    if name == "__repr__":
        shown = [(f"{field.name}=", call(repr, call(getattr, instance, field.name))) for field in fields if field.repr]
        return join_text(type(instance).__qualname__, "(", *[part for pair in shown for part in (", ", *pair)][1:], ")")
    if name in ("__setattr__", "__delattr__"):
        if type(instance) is owner or args[1] in [field.name for field in fields]:
            raise raising(dataclasses.FrozenInstanceError(f"cannot change field {args[1]!r}"))
        return call(getattr(object, name), *args)
    if name not in ("__eq__", *_ORDERS):
        raise refusal(f"`{function.__qualname__}` is not supported")
    if type(args[1]) is not type(instance):
        return NotImplemented
    sides = (tuple(call(getattr, side, field.name) for field in fields if field.compare) for side in args)
    return call(_ORDERS.get(name, operator.eq), *sides)

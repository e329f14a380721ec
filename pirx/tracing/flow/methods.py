"""Which functions are converted, and which special methods of a class are written in Python."""

from __future__ import annotations

import random
from collections.abc import Callable
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from pirx.tracing.core.containers import CONTAINERS, MISSING, is_built_in, is_library_class
from pirx.tracing.core.locations import is_standard_file, is_user_file
from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.trace import call
from pirx.tracing.environment.reads import environment
from pirx.tracing.values.traced import Traced

_SLOTS = (GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType)


def is_convertible(function: Any) -> bool:
    """Python code, but for NumPy's, SciPy's and most of pirx's own."""
    if not isinstance(function, FunctionType):
        return False
    path, module = function.__code__.co_filename, function.__globals__.get("__name__") or ""
    return is_user_file(path) or is_standard_file(path) or module.startswith("pirx.nn") or is_in_prelude(function)


def is_in_prelude(definition: FunctionType | type) -> bool:
    """Whether it is a function or a class of pirx's that is traced in place of a library's."""
    module = definition.__module__ if isinstance(definition, type) else definition.__globals__.get("__name__")
    return str(module).startswith("pirx.tracing.") and ".prelude." in str(module)


def is_followed(method: Any, owner: Any) -> bool:
    """The standard library's methods of its containers and generators have models."""
    return is_convertible(method) and not (
        isinstance(owner, (*CONTAINERS, random.Random)) and is_standard_file(method.__code__.co_filename)
    )


def user_method(item: Any, name: str) -> Callable[..., Any] | None:
    """The special method `name`, unless the class of `item` has none or a built-in one. It takes `item` first."""
    cls = type(item)
    if cls is Traced or is_built_in(cls):
        return None
    method = environment().lookup(cls.__mro__, f"{name[2:-2]}_" if isinstance(item, StandIn) else name)
    if method is MISSING or method is None or isinstance(method, _SLOTS):
        return None
    if isinstance(method, FunctionType):
        return method if is_followed(method, item) else None
    if is_library_class(cls):
        return None
    return lambda owner, *args, **kwargs: call(call(getattr, owner, name), *args, **kwargs)

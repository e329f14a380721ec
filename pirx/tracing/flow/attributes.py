"""Reading and writing attributes, with the descriptors and hooks that Python would run."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from pirx.ops.dispatch import PROPERTIES
from pirx.tracing.core.containers import (
    IMMUTABLES,
    MISSING,
    Method,
    built_in_base,
    class_attribute,
    is_built_in,
    is_holder,
    stored,
)
from pirx.tracing.core.markers import UNBOUND, Marker, Maybe, StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment import writes
from pirx.tracing.environment.generators import require_current_state
from pirx.tracing.environment.reads import environment, has_hooks
from pirx.tracing.environment.scopes import fills_cache
from pirx.tracing.environment.sources import LACKS
from pirx.tracing.flow import operators
from pirx.tracing.flow.exceptions import is_tracers_own
from pirx.tracing.flow.folding import fold
from pirx.tracing.flow.methods import is_convertible, is_in_prelude, user_method
from pirx.tracing.values import writeback
from pirx.tracing.values.alternatives import is_among_labels, on_each_label
from pirx.tracing.values.flat import FlatIterator
from pirx.tracing.values.lifting import holds_traced, is_numeric, is_traced, load, present, python_types, to_traced
from pirx.tracing.values.storage import refuse_outer_write
from pirx.tracing.values.traced import Traced

_METADATA = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")


def get_attribute(owner: Any, name: str) -> Any:
    if type(owner) is ModuleType and not _is_settled(owner):
        found = environment().item(vars(owner), name, f"{owner.__name__}.{name}")
        if found is not MISSING:
            return found
    if is_among_labels(owner):
        return on_each_label(lambda label: get_attribute(label, name), owner)
    if name == "__class__" and isinstance(owner, Traced | Marker):
        return call(type, owner)
    owner = present(owner)
    if isinstance(owner, Traced | np.ndarray):
        return _of_array(owner, name)
    if isinstance(owner, FlatIterator) and name != "copy":
        owner.refuse()
    if isinstance(owner, StandIn) and name.startswith("__"):
        return functools.partial(user_method(owner, name) or owner.refuse(), owner)
    if isinstance(owner, Marker) and not isinstance(owner, StandIn | FlatIterator):
        if not hasattr(owner.python_types[0], name):
            raise AttributeError(f"'{owner.python_types[0].__name__}' object has no attribute '{name}'")
        return functools.partial(call, next, owner) if name == "__next__" else owner.attribute(name)
    if type(owner) in (list, dict) and not name.startswith("_"):
        return getattr(owner, name)
    try:
        hook = _hook(owner, "__getattribute__")
        return call(hook, owner, name) if hook else standard_attribute(owner, name)
    except AttributeError as error:
        if not is_tracers_own(error) and (hook := user_method(owner, "__getattr__")):
            return call(hook, owner, name)
        if is_in_prelude(type(owner)):  # the real object may have it
            kind = python_types(owner)[0].__name__
            raise refusal(f"`.{name}` is not supported on a {kind} that depends on the inputs") from None
        raise


def _of_array(array: Any, name: str) -> Any:
    is_real = isinstance(array, np.ndarray)
    if not is_real and current().plan and name != "stop_gradient":  # a `Traced` has attributes of its own
        found = next((getattr(cls, name) for cls in array.python_types if hasattr(cls, name)), MISSING)
        if found is MISSING:
            raise AttributeError(f"'{array.python_types[0].__name__}' object has no attribute '{name}'")
        if name in ("dtype", "itemsize") and array.if_empty and "dtype" in array.if_empty.differs:
            array.require_items()
        if name.startswith("__"):
            return Method(array, name, call) if callable(found) else fold(getattr, (array, name), {})
    if is_real and name not in _METADATA and (name == "flat" or (name in PROPERTIES and is_traced(array))):
        return getattr(to_traced(array), name)
    is_data = not (name in _METADATA or name in PROPERTIES or callable(getattr(np.ndarray, name, None)))
    if is_real and is_data and environment().is_live(array):
        return environment().attribute(array, name)
    if is_real and is_data and is_traced(array):
        return getattr(to_traced(array), name)
    return getattr(array, name)


def _hook(owner: Any, name: str) -> Any:
    """`user_method`, but with no guard on its absence for an outer object, whose own guards would run a later hook."""
    is_plain = environment().is_live(owner) and not is_convertible(class_attribute(type(owner).__mro__, name))
    return None if is_plain else user_method(owner, name)


def _runs_python(found: Any) -> bool:
    return isinstance(found, property) or is_convertible(class_attribute(type(found).__mro__, "__get__"))


def _described(found: Any, owner: Any, cls: type, name: str) -> Any:
    """What the attribute `found` of `cls` gives for `owner`, which is None for the class itself."""
    if hook := user_method(found, "__get__"):
        is_cache = isinstance(found, functools.cached_property) and owner is not None
        return _cached(found, owner, name) if is_cache else call(hook, found, owner, cls)
    if isinstance(found, property) and owner is not None and found.fget:
        return call(found.fget, owner)
    return found.__get__(owner, cls) if hasattr(type(found), "__get__") and not isinstance(found, Traced) else found


def _cached(found: Any, owner: Any, name: str) -> Any:
    value = call(found.func, owner)
    if owner not in current().outer or environment().takes_writes:
        store_attribute(owner, name, value)
    return value


def standard_attribute(owner: Any, name: str) -> Any:
    """`object.__getattribute__`, or that of a class, a module or `super`."""
    outer, cls = environment(), type(owner)
    require_current_state(owner, name)
    if isinstance(owner, super):
        instance, cls = owner.__self__, owner.__self_class__  # type: ignore[attr-defined]
        found = outer.lookup(cls.__mro__[cls.__mro__.index(owner.__thisclass__) + 1 :], name)  # type: ignore[attr-defined]
        if found is MISSING:
            return getattr(owner, name)
        return _described(found, None if instance is cls else instance, cls, name)
    found = class_attribute(cls.__mro__, name)
    is_class = isinstance(owner, type) and not is_built_in(owner) and not hasattr(type(found), "__set__")
    if is_class and class_attribute(owner.__mro__, name) is not MISSING:
        return _described(outer.lookup(owner.__mro__, name), None, owner, name)
    is_own = name in (stored(owner, "__dict__") if cls.__dictoffset__ else ()) and not hasattr(type(found), "__set__")
    is_live = outer.is_live(owner) or (isinstance(owner, ModuleType | type) and not _is_settled(owner))
    if variable := outer.state.variable_at(owner, name):  # a cached property may be there on some paths only
        if _runs_python(found) and isinstance(held := variable.get(), Maybe) and held.otherwise is UNBOUND:
            raise refusal(f"whether `.{name}` is cached yet depends on the inputs", "Read it beforehand.")
        is_own = variable.get() is not UNBOUND
    if _runs_python(found) and not is_own:
        if is_live and cls.__dictoffset__ and not hasattr(type(found), "__set__"):
            outer.guard(outer.pin(owner).attribute("__dict__"), LACKS, name, name)
        return _described(outer.lookup(cls.__mro__, name), owner, cls, name)
    if not is_own and any(outer.state.variable_at(base, name) for base in cls.__mro__):
        if is_live and cls.__dictoffset__:
            outer.guard(outer.pin(owner).attribute("__dict__"), LACKS, name, name)
        value = outer.lookup(cls.__mro__, name)
    elif is_live and not (is_built_in(cls) and callable(found) and not cls.__dictoffset__):
        value = outer.attribute(owner, name, outer.path(owner) if name == "__dict__" else None, has_hooks(owner))
    else:
        found = outer.lookup(cls.__mro__, name)
        if not is_own and found is not MISSING and not hasattr(type(found), "__get__"):
            value = found
        else:
            value = getattr(owner, name, MISSING) if isinstance(owner, ModuleType) else stored(owner, name)
    if value is MISSING:
        raise AttributeError(f"'{cls.__name__}' object has no attribute '{name}'")
    if name == "__dict__" and owner in outer and not is_live:
        outer.protect(value, outer.path(owner) or "self")
    return load(value)


def _is_settled(owner: Any) -> bool:
    """Whether no later call can find this module or class changed."""
    if isinstance(owner, type):
        return is_built_in(owner) or id(owner) in current().defined
    return bool(owner.__name__.startswith("pirx.tracing"))


def set_attribute(value: Any, owner: Any, name: str) -> None:
    owner = present(owner)
    if hook := user_method(owner, "__setattr__"):
        call(hook, owner, name, value)
    else:
        store_attribute(owner, name, value)


def store_attribute(owner: Any, name: str, value: Any = MISSING) -> None:
    """`object.__setattr__`, or with no `value`, `object.__delattr__`."""
    outer, given = environment(), () if value is MISSING else (value,)
    require_current_state(owner, name)
    if isinstance(owner, Traced | np.ndarray):
        if name in ("real", "imag") and given and owner.dtype.kind == "c":
            return call(operator.setitem, get_attribute(owner, name), ..., value)  # type: ignore[no-any-return]
        if name == "shape" and given and isinstance(owner, Traced) and owner.is_contiguous and owner.is_private:
            return owner.become_view(lambda former: call(get_attribute(former, "reshape"), value))
        if name != "stop_gradient":
            raise refusal(f"an array's `.{name}` is assigned", "Make a new array, with `reshape` or `astype`.")
        owner.stop_gradient = value  # type: ignore[union-attr]
        return
    found = outer.lookup(type(owner).__mro__, name)
    if hook := user_method(found, "__set__" if given else "__delete__"):
        call(hook, found, owner, *given)
    elif isinstance(found, property) and (accessor := found.fset if given else found.fdel):
        call(accessor, owner, *given)
    elif owner in outer or isinstance(owner, ModuleType | type):
        has_room = isinstance(found, MemberDescriptorType) or (
            type(owner).__dictoffset__ and not hasattr(type(found), "__set__")
        )
        if isinstance(owner, ModuleType) and given:
            outer.pin(vars(owner), owner.__name__)
            if not fills_cache(vars(owner), name, value):
                writes.write(vars(owner), name, value, is_attribute=False)
        elif given and _is_class_data(owner, name, value):
            writes.write(owner, name, value, is_attribute=True)
        elif not (given and has_room and is_holder(type(owner))):
            raise refuse_outer_write(f"{outer.path(owner) or getattr(owner, '__name__', 'self')}.{name}")
        elif not fills_cache(owner, name, value):
            writes.write(owner, name, value, is_attribute=True)
    elif isinstance(owner, IMMUTABLES) and holds_traced(*given, into_objects=True):  # it is taken for a constant
        raise refusal(f"a {type(owner).__name__} cannot hold a traced value", "Compute with plain numbers.")
    else:
        with writeback.changing(owner):
            getattr(built_in_base(owner), "__setattr__" if given else "__delattr__")(owner, name, *given)


def _is_class_data(owner: Any, name: str, value: Any) -> bool:
    """Whether a class's own number is replaced by another, as a count of its objects is."""
    if type(owner) is not type or not environment().is_guarded or _is_settled(owner) or not is_numeric(value):
        return False
    environment().pin(owner, owner.__name__)
    return is_numeric(environment().lookup([owner], name))


def delete_attribute(owner: Any, name: str) -> None:
    owner = present(owner)
    call(hook, owner, name) if (hook := user_method(owner, "__delattr__")) else store_attribute(owner, name)


def update_attribute(owner: Any, name: str, kind: str) -> Callable[[Any], None]:
    if _runs_python(class_attribute(type(present(owner)).__mro__, name)) or user_method(owner, "__setattr__"):
        old = get_attribute(owner, name)
        return lambda operand: set_attribute(operators.in_place(kind, old, operand), owner, name)
    return operators.updater(kind, lambda: get_attribute(owner, name), lambda value: set_attribute(value, owner, name))

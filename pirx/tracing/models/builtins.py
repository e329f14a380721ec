"""Python's built-in functions and the methods that every object has."""

from __future__ import annotations

import builtins
import contextlib
import functools
import operator
from collections.abc import Callable
from types import FunctionType, GeneratorType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from pirx.ops import basic
from pirx.tracing.core.containers import COLLECTIONS, MISSING, VIEWS, is_holder, name_of, reachable
from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.markers import Marker, Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, MODELS, Family, Model, model, pure
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import viewed
from pirx.tracing.flow import control, operators
from pirx.tracing.flow.attributes import (
    delete_attribute,
    get_attribute,
    set_attribute,
    standard_attribute,
    store_attribute,
)
from pirx.tracing.flow.classes import instantiate
from pirx.tracing.flow.exceptions import is_tracers_own, natively
from pirx.tracing.flow.folding import are_plain, fold, is_inert, run_natively
from pirx.tracing.flow.iteration import iterate
from pirx.tracing.flow.loops import collect
from pirx.tracing.flow.messages import fill_template, format_field, join_text
from pirx.tracing.flow.methods import user_method
from pirx.tracing.models.prelude.numbers import modular_power
from pirx.tracing.values import prelude, tables, writeback
from pirx.tracing.values.alternatives import is_among_labels, on_each, on_each_label
from pirx.tracing.values.flat import FlatIterator
from pirx.tracing.values.iterators import TracedRange, require_fresh
from pirx.tracing.values.lifting import holds_traced, is_numeric, is_traced, present, python_types, to_traced
from pirx.tracing.values.list_state import state_of
from pirx.tracing.values.traced import Traced, number

pure("builtins", "ascii bin bytes chr complex frozenset hash hex int float oct ord range str tuple bool bytearray")
pure("builtins", "dict_keys dict_values dict_items mappingproxy slice")
pure("_operator")
for _module in ("cmath", "fractions", "statistics", "string", "textwrap", "re", "typing", "enum", "_struct", "array"):
    pure(_module)


def holds_only(target: Any, *samples: str) -> None:
    """Register a function that passes what it is given along, and never looks inside."""
    model(target, *samples, reads_contents=False)(lambda *args, **kwargs: run_natively(target, args, kwargs))


holds_only(slice, "x[f(1, k)]")
holds_only(property, "f(len).fget(x)")
holds_only(staticmethod, "f(len).__func__(x)")
holds_only(classmethod, "f(len).__func__(x)")


@model(len, "f(x)", "f([v for v in x if v > 0])", "f(range(k))", reads_contents=False)
def length(items: Any, /) -> Any:
    if is_among_labels(items):
        return on_each_label(length, items)
    items = present(items)
    if isinstance(items, FlatIterator):
        return number(items.steps.length())
    if isinstance(items, Traced):
        return items.shape[0] if items.ndim else natively(len, np.zeros(()))
    if is_growing(items) or isinstance(items, TracedRange):
        return number(items.count() if isinstance(items, TracedRange) else state_of(items).length)
    if method := user_method(items, "__len__"):
        return call(method, items)
    if isinstance(items, (*COLLECTIONS, *VIEWS)):
        present(viewed(items) if isinstance(items, VIEWS) else None)
        return environment().length(items)
    if isinstance(items, Marker) and hasattr(items.python_types[0], "__len__"):
        items.refuse()
    is_known = is_inert(items) or isinstance(items, np.ndarray | Marker)
    return natively(len, items) if is_known else fold(len, (items,), {})


def ask_type(question: Callable[[type], Any], item: Any) -> Any:
    """The answer, which must be the same for every class that `item` may have."""
    if isinstance(item, Maybe):
        return on_each(functools.partial(ask_type, question), item)
    first, *others = map(question, environment().inputs.classes_of(item) or python_types(item))
    if any(other != first for other in others):
        raise refusal("the type of this value differs from path to path", "Give it one type on every path.")
    return first


def _users_check(name: str, item: Any, classes: Any) -> Any:
    """What a metaclass of the user's answers, if there is one."""
    current().outer.expose(classes)
    for cls in reachable(getattr(classes, "__args__", classes), into_objects=False):
        hook = user_method(cls, name) if isinstance(cls, type) else None
        if isinstance(hook, FunctionType) and is_user_file(hook.__code__.co_filename):
            if cls is not classes:
                raise refusal(f"this would run the `{name}` of {cls.__name__}", "Test for that class alone.")
            return control.truth(call(hook, cls, item))
    return None


@model(issubclass, "f(type(x), np.ndarray)", reads_contents=False)
def _is_subclass(cls: Any, classes: Any, /) -> Any:
    answer = _users_check("__subclasscheck__", cls, classes)
    return environment().asked(issubclass, cls, classes) if answer is None else answer


@model(isinstance, "f(x, np.ndarray)", "f(a, (int, str))", "f(k if a > 0 else None, int)", reads_contents=False)
def _is_instance(item: Any, classes: Any, /) -> Any:
    outer = environment()
    if (answer := _users_check("__instancecheck__", item, classes)) is not None:
        return answer
    if isinstance(item, StandIn) and isinstance(item, classes):
        return True
    if outer.is_live(item) and not isinstance(item, np.ndarray):
        return outer.asked(isinstance, item, classes)
    if is_traced(item) or not getattr(classes, "_is_protocol", False):
        return ask_type(lambda cls: outer.asked(issubclass, cls, classes), item)
    return isinstance(item, classes)


@model(type, "f(x) is np.ndarray", "f(a).__name__", reads_contents=False)
def _type(item: Any, /) -> Any:
    return ask_type(lambda cls: cls, item)


@model(super, "f(collections.Counter, collections.Counter([1])).get(1)", reads_contents=False)
def _super(cls: Any, item: Any, /) -> Any:
    return DECLINED if is_traced(cls) or is_traced(item) else natively(super, cls, item)


@model(callable, "f(x)", "f(x.sum)", reads_contents=False)
def _callable(item: Any, /) -> Any:
    return ask_type(lambda cls: environment().lookup(cls.__mro__, "__call__") is not MISSING, item)


@model(hasattr, "f(x, 'shape')", "f(a, '__len__')", reads_contents=False)
def _has_attribute(item: Any, name: str, /) -> Any:
    if isinstance(item, Maybe):
        return on_each(_has_attribute, item, name)
    if isinstance(item, Traced | Marker) or is_growing(item):
        return ask_type(lambda cls: hasattr(cls, name), item)
    return _get_attribute(item, name, MISSING) is not MISSING


@model(getattr, "f(x, 'T')", "f(x, 'gain', a)", reads_contents=False)
def _get_attribute(item: Any, name: str, *default: Any) -> Any:
    if is_among_labels(name):
        return on_each_label(lambda label: _get_attribute(item, label, *default), name)
    if default and isinstance(item, Traced | Marker):
        return control.choose(_has_attribute(item, name), lambda: get_attribute(item, name), lambda: default[0])
    try:
        return get_attribute(item, name)
    except AttributeError as error:
        if not default or is_tracers_own(error):
            raise
        return default[0]


_BOX = "(box := SimpleNamespace(v=a), {}, vars(box))[2]"
model(setattr, _BOX.format("f(box, 'v', x)"), reads_contents=False)(lambda o, name, v, /: set_attribute(v, o, name))
model(delattr, _BOX.format("f(box, 'v')"), reads_contents=False)(delete_attribute)
model(vars, "f(SimpleNamespace(v=x))", reads_contents=False)(lambda item, /: get_attribute(item, "__dict__"))
model(bool, "f(a)", "f()", reads_contents=False)(lambda item=False, /: control.truth(item))
model(list, "f(x)", "f()", reads_contents=False)(lambda items=(), /: collect(items))
model(tuple, "f(m.shape)", reads_contents=False)(lambda items=(), /: tuple(iterate(items)))
model(abs, "f(x)", "f(-k)")(lambda item, /: operators.unary("Abs", item))
model(str, "f([1, 'v']) + f(2.5)", folds=True)(lambda object="": format_field(object, "s", ""))
model(repr, "f((1, 'v'))", folds=True)(lambda item, /: format_field(item, "r", ""))
model(format, "f(2.5, '.2f')", folds=True)(lambda item, spec="", /: format_field(item, "", spec))


@model(range, "f(k)", "f(n, k, -2)", folds=True)
def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise refusal("`range` takes one to three arguments")
    return TracedRange(*(call(operator.index, bound) if user_method(bound, "__index__") else bound for bound in bounds))


@model(divmod, "f(k, 2)", "f(x, 0.75)", folds=True)
def _divmod(a: Any, b: Any, /) -> Any:
    if method := user_method(a, "__divmod__"):
        return call(method, a, b)
    if user_method(b, "__rdivmod__") and is_numeric(a) and not is_numeric(b):
        raise refusal(f"`divmod` of a number by a {type(b).__name__} is not supported", "Use `//` and `%`.")
    return operators.binary("FloorDiv", a, b), operators.binary("Mod", a, b)


def _pick(kind: str, best: Any, item: Any) -> Any:
    """`max(best, item)` or `min(best, item)`."""
    if all(is_numeric(side) and not to_traced(side).storage for side in (best, item)) and holds_traced(best, item):
        a, b = to_traced(best), to_traced(item)
        # Two ints of one class have no NaN to tell them apart, and `maximum` keeps sizes symbolic.
        if {*a.python_types, *b.python_types} in ({int}, {np.int64}):
            picked = basic.elementwise("maximum" if kind == "Gt" else "minimum", a.held(), b.held())
            return number(basic.as_size(picked) if a.is_weak else picked)
    return control.choose(control.truth(operators.binary(kind, item, best)), lambda: item, lambda: best)


def _extreme(kind: str, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 and not kwargs:
        return functools.reduce(functools.partial(_pick, kind), args)
    items = args if len(args) > 1 else args[0] if kwargs.get("key") else tables.in_any_order(args[0])
    return call(prelude.sequences.extreme, functools.partial(operators.binary, kind), items, **kwargs)


@model(sorted, "f(x)", "f(ids, key=lambda i: -i, reverse=True)", reads_contents=False)
def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = collect(items if key else tables.in_any_order(items))
    ranks = items if key is None else call(list, call(map, key, items))
    current().outer.expose(ranks)
    if not are_plain(ranks, reverse):
        return call(prelude.sequences.ordered, items, ranks, reverse)
    return new([items[at] for at in natively(sorted, range(len(items)), key=ranks.__getitem__, reverse=reverse)])


@model(id, "f(x) == f(x)", reads_contents=False)
def _identity(item: Any) -> int:
    if source := environment().source_of(item):
        return environment().identity(item, source)
    storage = to_traced(item).storage if is_traced(item) and is_numeric(item) else None
    storage = storage or current().node_at(item)
    if storage.links() if storage else isinstance(item, Traced | Maybe):
        raise refusal("which object this is depends on the inputs", "Compare values with `==`.")
    return id(item)


@model(pow, "f(a, 2)", "f(k, n, 7)", folds=True)
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.binary("Pow", base, exp) if mod is None else call(modular_power, base, exp, mod)


def _in_any_order(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda items, /, *args, **kwargs: call(function, tables.in_any_order(items), *args, **kwargs)


model(max, "f(a, b)", "f(ids[1], a > 0, 0)", "f(ids[0] - 9, k)", "f(x, key=abs)", "f(x[:0], default=a)")(
    functools.partial(_extreme, "Gt")
)
model(min, "f(k, n, 3)", "f(x)")(functools.partial(_extreme, "Lt"))
model(sum, "f(x)", "f(ids, start=k)", folds=True)(_in_any_order(prelude.sequences.total))
model(any, "f(v > a for v in x)", folds=True)(_in_any_order(prelude.sequences.any_item))
model(all, "f(x < 2)", folds=True)(_in_any_order(prelude.sequences.all_items))


@model(Family("method", object), "object.__getattribute__(SimpleNamespace(v=x), 'v')", reads_contents=False)
def _object_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner, name = method.__self__, method.__name__
    defining = getattr(method, "__objclass__", owner if name == "__new__" else None)
    if name == "__next__":
        return call(next, owner)
    if isinstance(owner, GeneratorType) and name in ("send", "throw", "close"):
        require_fresh(owner)
        return method(*args)
    if name == "__get__" and isinstance(owner, FunctionType):
        return method(*args)
    if name == "__call__" and defining is type:
        return instantiate(owner, *args, **kwargs)
    if not (isinstance(defining, type) and is_holder(defining)):
        return DECLINED
    if name in ("__setattr__", "__delattr__", "__getattribute__"):
        return (standard_attribute if name == "__getattribute__" else store_attribute)(owner, *args)
    if name == "__new__":
        current().outer.expose(args if issubclass(owner, BaseException) else None)
        return new(method(args[0], iterate(args[1])) if owner is tuple and args[1:] else method(*args, **kwargs))
    if name == "__init__" and defining is not object:
        with writeback.changing(owner) if defining is SimpleNamespace else contextlib.nullcontext():
            return method(*args, **kwargs)
    return method(*args, **kwargs) if defining is object and name in ("__init__", "__eq__") else DECLINED


@model(Family("method", str), "'{} {v}'.format(1, v=[2])", "', '.join(str(i) for i in range(3))")
def _text_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ == "format" and not are_plain(args, kwargs):
        return fill_template(method.__self__, args, kwargs)
    if method.__name__ == "join" and len(args) == 1:
        return join_text(*[part for item in iterate(args[0]) for part in (method.__self__, item)][1:])
    return DECLINED


def _refuse(target: Any, problem: str, way_out: str) -> None:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(f"`{name_of(target)}` cannot be traced, since {problem}", way_out)

    MODELS[target] = Model(refuse, (), folds=False, reads_contents=False)


for _function in (builtins.locals, builtins.globals, builtins.eval, builtins.exec):
    _refuse(_function, "it reaches variables by name at run time", "Name the variables in the code.")
_refuse(memoryview, "it shares an array's memory unseen", "Index the array itself.")
_refuse(np.nditer, "it shares an array's memory unseen", "Loop over `np.ndindex(array.shape)`.")

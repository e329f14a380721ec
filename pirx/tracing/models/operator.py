"""`operator`, whose functions are the operators themselves."""

from __future__ import annotations

import functools
import operator
from typing import Any

from pirx.tracing.core.registry import Family, model
from pirx.tracing.core.trace import call
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import Source
from pirx.tracing.flow import operators
from pirx.tracing.flow.attributes import get_attribute
from pirx.tracing.flow.control import negate, truth
from pirx.tracing.flow.indexing import delete_item, get_item, set_item
from pirx.tracing.flow.operators import compare
from pirx.tracing.models.builtins import holds_only

_SAMPLES = {"MatMult": "f(m, m.T)", **dict.fromkeys(["BitAnd", "BitOr", "BitXor", "LShift", "RShift"], "f(ids, 2)")}
for _kind, _name in operators.SPECIAL_NAMES.items():
    if _kind in ("USub", "UAdd", "Invert", "Abs"):
        model(getattr(operator, _name), "f(ids)", reads_contents=False)(functools.partial(operators.unary, _kind))
        continue
    _sample = _SAMPLES.get(_kind, "f(x, 2)")
    model(getattr(operator, f"__{_name}__"), _sample, reads_contents=False)(functools.partial(operators.binary, _kind))
    if _in_place := getattr(operator, f"i{_name}", None):
        model(_in_place, _sample.replace("m.T", "m.T @ m"), reads_contents=False)(
            functools.partial(operators.in_place, _kind)
        )

model(operator.getitem, "f(x, k)", reads_contents=False)(get_item)
model(operator.setitem, "f(x, k, a)", reads_contents=False)(lambda container, key, v, /: set_item(v, container, key))
model(operator.delitem, "(items := list(x), f(items, k))", reads_contents=False)(delete_item)
model(operator.not_, "f(a)", reads_contents=False)(lambda item, /: negate(truth(item)))
model(operator.truth, "f(k)", reads_contents=False)(truth)
model(operator.contains, "f(ids, k)", reads_contents=False)(lambda items, item, /: compare(["In"], item, items))
model(operator.is_, "f(x, x)", reads_contents=False)(lambda a, b, /: compare(["Is"], a, b))
model(operator.is_not, "f(x, None)", reads_contents=False)(lambda a, b, /: compare(["IsNot"], a, b))
holds_only(operator.itemgetter, "f(k)(x)")
holds_only(operator.attrgetter, "f('T')(m)")
holds_only(operator.methodcaller, "f('clip', a, b)(x)")


@model(Family("call", operator.itemgetter), "operator.itemgetter(0, k)(x)", reads_contents=False)
def _get_items(getter: Any, container: Any, /) -> Any:
    picked = tuple(get_item(container, key) for key in _made_with(getter)[1])
    return picked if len(picked) > 1 else picked[0]


@model(Family("call", operator.attrgetter), "operator.attrgetter('T.shape', 'ndim')(m)", reads_contents=False)
def _get_attributes(getter: Any, owner: Any, /) -> Any:
    picked = tuple(functools.reduce(get_attribute, path.split("."), owner) for path in _made_with(getter)[1])
    return picked if len(picked) > 1 else picked[0]


@model(Family("call", operator.methodcaller), "operator.methodcaller('sum', axis=0)(m)", reads_contents=False)
def _call_method(caller: Any, owner: Any, /) -> Any:
    """With keywords, a partial holds them and the name."""
    make, given = _made_with(caller)
    name, *args = make.args if isinstance(make, functools.partial) else given
    method = get_attribute(owner, name)
    return call(method, *given, **make.keywords) if isinstance(make, functools.partial) else call(method, *args)


def _made_with(getter: Any) -> Any:
    """What a getter or a caller was made with, which only `__reduce__` shows. For an outer one, that is guarded."""
    made = getter.__reduce__()
    if source := environment().source_of(getter):
        environment().identity(getter, source)
        parts = [*made[1], *getattr(made[0], "keywords", {}).values()]
        for part in parts:
            environment().read(Source.pinned(part), part, "an argument", as_input=False)
    return made

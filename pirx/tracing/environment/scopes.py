"""A function as traced code runs it: its globals, closure and defaults are reads."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any, cast

from pirx.tracing.convert.syntax import RUNTIME
from pirx.tracing.core.containers import MISSING, built_in_base, contents_of, reachable
from pirx.tracing.core.locations import is_pirx_file
from pirx.tracing.core.markers import UNBOUND
from pirx.tracing.core.trace import current
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import EQUALS, IS, LENGTH, Pinned, Source
from pirx.tracing.values.lifting import holds_traced, is_numeric, to_traced
from pirx.tracing.values.slots import Variable

Admit = Callable[[Any], Any] | None
_MODULE_NAMES = ("__name__", "__package__", "__spec__", "__loader__", "__builtins__")


class Globals(dict[str, Any]):
    """Python asks `__missing__` each time that the function loads a global."""

    def __init__(self, real: dict[str, Any], builtins: dict[str, Any], admit: Admit) -> None:
        self.real, self._builtins, self._admit = real, builtins, admit
        self.update({name: real[name] for name in _MODULE_NAMES if name in real})

    def __missing__(self, name: str) -> Any:
        for scope in (self.real, self._builtins):
            if (value := environment().item(scope, name, name)) is not MISSING:
                return self._admit(value) if self._admit else value
        raise NameError(f"name {name!r} is not defined")


def _read_cell(source: Source, position: int, cell: CellType, name: str) -> CellType:
    """Functions that share a cell share its twin."""
    outer, held = environment(), source.attribute("__closure__").item(position)
    if id(cell) in outer.state.cells:
        twin, first, _ = outer.state.cells[id(cell)]
        if held != first:
            outer.guard(held, IS, first, name)
        return twin
    if (value := Variable(name, cell).get()) is UNBOUND:
        outer.read(held.then("{0} == type({0})()"), True, name)
    twin = CellType() if value is UNBOUND else CellType(outer.read(held.attribute("cell_contents"), value, name))
    outer.state.cells[id(cell)] = outer.state.cells[id(twin)] = twin, held, cell
    return twin


def _read_defaults(function: FunctionType, source: Source, given: int) -> tuple[Any, Any]:
    outer, code, defaults, named = environment(), function.__code__, function.__defaults__, function.__kwdefaults__
    if given < code.co_argcount:
        held, names = source.attribute("__defaults__"), code.co_varnames[: code.co_argcount][-len(defaults or ()) :]
        outer.guard(held, LENGTH if defaults else EQUALS, defaults and len(defaults), function.__name__)
        defaults = tuple(outer.read(held.item(at), item, names[at]) for at, item in enumerate(defaults or ()))
    if code.co_kwonlyargcount and (named := outer.attribute(function, "__kwdefaults__")):
        named = {name: outer.item(named, name, name) for name in named}
    return defaults, named


def entered(function: FunctionType, code: CodeType, given: int, runtime: Any = None, admit: Admit = None) -> Any:
    """`code` in the scope of `function`, for a call with `given` arguments by position. Each read passes `admit`."""
    scope, defaults, named = function.__globals__, function.__defaults__, function.__kwdefaults__
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    builtins = cast(Any, function).__builtins__
    if isinstance(scope, Globals):  # this trace made the function
        scope = Globals(scope.real, builtins, admit)
    elif not is_pirx_file(code.co_filename):
        source, scope = environment().pin(function), Globals(scope, builtins, admit)
        if not isinstance(source.key, Pinned):
            environment().guard(source.attribute("__globals__"), IS, scope.real, function.__name__)
        cells = {name: _read_cell(source, at, cell, name) for at, (name, cell) in enumerate(cells.items())}
        defaults, named = _read_defaults(function, source, given)
    if admit:
        cells = {name: CellType(admit(Variable(name, cell).get())) for name, cell in cells.items()}
        defaults, named = admit(defaults), admit(named)
    cells[RUNTIME] = CellType(runtime)
    twin = FunctionType(code, scope, function.__name__, defaults, tuple(cells[name] for name in code.co_freevars))
    twin.__kwdefaults__ = named
    return twin


def _is_data(value: Any) -> bool:
    return all(is_numeric(item) or type(item) in (tuple, list, dict) for item in reachable(value, into_objects=False))


def fills_cache(owner: Any, key: Any, value: Any) -> bool:
    """Write to an outer dict or object, if that only fills an empty cache. The function is then traced once more."""
    trace, is_dict = current(), isinstance(owner, dict)
    old = dict.get(owner if is_dict else dict(zip(*contents_of(owner) or ((), ()), strict=True)), key, MISSING)
    is_empty = (old is None or old is MISSING) and environment().is_live(owner)
    if environment().is_guarded and (_is_data(value) or id(owner) in environment().state.owners):
        return False  # it is state
    if not is_empty or trace.region.depth or not (trace.plan and trace.plan.may_fill_caches):
        return False
    if holds_traced(value, into_objects=True):
        if not environment().is_guarded:
            trace.outer.make_constant(to_traced(item).held() for item in reachable(value) if is_numeric(item))
        return False
    cls, kind = built_in_base(owner), "item" if is_dict else "attr"
    store, delete = getattr(cls, f"__set{kind}__"), getattr(cls, f"__del{kind}__")
    environment().filled(lambda: delete(owner, key) if old is MISSING else store(owner, key, old))
    store(owner, key, value)
    return True

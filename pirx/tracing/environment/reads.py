"""The one path from a source to a value and its guard.

Traced code holds the real outer objects. Each is known here with its source, so a read from it has a source too, and
a guard costs what was read. Code that looks into a container by itself must `expose` it first.
"""

from __future__ import annotations

import enum
import operator
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from fractions import Fraction
from types import (
    BuiltinMethodType,
    FunctionType,
    GenericAlias,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    UnionType,
)
from typing import Any, NamedTuple, cast

import numpy as np
from numpy._core.umath import _extobj_contextvar

from pirx.ir.types import Array
from pirx.ops.tensor import Tensor
from pirx.tracing.core.containers import (
    ATOMS,
    CONTAINERS,
    MISSING,
    can_remake,
    class_attribute,
    contents_of,
    is_built_in,
    owner_of,
    root_of,
    stored,
)
from pirx.tracing.core.markers import UNBOUND, Marker, is_growing
from pirx.tracing.core.refusals import Restart, refusal
from pirx.tracing.core.trace import CARRYING, call, current
from pirx.tracing.environment import working_copies
from pirx.tracing.environment.inputs import Inputs, can_be_input
from pirx.tracing.environment.sources import (
    BYTES,
    CONSTANTS,
    DISTINCT,
    ENTRIES,
    EQUALS,
    IS,
    IS_NOT,
    LACKS,
    LAYOUT,
    LENGTH,
    TRAPS,
    TYPE,
    Guard,
    Pinned,
    Source,
    Sources,
    entries,
    is_literal,
    is_packed,
    joined,
    traps_errors,
    viewed,
)
from pirx.tracing.environment.state import State
from pirx.tracing.values.lifting import load
from pirx.tracing.values.prelude.times import timed
from pirx.tracing.values.slots import Variable
from pirx.tracing.values.storage import Storage
from pirx.tracing.values.time_values import is_real_time
from pirx.tracing.values.traced import Traced

IMMUTABLES = (
    *ATOMS,
    UnionType,
    GenericAlias,
    enum.Enum,
    Fraction,
    re.Pattern,
    np.finfo,
    np.iinfo,
    np.ufunc,
    type(np.sum),
    type(NotImplemented),
)
COLLECTIONS = (tuple, frozenset, *CONTAINERS)
VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()), MappingProxyType)
_PINNED = (*IMMUTABLES, slice, type, ModuleType, property, staticmethod, classmethod)
_LEAVES = CONSTANTS | {Traced, np.ndarray}
_OPAQUE = (Marker, np.ndarray, *_PINNED)
_MAX_NUMBER_INPUTS = 256
_MAX_TUPLE_INPUTS = 16
_WHOLE = 1 << 30


class _Known(NamedTuple):
    item: Any
    """It is kept, so that its id stays its own."""
    path: str
    source: Source | None
    """None for the copy of an argument, which is guarded as a whole."""
    key: Hashable = None


class Environment:
    """With `varying`, it serves `jit`: those sources have been seen to change. Without, a program is a snapshot."""

    def __init__(self, taken: Iterable[str], varying: set[Source] | None = None) -> None:
        self.is_guarded, self._varying = varying is not None, set() if varying is None else varying
        self.inputs = Inputs(taken)
        self.state = State()
        self.guards: dict[Hashable, Guard] = {}
        self.arrays: dict[Source, Array] = {}
        self.undo: list[Callable[[], Any]] = []
        """For each cache that the function has filled, what empties it again."""
        self.before_filling: list[Guard] | None = None
        self._results: dict[Source, tuple[Any, Any]] = {}
        self._last: dict[tuple[int, Hashable], tuple[Any, Any]] = {}
        """For a key of a dict or a module, what it held and what was made of that, so that a second read is quick."""
        self._known: dict[int, _Known] = {}
        self._originals: dict[int, tuple[Any, Any, Source]] = {}
        """By id, what stands for an outer object: with that object, and its source."""
        self.passed: dict[int, tuple[Traced, Source]] = {}
        """By the id of an array among the arguments, its input, which serves too where an object holds that array."""
        self.copies: dict[int, working_copies.WorkingCopy] = {}
        """By the id of the outer container."""
        self._roots: dict[int, str] = {}
        self._alike: defaultdict[Any, list[Source]] = defaultdict(list)
        self._containers: defaultdict[type, list[Source]] = defaultdict(list)
        self.viewed: set[int] = set()
        """The ids of the containers that a view or one of Python's iterators may still read."""
        self._exposed: set[int] = set()
        self._copying: set[int] = set()
        self._parameters: dict[Source, tuple[Array, Storage]] = {}
        self._layer_names: dict[int, str] = {}
        self._layer_path = ""

    def __contains__(self, item: Any) -> bool:
        return id(item) in self._known or (isinstance(item, np.ndarray) and id(root_of(item)) in self._roots)

    def path(self, item: Any) -> str | None:
        """How the traced function reaches `item`."""
        if id(item) in self._known:
            return self._known[id(item)].path
        return self._roots.get(id(root_of(item))) if isinstance(item, np.ndarray) else None

    def source_of(self, item: Any) -> Source | None:
        if id(item) in self._originals:
            return self._originals[id(item)][2]
        return self._known[id(item)].source if id(item) in self._known else None

    def is_live(self, item: Any) -> bool:
        """Whether `item` is the outer object itself, so that reads from it need guards."""
        return id(item) in self._known and self._known[id(item)].source is not None

    def guard(self, source: Source, fails: str, expected: Any, name: str) -> None:
        is_trivial = source.base is None and source.key is not None and fails in (IS, TYPE)
        if self.is_guarded and not is_trivial:
            key = source, fails, expected if fails in (LACKS, DISTINCT) or isinstance(expected, Source) else None
            self.guards.setdefault(key, Guard(source, fails, expected, name))

    def filled(self, undo: Callable[[], Any]) -> None:
        """Note that the function fills an empty cache."""
        self.undo.append(undo)
        self.before_filling = self.before_filling or list(self.guards.values())

    def protect(self, copy: Any, path: str) -> None:
        """Refuse writes to a container that stands for the caller's."""
        self._known[id(copy)] = _Known(copy, path, None)

    def stands_for(self, held: Any, original: Any, source: Source) -> Any:
        self._originals[id(held)] = held, original, source
        self._containers[type(original)].append(source)
        return held

    def require_no_traps(self) -> None:
        if traps_errors():
            self.read(Source("traps_errors()"), True, "np.errstate")
            raise refusal(
                "NumPy is set to raise on floating-point errors, and a program cannot", "Leave `np.errstate`."
            )
        self.guard(Source.pinned(_extobj_contextvar.get), TRAPS, _extobj_contextvar.get(), "np.errstate")

    # From a source to a value

    def pin(self, item: Any, path: str = "") -> Source:
        """The source of an object that is outer however it was reached, as a class or a function is."""
        if not self.is_live(item):
            self._require_no_copy(item, path or "a namespace")
            self.read(Source.pinned(item), item, path)
        return self.source_of(item) or Source.pinned(item)

    def read(self, source: Source, value: Any, path: str, as_input: bool = True) -> Any:
        """What traced code gets for `value`, which `source` gives now. Without `as_input`, that is `value` itself."""
        if not as_input:
            return self._guarded(source, value, path)
        if type(value) in working_copies.CLASSES and self.is_copied(source) and id(value) not in self.copies:
            self._copy(source, value, path)
        if taken := self.passed.get(id(value)) or self.copies.get(id(value)):
            if taken[1] != source:
                self.guard(source, IS, taken[1], path)
            return taken[0]
        if source not in self._results or self._results[source][0] is not value:
            result = self._as_input(source, value, path) if self.is_guarded else MISSING
            self._results[source] = value, self._guarded(source, value, path) if result is MISSING else result
        return self._results[source][1]

    def is_copied(self, source: Source) -> bool:
        return source.then("copied") in self._varying

    def prefer_copy(self, container: Any) -> None:
        """Start again with a working copy of this outer container, unless that cannot be or has been tried."""
        source, plan = self.source_of(container), current().plan
        is_namespace = source is None or source.form == "{1}" or source.form.endswith(".__dict__")
        if not self.is_guarded or is_namespace or type(container) not in working_copies.CLASSES:
            return
        assert source is not None and plan is not None
        if not self.is_live(container) and source.chain()[-1] not in plan.constants:  # an argument, taken as a tree
            plan.constants.add(source.chain()[-1])
            raise Restart
        self.expect_to_vary(source.then("copied"))

    def _copy(self, source: Source, container: Any, path: str) -> None:
        if container not in self and id(container) not in self._copying:  # else something has the real one already
            self._copying.add(id(container))
            self.copies[id(container)] = made = working_copies.make(self, container, source, path)
            self.stands_for(made.copy, container, source)

    def _require_no_copy(self, real: Any, path: str) -> None:
        if id(real) in self._copying:
            raise refusal(f"`{path}` is changed, and is also reached in a way that pirx cannot follow", "Use one name.")

    def _as_input(self, source: Source, value: Any, path: str) -> Any:
        """Floats are inputs at once. Ints, flags and sizes make better code as constants, until they change."""
        is_tuple = type(value) is tuple or (
            isinstance(value, tuple) and hasattr(value, "_fields") and can_remake(value)
        )
        if is_tuple and len(value) <= _MAX_TUPLE_INPUTS and value not in self:
            self.guard(source, TYPE, type(value), path)
            self.guard(source, LENGTH, len(value), path)
            items = [self.read(source.item(at), item, joined(path, at)) for at, item in enumerate(value)]
            return self.stands_for(tuple.__new__(type(value), items), value, source) if value else value
        if is_real_time(value) and source in self._varying:
            ticks = self.ticks_at(source, value, path)
            self._varying.add(ticks)
            held = self.read(ticks, value.view(np.int64), path)
            return self.stands_for(call(timed, held, value.dtype), value, source) if type(held) is Traced else MISSING
        if not can_be_input(value) or not (isinstance(value, float | complex | np.inexact) or source in self._varying):
            return MISSING
        key, is_array = self.inputs.key_for(path), isinstance(value, np.ndarray)
        if self.is_given_up(key) or (not is_array and len(self.inputs.optional) >= _MAX_NUMBER_INPUTS):
            return MISSING
        traced = self.inputs.traced_for(
            self.inputs.add(value, source, path, key, any_sizes=True, is_hidden=True), value
        )
        if traced.storage:
            self.arrays[source] = value
        return self.stands_for(traced, value, source)

    def ticks_at(self, source: Source, value: Any, path: str) -> Source:
        """For dates or durations, the source of the ints that hold them."""
        self.guard(source, TYPE, type(value), path)
        self.guard(source.attribute("dtype"), EQUALS, value.dtype, path)
        return source.then("{0}.view({1})", np.int64)

    def is_given_up(self, key: Hashable) -> bool:
        plan = current().plan
        return plan is not None and key in plan.constants

    def _guarded(self, source: Source, value: Any, path: str) -> Any:
        if isinstance(value, Traced | Marker):  # it was put there by this trace
            return value
        if value is MISSING or is_literal(value) or isinstance(value, np.dtype | np.number | np.bool_ | np.character):
            self.guard(source, IS if value is MISSING or type(value) in (bool, type(None)) else EQUALS, value, path)
        elif known := self.source_of(value) if self.is_live(value) else None:
            if known != source:
                self.guard(source, IS, known, path)
        elif isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType) and owner_of(value) is not None:
            self.guard(source, TYPE, type(value), path)
            self._guarded(
                source.attribute("__self__"),
                value.__self__,
                path.rpartition(".")[0] or path * (not isinstance(value, MethodType)),
            )
            part = "__func__" if isinstance(value, MethodType) else "__qualname__"
            self._guarded(source.attribute(part), getattr(value, part), path)
        else:
            self._meet(source, value, path)
        return value

    def _meet(self, source: Source, value: Any, path: str) -> None:
        """An object that is new to this trace. Most are guarded by class, so that one trace serves all such."""
        self._require_no_copy(value, path)
        is_function = isinstance(value, FunctionType)
        if isinstance(value, (*_PINNED, BuiltinMethodType)) or (is_function and "<" not in value.__qualname__):
            self.guard(source, IS, value, path)
            source = Source.pinned(value)
        else:
            self.guard(source, TYPE, type(value), path)
        if isinstance(value, np.void):  # it is a view
            self.guard(source, BYTES, value.tobytes(), path)
        if is_function:
            self.guard(source.attribute("__code__"), IS, value.__code__, path or value.__name__)
        key = None
        self._containers[type(value)].append(source)
        if isinstance(value, np.ndarray):
            path = self._layer_names.get(id(value), path)
            key, self.arrays[source] = self.inputs.key_for(path), value
            self._roots.setdefault(id(root_of(value)), path)
        elif not isinstance(value, (*_PINNED, *COLLECTIONS, BuiltinMethodType)):
            self._alike[value.__code__ if is_function else type(value)].append(source)
        if any(cls.__module__ == "pirx.nn.layer" for cls in type(value).__mro__):
            path = self._name_layer(value, path)
        self._known[id(value)] = _Known(value, path, source, key)
        if isinstance(value, VIEWS):  # so that what is behind it is known to have this name too
            self._guarded(source.then("viewed({0})"), viewed(value), path)

    def _name_layer(self, layer: Any, path: str) -> str:
        """The arrays of the traced layer, or of the only one, keep its own names, so that state dicts fit both."""
        plan = current().plan
        if not self._layer_names and not (path and plan and plan.has_two_layers):
            members = (*layer._arrays().items(), *(("", inner) for inner in layer._layers()))
            self._layer_names, self._layer_path = {id(item): name for name, item in members}, path
            return ""
        if plan and self._layer_path and id(layer) not in self._layer_names:
            plan.has_two_layers = True
            raise Restart
        return path

    # Reads from an outer object

    def attribute(self, owner: Any, name: str, path: str | None = None, is_hooked: bool = False) -> Any:
        """`MISSING` if there is none. With `is_hooked`, the class has hooks, which a guard must not run."""
        if variable := self.state.variable_at(owner, name):
            return _held_in(variable)
        if name == "__dict__":
            self.require_unchanged(owner)
        source = self.pin(owner)
        if path is None:
            path = joined(owner.__name__ if isinstance(owner, ModuleType | type) else self.path(owner), name)
        if is_hooked:
            return self.read(source.then("stored({0}, {1})", name), stored(owner, name), path)
        value = getattr(owner, name, MISSING)
        found = source.then("getattr({0}, {1}, MISSING)", name) if value is MISSING else source.attribute(name)
        return self.read(found, value, path)

    def item(self, container: Any, key: Any, path: str | None = None) -> Any:
        """Of a dict, a list or a tuple, at a constant `key`. `MISSING` if there is none."""
        if id(container) in self.state.owners and (found := self._changed_item(container, key)) is not None:
            return found[0]
        if (
            type(container) is dict
            and (last := self._last.get((id(container), key)))
            and last[0] is container.get(key, MISSING)
        ):
            return last[1]
        result = self._item(container, key, joined(self.path(container), key) if path is None else path)
        if type(container) is dict:
            self._last[id(container), key] = container.get(key, MISSING), result
        return result

    def _changed_item(self, container: Any, key: Any) -> tuple[Any] | None:
        if isinstance(container, list) and (appended := self.state.appended(container)):
            if not is_growing(appended) and -len(appended) <= key < 0:
                return (appended[key],)
            if not is_growing(appended) and key < 0:
                return (self._item(container, key + len(appended), joined(self.path(container), key + len(appended))),)
            if not 0 <= key < len(container):
                self.require_unchanged(container)
        elif isinstance(container, list) and key < 0 and appended is None:
            key += self.length(container)
        variable = self.state.variable_at(container, key)
        return None if variable is None else (_held_in(variable),)

    def last_items(self, history: list[Any], count: int) -> list[Any] | None:
        """`history[-count:]`, at the cost of those items. None if how many were appended depends on the inputs."""
        appended = self.state.appended(history) or []
        if is_growing(appended):
            return None
        wanted = max(count - len(appended), 0)
        source = self.pin(history).then("min(len({0}), {1})", wanted)
        own = self.read(source, min(len(history), wanted), self.path(history) or "a length", as_input=False)
        return [self.item(history, at) for at in range(-min(own + len(appended), count), 0)]

    def require_unchanged(self, owner: Any) -> None:
        if id(owner) in self.state.owners:
            self.prefer_copy(owner)
            raise refusal(
                f"`{self.path(owner) or 'self'}` is read as a whole, and the function also changes it",
                "Read it before the change, or outside the function.",
            )

    def _item(self, container: Any, key: Any, path: str) -> Any:
        source = self.pin(container)
        if not isinstance(container, dict):
            if not -len(container) <= key < len(container):
                self.guard(source, LENGTH, len(container), path)
                return MISSING
            return self.read(source.item(key), container[key], path)
        if not dict.__contains__(container, key):
            self.guard(source, LACKS, key, path)
            return MISSING
        return self.read(source.stored_in(container, key), dict.__getitem__(container, key), path)

    def length(self, container: Any) -> Any:
        if not self.is_live(container):
            if isinstance(container, VIEWS):
                self.require_unchanged(viewed(container))
            return len(container)
        source, path = self.pin(container), self.path(container) or "a length"
        if (
            source.then("grows") in self._varying and type(container) is list
        ):  # its length is an input, so that a history costs nothing
            self._varying.add(source.then("len({0})"))
            before = self.read(source.then("len({0})"), len(container), f"{path}.length")
            return call(operator.add, before, call(len, self.state.appended(container) or ()))
        if not isinstance(container, list):
            self.require_unchanged(viewed(container) if isinstance(container, VIEWS) else container)
        self.guard(source, LENGTH, len(container), path)
        return len(container)

    def lookup(self, classes: Sequence[type], name: str) -> Any:
        """The attribute of the first of `classes` that has it, with no descriptor applied. Else `MISSING`."""
        for cls in classes:
            if variable := self.state.variable_at(cls, name):
                return _held_in(variable)
            value, is_fixed = vars(cls).get(name, MISSING), is_built_in(cls) or id(cls) in current().defined
            if not is_fixed and not str(cls.__module__).startswith(("pirx.tracing.", "pirx.ir.", "pirx.ops.")):
                source, path = self._namespace(cls), f"{cls.__name__}.{name}"
                if value is not MISSING:
                    return self.read(source.item(name), value, path)
                self.guard(source, LACKS, name, path)
            if value is not MISSING:
                return value
        return MISSING

    def _namespace(self, cls: type) -> Source:
        self.guard(Source.pinned(cls).attribute("__mro__"), IS, cls.__mro__, cls.__name__)
        return Source.pinned(viewed(vars(cls)))

    def called(self, function: Any, args: tuple[Any, ...], path: str) -> Any:
        """The result of a function that remembers its results, which the guard asks for again."""
        key = args, repr(args)  # 1 equals 1.0
        return self.read(self.pin(function).then("{0}(*{1}[0])", key), function(*args), path)

    def asked(self, question: Callable[[Any, Any], bool], item: Any, classes: Any) -> bool:
        """`isinstance` or `issubclass`. Its answer changes with a class's bases, or with what is registered."""
        is_settled = isinstance(classes, type) and is_built_in(classes) and not isinstance(item, type)
        if not is_settled and not (
            type(classes) is type and is_built_in(item if question is issubclass else type(item))
        ):
            source = self.pin(item).then(f"{question.__name__}({{0}}, {{1}})", Pinned(classes))
            self.guard(source, IS, question(item, classes), "which classes an object is of")
        return question(item, classes)

    def expose(self, item: Any, depth: int = _WHOLE, attributes: bool = False) -> None:
        """Guard what containers hold, down to `depth`. An object counts if its value decides `==`, or `attributes`."""
        if type(item) in _LEAVES:
            return
        pending, seen = [(item, depth)], set()
        while pending:
            item, depth = pending.pop()
            if type(item) in _LEAVES or isinstance(item, _OPAQUE) or id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, VIEWS):
                source, behind = self.source_of(item), viewed(item)
                inner = self._guarded(source.then("viewed({0})"), behind, self.path(item) or "") if source else behind
                pending.append((inner, depth))
            elif (
                isinstance(item, COLLECTIONS)
                or attributes
                or class_attribute(type(item).__mro__, "__eq__") is not object.__eq__
            ):
                self.require_unchanged(item)
                if self.is_live(item) and id(item) not in self._exposed:
                    self._guard_entries(item)
                pending += [(inner, depth - 1) for inner in entries(item)] if depth > 1 else ()

    def _guard_entries(self, container: Any) -> None:
        self._exposed.add(id(container))
        source, items, path = self.pin(container), entries(container), self.path(container) or ""
        source = source if type(container) in (list, tuple) else source.then("entries({0})")
        if all(map(is_literal, items)):
            whole = source.then(
                "({0})"
            )  # a source of its own, so that a change shows apart from one of length or class
            if whole in self._varying and type(container) in (list, deque) and working_copies.holds_numbers(container):
                self.prefer_copy(container)
            self.guard(whole, ENTRIES, items, path)
            return
        self.guard(source, LENGTH, len(items), path)
        keys = () if isinstance(container, set | frozenset) else (contents_of(container) or [()])[0]
        for at, item in enumerate(items):
            self._guarded(source.item(at), item, joined(path, keys[at]) if at < len(keys) else path)

    def is_identical(self, a: Any, b: Any) -> bool | None:
        """`a is b`, or None unless both come from outside."""
        sources = [source for side in (a, b) if (source := self.source_of(side))]
        if len(sources) < 2:
            return None
        first, second = (self._originals.get(id(side), (side, side))[1] for side in (a, b))
        self.guard(sources[0], IS if first is second else IS_NOT, sources[1], "which arguments are one object")
        return first is second

    def identity(self, item: Any, source: Source) -> int:
        """`id(item)`."""
        original = self._originals.get(id(item), (item, item))[1]
        self.guard(source, IS, original, "which object an argument is")
        return id(original)

    # For `writes`

    @property
    def is_carrying(self) -> bool:
        """Whether this is a snapshot that takes writes, as its program's state."""
        plan = current().plan
        return not self.is_guarded and plan is not None and CARRYING in plan.applied

    @property
    def takes_writes(self) -> bool:
        return self.is_guarded or self.is_carrying

    def has_changes(self) -> bool:
        is_written = (traced.held().content is not value for value, traced in self.inputs.traced.items())
        return self.is_guarded and (
            bool(self.state.changes) or any(made.is_changed() for made in self.copies.values()) or any(is_written)
        )

    def value_read(self, source: Source) -> Any:
        return self._results.get(source, (None,))[0]

    def expect_to_vary(self, source: Source) -> None:
        """Start again with `source` as an input, unless it is one."""
        if source not in self._varying:
            self._varying.add(source)
            raise Restart

    # Arrays

    def is_variable(self, array: Array) -> bool:
        """Whether it is a parameter or a hidden input, and no constant."""
        known = self._known.get(id(array))
        return known is not None and not self.is_given_up(known.key) and (not self.is_guarded or can_be_input(array))

    def must_be_traced(self, array: Array) -> bool:
        """In a snapshot, NumPy may compute on outer integers at once. Floats stay parameters."""
        return (self.takes_writes or array.dtype.kind == "f") and self.is_variable(array)

    def stand_in(self, array: Array) -> Traced:
        _, path, source, key = self._known[id(array)]
        assert source is not None
        if not self.is_guarded:
            content = Tensor(self.inputs.parameter(array, path, key))
            storage = Storage(content, current().root, None if self.is_carrying else path)
            storage.name, self._parameters[source] = path, (array, storage)
            return Traced(content, storage)
        value = self.inputs.add(array, source, path, key, any_sizes=False, is_hidden=True)
        traced = self.inputs.traced_for(value, array)
        self._originals[id(traced)] = traced, array, source
        return traced

    def lies_in_order(self, array: Traced) -> bool:
        """Whether `array` is an input with the strides of C order. A snapshot takes every input so."""
        if not self.is_guarded or id(array) not in self._originals:
            return any(array is given for given in self.inputs.traced.values())
        _, original, source = self._originals[id(array)]
        return bool(self.read(source.then("is_packed({0})"), is_packed(original), "a layout", as_input=False))

    def has_varied(self, source: Source) -> bool:
        return source in self._varying

    def require_unshared(self, written: Collection[Hashable]) -> None:
        """A snapshot copies each array, so a write to one of these storages must not be meant to reach another."""
        for array, storage in self._parameters.values():
            for other in self.arrays.values() if storage in written else ():
                if other is not array and np.shares_memory(array, other):
                    raise refusal(
                        f"the function writes to `{storage.name}`, which shares memory with `{self.path(other)}`",
                        "Keep a `.copy()`.",
                    )

    def make_constant(self, tensors: Iterable[Tensor]) -> None:
        """If a value that tracing needs comes from outer values alone, start again with those as constants."""
        plan = current().plan
        for tensor in sorted(tensors, key=lambda tensor: (tensor.dtype.kind == "f", tensor.ndim)):  # weights go last
            if plan and (keys := self.inputs.keys_behind(tensor)):
                plan.constants |= keys
                raise Restart

    def finish(self) -> None:
        """Call this last. The arrays that are inputs are checked as they are passed."""
        for known in self._known.values() if self.copies else ():
            self._require_no_copy(stored(known.item, "__dict__"), f"{known.path}.__dict__")
        passed = {entry.source for entry in self.inputs.listed}
        for source, array in self.arrays.items():
            name = self.path(array) or ""
            if source in passed:
                self.guards.pop((source, TYPE, None), None)
                continue
            self.guard(source, LAYOUT, (array.dtype, array.shape), name)
            if not self.is_variable(array):
                if array.dtype.hasobject:
                    raise refusal(f"`{name}` is an array of objects", "Keep them in a list.")
                self.guard(source, BYTES, array.tobytes(), name)
        copied = (self._originals[id(made.copy)][1] for made in self.copies.values())
        changed = [self._containers[cls] for cls in dict.fromkeys(map(type, (*self.state.owners.values(), *copied)))]
        cells = list(dict.fromkeys(source for _, source, _ in self.state.cells.values())) * bool(self.state.changes)
        for sources in (*self._alike.values(), *changed, cells):  # the trace took them for different objects
            if len(set(sources)) > 1:  # a property may give a new object each time
                self.guard(sources[0], DISTINCT, Sources(dict.fromkeys(sources)), "which objects are one")


def _held_in(variable: Variable) -> Any:
    return MISSING if (value := variable.get()) is UNBOUND else load(value)


def has_hooks(owner: Any) -> bool:
    return any(
        isinstance(class_attribute(type(owner).__mro__, hook), FunctionType)
        for hook in ("__getattr__", "__getattribute__")
    )


def environment() -> Environment:
    return cast(Environment, current().outer)

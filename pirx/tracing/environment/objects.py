"""The one path from a source to a value and its guard.

Traced code holds the real outer objects. Each is known here with its source, so a read from it has a source too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy._core.umath import _extobj_contextvar

from pirx.ir.types import Array
from pirx.ops.tensor import Tensor
from pirx.tracing.core.containers import COLLECTIONS, IMMUTABLES, MISSING, VIEWS, can_remake, owner_of, stored
from pirx.tracing.core.markers import Marker
from pirx.tracing.core.refusals import Restart, refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment import working_copies
from pirx.tracing.environment.arrays import OuterArrays
from pirx.tracing.environment.inputs import Inputs, can_be_input
from pirx.tracing.environment.sources import (
    BYTES,
    DISTINCT,
    EQUALS,
    IS,
    IS_NOT,
    LACKS,
    LAYOUT,
    LENGTH,
    TRAPS,
    TYPE,
    Guard,
    Source,
    Sources,
    is_literal,
    is_packed,
    joined,
    traps_errors,
    viewed,
)
from pirx.tracing.environment.state import State
from pirx.tracing.values.prelude.times import timed
from pirx.tracing.values.time_values import is_real_time
from pirx.tracing.values.traced import Traced

PINNED = (*IMMUTABLES, slice, type, ModuleType, property, staticmethod, classmethod)
"""An object of these is guarded by its identity."""
_MAX_NUMBER_INPUTS = 256
_MAX_TUPLE_INPUTS = 16


class _Known(NamedTuple):
    item: Any
    """It is kept, so that its id stays its own."""
    path: str
    source: Source | None
    """None for the copy of an argument, which is guarded as a whole."""


class OuterObjects:
    """The outer objects that a trace has met, and its guards.

    Under `jit`, `varying` has the sources that were seen to change. With None, the program is a snapshot, unguarded.
    """

    def __init__(self, taken: Iterable[str], varying: set[Source] | None = None) -> None:
        self.is_guarded, self._varying = varying is not None, set() if varying is None else varying
        self.inputs = Inputs(taken)
        self.state = State()
        self.guards: dict[Hashable, Guard] = {}
        self.arrays = OuterArrays(self.inputs, self.is_guarded)
        self.undo: list[Callable[[], Any]] = []
        """For each cache that the function has filled, what empties it again."""
        self.before_filling: list[Guard] | None = None
        """The guards as they were when it first filled one."""
        self._results: dict[Source, tuple[Any, Any]] = {}
        self._known: dict[int, _Known] = {}
        self._originals: dict[int, tuple[Any, Any, Source]] = {}
        """By id, what stands for an outer object: with that object, and its source."""
        self.passed: dict[int, tuple[Traced, Source]] = {}
        """By the id of an array among the arguments, its input, which serves too where an object holds that array."""
        self.copies: dict[int, working_copies.WorkingCopy] = {}
        """By the id of the outer container."""
        self._alike: defaultdict[Any, list[Source]] = defaultdict(list)
        self._containers: defaultdict[type, list[Source]] = defaultdict(list)
        """By class, the sources that the trace takes for different objects. `finish` guards that they are."""
        self._copying: set[int] = set()

    def __contains__(self, item: Any) -> bool:
        return id(item) in self._known or (isinstance(item, np.ndarray) and self.arrays.path_of(item) is not None)

    def path(self, item: Any) -> str | None:
        """How the traced function reaches `item`."""
        if id(item) in self._known:
            return self._known[id(item)].path
        return self.arrays.path_of(item) if isinstance(item, np.ndarray) else None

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
        if self.inputs.is_given_up(key) or (not is_array and len(self.inputs.optional) >= _MAX_NUMBER_INPUTS):
            return MISSING
        traced = self.inputs.traced_for(
            self.inputs.add(value, source, path, key, any_sizes=True, is_hidden=True), value
        )
        if traced.storage:
            self.arrays.by_source[source] = value
        return self.stands_for(traced, value, source)

    def ticks_at(self, source: Source, value: Any, path: str) -> Source:
        """For dates or durations, the source of the ints that hold them."""
        self.guard(source, TYPE, type(value), path)
        self.guard(source.attribute("dtype"), EQUALS, value.dtype, path)
        return source.then("{0}.view({1})", np.int64)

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
        if isinstance(value, (*PINNED, BuiltinMethodType)) or (is_function and "<" not in value.__qualname__):
            self.guard(source, IS, value, path)
            source = Source.pinned(value)
        else:
            self.guard(source, TYPE, type(value), path)
        if isinstance(value, np.void):  # it is a view
            self.guard(source, BYTES, value.tobytes(), path)
        if is_function:
            self.guard(source.attribute("__code__"), IS, value.__code__, path or value.__name__)
        self._containers[type(value)].append(source)
        if isinstance(value, np.ndarray):
            path = self.arrays.add(value, source, path)
        elif not isinstance(value, (*PINNED, *COLLECTIONS, BuiltinMethodType)):
            self._alike[value.__code__ if is_function else type(value)].append(source)
        if any(cls.__module__ == "pirx.nn.layer" for cls in type(value).__mro__):
            path = self.arrays.name_layer(value, path)
        if isinstance(value, VIEWS):  # so that what is behind it is known to have this name too
            self._guarded(source.then("viewed({0})"), viewed(value), path)
        self._known[id(value)] = _Known(value, path, source)

    # Identity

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

    # What varies from call to call

    @property
    def is_carrying(self) -> bool:
        return self.arrays.is_carrying

    @property
    def takes_writes(self) -> bool:
        return self.is_guarded or self.is_carrying

    def value_read(self, source: Source) -> Any:
        return self._results.get(source, (None,))[0]

    def has_varied(self, source: Source) -> bool:
        return source in self._varying

    def expect_to_vary(self, source: Source) -> None:
        """Start again with `source` as an input, unless it is one."""
        if source not in self._varying:
            self._varying.add(source)
            raise Restart

    def make_constant(self, tensors: Iterable[Tensor]) -> None:
        """If a value that tracing needs comes from outer values alone, start again with those as constants."""
        plan = current().plan
        for tensor in sorted(tensors, key=lambda tensor: (tensor.dtype.kind == "f", tensor.ndim)):  # weights go last
            if plan and (keys := self.inputs.keys_behind(tensor)):
                plan.constants |= keys
                raise Restart

    # Arrays

    def stand_in(self, array: Array) -> Traced:
        traced, source = self.arrays.stand_in(array)
        if self.is_guarded:
            self._originals[id(traced)] = traced, array, source
        return traced

    def lies_in_order(self, array: Traced) -> bool:
        """Whether `array` is an input with the strides of C order. A snapshot takes every input so."""
        if not self.is_guarded or id(array) not in self._originals:
            return any(array is given for given in self.inputs.traced.values())
        _, original, source = self._originals[id(array)]
        return bool(self.read(source.then("is_packed({0})"), is_packed(original), "a layout", as_input=False))

    def finish(self) -> None:
        """Add the guards that depend on all that the trace has read. An input's array is checked as it is passed."""
        for known in self._known.values() if self.copies else ():
            self._require_no_copy(stored(known.item, "__dict__"), f"{known.path}.__dict__")
        passed = {entry.source for entry in self.inputs.listed}
        for source, array in self.arrays.by_source.items():
            name = self.path(array) or ""
            if source in passed:
                self.guards.pop((source, TYPE, None), None)
                continue
            self.guard(source, LAYOUT, (array.dtype, array.shape), name)
            if not self.arrays.is_variable(array):
                if array.dtype.hasobject:
                    raise refusal(f"`{name}` is an array of objects", "Keep them in a list.")
                self.guard(source, BYTES, array.tobytes(), name)
        copied = (self._originals[id(made.copy)][1] for made in self.copies.values())
        changed = [self._containers[cls] for cls in dict.fromkeys(map(type, (*self.state.owners.values(), *copied)))]
        cells = list(dict.fromkeys(source for _, source, _ in self.state.cells.values())) * bool(self.state.changes)
        for sources in (*self._alike.values(), *changed, cells):  # the trace took them for different objects
            if len(set(sources)) > 1:  # a property may give a new object each time
                self.guard(sources[0], DISTINCT, Sources(dict.fromkeys(sources)), "which objects are one")

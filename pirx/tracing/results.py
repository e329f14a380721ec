"""Turns what a function returns into a program's outputs, their structure, and the code that `jit` rebuilds it with."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.ir import Structure, Value
from pirx.ir.structure import LEAF, flatten, split
from pirx.ir.types import BOOL
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Tensor
from pirx.tracing.core.containers import IMMUTABLES, can_remake, contents_of, remade
from pirx.tracing.core.markers import UNBOUND, UNUSED, Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.environment.generators import commit
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import Script, Source, is_name
from pirx.tracing.environment.state import Change, Drawn
from pirx.tracing.ties import Ties
from pirx.tracing.values import tables
from pirx.tracing.values.items import Choice, Group, ItemType, Leaf, shared_out
from pirx.tracing.values.lifting import is_numeric, load, python_types, to_tensor, to_traced
from pirx.tracing.values.list_state import state_of
from pirx.tracing.values.prelude.queues import Deque
from pirx.tracing.values.prelude.tables import Dict, Set
from pirx.tracing.values.prelude.times import Times
from pirx.tracing.values.time_values import as_times
from pirx.tracing.values.traced import PYTHON_TYPES, Traced

_NO_ITEM = Leaf(BOOL, (), False, BOOL, BOOL)
_NOTHING = Structure("constant")


def _cannot_return(result: Any) -> Exception:
    return refusal(
        f"the function returns a {python_types(result)[0].__name__}",
        "Return arrays and numbers, alone or in tuples, lists, dicts or plain objects.",
    )


def _level(result: Any) -> tuple[Structure, list[Any]]:
    if isinstance(result, Times):
        raise refusal(
            f"the function returns {result.dtype}, and a program has only numbers", "Return `.view(np.int64)`."
        )
    if isinstance(result, StandIn):
        raise refusal(
            f"the function returns a {result.stands_for.__name__} whose contents depend on the inputs",
            "Return a list, such as `sorted(found)` or `list(table.items())`.",
        )
    current().outer.expose(result, depth=1, attributes=True)
    contents, cls = contents_of(result), type(result)
    if contents is None or not can_remake(result) or isinstance(result, set | deque):
        raise _cannot_return(result)
    level = split(result) if isinstance(result, tuple | list | dict) else None
    level = level or (Structure("dataclass", (), contents[0], cls.__name__, cls), contents[1])
    if any(type(key) not in (str, int) for key in level[0].keys):
        raise _cannot_return(result)
    return level


def _numbers(column: Any, is_weak: bool, classes: Sequence[type], *flags: Any) -> list[Any]:
    """The items of a column in their own classes. Each of `flags` says which are of one of `classes`."""
    if len(column) and column[0].ndim:
        if not flags:
            return [item.tolist() for item in column]
        return [_numbers(item, is_weak, classes, *own) for item, *own in zip(column, *flags, strict=True)]
    items = np.asarray(column).tolist() if is_weak else list(column)
    for cls, is_of_class in zip(classes, flags, strict=True):
        for at in np.flatnonzero(is_of_class):
            items[at] = cls(items[at] if cls is complex else items[at].real)
    return items


class Results:
    """In `lines`, `o0` and so on are the `outputs`, and `e0` the `extras`, which only `jit` needs."""

    def __init__(self, script: Script, is_stateful: bool = False) -> None:
        self.is_stateful = is_stateful
        self.outputs: list[Value] = []
        self.extras: list[Value] = []
        self.lines: list[str] = []
        self.sources: list[Source] = []
        """`s0` and so on: what is returned as it was read."""
        self.stores: list[str] = []
        self.commit = ""
        self._ties = Ties(self.lines, self._extra, is_strict=is_stateful)
        self._constant = script.constant
        self._made: dict[int, tuple[Any, str]] = {}

    def _output(self, tensor: Tensor | TensorList) -> str:
        self.outputs.append(tensor.value)
        return f"o{len(self.outputs) - 1}"

    def add(self, result: Any) -> tuple[Structure, str]:
        """Its structure, and an expression for it. An object that is returned twice is built once."""
        outer, result = environment(), result if isinstance(result, Maybe) else load(result)
        source = outer.source_of(result)
        structure, code = (
            (_NOTHING, "") if source and (self.is_stateful or isinstance(result, StandIn)) else self._parts(result)
        )
        if source:
            return structure, self._source(source)
        if id(result) not in self._made:
            self._made[id(result)] = result, (name := f"r{len(self._made)}")
            if outer.is_guarded:
                self._ties.assign(name, result, code)
        return structure, self._made[id(result)][1]

    def _source(self, source: Source) -> str:
        self.sources.append(source)
        return f"s{len(self.sources) - 1}"

    def _extra(self, item: Any) -> str:
        if isinstance(item, Source):
            return self._source(item)
        if not isinstance(item, Traced | Tensor | TensorList):
            return self._constant(item)
        self.extras.append(item.value)
        return f"e{len(self.extras) - 1}"

    def store(self, change: Change) -> None:
        """Make a change to an outer object, once every value has been built."""
        value, condition = change.variable.get(), ""
        if isinstance(value, Maybe) and value.otherwise is UNBOUND:
            value, condition = value.value, f"if {self._extra(value.is_set)}: "
        if value is not UNBOUND and value is not UNUSED:
            made = None if isinstance(value, Maybe) else self._made.get(id(load(value)))
            owner, code = self._source(change.owner), (made or self.add(value))[1]
            if change.store is setattr and is_name(change.key):
                self.stores.append(f"{condition}{owner}.{change.key} = {code}")
            else:
                store, key = self._constant(change.store), self._constant(change.key)
                self.stores.append(f"{condition}{store}({owner}, {key}, {code})")

    def store_draws(self, generators: Sequence[Drawn]) -> None:
        """The call starts over if another thread has drawn meanwhile, so this comes before any other change."""
        if any(op.name == "callback" for op in current().builder.log):
            raise refusal("a callback might draw from the generator that the function draws from", "Draw outside.")
        changes = (
            f"({self._source(source.base)}, {self._source(source)}, {self._extra(variable.get())})"
            for _, variable, source in generators
            if source and source.base
        )
        self.commit = f"if not {self._constant(commit)}({', '.join(changes)}): continue"

    def _parts(self, result: Any) -> tuple[Structure, str]:
        if isinstance(result, Maybe):
            is_set, (first, then), (second, otherwise) = (
                self._output(result.is_set),
                *map(self.add, (result.value, result.otherwise)),
            )
            return Structure("either", (first, second)), f"{then} if {is_set} else {otherwise}"
        if is_growing(result):
            state = state_of(result)
            columns: list[str] = []
            item = self._items(state.item_type, state.columns, columns)
            structure = LEAF if item == LEAF else Structure("rows", (item,))
            return structure, f"{self._constant(structure)}.build(iter(({', '.join(columns)},)))"
        if environment().is_guarded and isinstance(timed := as_times(result), Times):
            structure, code = self.add(timed.ticks)
            return structure, f"{code}.view({self._constant(timed.dtype)})"
        if environment().is_guarded and isinstance(result, Dict | Set | Deque):
            return self._container(result)
        if is_numeric(result):
            return LEAF, self._number(result)
        if result is None or isinstance(result, str):
            return flatten(result)[0], self._constant(result)
        outer = environment()
        if (
            outer.is_guarded
            and (outer.is_live(result) or isinstance(result, IMMUTABLES))
            and not isinstance(result, tuple | list | dict)
        ):
            return _NOTHING, "None" if outer.is_live(result) else self._constant(result)
        if result in outer and not isinstance(result, tuple | list | dict) and not dataclasses.is_dataclass(result):
            raise _cannot_return(result)
        level, items = _level(result)
        parts = list(map(self.add, items))
        listed = "".join(f"{code}, " for _, code in parts)
        if type(result) in (tuple, list):
            code = f"({listed})" if type(result) is tuple else f"[{listed}]"
        else:
            like = remade(result, (), ())
            code = f"{self._constant(functools.partial(remade, like, level.keys))}([{listed}])"
        return dataclasses.replace(level, children=tuple(child for child, _ in parts)), code

    def _container(self, stand_in: Any) -> tuple[Structure, str]:
        """A dict, a set or a deque with traced content is built from the list of its rows."""
        structure, rows = self.add(tables.rows_in(stand_in))
        cls, options = stand_in.stands_for, [getattr(stand_in, name, None) for name in ("default_factory", "maxlen")]
        factory, limit = (self.add(option)[1] for option in options)
        rows = f"dict({rows})" if issubclass(cls, dict) else rows
        given = f"{factory}, {rows}" if cls is defaultdict else f"{rows}, {limit}" if cls is deque else rows
        return structure, f"{self._constant(cls)}({given})"

    def _number(self, result: Any) -> str:
        output = self._output(to_tensor(result))
        if not isinstance(result, Traced | np.ndarray | Value):
            return self._constant(result)
        traced = to_traced(result)
        if traced.form == "array":
            return output if traced.ndim else f"{self._constant(np.asarray)}({output})"
        cls = PYTHON_TYPES[traced.dtype.kind] if traced.is_weak else None
        code = f"{self._constant(operator.index if cls is int else cls)}({output})" if cls else output
        for dtype, flag in traced.python_kinds.items() if environment().is_guarded else ():
            own = output if dtype.kind == "c" else f"{output}.real"
            code = f"{PYTHON_TYPES[dtype.kind].__name__}({own}) if {self._extra(flag)} else {code}"
        return code

    def _items(self, item_type: ItemType | None, columns: Sequence[TensorList], codes: list[str]) -> Structure:
        """The structure of one item of a traced list. `codes` gains an expression for each of its leaves."""
        if isinstance(item_type, Leaf):
            codes.append(self._column(item_type, *columns))
            return LEAF
        if isinstance(item_type, Group):
            level, _ = _level(item_type.like)
            children = tuple(self._items(*part, codes) for part in shared_out(item_type, columns))
            return dataclasses.replace(level, children=children)
        if isinstance(item_type, Choice):
            for place, constant in enumerate(item_type.constants, 1):
                if not (constant is None or isinstance(constant, str)):
                    raise _cannot_return(constant)
                codes.append(self._output(_differs(columns[0], place)))
            item = self._items(item_type.child, columns[1:], codes)
            for constant in reversed(item_type.constants):
                item = Structure("either", (item, flatten(constant)[0]))
            return item
        if item_type is None:
            return _NOTHING
        return Structure("rows", (self._items(item_type.child or _NO_ITEM, columns, codes),))

    def _column(self, leaf: Leaf, values: TensorList, *flags: TensorList) -> str:
        output = self._output(values)
        if not (leaf.kinds and environment().is_guarded):
            return output
        classes = self._constant([PYTHON_TYPES[kind.kind] for kind in leaf.python_kinds])
        return f"{self._constant(_numbers)}({output}, {leaf.is_weak}, {classes}, {', '.join(map(self._extra, flags))})"


def _differs(codes: TensorList, place: int) -> TensorList:
    def append(index: Tensor, flags: TensorList) -> list[TensorList]:
        return [flags.appended(codes.get(index) != place)]

    flags: TensorList = counted_loop(codes.length, [TensorList.of(BOOL, codes.type.rank)], append)[0]
    return flags

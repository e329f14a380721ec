"""Turns what a function returns into a program's outputs, and the structure that nests them again."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from pirx.ir import Structure, Value
from pirx.ir.structure import LEAF, flatten, split
from pirx.ir.types import BOOL
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Tensor
from pirx.tracing import lists, runtime
from pirx.tracing.items import Choice, Group, ItemType, Leaf, shared_out
from pirx.tracing.lifting import is_numeric, present, to_tensor
from pirx.tracing.markers import Maybe, StandIn
from pirx.tracing.refusals import refusal

_NO_ITEM = Leaf(BOOL, (), False, BOOL, BOOL)


def _cannot_return(result: Any) -> Exception:
    return refusal(
        f"the function returns a {type(result).__name__}",
        "Return arrays and numbers, alone or in tuples, lists, dicts, named tuples or dataclasses.",
    )


def _level(result: Any) -> tuple[Structure, list[Any]]:
    if isinstance(result, StandIn):
        raise refusal(
            f"the function returns a {result.stands_for.__name__} whose contents depend on the inputs",
            "Return a list, such as `sorted(found)` or `list(table.items())`.",
        )
    level = split(result)
    if level is None or any(type(key) not in (str, int) for key in level[0].keys):
        raise _cannot_return(result)
    return level


def flatten_result(result: Any, outputs: list[Value]) -> Structure:
    result = runtime.load(result)
    if isinstance(result, Maybe):
        outputs.append(result.is_set.value)
        return Structure("either", (flatten_result(result.value, outputs), flatten_result(result.otherwise, outputs)))
    result = present(result)
    if lists.is_growing(result):
        state = lists.state_of(result)
        item = _flatten_items(state.item_type, state.columns, outputs)
        return LEAF if item == LEAF else Structure("rows", (item,))
    if is_numeric(result):
        outputs.append(to_tensor(result).value)
        return LEAF
    if result is None or isinstance(result, str):
        return flatten(result)[0]
    level, items = _level(result)
    return dataclasses.replace(level, children=tuple(flatten_result(item, outputs) for item in items))


def _differs(codes: TensorList, place: int) -> Value:
    def append(index: Tensor, flags: TensorList) -> list[TensorList]:
        return [flags.appended(codes.get(index) != place)]

    flags: TensorList = counted_loop(codes.length, [TensorList.of(BOOL, codes.type.rank)], append)[0]
    return flags.value


def _flatten_items(item_type: ItemType | None, columns: Sequence[TensorList], outputs: list[Value]) -> Structure:
    """The structure of one item of a traced list."""
    if isinstance(item_type, Leaf):
        outputs.append(columns[0].value)
        return LEAF
    if isinstance(item_type, Group):
        level, _ = _level(item_type.like)
        parts = dict(zip(item_type.keys, shared_out(item_type, columns), strict=True))
        keys = item_type.keys if isinstance(item_type.like, tuple) else level.keys or item_type.keys
        return dataclasses.replace(
            level, children=tuple(_flatten_items(parts[key][0], parts[key][1], outputs) for key in keys)
        )
    if isinstance(item_type, Choice):
        for constant in item_type.constants:
            if not (constant is None or isinstance(constant, str)):
                raise _cannot_return(constant)
        outputs += [_differs(columns[0], place) for place in range(1, len(item_type.constants) + 1)]
        item = _flatten_items(item_type.child, columns[1:], outputs)
        for constant in reversed(item_type.constants):
            item = Structure("either", (item, flatten(constant)[0]))
        return item
    if item_type is None:
        return Structure("constant")
    return Structure("rows", (_flatten_items(item_type.child or _NO_ITEM, columns, outputs),))

"""Which values depend on which."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pirx.ir import Effect, ListType, Operation, TensorType, Value
from pirx.ir.core import fed_by, sources
from pirx.ir.registry import CONTROL_OPS, lookup


def downstream(starts: Iterable[Value], admits: Callable[[Value], bool]) -> set[Value]:
    """`starts`, and what is computed from them by way of values that `admits` accepts."""
    return _closure(starts, lambda value: (fed for use in value.uses for fed in fed_by(*use)), admits)


def upstream(ends: Iterable[Value], admits: Callable[[Value], bool]) -> set[Value]:
    """`ends`, and what they are computed from by way of values that `admits` accepts."""
    return _closure(ends, sources, admits)


def _closure(
    starts: Iterable[Value], neighbours: Callable[[Value], Iterable[Value]], admits: Callable[[Value], bool]
) -> set[Value]:
    found = set(pending := list(starts))
    while pending:
        for value in neighbours(pending.pop()):
            if value not in found and admits(value):
                found.add(value)
                pending.append(value)
    return found


def is_unrepeatable(op: Operation) -> bool:
    """Whether running `op` again on the same operands may show, as a random draw or a callback does."""
    return op.name not in (*CONTROL_OPS, "check") and lookup(op.name).effect is Effect.EFFECTFUL


def holds_floats(value: Value) -> bool:
    """A complex number is a pair of them."""
    return isinstance(value.type, TensorType | ListType) and value.type.dtype.kind in "fc"


def _stops_gradients(value: Value) -> bool:
    steering = value.produced_by("with_gradient")
    return bool(value.produced_by("stop_gradient") or (steering and steering.attrs["formula"] == "holding"))


def active_values(targets: Iterable[Value], outputs: Iterable[Value]) -> set[Value]:
    """The floats through which a derivative flows between `targets` and `outputs`."""
    varied = downstream(targets, lambda value: holds_floats(value) and not _stops_gradients(value))
    return upstream(filter(varied.__contains__, outputs), varied.__contains__)

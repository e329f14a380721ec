"""Runs two programs on the same inputs and finds the first value in which they differ.

The first run keeps a hash of each value, the second compares with them, and a third fetches the one that differed.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pirx.errors import ArgumentError, LimitError, RunError
from pirx.inspector.diff import Diff
from pirx.inspector.follower import LoopFollower, Stop
from pirx.inspector.imported import dialects, lowered_with_origins
from pirx.inspector.listing import Listing
from pirx.inspector.recorder import flat_inputs
from pirx.inspector.text import printable
from pirx.inspector.values import Stats, first_unequal, identical, largest_difference, number, stats_of
from pirx.ir import Operation, Program, Value
from pirx.ir.differences import error_and_norm
from pirx.ops.array_list import ArrayList
from pirx.ops.interpreter import interpret
from pirx.runtime import as_primitives

_MAX_KEPT_BYTES = 2**31
_Hearer: TypeAlias = Callable[[Value, Mapping[Value, Any], Mapping[Operation, int]], None]


@dataclass(frozen=True)
class Sighting:
    """A value in one of the runs. `iterations` gives the loops around it, outermost first."""

    name: str
    op: Operation | None
    """None for an input."""
    text: str
    stats: Stats
    operands: dict[str, Stats]
    iterations: dict[Operation, int]


@dataclass(frozen=True)
class Comparison:
    first: tuple[Sighting, Sighting] | None
    largest_difference: float | None
    outcomes: list[str]
    """How the outputs, or the ways in which the runs ended, differ."""
    detail: str = ""
    """Where in them the first values differ."""

    @property
    def is_equal(self) -> bool:
        return self.first is None and not self.outcomes


class _Listener(LoopFollower):
    def __init__(self, hear: _Hearer, max_steps: int | None) -> None:
        super().__init__(max_steps)
        self.hear = hear

    def on_op(self, op: Operation, values: Mapping[Value, Any]) -> None:
        for result in op.results:
            self.hear(result, values, self.running)

    def on_iteration(self, op: Operation, index: int, values: Mapping[Value, Any]) -> None:
        super().on_iteration(op, index, values)
        for arg in op.regions[0].block.args:
            self.hear(arg, values, self.running)

    def on_exit(self, op: Operation, iterations: int, values: Mapping[Value, Any]) -> None:
        super().on_exit(op, iterations, values)
        self.on_op(op, values)


def _digest(content: Any) -> int:
    if isinstance(content, ArrayList):  # each item was compared when it was made
        return hash((len(content), len(content) and _digest(content[-1])))
    return hash((content.shape, content.dtype.char, content.tobytes()))


class _Side:
    """One of the programs. It is shown in the terms of `listing`, and runs as `program`, which has only primitives."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.program, self.origins = lowered_with_origins(listing.program)
        self.lowered = {origin: value for value, origin in self.origins.items()}
        self.inputs: list[Any] = []

    def run(self, hear: _Hearer, max_steps: int | None) -> list[Any] | str:
        """The outputs, or why there are none."""
        given = dict(zip(self.program.inputs, self.inputs, strict=True))
        try:
            for value in given:
                hear(value, given, {})
            return interpret(self.program, self.inputs, observer=_Listener(hear, max_steps))
        except (RunError, Stop) as error:
            return printable(str(error))

    def sighting(self, value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> Sighting:
        listing, origin = self.listing, self.origins[value]
        op = origin.op or (origin.block.parent_op if origin.block else None)
        held = ((operand, self.lowered.get(operand)) for operand in (op.operands if op else ()))
        operands = {listing.spelt[operand]: stats_of(values[v]) for operand, v in held if v and v in values}
        text = listing.op_text(op) if op else "the input"
        return Sighting(listing.spelt[origin], op, text, stats_of(values[value]), operands, dict(running))


def _pairs(diff: Diff, old: _Side, new: _Side) -> dict[Value, list[Value]]:
    """For each value that the new program computes, those of the old one that it should equal."""
    pairs = defaultdict(list)
    for x, y in diff.counterparts():
        if x in old.lowered and y in new.lowered:
            # A change to a constant or a weight is listed; here it shows in the first value computed from it.
            ends = old.lowered[x], new.lowered[y]
            if not any(end.produced_by("parameter") or end.produced_by("constant") for end in ends):
                pairs[ends[1]].append(ends[0])
    return dict(pairs)


def _is_far(old: Any, new: Any, max_error: float) -> bool:
    """Whether the error's norm passes this share of the old value's. A list's items are compared as they are made."""
    if isinstance(old, ArrayList) or isinstance(new, ArrayList):
        return len(old) != len(new)
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return True
    error, norm = error_and_norm(np.ravel(new), np.ravel(old))
    return not error <= max_error * norm


def compare_runs(
    diff: Diff, leaves: Callable[[Program], Sequence[Any]], max_steps: int | None, max_error: float | None = None
) -> Comparison:
    """`leaves` gives the inputs, for the old program as primitives. Ops are matched as the files have them.

    With a `max_error`, the first run keeps whole values, and the second passes over small errors.
    """
    if max_error is not None and not max_error >= 0:
        raise ArgumentError(f"`max_error` should be a number from 0 up, not {max_error}")
    if dialects(diff.old.program) != dialects(diff.new.program):  # only their primitives are alike
        diff = Diff(as_primitives(diff.old.program), as_primitives(diff.new.program))
    old, new = _Side(diff.old), _Side(diff.new)
    given = leaves(old.program)
    if len(given) != len(new.program.inputs):
        raise ArgumentError(
            f"A takes {len(given)} inputs and B takes {len(new.program.inputs)}, so they cannot run alike"
        )
    old.inputs, new.inputs = flat_inputs(old.program, given), flat_inputs(new.program, given)
    partners = _pairs(diff, old, new)
    olds, room = [value for values in partners.values() for value in values], _MAX_KEPT_BYTES
    kept: dict[Value, Any] = {value: array("q") if max_error is None else [] for value in olds}
    counts: Counter[Value] = Counter()
    seen: list[tuple[Sighting, Any]] = []
    wanted: list[tuple[Value, int]] = []

    def remember(value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        nonlocal room
        if value in kept and max_error is None:
            kept[value].append(_digest(values[value]))
        elif value in kept:
            kept[value].append(values[value])
            if (room := room - getattr(values[value], "nbytes", 0) - 128) < 0:
                raise LimitError(
                    "a comparison by error keeps up to 2 GiB of values: use smaller inputs, or fewer steps"
                )

    def differs(before: Any, now: Any) -> bool:
        return bool(before != _digest(now)) if max_error is None else _is_far(before, now, max_error)

    def compare(value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        if not wanted and value in partners:
            count, counts[value], now = counts[value], counts[value] + 1, values[value]
            wanted.extend((p, count) for p in partners[value] if count < len(kept[p]) and differs(kept[p][count], now))
            if wanted:
                seen.append((new.sighting(value, values, running), values[value]))

    def fetch(value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        if value is wanted[0][0]:
            counts[value] += 1
            if counts[value] > wanted[0][1]:
                seen.append((old.sighting(value, values, running), values[value]))
                raise Stop

    outcomes = _outcomes(old.run(remember, max_steps), new.run(compare, max_steps))
    if not wanted:
        return Comparison(None, None, outcomes)
    counts.clear()
    old.run(fetch, max_steps)
    (after, new_content), (before, old_content) = seen
    gap = largest_difference(old_content, new_content)
    return Comparison((before, after), gap, outcomes, first_unequal(old_content, new_content))


def _outcomes(old: list[Any] | str, new: list[Any] | str) -> list[str]:
    if isinstance(old, str) or isinstance(new, str):
        return [f"{side} did not finish: {end}" for side, end in (("A", old), ("B", new)) if isinstance(end, str)]
    if len(old) != len(new):
        return [f"number of outputs: {len(old)} -> {len(new)}"]
    lines = []
    for index, (a, b) in enumerate(zip(old, new, strict=True)):
        if not identical(a, b):
            gap = largest_difference(a, b)
            size = "" if gap is None else f" (largest difference {number(gap)})"
            lines.append(f"output {index}: {stats_of(a).text} -> {stats_of(b).text}{size}")
    return lines

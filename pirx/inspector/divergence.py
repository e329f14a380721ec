"""Runs two programs on the same inputs and finds the first value in which they differ.

The first run keeps a hash of each value, the second compares with them, and a third fetches the one that differed.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pirx.errors import ArgumentError, RunError
from pirx.inspector.diff import Diff
from pirx.inspector.recorder import LoopFollower, Stop, flat_inputs
from pirx.inspector.text import printable
from pirx.inspector.values import Stats, identical, largest_difference, number, stats_of
from pirx.ir import Operation, Program, Value
from pirx.ops.array_list import ArrayList
from pirx.ops.interpreter import interpret


@dataclass(frozen=True)
class Sighting:
    """A value in one of the runs. `iterations` gives the loops around it, outermost first."""

    name: str
    op: Operation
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

    @property
    def is_equal(self) -> bool:
        return self.first is None and not self.outcomes


class _Listener(LoopFollower):
    def __init__(
        self, hear: Callable[[Value, Mapping[Value, Any], Mapping[Operation, int]], None], max_steps: int | None
    ) -> None:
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

    def run(self, program: Program, inputs: Sequence[Any]) -> list[Any] | str:
        """The outputs, or why there are none."""
        try:
            return interpret(program, inputs, observer=self)
        except (RunError, Stop) as error:
            return printable(str(error))


def _digest(content: Any) -> int:
    if isinstance(content, ArrayList):  # each item was compared when it was made
        return hash((len(content), len(content) and _digest(content[-1])))
    return hash((content.shape, content.dtype.char, content.tobytes()))


def compare_runs(diff: Diff, leaves: Sequence[Any], max_steps: int | None) -> Comparison:
    """`diff` is that of two programs of primitives, and `leaves` are the old one's inputs."""
    old_inputs = flat_inputs(diff.old.program, leaves)
    if len(leaves) != len(diff.new.program.inputs):
        raise ArgumentError(
            f"A takes {len(leaves)} inputs and B takes {len(diff.new.program.inputs)}, so they cannot run alike"
        )
    new_inputs = flat_inputs(diff.new.program, leaves)
    # A parameter's change is listed with the weights; here it shows in the first value computed from it.
    partners = {new: old for old, new in diff.values.items() if not old.produced_by("parameter")}
    digests: defaultdict[Value, array[int]] = defaultdict(lambda: array("q"))
    counts: Counter[Value] = Counter()
    seen: list[tuple[Sighting, Any]] = []
    wanted: list[tuple[Value, int]] = []

    def sight(side: Any, value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        op = value.op or list(running)[-1]
        operands = {side.spelt[v]: stats_of(values[v]) for v in op.operands}
        found = Sighting(side.spelt[value], op, side.op_text(op), stats_of(values[value]), operands, dict(running))
        seen.append((found, values[value]))

    def remember(value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        digests[value].append(_digest(values[value]))

    def compare(value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        if not wanted and (old := partners.get(value)):
            count, counts[value] = counts[value], counts[value] + 1
            if count < len(digests[old]) and digests[old][count] != _digest(values[value]):
                wanted.append((old, count))
                sight(diff.new, value, values, running)

    def fetch(value: Value, values: Mapping[Value, Any], running: Mapping[Operation, int]) -> None:
        if value is wanted[0][0]:
            counts[value] += 1
            if counts[value] > wanted[0][1]:
                sight(diff.old, value, values, running)
                raise Stop

    old_end = _Listener(remember, max_steps).run(diff.old.program, old_inputs)
    outcomes = _outcomes(old_end, _Listener(compare, max_steps).run(diff.new.program, new_inputs))
    if not wanted:
        return Comparison(None, None, outcomes)
    counts.clear()
    _Listener(fetch, max_steps).run(diff.old.program, old_inputs)
    (new, new_content), (old, old_content) = seen
    return Comparison((old, new), largest_difference(old_content, new_content), outcomes)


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

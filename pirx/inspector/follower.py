"""Observers that know where in its loops a run is, and how each run of a loop ended."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pirx.errors import ArgumentError, RunError
from pirx.inspector.text import plural
from pirx.inspector.values import identical
from pirx.ir import Operation, Value
from pirx.ops.interpreter import Observer

_MAX_TESTS = 6
_PASSES_THROUGH = ("logical_not", "cast", "reshape", "ensure_shape", "broadcast_to", "reduce_any", "reduce_all")


class Stop(Exception):
    """Ends a run from inside an observer."""


class LoopFollower(Observer):
    """Knows which iteration of which loops a run is in, and ends the run after `max_steps` of them."""

    def __init__(self, max_steps: int | None) -> None:
        if max_steps is not None and max_steps < 0:
            raise ArgumentError(f"`max_steps` cannot be negative, as {max_steps} is")
        self.max_steps, self.steps = max_steps, 0
        self.running: dict[Operation, int] = {}  # outermost first

    def on_iteration(self, op: Operation, index: int, values: Mapping[Value, Any]) -> None:
        self.running[op] = index
        self.steps += 1
        if self.max_steps is not None and self.steps > self.max_steps:
            raise Stop(f"the limit of {plural(self.max_steps, 'step')} was reached")

    def on_exit(self, op: Operation, iterations: int, values: Mapping[Value, Any]) -> None:
        self.running.pop(op, None)


class Decider(NamedTuple):
    """An op that decided a loop's condition, with the values that it had then."""

    op: Operation
    operands: list[Any]
    result: Any


@dataclass
class LoopRun:
    """One run of a loop so far. `trips` counts the times that its body was entered."""

    path: tuple[int, ...]
    trips: int = 0
    finished: bool = False
    deciders: list[Decider] = field(default_factory=list)
    """The ops that decided the latest test of the condition."""
    carried: Sequence[Any] = ()
    tested: int = 0
    """The iteration at whose start `carried` and `deciders` were taken."""
    changed_at: list[int] = field(default_factory=list)


class RunFollower(LoopFollower):
    """Also follows each run of each loop, and stops one that can never end.

    A subclass fills in `computed`, `entered` and `left`. `events` counts what the interpreter has reported, so a
    second run can stop where a first one did.
    """

    def __init__(self, max_steps: int | None, max_events: int | None = None) -> None:
        super().__init__(max_steps)
        self.max_events, self.events = max_events, 0
        self.values: Mapping[Value, Any] = {}
        self.runs: dict[Operation, LoopRun] = {}  # the latest of each loop
        self.faulted: Operation | None = None

    def computed(self, op: Operation) -> None:
        """A primitive has run."""

    def entered(self, op: Operation, region: int) -> None:
        """A region of an `if` or a `while` is about to run."""

    def left(self, op: Operation, is_done: bool) -> None:
        """An `if` or a `while` has its results, or else the whole run has ended inside the `while`."""

    def _hear(self, values: Mapping[Value, Any]) -> None:
        if self.events == self.max_events:
            raise Stop("it was interrupted")
        self.values, self.events = values, self.events + 1

    def on_op(self, op: Operation, values: Mapping[Value, Any]) -> None:
        self._hear(values)
        self.computed(op)

    def on_branch(self, op: Operation, taken: bool, values: Mapping[Value, Any]) -> None:
        self._hear(values)
        self.entered(op, 0 if taken else 1)

    def on_iteration(self, op: Operation, index: int, values: Mapping[Value, Any]) -> None:
        self._hear(values)
        run = self._after_test(op, index, op.regions[0].block.args)
        super().on_iteration(op, index, values)
        if index and index not in run.changed_at:
            raise Stop("an iteration changed no carried value, so the loop would never end")
        run.trips += 1
        self.entered(op, 0)

    def on_exit(self, op: Operation, iterations: int, values: Mapping[Value, Any]) -> None:
        self._hear(values)
        if op.name == "while":
            self._after_test(op, iterations, op.results).finished = True
        super().on_exit(op, iterations, values)
        self.left(op, True)

    def on_fault(self, op: Operation, error: RunError, values: Mapping[Value, Any]) -> None:
        self.values, self.faulted = values, op

    def leave_loops(self) -> None:
        """Close the loops in which the run was cut short."""
        while self.running:
            self.left(self.running.popitem()[0], False)

    def passed_out(self, op: Operation) -> Sequence[Value]:
        """The values that have become the results of an `if` or a `while`."""
        if op.name == "if":
            return op.regions[0 if self.values[op.operands[0]].item() else 1].block.yielded
        return (op.regions[0].block.yielded if self.runs[op].trips else op.operands)[1:]

    def _after_test(self, op: Operation, index: int, holders: Sequence[Value]) -> LoopRun:
        body, carried = op.regions[0].block, [self.values[value] for value in holders]
        if index == 0:
            self.runs[op] = LoopRun(tuple(self.running.values()), changed_at=[0] * len(carried))
        run = self.runs[op]
        before = dict(zip(body.args, run.carried, strict=False))  # the interpreter holds the next ones already
        run.deciders = self._deciders(
            (body.yielded if index else op.operands)[0], lambda v: before[v] if v in before else self.values[v]
        )
        if index:
            pairs = zip(run.changed_at, run.carried, carried, strict=True)
            run.changed_at = [since if identical(old, new) else index for since, old, new in pairs]
        run.carried, run.tested = carried, index
        return run

    def _deciders(self, go: Value, content: Callable[[Value], Any]) -> list[Decider]:
        """The ops that gave `go` its value: comparisons, found through logic and through the flags of `break`."""
        found: list[Decider] = []
        pending, seen = [go], set()
        while pending and len(found) < _MAX_TESTS:
            value = pending.pop()
            op = value.op
            if op is None or op.name == "constant" or value in seen:
                continue
            seen.add(value)
            if op.name == "if":
                source = op.regions[0 if content(op.operands[0]).item() else 1].block.yielded[value.index]
                is_computed = source.op is not None and source.op.name != "constant"
                pending.append(source if is_computed else op.operands[0])
            elif op.name == "while":
                pending.append(self.passed_out(op)[value.index])
            elif op.name in ("logical_and", "logical_or") and content(value).size == 1:
                pending += [v for v in reversed(op.operands) if content(v).item() == content(value).item()]
            elif op.name in _PASSES_THROUGH and op.operands[0].op and op.operands[0].tensor_type.dtype == bool:
                pending.append(op.operands[0])
            else:
                found.append(Decider(op, list(map(content, op.operands)), content(value)))
        return found

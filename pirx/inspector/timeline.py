"""A run as a tree of iterations, each with its own values and counts. A replay keeps as many as it is asked for."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pirx.inspector.follower import LoopRun, RunFollower, Stop
from pirx.inspector.replay import Replay
from pirx.ir import Block, Operation, Value

Address: TypeAlias = Sequence[tuple[Operation | None, int]]
"""An iteration, as the loop and the index at each depth. None stands for any loop."""
_MAX_QUOTA = 1000
_LEAD_UP = 8  # iterations before one that matters


@dataclass(eq=False)
class Frame:
    """One iteration of a loop, or the whole run."""

    running: dict[Operation, int]
    values: dict[Value, Any] = field(default_factory=dict)
    """What it carried in and computed, outside its inner loops."""
    entries: Counter[Block] = field(default_factory=Counter)
    """How often it entered each region, at any depth."""
    inner: dict[Operation, InnerLoop] = field(default_factory=dict)
    is_cut_short: bool = False

    def leads_to(self, address: Address) -> bool:
        steps = zip(self.running.items(), address, strict=False)
        return all(index == wanted and loop in (op, None) for (op, index), (loop, wanted) in steps)


@dataclass
class InnerLoop:
    """The run of a loop that lies directly in a frame."""

    wanted: Collection[int]
    frames: list[Frame] = field(default_factory=list)
    end: Any = None


def spread(trips: int, quota: int) -> Collection[int]:
    """At most `quota` of a run's iterations: the first ones, the last ones, and evenly spaced ones between."""
    if trips <= quota:
        return range(trips)
    head, tail = quota // 4, quota // 8
    between = quota - head - tail
    spaced = (head + (trips - tail - head - 1) * step // max(between - 1, 1) for step in range(between))
    return {*range(head), *spaced, *range(trips - tail, trips)}


def innermost_loop(block: Block | None) -> Operation | None:
    op = block.parent_op if block else None
    return op if op is None or op.name == "while" else innermost_loop(op.parent)


def affordable_quota(replay: Replay, cost: Callable[[Value], int], budget: int) -> int:
    """The most iterations that can be kept of each run of each loop, if their values are to cost `budget` in all."""
    costs: Counter[Operation | None] = Counter()
    for value in replay.program.global_block().values():
        costs[innermost_loop(value.block)] += cost(value)
    loops = [(op, innermost_loop(op.parent)) for op in replay.program.walk() if op in replay.trips]

    def total(quota: int) -> int:
        frames: dict[Operation | None, int] = {None: 1}
        for op, outer in loops:
            frames[op] = min(replay.trips[op].total, frames[outer] * min(quota, replay.trips[op].most))
        return sum(frames[op] * (costs[op] + 1) for op, _ in loops)

    return bisect.bisect_right(range(1, _MAX_QUOTA + 1), budget, key=total)


class Timeline(RunFollower):
    """Keeps `quota` iterations of each run of a loop, and those at `pinned` with the few that lead up to them.

    A value is kept as `keep` gives it, and the end of a loop's run as `keep_end` does.
    """

    def __init__(
        self,
        replay: Replay,
        quota: int,
        pinned: Sequence[Address],
        keep: Callable[[Value, Any], Any],
        keep_end: Callable[[Operation, LoopRun], Any],
    ) -> None:
        super().__init__(replay.max_steps, replay.events)
        self.replay, self.quota, self.pinned, self.keep, self.keep_end = replay, quota, pinned, keep, keep_end
        self.root = Frame({})
        self.open: list[Frame | None] = [self.root]  # by depth, with None for an iteration that is not kept
        self.ended_runs: Counter[Operation] = Counter()
        self.reached: Operation | Block | None = None
        """The last op that ran, or the region that was last entered."""
        self.values = dict(zip(replay.program.inputs, replay.inputs, strict=True))
        self._note(replay.program.inputs)

    def around(self, index: int) -> Collection[int]:
        """The iterations to keep for the sake of a pinned one."""
        return range(index - _LEAD_UP, index + 2)

    def closed(self, frame: Frame) -> None:
        """A kept iteration is over."""

    def _note(self, defined: Sequence[Value]) -> None:
        if frame := self.open[-1]:
            frame.values.update((value, self.keep(value, self.values[value])) for value in defined)

    def _inner_loop(self, frame: Frame, op: Operation) -> InnerLoop:
        if op not in frame.inner:
            depth, trips = len(frame.running), self.replay.trips.get(op)
            wanted = set(spread(trips.at_most(self.ended_runs[op]), self.quota) if trips else ())
            for address in self.pinned:
                if len(address) > depth and address[depth][0] in (op, None) and frame.leads_to(address):
                    wanted.update(self.around(address[depth][1]))
            frame.inner[op] = InnerLoop(wanted)
        return frame.inner[op]

    def _close_to(self, depth: int, is_cut_short: bool = False) -> None:
        while len(self.open) > depth + 1:
            if frame := self.open.pop():
                frame.is_cut_short = is_cut_short
                self.closed(frame)

    def on_iteration(self, op: Operation, index: int, values: Mapping[Value, Any]) -> None:
        self._close_to(len(self.running) - (op in self.running))
        self.reached = op
        super().on_iteration(op, index, values)

    def computed(self, op: Operation) -> None:
        self.reached = op
        self._note(op.results)

    def entered(self, op: Operation, region: int) -> None:
        self.reached = block = op.regions[region].block
        for frame in filter(None, self.open):
            frame.entries[block] += 1
        if op.name == "while":
            inner = self._inner_loop(outer, op) if (outer := self.open[-1]) else None
            self.open.append(None)
            if inner and self.running[op] in inner.wanted:
                self.open[-1] = kept = Frame(dict(self.running))
                inner.frames.append(kept)
                self._note(block.args)

    def left(self, op: Operation, is_done: bool) -> None:
        if op.name == "while":
            self._close_to(len(self.running), not is_done)
            if frame := self.open[-1]:
                self._inner_loop(frame, op).end = self.keep_end(op, self.runs[op])
            self.ended_runs[op] += 1
        if is_done:
            self._note(op.results)


class Seeker(Timeline):
    """Keeps the first iteration at `address` in full, and stops there."""

    def __init__(self, replay: Replay, address: Address, keep_end: Callable[[Operation, LoopRun], Any]) -> None:
        super().__init__(replay, 0, [address], lambda _, content: content, keep_end)
        self.found: Frame | None = None

    def around(self, index: int) -> Collection[int]:
        return [index]

    def closed(self, frame: Frame) -> None:
        if self.found is None and len(frame.running) == len(self.pinned[0]):
            self.found = frame
            captured = list(frame.running)[-1].regions[0].block.captures()
            frame.values = {value: self.values[value] for value in captured} | frame.values
            if not frame.is_cut_short:
                raise Stop

"""What it takes to repeat a recorded run, so that the record itself can stay small."""

from __future__ import annotations

import zlib
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, RunError
from pirx.inspector.follower import RunFollower, Stop
from pirx.ir import Operation, Program
from pirx.ir.types import Array
from pirx.ops.array_list import own_copy, run_time_value
from pirx.ops.interpreter import interpret

_COUNTED_RUNS = 100_000


class TripCounts:
    """The trips of each run of one loop, so that a replay knows beforehand which iteration is the last."""

    def __init__(self) -> None:
        self.runs = self.total = self.fewest = self.most = 0
        self._each = array("q")

    def add(self, trips: int) -> None:
        self.fewest, self.most = min(self.fewest, trips) if self.runs else trips, max(self.most, trips)
        self.runs, self.total = self.runs + 1, self.total + trips
        if self.runs <= _COUNTED_RUNS:
            self._each.append(trips)

    def at_most(self, run: int) -> int:
        """Exact, but for a loop's very late runs."""
        return self._each[run] if run < len(self._each) else self.most


def _checksums(parameters: Mapping[str, Array]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(each).data) for each in parameters.values()]


class Replay:
    """It has its own copy of the inputs. Weights may be too large for that, so a change to one is only noticed."""

    def __init__(self, program: Program, inputs: Sequence[Any], max_steps: int | None) -> None:
        self.program, self.max_steps = program, max_steps
        self.inputs = [run_time_value(v.type, own_copy(x)) for v, x in zip(program.inputs, inputs, strict=True)]
        self.parameters = dict(program.parameters)
        self._checksums = _checksums(self.parameters)
        self.events = 0
        self.trips: dict[Operation, TripCounts] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Ops can only be copied as parts of their program, so they go by position."""
        return self.__dict__ | {"trips": list(map(self.trips.get, self.program.walk()))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        pairs = zip(state["program"].walk(), state["trips"], strict=True)
        self.__dict__ = state | {"trips": {op: counts for op, counts in pairs if counts}}

    def run(self, follower: RunFollower) -> None:
        if _checksums(self.parameters) != self._checksums:
            raise ArgumentError("a weight was written to after this run was recorded; call `pirx.debug` again")
        with suppress(RunError, Stop):
            interpret(self.program, self.inputs, self.parameters, follower)
        follower.leave_loops()

"""Runs a program on the interpreter and records what its control flow did."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pirx.errors import RunError
from pirx.inspector import record
from pirx.inspector.branches import first_work, is_written
from pirx.inspector.describer import Describer
from pirx.inspector.follower import RunFollower, Stop
from pirx.inspector.listing import Listing, region_label
from pirx.inspector.nonfinite import Tracker
from pirx.inspector.replay import Replay, TripCounts
from pirx.inspector.sources import Sources
from pirx.inspector.text import place
from pirx.inspector.values import Series, stats_of
from pirx.ir import Block, Operation, Program, Value
from pirx.ir.program import result_structure
from pirx.ops.array_list import own_copy, run_time_value
from pirx.ops.interpreter import interpret
from pirx.runtime.binding import Binder

_KEPT_ITERATIONS, _KEPT_PASSES = 1000, 200
_WATCHED_BYTES = 64 << 20


def flat_inputs(program: Program, leaves: Sequence[Any]) -> list[Any]:
    """One checked value for each input, as the interpreter takes them."""
    binder = Binder(program)
    inputs = binder.convert(leaves)
    binder.check_sizes(inputs)
    return [run_time_value(value.type, given) for value, given in zip(program.inputs, inputs, strict=True)]


def watched_values(listing: Listing, name: str) -> list[Value]:
    """Every value of the variable `x`, or the one value `%x.1`."""
    versions = re.compile(re.escape(name) + r"(\.\d+)*")
    return [value for value, text in listing.names.items() if versions.fullmatch(text)] or [listing.find(name)]


class _Scene(NamedTuple):
    """The run as a NaN was made. It is taken cheaply, since a loop may make a new one in every iteration."""

    at: Operation | Value
    operands: dict[Value, Any]
    running: dict[Operation, int]
    lead_up: Mapping[Series[Any], Sequence[Any]]
    """The latest items of the series that were growing, which are kept if this NaN is blamed."""


def _iteration(path: tuple[int, ...], carried: Sequence[Any]) -> record.Iteration:
    return record.Iteration(path, list(map(stats_of, carried)))


class _Recorder(RunFollower):
    def __init__(self, describer: Describer, watch: Iterable[str], max_steps: int | None) -> None:
        super().__init__(max_steps)
        self.describer, self.tracker = describer, Tracker(self.scene)
        self.entries: Counter[Block] = Counter()
        self.trips: defaultdict[Operation, TripCounts] = defaultdict(TripCounts)
        self.iterations: defaultdict[Operation, Series[record.Iteration]] = defaultdict(
            lambda: Series(_iteration, _KEPT_ITERATIONS)
        )
        self.passes: defaultdict[Operation, Series[record.Pass]] = defaultdict(
            lambda: Series(describer.loop_pass, _KEPT_PASSES)
        )
        self.watches = {name: watched_values(describer.listing, name) for name in watch}
        self.is_watched = {value for values in self.watches.values() for value in values}
        self.watched: dict[Value, Series[tuple[int, record.Watched]]] = {}

    # Following the run

    def computed(self, op: Operation) -> None:
        if op.results:
            self.watch(op.results, op)
            self.tracker.computed(op, self.values)

    def entered(self, op: Operation, region: int) -> None:
        block = op.regions[region].block
        self.entries[block] += 1
        if op.name == "while":
            self.tracker.moved(block.args, (block.yielded if self.running[op] else op.operands)[1:])
            self.iterations[op].offer(tuple(self.running.values()), self.runs[op].carried)
            self.watch(block.args, op)

    def left(self, op: Operation, is_done: bool) -> None:
        if op.name == "while":
            self.trips[op].add(self.runs[op].trips)
            self.passes[op].offer(self.runs[op])
        if is_done:
            self.tracker.moved(op.results, self.passed_out(op))
            self.watch(op.results, op)

    def watch(self, defined: Sequence[Value], op: Operation | None) -> None:
        for value in filter(self.is_watched.__contains__, defined):
            content = self.values[value]
            if value not in self.watched:
                affordable = _WATCHED_BYTES // (getattr(content, "nbytes", 1 << 20) + 1)
                self.watched[value] = Series(self.kept_in_full, min(max(affordable, 8), _KEPT_ITERATIONS))
            self.watched[value].offer(self.events, value, op, tuple(self.running.values()), content)

    def kept_in_full(
        self, time: int, value: Value, op: Operation | None, path: tuple[int, ...], content: Any
    ) -> tuple[int, record.Watched]:
        name = self.describer.listing.spelt[value]
        return time, record.Watched(name, place(op) if op else "", path, own_copy(content))

    def scene(self, value: Value) -> _Scene:
        operands = value.op.operands if value.op and value.op.operands else [value]
        growing: list[Series[Any]] = [*(self.iterations[loop] for loop in self.running), *self.watched.values()]
        lead_up = {series: tuple(series.latest) for series in growing}
        return _Scene(value.op or value, {v: self.values[v] for v in operands}, dict(self.running), lead_up)

    # Describing it

    def ended_at(self) -> record.Moment | None:
        op = self.faulted or next(reversed(self.running), None)
        operands = {value: self.values[value] for value in self.faulted.operands} if self.faulted else {}
        return self.describer.moment(op, operands, self.running) if op else None

    def loops(self, lead_up: Mapping[Series[Any], Sequence[Any]]) -> Iterator[record.Loop]:
        for op in filter(self.trips.__contains__, self.describer.ops):
            carried = [self.describer.listing.spelt[arg] for arg in op.regions[0].block.args]
            trips, series = self.trips[op], self.iterations[op]
            counts = trips.runs, trips.total, trips.fewest, trips.most
            kept = self.passes[op].items(), series.items(lead_up.get(series, ()))
            yield record.Loop(self.describer.site(op), carried, *counts, *kept)

    def decided(self) -> list[Operation]:
        """The `if` and `while` ops that ran."""
        ran = {*self.trips, *(block.parent_op for block in self.entries)}
        return [op for op in self.describer.ops if op in ran]

    def never_entered(self) -> Iterator[record.Unentered]:
        site = self.describer.site
        for op in self.decided():
            for index, block in enumerate(op.blocks()):
                if block in self.entries:
                    continue
                if op.name == "while" or is_written(op, self.describer.sources):
                    yield record.Unentered(site(op), region_label(op, index), site(block.ops[0]))
                elif work := first_work(block):
                    yield record.Unentered(site(op), "code", site(work))


def record_run(
    program: Program, inputs: Sequence[Any], watch: Iterable[str], max_steps: int | None, sources: Sources
) -> record.RunRecord:
    """Record a run of a program of primitives, on what `flat_inputs` gave."""
    describer, replay = Describer(program, sources), Replay(program, inputs, max_steps)
    recorder, run = _Recorder(describer, watch, max_steps), record.RunRecord(program, describer, replay)
    recorder.values = dict(zip(program.inputs, replay.inputs, strict=True))
    recorder.watch(program.inputs, None)
    for value, content in recorder.values.items():
        recorder.tracker.given(value, content)
    try:
        outputs = interpret(program, replay.inputs, observer=recorder)
        run.result = result_structure(program).build(map(own_copy, outputs))
        run.outputs = {describer.listing.spelt[v]: out for v, out in zip(program.outputs, outputs, strict=True)}
    except RunError as error:
        run.error = error.with_traceback(None)
    except Stop as stop:
        run.stopped = str(stop)
    except KeyboardInterrupt:
        run.stopped = "it was interrupted"
    run.ended_at = recorder.ended_at()
    recorder.leave_loops()
    replay.events, replay.trips = recorder.events, dict(recorder.trips)
    birth, reaches_outputs = recorder.tracker.verdict(program.outputs if run.status == "finished" else ())
    lead_up = birth.details.lead_up if birth else {}
    if birth:
        run.first_nonfinite = record.NonFinite(birth.kind, describer.moment(*birth.details[:3]), reaches_outputs)
    run.decided = [describer.indices[op] for op in recorder.decided()]
    run.branches = describer.branches(recorder.entries)
    run.loops, run.never_entered = list(recorder.loops(lead_up)), list(recorder.never_entered())
    for name, values in recorder.watches.items():
        series = [recorder.watched[value] for value in values if value in recorder.watched]
        kept = (item for each in series for item in each.items(lead_up.get(each, ())))
        run.watched[name] = [watched for _, watched in sorted(kept, key=lambda item: item[0])]
    return run

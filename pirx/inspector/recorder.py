"""Runs a program on the interpreter and records what its control flow did."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pirx.errors import ArgumentError, RunError
from pirx.inspector import record
from pirx.inspector.listing import Listing, region_label
from pirx.inspector.nonfinite import Tracker
from pirx.inspector.sources import Sources
from pirx.inspector.text import place, plural
from pirx.inspector.values import Series, Stats, identical, stats_of
from pirx.ir import Operation, Program, Value
from pirx.ir.program import result_structure
from pirx.ops.array_list import own_copy, run_time_value
from pirx.ops.interpreter import Observer, interpret
from pirx.runtime import as_primitives
from pirx.runtime.binding import Binder

_KEPT_ITERATIONS, _KEPT_PASSES, _MAX_TESTS = 1000, 200, 6
_WATCHED_BYTES = 64 << 20
_PASSES_THROUGH = ("logical_not", "cast", "reshape", "ensure_shape", "broadcast_to", "reduce_any", "reduce_all")


def debug(
    program: Program,
    /,
    *arrays: Any,
    watch: str | Iterable[str] = (),
    max_steps: int | None = None,
    **arrays_by_name: Any,
) -> record.RunRecord:
    """Run `program` as `Session.run` would, and record it. A fault or Ctrl-C ends the run but not the record.

    `watch` names values to keep in full: `"x"` is every value of that variable, and `"%x.2"` is one. `max_steps`
    bounds the iterations of all loops together. The arguments are never written to.
    """
    program = as_primitives(program)
    inputs = flat_inputs(program, Binder(program).flatten(arrays, arrays_by_name))
    return record_run(program, inputs, [watch] if isinstance(watch, str) else watch, max_steps, Sources())


def flat_inputs(program: Program, leaves: Sequence[Any]) -> list[Any]:
    """One checked value for each input, as the interpreter takes them."""
    binder = Binder(program)
    inputs = binder.convert(leaves)
    binder.check_sizes(inputs)
    return [run_time_value(value.type, given) for value, given in zip(program.inputs, inputs, strict=True)]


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


class _LoopLog:
    def __init__(self, recorder: _Recorder) -> None:
        self.iterations = Series(lambda path, held: record.Iteration(path, list(map(stats_of, held))), _KEPT_ITERATIONS)
        self.passes = Series(recorder.finished_pass, _KEPT_PASSES)
        self.trips: list[int] = []  # total, fewest, most
        self.held: Sequence[Any] = ()
        self.changed_at: list[int] = []

    def advance(self, index: int, held: Sequence[Any]) -> None:
        if index == 0:
            self.changed_at = [0] * len(held)
        else:
            pairs = zip(self.changed_at, self.held, held, strict=True)
            self.changed_at = [since if identical(old, new) else index for since, old, new in pairs]
        self.held = held


class _Recorder(LoopFollower):
    def __init__(self, program: Program, watch: Iterable[str], max_steps: int | None, sources: Sources) -> None:
        super().__init__(max_steps)
        self.listing, self.sources = Listing(program), sources
        self.indices = {op: index for index, op in enumerate(program.walk())}
        self.sites: dict[Operation, record.Site] = {}
        self.values: Mapping[Value, Any] = {}
        self.tracker = Tracker(self.snapshot)
        self.taken: defaultdict[Operation, Counter[bool]] = defaultdict(Counter)
        self.logs: defaultdict[Operation, _LoopLog] = defaultdict(lambda: _LoopLog(self))
        self.faulted: Operation | None = None
        self.watches = {name: self.matching(name) for name in watch}
        self.watched: dict[Value, Series[tuple[int, record.Watched]] | None] = {
            value: None for values in self.watches.values() for value in values
        }
        self.clock = 0

    def matching(self, name: str) -> list[Value]:
        versions = re.compile(re.escape(name) + r"(\.\d+)*")
        return [v for v, text in self.listing.names.items() if versions.fullmatch(text)] or [self.listing.find(name)]

    # What the interpreter reports

    def on_op(self, op: Operation, values: Mapping[Value, Any]) -> None:
        self.values = values
        if op.results:
            self.tracker.computed(op, values)
            if self.watched:
                self.watch(op.results, op)

    def on_branch(self, op: Operation, taken: bool, values: Mapping[Value, Any]) -> None:
        self.taken[op][taken] += 1

    def on_iteration(self, op: Operation, index: int, values: Mapping[Value, Any]) -> None:
        self.values, body, log = values, op.regions[0].block, self.logs[op]
        log.advance(index, [values[arg] for arg in body.args])
        super().on_iteration(op, index, values)
        if index and index not in log.changed_at:
            raise Stop("an iteration changed no carried value, so the loop would never end")
        self.tracker.moved(body.args, (body.yielded if index else op.operands)[1:])
        log.iterations.offer(tuple(self.running.values()), log.held)
        self.watch(body.args, op)

    def on_exit(self, op: Operation, iterations: int, values: Mapping[Value, Any]) -> None:
        super().on_exit(op, iterations, values)
        self.values = values
        if op.name == "if":
            self.tracker.moved(op.results, self.yielded_last(op))
        else:
            self.tracker.moved(op.results, (op.regions[0].block.yielded if iterations else op.operands)[1:])
            self.logs[op].advance(iterations, [values[result] for result in op.results])
            self.end_pass(op, iterations, finished=True)
        self.watch(op.results, op)

    def on_fault(self, op: Operation, error: RunError, values: Mapping[Value, Any]) -> None:
        self.values, self.faulted = values, op

    # Keeping things

    def watch(self, defined: Sequence[Value], op: Operation | None) -> None:
        for value in defined if self.watched else ():
            if value in self.watched:
                content = self.values[value]
                affordable = _WATCHED_BYTES // (getattr(content, "nbytes", 1 << 20) + 1)
                series = self.watched[value] or Series(self.kept_in_full, min(max(affordable, 8), _KEPT_ITERATIONS))
                self.watched[value], self.clock = series, self.clock + 1
                series.offer(self.clock, value, op, tuple(self.running.values()), content)

    def kept_in_full(
        self, clock: int, value: Value, op: Operation | None, path: tuple[int, ...], content: Any
    ) -> tuple[int, record.Watched]:
        return clock, record.Watched(self.listing.spelt[value], place(op) if op else "", path, own_copy(content))

    def yielded_last(self, branch: Operation) -> Sequence[Value]:
        return branch.regions[0 if self.values[branch.operands[0]].item() else 1].block.yielded

    def end_pass(self, op: Operation, trips: int, finished: bool) -> None:
        log = self.logs[op]
        total, fewest, most = log.trips or (0, trips, trips)
        log.trips = [total + trips, min(fewest, trips), max(most, trips)]
        go = op.regions[0].block.yielded[0] if trips else op.operands[0]
        tests = [(test, [self.values[v] for v in (*test.operands, *test.results)]) for test in self.deciders(go)]
        since = [index if index < trips else None for index in log.changed_at]
        log.passes.offer(tuple(self.running.values()), trips, finished, tests, log.held, since)

    def deciders(self, go: Value) -> list[Operation]:
        """The ops that gave `go` its value: comparisons, found through logic and through the flags of `break`."""
        found: list[Operation] = []
        pending, seen = [go], set()
        while pending and len(found) < _MAX_TESTS:
            value = pending.pop()
            op = value.op
            if op is None or op.name == "constant" or value in seen or value not in self.values:
                continue
            seen.add(value)
            if op.name == "if":
                source = self.yielded_last(op)[value.index]
                is_computed = source.op is not None and source.op.name != "constant"
                pending.append(source if is_computed else op.operands[0])
            elif op.name == "while":
                pending.append(op.regions[0].block.yielded[value.index + 1])
            elif op.name in ("logical_and", "logical_or") and self.values[value].size == 1:
                pending += [v for v in reversed(op.operands) if self.values[v].item() == self.values[value].item()]
            elif op.name in _PASSES_THROUGH and op.operands[0].op and op.operands[0].tensor_type.dtype == bool:
                pending.append(op.operands[0])
            else:
                found.append(op)
        return found

    def snapshot(self, value: Value) -> tuple[Any, ...]:
        """What `moment` needs, taken cheaply: a loop may make a new NaN in every iteration."""
        operands = value.op.operands if value.op and value.op.operands else [value]
        return value.op or value, {operand: self.values[operand] for operand in operands}, dict(self.running)

    # Describing them

    def site(self, op: Operation) -> record.Site:
        if op not in self.sites:
            text, source = self.listing.op_text(op), self.sources.line(op.location)
            self.sites[op] = record.Site(self.indices[op], text, place(op), source)
        return self.sites[op]

    def described(self, pairs: Iterable[tuple[Value, Any]]) -> dict[str, Stats]:
        return {self.listing.spelt[value]: stats_of(content) for value, content in pairs}

    def moment(
        self, at: Operation | Value, held: Mapping[Value, Any], running: Mapping[Operation, int]
    ) -> record.Moment:
        site = record.Site(None, f"input {self.listing.spelt[at]}", "", "") if isinstance(at, Value) else self.site(at)
        loops = [record.Position(self.site(loop), index) for loop, index in running.items()]
        return record.Moment(site, self.described(held.items()), loops)

    def finished_pass(
        self, path: tuple[int, ...], trips: int, finished: bool, tests: Any, held: Any, since: list[int | None]
    ) -> record.Pass:
        explained = [
            record.Test(self.site(op), self.described(zip(op.operands, contents, strict=False)), stats_of(contents[-1]))
            for op, contents in tests
        ]
        return record.Pass(path, trips, finished, explained, list(map(stats_of, held)), since)

    def cut_short(self) -> record.Moment | None:
        """Close the loops that are still running, and say where the run was."""
        op, running = self.faulted or next(reversed(self.running), None), dict(self.running)
        while self.running:
            loop, trips = self.running.popitem()
            self.end_pass(loop, trips, finished=False)
        operands = self.faulted.operands if self.faulted else ()
        return self.moment(op, {value: self.values[value] for value in operands}, running) if op else None

    def loops(self) -> Iterator[record.Loop]:
        for op, log in sorted(self.logs.items(), key=lambda item: self.indices[item[0]]):
            if log.trips:
                carried = [self.listing.spelt[arg] for arg in op.regions[0].block.args]
                total, fewest, most = log.trips
                series = log.passes.items(), log.iterations.items()
                yield record.Loop(self.site(op), carried, log.passes.count, total, fewest, most, *series)

    def never_entered(self) -> Iterator[record.Unentered]:
        for op in self.indices:
            counts = [self.taken[op][True], self.taken[op][False]] if op in self.taken else []
            if op in self.logs and self.logs[op].trips:
                counts = [self.logs[op].iterations.count]
            for index, count in enumerate(counts):
                if not count:
                    first = op.regions[index].block.ops[0]
                    yield record.Unentered(self.site(op), region_label(op, index), self.site(first))


def record_run(
    program: Program, inputs: Sequence[Any], watch: Iterable[str], max_steps: int | None, sources: Sources
) -> record.RunRecord:
    """Record a run of a program of primitives, on what `flat_inputs` gave."""
    recorder, run = _Recorder(program, watch, max_steps, sources), record.RunRecord(program, sources=sources)
    recorder.values = dict(zip(program.inputs, inputs, strict=True))
    for value, content in recorder.values.items():
        recorder.tracker.given(value, content)
    recorder.watch(program.inputs, None)
    try:
        outputs = interpret(program, inputs, observer=recorder)
        run.result = result_structure(program).build(map(own_copy, outputs))
        run.outputs = {recorder.listing.spelt[v]: out for v, out in zip(program.outputs, outputs, strict=True)}
    except RunError as error:
        run.error = error.with_traceback(None)
    except Stop as stop:
        run.stopped = str(stop)
    except KeyboardInterrupt:
        run.stopped = "it was interrupted"
    run.ended_at = recorder.cut_short()
    birth, reaches_outputs = recorder.tracker.verdict(program.outputs if run.status == "finished" else ())
    if birth:
        run.first_nonfinite = record.NonFinite(birth.kind, recorder.moment(*birth.details), reaches_outputs)
    taken = sorted(recorder.taken.items(), key=lambda item: recorder.indices[item[0]])
    run.branches = [record.Branch(recorder.site(op), counts[True], counts[False]) for op, counts in taken]
    run.loops, run.never_entered = list(recorder.loops()), list(recorder.never_entered())
    for name, values in recorder.watches.items():
        kept = (item for value in values if (series := recorder.watched[value]) for item in series.items())
        run.watched[name] = [watched for _, watched in sorted(kept, key=lambda item: item[0])]
    return run

"""Finds the first source line at which a program departs from the plain Python run of its function.

The k-th value that the program gives a variable at a statement is compared with the k-th that Python gave it there.
Tracing computes some values ahead, and those have no op, so Python may have more of them than the program.
"""

from __future__ import annotations

import ast
import os
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from pirx.errors import RunError
from pirx.inspector.branches import is_written
from pirx.inspector.follower import RunFollower, Stop
from pirx.inspector.plain_run import RESULT, TEST, PlainRun, Subject, only_statement
from pirx.inspector.probes import Probe, native_values
from pirx.inspector.record import RunRecord
from pirx.inspector.report import where
from pirx.inspector.sources import SourceFile
from pirx.inspector.statements import Statement
from pirx.ir import Location, Operation, TensorType, Value
from pirx.ir.core import sources as data_sources
from pirx.ops.array_list import own_copy

Contrast: TypeAlias = Callable[[Any, Any, str], str | None]
"""Given the program's value, Python's, and a name for them: how they differ, if they do."""


def _returned(run: RunRecord) -> set[Value]:
    """The values that become the program's outputs, through any branches and loops."""
    pending = run.program.outputs[: len(run.program.outputs) - len(run.program.signature.updates)]
    found = set(pending)
    while pending:
        value = pending.pop()
        if value.op is None or value.op.regions:
            pending += [source for source in data_sources(value) if source not in found]
            found.update(pending)
    return found


def _subjects(run: RunRecord) -> Iterator[tuple[Probe, Subject]]:
    """The values and the branches that stand for something that Python does."""
    sources, returned = run.describer.sources, _returned(run)
    for op in run.describer.ops:
        statement = only_statement(sources.file(op.location), op.location.line)
        if statement is None or op.name in ("constant", "parameter"):
            continue
        if (op.name == "if" and _is_plain_if(statement) and is_written(op, sources)) or (
            op.name == "while"
            and statement.is_loop
            and any(inner.location.line in statement.body for inner in op.walk())
        ):
            yield op, (statement, TEST)
        for value in op.results:
            if not isinstance(value.type, TensorType) or (op.regions and not statement.tests):
                continue
            if (name := value.name.partition(".")[0]) in statement.assigned:
                yield value, (statement, name)
            elif value in returned and isinstance(statement.node, ast.Return) and not op.regions:
                yield value, (statement, RESULT)


def _is_plain_if(statement: Statement) -> bool:
    return isinstance(statement.node, ast.If) and len(statement.tests) == 1


def _outline(scope: Sequence[Statement]) -> list[Any]:
    return [(type(statement.node), statement.assigned) for statement in scope]


def _for_twin(subjects: Mapping[Probe, Subject], body: Sequence[Statement]) -> dict[Probe, Subject]:
    """If the program was traced from another version of the function, statements match by position."""
    scopes = {id(statement.scope): statement.scope for statement, _ in subjects.values()}
    twins = [scope for scope in scopes.values() if _outline(scope) == _outline(body)]
    matches = dict(zip(twins[0], body, strict=True)) if len(twins) == 1 and id(body) not in scopes else {}
    return {probe: (matches.get(statement, statement), name) for probe, (statement, name) in subjects.items()}


class _Listener(RunFollower):
    """Tells `hear` of each content that a subject takes in the program."""

    def __init__(self, run: RunRecord, probes: Container[Probe], hear: Callable[[Probe, Any], None]) -> None:
        super().__init__(run.replay.max_steps, run.replay.events)
        self.probes, self.hear = probes, hear

    def computed(self, op: Operation) -> None:
        for value in filter(self.probes.__contains__, op.results):
            self.hear(value, self.values[value])

    def entered(self, op: Operation, region: int) -> None:
        if op in self.probes:
            self.hear(op, np.bool_(region == 0))

    def left(self, op: Operation, is_done: bool) -> None:
        if is_done:
            if op.name == "while" and op in self.probes:
                self.hear(op, np.False_)
            self.computed(op)


class _Matcher:
    def __init__(self, run: RunRecord, subjects: Mapping[Probe, Subject], plain: PlainRun, contrast: Contrast) -> None:
        self.run, self.subjects, self.plain, self.contrast = run, subjects, plain, contrast
        self.spare = self._spare_notes()
        self.next: Counter[Subject] = Counter()
        self.time = 0
        self.lines: list[str] = []

    def hear(self, probe: Probe, content: Any) -> None:
        subject = self.subjects[probe]
        if subject not in self.spare:
            return
        notes, start = self.plain.notes[subject], self.next[subject]
        if start >= len(notes) and not self.plain.is_whole:
            raise Stop
        candidates = range(start, min(start + self.spare[subject] + 1, len(notes)))
        for index in candidates:
            if notes[index].content is None or self.contrast(content, notes[index].content, "") is None:
                self.next[subject], self.time = index + 1, notes[index].time
                self.spare[subject] -= index - start
                return
        if candidates:
            note = next((notes[index] for index in candidates if notes[index].time > self.time), notes[start])
            self.lines = [
                f"The first value that differs is at {self._where(probe)}",
                f"  {self._difference(subject, content, note.content)}",
                *(
                    f"  in iteration {number:,} of the loop at {_quoted(file, loop)}"
                    for file, loop, number in note.iterations
                ),
            ]
            raise Stop

    def _where(self, probe: Probe) -> str:
        op = probe if isinstance(probe, Operation) else probe.op
        return where(self.run.describer.site(op)) if op else ""

    def _difference(self, subject: Subject, ours: Any, theirs: Any) -> str | None:
        if subject[0].is_loop:
            return (
                "the program goes on, but the function leaves the loop"
                if ours
                else "the program leaves the loop, but the function goes on"
            )
        return self.contrast(ours, theirs, subject[1])

    def _spare_notes(self) -> dict[Subject, int]:
        """How many of Python's notes on each subject may lack a counterpart. A loop's runs must all have one."""
        counts: Counter[Subject] = Counter()

        def count(probe: Probe, content: Any) -> None:
            subject = self.subjects[probe]
            counts[subject] += not (subject[0].is_loop and content)

        self.run.replay.run(_Listener(self.run, self.subjects, count))
        spare = {}
        for subject, ours in counts.items():
            notes = self.plain.notes[subject]
            if not subject[0].is_loop:
                spare[subject] = max(len(notes) - ours, 0)
            elif sum(not note.content for note in notes) <= ours:
                spare[subject] = 0
        return spare


def _quoted(file: SourceFile, statement: Statement) -> str:
    return f"{file.name}:{statement.lines[0]}  {file.lines[statement.lines[0] - 1].strip()}"


def first_departure(
    run: RunRecord, function: Location, call: Callable[[], Any], contrast: Contrast, is_native: bool
) -> list[str]:
    """Lines that say where `run` first differs from `call()`, or none if their source does not show it.

    `function` is a line in the body of what `call` calls. If `is_native`, the values compared are native code's.
    """
    sources = run.describer.sources
    files = {op.location.path or op.location.file: sources.file(op.location) for op in run.describer.ops}
    own = files.setdefault(function.path, files.get(function.file) or sources.file(function))
    statement = only_statement(own, function.line)
    subjects = _for_twin(dict(_subjects(run)), statement.scope if statement else [])
    if not subjects:
        return []
    plain = PlainRun(lambda path: files.get(path) or files.get(os.path.basename(path)))
    with plain.following():
        call()
    matcher = _Matcher(run, subjects, plain, contrast)
    hear = _with_native_values(run, subjects, matcher.hear) if is_native and plain.is_whole else matcher.hear
    run.replay.run(_Listener(run, subjects, hear))
    return matcher.lines


def _with_native_values(
    run: RunRecord, probes: Collection[Probe], hear: Callable[[Probe, Any], None]
) -> Callable[[Probe, Any], None]:
    """The interpreter still gives the order, which holds up to the first value that differs."""
    contents: dict[Probe, Iterator[Any]] = {}
    probes = [probe for probe in probes if not (isinstance(probe, Operation) and probe.name == "while")]
    with suppress(RunError):
        inputs = list(map(own_copy, run.replay.inputs))
        contents = {probe: iter(each) for probe, each in native_values(run.program, inputs, probes).items()}

    def hear_native(probe: Probe, _: Any) -> None:
        if probe in contents:
            if (content := next(contents[probe], None)) is None:
                raise Stop
            hear(probe, content)

    return hear_native

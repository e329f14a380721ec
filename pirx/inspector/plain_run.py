"""Runs a function as plain Python, and notes what each statement assigned and how each test came out."""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pirx.inspector.sources import SourceFile
from pirx.inspector.statements import Statement

TEST, RESULT = "the condition", "the result"
Subject: TypeAlias = tuple[Statement, str]
"""A statement, with a variable that it assigns, or `TEST` or `RESULT`."""
_MAX_BYTES, _BYTES_PER_NOTE = 256 << 20, 400


class Iteration(NamedTuple):
    file: SourceFile
    loop: Statement
    number: int


class Note(NamedTuple):
    time: int
    content: Any
    """A copy, or None for anything but an array or a number."""
    iterations: tuple[Iteration, ...]


def only_statement(file: SourceFile, line: int) -> Statement | None:
    """Lines say nothing about statements that share one."""
    statements = file.statements.get(line, ())
    return statements[0] if len(statements) == 1 else None


class PlainRun:
    """`source_of` gives the source for the path in a code object, or None if that is not to be followed."""

    def __init__(self, source_of: Callable[[str], SourceFile | None]) -> None:
        self.source_of = source_of
        self.notes: defaultdict[Subject, list[Note]] = defaultdict(list)
        self.calls: list[_Call] = []
        self.time = self.bytes = 0

    @property
    def is_whole(self) -> bool:
        """Whether memory was enough for every note."""
        return self.bytes <= _MAX_BYTES

    @contextmanager
    def following(self) -> Iterator[None]:
        earlier = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Callable[..., Any] | None:
        file = self.source_of(frame.f_code.co_filename)
        if file is None or frame.f_code.co_name.startswith("<") or not self.is_whole:  # such as a comprehension
            return None
        resumed = getattr(frame.f_trace, "__self__", None)  # a generator's
        self.calls.append(resumed if isinstance(resumed, _Call) else _Call(self, file))
        return self.calls[-1].on_event

    def note(self, subject: Subject, value: Any) -> None:
        if self.is_whole:
            content = np.array(value) if isinstance(value, np.ndarray | np.generic | int | float | complex) else None
            iterations = tuple(each for call in self.calls for each in call.iterations())
            self.time, self.bytes = self.time + 1, self.bytes + _BYTES_PER_NOTE + getattr(content, "nbytes", 0)
            self.notes[subject].append(Note(self.time, content, iterations))


class _Call:
    """Follows one call. A statement is over when a line outside it comes up."""

    def __init__(self, run: PlainRun, file: SourceFile) -> None:
        self.run, self.file = run, file
        self.statement: Statement | None = None
        self.numbers: dict[Statement, int] = {}
        self.has_raised = False

    def iterations(self) -> Iterator[Iteration]:
        loops = (*self.statement.loops, self.statement) if self.statement else ()
        return (Iteration(self.file, loop, self.numbers[loop]) for loop in loops if loop in self.numbers)

    def on_event(self, frame: FrameType, event: str, arg: Any) -> Callable[..., Any]:
        if event == "exception":
            self.has_raised = True
        elif event == "return":
            self._finish(frame, None, arg)
            self.run.calls.pop()
        elif event == "line" and not (self.statement and frame.f_lineno in self.statement.lines):
            self._finish(frame, frame.f_lineno, None)
            self._begin(frame.f_lineno)
        return self.on_event

    def _begin(self, line: int) -> None:
        previous, self.has_raised = self.statement, False
        statements = self.file.statements.get(line, [])
        self.statement = max(statements, key=lambda each: each.node.col_offset, default=None)
        if (loop := only_statement(self.file, line)) and loop.is_loop:
            self.numbers[loop] = self.numbers.get(loop, -1) + 1 if previous and loop in previous.loops else 0

    def _finish(self, frame: FrameType, next_line: int | None, returned: Any) -> None:
        statement = self.statement
        if statement is None or self.has_raised:
            return
        for name in statement.assigned:
            self.run.note((statement, name), frame.f_locals.get(name, frame.f_globals.get(name)))
        if statement.body:
            self.run.note((statement, TEST), next_line in statement.body)
        elif isinstance(statement.node, ast.Return) and next_line is None:
            self.run.note((statement, RESULT), returned)
        for loop in reversed(statement.loops):
            if next_line not in loop.body and next_line not in loop.lines:  # by `break` or `return`
                self.run.note((loop, TEST), False)

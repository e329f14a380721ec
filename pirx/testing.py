"""Assertions for test suites that build or transform programs."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pirx.api.saving import deserialize_program, serialize_program
from pirx.errors import ArgumentTypeError
from pirx.ir import Program, first_difference, format_program, parse_program
from pirx.ir.structure import arguments_of, flatten

__all__ = ["assert_round_trip", "assert_same_program"]


def assert_same_program(a: Program, b: Program) -> None:
    """Fail, naming the first op that differs, unless the two differ only in value names and source locations."""
    __tracebackhide__ = True
    for program in (a, b):
        if not isinstance(program, Program):
            raise ArgumentTypeError(f"`assert_same_program` compares Programs, not a {type(program).__name__}")
    if difference := first_difference(a, b):
        raise AssertionError(f"the programs differ: {difference}")


def assert_round_trip(program: Program, samples: Iterable[Any] | None = None) -> None:
    """Fail unless `program` comes back unchanged from its file and from its text, and saves to the same bytes again.

    Each of `samples` is a tuple of arguments, a dict of them by name, or the only one. The loaded program must give
    the same results on it.
    """
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first.json"), Path(folder, "second.json")
        for readable in (True, False):
            serialize_program(program, first, readable=readable)
            loaded = deserialize_program(first)
            if difference := first_difference(program, loaded, exact=True):
                raise AssertionError(f"the program changed when it was saved and loaded: {difference}")
            serialize_program(loaded, second, readable=readable)
            if first.read_bytes() != second.read_bytes():
                raise AssertionError("the loaded program saves to other bytes than the original")
    if difference := first_difference(program, parse_program(format_program(program, in_full=True)), exact=True):
        raise AssertionError(f"the program changed when it was printed and parsed: {difference}")
    if samples is not None:
        _assert_same_results(program, loaded, samples)


def _assert_same_results(program: Program, loaded: Program, samples: Iterable[Any]) -> None:
    from pirx.runtime import Session

    sessions = [Session(each, backend="numpy") for each in (program, loaded)]
    for number, sample in enumerate(samples):
        results = []
        for session in sessions:
            positional, named = arguments_of(copy.deepcopy(sample))  # a program may write to its arguments
            results.append(flatten(session.run(*positional, **named))[1])
        for expected, actual in zip(*results, strict=True):
            np.testing.assert_array_equal(actual, expected, f"sample {number} differs after loading", strict=True)

"""What the compiler did with a program, and where its native code spends the time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pirx.ir import Location, Program
from pirx.native.codegen.lowering import lanes
from pirx.native.codegen.translation import translate
from pirx.native.target import host_target
from pirx.passes.calls import calls_python
from pirx.runtime.binding import Binder
from pirx.runtime.lowering import as_primitives, inferred_primitives
from pirx.runtime.native import Executable, host_compiler


def compilation_stages(program: Program) -> tuple[list[tuple[str, str]], str]:
    """The name of each pass with the program's text after it, and the C. It needs no C compiler."""
    primitives = as_primitives(program)
    stages = [("lower", str(primitives))]
    translation = translate(
        primitives, host_target(), after_pass=lambda name, after: stages.append((name, str(after))), in_python=True
    )
    return stages, translation.source


def how_lines_run(program: Program, is_native: bool) -> dict[Location, list[str]]:
    """For each source line that loops or calls Python, what it does."""
    notes = list(translate(inferred_primitives(program), host_target()).notes) if is_native else []
    for op in program.walk():
        if op.name == "while" and (op.location, lanes.NOTE) not in notes:
            notes.append((op.location, "a loop that runs one turn at a time, since it is written as one"))
        elif calls_python(op):
            notes.append((op.location, f"calls `{op.attrs['function']}` through Python"))
    lines: dict[Location, list[str]] = {}
    for location, note in dict.fromkeys(notes):
        lines.setdefault(location, []).append(note)
    return lines


def seconds_by_line(
    program: Program, inputs: Sequence[Any], runs: int = 1, threads: int | None = None
) -> dict[Location, float]:
    """The native time of one run on the flat `inputs`, by source line: the mean of `runs`, after one to warm up.

    Ops that are fused count at the line that needs their result. Reading the clock adds some nanoseconds to each op.
    """
    primitives = inferred_primitives(program)
    binder = Binder(primitives)
    arrays = binder.convert(inputs)
    binder.check_sizes(arrays)
    executable = Executable(primitives, host_compiler(), threads, profiles=True)
    executable.run(arrays)
    warm_up = executable.seconds_by_line()
    for _ in range(runs):
        executable.run(arrays)
    return {line: (seconds - warm_up[line]) / runs for line, seconds in executable.seconds_by_line().items()}

"""From any kind of program to one of primitives."""

from __future__ import annotations

from typing import Any

from pirx.ir import Program
from pirx.ir.program import require_program
from pirx.passes.rebuild import rebuild


def as_program(program: Any) -> Program:
    """`program`, or its translation from the legacy type."""
    if isinstance(program, Program):
        return program
    from pirx import legacy

    return legacy.to_pir(program) if isinstance(program, legacy.LegacyProgram) else require_program(program)


def has_foreign_ops(program: Program) -> bool:
    return any(op.is_foreign for op in program.walk())


def as_primitives(program: Any) -> Program:
    """`program` if it holds only primitives; else its translation from the legacy type, with foreign ops lowered."""
    source = as_program(program)
    if not has_foreign_ops(source):
        return source
    from pirx.interop import lower

    return lower(source)


def inferred_primitives(program: Any) -> Program:
    """What a back end runs: a new program of primitives, whose types are all inferred."""
    primitives = as_primitives(program)
    return rebuild(primitives) if primitives is program else primitives

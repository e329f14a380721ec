"""Removes what no output and no effectful op depends on, carried values and branch results included."""

from __future__ import annotations

from pirx.ir import Effect, Operation, Program
from pirx.ir.registry import CONTROL_OPS, lookup
from pirx.ir.sweep import remove_unneeded
from pirx.passes.rebuild import rebuild


def eliminate_dead_code(program: Program) -> Program:
    """A new program without the ops whose results are unused. An op that may fault is removed like any other."""
    result = rebuild(program)
    remove_dead_code(result)
    return result


def remove_dead_code(program: Program) -> None:
    """`eliminate_dead_code` in place, for a program whose types are inferred."""
    remove_unneeded(program, _is_kept)


def _is_kept(op: Operation) -> bool:
    if op.name == "yield":
        holder = op.parent.parent_op if op.parent else None
        return holder is not None and holder.is_foreign
    return op.is_foreign or (op.name not in CONTROL_OPS and lookup(op.name).effect is Effect.EFFECTFUL)

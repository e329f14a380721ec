"""Removes what no output and no effectful op depends on, carried values and branch results included.

An unused op that may fault leaves `check` ops behind, which fault as it would and need none of its other work.
"""

from __future__ import annotations

from collections.abc import Iterable

from pirx.ir import Builder, Effect, Operation, Program, TensorType, rule_of
from pirx.ir.inference import DATA_DEPENDENT
from pirx.ir.registry import CONTROL_OPS, lookup
from pirx.ir.sweep import needed_items, sweep
from pirx.ops.faults import emit_checks, emit_size, may_fault, must_run_to_fault
from pirx.ops.tensor import building
from pirx.passes.rebuild import rebuild


def eliminate_dead_code(program: Program, keeps_faults: bool = True) -> Program:
    """A new program without the ops whose results are unused. With `keeps_faults`, their checks stay."""
    result = rebuild(program)
    remove_dead_code(result, keeps_faults)
    return result


def remove_dead_code(program: Program, keeps_faults: bool = True, kept: Iterable[Operation] = ()) -> None:
    """`eliminate_dead_code` in place, for a program whose types are inferred."""
    roots = [*(op for op in program.walk() if _is_kept(op) or (keeps_faults and must_run_to_fault(op))), *kept]
    needed = needed_items(program, roots)
    dead = [op for op in program.walk() if op not in needed] if keeps_faults else []
    if faulting := [op for op in dead if may_fault(op)]:
        builder = Builder(program)
        with building(builder):
            checks = {op: _insert_checks(builder, op) for op in faulting}
            for op in reversed(dead):
                _measure_without(builder, op)
        # An op that some check reads from runs after all, and so checks itself.
        needed = needed_items(program, [*roots, *(check for inserted in checks.values() for check in inserted)])
        needed = needed_items(
            program, [*roots, *(check for op in faulting if op not in needed or op.regions for check in checks[op])]
        )
    sweep(program.global_block(), needed)


def _is_kept(op: Operation) -> bool:
    if op.name == "yield":
        holder = op.parent.parent_op if op.parent else None
        return holder is not None and holder.is_foreign
    return op.is_foreign or (op.name not in CONTROL_OPS and lookup(op.name).effect is Effect.EFFECTFUL)


def _insert_checks(builder: Builder, op: Operation) -> list[Operation]:
    previous = op.previous
    builder.location = op.location
    with builder.inserting_before(op):
        emit_checks(builder, op)
    inserted: list[Operation] = []
    step = op.previous
    while step is not previous and step is not None:
        inserted += (inner for inner in step.walk() if inner.name == "check")
        step = step.previous
    return inserted


def _measure_without(builder: Builder, op: Operation) -> None:
    """Let whatever asks for the sizes of a dead op's result ask zeros of that shape, which cost nothing."""
    if op.regions or not op.operands or len(op.results) != 1 or not isinstance(op.result().type, TensorType):
        return
    measures = [user for user in op.result().users if user.name == "dim"]
    inferred = rule_of(op).types[0] if measures else None
    if not isinstance(inferred, TensorType) or DATA_DEPENDENT in inferred.shape:
        return
    if op.name == "broadcast_to" and op.operands[0].produced_by("constant"):
        return
    builder.location = op.location
    with builder.inserting_before(op):
        operands = [
            builder.placeholder(TensorType(inferred.dtype)),
            *(emit_size(builder, op, d) for d in inferred.shape),
        ]
        zeros = builder.insert(Operation("broadcast_to", operands, [op.result().type], location=op.location)).result()
    for measure in measures:
        measure.set_operands([zeros])

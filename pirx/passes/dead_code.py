"""Removes what no output and no effectful op depends on, carried values and branch results included."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.ir import Block, Effect, Operation, Program, Value
from pirx.ir.core import sources
from pirx.ir.registry import CONTROL_OPS, lookup
from pirx.passes.rebuild import rebuild


def eliminate_dead_code(program: Program) -> Program:
    """A new program without the ops whose results are unused. An op that may fault is removed like any other."""
    result = rebuild(program)
    remove_dead_code(result)
    return result


def remove_dead_code(program: Program) -> None:
    """`eliminate_dead_code` in place, for a program whose types are inferred."""
    _sweep(program.global_block(), _mark(program))


def _is_kept(op: Operation) -> bool:
    if op.name == "yield":
        holder = op.parent.parent_op if op.parent else None
        return holder is not None and holder.is_foreign
    return op.is_foreign or (op.name not in CONTROL_OPS and lookup(op.name).effect is Effect.EFFECTFUL)


def _needs(item: Value | Operation) -> Sequence[Value | Operation | None]:
    if isinstance(item, Operation):
        holder = item.parent.parent_op if item.parent else None
        if item.name == "while":
            return holder, item.operands[0], item.regions[0].block.yielded[0]
        return holder, *item.operands
    op = item.owner.parent_op if isinstance(item.owner, Block) else item.owner
    if op is not None and op.name == "while":  # an argument and its result stay or go together
        return op, op.results[item.index], op.regions[0].block.args[item.index], *sources(item)
    return (op, *sources(item)) if op is not None and op.name == "if" else (op,)


def _mark(program: Program) -> set[Value | Operation]:
    live: set[Value | Operation] = set()
    pending: list[Value | Operation | None] = [*program.outputs, *filter(_is_kept, program.walk())]
    while pending:
        item = pending.pop()
        if item is not None and item not in live:
            live.add(item)
            pending += _needs(item)
    return live


def keep_results(op: Operation, kept: Sequence[int]) -> None:
    """Leave an `if` or a `while` with only the results at `kept`."""

    def renumbered(values: Sequence[Value]) -> list[Value]:
        for index, old in enumerate(kept):
            values[old].index = index
        return [values[old] for old in kept]

    first = int(op.name == "while")
    for block in op.blocks():
        block.terminator.set_operands([*block.yielded[:first], *(block.yielded[first + index] for index in kept)])
        block.args = renumbered(block.args) if first else []
    if first:
        op.set_operands([op.operands[0], *(op.operands[1 + index] for index in kept)])
    op.results = tuple(renumbered(op.results))


def _sweep(block: Block, live: set[Value | Operation]) -> None:
    for op in reversed(block.ops):
        if op.name == "yield":
            continue
        if op not in live:
            op.erase()
            continue
        if op.name in CONTROL_OPS and not live.issuperset(op.results):
            keep_results(op, [result.index for result in op.results if result in live])
        for inner in op.blocks():
            _sweep(inner, live)

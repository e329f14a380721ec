"""Removes what no output and no chosen op depends on, carried values and branch results included."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from pirx.ir.core import Block, Operation, Value, sources
from pirx.ir.program import Program
from pirx.ir.registry import CONTROL_OPS

Item = Value | Operation


def remove_unneeded(
    program: Program, is_root: Callable[[Operation], bool], also_needs: Callable[[Value], Sequence[Value]] | None = None
) -> None:
    """Edit `program` in place. `also_needs` gives what a value depends on other than through operands."""
    sweep(program.global_block(), needed_items(program, filter(is_root, program.walk()), also_needs))


def needed_items(
    program: Program, roots: Iterable[Operation], also_needs: Callable[[Value], Sequence[Value]] | None = None
) -> set[Item]:
    """The values and ops that the outputs and `roots` depend on."""
    needed: set[Item] = set()
    pending: list[Item | None] = [*program.outputs, *roots]
    while pending:
        item = pending.pop()
        if item is not None and item not in needed:
            needed.add(item)
            pending += _needs(item)
            if also_needs and isinstance(item, Value):
                pending += also_needs(item)
    return needed


def _needs(item: Item) -> Sequence[Item | None]:
    if isinstance(item, Operation):
        holder = item.parent.parent_op if item.parent else None
        if item.name == "while":
            return holder, item.operands[0], item.regions[0].block.yielded[0]
        return holder, *item.operands, *(() if item.regions else item.results)
    op = item.owner.parent_op if isinstance(item.owner, Block) else item.owner
    if op is not None and op.name == "while":  # an argument and its result stay or go together
        return op, op.results[item.index], op.regions[0].block.args[item.index], *sources(item)
    return (op, *sources(item)) if op is not None and op.name == "if" else (op,)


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


def sweep(block: Block, needed: set[Item]) -> None:
    """Erase what is not among `needed`, which `needed_items` gave."""
    for op in reversed(block.ops):
        if op.name == "yield":
            continue
        if op not in needed:
            op.erase()
            continue
        if op.name in CONTROL_OPS and not needed.issuperset(op.results):
            keep_results(op, [result.index for result in op.results if result in needed])
        for inner in op.blocks():
            sweep(inner, needed)

"""Drops what the tracer made in case it was needed. The user's own ops stay, dead or not."""

from __future__ import annotations

from collections.abc import Collection

from pirx.ir import Block, Operation, Program, Value, dims
from pirx.ir.core import sources
from pirx.ir.types import shape_of

_MADE_ON_DEMAND = ("constant", "parameter", "dim", "if", "yield")


def drop_bookkeeping(program: Program, bookkeeping: Collection[Operation]) -> None:
    kept_ops: set[Operation] = set()
    kept: set[Value] = set()
    pending = program.outputs
    binders: dict[str, Value] = {}
    for value in program.global_block().values():
        for dim in shape_of(value.type):
            binders.setdefault(dims.symbol_name(dim) or "", value)

    def keep(op: Operation | None) -> None:
        while op is not None and op not in kept_ops:
            kept_ops.add(op)
            pending.extend(op.operands[:1] if op.regions else (*op.operands, *op.results))
            if op.name == "while":
                pending.append(op.regions[0].block.yielded[0])
            op = op.parent and op.parent.parent_op

    for op in program.walk():
        if op not in bookkeeping and op.name not in _MADE_ON_DEMAND and not _is_flag_logic(op):
            keep(op)
    while pending:
        value = pending.pop()
        if value in kept:
            continue
        kept.add(value)
        op = value.owner.parent_op if isinstance(value.owner, Block) else value.owner
        keep(op)
        pending += sources(value)
        pending += [binders[name] for name in dims.symbols(*shape_of(value.type))]
        if op is not None and op.name == "while":
            pending += op.results[value.index], op.regions[0].block.args[value.index]

    for op in reversed(list(program.walk())):
        if op.name != "yield" and op not in kept_ops:
            op.set_operands(())
            for block in op.blocks():
                block.discard()
            op.detach()
        elif op.regions:
            _narrow(op, [result.index for result in op.results if result in kept])
    used = {op.attrs["name"] for op in program.global_block().ops if op.name == "parameter"}
    program.parameters = {name: array for name, array in program.parameters.items() if name in used}


def _is_flag_logic(op: Operation) -> bool:
    return op.name == "logical_not" and not op.result().name


def _narrow(op: Operation, positions: list[int]) -> None:
    """Keep only the results at `positions`, with what feeds them."""
    offset = int(op.name == "while")
    op.set_operands([op.operands[0], *(op.operands[1 + at] for at in positions if offset)])
    op.results = tuple(op.results[at] for at in positions)
    for block in op.blocks():
        block.terminator.set_operands([*block.yielded[:offset], *(block.yielded[offset + at] for at in positions)])
        block.args = [block.args[at] for at in positions if offset]
    for values in (op.results, *(block.args for block in op.blocks())):
        for index, value in enumerate(values):
            value.index = index

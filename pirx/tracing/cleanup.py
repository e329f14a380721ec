"""Drops what the tracer made in case it was needed. The user's own ops stay, dead or not."""

from __future__ import annotations

from collections.abc import Collection

from pirx.ir import Operation, Program, Value, dims
from pirx.ir.sweep import remove_unneeded
from pirx.ir.types import shape_of

_MADE_ON_DEMAND = ("constant", "parameter", "dim", "if", "yield", "logical_not")


def drop_bookkeeping(program: Program, bookkeeping: Collection[Operation]) -> None:
    binders: dict[str, Value] = {}
    for value in program.global_block().values():
        for dim in shape_of(value.type):
            binders.setdefault(dims.symbol_name(dim) or "", value)
    remove_unneeded(
        program,
        lambda op: op.name == "check" or (op.name not in _MADE_ON_DEMAND and op not in bookkeeping),
        lambda value: [binders[name] for name in dims.symbols(*shape_of(value.type))],
    )
    used = {op.attrs["name"] for op in program.global_block().ops if op.name == "parameter"}
    program.parameters = {name: array for name, array in program.parameters.items() if name in used}

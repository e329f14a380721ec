"""Reads a program's inner values out of native code, by running a copy that appends each to a list."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from pirx.ir import Block, ListType, Operation, Program, Signature, Value
from pirx.ir.structure import flat_tuple
from pirx.runtime import Session

Probe: TypeAlias = Value | Operation
"""An op's result, or an `if` for its condition."""


def native_values(program: Program, inputs: Sequence[Any], probes: Collection[Probe]) -> dict[Probe, list[Any]]:
    """Every content that each of `probes` takes in one native run, in order."""
    probed = copy.copy(program)
    twins = dict(zip(_probes_in(program.global_block()), _probes_in(probed.global_block()), strict=True))
    block, lists = probed.global_block(), {}
    for probe in map(twins.__getitem__, probes):
        tensor = _read(probe).tensor_type
        attrs = {"dtype": tensor.dtype.name, "rank": tensor.rank}
        new = Operation("list_new", (), [ListType(tensor.dtype, tensor.rank)], attrs)
        lists[probe] = block.insert(new, before=block.ops[0]).result()
    probed.outputs = _fill(block, lists).values()
    probed.signature = Signature(result=flat_tuple(len(lists)))
    return dict(zip(probes, Session(probed, "native").run(*inputs), strict=True))


def _probes_of(op: Operation) -> list[Probe]:
    return [op, *op.results]


def _probes_in(block: Block) -> list[Probe]:
    return [probe for op in block.walk() for probe in _probes_of(op)]


def _read(probe: Probe) -> Value:
    return probe if isinstance(probe, Value) else probe.operands[0]


def _fill(block: Block, lists: dict[Probe, Value]) -> dict[Probe, Value]:
    """Make `block` append to `lists`, and give the lists as it leaves them."""
    lists, ops = dict(lists), block.ops
    for op, following in zip(ops, [*ops[1:], None], strict=True):
        if inside := [probe for inner in op.blocks() for probe in _probes_in(inner) if probe in lists]:
            lists |= _carry_through(op, {probe: lists[probe] for probe in inside})
        for probe in filter(lists.__contains__, _probes_of(op)):
            append = Operation("list_append", (lists[probe], _read(probe)), [lists[probe].type], location=op.location)
            lists[probe] = block.insert(append, before=following).result()
    return lists


def _carry_through(op: Operation, lists: dict[Probe, Value]) -> dict[Probe, Value]:
    for block in op.blocks():
        given = {probe: block.add_arg(held.type) for probe, held in lists.items()} if op.name == "while" else lists
        filled = _fill(block, given)
        block.terminator.set_operands([*block.yielded, *filled.values()])
    if op.name == "while":
        op.set_operands([*op.operands, *lists.values()])
    results = {probe: Value(held.type, op, len(op.results) + n) for n, (probe, held) in enumerate(lists.items())}
    op.results += tuple(results.values())
    return results

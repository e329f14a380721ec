"""Inputs and outputs that are no tensor of the IR: strings, `ZipMap`'s dicts, and tensors of varying rank.

Each becomes plain tensors, and a structure in the program's signature that says how a caller sees them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pirx.errors import PirxError
from pirx.interop.inputs import open_sizes, symbols_of
from pirx.interop.lowerer import output_ranks
from pirx.interop.onnx.strings import encode_strings
from pirx.ir import OpaqueType, Operation, Program, TensorType, Type, Value
from pirx.ir.structure import LEAF, Structure
from pirx.ir.types import F64, PREDICATE

UNDECLARED = OpaqueType("?")
_ZIP_MAP = "onnx.ai.onnx.ml.ZipMap"
Parts = tuple[Structure, Sequence[Value]]


def declare_signature(program: Program, string_inputs: Mapping[Value, Type]) -> None:
    """`string_inputs` gives each its type as numbers."""
    encoding = encode_strings(program, string_inputs)
    labels = Structure("labels", keys=tuple(encoding.numbers))
    if encoding.values & string_inputs.keys():
        for value, type_ in string_inputs.items():
            value.type = open_sizes(type_, value.name, symbols_of(program.inputs))
        leaves = tuple(labels if value in string_inputs else LEAF for value in program.inputs)
        arguments = Structure("dict", leaves, tuple(value.name for value in program.inputs))
        program.signature = dataclasses.replace(program.signature, arguments=arguments)

    def parts_of(value: Value, ranks: Sequence[int]) -> Parts:
        if value in encoding.values:
            return labels, [value]
        return _by_rank(program, value, ranks) if len(ranks) > 1 else _zipped(program, value) or (LEAF, [value])

    parts = list(map(parts_of, program.outputs, _ranks(program)))
    structures = tuple(structure for structure, _ in parts)
    if any(structure != LEAF for structure in structures):
        named = zip(structures, program.signature.output_names, strict=True)
        names = tuple(path for structure, name in named for path in structure.paths(name))
        result = structures[0] if len(structures) == 1 else Structure("tuple", structures)
        program.outputs = [value for _, values in parts for value in values]
        program.signature = dataclasses.replace(program.signature, result=result, output_names=names)
        for op in program.global_block().ops:
            if op.name == _ZIP_MAP and not op.result().is_used:
                op.erase()


def _zipped(program: Program, value: Value) -> Parts | None:
    """A list with a dict for each sample."""
    op = value.produced_by(_ZIP_MAP)
    keys = op and (op.attrs.get("classlabels_strings") or op.attrs.get("classlabels_int64s"))
    if op is None or not keys:
        return None
    columns = Operation("onnx.pirx.Columns", op.operands, [TensorType(F64, (-1,))] * len(keys), {"count": len(keys)})
    row = Structure("dict", (LEAF,) * len(keys), tuple(keys))
    return Structure("rows", (row,)), program.global_block().insert(columns).results


def _may_fork_rank(op: Operation) -> bool:
    return op.name == "onnx.If" or (op.name == "onnx.Squeeze" and len(op.operands) < 2 and not op.attrs)


def _ranks(program: Program) -> list[list[int]]:
    """For each output that declares no rank, those that it may have. Only lowering can tell."""
    is_open = [isinstance(value.type, OpaqueType) for value in program.outputs]
    if any(is_open) and any(map(_may_fork_rank, program.walk())):
        with suppress(PirxError):  # a model that cannot be lowered still opens
            return [ranks * wanted for ranks, wanted in zip(output_ranks(program), is_open, strict=True)]
    return [[] for _ in is_open]


def _by_rank(program: Program, value: Value, ranks: Sequence[int]) -> Parts:
    structure = LEAF
    for _ in ranks[1:]:
        structure = Structure("either", (LEAF, structure))
    link: list[Type] = [PREDICATE, UNDECLARED]
    types = [*link * (len(ranks) - 1), UNDECLARED]
    op = Operation("onnx.pirx.ByRank", [value], types, {"ranks": tuple(ranks)})
    return structure, program.global_block().insert(op).results

"""What lowering knows about the values of a Paddle or ONNX program."""

from __future__ import annotations

import copy
from contextlib import suppress

from pirx.errors import PirxError
from pirx.interop.lowerer import Lowerer
from pirx.ir import Program, TensorType, Type, Value, assign_names, unique_names
from pirx.ops.control import TensorList
from pirx.ops.tensor import Tensor
from pirx.runtime import as_primitives


def dialects(program: Program) -> set[str]:
    return {op.name.partition(".")[0] for op in program.walk() if op.is_foreign}


def inferred_types(program: Program) -> dict[Value, Type]:
    """The type of each value, up to the first op that cannot be lowered."""
    lowerer = Lowerer(program)
    with suppress(PirxError):
        lowerer.run()
    types: dict[Value, Type] = {}
    for value, item in lowerer.items.items():
        if isinstance(item, Tensor):
            types[value] = TensorType(item.dtype, item.dims)
        elif isinstance(item, TensorList):
            types[value] = item.type
    return types


def lowered_with_origins(program: Program) -> tuple[Program, dict[Value, Value]]:
    """A program of primitives, and for its values that are also values of `program`, which those are.

    Lowering hands names on, so a copy is lowered in which each value has a name that nothing else can take.
    """
    if not dialects(program):
        return program, {value: value for value in program.global_block().values()}
    names, marked = unique_names(program), copy.copy(program)
    by_mark = {}
    for number, (value, twin) in enumerate(zip(names, marked.global_block().values(), strict=True)):
        if twin.owner is not marked.global_block():  # an input's name is public
            twin.name = f"{names[value]}#{number}#"
        by_mark[twin.name] = value
    lowered = as_primitives(marked)
    origins = {value: by_mark[value.name] for value in lowered.global_block().values() if value.name in by_mark}
    for value in lowered.global_block().values():
        value.name = names[origins[value]] if value in origins else ""
    assign_names(lowered)
    return lowered, origins

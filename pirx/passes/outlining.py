"""A block as a program of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pirx.ir import Block, Builder, Program, TensorType, Value, assign_names, dims
from pirx.ir.types import BOOL, shape_of
from pirx.ops import basic
from pirx.ops.tensor import building, from_dim
from pirx.passes.rebuild import Rebuilder


class Outlined(NamedTuple):
    program: Program
    """It takes the block's arguments, and then `captured`."""
    captured: list[Value]
    copies: dict[Value, Value]
    """From each value of the block to its copy."""


def outline(block: Block, results: Sequence[Value]) -> Outlined:
    """`block` must be one of the program being built, and has no terminator: it gives `results`."""
    inside = set(block.values())
    outer = list(dict.fromkeys([*block.captures(), *(value for value in results if value not in inside)]))
    known = [value for value in outer if value.known is not None or value.produced_by("constant")]
    captured = [value for value in outer if value not in known]
    # A size is passed as an array of that length, so that the program's types prove what those around it do.
    sizes = (dim for value in (*block.args, *outer) for dim in (*shape_of(value.type), value.known or 0))
    lengths = [dims.symbol(name) for name in dims.symbols(*sizes)]
    carriers = [basic.full([from_dim(length)], False, BOOL).value for length in lengths]
    builder = Builder()
    copier = Rebuilder(builder.program, builder)
    for value in (*block.args, *captured):
        copier.mapping[value] = builder.add_input(value.type, f"input{len(builder.program.inputs)}")
    for length in lengths:
        builder.add_input(TensorType(BOOL, (length,)), f"input{len(builder.program.inputs)}")
    with building(builder):
        for value in known:
            constant = value.produced_by("constant")
            if constant is None:
                assert value.known is not None
                copier.mapping[value] = basic.cast(from_dim(value.known), value.tensor_type.dtype).value
            else:
                copier.mapping[value] = builder.constant(constant.attrs["value"])
        copier.copy_block(block)
    builder.program.outputs = [copier.mapping[value] for value in results]
    assign_names(builder.program)
    return Outlined(builder.program, [*captured, *carriers], copier.mapping)

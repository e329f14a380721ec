"""One program as part of another, and a program's parameters as inputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from pirx.ir import Builder, Operation, Program, Value
from pirx.ir.types import type_of
from pirx.ops.control import Item
from pirx.ops.tensor import Tensor, current_builder
from pirx.passes.rebuild import Rebuilder


class _Inliner(Rebuilder):
    def __init__(self, source: Program, builder: Builder, parameters: Mapping[str, Value]) -> None:
        super().__init__(source, builder)
        self.parameters = parameters

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        return [self.parameters[op.attrs["name"]]] if op.name == "parameter" else self.copy(op, operands)


def inline(program: Program, inputs: Sequence[Item], parameters: Mapping[str, Value] | None = None) -> list[Tensor]:
    """The outputs of `program`, whose ops join the program being built. So do its parameters, unless given."""
    builder = current_builder()
    if parameters is None:
        parameters = {name: builder.parameter(name, array) for name, array in program.parameters.items()}
    inliner = _Inliner(program, builder, parameters)
    inliner.copy_block(program.global_block(), [tensor.value for tensor in inputs])
    return [Tensor(inliner.mapping[value]) for value in program.outputs]


def with_parameters_as_inputs(program: Program) -> Program:
    """A program with no parameters. It takes the flat inputs of `program`, and then its parameters in order."""
    builder = Builder()
    inputs = [builder.add_input(value.type, value.name) for value in program.inputs]
    added = {name: builder.add_input(type_of(array), name) for name, array in program.parameters.items()}
    inliner = _Inliner(program, builder, added)
    inliner.copy_block(program.global_block(), inputs)
    builder.program.outputs = [inliner.mapping[value] for value in program.outputs]
    builder.program.signature = dataclasses.replace(program.signature, arguments=None)
    return builder.program

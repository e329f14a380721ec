"""Gives a traced program its state: what the function changes outside itself, carried from each run to the next.

The function is traced as the body of an endless loop, so that state settles on its types as a loop's variables do.
The body then becomes the program, and what the loop carries becomes its last inputs and outputs.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from pirx.ir import Operation, Program, TensorType, Value
from pirx.ir.sweep import remove_unneeded
from pirx.ir.types import Array
from pirx.ops.interpreter import interpret
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.cleanup import drop_bookkeeping
from pirx.tracing.core.refusals import refusal
from pirx.tracing.environment.inputs import take_name
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow.regions import trace_loop

_FLAGS = ("is set", "is scalar")


class Carried(NamedTuple):
    loop: Operation
    names: dict[Value, str]
    """For each of the loop's results."""
    shown: list[Value]
    """Those that are the user's own values. The rest are flags, kept only if something reads them."""


def trace_runs(run: Callable[[], Any]) -> Carried:
    def step() -> Tensor:
        run()
        return as_tensor(True)

    loop, join = trace_loop(as_tensor(True), step, (), outlives_inputs=True)
    environment().arrays.require_unshared(join.slots)
    names, shown = {}, []
    for (slot, *parts), result in zip(join.types(), loop.results, strict=True):
        path = [join.slots[slot].name, *map(str, parts)] if slot in join.slots else ["is shared"]
        names[result] = ".".join(path).replace(" ", "_")
        if not isinstance(result.type, TensorType):
            raise refusal(f"`{path[0]}` is a list that changes length, and a program's state is arrays and numbers")
        shown += [result] * (slot in join.slots and not any(flag in parts for flag in _FLAGS))
    return Carried(loop, names, shown)


def _first_values(program: Program, loop: Operation) -> list[Array]:
    """What the loop starts with. Any inputs will do to compute it: only a placeholder's sizes can depend on them."""
    outputs, program.outputs = program.outputs, list(loop.operands[1:])
    before = copy.copy(program)
    program.outputs = outputs
    remove_unneeded(before, lambda op: False)
    shapes = ([dim if isinstance(dim, int) else 0 for dim in value.tensor_type.shape] for value in before.inputs)
    inputs = [np.zeros(shape, value.tensor_type.dtype) for value, shape in zip(before.inputs, shapes, strict=True)]
    return [np.array(value, order="C") for value in interpret(before, inputs)]


def carry_state(program: Program, carried: Carried, bookkeeping: Collection[Operation]) -> None:
    """Put the loop's body in its place. The outputs of `program` are values of that body."""
    loop, block, outputs = carried.loop, program.global_block(), program.outputs
    body = loop.regions[0].block
    program.outputs = [*outputs, *carried.shown]
    drop_bookkeeping(program, bookkeeping)
    program.outputs = []
    first_values, following = _first_values(program, loop), body.yielded[1:]
    inputs = [
        block.add_arg(arg.type, carried.names[result]) for arg, result in zip(body.args, loop.results, strict=True)
    ]
    program.outputs = [*outputs, *following]
    for arg, value in zip(body.args, inputs, strict=True):
        arg.replace_uses(value)
    for op in body.ops[:-1]:
        block.insert(op, loop)
    for op in reversed(block.ops[block.ops.index(loop) :]):
        op.erase()
    drop_bookkeeping(program, bookkeeping)
    taken = {*program.parameters, *(value.name for value in block.args[: len(block.args) - len(inputs)])}
    for value, first, later in zip(inputs, first_values, program.outputs[len(outputs) :], strict=True):
        value.name = take_name(value.name, taken)
        program.parameters[value.name], later.name = first, later.name or value.name
    state = tuple(value.index for value in inputs)
    program.signature = dataclasses.replace(
        program.signature, updates=(*program.signature.updates, *state), state=state
    )

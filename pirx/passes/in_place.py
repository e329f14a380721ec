"""Splits off the last, elementwise steps of a program's updates, as an optimizer's are, so they can run in place.

What stays behind keeps every check. So once that has run, the second program cannot fault halfway through.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pirx.ir import Builder, Operation, Program, TensorType, Value, assign_names, dims
from pirx.ops.primitives.elementwise import ELEMENTWISE


class InPlace(NamedTuple):
    program: Program
    """Each output is the new content of the input at its position. Those of one shape are computed together."""
    operands: list[Value]
    """What it takes, as values of the first program."""
    places: list[int]
    """The outputs of the first program that it makes needless."""


def _last_steps(program: Program, updates: Mapping[int, Value]) -> list[Operation]:
    """The elementwise ops on arrays that only those outputs need, in their order."""
    others = {value for place, value in enumerate(program.outputs) if place not in updates}
    steps: dict[Operation, None] = {}
    for op in reversed(program.global_block().ops):
        if op.name not in ELEMENTWISE or not op.result().tensor_type.rank or op.result() in others:
            continue
        if op.result().uses and all(user in steps or user.name == "return" for user in op.result().users):
            steps[op] = None
    return list(reversed(steps))


def _groups(links: list[list[Value]]) -> dict[Value, Value]:
    """From each value to one that stands for all that it is linked to, directly or not."""
    leaders: dict[Value, Value] = {}

    def leader(value: Value) -> Value:
        while (above := leaders.setdefault(value, value)) is not value:
            leaders[value] = value = leaders[above]
        return value

    for first, *rest in links:
        for value in rest:
            leaders[leader(value)] = leader(first)
    return {value: leader(value) for link in links for value in link}


def split_updates(program: Program, updates: Mapping[int, Value]) -> InPlace | None:
    """`updates` gives, by the place of an output, the input that it replaces. None if nothing is to be gained."""
    steps, outputs, inputs = _last_steps(program, updates), program.outputs, set(program.inputs)
    made = {op.result() for op in steps}
    links = [[op.result(), *(value for value in op.operands if value.tensor_type.rank)] for op in steps]
    group = _groups([*links, *([target, outputs[place]] for place, target in updates.items())])

    # A group pays if it needs no more arrays from the first program than it spares that one.
    gain = dict.fromkeys(group.values(), 0)
    for place, target in updates.items():
        gain[group[target]] += outputs[place] in made
    for value in group.keys() - made - inputs:
        gain[group[value]] -= 2 if value.produced_by("broadcast_to") else 1  # a broadcast would have to be written out
    paying = {leader: number for number, leader in enumerate(gain) if gain[leader] >= 0}
    places = [place for place, target in updates.items() if group[target] in paying]
    if not places:
        return None
    places.sort(key=lambda place: paying[group[updates[place]]])

    builder, operands, copies = Builder(), list[Value](), dict[Value, Value]()

    def copy_of(value: Value) -> Value:
        if value not in copies:
            type_, constant = value.tensor_type, value.produced_by("constant")
            if constant is not None and not type_.rank:
                copies[value] = builder.constant(constant.attrs["value"])
            else:
                shape = tuple(dims.symbol(f"n{paying[group[value]]}_{axis}") for axis in range(type_.rank))
                copies[value] = builder.add_input(TensorType(type_.dtype, shape), f"input{len(operands)}")
                operands.append(value)
        return copies[value]

    for place in places:
        copy_of(updates[place])
    for op in steps:
        if group[op.result()] in paying:
            builder.location = op.location
            copies[op.result()] = builder.create(op.name, [*map(copy_of, op.operands)], op.attrs).result()
    builder.program.outputs = [copy_of(outputs[place]) for place in places]
    assign_names(builder.program)
    return InPlace(builder.program, operands, places)

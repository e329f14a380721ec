"""Splits off the last, elementwise steps of a program's updates, as an optimizer's are, so they can run in place.

What stays behind keeps every check. So once that has run, the second program cannot fault halfway through.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pirx.ir import Builder, Operation, Program, TensorType, Value, assign_names, dims
from pirx.ops.primitives.elementwise import ELEMENTWISE


class InPlace(NamedTuple):
    program: Program
    """Each output is the new content of the input at its position. Those of one shape are computed together.

    It states no broadcasts. If its operands need any, NumPy's own rules give the right result.
    """
    operands: list[Value]
    """What it takes, as values of the first program."""
    places: list[int]
    """The outputs of the first program that it makes needless."""


def _only_checks_sizes(op: Operation) -> bool:
    """Whether `op` most likely gives its operand as it is, as between arrays whose sizes are not proved equal."""
    if op.name not in ("broadcast_to", "ensure_shape"):
        return False
    old, new = (value.tensor_type.shape for value in (op.operands[0], op.result()))
    return len(old) == len(new) and all(own != 1 or size == 1 for own, size in zip(old, new, strict=True))


def _last_steps(program: Program, updates: Mapping[int, Value]) -> list[Operation]:
    """The elementwise ops on arrays that only those outputs need, in their order."""
    others = {value for place, value in enumerate(program.outputs) if place not in updates}
    steps: dict[Operation, None] = {}
    for op in reversed(program.global_block().ops):
        is_step = op.name in ELEMENTWISE or _only_checks_sizes(op)
        if not is_step or not op.result().tensor_type.rank or op.result() in others:
            continue
        readers = [user for user in op.result().users if user.name != "dim"]
        if readers and all(user in steps or user.name == "return" for user in readers):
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


def split_updates(program: Program, updates: Mapping[int, Value], shapes: Mapping[Value, Any]) -> InPlace | None:
    """None if nothing is to be gained.

    `updates` gives, by the place of an output, the input that it replaces. `shapes` gives each input's usual shape.
    """
    steps, outputs = _last_steps(program, updates), program.outputs
    made = {op.result() for op in steps}
    links = [[op.result(), *(value for value in op.operands if value.tensor_type.rank)] for op in steps]
    group = _groups([*links, *([target, outputs[place]] for place, target in updates.items())])

    # A group pays if it needs no more arrays from the first program than it spares that one.
    gain = dict.fromkeys(group.values(), 0)
    for place, target in updates.items():
        gain[group[target]] += outputs[place] in made
    for value in group.keys() - made - shapes.keys():
        gain[group[value]] -= 2 if value.produced_by("broadcast_to") else 1  # a broadcast would have to be written out
    usual = {group[target]: shapes[target] for target in updates.values()}
    for value in group.keys() & shapes.keys():
        if shapes[value] != usual.get(group[value]):
            gain[group[value]] = -1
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
        builder.location = op.location
        if group[op.result()] in paying and _only_checks_sizes(op):
            copies[op.result()] = copy_of(op.operands[0])
        elif group[op.result()] in paying:
            copies[op.result()] = builder.create(op.name, [*map(copy_of, op.operands)], op.attrs).result()
    builder.program.outputs = [copy_of(outputs[place]) for place in places]
    assign_names(builder.program)
    return InPlace(builder.program, operands, places)

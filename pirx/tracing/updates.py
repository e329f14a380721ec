"""How `jit` stores what a function wrote to its arguments and outer arrays, once the run has succeeded.

A write to a part gives back that part, and not the whole array. A large array's last elementwise steps run in place.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError
from pirx.ir import Operation, Program, Value
from pirx.passes.in_place import split_updates

_MAX_WRITES = 4
_LEAST_IN_PLACE = 1 << 14
"""Below this many elements, a copy costs less than a second call."""


def require_apart(names: Sequence[str], written: int, *arrays: Any) -> None:
    """The first `written` of `arrays` must be writable, and share memory with no other."""
    for name, array in zip(names[:written], arrays, strict=False):
        if not array.flags.writeable:
            raise ArgumentError(f"the function writes to `{name}`, which is read-only")
    if all(array.flags.owndata for array in arrays) and len(set(map(id, arrays))) == len(arrays):
        return
    earlier: list[tuple[int, int]] = []
    for (start, end), at in sorted((np.lib.array_utils.byte_bounds(array), at) for at, array in enumerate(arrays)):
        earlier = [(reach, other) for reach, other in earlier if reach > start]
        for first, second in (sorted((at, other)) for _, other in earlier):
            if first < written and np.shares_memory(arrays[first], arrays[second]):
                raise ArgumentError(
                    f"the function writes to `{names[first]}`, which shares memory with `{names[second]}`\nPass a copy."
                )
        earlier.append((end, at))


def _writes_to(argument: Value, content: Value) -> list[Operation] | None:
    """The few plain writes that make `content` of `argument`, in their order."""
    writes: list[Operation] = []
    while content is not argument:
        op = content.op
        is_plain = op is not None and (op.name == "update_slice" or op.attrs.get("mode") == "set")
        if op is None or not is_plain or len(writes) == _MAX_WRITES:
            return None
        writes.insert(0, op)
        content = op.operands[0]
    return writes


def window(start: int, count: int, step: int) -> slice:
    stop = start + count * step
    return slice(start, stop if stop >= 0 else None, step) if count else slice(0)


def store_lines(
    program: Program,
    updates: Mapping[int, int],
    passed: Sequence[str],
    shapes: Sequence[tuple[int, ...]],
    names: list[str],
) -> tuple[list[str], Program | None]:
    """The Python that stores the updates, and the program that it calls as `overwrite`.

    `updates` gives the position of the input that each of those outputs replaces. The inputs are the variables in
    `passed`, which have `shapes` in this call. The program's outputs are changed to suit, with `names` to match.
    """
    outputs, lines, variables = list(program.outputs), [], dict(zip(program.inputs, passed, strict=True))

    def output(value: Value) -> str:
        outputs.append(value)
        names.append(f"w{len(names)}")
        return names[-1]

    def named(value: Value) -> str:
        return str(value.known) if isinstance(value.known, int) else output(value)

    large = {place: program.inputs[at] for place, at in updates.items() if math.prod(shapes[at]) >= _LEAST_IN_PLACE}
    in_place = split_updates(program, large, dict(zip(program.inputs, shapes, strict=True))) if large else None
    needless = set(in_place.places if in_place else ())
    if in_place:  # first, since it reads the old content of other arrays
        lines.append(f"overwrite({', '.join(variables.get(value) or output(value) for value in in_place.operands)})")
    for place, position in updates.items():
        if place in needless:
            continue
        target = passed[position]
        writes = _writes_to(program.inputs[position], outputs[place])
        if not writes:
            lines.append(f"{target}[...] = {names[place]}")
            continue
        outputs[place] = writes[0].operands[1]
        for op in writes:
            bounds = list(map(named, op.operands[2:]))
            if op.name == "scatter":
                index = [":"] * op.attrs["axis"] + bounds
            else:
                cuts = {axis: f"window({', '.join(bounds[3 * at :][:3])})" for at, axis in enumerate(op.attrs["axes"])}
                index = [cuts.get(axis, ":") for axis in range(max(cuts) + 1)]
            lines.append(f"{target}[{', '.join(index)}] = {names[place] if op is writes[0] else named(op.operands[1])}")
    program.outputs = [value for place, value in enumerate(outputs) if place not in needless]
    names[:] = [name for place, name in enumerate(names) if place not in needless]
    return lines, in_place.program if in_place else None

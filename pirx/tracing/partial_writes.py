"""Under `jit`, a program that writes to a part of an argument gives back that part, and not the whole array."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.ir import Operation, Program, Value

_MAX_WRITES = 4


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


def store_lines(program: Program, first: int, targets: Sequence[tuple[int, str]], names: list[str]) -> list[str]:
    """The Python that stores each updated input, which is given by its position and its variable.

    Their new contents are the outputs from `first` on. Parts take their place, or are added, with `names` to match.
    """
    outputs, lines = list(program.outputs), []

    def named(value: Value) -> str:
        if isinstance(value.known, int):
            return str(value.known)
        outputs.append(value)
        names.append(f"w{len(names)}")
        return names[-1]

    for place, (position, target) in enumerate(targets, first):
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
    program.outputs = outputs
    return lines

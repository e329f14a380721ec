"""Gives every value a name of its own. While a program is built, a value's name is only a hint."""

from __future__ import annotations

from pirx.ir.core import Value
from pirx.ir.program import Program, result_structure


def unique_names(program: Program) -> dict[Value, str]:
    """The first holder of a name keeps it and later ones become `x.1`, `x.2`. Unnamed values are numbered."""
    values = list(program.global_block().values())
    holders = {value.name: value for value in reversed(values) if value.name}
    last: dict[str, int] = {"": -1}  # the highest number given out for each stem
    names = {}
    for value in values:
        name = value.name
        if holders.get(name) is not value:
            stem, _, suffix = name.rpartition(".")
            stem = stem if stem and suffix.isdigit() else name
            number = last.get(stem, 0) + 1
            while (name := f"{stem}.{number}" if stem else str(number)) in holders:
                number += 1
            last[stem] = number
        names[value] = name
    return names


def output_names(program: Program) -> list[str]:
    """A distinct name for each flat output: the file's, its key in the result, or that of the input it updates."""
    signature = program.signature
    paths = signature.output_names or [
        f"output_{path}".rstrip("_") if not path or path[0].isdigit() else path
        for path in result_structure(program).paths()
    ]
    names: dict[str, None] = {}
    for name in (*paths, *(program.inputs[index].name for index in signature.updates)):
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def assign_names(program: Program) -> None:
    for value, name in unique_names(program).items():
        value.name = name

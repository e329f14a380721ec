"""Gives every value a name of its own. While a program is built, a value's name is only a hint."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

from pirx.ir.core import Value
from pirx.ir.program import Program


def unique_names(program: Program) -> dict[Value, str]:
    """The first holder of a name keeps it and later ones become `x.1`, `x.2`. Unnamed values are numbered."""
    values = list(program.global_block().values())
    holders = {value.name: value for value in reversed(values) if value.name}
    counters: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    counters[""] = itertools.count()
    names = {}
    for value in values:
        name = value.name
        if holders.get(name) is not value:
            stem, _, suffix = name.rpartition(".")
            stem = stem if stem and suffix.isdigit() else name
            candidates = (f"{stem}.{number}" if stem else str(number) for number in counters[stem])
            name = next(candidate for candidate in candidates if candidate not in holders)
        names[value] = name
    return names


def assign_names(program: Program) -> None:
    for value, name in unique_names(program).items():
        value.name = name

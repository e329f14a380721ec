"""A block as rows of plain data, for `pickle` and `deepcopy`.

Operands are numbers, so that neither recurses along def-use chains. No class of pirx is named, so that a stored pickle
opens in later versions: this layout may only be added to.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pirx.ir.core import ABSENT, Block, Operation, Region, Value
from pirx.ir.dims import Dim
from pirx.ir.location import Location
from pirx.ir.types import Type, parse_type, shape_of

Row = tuple[Any, ...]


def to_rows(top: Block, outputs: Sequence[Value], as_text: bool = True) -> list[Row]:
    """A row for each block and each op, in the order of the listing, and then one for the outputs.

    Rows that stay in this process need not have their types and sizes `as_text`, which is slow to read back.
    """
    numbers = {value: number for number, value in enumerate(top.values())} | {ABSENT: -1}
    spelt: Callable[[Any], Any] = functools.cache(str) if as_text else lambda item: item
    rows: list[Row] = []

    def describe(values: Iterable[Value]) -> list[Row]:
        return [(spelt(v.type), v.name, None if v.known is None else spelt(v.known), v.needs_gradient) for v in values]

    def add(block: Block) -> None:
        ops = block.ops
        rows.append((describe(block.args), len(ops)))
        for op in ops:
            operands, at = [numbers[value] for value in op.operands], op.location
            rows.append((op.name, operands, describe(op.results), op.attrs, at.file, at.line, at.path, len(op.regions)))
            for inner in op.blocks():
                add(inner)

    add(top)
    return [*rows, tuple(numbers[value] for value in outputs)]


def from_rows(given: Iterable[Row]) -> tuple[Block, list[Value]]:
    """The inverse of `to_rows`."""
    rows, located = iter(given), functools.cache(Location)
    values: list[Value] = []

    def define(made: Iterable[Value], described: list[Row]) -> None:
        for value, (_, name, known, needs_gradient) in zip(made, described, strict=True):
            value.name, value.known, value.needs_gradient = name, _known(known), needs_gradient
            values.append(value)

    def read_block() -> Block:
        args, count = next(rows)
        block = Block(_type(arg[0]) for arg in args)
        define(block.args, args)
        for _ in range(count):
            name, numbers, results, attrs, file, line, path, region_count = next(rows)
            regions = [Region(read_block()) for _ in range(region_count)]
            operands = [ABSENT if number < 0 else values[number] for number in numbers]
            types = [_type(result[0]) for result in results]
            op = block.insert(Operation(name, operands, types, attrs, regions, located(file, line, path)))
            define(op.results, results)
        return block

    return read_block(), [values[number] for number in next(rows)]


def _type(given: str | Type) -> Type:
    return parse_type(given) if isinstance(given, str) else given


def _known(given: str | Dim | None) -> Dim | None:
    if not isinstance(given, str):
        return given
    return int(given) if given.lstrip("-").isdigit() else shape_of(parse_type(f"i64[{given}]"))[0]

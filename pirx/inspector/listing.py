"""A program as rows of styled text, which the terminal and the web page both show."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from pirx.errors import ArgumentError
from pirx.inspector.analysis import is_branch, is_terminator
from pirx.inspector.sources import Sources
from pirx.inspector.text import clipped, paint, place
from pirx.inspector.values import in_full
from pirx.ir import ABSENT, Block, OpaqueType, Operation, Program, Type, Value, unique_names
from pirx.ir.printer import format_attribute, format_value
from pirx.ir.scanner import DOTTED, IDENTIFIER, quote_unless
from pirx.ir.types import type_of
from pirx.locks import cached_property
from pirx.runtime import as_primitives

Part: TypeAlias = "tuple[str, str] | Value"
"""A style and its text, or a mention of a value."""
RETURN = "return"
_COMMA: Part = ("", ", ")
_MAX_ATTRIBUTE = 80  # characters
_SOURCE_COLUMN = 72


@dataclass(slots=True)
class Row:
    """An op, the head of one of its regions, an input, or the outputs."""

    depth: int
    parts: list[Part]
    op: Operation | None = None
    block: Block | None = None
    """The region that it heads."""
    defines: Sequence[Value] = ()
    uses: Sequence[Value] = ()
    notes: list[tuple[str, str]] = field(default_factory=list)
    """Each is a style and a remark. A "tag" is one word, shown on the row itself."""
    mark: str = ""
    """A style for the whole row."""

    @property
    def key(self) -> object:
        """What it shows: a region's block, an op, an input, or `RETURN`."""
        return self.block or self.op or next(iter(self.defines), RETURN)


def as_written(program: Program) -> Program:
    """A Program keeps its foreign ops; a legacy one is translated."""
    return program if isinstance(program, Program) else as_primitives(program)


def region_label(op: Operation, index: int) -> str:
    return ("then", "else")[index] if is_branch(op) else "body" if len(op.regions) == 1 else f"region {index}"


def whole_attribute(content: Any, max_elements: int = sys.maxsize) -> str:
    text = format_attribute(content)
    if isinstance(content, np.ndarray) and "{digest " in text:
        return f"{type_of(content)}{' '.join(in_full(content, max_elements).split())}"
    return text


def _listed(items: Iterable[Part]) -> list[Part]:
    return [part for item in items for part in (_COMMA, ("quiet", "_") if item is ABSENT else item)][1:]


class Listing:
    """Unless it is `in_full`, long attributes are cut and large tensors are left out."""

    def __init__(self, program: Program, in_full: bool = False) -> None:
        self.program, self.in_full = program, in_full
        self.names = unique_names(program)
        self.spelt = {value: format_value(value, self.names) for value in (*self.names, ABSENT)}

    @cached_property
    def _inferred(self) -> Mapping[Value, Type]:
        from pirx.inspector.imported import inferred_types

        return inferred_types(self.program)

    def type_text(self, value: Value) -> str:
        """A foreign file need not declare its types, but lowering finds them."""
        is_open = isinstance(value.type, OpaqueType) and value is not ABSENT
        return str(self._inferred.get(value, value.type) if is_open else value.type)

    def attribute(self, content: Any) -> str:
        return whole_attribute(content) if self.in_full else clipped(format_attribute(content), _MAX_ATTRIBUTE)

    def find(self, name: str) -> Value:
        """The value that a user means by `%x`, or by `x`."""
        for value, spelt in self.spelt.items():
            if name in (spelt, self.names.get(value), f"%{self.names.get(value)}") and value is not ABSENT:
                return value
        close = difflib.get_close_matches("%" + name.removeprefix("%"), list(self.spelt.values()), n=3)
        raise ArgumentError(f"the program has no value {name!r}" + (f"; similar: {', '.join(close)}" if close else ""))

    def text(self, parts: Iterable[Part], colour: bool = False) -> str:
        spelt = self.spelt
        if not colour:
            return "".join([part[1] if isinstance(part, tuple) else spelt[part] for part in parts])
        styled = [part if isinstance(part, tuple) else ("value", spelt[part]) for part in parts]
        return "".join([paint(text, style, True) for style, text in styled])

    def op_parts(self, op: Operation) -> list[Part]:
        parts = [*_listed(op.results), ("", " = ")] if op.results else []
        attrs = [("", f"{quote_unless(IDENTIFIER, key)}={self.attribute(op.attrs[key])}") for key in sorted(op.attrs)]
        style = "control" if op.regions or is_terminator(op) else "op"
        parts += [(style, quote_unless(DOTTED, op.name)), ("", "("), *_listed([*op.operands, *attrs]), ("", ")")]
        if op.results:
            parts += [("", " : "), ("type", ", ".join(map(self.type_text, op.results)))]
        return parts

    def op_text(self, op: Operation) -> str:
        return self.text(self.op_parts(op))

    def region_row(self, op: Operation, index: int, depth: int) -> Row:
        block = op.regions[index].block
        parts: list[Part] = [("control", region_label(op, index))]
        for position, arg in enumerate(block.args):
            parts += [_COMMA if position else ("quiet", "  carries "), arg, ("", ": "), ("type", self.type_text(arg))]
        if captures := block.captures():
            parts += [("quiet", "  captures "), *_listed(captures)]
        return Row(depth, parts, op, block, block.args, captures)

    def op_rows(self, op: Operation, depth: int, keep: Collection[object] | None = None) -> Iterator[Row]:
        yield Row(depth, self.op_parts(op), op, None, op.results, op.operands)
        for index, region in enumerate(op.regions):
            yield self.region_row(op, index, depth + 1)
            for inner in region.block.ops:
                if keep is None or inner in keep or is_terminator(inner):
                    yield from self.op_rows(inner, depth + 2, keep)

    def input_row(self, value: Value) -> Row:
        label = "state " if value.index in self.program.signature.state else "input "
        return Row(0, [("control", label), value, ("", ": "), ("type", str(value.type))], defines=[value])

    def return_row(self) -> Row:
        return Row(0, [("control", "return "), *_listed(self.program.outputs)], uses=self.program.outputs)

    def rows(self, keep: Collection[object] | None = None) -> list[Row]:
        """The whole program, or the inputs and ops in `keep`."""
        rows = [self.input_row(value) for value in self.program.inputs if keep is None or value in keep]
        for op in self.program.global_block().ops:
            if keep is None or op in keep:
                rows += self.op_rows(op, 0, keep)
        return rows if keep is not None else [*rows, self.return_row()]

    def lines(self, rows: Iterable[Row], sources: Sources, colour: bool) -> Iterator[str]:
        """Every op has its location, and the first op of a run from one line has that line's text too."""
        previous = None
        for row in rows:
            indent = "  " * row.depth
            plain = self.text(row.parts)
            line = indent + (self.text(row.parts, True) if colour else plain)
            for style, note in row.notes:
                if style == "tag":
                    plain, line = f"{plain}  [{note}]", f"{line}  {paint(f'[{note}]', 'warning', colour)}"
            if row.op is not None and row.block is None and row.op.location:
                location = row.op.location
                comment = f"# {place(row.op)}  {sources.line(location) if location != previous else ''}".rstrip()
                line += " " * max(_SOURCE_COLUMN - len(indent) - len(plain), 2) + paint(comment, "quiet", colour)
                previous = location
            yield line
            yield from (paint(f"{indent}^ {note}", style, colour) for style, note in row.notes if style != "tag")


def annotate(rows: Iterable[Row], notes: Mapping[object, Sequence[tuple[str, str]]]) -> None:
    """Attach remarks, which are looked up by `Row.key`."""
    for row in rows:
        row.notes += notes.get(row.key, ())

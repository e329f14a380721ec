"""Text for a terminal. What a program or a file says is only ever shown, never acted on."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.ir import Operation
from pirx.ir.scanner import printable as printable

_COLOURS = {
    "op": "1",
    "heading": "1",
    "control": "1;35",
    "value": "36",
    "type": "32",
    "quiet": "2",
    "warning": "33",
    "changed": "33",
    "error": "1;31",
    "removed": "31",
    "inserted": "32",
}


def paint(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if colour and style else text


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def place(op: Operation) -> str:
    return printable(str(op.location))


def table(rows: Sequence[Sequence[str]], indent: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]

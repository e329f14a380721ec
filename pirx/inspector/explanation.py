"""What `jit` made of a function, and why."""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

from pirx.inspector.sources import Sources
from pirx.inspector.text import paint, printable
from pirx.inspector.view import View
from pirx.ir import Location, Program
from pirx.ir.location import UNKNOWN
from pirx.runtime.introspection import how_lines_run


@dataclasses.dataclass(frozen=True)
class Line:
    location: str
    source: str
    runs_as: list[str]


@dataclasses.dataclass(frozen=True)
class Variant:
    """One trace, or one kind of call that runs as plain Python."""

    inputs: list[str]
    cause: list[str]
    """What differed from the nearest earlier one. The first has none."""
    fallback: str | None
    """Why it runs as plain Python, with the line."""
    lines: list[Line]


def variant_of(program: Program | None, cause: Sequence[str], fallback: str | None, is_native: bool) -> Variant:
    if program is None:
        return Variant([], list(cause), fallback, [])
    sources, notes = Sources(program), how_lines_run(program, is_native)

    def order(location: Location) -> tuple[bool, str, int]:
        return location == UNKNOWN, location.file, location.line

    lines = [Line(str(at), sources.line(at), notes[at]) for at in sorted(notes, key=order)]
    return Variant([f"{value.name}: {value.type}" for value in program.inputs], list(cause), None, lines)


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation(View):
    name: str
    backend: str
    variants: list[Variant]
    reruns: list[str]
    """The faults after which a call was repeated in plain Python."""

    @property
    def is_compiled(self) -> bool:
        """Whether it has been called, and every call has had a program."""
        return bool(self.variants) and not any(variant.fallback for variant in self.variants)

    def _rows(self) -> Iterator[tuple[str, str]]:
        """Each line of text, with its style."""
        count = sum(not variant.fallback for variant in self.variants)
        verdict = (
            f"has {count} trace{'s' * (count != 1)}, for the {self.backend} back end" if count else "is not compiled"
        )
        yield f"`{self.name}` {verdict if self.variants else 'has not been called yet'}", "heading"
        for number, variant in enumerate(self.variants, 1):
            yield "", ""
            kind = "plain Python" if variant.fallback else f"trace of ({', '.join(variant.inputs)})"
            yield f"{number}. {kind}", "warning" if variant.fallback else "heading"
            if variant.cause:
                yield f"   made when this changed: {', '.join(variant.cause)}", ""
            yield from ((f"   {text}", "") for text in (variant.fallback or "").splitlines())
            for line in variant.lines:
                yield f"   {line.location or '(no line)'}   {line.source}", "value"
                yield from ((f"       {note}", "quiet") for note in line.runs_as)
        for fault in self.reruns:
            yield "", ""
            yield f"repeated in plain Python after {fault}", "warning"

    def lines(self, colour: bool = False) -> Iterator[str]:
        return (paint(printable(text), style, colour) for text, style in self._rows())

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"is_compiled": self.is_compiled}

    def to_html(self, title: str = "") -> str:
        colours = {"heading": "font-weight:600", "warning": "color:var(--warn)", "value": "color:var(--value)"}
        rows = (f'<span style="{colours.get(style, "")}">{html.escape(text)}</span>' for text, style in self._rows())
        sheet = (resources.files("pirx.inspector") / "assets" / "page.css").read_text(encoding="utf-8")
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>{html.escape(title or self.name)}</title><style>{sheet}</style>"
            '<pre style="font:var(--mono);margin:14px;white-space:pre-wrap">' + "\n".join(rows) + "</pre></html>"
        )

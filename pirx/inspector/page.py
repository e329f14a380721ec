"""One self-contained web page. The scripts in assets/ draw it from embedded data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from importlib.resources import files
from typing import Any

from pirx.inspector.listing import Listing, Row, whole_attribute
from pirx.inspector.overview import Overview
from pirx.inspector.sources import Sources
from pirx.inspector.text import place, plural, printable
from pirx.ir import ABSENT, Operation, Value

_SCRIPTS = ("data", "pictures", "moment", "timebar", "listing", "source", "search", "panels", "flow", "controls")
_MAX_ELEMENTS = 2000  # of a tensor attribute


class Table:
    """A list whose entries are made once for each key, and referred to by index."""

    def __init__(self) -> None:
        self.entries: list[Any] = []
        self.indices: dict[Hashable, int] = {}

    def index(self, key: Hashable, make: Callable[[], Any]) -> int:
        if key not in self.indices:
            self.indices[key] = len(self.entries)
            self.entries.append(make())
        return self.indices[key]


class Page:
    """Rows refer to values, locations and files by index, which keeps a large program's page small."""

    def __init__(self, facts: Sequence[tuple[str, str]], first_view: str = "source") -> None:
        self.data: dict[str, Any] = {"facts": facts, "headlines": [], "firstView": first_view}
        self.rows: list[dict[str, Any]] = []
        self.row_of: dict[object, int] = {}
        """The position of each row, by its `Row.key`."""
        self.values, self.locations, self.files = Table(), Table(), Table()

    def _location(self, op: Operation, sources: Sources, side: str) -> int:
        file = sources.file(op.location)

        def make() -> tuple[str, int, int]:
            shown = {"name": side + file.name, "lines": file.lines}
            return place(op), self.files.index(file, lambda: shown) if file.lines else -1, op.location.line

        return self.locations.index((op.location, file), make)

    def add(self, rows: Iterable[Row], listing: Listing, sources: Sources, side: str = "") -> None:
        """`side` goes before the name of each source file."""

        def describe(value: Value) -> list[str]:
            spelt, name = listing.spelt[value], printable(listing.names.get(value, ""))
            return [spelt, listing.type_text(value), *[name] * (spelt[1:] != name)]

        def number(value: Value) -> int:
            return self.values.index(value, lambda: describe(value))

        for row in rows:
            op = row.op if row.block is None else None
            parts = [number(part) if isinstance(part, Value) else part if part[0] else part[1] for part in row.parts]
            entry: dict[str, Any] = {"depth": row.depth, "parts": parts}
            optional = {
                "defines": list(map(number, row.defines)),
                "uses": [number(value) for value in row.uses if value is not ABSENT],
                "notes": row.notes,
                "mark": row.mark,
                "region": row.block is not None,
                "op": op and printable(op.name),
                "attributes": op and op.attrs and _cut_attributes(op, listing),
            }
            entry.update((key, item) for key, item in optional.items() if item)
            if row.op is not None and row.op.location:
                entry["at"] = self._location(row.op, sources, side)
            self.row_of[row.key] = len(self.rows)
            self.rows.append(entry)

    def headline(self, style: str, text: str, at: object = None, details: Sequence[str] = (), **more: Any) -> None:
        """`at` is a key of `row_of`."""
        row = None if at is None else self.row_of.get(at)
        self.data["headlines"].append({"style": style, "text": text, "row": row, "details": details} | more)

    def render(self, title: str) -> str:
        import jinja2

        def asset(name: str) -> str:
            return (files("pirx.inspector") / "assets" / name).read_text("utf-8")

        environment = jinja2.Environment(autoescape=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        tables = {"values": self.values.entries, "locations": self.locations.entries, "files": self.files.entries}
        return environment.from_string(asset("page.html")).render(
            title=printable(title),
            data=self.data | tables | {"rows": self.rows},
            css=asset("page.css"),
            scripts=[asset(f"{name}.js") for name in _SCRIPTS],
        )


def _cut_attributes(op: Operation, listing: Listing) -> list[tuple[str, str]]:
    """The whole text of each attribute that the op's row cuts short."""
    texts = ((key, whole_attribute(content, _MAX_ELEMENTS)) for key, content in sorted(op.attrs.items()))
    return [(printable(key), text) for key, text in texts if text != listing.attribute(op.attrs[key])]


def overview_page(overview: Overview, title: str) -> str:
    page = Page(overview.facts(), "source" if overview.why is None else "listing")
    page.add(overview.rows, overview.listing, overview.sources)
    for text in overview.sources.objections():
        page.headline("warning", text)
    dead = [finding.op for finding in overview.findings if finding.kind == "dead"]
    if dead:
        page.headline("warning", f"{plural(len(dead), 'dead op')}: search for `dead`", dead[0])
    for kind, op, message in overview.findings:
        if kind != "dead":
            page.headline("warning", f"{place(op) or printable(op.name)}: {message}", op)
    return page.render(title)

"""A program, a run or a diff as one self-contained web page. The script in assets/ draws it from embedded data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

from pirx.inspector.diff_report import DiffReport
from pirx.inspector.listing import Listing, Row, annotate
from pirx.inspector.overview import Overview
from pirx.inspector.record import Loop, RunRecord
from pirx.inspector.report import explain_end, headlines, trip_summary
from pirx.inspector.sources import Sources
from pirx.inspector.text import place, plural, printable
from pirx.inspector.values import stats_of, to_json
from pirx.ir import ABSENT, Operation, Value

_MAX_HEADLINES = 50


class _Page:
    """Rows refer to values, locations and files by index, which keeps a large program's page small."""

    def __init__(self, facts: Sequence[tuple[str, str]]) -> None:
        self.data: dict[str, Any] = {"facts": facts, "headlines": [], "loops": []}
        self.rows: list[dict[str, Any]] = []
        self.row_of: dict[object, int] = {}
        self.values: list[tuple[str, str]] = []
        self.locations: list[tuple[str, int, int]] = []
        self.files: list[dict[str, Any]] = []
        self._indices: dict[object, int] = {}

    def _index(self, key: object, table: list[Any], make: Any) -> int:
        if key not in self._indices:
            entry = make()
            self._indices[key] = len(table)
            table.append(entry)
        return self._indices[key]

    def _location(self, op: Operation, sources: Sources) -> int:
        def make() -> tuple[str, int, int]:
            lines, name = sources.lines(op.location), printable(op.location.file)
            file = self._index(id(lines), self.files, lambda: {"name": name, "lines": lines}) if lines else -1
            return place(op), file, op.location.line

        return self._index((op.location, sources), self.locations, make)

    def add(self, rows: Iterable[Row], listing: Listing, sources: Sources) -> None:
        def number(value: Value) -> int:
            return self._index(value, self.values, lambda: (listing.spelt[value], str(value.type)))

        for row in rows:
            parts = [number(part) if isinstance(part, Value) else part if part[0] else part[1] for part in row.parts]
            entry: dict[str, Any] = {"depth": row.depth, "parts": parts}
            optional = {
                "defines": list(map(number, row.defines)),
                "uses": [number(value) for value in row.uses if value is not ABSENT],
                "notes": row.notes,
                "mark": row.mark,
                "region": row.block is not None,
                "op": row.op is not None and row.block is None and printable(row.op.name),
            }
            entry.update((key, item) for key, item in optional.items() if item)
            if row.op is not None and row.op.location:
                entry["at"] = self._location(row.op, sources)
            self.row_of[row.block or row.op] = len(self.rows)
            self.rows.append(entry)

    def headline(self, style: str, text: str, op: Operation | None = None, details: Sequence[str] = ()) -> None:
        if len(self.data["headlines"]) < _MAX_HEADLINES:
            row = self.row_of.get(op) if op else None
            self.data["headlines"].append({"style": style, "text": text, "row": row, "details": details})

    def render(self, title: str) -> str:
        import jinja2

        assets = files("pirx.inspector") / "assets"
        template, *texts = (
            (assets / name).read_text("utf-8")
            for name in ("page.html", "page.css", "listing.js", "panels.js", "flow.js")
        )
        environment = jinja2.Environment(autoescape=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        data = self.data | {"rows": self.rows, "values": self.values, "locations": self.locations, "files": self.files}
        return environment.from_string(template).render(
            title=printable(title), data=data, css=texts[0], scripts=texts[1:]
        )


def overview_page(overview: Overview, title: str) -> str:
    page = _Page(overview.facts())
    page.add(overview.rows, overview.listing, overview.sources)
    dead = [finding.op for finding in overview.findings if finding.kind == "dead"]
    if dead:
        page.headline("warning", f"{plural(len(dead), 'dead op')}: search for `dead`", dead[0])
    for kind, op, message in overview.findings:
        if kind != "dead":
            page.headline("warning", f"{place(op) or printable(op.name)}: {message}", op)
    return page.render(title)


def _coverage(run: RunRecord, ops: Sequence[Operation]) -> dict[object, int]:
    """How often each region was entered."""
    counts: dict[object, int] = {block: 0 for op in ops for block in op.blocks()}
    for branch in run.branches:
        counts.update(zip(ops[branch.site.index or 0].blocks(), (branch.then, branch.otherwise), strict=True))
    for loop in run.loops:
        counts[ops[loop.site.index or 0].regions[0].block] = loop.total_trips or len(loop.iterations)
    return counts


def _loop_data(loop: Loop, row: int) -> dict[str, Any]:
    last = loop.passes[-1]
    steps = [{"label": "/".join(map(str, item.path)), "values": item.values} for item in loop.iterations]
    steps += [{"label": "end", "values": last.values}] * last.finished
    name = f"{loop.site.location or loop.site.text}: {trip_summary(loop)}"
    is_thinned = len(loop.iterations) < loop.total_trips
    return {
        "row": row,
        "name": name,
        "carried": loop.carried,
        "steps": to_json(steps),
        "end": explain_end(last),
        "thinned": is_thinned,
    }


def record_page(run: RunRecord, title: str) -> str:
    listing, ops = Listing(run.program), list(run.program.walk())
    rows, counts, found = listing.rows(), _coverage(run, ops), list(headlines(run))
    notes: Mapping[object, list[tuple[str, str]]] = defaultdict(list)
    for block, count in counts.items():
        notes[block].append(("covered", f"ran {plural(count, 'time')}") if count else ("uncovered", "never entered"))
    for style, text, site, _ in found:
        if site and site.index is not None and not text.startswith("Never"):
            notes[ops[site.index]].append((style, text.partition(":")[0]))
    annotate(rows, notes)
    for row in rows:
        if count := counts.get(row.block or (row.op and row.op.parent), -1):
            row.mark = "covered" if count > 0 else ""
        else:
            row.mark = "uncovered"
    outputs = ", ".join(f"{name} = {stats_of(content).text}" for name, content in run.outputs.items())
    entered = f"{sum(map(bool, counts.values())):,} of {len(counts):,} entered"
    page = _Page([("run", run.status), ("outputs", outputs or "none"), ("regions", entered)])
    page.add(rows, listing, run.sources)
    for style, text, site, details in found:
        page.headline(style, text, ops[site.index] if site and site.index is not None else None, details)
    page.data["loops"] = [_loop_data(loop, page.row_of[ops[loop.site.index or 0]]) for loop in run.loops]
    return page.render(title)


def diff_page(report: DiffReport, title: str) -> str:
    """The new program's listing, with what was removed or replaced shown in its place."""
    diff, (old_sources, new_sources) = report.diff, report.sources
    marks: dict[Operation, str] = {}
    gone: defaultdict[Operation | None, list[tuple[Operation, bool]]] = defaultdict(list)
    notes: dict[object, list[tuple[str, str]]] = {}
    for change in diff.changes:
        if change.new:
            marks.update(dict.fromkeys([change.new] if change.old else change.new.walk(), change.kind))
            notes[change.new] = [("changed", detail) for detail in change.details]
        if change.old:
            gone[change.new or diff.followers.get(change.old)].append((change.old, change.new is None))
    page, rows = _Page([("diff", report.verdict())]), diff.new.rows()
    annotate(rows, notes)
    for row in rows:
        for op, is_whole in gone.pop(row.op, ()) if row.op or row is rows[-1] else ():
            old_rows = list(diff.old.op_rows(op, row.depth))[: None if is_whole else 1]
            for old_row in old_rows:
                old_row.mark = "removed"
            page.add(old_rows, diff.old, old_sources)
        mark = marks.get(row.op, "") if row.op else ""
        row.mark = "" if row.block and mark == "changed" else mark
        page.add([row], diff.new, new_sources)
    if lines := list(report.run_lines()):
        page.headline("" if report.is_equal else "error", lines[0], None, lines[1:])
    for change in diff.changes:
        at = change.new or change.old
        what = f" `{printable(at.name)}` {place(at)}".rstrip() if at else ""
        page.headline(change.kind, change.kind + what, at, change.details)
    if diff.weights:
        page.headline("changed", "Weights", None, [f"{printable(w.name)}: {w.detail}" for w in diff.weights])
    return page.render(title)

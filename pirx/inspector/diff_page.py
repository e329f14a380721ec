"""A diff as a web page: the new program's listing, with what was removed or replaced shown in its place."""

from __future__ import annotations

from collections import defaultdict

from pirx.inspector.diff import Change, Diff
from pirx.inspector.diff_report import DiffReport
from pirx.inspector.listing import RETURN, Row
from pirx.inspector.page import Page
from pirx.inspector.text import place, printable
from pirx.inspector.values import identical
from pirx.ir import Operation, Program


def _readers(program: Program) -> dict[str, Operation]:
    """The op that gives each parameter. Each dialect has its own key for the name."""
    leaves = (op for op in program.walk() if op.name.endswith("parameter"))
    return {name: op for op in leaves for name in op.attrs.values() if isinstance(name, str)}


def _changed_constants(old: Operation, new: Operation) -> list[Operation]:
    pairs = (
        (x.produced_by("constant"), y.produced_by("constant")) for x, y in zip(old.operands, new.operands, strict=False)
    )
    return [b for a, b in pairs if a and b and not identical(a.attrs["value"], b.attrs["value"])]


def _places(change: Change, diff: Diff) -> list[object]:
    """The keys of the rows at which a change shows, with the chief one first."""
    if change.old and change.new:
        return [change.new, *_changed_constants(change.old, change.new)]
    if op := change.new or change.old:
        return [op]
    if change.boundary == "inputs":
        return [*diff.new.program.inputs]
    return [RETURN] if change.boundary == "outputs" else []


def _marked_rows(diff: Diff, readers: dict[str, Operation]) -> list[Row]:
    marks: dict[object, str] = {}
    notes: dict[object, list[str]] = {}
    for change in diff.changes:
        places = _places(change, diff)
        if change.kind == "changed":
            marks.update(dict.fromkeys(places, "changed"))
            notes.update((chief, list(change.details)) for chief in places[:1])
        elif change.new:
            marks.update((part, "inserted") for op in change.new.walk() for part in (op, *op.blocks()))
    for weight in diff.weights:
        if reader := readers.get(weight.name):
            marks.setdefault(reader, "changed")
            notes.setdefault(reader, []).append(weight.detail)
    rows = diff.new.rows()
    for row in rows:
        row.mark, row.notes = marks.get(row.key, ""), [("changed", note) for note in notes.get(row.key, ())]
    return rows


def diff_page(report: DiffReport, title: str) -> str:
    diff, (old_sources, new_sources), readers = report.diff, report.sources, _readers(report.diff.new.program)
    gone: defaultdict[object, list[Change]] = defaultdict(list)
    for change in diff.changes:
        if change.old:
            gone[change.new or diff.followers.get(change.old) or RETURN].append(change)
    page = Page([("diff", report.verdict())], "listing")
    for row in _marked_rows(diff, readers):
        for change in gone.pop(row.key, ()):
            old_rows = list(diff.old.op_rows(change.old, row.depth))[: 1 if change.new else None] if change.old else []
            for old_row in old_rows:
                old_row.mark = "removed"
            page.add(old_rows, diff.old, old_sources, "A: ")
        page.add([row], diff.new, new_sources, "B: ")
    numbers = page.values.indices
    page.data["successors"] = [
        (numbers[x], numbers[y]) for x, y in diff.values.items() if x in numbers and y in numbers
    ]
    if lines := list(report.run_lines()):
        first = report.runs and report.runs.first
        page.headline("" if report.is_equal else "error", lines[0], first and report.culprit(*first)[0].op, lines[1:])
    for text in report.objections():
        page.headline("warning", text)
    for change in diff.changes:
        op = change.new or change.old
        what = f"`{printable(op.name)}` {place(op)}" if op else change.boundary
        page.headline(
            change.kind, f"{change.kind} {what}".rstrip(), next(iter(_places(change, diff)), None), change.details
        )
    for weight in diff.weights:
        page.headline("changed", f"weight {printable(weight.name)}: {weight.detail}", readers.get(weight.name))
    return page.render(title)

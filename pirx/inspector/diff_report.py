"""A diff in words, and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pirx.inspector.diff import Diff
from pirx.inspector.divergence import Sighting, compare_runs
from pirx.inspector.listing import Listing, as_written, region_label
from pirx.inspector.sources import Sources
from pirx.inspector.text import paint, place, plural, printable
from pirx.inspector.values import number, to_json
from pirx.inspector.view import View
from pirx.ir import Operation, Program
from pirx.runtime.binding import Binder


def _inside(op: Operation) -> list[str]:
    """The regions around `op`, outermost first."""
    if op.parent is None or (holder := op.parent.parent_op) is None:
        return []
    label = region_label(holder, holder.blocks().index(op.parent))
    return [
        *_inside(holder),
        f"{label} of `{printable(holder.name)}`{f' at {place(holder)}' if holder.location else ''}",
    ]


def compare(
    a: Program,
    b: Program,
    /,
    *arrays: Any,
    max_steps: int | None = None,
    max_error: float | None = None,
    **arrays_by_name: Any,
) -> DiffReport:
    """What `pirx diff` shows; `is_equal` is its verdict. Given arguments for `a`, it runs both programs on them."""

    def leaves(program: Program) -> list[Any]:
        return Binder(program).flatten(arrays, arrays_by_name)

    old, new = as_written(a), as_written(b)
    given = leaves if arrays or arrays_by_name else None
    return DiffReport(old, new, given, max_steps, (Sources(old), Sources(new)), max_error)


class DiffReport(View):
    """`leaves`, if the programs are to be run, gives the inputs for the old one once it is lowered."""

    def __init__(
        self,
        old: Program,
        new: Program,
        leaves: Callable[[Program], Sequence[Any]] | None,
        max_steps: int | None,
        sources: tuple[Sources, Sources],
        max_error: float | None = None,
    ) -> None:
        self.diff, self.sources = Diff(old, new), sources
        self.runs = compare_runs(self.diff, leaves, max_steps, max_error) if leaves else None

    @property
    def is_equal(self) -> bool:
        return self.diff.is_equal and (self.runs is None or self.runs.first is None)

    def verdict(self) -> str:
        if self.diff.is_equal:
            return "The programs are equal"
        weights = f", {plural(len(self.diff.weights), 'changed weight')}" if self.diff.weights else ""
        return plural(len(self.diff.changes), "change") + weights

    def _where(self, op: Operation, side: int) -> str:
        return f"{place(op)}  {self.sources[side].line(op.location)}".rstrip()

    def _op_line(self, op: Operation, side: int) -> str:
        listing: Listing = (self.diff.old, self.diff.new)[side]
        inner = f" with {plural(sum(1 for _ in op.walk()) - 1, 'op')} inside" if op.regions else ""
        return f"{'-+'[side]} {listing.op_text(op)}{inner}" + (f"  # {self._where(op, side)}" if op.location else "")

    def culprit(self, old: Sighting, new: Sighting) -> tuple[Sighting, int]:
        """The one of two values to name, and its side: the new one, unless only the old one's op has changed."""
        changed = {op for change in self.diff.changes for op in (change.old, change.new) if op}
        return (old, 0) if old.op in changed and new.op not in changed else (new, 1)

    def objections(self) -> list[str]:
        return [f"{side}: {text}" for side, each in zip("AB", self.sources, strict=True) for text in each.objections()]

    def run_lines(self) -> Iterator[str]:
        """The first is a heading."""
        if self.runs is None:
            return
        if self.runs.first is None:
            yield "Running both: " + ("every value is the same" if self.runs.is_equal else "no paired value differs")
        else:
            old, new = self.runs.first
            gap = self.runs.largest_difference
            named, side = self.culprit(old, new)
            at = f" at {self._where(named.op, side)}" if named.op and named.op.location else ""
            yield f"First value that differs: {named.name}{at}"
            for label, seen in (("A", old), ("B", new)):
                yield f"{label}: {seen.name} = {seen.stats.text}, from {seen.text}"
                yield from (f"     {name} = {stats.text}" for name, stats in seen.operands.items())
            if gap is not None:
                yield f"largest difference {number(gap)}" + f"; {self.runs.detail}" * bool(self.runs.detail)
            for loop, index in new.iterations.items():
                yield f"in iteration {index:,} of the loop{f' at {self._where(loop, 1)}' if loop.location else ''}"
        yield from self.runs.outcomes

    def lines(self, colour: bool = False) -> Iterator[str]:
        yield paint(self.verdict(), "heading", colour)
        yield from (paint(text, "warning", colour) for text in self.objections())
        for change in self.diff.changes:
            op = change.new or change.old
            yield "\n" + paint(", in ".join([change.kind, *(_inside(op) if op else ())]), "heading", colour)
            for side, (each, style) in enumerate(((change.old, "removed"), (change.new, "inserted"))):
                if each:
                    yield "  " + paint(self._op_line(each, side), style, colour)
            yield from (f"  {paint(detail, 'changed', colour)}" for detail in change.details)
        if self.diff.weights:
            yield "\n" + paint("Weights", "heading", colour)
            yield from (f"  {printable(weight.name)}: {weight.detail}" for weight in self.diff.weights)
        for index, line in enumerate(self.run_lines()):
            yield f"  {line}" if index else "\n" + paint(line, "heading", colour)

    def to_html(self, title: str = "") -> str:
        from pirx.inspector.diff_page import diff_page

        return diff_page(self, title)

    def to_json(self) -> dict[str, Any]:
        def described(op: Operation | None, listing: Listing) -> dict[str, Any] | None:
            if op is None:
                return None
            return {"op": op.name, "text": listing.op_text(op), "location": str(op.location), "in": _inside(op)}

        def sighted(seen: Sighting) -> dict[str, Any]:
            known = {key: getattr(seen, key) for key in ("name", "text", "stats", "operands")}
            return known | {
                "location": str(seen.op.location) if seen.op else "",
                "iterations": list(seen.iterations.values()),
            }

        diff, runs = self.diff, self.runs
        changes = [
            {"kind": c.kind, "a": described(c.old, diff.old), "b": described(c.new, diff.new), "details": c.details}
            for c in diff.changes
        ]
        data = {"equal": self.is_equal, "changes": changes, "weights": diff.weights, "notes": self.objections()}
        if runs:
            first = runs.first and dict(zip("ab", map(sighted, runs.first), strict=True))
            data |= {
                "first_difference": first,
                "largest_difference": runs.largest_difference,
                "outcomes": runs.outcomes,
            }
        return dict(to_json(data))

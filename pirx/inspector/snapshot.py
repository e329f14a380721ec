"""One iteration of a recorded run, in full."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pirx.errors import ArgumentError
from pirx.inspector.record import Branch, Pass, Position, RunRecord, Site
from pirx.inspector.report import branch_lines, explain_end, position_lines, where
from pirx.inspector.text import paint, plural
from pirx.inspector.timeline import Address, Seeker, innermost_loop
from pirx.inspector.values import stats_of, to_json
from pirx.inspector.view import View
from pirx.ir import Operation
from pirx.ops.array_list import own_copy


@dataclass(repr=False)
class Snapshot(View):
    """What `RunRecord.at` gives. Every value and count is of this one iteration."""

    run: RunRecord
    loops: list[Position]
    """The loops that it lies in, outermost first."""
    values: dict[str, Any]
    """What it captured, carried in and computed outside its inner loops, by name."""
    branches: list[Branch]
    inner_loops: list[tuple[Site, Pass]]
    """The run of each loop that lies directly in it."""

    def lines(self, colour: bool = False) -> Iterator[str]:
        yield from (paint(line, "heading", colour) for line in position_lines(self.loops))
        yield from (f"  {name} = {stats_of(content).text}" for name, content in self.values.items())
        yield from branch_lines(self.branches, colour)
        if self.inner_loops:
            yield "\n" + paint("Loops", "heading", colour)
        for site, end in self.inner_loops:
            yield f"  {where(site)}"
            yield from (f"    {line}" for line in (plural(end.trips, "trip"), *explain_end(end)))

    def to_json(self) -> dict[str, Any]:
        inner = [{"site": site, "pass": end} for site, end in self.inner_loops]
        data = {"loops": self.loops, "values": self.values, "branches": self.branches, "inner_loops": inner}
        return dict(to_json(data))

    def to_html(self, title: str = "") -> str:
        from pirx.inspector.run_page import run_page

        return run_page(self.run, title, self.loops)


def _address(run: RunRecord, path: Sequence[int], loop: int | None) -> Address:
    if not path or not all(isinstance(index, numbers.Integral) and index >= 0 for index in path):
        raise ArgumentError(f"an iteration is one number from 0 up for each loop around it, unlike {tuple(path)}")
    if loop is None:
        return [(None, index) for index in path]
    if loop not in range(len(run.loops)):
        raise ArgumentError(f"there is no loop {loop}: {plural(len(run.loops), 'loop')} ran, numbered from 0")
    nest: list[Operation] = []
    op = run.describer.op_at(run.loops[loop].site)
    while op:
        nest.insert(0, op)
        op = innermost_loop(op.parent)
    if len(nest) != len(path):
        raise ArgumentError(f"an iteration of loop {loop} is given by {plural(len(nest), 'number')}, not {len(path)}")
    return list(zip(nest, path, strict=True))


def seek(run: RunRecord, path: Sequence[int], loop: int | None) -> Snapshot:
    describer = run.describer
    seeker = Seeker(run.replay, _address(run, path, loop), lambda _, ended: describer.loop_pass(ended))
    run.replay.run(seeker)
    if (frame := seeker.found) is None:
        raise ArgumentError(f"the run had no iteration {'/'.join(map(str, path))}")
    values = {describer.listing.spelt[value]: own_copy(content) for value, content in frame.values.items()}
    inner = [(describer.site(op), each.end) for op, each in frame.inner.items()]
    return Snapshot(run, describer.positions(frame.running), values, describer.branches(frame.entries), inner)

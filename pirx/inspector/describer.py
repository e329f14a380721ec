"""Turns ops and the values that they had into the lasting parts of a record."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pirx.inspector import record
from pirx.inspector.branches import is_written
from pirx.inspector.follower import Decider, LoopRun
from pirx.inspector.listing import Listing
from pirx.inspector.sources import Sources
from pirx.inspector.text import place
from pirx.inspector.values import Stats, first_unequal, stats_of
from pirx.ir import Block, Operation, Program, Value


class Describer:
    def __init__(self, program: Program, sources: Sources) -> None:
        self.listing, self.sources = Listing(program), sources
        self.ops = list(program.walk())
        self.indices = {op: index for index, op in enumerate(self.ops)}
        self._sites: dict[Operation, record.Site] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Ops can only be copied as parts of their program."""
        return Describer, (self.listing.program, self.sources)

    def site(self, op: Operation) -> record.Site:
        if op not in self._sites:
            text, source = self.listing.op_text(op), self.sources.line(op.location)
            self._sites[op] = record.Site(self.indices[op], text, place(op), source)
        return self._sites[op]

    def op_at(self, site: record.Site | None) -> Operation | None:
        return None if site is None or site.index is None else self.ops[site.index]

    def _named(self, pairs: Iterable[tuple[Value, Any]]) -> dict[str, Stats]:
        return {self.listing.spelt[value]: stats_of(content) for value, content in pairs}

    def positions(self, running: Mapping[Operation, int]) -> list[record.Position]:
        return [record.Position(self.site(loop), index) for loop, index in running.items()]

    def moment(
        self, at: Operation | Value, held: Mapping[Value, Any], running: Mapping[Operation, int]
    ) -> record.Moment:
        site = record.Site(None, f"input {self.listing.spelt[at]}", "", "") if isinstance(at, Value) else self.site(at)
        return record.Moment(site, self._named(held.items()), self.positions(running))

    def _test(self, decider: Decider) -> record.Test:
        op, operands, result = decider
        detail = first_unequal(*operands) if op.name in ("equal", "not_equal") else ""
        return record.Test(
            self.site(op), self._named(zip(op.operands, operands, strict=True)), stats_of(result), detail
        )

    def loop_pass(self, run: LoopRun) -> record.Pass:
        since = [index if index < run.tested else None for index in run.changed_at]
        tests, values = list(map(self._test, run.deciders)), list(map(stats_of, run.carried))
        return record.Pass(run.path, run.trips, run.finished, tests, values, since)

    def branches(self, entries: Mapping[Block, int]) -> list[record.Branch]:
        """The branches that the user wrote and that ran, given how often each region was entered."""
        ran = {op for block in entries if (op := block.parent_op) and op.name == "if"}
        return [
            record.Branch(self.site(op), *(entries.get(block, 0) for block in op.blocks()))
            for op in sorted(ran, key=self.indices.__getitem__)
            if is_written(op, self.sources)
        ]

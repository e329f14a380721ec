"""A recorded run as a web page. The run is repeated, to keep the values of as many iterations as a page can hold."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from pirx.inspector.branches import first_work, is_written
from pirx.inspector.follower import LoopRun
from pirx.inspector.page import Page, Table
from pirx.inspector.record import Position, RunRecord
from pirx.inspector.recorder import watched_values
from pirx.inspector.report import explain_end, headlines
from pirx.inspector.thumbnails import thumbnail
from pirx.inspector.timeline import Address, Frame, Timeline, affordable_quota
from pirx.inspector.values import SPELT_OUT, in_full, stats_of, to_json
from pirx.ir import Operation, TensorType, Value
from pirx.ops.array_list import ArrayList

_BUDGET = 60_000  # scalars inside loops, of about 30 bytes each
_ARRAY_COST = 6
_WATCHED_ELEMENTS = 2000


def _is_fixed(value: Value) -> bool:
    return value.op is not None and value.op.name in ("constant", "parameter")


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.1f} {unit}"


class _RunPage:
    def __init__(self, run: RunRecord) -> None:
        self.run, self.describer, listing = run, run.describer, run.describer.listing
        self.contents = Table()
        self.fixed: dict[Value, int] = {}
        self.watched = {value for name in run.watched for value in watched_values(listing, name)}
        self.watched_sizes = {
            e.name: getattr(e.content, "size", _WATCHED_ELEMENTS) for es in run.watched.values() for e in es
        }
        self.page = Page(self.facts())
        self.page.add(listing.rows(), listing, self.describer.sources)

    def facts(self) -> list[tuple[str, str]]:
        run = self.run
        outputs = ", ".join(f"{name} = {stats_of(content).text}" for name, content in run.outputs.items())
        facts = [("run", run.status), ("outputs", outputs or "none")]
        if run.times:
            facts.append(("native time", f"{_duration(sum(line.seconds for line in run.times))} for the whole run"))
        return facts

    def address(self, loops: Sequence[Position]) -> Address:
        return [(self.describer.op_at(position.loop), position.iteration) for position in loops]

    def moment(self, loops: Sequence[Position]) -> list[tuple[int, int]]:
        return [(self.page.row_of[op], index) for op, index in self.address(loops)]

    # What the replay keeps

    def cost(self, value: Value) -> int:
        if value in self.watched:
            size = self.watched_sizes.get(self.describer.listing.spelt[value], 0)
            return _ARRAY_COST + min(size, _WATCHED_ELEMENTS) // 2
        return 0 if _is_fixed(value) else _ARRAY_COST if isinstance(value.type, TensorType) and value.type.rank else 1

    def content(self, content: Any, is_watched: bool = False) -> int:
        """The index of an entry of `contents`: text; then min, mean and max, or what to plot; then the extras."""
        stats = stats_of(content)
        is_list = isinstance(content, ArrayList)
        numbers = (stats.min, stats.mean, stats.max) if stats.shape and not is_list else (stats.mean,)
        picture = thumbnail(content) if not is_list and content.size > SPELT_OUT else None
        whole = in_full(content, _WATCHED_ELEMENTS, sys.maxsize) if is_watched else None
        entry = stats.text, (len(content),) if is_list else numbers, picture, whole
        return self.contents.index(repr(entry), lambda: to_json(entry[: 4 if whole else 3 if picture else 2]))

    def keep(self, value: Value, content: Any) -> int | None:
        if value in self.watched or not _is_fixed(value):
            return self.content(content, value in self.watched)
        if value not in self.fixed:
            self.fixed[value] = self.content(content)
        return None

    def keep_end(self, op: Operation, ended: LoopRun) -> dict[str, Any]:
        last = list(map(self.content, ended.carried)) if ended.finished else None
        return {"trips": ended.trips, "last": last, "reasons": explain_end(self.describer.loop_pass(ended))}

    # The data

    def frame_data(self, frame: Frame) -> dict[str, Any]:
        numbers, row_of = self.page.values.indices, self.page.row_of
        runs = [
            {"row": row_of[op], "frames": list(map(self.frame_data, inner.frames))} | inner.end
            for op, inner in frame.inner.items()
            if inner.end
        ]
        data = {
            "index": next(reversed(frame.running.values()), None),
            "values": [n for value, kept in frame.values.items() if kept is not None for n in (numbers[value], kept)],
            "entries": [n for block, count in frame.entries.items() for n in (row_of[block], count)],
        }
        return data | ({"runs": runs} if runs else {}) | ({"isCutShort": True} if frame.is_cut_short else {})

    def run_data(self, pinned: Sequence[Address]) -> dict[str, Any]:
        run, numbers, row_of = self.run, self.page.values.indices, self.page.row_of
        quota = affordable_quota(run.replay, self.cost, _BUDGET)
        timeline = Timeline(run.replay, quota, pinned, self.keep, self.keep_end)
        run.replay.run(timeline)
        timeline.root.is_cut_short = run.status != "finished"
        branches = [op for op in self.describer.ops if op.name == "if"]
        written = {op for op in branches if is_written(op, self.describer.sources)}
        return {
            "root": self.frame_data(timeline.root),
            "contents": self.contents.entries,
            "fixed": [n for value, kept in self.fixed.items() for n in (numbers[value], kept)],
            "watched": sorted(numbers[value] for value in self.watched),
            "loops": [row_of[self.describer.op_at(loop.site)] for loop in run.loops],
            "branches": sorted(row_of[op] for op in written),
            "idleRegions": [
                row_of[b] for op in branches if op not in written for b in op.blocks() if not first_work(b)
            ],
            "lastRow": row_of.get(timeline.faulted or timeline.reached, -1),
            "times": self.times(),
        }

    def times(self) -> list[tuple[int, str]]:
        """For a row of each source line, that line's native time."""
        rows = {str(op.location): self.page.row_of[op] for op in self.describer.ops if op.location}
        timed = (line for line in self.run.times if line.location in rows)
        return [(rows[line.location], f"{_duration(line.seconds)} {line.share:4.0%}") for line in timed]


def run_page(run: RunRecord, title: str, opens_at: Sequence[Position] = ()) -> str:
    found = list(headlines(run))
    builder = _RunPage(run)
    page, pinned = builder.page, [opens_at, *(headline.loops for headline in found)]
    for style, text, site, details, loops, label in found:
        page.headline(style, text, run.describer.op_at(site), details, moment=builder.moment(loops), label=label)
    page.data["run"] = builder.run_data([builder.address(loops) for loops in pinned if loops])
    page.data["opensAt"] = builder.moment(opens_at)
    return page.render(title)

"""A run record in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pirx.inspector.compiler import profile_lines
from pirx.inspector.record import Branch, Loop, Moment, Pass, Position, RunRecord, Site, Test, Unentered
from pirx.inspector.text import clipped, paint, plural, printable, table
from pirx.inspector.values import Stats, in_full, stats_of

T = TypeVar("T")
_KINDS = {"nan": "NaN", "inf": "infinity", "-inf": "negative infinity"}
_SHOWN_AT_EACH_END = 4


class Headline(NamedTuple):
    """Something that a reader should see first."""

    style: str
    text: str
    site: Site | None
    details: list[str]
    loops: Sequence[Position] = ()
    """The iteration that it is about."""
    label: str = ""
    """A word or two to put beside the op."""


def where(site: Site) -> str:
    return f"{site.location}  {site.source}".rstrip() if site.location else clipped(site.text, 100)


def _operands(operands: Mapping[str, Stats]) -> list[str]:
    return [f"{name} = {stats.text}" for name, stats in operands.items()]


def position_lines(loops: Sequence[Position]) -> list[str]:
    return [f"in iteration {position.iteration:,} of the loop at {where(position.loop)}" for position in loops]


def _moment(moment: Moment) -> list[str]:
    return [moment.site.text, *(f"  {line}" for line in _operands(moment.operands)), *position_lines(moment.loops)]


def _test(test: Test) -> str:
    at = f" at {test.site.location}" if test.site.location else ""
    operands = ", ".join(_operands(test.operands)) + f"; {test.detail}" * bool(test.detail)
    return f"{test.site.text.rpartition(' : ')[0]}{at} was {test.result.text}: {operands}"


def explain_end(loop_pass: Pass) -> list[str]:
    return [f"{'ended' if loop_pass.finished else 'went on'} because {_test(test)}" for test in loop_pass.tests]


def _stuck(loop: Loop) -> Iterator[str]:
    last = loop.passes[-1]
    yield f"after {plural(last.trips, 'trip')} of the loop at {where(loop.site)}"
    yield from (f"  {line}" for line in explain_end(last))
    for name, stats, since in zip(loop.carried, last.values, last.unchanged_since, strict=True):
        state = "was still changing" if since is None else f"stopped changing at iteration {since:,}"
        yield f"  {name} {state}: {stats.text}"


def headlines(run: RunRecord) -> Iterator[Headline]:
    site, details = (run.ended_at.site, _moment(run.ended_at)) if run.ended_at else (None, [])
    loops = run.ended_at.loops if run.ended_at else []
    if run.error:
        kind = type(run.error).__name__.removeprefix("Run")
        yield Headline(
            "error", f"The run failed: {kind}: {printable(str(run.error))}", site, details, loops, "failed here"
        )
    elif run.stopped:
        stuck = [
            line
            for loop in run.loops
            if not loop.passes[-1].finished and loop.passes[-1].trips
            for line in _stuck(loop)
        ]
        yield Headline("error", f"The run was stopped: {run.stopped}", site, stuck, loops, "stopped here")
    if found := run.first_nonfinite:
        is_harmless = run.status == "finished" and not found.reaches_outputs
        text = f"First {_KINDS[found.kind]}{' (no output holds it)' * is_harmless}: {where(found.moment.site)}"
        style, moment = "warning" if is_harmless else "error", found.moment
        yield Headline(style, text, moment.site, _moment(moment), moment.loops, f"first {_KINDS[found.kind]}")
    yield from (Headline("warning", text, None, []) for text in run.describer.sources.objections())
    yield from map(_unentered, run.never_entered)


def _unentered(region: Unentered) -> Headline:
    has_own_line = region.first.location not in ("", region.site.location)
    if region.region == "code":
        text = f"Never reached: {'a part of ' * (not has_own_line)}{where(region.first)}"
        return Headline("warning", text, region.first, [])
    details = [f"it starts at {where(region.first)}"] if has_own_line else []
    return Headline("warning", f"Never entered: `{region.region}` of {where(region.site)}", region.site, details)


def trip_summary(loop: Loop) -> str:
    if loop.pass_count == 1:
        return plural(loop.total_trips, "trip")
    each = f"{loop.fewest_trips:,}" + f" to {loop.most_trips:,}" * (loop.most_trips > loop.fewest_trips)
    return f"{plural(loop.total_trips, 'trip')} in {plural(loop.pass_count, 'run')}, {each} each"


def _ends(items: Sequence[T]) -> list[T | None]:
    """The first and the last few, with None for the gap."""
    if len(items) <= 3 * _SHOWN_AT_EACH_END:
        return list(items)
    return [*items[:_SHOWN_AT_EACH_END], None, *items[-_SHOWN_AT_EACH_END:]]


def _path(path: Sequence[int]) -> str:
    return "/".join(map(str, path))


def _loop_lines(loop: Loop) -> Iterator[str]:
    last = loop.passes[-1]
    yield f"  {where(loop.site)}"
    yield f"    {trip_summary(loop)}"
    yield from (f"    {'its last run ' * (loop.pass_count > 1)}{line}" for line in explain_end(last))
    rows = [
        [_path(item.path), *(stats.text for stats in item.values)] if item else ["...", *[""] * len(loop.carried)]
        for item in _ends(loop.iterations)
    ]
    if last.finished:
        rows.append(["end", *(stats.text for stats in last.values)])
    yield from table([["iteration", *loop.carried], *rows], "    ")


def branch_lines(branches: Sequence[Branch], colour: bool) -> Iterator[str]:
    """A line that was traced more than once has a branch for each time, and the op's text tells them apart."""
    if branches:
        yield "\n" + paint("Branches", "heading", colour)
    uses = Counter(branch.site.location for branch in branches if branch.site.location)
    rows = []
    for branch in branches:
        op = f"  ({clipped(branch.site.text.partition(' : ')[0], 60)})" * (uses[branch.site.location] > 1)
        rows.append([f"then {branch.then:,}", f"else {branch.otherwise:,}", where(branch.site) + op])
    yield from table(rows, "  ")


def report_lines(run: RunRecord, colour: bool) -> Iterator[str]:
    if run.status == "finished":
        yield paint("The run finished", "heading", colour)
        yield from (f"  {name} = {stats_of(content).text}" for name, content in run.outputs.items())
    for style, text, _, details, *_ in headlines(run):
        yield paint(text, style, colour)
        yield from (f"  {line}" for line in details)
    yield from branch_lines(run.branches, colour)
    if run.loops:
        yield "\n" + paint("Loops", "heading", colour)
        for loop in run.loops:
            yield from _loop_lines(loop)
    if run.times:
        yield "\n" + paint("Native time", "heading", colour)
        yield from profile_lines(run.times)
    for name, entries in run.watched.items():
        yield "\n" + paint(f"Watching {printable(name)}{'' if entries else ': never computed'}", "heading", colour)
        for entry in entries:
            content = in_full(entry.content).replace("\n", "\n    ")
            when = f" in iteration {_path(entry.path)}" if entry.path else ""
            yield f"  {entry.name}{f' ({entry.location})' if entry.location else ''}{when} = {content}"

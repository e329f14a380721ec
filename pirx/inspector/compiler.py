"""What the compiler did: the program after each pass, and where native code spends its time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pirx.inspector.sources import Sources
from pirx.inspector.text import printable, table
from pirx.ir import Program
from pirx.runtime.introspection import compilation_stages, seconds_by_line
from pirx.serialize.drafts import write_files

_PROFILED_SECONDS, _MAX_RUNS = 0.3, 1000
_LISTED_LINES = 25


def write_stages(program: Program, folder: Path) -> list[Path]:
    """Write `00-input.txt`, a numbered file for each pass, and `program.c`."""
    stages, source = compilation_stages(program)
    numbered = enumerate([("input", str(program)), *stages])
    texts = {folder / f"{number:02}-{name}.txt": text + "\n" for number, (name, text) in numbered}
    texts[folder / "program.c"] = source
    write_files({path: text.encode() for path, text in texts.items()})
    return list(texts)


@dataclass(frozen=True)
class LineTime:
    location: str
    source: str
    seconds: float
    share: float


def profile(program: Program, inputs: Sequence[Any], threads: int | None, sources: Sources) -> list[LineTime]:
    """The mean native time of each source line, slowest first. A first run shows how many runs to take."""
    once = sum(seconds_by_line(program, inputs, 1, threads).values())
    runs = min(max(int(_PROFILED_SECONDS / max(once, 1e-9)), 1), _MAX_RUNS)
    seconds = seconds_by_line(program, inputs, runs, threads)
    total = sum(seconds.values()) or 1
    lines = [LineTime(str(at), sources.line(at), spent, spent / total) for at, spent in seconds.items()]
    return sorted(lines, key=lambda line: -line.seconds)


def profile_lines(times: Sequence[LineTime]) -> Iterator[str]:
    def row(label: str, source: str, lines: Sequence[LineTime]) -> tuple[str, ...]:
        seconds, share = sum(line.seconds for line in lines), sum(line.share for line in lines)
        return f"{seconds * 1e3:10.4f} ms", f"{share:6.1%}", label, source

    rows = [row(printable(line.location) or "(no line)", line.source, [line]) for line in times[:_LISTED_LINES]]
    if rest := times[_LISTED_LINES:]:
        rows.append(row(f"({len(rest):,} more lines)", "", rest))
    yield from table([*rows, row("in all", "", times)], "")

"""What a recorded run holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pirx.errors import ArgumentError, RunError
from pirx.inspector.replay import Replay
from pirx.inspector.values import Stats, stats_of, to_json
from pirx.inspector.view import View
from pirx.ir import Program
from pirx.ops.array_list import own_copy

if TYPE_CHECKING:
    from pirx.inspector.compiler import LineTime
    from pirx.inspector.describer import Describer
    from pirx.inspector.snapshot import Snapshot


@dataclass(frozen=True)
class Site:
    """An op: its place in `program.walk()`, its line of the listing, its location, and the Python there."""

    index: int | None
    text: str
    location: str
    source: str


@dataclass(frozen=True)
class Position:
    """The iteration, from 0, that a loop was in."""

    loop: Site
    iteration: int


@dataclass(frozen=True)
class Moment:
    """An op as it ran: its operands by name, and the loops around it, outermost first."""

    site: Site
    operands: dict[str, Stats]
    loops: list[Position]


@dataclass(frozen=True)
class Test:
    """A comparison, or whatever else decided a loop's condition."""

    site: Site
    operands: dict[str, Stats]
    result: Stats
    detail: str = ""
    """Where two large operands of `==` or `!=` differ."""


@dataclass(frozen=True)
class NonFinite:
    kind: str
    """One of "nan", "inf" and "-inf"."""
    moment: Moment
    reaches_outputs: bool


@dataclass(frozen=True)
class Branch:
    site: Site
    then: int
    otherwise: int


@dataclass(frozen=True)
class Iteration:
    """The carried values as an iteration began. `path` numbers it, after the iterations of the loops around it."""

    path: tuple[int, ...]
    values: list[Stats]


@dataclass(frozen=True)
class Pass:
    """One run of a loop. `trips` counts an iteration that was cut short. `tests` ended it, or last let it go on."""

    path: tuple[int, ...]
    trips: int
    finished: bool
    tests: list[Test]
    values: list[Stats]
    """The carried values at the end, or as the last test saw them."""
    unchanged_since: list[int | None]
    """For each carried value that had stopped changing, the iteration at whose start it got its last value."""


@dataclass(frozen=True)
class Loop:
    """`iterations` and `passes` are whole for a short run, and thinned for a long one. The counts are exact."""

    site: Site
    carried: list[str]
    pass_count: int
    total_trips: int
    fewest_trips: int
    most_trips: int
    passes: list[Pass]
    iterations: list[Iteration]


@dataclass(frozen=True)
class Unentered:
    """A region that never ran, though its op did. `first` is the first op in it."""

    site: Site
    region: str
    """One of "then", "else" or "body"; or "code" under a branch that tracing added, as after a `break`."""
    first: Site


@dataclass(frozen=True)
class Watched:
    name: str
    location: str
    path: tuple[int, ...]
    content: Any


@dataclass(repr=False)
class RunRecord(View):
    """What one run did."""

    program: Program
    """What ran: foreign ops are lowered, and a legacy program is translated."""
    describer: Describer
    replay: Replay
    result: Any = None
    """What `Session.run` would have returned, or None if the run did not finish."""
    outputs: dict[str, Any] = field(default_factory=dict)
    error: RunError | None = None
    stopped: str | None = None
    """Why the run was cut short, if not by a fault."""
    ended_at: Moment | None = None
    """Where a run that did not finish had got to."""
    first_nonfinite: NonFinite | None = None
    branches: list[Branch] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    never_entered: list[Unentered] = field(default_factory=list)
    watched: dict[str, list[Watched]] = field(default_factory=dict)
    decided: list[int] = field(default_factory=list)
    """The place in `program.walk()` of each `if` and `while` that ran."""
    times: list[LineTime] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "failed" if self.error else "stopped" if self.stopped else "finished"

    def at(self, *path: int, loop: int | None = None) -> Snapshot:
        """One iteration in full, by running again up to it: `at(2, 6)` is iteration 6 of a loop inside iteration 2.

        `loop` is a position in `loops`. Without it, this is the first loop that had such an iteration.
        """
        from pirx.inspector.snapshot import seek

        return seek(self, path, loop)

    def profile(self) -> RunRecord:
        """Time the same run in native code, and from now on show each source line's time. Returns this record."""
        from pirx.inspector.compiler import profile

        if self.status != "finished":
            raise ArgumentError(f"only a run that finishes can be timed, and this one {self.status}")
        self.times = profile(self.program, list(map(own_copy, self.replay.inputs)), None, self.describer.sources)
        return self

    def to_json(self) -> dict[str, Any]:
        keys = ("status", "stopped", "ended_at", "first_nonfinite", "branches", "loops", "never_entered", "watched")
        data = {key: getattr(self, key) for key in keys}
        data["error"] = self.error and str(self.error)
        data["outputs"] = {name: stats_of(content) for name, content in self.outputs.items()}
        data["notes"] = self.describer.sources.objections()
        return dict(to_json(data | ({"profile": self.times} if self.times else {})))

    def lines(self, colour: bool = False) -> Iterator[str]:
        from pirx.inspector.report import report_lines

        return report_lines(self, colour)

    def to_html(self, title: str = "") -> str:
        from pirx.inspector.run_page import run_page

        return run_page(self, title)

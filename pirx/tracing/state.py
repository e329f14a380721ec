"""The state of one trace, and the journal that lets a traced region undo its writes to Python's objects."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from pirx.errors import TraceError
from pirx.ir import Builder, Location, Operation, Program
from pirx.ir.builder import Scope
from pirx.ir.types import Array
from pirx.ops.tensor import building
from pirx.tracing.locations import here
from pirx.tracing.outer import Outer

if TYPE_CHECKING:
    from pirx.tracing.loans import Loan
    from pirx.tracing.storage import Storage
    from pirx.tracing.traced import Traced
    from pirx.tracing.watch import Watch


class Slot(Protocol):
    """A place that Python code can write to: a variable, an array's memory, or a container."""

    @property
    def key(self) -> Hashable: ...
    @property
    def name(self) -> str: ...
    @property
    def birth(self) -> Region: ...
    def get(self) -> Any: ...
    def set(self, value: Any) -> None: ...


class Region:
    """The function's top level, one side of a traced `if`, or one pass over the body of a traced loop."""

    def __init__(self, scope: Scope, in_loop: bool = False) -> None:
        self.scope, self.depth, self.in_loop = scope, scope.depth, in_loop
        self.is_open = self.depth == 0
        self.journal: dict[Hashable, tuple[Slot, Any]] = {}
        """Each slot that was written here and is older than the region, with what it held before."""
        self.error: Exception | None = None
        """What went wrong here. Inside a loop, that counts only if it still happens once types have settled."""


@dataclass
class Plan:
    """What earlier attempts at this trace have learnt."""

    rolled: dict[Hashable, bool] = field(default_factory=dict)
    """For a loop that Python could run itself: True to trace it as a loop, False once that has failed."""
    constants: dict[int, Any] = field(default_factory=dict)
    """Outer arrays, by id, whose values tracing needs, so that they cannot be parameters."""
    dynamic: set[Hashable] = field(default_factory=set)
    """The places that make a stand-in for their dict, set or deque."""
    remedies: set[Hashable] = field(default_factory=set)
    """More such places, and `PUSHING`: what may help if this attempt is refused."""
    applied: set[Hashable] = field(default_factory=set)
    watch: Watch | None = None
    may_fill_caches: bool = True
    has_warned: bool = False

    def apply_remedies(self) -> bool:
        """Whether there is anything new to try."""
        if self.remedies <= self.applied:
            return False
        self.applied |= self.remedies
        self.dynamic |= self.remedies
        self.rolled.clear()
        return True


PUSHING = "pushing"
"""The remedy of running each generator as a loop that is handed the body of the loop that reads it."""


class _TraceBuilder(Builder):
    def __init__(self, program: Program | None) -> None:
        super().__init__(program)
        self.locate = here
        self.log: list[Operation] = []

    def insert(self, op: Operation) -> Operation:
        self.log.append(op)
        return super().insert(op)


class Trace:
    def __init__(self, program: Program | None = None, plan: Plan | None = None) -> None:
        self.builder = _TraceBuilder(program)
        self.plan = plan
        """None for the static-graph builder, whose code runs once and cannot be restarted."""
        self.watch = plan.watch if plan else None
        self.root = self.region = Region(self.builder.root)
        self.passing = Region(self.builder.root)
        """The birth of what the tracer makes for a moment, which no region can count as older than itself."""
        self.passing.depth = sys.maxsize
        self.outer = Outer(self.builder.program.parameters)
        self.births: dict[int, tuple[Any, Region]] = {}
        self.stand_ins: dict[int, tuple[Any, Traced]] = {}
        """By id, the real arrays that are parameters, or whose memory the trace has taken over."""
        self.originals: list[tuple[Array, Array]] = []
        """Each of those that owns its memory, with a copy from when it was taken over."""
        self.nodes: dict[int, tuple[Any, Storage]] = {}
        """By id, the containers that may be another one at run time, or that have become unusable."""
        self.sites: dict[int, tuple[Any, Hashable]] = {}
        """By id, the dicts, sets and deques that the function has made, and where."""
        self.defined: dict[int, tuple[Any, Region]] = {}
        """By id, the functions that were defined inside a region."""
        self.loans: dict[int, list[Loan]] = {}
        """By the id of a list, the copies of its items."""
        self.writes = 0
        """How often an array, a container or a closure's variable has been written to."""
        self.bookkeeping: set[Operation] = set()
        """Ops that the tracer made in case they are needed. They are dropped if they are not."""
        self.assigned_at: dict[tuple[str, int], Location] = {}
        self.raised: list[BaseException] = []
        """What `raise` statements have raised."""
        self.rolled: list[Hashable] = []
        self.values_denied = 0
        """How often unconverted code has asked for a traced value's content. It may have caught the refusal."""
        self.filled_cache = False
        self.trusts_unconverted = False

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _TRACE.set(self)
        try:
            with building(self.builder):
                yield
        finally:
            _TRACE.reset(token)

    @contextmanager
    def inside(self, region: Region, keeping_books: bool = False) -> Iterator[None]:
        builder = self.builder
        outer, scope, start = self.region, builder.scope, len(builder.log)
        self.region, builder.scope, region.is_open = region, region.scope, True
        try:
            yield
            if keeping_books:
                self.bookkeeping.update(builder.log[start:])
        finally:
            self.region, builder.scope, region.is_open = outer, scope, False

    @contextmanager
    def keeping_books(self) -> Iterator[None]:
        start = len(self.builder.log)
        yield
        self.bookkeeping.update(self.builder.log[start:])

    def record_birth(self, item: Any, region: Region | None = None) -> None:
        if self.region.depth and id(item) not in self.births:
            self.births[id(item)] = item, region or self.region

    def record_copy(self, container: Any, original: Any) -> Any:
        self.record_birth(container)
        if id(original) in self.sites:
            self.sites[id(container)] = container, self.sites[id(original)][1]
        return container

    def doubt(self, container: Any) -> None:
        """Note that `container` could not be joined, as its stand-in might be."""
        if self.plan and id(container) in self.sites:
            self.plan.remedies.add(self.sites[id(container)][1])

    def should_push(self) -> bool:
        """Python's own iterators come first, since they can be left and taken up again."""
        if self.plan:
            self.plan.remedies.add(PUSHING)
        return self.plan is not None and PUSHING in self.plan.applied

    def birth_of(self, item: Any) -> Region:
        """An object that was not seen being made counts as old, which errs towards refusing."""
        found = self.births.get(id(item))
        return found[1] if found else self.root

    def is_fresh(self, item: Any) -> bool:
        """Whether `item` was made in the present region, so that no other path can see it."""
        return self.birth_of(item).depth >= self.region.depth and item not in self.outer

    def touch(self, slot: Slot, always: bool = False) -> None:
        """Call this before writing to `slot`."""
        region = self.region
        if (always or slot.birth.depth < region.depth) and slot.key not in region.journal:
            region.journal[slot.key] = slot, slot.get()


_TRACE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active_trace() -> Trace | None:
    return _TRACE.get()


def current() -> Trace:
    trace = _TRACE.get()
    if trace is None:
        raise TraceError("a traced value was used after its trace ended, or outside its `program_guard`")
    return trace

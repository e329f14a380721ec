"""The state of one trace, and the journal that lets a traced region undo its writes to Python's objects."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from pirx.errors import TraceError
from pirx.ir import Builder, Location, Operation, Program
from pirx.ir.builder import Scope
from pirx.ir.types import Array
from pirx.ops.tensor import Tensor, building
from pirx.tracing.core.locations import here
from pirx.tracing.core.refusals import Restart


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
    constants: set[Hashable] = field(default_factory=set)
    """The outer arrays and numbers whose values tracing needs, so that they cannot be parameters or inputs."""
    dynamic: set[Hashable] = field(default_factory=set)
    """The places that make a stand-in for their dict, set or deque."""
    remedies: set[Hashable] = field(default_factory=set)
    """What may help if this attempt is refused: more places for `dynamic`, `PUSHING` or `CARRYING`."""
    applied: set[Hashable] = field(default_factory=set)
    """The remedies that are in force."""
    has_fixed_sizes: bool = False
    """Whether, under `jit`, each size of an array is a constant and selects a trace."""
    may_fill_caches: bool = True
    may_catch: bool = True
    """Whether a fault that a `try` catches becomes a branch. If not, it stays a fault, and `jit` runs Python then."""
    has_caught: bool = False
    may_leave_raises: bool = False
    """Whether a `raise` that a `try` cannot catch as a branch stays a fault too. This is tried last."""
    has_refused_a_try: bool = False
    has_warned: bool = False
    has_two_layers: bool = False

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
CARRYING = "carrying"
"""The remedy, under `trace`, of taking what the function writes outside itself as the program's state."""


class _TraceBuilder(Builder):
    def __init__(self, program: Program | None) -> None:
        super().__init__(program)
        self.locate = here
        self.log: list[Operation] = []
        self.before_insert: Callable[[Operation], None] | None = None

    def insert(self, op: Operation) -> Operation:
        if self.before_insert:
            self.before_insert(op)
        self.log.append(op)
        return super().insert(op)


class Flow(Protocol):
    """The way up from a value to Python's semantics, which are recursive: a call may loop, and a loop may call."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def iterate(self, items: Any) -> Iterator[Any]: ...
    def pull(self, generator: Any) -> Iterator[Any]: ...
    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any: ...


class OuterArrays(Protocol):
    def is_variable(self, array: Array) -> bool: ...

    def must_be_traced(self, array: Array) -> bool: ...


class Outer(Protocol):
    """The objects that existed before the trace, as values see them. `environment/` has the details."""

    @property
    def arrays(self) -> OuterArrays: ...

    def __contains__(self, item: Any) -> bool: ...
    def path(self, item: Any) -> str | None: ...
    def expose(self, item: Any, depth: int = ..., attributes: bool = ...) -> None: ...
    def stand_in(self, array: Array) -> Any: ...
    def make_constant(self, tensors: Iterable[Tensor]) -> None: ...
    def prefer_copy(self, container: Any) -> None: ...


class Trace:
    def __init__(self, program: Program, flow: Flow, outer: Outer, plan: Plan | None) -> None:
        self.flow, self.outer = flow, outer
        self.builder = _TraceBuilder(program)
        self.plan = plan
        """None for the static-graph builder, whose code runs once and cannot be restarted."""
        self.root = self.region = Region(self.builder.root)
        self.passing = Region(self.builder.root)
        """The birth of the tracer's temporaries. It is deeper than any region, so none journals or joins them."""
        self.passing.depth = sys.maxsize
        self.births: dict[int, tuple[Any, Region]] = {}
        """By id, the region that made each object. Here and below, the object is kept so that its id is not reused."""
        self.stand_ins: dict[int, tuple[Any, Any]] = {}
        """By id, the real arrays that are parameters, or whose memory the trace has taken over."""
        self.originals: list[tuple[Array, Array]] = []
        """Each real array whose memory the trace has taken over, with a copy of its content at that time."""
        self.nodes: dict[int, tuple[Any, Any]] = {}
        """By id, the containers that may be another one at run time, or that have become unusable."""
        self.sites: dict[int, tuple[Any, Hashable]] = {}
        """By id, the dicts, sets and deques that the function has made, and where."""
        self.defined: dict[int, tuple[Any, Region]] = {}
        """By id, the classes that the function has defined, and the functions that it defined inside a region."""
        self.origins: dict[int, list[Any]] = {}
        """By the id of a list, where the copies of its items came from."""
        self.writes = 0
        """How often an array, a container or a closure's variable has been written to."""
        self.bookkeeping: set[Operation] = set()
        """Ops that the tracer made in case they are needed. They are dropped if they are not."""
        self.assigned_at: dict[tuple[str, int], Location] = {}
        self.raised: list[BaseException] = []
        """What `raise` statements have raised."""
        self.raising: type | None = None
        """The class of the exception that the check being made stands for, if Python is sure to raise that."""
        self.raised_by: dict[Operation, type] = {}
        """The checks that come from `raise` statements."""
        self.accounted_for: set[Operation] = set()
        """The ops whose faults an earlier branch or check has taken over."""
        self.open_books = 0
        """How many `keeping_books` blocks are open."""
        self.managers: list[Any] = []
        """The context managers of the open `with` blocks."""
        self.handlers: list[Callable[[], None]] = []
        """For each open `try`, a check that refuses if a handler could catch a fault of the ops traced so far."""
        self.generators: list[Generator[Any, Any, Any]] = []
        """The generators with a `try` or a `with`, which run code when they are dropped unfinished."""
        self.rolled: list[Hashable] = []
        """The sites of the loops that this attempt traced as loops, though Python could have unrolled them."""
        self.is_in_numba = False
        """Whether the running code has numba's decorator, and so random numbers of its own."""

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
    def at_root(self) -> Iterator[None]:
        """What is traced here comes before every branch and loop that is open."""
        builder = self.builder
        held = self.region, builder.scope, builder.before_insert, self.handlers
        self.region, builder.scope, builder.before_insert, self.handlers = self.root, self.root.scope, None, []
        try:
            yield
        finally:
            self.region, builder.scope, builder.before_insert, self.handlers = held

    @contextmanager
    def keeping_books(self) -> Iterator[None]:
        """The ops made here are the tracer's own, and are dropped at the end unless something reads them."""
        start, self.open_books = len(self.builder.log), self.open_books + 1
        try:
            yield
        finally:
            self.open_books -= 1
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
        """Note that `container` could not be joined. If this attempt is refused, the next uses a stand-in for it."""
        if self.plan and id(container) in self.sites:
            self.plan.remedies.add(self.sites[id(container)][1])

    def should_push(self) -> bool:
        """Whether generators run as loops. That is tried only after a refusal, since such a loop cannot be resumed."""
        if self.plan:
            self.plan.remedies.add(PUSHING)
        return self.plan is not None and PUSHING in self.plan.applied

    def birth_of(self, item: Any) -> Region:
        """An object that was not seen being made counts as old, which errs towards refusing."""
        found = self.births.get(id(item))
        return found[1] if found else self.root

    def node_at(self, container: Any) -> Any:
        """The `Storage` that stands for `container`, if it has needed one."""
        return self.nodes.get(id(container), (None, None))[1]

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


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` as traced code does."""
    return current().flow.call(function, *args, **kwargs)


def bind(function: Any) -> Callable[..., Any]:
    """`function`, for code that pirx does not convert to call."""
    return functools.partial(call, function)


def new(made: Any) -> Any:
    """Note that `made` was made just now."""
    current().record_birth(made)
    return made


def make_dynamic(container: Any) -> None:
    """Start again with a stand-in for this dict, set or deque, if the function made it."""
    trace = current()
    if trace.plan and id(container) in trace.sites:
        trace.plan.dynamic.add(trace.sites[id(container)][1])
        raise Restart

"""`for` loops and comprehensions. Each runs as plain Python while its length and its end are known."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from types import GeneratorType
from typing import Any, NoReturn

from pirx.ops import basic
from pirx.ops.tensor import Tensor, apply
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.flow import control
from pirx.tracing.flow.control import Cells, Live, Unrolling, negate, predicate
from pirx.tracing.flow.iteration import Turns, iterate_started, taken_over, unpack
from pirx.tracing.flow.methods import user_method
from pirx.tracing.flow.regions import IsLive, always_live, trace_branch, trace_loop
from pirx.tracing.flow.steps import steps_of
from pirx.tracing.values import lists
from pirx.tracing.values.iterators import (
    Clause,
    Comprehension,
    Element,
    Filter,
    StepIterator,
    Steps,
    Yielding,
    plain,
    require_fresh,
    use_up,
)
from pirx.tracing.values.lifting import present, to_tensors
from pirx.tracing.values.slots import Variable, variables_of
from pirx.tracing.values.traced import Truth, number

_MAX_GUARDED_TURNS = 10_000


@dataclasses.dataclass
class _Loop:
    """Runs `body` on items until `broke` is set."""

    variables: Sequence[Variable]
    is_live: IsLive
    broke: Variable

    def when(self, test: Truth, code: Callable[[], Any]) -> None:
        if not isinstance(test, bool):
            trace_branch(predicate(test), code, lambda: None, self.variables, self.is_live)
        elif test:
            code()

    def run(self, items: Any, body: Callable[[Any], Any], site: Callable[..., Any]) -> None:
        items = present(items)
        if method := user_method(items, "__iter__"):
            items = call(method, items)
        items = taken_over(items)
        if isinstance(items, Comprehension) and items.pulled is None:
            require_fresh(items)
            items.pulled = iter(_refuse_reentry, None)
            self.push(items.source, body)
            items.pulled = iter(())
        elif isinstance(items, StepIterator):
            require_fresh(items)
            turns = Turns(items)
            if self.count(Steps(turns.length, turns.at, items.steps.can_roll), body, site):
                return
        elif (steps := steps_of(items)) is not None:
            self.count(steps, body, site)
        else:
            self.drain(iterate_started(items), body)
            if self.broke.get() is True:
                return
        if isinstance(items, Iterator) and (self.broke.get() is not False or isinstance(items, StepIterator)):
            use_up(items)

    def push(self, node: Element | Filter | Clause | Yielding, body: Callable[[Any], Any]) -> None:
        if isinstance(node, Element):
            body(node.value)
        elif isinstance(node, Yielding):
            self.hand_over(node, body)
        elif isinstance(node, Filter):
            self.when(node.test, lambda: self.push(node.rest(), body))
        else:
            self.run(node.items, lambda item: self.push(node.rest(*unpack(item, node.pattern)), body), node.rest)

    def hand_over(self, node: Yielding, body: Callable[[Any], Any]) -> None:
        """The generator's regions know nothing of the body's variables, so they are written as a closure's are."""
        trace = current()
        lent = {
            id(variable.cell): variable.cell for variable in self.variables if id(variable.cell) not in trace.births
        }
        trace.births |= {key: (cell, trace.region) for key, cell in lent.items()}

        def emit(item: Any) -> Any:
            for variable in self.variables:
                trace.touch(variable)
            body(item)
            return self.broke.get()

        try:
            node.push(emit)
        finally:
            for key in lent:
                del trace.births[key]

    def drain(self, iterator: Iterator[Any], body: Callable[[Any], Any]) -> None:
        trace, guarded, writes = current(), 0, 0
        for item in iterator:
            if guarded and trace.writes != writes:
                raise refusal(
                    "a loop ends on a traced condition, and reading its iterator has effects", "Make it a list."
                )
            self.when(negate(self.broke.get()), functools.partial(body, item))
            if self.broke.get() is True:
                return
            guarded, writes = guarded + (self.broke.get() is not False), trace.writes
            if guarded > (0 if isinstance(iterator, GeneratorType) else _MAX_GUARDED_TURNS):
                raise refusal(
                    "a loop over a generator or a long iterator ends on a traced condition", "Loop over a range."
                )

    def count(self, steps: Steps, body: Callable[[Any], Any], site: Callable[..., Any]) -> bool:
        """Whether Python made all the turns, and the end does not depend on the inputs."""
        unrolling, done = Unrolling(site), 0
        if not (steps.can_roll and isinstance(steps.length(), int) and unrolling.should_roll()):
            while isinstance(length := steps.length(), int):
                if done >= length or self.broke.get() is True:
                    return isinstance(self.broke.get(), bool)
                if done and steps.can_roll:
                    unrolling.turn(self.broke.get() is not False, length - done)
                self.when(negate(self.broke.get()), lambda index=done: body(steps.at(index)))  # type: ignore[misc]
                done += 1
        index = Variable(".index")
        index.set(done)

        def go() -> Tensor:
            more, is_running = apply("less", to_tensors(index.get()), steps.length()), negate(self.broke.get())
            return more if is_running is True else apply("logical_and", more, predicate(is_running))

        def step() -> Tensor:
            position = basic.as_size(to_tensors(index.get()))
            body(steps.at(position))
            index.set(number(plain("add", position, 1)))
            return go()

        trace_loop(go(), step, self.variables, self.is_live, carried=[index])
        return False


def _refuse_reentry() -> NoReturn:
    raise refusal("a generator is read inside a loop over itself", "Make it a list, and index that with a counter.")


def for_loop(items: Any, body: Callable[[Any], Any], cells: Cells, live: Live, broke: str) -> None:
    variables = variables_of(cells)
    _Loop(list(variables.values()), control.liveness(variables, live), variables[broke]).run(items, body, body)


def collect(items: Any) -> list[Any]:
    """`list(items)`."""
    if is_growing(items):
        return call(items.copy)  # type: ignore[no-any-return]
    result: list[Any] = new([])
    never = Variable(".broke")
    never.set(False)

    def append(item: Any) -> None:
        call(result.append, item)

    _Loop([], always_live, never).run(items, append, append)
    return result


def subset(items: Comprehension) -> list[Any]:
    """`[item for item in source if ...]`."""
    return lists.drawn_from(getattr(items.source, "items", None), collect(items))

"""Python's conditions, branches and `while` loops. Each runs as plain Python while its test is known."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from pirx.ops import basic
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.containers import COLLECTIONS, VIEWS
from pirx.tracing.core.locations import here
from pirx.tracing.core.markers import Conflict, Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import Restart, refusal
from pirx.tracing.core.trace import Slot, call, current
from pirx.tracing.flow.folding import fold, is_inert
from pirx.tracing.flow.joining import Path
from pirx.tracing.flow.methods import user_method
from pirx.tracing.flow.regions import IsLive, trace_branch, trace_choice, trace_loop
from pirx.tracing.values.alternatives import on_each, without
from pirx.tracing.values.arrays import truth_of
from pirx.tracing.values.iterators import TracedRange
from pirx.tracing.values.lifting import is_traced, present, to_traced
from pirx.tracing.values.list_state import state_of
from pirx.tracing.values.slots import Variable, variables_of
from pirx.tracing.values.traced import Traced, Truth, number, python_bool

Live = frozenset[str]
Cells = Callable[[], Any]
Code = Callable[[], Any]

MAX_UNROLLED_TURNS = 32
_MAX_UNROLLED_OPS = 2_000  # in one loop, before it is tried as a traced one
_MAX_FORCED_OPS = 200_000  # in a loop that cannot be traced as one


def predicate(test: Truth) -> Tensor:
    return basic.strong(test.held() if isinstance(test, Traced) else as_tensor(test))


def truth(value: Any) -> Truth:
    if isinstance(value, bool):
        return value
    if isinstance(value, Maybe):
        either: Truth = on_each(truth, value)
        return either
    if is_growing(value):
        return python_bool(as_tensor(state_of(value).length) > 0)
    if isinstance(value, TracedRange):
        return truth(number(value.length))
    if is_traced(value) and not isinstance(value, StandIn):
        return python_bool(truth_of(to_traced(value)))
    for name in ("__bool__", "__len__"):
        if method := user_method(value, name):
            return truth(call(method, value))
    if isinstance(value, (*COLLECTIONS, *VIEWS)):
        return bool(call(len, value))
    return bool(value if is_inert(value) or isinstance(value, Iterator) else fold(bool, (value,), {}))


def negate(test: Truth) -> Truth:
    return not test if isinstance(test, bool) else python_bool(basic.elementwise("logical_not", test.held()))


def decided(test: Truth) -> bool:
    """For a test that Python must make itself."""
    for check in current().handlers:  # a fault may be all that ends a generator's loop
        check()
    if isinstance(test, Traced) and test.held().array is None:
        current().outer.make_constant([test.held()])
        raise refusal(
            "this condition depends on the inputs, in a generator that is read item by item",
            "Write it as a plain `if`, or read the generator with a `for` loop.",
        )
    return bool(test)


def choose(test: Truth, then: Code, otherwise: Code) -> Any:
    if isinstance(test, bool):
        return then() if test else otherwise()
    result = trace_choice(predicate(test), then, otherwise)
    return present(result) if isinstance(result, Conflict) else result


def all_hold(first: Code, *rest: Code) -> Truth:
    test = first()
    for code in rest:
        test = choose(test, code, lambda: False)
    result: Truth = test
    return result


def any_holds(first: Code, *rest: Code) -> Truth:
    test = first()
    for code in rest:
        test = choose(test, lambda: True, code)
    result: Truth = test
    return result


def short_circuit(is_and: bool, first: Any, rest: Code) -> Any:
    """`first and rest()`, or `first or rest()`."""
    if is_and:
        return choose(truth(first), rest, lambda: first)
    return choose(truth(first), lambda: without(first, None)[1], rest)


def liveness(variables: Mapping[str, Variable], live: Live, exits: tuple[tuple[str, Live], ...] = ()) -> IsLive:
    """A path that is sure to be leaving needs only the variables that are live where it goes."""
    names = {variable.key: name for name, variable in variables.items()}

    def is_live(path: Path, slot: Slot) -> bool:
        name = names.get(slot.key, ".")
        if name.startswith("."):
            return True
        for flag, needed in exits:
            is_leaving = variables[flag].get()
            if is_leaving is True or (is_leaving is not False and name in needed):
                return name in needed
        return name in live

    return is_live


def branch(test: Truth, then: Code, otherwise: Code, cells: Cells, live: Live, exits: Any) -> None:
    if isinstance(test, bool):
        (then if test else otherwise)()
    else:
        variables = variables_of(cells)
        trace_branch(predicate(test), then, otherwise, variables.values(), liveness(variables, live, exits))


class Unrolling:
    """Watches a loop that Python runs itself, and starts the trace again if it would be better as a traced loop."""

    def __init__(self, body: Callable[..., Any]) -> None:
        self.trace = current()
        self.site: Hashable = inspect.unwrap(body).__code__, here()
        self.start, self.turns = len(self.trace.builder.log), 0
        self.choice = self.trace.plan.rolled.get(self.site) if self.trace.plan else False

    def should_roll(self) -> bool:
        if self.choice:
            self.trace.rolled.append(self.site)
        return bool(self.choice)

    def turn(self, exit_is_traced: bool, remaining: int = 0) -> None:
        """Call this after each turn that is not known to be the last."""
        self.turns += 1
        ops = len(self.trace.builder.log) - self.start
        is_long = ops > _MAX_UNROLLED_OPS or (ops >= self.turns and self.turns + remaining > MAX_UNROLLED_TURNS)
        if self.trace.plan and self.choice is None and (exit_is_traced or is_long):
            self.trace.plan.rolled[self.site] = True
            raise Restart
        if ops > _MAX_FORCED_OPS:
            raise TooLongError


class TooLongError(Restart):
    """A loop that could not be traced as one is too long to unroll."""


def while_loop(test: Code, body: Code, cells: Cells, live: Live, broke: str) -> None:
    variables, unrolling = variables_of(cells), Unrolling(body)

    def step() -> Truth:
        body()
        return all_hold(lambda: negate(variables[broke].get()), test)

    go = test()
    if go is not True or not unrolling.should_roll():
        while go is True:
            go = step()
            if go is not False:
                unrolling.turn(exit_is_traced=go is not True)
    if go is not False:
        trace_loop(predicate(go), lambda: predicate(step()), variables.values(), liveness(variables, live))

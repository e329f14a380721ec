"""A `try` whose handlers do not look at the exception. Each fault that they catch becomes a branch.

When the body makes an op that may fault, the rest of the body is traced inside an `if` on that op's check, whose other
side is the handler.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from pirx.ir import Operation
from pirx.ops.faults import emit_checks, may_fault
from pirx.ops.tensor import Tensor
from pirx.tracing.core.trace import Trace, current
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow.control import Cells, Code, Live, liveness
from pirx.tracing.flow.exceptions import catching, class_of_fault, faults_of, is_tracers_own
from pirx.tracing.flow.regions import IsLive, branching
from pirx.tracing.values.slots import Variable, variables_of

Handler = tuple[Callable[[], Any], Code]
"""What gives the classes that it catches, and its body."""

_MAX_BRANCHES = 24
#: A check of another kind may stand for a limit of pirx's, where Python would raise nothing.
_PYTHONS_OWN = ("IndexError", "KeyError", "LinAlgError", "ZeroDivisionError")


class _Attempt:
    def __init__(self, handlers: Sequence[Handler], variables: Sequence[Variable], is_live: IsLive) -> None:
        self.handlers, self.variables, self.is_live = handlers, variables, is_live
        self.open_branches, self.count = ExitStack(), 0
        self.place: tuple[Any, ...] = ()
        self._is_guard = False

    def handler_of(self, cls: type) -> Code | None:
        return next((body for classes, body in self.handlers if issubclass(cls, classes())), None)

    def before(self, op: Operation) -> None:
        trace = current()
        if _place(trace) != self.place or self.count >= _MAX_BRANCHES:
            return
        if op.name == "check":
            self._branch(op)
        elif not op.regions and may_fault(op) and any(self.handler_of(class_of_fault(kind)) for kind in faults_of(op)):
            was_guard, self._is_guard = self._is_guard, True
            emit_checks(trace.builder, op)
            self._is_guard = was_guard
            trace.accounted_for.add(op)

    def _branch(self, check: Operation) -> None:
        trace, kind = current(), check.attrs["error"]
        is_pythons = self._is_guard or kind in _PYTHONS_OWN or check.attrs["message"].startswith("math ")
        cls = trace.raising or (class_of_fault(kind) if is_pythons else None)
        if cls is None or (handler := self.handler_of(cls)) is None:
            return
        assert trace.plan is not None
        trace.plan.has_caught, self.count = True, self.count + 1
        self.open_branches.enter_context(branching(Tensor(check.operands[0]), handler, self.variables, self.is_live))
        self.place = _place(trace)
        trace.accounted_for.add(check)


def _place(trace: Trace) -> tuple[Any, ...]:
    """What is open now. A fault can become a branch only if that is as it was at the start of the `try`."""
    return trace.builder.scope, trace.region, len(trace.handlers), len(trace.managers), trace.open_books


def attempt(body: Code, otherwise: Code, handlers: Sequence[Handler], cells: Cells, live: Live, exits: Any) -> None:
    trace, variables = current(), variables_of(cells)
    state = _Attempt(handlers, list(variables.values()), liveness(variables, live, exits))
    outer, following = trace.builder.before_insert, otherwise
    with state.open_branches:
        try:
            with catching(lambda: tuple(classes() for classes, _ in handlers), is_lenient=environment().is_guarded):
                state.place = _place(trace)
                trace.builder.before_insert = state.before if trace.plan and trace.plan.may_catch else None
                body()
        except BaseException as error:
            if is_tracers_own(error) or (handler := state.handler_of(type(error))) is None:
                raise
            following = handler
        finally:
            trace.builder.before_insert = outer
        following()

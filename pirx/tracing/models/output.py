"""`print`, `warnings` and `logging`."""

from __future__ import annotations

import functools
import logging
import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pirx.errors import PirxWarning
from pirx.tracing.core.locations import Caller, callers, here, own_frames
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, model
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import is_literal
from pirx.tracing.flow.folding import fold
from pirx.tracing.flow.messages import Message, as_now, format_field, join_text
from pirx.tracing.values.lifting import holds_traced
from pirx.tracing.values.traced import Traced

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "exception": 40, "critical": 50}


def _say(native: Callable[..., Any], /, *items: Any, **options: Any) -> None:
    trace = current()
    if environment().is_guarded:
        raise refusal(f"`{native.__name__}` would happen on each call, and a program has no output", "Move it out.")
    if not holds_traced(items, into_objects=True) and not trace.region.depth:
        native(*items, **options)
    elif not (trace.plan and trace.plan.has_warned):
        if trace.plan:
            trace.plan.has_warned = True
        message = f"`{native.__name__}` is not part of the program, and traced values are not known yet"
        warnings.warn_explicit(f"{message}; `pirx.debug` records a run", PirxWarning, here().path, here().line)


def _plan_of(item: Any, traced: list[Traced]) -> Hashable:
    """How to get `item` back from the values of `traced`, to which it adds its own."""
    if isinstance(item, Message) and item.recipe:
        return "call", item.recipe[0], *(_plan_of(part, traced) for part in item.recipe[1:])
    if isinstance(item, Traced) and not item.python_kinds and item.form != "either":
        traced.append(item)
        return "traced", len(traced), item.dtype, item.ndim, item.is_weak
    if not is_literal(item):
        raise refusal(
            "a program cannot print or log this", "Print numbers and arrays that keep one type, and text made of them."
        )
    return "constant", item, repr(item)


def _from_plan(plan: Any, row: Sequence[Any]) -> Any:
    kind, first, *rest = plan
    if kind == "call":
        return first(*(_from_plan(part, row) for part in rest))
    return row[first] if kind == "traced" else first


def _replay(_: None, plans: Sequence[Any], rows: Sequence[list[Any]]) -> None:
    lines = [(row, plan) for plan, own in zip(plans, rows, strict=True) for row in own]
    for row, (say, settings, *parts) in sorted(lines, key=lambda line: line[0][0]):
        say(*settings, *(_from_plan(part, row) for part in parts))


def _defer(say: Callable[..., None], settings: tuple[Hashable, ...], *items: Any) -> None:
    """Have `say(*settings, *items)` called after the run. Each such call keeps its numbered rows of values."""
    traced = list[Traced]()
    rows, count = environment().state.printed((say, settings, *(_plan_of(item, traced) for item in items)), _replay)
    current().touch(count)
    count.set(call(operator.add, count.get(), 1))
    call(rows.append, (count.get(), *traced))


def _printed(end: str | None, flush: bool, text: str) -> None:
    print(text, end=end, flush=flush)


@model(print)
def _print(*items: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = False) -> None:
    if not environment().is_guarded or file is not None or not is_literal((sep, end, flush)):
        return _say(print, *items, sep=sep, end=end, file=file, flush=flush)
    fields = [part for item in items for part in (" " if sep is None else sep, format_field(item, "s", ""))][1:]
    _defer(_printed, (end, flush), join_text(*fields))


def _logged(logger: logging.Logger, level: int, caller: Caller, message: Any, *args: Any) -> None:
    logger.handle(logger.makeRecord(logger.name, level, caller.path, caller.line, message, args, None, caller.name))


def _log(name: str, logger: logging.Logger, /, *items: Any, **options: Any) -> None:
    outer, level = environment(), _LEVELS.get(name) or items[0]
    if outer.is_guarded and not outer.called(logger.isEnabledFor, (level,), "a logger's level"):
        return
    is_plain = not options and name != "exception" and type(logger) in (logging.Logger, logging.RootLogger)
    if outer.is_guarded and logger is logging.root:  # its first use may set up a handler
        is_plain &= outer.called(logger.hasHandlers, (), "a logger's handlers")
    if not (outer.is_guarded and is_plain and callers()):
        return _say(getattr(logger, name), *items, **options)
    outer.identity(logger, outer.pin(logger))
    _defer(_logged, (logger, level, callers()[0]), *map(as_now, items[name == "log" :]))


def _warned(category: type[Warning], caller: Caller | int, message: str) -> None:
    """A number stands for a caller outside the jitted function."""
    if isinstance(caller, Caller):
        scope = vars(sys.modules[caller.module]) if caller.module in sys.modules else {}
        registry = scope.setdefault("__warningregistry__", {})
        return warnings.warn_explicit(message, category, caller.path, caller.line, caller.module, registry)
    warnings.warn(message, category, stacklevel=own_frames() + caller)


def _may_raise(category: type[Warning]) -> bool:
    filters = getattr(warnings, "_get_filters", lambda: warnings.filters)()  # from 3.14, a context may have its own
    return any(action == "error" and issubclass(category, cls) for action, _, cls, *_ in filters)


@model(warnings.warn)
def _warn(message: Any, category: Any = None, stacklevel: Any = 1, *others: Any, **options: Any) -> None:
    """One that a filter makes an error would have to stop the run, so that is left to Python."""
    outer, kind, inside = environment(), category or UserWarning, callers()
    is_plain = isinstance(message, str | Message) and type(stacklevel) is int and not others and not options
    is_filtered = any(isinstance(manager, warnings.catch_warnings) for manager in current().managers)
    if not (outer.is_guarded and is_plain and inside) or is_filtered or outer.called(_may_raise, (kind,), "a filter"):
        return _say(warnings.warn, message, category, stacklevel, *others, **options)
    beyond = stacklevel - len(inside)
    _defer(_warned, (kind, beyond if beyond > 0 else inside[max(stacklevel, 1) - 1]), message)


for _name in (*_LEVELS, "log"):
    model(getattr(logging.Logger, _name), *["f(logging.getLogger(), 5, 'x')"] * (_name == "log"))(
        functools.partial(_log, _name)
    )
    model(getattr(logging, _name))(functools.partial(_log, _name, logging.root))
model(logging.getLogger, "f('model').name")(
    lambda name=None: environment().called(logging.getLogger, (name,), "logger")
)
model(warnings.catch_warnings, "f() is None")(
    lambda **options: warnings.catch_warnings(**options) if not options.get("record") else DECLINED
)


def _filter(native: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A program gives no warnings, so a filter that ends with its `with` block changes nothing."""
    is_scoped = (
        any(isinstance(manager, warnings.catch_warnings) for manager in current().managers)
        and [*args, kwargs.get("action")][0] != "error"
    )
    return native(*args, **kwargs) if is_scoped else fold(native, args, kwargs)


for _setter in (warnings.simplefilter, warnings.filterwarnings):
    model(_setter)(functools.partial(_filter, _setter))

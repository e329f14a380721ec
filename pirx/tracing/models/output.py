"""`print`, `warnings` and `logging`."""

from __future__ import annotations

import functools
import logging
import warnings
from collections.abc import Callable
from typing import Any

from pirx.errors import PirxWarning
from pirx.tracing.core.locations import here
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, model
from pirx.tracing.core.trace import current
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow.folding import fold
from pirx.tracing.values.lifting import holds_traced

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


def _log(name: str, logger: logging.Logger, /, *items: Any, **options: Any) -> None:
    outer = environment()
    if not outer.is_guarded or outer.called(logger.isEnabledFor, (_LEVELS.get(name) or items[0],), "a logger's level"):
        _say(getattr(logger, name), *items, **options)


for _function in (print, warnings.warn):
    model(_function)(functools.partial(_say, _function))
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

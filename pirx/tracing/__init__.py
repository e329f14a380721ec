"""Runs NumPy code on symbolic arrays, and records it as a program.

Python's semantics are recursive, and so are these modules: a call may loop, and a loop may call. Where two need each
other, the lower one reaches the other as `tracing.<module>`, when it is called.
"""

from pirx.tracing import (
    access,
    alternatives,
    arrays,
    calls,
    control,
    exceptions,
    flat,
    items,
    iteration,
    lifting,
    lists,
    loans,
    loops,
    numbers,
    operators,
    outer,
    overlap,
    prelude,
    python_builtins,
    runtime,
    snapshots,
    tables,
)
from pirx.tracing.capture import Fixed, capture
from pirx.tracing.explicit import call_method, cond, while_loop
from pirx.tracing.spec import Spec

__all__ = [
    "Fixed",
    "Spec",
    "access",
    "alternatives",
    "arrays",
    "call_method",
    "calls",
    "capture",
    "cond",
    "control",
    "exceptions",
    "flat",
    "items",
    "iteration",
    "lifting",
    "lists",
    "loans",
    "loops",
    "numbers",
    "operators",
    "outer",
    "overlap",
    "prelude",
    "python_builtins",
    "runtime",
    "snapshots",
    "tables",
    "while_loop",
]

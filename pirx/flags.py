"""The flags. Each is true or false, and true by default.

A flag's value comes from the innermost `guard`, else from `set_flags`, else from the environment, else its default.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from pirx.errors import ArgumentError, ArgumentTypeError

__all__ = ["get_flags", "guard", "set_flags"]

PREFIX = "FLAGS_"
MEANINGS = {
    "enable_pir_api": "`static.Program()` and `trace` give a Program; if false, a LegacyProgram",
    "enable_pir_in_executor": "`Executor.run` translates a LegacyProgram; if false, the legacy executor runs it",
    "enable_winograd": "native code may use Winograd for 3x3 float32 convolutions: faster, a little less exact",
}

_assigned: dict[str, bool] = {}
_guarded: ContextVar[Mapping[str, bool] | None] = ContextVar("pirx.flags", default=None)


class Setting(NamedTuple):
    value: bool
    source: str
    """One of "guard", "set_flags", "environment" and "default"."""


class _Values(dict[str, bool]):
    """Answers to a name with or without the prefix."""

    def __missing__(self, name: str) -> bool:
        for key, value in self.items():
            if key.removeprefix(PREFIX) == str(name).removeprefix(PREFIX):
                return value
        raise KeyError(name)


def _known(name: str) -> str:
    bare = str(name).removeprefix(PREFIX)
    if bare not in MEANINGS:
        raise ArgumentError(f"unknown flag {name!r}; the flags are {', '.join(PREFIX + flag for flag in MEANINGS)}")
    return bare


def _parse(value: object, what: str) -> bool:
    if isinstance(value, bool):
        return value
    from pydantic import TypeAdapter, ValidationError  # slow to import, and seldom needed

    try:
        return TypeAdapter(bool).validate_python(value.strip() if isinstance(value, str) else value)
    except ValidationError:
        raise ArgumentError(f"{what} cannot be {value!r}; use 1, true, on or yes, or 0, false, off or no") from None


def _checked(flags: Mapping[str, object]) -> dict[str, bool]:
    if not isinstance(flags, Mapping):
        raise ArgumentTypeError(f"expected a dict from flag to value, not a {type(flags).__name__}")
    return {_known(name): _parse(value, f"flag {name}") for name, value in flags.items()}


def setting(name: str) -> Setting:
    """A flag's value, and where that came from."""
    name = _known(name)
    for values, source in ((_guarded.get() or {}, "guard"), (_assigned, "set_flags")):
        if name in values:
            return Setting(values[name], source)
    if text := os.environ.get(PREFIX + name):
        return Setting(_parse(text, f"the environment variable {PREFIX}{name}"), "environment")
    return Setting(True, "default")


def get_flags(names: str | Iterable[str] | None = None) -> dict[str, bool]:
    """The values of the named flags, or of all."""
    wanted = MEANINGS if names is None else [names] if isinstance(names, str) else names
    return _Values({name: setting(name).value for name in wanted})


def set_flags(flags: Mapping[str, object]) -> None:
    """Set flags for the whole process. One that an enclosing `guard` holds is set until that guard ends."""
    values, guarded = _checked(flags), _guarded.get() or {}
    _assigned.update({name: value for name, value in values.items() if name not in guarded})
    _guarded.set({name: values.get(name, value) for name, value in guarded.items()})


@contextmanager
def guard(**flags: object) -> Iterator[None]:
    """Set flags inside a `with` block, for this thread or task only."""
    token = _guarded.set({**(_guarded.get() or {}), **_checked(flags)})
    try:
        yield
    finally:
        _guarded.reset(token)

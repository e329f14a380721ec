"""The error for a program of one type where the other is wanted."""

from __future__ import annotations

from pirx import flags
from pirx.errors import ArgumentTypeError
from pirx.legacy.program import LegacyProgram


def mix_up(function: str, received: object) -> ArgumentTypeError:
    """Names the type that `function` received, the flag's value, and both ways out."""
    is_legacy = isinstance(received, LegacyProgram)
    wanted, convert = ("Program", "to_pir") if is_legacy else ("LegacyProgram", "from_pir")
    value, source = flags.setting("enable_pir_api")
    origin = {"default": "by default", "environment": "from the environment"}.get(source, f"set by `flags.{source}`")
    return ArgumentTypeError(
        f"`{function}` needs a {wanted} here, but received a {type(received).__name__}.\n"
        f"FLAGS_enable_pir_api is {value} ({origin}); it decides which type `static.Program()` and `trace` give.\n"
        f"Build and use the program with FLAGS_enable_pir_api={is_legacy}, or convert it with `pirx.legacy.{convert}`."
    )

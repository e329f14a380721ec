"""Runs a program of `passes.in_place`, whose outputs overwrite its first inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pirx.ir import Program
from pirx.runtime.native import Executable, host_compiler
from pirx.runtime.session import Session


def overwriter(program: Program, is_native: bool) -> Callable[..., None]:
    """The caller sees to it that each array to be overwritten is writable, and shares memory with no other."""
    executable = Executable(program, host_compiler(), None, overwrites=True) if is_native else None
    taking = functools.cache(executable.exact_function) if executable else None
    session = functools.cache(lambda: Session(program, "numpy"))

    def overwrite(*inputs: Any) -> None:
        if taking is None or taking(tuple(map(type, inputs)))(*inputs) is NotImplemented:  # C takes no gaps
            results = session().run(*inputs)
            for target, result in zip(inputs, results if isinstance(results, tuple) else [results], strict=False):
                target[...] = result

    return overwrite

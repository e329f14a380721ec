"""Saves and loads the parameters of a program of either type."""

from __future__ import annotations

import os

from pirx import checkpoint
from pirx.static.building import AnyProgram, require_program


def _path(prefix: str | os.PathLike[str]) -> str:
    return os.fspath(prefix).removesuffix(".pdparams") + ".pdparams"


def save(program: AnyProgram, prefix: str | os.PathLike[str], pickle_protocol: int = 4) -> None:
    """Write the parameters to `prefix.pdparams`, as a state dict."""
    require_program(program, "static.save")
    checkpoint.save(program.state_dict(), _path(prefix), pickle_protocol)


def load(program: AnyProgram, prefix: str | os.PathLike[str]) -> None:
    """Replace the parameters by those in `prefix.pdparams`. If they do not fit, nothing changes."""
    require_program(program, "static.load")
    program.set_state_dict(checkpoint.load(_path(prefix)))

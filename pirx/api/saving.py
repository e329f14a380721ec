"""Saving and loading programs in pirx's own format."""

from __future__ import annotations

from pirx.errors import ArgumentTypeError
from pirx.ir import Program
from pirx.ir.program import move_content
from pirx.serialize import read_program, write_program
from pirx.serialize.files import PathLike, as_path


def _require_program(program: object, function: str) -> None:
    if isinstance(program, Program):
        return
    from pirx.legacy import LegacyProgram
    from pirx.legacy.mixups import mix_up

    if isinstance(program, LegacyProgram):
        raise mix_up(function, program)
    advice = "; `pirx.trace` makes one from a function" if callable(program) else ""
    raise ArgumentTypeError(f"`{function}` takes a pirx.Program, not a {type(program).__name__}{advice}")


def serialize_program(
    program: Program,
    file_path: PathLike,
    pir_version: int = 1,
    overwrite: bool = True,
    readable: bool = True,
    trainable: bool = True,
) -> None:
    """Save `program` as JSON, with tensors over 1 KiB in a `.safetensors` file beside it. A save is all or nothing.

    `readable=False` leaves out the whitespace, and `trainable=False` the gradient marks.
    """
    _require_program(program, "serialize_program")
    write_program(program, as_path(file_path), pir_version, overwrite, readable, trainable)


def deserialize_program(file_path: PathLike, program: Program | None = None, pir_version: int | None = None) -> Program:
    """Load and verify a saved program. If `program` is given, its content is replaced and it is returned."""
    if program is None:
        return read_program(file_path, pir_version)
    _require_program(program, "deserialize_program")
    move_content(read_program(file_path, pir_version), program)
    return program

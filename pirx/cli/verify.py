"""`pirx verify`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import pirx
from pirx.cli.options import Json
from pirx.cli.output import TROUBLE, emit, emit_json, note
from pirx.inspector.text import plural, printable


def verify(
    files: Annotated[list[Path], typer.Argument(help="pirx, Paddle or ONNX models.", show_default=False)],
    as_json: Json = False,
) -> None:
    """Check models and their weights against every rule of the IR. The exit status is 2 if any is invalid."""
    verdicts: list[dict[str, Any]] = []
    for file in files:
        try:
            program = pirx.load_program(file)
            program.verify()
        except pirx.PirxError as error:
            verdicts.append({"file": str(file), "valid": False, "error": str(error)})
            note(f"error: {error}")
            continue
        verdicts.append({"file": str(file), "valid": True, "ops": sum(1 for _ in program.walk())})
        if not as_json:
            emit([f"{printable(str(file))}: valid, {plural(verdicts[-1]['ops'], 'op')}"])
    is_valid = all(verdict["valid"] for verdict in verdicts)
    if as_json:
        emit_json({"valid": is_valid, "files": verdicts})
    if not is_valid:
        raise typer.Exit(TROUBLE)

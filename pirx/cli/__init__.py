"""The `pirx` command. Each subcommand is a function in a module of its own."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import pirx
from pirx.cli.cache import cache
from pirx.cli.convert import convert
from pirx.cli.debug import debug
from pirx.cli.diff import diff
from pirx.cli.flags import flags
from pirx.cli.inspect import inspect
from pirx.cli.output import TROUBLE, emit, note
from pirx.cli.quantize import quantize
from pirx.cli.run import run
from pirx.cli.verify import verify
from pirx.serialize.files import sparing_inputs

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (run, verify, inspect, debug, diff, convert, quantize, flags, cache):
    app.command()(_command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        emit([f"pirx {pirx.__version__}"])
        raise typer.Exit


@app.callback()
def _pirx(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Run, check, inspect and convert programs: pirx JSON, Paddle PIR JSON and ONNX."""


def main(arguments: Sequence[str] | None = None) -> None:
    """A user's mistake ends in one message and exit status 2, with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names are any text, and the terminal may be ASCII
    with warnings.catch_warnings(), sparing_inputs():
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
            app(arguments, prog_name="pirx")
        except (pirx.PirxError, OSError, MemoryError) as error:
            note(f"error: {str(error) or 'out of memory'}")
            sys.exit(TROUBLE)

"""What commands print and write."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pirx.inspector.text import printable
from pirx.inspector.view import View
from pirx.serialize.drafts import replacing

DIFFERENT, TROUBLE = 1, 2


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def emit(lines: Iterable[str]) -> None:
    """Print `lines`. A reader that stops early, as `head` does, changes neither the exit status nor stderr."""
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def emit_json(data: Any) -> None:
    emit([json.dumps(data, allow_nan=False)])


def note(message: str) -> None:
    """A remark on stderr, where it stays out of the way of `--json`."""
    print("pirx: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def show(view: View, title: str, html: Path | None, as_json: bool) -> None:
    if html:
        page = view.to_html(title).encode()  # first, since it reads source files, which are inputs too
        with replacing(html) as file:
            file.write(page)
        note(f"wrote {html}")
    if as_json:
        emit_json(view.to_json())
    else:
        emit(view.lines(wants_colour()))

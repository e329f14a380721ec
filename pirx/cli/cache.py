"""`pirx cache`"""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated

from typer import Option

from pirx.cli.options import Json
from pirx.cli.output import emit, emit_json
from pirx.inspector.text import plural, printable


def cache(clear: Annotated[bool, Option("--clear", help="Empty it first.")] = False, as_json: Json = False) -> None:
    """Show where compiled code is kept, and how much there is."""
    from pirx.native.build import cache as store

    if clear:
        store.clear()
    sizes = []
    for entry in store.entries():
        with suppress(FileNotFoundError):  # another process may evict it
            sizes.append(entry.stat().st_size)
    folder = str(store.directory())
    if as_json:
        emit_json({"directory": folder, "files": len(sizes), "bytes": sum(sizes), "max_bytes": store.MAX_BYTES})
    else:
        emit(
            [f"{printable(folder)}: {plural(len(sizes), 'file')}, {sum(sizes):,} of at most {store.MAX_BYTES:,} bytes"]
        )

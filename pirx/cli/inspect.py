"""`pirx inspect`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

import pirx
from pirx.cli.options import File, Html, Json, Source, sources_for
from pirx.cli.output import note, show
from pirx.inspector.overview import Overview
from pirx.process_wide import gc_paused


def inspect(
    file: File,
    why: Annotated[str | None, Option(metavar="%VALUE", help="List only what this value depends on.")] = None,
    passes: Annotated[Path | None, Option(metavar="DIR", help="Write the program after each pass, and the C.")] = None,
    full: Annotated[bool, Option("--full", help="Do not cut long attributes.")] = False,
    source: Source = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Summarize and list a model, and flag dead ops and conditions that never change."""
    with gc_paused():
        program = pirx.load_program(file)
        overview = Overview(program, why, sources_for(program, file, source), full)
        if passes:
            from pirx.inspector.compiler import write_stages

            note(f"wrote {len(write_stages(overview.program, passes))} files in {passes}")
        show(overview, file.name, html, as_json)

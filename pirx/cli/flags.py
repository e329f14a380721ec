"""`pirx flags`"""

from __future__ import annotations

from pirx.cli.options import Json
from pirx.cli.output import emit, emit_json
from pirx.flags import MEANINGS, PREFIX, setting
from pirx.inspector.text import table


def flags(as_json: Json = False) -> None:
    """Print each flag, its value, and where that came from."""
    settings = {PREFIX + name: (setting(name), meaning) for name, meaning in MEANINGS.items()}
    if as_json:
        emit_json({name: found._asdict() for name, (found, _) in settings.items()})
    else:
        emit(table([(name, str(value), source, text) for name, ((value, source), text) in settings.items()], ""))

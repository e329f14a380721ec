"""Finds the Python source that a program's locations refer to."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from pathlib import Path

from pirx.inspector.text import printable
from pirx.ir import Location


class Sources:
    """A program traced in this process knows its paths. A saved one has bare file names, looked up in `folders`."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self.folders = list(folders)
        self._files: dict[tuple[str, str], list[str]] = {}

    def lines(self, location: Location) -> list[str]:
        key = location.file, location.path
        if key not in self._files:
            path = (location.path or self._find(location.file)) if location.line else None
            self._files[key] = [printable(line.rstrip().expandtabs(4)) for line in linecache.getlines(path or "")]
        return self._files[key]

    def line(self, location: Location) -> str:
        lines = self.lines(location)
        return lines[location.line - 1].strip() if 0 < location.line <= len(lines) else ""

    def _find(self, name: str) -> str | None:
        """The name comes from a file, so it is compared with a folder's entries and never used as a path."""
        found = (path for folder in self.folders for path in folder.glob("*.py") if path.name == name)
        return next((str(path) for path in found if path.is_file() and not path.is_symlink()), None)

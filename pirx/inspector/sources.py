"""Finds the Python source that a program's locations refer to, and withholds any that is not what was traced."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pirx.inspector.statements import Statement, statements_by_line
from pirx.inspector.text import printable
from pirx.ir import Location, Program
from pirx.ir.source_digests import current_lines, digest, recorded_digests
from pirx.locks import cached_property
from pirx.serialize.files import spare


@dataclass(eq=False)
class SourceFile:
    """`text` is empty if the file is not at hand, or if there is an `objection` to showing it."""

    name: str
    text: list[str]
    objection: str = ""

    @cached_property
    def lines(self) -> list[str]:
        return [printable(line.rstrip().expandtabs(4)) for line in self.text]

    @cached_property
    def statements(self) -> dict[int, list[Statement]]:
        return statements_by_line("".join(self.text))


_NO_FILE = SourceFile("", [])


class Sources:
    """A program traced in this process knows its paths. A saved one has bare file names, looked up in `folders`."""

    def __init__(self, program: Program, folders: Iterable[Path] = ()) -> None:
        self.program, self.folders = program, list(folders)
        self._files: dict[tuple[str, str], SourceFile] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Sources, (self.program, self.folders)

    def file(self, location: Location) -> SourceFile:
        if not location.line:
            return _NO_FILE
        key = location.file, location.path
        if key not in self._files:
            self._files[key] = self._open(*key)
        return self._files[key]

    def line(self, location: Location) -> str:
        lines = self.file(location).lines
        return lines[location.line - 1].strip() if 0 < location.line <= len(lines) else ""

    def statements(self, location: Location) -> list[Statement]:
        return self.file(location).statements.get(location.line, [])

    def objections(self) -> list[str]:
        """Why files that were found are not shown."""
        files = dict.fromkeys(self.file(op.location) for op in self.program.walk())
        return [f"{file.name} {file.objection}, so its lines are not shown" for file in files if file.objection]

    def _open(self, name: str, known_path: str) -> SourceFile:
        paths = [known_path] if known_path else self._find(name)
        for path in paths:
            spare(path)
        shown, wanted = printable(name), recorded_digests(self.program, name)
        texts = list(filter(None, map(current_lines, paths)))
        if texts and len(wanted) > 1 and not known_path:
            return SourceFile(shown, [], "is the name of several traced files")
        traced = [text for text in texts if not wanted or digest(text) in wanted]
        if texts and not traced:
            return SourceFile(shown, [], "has changed since the program was traced")
        return SourceFile(shown, traced[0] if traced else [])

    def _find(self, name: str) -> list[str]:
        """The name comes from a file, so it is compared with a folder's entries and never used as a path."""
        found = (path for folder in self.folders for path in folder.glob("*.py") if path.name == name)
        return [str(path) for path in found if path.is_file() and not path.is_symlink()]

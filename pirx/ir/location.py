"""Where an op came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath


@dataclass(frozen=True, slots=True)
class Location:
    """A file's name and a line in it, or with no line any label, such as a foreign model's layer name."""

    file: str = ""
    line: int = 0
    path: str = field(default="", compare=False)
    """Where the source is on this machine. It is never saved."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __bool__(self) -> bool:
        return bool(self.file)


UNKNOWN = Location()


@lru_cache(maxsize=4096)
def source_location(path: str, line: int) -> Location:
    return Location(PurePath(path).name, line, path)


@lru_cache(maxsize=4096)
def parse_location(text: str) -> Location:
    """The inverse of `str` on a location."""
    file, _, line = text.rpartition(":")
    is_line = line.isascii() and line.isdigit() and line[0] != "0" and len(line) < 10
    return Location(file, int(line)) if file and is_line else Location(text)

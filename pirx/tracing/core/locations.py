"""Finds the user's line, for ops and for refusals."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
import traceback
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pirx.ir.location import UNKNOWN, Location, source_location

_PIRX = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_PACKAGES = os.path.dirname(os.path.dirname(np.__file__))
_NUMERIC = tuple(os.path.join(_PACKAGES, name) + os.sep for name in ("numpy", "scipy"))
_STANDARD = sysconfig.get_path("stdlib") + os.sep


def is_pirx_file(path: str) -> bool:
    return path.startswith(_PIRX)


def is_standard_file(path: str) -> bool:
    return path.startswith("<frozen ") or (path.startswith(_STANDARD) and "-packages" not in path[len(_STANDARD) :])


@lru_cache(maxsize=1024)
def is_user_file(path: str) -> bool:
    """Anything but pirx, NumPy, SciPy and the standard library."""
    return not (is_standard_file(path) or path.startswith((_PIRX, *_NUMERIC)))


def here() -> Location:
    """The innermost line of the user's code that is running."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return source_location(frame.f_code.co_filename, frame.f_lineno)


class Caller(NamedTuple):
    path: str
    line: int
    name: str
    module: str


def callers() -> list[Caller]:
    """The stack of the traced function as Python would have it, innermost first. A block is part of its function."""
    found, line = list[Caller](), 0
    for frame, at in traceback.walk_stack(sys._getframe()):
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if module == "pirx.tracing.capture":
            break
        if not is_pirx_file(code.co_filename):
            line = line or at
            if not code.co_name.startswith("."):
                found.append(Caller(code.co_filename, line, code.co_name, module))
                line = 0
    return found


def own_frames() -> int:
    """How many frames are pirx's, from the caller's outwards."""
    paths = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((count for count, path in enumerate(paths) if not is_pirx_file(path)), 0)


def raised_at(error: BaseException) -> Location:
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((source_location(*line) for line in reversed(lines) if is_user_file(line[0])), UNKNOWN)


def quoted(location: Location) -> str:
    """A location with its line of source."""
    return f"{location}   {linecache.getline(location.path, location.line).strip():.100}".rstrip()

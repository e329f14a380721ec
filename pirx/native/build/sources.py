"""The hand-written C. A file is known by its name alone, since a package holds them all in one folder."""

from __future__ import annotations

import functools
from pathlib import Path

from pirx.native.build import cache

FOLDERS = tuple(Path(__file__).parents[1] / "csrc" / name for name in ("runtime", "kernels", "host"))
"""Each includes only from itself and from those before it."""


@functools.cache
def source_files() -> dict[str, Path]:
    return {path.name: path for folder in FOLDERS for path in sorted(folder.iterdir()) if path.is_file()}


@functools.cache
def sources_digest() -> str:
    return cache.digest(*(path.read_bytes() for path in source_files().values()))

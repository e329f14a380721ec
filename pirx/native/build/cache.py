"""Compiled files on disk, named by the hash of all that went into them."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

MAX_BYTES = 512 << 20
"""Past this, the entries that were used longest ago are removed."""
_PREFIX = "px-"


def digest(*parts: str | bytes) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()[:32]


def directory() -> Path:
    """PIRX_CACHE_DIR, or the user's cache folder."""
    if chosen := os.environ.get("PIRX_CACHE_DIR"):
        return Path(chosen).absolute()
    return platformdirs.user_cache_path("pirx")


def entries() -> list[Path]:
    return sorted(path for path in directory().glob(f"{_PREFIX}*") if path.suffix not in (".sum", ".lock"))


def clear() -> None:
    for path in entries():
        _remove(path)


def fetch(key: str, suffix: str, build: Callable[[Path], object]) -> Path:
    """The entry `key`. If it is missing or damaged, `build` writes it, to a path in an empty folder."""
    name = f"{_PREFIX}{key}{suffix}"
    folder = directory()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder):
            return _fetch(folder / name, build)
    return _fetch(Path(_spare_directory().name) / name, build)


def recall(key: str) -> str | None:
    """What `remember` was last given for `key`, by any process."""
    path = directory() / f"{_PREFIX}{key}.txt"
    return path.read_text("utf-8") if _is_whole(path) and _is_private(path.parent) else None


def remember(key: str, text: str) -> None:
    if recall(key) != text:
        _remove(directory() / f"{_PREFIX}{key}.txt")
        fetch(key, ".txt", lambda to: to.write_text(text, "utf-8"))


@functools.cache
def _spare_directory() -> tempfile.TemporaryDirectory[str]:
    """Stands in, until the process ends, for a cache that cannot be written or trusted."""
    return tempfile.TemporaryDirectory(prefix="pirx-", ignore_cleanup_errors=True)


def _is_private(folder: Path) -> bool:
    """Entries are run as code, so nobody else may be able to plant one."""
    if not hasattr(os, "getuid"):
        return True
    status = folder.stat()
    others = stat.S_IWOTH if status.st_gid == status.st_uid else stat.S_IWOTH | stat.S_IWGRP  # a user's own group
    return status.st_uid in (os.getuid(), 0) and not status.st_mode & others


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _is_whole(path: Path) -> bool:
    try:
        return digest(path.name, path.read_bytes()).encode() == _beside(path, ".sum").read_bytes()
    except OSError:
        return False


def _fetch(path: Path, build: Callable[[Path], object]) -> Path:
    if _is_whole(path):
        with contextlib.suppress(OSError):
            os.utime(path)
        return path
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, exist_ok=True)
    with FileLock(_beside(path, ".lock")):
        if _is_whole(path):
            return path
        # It is built elsewhere, so that a full cache fails here, as an OSError, and not inside a compiler.
        with (
            tempfile.TemporaryDirectory(prefix=_PREFIX) as workshop,
            tempfile.TemporaryDirectory(prefix=_PREFIX, dir=path.parent) as landing,
        ):
            build(Path(workshop) / path.name)
            built = Path(shutil.move(Path(workshop) / path.name, landing))
            _beside(path, ".sum").write_text(digest(path.name, built.read_bytes()))
            built.replace(path)
            size = path.stat().st_size
    if path.name[len(_PREFIX)] == "0" or size > MAX_BYTES // 64:  # one small entry in sixteen pays for the listing
        _trim(sparing=path)
    return path


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # the workshop of a build that was killed
    for part in (path, _beside(path, ".sum"), _beside(path, ".lock")):
        with contextlib.suppress(OSError):
            part.unlink()


def _trim(sparing: Path) -> None:
    with contextlib.suppress(OSError):  # another process is trimming too
        total = 0
        for status, path in sorted(((path.stat(), path) for path in entries()), key=lambda item: -item[0].st_mtime):
            total += status.st_size
            if total > MAX_BYTES and path != sparing:
                _remove(path)

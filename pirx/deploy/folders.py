"""Writes several files of a folder as one step, so that a reader or a kill never finds some old and some new."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from pirx.errors import FileAccessError
from pirx.serialize.content import Content, reader_of
from pirx.serialize.drafts import pending, renames_locked, sync_folder, temporary_beside, write_files
from pirx.serialize.files import reporting

_COMPARED_BYTES = 1 << 20
_AT_FDCWD, _SWAP = -100, 2  # the second is both Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP


def write_folder(
    path: Path, files: Mapping[str, Content], executables: Collection[str] = (), obsolete: Collection[str] = ()
) -> None:
    """Write `files` into the folder and remove `obsolete`. Other files stay. Names are relative to the folder.

    An updated copy takes the folder's place while the folder itself is updated, and then gives it back. So a shell or a
    server that is working in the folder stays in it.
    """
    folder = Path(os.path.realpath(path))
    twin = temporary_beside(folder)

    def update(root: Path) -> None:
        write_files({root / name: files[name] for name in changed}, [root / name for name in executables])
        for name in obsolete:
            (root / name).unlink(missing_ok=True)

    try:
        with renames_locked(), reporting("write", path):
            changed = [name for name, content in files.items() if not _holds(folder / name, content)]
            obsolete = [name for name in obsolete if (folder / name).is_file()]
            if not folder.exists():
                update(twin)
                twin.rename(folder)
            elif len(changed) + len(obsolete) < 2 or not _copy_by_links(folder, twin):
                update(folder)
            else:
                update(twin)
                if _swap(twin, folder):
                    with suppress(OSError):  # the copy is whole, and may as well stay
                        update(twin)
                        _swap(twin, folder)
                else:
                    update(folder)
            sync_folder(folder.parent)
    except FileAccessError as error:
        raise type(error)(str(error).replace(str(twin), str(path))) from None
    finally:
        shutil.rmtree(twin, ignore_errors=True)


def _holds(path: Path, content: Content) -> bool:
    try:
        if path.stat().st_size != len(content):
            return False
        with path.open("rb") as old, reader_of(content) as new:
            starts = range(0, len(content), _COMPARED_BYTES)
            return all(old.read(_COMPARED_BYTES) == new.read(_COMPARED_BYTES) for _ in starts)
    except OSError:
        return False


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def _copy_by_links(folder: Path, twin: Path) -> bool:
    """Make `twin` a copy of `folder`. Gives False, and makes none, if the two could not be swapped."""
    if os.path.ismount(folder) or not os.access(folder.parent, os.W_OK):
        return False
    shutil.copytree(folder, twin, symlinks=True, copy_function=_link_or_copy)
    return True


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step, if the system can."""
    library = ctypes.CDLL(None) if sys.platform in ("linux", "darwin") else None
    if hasattr(library, "renameat2"):
        return bool(library and library.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _SWAP) == 0)
    return bool(
        library and hasattr(library, "renamex_np") and not library.renamex_np(bytes(first), bytes(second), _SWAP)
    )


def _swap(twin: Path, folder: Path) -> bool:
    """Give each the other's name. Gives False if the folder cannot be renamed."""
    if _exchange(twin, folder):
        return True
    aside = pending(folder, os.urandom(8).hex())
    try:
        os.rename(folder, aside)
    except OSError:
        return False
    try:
        os.rename(twin, folder)
    except BaseException:
        os.rename(aside, folder)
        raise
    os.rename(aside, twin)
    return True

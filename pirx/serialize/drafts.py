"""Writing files all or nothing. Every file format uses this."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pirx.errors import ExistingFileError, FileAccessError
from pirx.serialize.content import Content, reader_of
from pirx.serialize.files import DeniedError, PathLike, as_path, checksum, is_spared, reporting

_PENDING = ".pending-"


def refuse_existing(path: Path) -> None:
    if os.path.exists(path):
        raise ExistingFileError(f"{path} exists already; pass `overwrite=True` to replace it")


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".pirx-{os.urandom(8).hex()}.tmp")


def is_temporary(path: Path) -> bool:
    return path.match(".pirx-*.tmp")


def pending(home: Path, sha256: str) -> Path:
    """Where weights wait during a save. The name holds a checksum, so that one interrupted save spares another's."""
    return Path(f"{os.path.realpath(home)}{_PENDING}{sha256[:16]}")


def remove_pending(home: Path) -> None:
    home = Path(os.path.realpath(home))
    with suppress(OSError):
        for name in os.listdir(home.parent):
            if name.startswith(home.name + _PENDING):
                home.with_name(name).unlink()


@contextmanager
def renames_locked() -> Iterator[None]:
    """Keep two saves from interleaving their renames. The lock lives elsewhere, so a model's folder stays clean."""
    import tempfile

    import filelock

    user = checksum(os.fsencode(os.path.expanduser("~")))[:16]
    lock = Path(tempfile.gettempdir(), f"pirx-save-{user}.lock")
    with reporting("lock", lock), filelock.FileLock(lock, timeout=60):
        yield


def _status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _is_read_only(path: Path) -> bool:
    """`os.access` is also false for a file that is gone for a moment, so one that exists is asked twice."""
    return not os.access(path, os.W_OK) and path.exists() and not os.access(path, os.W_OK)


def _inherit(path: Path, old: os.stat_result) -> None:
    """Give a new file the group, owner and permissions of `old`, as far as this user may."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):  # apart, since only root gives a file away
            with suppress(OSError):
                os.chown(path, owner, group)
    path.chmod(stat.S_IMODE(old.st_mode))


def sync_folder(folder: Path) -> None:
    """Make the renames in `folder` outlast a power cut. They have happened, so a system that cannot is no error."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _make_folder(folder: Path) -> None:
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for made in missing:
        sync_folder(made.parent)


class Draft:
    """The next content of a file, kept in a temporary file beside it until `commit`.

    A symlink is followed, and missing folders are made. The file keeps its owner and permissions, and a new one
    takes those of `like`.
    """

    def __init__(self, path: Path, like: Path | None = None) -> None:
        self.path = path
        self.target = Path(os.path.realpath(path))
        self._temporary = temporary_beside(self.target)
        self._like = like

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._temporary.unlink()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with reporting("write", self.path):
            old = _status_of(self.path)  # looked up once, since another save may move the file aside
            if old and not stat.S_ISREG(old.st_mode):
                raise FileAccessError(f"cannot write {self.path}: it is a folder or a device, not a file")
            if old and is_spared(old):
                raise ExistingFileError(f"cannot write {self.path}: it is one of the inputs; use another name")
            if old and _is_read_only(self.target):
                raise DeniedError(f"cannot write {self.path}: it is read-only")
            old = old or (_status_of(self._like) if self._like else None)
            _make_folder(self.target.parent)
            with self._temporary.open("xb") as file:
                if old:
                    _inherit(self._temporary, old)
                yield file
                file.flush()
                os.fsync(file.fileno())  # a full disk may show only here

    def write(self, content: Content) -> None:
        with self.open() as file:
            shutil.copyfileobj(reader_of(content), file)

    def make_executable(self) -> None:
        with reporting("write", self.path):
            mode = stat.S_IMODE(self._temporary.stat().st_mode)
            self._temporary.chmod(mode | (mode & 0o444) >> 2)

    def move(self, destination: Path) -> None:
        with reporting("write", self.path):
            os.replace(self._temporary, destination)
        sync_folder(destination.parent)

    def commit(self, overwrite: bool = True) -> None:
        if not overwrite:
            try:
                os.link(self._temporary, self.target)  # unlike a rename, it fails if another process came first
                sync_folder(self.target.parent)
                return
            except OSError:  # the name is taken, or the file system has no hard links
                refuse_existing(self.path)
        self.move(self.target)


@contextmanager
def replacing(path: PathLike, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A file to write to. It takes the place of `path` only if the `with` block ends normally."""
    with Draft(as_path(path)) as draft:
        with draft.open() as file:
            yield file
        draft.commit(overwrite)


def write_files(contents: Mapping[Path, Content], executables: Collection[Path] = ()) -> None:
    """Write every file in full, and only then rename each into place, in order. A full disk changes none."""
    with ExitStack() as stack:
        drafts = [stack.enter_context(Draft(path)) for path in contents]
        for draft in drafts:
            draft.write(contents[draft.path])
            if draft.path in executables:
                draft.make_executable()
        for draft in drafts:
            draft.commit()

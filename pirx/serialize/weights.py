"""The `.safetensors` file beside a program, and the order of renames that replaces the two as one.

The JSON records its weights' checksum. A save puts the weights under a pending name, renames the JSON into place,
which commits the save, and then gives the weights their own name. A load takes whichever weights match.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path

from pirx.errors import ArgumentError, ExistingFileError, FileFormatError, MissingFileError
from pirx.ir.types import Array
from pirx.serialize import drafts, files, tensor_file

SUFFIX = ".safetensors"
_METADATA = {"pirx": "weights"}
_HEADER_START = b'{"__metadata__":{"pirx":"weights"}'


def summary(tensors: Mapping[str, Array]) -> tuple[str, int]:
    """The checksum and the size of the file that holds `tensors`."""
    digest, size = hashlib.sha256(), 0
    for piece in tensor_file.pieces(tensors, _METADATA):
        digest.update(piece)
        size += len(piece)
    return digest.hexdigest(), size


def _checksum(file: FileIO) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def _matching(candidate: Path, path: Path, sha256: str, size: int) -> dict[str, Array]:
    with files.opened(candidate) as file:
        start, length = files.checked_start(file, candidate), file.seek(0, os.SEEK_END)
        if length == size and _checksum(file) == sha256:
            file.seek(0)
            return tensor_file.read(file, candidate)[0]
    sizes = f"has {length:,} bytes, not {size:,}, and " * (length != size)
    kind = files.kind_of(start) if start[8:9] != b"{" else None
    cause = kind or f"is {'truncated' if length < size else 'damaged'}, or it belongs to another program"
    raise FileFormatError(f"{candidate} {sizes}does not match the checksum in {path.name}: it {cause}")


def _beside(path: Path) -> Path:
    """Only `.json` is dropped, or `model.v1` and `model.v2` would share their weights."""
    return path.with_name(path.name.removesuffix(".json") + SUFFIX)


def _homes(path: Path) -> list[Path]:
    """Where the weights of `path` may be: beside the file itself, or beside a symlink to it."""
    return [_beside(Path(os.path.realpath(path))), _beside(path)] if os.path.islink(path) else [_beside(path)]


def read(path: Path, sha256: str, size: int) -> dict[str, Array]:
    """The weights that the program at `path` recorded."""
    complaint: Exception | None = None
    for home in _homes(path):
        # In the order of a save's renames, so that none is missed.
        for candidate in (drafts.pending(home, sha256), home):
            try:
                return _matching(candidate, path, sha256, size)
            except MissingFileError:
                continue
            except FileFormatError as error:
                complaint = error
    raise complaint or MissingFileError(
        f"the weights of {path.name} are missing: there is no {_beside(path)}. Copy or rename the two files together."
    )


def _is_program_weights(path: Path) -> bool:
    with files.reporting("read", path), path.open("rb") as file:
        return file.read(8 + len(_HEADER_START))[8:] == _HEADER_START


def _programs_beside(home: Path) -> list[Path]:
    """The files whose weights would be at `home`: the inverse of `_beside`."""
    stem = home.name.removesuffix(SUFFIX)
    return [path for path in (home.parent / stem, home.parent / f"{stem}.json") if path.is_file()]


def refuse_replacing(home: Path) -> None:
    """Raise if `home` holds the weights of a program that lies beside it."""
    if home.is_file() and (programs := _programs_beside(home)) and _is_program_weights(home):
        raise ExistingFileError(f"{home} holds the weights of the program {programs[-1].name}; save under another name")


def _why_not_ours(home: Path, path: Path) -> str | None:
    """Why a save of `path` must leave the existing file `home` alone."""
    if not _is_program_weights(home):
        return "it is not the weights of a pirx program"
    with files.opened(home) as file:
        for twin in _programs_beside(home):
            is_other = not (path.exists() and twin.samefile(path))
            if is_other and _checksum(file).encode() in twin.read_bytes():
                return f"it holds the weights of {twin.name}"
    return None


def _write(draft: drafts.Draft, tensors: Mapping[str, Array], sha256: str) -> None:
    digest = hashlib.sha256()
    with draft.open() as file:
        for piece in map(bytes, tensor_file.pieces(tensors, _METADATA)):
            digest.update(piece)
            file.write(piece)
    if digest.hexdigest() != sha256:
        raise ArgumentError("the weights changed while they were saved, so the old files were kept")


def commit(path: Path, document: bytes, weights: tuple[Mapping[str, Array], str] | None, overwrite: bool) -> None:
    """Replace the program at `path` with `document`, and its weights with `(tensors, checksum)`, or change nothing."""
    homes = _homes(path)
    home = next((home for home in homes if os.path.exists(home)), homes[0])
    with drafts.Draft(path) as program, drafts.Draft(home, like=path) as tensors:
        program.write(document)
        if weights is None and not os.path.exists(home):
            program.commit(overwrite)
            return
        if weights is not None:
            _write(tensors, *weights)
        with drafts.renames_locked():
            objection = _why_not_ours(home, path) if os.path.exists(home) else None
            if weights is None:
                is_stale = os.path.exists(path) and not objection and not os.path.islink(home)
                program.commit(overwrite)
                if is_stale:
                    with suppress(OSError):
                        home.unlink()
            else:
                if objection:
                    raise ExistingFileError(
                        f"saving {path.name} would replace {home}, but {objection}; use another name"
                    )
                if not overwrite:
                    drafts.refuse_existing(path)
                    drafts.refuse_existing(home)
                _rename_pair(program, tensors, drafts.pending(home, weights[1]), overwrite)
            drafts.remove_pending(home)


def _rename_pair(program: drafts.Draft, tensors: drafts.Draft, pending: Path, overwrite: bool) -> None:
    was_in_use = os.path.exists(pending)
    tensors.move(pending)
    try:
        program.commit(overwrite)
    except OSError:
        if not was_in_use:
            pending.unlink()
        raise
    with suppress(OSError):  # the save is committed, and loads with its weights under either name
        os.replace(pending, tensors.target)
        drafts.sync_folder(tensors.target.parent)

"""The `.safetensors` file beside a program, and the order of renames that replaces the two as one.

The JSON records its weights' checksum. A save puts the weights under a pending name, renames the JSON into place,
which commits the save, and then gives the weights their own name. A load takes whichever weights match.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from pirx.errors import ArgumentTypeError, ExistingFileError, FileFormatError, MissingFileError
from pirx.ir.types import Array, as_dtype
from pirx.serialize import drafts, files

SUFFIX = ".safetensors"
_METADATA = {"pirx": "weights"}
_HEADER_START = b'{"__metadata__":{"pirx":"weights"}'


def pack(tensors: Mapping[str, Array], metadata: dict[str, str] = _METADATA) -> bytes:
    import safetensors.numpy

    for key, array in tensors.items():
        if array.dtype.kind == "c":
            raise ArgumentTypeError(f"{key!r} is {array.dtype}, and a safetensors file holds real numbers")
    plain = {key: np.asarray(array, as_dtype(array.dtype), order="C") for key, array in tensors.items()}
    return safetensors.numpy.save(plain, metadata)


def unpack(data: bytes, path: object) -> dict[str, Array]:
    """The tensors of any safetensors file."""
    import safetensors.numpy

    try:
        return safetensors.numpy.load(data)
    except safetensors.SafetensorError as error:
        kind = files.kind_of(data) if data[8:9] != b"{" else None
        cause = f"{kind}. It is" if kind else "is truncated, damaged or"
        raise FileFormatError(f"{path} {cause} not a safetensors file: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise FileFormatError(f"{path} holds a tensor that NumPy has no type for: {error}") from None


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
                data = files.read_bytes(candidate)
            except MissingFileError:
                continue
            except FileFormatError as error:
                complaint = error
                continue
            if len(data) == size and files.checksum(data) == sha256:
                return unpack(data, candidate)
            sizes = f"has {len(data):,} bytes, not {size:,}, and " * (len(data) != size)
            cause = "truncated" if len(data) < size else "damaged"
            kind = files.kind_of(data) if data[8:9] != b"{" else None
            cause = kind or f"is {cause}, or it belongs to another program"
            complaint = FileFormatError(f"{candidate} {sizes}does not match the checksum in {path.name}: it {cause}")
    raise complaint or MissingFileError(
        f"the weights of {path.name} are missing: there is no {_beside(path)}. Copy or rename the two files together."
    )


def is_program_weights(path: Path) -> bool:
    with files.reporting("read", path), path.open("rb") as file:
        return file.read(8 + len(_HEADER_START))[8:] == _HEADER_START


def _why_not_ours(home: Path, path: Path) -> str | None:
    """Why a save of `path` must leave the existing file `home` alone."""
    if not is_program_weights(home):
        return "it is not the weights of a pirx program"
    with files.reporting("read", home):
        stem = home.name.removesuffix(SUFFIX)
        for twin in (home.with_name(stem), home.with_name(f"{stem}.json")):
            is_other = twin.is_file() and not (path.exists() and twin.samefile(path))
            if is_other and files.checksum(home.read_bytes()).encode() in twin.read_bytes():
                return f"it holds the weights of {twin.name}"
    return None


def commit(path: Path, document: bytes, weights: tuple[bytes, str] | None, overwrite: bool) -> None:
    """Replace the program at `path` with `document`, and its weights with `(bytes, checksum)`, or change nothing."""
    homes = _homes(path)
    home = next((home for home in homes if os.path.exists(home)), homes[0])
    with drafts.Draft(path) as program, drafts.Draft(home, like=path) as tensors:
        program.write(document)
        if weights is None and not os.path.exists(home):
            program.commit(overwrite)
            return
        if weights is not None:
            tensors.write(weights[0])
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

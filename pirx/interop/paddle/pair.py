"""Finds a Paddle program's `.pdiparams`, and replaces the two files as one.

Nothing in the two ties them together. So while a save replaces the program, each set of weights waits under a name
that holds the checksum of its own program. pirx finds it there. Paddle finds no weights, and so never the wrong ones.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pirx.errors import MissingFileError
from pirx.interop.paddle.weights import decode_weights
from pirx.ir import Type
from pirx.ir.types import Array
from pirx.serialize import drafts, files

SUFFIX = ".pdiparams"


def home_of(path: Path) -> Path:
    """Beside the program, or if that is a symlink with no weights beside it, beside its target."""
    beside = path.with_suffix(SUFFIX)
    is_elsewhere = os.path.islink(path) and not os.path.lexists(beside)
    return Path(os.path.realpath(path)).with_suffix(SUFFIX) if is_elsewhere else beside


def read_weights(path: Path, document: bytes, types: Mapping[str, Type]) -> dict[str, Array] | None:
    """The weights that go with `document`, which was read from `path`. None if it has none."""
    home = home_of(path)
    for candidate in (home, drafts.pending(home, files.checksum(document)), home):  # a save may have just renamed it
        with suppress(MissingFileError), files.opened_to_seek(candidate) as (file, size):
            return decode_weights(file, size, types, home)
    if os.path.islink(home):
        raise MissingFileError(f"{home} is a symlink to a file that is missing")
    return None


def commit(path: Path, document: bytes, weights: Iterable[bytes | memoryview]) -> None:
    with drafts.Draft(path) as program, drafts.Draft(home_of(path), like=path) as tensors:
        program.write(document)
        with tensors.open() as file:
            file.writelines(weights)
        with drafts.renames_locked(), files.reporting("write", path):
            old = path.read_bytes() if path.exists() else b""
            if old == document:
                tensors.commit()
            else:
                waiting, retired = (drafts.pending(tensors.target, files.checksum(text)) for text in (document, old))
                tensors.move(waiting)
                with suppress(FileNotFoundError):
                    os.replace(tensors.target, retired)
                try:
                    program.commit()
                except OSError:
                    with suppress(FileNotFoundError):
                        os.replace(retired, tensors.target)
                    waiting.unlink()
                    raise
                os.replace(waiting, tensors.target)
            drafts.remove_pending(tensors.target)

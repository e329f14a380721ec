"""State dicts as safetensors, with a checksum in the file's metadata."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from pirx.checkpoint import parts
from pirx.errors import ArgumentTypeError, FileFormatError
from pirx.ir.types import Array
from pirx.serialize import files, tensor_file

_CHECKSUM = "pirx_sha256"


def _checksum(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        for piece in tensor_file.plain_bytes(array):
            digest.update(piece)
    return digest.hexdigest()


def write(state: Any, file: IO[bytes]) -> None:
    advice = "safetensors holds a flat dict from name to array, such as a `state_dict()`"
    if not isinstance(state, Mapping):
        raise ArgumentTypeError(f"{advice}, not a {type(state).__name__}")
    for name, array in state.items():
        if not isinstance(name, str) or name == "__metadata__" or not isinstance(array, np.ndarray | np.generic):
            raise ArgumentTypeError(f"{advice}, so it cannot hold a {type(array).__name__} under {name!r}")
        parts.refuse_masked(array)
    arrays = {name: np.asarray(array) for name, array in state.items()}
    for piece in tensor_file.pieces(arrays, {_CHECKSUM: _checksum(arrays)}):
        file.write(bytes(piece))


def read(file: IO[bytes], name: str) -> dict[str, Array]:
    is_seekable = isinstance(file, io.IOBase) and file.seekable()
    arrays, metadata = tensor_file.read(file if is_seekable else io.BytesIO(file.read()), name)
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(arrays):
        raise FileFormatError(f"{name} is damaged: its tensors do not match its checksum")
    return dict(sorted(arrays.items()))


def read_path(path: Path) -> dict[str, Array]:
    with files.opened(path) as file:
        return read(file, str(path))

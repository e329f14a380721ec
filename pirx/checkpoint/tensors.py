"""State dicts as safetensors, with a checksum in the file's metadata."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError, ExistingFileError, FileFormatError
from pirx.ir.types import Array, as_dtype
from pirx.serialize import files, weights

_CHECKSUM = "pirx_sha256"


def _checksum(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def refuse_program_weights(path: Path) -> None:
    if path.is_file() and path.with_suffix(".json").is_file() and weights.is_program_weights(path):
        raise ExistingFileError(f"{path} holds the weights of the program {path.stem}.json; save under another name")


def encode(state: Any) -> bytes:
    advice = "safetensors holds a flat dict from name to array, such as a `state_dict()`"
    if not isinstance(state, Mapping):
        raise ArgumentTypeError(f"{advice}, not a {type(state).__name__}")
    for name, array in state.items():
        if not isinstance(name, str) or name == "__metadata__" or not isinstance(array, np.ndarray | np.generic):
            raise ArgumentTypeError(f"{advice}, so it cannot hold a {type(array).__name__} under {name!r}")
    arrays = {name: np.asarray(array, as_dtype(array.dtype), order="C") for name, array in state.items()}
    return weights.pack(arrays, {_CHECKSUM: _checksum(arrays)})


def decode(data: bytes, name: str) -> dict[str, Array]:
    files.check_start(data, name)
    arrays = dict(sorted(weights.unpack(data, name).items()))
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    recorded = (header.get("__metadata__") or {}).get(_CHECKSUM)
    if recorded is not None and recorded != _checksum(arrays):
        raise FileFormatError(f"{name} is damaged: its tensors do not match its checksum")
    return arrays

"""State dicts as safetensors, with a checksum in the file's metadata."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from pirx.errors import ArgumentTypeError, ExistingFileError, FileFormatError
from pirx.interop import bfloat16
from pirx.ir.types import DTYPES, Array, as_dtype
from pirx.serialize import files, weights

_CHECKSUM = "pirx_sha256"
_DTYPES = {name.upper(): dtype.newbyteorder("<") for name, dtype in (DTYPES | {"bf16": bfloat16.BITS}).items()}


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


def _unpacked(data: bytes, name: str) -> dict[str, Array]:
    if b'"BF16"' not in data[8 : 8 + int.from_bytes(data[:8], "little")]:
        return weights.unpack(data, name)
    try:
        views = safetensors.deserialize(data)  # type: ignore[no-untyped-call]
        held = {key: np.frombuffer(view["data"], _DTYPES[view["dtype"]]).reshape(view["shape"]) for key, view in views}
    except (safetensors.SafetensorError, KeyError, ValueError):
        return weights.unpack(data, name)  # which names the fault
    return {key: bfloat16.widened(held[key]) if view["dtype"] == "BF16" else held[key] for key, view in views}


def decode(data: bytes, name: str) -> dict[str, Array]:
    files.check_start(data, name)
    arrays = dict(sorted(_unpacked(data, name).items()))
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    recorded = (header.get("__metadata__") or {}).get(_CHECKSUM)
    if recorded is not None and recorded != _checksum(arrays):
        raise FileFormatError(f"{name} is damaged: its tensors do not match its checksum")
    return arrays

"""A checkpoint in several safetensors files, with a JSON index whose `weight_map` names the file of each tensor."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath

from pirx.checkpoint import tensors
from pirx.errors import FileFormatError
from pirx.ir.types import Array
from pirx.serialize import files, weights

SUFFIX = ".index.json"


def read(index: Path) -> dict[str, Array]:
    document = files.parse_json(files.read_bytes(index), index)
    homes = document.get("weight_map") if isinstance(document, dict) else None
    if not isinstance(homes, dict) or not all(isinstance(home, str) for home in homes.values()):
        raise FileFormatError(f"{index} is not the index of a checkpoint: it has no `weight_map` from tensors to files")
    shards = dict.fromkeys(homes.values())
    for home in shards:
        if PureWindowsPath(home).name != home or not home.endswith(weights.SUFFIX) or not home.isprintable():
            raise FileFormatError(f"{index} names {home!r:.200}, which is not a {weights.SUFFIX} file beside it")
    paths = {home: index.with_name(home) for home in shards}
    for path in paths.values():  # before any is read, since that may take minutes
        with files.reporting(f"read, for {index.name},", path):
            path.stat()
    held = {home: tensors.read_path(path) for home, path in paths.items()}
    for name, home in homes.items():
        if name not in held[home]:
            raise FileFormatError(f"{index} puts {name!r} in {home}, which does not hold it")
    return {name: held[home][name] for name, home in homes.items()}

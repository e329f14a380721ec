"""Tensors that a model keeps in other files."""

from __future__ import annotations

import hashlib
import math
import mmap
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx

from pirx.errors import FileFormatError, LimitError, MissingFileError
from pirx.interop import bfloat16
from pirx.interop.onnx import streaming
from pirx.interop.onnx.dtypes import BFLOAT16, CODE_OF_DTYPE, STORED_AS
from pirx.ir.limits import MAX_EXPANSION, allowance
from pirx.ir.types import Array
from pirx.serialize import drafts, files

_ALIGNMENT = 4096
_NAME_DIGITS = 12


def _store_of(target: Path) -> Path | None:
    """The root of the download cache that holds `target` as `root/ab/abcdef...`, named after its hash."""
    is_stored = re.fullmatch(r"[0-9a-f]{40,}", target.name) and target.parent.name == target.name[:2]
    return target.parent.parent if is_stored else None


class ExternalData:
    """Reads from the model's folder alone. If the model is a symlink, its target's folder or store counts too."""

    def __init__(self, model: Path, held: dict[str, bytes]) -> None:
        self.held = held
        """The bytes of the tensors that `streaming` took out of the model's own file, by their made-up locations."""
        self.folders = [Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent]
        self.store = _store_of(Path(os.path.realpath(model)))
        self.sizes: dict[Path, int] = {}
        self.checked: set[tuple[Path, str]] = set()
        self.spent = 0

    def _find(self, location: str) -> Path:
        spelt = PureWindowsPath(location)  # it sees either kind of separator, and a drive
        if spelt.name and not spelt.anchor and ".." not in spelt.parts and "\0" not in location:
            candidates = [folder.joinpath(*spelt.parts) for folder in self.folders]
            found = next((candidate for candidate in candidates if os.path.exists(candidate)), None)
            if found is None:
                raise MissingFileError(f"its external data is missing: there is no {candidates[0]}")
            target = Path(os.path.realpath(found))
            is_in_store = self.store is not None and _store_of(target) == self.store
            if found.is_file() and (is_in_store or any(map(target.is_relative_to, self.folders))):
                return found
        raise FileFormatError(f"its external data must be a file inside its folder, unlike {location!r:.200}")

    def read(self, tensor: onnx.TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, dtype = entries.get("location", ""), STORED_AS[tensor.data_type]
        length = math.prod(tensor.dims) * dtype.itemsize
        data = self.held.pop(location) if location in self.held else self._bytes_of(tensor, entries, length)
        flat = np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype, copy=False)
        return (bfloat16.widened(flat) if tensor.data_type == BFLOAT16 else flat).reshape(tensor.dims)

    def _bytes_of(self, tensor: onnx.TensorProto, entries: Mapping[str, str], length: int) -> bytes:
        path, offset = self._find(entries.get("location", "")), int(entries.get("offset", 0))
        if offset < 0 or int(entries.get("length", length)) not in (0, length):
            raise FileFormatError(f"the offset or the length of tensor {tensor.name!r} does not fit its shape")
        with files.reporting("read", path), path.open("rb") as file:
            start = file.read(64)
            if length:
                files.check_start(start, path)
            size = self.sizes[Path(os.path.realpath(path))] = os.fstat(file.fileno()).st_size
            if offset + length > size:
                cause = files.kind_of(start) or "is truncated, or belongs to another model"
                raise FileFormatError(
                    f"{path} {cause}: it has {size:,} bytes, and tensor {tensor.name!r} ends at {offset + length:,}"
                )
            self.spent += length
            if self.spent > allowance(sum(self.sizes.values())):
                raise LimitError(f"its tensors overlap in {path.name} until they pass {MAX_EXPANSION}")
            if (checksum := entries.get("checksum")) and (path, checksum) not in self.checked:
                file.seek(0)
                if hashlib.file_digest(file, "sha1").hexdigest() != checksum.lower():
                    cause = files.kind_of(start) or "is damaged, or another model's"
                    raise FileFormatError(f"{path} does not match its checksum: it {cause}")
                self.checked.add((path, checksum))
            file.seek(offset)
            return file.read(length)


def save(model: onnx.ModelProto, inline: Mapping[str, Array], apart: Mapping[str, Array], path: Path) -> None:
    """Write `model` with these initializers, those of `apart` in a file beside it.

    That file is named after its content. So the old model keeps its data until one rename replaces the model.
    """
    with drafts.Draft(path) as draft:
        home, name = draft.target, ""
        earlier = re.compile(rf"{re.escape(home.name)}\.[0-9a-f]{{{_NAME_DIGITS}}}\.data")
        with drafts.Draft(home.with_name(f"{home.name}.data"), like=home) as data:
            if apart:
                offsets, checksum = _write_arrays(apart, data)
                name = f"{home.name}.{checksum[:_NAME_DIGITS]}.data"
                for (key, array), offset in zip(apart.items(), offsets, strict=True):
                    tensor = model.graph.initializer.add(name=key, dims=array.shape)
                    tensor.data_type = CODE_OF_DTYPE[array.dtype.newbyteorder("=")]
                    tensor.data_location = onnx.TensorProto.EXTERNAL
                    entries = {"location": name, "offset": offset, "length": array.nbytes, "checksum": checksum}
                    for entry, value in entries.items():
                        tensor.external_data.add(key=entry, value=str(value))
            with draft.open() as file:
                file.writelines(streaming.pieces(model, inline))
            with drafts.renames_locked():
                is_new = apart and not home.with_name(name).exists()
                if apart:
                    data.move(home.with_name(name))
                try:
                    draft.commit()
                except OSError:
                    if is_new:
                        home.with_name(name).unlink()
                    raise
                with suppress(OSError):
                    for stale in filter(earlier.fullmatch, os.listdir(home.parent)):
                        if stale != name and not _is_named_by_a_model(stale, home.parent):
                            home.with_name(stale).unlink()


def _is_named_by_a_model(data_name: str, folder: Path) -> bool:
    """A model that was copied or renamed since its export still refers to its data by the first name."""
    for path in folder.iterdir():
        if path.is_file() and not drafts.is_temporary(path):
            with path.open("rb") as file:
                if file.read(1) == files.ONNX_START:
                    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                        if content.find(data_name.encode()) >= 0:
                            return True
    return False


def _write_arrays(arrays: Mapping[str, Array], draft: drafts.Draft) -> tuple[list[int], str]:
    """Each array's offset, and the file's SHA-1, which is the checksum that the standard defines."""
    offsets, digest = [], hashlib.sha1(usedforsecurity=False)
    with draft.open() as file:
        for array in arrays.values():
            padding = bytes(-file.tell() % _ALIGNMENT)
            offsets.append(file.tell() + len(padding))
            for part in (padding, np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data):
                file.write(part)
                digest.update(part)
    return offsets, digest.hexdigest()

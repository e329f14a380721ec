"""Reads and writes NumPy's .npz and .npy files, with no pickles and no trust in the sizes that they claim."""

from __future__ import annotations

import io
import math
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from pirx.errors import ArgumentError, FileFormatError, LimitError, PirxError
from pirx.inspector.text import printable
from pirx.ir.limits import MAX_EXPANSION, allowance
from pirx.ir.types import Array
from pirx.serialize.drafts import replacing
from pirx.serialize.files import kind_of, read_bytes


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz file. The one array of a .npy file is `arr_0`, as an unnamed one is in a .npz."""
    data = read_bytes(path)
    try:
        if data.startswith(npy.MAGIC_PREFIX[: len(data)]):
            return {"arr_0": _read_array(io.BytesIO(data), len(data), path)}
        if data.startswith(b"PK"[: len(data)]):
            return _read_archive(data, path)
    except (PirxError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser each raise kinds of their own
        raise FileFormatError(f"{path} is truncated or damaged: {error}") from None
    kind = f"{kind}. It " if (kind := kind_of(data)) else ""
    raise FileFormatError(f"{path} {kind}is not a .npz or .npy file; `np.savez` writes one")


def _read_archive(data: bytes, path: Path) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [m for m in archive.infolist() if m.filename.endswith(".npy") and "__MACOSX/" not in m.filename]
        if archive.infolist() and not members:
            raise FileFormatError(f"{path} is a zip archive with no .npy file in it, such as PyTorch's, not a .npz")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise FileFormatError(f"{path} is damaged, or is compressed in a way that NumPy does not use")
        if sum(member.file_size for member in members) > allowance(len(data)):
            raise LimitError(f"{path} would unpack to more than {MAX_EXPANSION}; save it uncompressed, with `np.savez`")
        for member in members:
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = _read_array(file, member.file_size, path)
    return arrays


def _read_array(file: IO[bytes], size: int, path: Path) -> Array:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise FileFormatError(f"{path} holds Python objects, not numbers")
    wanted, found = math.prod(shape) * dtype.itemsize, size - file.tell()
    if wanted != found:  # an archive's checksum is tested only when a member has been read to its end
        raise ValueError(f"an array of shape {shape} and dtype {dtype} takes {wanted:,} bytes, not {found:,}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def write_arrays(path: Path, outputs: Mapping[str, Any]) -> None:
    """A .npz file, with a list's items as `name.0`, `name.1`; or a .npy file of the only output."""
    arrays: dict[str, Array] = {}
    for name, output in outputs.items():
        items = {f"{name}.{n}": item for n, item in enumerate(output)} if isinstance(output, list) else {name: output}
        for key, array in items.items():
            member = re.sub(r"\.\.|^/|\\", "_", printable(key))  # it names a file inside an archive
            while member in arrays:
                member += "_"
            arrays[member] = array
    if path.suffix == ".npy" and len(arrays) != 1:
        raise ArgumentError(f"there are {len(arrays)} outputs, and {path.name} can hold one: write a .npz file")
    with replacing(path) as file:
        if path.suffix == ".npy":
            # Given a real file, NumPy writes to it through C's buffers, and misses a disk that is full at the end.
            np.save(SimpleNamespace(write=file.write), arrays.popitem()[1])
            return
        with zipfile.ZipFile(file, "w") as archive:  # `np.savez` would take an output named `file` for its own argument
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array)

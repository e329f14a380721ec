"""Reading files, with errors that name the cause. Every file format uses this."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

import msgspec

from pirx.errors import (
    ArgumentError,
    ArgumentTypeError,
    FileAccessError,
    FileFormatError,
    LimitError,
    MissingFileError,
    PirxError,
)

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]
ONNX_START = b"\x08"  # the tag of `ir_version`, a model's first field
_HEADER_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,20}<(?:!doctype|html|head|\?xml)", re.IGNORECASE)
_KINDS = {
    rb"PK\x03\x04": "a zip archive, as PyTorch's and NumPy's files are",
    rb"\x1f\x8b\x08": "compressed with gzip: unpack it first",
    rb"\x93NUMPY": "a NumPy array, which `np.load` opens",
    rb'.{4}\0{4}\{"': "a safetensors file, which `pirx.load` opens if its name ends in .safetensors",
    rb"\x80[\x02-\x05]": "a pickle, such as a checkpoint, which `pirx.load` opens",
    rb"\x08[\x03-\x1f][\x12\x3a]": "an ONNX model, which `pirx.load_program` opens",
}
_spared: ContextVar[set[tuple[int, int]] | None] = ContextVar("spared", default=None)


class DeniedError(FileAccessError, PermissionError):
    """The system does not let this process read or write a file."""


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"expected a file's path, not a {type(path).__name__}")
    if not Path(path).name or "\0" in str(path):
        raise ArgumentError(f"{os.fspath(path)!r} is not the path of a file")
    return Path(path)


@contextmanager
def sparing_inputs() -> Iterator[None]:
    """In this block, no save replaces a file that the block has read, under any of its names."""
    token = _spared.set(set())
    try:
        yield
    finally:
        _spared.reset(token)


def spare(path: PathLike) -> None:
    """Count `path` among the inputs of `sparing_inputs`."""
    if (spared := _spared.get()) is not None:
        with suppress(OSError):
            status = os.stat(path)
            spared.add((status.st_dev, status.st_ino))


def is_spared(status: os.stat_result) -> bool:
    return (status.st_dev, status.st_ino) in (_spared.get() or ())


@contextmanager
def reporting(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into pirx's, which say what could not be done to which file.

    Every reader passes through here, so this is also where a file becomes an input to spare.
    """
    if verb == "read":
        spare(path)
    try:
        yield
    except PirxError:
        raise
    except OSError as error:
        kinds = {FileNotFoundError: MissingFileError, PermissionError: DeniedError}
        reported = kinds.get(type(error), FileAccessError)(f"cannot {verb} {path}: {error.strerror or error}")
        reported.errno = error.errno
        raise reported from None


def check_start(start: bytes, path: object) -> None:
    """Refuse a file whose first bytes show that its content never arrived."""
    if not start:
        raise FileFormatError(f"{path} is empty")
    if start.startswith(_LFS_POINTER):
        raise FileFormatError(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
    if _WEB_PAGE.match(start):
        raise FileFormatError(f"{path} is a web page (HTML or XML), not the file itself: download it again")


def kind_of(start: bytes) -> str | None:
    """What to say of a file that failed to load, if its first bytes show that it is of another kind."""
    return next((f"is {kind}" for pattern, kind in _KINDS.items() if re.match(pattern, start, re.DOTALL)), None)


@contextmanager
def opened(path: Path) -> Iterator[FileIO]:
    with reporting("read", path):
        if path.is_char_device():  # it may never end
            raise FileAccessError(f"cannot read {path}: it is a device, not a file")
        with path.open("rb", buffering=0) as file:
            yield file


def _check_arrived(start: bytes, path: Path) -> None:
    check_start(start, path)
    if start.startswith(bytes(_HEADER_BYTES)):
        raise FileFormatError(f"{path} is damaged: it starts with zeros, as a download or a copy that stopped does")


def checked_start(file: FileIO, path: Path) -> bytes:
    """The first bytes of a file with a header. One that never arrived is refused before the rest is read."""
    _check_arrived(start := file.read(_HEADER_BYTES), path)
    return start


def _content(file: FileIO, path: Path) -> bytes:
    if not file.seekable():
        _check_arrived(data := file.readall(), path)
        return data
    checked_start(file, path)
    file.seek(0)
    return file.readall()


@contextmanager
def opened_to_seek(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """A file that may be too large to hold twice, at its start, and its size."""
    with opened(path) as raw:
        file = BufferedReader(raw) if raw.seekable() else BytesIO(raw.readall())
        _check_arrived(file.read(_HEADER_BYTES), path)
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        yield file, size


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return _content(file, path)


def _why_malformed(text: str, complaint: str) -> str:
    if not text.strip():
        return "it is empty"
    placed = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", complaint)
    if not placed and "truncated" not in complaint:
        return complaint[:200]
    before = text.encode()[: int(placed[2])].decode(errors="ignore") if placed else text
    line, column, rest = (
        before.count("\n") + 1,
        len(before) - before.rfind("\n"),
        text[len(before) :].strip("\0 \t\r\n"),
    )
    if not (placed and rest):
        return f"it ends too early, on line {line}, so it may be truncated"
    if text[len(before) - column + 1 :].startswith("<<<<<<<"):
        return f"line {line} starts an unresolved merge conflict"
    return f"{placed[1]} on line {line}, column {column}, at {rest[:20]!r}"


def parse_json(data: bytes, path: object) -> Any:
    """The JSON document in `data`, in any of the encodings that editors save."""
    if data.endswith(bytes(_HEADER_BYTES)) and not kind_of(data):
        raise FileFormatError(f"{path} is truncated: it ends in zeros, as a download or a copy that stopped does")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        is_cut = error.end == len(data) and ("end of data" in error.reason or "truncated" in error.reason)
        cause = "it is truncated" if is_cut else f"byte {error.start} is not {error.encoding} text"
        raise FileFormatError(f"{path} {kind_of(data) or f'is not valid JSON: {cause}'}") from None
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise LimitError(f"{path} nests too deeply") from None
    except msgspec.DecodeError as error:
        cause = _why_malformed(text, str(error))
        raise FileFormatError(f"{path} {kind_of(data) or f'is not valid JSON: {cause}'}") from None


def restore_integers(document: Any) -> None:
    """Undo a JSON tool that writes 1 as 1.0. Neither pirx nor Paddle tells a float by its spelling."""
    pending = [document]
    while pending:
        node = pending.pop()
        for key, item in node.items() if type(node) is dict else enumerate(node):
            if type(item) in (dict, list):
                pending.append(item)
            elif type(item) is float and item.is_integer() and abs(item) <= 2**53 and str(item) != "-0.0":
                node[key] = int(item)


def read_settled(path: Path, read: Callable[[bytes], T]) -> T:
    """`read` of the file's content. If that fails and a save has replaced the file since, it starts again.

    Two saves may bring the same content back, so files are told apart by their inodes. An open file keeps its own.
    """
    while True:
        with opened(path) as file:
            data = _content(file, path)
            try:
                return read(data)
            except (FileFormatError, FileAccessError):
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    raise


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

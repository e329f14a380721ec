"""`pirx.save` and `pirx.load`: pickles that Paddle can read and that run no code when loaded, or safetensors."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import IO, Any

from pirx.checkpoint import shards, tensors
from pirx.checkpoint.parts import decoded_program, joined_array  # noqa: F401  (where plain pickle looks for them)
from pirx.checkpoint.pickler import dump
from pirx.checkpoint.unpickler import restricted_load
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.serialize import drafts, files, weights

__all__ = ["load", "save"]


def _name_of(file: Any, method: str) -> str:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise ArgumentTypeError(f"expected a path or a file opened in binary mode, not a {type(file).__name__}")
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else "the file"


def save(obj: Any, path: files.PathLike | IO[bytes], pickle_protocol: int = 4) -> None:
    """Save a state dict, nested containers, an optimizer, a Program or a Layer. A save to a path is all or nothing.

    A name that ends in `.safetensors` takes that format, which holds a flat dict of arrays only.
    """
    if type(pickle_protocol) is not int or not 2 <= pickle_protocol <= 4:
        raise ArgumentError(f"`pickle_protocol` should be from 2 to 4, not {pickle_protocol!r}")
    if not isinstance(path, str | os.PathLike):
        _write(obj, path, _name_of(path, "write"), pickle_protocol)
        return
    target = files.as_path(path)
    if target.suffix == weights.SUFFIX:
        weights.refuse_replacing(target)
    with drafts.replacing(target) as file:
        _write(obj, file, str(target), pickle_protocol)


def _write(obj: Any, file: IO[bytes], name: str, protocol: int) -> None:
    if name.endswith(weights.SUFFIX):
        tensors.write(obj, file)
    else:
        dump(obj, file, protocol)


def load(path: files.PathLike | IO[bytes], classes: Iterable[Any] = ()) -> Any:
    """What `pirx.save` or `paddle.save` saved, or the shards that an `.index.json` lists.

    The file may name pirx's own classes, and those in `classes`.
    """
    allowed = [classes] if callable(classes) else list(classes)
    if not isinstance(path, str | os.PathLike):
        return _read(path, _name_of(path, "read"), allowed)
    source = files.as_path(path)
    if source.name.endswith(shards.SUFFIX):
        return shards.read(source)
    with files.reporting("read", source), source.open("rb") as file:
        return _read(file, str(source), allowed)


def _read(file: IO[bytes], name: str, classes: list[Any]) -> Any:
    return tensors.read(file, name) if name.endswith(weights.SUFFIX) else restricted_load(file, name, classes)

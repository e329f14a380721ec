"""The pieces that checkpoints are stored in, and what puts them together again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.interop import bfloat16
from pirx.ir import Program
from pirx.ir.state import AliasedState
from pirx.ir.types import Array
from pirx.serialize.reader import decode_program

DTYPE_KINDS = "biufcSU"
MAX_PIECE_BYTES = 2**30 - 1
"""Protocols 2 and 3 cannot hold an object of 4 GiB. Like Paddle, pirx splits from 1 GiB."""

_SPLIT_TABLE = "UnpackBigParamInfor@@"
_NAME_TABLE = "StructuredToParameterName@@"


def refuse_masked(item: Any) -> None:
    if isinstance(item, np.ma.MaskedArray):
        raise ArgumentTypeError("a checkpoint holds no masked array; save its `.data` and its `.mask`")


def is_big(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.nbytes > MAX_PIECE_BYTES


def pieces_of(array: Array) -> list[Array]:
    flat, length = np.asarray(array).reshape(-1), max(MAX_PIECE_BYTES // array.itemsize, 1)
    return [flat[start : start + length] for start in range(0, flat.size, length)]


def joined_array(pieces: Sequence[Array], shape: Sequence[int]) -> Array:
    if len({piece.dtype for piece in pieces}) != 1:
        raise ValueError("the pieces of an array differ in dtype")
    return np.concatenate(pieces).reshape(shape)


def decoded_program(document: bytes, tensors: Mapping[str, Array]) -> Program:
    """A Program is stored as its JSON, which is versioned, and verified on arrival."""
    return decode_program(document, tensors)


def split_state_dict(state: Mapping[str, Array]) -> dict[str, Any]:
    """Paddle's layout: `w` becomes `w@@.0`, `w@@.1`, and a table says how to join them."""
    split: dict[str, Any] = {}
    table = {}
    for name, array in state.items():
        if is_big(array):
            pieces = {f"{name}@@.{index}": piece for index, piece in enumerate(pieces_of(array))}
            table[name] = {"OriginShape": array.shape, "slices": list(pieces)}
            split |= pieces
        else:
            split[name] = array
    return split | {_SPLIT_TABLE: table}


def _widened(item: Any, is_paddles: bool, seen: dict[int, Any]) -> Any:
    """Paddle has no uint16, and stores the bits of a bfloat16 as one.

    It marks what it saves: a state dict with its table of names, and any other tensor as a pair of name and array.
    """
    if id(item) not in seen:
        seen[id(item)] = item
        if isinstance(item, np.ndarray) and is_paddles and item.dtype == bfloat16.BITS:
            seen[id(item)] = bfloat16.widened(item)
        elif type(item) is tuple and [type(part) for part in item] == [str, np.ndarray]:
            seen[id(item)] = item[0], _widened(item[1], True, seen)
        elif isinstance(item, dict | list):
            for key, inner in list(item.items() if isinstance(item, dict) else enumerate(item)):
                item[key] = _widened(inner, is_paddles, seen)
    return seen[id(item)]


def restored_state_dict(loaded: Any, is_foreign: bool) -> Any:
    """`loaded` with its split arrays joined, and with what Paddle encodes in its own way decoded."""
    names = loaded.pop(_NAME_TABLE, None) if isinstance(loaded, dict) else None
    loaded = _joined(loaded) if isinstance(loaded, dict) else loaded
    loaded = _widened(loaded, names is not None, {}) if is_foreign else loaded
    return AliasedState(loaded, names) if isinstance(names, dict) and names else loaded


def _joined(loaded: dict[Any, Any]) -> dict[Any, Any]:
    table = loaded.pop(_SPLIT_TABLE, {})
    firsts = {entry["slices"][0]: name for name, entry in table.items()}
    order = [firsts.get(key, key) for key in loaded] if table else []
    for name, entry in table.items():
        loaded[name] = joined_array([loaded.pop(key) for key in entry["slices"]], entry["OriginShape"])
    for key in order:
        if key in loaded:
            loaded[key] = loaded.pop(key)
    return loaded

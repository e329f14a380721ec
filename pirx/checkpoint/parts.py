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


def paddle_tensor(array: Array) -> Array:
    """Paddle has no uint16, and stores the bits of a bfloat16 as one."""
    return bfloat16.widened(array) if array.dtype == bfloat16.BITS else array


def restored_state_dict(loaded: Any, is_foreign: bool) -> Any:
    """`loaded` with its split arrays joined. In a state dict of Paddle's, a table of names says which are tensors."""
    if not isinstance(loaded, dict):
        return loaded
    names, state = loaded.pop(_NAME_TABLE, None), _joined(loaded)
    if not isinstance(names, dict) or not names:
        return state
    for name in names if is_foreign else ():
        if isinstance(state.get(name), np.ndarray):
            state[name] = paddle_tensor(state[name])
    return AliasedState(state, names)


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

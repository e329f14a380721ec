"""Writes a checkpoint's pickle."""

from __future__ import annotations

import pickle
import sys
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from pirx.checkpoint import names, parts
from pirx.checkpoint.sealing import SealingWriter
from pirx.checkpoint.unpickler import is_known
from pirx.errors import ArgumentTypeError, PirxError, PirxWarning
from pirx.ir import Program
from pirx.ir.types import Array
from pirx.serialize.writer import encode_program

_LARGE_BYTES = 2**20


class _Elements(NamedTuple):
    """An array's memory, which is stored as `bytes`. NumPy would copy it, and the memo would keep each copy."""

    memory: memoryview


class _Pickler(pickle._Pickler):
    """Only Python's own implementation can store a class under another name than its module's."""

    splits = False
    proto: int
    write: Callable[[bytes], None]

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, type | FunctionType) and (home := names.home_of(obj)):
            self.write(pickle.GLOBAL + f"{home}\n{obj.__name__}\n".encode())
        elif isinstance(obj, _Elements):
            self.dispatch[bytes](self, obj.memory)
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def save_global(self, obj: Any, name: str | None = None) -> None:
        """Warn of a standard or NumPy class that `load` will need in `classes`, which users would not expect."""
        spelt = name or obj.__qualname__
        module = pickle.whichmodule(obj, spelt)  # type: ignore[attr-defined]
        package = module.partition(".")[0]
        if (package == "numpy" or package in sys.stdlib_module_names) and not is_known(module, spelt):
            if spelt.startswith("_") or obj in (getattr, type):
                raise ArgumentTypeError(f"this would not load, as it is rebuilt by {module}.{spelt}; save plain data")
            warnings.warn(f"this checkpoint loads only if `classes` has {module}.{spelt}", PirxWarning, stacklevel=1)
        super().save_global(obj, name)  # type: ignore[misc]

    dispatch: ClassVar[dict[type, Any]] = pickle._Pickler.dispatch | {FunctionType: save_global}

    def reducer_override(self, obj: Any) -> Any:
        parts.refuse_masked(obj)
        if isinstance(obj, Program):
            return parts.decoded_program, _stored_form(obj)
        if isinstance(obj, np.dtype) and obj.kind not in parts.DTYPE_KINDS:
            raise ArgumentTypeError(f"a checkpoint holds arrays of numbers or strings, not of {obj}")
        if self.splits and type(obj) in (np.ndarray, np.memmap) and parts.is_big(obj):
            return parts.joined_array, (parts.pieces_of(obj), obj.shape)
        if type(obj) in (np.ndarray, np.memmap) and self.proto > 2 and _is_one_large_block(obj):
            reduced: Any = np.empty(0).__reduce__()
            rebuild, arguments, (version, *_) = reduced
            elements = _Elements(obj.reshape(-1).view(np.uint8).data)
            return rebuild, arguments, (version, obj.shape, obj.dtype, False, elements)
        return np.asarray(obj).__reduce__() if isinstance(obj, np.memmap) else NotImplemented


def _is_one_large_block(array: Array) -> bool:
    return array.nbytes >= _LARGE_BYTES and array.flags.c_contiguous and not array.dtype.hasobject


def _stored_form(program: Program) -> tuple[bytes, dict[str, Array]]:
    """A program's JSON and tensors.

    Loading copies each program's constants, within a budget set by the file's size. So they are given as views, which
    pickle writes again for each program that shares them.
    """
    document, tensors = encode_program(program)
    parameters = set(map(id, program.parameters.values()))
    return document, {key: array if id(array) in parameters else array.view() for key, array in tensors.items()}


def _is_state_dict(obj: Any) -> bool:
    return isinstance(obj, dict) and all(isinstance(k, str) and isinstance(v, np.ndarray) for k, v in obj.items())


def dump(obj: Any, file: IO[bytes], protocol: int) -> None:
    writer = SealingWriter(file, protocol)
    pickler = _Pickler(writer, protocol)
    pickler.splits = protocol < 4
    if pickler.splits and _is_state_dict(obj) and any(map(parts.is_big, obj.values())):
        obj = parts.split_state_dict(obj)
        pickler.fast = True  # no memo, which would keep a copy of every piece alive, in saving and in loading
    try:
        pickler.dump(obj)
    except PirxError:
        raise
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise ArgumentTypeError(f"this cannot be saved: {error}") from None
    writer.seal()

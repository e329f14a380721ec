"""Reads a pickle, and calls nothing that is not on an allow-list.

Allowing a name is not enough: a pickle can also set the state of a class, call an object that it has built, or forge a
dtype that reads bytes as pointers. Only Python's own implementation of the unpickler lets each opcode be vetted.
"""

from __future__ import annotations

import argparse
import collections
import datetime
import functools
import os
import pathlib
import pickle
import re
import types
from collections.abc import Callable, Sequence
from typing import IO, Any, ClassVar

import numpy as np

from pirx.checkpoint import names, parts
from pirx.checkpoint.budget import Budget
from pirx.checkpoint.sealing import CheckingReader
from pirx.errors import FileFormatError, LimitError, PirxError
from pirx.ir.types import Array
from pirx.ops import Parameter
from pirx.serialize.files import check_start, kind_of
from pirx.serialize.reader import decode_program

_DTYPE_CODE = re.compile(rf"[{parts.DTYPE_KINDS}][0-9]{{1,9}}")
_NDARRAY = object()  # stands for the class, which can be made to read any memory


class _Refused(Exception):
    """The file is a pickle, but asks for something that it may not have."""


def _dtype(code: Any, *_: Any) -> np.dtype[Any]:
    if not isinstance(code, str) or not _DTYPE_CODE.fullmatch(code):
        raise _Refused(f"holds an array of dtype {code!r:.40}; only numbers and strings are loaded")
    return np.dtype(code, copy=True)


def _scalar(dtype: np.dtype[Any], data: bytes) -> Any:
    return np.frombuffer(data, _dtype_only(dtype), 1)[0] if dtype.itemsize else dtype.type()


def _from_buffer(data: Any, dtype: np.dtype[Any], shape: Any, order: Any, axes: Any = None) -> Array:
    flat = np.frombuffer(bytes(data) if isinstance(data, bytearray) else _bytes(data), _dtype_only(dtype)).copy()
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _dtype_only(dtype: Any) -> np.dtype[Any]:
    if not isinstance(dtype, np.dtype):
        raise TypeError("expected a dtype")
    return dtype


def _bytes(data: Any = b"") -> bytes:
    if not isinstance(data, bytes):
        raise TypeError("expected bytes")
    return data


def _encode(text: str, codec: str) -> bytes:
    """How protocol 2 spells bytes."""
    if codec != "latin1":
        raise _Refused(f"calls the codec {codec!r:.40}")
    return str.encode(text, "latin1")


def _paddle_tensor(items: Any) -> Any:
    """Only Paddle's pickles call `tuple`: a tensor in a nested container is `tuple((name, array))`."""
    name, array = items
    return parts.paddle_tensor(array) if isinstance(name, str) and isinstance(array, np.ndarray) else (name, array)


def _parameter(array: Any) -> Parameter:
    if not isinstance(array, np.ndarray):
        raise TypeError("a Parameter holds an array")
    return Parameter(array)


_BUILT_INS = {
    "set": set,
    "frozenset": frozenset,
    "complex": complex,
    "slice": slice,
    **dict.fromkeys(("range", "xrange"), range),
    "bytes": _bytes,
    "tuple": _paddle_tensor,
}
_NUMPY_CORE = {
    "multiarray._reconstruct": lambda *_: np.empty(0, np.int8),
    "multiarray.scalar": _scalar,
    "numeric._frombuffer": _from_buffer,
}
_PATHS = {
    "PosixPath": pathlib.Path if os.name == "posix" else pathlib.PurePosixPath,
    "WindowsPath": pathlib.Path if os.name == "nt" else pathlib.PureWindowsPath,
    "PurePosixPath": pathlib.PurePosixPath,
    "PureWindowsPath": pathlib.PureWindowsPath,
}
_ALLOWED: dict[str, Any] = {
    **{f"{module}.{name}": item for module in ("builtins", "__builtin__") for name, item in _BUILT_INS.items()},
    **{f"numpy.{core}.{name}": item for core in ("_core", "core") for name, item in _NUMPY_CORE.items()},
    **{f"{module}.{name}": item for module in ("pathlib", "pathlib._local") for name, item in _PATHS.items()},
    **{f"datetime.{name}": getattr(datetime, name) for name in ("date", "time", "datetime", "timedelta", "timezone")},
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
    "_codecs.encode": _encode,
    "collections.OrderedDict": collections.OrderedDict,
    "numpy.dtype": _dtype,
    "numpy.ndarray": _NDARRAY,
}


_BUILDERS = (_parameter, parts.joined_array, parts.decoded_program)


def _own(module: str, name: str) -> Any:
    """One of pirx's classes or functions, or one of NumPy's ufuncs."""
    if module.partition(".")[0] == "numpy" and isinstance(vars(np).get(name), np.ufunc):
        return vars(np)[name]
    found = names.find(module, name)
    return _parameter if found is Parameter else found


def is_known(module: str, name: str) -> bool:
    """Whether a file may name this without the help of `classes`."""
    return f"{module}.{name}" in _ALLOWED or _own(module, name) is not None


class _Unpickler(pickle._Unpickler):
    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, file: Any, classes: Sequence[Any]) -> None:
        super().__init__(file)
        self.classes, self.budget = classes, Budget(file)
        self.granted: dict[int, Any] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A class may have been saved from `__main__`, or have moved since, so its module only breaks ties.
        namesakes = [item for item in self.classes if getattr(item, "__qualname__", item.__name__) == name]
        exact = [item for item in namesakes if getattr(item, "__module__", None) == module]
        known = exact[0] if exact else _ALLOWED.get(f"{module}.{name}")
        if known is None and (known := _own(module, name)) and not (isinstance(known, type) or known in _BUILDERS):
            return known  # a layer's activation. It is not granted, so the file can refer to it but not call it
        if known is None and len(namesakes) != 1:
            argument = name if name.isidentifier() else "..."
            raise _Refused(
                f"names {f'{module}.{name}'!r:.200}, which is not on the allow-list. "
                f"If that is a class of yours, pass it: pirx.load(path, classes=[{argument:.80}])"
            )
        found = namesakes[0] if known is None else known
        return self.granted.setdefault(id(found), found)

    def _calling(self, depth: int, load: Callable[[Any], None]) -> None:
        if id(self.stack[-depth]) not in self.granted:
            raise _Refused(f"calls a {type(self.stack[-depth]).__name__}")
        function, *arguments = self.stack[-depth:]
        if function is parts.decoded_program:
            self._decode_program()
            return
        if not any(function is item for item in self.classes):
            self.budget.spend_on(*arguments)
        load(self)

    def _decode_program(self) -> None:
        """Programs may share their parameters, so only the arrays that a program copies are paid for."""
        document, tensors = self.stack.pop()
        self.budget.spend(len(_bytes(document)))
        self.stack[-1] = decode_program(document, tensors, self.budget.spend)

    def _hashing(self, keys: Callable[[list[Any]], list[Any]], load: Callable[[Any], None]) -> None:
        self.budget.spend_on(*(key for key in keys(self.stack) if isinstance(key, tuple | slice)))
        load(self)

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if "__setstate__" in getattr(target, "__dict__", ()):
            raise _Refused("gives an object a `__setstate__` of its own")
        self._pay_for_state(target, state)
        if isinstance(target, np.dtype):
            if state[1] not in "<>|" or state != target.newbyteorder(state[1]).__reduce__()[2]:
                raise _Refused("holds a dtype that NumPy never writes")
        elif id(target) in self.granted or not (type(target) is np.ndarray or id(type(target)) in self.granted):
            raise _Refused(f"sets the state of a {type(target).__name__}")
        _LOADERS[pickle.BUILD[0]](self)

    def _pay_for_state(self, target: Any, state: Any) -> None:
        if not hasattr(target, "__setstate__"):  # its entries become attributes, as they are
            entries = (part for part in (state if isinstance(state, tuple) else [state]) if part)
            self.budget.spend_on(*map(list, entries))
        elif type(target) not in self.classes:
            self.budget.spend_on(state | {"parameters": None} if isinstance(state, dict) else state)

    def _adding(self, is_marked: bool, load: Callable[[Any], None]) -> None:
        """Python's own would call any attribute named `append`, `extend` or `add`, even one that the file has set."""
        target = self.metastack[-1][-1] if is_marked else self.stack[-2]
        if {"append", "extend", "add"} & set(getattr(target, "__dict__", ())):
            raise _Refused(f"calls an attribute of a {type(target).__name__}")
        load(self)

    def _bytearray(self) -> None:
        """Python's own would allocate whatever size the file claims."""
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _unsupported(self) -> None:
        raise pickle.UnpicklingError("it uses an opcode that no checkpoint does")

    dispatch: ClassVar[dict[int, Callable[[Any], None]]]


_LOADERS: dict[int, Callable[[Any], None]] = pickle._Unpickler.dispatch
_Unpickler.dispatch = {
    **_LOADERS,
    **{code[0]: _Unpickler._unsupported for code in (pickle.INST, pickle.OBJ, pickle.EXT1, pickle.EXT2, pickle.EXT4)},
    **{
        code[0]: functools.partial(_Unpickler._calling, depth=depth, load=_LOADERS[code[0]])
        for code, depth in ((pickle.REDUCE, 2), (pickle.NEWOBJ, 2), (pickle.NEWOBJ_EX, 3))
    },
    **{
        code[0]: functools.partial(_Unpickler._adding, is_marked=code != pickle.APPEND, load=_LOADERS[code[0]])
        for code in (pickle.APPEND, pickle.APPENDS, pickle.ADDITEMS)
    },
    pickle.BUILD[0]: _Unpickler._build,
    pickle.BYTEARRAY8[0]: _Unpickler._bytearray,
}
_KEYS: dict[bytes, Callable[[list[Any]], list[Any]]] = {
    pickle.SETITEM: lambda stack: stack[-2:-1],
    **dict.fromkeys((pickle.SETITEMS, pickle.DICT), lambda stack: stack[::2]),
    **dict.fromkeys((pickle.ADDITEMS, pickle.FROZENSET), lambda stack: stack),
}
_Unpickler.dispatch |= {
    code[0]: functools.partial(_Unpickler._hashing, keys=keys, load=_Unpickler.dispatch[code[0]])
    for code, keys in _KEYS.items()
}


def restricted_load(file: IO[bytes], name: str, classes: Sequence[Any]) -> Any:
    reader = CheckingReader(file)
    try:
        loaded = _Unpickler(reader, classes).load()
        if not reader.is_intact:
            raise _Refused("is damaged: it does not match its checksum")
        return parts.restored_state_dict(loaded, is_foreign=not reader.is_sealed)
    except _Refused as refusal:
        raise FileFormatError(f"{name} {refusal}") from None
    except PirxError as error:
        raise (LimitError if isinstance(error, LimitError) else FileFormatError)(f"{name}: {error}") from None
    except OSError:
        raise
    except Exception as error:  # a damaged pickle can fail in any way
        start = reader.start + file.read(64)
        check_start(start, name)
        if not start.startswith(pickle.PROTO) and (kind := kind_of(start)):
            cause = f"{kind}. It is not a pickle"
        elif start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{"):
            cause = "is JSON, not a checkpoint; `pirx.load_program` opens a saved program"
        elif not start.startswith(pickle.PROTO):
            cause = "is not a checkpoint: it is not a pickle, and its name does not end in .safetensors"
        else:
            cause = "is truncated" if reader.ran_out else f"is damaged: {type(error).__name__}: {error!s:.200}"
        raise FileFormatError(f"{name} {cause}") from None

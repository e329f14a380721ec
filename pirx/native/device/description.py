"""What a package knows of its model besides the code: names, types, fault messages, and the layout of model.bin."""

from __future__ import annotations

import hashlib
import itertools
import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pirx.errors import ArgumentError
from pirx.ir import Dim, ListType, Program, TensorType, Type, dims
from pirx.ir.inference import fill_message
from pirx.ir.naming import output_names
from pirx.ir.types import I64, Array
from pirx.native.translation import Translation
from pirx.native.writer import Site

FORMAT_VERSION = 1
_ALIGNMENT = 64
_VALUE_MARKS = {"b": "\1", "i": "\1", "u": "\2", "f": "\3"}


class Port(NamedTuple):
    """An input or an output."""

    name: str
    type: TensorType

    def __str__(self) -> str:
        return f"{printable(self.name)}: {self.type}"

    @property
    def dtype(self) -> str:
        return f"PIRX_{self.type.dtype.name.upper()}"


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def c_string(text: str) -> str:
    """Octal escapes for all but plain characters, so that no text can end the literal or form a trigraph."""
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?`' else f"\\{b:03o}" for b in encoded) + '"'


def _ports(names: Iterable[str], types: Iterable[Type]) -> list[Port]:
    """A list is two tensors: all its elements in a row, and its items' shapes."""
    ports = []
    for name, type_ in zip(names, types, strict=True):
        if isinstance(type_, ListType):
            ports.append(Port(name, TensorType(type_.dtype, (dims.symbol("elements"),))))
            ports.append(Port(f"{name}.shapes", TensorType(I64, (dims.symbol("items"), type_.rank))))
        elif isinstance(type_, TensorType):
            ports.append(Port(name, type_))
    spelt = [port.name for port in ports]
    if len(set(spelt)) < len(spelt) or any("\0" in name for name in spelt):
        raise ArgumentError(f"a device package needs distinct names with no NUL, not {spelt}; rename them")
    return ports


def inputs_of(program: Program) -> list[Port]:
    return _ports((value.name for value in program.inputs), (value.type for value in program.inputs))


def outputs_of(program: Program) -> list[Port]:
    return _ports(output_names(program), (value.type for value in program.outputs))


class Weights:
    """The weights as the code takes them, packed for its target, at offsets that only its shapes decide."""

    def __init__(self, translation: Translation, arrays: Sequence[Array]) -> None:
        self._arrays = arrays
        self.offsets = [0, *itertools.accumulate(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]
        self.identity = hashlib.sha256(f"{translation.source}{self.offsets}".encode()).digest()

    def model_bin(self) -> bytes:
        payload = np.zeros(self.offsets[-1], np.uint8)
        for offset, array in zip(self.offsets, self._arrays, strict=False):
            payload[offset : offset + array.nbytes] = array.reshape(-1).view(np.uint8)
        header = struct.pack(
            "<8sIIQ32s8x", b"PIRXLITE", FORMAT_VERSION, zlib.crc32(payload.data), len(payload), self.identity
        )
        return header + payload.data


def _array(type_name: str, items: Iterable[object]) -> str:
    """A C array is never empty, so each has a last item that nothing reads."""
    last = "{0}" if type_name[0] in "Pp" else "0"
    return f"(const {type_name}[]){{{', '.join([*map(str, items), last])}}}"


def _size(dim: Dim) -> int:
    return dim if isinstance(dim, int) else -1


def _tensors(ports: Iterable[Port]) -> str:
    rows = (
        f"\n        {{{c_string(port.name)}, {port.dtype}, {port.type.rank}, {_array('int64_t', map(_size, port.type.shape))}, 0, 0}}"
        for port in ports
    )
    return _array("PirxTensor", rows)


def _site(site: Site) -> str:
    marks = (_VALUE_MARKS[np.dtype(dtype).kind] for dtype in site.dtypes)
    where = f"{printable(str(site.location))}: " if site.location else ""
    status = "PIRX_OUT_OF_MEMORY" if site.kind == "MemoryError" else "PIRX_RUN_FAULT"
    return f"\n        {{{status}, {c_string(where + fill_message(printable(site.message), marks))}}}"


def description_source(program: Program, translation: Translation, weights: Weights) -> str:
    inputs = inputs_of(program)
    fields = {
        "inputs": _tensors(inputs),
        "outputs": _tensors(outputs_of(program)),
        "input_types": c_string(", ".join(map(str, inputs))),
        "sites": _array("px_site", map(_site, translation.sites)),
        "weight_offsets": _array("uint64_t", weights.offsets[:-1]),
        "weight_bytes": weights.offsets[-1],
        "identity": f"{{{', '.join(map(str, weights.identity))}}}",
    }
    body = "".join(f"    .{name} = {value},\n" for name, value in fields.items())
    return f'/* Generated by pirx. */\n#include "description.h"\n\nconst px_description px_model = {{\n{body}}};\n'

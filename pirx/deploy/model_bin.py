"""The layout of model.bin, and how a library gets its table of weights from that.

Version 1 is the table itself. Version 2 leaves some of it to a loader. A library that has one reads both.
"""

from __future__ import annotations

import hashlib
import itertools
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pirx.deploy.loader import Steps
from pirx.errors import UnsupportedError
from pirx.ir.types import Array
from pirx.native.codegen.translation import Translation, translate

_ALIGNMENT = 64
_HEADER = struct.Struct("<8sIIQ32s8x")


class Format(NamedTuple):
    """What a header must say."""

    version: int
    size: int
    identity: bytes


@dataclass(frozen=True)
class Loader:
    format: Format
    translation: Translation
    copies: Sequence[tuple[int, int, int]]
    """What goes to the table as it is: its offset in the file, that in the table, and its bytes."""
    inputs: Sequence[tuple[int, int]]
    """Offsets in the file, and numbers of elements."""
    weights: Sequence[int]
    """The offsets in the file of the loader's own constants."""
    outputs: Sequence[tuple[int, int]]
    """Offsets in the table, and bytes."""


@dataclass(frozen=True)
class Table:
    """The weights as one library's code takes them, at offsets that only its shapes decide."""

    format: Format
    offsets: Sequence[int]
    loader: Loader | None = None


def _offsets(sizes: Iterable[int]) -> list[int]:
    return [0, *itertools.accumulate(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)]


def _identity(*parts: object) -> bytes:
    return hashlib.sha256("".join(map(str, parts)).encode()).digest()


def _table(translation: Translation, steps: Steps) -> Table:
    offsets = _offsets(map(steps.entry_bytes, range(len(steps.plan.entries))))
    return Table(Format(1, offsets[-1], _identity(translation.source, offsets)), offsets[:-1])


def file_content(format_: Format, arrays: Sequence[Array]) -> bytes:
    payload = np.zeros(format_.size, np.uint8)
    for offset, array in zip(_offsets(array.nbytes for array in arrays), arrays, strict=False):
        payload[offset : offset + array.nbytes] = array.reshape(-1).view(np.uint8)
    checksum = zlib.crc32(payload.data)
    return _HEADER.pack(b"PIRXLITE", format_.version, checksum, format_.size, format_.identity) + payload.data


def store(translations: Sequence[Translation], parameters: Mapping[str, Array]) -> tuple[bytes, list[Table]]:
    """One model.bin for the translations of a program to one or more targets, and the table of each."""
    plan = translations[0].weights
    outlines = [([step[:2] for step in each.weights.steps], each.weights.entries) for each in translations]
    if any(outline != outlines[0] for outline in outlines):
        raise UnsupportedError("the instruction sets of this package need different weights")
    all_steps = [Steps(translation.weights) for translation in translations]
    tables = list(map(_table, translations, all_steps))
    derivation = all_steps[0].derivation(is_portable=len(translations) > 1)
    if not derivation.entries and len(translations) == 1:
        return file_content(tables[0].format, plan.prepare(parameters)), tables

    kept = sorted(set(range(len(plan.entries))).difference(derivation.entries))
    sources = [(step, "plain") for step in derivation.sources]
    stored = list(dict.fromkeys([*(plan.entries[entry] for entry in kept), *sources]))
    arrays = replace(plan, entries=stored).prepare(parameters)
    programs = [translate(steps.loader(derivation), steps.plan.target) for steps in all_steps]
    constants = [program.weights.prepare({}) for program in programs]
    arrays += itertools.chain(*constants)
    offsets = _offsets(array.nbytes for array in arrays)
    places = dict(zip(stored, zip(offsets, arrays, strict=False), strict=False))
    copied = [(entry, *places[plan.entries[entry]]) for entry in kept]
    inputs = [(offset, array.size) for offset, array in map(places.__getitem__, sources)]
    code = [*(table.format.identity for table in tables), *(program.source for program in programs)]
    identity = _identity(*code, offsets, inputs, [place[:2] for place in copied], derivation.entries)
    format_, constant_offsets = Format(2, offsets[-1], identity), iter(offsets[len(stored) :])

    def with_loader(table: Table, steps: Steps, program: Translation, own: Sequence[Array]) -> Table:
        copies = [(offset, table.offsets[entry], array.nbytes) for entry, offset, array in copied]
        outputs = [(table.offsets[entry], steps.entry_bytes(entry)) for entry in derivation.entries]
        weights = list(itertools.islice(constant_offsets, len(own)))
        return replace(table, loader=Loader(format_, program, copies, inputs, weights, outputs))

    return file_content(format_, arrays), list(map(with_loader, tables, all_steps, programs, constants))

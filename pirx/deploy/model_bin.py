"""The layout of model.bin, and how a library gets its table of weights from that.

Version 1 is the table itself. Version 2 leaves some of it to a loader. A library that has one reads both.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pirx.deploy.loader import Steps
from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir import Program
from pirx.ir.program import initial_state
from pirx.ir.types import Array
from pirx.native.codegen.translation import Translation, translate
from pirx.native.codegen.weights import Step, WeightPlan
from pirx.serialize.content import Pieces

_ALIGNMENT = 64
_BATCH_BYTES = 1 << 25  # of weights that are packed at once, unless one alone is larger
_HEADER = struct.Struct("<8sIIQ32s8x")


class Format(NamedTuple):
    """The fields that the header of a model.bin must have for a library to accept it."""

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


def _with_state(plan: WeightPlan, state: Mapping[str, Array]) -> WeightPlan:
    """The first values of the state follow the weights."""
    steps = [
        Step("parameter", (), {"name": name, "dtype": x.dtype.name, "shape": x.shape}) for name, x in state.items()
    ]
    entries = [(step, "plain") for step, _ in enumerate(steps, len(plan.steps))]
    return replace(plan, steps=[*plan.steps, *steps], entries=[*plan.entries, *entries])


def _table(translation: Translation, steps: Steps, state: Mapping[str, Array]) -> Table:
    offsets = _offsets(map(steps.entry_bytes, range(len(steps.plan.entries))))
    identity = _identity(translation.source, offsets, *(array.shape for array in state.values()))
    return Table(Format(1, offsets[-1], identity), offsets[:-1])


def _packed(steps: Steps, entries: Sequence[tuple[int, str]], parameters: Mapping[str, Array]) -> Iterator[Array]:
    """Each of `entries`, made a batch at a time. Entries of one batch share the steps that they have in common."""
    batches: list[list[tuple[int, str]]] = [[]]
    held = 0
    for entry in entries:
        size = steps.laid_out_bytes(*entry)
        if held + size > _BATCH_BYTES:
            batches.append([])
            held = 0
        batches[-1].append(entry)
        held += size
    for batch in batches:
        yield from steps.plan_of(batch).prepare(parameters)


def _padded(array: Array) -> tuple[memoryview, bytes]:
    return array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT)


def file_content(format_: Format, arrays: Callable[[], Iterable[Array]]) -> Pieces:
    """The header holds the checksum of what follows it, so `arrays` is called for that, and again for each reading."""

    def body() -> Iterator[bytes | memoryview]:
        return itertools.chain.from_iterable(map(_padded, arrays()))

    checksum = functools.reduce(lambda total, part: zlib.crc32(part, total), body(), 0)

    def pieces() -> Iterator[bytes | memoryview]:
        yield _HEADER.pack(b"PIRXLITE", format_.version, checksum, format_.size, format_.identity)
        written = count = 0
        for part in body():
            written, count = zlib.crc32(part, written), count + len(part)
            # Checked ahead of the last bytes, since a reader that knows the size asks for no more after them.
            if count == format_.size and written != checksum:
                raise ArgumentError("the weights changed while they were saved, so the old files were kept")
            yield part

    return Pieces(_HEADER.size + format_.size, pieces)


def store(translations: Sequence[Translation], program: Program) -> tuple[Pieces, list[Table]]:
    """One model.bin for the translations of a program to one or more targets, and the table of each."""
    outlines = [([step[:2] for step in each.weights.steps], each.weights.entries) for each in translations]
    if any(outline != outlines[0] for outline in outlines):
        raise UnsupportedError("the instruction sets of this package need different weights")
    parameters, state = dict(program.parameters), initial_state(program)
    all_steps = [Steps(_with_state(translation.weights, state)) for translation in translations]
    tables = [_table(translation, steps, state) for translation, steps in zip(translations, all_steps, strict=True)]
    plan = all_steps[0].plan
    derivation = all_steps[0].derivation(is_portable=len(translations) > 1)
    if not derivation.entries and len(translations) == 1:
        return file_content(tables[0].format, lambda: _packed(all_steps[0], plan.entries, parameters)), tables

    kept = sorted(set(range(len(plan.entries))).difference(derivation.entries))
    sources = [(step, "plain") for step in derivation.sources]
    stored = list(dict.fromkeys([*(plan.entries[entry] for entry in kept), *sources]))
    sizes = [all_steps[0].laid_out_bytes(*entry) for entry in stored]
    loaders = [translate(steps.loader(derivation), steps.plan.target) for steps in all_steps]
    constants = [loader.weights.prepare({}) for loader in loaders]
    offsets = _offsets([*sizes, *(array.nbytes for array in itertools.chain(*constants))])
    places = {entry: (offset, size) for entry, offset, size in zip(stored, offsets, sizes, strict=False)}
    copied = [(entry, *places[plan.entries[entry]]) for entry in kept]
    inputs = [(places[source][0], all_steps[0].element_count(source[0])) for source in sources]
    code = [*(table.format.identity for table in tables), *(loader.source for loader in loaders)]
    identity = _identity(*code, offsets, inputs, [place[:2] for place in copied], derivation.entries)
    format_, constant_offsets = Format(2, offsets[-1], identity), iter(offsets[len(stored) :])

    def with_loader(table: Table, steps: Steps, loader: Translation, own: Sequence[Array]) -> Table:
        copies = [(offset, table.offsets[entry], size) for entry, offset, size in copied]
        outputs = [(table.offsets[entry], steps.entry_bytes(entry)) for entry in derivation.entries]
        weights = list(itertools.islice(constant_offsets, len(own)))
        return replace(table, loader=Loader(format_, loader, copies, inputs, weights, outputs))

    content = file_content(format_, lambda: itertools.chain(_packed(all_steps[0], stored, parameters), *constants))
    return content, list(map(with_loader, tables, all_steps, loaders, constants))

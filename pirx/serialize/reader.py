"""JSON to a verified Program."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from pirx.errors import ArgumentError, FileFormatError, LimitError, PirxError, VerifyError
from pirx.ir import ABSENT, Block, Operation, Program, Region, Signature, Type, Value, parse_type, structure
from pirx.ir.limits import MAX_NESTING, MAX_TEXT_NESTING
from pirx.ir.location import UNKNOWN, parse_location
from pirx.ir.scanner import DOTTED, Scanner, quote
from pirx.ir.types import Array
from pirx.process_wide import gc_paused
from pirx.serialize import files, weights
from pirx.serialize.attributes import Decoder
from pirx.serialize.versions import MAGIC, check_op_count, version_complaint

_DEFINITION = re.compile(rf'(%(?:{DOTTED.pattern}|"(?:[^"\\\n]|\\.)*")) *:(.*)')
_PLAIN_REFERENCE = re.compile(f"%{DOTTED.pattern}").fullmatch

_OP_KEYS = {"op": str, "in": list, "out": list, "attrs": dict, "loc": str, "regions": list}
_REGION_KEYS = {"args": list, "ops": list}


def read_program(path: files.PathLike, pir_version: int | None = None) -> Program:
    """The program saved at `path`. If `pir_version` is given, the file must have it."""
    path = files.as_path(path)
    if pir_version is not None and (complaint := version_complaint(pir_version)):
        raise ArgumentError(complaint)
    return files.read_settled(path, lambda data: program_in(data, path, pir_version))


def program_in(data: bytes, path: Path, pir_version: int | None = None) -> Program:
    """The program in `data`, the content of `path`."""
    with gc_paused():
        document = _parse(data, path, pir_version)
        recorded = document.get("weights")
        tensors = weights.read(path, recorded["sha256"], recorded["bytes"]) if recorded else {}
        program = _build(document, Decoder(tensors), path)
        del document  # or the first collection would walk all of it
    return program


def decode_program(data: bytes, tensors: Mapping[str, Array], pay: Callable[[int], None] | None = None) -> Program:
    """The inverse of `encode_program`. `pay` is as in `Decoder`."""
    with gc_paused():
        return _build(_parse(data, "its program", None), Decoder(tensors, pay), "its program")


def _parse(data: bytes, source: object, pir_version: int | None) -> Any:
    with _naming(source):
        check_op_count(data)
    document = files.parse_json(data, source)
    with _naming(source):
        if isinstance(document, dict) and type(document.get("pir_version")) is float:
            files.restore_integers(document)
        _check_header(document, pir_version)
        _validate(document | {"ops": []} if type(document.get("ops")) is list else document)
    return document


def _build(document: Mapping[str, Any], decoder: Decoder, source: object) -> Program:
    with _naming(source):
        try:
            program = _Reader(decoder, document["trainable"]).program(document)
        except (TypeError, KeyError, AttributeError):
            _validate(document)  # it would add a fifth to every load, so it sees the ops only to say what is wrong
            raise
        program.verify()
    return program


def _validate(document: Mapping[str, Any]) -> None:
    from pirx.serialize.schema import validate  # pydantic is slow to import

    validate(document)


def _check_keys(data: Mapping[str, Any], types: Mapping[str, type]) -> None:
    for key, item in data.items():
        if type(item) is not types[key]:
            raise TypeError(key)


@contextmanager
def _naming(place: object) -> Iterator[None]:
    try:
        yield
    except PirxError as error:
        raise _located(error, place) from None


def _located(error: PirxError, place: object) -> PirxError:
    kind = type(error) if isinstance(error, LimitError | VerifyError) else FileFormatError
    return kind(f"{place}: {error}")


def _check_header(document: Any, wanted: int | None) -> None:
    if isinstance(document, dict) and "base_code" in document:
        raise FileFormatError("this is a Paddle program; open it with `pirx.load_program`")
    if not isinstance(document, dict) or document.get("magic") != MAGIC:
        raise FileFormatError(f'this is not a pirx program: it lacks "magic": "{MAGIC}"')
    version = document.get("pir_version")
    if complaint := version_complaint(version):
        raise FileFormatError(complaint)
    if wanted not in (None, version):
        raise FileFormatError(f"it has pir_version {version}, not the {wanted} that was asked for")


def _structure(data: Any) -> structure.Structure | None:
    level = [data]
    for _ in range(MAX_TEXT_NESTING):
        level = [item for node in level if isinstance(node, dict) for item in node.get("items", ())]
        if not level:
            return None if data is None else structure.from_data(data)
    raise LimitError(f"the inputs or outputs nest more than {MAX_TEXT_NESTING} deep")


class _Reader:
    def __init__(self, decoder: Decoder, trainable: bool) -> None:
        self.decoder, self.trainable = decoder, trainable
        self.values: dict[str | None, Value] = {None: ABSENT}
        self.types: dict[str, tuple[Type, bool]] = {}
        self.decoded: dict[bytes, dict[str, Any]] = {}

    def program(self, document: Mapping[str, Any]) -> Program:
        program = Program()
        program.trainable = self.trainable
        for name, tensor in sorted(document.get("parameters", {}).items()):
            with _naming(f"parameter {name!r}"):
                if not isinstance(tensor, dict) or "$tensor" not in tensor:
                    raise FileFormatError("it should be an object with `$tensor`")
                program.parameters[name] = self.decoder.tensor(tensor)
        with _naming("inputs"):
            self.arguments(program.global_block(), document["inputs"])
        self.fill(program.global_block(), document["ops"], 0, "ops")
        with _naming("outputs"):
            program.outputs = self.uses(document["outputs"])
        with _naming("metadata"):
            program.metadata = self.decoder.entries(document.get("metadata", {}))
        signature = document.get("signature", {})
        program.signature = Signature(
            _structure(signature.get("arguments")),
            _structure(signature.get("result")),
            tuple(signature.get("output_names", ())),
            tuple(signature.get("updates", ())),
            tuple(signature.get("state", ())),
        )
        return program

    def define(self, text: str, owner: Operation | Block, index: int) -> Value:
        reference, _, declared = text.partition(":")
        name, marked = reference[1:], self.types.get(declared)
        if not (marked and _PLAIN_REFERENCE(reference)):
            reference, name, marked = self.parse_definition(text)
        value = Value(marked[0], owner, index, name)
        if self.values.setdefault(reference, value) is not value:
            raise FileFormatError(f"{_shown(reference)} is defined twice")
        value.needs_gradient = marked[1]
        return value

    def parse_definition(self, text: str) -> tuple[str, str, tuple[Type, bool]]:
        """The reference, the name, and the type with its gradient mark."""
        found = _DEFINITION.fullmatch(text)
        if found is None:
            raise FileFormatError(f"expected a definition such as `%x: f32[n,3]`, not {quote(text):.100}")
        reference, declared = found.groups()
        if declared not in self.types:
            marked = declared.rstrip()
            self.types[declared] = parse_type(marked.removesuffix(" grad")), marked.endswith(" grad") and self.trainable
        return (
            reference,
            Scanner(reference[1:]).string() if reference[1] == '"' else reference[1:],
            self.types[declared],
        )

    def uses(self, references: Sequence[str | None]) -> tuple[Value, ...]:
        try:
            if len(references) == 2:  # the usual case, and three times as quick
                return self.values[references[0]], self.values[references[1]]
            return tuple(map(self.values.__getitem__, references))
        except KeyError as error:
            raise FileFormatError(f"it uses {_shown(error.args[0])}, which is not defined before it") from None

    def arguments(self, block: Block, definitions: Iterable[str]) -> None:
        block.args = [self.define(text, block, index) for index, text in enumerate(definitions)]

    def attributes(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Ops that spell the same attributes share the values, unless a foreign op's hold a dict, which can change."""
        try:
            text = msgspec.json.encode(data)
        except RecursionError:  # it nests too deeply, as the decoder will say
            return self.decoder.entries(data)
        attrs = self.decoded.get(text)
        if attrs is None:
            attrs = self.decoder.entries(data)
            if text.count(b"{") == 1 + text.count(b'{"$tensor"') + text.count(b'{"$float"'):
                self.decoded[text] = attrs
        return attrs

    def region(self, data: Mapping[str, Any], depth: int, place: str) -> Region:
        if depth > MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        _check_keys(data, _REGION_KEYS)
        block = Block()
        if "args" in data:
            try:
                self.arguments(block, data["args"])
            except PirxError as error:
                raise _located(error, place) from None
        self.fill(block, data["ops"], depth, place + ".ops")
        return Region(block)

    def fill(self, block: Block, ops: Iterable[Mapping[str, Any]], depth: int, place: str) -> None:
        define, insert = self.define, block.insert
        for position, data in enumerate(ops):
            name, uses, out, loc = data["op"], data.get("in", ()), data.get("out", ()), data.get("loc")
            regions: Sequence[Region] = ()
            if not (len(data) == 4 and type(name) is type(loc) is str and type(uses) is type(out) is list):
                _check_keys(data, _OP_KEYS)
                if "regions" in data:
                    inside = f"{place}[{position}].regions"
                    regions = [self.region(part, depth + 1, f"{inside}[{n}]") for n, part in enumerate(data["regions"])]
            try:
                attrs = self.attributes(data["attrs"]) if "attrs" in data else None
                op = Operation(name, self.uses(uses), (), attrs, regions, parse_location(loc) if loc else UNKNOWN)
                if len(out) == 1:
                    op.results = (define(out[0], op, 0),)
                elif out:
                    op.results = tuple([define(text, op, index) for index, text in enumerate(out)])
            except PirxError as error:
                source = f" from {_shown(loc)}" if loc else ""
                raise _located(error, f"{name!r} op at {place}[{position}]{source}") from None
            insert(op)


def _shown(text: str) -> str:
    return (text if text.isprintable() else quote(text))[:200]

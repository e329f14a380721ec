"""Program to JSON. The text is put together one op at a time: that gives a line to each, at any depth of nesting."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pirx.errors import ArgumentError, LimitError, VerifyError
from pirx.ir import ABSENT, Block, Operation, Program, Signature, TensorType, Type, Value, structure, unique_names
from pirx.ir.limits import MAX_NESTING
from pirx.ir.scanner import DOTTED, quote
from pirx.ir.types import Array
from pirx.process_wide import gc_paused
from pirx.serialize import drafts, weights
from pirx.serialize.attributes import INLINE_BYTES, Encoder
from pirx.serialize.versions import KNOWN_VERSIONS, MAGIC, check_op_count, version_complaint


def write_program(
    program: Program,
    path: Path,
    pir_version: int = 1,
    overwrite: bool = True,
    readable: bool = True,
    trainable: bool = True,
) -> None:
    """Save `program` and its weights, all or nothing."""
    if complaint := version_complaint(pir_version):
        raise ArgumentError(complaint)
    if path.suffix == weights.SUFFIX:
        raise ArgumentError(f"{path.name} is a name for weights; save the program as {path.stem}.json")
    if not overwrite:
        drafts.refuse_existing(path)
    writer = _Writer(program, readable, trainable and program.trainable)
    with gc_paused():
        fields = writer.fields()
    packed = None
    if writer.encoder.weights:
        sha256, size = weights.summary(writer.encoder.weights)
        packed, fields["weights"] = (writer.encoder.weights, sha256), writer.one_line({"sha256": sha256, "bytes": size})
    weights.commit(path, writer.document(pir_version, fields), packed, overwrite)


def encode_program(program: Program) -> tuple[bytes, dict[str, Array]]:
    """`program` as JSON, and the arrays that it refers to by key, for a container other than a pair of files."""
    writer = _Writer(program, readable=False, trainable=program.trainable)
    with gc_paused():
        fields = writer.fields(inline_parameters=False)
    return writer.document(max(KNOWN_VERSIONS), fields), writer.encoder.weights


def _string(text: str) -> str:
    try:
        return msgspec.json.encode(text).decode()
    except UnicodeEncodeError:
        raise ArgumentError(f"the name {text!r:.60} cannot be saved: it is not valid Unicode") from None


def _signature_data(signature: Signature) -> dict[str, Any]:
    data = {
        "arguments": signature.arguments and structure.to_data(signature.arguments),
        "result": signature.result and structure.to_data(signature.result),
        "output_names": list(signature.output_names),
        "updates": list(signature.updates),
        "state": list(signature.state),
    }
    return {key: value for key, value in data.items() if value}


class _Writer:
    def __init__(self, program: Program, readable: bool, trainable: bool) -> None:
        self.program, self.readable, self.trainable = program, readable, trainable
        self.comma, self.colon = (", ", ": ") if readable else (",", ":")
        self.encoder = Encoder()
        self.names: dict[Value, str] = {}
        # The JSON text of each value defined so far, and of what programs repeat most. An `id` is the quickest key.
        self.references: dict[Value, str] = {ABSENT: "null"}
        self.types: dict[Hashable, str] = {}
        self.attributes: dict[Hashable, str] = {}
        self.op_names: dict[str, str] = {}
        self.locations: dict[int, str] = {}

    def newline(self, depth: int) -> str:
        return "\n" + "  " * depth if self.readable else ""

    def one_line(self, data: Any) -> str:
        if type(data) is dict:
            entries = [_string(key) + self.colon + self.one_line(item) for key, item in data.items()]
            return "{" + self.comma.join(entries) + "}"
        if type(data) is list:
            if _NUMBERS.issuperset(map(type, data)):
                return msgspec.json.encode(data).decode().replace(",", self.comma)
            return "[" + self.comma.join(map(self.one_line, data)) + "]"
        return _string(data) if type(data) is str else msgspec.json.encode(data).decode()

    def lines(self, brackets: str, items: Sequence[str], depth: int) -> str:
        """An array or object with a line to each item."""
        start = self.newline(depth + 1)
        return brackets[0] + (start + f",{start}".join(items) + self.newline(depth) if items else "") + brackets[1]

    def type_text(self, type_: Type) -> str:
        key = (type_.dtype, type_.shape) if type(type_) is TensorType else type_
        text = self.types[id(type_)] = self.types[key] = self.types.get(key) or _string(str(type_))[1:-1]
        return text

    def define(self, value: Value) -> str:
        name, type_ = self.names[value], value.type
        reference = '"%' + name if DOTTED.fullmatch(name) else _string("%" + quote(name))[:-1]
        self.references[value] = reference + '"'
        text = self.types.get(id(type_)) or self.type_text(type_)
        return f'{reference}: {text} grad"' if value.needs_gradient and self.trainable else f'{reference}: {text}"'

    def attrs(self, attrs: dict[str, Any]) -> str:
        value = attrs.get("value")
        if isinstance(value, np.ndarray) and len(attrs) == 1 and value.nbytes <= INLINE_BYTES:
            key: Hashable = (value.dtype, value.shape, value.tobytes())
        else:
            key = repr(attrs) if all(map(_has_exact_repr, attrs.values())) else None
        text = self.attributes.get(key)
        if text is None or key is None:
            text = self.attributes[key] = self.one_line(self.encoder.entries(attrs))
        return text

    def ops(self, block: Block, depth: int) -> str:
        if depth > MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        comma, colon, join = self.comma, self.colon, self.comma.join
        op_names, locations, define, reference = self.op_names, self.locations, self.define, self.references.__getitem__
        in_key, out_key, lines = f'{comma}"in"{colon}[', f'{comma}"out"{colon}[', []
        for op in block.ops:
            head = op_names.get(op.name) or op_names.setdefault(op.name, f'{{"op"{colon}{_string(op.name)}')
            uses = f"{in_key}{join(map(reference, op.operands))}]" if op.operands else ""
            regions = self.regions(op, depth) if op.regions else ""
            results = op.results
            out = (
                f"{out_key}{define(results[0]) if len(results) == 1 else join(map(define, results))}]"
                if results
                else ""
            )
            attrs = f'{comma}"attrs"{colon}{self.attrs(op.attrs)}' if op.attrs else ""
            loc = locations.get(id(op.location))
            if loc is None:
                loc = locations[id(op.location)] = (
                    f'{comma}"loc"{colon}{_string(str(op.location))}' if op.location else ""
                )
            lines.append(f"{head}{uses}{out}{attrs}{loc}{regions}}}")
        return self.lines("[]", lines, 2 * depth + 1)

    def regions(self, op: Operation, depth: int) -> str:
        regions = [self.region(region.block, depth + 1) for region in op.regions]
        return f'{self.comma}"regions"{self.colon}{self.lines("[]", regions, 2 * depth + 2)}'

    def region(self, block: Block, depth: int) -> str:
        args = self.comma.join(map(self.define, block.args))
        head = f'"args"{self.colon}[{args}]{self.comma}' if args else ""
        return f'{{{head}"ops"{self.colon}{self.ops(block, depth)}}}'

    def fields(self, inline_parameters: bool = True) -> dict[str, str]:
        """The text of each top-level key that the program itself decides; empty for one to leave out."""
        program, encoder = self.program, self.encoder
        self.names = unique_names(program)
        parameters = [
            _string(name)
            + self.colon
            + self.one_line(encoder.tensor(program.parameters[name], name, inline_parameters))
            for name in sorted(program.parameters)
        ]
        inputs = self.comma.join(map(self.define, program.inputs))
        try:
            ops = self.ops(program.global_block(), 0)
            outputs = self.comma.join([self.references[value] for value in program.outputs])
        except KeyError as error:
            raise VerifyError(f"the program uses {error}, which is not defined before that use") from None
        signature = _signature_data(program.signature)
        return {
            "inputs": f"[{inputs}]",
            "outputs": f"[{outputs}]",
            "signature": self.one_line(signature) if signature else "",
            "ops": ops,
            "parameters": self.lines("{}", parameters, 1) if parameters else "",
            "metadata": self.one_line(encoder.entries(program.metadata)) if program.metadata else "",
        }

    def document(self, version: int, fields: dict[str, str]) -> bytes:
        head = self.one_line({"magic": MAGIC, "pir_version": version, "trainable": bool(self.trainable)})[1:-1]
        text = self.lines("{}", [head, *(f'"{key}"{self.colon}{value}' for key, value in fields.items() if value)], 0)
        document = (text + self.newline(0)).encode()
        check_op_count(document)
        return document


_NUMBERS = frozenset({int, bool, float})
_SCALARS = _NUMBERS | {str}


def _has_exact_repr(value: Any) -> bool:
    return type(value) in _SCALARS or (type(value) is tuple and _SCALARS.issuperset(map(type, value)))

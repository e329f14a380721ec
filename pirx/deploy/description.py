"""What a package knows of its model besides the code: names, types, fault messages, and where its weights lie."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pirx.deploy.model_bin import Format, Loader, Table
from pirx.errors import ArgumentError
from pirx.ir import Dim, ListType, Program, TensorType, Value, dims
from pirx.ir.inference import fill_message
from pirx.ir.naming import output_names
from pirx.ir.program import initial_state
from pirx.ir.scanner import printable
from pirx.ir.types import I64
from pirx.native.codegen.translation import Translation
from pirx.native.codegen.writer import Site

_VALUE_MARKS = {"b": "\1", "i": "\1", "u": "\2", "f": "\3"}


class Port(NamedTuple):
    """An input, an output or a part of the state."""

    name: str
    type: TensorType
    place: int
    """Its position among the compiled program's inputs or outputs."""

    def __str__(self) -> str:
        return f"{printable(self.name)}: {self.type}"

    @property
    def dtype(self) -> str:
        return f"PIRX_{self.type.dtype.name.upper()}"


def c_string(text: str) -> str:
    """Octal escapes for all but plain characters, so that no text can end the literal or form a trigraph."""
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?`' else f"\\{b:03o}" for b in encoded) + '"'


class Interface(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    state: list[Port]
    next_state: list[int]
    """For each of `state`, the place of the output that replaces it."""

    def listing(self) -> list[str]:
        roles = {"input": self.inputs, "output": self.outputs, "state": self.state}
        return [f"{role:8}{port}" for role, ports in roles.items() for port in ports]


def _ports(names: Iterable[str], values: Iterable[Value]) -> list[list[Port]]:
    """The ports of each value. A list has two: all its elements in a row, and its items' shapes."""
    ports, places = [], itertools.count()
    for name, value in zip(names, values, strict=True):
        if isinstance(value.type, ListType):
            elements = TensorType(value.type.dtype, (dims.symbol("elements"),))
            shapes = TensorType(I64, (dims.symbol("items"), value.type.rank))
            ports.append([Port(name, elements, next(places)), Port(f"{name}.shapes", shapes, next(places))])
        else:
            ports.append([Port(name, value.tensor_type, next(places))])
    spelt = [port.name for port in itertools.chain(*ports)]
    if len(set(spelt)) < len(spelt) or any("\0" in name for name in spelt):
        raise ArgumentError(f"a device package needs distinct names with no NUL, not {spelt}; rename them")
    return ports


def interface_of(program: Program) -> Interface:
    inputs = _ports((value.name for value in program.inputs), program.inputs)
    outputs = _ports(output_names(program), program.outputs)
    state, updates = program.signature.state, program.signature.updates
    nexts = [len(outputs) - len(updates) + updates.index(position) for position in state]
    return Interface(
        [port for position, ports in enumerate(inputs) if position not in state for port in ports],
        [port for position, ports in enumerate(outputs) if position not in nexts for port in ports],
        [inputs[position][0] for position in state],
        [outputs[position][0].place for position in nexts],
    )


def _array(type_name: str, items: Iterable[object]) -> str:
    """A C array is never empty, so each has a last item that nothing reads."""
    last = "{0}" if type_name[0] in "Pp" else "0"
    return f"(const {type_name}[]){{{', '.join([*map(str, items), last])}}}"


def _size(dim: Dim) -> int:
    return dim if isinstance(dim, int) else -1


def _tensor(port: Port) -> str:
    shape = _array("int64_t", map(_size, port.type.shape))
    return f"\n        {{{c_string(port.name)}, {port.dtype}, {port.type.rank}, {shape}, 0, 0}}"


def _site(site: Site) -> str:
    marks = (_VALUE_MARKS[np.dtype(dtype).kind] for dtype in site.dtypes)
    where = f"{printable(str(site.location))}: " if site.location else ""
    status = "PIRX_OUT_OF_MEMORY" if site.kind == "MemoryError" else "PIRX_RUN_FAULT"
    message = where + fill_message(printable(site.message), marks)
    return f"\n        {{{status}, {c_string(site.kind)}, {c_string(message)}}}"


def _braces(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _structure(fields: Mapping[str, object]) -> str:
    return "{\n" + "".join(f"    .{name} = {value},\n" for name, value in fields.items()) + "}"


def _port_table(ports: Sequence[Port]) -> str:
    return _braces(
        [len(ports), _array("PirxTensor", map(_tensor, ports)), _array("int", (port.place for port in ports))]
    )


def _format(format_: Format) -> str:
    return _braces([format_.version, format_.size, _braces(format_.identity)])


def _loader(loader: Loader) -> str:
    fields = {
        "format": _format(loader.format),
        "program": "&px_loading",
        "copy_count": len(loader.copies),
        "copies": _array("px_copy", map(_braces, loader.copies)),
        "weights": _array("uint64_t", loader.weights),
        "inputs": _array("px_span", map(_braces, loader.inputs)),
        "outputs": _array("px_span", map(_braces, loader.outputs)),
    }
    return f"&(const px_loader){_structure(fields)}"


def description_source(program: Program, translation: Translation, table: Table) -> str:
    interface = interface_of(program)
    first_shapes = (_array("int64_t", array.shape) for array in initial_state(program).values())
    fields = {
        "inputs": _port_table(interface.inputs),
        "outputs": _port_table(interface.outputs),
        "state": _port_table(interface.state),
        "next_state": _array("int", interface.next_state),
        "first_shapes": _array("int64_t *const", first_shapes),
        "input_types": c_string(", ".join(map(str, (*interface.inputs, *interface.state)))),
        "sites": _array("px_site", map(_site, translation.sites)),
        "weight_offsets": _array("uint64_t", table.offsets),
        "table": _format(table.format),
        "loader": _loader(table.loader) if table.loader else "NULL",
    }
    return (
        f'/* Generated by pirx. */\n#include "description.h"\n\nconst px_description px_model = {_structure(fields)};\n'
    )

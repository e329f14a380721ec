"""Ops that the host runs."""

from __future__ import annotations

from pirx.ir import Operation
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.memory import slot_code
from pirx.native.codegen.nodes import Buffer, View
from pirx.native.codegen.scalars import stored_type
from pirx.native.codegen.writer import HostCall
from pirx.native.optimize.estimates import estimate


@lowers("call", "callback")
def call(g: Generator, op: Operation) -> None:
    writer, types = g.writer, [result.tensor_type for result in op.results]
    operands = []
    for value in op.operands:
        view = g.in_memory(value)
        steps = [stride * view.dtype.itemsize for stride in view.strides[: len(g.shape(value))]]
        operands.append(f"{{{nests.address(writer, view)}, (i64[]){{{writer.sizes([*g.shape(value), *steps])}}}}}")
    slots = [g.memory.take_slot(estimate(type_.size) * type_.dtype.itemsize) for type_ in types]
    results, site = writer.name("r"), len(writer.host_calls)
    kinds = [(value.tensor_type.dtype.name, value.tensor_type.rank) for value in op.operands]
    writer.host_calls.append(HostCall(op.name, op.attrs, kinds, writer.location))
    writer.line(f"px_output {results}[{len(types) or 1}];")
    for at, slot in enumerate(slots):
        writer.line(f"{results}[{at}].slot = {slot_code(slot)};")
    given = f"(px_input[]){{{', '.join(operands)}}}" if operands else "NULL"
    writer.line(f"if (context->call(context, {site}, {given}, {results})) return PX_INTERRUPTED;")
    for at, (result, type_, slot) in enumerate(zip(op.results, types, slots, strict=True)):
        for axis, dim in enumerate(type_.shape):
            g.bind_size(dim, f"{results}[{at}].shape[{axis}]")
        pointer, element = writer.name("p"), stored_type(type_.dtype)
        writer.line(f"{element} *const {pointer} = ({element} *){slot_code(slot)}->data;")
        g.define(result, View(Buffer(pointer, type_.dtype, slot), nodes.dense_strides(type_.shape)))

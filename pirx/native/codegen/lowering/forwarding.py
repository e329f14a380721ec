"""Keeps in a variable the element that one turn of a loop writes and the next reads, as in `x[i] += x[i - 1]`.

The store still happens, but the next turn does not wait for it. Each version of the array has a variable of its own,
since a turn may write several and keep only one.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from pirx.ir import Block, Operation, Value
from pirx.ir.types import I64
from pirx.native.codegen import nodes, scalars
from pirx.native.codegen.generator import Generator
from pirx.native.codegen.nodes import Scalar
from pirx.native.optimize.index_forms import IndexForms, is_one_element


def _last_versions(content: Value, inner: Container[Value]) -> list[Value] | None:
    """`content`, and the versions of the array that it chooses among, if every path ends in a write of one element."""
    op = content.op
    if op is None or content not in inner:
        return None
    if op.name == "scatter" and is_one_element(op):
        return [content]
    if op.name != "if":
        return None
    first, second = (_last_versions(side.yielded[content.index], inner) for side in op.blocks())
    return [content, *first, *second] if first and second else None


def forward_stores(
    g: Generator, body: Block, needless: Container[tuple[Operation, int]], carried: Mapping[Value, str]
) -> dict[Value, Scalar]:
    """Declare the variables for `Generator.forwarded`, ahead of the loop.

    `carried` has each argument's variable, or its row-major pointer.
    """
    forms, found = IndexForms(body), dict[Value, Scalar]()
    following = dict(zip(body.args, body.yielded[1:], strict=True))
    for array in carried:
        versions = _last_versions(following[array], forms.inner) if array.tensor_type.size != 1 else None
        written = {forms.position(write) for version in versions or () if (write := version.produced_by("scatter"))}
        if not versions or len(written) > 1:
            continue
        reads = [
            op
            for op in array.users
            if op.name == "gather"
            and is_one_element(op)
            and all((op, axis) in needless for axis in range(array.tensor_type.rank))
            and all(value in carried or value not in forms.inner for value in forms.values_in(*forms.position(op)))
            and tuple(forms.replaced(form, following) for form in forms.position(op)) in written
        ]
        if reads:
            element = _first_read(g, forms, reads[0], carried)
            found |= dict.fromkeys([array, *(read.result() for read in reads)], element)
            for version in versions:
                found[version] = found.get(version) or g.writer.variable(element.dtype, "0", is_constant=False)
    return found


def forward_yields(g: Generator, yielded: Sequence[Value], receivers: Sequence[Value]) -> None:
    """An array that is yielded takes its element along, to an `if`'s result or to the next turn."""
    for value, receiver in zip(yielded, receivers, strict=True):
        if receiver in g.forwarded:
            g.writer.line(f"{g.forwarded[receiver].code} = {g.forwarded[value].code};")


def _first_read(g: Generator, forms: IndexForms, read: Operation, carried: Mapping[Value, str]) -> Scalar:
    """The first turn reads memory. Under an `if`, its position may be one that is never used, and out of range."""
    writer, array = g.writer, read.operands[0]
    dtype, shape = array.tensor_type.dtype, g.shape(array)
    position = [
        writer.variable(
            I64, forms.code(form, scalars.integer_literal, lambda v: carried.get(v) or g.scalar(v).code)
        ).code
        for form in forms.position(read)
    ]
    is_inside = " && ".join(f"(u64){at} < (u64){writer.size(size)}" for at, size in zip(position, shape, strict=True))
    steps = zip(position, nodes.dense_strides(shape), strict=True)
    place = f"{carried[array]}[{' + '.join(f'{at} * {writer.size(stride)}' for at, stride in steps)}]"
    return writer.variable(dtype, f"{is_inside} ? {scalars.loaded(dtype, place)} : 0", is_constant=False)

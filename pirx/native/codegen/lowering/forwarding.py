"""Keeps in a variable the element that one turn of a loop writes and the next reads, as in `x[i] += x[i - 1]`.

The store still happens, but the next turn does not wait for it.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from pirx.ir import Block, Operation, Value
from pirx.ir.types import I64
from pirx.native.codegen import nodes, scalars
from pirx.native.codegen.generator import Forwarded, Generator
from pirx.native.optimize.index_forms import IndexForms, is_one_element


def _last_writes(content: Value, inner: Container[Value]) -> list[Operation] | None:
    """The write of one element that ends each path to `content`, if every path ends in one."""
    op = content.op
    if op is None or content not in inner:
        return None
    if op.name == "scatter" and is_one_element(op):
        return [op]
    sides = [_last_writes(side.yielded[content.index], inner) for side in op.blocks()] if op.name == "if" else [None]
    return [write for side in sides for write in side or ()] if all(sides) else None


def forward_stores(
    g: Generator, body: Block, needless: Container[tuple[Operation, int]], carried: Mapping[Value, str]
) -> dict[Operation, Forwarded]:
    """Declare the variables ahead of the loop. `carried` has each argument's variable, or its row-major pointer."""
    forms, found = IndexForms(body), dict[Operation, Forwarded]()
    following = dict(zip(body.args, body.yielded[1:], strict=True))
    for array in carried:
        writes = _last_writes(following[array], forms.inner) if array.tensor_type.size != 1 else None
        if not writes or len({forms.position(write) for write in writes}) > 1:
            continue
        reads = [
            op
            for op in array.users
            if op.name == "gather"
            and is_one_element(op)
            and all((op, axis) in needless for axis in range(array.tensor_type.rank))
            and all(value in carried or value not in forms.inner for value in forms.values_in(*forms.position(op)))
            and tuple(forms.replaced(form, following) for form in forms.position(op)) == forms.position(writes[0])
        ]
        if reads:
            found |= dict.fromkeys([*reads, *writes], _declare(g, forms, reads[0], carried))
    return found


def _declare(g: Generator, forms: IndexForms, read: Operation, carried: Mapping[Value, str]) -> Forwarded:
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
    earlier = writer.variable(dtype, f"{is_inside} ? {scalars.loaded(dtype, place)} : 0", is_constant=False)
    return Forwarded(earlier, writer.variable(dtype, earlier.code, is_constant=False))

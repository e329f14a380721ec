"""Moves out of a loop what does not change in it."""

from __future__ import annotations

from pirx.ir import Block, Effect, Operation, Program, TensorType, effect_of
from pirx.ir.sweep import keep_results
from pirx.ir.types import shape_of
from pirx.passes.rebuild import rebuild


def hoist_loop_invariants(program: Program) -> Program:
    """A new program whose loops hold no pure op with only outer operands, and carry no value that never changes."""
    result = rebuild(program)
    hoist(result.global_block())
    return result


def hoist(block: Block) -> None:
    """`hoist_loop_invariants` in place, inner loops first, for a block whose types are inferred."""
    for op in block.ops:
        for inner in op.blocks():
            hoist(inner)
        if op.name != "while":
            continue
        body = op.regions[0].block
        _drop_unchanged(op, body)
        _hoist_from(body, op, {body})


def _hoist_from(block: Block, loop: Operation, inside: set[Block]) -> None:
    """From a branch, which might not run, only scalars are taken. `inside` are the blocks from the loop's to this."""
    assert loop.parent is not None
    for op in block.ops:
        for branch in op.blocks() if op.name == "if" else ():
            _hoist_from(branch, loop, inside | {branch})
        if op.regions or len(op.results) != 1 or any(value.block in inside for value in op.operands):
            continue
        result = op.result().type
        if not isinstance(result, TensorType):
            continue
        is_cheap = not any(shape_of(value.type) for value in (*op.operands, op.result()))
        if (is_cheap or len(inside) == 1) and effect_of(op) is Effect.PURE:
            loop.parent.insert(op, before=loop)


def _drop_unchanged(loop: Operation, body: Block) -> None:
    kept = []
    for arg, init, following, result in zip(body.args, loop.operands[1:], body.yielded[1:], loop.results, strict=True):
        if following in (arg, init) and arg.type == init.type == result.type:
            arg.replace_uses(init)
            result.replace_uses(init)
        else:
            kept.append(arg.index)
    keep_results(loop, kept)

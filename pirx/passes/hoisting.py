"""Moves out of a loop what does not change in it."""

from __future__ import annotations

from pirx.ir import Block, Effect, Operation, Program, TensorType, effect_of
from pirx.passes.dead_code import keep_results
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
        for candidate in body.ops:
            is_invariant = all(value.block is not body for value in candidate.operands)
            makes_tensor = len(candidate.results) == 1 and isinstance(candidate.result().type, TensorType)
            if is_invariant and makes_tensor and not candidate.regions and effect_of(candidate) is Effect.PURE:
                block.insert(candidate, before=op)


def _drop_unchanged(loop: Operation, body: Block) -> None:
    kept = []
    for arg, init, following, result in zip(body.args, loop.operands[1:], body.yielded[1:], loop.results, strict=True):
        if following in (arg, init) and arg.type == init.type == result.type:
            arg.replace_uses(init)
            result.replace_uses(init)
        else:
            kept.append(arg.index)
    keep_results(loop, kept)

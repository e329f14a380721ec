"""Constant folding, and algebra that keeps every result bit for bit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pirx.errors import RunError, VerifyError
from pirx.ir import Builder, Operation, Program, TensorType, Value, rule_of
from pirx.ir.inference import DATA_DEPENDENT
from pirx.ir.types import Array
from pirx.ops.interpreter import run_primitive
from pirx.ops.primitive import definition_of
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.rewriting import Rewrite, Rewriter, apply_rewrites, rewrite

MAX_FOLDED_ELEMENTS = 1024
"""Of each operand and of the result, so that a small program never folds into a large one."""


def constant_of(value: Value) -> Array | None:
    op = value.produced_by("constant")
    return None if op is None else op.attrs["value"]


@rewrite()
def fold(op: Operation, b: Builder) -> Value | None:
    """An op on constants is a constant, and so is a size or a comparison of sizes that the types decide."""
    result = op.result()
    if not op.operands or not isinstance(result.type, TensorType):
        return None
    if isinstance(result.known, int):
        return b.constant(np.array(result.known, result.type.dtype))
    arrays = [constant_of(value) for value in op.operands]
    if any(array is None or array.size > MAX_FOLDED_ELEMENTS for array in arrays) or not definition_of(op.name).folds:
        return None
    if any(value.needs_gradient for value in op.operands) or (op.name == "broadcast_to" and result.type.size != 1):
        return None
    size = result.type.size
    if not (size <= MAX_FOLDED_ELEMENTS if isinstance(size, int) else DATA_DEPENDENT in rule_of(op).types[0].shape):  # type: ignore[union-attr]
        return None
    try:
        return b.constant(np.asarray(run_primitive(op.name, arrays, op.attrs)))
    except RunError:
        return None  # it faults if it runs


@rewrite("dim")
def measure_at_source(op: Operation, b: Builder) -> Value | None:
    """A size that the types spell out does not need the tensor, which may then die sooner."""
    known = op.result().known
    size = b.size(known) if known is not None and b.sees_dim(known) else None
    is_same = size is not None and size.op is not None and (size.op.name, size.op.operands) == ("dim", op.operands)
    return None if is_same else size


@rewrite("reshape", "broadcast_to", "ensure_shape", "cast", "pad")
def drop_identity(op: Operation, b: Builder) -> Value | None:
    is_same = op.operands[0].type == op.result().type
    has_check = is_same and op.name in ("ensure_shape", "pad") and rule_of(op).guards
    return op.operands[0] if is_same and not has_check else None


@rewrite("slice")
def drop_whole_slice(op: Operation, b: Builder) -> Value | None:
    is_whole = all(start.known == 0 for start in op.operands[1::3]) and all(s.known == 1 for s in op.operands[3::3])
    return op.operands[0] if is_whole and op.operands[0].type == op.result().type else None


@rewrite("concatenate")
def drop_lone_part(op: Operation, b: Builder) -> Value | None:
    return op.operands[0] if len(op.operands) == 1 else None


@rewrite("reshape", "broadcast_to")
def merge_shapings(op: Operation, b: Builder) -> Value | None:
    inner = op.operands[0].produced_by(op.name)
    if inner is None or rule_of(inner).guards or rule_of(op).guards:
        return None
    return b.emit(op.name, inner.operands[0], *op.operands[1:])


@rewrite("transpose")
def merge_transposes(op: Operation, b: Builder) -> Value | None:
    perm = op.attrs["perm"]
    if list(perm) == sorted(perm):
        return op.operands[0]
    inner = op.operands[0].produced_by("transpose")
    if inner is None:
        return None
    return b.emit("transpose", inner.operands[0], perm=[inner.attrs["perm"][axis] for axis in perm])


@rewrite("where")
def choose_known_side(op: Operation, b: Builder) -> Value | None:
    condition, x, y = op.operands
    chosen = x if x is y or condition.known == 1 else y if condition.known == 0 else None
    return chosen if chosen is not None and chosen.type == op.result().type and not rule_of(op).guards else None


@rewrite("logical_and", "logical_or")
def drop_neutral_condition(op: Operation, b: Builder) -> Value | None:
    neutral = int(op.name == "logical_and")
    return next((x for x, other in (op.operands, op.operands[::-1]) if other.known == neutral), None)


@rewrite("gather")
def pick_from_parts(op: Operation, b: Builder) -> Value | None:
    """One entry of a vector that was put together from scalars, as a shape is, is that scalar."""
    joined, position = op.operands[0].produced_by("concatenate"), op.operands[1].known
    if joined is None or op.operands[0].tensor_type.rank != 1 or not isinstance(position, int):
        return None
    if any(part.tensor_type.shape != (1,) for part in joined.operands):
        return None
    count = len(joined.operands)
    return b.emit("reshape", joined.operands[position]) if -count <= position < count else None


@rewrite("real", "imag")
def take_given_part(op: Operation, b: Builder) -> Value | None:
    whole = op.operands[0].produced_by("complex")
    return None if whole is None or rule_of(whole).guards else whole.operands[op.name == "imag"]


ALGEBRA = (
    take_given_part,
    measure_at_source,
    drop_identity,
    drop_whole_slice,
    drop_lone_part,
    merge_shapings,
    merge_transposes,
    choose_known_side,
    drop_neutral_condition,
    pick_from_parts,
)


class _Folder(Rewriter):
    """Also resolves the control flow and the checks whose condition is known."""

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        condition = operands[0].known if op.name in ("if", "while", "check") else None
        if op.name == "if" and isinstance(condition, int):
            return self.copy_block(op.regions[0 if condition else 1].block)
        if op.name == "while" and condition == 0:
            return operands[1:]
        if op.name == "check" and condition == 1:
            return ()
        return super().rewrite(op, operands)


def fold_with(program: Program, rules: Sequence[Rewrite], shares: bool) -> Program:
    try:
        result = _Folder(program, (fold, *rules), shares).run()
    except VerifyError:  # folding has proved that some op faults: it must still do so only if it runs
        return apply_rewrites(program, (rule for rule in rules if rule not in ALGEBRA))
    remove_dead_code(result)
    return result


def fold_constants(program: Program) -> Program:
    """A new program in which small ops on constants, and conditions that are known, are worked out."""
    return fold_with(program, (), shares=False)


def simplify(program: Program) -> Program:
    """A new program with constants folded, needless ops and dead code removed, and repeated ops shared."""
    return fold_with(program, ALGEBRA, shares=True)

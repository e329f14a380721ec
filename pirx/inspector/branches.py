"""Tells the branches that a user wrote from those that tracing added.

Tracing makes an `if` op for each `and` and `or`, for the flags that stand for `break`, `continue` and `return`, and
inside some of NumPy's functions. A report that showed these as the user's would name an `else` that is nowhere.
"""

from __future__ import annotations

import ast

from pirx.inspector.sources import Sources
from pirx.ir import Block, Operation, Value
from pirx.ir.core import sources as data_sources

_LOGIC = ("logical_not", "logical_and", "logical_or")
_FILLERS = ("dim", "broadcast_to", "cast", "ensure_shape", "list_new")


def first_work(block: Block) -> Operation | None:
    """The first op that does more than hand values on, or stand in for ones that only the other region has."""
    home = block.parent_op.location if block.parent_op else None
    for op in block.ops:
        is_filler = op.name in _FILLERS and op.location == home and not any(map(_is_named, op.results))
        if op.name not in ("constant", "yield") and not is_filler:
            return op
    return None


def is_written(branch: Operation, sources: Sources) -> bool:
    """Whether the `if` op `branch` is a decision of the source, and no part of one."""
    if not branch.location.line:
        return True
    statements = sources.statements(branch.location)
    tests = [test for statement in statements for test in statement.tests]
    if (statements and not tests) or _is_part_of_a_test(branch) or _decides_nothing(branch):
        return False
    # What follows an early exit lies in the `else` of a flag, at the line of its first statement.
    if first_work(branch.regions[0].block) or not _is_flag(branch.operands[0]):
        return True
    rivals = (op for op in branch.walk() if op is not branch and op.name == "if" and op.location == branch.location)
    return any(map(_may_give_a_flag, tests)) and all(map(_is_part_of_a_test, rivals))


def _is_part_of_a_test(branch: Operation) -> bool:
    """Whether all that `branch` gives goes into the condition of a branch or a loop on its own line."""
    pending, seen, is_tested = [branch], {branch}, False
    while pending:
        for user, position in (use for result in pending.pop().results for use in result.uses):
            holder = user.parent.parent_op if user.name == "yield" and user.parent else user
            if holder is None or holder.location != branch.location:
                return False
            if position == 0 and (user.name == "if" or holder.name == "while"):
                is_tested = True
            elif holder not in seen:
                seen.add(holder)
                pending.append(holder)
    return is_tested and not any(map(_is_named, branch.results))


def _decides_nothing(branch: Operation) -> bool:
    """It is what remains of a test whose outcome tracing came to know."""
    inner = (op for block in branch.blocks() for op in block.walk() if op.name != "yield")
    return not branch.results and all(op.results and op.location == branch.location for op in inner)


def _is_flag(value: Value) -> bool:
    """Whether `value` has no name, and only ever holds one constant or another, as control flow decides."""
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        op = current.op or (current.block.parent_op if current.block else None)
        if op is None or (op.name != "constant" and (_is_named(current) or op.name not in ("if", "while", *_LOGIC))):
            return False
        pending += [source for source in data_sources(current) if source not in seen]
        seen.update(pending)
    return True


def _is_named(value: Value) -> bool:
    return bool(value.name) and not value.name.isdigit()


def _may_give_a_flag(test: ast.AST) -> bool:
    """A call may return True or False, and `x is None` is a flag too."""
    return any(isinstance(part, ast.Call | ast.Is | ast.IsNot | ast.In | ast.NotIn) for part in ast.walk(test))

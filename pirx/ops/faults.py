"""The faults of an op as `check` ops, for when the op itself does not run."""

from __future__ import annotations

import functools

from pirx.ir import Builder, Dim, Effect, Operation, Value, dims, rule_of
from pirx.ir.inference import Comparison, Guard
from pirx.ir.registry import REGISTRY
from pirx.ops.control import wrap
from pirx.ops.interpreter import AMBIGUOUS_CONDITION
from pirx.ops.primitive import definition_of


def may_fault(op: Operation) -> bool:
    """Whether `emit_checks` may have anything to emit. The ops inside `op` do not count."""
    if op.name == "yield" or not op.operands:
        return False
    return bool(_guards(op)) or (not op.regions and definition_of(op.name).check_data is not None)


def must_run_to_fault(op: Operation) -> bool:
    """Whether `op` may fault in a way that no check can stand for."""
    return (
        op.name in REGISTRY and REGISTRY[op.name].effect is Effect.MAY_FAULT and not definition_of(op.name).check_data
    )


def _guards(op: Operation) -> list[Guard]:
    if not op.regions:
        return rule_of(op).guards
    size = op.operands[0].tensor_type.size
    return [] if size == 1 else [Guard((Comparison(size, "==", 1),), "ValueError", AMBIGUOUS_CONDITION, (size,))]


def emit_checks(builder: Builder, op: Operation) -> None:
    """Emit the checks of `op`, with its messages. Tensors must be emitting to `builder`."""
    emit_guards(builder, op, _guards(op))
    if not op.regions and (check_data := definition_of(op.name).check_data):
        check_data(*map(wrap, op.operands), **op.attrs)


def emit_guards(builder: Builder, op: Operation, guards: list[Guard]) -> None:
    """Emit a check for each of `guards`, which are from the rule of `op`."""
    size = functools.partial(emit_size, builder, op)
    for guard in guards:
        options = [
            builder.emit("equal" if relation == "==" else "less_equal", size(left), size(right))
            for left, relation, right in guard.options or [Comparison(0, "==", 1)]
        ]
        holds = functools.reduce(functools.partial(builder.emit, "logical_or"), options)
        builder.create("check", [holds, *map(size, guard.values)], {"message": guard.message, "error": guard.error})


def emit_size(builder: Builder, op: Operation, dim: Dim) -> Value:
    """A size from the rule of `op`. It may name an operand, which can be any integer, so it must not wrap around."""
    if all(dims.operand_index(name) is None for name in dims.symbols(dim)):
        return builder.size(dim)

    def lookup(name: str) -> Value:
        index = dims.operand_index(name)
        return builder.size(dims.symbol(name)) if index is None else op.operands[index]

    def apply(kind: str, a: Value, b: Value) -> Value:
        return builder.emit(f"checked_{kind}" if f"checked_{kind}" in REGISTRY else kind, a, b)

    return dims.fold(dim, builder.size, lookup, apply)

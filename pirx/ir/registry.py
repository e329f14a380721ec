"""What an op's name means. `pirx.ops` fills the registry."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pirx.errors import OperandError
from pirx.ir.attributes import coerce
from pirx.ir.core import Operation
from pirx.ir.inference import Operand, Rule
from pirx.ir.limits import MAX_RANK
from pirx.ir.types import TensorType

CONTROL_OPS = ("if", "while", "yield")
"""The ops that give a program its structure. The builder and the verifier know them; they have no `OpDef`."""


class Effect(enum.IntEnum):
    PURE = 0
    MAY_FAULT = 1
    """If it is unused, its checks can stand for it. It is not moved to where it might not have run."""
    EFFECTFUL = 2
    """It is always kept."""


class OpDef:
    """One primitive. The signature of `infer(rule, *operands, **attrs)` declares its operands and attributes."""

    name: str
    effect = Effect.PURE
    """The effect apart from guards, which make any op one that may fault."""
    infer: Callable[..., Any]

    def __init__(self) -> None:
        parameters = list(inspect.signature(self.infer).parameters.values())[1:]
        self.min_operands = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self.is_variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self.attributes: dict[str, str] = {p.name: p.annotation for p in parameters if p.kind is p.KEYWORD_ONLY}

    def check_attrs(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """`attrs` in their stored form and declared order."""
        if attrs.keys() != self.attributes.keys():
            wanted, given = (", ".join(f"`{name}`" for name in names) or "none" for names in (self.attributes, attrs))
            raise OperandError(f"its attributes are {wanted}, but it has {given}")
        return {name: coerce(name, kind, attrs[name]) for name, kind in self.attributes.items()}

    def apply_rule(self, operands: Sequence[Operand], attrs: Mapping[str, Any]) -> Rule:
        """Run the type rule, on attributes that `check_attrs` returned."""
        count = len(operands)
        if count < self.min_operands or (count > self.min_operands and not self.is_variadic):
            raise OperandError(f"it takes {'at least ' * self.is_variadic}{self.min_operands} operands, not {count}")
        rule = Rule(operands)
        result = self.infer(rule, *operands, **attrs)
        if isinstance(result, TensorType) and len(result.shape) > MAX_RANK:
            raise OperandError(f"the result has rank {result.rank}; the limit is {MAX_RANK}")
        rule.types = () if result is None else result if isinstance(result, tuple) else (result,)
        return rule


REGISTRY: dict[str, OpDef] = {}


def lookup(name: str) -> OpDef:
    try:
        return REGISTRY[name]
    except KeyError:
        import difflib

        close = difflib.get_close_matches(name, [*REGISTRY, *CONTROL_OPS], n=1)
        raise OperandError(f"unknown op {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")) from None


def rule_of(op: Operation) -> Rule:
    """The result sizes and the guards of a primitive, in terms of its operands."""
    return lookup(op.name).apply_rule(op.operands, op.attrs)


def effect_of(op: Operation) -> Effect:
    """The strongest effect of `op` and the ops inside it. A loop counts as one that may fault: it may not end."""
    return max(map(_own_effect, op.walk()))


def _own_effect(op: Operation) -> Effect:
    if op.is_foreign:
        return Effect.EFFECTFUL
    if op.name in CONTROL_OPS:
        is_safe = op.name == "yield" or (op.name == "if" and op.operands[0].tensor_type.size == 1)
        return Effect.PURE if is_safe else Effect.MAY_FAULT
    declared = lookup(op.name).effect
    return declared or (Effect.MAY_FAULT if rule_of(op).guards else Effect.PURE)

"""The ops that fusion makes. They never reach a file, so their definitions stay out of the registry of primitives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from pirx.ir import Block, Operation, Program, TensorType, Value, rule_of
from pirx.ir.inference import Rule
from pirx.ir.registry import lookup
from pirx.ir.types import F32, F64, I64
from pirx.ops import basic
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor, apply
from pirx.passes.rebuild import Rebuilder


class FusedOp(Protocol):
    def rule(self, op: Operation) -> Rule:
        """The sizes of its result, and its guards."""

    def expand(self, op: Operation, operands: Sequence[Tensor], copier: Rebuilder) -> Tensor:
        """What it means, in primitives. `copier` maps the values that its region reads."""


def epilogue_operands(op: Operation) -> dict[str, Value]:
    """The last operands, by the roles that the attribute `epilogue` gives them."""
    roles = op.attrs.get("epilogue", ())
    return dict(zip(roles, op.operands[len(op.operands) - len(roles) :], strict=True))


class WithEpilogue:
    """The primitive `product` of the first two operands, followed by these, each optional, in this order.

    A `scale` and a `shift` by channel and the addition of a `residual`, which are among the `epilogue_operands`.
    A clamp, between the two numbers of the attribute `clamp` or the operands `low` and `high`. Its region, a function
    of one number.
    """

    def __init__(self, product: str) -> None:
        self.product = product

    def _own_attrs(self, op: Operation) -> dict[str, object]:
        return {name: op.attrs[name] for name in lookup(self.product).attributes}

    def _by_channel(self, vector: Tensor, x: Tensor) -> Tensor:
        return basic.expand_dims(vector, range(1, x.ndim - 1)) if self.product == "conv" else vector

    def rule(self, op: Operation) -> Rule:
        return lookup(self.product).apply_rule(op.operands[:2], self._own_attrs(op))

    def expand(self, op: Operation, operands: Sequence[Tensor], copier: Rebuilder) -> Tensor:
        return self._finished(apply(self.product, *operands[:2], **self._own_attrs(op)), op, copier)

    def _parts(self, op: Operation, copier: Rebuilder) -> dict[str, Tensor]:
        return {role: Tensor(copier.mapping[value]) for role, value in epilogue_operands(op).items()}

    def _finished(self, x: Tensor, op: Operation, copier: Rebuilder) -> Tensor:
        parts = self._parts(op, copier)
        x = x * self._by_channel(parts["scale"], x) if "scale" in parts else x
        x = x + self._by_channel(parts["shift"], x) if "shift" in parts else x
        x = x + parts["residual"] if "residual" in parts else x
        low, high = op.attrs.get("clamp", (-float("inf"), float("inf")))
        low, high = (
            basic.reshape(parts[role], ()) if role in parts else n for role, n in (("low", low), ("high", high))
        )
        x = basic.select(x < low, low, x)
        x = basic.select(x > high, high, x)
        for block in op.blocks():
            held = {value: basic.reshape(copier.mapping[value], ()) for value in block.captures()} | {block.args[0]: x}
            for inner in block.ops[:-1]:
                held[inner.result()] = apply(inner.name, *(held[value] for value in inner.operands), **inner.attrs)
            x = held[block.yielded[0]]
        return x


class Attention:
    """`softmax(f(q @ k)) @ v`, where its region is the elementwise `f`. The first product needs no guard."""

    def rule(self, op: Operation) -> Rule:
        return lookup("matmul").apply_rule([op.regions[0].block.args[0], op.operands[2]], {})

    def expand(self, op: Operation, operands: Sequence[Tensor], copier: Rebuilder) -> Tensor:
        q, k, v = operands
        (scores,) = copier.copy_block(op.regions[0].block, [apply("matmul", q, k).value])
        return apply("matmul", apply("softmax", scores, axis=q.ndim - 1), v)


class OfIntegers(WithEpilogue):
    """The primitive `product` of `x - zero` and `weights - zeros` in int32. Its first operands are `x` and `weights`,
    which have 8 bits, `zero`, `zeros` for each channel, and what `weights - zeros` sums to for each channel.

    An epilogue has a `scale`, and works in float32, after the addition of an optional `bias` in int32. With the
    attribute `codes` it ends in `rint(x / step) + zero`, clipped to those two numbers and cast to 8 bits.
    """

    def rule(self, op: Operation) -> Rule:
        floats = Block([TensorType(F64, value.tensor_type.shape) for value in op.operands[:2]])
        return lookup(self.product).apply_rule(floats.args, self._own_attrs(op))

    def expand(self, op: Operation, operands: Sequence[Tensor], copier: Rebuilder) -> Tensor:
        x, weights, zero, zeros = (basic.cast(operand, F64) for operand in operands[:4])
        zeros = basic.expand_dims(zeros, range(1, weights.ndim)) if self.product == "conv" else zeros
        x = apply(self.product, x - zero, weights - zeros, **self._own_attrs(op))
        x, parts = basic.cast(basic.cast(x, I64), "int32"), self._parts(op, copier)
        if "scale" not in parts:
            return x
        x = x + self._by_channel(parts["bias"], x) if "bias" in parts else x
        x = self._finished(basic.cast(x, F32), op, copier)
        if "codes" not in op.attrs:
            return x
        step, zero = (basic.reshape(basic.cast(parts[role], F32), ()) for role in ("step", "zero"))
        return basic.cast(xp.clip(xp.rint(x / step) + zero, *op.attrs["codes"]), op.result().tensor_type.dtype)


FUSED_OPS: dict[str, FusedOp] = {
    "native.matmul": WithEpilogue("matmul"),
    "native.conv": WithEpilogue("conv"),
    "native.attention": Attention(),
    "native.integer_matmul": OfIntegers("matmul"),
    "native.integer_conv": OfIntegers("conv"),
}


def rule_with_fused(op: Operation) -> Rule:
    """`rule_of`, for a primitive or a fused op."""
    return FUSED_OPS[op.name].rule(op) if op.name in FUSED_OPS else rule_of(op)


class _Expander(Rebuilder):
    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name not in FUSED_OPS:
            return self.copy(op, operands)
        return [FUSED_OPS[op.name].expand(op, list(map(Tensor, operands)), self).value]


def expand_fused(program: Program) -> Program:
    """An optimized program in primitives again, so that it can be verified and interpreted."""
    return _Expander(program).run()

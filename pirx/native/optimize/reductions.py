"""Rules that spare a reduction the copy of its operand."""

from __future__ import annotations

from pirx.ir import Builder, Operation, Value, rule_of
from pirx.ops import basic
from pirx.ops.control import branch, unwrap
from pirx.ops.tensor import Tensor, apply
from pirx.passes.rewriting import rewrite


@rewrite("reduce_max", "reduce_min")
def reduce_before_padding(op: Operation, b: Builder) -> Value | None:
    """An extreme with an `initial` value is traced as that of a padded array, which is never empty."""
    pad = op.operands[0].produced_by("pad")
    if pad is None or pad.attrs["axes"] != op.attrs["axes"] or rule_of(pad).guards or rule_of(op).guards:
        return None
    if [amount.known for amount in pad.operands[2:4]] != [0, 1]:
        return None
    x, fill = map(Tensor, pad.operands[:2])
    count = basic.as_size(1)
    for axis in op.attrs["axes"]:
        count = count * x.shape[axis]

    def extreme() -> list[Tensor]:
        return [apply(f"{op.name.removeprefix('reduce_')}imum", apply(op.name, x, **op.attrs), fill)]

    return unwrap(branch(count > 0, extreme, lambda: [basic.broadcast_to(fill, Tensor(op.result()).shape)])[0])


REDUCTION_RULES = (reduce_before_padding,)

"""Rules that lower Paddle's ops, by family. Importing this package registers them."""

from __future__ import annotations

from pirx.interop.paddle.rules import (  # noqa: F401
    boxes,
    control,
    decoding,
    elementwise,
    images,
    indexing,
    network,
    random,
    reductions,
    signals,
    suppression,
    tensors,
)
from pirx.interop.rules import RULES, USER_RULES, Rule
from pirx.ir import Operation


def fallback_rule(op: Operation) -> Rule | None:
    """An in-place op computes what its namesake does. The lowerer sees to the operand that it overwrites."""
    name = op.name.removesuffix("_")
    return USER_RULES.get(name) or RULES.get(name)

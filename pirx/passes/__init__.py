"""Rewrites of programs. Each pass returns a new program and leaves its argument as it was."""

from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.hoisting import hoist_loop_invariants
from pirx.passes.rewriting import apply_rewrites, eliminate_common_subexpressions, rewrite
from pirx.passes.simplification import fold_constants, simplify

__all__ = [
    "apply_rewrites",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_constants",
    "hoist_loop_invariants",
    "rewrite",
    "simplify",
]

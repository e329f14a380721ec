"""Rewrites of programs. Each pass returns a new program and leaves its argument as it was."""

from pirx.passes.batching import vmap
from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.gradient import vjp
from pirx.passes.hoisting import hoist_loop_invariants
from pirx.passes.rewriting import apply_rewrites, eliminate_common_subexpressions, rewrite
from pirx.passes.simplification import fold_constants, simplify
from pirx.passes.tangents import jvp

__all__ = [
    "apply_rewrites",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_constants",
    "hoist_loop_invariants",
    "jvp",
    "rewrite",
    "simplify",
    "vjp",
    "vmap",
]

"""Program to Program: the passes that fit a program to the kernels, in their order."""

from __future__ import annotations

from collections.abc import Callable

from pirx.ir import Program
from pirx.native.optimize.fusion import fuse_attention, fuse_epilogues
from pirx.native.optimize.integers import fuse_integer_products
from pirx.native.optimize.patterns import NATIVE_RULES
from pirx.native.optimize.reductions import REDUCTION_RULES
from pirx.native.optimize.views import VIEW_RULES, carry_windows
from pirx.passes.calls import with_small_calls_inline
from pirx.passes.hoisting import hoist
from pirx.passes.simplification import ALGEBRA, fold_with


def optimize(program: Program, after_pass: Callable[[str, Program], None] = lambda name, program: None) -> Program:
    """A new program, ready for the code generator. `after_pass` sees each stage, which the next may then change."""
    program = fold_with(
        carry_windows(with_small_calls_inline(program)),
        (*ALGEBRA, *NATIVE_RULES, *VIEW_RULES, *REDUCTION_RULES),
        shares=True,
    )
    after_pass("simplify", program)
    hoist(program.global_block())
    after_pass("hoist_loop_invariants", program)
    fuse_attention(program)
    after_pass("fuse_attention", program)
    fuse_integer_products(program)
    after_pass("fuse_integer_products", program)
    fuse_epilogues(program)
    after_pass("fuse_epilogues", program)
    return program

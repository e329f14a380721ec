"""An op whose result is unused still faults, on both back ends and after every pass."""

import numpy as np
import pytest

import pirx
from pirx import passes
from pirx.ops import basic
from pirx.ops.control import TensorList, branch, counted_loop
from pirx.ops.primitive import all_primitives
from pirx.ops.tensor import apply
from tests.support.native import assert_agrees, build

TYPES = "f32[n,m]", "f32[k]", "i64[j]", "i64[]"
MATRIX, VECTOR = np.ones((3, 2), np.float32), np.ones(2, np.float32)
UNUSED = [
    lambda a, v, indices, at: np.exp(a)[at],
    lambda a, v, indices, at: np.exp(a)[at, 1:],
    lambda a, v, indices, at: np.exp(a)[indices].shape[0],
    lambda a, v, indices, at: apply("scatter", np.exp(v), v[0], indices, axis=0, mode="add"),
    lambda a, v, indices, at: np.exp(a) @ v,
    lambda a, v, indices, at: (np.exp(a) + v) * indices,
    lambda a, v, indices, at: basic.reshape(np.exp(a), [at, 6]).max(),
    lambda a, v, indices, at: TensorList.of(v.dtype, 1, [v, v]).get(at),
    lambda a, v, indices, at: TensorList.of(v.dtype, 1, [v, a[0]]).stack(),
    lambda a, v, indices, at: branch(indices > 0, lambda: [np.exp(v)], lambda: [v]),
    lambda a, v, indices, at: counted_loop(at, [v[0]], lambda index, total: [total + np.exp(a)[index, 0]]),
]
FINE = MATRIX, VECTOR, np.array([1]), 1
FAULTY = [
    (MATRIX, np.ones(3, np.float32), np.array([0, 7, -9, 1]), 5),
    (MATRIX, np.ones(3, np.float32), np.array([-4, 0, 0, 0]), 4),
]


def program_with(unused):
    def function(*arguments):
        unused(*arguments)
        return arguments[-1]

    return build(function, *TYPES)


@pytest.mark.parametrize("unused", UNUSED)
def test_only_the_checks_of_an_unused_op_stay(unused):
    program = program_with(unused)
    simple = passes.simplify(program)
    simple.verify()
    assert not {op.name for op in simple.walk()} & {"exp", "matmul", "scatter", "reduce_max"}
    assert passes.eliminate_dead_code(simple).structurally_equal(simple)
    assert_agrees(program, FINE, *FAULTY)
    assert pirx.Session(simple, "numpy").run(*FINE) == 1
    for arguments in FAULTY:
        with pytest.raises(pirx.errors.RunError):
            pirx.Session(simple, "numpy").run(*arguments)


def test_every_op_that_data_may_fault_says_how_to_check_it():
    faulting = [each for each in all_primitives() if each.effect is pirx.ir.Effect.MAY_FAULT]
    assert [each.name for each in faulting if not each.check_data] == ["call"]  # which runs though it is unused


def test_an_op_that_a_check_reads_from_is_not_checked_twice():
    simple = passes.simplify(program_with(lambda a, v, indices, at: v[indices[at]]))
    assert [op.name for op in simple.walk() if op.name in ("gather", "check")] == ["gather", "check"]


def test_a_gradient_keeps_the_fault():
    def loss(v, at):
        v[at]
        return v.sum()

    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        pirx.Session(pirx.grad(build(loss, "f32[n]", "i64[]"), ["x0"]), "numpy").run(VECTOR, 2)

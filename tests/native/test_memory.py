import numpy as np
import pytest

from pirx.ir import Builder, parse_type
from pirx.ir.limits import MAX_NESTING
from tests.support.aliasing import aliasing_program
from tests.support.native import assert_agrees
from tests.support.sampling import sample


def test_regions_nested_to_the_limit_run():
    b = Builder()
    x, go = b.add_input(parse_type("f32[n]"), "x"), b.add_input(parse_type("bool[]"), "go")

    def nest(depth, value):
        if not depth:
            return [b.emit("tanh", value)]
        if depth % 2:
            return b.build_if(go, lambda: nest(depth - 1, b.emit("negative", value)), lambda: [value]).results
        return b.build_while(go, [value], lambda args: [b.constant(np.False_), *nest(depth - 1, args[0])]).results

    b.program.outputs = nest(MAX_NESTING, x)
    assert_agrees(b.program, [[1, 2], True], [[1, 2], False])


@pytest.mark.parametrize("seed", sample(list(range(400)), 25))
def test_writes_in_place_never_show_through_a_view(seed):
    program, arguments = aliasing_program(seed)
    assert_agrees(program, *arguments)

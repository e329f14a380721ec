import operator

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from pirx import PirxError
from pirx.ir import dims
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.interpreter import interpret
from pirx.ops.tensor import as_tensor
from tests.support import numpy_cases as cases


def check(run, want):
    if isinstance(want, Exception):
        with pytest.raises(PirxError):
            run()
    else:
        cases.assert_agrees(run(), want)


@pytest.mark.parametrize("expression", cases.CASES)
def test_known_arrays_give_numpys_result_or_an_error_where_it_raises(expression):
    for values in map(cases.arrays, cases.SIZES):
        tensors = {name: as_tensor(array) for name, array in values.items()}
        check(lambda tensors=tensors: cases.composed(expression, tensors), cases.expected(expression, values))


@pytest.mark.parametrize("expression", cases.CASES)
def test_one_program_serves_every_size(expression):
    samples = [(values, cases.expected(expression, values)) for values in map(cases.arrays, cases.SIZES)]
    try:
        program = cases.program_of(expression)
    except PirxError:
        assert all(isinstance(want, Exception) for _, want in samples)
        return
    for values, want in samples:
        check(lambda values=values: interpret(program, [values[value.name] for value in program.inputs]), want)


@st.composite
def indexed_arrays(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
    bounds = st.none() | st.integers(-4, 4)
    entry = st.one_of(
        st.integers(-2, 1),
        st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, -1, -3])),
        st.sampled_from([None, ..., True, slice(None)]),
        hnp.arrays(np.int64, st.sampled_from([(2,), (1,), (2, 1)]), elements=st.integers(-1, 1)),
        hnp.arrays(bool, st.sampled_from([shape[:1], shape[-2:]])),
    )
    return np.arange(np.prod(shape, dtype=int)).reshape(shape), tuple(draw(st.lists(entry, max_size=4)))


@settings(max_examples=400)
@given(indexed_arrays())
@example((np.zeros((2, 3), int), (np.zeros((0, 2), bool),)))
@example((np.zeros((2, 3), int), (np.zeros((0, 3), bool),)))
def test_any_index_reads_and_writes_as_in_numpy(case):
    x, index = case
    types = {"x": f"i64[{','.join('abcd'[: x.ndim])}]"}
    want = cases.expected("x[index]", {"x": x, "index": index})
    check(lambda: interpret(cases.as_program(lambda t: t["x"][index], types), [x]), want)
    if not isinstance(want, Exception):
        setitem = FUNCTIONS[operator.setitem].function
        program = cases.as_program(lambda t: setitem(t["x"], index, -t["x"][index] - 1), types)
        check(lambda: interpret(program, [x]), cases.expected("put(x, i, -x[i] - 1)", {"x": x, "i": index}))


def test_the_slices_of_a_stencil_are_proved_to_have_one_size():
    program = cases.program_of("v[1:-1] + v[2:] + v[:-2]")
    assert program.outputs[0].type.shape == (dims.maximum(dims.symbol("n") - 2, 0),)
    assert "broadcast_to" not in str(program)


def test_a_reshape_with_minus_one_keeps_a_symbolic_size():
    assert str(cases.program_of("t.reshape(t.shape[0], -1)").outputs[0].type) == "f64[n,3*m]"

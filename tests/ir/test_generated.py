import copy
import pickle

import numpy as np
from hypothesis import given, settings

from pirx.ir import first_difference, format_program, parse_program
from pirx.ops.interpreter import interpret
from pirx.passes.rebuild import rebuild
from tests.support.programs import input_sets, programs


@settings(max_examples=60)
@given(programs())
def test_text_round_trip_gives_an_equal_program_and_the_same_text(program):
    text = format_program(program, in_full=True)
    parsed = parse_program(text)
    assert first_difference(program, parsed, exact=True) is None
    assert format_program(parsed, in_full=True) == text


@settings(max_examples=30)
@given(programs())
def test_copies_are_equal_and_independent(program):
    for other in (program.clone(), copy.deepcopy(program), pickle.loads(pickle.dumps(program, 2))):
        other.verify()
        assert first_difference(program, other, exact=True) is None
        assert not set(other.walk()) & set(program.walk())


@settings(max_examples=40)
@given(programs())
def test_a_rebuilt_program_computes_the_same(program):
    rebuilt = rebuild(program)
    rebuilt.verify()
    for inputs in input_sets(program):
        for got, want in zip(interpret(rebuilt, inputs), interpret(program, inputs), strict=True):
            np.testing.assert_array_equal(got, want)

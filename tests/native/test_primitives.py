import itertools

import pytest
from hypothesis import given, settings

import pirx.native.lowering  # noqa: F401
from pirx.native.generator import LOWERINGS
from pirx.ops.primitive import all_primitives
from tests.support.native import assert_agrees, merge
from tests.support.programs import input_sets, programs
from tests.support.samples import SIZES, sample_cases

CASES = {name: list(cases) for name, cases in itertools.groupby(sample_cases(), lambda case: case.primitive)}


def test_every_primitive_has_code():
    assert {primitive.name for primitive in all_primitives()} - set(LOWERINGS) == {"constant", "parameter"}


@pytest.mark.parametrize("name", CASES)
def test_samples_agree_with_the_interpreter(name):
    cases = CASES[name]
    arguments = [
        [array for case in cases for array in case.inputs(n, special)] for n in SIZES for special in (False, True)
    ]
    assert_agrees(merge(case.program for case in cases), *arguments)


@settings(max_examples=40)
@given(programs())
def test_generated_programs_agree_with_the_interpreter(program):
    assert_agrees(program, *input_sets(program))

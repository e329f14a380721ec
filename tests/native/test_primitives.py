import itertools

import pytest

import pirx.native.codegen.lowering  # noqa: F401
from pirx.native.codegen.generator import LOWERINGS
from pirx.ops.primitive import all_primitives
from tests.support.native import assert_agrees, merge
from tests.support.programs import input_sets, random_program
from tests.support.samples import SIZES, sample_cases
from tests.support.sampling import sample

PROGRAM_SEEDS = sample(range(200), 40)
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


@pytest.mark.parametrize("seed", PROGRAM_SEEDS)
def test_generated_programs_agree_with_the_interpreter(seed):
    program = random_program(seed)
    assert_agrees(program, *input_sets(program))

import pytest

import pirx
from pirx.ir.program import result_structure
from pirx.legacy import from_pir, to_pir
from pirx.legacy.executor import run_legacy
from tests.support.capture_cases import CASES, expected, matches


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_traced_program_agrees_with_numpy_in_all_three_forms(case):
    program = pirx.trace(case.fn, *(pirx.Spec(shape, dtype) for shape, dtype in case.specs))
    legacy = from_pir(program)
    sessions = [pirx.Session(form, backend="numpy") for form in (program, to_pir(legacy))]
    for sample in case.samples:
        flat = run_legacy(legacy, dict(zip(legacy.inputs, sample, strict=True)))
        results = [session.run(*(argument.copy() for argument in sample)) for session in sessions]
        for result in (result_structure(program).build(iter(flat)), *results):
            assert matches(result, expected(case, sample))

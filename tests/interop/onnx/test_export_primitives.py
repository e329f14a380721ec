"""Exports, run in ONNX Runtime and imported again, against the reference interpreter."""

import numpy as np
import pytest

import pirx
from pirx.ops.interpreter import interpret
from tests.support import numpy_cases, programs, samples
from tests.support.sampling import sample

pytest.importorskip("onnxruntime")
from tests.support.onnx_models import export_checked, onnx_runtime

pytestmark = pytest.mark.slow
#: These stay whole for speed, and so treat NaN and infinities as ONNX Runtime does.
WHOLE = ("max_pool", "softmax", "layer_norm", "conv", "conv_transpose", "avg_pool")


def needs_later_opset(program, opset):
    names = {op.name for op in program.walk()}
    modes = {op.attrs["mode"] for op in program.walk() if op.name == "scatter"}
    in_regions = any("list<" in str(value.type) for op in program.walk() if op.regions for value in op.results)
    needs = [
        (18, modes & {"minimum", "maximum"} or any(name.startswith("bitwise") for name in names)),
        (16, modes & {"add", "multiply"}),
        (14, in_regions or "list_truncate" in names),
    ]
    return any(found for since, found in needs if opset < since)


def check(program, input_sets, path, opset):
    if needs_later_opset(program, opset):
        try:
            export_checked(program, path, opset)
        except pirx.PirxError as error:
            assert "or later" in str(error)
            return
    run = onnx_runtime(export_checked(program, path, opset))
    imported = pirx.interop.lower(pirx.load_program(path))
    for inputs in input_sets:
        try:
            wanted = interpret(program, inputs)
        except pirx.PirxError:
            continue
        numpy_cases.assert_agrees(run(*inputs), wanted)
        numpy_cases.assert_agrees(interpret(imported, inputs), wanted)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("case", samples.sample_cases(), ids=lambda case: case.id)
def test_every_primitive_keeps_numpys_meaning(case, opset, tmp_path):
    if case.primitive in ("nextafter", "bitcast", "draw"):
        with pytest.raises(pirx.PirxError, match=f"no op for `{case.primitive}`"):
            export_checked(case.program, tmp_path / "m.onnx", opset)
        return
    inputs = [case.inputs(n, special=case.primitive not in WHOLE) for n in samples.SIZES]
    check(case.program, inputs, tmp_path / "m.onnx", opset)


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("expression", sample(numpy_cases.CASES, 80))
def test_numpy_functions_export(expression, opset, tmp_path):
    try:
        program = numpy_cases.program_of(expression)
    except pirx.PirxError:
        assert isinstance(numpy_cases.expected(expression, numpy_cases.arrays(numpy_cases.SIZES[0])), Exception)
        return
    inputs = [[values[x.name] for x in program.inputs] for values in map(numpy_cases.arrays, numpy_cases.SIZES)]
    check(program, inputs, tmp_path / "m.onnx", opset)


@pytest.mark.parametrize("seed", sample(range(300), 30))
def test_random_programs_export(seed, tmp_path):
    program = programs.random_program(seed)
    check(program, programs.input_sets(program), tmp_path / "m.onnx", 18)


def test_large_integer_sums_are_exact(tmp_path):
    program = numpy_cases.program_of("i.sum(), i.astype(np.uint64).sum(), i.max(), i.prod(), i // 3, i % -7")
    check(program, [[np.array([2**62 + 1, 2**53 + 1, -3, 2**62 + 2])]], tmp_path / "m.onnx", 18)

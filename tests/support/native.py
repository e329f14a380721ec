"""Compares native code with the interpreter."""

import numpy as np

import pirx
from pirx.errors import RunError
from pirx.ir import Builder, parse_type
from pirx.ops.tensor import Tensor, building
from pirx.passes.rebuild import Rebuilder

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-11}


def build(function, *types, **parameters):
    """The program for `function`, which takes a Tensor for each of `types` and then one for each parameter."""
    builder = Builder()
    with building(builder):
        inputs = [builder.add_input(parse_type(type_), f"x{index}") for index, type_ in enumerate(types)]
        weights = [builder.parameter(name, array) for name, array in parameters.items()]
        result = function(*map(Tensor, (*inputs, *weights)))
        results = result if isinstance(result, tuple | list) else [result]
        builder.program.outputs = [getattr(item, "value", item) for item in results]
    return builder.program


def merge(programs):
    """One program with the inputs and the outputs of all, since compiling has a fixed cost."""
    builder, outputs = Builder(), []
    for program in programs:
        copier = Rebuilder(program)
        copier.builder = builder
        builder.program.parameters |= program.parameters
        inputs = [builder.add_input(value.type, f"x{len(builder.program.inputs)}") for value in program.inputs]
        copier.copy_block(program.global_block(), inputs)
        outputs += [copier.mapping[value] for value in program.outputs]
    builder.program.outputs = outputs
    return builder.program


def assert_close(actual, expected, label=""):
    """Floats may differ by rounding, which is measured against the largest finite element, or 1."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected), label
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), label
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, f"{label} output {index}")
        return
    assert (type(actual), actual.dtype, actual.shape) == (type(expected), expected.dtype, expected.shape), label
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[expected.dtype.name] * scale, err_msg=label)


def assert_agrees(program, *argument_sets, threads=None):
    """Each set of arguments gives the same results, or the same fault, on both back ends."""
    native, reference = pirx.Session(program, "native", threads), pirx.Session(program, "numpy")
    for arguments in argument_sets:
        before = [np.copy(argument) for argument in arguments if isinstance(argument, np.ndarray)]
        expected, actual = (_outcome(session, arguments) for session in (reference, native))
        if isinstance(expected, RunError) or isinstance(actual, RunError):
            assert repr(actual) == repr(expected)
        else:
            assert_close(actual, expected)
        np.testing.assert_equal([argument for argument in arguments if isinstance(argument, np.ndarray)], before)
    return native


def _outcome(session, arguments):
    try:
        return session.run(*arguments)
    except RunError as error:
        return error

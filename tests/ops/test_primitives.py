import numpy as np
import pytest
import scipy.signal
import scipy.special

from pirx.errors import RunError
from pirx.ir import dims, parse_program
from pirx.ops.interpreter import interpret, run_primitive
from pirx.ops.primitive import all_primitives, definition_of
from pirx.ops.tensor import Tensor
from pirx.passes.rebuild import rebuild
from tests.support import primitive_table
from tests.support.samples import SIZES, sample_cases

CASES = sample_cases()


def test_the_reference_page_is_current():
    assert primitive_table.PAGE.read_text(encoding="utf-8") == primitive_table.page(), "run `make docs`"


def test_every_primitive_has_samples():
    assert {definition.name for definition in all_primitives() if not definition.samples} == {"callback", "parameter"}


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_kernel_gives_the_inferred_type_and_keeps_its_operands(case):
    case.program.verify()
    assert rebuild(case.program).structurally_equal(case.program)
    for n in SIZES:
        inputs = case.inputs(n)
        outputs = interpret(case.program, inputs)
        for value, array in zip(case.program.outputs, outputs, strict=True):
            assert array.dtype == value.type.dtype
            for dim, size in zip(value.type.shape, array.shape, strict=True):
                assert dims.equal(dims.substitute(dim, {"n": n}), size) is not False
        assert [array.tobytes() for array in inputs] == [array.tobytes() for array in case.inputs(n)]


@pytest.mark.parametrize("case", [c for c in CASES if definition_of(c.primitive).expand], ids=lambda case: case.id)
def test_expansion_agrees_with_the_kernel(case):
    op = case.program.outputs[0].op
    for n in SIZES:
        inputs = case.inputs(n, special=False)
        expanded = definition_of(op.name).expand(*map(Tensor, inputs[1:]), **op.attrs)
        np.testing.assert_allclose(expanded.array, interpret(case.program, inputs)[0], rtol=1e-5, atol=1e-5)


def test_conv_is_a_strided_dilated_grouped_correlation():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 4, 7, 8)), rng.normal(size=(6, 2, 2, 3))
    got = run_primitive("conv", [x, w], {"strides": (2, 1), "dilations": (1, 2), "pads": (1, 0, 0, 2), "groups": 2})
    padded, dilated = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]), np.zeros((6, 2, 2, 5))
    dilated[..., ::2] = w
    for batch, output in np.ndindex(2, 6):
        channels = padded[batch, output // 3 * 2 :][:2]
        np.testing.assert_allclose(
            got[batch, output], scipy.signal.correlate(channels, dilated[output], "valid")[0, ::2]
        )


def test_conv_transpose_is_the_adjoint_of_conv():
    rng = np.random.default_rng(1)
    attrs = {"strides": (2, 3), "dilations": (2, 1), "pads": (1, 0, 2, 1), "groups": 2}
    x, w = rng.normal(size=(2, 4, 7, 9)), rng.normal(size=(6, 2, 2, 3))
    y = run_primitive("conv", [x, w], attrs)
    probe = rng.normal(size=y.shape)
    back = run_primitive("conv_transpose", [probe, w], attrs | {"output_padding": (1, 1)})
    np.testing.assert_allclose((y * probe).sum(), (back * x).sum())


def test_pools_and_normalizations_by_example():
    x = np.array([[[1.0, 5.0, 2.0, -4.0]]])
    geometry = {"window": (2,), "strides": (2,), "dilations": (1,), "pads": (1, 1)}
    assert run_primitive("max_pool", [x], geometry).ravel().tolist() == [1, 5, -4]
    assert run_primitive("avg_pool", [x], geometry).ravel().tolist() == [0.5, 3.5, -2]
    np.testing.assert_allclose(run_primitive("softmax", [x], {"axis": 2}), scipy.special.softmax(x, 2))
    np.testing.assert_allclose(run_primitive("erf", [x], {}), scipy.special.erf(x))
    normal = run_primitive("layer_norm", [x, np.full(4, 2.0), np.ones(4)], {"epsilon": 0.0})
    np.testing.assert_allclose(normal, (x - x.mean()) / x.std() * 2 + 1)


@pytest.mark.parametrize(
    ("body", "k", "error", "message"),
    [
        ("gather(%x, %k, axis=0) : f32[]", 3, IndexError, "index 3 is out of bounds for axis 0 with size 3"),
        ("gather(%x, %k, axis=0) : f32[]", -4, IndexError, "index -4 is out of bounds"),
        ("reshape(%x, %k) : f32[m]", 2, ValueError, "cannot reshape an array of 3 elements into one of 2"),
        ("broadcast_to(%x, %k) : f32[m]", 4, ValueError, "cannot broadcast a size of 3 to 4"),
        ("iota(%k) : i64[m]", -1, ValueError, "negative size -1"),
        ("iota(%k) : i64[m]", 2**62, MemoryError, ""),
        ("slice(%x, %k, %k, %k, axes=[0]) : f32[m]", 2, IndexError, "do not fit in a size of 3"),
        ("checked_multiply(%k, %k) : i64[]", 2**32, OverflowError, "past 64 bits"),
    ],
)
def test_faults_name_the_line(body, k, error, message):
    program = parse_program(f'program(%x: f32[n], %k: i64[]) {{ %y = {body} at "model.py:7" return %y }}')
    with pytest.raises(error, match=f"model.py:7: .*{message}") as caught:
        interpret(program, [np.ones(3, "float32"), np.int64(k)])
    assert isinstance(caught.value, RunError)

import numpy as np
import pytest
from hypothesis import given, settings

import pirx
from pirx import ops
from pirx.ops import basic
from pirx.ops.primitive import all_primitives
from pirx.ops.tensor import Tensor, apply, building
from pirx.passes.rebuild import Rebuilder
from tests.support.native import build
from tests.support.programs import input_sets, programs, random_program
from tests.support.samples import sample_cases
from tests.support.sampling import RUN_ALL

BACKENDS = ("numpy", "native")
STEP = 1e-6


def assert_matches_differences(program, argument_sets, backends=("numpy",)):
    """Along a random direction for each float input."""
    loss, derived = pirx.Session(program, "numpy"), pirx.grad(program)
    derived.verify()
    sessions = [pirx.Session(derived, backend) for backend in backends]
    rng, compared = np.random.default_rng(0), 0
    for arguments in argument_sets:
        for session in sessions:
            value, gradients = session.run(*arguments)
            np.testing.assert_allclose(value, loss.run(*arguments), rtol=1e-9, atol=1e-12)
            for position, (source, array) in enumerate(zip(program.inputs, arguments, strict=True)):
                if source.name in gradients:
                    direction = rng.uniform(-1, 1, np.shape(array))
                    ends = [
                        loss.run(*arguments[:position], array + side * STEP * direction, *arguments[position + 1 :])
                        for side in (1, -1)
                    ]
                    assert gradients[source.name].shape == np.shape(array)
                    slope = (gradients[source.name] * direction).sum()
                    np.testing.assert_allclose(slope, (ends[0] - ends[1]) / (2 * STEP), rtol=1e-5, atol=1e-6)
                    compared += 1
    assert compared


def with_loss(program):
    """`program`, with its float outputs folded into one number that tells their elements apart."""
    rebuilder = Rebuilder(program)
    result = rebuilder.run()
    with building(rebuilder.builder):
        total = basic.cast(0, "float64")
        for output in (Tensor(value) for value in result.outputs if value.type.dtype.kind == "f"):
            weights = apply("cos", basic.cast(basic.iota(output.size), "float64"))
            total = total + basic.reduce("reduce_sum", basic.reshape(output, [output.size]) * weights, [0])
        result.outputs = [total.value]
    for value in result.inputs:
        value.stop_gradient = value.type.dtype.kind != "f"
    return result


def is_differentiable(case):
    dtypes = {
        value.type.dtype.name for value in (*case.program.inputs, *case.program.outputs) if value.type.dtype.kind == "f"
    }
    takes_floats = any(value.type.dtype.kind == "f" for value in case.program.inputs)
    gives_floats = any(value.type.dtype.kind == "f" for value in case.program.outputs)
    return (
        dtypes == {"float64"}
        and takes_floats
        and gives_floats
        and case.primitive not in ("stop_gradient", "call", "draw")
    )


CASES = [case for case in sample_cases() if is_differentiable(case)]
DOMAINS = {
    **dict.fromkeys(("sqrt", "log", "log2", "log10", "log1p", "arccosh", "power"), lambda x: abs(x) + 1.5),
    **dict.fromkeys(("arcsin", "arccos", "arctanh", "tan"), lambda x: x / 4),
}


def sample_arguments(case):
    into_domain = DOMAINS.get(case.primitive, lambda x: x)
    return [[into_domain(a) if a.dtype.kind == "f" else a for a in case.inputs(n, special=False)] for n in (0, 1, 4)]


def test_every_primitive_with_a_gradient_is_checked():
    takes_floats = {
        case.primitive for case in sample_cases() if any(v.type.dtype.kind == "f" for v in case.program.inputs)
    }
    gives_floats = {
        case.primitive for case in sample_cases() if any(v.type.dtype.kind == "f" for v in case.program.outputs)
    }
    wanted = {d.name for d in all_primitives() if d.vjp or d.name.startswith("list_")} & takes_floats & gives_floats
    assert wanted - {case.primitive for case in CASES} == {"cast", "stop_gradient", "with_gradient"}  # tested apart


def test_a_cast_passes_the_gradient_in_the_operands_dtype():
    program = pirx.trace(lambda x: (x.astype(np.float64) ** 2).sum(), pirx.Spec(["n"], "float32"))
    gradient = pirx.Session(pirx.grad(program), "numpy").run(np.float32([1, 2]))[1]["x"]
    assert gradient.dtype == np.float32 and gradient.tolist() == [2, 4]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_primitive(case):
    is_first = case is next(other for other in CASES if other.primitive == case.primitive)
    backends = BACKENDS if is_first or RUN_ALL else ["numpy"]
    assert_matches_differences(with_loss(case.program), sample_arguments(case), backends)


@settings(max_examples=40)
@given(programs(smooth=True))
def test_generated_programs(program):
    assert_matches_differences(program, input_sets(program))


@pytest.mark.parametrize("seed", range(6))
def test_generated_programs_natively(seed):
    program = random_program(seed, smooth=True)
    assert_matches_differences(program, input_sets(program), ["native"])


def nested(x, limit):
    total = 0.0
    while (x * x).sum() < limit:
        for i in range(x.shape[0]):
            total += np.sin(x[i]) if x[i] > 0 else x[i] ** 2
        x = np.concatenate([x * 1.3, x[:1]]) if len(x) < 5 else x * 1.7
    return total + x.sum()


def history(x, limit):
    path = [x]
    while path[-1].max() < limit and len(path) < 6:
        path.append(path[-1] * 1.5 + np.cos(path[0]))
    if len(path) > 3:
        path.pop()
    return np.tanh(np.stack(path)).sum() + np.concatenate(path).std()


def in_place(x, limit):
    y = x.copy()
    for i in range(1, len(y)):
        if y[i] > limit:
            break
        y[i] = y[i] * y[i - 1]
        y[:i] += 0.1 * y[i]
    return (y * y).sum()


@pytest.mark.parametrize("function", [nested, history, in_place])
def test_traced_control_flow_with_zero_trips_too(function):
    program = pirx.trace(function, pirx.Spec(["n"], "float64"), pirx.Spec([], "float64"))
    x = np.array([0.3, -0.6, 0.9])
    assert_matches_differences(
        program, [[x, np.float64(limit)] for limit in (-1, 2.5, 40)] + [[x[:1], np.float64(9)]], BACKENDS
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_branch_not_taken_adds_no_nan(backend):
    def function(x):
        early = np.sqrt(x)
        if x.min() > 0:
            return (early + np.log(x)).sum()
        return (x * x).sum()

    derived = pirx.grad(pirx.trace(function, pirx.Spec(["n"], "float64")))
    assert pirx.Session(derived, backend).run(np.array([-1.0, 0.0]))[1]["x"].tolist() == [-2, 0]


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w: ops.conv(x, w, padding=[(1, 0), (2, 1)], groups=2),
        lambda x, w: ops.conv(x, w, stride=(2, 1), dilation=(1, 2), padding=3, groups=2),
        lambda x, w: ops.max_pool(x, (2, 3), padding=1) * w.sum(),
        lambda x, w: ops.avg_pool(x, (4, 2), padding=(1, 0)) * w.sum(),
    ],
)
@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_images_of_any_size_and_layout(layer, backend):
    def loss(x, w):
        return (layer(np.transpose(x, (0, 3, 1, 2)), w) ** 3).sum()

    program, rng = build(loss, "f64[n,h,k,4]", "f64[6,2,2,3]"), np.random.default_rng(0)
    for value in program.inputs:
        value.stop_gradient = False
    sets = [
        [rng.normal(size=(n, h, k, 4)), rng.normal(size=(6, 2, 2, 3))] for n, h, k in ((2, 9, 10), (0, 3, 4), (1, 4, 3))
    ]
    assert_matches_differences(program, sets, [backend])


def test_a_gradient_saves_loads_and_differentiates_again(tmp_path):
    def power(x):
        y = x
        while y < 10:
            y = y * x
        return y

    pirx.serialize_program(pirx.grad(pirx.trace(power, pirx.Spec([], "float64"))), tmp_path / "g.json")
    first = pirx.deserialize_program(tmp_path / "g.json")
    assert pirx.Session(first, "numpy").run(2.0) == (16, {"x": 32})
    first.outputs, first.signature = first.outputs[1:], pirx.ir.Signature()
    assert pirx.Session(pirx.grad(first), "numpy").run(2.0) == (32, {"x": 48})


def test_wrt_defaults_to_what_has_no_stop_gradient():
    w = np.array([1.0, 2.0])
    program = pirx.trace(lambda x, k: (pirx.ops.stop_gradient(x) * x * w).sum() * k, w, np.int64(3))
    _, gradients = pirx.Session(pirx.grad(program), "numpy").run(w, 3)
    assert {name: array.tolist() for name, array in gradients.items()} == {"x": [3, 12], "w": [3, 12]}
    program.inputs[0].stop_gradient = True
    assert list(pirx.Session(pirx.grad(program), "numpy").run(w, 3)[1]) == ["w"]
    assert list(pirx.Session(pirx.grad(program, wrt=["x"]), "numpy").run(w, 3)[1]) == ["x"]


def test_refusals_say_why(tmp_path):
    program = pirx.trace(lambda x: x.sum(), pirx.Spec([2]))
    with pytest.raises(ValueError, match=r"`wrt` has \['y'\], but the float inputs and parameters are \['x'\]"):
        pirx.grad(program, ["y"])
    with pytest.raises(ValueError, match=r"returns f32\[2\]; return a sum"):
        pirx.grad(pirx.trace(lambda x: -x, pirx.Spec([2])))
    pirx.serialize_program(program, tmp_path / "m.json", trainable=False)
    with pytest.raises(ValueError, match="trainable=False"):
        pirx.grad(pirx.deserialize_program(tmp_path / "m.json"))


@pytest.mark.parametrize("transform", [pirx.grad, pirx.passes.jvp])
def test_a_draw_that_rejects_numbers_has_no_gradient(transform):
    generator = np.random.default_rng(0)
    program = pirx.trace(lambda shape: generator.standard_gamma(shape), pirx.Spec([], "float64"))
    with pytest.raises(pirx.errors.UnsupportedError, match="`draw` has no gradient"):
        transform(program)

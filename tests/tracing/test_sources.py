"""Where functions and their arrays come from."""

import functools
import importlib.util
import runpy

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import pirx
from pirx.errors import TraceError
from tests.support.traces import assert_traces, matrices, vectors

VECTOR = pirx.Spec(["n"])
W = np.arange(9, dtype="float32").reshape(3, 3) + np.eye(3, dtype="float32")
SETTINGS = {"order": np.array([2, 0, 1]), "shape": np.array([-1, 1]), "blocks": [{"bias": np.ones(3, "float32")}]}


def test_outer_arrays_are_named_parameters_and_are_copied():
    scale = np.full(3, 2, "float32")
    program = assert_traces(
        lambda m: (m @ W.T)[:, SETTINGS["order"]] * np.sqrt(scale) + SETTINGS["blocks"][0]["bias"], matrices()
    )
    assert sorted(program.parameters) == ["SETTINGS.blocks.0.bias", "SETTINGS.order", "W", "scale"]
    scale[:] = 0
    assert program.parameters["scale"].tolist() == [2, 2, 2]


def test_an_array_whose_value_tracing_needs_is_a_constant():
    bias = np.ones(3, "float32")
    program = assert_traces(lambda m: (m @ np.linalg.svd(W)[0] + bias).reshape(SETTINGS["shape"]), matrices())
    assert "W" not in program.parameters and "bias" in program.parameters


def test_a_layer_keeps_its_own_names():
    model = pirx.nn.Sequential(pirx.nn.Linear(3, 2), pirx.nn.BatchNorm(2))
    model.eval()
    for function in (model, lambda m: model(m).sum()):
        assert pirx.trace(function, pirx.Spec(["n", 3])).parameters.keys() == model.state_dict().keys()


def test_inputs_values_and_ops_keep_the_users_names_and_lines():
    def function(first, *rest, gain):
        unused = np.exp(first)  # noqa: F841
        return first * gain

    program = pirx.trace(function, VECTOR, VECTOR, pirx.Spec([None], name="z"), gain=2.0)
    assert [value.name for value in program.inputs] == ["first", "rest0", "z", "gain"]
    dead = next(op for op in program.walk() if op.name == "exp")
    assert (dead.result().name, str(dead.location)) == (
        "unused",
        f"test_sources.py:{function.__code__.co_firstlineno + 1}",
    )


def test_an_example_stands_for_its_static_spec():
    assert str(pirx.trace(np.tanh, np.ones((2, 3), "float16")).inputs[0].type) == "f16[2,3]"


def test_the_same_function_gives_the_same_text():
    from tests.support.capture_cases import kmeans

    texts = {str(pirx.trace(kmeans, pirx.Spec(["n", 2]), pirx.Spec(["k", 2]))) for _ in range(3)}
    assert len(texts) == 1


def test_a_notebook_cell():
    shell = InteractiveShell()
    shell.run_cell(
        "import numpy as np\ndef halve(x):\n    while np.abs(x).sum() > 1:\n        x = x / 2\n    return x"
    ).raise_error()
    assert_traces(shell.user_ns["halve"], vectors())


def test_without_source_numpys_hooks_reach_as_far_as_they_can():
    namespace = {"np": np, "pirx": pirx, "W": W}
    exec(
        "def straight(m):\n    y = np.zeros_like(m)\n    y[:, 0] = np.tanh(m @ W).sum(axis=1)\n"
        "    return pirx.cond(y.sum() > 0, lambda: y, lambda: -y)\n"
        "def branching(x):\n    return x if x.sum() > 0 else -x",
        namespace,
    )
    assert list(assert_traces(namespace["straight"], matrices()).parameters) == ["W"]
    with pytest.raises(TraceError, match="did not keep its source"):
        pirx.trace(namespace["branching"], VECTOR)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = np.zeros(3); alias = y; y += x; return alias", "written into a real array"),
        (
            "y = np.zeros(3); z = np.broadcast_arrays(y, x)[0]; y[0] = 1; return y + x",
            "changed after the program began",
        ),
    ],
)
def test_without_source_a_real_array_never_goes_out_of_date(body, message):
    namespace = {"np": np}
    exec(f"def f(x): {body}", namespace)
    with pytest.raises(TraceError, match=message):
        pirx.trace(namespace["f"], pirx.Spec([3], "float64"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_source_that_changed_since_import_is_not_believed(tmp_path, encoding):
    path = tmp_path / "model.py"
    source = "def f(x):\r\n    return x * 2\r\ndef g(é):\r\n    return é if é.sum() > 0 else é + 1\r\n"
    path.write_bytes(source.encode(encoding))
    modules = []
    for _ in range(2):
        spec = importlib.util.spec_from_file_location("model", path)
        modules.append(importlib.util.module_from_spec(spec))
        spec.loader.exec_module(modules[-1])
    assert_traces(modules[0].g, vectors())
    path.write_text(source.replace("* 2", "* 30").replace("+ 1", "- 1"))
    assert_traces(modules[1].f, vectors())
    with pytest.raises(TraceError, match="changed since it was imported"):
        pirx.trace(modules[1].g, VECTOR)


def test_a_partial_with_bound_arrays():
    def affine(weight, m, *, bias):
        return m @ weight + bias

    program = assert_traces(functools.partial(affine, W, bias=np.ones(3, "float32")), matrices())
    assert [value.name for value in program.inputs] == ["m"] and len(program.parameters) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pirx.trace(lambda x, y: x, VECTOR), "missing a required argument: 'y'"),
        (lambda: pirx.trace(lambda x: x, object()), "`x` should be a pirx.Spec"),
        (lambda: pirx.trace(3), "expected a function"),
        (lambda: pirx.Spec([1.5]), "a size should be"),
        (lambda: pirx.Spec([1], "timedelta64[s]"), "not supported"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(pirx.PirxError, match=message):
        call()


@pytest.mark.parametrize(
    ("old", "new"), [("        x = x * 2", "    x = x * 2"), ("[x, x]", "(x, x)"), ("(x, 1)", "(x)(1)")]
)
def test_an_edit_that_keeps_every_name_is_seen(tmp_path, old, new):
    source = "def f(x):\n    if x > 0:\n        x = x + 1\n        x = x * 2\n    return [x, x], max(x, 1)\n"
    (path := tmp_path / "model.py").write_text(source)
    function = runpy.run_path(path)["f"]
    path.write_text(source.replace(old, new))
    with pytest.raises(TraceError, match="changed since it was imported"):
        pirx.trace(function, 1.0)

"""Wheels, installed by pip in an environment that has only NumPy."""

import os
import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.deploy.hints import parameters_of, result_hint
from pirx.native.target import supported_targets
from tests.support.device import ODD_NAME, recorder, sh

WEIGHT = np.random.default_rng(0).normal(size=(16, 70)).astype("float32")


def mixed(x, options, log, scale):
    log[0] += 1
    y = x @ WEIGHT * scale
    return y, {"rows": [y[row, : row + 1] for row in range(len(x))], "picked": y[options["row"], 0]}


def trace_mixed():
    return pirx.trace(
        mixed, pirx.Spec(["n", 16]), {"row": pirx.Spec([], "int64")}, pirx.Spec([1], "int32"), pirx.Spec([])
    )


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a script where the wheels `my_model` and `model_class` are installed, with no pirx and no compiler."""
    folder = tmp_path_factory.mktemp("wheels")
    pirx.export(trace_mixed(), file_name=folder / "dist" / "my-model-1.2", file_format="WHEEL")
    pirx.serialize_program(recorder()[0], folder / "m.json")
    printed = sh(sys.executable, "-m", "pirx", "convert", "m.json", "dist/class.whl", cwd=folder)
    assert re.fullmatch(r"pirx: wrote dist/model_class-0.1.0-py3-none-manylinux_2_17_\w+.whl\n", printed)
    sh(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    wheels = sorted((folder / "dist").iterdir())
    sh(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "-q", "--no-deps", *wheels, cwd=folder)
    (site,) = folder.glob("venv/lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (site / part.name).symlink_to(part)
    np.save(folder / "weight.npy", WEIGHT)

    def run(script, **variables):
        prelude = """
        import contextlib, importlib.util, numpy as np
        assert importlib.util.find_spec("pirx") is None
        @contextlib.contextmanager
        def raises(kind, words):
            try: yield
            except kind as error: assert words in str(error), error
            else: raise AssertionError(words)
        """
        text = textwrap.dedent(prelude) + textwrap.dedent(script)
        return sh(folder / "venv/bin/python", "-c", text, cwd=folder, env={"PATH": os.devnull, **variables})

    run.site = site
    return run


@pytest.mark.slow
def test_it_has_the_functions_signature_and_errors(python):
    script = """
    import importlib.metadata, typing, my_model
    from my_model.errors import PirxError
    assert list(typing.get_type_hints(my_model.run)) == ["x", "options", "log", "scale", "return"]
    x, log = np.ones((3, 16), "f4"), np.int32([5])
    y, rest = my_model.run(x.astype(">f4", order="F"), {"row": -1}, scale=2, log=log)
    np.testing.assert_allclose(y, x @ np.load("weight.npy") * 2, atol=1e-4)
    assert [len(row) for row in rest["rows"]] == [1, 2, 3] and rest["picked"] == y[2, 0] and log == [6]
    assert type(rest["picked"]) is np.float32
    with raises(IndexError, "index 3 is out of bounds"): my_model.run(x, {"row": 3}, log, 1)
    with raises(TypeError, "`x` should be float32, not float64"): my_model.run(x.astype("f8"), {"row": 0}, log, 1)
    with raises(TypeError, "should be int64, not float64"): my_model.run(x, {"row": 0.5}, log, 1)
    with raises(ValueError, "size 3 along axis 1"): my_model.run(x[:, :3], {"row": 0}, log, 1)
    with raises(ValueError, "int64 cannot"): my_model.run(x, {"row": 2**70}, log, 1)
    with raises(PirxError, "`options` should be a dict with 'row'"): my_model.run(x, {}, log, 1)
    with raises(TypeError, "writable array"): my_model.run(x, {"row": 0}, [1], 1)
    with raises(TypeError, "masked"): my_model.run(np.ma.array(x), {"row": 0}, log, 1)
    print(log[0], importlib.metadata.version("my-model"))
    """
    assert python(script) == "6 1.2\n"


@pytest.mark.slow
def test_it_picks_its_instruction_set_at_load(python):
    script = """
    import my_model
    from numpy._core._multiarray_umath import __cpu_features__ as features
    x = np.random.default_rng(0).normal(size=(9, 16)).astype("f4")
    for missing in (None, "AVX512_SKX", "AVX2"):
        features.pop(missing, None)
        model = my_model.Model(threads=2)
        np.testing.assert_allclose(model.run(x, {"row": 0}, np.int32([0]), 1)[0], x @ np.load("weight.npy"), atol=1e-4)
        print(model.instruction_set)
    """
    assert list(dict.fromkeys(python(script).split())) == [target.name for target in supported_targets()]
    assert (python.site / "my_model" / "model.bin").stat().st_size < 1.1 * WEIGHT.nbytes


@pytest.mark.slow
def test_state_and_a_damaged_file(python):
    _, total, history = recorder()
    script = f"""
    import copy, pathlib, pickle, model_class as m
    total, history = {total!a}, {history!a}
    assert [m.run([10, 20], 1)[{ODD_NAME!a}] for _ in range(2)] == [22, 42]
    with raises(IndexError, "index 2"): m.run([10, 20], 2)
    with raises(ValueError, "rank 1, not 0"): m.set_state_dict({{total: [0, 0], history: 1}})
    with raises(ValueError, "no state 'x'"): m.set_state_dict({{"x": 1}})
    assert m.state_dict()[total].tolist() == [21, 42] and m.Model().state_dict()[total].tolist() == [1, 2]
    m.set_state_dict({{history: [100, 200]}})
    assert m.run([0, 0], 1)["count"] == 301
    model = m.Model()
    model.run([0, 0], 1)
    assert [each.run([0, 0], 1)["count"] for each in (copy.copy(model), pickle.loads(pickle.dumps(model)))] == [9, 9]
    m.reset_state()
    print(m.state_dict()[history])
    weights = pathlib.Path(m.__file__).with_name("model.bin")
    weights.write_bytes(weights.read_bytes()[:-1])
    with raises(m.errors.FileFormatError, "truncated"): m.Model()
    """
    assert python(script) == "[7]\n"


def test_hints_and_names_that_python_cannot_take():
    assert result_hint(trace_mixed()) == "tuple[NDArray[np.float32], dict[str, Any]]"
    program = pirx.trace(lambda *x: sum(x), *[pirx.Spec([], "uint8")] * 7)
    program.signature = type(program.signature)()
    for value, name in zip(program.inputs, ["a.b", "a_b", "class", "self", "0", "é", "ﬁ"], strict=True):
        value.name = name
    parameters = parameters_of(program)
    assert [each.name for each in parameters] == ["a_b_", "a_b", "class_", "self_", "x0", "é", "ufb01"]
    assert {each.hint for each in parameters} == {"np.uint8 | int"}


def test_there_is_no_wheel_for_webassembly(tmp_path):
    with pytest.raises(ValueError, match="a wheel is for aarch64-linux or x86_64-linux, not for wasm32"):
        pirx.export(np.negative, pirx.Spec([2]), file_name=tmp_path / "m.whl", target="wasm32")

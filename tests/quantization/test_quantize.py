import subprocess
import sys

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning
from pirx.runtime.introspection import compilation_stages
from tests.support.native import build

ops = pirx.ops


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def size(program):
    return sum(array.nbytes for array in program.parameters.values())


def run(program, *arguments, backend="numpy"):
    return pirx.Session(program, backend).run(*arguments)


TABLE, STACK, LEFT = normal(90, 64) / 8, normal(2, 64, 64) / 8, normal(32, 64)
FILTERS, TAPS, SPREAD = normal(64, 4, 3, 3) / 6, normal(64, 1, 5, 5) / 5, normal(64, 8, 2, 2)


def model(ids, image):
    """Weights as a table, tied, sliced, in a loop, on the left, and in three kinds of convolution."""
    features = ops.conv(ops.relu(ops.conv(image, FILTERS, padding=1)), TAPS, padding=2, groups=64)
    x = TABLE[ids] + features.mean(axis=(0, 2, 3))
    for _ in range(len(ids)):
        x = np.tanh(x @ STACK[0]) + x
    return {"scores": x @ STACK[1] @ TABLE.T, "left": LEFT @ x[0], "large": ops.conv_transpose(features, SPREAD)}


def arguments(seed):
    return np.random.default_rng(seed).integers(-90, 90, 3), normal(2, 4, 6, 6, seed=seed)


@pytest.fixture(scope="module")
def full():
    return pirx.trace(model, pirx.Spec(["n"], "int64"), pirx.Spec(["b", 4, 6, 6]))


@pytest.mark.parametrize(
    ("dtype", "count", "share", "bound"), [("int8", 0, 0.29, 0.03), ("int8", 8, 0.29, 0.03), ("float16", 0, 0.51, 1e-3)]
)
def test_it_is_small_and_close_and_survives_a_file(full, tmp_path, dtype, count, share, bound):
    before = str(full)
    small = pirx.quantize(full, dtype, list(map(arguments, range(count))) or None)
    small.verify()
    pirx.serialize_program(small, tmp_path / "m.json")
    loaded, wanted = pirx.load_program(tmp_path / "m.json"), model(*arguments(0))
    assert size(loaded) < share * size(full) and loaded.metadata == small.metadata and str(full) == before
    for backend in ("numpy", "native"):
        found = run(loaded, *arguments(0), backend=backend)
        assert all(0 < error(found[name], wanted[name]) < bound for name in wanted)
    assert compilation_stages(loaded)[1].count("px_multiply_integers(") == 4 * (dtype == "int8")


def separable(x):
    for shape, groups in (((16, 3, 3, 3), 1), ((16, 1, 3, 3), 16), ((20, 16, 1, 1), 1)):
        x = ops.relu(ops.conv(x, normal(*shape) / 4, padding=shape[2] // 2, groups=groups))
    return x


def test_calibrated_convolutions_pass_bytes_to_each_other_however_small_their_filters():
    x = normal(2, 3, 9, 9)
    small = pirx.quantize(pirx.trace(separable, x), "int8", [x])
    source = compilation_stages(small)[1]
    assert [source.count(word) for word in ("px_multiply_integers(", "px_depthwise_integers(", "gives_codes")] == [
        2,
        1,
        2,
    ]
    assert all(0 < error(run(small, x, backend=backend), separable(x)) < 0.03 for backend in ("numpy", "native"))


def test_a_row_keeps_its_size_and_its_trouble_to_itself():
    weight, x = normal(64, 32), normal(6, 64) * np.float32([1, 1e-30, 1e30, 0, 1, 1])[:, None]
    x[4, 5], x[5, 6] = np.nan, np.inf
    small = pirx.quantize(build(lambda x, w: x @ w, "f32[n,64]", w=weight), "int8")
    for backend in ("numpy", "native"):
        found = run(small, x, backend=backend)
        assert all(error(found[row].astype(float), x[row].astype(float) @ weight) < 0.02 for row in range(3))
        assert not found[3].any() and not np.isfinite(found[4:]).any()
        assert run(small, x[:0], backend=backend).shape == (0, 32)


def test_rows_of_one_sign_use_every_code():
    x, weight = abs(normal(50, 64)), np.eye(64, dtype="f4")
    small = pirx.quantize(build(lambda x, w: x @ w, "f32[n,64]", w=weight), "int8")
    for signed in (x, -x):
        assert (abs(run(small, signed) - signed) <= 0.501 * x.max(1, keepdims=True) / 255).all()


def test_a_calibrated_input_is_clipped_to_what_the_samples_showed():
    weight, x = normal(64, 32), normal(6, 64)
    small = pirx.quantize(build(lambda x, w: x @ w, "f32[n,64]", w=weight), "int8", [x])
    assert error(run(small, 9 * x), np.clip(9 * x, x.min(), x.max()) @ weight) < 0.02


@pytest.mark.parametrize("rows", [1, "n"])
def test_a_single_row_or_a_tied_table_keeps_small_inputs_beside_a_huge_one(rows):
    def head(x, ids, table):
        return (x if rows == 1 else x + 0 * table[ids]) @ table.T

    table, x = normal(90, 64), normal(1, 64)
    table[:, 0], x[0, 0] = 0, 300
    small = pirx.quantize(build(head, f"f32[{rows},64]", f"i64[{rows}]", table=table), "int8")
    assert error(run(small, x, [3], backend="native"), x @ table.T) < 0.02
    assert "px_multiply_integers(" in compilation_stages(small)[1]


def fragile():
    """One input channel of the second product is far larger than the rest, and counts for nothing."""
    boost, second = np.float32([3000, *[1] * 63]), normal(64, 64, seed=1)
    second[0] = 0
    return build(
        lambda x, first, second: (x @ first * boost) @ second, "f32[n,64]", first=normal(64, 64), second=second
    )


def test_samples_find_the_weight_that_must_stay_in_float():
    program, samples = fragile(), [normal(8, 64, seed=seed) for seed in range(5)]
    small = pirx.quantize(program, "int8", iter(samples))
    report = small.metadata["quantization"]
    assert [(layer["name"], layer["kept_in_float"]) for layer in report["layers"]] == [
        ("second", True),
        ("first", False),
    ]
    assert {name: array.dtype for name, array in small.parameters.items() if array.size > 64} == {
        "second": "f4",
        "first.int8": "i1",
    }
    measured = error(run(small, np.concatenate(samples)), run(program, np.concatenate(samples)))
    assert report["errors"] == {"output": pytest.approx(measured, rel=1e-3)} and measured < 0.02
    assert pirx.quantize(program, "int8", samples, tolerance=1).metadata["quantization"]["errors"]["output"] > 0.5
    assert size(pirx.quantize(program, "int8", samples, tolerance=0)) == size(program)


def test_other_samples_change_only_parameters():
    first, second = (pirx.quantize(fragile(), "int8", [normal(8, 64, seed=seed)], tolerance=1) for seed in (0, 1))
    assert compilation_stages(first)[1] == compilation_stages(second)[1]
    assert first.parameters["first.int8.input0.scale"] != second.parameters["first.int8.input0.scale"]


def test_state_and_written_arguments_are_kept_and_samples_are_not_changed():
    class Filter:
        def __init__(self):
            self.memory, self.weight = np.zeros((32, 64), "f4"), normal(64, 64) / 16

        def __call__(self, x, log):
            log += 1
            self.memory = np.tanh(self.memory @ self.weight + x)
            return self.memory.sum(0), [self.memory[: i + 1, 0] for i in range(int(log[0]))]

    samples = [{"x": normal(64, seed=seed), "log": np.zeros(1, "f4")} for seed in range(4)]
    small = pirx.quantize(pirx.trace(Filter(), pirx.Spec([64]), pirx.Spec([1])), "int8", samples)
    session, plain, log = pirx.Session(small, "numpy"), Filter(), np.zeros(1, "f4")
    for sample in samples:
        assert 0 <= error(session.run(sample["x"], log)[0], plain(sample["x"], log.copy())[0]) < 0.02
    assert log == 4 and not samples[0]["log"] and small.metadata["quantization"]["errors"]["log"] == 0
    assert sorted(array.dtype.name for array in small.parameters.values() if array.size > 64) == ["float32", "int8"]


@pytest.mark.parametrize(("dtype", "factor"), [("float16", 1e5), ("float16", 1e-7), ("int8", np.inf)])
def test_a_weight_that_the_dtype_cannot_hold_stays(dtype, factor):
    program = build(lambda x, w: x @ w, "f32[1,64]", w=normal(64, 32) * np.float32(factor))
    with pytest.warns(PirxWarning, match="no large float32 weights"):
        np.testing.assert_equal(pirx.quantize(program, dtype).parameters, program.parameters)


def test_codes_are_not_quantized_again(full):
    small = pirx.quantize(full, "int8")
    with pytest.warns(PirxWarning, match="no large float32 weights"):
        assert size(pirx.quantize(small, "int8")) == size(small)


def test_bad_arguments():
    program = fragile()
    for given, message in [
        ((program, "int4"), '"int8" or "float16", not \'int4\''),
        ((program, "int8", []), "`samples` is empty"),
        ((program, "int8", {"x0": normal(1, 64)}), "list of samples, not a dict"),
        ((program, "int8", [normal(1, 63)]), r"`x0` should be f32\[n,64\]"),
        ((model, "int8"), "expected a Program"),
    ]:
        with pytest.raises(pirx.PirxError, match=message):
            pirx.quantize(*given)
    with pytest.raises(ValueError, match="`tolerance` should be"):
        pirx.quantize(program, "int8", tolerance=np.nan)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_onnx_stays_small_and_runs_in_onnx_runtime(full, tmp_path, dtype):
    import onnxruntime

    small, (ids, image) = pirx.quantize(full, dtype), arguments(5)
    pirx.export(small, file_name=tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < size(small) + 20_000
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"ids": ids, "image": image})
    assert all(error(*pair) < 1e-3 for pair in zip(found, run(small, ids, image).values(), strict=True))


@pytest.mark.slow
def test_the_command_reports_and_writes(tmp_path):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "pirx", *words], cwd=tmp_path, capture_output=True, text=True)

    pirx.serialize_program(fragile(), tmp_path / "m.json")
    np.savez(tmp_path / "a.npz", x0=normal(8, 64))
    done = command("quantize", "m.json", "q.json", "--samples", "a.npz", "--samples", "a.npz")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [rows[1][0], rows[4][::2], rows[5][::2]] == ["output", ["second", "float32"], ["first", "int8"]]
    assert done.stderr == "pirx: wrote q.json: 0.021 MB of weights, from 0.033 MB\n"
    assert "first.int8" in command("inspect", "q.json").stdout
    assert "one of the inputs" in command("quantize", "m.json", "m.json").stderr
    assert command("quantize", "m.json", "q.json", "--dtype", "int3").returncode == 2


def test_one_row_of_a_table_that_is_scaled_by_column_keeps_its_shape():
    program = pirx.trace(lambda x, at: (x @ TABLE, TABLE[at]), pirx.Spec([2, 90]), pirx.Spec([], "int64"))
    _, row = run(pirx.quantize(program, "int8"), normal(2, 90), 3)
    assert row.shape == (64,) and error(row, TABLE[3]) < 0.02


def test_a_complex_output_is_judged_by_its_norm():
    program, x = pirx.trace(lambda x: (x @ TABLE) * 1j, pirx.Spec([2, 90])), normal(2, 90)
    small = pirx.quantize(program, "int8", [x])
    assert size(small) < size(program) / 3
    assert small.metadata["quantization"]["errors"]["output"] == pytest.approx(
        error(run(small, x), run(program, x)), 1e-3
    )

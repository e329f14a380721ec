"""model.bin is no larger than its weights, and a library makes its table from it."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pirx
from pirx.deploy import model_bin
from pirx.deploy.building import find_toolchain
from pirx.errors import ArgumentError
from pirx.ir.types import type_of
from pirx.native.codegen.translation import translate
from pirx.native.codegen.weights import LAYOUTS, Step, WeightPlan, laid_out, laid_out_size
from pirx.native.target import AVX2, AVX512, GENERIC, NEON
from pirx.passes.rebuild import rebuild
from pirx.serialize.content import reader_of
from tests.support.device import Package
from tests.support.native import build

ops = pirx.ops


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


@settings(max_examples=60)
@given(
    st.sampled_from(sorted(LAYOUTS)),
    st.sampled_from([AVX512, AVX2, NEON, GENERIC]),
    st.integers(1, 140),
    st.integers(1, 5),
)
def test_a_layout_is_the_same_in_ops_as_in_numpy(layout, target, outputs, inputs):
    array = normal(inputs, outputs) if "matrix" in layout else normal(outputs, inputs, 3, 3)
    array = (array * 30).astype("int8") if "quads" in layout else array
    (expected,) = WeightPlan(target, [Step("constant", (), {"value": array})], [(0, layout)]).prepare({})
    program = build(lambda x: laid_out(x, layout, target), str(type_of(array)))
    np.testing.assert_allclose(pirx.Session(program, "numpy").run(array), expected.ravel(), rtol=0, atol=1e-6)
    assert laid_out_size(program.inputs[0].type, layout, target) == expected.size


def growing(seed):
    """Each of its weights is larger as the kernels take it."""

    def function(image, ids, filters, tied, half, codes, stacked, narrow):
        x = tied[ids] @ tied.T @ half.astype("float32") @ (codes.astype("float32") * np.float32(0.01))
        return (
            ops.conv(image, filters, padding=1),
            x @ stacked[0] @ stacked[1] + stacked[ids[0] % 2, :3],
            narrow.T @ x[0, :1].repeat(900),
            x[0, :1].repeat(900)[None] @ narrow,
        )

    weights = {
        "filters": normal(21, 19, 3, 3, seed=seed),
        "tied": normal(70, 30, seed=seed),
        "half": normal(70, 50, dtype="float16", seed=seed),
        "codes": (normal(50, 40, seed=seed) * 30).astype("int8"),
        "stacked": normal(2, 40, 40, seed=seed),
        "narrow": normal(900, 5, seed=seed),
    }
    return build(function, "f32[1,19,12,12]", "i64[3]", **weights)


@pytest.mark.slow
def test_weights_are_stored_small_and_either_version_opens(tmp_path):
    program, arguments = growing(0), (normal(1, 19, 12, 12), np.int64([5, 69, 0]))
    package = Package(program, tmp_path / "m")
    path, weights = package.folder / "model.bin", sum(array.nbytes for array in program.parameters.values())
    assert path.stat().st_size < 1.05 * weights and path.read_bytes()[8] == 2
    package.assert_agrees(arguments)

    package.program = retrained = growing(1)
    translation = translate(rebuild(retrained), find_toolchain(None).target)
    compact, (table,) = model_bin.store([translation], retrained)
    whole = model_bin.file_content(table.format, lambda: translation.weights.prepare(retrained.parameters))
    compact, whole = reader_of(compact).read(), reader_of(whole).read()
    assert whole[8] == 1 and len(whole) > 1.5 * weights
    for content in (compact, whole):
        path.write_bytes(content)
        package.assert_agrees(arguments)
    path.write_bytes(compact[:8] + b"\1" + compact[9:])
    assert "another model" in package.command("model.bin", "in0.npy", "in1.npy").stderr

    Package(pirx.trace(np.negative, pirx.Spec([2])), package.folder)
    assert not {"loader.c", "winograd.c"} & {source.name for source in package.folder.glob("src/*")}


def test_small_savings_add_up():
    weights = {f"w{index}": normal(40, 5, seed=index) for index in range(20)}
    program = build(lambda x, *weights: [x @ w for w in weights], "f32[n,40]", **weights)
    assert len(model_bin.store([translate(program, AVX2)], program)[0]) < 1.1 * 20 * 40 * 5 * 4


def test_weights_that_do_not_grow_stay_in_version_1():
    program = build(lambda x, w: x @ w, "f32[n,16]", w=normal(16, 64))
    content, (table,) = model_bin.store([translate(program, AVX2)], program)
    assert (reader_of(content).read()[8], len(content), table.loader) == (1, 64 + 16 * 64 * 4, None)


@pytest.mark.parametrize("targets", [[AVX2], [AVX2, GENERIC]])
def test_the_bytes_do_not_depend_on_how_many_weights_are_packed_at_once(targets, monkeypatch):
    program = rebuild(growing(0))
    content, _ = model_bin.store([translate(program, target) for target in targets], program)
    at_once = reader_of(content).read()
    monkeypatch.setattr(model_bin, "_BATCH_BYTES", 1)
    assert reader_of(content).read() == at_once and len(at_once) == len(content)


def test_weights_that_change_while_they_are_written_are_refused():
    program = build(lambda x, w: x @ w, "f32[n,16]", w=normal(16, 64))
    content, _ = model_bin.store([translate(program, AVX2)], program)
    program.parameters["w"][0, 0] += 1
    with pytest.raises(ArgumentError, match="changed while they were saved"):
        reader_of(content).read(len(content))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "file_format"), [("m", "LITE"), ("m.tar.gz", "LITE"), ("m.whl", "WHEEL")])
def test_an_export_never_holds_a_second_copy_of_the_weights(name, file_format, tmp_path, monkeypatch):
    def layers(x, *weights):
        for index, w in enumerate(weights):
            x = x @ (w.T if index % 2 else w)
        return x

    def export():
        pirx.export(program, file_name=tmp_path / name, file_format=file_format)

    weights = {f"w{index}": np.full((1024, 1024), index, "float32") for index in range(16)}
    program = build(layers, "f32[n,1024]", **weights)
    monkeypatch.setattr(model_bin, "_BATCH_BYTES", 1 << 22)
    export()  # imports and compiles, and leaves a package for the next export to compare with
    program.parameters["w15"][0, 0] = -1
    tracemalloc.start()
    try:
        export()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.3 * sum(array.nbytes for array in weights.values())

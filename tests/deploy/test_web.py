"""WebAssembly packages, in Node.js."""

import itertools
import sys

import numpy as np
import pytest

import pirx
from pirx.ir import ListType
from pirx.ir.program import result_structure
from tests.support import capture_cases
from tests.support.device import ODD_NAME, Package, recorder, tuned_network
from tests.support.native import merge
from tests.support.samples import SIZES, sample_cases
from tests.support.sampling import sample
from tests.support.web import WebPackage

pytestmark = pytest.mark.slow
GROUPS = 12


@pytest.mark.parametrize("group", sample(range(GROUPS), 1))
def test_every_primitives_samples(group, tmp_path):
    cases = sample_cases()[group::GROUPS]
    package = WebPackage(merge(case.program for case in cases), tmp_path / "model")
    choices = itertools.product(SIZES, (False, True))
    package.assert_agrees(*([array for case in cases for array in case.inputs(*choice)] for choice in choices))


@pytest.mark.parametrize("case", sample(capture_cases.CASES, 4), ids=lambda case: case.name)
def test_a_capture_case(case, tmp_path):
    program = pirx.trace(case.fn, *(pirx.Spec(*spec) for spec in case.specs))
    assert not any(isinstance(value.type, ListType) for value in program.outputs)
    results = WebPackage(program, tmp_path / "model").runs(*case.samples)
    for arguments, outputs in zip(case.samples, results, strict=True):
        assert capture_cases.matches(
            result_structure(program).build(iter(outputs)), capture_cases.expected(case, arguments)
        )


def test_the_tuned_kernels(tmp_path):
    network, x = tuned_network()
    ((result,),) = WebPackage(pirx.trace(network, pirx.Spec(["n", 3, 28, 28])), tmp_path / "model").runs([x])
    np.testing.assert_allclose(result, network(x), rtol=1e-3, atol=1e-3)


def test_state_errors_and_odd_names(tmp_path):
    program, total, history = recorder()
    script = """
    const { total, history, odd, path } = given, weights = readFileSync(path);
    const failure = (code, message, fault = "") => ({ constructor: PirxError, code, message, fault });
    const damaged = Uint8Array.from(weights, (byte, at) => byte ^ (at === 70));
    await assert.rejects(load({ weights: damaged }), failure("INVALID_MODEL", /checksum/));
    await assert.rejects(load({ weights: weights.subarray(0, 70) }), failure("INVALID_MODEL", /truncated/));
    await assert.rejects(load({ weights: new ArrayBuffer(0) }), failure("INVALID_MODEL", /empty/));
    await assert.rejects(load({ weights: "none.bin" }), failure("INVALID_MODEL", /cannot read none.bin/));
    await assert.rejects(load({ code: weights }), failure("INVALID_MODEL", /wasm is damaged/));

    const model = await load({ weights: path }), x = { data: Float32Array.of(0, 10, 20).subarray(1), shape: [2] };
    const at = (index) => ({ data: BigInt64Array.of(index), shape: [] }), index = at(1n);
    assert.deepEqual(model.inputs[0], { name: "x", dtype: "float32", shape: [2] });
    const first = model.run({ x, index });
    assert.deepEqual(model.run({ x, index }).count, at(9n));
    assert.deepEqual(first[odd], { data: Float32Array.of(22), shape: [] });
    assert.throws(() => model.run({ x, index: at(2n) }), failure("RUN_FAULT", /index 2 is out of/, "IndexError"));
    for (const [inputs, message] of [
      [{ x }, /`index` is missing/],
      [{ x, index, y: x }, /no input `y`/],
      [[x, index], /expected an object/],
      [{ index, x: null }, /Float32Array, not Null|not Undefined/],
      [{ index, x: { ...x, data: [1, 2] } }, /Float32Array, not Array/],
      [{ index, x: { ...x, data: new Int32Array(2) } }, /Float32Array, not Int32Array/],
      [{ index, x: { ...x, shape: [2.5] } }, /array of integers/],
      [{ index, x: { ...x, shape: [1, 2] } }, /rank 1, not 2/],
      [{ index, x: { ...x, shape: [2 ** 32 + 2] } }, /size 4294967298/],
      [{ index, x: { ...x, data: new Float32Array(3) } }, /12 bytes/],
    ]) assert.throws(() => model.run(inputs), failure("INVALID_ARGUMENT", message));
    const wrapping = { data: new BigInt64Array(0), shape: [2 ** 29] };
    assert.throws(() => model.setState({ [total]: x, [history]: wrapping }), failure("INVALID_ARGUMENT", /0 bytes/));
    assert.deepEqual(model.getState()[total].data, Float32Array.of(21, 42));

    model.setState({ [history]: { data: new BigInt64Array(3e6).fill(1n), shape: [3e6] } }); // the memory grows
    assert.deepEqual(model.run({ x, index }).count, at(3000001n));
    model.resetState();
    assert.deepEqual(model.run({ x, index }), first);
    console.log("done");
    """
    package = WebPackage(program, tmp_path / "my model-é")
    given = {"total": total, "history": history, "odd": ODD_NAME, "path": str(package.folder / "model.bin")}
    assert package.script(script, given) == "done\n"


def test_memory_that_32_bits_cannot_address_is_an_error(tmp_path):
    package = WebPackage(pirx.trace(lambda n: np.arange(n), pirx.Spec([], "int64")), tmp_path / "m")
    script = """
    const model = await load(), run = (n) => model.run({ n: { data: BigInt64Array.of(n), shape: [] } }).output;
    for (const n of [2n ** 29n, 2n ** 29n + 1n, 2n ** 32n]) assert.throws(() => run(n), { code: "OUT_OF_MEMORY" });
    console.log(run(3n).data.join());
    """
    assert package.script(script) == "0,1,2\n"


def test_refusals(tmp_path, monkeypatch):
    program = pirx.trace(np.negative, pirx.Spec([2]))
    Package(program, tmp_path / "m")
    with pytest.raises(FileExistsError, match="not a pirx package of this kind"):
        WebPackage(program, tmp_path / "m")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(pirx.PirxError, match=r"wasm32. Install pirx's `cc` extra \(the package ziglang\)\.$"):
        WebPackage(program, tmp_path / "other")

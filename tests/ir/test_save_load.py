"""Eight programs from the static-graph builder: saved, loaded, compared op by op and run, as either program type."""

import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import pirx
from pirx import static
from pirx.errors import PirxWarning
from pirx.legacy import LegacyProgram, to_pir

X, Y = np.arange(6, dtype="float32").reshape(6, 1), np.full((6, 1), 2.5, "float32")


class Built(NamedTuple):
    fetches: list
    runs: list
    """Pairs of a feed and what NumPy computes from it."""


def save_load(program, trains=False):
    with static.program_guard(program):
        x = static.full([1, 512, 64], 0.5)
        x.stop_gradient = not trains
        out = x @ static.full([64, 64], 0.5) + static.full([64], 1.0)
    assert out.stop_gradient is not trains
    return Built([out], [({}, [np.full((1, 512, 64), 17, "float32")])])


def save_no_trainable(program):
    return save_load(program, trains=True)


def builtin_save(program):
    with static.program_guard(program):
        out = np.concatenate(np.split(static.data("x", [4, 5], "int32"), 2, axis=0), axis=1)
    x = np.arange(20, dtype="int32").reshape(4, 5)
    return Built([out], [({"x": x}, [np.hstack([x[:2], x[2:]])])])


def if_with_single_output(program, reduce=np.all):
    with static.program_guard(program):
        x, y = static.data("x", [6, 1], "float32"), static.data("y", [6, 1], "float32")
        predicate = reduce(x < y)
        out = pirx.cond(predicate, lambda: x + y, lambda: x - y)
    return Built([out, predicate], [({"x": X, "y": Y}, [X - Y, np.False_]), ({"x": -X, "y": Y}, [Y - X, np.True_])])


def if_with_multiple_output(program, reduce=np.all):
    first = if_with_single_output(program, reduce)
    with static.program_guard(program):
        is_legacy = isinstance(program, LegacyProgram)  # whose branch is several ops
        predicate = first.fetches[1] if is_legacy else program.global_block().ops[-1].operand_source(0)
        outs = pirx.cond(
            predicate,
            lambda: (static.full([1, 2], 1.0), static.full([2, 3], 1, "int64")),
            lambda: (static.full([1, 2], 3.0), static.full([2, 3], 2, "int64")),
        )
    values = [(3, 2), (1, 1)]
    runs = [
        (feed, [want[0], np.full((1, 2), a, "float32"), np.full((2, 3), b)])
        for (feed, want), (a, b) in zip(first.runs, values, strict=True)
    ]
    return Built([first.fetches[0], *outs], runs)


def while_base(program):
    def body(i, ten):
        return pirx.while_loop(lambda i, ten: i < ten, lambda i, ten: [i + 3, ten], [i + 1, ten])

    with static.program_guard(program):
        out = pirx.while_loop(
            lambda i, ten: i < ten, body, [static.full([1], 0, "int64"), static.full([1], 10, "int64")]
        )
    return Built(out, [({}, [np.array([10]), np.array([10])])])


def get_used_external_value(program):
    with static.program_guard(program):
        x, y = static.data("x", [6, 1], "float32"), static.data("y", [6, 1], "float32")
        start = [static.full([1], 0, "int64"), static.full([6, 1], 0.0)]
        out = pirx.while_loop(lambda i, total: i < 10, lambda i, total: [i + 1, total + (x + y)], start)
    return Built(out, [({"x": X, "y": Y}, [np.array([10]), (X + Y) * 10])])


def nested_net_function(init, sums, full):
    def inner(j, init, sums):
        init = init + 1
        return [j + 1, init, sums + init]

    def outer(i, j, init, sums):
        j, init, sums = pirx.while_loop(lambda j, init, sums: j < 3, inner, [j, init, sums])
        return [i + 1, j, init, sums + init]

    return pirx.while_loop(lambda i, *_: i < 2, outer, [full([1], 0, "int64"), full([1], 0, "int64"), init, sums])


def nested_net(program):
    with static.program_guard(program):
        out = nested_net_function(static.data("init", [3, 3]), static.data("sums", [3, 3]), static.full)
    init, sums = np.arange(18, dtype="float32").reshape(2, 3, 3)
    want = [np.array([2]), np.array([3]), init + 3, sums + 5 * init + 12]
    return Built(out, [({"init": init, "sums": sums}, want)])


PROGRAMS = [
    save_load,
    save_no_trainable,
    builtin_save,
    if_with_single_output,
    if_with_multiple_output,
    while_base,
    get_used_external_value,
    nested_net,
]


def assert_runs(program, built, backend="numpy"):
    for feed, wanted in built.runs:
        for got, want in zip(static.Executor(backend).run(program, feed, built.fetches), wanted, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def assert_same_ops(a, b):
    assert [str(arg.type) for arg in a.args] == [str(arg.type) for arg in b.args]
    for one, two in zip(a.ops, b.ops, strict=True):
        assert (one.name, [r.type for r in one.results]) == (two.name, [r.type for r in two.results])
        assert [value.name for value in one.operands] == [value.name for value in two.operands]
        for inner in zip(one.blocks(), two.blocks(), strict=True):
            assert_same_ops(*inner)


@pytest.mark.parametrize("build", PROGRAMS)
def test_saved_and_loaded(build, tmp_path):
    program, loaded = static.Program(), static.Program()
    built = build(program)
    pirx.serialize_program(program, tmp_path / "m.json", pir_version=1)
    pirx.deserialize_program(tmp_path / "m.json", loaded, pir_version=1)
    assert_same_ops(program.global_block(), loaded.global_block())
    pirx.testing.assert_same_program(program, loaded)
    for backend in ("numpy", "native"):
        assert_runs(loaded, built, backend)


@pytest.mark.parametrize("trainable", [True, False])
def test_trainable_keeps_or_drops_the_marks(trainable, tmp_path):
    program = static.Program()
    save_no_trainable(program)
    pirx.serialize_program(program, tmp_path / "m.json", trainable=trainable)
    assert pirx.deserialize_program(tmp_path / "m.json").global_block().ops[-1].result(0).stop_gradient is not trainable


@pytest.mark.parametrize("build", [if_with_single_output, if_with_multiple_output])
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_predicate_of_six_elements_saves_but_does_not_run(build, backend, tmp_path):
    program = static.Program()
    with pytest.warns(PirxWarning, match=r"shape \[6, 1\]"):
        built = build(program, reduce=lambda predicate: predicate)
    pirx.serialize_program(program, tmp_path / "m.json")
    with pytest.raises(ValueError, match=r"\.all\(\).*\.any\(\).*np\.where"):
        assert_runs(pirx.deserialize_program(tmp_path / "m.json"), built, backend)


@pytest.mark.parametrize("build", PROGRAMS)
@pytest.mark.parametrize("api", [True, False])
@pytest.mark.parametrize("in_executor", [True, False])
def test_under_all_four_flag_settings(build, api, in_executor):
    with pirx.flags.guard(enable_pir_api=api, enable_pir_in_executor=in_executor):
        program = static.Program()
        assert type(program) is (pirx.Program if api else LegacyProgram)
        assert_runs(program, build(program))


def save_each_as_legacy(folder):
    for build in PROGRAMS:
        program = static.Program()
        built, path = build(program), f"{folder}/{build.__name__}.json"
        with pytest.raises(TypeError) as caught:
            pirx.serialize_program(program, path)
        for words in ("LegacyProgram", "is False", "FLAGS_enable_pir_api=True", "pirx.legacy.to_pir"):
            assert words in str(caught.value)
        pirx.serialize_program(to_pir(program), path)
        assert_runs(pirx.deserialize_program(path), built)


def test_with_the_flag_off_in_the_environment_a_save_names_its_cure(tmp_path):
    script = "import sys; from tests.ir.test_save_load import save_each_as_legacy as run; run(sys.argv[1])"
    environment = os.environ | {"FLAGS_enable_pir_api": "False"}
    subprocess.run([sys.executable, "-c", script, str(tmp_path)], env=environment, check=True)
    assert len(list(tmp_path.glob("*.json"))) == len(PROGRAMS)

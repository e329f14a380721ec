import numpy as np
import pytest

import pirx
from pirx import static
from pirx.legacy import LegacyProgram
from pirx.static import executor


@pytest.fixture(params=[(True, True), (False, True), (False, False)], ids=["ssa", "translated", "legacy"])
def program(request):
    with pirx.flags.guard(enable_pir_api=request.param[0], enable_pir_in_executor=request.param[1]):
        yield static.Program()


def run(program, feed, fetch_list):
    return [array.tolist() for array in static.Executor("numpy").run(program, feed, fetch_list)]


def test_fetches_values_names_sizes_and_views(program):
    with static.program_guard(program):
        x = static.data("x", [-1, 2], "int64")
        doubled = x * 2
        row = doubled[0]
        doubled[0, 1] = 7
        rows = x.shape[0] + 1
    assert run(program, {"x": np.array([[1, 2], [3, 4]])}, [doubled, row, rows, "x"]) == [
        [[2, 7], [6, 8]],
        [2, 7],
        3,
        [[1, 2], [3, 4]],
    ]
    assert isinstance(program, static.Program)


def test_runs_inside_the_guard_and_after_more_is_built(program):
    runner, feed = static.Executor("numpy"), {"x": np.float32([1, 2])}
    with static.program_guard(program):
        y = static.data("x", [2]) + 1
        assert runner.run(program, feed, [y])[0].tolist() == [2, 3]
    with static.program_guard(program):
        z = y * y
    assert runner.run(program, feed, z)[0].tolist() == [4, 9]


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_parameters_save_load_and_reach_a_warm_executor(program, protocol, tmp_path):
    with static.program_guard(program):
        w = static.create_parameter([2, 2], name="w", value=[[1, 2], [3, 4]])
        out = static.data("x", [2]) @ w + static.create_parameter([2])
    assert not w.stop_gradient and not out.stop_gradient
    runner, feed = static.Executor("numpy"), {"x": np.float32([1, 1])}
    static.save(program, tmp_path / "model", pickle_protocol=protocol)
    program.set_state_dict({"w": np.zeros((2, 2)), "parameter_0": np.ones(2)})
    assert runner.run(program, feed, [out])[0].tolist() == [1, 1]
    static.load(program, tmp_path / "model")
    assert runner.run(program, feed, [out])[0].tolist() == [4, 6]
    program.parameters["w"] *= 2
    assert runner.run(program, feed, [out])[0].tolist() == [8, 12]


def test_a_layer_builds_with_its_parameters(program):
    layer = pirx.nn.Sequential(pirx.nn.Linear(2, 3), pirx.nn.ReLU())
    with static.program_guard(program):
        out = layer(static.data("x", ["n", 2]))
    assert program.state_dict().keys() == layer.state_dict().keys()
    x = np.float32([[1, -2]])
    np.testing.assert_allclose(run(program, {"x": x}, [out])[0], layer(x), rtol=1e-6)


def test_a_legacy_program_is_translated_once_per_version(monkeypatch):
    translations = []
    monkeypatch.setattr(executor, "to_pir", lambda *args: translations.append(1) or pirx.legacy.to_pir(*args))
    with pirx.flags.guard(enable_pir_api=False):
        program, runner = static.Program(), static.Executor("numpy")
        for expected in (1, 2):
            with static.program_guard(program):
                out = static.full([1], expected) + 1
            for _ in range(3):
                runner.run(program, {}, [out])
            assert len(translations) == expected


def test_stop_gradient_spreads_when_it_is_set_later():
    with static.program_guard(static.Program()):
        x = static.data("x", [2])
        y = pirx.while_loop(lambda v: v.sum() < 9, lambda v: [v * 2], [np.tanh(x)])[0]
        assert y.stop_gradient
        x.stop_gradient = False
        assert not y.stop_gradient
        assert (y > 0).stop_gradient


@pytest.mark.parametrize(("api", "other"), [(True, LegacyProgram), (False, pirx.Program)])
def test_a_program_of_the_other_type_names_the_flag(api, other):
    with pirx.flags.guard(enable_pir_api=api), pytest.raises(TypeError, match=f"FLAGS_enable_pir_api is {api}"):
        static.program_guard(other()).__enter__()


def test_mistakes_name_their_cause(program):
    with pytest.raises(ValueError, match="program_guard"):
        static.data("x", [1])
    with static.program_guard(program):
        x = static.data("x", [1])
        with pytest.raises(ValueError, match="two inputs are named 'x'"):
            static.data("x", [1])
        with pytest.raises(pirx.PirxError, match=r"shape \[3\] cannot fill a parameter of \[2\]"):
            static.create_parameter(2, value=[1, 2, 3])
        with pytest.raises(pirx.PirxError, match="sizes are fixed"):
            static.create_parameter([-1, 2])
    with pytest.raises(pirx.PirxError, match="`feed` should be a dict"):
        run(program, [np.float32([1])], [x])
    with pytest.raises(pirx.PirxError, match="takes what"):
        static.save("model", program)
    with pytest.raises(pirx.PirxError, match="maps names to arrays"):
        program.set_state_dict([])
    with pytest.raises(pirx.PirxError, match="nowhere"):
        run(program, {"x": np.float32([1])}, ["nowhere"])
    with pytest.raises(pirx.PirxError, match="x"):
        run(program, {}, [x])
    with pytest.raises(pirx.PirxError, match="outside its `program_guard`"):
        x + 1


def test_the_executor_follows_each_edit_of_an_attribute():
    program, executor = static.Program(), static.Executor("numpy")
    with static.program_guard(program):
        y = static.data("x", [1]) + np.float32([0])
    constant = next(op for op in program.walk() if op.name == "constant")
    for number in range(20):
        constant.attrs["value"] = None  # frees the old array, whose id the new one may then take
        constant.attrs["value"] = np.float32([number])
        assert executor.run(program, {"x": np.float32([0])}, [y])[0] == number

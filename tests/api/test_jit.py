import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import pirx


@pirx.jit(static="axis", backend="numpy")
def clipped(x, limit=1.0, *, mode="sum", bias=None, axis=0):
    total = x.sum(axis) if mode == "sum" else x.max(axis)
    if bias is not None:
        total = total + bias["value"]
    return np.minimum(total, limit) if limit > 0 else total


def test_sizes_and_numbers_are_inputs_and_the_rest_selects_a_trace():
    x = np.float32([[1, 2], [3, 4]])
    assert clipped(x).tolist() == [1, 1]
    first = clipped.program
    result = clipped(np.ones((5, 3), "float32"), limit=-1.0)
    assert (result.tolist(), result.dtype, clipped.program) == ([5, 5, 5], np.float32, first)
    assert [value.name for value in first.inputs] == ["x", "limit"]
    for arguments in ({"mode": "max"}, {"axis": 1}, {"bias": {"value": 2}}, {"limit": 9}):
        np.testing.assert_array_equal(clipped(x, **arguments), clipped.__wrapped__(x, **arguments), strict=True)
        assert clipped.program is not first
    assert clipped(x.astype("int64"), 1).dtype == np.int64


def test_runs_natively_writes_back_and_ignores_the_flags(tmp_path):
    @pirx.jit
    def fill(out, *values):
        for i in range(len(out)):
            out[i] = values[0] * i + values[1]

    out = np.zeros(3)
    with pirx.flags.guard(enable_pir_api=False):
        assert fill(out, 2, 0.5) is None
    assert out.tolist() == [0.5, 2.5, 4.5]
    pirx.serialize_program(fill.program, tmp_path / "m.json")


class Scaler:
    def __init__(self, gain):
        self.gain = np.array([gain])

    @pirx.jit(backend="numpy")
    def apply(self, x):
        return x * self.gain


def test_methods_nested_calls_and_pickle():
    assert [Scaler(gain).apply(np.ones(1)).item() for gain in (2.0, 3.0)] == [2, 3]
    program = pirx.trace(lambda x: clipped(x, 3.0), pirx.Spec(["n"]))
    assert pirx.Session(program, "numpy").run(np.float32([2, 2])) == 3
    assert pickle.loads(pickle.dumps(clipped)) is clipped


class Shifted(Scaler):
    def apply(self, x):
        return super().apply(x) + 1

    @pirx.jit(backend="numpy")
    def __call__(self, x, act=np.negative):
        return act(x * self.gain)


def test_each_instance_has_its_own_arrays_and_overrides_hold():
    model, x = Shifted(2.0), np.ones(1)
    assert [model.apply(x).item() for _ in range(2)] == [3, 3]
    twin = copy.copy(model)
    twin.gain = model.gain * 2
    assert (model(x).item(), twin(x).item()) == (-2, -4)
    first = model.__call__.program
    model(x)
    assert model.__call__.program is first is not None


def test_mistakes_name_their_cause():
    with pytest.raises(ValueError, match=r"`static` names \['axes'\]"):
        pirx.jit(lambda x, axis: x, static=["axes"])
    with pytest.raises(ValueError, match="`backend` should be"):
        pirx.jit(len, backend="gpu")
    with pytest.raises(TypeError, match="`x` is of type object"):
        clipped(np.ones(2, object))
    with pytest.raises(TypeError, match="missing a required argument"):
        clipped()


GAIN, SETTINGS = 2.0, {"shift": 1.0}


class Model:
    def __init__(self):
        self.weight, self.large, self.is_training, self.steps = np.ones(2), np.ones(100_000), True, 0

    @pirx.jit(backend="numpy")
    def predict(self, x):
        y = x * self.weight * GAIN + SETTINGS["shift"] + self.large[0]
        return y / 2 if self.is_training else y


@pytest.mark.parametrize(
    "change",
    [
        lambda model, patch: patch.setitem(globals(), "GAIN", 3.0),
        lambda model, patch: patch.setitem(SETTINGS, "shift", 5.0),
        lambda model, patch: setattr(model, "is_training", False),
        lambda model, patch: setattr(model, "weight", np.zeros(2)),
        lambda model, patch: model.weight.put(1, 7),
        lambda model, patch: np.multiply(model.large, 3, out=model.large),
    ],
)
def test_a_change_to_what_the_trace_read_is_seen(change, monkeypatch):
    model, x = Model(), np.float64([1, 2])
    before = model.predict(x)
    change(model, monkeypatch)
    assert model.predict(x).tolist() == Model.predict.__wrapped__(model, x).tolist() != before.tolist()


def test_other_changes_keep_the_trace_and_it_does_not_keep_its_instance_alive():
    model, x = Model(), np.float64([1, 2])
    model.predict(x)
    first = model.predict.program
    model.steps += 1
    model.predict(x)
    assert model.predict.program is first
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_tracing_again_and_again_warns():
    label = ""
    shifted = pirx.jit(lambda x: x + len(label), backend="numpy")
    with pytest.warns(pirx.errors.PirxWarning, match="each time that `label` changes"):
        for label in ("a" * count for count in range(9)):
            assert shifted(1) == 1 + len(label)


@pytest.mark.parametrize("use", [lambda: pirx.jit(3), lambda: pirx.cond(True, 3, 4), lambda: pirx.while_loop(1, 2, [])])
def test_what_is_no_function_is_named(use):
    with pytest.raises(pirx.PirxError, match=r"function.*not a int"):
        use()


def test_debug_keeps_a_static_argument_fixed():
    @pirx.jit(static="axis")
    def total(axis, x, scale):
        return x.sum(axis) * scale

    x = np.arange(6.0).reshape(2, 3)
    assert pirx.debug(total, 1, scale=2.0, x=x).result.tolist() == [6, 24]

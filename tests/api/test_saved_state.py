"""What a traced function changes outside itself is its program's state. Programs call each other."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirx
from pirx.errors import ArgumentError, ArgumentTypeError, RunError, TraceError, VerifyError
from pirx.ir import parse_program
from pirx.ir.printer import format_program
from tests.support.native import assert_close
from tests.support.twins import module_of

VECTOR = pirx.Spec(["n"], "float64")
RUNS = [np.array([1.0, 2.0, 3.0]), np.array([-4.0, 0.5, 1.0]), np.array([9.0, -2.0, 2.0]), np.array([0.0, 0.25, 7.0])]


class Stream:
    level = 0.0

    def __init__(self):
        self.total, self.counts, self.steps, self.previous = np.zeros(3), np.zeros(2, np.int64), 0, None
        self.front, self.back, self.tail, self.table = np.ones(3), np.zeros(3), np.zeros(0), {"sum": 0.0}
        self.half, self.history = self.total[:2], []

    def smooths(self, x):
        self.level = 0.5 * self.level + x.mean()
        return x - self.level

    def counts_in_place(self, x):
        for value in x:
            self.counts[int(value > 0)] += 1
        return self.counts * 1

    def counts_steps(self, x):
        self.steps += 1
        return x if self.steps % 2 else -x

    def starts_as_none(self, x):
        change = x * 0 if self.previous is None else x - self.previous
        self.previous = x
        return change

    def looks_like_a_cache(self, x):
        if self.previous is None:
            self.previous = 0
            return x * 100
        self.previous += 1
        return x + self.previous

    def swaps_buffers(self, x):
        self.back[:] = self.front + x
        self.front, self.back = self.back, self.front
        return self.front - self.back

    def ties_two_arrays(self, x):
        self.front += x
        seen = self.back.copy()
        self.back = self.front
        return seen

    def grows(self, x):
        self.tail = np.concatenate([self.tail, x])[-5:]
        return self.tail.sum()

    def sets_an_item_and_its_argument(self, x):
        self.table["sum"] += x.sum()
        x *= self.table["sum"]
        return x.max()

    def may_fault(self, x):
        self.steps += 1
        return x[self.steps]

    def writes_under_a_view(self, x):
        self.total += x
        return self.half.sum()

    def keeps_a_history(self, x):
        self.history.append(x[0])


CARRIED = [name for name in vars(Stream) if name[0] != "_"][1:10]


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", CARRIED)
def test_a_saved_program_runs_as_the_object_would(tmp_path, name, backend):
    plain, traced = Stream(), Stream()
    pirx.serialize_program(pirx.trace(getattr(traced, name), VECTOR), tmp_path / "m.json")
    assert pickle.dumps(traced) == pickle.dumps(plain)
    session = pirx.Session(pirx.load_program(tmp_path / "m.json"), backend)
    for x in RUNS:
        given, own = x.copy(), x.copy()
        assert_close([session.run(given), given], [getattr(plain, name)(own), own])


@pytest.mark.parametrize(
    "body",
    [
        "global CALLS; CALLS += 1; return x * CALLS",
        "WEIGHTS[0] += 2; return x * WEIGHTS",
        "w = WEIGHTS if x[0] > 0 else WEIGHTS * 2; w += 1; return w * 1",
        "return x + np.random.rand() + random.random()",
        "order = np.arange(5); x[0] > 0 and np.random.default_rng(0).shuffle(order); return order",
    ],
)
def test_a_modules_own_values_are_state_too(body):
    def outcome(wrap):
        head = "import random, numpy as np; random.seed(1); np.random.seed(1); CALLS, WEIGHTS = 0, np.ones(3)"
        function = wrap(module_of(f"{head}\ndef f(x):\n    {body}\n").f)
        return [function(x) for x in RUNS]

    assert_close(outcome(lambda f: pirx.Session(pirx.trace(f, VECTOR), "numpy").run), outcome(lambda f: f))


def test_a_closure_is_state_too():
    count = 0

    def tick(x):
        nonlocal count
        count += 1
        return x * count

    session = pirx.Session(pirx.trace(tick, VECTOR), "numpy")
    assert [session.run(np.ones(1))[0] for _ in range(3)] == [1, 2, 3]
    assert (count, session.state_dict()) == (0, {"count": 3})


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_session_shows_sets_and_resets_its_state(backend):
    session = pirx.Session(pirx.trace(Stream().grows, VECTOR), backend)
    session.run(RUNS[0])
    assert_close(session.state_dict(), {"tail": RUNS[0]})
    assert pickle.loads(pickle.dumps(session)).run(np.ones(1)) == 7
    session.set_state_dict({"tail": np.array([10.0])})
    assert session.run(np.ones(1)) == 11
    with pytest.raises(ArgumentError, match="misshapen: 'tail'"):
        session.set_state_dict({"tail": np.ones((1, 1))})
    session.reset_state()
    assert session.run(np.ones(1)) == 1


def test_a_run_that_faults_leaves_the_state():
    session = pirx.Session(pirx.trace(Stream().may_fault, VECTOR), "numpy")
    with pytest.raises(RunError):
        session.run(np.ones(1))
    assert session.run(RUNS[0]) == 2


def test_threads_take_turns():
    session = pirx.Session(pirx.trace(Stream().counts_in_place, VECTOR), "native")
    with ThreadPoolExecutor(4) as pool:
        totals = [counts.sum() for counts in pool.map(session.run, [np.ones(1000)] * 200)]
    assert sorted(totals) == list(range(1000, 201_000, 1000))


@pytest.mark.parametrize(
    ("name", "reason"), [("writes_under_a_view", "shares memory with `half`"), ("keeps_a_history", "adds to `history`")]
)
def test_what_a_file_cannot_hold_is_refused(name, reason):
    with pytest.raises(TraceError, match=reason):
        pirx.trace(getattr(Stream(), name), VECTOR)


def test_the_tools_take_a_program_with_state():
    program = pirx.trace(Stream().starts_as_none, pirx.Spec([3], "float64"))
    pirx.testing.assert_same_program(parse_program(format_program(program, in_full=True)), program)
    assert pirx.check(Stream().smooths, pirx.trace(Stream().smooths, pirx.Spec([3], "float64"))).compared
    assert pirx.debug(program, RUNS[0]).error is None
    with pytest.raises(ArgumentError, match="has state"):
        pirx.static.Executor().run(program, {"x": RUNS[0]})
    del program.parameters["previous"]
    with pytest.raises(VerifyError, match="the state 'previous' needs a parameter"):
        program.verify()


def test_a_gradient_carries_the_state_on():
    stream = Stream()
    session = pirx.Session(pirx.grad(pirx.trace(lambda x: (stream.smooths(x) ** 2).sum(), VECTOR), "x"), "numpy")
    assert_close([session.run(x)[0] for x in RUNS], [(stream.smooths(x) ** 2).sum() for x in RUNS])


@pytest.mark.slow
def test_onnx_gets_the_state_as_inputs_and_outputs(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    program, plain = pirx.trace(Stream().grows, VECTOR), Stream()
    pirx.export(program, file_name=tmp_path / "m.onnx")
    peer, tail = onnxruntime.InferenceSession(tmp_path / "m.onnx"), program.state_dict()["tail"]
    for x in RUNS:
        total, tail = peer.run(None, {"x": x, "tail": tail})
        assert total == plain.grows(x)


def layer_program():
    weights = np.arange(9.0).reshape(3, 3) / 9
    return pirx.trace(lambda x, scale: {"y": np.tanh(x @ weights) * scale}, pirx.Spec([3], "float64"), 1.0)


@pytest.mark.parametrize("wrap", [lambda f: f, pirx.jit(backend="numpy")], ids=["plain", "jit"])
def test_a_called_program_is_never_stale(wrap):
    program = layer_program()
    twice = wrap(lambda x: program(program(x, 2.0)["y"], scale=3.0)["y"])
    for change in (
        lambda: None,
        lambda: program.parameters["weights"].fill(0.1),
        lambda: program.set_state_dict({"weights": np.eye(3)}),
        lambda: setattr(next(op for op in program.walk() if op.name == "tanh"), "name", "sin"),
    ):
        change()
        session = pirx.Session(program, "numpy")
        assert_close(twice(RUNS[0]), session.run(session.run(RUNS[0], 2.0)["y"], 3.0)["y"])


def test_an_inlined_program_checks_its_arguments():
    program = layer_program()
    with pytest.raises(ArgumentTypeError, match=r"`x` should be f64\[3\], not f32"):
        pirx.trace(lambda x: program(x, 1.0), pirx.Spec([3]))
    with pytest.raises(ValueError, match="4"):
        pirx.Session(pirx.trace(lambda x: program(x, 1.0), VECTOR), "numpy").run(np.ones(4))


@pytest.mark.parametrize("name", ["starts_as_none", "sets_an_item_and_its_argument"])
@pytest.mark.parametrize(
    "wrap",
    [lambda f: f, pirx.jit(backend="numpy"), lambda f: pirx.Session(pirx.trace(f, VECTOR), "numpy").run],
    ids=["plain", "jit", "traced"],
)
def test_a_called_program_keeps_its_state(name, wrap):
    program, plain = pirx.trace(getattr(Stream(), name), VECTOR), getattr(Stream(), name)
    outer = wrap(lambda x: (program(x), x))
    for x in RUNS:
        own = copy.copy(x)
        assert_close(outer(x.copy()), (plain(own), own))

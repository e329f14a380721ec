import copy
import json
import pickle
import re
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirx
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import Location, parse_program
from pirx.native.build.toolchain import Compiler
from pirx.runtime.introspection import compilation_stages, seconds_by_line
from tests.support.native import build

Spec = pirx.Spec
X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    return request.param


def scaled_sum(x, y, count):
    return (x + y) * np.float32(count)


@pytest.fixture
def session(backend):
    return pirx.Session(pirx.trace(scaled_sum, Spec(("n", 3)), Spec(("n", 3)), Spec((), "int8")), backend)


def test_arguments_by_position_or_name_as_arrays_or_python_numbers(session, backend):
    assert session.backend == backend
    for result in (
        session.run(X, X, np.array(2, "int8")),
        session.run(X, count=np.int8(2), y=X),
        session.run(X.tolist(), [[0, 1, 2], (3, 4, 5)], 2),
    ):
        np.testing.assert_array_equal(result, X * 4, strict=True)


def test_numbers_arrive_exactly(backend):
    session = pirx.Session(build(lambda *numbers: numbers, "i64[]", "f32[]", "f64[]", "bool[]", "f16[]"), backend)
    expected = np.int64(-(2**63)), np.float32(0.1), np.float64(0.1), np.True_, np.float16(-3)
    for given in (expected, (-(2**63), 0.1, 0.1, *expected[3:]), (-(2**63), 0.1, 0.1, True, -3)):
        assert repr(session.run(*given)) == repr(expected)
    with pytest.raises(ArgumentError, match="holds a number that int64 cannot"):
        session.run(2**63, *expected[1:])


def test_any_layout_of_an_input_gives_the_same(session):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), "float32", offset=1).reshape(2, 3)
    layouts = [np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X[::-1].copy()[::-1], X.astype(">f4"), unaligned]
    layouts += [np.frombuffer(X.tobytes(), "float32").reshape(2, 3), np.broadcast_to(X, (2, 2, 3))[1]]  # read-only
    for x in (*layouts, pirx.ops.Parameter(X), pickle.loads(pickle.dumps(X))):
        np.testing.assert_array_equal(session.run(x, x, np.array(1, "int8")), X * 2, strict=True)


@pytest.mark.parametrize(
    ("arguments", "named", "error", "message"),
    [
        (
            (X, X),
            {},
            TypeError,
            r"`count` is missing: the program takes \(x: f32\[n,3\], y: f32\[n,3\], count: i8\[\]\)",
        ),
        ((X, X, 1, 1), {}, TypeError, "4 arguments were given"),
        ((X, X, 1), {"x": X}, TypeError, "`x` was given twice"),
        ((X, X, 1), {"z": X}, TypeError, "`z` is not an argument"),
        ((X.astype(float), X, 1), {}, TypeError, r"`x` should be f32\[n,3\], not f64\[2,3\].*astype\(np.float32\)"),
        ((X[0], X, 1), {}, ValueError, r"`x` should be f32\[n,3\], not f32\[3\]"),
        ((X.T, X.T, 1), {}, ValueError, r"`x` should be f32\[n,3\], not f32\[3,2\]"),
        ((X, X[:1], np.array(1, "i1")), {}, ValueError, r"`y` should be f32\[n,3\], not f32\[1,3\]; n is 2 in `x`"),
        ((X, X, 1.5), {}, TypeError, r"`count` should be i8\[\], not f64"),
        ((X, X, 300), {}, ValueError, "`count` holds a number that int8 cannot"),
        ((X, None, 1), {}, TypeError, r"`y` should be f32\[n,3\], not NoneType"),
        ((X, [[1], [2, 3]], 1), {}, TypeError, "`y` should be .* but is not an array"),
        ((X, np.ma.masked_less(X, 2), 1), {}, TypeError, "`y` is a masked array"),
    ],
)
def test_a_wrong_argument_is_shown_beside_what_is_expected(session, arguments, named, error, message):
    with pytest.raises(error, match=message) as raised:
        session.run(*arguments, **named)
    assert isinstance(raised.value, pirx.PirxError)


def test_a_size_that_is_an_expression_is_checked(backend):
    session = pirx.Session(build(lambda a, b: a[1::2] + b, "f32[2*n+1]", "f32[n]"), backend)
    assert session.run(np.ones(5, "f"), np.ones(2, "f")).tolist() == [2, 2]
    with pytest.raises(ArgumentError, match=r"`x0` should be f32\[2\*n\+1\], not f32\[4\]; n is 2 in `x1`"):
        session.run(np.ones(4, "f"), np.ones(2, "f"))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((scaled_sum,), ArgumentTypeError),
        ((pirx.Program(), "gpu"), ArgumentError),
        ((pirx.Program(), "auto", 0), ArgumentError),
    ],
)
def test_bad_options_are_refused(arguments, error):
    with pytest.raises(error):
        pirx.Session(*arguments)


def test_results_nest_as_the_function_returned_them(backend):
    Pair = namedtuple("Pair", "low high")
    program = pirx.trace(lambda x: {"range": Pair(x.min(), x.max()), "rest": [x[1], None], "one": (x[0, 0],)}, X)
    result = pirx.Session(program, backend).run(X)
    np.testing.assert_equal(result, {"range": Pair(0, 5), "rest": [X[1], None], "one": (0,)})
    assert type(result["range"].high) is np.float32
    assert pirx.Session(pirx.trace(lambda x: (x[0, 1],), X), backend).run(X) == (1,)


@pytest.mark.parametrize("size", [4, 100_000])
def test_results_share_memory_with_nothing(backend, size):
    weight, x = np.ones(size, "f"), np.zeros(size, "f")
    session = pirx.Session(build(lambda x, w: (x, w, (y := x + w), y, y[::-1]), "f32[n]", w=weight), backend)
    arrays = [x, weight, *session.run(x), *session.run(x + 1)]
    assert not any(np.shares_memory(a, b) for index, a in enumerate(arrays) for b in arrays[:index])
    del session
    assert [array[-1] for array in arrays[2:]] == [0, 1, 1, 1, 1, 1, 1, 2, 2, 2]
    assert all(array.flags.writeable and array.flags.c_contiguous for array in arrays)


def test_writes_to_an_argument_reach_the_caller(backend):
    def shift(target, source):
        target[1:] = source[:-1]
        return target.sum()

    session = pirx.Session(pirx.trace(shift, Spec(("n",)), Spec(("n",))), backend)
    both = X.copy()
    assert session.run(both[0, ::-1], both[1]) == 9
    assert both.tolist() == [[4, 3, 2], [3, 4, 5]]
    with pytest.raises(ArgumentError, match="writes to `target`, which shares memory with `source`"):
        session.run(both[0], both[0, ::-1])
    with pytest.raises(ArgumentTypeError, match="must be a writable array"):
        session.run(np.broadcast_to(both[0], 3), both[1])


def test_lists_go_in_and_out(backend):
    program = parse_program("""
        program(%items: list<i16[?,?]>, %item: i16[n,2], %numbers: list<f64[]>) {
          %more = list_append(%items, %item) : list<i16[?,?]>
          return %more, %items, %numbers
        }""")
    items, item = [np.ones((1, 3), "i2"), np.ones((0, 4), "i2")], np.arange(4, dtype="i2").reshape(2, 2)
    session = pirx.Session(program, backend)
    np.testing.assert_equal(session.run(items, item, [1.5, 2]), ([*items, item], items, [1.5, 2.0]))
    np.testing.assert_equal(session.run([], item, ()), ([item], [], []))


def linear_program():
    return build(lambda x, w, b: x @ (w.T * 2) + b, "f32[n,3]", w=np.ones((8, 3), "f"), b=np.zeros(8, "f"))


def test_parameters_change_with_no_compiler(backend, monkeypatch):
    program = linear_program()
    session = pirx.Session(program, backend)
    monkeypatch.setattr("subprocess.run", None)
    state = session.state_dict()
    state["w"] *= 5
    assert session.run(X)[0, 0] == 6
    session.set_state_dict(state | {"b": np.ones(8)})
    state["w"] *= 0
    assert session.run(X)[0, 0] == 31
    with pytest.raises(ArgumentError, match="missing: 'b'"):
        session.set_state_dict({"w": state["w"]})
    assert (session.run(X)[0, 0], program.parameters["w"][0, 0]) == (31, 1)


def test_a_later_change_to_the_programs_parameters_does_not_reach_a_session(backend):
    program = linear_program()
    program.outputs = [*program.outputs, *(op.result() for op in program.walk() if op.name == "parameter")]
    session = pirx.Session(program, backend)
    before = session.run(X)
    for array in program.parameters.values():
        array += 1
    np.testing.assert_equal(session.run(X), before)


def test_a_session_travels_with_its_current_parameters(backend):
    session = pirx.Session(linear_program(), backend, threads=1)
    session.set_state_dict({"w": np.zeros((8, 3)), "b": np.arange(8.0)})
    for other in (pickle.loads(pickle.dumps(session, 2)), copy.deepcopy(session)):
        assert (other.backend, other.run(X)[1, 7]) == (backend, 7)


def test_eight_threads_share_a_session_while_its_parameters_change():
    weights = [np.full((64, 64), value, "f") for value in (1, 2)]
    session = pirx.Session(build(lambda x, w: (x @ w) @ w, "f32[n,64]", w=weights[0]), "native", threads=2)
    stop = threading.Event()

    def work(rows):
        results = [np.unique(session.run(np.full((rows, 64), rows, "f"))).tolist() for _ in range(150)]
        stop.set()
        return all(result in ([rows * 4096], [rows * 16384]) for result in results)

    with ThreadPoolExecutor(8) as pool:
        outcomes = pool.map(work, range(1, 400, 50))
        while not stop.is_set():
            weights.reverse()
            session.set_state_dict({"w": weights[0]})
        assert all(outcomes)


def test_a_fault_names_the_line_and_leaves_the_session_usable(backend):
    def pick(x, index, size):
        room = np.zeros(size)
        room[0] = x[index, 0]
        return room

    session = pirx.Session(pirx.trace(pick, X, Spec((), "int64"), Spec((), "int64")), backend)
    line = pick.__code__.co_firstlineno
    with pytest.raises(
        IndexError, match=rf"test_session.py:{line + 2}: index -3 is out of bounds for axis 0 with size 2"
    ):
        session.run(X, -3, 1)
    with pytest.raises(ValueError, match=rf"test_session.py:{line + 1}: negative size -1"):
        session.run(X, 0, -1)
    for size in (2**50, 2**63 - 1):
        with pytest.raises(MemoryError, match=r"test_session\.py"):
            session.run(X, 0, size)
    assert session.run(X, 1, 2).tolist() == [3, 0]


def test_the_stages_of_compiling_and_a_profile():
    def work(x):
        cheap = x[0, 0] + 1
        return cheap, np.sort(x.ravel())

    program = pirx.trace(work, Spec(("n", "m")))
    stages, source = compilation_stages(program)
    assert [name for name, _ in stages][:2] == ["lower", "simplify"]
    assert "sort(" in stages[-1][1]
    assert "px_argsort(" in source
    seconds = seconds_by_line(program, [np.random.default_rng(0).random((500, 500), "f")])
    assert {place.line - work.__code__.co_firstlineno for place, time in seconds.items() if time > 0} == {1, 2}


def test_no_name_of_a_program_changes_its_c_or_the_compilers_command(monkeypatch):
    def named(text):
        program = build(
            lambda x, i, w: np.tanh(x @ w)[i], f"f32[{json.dumps(text)},8]", "i64[]", **{text: np.ones((8, 8), "f")}
        )
        for op in program.walk():
            op.location = Location(text, 1, text)
        for index, value in enumerate(program.global_block().values()):
            value.name = f"{text}{index}"
        program.metadata[text] = text
        return program

    libraries, library = [], Compiler.library
    monkeypatch.setattr(Compiler, "library", lambda *arguments: libraries.append(arguments) or library(*arguments))
    for text in ("n", '*/ "; %s ??/ \\', "-o $(x) @file", "../é{0}"):
        with pytest.raises(IndexError, match=re.escape(f"{text}:1: index 9")):
            pirx.Session(named(text), "native").run(np.ones((1, 8), "f"), 9)
    assert libraries == libraries[:2] * 4  # the host's and the program's: all that a command is made from


def test_no_text_of_a_program_reaches_the_c():
    program = parse_program(r"""
        program(%"*/ planted": f32["planted\"n"], %ok: bool[]) {
          %one = constant(value=f32[]{0.1}) : f32[]
          check(%ok, %one, error="KeyError", message="%s planted \" {}") at "planted.py:1"
          return %"*/ planted"
        }""")
    assert "planted" not in compilation_stages(program)[1]
    with pytest.raises(KeyError, match=r'planted\.py:1: %s planted " 0\.1$'):
        pirx.Session(program, "native").run([1], False)

"""A Session skips lowering and translation for a program that it has seen, and for no other."""

import pickle

import numpy as np
import pytest

import pirx
from pirx.errors import VerifyError
from pirx.interop.rules import USER_RULES
from pirx.ir import ABSENT, Location, Operation, TensorType
from pirx.runtime import plans
from pirx.runtime.lowering import inferred_primitives
from tests.support.native import assert_close, build

X = np.arange(6, dtype="f").reshape(2, 3)


def foreign(name, opset=18, attrs=None, **parameters):
    """One ONNX op on an input like X and on `parameters`."""
    program = build(lambda x, *rest: (x, *rest), "f32[2,3]", **parameters)
    operands = program.outputs
    operands[1:1] = [ABSENT] * (name == "Resize")
    op = Operation(f"onnx.{name}", operands, [TensorType(X.dtype, (-1, -1))], attrs)
    program.outputs = program.global_block().insert(op).results
    program.metadata["onnx"] = {"opsets": {"": opset}}
    return program


def long_program(last=1.0, index=0):
    def chain(x, w):
        for _ in range(10):
            x = np.sqrt(x * x)
        return x @ w + np.append(np.zeros(1999, "f"), np.float32(last)), x[index]

    return build(chain, "f32[n,3]", w=np.ones((3, 2000), "f"))


@pytest.fixture
def lowerings(monkeypatch, tmp_path):
    """The programs that were lowered. Plans start from an empty cache, and libraries do not."""
    seen, digest = [], plans._own_version()
    monkeypatch.setattr(plans, "_own_version", lambda: f"{digest}{tmp_path.stat().st_ctime_ns}")
    monkeypatch.setattr(plans, "inferred_primitives", lambda each: seen.append(each) or inferred_primitives(each))
    return seen


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (long_program(1.0), long_program(2.0)),
        (foreign("Pow", y=np.float32([2])), foreign("Pow", y=np.float32([3]))),
        (foreign("Resize", scales=np.float32([1, 2])), foreign("Resize", scales=np.float32([2, 1]))),
        (foreign("Reshape", shape=np.array([3, 2])), foreign("Reshape", shape=np.array([1, 6]))),
        (foreign("MatMul", w=np.ones((3, 40), "f")), foreign("MatMul", w=np.ones((3, 50), "f"))),
        (foreign("Flatten", attrs={"axis": 0}), foreign("Flatten", attrs={"axis": 2})),
        (foreign("Softmax", 11, {"axis": 0}), foreign("Softmax", 13, {"axis": 0})),
    ],
    ids=["constant", "exponent", "scales", "sizes", "shape of a weight", "attribute", "opset"],
)
def test_programs_that_differ_in_one_thing_share_no_plan(lowerings, first, second):
    for program in (first, second) * 2:
        assert_close(pirx.Session(program, "native").run(X), pirx.Session(program, "numpy").run(X))
    assert len(lowerings) == 2


def test_other_weights_share_a_plan_and_other_flags_do_not(lowerings):
    for value in (1, 2):
        program = foreign("MatMul", w=np.full((3, 40), value, "f"))
        assert pirx.Session(program, "native").run(X)[0, 0] == 3 * value
    assert len(lowerings) == 1
    with pirx.flags.guard(enable_winograd=False):
        pirx.Session(program, "native")
    assert len(lowerings) == 2


def test_a_cached_fault_names_its_own_line():
    for line in (1, 2, 1):
        program = long_program(index=5)
        for op in program.walk():
            op.location = Location("mödel\n.py", line)
        with pytest.raises(IndexError, match=f"mödel\n.py:{line}: index 5"):
            pirx.Session(program, "native").run(X)


def test_a_users_rule_is_never_hidden_by_the_cache(monkeypatch):
    program = foreign("Neg")
    assert pirx.Session(program, "native").run(X)[1, 2] == -5
    monkeypatch.setitem(USER_RULES, "onnx.Neg", None)
    sessions = []
    for factor in (2, 3):
        pirx.lowering("onnx.Neg")(lambda x: x * factor)  # noqa: B023
        sessions.append(pirx.Session(program, "native"))
    assert [pickle.loads(pickle.dumps(session)).run(X)[1, 2] for session in sessions] == [10, 15]


def test_a_foreign_session_has_only_the_parameters_that_are_left_and_travels():
    program = foreign("Reshape", shape=np.array([3, 2]))
    session = pirx.Session(program, "native")
    program.parameters["shape"][:] = 6, 1
    assert session.state_dict() == {}
    assert pickle.loads(pickle.dumps(session)).run(X).shape == (3, 2)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x, w: x @ w, (3, 70)),
        (lambda x, w: x @ w.T, (70, 3)),
        (lambda x, w: (x @ w, w.T[:2] + x), (3, 70)),
        (lambda x, w: pirx.ops.conv(np.tile(x, (1, 20, 4, 4)), w, stride=2), (24, 20, 2, 3)),
        (lambda x, w: pirx.ops.conv(np.tile(x, (1, 20, 5, 3)), w), (24, 20, 3, 3)),
    ],
    ids=["matrix", "transposed", "also plain", "filters", "taps"],
)
def test_parameters_come_back_from_their_packed_form(function, shape):
    weight = np.random.default_rng(0).random(shape, "f")
    program = build(function, "f32[2,3]", w=weight.copy())
    session, expected = pirx.Session(program, "native"), pirx.Session(program, "numpy").run(X)
    program.parameters["w"][...] = 0
    assert_close(session.run(X), expected)
    np.testing.assert_array_equal(session.state_dict()["w"], weight)


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_parameter_of_another_shape_is_refused(backend):
    program = long_program()
    program.parameters["w"] = np.ones((3, 5), "f")
    with pytest.raises(VerifyError, match=r"'w' is declared as f32\[3,2000\], but is f32\[3,5\]"):
        pirx.Session(program, backend)

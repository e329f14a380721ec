"""Loops that collect their results are exported with scan outputs, and formulas are exact where NumPy is."""

import numpy as np
import pytest

import pirx
from tests.support.paddle_corpus import assert_outputs

pytest.importorskip("onnxruntime")
import onnx

from tests.support.onnx_models import export_checked, onnx_runtime

pytestmark = pytest.mark.slow


def stacked(x):
    state, states = np.zeros(3, np.float32), [np.ones(3, np.float32)]
    for value in x:
        state = state * 0.5 + value
        states.append(state)
        states.append(-state)
    return np.stack(states), states[-1], np.int64(len(states))


def filtered(x):
    kept = [x[:0]]
    for value in x:
        if value > 0:
            kept.append(np.stack([value, value + 1]))
        elif value < -1:
            kept.append(np.stack([-value, value]))
    return np.concatenate(kept)


def written(x):
    rows, columns, total = np.zeros((len(x), 2), np.float32), np.ones((3, len(x) + 1), np.float32), np.float32(0)
    for at, value in enumerate(x):
        total += value
        rows[at] = total
        if value > 0:
            columns[1:, at] = np.stack([value, total])
            columns[0, -1] = value
    return rows, columns


def read_back(x):
    y = np.zeros(len(x) + 1, np.float32)
    for at, value in enumerate(x):
        y[at + 1] = y[at] + value
    return y


def _kinds_in_loops(graph, is_inside=False):
    for node in graph.node:
        yield from [node.op_type] * is_inside
        for attribute in node.attribute:
            yield from _kinds_in_loops(attribute.g, is_inside or node.op_type == "Loop")


@pytest.mark.parametrize("function", [stacked, filtered, written, read_back])
def test_what_a_loop_only_writes_is_not_carried(function, tmp_path):
    path = export_checked(pirx.trace(function, pirx.Spec(["n"])), tmp_path / "m.onnx")
    for x in ([], [1], [-0.5], [1, -2, -0.5, 3]):
        wanted = function(np.float32(x))
        assert_outputs(onnx_runtime(path)(np.float32(x)), wanted if isinstance(wanted, tuple) else [wanted])
    copies = {"SequenceInsert", "ScatterElements"} & set(_kinds_in_loops(onnx.load(path).graph))
    assert bool(copies) == (function is read_back)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.log10, 10.0 ** np.arange(-20, 23)),
        (np.log10, np.float32(10.0 ** np.arange(-8, 11))),
        (np.log2, 2.0 ** np.arange(-1074, 1024)),
        (np.log2, np.float32(2.0 ** np.arange(-126, 128))),
        (np.cbrt, np.arange(-3000.0, 3000) ** 3),
        (np.cbrt, np.float32(np.arange(200) ** 3)),
        (np.cbrt, 8.0 ** np.arange(-20, 20)),
    ],
)
def test_exact_powers_give_exact_results(function, x, tmp_path):
    path = export_checked(pirx.trace(function, pirx.Spec(["n"], x.dtype)), tmp_path / "m.onnx")
    wanted = (
        np.rint(function(x.astype(float))) if function is not np.cbrt or x[0] % 1 == 0 else 2.0 ** np.arange(-20, 20)
    )
    np.testing.assert_array_equal(onnx_runtime(path)(x)[0], wanted)


@pytest.mark.parametrize("function", [np.sinh, np.cosh])
def test_hyperbolic_functions_overflow_no_sooner_than_numpys(function, tmp_path):
    x = np.array([-710.4, 700.5, 710])
    path = export_checked(pirx.trace(function, pirx.Spec(["n"], "float64")), tmp_path / "m.onnx")
    np.testing.assert_allclose(onnx_runtime(path)(x)[0], function(x), rtol=1e-14)

"""What the compiler recognizes, however it is spelt, and what it must leave alone."""

import numpy as np
import pytest

import pirx
from pirx.native.optimize import optimize
from pirx.native.optimize.fused_ops import FUSED_OPS, expand_fused
from pirx.runtime.introspection import compilation_stages
from tests.support.native import assert_agrees, assert_close, build
from tests.support.quantized import integer_products

rng = np.random.default_rng(0)
ops = pirx.ops


def normal(*shape):
    return rng.standard_normal(shape).astype("float32")


def names(program):
    return [op.name for op in optimize(program).walk()]


def mean(x, axis=-1):
    return x.mean(axis, keepdims=True)


def plain_softmax(x, axis=-1, other=None):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis if other is None else other, keepdims=True)


@pytest.mark.parametrize(
    ("function", "is_recognized"),
    [
        (lambda x, g, b: (x - mean(x)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + b, True),
        (lambda x, g, b: g * ((x - mean(x)) * (1e-3 + mean((x - mean(x)) ** 2)) ** -0.5), True),
        (lambda x, g, b: ((x - mean(x)) * (1 / np.sqrt(mean((x - mean(x)) ** 2) + 0.1)) + b) * g, True),
        (lambda x, g, b: (x - mean(x)) / np.sqrt(x.var(-1, ddof=1, keepdims=True) + 1e-5), False),
        (lambda x, g, b: (x - mean(x, 1)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5), False),
        (lambda x, g, b: (x - mean(x)) / np.sqrt(x.var(-1)[:, None, :] + 1e-5), False),
        (lambda x, g, b: (x - mean(x)) / (x.std(-1, keepdims=True) + 0.1), False),
    ],
)
def test_layer_norm(function, is_recognized):
    program = build(function, "f32[n,20,20]", g=normal(20), b=normal(20))
    assert ("layer_norm" in names(program)) == is_recognized
    assert_agrees(program, [normal(3, 20, 20) + 5], [normal(0, 20, 20)])


@pytest.mark.parametrize(("axis", "other", "is_recognized"), [(-1, None, True), (0, None, True), (0, 1, False)])
def test_softmax(axis, other, is_recognized):
    program = build(lambda x: plain_softmax(x, axis, other), "f32[n,m]")
    assert ("softmax" in names(program)) == is_recognized
    masked = np.where(normal(9, 40) > 0, -np.inf, normal(9, 40) * 40).astype("float32")
    assert_agrees(program, [normal(5, 5)], [masked], [normal(2, 5000)])


def test_recognized_softmax_still_refuses_an_empty_axis():
    assert_agrees(build(plain_softmax, "f32[n,m]"), [normal(3, 0)], [normal(0, 3)])


def test_softmax_keeps_denormal_results():
    x = np.array([0, -90, -100, -103, -200], "float32")
    result = pirx.Session(build(ops.softmax, "f32[n]"), "native").run(x)
    np.testing.assert_allclose(result, np.exp(x.astype(float)), rtol=1e-6, atol=1.5e-45)


@pytest.mark.parametrize(
    ("adjust", "keys"),  # with `u`, the mask may turn out to broadcast
    [
        (lambda scores, mask: scores, "t"),
        (lambda scores, mask: scores / 3 + mask[:, None, None, :], "t"),
        (lambda scores, mask: scores / 3 + mask[:, None, None, :], "u"),
        (lambda scores, mask: np.where(mask[:, None, None, :] > -1, np.tanh(scores * 0.3), -np.inf), "t"),
    ],
)
def test_attention(adjust, keys):
    def attend(q, k, v, mask):
        return plain_softmax(adjust(q @ k.transpose(0, 1, 3, 2), mask)) @ v

    program = build(attend, "f32[b,3,s,8]", "f32[b,3,t,8]", "f32[b,3,t,5]", f"f32[b,{keys}]")
    assert "native.attention" in names(program)
    sizes = [(2, 7, 9, 9), (1, 1, 70, 70), (1, 130, 400, 400), (2, 4, 6, 1), (0, 2, 2, 2)]
    arguments = [[normal(b, 3, s, 8), normal(b, 3, t, 8), normal(b, 3, t, 5), normal(b, u)] for b, s, t, u in sizes]
    assert_agrees(program, *(each for each in arguments if keys == "u" or each[3].shape[1] > 1), threads=2)


def test_attention_whose_weights_are_also_used_stays_apart():
    program = build(lambda x: ((p := ops.softmax(x @ x)) @ x, p), "f32[2,n,n]")
    assert "native.attention" not in names(program)
    assert_agrees(program, [normal(2, 9, 9)])


def test_attention_over_many_batch_axes():
    def attend(x):
        x = x.transpose(2, 0, 1, 3, 4)
        return ops.softmax(x @ x[::-1]) @ x

    assert_agrees(build(attend, "f32[2,3,4,n,n]"), [normal(2, 3, 4, 6, 6)])


def test_batch_norm_and_activation_join_the_convolution():
    def layer(x, w, a, b):
        return ops.relu(ops.batch_norm(ops.conv(x, w, a), a, b, b, a))

    optimized = optimize(build(layer, "f32[n,8,h,w]", w=normal(9, 8, 3, 3), a=normal(9), b=normal(9)))
    (fused,) = (use.op for use in optimized.inputs[0].uses if use.op.name != "dim")
    assert (fused.name, fused.attrs["clamp"], optimized.outputs) == ("native.conv", (0, np.inf), [fused.result()])


def test_bounds_that_are_parameters_join_the_product_whatever_they_hold():
    def layers(x, w, low, high):
        return (
            np.minimum(np.maximum(x @ w, low), high),
            np.minimum(x @ -w, high),
            np.maximum(np.minimum(x @ (w + 1), high), low),
        )

    program = build(layers, "f32[n,5]", w=normal(5, 40), low=np.zeros((), "f"), high=np.ones(1, "f"))
    fused = [op.attrs["epilogue"] for op in optimize(program).walk() if op.name == "native.matmul"]
    assert fused == [("shift", "low", "high"), ("shift", "high"), ("shift", "high")]
    x = normal(9, 5)
    x[1, 0], x[2, 0] = np.nan, np.inf
    for low, high in [(0, 6), (1, -1), (np.nan, 1), (0, np.nan), (-np.inf, np.inf), (np.inf, -np.inf)]:
        program.parameters |= {"low": np.array(low, "f"), "high": np.array([high], "f")}
        assert_agrees(program, [x], [x[:1]])


def test_fused_products_round_as_numpy_does():
    w, x = np.arange(40, dtype="float32").reshape(5, 8), np.arange(150, dtype="float32").reshape(30, 5)
    result = pirx.Session(build(lambda x, w: (x @ w + 1) / 49 * 7 - 0.1, "f32[n,5]", w=w), "native").run(x)
    np.testing.assert_array_equal(result, (x @ w + 1) / 49 * 7 - 0.1)


def test_one_of_a_stack_of_weights_is_packed_but_a_bad_index_still_faults():
    stack, x = np.random.default_rng(0).random((2, 8, 20), "f"), np.ones((3, 8), "f")
    program = build(lambda x, stack: x @ stack[-1], "f32[n,8]", stack=stack)
    assert ".packed = 1" in compilation_stages(program)[1]
    assert_agrees(program, [x])
    for op in program.walk():
        if op.name == "constant":
            op.attrs["value"] = np.array(2)
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        assert_agrees(program, [x]).run(x)


@pytest.mark.parametrize("padding", [0, 1])
def test_a_relu_moves_past_a_max_pool_with_no_padding(padding):
    program = build(lambda x: ops.max_pool(np.maximum(x, 0), 2, padding=padding), "f32[n,3,8,w]")
    assert optimize(program).outputs[0].op.name == ("max_pool" if padding else "maximum")
    x = np.random.default_rng(0).choice(np.float32([-np.inf, -1, -1, -1, -0.0, -0.0, 0, 2, np.nan]), (9, 3, 8, 37))
    found, wanted = (pirx.Session(program, backend).run(x) for backend in ("native", "numpy"))
    np.testing.assert_array_equal(found, wanted)
    assert not np.signbit(found[found == 0]).any()


def test_the_interpreter_gives_each_fused_op_the_meaning_of_what_it_replaced():
    def network(x, filters, scale, matrix, bound):
        image = np.tanh(np.maximum(ops.conv(x, filters, padding=1) * scale[:, None, None] + x, 0))
        rows = np.minimum(image @ matrix + scale, bound)
        return ops.softmax(rows @ rows.mT * 0.1) @ rows

    arrays = {"filters": normal(8, 8, 3, 3), "scale": normal(8), "matrix": normal(6, 8), "bound": np.ones((), "f")}
    program, x = build(network, "f32[2,8,5,6]", **arrays), normal(2, 8, 5, 6)
    assert FUSED_OPS.keys() <= {*names(program), *names(integer_products()[0])}
    expanded = expand_fused(optimize(program))
    expanded.verify()
    assert_close(*(pirx.Session(each, "numpy").run(x) for each in (expanded, program)))

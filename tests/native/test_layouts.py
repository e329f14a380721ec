"""Generated networks, in which every kind of op meets every layout and view that another can leave."""

import random

import numpy as np
import pytest

import pirx
from pirx.ops.tensor import Tensor, current_builder
from tests.support.native import assert_agrees, build
from tests.support.sampling import sample

ops = pirx.ops


def generated_network(seed):
    """Every tensor is `[batch, channels, height, width]`, with a static number of channels."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)

    def weight(*shape):
        array = (numbers.standard_normal(shape) / np.prod(shape[1:]) ** 0.5).astype("float32")
        return Tensor(current_builder().parameter(f"w{len(current_builder().program.parameters)}", array))

    def conv(x, size, groups=1):
        outputs = groups if groups > 1 else rng.choice([x.shape[1], 2, 9, 16, 35])
        filters, stride = weight(outputs, x.shape[1] // groups, size, size), rng.choice([1, 1, 1, 2])
        return ops.conv(x, filters, rng.choice([None, weight(outputs)]), stride, size // 2, groups=groups)

    def upsample(x):
        n, c, h, w = x.shape
        return np.broadcast_to(x[:, :, :, None, :], (n, c, h, 2, w)).reshape(n, c, h * 2, w)

    def shuffle(x):
        n, c, h, w = x.shape
        return np.concatenate([x, -x], 1).reshape(n, 2, c, h, w).transpose(0, 2, 1, 3, 4).reshape(n, 2 * c, h, w)[:, :c]

    def attend(x):
        rows = x.reshape(x.shape[0], x.shape[1], x.shape[2] * x.shape[3])
        return (
            (ops.softmax(rows.transpose(0, 2, 1) @ rows / 9) @ rows.transpose(0, 2, 1)).swapaxes(1, 2).reshape(x.shape)
        )

    def along_channels(function):
        return lambda x: function(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)

    steps = [
        *[lambda x: conv(x, 1), lambda x: conv(x, 3), lambda x: conv(x, rng.choice([3, 5]), x.shape[1])] * 2,
        lambda x: conv(ops.relu(conv(conv(x, 1), 1)), 1),
        lambda x: ops.conv_transpose(x, weight(x.shape[1], 5, 2, 2), stride=rng.choice([1, 2])),
        *[ops.relu, ops.silu, lambda x: np.clip(x, -1, 0.5), lambda x: (x - weight(x.shape[1], 1, 1)) / 3],
        *[lambda x: x + ops.conv(x, weight(x.shape[1], x.shape[1], 1, 1)), lambda x: x * np.tanh(x) + x[:, ::-1]],
        lambda x: x * ops.sigmoid(x.mean(rng.choice([(2, 3), 1, (0, 2)]), keepdims=True)),
        lambda x: rng.choice([ops.max_pool, ops.avg_pool])(x, rng.choice([2, 3, 5]), rng.choice([1, 2]), 2),
        lambda x: ops.softmax(x, rng.randrange(1, 4)),
        lambda x: np.concatenate([x, x * 2], rng.randrange(1, 4)),
        lambda x: np.pad(x, ((0, 0), (0, 1), (2, 0), (0, 0))),
        *[lambda x: x.swapaxes(2, 3), lambda x: x[:, :, ::-2], lambda x: x.cumsum(2) / 4, lambda x: np.sort(x, 1)],
        lambda x: x.reshape(x.shape[0], x.shape[1], x.shape[3], x.shape[2]),
        lambda x: x[:, numbers.integers(0, x.shape[1], 17)],
        along_channels(lambda x: ops.gelu(x @ weight(20, x.shape[3]).T + weight(20))),
        along_channels(lambda x: ops.layer_norm(x, weight(x.shape[3]), epsilon=0.5)),
        *[upsample, shuffle, attend],
    ]

    def network(x):
        results = [x]
        for step in rng.choices(steps, k=9):
            results.append(step(results[-1]))
        return results[-1], rng.choice(results)

    channels, is_static = rng.choice([1, 3, 16, 21]), rng.random() < 0.5
    shapes = [(2, channels, 6, 5)] if is_static else [(2, channels, 6, 5), (1, channels, 1, 1), (1, channels, 9, 14)]
    program = build(network, f"f32[2,{channels},6,5]" if is_static else f"f32[n,{channels},h,w]")
    return program, [[numbers.standard_normal(shape).astype("float32")] for shape in shapes]


@pytest.mark.parametrize("seed", sample(list(range(200)), 12))
def test_generated_networks_agree_with_the_interpreter(seed):
    program, arguments = generated_network(seed)
    assert_agrees(program, *arguments, threads=2)

"""Gradients and training steps on one thread, beside PyTorch and JAX."""

import os
from functools import partial

import numpy as np

import pirx
from benchmarks.timing import Row, race
from pirx import nn

RNG = np.random.default_rng(0)
WIDTH, HEADS, TOKENS = 128, 4, 1000


def noise(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def lenet(layers):
    """`layers` is `pirx.nn` or `torch.nn`."""
    return layers.Sequential(
        *(layers.Conv2d(1, 6, 5, padding=2), layers.ReLU(), layers.MaxPool2d(2)),
        *(layers.Conv2d(6, 16, 5), layers.ReLU(), layers.MaxPool2d(2), layers.Flatten()),
        *(layers.Linear(400, 120), layers.ReLU(), layers.Linear(120, 84), layers.ReLU(), layers.Linear(84, 10)),
    )


class Block(nn.Layer):
    def __init__(self):
        self.attention, self.first, self.second = nn.MultiHeadAttention(WIDTH, HEADS), *map(nn.LayerNorm, [WIDTH] * 2)
        self.mix = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x):
        x = self.first(x + self.attention(x))
        return self.second(x + self.mix(x))


def transformer(layers):
    def block():
        return layers.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0, batch_first=True)

    blocks = [(Block if layers is nn else block)() for _ in range(2)]
    return layers.Sequential(layers.Embedding(TOKENS, WIDTH), *blocks, layers.Flatten(), layers.Linear(64 * WIDTH, 10))


def training_step(work, make, x, goal):
    import torch

    torch.set_num_threads(1)
    net, peer, labels = make(nn), make(torch.nn), RNG.integers(10, size=len(x))
    optimizer, peer_optimizer = nn.Adam(net, 1e-4), torch.optim.Adam(peer.parameters(), 1e-4)

    @pirx.jit(backend="native")
    def step(x, labels):
        loss, gradients = pirx.value_and_grad(lambda net: pirx.ops.cross_entropy(net(x), labels))(net)
        optimizer.step(gradients)
        return loss

    def peer_step(x, labels):
        peer_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(peer(x), labels).backward()
        peer_optimizer.step()

    first = step(x, labels)
    times = race(partial(step, x, labels), partial(peer_step, *map(torch.from_numpy, (x, labels))))
    assert step(x, labels) < first
    return Row(f"A training step: {work}", "PyTorch, eager", *times, goal)


def advance(xp, rates, state):
    """One step of the midpoint method, for predators and prey."""

    def slope(s):
        return xp.array([s[0] * (rates[0] - rates[1] * s[1]), s[1] * (rates[2] * s[0] - rates[3])])

    return state + 0.01 * slope(state + 0.005 * slope(state))


def ode_fit(jax):
    def misfit(rates, seen):
        state, total = np.ones(2), 0.0
        for row in seen:
            state = advance(np, rates, state)
            total += ((state - row) ** 2).sum()
        return total

    def peer_misfit(rates, seen):
        path = jax.lax.scan(lambda state, _: (advance(jax.numpy, rates, state),) * 2, jax.numpy.ones(2), seen)[1]
        return ((path - seen) ** 2).sum()

    given = np.array([1.1, 0.4, 0.1, 0.4]), RNG.uniform(1, 2, (2000, 2))
    return against_jax(
        jax, "The gradient of an ODE fit of 2,000 steps", pirx.grad(misfit), jax.grad(peer_misfit), given, 1.5
    )


def per_sample_gradients(jax):
    def loss(xp, weights, x, y):
        return ((xp.tanh(xp.tanh(x @ weights[0]) @ weights[1]) @ weights[2] - y) ** 2).sum()

    given = (noise(32, 64) / 6, noise(64, 64) / 8, noise(64, 10) / 8), noise(128, 32), noise(128, 10)
    ours, theirs = (lib.vmap(lib.grad(partial(loss, xp)), (None, 0, 0)) for lib, xp in ((pirx, np), (jax, jax.numpy)))
    return against_jax(jax, "Per-sample gradients of three layers, for 128 samples", ours, theirs, given, 1.0)


def against_jax(jax, work, ours, theirs, given, goal):
    theirs, placed = jax.jit(theirs), jax.device_put(given)
    for got, wanted in zip(*(jax.tree.leaves(side) for side in (ours(*given), theirs(*placed))), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-3, 1e-4)
    return Row(work, "`jax.jit`", *race(lambda: ours(*given), lambda: jax.block_until_ready(theirs(*placed))), goal)


def backward_pass():
    net = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(64 * 8 * 8, 10)),
    ).eval()
    batch = noise(32, 3, 32, 32), np.arange(32) % 10
    loss = pirx.trace(lambda x, labels: pirx.ops.cross_entropy(net(x), labels), *batch)
    programs = pirx.grad(loss, [name for name, _ in net.named_parameters()]), loss
    times = race(*(partial(pirx.Session(program, "native", threads=1).run, *batch) for program in programs))
    return Row("Forward and backward of a CNN", "pirx's forward pass", *times, 0.25)


def measure():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # `jit` and JAX count their threads by this
    try:
        import jax

        jax.config.update("jax_enable_x64", True)
        return [
            training_step("LeNet, 64 images", lenet, noise(64, 1, 28, 28), 1.3),
            training_step(
                "a two-layer Transformer, 16 by 64 tokens", transformer, RNG.integers(TOKENS, size=(16, 64)), 1.0
            ),
            ode_fit(jax),
            per_sample_gradients(jax),
            backward_pass(),
        ]
    finally:
        os.sched_setaffinity(0, cores)

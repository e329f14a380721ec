"""Scalar loops beside numba, and loops over small arrays beside NumPy. Each contender runs the same function."""

import statistics

import numpy as np

import pirx
from benchmarks.timing import Row, race


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        table[i, 0] = i
    for j in range(len(b) + 1):
        table[0, j] = j
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[len(a), len(b)]


def viterbi(transition, emission, observed):
    steps, states = len(observed), len(transition)
    score = np.zeros((steps, states), np.float32)
    back = np.zeros((steps, states), np.int64)
    for t in range(1, steps):
        for state in range(states):
            best, origin = np.float32(-np.inf), 0
            for previous in range(states):
                candidate = score[t - 1, previous] + transition[previous, state]
                if candidate > best:
                    best, origin = candidate, previous
            score[t, state] = best + emission[state, observed[t]]
            back[t, state] = origin
    path = np.zeros(steps, np.int64)
    path[steps - 1] = np.argmax(score[steps - 1])
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


def histogram(values, bins):
    counts = np.zeros(bins, np.int64)
    for i in range(len(values)):
        if 0 <= values[i] < 1:
            counts[int(values[i] * np.float32(bins))] += 1
    return counts


def collatz(count):
    lengths = np.zeros(count, np.int64)
    for start in range(1, count):
        n = start
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            lengths[start] += 1
    return lengths


def conjugate_gradient(matrix, b):
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    squared = residual @ residual
    while squared > 1e-9:
        pushed = matrix @ direction
        step = squared / (direction @ pushed)
        x = x + step * direction
        residual = residual - step * pushed
        previous, squared = squared, residual @ residual
        direction = residual + squared / previous * direction
    return x


def k_means(points, centres):
    moved = np.float32(1)
    while moved > 1e-6:
        nearest = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(-1).argmin(1)
        members = (nearest[:, None] == np.arange(len(centres))).astype(np.float32)
        updated = members.T @ points / np.maximum(members.sum(0), 1)[:, None]
        moved, centres = np.abs(updated - centres).max(), updated
    return centres


def non_max_suppression(boxes, scores):
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    order, kept = np.argsort(-scores, kind="stable"), np.zeros(len(scores), np.bool_)
    while len(order) > 0:
        best, rest = order[0], order[1:]
        kept[best] = True
        width = np.minimum(boxes[best, 2], boxes[rest, 2]) - np.maximum(boxes[best, 0], boxes[rest, 0])
        height = np.minimum(boxes[best, 3], boxes[rest, 3]) - np.maximum(boxes[best, 1], boxes[rest, 1])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        order = rest[shared / (areas[best] + areas[rest] - shared) <= 0.3]
    return kept


def _oscillator(y):
    return np.array([y[1], 2 * (1 - y[0] * y[0]) * y[1] - y[0]])


def _rk4_step(y, h):
    k1 = _oscillator(y)
    k2 = _oscillator(y + h / 2 * k1)
    k3 = _oscillator(y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + _oscillator(y + h * k3))


def adaptive_rk4(y, end):
    t, h = np.float32(0), np.float32(0.1)
    while t < end:
        h = np.minimum(h, end - t)
        halves = _rk4_step(_rk4_step(y, h / 2), h / 2)
        if np.abs(halves - _rk4_step(y, h)).max() < 1e-5:
            y, t, h = halves, t + h, h * 1.25
        else:
            h = h / 2
    return y


def _compiled(function, shapes, arguments):
    """One build for all sizes, as numba's is."""
    specs = [pirx.Spec(shape, argument.dtype) for shape, argument in zip(shapes, arguments, strict=True)]
    session = pirx.Session(pirx.trace(function, *specs), "native", threads=1)
    return lambda: session.run(*arguments)


def decoding():
    from examples.gpt2 import SPECS, load_model

    model, prompt = load_model(), np.array([464, 3616, 286, 1204, 318])
    session = pirx.Session(pirx.trace(model.generate, *SPECS), "native", threads=1)
    contenders = [lambda run=run: run(prompt, 64, -1) for run in (session.run, model.generate)]
    np.testing.assert_array_equal(contenders[0](), contenders[1]())
    ours, theirs = race(*contenders, least_rounds=4)
    weights = sum(array.nbytes for name, array in model.weights.items() if name.endswith("weight"))
    note = f"reads its weights at {weights * 64 / ours / 1e9:.0f} GB/s"
    return Row("DistilGPT-2, 64 tokens", "NumPy", ours, theirs, 1.5, note)


def _floats(array):
    return np.asarray(array, np.float32)


def scalar_loops():
    import numba

    rng = np.random.default_rng(0)
    chances = _floats(np.log(rng.random((32, 32)))), _floats(np.log(rng.random((32, 50))))
    cases = [
        ("Edit distance, 1,000 x 1,000", edit_distance, [("n",), ("m",)], list(rng.integers(0, 4, (2, 1000)))),
        (
            "Viterbi, 32 states, 2,000 steps",
            viterbi,
            [("s", "s"), ("s", "v"), ("t",)],
            [*chances, rng.integers(0, 50, 2000)],
        ),
        ("Histogram of 1,000,000", histogram, [("n",), ()], [_floats(rng.random(10**6)), np.int64(256)]),
        ("Collatz to 30,000", collatz, [()], [np.int64(30_000)]),
    ]
    for work, function, shapes, arguments in cases:
        ours = _compiled(function, shapes, arguments)
        peers = [numba.njit(function, boundscheck=checks) for checks in (True, False)]
        np.testing.assert_array_equal(ours(), peers[0](*arguments))
        times = race(ours, *(lambda peer=peer, arguments=arguments: peer(*arguments) for peer in peers), seconds=2)
        yield Row(work, "numba, `boundscheck=True`", *times[:2], 1.0, f"{times[2] / times[0]:.2f} without its checks")


def array_loops():
    rng = np.random.default_rng(0)
    root, corners = rng.standard_normal((64, 64)), rng.uniform(0, 100, (300, 2))
    points = _floats(rng.standard_normal((200, 2)) + rng.integers(0, 2, (200, 2)) * 2.5)
    boxes = _floats(np.hstack([corners, corners + rng.uniform(5, 30, (300, 2))]))
    system = [_floats(root @ root.T / 64 + np.eye(64) / 4), _floats(rng.standard_normal(64))]
    cases = [
        ("Conjugate gradient, 64 unknowns", conjugate_gradient, [("n", "n"), ("n",)], system),
        ("k-means, 200 points, 4 centres", k_means, [("n", 2), ("k", 2)], [points, points[:4]]),
        ("NMS, 300 boxes", non_max_suppression, [("n", 4), ("n",)], [boxes, _floats(rng.random(300))]),
        ("Adaptive RK4, 2 equations", adaptive_rk4, [(2,), ()], [_floats([2, 0]), np.float32(10)]),
    ]
    rows = []
    for work, function, shapes, arguments in cases:
        ours = _compiled(function, shapes, arguments)
        np.testing.assert_allclose(ours(), function(*arguments), atol=1e-3)
        rows.append(Row(work, "NumPy", *race(ours, lambda f=function, given=arguments: f(*given), seconds=1)))
    yield from rows
    means = (statistics.geometric_mean(getattr(row, side) for row in rows) for side in ("ours", "theirs"))
    yield Row("Small-array loops, geometric mean", "NumPy", *means, 5.0)

"""Scalar loops beside numba, and loops over small arrays beside NumPy. Each contender runs the same function."""

import numpy as np

import pirx
from benchmarks.timing import Row, mean_row, race

_NUMBA = "numba, `boundscheck=True`"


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


def edit_distance_in_one_row(a, b):
    row = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        diagonal, row[0] = row[0], i
        for j in range(1, len(b) + 1):
            above = row[j]
            row[j] = min(diagonal + (a[i - 1] != b[j - 1]), min(above, row[j - 1]) + 1)
            diagonal = above
    return row[len(b)]


def longest_common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            if a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1] + 1
            else:
                table[i, j] = max(table[i - 1, j], table[i, j - 1])
    return table[len(a), len(b)]


def insertion_sort(values):
    x = values.copy()
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key
    return x


def mandelbrot(reals, imaginaries, limit):
    counts = np.zeros((len(imaginaries), len(reals)), np.int64)
    for i in range(len(imaginaries)):
        for j in range(len(reals)):
            x, y, turns = 0.0, 0.0, 0
            while x * x + y * y <= 4 and turns < limit:
                x, y = x * x - y * y + reals[j], 2 * x * y + imaginaries[i]
                turns += 1
            counts[i, j] = turns
    return counts


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[capacity]


def sieve(count):
    is_prime = np.ones(count, np.bool_)
    for number in range(2, count):
        if is_prime[number]:
            for multiple in range(number * number, count, number):
                is_prime[multiple] = False
    return is_prime


def diffuse(grid, steps):
    now, later = grid.copy(), grid.copy()
    for _ in range(steps):
        for i in range(1, now.shape[0] - 1):
            for j in range(1, now.shape[1] - 1):
                later[i, j] = 0.25 * (now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1])
        now, later = later, now
    return now


def binary_search(table, keys):
    found = np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        found[i] = low
    return found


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


def scalar_cases():
    rng = np.random.default_rng(0)
    chances = _floats(np.log(rng.random((32, 32)))), _floats(np.log(rng.random((32, 50))))
    two, texts = [("n",), ("m",)], list(rng.integers(0, 4, (2, 1000)))
    observed, items = rng.integers(0, 50, 2000), rng.integers(1, 100, (2, 200))
    plane = [np.linspace(-2, 0.5, 200), np.linspace(-1.2, 1.2, 200), np.int64(100)]
    return [
        ("Edit distance, 1,000 x 1,000", edit_distance, two, texts),
        ("The same in one row", edit_distance_in_one_row, two, texts),
        ("Longest common subsequence, 1,000 x 1,000", longest_common_subsequence, two, texts),
        ("Viterbi, 32 states, 2,000 steps", viterbi, [("s", "s"), ("s", "v"), ("t",)], [*chances, observed]),
        ("Histogram of 1,000,000", histogram, [("n",), ()], [_floats(rng.random(10**6)), np.int64(256)]),
        ("Collatz to 30,000", collatz, [()], [np.int64(30_000)]),
        ("Insertion sort of 3,000", insertion_sort, [("n",)], [rng.random(3000)]),
        ("Mandelbrot, 200 x 200", mandelbrot, [*two, ()], plane),
        ("Knapsack, 200 items, capacity 5,000", knapsack, [*two, ()], [*items, np.int64(5000)]),
        ("Sieve to 1,000,000", sieve, [()], [np.int64(10**6)]),
        ("Diffusion, 200 x 200, 20 steps", diffuse, [("n", "m"), ()], [rng.random((200, 200)), np.int64(20)]),
        ("20,000 binary searches", binary_search, two, [np.sort(rng.random(10_000)), rng.random(20_000)]),
    ]


def scalar_loops():
    import numba

    rows = []
    for work, function, shapes, arguments in scalar_cases():
        ours = _compiled(function, shapes, arguments)
        peers = [numba.njit(function, boundscheck=checks) for checks in (True, False)]
        np.testing.assert_array_equal(ours(), peers[0](*arguments))
        times = race(ours, *(lambda peer=peer, arguments=arguments: peer(*arguments) for peer in peers), seconds=1)
        rows.append(Row(work, _NUMBA, *times[:2], 0.9, f"{times[2] / times[0]:.2f} without its checks"))
    return [*rows, mean_row("Scalar loops, geometric mean", rows, 1.2)]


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
    return [*rows, mean_row("Small-array loops, geometric mean", rows, 5.0)]

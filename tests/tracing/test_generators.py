"""Generator functions and `itertools`, over lengths that depend on the inputs."""

import itertools

import numpy as np

from tests.support.traces import assert_traces, on_both_back_ends, samples_by_name

CASES = []
case = CASES.append


def frames(x, size, hop):
    for start in range(0, len(x) - size + 1, hop):
        yield x[start : start + size]


@case
def frames_of_a_signal(x):
    return np.array([fr.mean() for fr in frames(x, 2, 1)])


def neigh(r, c, h, w):
    for dr, dc in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        if 0 <= r + dr < h and 0 <= c + dc < w:
            yield (r + dr, c + dc)


@case
def flood_fill(mask):
    lab = np.zeros(mask.shape, int)
    n = 0
    for y, x in np.ndindex(*mask.shape):
        if mask[y, x] and (not lab[y, x]):
            n += 1
            lab[y, x] = n
            st = [(y, x)]
            while st:
                for p in neigh(*st.pop(), *mask.shape):
                    if mask[p] and (not lab[p]):
                        lab[p] = n
                        st.append(p)
    return (lab, n)


def fib():
    a, b = (0, 1)
    while True:
        yield a
        a, b = (b, a + b)


@case
def return_from_an_endless_generator(count):
    for v in fib():
        if v > count * 10:
            return v


def batches(x, n):
    buf = []
    for v in x:
        buf.append(v)
        if len(buf) == n:
            yield buf
            buf = []
    if buf:
        yield buf


@case
def enumerate_batches(x):
    return [(k, sum(b)) for k, b in enumerate(batches(x, 2))]


def iterate(x):
    while True:
        x = x / 2
        yield x


@case
def first_few_iterates(x, count):
    return sum(s.sum() for s in itertools.islice(iterate(x), count))


@case
def zip_with_break_and_else(x):
    for k, s in zip(range(10), iterate(x)):
        if abs(s).sum() < 0.5:
            break
    else:
        k = -1
    return (k, s)


@case
def read_item_by_item(x):
    g = iterate(x)
    a = next(g)
    b = next(g)
    for v in x:
        if v > 0:
            a = a + v
    return (a, b)


class DS:
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        for v in self.x:
            if v > 0:
                yield v
        yield from self.x[:1]


@case
def class_with_a_generator(x):
    return (sum(DS(x)), max(DS(x), default=0.0), list(DS(x)), 1.0 in DS(x))


@case
def return_from_two_generators(x):
    for a in DS(x):
        for b in DS(x):
            if a < b:
                return (a, b)
            if a > b + 1:
                continue
    return (0.0, 0.0)


@case
def generator_that_writes(x):

    def g():
        for at in range(len(x)):
            x[at] += 1
            yield at
            x[at] *= 2

    t = 0.0
    for at in g():
        t += x[at]
        if t > 2:
            break
    return t


@case
def variable_shared_with_the_reader(x):
    n = 0

    def g():
        nonlocal n
        for v in x:
            n += 1
            yield v

    for v in g():
        n *= 2
        if v > 1:
            break
    return n


@case
def unpack_a_generator(x):
    a, b = (v for v in x[:2])
    return a + b


@case
def groups(ids):
    return [len(list(grp)) for _, grp in itertools.groupby(ids)]


@case
def zip_with_a_cycle(x):
    return sum((v * s for v, s in zip(x, itertools.cycle([1, -1]))))


@case
def next_then_loop(x):
    it = iter(x)
    best = next(it)
    for v in it:
        best = max(best, v)
    return best


@case
def older_iterator_in_a_branch(x):
    it = enumerate(x)
    t = 0.0
    if len(x) > 2:
        for k, v in it:
            t += k * v
    return t


@case
def break_stops_the_generator(x):
    seen = []

    def f(v):
        seen.append(v)
        return v

    for a, b in zip((f(v) for v in [1, 2, 3]), [1, 2, 3]):
        if a > x.sum():
            break
    return len(seen)


@case
def chain_sees_a_later_write(x):
    b = np.zeros(2)
    it = itertools.chain(b)
    b[0] = len(x)
    return sum(it)


@on_both_back_ends(CASES)
def test_gives_what_python_gives(function, backend):
    assert_traces(function, samples_by_name(function), backend)

"""`datetime64` and `timedelta64` under `jit`, against NumPy."""

import operator
import random

import numpy as np
import pytest

import pirx

UNITS = ("Y", "M", "3M", "W", "D", "2D", "h", "15m", "s", "ms", "ns")
OPERATORS = [getattr(operator, name) for name in "add sub mul truediv floordiv mod eq ne lt le gt ge".split()]  # noqa: SIM905
DAYS = np.array(["2024-02-29", "NaT", "1969-12-31", "2000-03-01", "1900-02-28"], "M8[D]")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


def assert_same(got, want):
    assert type(got) is (np.int64 if type(want) is np.longlong else type(want))
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def assert_agrees(function, *arguments, backend="numpy"):
    ours = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    theirs = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    assert_same(pirx.jit(function, backend=backend)(*ours), function(*theirs))
    assert_same(ours, theirs)


def random_times(rng, kind):
    ticks = np.array([0, -(2**63), *(rng.randint(-200, 200) for _ in range(10))])
    rng.shuffle(ticks)
    return ticks.view(f"{kind}8[{rng.choice(UNITS)}]")


def random_operand(rng):
    kind = rng.choice("MMmmmif")
    numbers = np.array([0, *(rng.randint(-9, 9) for _ in range(11))])
    array = random_times(rng, kind) if kind in "mM" else numbers if kind == "i" else numbers / 4
    one = array[rng.randrange(12)]
    return rng.choice([array, array, one, one if kind in "mM" else one.item()])


def test_random_operators_agree():
    compared = 0
    for rng in map(random.Random, range(500)):
        function, a, b = rng.choice([*OPERATORS, np.maximum, np.minimum]), random_operand(rng), random_operand(rng)
        try:
            want = function(a, b)
        except (TypeError, ZeroDivisionError, OverflowError):
            continue
        try:
            got = pirx.jit(function, backend="numpy")(a, b)
        except (TypeError, OverflowError) as error:  # `==` of unlike kinds, or centuries in nanoseconds
            assert function in (operator.eq, operator.ne) or isinstance(error, OverflowError)
            continue
        assert_same(got, want)
        compared += 1
    assert compared > 150


@pytest.mark.parametrize("kind", "mM")
def test_each_unit_converts_to_each_other(kind):
    rng = random.Random(0)
    for old in UNITS[:-1]:
        reach = 200 if old[-1] in "YM" else 10**4
        times = np.array([-(2**63), *(rng.randint(-reach, reach) for _ in range(50))]).view(f"{kind}8[{old}]")
        assert_agrees(lambda x: [x.astype(f"{kind}8[{new}]") for new in UNITS[:-1]], times)


def test_every_day_of_the_calendars_cycle_has_its_month():
    days = np.arange(-800_000, -800_000 + 146_200).view("M8[D]")
    assert_agrees(lambda x: (x.astype("M8[M]"), x.astype("M8[M]").astype("M8[D]")), days, backend="native")


@pytest.mark.parametrize("days", [DAYS, DAYS[~np.isnat(DAYS)]], ids=["with NaT", "without"])
@pytest.mark.parametrize(
    "function",
    [
        lambda d: (d.min(), d.max(), np.argmin(d), d.argmax(), np.sort(d), d.argsort(), np.isnat(d)),
        lambda d: (np.diff(d), np.diff(d).sum(), np.diff(d).mean(), np.cumsum(np.diff(d)), abs(-np.diff(d))),
        lambda d: (np.searchsorted(np.sort(d), np.datetime64("2000-03-01T00"), "right"), d[d > d[0] - 9000]),
        lambda d: (np.where(np.isnat(d), np.datetime64("2001-01-01T05"), d), np.concatenate([d, d[:2] + 1])),
        lambda d: (d.reshape(-1, 1), np.roll(d, 2), d.shape, len(d), np.ndim(d), d.view("i8"), d.astype(float)),
        lambda d: ((d - d[0]) / np.timedelta64(1, "h"), d + np.timedelta64(len(d), "h"), DAYS[len(d) - 1]),
        lambda d: (np.arange(len(d)).astype("m8[s]") + d, len(d) * np.timedelta64(2, "D"), d[::2], d),
        lambda d: (d[0] in d, d[0] + 1 in d, bool(d[0] - d[0]), isinstance(d[0], np.datetime64), list(d[:2])[1]),
    ],
)
def test_functions_agree(function, days):
    assert_agrees(function, days)


def longest_gap(times, limit):
    longest, last, count = times[0] - times[0], times[0], 0
    for time in times:
        if time - last > limit:
            count += 1
        longest, last = max(longest, time - last), time
    times += limit
    times[0] = last
    return longest, count


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_loops_and_writes(backend):
    times = np.cumsum(np.random.default_rng(0).integers(0, 200, 50)).view("M8[s]")
    assert_agrees(longest_gap, times, np.timedelta64(2, "m"), backend=backend)


def test_a_date_in_an_object_or_a_record_is_an_input():
    class Clock:
        now = np.datetime64("2020-01-01T00:00")

        def tick(self, events):
            self.now = self.now + (events["at"].max() - events["at"].min())
            return events["size"][events["at"] > self.now].sum()

    jitted, ours, theirs = pirx.jit(Clock.tick, backend="numpy"), Clock(), Clock()
    for turn in range(8):
        events = np.array([("2020-01-01", 1.0), (f"2020-01-0{turn + 2}", 2.0)], [("at", "M8[m]"), ("size", float)])
        assert_same((jitted(ours, events), ours.now), (theirs.tick(events), theirs.now))
    assert len(jitted.explain().variants) <= 3


@pytest.mark.parametrize(
    "function", [np.unique, lambda d: d.tolist(), lambda d: d.astype(str), lambda d: d > "2020", bool]
)
def test_the_rest_is_refused(function):
    with pytest.raises(pirx.errors.TraceError, match=r"dates|datetime64"):
        pirx.jit(function, backend="numpy")(DAYS)


def test_an_overflow_faults():
    with pytest.raises(OverflowError, match="64 bits"):
        pirx.jit(lambda d: d.astype("M8[ns]"), backend="numpy")(np.array(["3000"], "M8[Y]"))


def test_a_program_takes_and_gives_ticks():
    program = pirx.trace(lambda t: t.view("M8[s]").astype("M8[Y]").view(np.int64) + 1970, pirx.Spec(["n"], "int64"))
    assert pirx.Session(program, "numpy").run(np.array([0, 10**9])).tolist() == [1970, 2001]
    with pytest.raises(pirx.errors.TraceError, match="view"):
        pirx.trace(lambda t: t.view("M8[s]"), pirx.Spec(["n"], "int64"))

"""Every count, iteration and value of a record, against the plain Python run of a generated function."""

import collections
import os

import numpy as np
import pytest

import pirx
from pirx.inspector.values import stats_of
from tests.support.inspected import page_data
from tests.support.nested_loops import ARGUMENTS, generate

COUNT = 500 if os.environ.get("PIRX_TEST_ALL") else 40
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 6)) for seed in range(COUNT)]


def line_of(location):
    return int(location.rpartition(":")[2])


def variable(name):
    return name.removeprefix("%").partition(".")[0]


def text(value):
    return stats_of(np.asarray(value)).text


def sides_of(branches):
    counts = collections.Counter()
    for branch in branches:
        counts[line_of(branch.site.location), True] += branch.then
        counts[line_of(branch.site.location), False] += branch.otherwise
    return +counts


def check_loops(record, whole):
    runs = collections.defaultdict(dict)
    for outer in whole.walk():
        for line, turns in outer.loops.items():
            runs[line][outer.path] = turns
    assert sorted(line_of(loop.site.location) for loop in record.loops) == sorted(runs)
    for loop in record.loops:
        by_path = runs[line_of(loop.site.location)]
        trips, turns = list(map(len, by_path.values())), [turn for each in by_path.values() for turn in each]
        assert [(each.path, each.trips) for each in loop.passes] == list(zip(by_path, trips, strict=True))
        counts = loop.pass_count, loop.total_trips, loop.fewest_trips, loop.most_trips
        assert counts == (len(trips), sum(trips), min(trips), max(trips))
        assert [iteration.path for iteration in loop.iterations] == [turn.path for turn in turns]
        for iteration, turn in zip(loop.iterations, turns, strict=True):
            for name, stats in zip(map(variable, loop.carried), iteration.values, strict=True):
                assert name.isdigit() or stats.text == text(turn.start[name]), (name, turn.path)


def check_frame(data, frame, turn):
    """What the page holds of one iteration, and of all inside it."""
    rows, run = data["rows"], data["run"]

    def line(row):
        return data["locations"][rows[row]["at"]][2]

    contents = dict(zip(frame["values"][::2], frame["values"][1::2], strict=True))
    shown = {
        line(index): run["contents"][contents[value]][0]
        for index, row in enumerate(rows)
        for value in row.get("defines", ())
        if value in contents
        and row.get("op") not in (None, "if", "while")
        and not data["values"][value][0][1].isdigit()
    }
    assert shown == {at: text(value) for at, value in turn.assigned.items()}
    sides = collections.Counter()
    for region, count in zip(frame["entries"][::2], frame["entries"][1::2], strict=True):
        branch = next(row for row in range(region, -1, -1) if rows[row]["depth"] < rows[region]["depth"])
        if branch in run["branches"]:
            sides[line(branch), region == branch + 1] += count
    assert sides == turn.sides
    inner = {line(each["row"]): each for each in frame.get("runs", ())}
    assert {at: each["trips"] for at, each in inner.items()} == {at: len(turns) for at, turns in turn.loops.items()}
    for at, turns in turn.loops.items():
        for inner_frame, inner_turn in zip(inner[at]["frames"], turns, strict=True):
            check_frame(data, inner_frame, inner_turn)


def check_snapshot(record, turn):
    lines = [line_of(loop.site.location) for loop in record.loops]
    snapshot = record.at(*turn.path, loop=lines.index(turn.line))
    assert tuple(position.iteration for position in snapshot.loops) == turn.path
    assert sides_of(snapshot.branches) == turn.sides
    trips = {line_of(site.location): end.trips for site, end in snapshot.inner_loops}
    assert trips == {line: len(turns) for line, turns in turn.loops.items()}
    for name in record.loops[lines.index(turn.line)].carried:
        assert name[1].isdigit() or np.array_equal(snapshot.values[name], turn.start[variable(name)])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_record_shows_what_python_did(seed):
    max_steps = seed % 7 + 2 if seed % 3 == 0 else None
    source, function, whole, status = generate(seed, max_steps)
    print(source)
    record = pirx.debug(function, *ARGUMENTS, max_steps=max_steps)
    assert record.status == status
    assert sides_of(record.branches) == whole.sides
    ran = {line for line, _ in whole.sides}
    missed = {
        (line, "then" if side else "else") for line in ran for side in (True, False) if not whole.sides[line, side]
    }
    unentered = [each for each in record.never_entered if each.region in ("then", "else")]
    assert {(line_of(each.site.location), each.region) for each in unentered} == missed
    check_loops(record, whole)
    data = page_data(record)
    check_frame(data, data["run"]["root"], whole)
    turns = list(whole.walk())[1:]
    for turn in turns[:: len(turns) // 3 + 1] + turns[-1:]:
        check_snapshot(record, turn)

import copy
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import pirx
from pirx.inspector import recorder
from pirx.inspector.timeline import spread
from pirx.inspector.values import Series, stats_of
from pirx.ir import parse_program
from pirx.ops.interpreter import interpret
from tests.support.inspected import HALVE, page_data, written
from tests.support.programs import input_sets, programs

X = np.array([1, 3], np.float32)


def test_branches_trips_the_ending_test_and_carried_values():
    run = pirx.debug(parse_program(HALVE), X, limit=5)
    assert run.status == "finished" and run.result[1] == 5
    assert [(branch.then, branch.otherwise, branch.site.location) for branch in run.branches] == [(3, 2, "halve.py:4")]
    (loop,) = run.loops
    assert (loop.total_trips, loop.carried) == (5, ["%x.1", "%i"])
    second = loop.iterations[1].values[0]
    assert (second.shape, second.min, second.max, second.mean) == ((2,), 0.5, 1.5, 1.0)
    assert "ended because %again = less(%i.1, %limit) at halve.py:3 was False: %i.1 = 5, %limit = 5" in str(run)
    assert not run.never_entered and run.first_nonfinite is None


@pytest.mark.parametrize(("limit", "region"), [(0, "body"), (2, "else")])
def test_the_outermost_region_never_entered_is_named(limit, region):
    assert [unentered.region for unentered in pirx.debug(parse_program(HALVE), X, limit).never_entered] == [region]


def test_watching_a_variable_or_one_value():
    run = pirx.debug(parse_program(HALVE), X, 2, watch=["x", "%x.2"])
    assert [(entry.path, entry.content.tolist()) for entry in run.watched["%x.2"]] == [
        ((0,), [0.5, 1.5]),
        ((1,), [0.25, 0.75]),
    ]
    assert [entry.name for entry in run.watched["x"]] == ["%x", *["%x.1", "%x.2", "%x.3"] * 2]
    with pytest.raises(pirx.PirxError, match="no value 'z'"):
        pirx.debug(parse_program(HALVE), X, 2, watch="z")


def test_max_steps_shows_what_had_stopped_changing():
    run = pirx.debug(parse_program(HALVE), X, 10**12, max_steps=50)
    assert (run.status, run.result, run.loops[0].total_trips) == ("stopped", None, 50)
    assert "%x.1 stopped changing at iteration 3" in str(run) and "%i was still changing: 50" in str(run)
    assert pirx.debug(parse_program(HALVE), X, 50, max_steps=50).status == "finished"


def test_a_loop_at_a_fixed_point_is_ended_with_no_limit():
    run = pirx.debug(parse_program(HALVE.replace("add(%i, %one)", "add(%i, %zero)")), X, 1)
    assert "would never end" in run.stopped and run.loops[0].total_trips == 4


def test_a_failed_run_keeps_its_record():
    failing = HALVE.replace("%i.1 = add", '%item = gather(%x, %i, axis=0) : f32[] at "halve.py:9"\n %i.1 = add')
    run = pirx.debug(parse_program(failing), X, 5)
    assert isinstance(run.error, IndexError) and run.ended_at.site.location == "halve.py:9"
    assert run.ended_at.operands["%i"].text == "2" and run.ended_at.loops[0].iteration == 2
    assert len(run.loops[0].iterations) == 3 and run.branches[0].then == 3
    assert run.loops[0].total_trips == 3


def test_an_interrupted_run_keeps_its_record(monkeypatch):
    def interrupt(self, op):
        if op.name == "greater" and not self.values[op.result()]:
            raise KeyboardInterrupt

    monkeypatch.setattr(recorder._Recorder, "computed", interrupt)
    run = pirx.debug(parse_program(HALVE), X, 5)
    assert run.stopped == "it was interrupted" and len(run.loops[0].iterations) == run.loops[0].total_trips == 4
    assert "%big" in run.at(3).values and "%i.1" not in run.at(3).values  # a replay ends where the run did


def blamed(body, x=(1.0, 2.0), mask=(0.0, -np.inf)):
    """The value named as the first non-finite one, in a program that ends by computing %y."""
    ops = "\n".join(f"{line} : {'bool' if 'greater' in line else 'f32'}[2]" for line in body.split(";"))
    program = parse_program(f"""program(%x: f32[2], %mask: f32[2]) {{
      %minus_inf = constant(value=f32[2]{{0.0,-inf}}) : f32[2]
      %binary = constant(value=f32[2]{{1.0,0.0}}) : f32[2]
      {ops}
      return %y
    }}""")
    found = pirx.debug(program, np.array(x, np.float32), np.array(mask, np.float32)).first_nonfinite
    return found and (found.moment.site.text.split(" =")[0], found.kind, found.reaches_outputs)


@pytest.mark.parametrize("mask", ["%mask", "%minus_inf"])
def test_a_deliberate_mask_is_not_the_culprit(mask):
    assert blamed(f"%y = add(%x, {mask})") is None
    assert blamed(f"%s = add(%x, {mask}); %y = softmax(%s, axis=0)") is None
    assert blamed(f"%s = add(%x, {mask}); %y = multiply(%s, %binary)") == ("%y", "nan", True)


def test_a_row_that_is_masked_throughout_blames_the_softmax():
    assert blamed("%s = add(%x, %mask); %y = softmax(%s, axis=0)", mask=[-np.inf] * 2) == ("%y", "nan", True)


def test_a_mask_at_one_place_does_not_hide_an_overflow_at_another():
    assert blamed("%s = add(%x, %mask); %y = multiply(%s, %x)", x=(1e30, 1)) == ("%y", "inf", True)


def test_the_overflow_behind_a_nan_is_blamed():
    assert blamed("%e = exp(%x); %y = subtract(%e, %e)", x=(1, 100)) == ("%e", "inf", True)


def test_a_harmless_one_yields_to_a_later_one_that_does_harm():
    masked = "%m = log(%binary); %s = add(%x, %m); %p = softmax(%s, axis=0)"
    assert blamed(f"{masked}; %n = negative(%p); %y = sqrt(%n)") == ("%y", "nan", True)
    assert blamed("%m = log(%binary); %r = sqrt(%x); %y = add(%r, %m)", x=(-1, 1)) == ("%r", "nan", True)
    discarded = "%r = sqrt(%x); %ok = greater(%x, %binary); %y = where(%ok, %r, %x)"
    assert blamed(discarded, x=(-1, 4)) == ("%r", "nan", False)


def test_a_nan_in_an_input_is_traced_to_it():
    assert blamed("%y = tanh(%x)", x=(np.nan, 1)) == ("input %x", "nan", True)


def test_a_nan_is_followed_through_branches_and_iterations():
    text = HALVE.replace("%x.2 = multiply(%x.1, %half)", "%x.2 = log(%x.1)")
    found = pirx.debug(parse_program(text), np.array([2, 1000], np.float32), 9).first_nonfinite
    assert (found.moment.site.location, found.moment.loops[0].iteration, found.reaches_outputs) == (
        "halve.py:5",
        2,
        True,
    )
    assert found.moment.operands["%x.1"].min == pytest.approx(np.log(np.log(2)))


def test_a_series_stays_bounded_over_a_million_items():
    series = Series(int, 1000)
    for number in range(1_000_000):
        series.offer(number)
    items = series.items()
    assert 500 < len(items) <= 1008 and items[:100] == list(range(100)) and items[-1] == 999_999


def test_memory_does_not_grow_with_the_iterations(monkeypatch):
    monkeypatch.setattr(recorder, "_KEPT_ITERATIONS", 50)

    def peak(limit):
        tracemalloc.start()
        pirx.debug(parse_program(HALVE), X, limit, watch="%x.3")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(4000) < 1.5 * peak(400)


@given(programs())
@settings(max_examples=25)
def test_recording_changes_no_result_and_every_record_is_strict_json(program):
    for arrays in input_sets(program):
        run = pirx.debug(program, *arrays)
        for got, want in zip(run.result, interpret(program, arrays), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
        assert json.loads(json.dumps(run.to_json(), allow_nan=False))["status"] == "finished"
        assert str(run).startswith("The run finished")
    assert run._repr_html_().startswith("<iframe")


def nested(x, n):
    for i in range(n):
        while x > i:
            x = x - 1
        x = x + 3
    return x


def test_a_loop_stopped_inside_another_says_why_both_went_on():
    run = pirx.debug(nested, 1, 9, max_steps=4)
    outer, inner = (loop.passes[-1] for loop in run.loops)
    assert (outer.trips, inner.trips) == (2, 1)
    assert [[stats.text for stats in each.tests[0].operands.values()] for each in (outer, inner)] == [
        ["1", "9"],
        ["2", "1"],
    ]


def test_a_test_of_a_carried_value_shows_the_value_that_it_tested():
    run = pirx.debug(parse_program(HALVE.replace("less(%i.1", "less(%i")), X, 9, max_steps=3)
    assert "was True: %i = 2, %limit = 9" in str(run)


@pytest.mark.parametrize(
    ("a", "shown"),
    [
        (np.float32(2), "= 1.9999999, %a = 2\n"),
        (np.float64(2), "= 1.9999999999999996, %a = 2\n"),
        (np.float32([4] * 8 + [2]), "1 of 9 elements differ, first at [8]: 1.9999999 and 2"),
    ],
)
def test_operands_that_differ_print_differently(a, shown):
    def root(a):
        x = a
        while np.any(x * x != a):
            x = (x + a / x) / 2
        return x

    assert shown in str(pirx.debug(root, a))


def test_statistics_count_what_is_not_finite():
    stats = stats_of(np.float32([1, 2, 3, 6, np.nan, np.nan, -np.inf]))
    assert (stats.nans, stats.infinities, stats.text) == (2, 1, "f32[7] 2 NaN, 1 infinite, the rest min 1 max 6 mean 3")
    assert stats_of(np.full(8, np.nan)).text == "f64[8] 8 NaN"
    assert stats_of(np.full(8, 1e308)).mean == 1e308


def test_the_iterations_that_lead_to_a_nan_are_kept(monkeypatch):
    def late(x, n):
        for i in range(n):
            x = np.sqrt(x * x + 1 - 1e9 * (i == 177))
        return x

    monkeypatch.setattr(recorder, "_KEPT_ITERATIONS", 20)
    run = pirx.debug(late, 1.0, 300, watch="x")
    for kept in (run.loops[0].iterations, run.watched["x"]):
        assert {(index,) for index in range(170, 178)} < {each.path for each in kept} and len(kept) < 100


def test_only_branches_that_were_written_are_reported(tmp_path):
    source = """
    def f(x, n):
        while True:
            x = x + max(n, 1)
            if x > 5 and n > 0:
                if x > 99:
                    break
            x = x * 2
            if x > 999:
                return x
        return -x
    """
    program = pirx.trace(written(tmp_path, source), 1, 1)
    pirx.serialize_program(program, tmp_path / "m.json")
    run = pirx.debug(program, 1, 2, max_steps=3)
    assert [(each.site.location, each.then, each.otherwise) for each in run.branches] == [
        ("user.py:5", 2, 1),
        ("user.py:6", 0, 2),
        ("user.py:9", 0, 3),
    ]
    for each in (run, pirx.debug(pirx.load_program(tmp_path / "m.json"), 1, 2, max_steps=3)):  # with no source too
        missed = [(region.site.location, region.region) for region in each.never_entered]
        assert [pair for pair in missed if pair[0] != "user.py:4"] == [("user.py:6", "then"), ("user.py:9", "then")]


def test_code_that_an_early_exit_always_skips_is_named():
    def searched(x):
        for item in x:
            if item > 0:
                break
        else:
            x = x * 2
        return x

    (region,) = pirx.debug(searched, np.float32([-1, 1])).never_entered
    assert (region.region, region.first.source) == ("code", "x = x * 2")


def test_one_line_traced_twice_gives_rows_that_differ():
    def twice(x):
        for _ in range(2):
            if x > 0:
                x = x - 1
        return x

    rows = [line for line in str(pirx.debug(twice, 5)).splitlines() if line.startswith("  then")]
    assert len(set(rows)) == 2


def test_a_jitted_function_is_recorded_without_being_run():
    @pirx.jit
    def spin(x, mode):
        while x[0] > 0 and mode == "spin":
            x[1] += 1
        return x

    x = np.ones(2)
    assert pirx.debug(spin, x, mode="spin", max_steps=5).loops[0].total_trips == 5 and x[1] == 1


def test_any_iteration_can_be_had_in_full_though_the_arguments_have_changed():
    x = X.copy()
    run = pirx.debug(parse_program(HALVE), x, 5)
    x[:] = 0
    snapshot = run.at(1)
    assert snapshot.values["%x.2"].tolist() == [0.25, 0.75] and "%x.2" not in run.at(4).values
    assert snapshot.to_json()["branches"][0]["then"] == 1 and "%i.1 = 2" in str(snapshot)
    for path, loop in (((5,), None), ((0, 0), None), ((-1,), None), ((), None), ((0,), 1), ((0, 0), 0)):
        with pytest.raises(pirx.PirxError, match=r"iteration|no loop"):
            run.at(*path, loop=loop)


def test_a_run_is_not_repeated_with_other_weights():
    weight = np.ones(2, np.float32)
    program = pirx.trace(lambda x: x * weight, X)
    run = pirx.debug(program, X)
    program.set_state_dict(dict.fromkeys(program.parameters, 2 * weight))
    assert {entry[0] for entry in page_data(run)["run"]["contents"]} == {"f32[2]{1, 3}", "f32[2]{1, 1}"}
    run = pirx.debug(program, X)
    next(iter(program.parameters.values()))[0] = 7
    with pytest.raises(pirx.PirxError, match="a weight was written to"):
        run.to_html()


@pytest.mark.parametrize("quota", [2, 3, 9, 100])
def test_a_spread_of_iterations_has_the_first_and_the_last(quota):
    chosen = spread(1000, quota)
    assert len(chosen) == quota and (min(chosen), max(chosen)) == (0, 999)


def test_a_page_holds_a_bounded_share_of_nested_loops(monkeypatch):
    def square(x, n):
        for i in range(n):
            for j in range(n):
                x = np.sqrt(x - 9 * (i * n + j == 11 * n + 13))
        return x

    monkeypatch.setattr("pirx.inspector.run_page._BUDGET", 200)
    (outer,) = page_data(pirx.debug(square, 1.0, 25))["run"]["root"]["runs"]
    kept = {frame["index"]: [inner["index"] for inner in frame["runs"][0]["frames"]] for frame in outer["frames"]}
    assert kept[0] == kept[24] and len(kept[0]) < 5 and kept[0][-1] == 24 and {11, 12, 13} < set(kept[11])


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_copy_of_a_record_can_still_run_again(copied):
    run = pirx.debug(nested, 1, 4)
    other = copied(run)
    assert (str(other), str(other.at(2, 1)), page_data(other)) == (str(run), str(run.at(2, 1)), page_data(run))

"""The page, in headless Chromium and Firefox."""

import numpy as np
import pytest

import pirx
from pirx.ir import Builder, parse_program, parse_type
from tests.support.browser import chromium_tab, firefox_tab
from tests.support.inspected import HALVE, HALVE_SOURCE, NASTY, command, nasty_program, written

pytestmark = pytest.mark.slow

NESTED = """
def f(x, n):
    for i in range(n):
        j = n * 0
        while True:
            j += 1
            if j % 2 == 0 and x[0, 0] >= 0:
                x = x + j
            if j > 2 * i:
                break
        row = x[0] * 2
    return x
"""


@pytest.fixture(scope="module", params=[chromium_tab, firefox_tab], ids=["chromium", "firefox"])
def tab(request):
    with request.param() as started:
        yield started


@pytest.fixture
def opened(tab, tmp_path, monkeypatch):
    """Opens the page of a command, or of a report. Afterwards it must have logged nothing and fetched nothing."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halve.py").write_text(HALVE_SOURCE + f"# {NASTY}\n", "utf-8")
    pirx.serialize_program(parse_program(HALVE), "m.json")
    tab.trouble.clear()

    def open_page(shown, view=None, **size):
        if isinstance(shown, str):
            assert command(*shown.split(), "--html", "page.html").status in (0, 1)
        else:
            (tmp_path / "page.html").write_text(shown.to_html(), "utf-8")
        tab.open("page.html", **size)
        if view:
            tab.click(f"#views [data-view={view}]")
        return tab

    yield open_page
    assert tab.evaluate("document.readyState") == "complete" and not tab.trouble


@pytest.fixture
def nested(tmp_path):
    return pirx.debug(written(tmp_path, NESTED), np.zeros((4, 4), np.float32), 3, watch="row")


def selected(page):
    return page.text(".row.selected .code")


def beside(page, line):
    return page.text(f"#line-{line} .beside")


def choose(page, depth, iteration):
    page.fill(f".level:nth-child({depth + 1}) .iteration", str(iteration))


def test_the_source_comes_first_and_the_ops_are_one_click_away(opened):
    page = opened("inspect m.json")
    assert not page.texts(".row")
    page.click(".line", "i += 1")
    page.click("#views [data-view=listing]")
    assert selected(page).startswith("%i.1 = add")
    page.click(".row .fold", "▾")
    folded = len(page.texts(".row"))
    page.click("#unfold-all")
    assert folded == 8 < len(page.texts(".row"))


def test_search_finds_source_whole_names_and_quoted_names(opened):
    page = opened("inspect m.json")
    page.fill("#search", "def halve")
    assert page.text("#source .selected") == "def halve(x, limit):"
    page.fill("#search", "multiply")
    assert selected(page).startswith("%x.2 = multiply") and page.text("#matches") == "1 of 1"
    page.fill("#search", "x.sum()")
    page.press("Enter")
    assert page.text("#matches") == "2 of 3" and selected(page).startswith("%big = greater")
    text = 'program(%1: f32[]) { %10 = exp(%1) : f32[] %"/a/峰\\"" = sin(%10) : f32[] return %10 }'
    page = opened(pirx.inspector.describe(parse_program(text)))
    for query, count in {"%1": 2, "%10": 3, '%/a/峰"': 1, '%"/a/': 1, "exp(%1": 1}.items():
        page.fill("#search", query)
        assert len(page.texts(".row.match")) == count, query


def test_follow_a_value_to_its_definition_and_its_uses(opened):
    page = opened("inspect m.json", "listing")
    page.fill("#search", "multiply")
    page.click(".row.selected .value", "%half")
    assert selected(page).startswith("%half = constant")
    assert page.texts("#details .link") == ["%big = greater", "%x.2 = multiply"]
    page.click("#details .link")
    assert selected(page).startswith("%big = greater")


def test_a_cut_attribute_is_whole_in_the_selection(opened):
    builder = Builder()
    builder.program.outputs = [builder.constant(np.arange(30) * 1001)]
    page = opened(pirx.inspector.describe(builder.program))
    assert "29029" not in selected(page) and page.text("#details .attribute").endswith(",29029}")


def layers(count, activation="tanh", weight=1.0):
    """As in an imported model, every weight comes before the first op."""
    builder = Builder()
    x = builder.add_input(parse_type("f64[2]"), "x")
    for w in [builder.parameter(f"w{index}", np.full(2, index + weight)) for index in range(count)]:
        x = builder.emit(activation, builder.emit("multiply", x, w))
    builder.program.outputs = [x]
    return builder.program


def test_the_drawing_shows_one_block_at_a_time(opened):
    page = opened("inspect m.json", "listing")
    assert page.text("#flow-title") == "top level"
    page.fill("#search", "reduce_sum")
    assert page.text("#flow-title") == "body of while" and "multiply" not in page.text("#drawing")
    page.click("#drawing .node", "greater")
    assert selected(page).startswith("%big = greater") and len(page.texts("#drawing .edge.near")) == 2


def test_weights_are_drawn_beside_their_users(opened):
    page = opened(pirx.inspector.describe(layers(100)))
    page.click("#leaves")
    nodes = page.texts("#drawing .node")
    assert sum("parameter" in text for text in nodes) == sum("multiply" in text for text in nodes) > 30
    assert page.evaluate("Math.max(...[...document.querySelectorAll('.edge')].map((e) => e.getTotalLength()))") < 200


def test_an_outer_iteration_has_its_own_inner_iterations_counts_and_ending(opened, nested):
    page = opened(nested)
    assert [beside(page, line) for line in (3, 5, 7)] == ["3 trips", "9 trips", "then 3 · else 6"]
    for outer, (trips, sides) in enumerate([(1, "then 0 · else 1"), (3, "then 1 · else 2"), (5, "then 2 · else 3")]):
        choose(page, 0, outer)
        page.click("[data-panel=loops]")
        assert beside(page, 5).startswith(f"{trips} trip") and beside(page, 7) == sides
        assert page.evaluate("document.querySelectorAll('.slider')[1].max") == str(trips)
        assert f"was True: %j.2 = {trips}, " in page.texts(".reasons")[0]
    choose(page, 1, 3)
    assert [beside(page, line) for line in (6, 7, 8, 11)] == ["j = 4", "then 1 · else 0", "x = f32[4,4]", ""]
    assert page.evaluate("document.querySelector('#line-8 .reading').title").endswith("min 8 max 8 mean 8")
    assert len(page.texts("#line-8 canvas")) == 1
    choose(page, 1, 2)
    assert beside(page, 8) == "" and page.evaluate("document.querySelector('#line-8').dataset.mark") == "uncovered"


def test_watched_values_are_those_of_the_moment(opened, nested):
    page = opened(nested)
    assert page.texts(".watch pre") == ["[0. 0. 0. 0.]", "[4. 4. 4. 4.]", "[16. 16. 16. 16.]"]
    assert opened(nested.at(1)).texts(".watch pre") == ["[4. 4. 4. 4.]"]


def test_native_time_stands_beside_each_line(opened, nested):
    page = opened(nested.profile())
    assert beside(page, 8).endswith("%") and "for the whole run" in page.text("#facts")


def test_the_slider_opens_at_a_late_nan_and_says_how_to_reach_what_is_left_out(opened, tmp_path):
    source = "def f(x, n):\n  for i in range(n):\n    x = np.sqrt(x * x + 1 - 1e9 * (i == 1777))\n  return x"
    page = opened(pirx.debug(written(tmp_path, source), 0.0, 3000))
    assert beside(page, 3) == "iteration 1,777 of 3,000 trips i = 1777" and beside(page, 4) == "first NaN x = nan"
    page.press("[ [ [")
    assert beside(page, 3).endswith("i = 1774") and beside(page, 4).startswith(f"x = {np.sqrt(1775):.9f}"[:12])
    choose(page, 0, 1701)
    assert "--at 1701 --loop 0" in page.text("#time-note") and beside(page, 3).endswith("i = 1774")
    page.click("#headlines button")
    assert beside(page, 3).endswith("i = 1777")


def test_a_fault_leaves_the_bodys_true_count_and_nothing_after_it_has_run(opened, tmp_path):
    source = "def f(x, n):\n  for i in range(n):\n    y = x[i]\n    x = x + y\n  return -x"
    page = opened(pirx.debug(written(tmp_path, source), np.ones(2), 5))
    marks = "[...document.querySelectorAll('.traced')].map((line) => line.dataset.mark)"
    assert beside(page, 4) == "failed here" and page.evaluate(marks) == ["covered", "covered", "uncovered", "later"]
    choose(page, 0, "")
    assert page.evaluate(marks) == ["covered", "covered", "covered", "uncovered"]
    page.click("#views [data-view=listing]")
    assert "ran 3 times" in page.texts(".row .badge")


def test_a_run_has_coverage_and_plots(opened):
    page = opened("debug m.json --input x=[1,3] --input limit=3", "listing")
    assert "▾ else captures %x.1 never entered" in page.texts(".row.uncovered")
    choose(page, 0, 1)
    assert page.texts(".plot .reading") == ["f32[2]{0.5, 1.5}", "1"]
    assert page.evaluate("document.querySelector('.plot > .chart .mean').getAttribute('d')").count(",") == 4


def test_a_diff_marks_both_sides_in_place(opened):
    edited = HALVE.replace("less(%i.1", "less_equal(%i.1").replace("yield(%x.2)", "%t = tanh(%x.2) : f32[n] yield(%t)")
    pirx.serialize_program(parse_program(edited.replace("return %y", "return %x")), "edited.json")
    page = opened("diff m.json edited.json --input x=[1,3] --input limit=3")
    assert "tanh" in page.text(".row.inserted") and "less(" in page.text(".row.removed")
    assert [text.split()[:2] for text in page.texts(".row.changed")] == [["~", "%again"], ["~", "return"]]
    assert selected(page).startswith("%t = tanh") and "First value that differs: %t" in page.text("#headlines")
    page.click("#headlines button", "changed outputs")
    assert selected(page).startswith("return")
    page = opened("diff edited.json m.json")
    assert selected(page).startswith("%t = tanh") and page.text("#details").endswith("%t: f32[n] removed")
    page.click(".row.selected .value", "%x.2")
    assert selected(page).startswith("%x.2 = multiply")
    page.press("c c")
    assert selected(page).startswith("%again = less_equal") and "replaced by %again = less" in page.text("#details")


def test_every_change_and_weight_of_a_long_diff_can_be_reached(opened):
    page = opened(report := pirx.inspector.compare(layers(120), layers(120, "sin", weight=1.5)))
    page.click("#more")
    assert len(page.texts("#headlines button")) == len(report.diff.changes) + 120 and not page.texts("#more")
    page.click("#headlines button", "weight w119")
    assert 'name="w119"' in selected(page) and "largest difference 0.5" in page.text(".row.selected.changed")
    assert not page.texts("#fold-all")


def test_it_works_by_keyboard_alone(opened):
    page = opened("debug m.json --input x=[1,3] --input limit=3")
    page.press("] ] ArrowDown")
    assert page.text("#source .selected") == "x = x * 0.5 x = f32[2]{0.25, 0.75}"
    steps = {
        "Enter": "%x.2 = multiply",
        "d": "body",
        "ArrowLeft ArrowLeft ArrowLeft ArrowDown": "return",
        "/ a d d Escape": "%i.1 = add",
        "u": "%again = less",
        "b": "%i.1 = add",
        "Home": "input %x",
    }
    for keys, start in steps.items():
        page.press(keys)
        assert selected(page).startswith(start), keys


def test_tab_reaches_every_control(opened, nested):
    page = opened(nested.at(1, 1), "listing")
    controls = "[...document.querySelectorAll('button, input, select, [tabindex]')].filter((c) => c.checkVisibility())"
    page.press("/")
    reached = set()
    for _ in range(count := page.evaluate(f"{controls}.length")):
        reached.add(page.evaluate(f"{controls}.indexOf(document.activeElement)"))
        if count - 1 in reached:
            break
        page.press("Tab")
    assert reached >= set(range(count))
    page.press("/ Tab Tab ArrowRight ArrowRight ArrowLeft")
    assert (
        page.texts(".level .trips") == ["of 3 trips", "of 3 trips"]
        and page.evaluate("document.activeElement.value") == "2"
    )


@pytest.mark.parametrize("view", ["source", "listing"])
def test_a_narrow_window_needs_no_sideways_scrolling(opened, nested, view):
    page = opened(nested.at(1, 1), view, width=400, height=700)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    for name, least in {
        f"#{view}": (370, 300),
        ".slider": (100, 10),
        "#details": (370, 50),
        "#watched": (370, 20),
    }.items():
        box = page.evaluate(f"document.querySelector('{name}').getBoundingClientRect().toJSON()")
        assert box["width"] > least[0] and box["height"] > least[1] and box["right"] <= 400, name


def test_light_and_dark(opened):
    page = opened("inspect m.json")
    colours = []
    for _ in range(3):
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.click("#theme")
    assert colours[0] == colours[2] != colours[1]


@pytest.mark.parametrize(
    "arguments",
    ["inspect m.json", "inspect n.json", "debug n.json --input x=[-1] --input ok=false", "diff m.json n.json"],
)
def test_markup_in_a_file_stays_text(opened, arguments):
    pirx.serialize_program(nasty_program(), "n.json")
    page = opened(arguments)
    page.click("[data-panel=flow]")
    page.fill("#search", "onerror")
    assert "</script><img src=x" in page.text("main")
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 2]


def test_a_large_program_draws_only_the_rows_in_view(opened):
    ops = "".join(f"%v{n + 1} = tanh(%v{n}) : f32[]\n" for n in range(3000))
    page = opened(pirx.inspector.describe(parse_program(f"program(%v0: f32[]) {{ {ops} return %v3000 }}")))
    page.fill("#search", "%v2999 =")
    assert selected(page).startswith("%v2999 = tanh") and len(page.texts(".row")) < 100
    assert "the nearest 70 of" in page.text("#flow-title")


def test_an_empty_program_has_a_page(opened):
    assert opened(pirx.inspector.describe(pirx.Program())).texts(".row") == ["return"]

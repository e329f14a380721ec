"""The page, in headless Chromium."""

import numpy as np
import pytest

import pirx
from pirx.ir import parse_program
from tests.support.browser import chromium
from tests.support.inspected import HALVE, HALVE_SOURCE, NASTY, command, nasty_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def opened(browser, tmp_path, monkeypatch):
    """Opens the page that a command writes. Afterwards it must have logged nothing and fetched nothing."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halve.py").write_text(HALVE_SOURCE + f"# {NASTY}\n", "utf-8")
    pirx.serialize_program(parse_program(HALVE), "m.json")
    page, trouble, url = browser.new_page(), [], (tmp_path / "page.html").as_uri()
    page.set_default_timeout(10_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: trouble.append(str(happened)))
    page.on("request", lambda request: request.url == url or trouble.append(request.url))

    def open_page(arguments=None):
        if arguments:
            assert command(*arguments.split(), "--html", "page.html").status in (0, 1)
        page.goto(url)
        return page

    yield open_page
    page.close()
    assert not trouble


def selected(page):
    return page.inner_text(".row.selected .code")


def test_fold_and_search(opened):
    page = opened("inspect m.json")
    everything = page.locator(".row").count()
    page.click(".row:has-text('= while(') .fold")
    assert page.locator(".row").count() == 8 < everything
    page.fill("#search", "multiply")
    assert selected(page).startswith("%x.2 = multiply") and page.inner_text("#matches") == "1 of 1"
    assert page.inner_text("#source .here").strip() == "x = x * 0.5"
    page.fill("#search", "less(")
    page.press("#search", "Enter")
    assert selected(page).startswith("%go = less") and page.inner_text("#matches") == "1 of 2"
    page.click("#fold-all")
    page.click("#unfold-all")
    assert page.locator(".row").count() == everything


def test_follow_a_value_to_its_definition_and_its_uses(opened):
    page = opened("inspect m.json")
    page.click(".row:has-text('multiply') .value:text-is('%half')")
    assert selected(page).startswith("%half = constant")
    assert page.locator("#details .link").all_inner_texts() == ["%big = greater", "%x.2 = multiply"]
    page.click("#details .link >> nth=0")
    assert selected(page).startswith("%big = greater")
    page.click("#source .line:has-text('i += 1')")
    assert selected(page).startswith("%i.1 = add")


def test_the_drawing_shows_one_block_at_a_time(opened):
    page = opened("inspect m.json")
    page.click("[data-panel=flow]")
    assert page.inner_text("#flow-title") == "top level"
    page.fill("#search", "reduce_sum")
    assert page.inner_text("#flow-title") == "body of while"
    assert page.locator("#drawing .node:has-text('multiply')").count() == 0
    page.click("#drawing .node:has-text('greater')")
    assert selected(page).startswith("%big = greater") and page.locator("#drawing .edge.near").count() == 2


def test_it_works_by_keyboard(opened):
    page = opened("inspect m.json")
    steps = {
        "ArrowDown": "%y, %count = while",
        "ArrowLeft ArrowDown": "return",
        "d": "%y, %count = while",
        "ArrowRight ArrowRight": "body",
        "/ a d d Escape": "%i.1 = add",
        "u": "%again = less",
        "b": "%i.1 = add",
        "Home": "input %x",
    }
    for keys, start in steps.items():
        for key in keys.split():
            page.keyboard.press(key)
        assert selected(page).startswith(start), keys


def test_a_run_has_coverage_a_slider_and_plots(opened):
    page = opened("debug m.json --input x=[1,3] --input limit=3")
    assert "never entered" in page.inner_text(".row.uncovered:has-text('else')")
    assert "ran 3 times" in page.inner_text(".row.covered:has-text('then')")
    page.focus("#slider")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#iteration") == "1"
    assert page.locator(".reading").all_inner_texts() == ["f32[2]{0.5, 1.5}", "1"]
    page.fill("#slider", "3")
    assert page.inner_text("#iteration") == "end"
    assert len(page.get_attribute(".plot .mean >> nth=0", "points").split()) == 4


def test_a_diff_shows_both_sides_in_place(opened):
    edited = HALVE.replace("less(%i.1", "less_equal(%i.1").replace("yield(%x.2)", "%t = tanh(%x.2) : f32[n] yield(%t)")
    pirx.serialize_program(parse_program(edited), "edited.json")
    page = opened("diff m.json edited.json --input x=[1,3] --input limit=3")
    assert "tanh" in page.inner_text(".row.inserted") and "less(" in page.inner_text(".row.removed")
    assert "First value that differs" in page.inner_text("#headlines")
    page = opened("diff edited.json m.json")
    page.click("[data-panel=flow]")
    assert "tanh" in page.inner_text(".row.removed >> nth=0")


def test_light_and_dark(opened):
    page = opened("inspect m.json")
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == colours[0] != colours[1]


@pytest.mark.parametrize(
    "arguments", ["inspect n.json", "debug n.json --input x=[-1] --input ok=false", "diff m.json n.json"]
)
def test_markup_in_a_file_stays_text(opened, arguments):
    pirx.serialize_program(nasty_program(), "n.json")
    page = opened(arguments)
    page.click("[data-panel=flow]")
    page.fill("#search", "= log(")
    assert "</script><img src=x" in page.inner_text("#listing") + page.inner_text("#details")
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2


def test_a_large_program_draws_only_the_rows_in_view(opened):
    ops = "".join(f"%v{n + 1} = tanh(%v{n}) : f32[]\n" for n in range(3000))
    pirx.serialize_program(parse_program(f"program(%v0: f32[]) {{ {ops} return %v3000 }}"), "big.json")
    page = opened("inspect big.json")
    page.fill("#search", "%v2999 =")
    assert selected(page).startswith("%v2999 = tanh") and page.locator(".row").count() < 100
    assert "the nearest 70 of" in page.inner_text("#flow-title")


def test_jupyter_shows_programs_and_records(opened, tmp_path):
    from IPython.core.formatters import DisplayFormatter

    shown = [pirx.Program(), parse_program(HALVE), pirx.debug(parse_program(HALVE), np.ones(2, np.float32), 0)]
    (tmp_path / "page.html").write_text(
        "".join(DisplayFormatter().format(item)[0]["text/html"] for item in shown), "utf-8"
    )
    page = opened()
    for index, text in enumerate(["return", "while(", "never entered"]):
        page.frame_locator(f"iframe >> nth={index}").locator(f".row:has-text('{text}')").first.wait_for()

"""How the inspector copes with a large program.

    python benchmarks/inspector.py [--ops 20000]

Loading and listing take turns, and each figure is a median. The page is timed in headless Chromium, from navigation
until a search for the last op has been answered and painted. That needs `playwright`.
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import pirx
from pirx.cli import app
from pirx.ir import Builder, Location, parse_type

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.browser import chromium

OPS_PER_STAGE = 20


def large_program(op_count):
    """Stages of a few ops and a loop with a branch in it."""
    builder = Builder()
    x = builder.add_input(parse_type("f32[n,8]"), "x")
    limit = builder.constant(np.float32(4))

    def is_large(value):
        return builder.emit("greater", builder.emit("reduce_sum", value, axes=(0, 1)), limit)

    def body(carried):
        (y,) = carried
        branch = builder.build_if(is_large(y), lambda: [builder.emit("tanh", y)], lambda: [builder.emit("sin", y)])
        y = builder.emit("divide", branch.result(), limit)
        return [is_large(y), y]

    for stage in range(op_count // OPS_PER_STAGE):
        builder.location = Location("model.py", stage % 500 + 1)
        y = builder.emit("matmul", x, builder.parameter(f"w{stage}", np.full((8, 8), stage, np.float32)))
        y = builder.emit("maximum", builder.emit("exp", builder.emit("negative", y)), x)
        x = builder.emit("add", x, builder.build_while(is_large(y), [y], body).result())
    x.name = "last"
    builder.program.outputs = [x]
    return builder.program


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def inspect(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app(["inspect", *map(str, arguments)], standalone_mode=False)


def use_page(page, path):
    page.goto(path.as_uri())
    page.fill("#search", "%last =")
    page.wait_for_selector(".row.selected:has-text('%last =')")
    page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ops", type=int, default=20_000)
    program = large_program(parser.parse_args().ops)
    with tempfile.TemporaryDirectory() as folder:
        model, html = Path(folder, "m.json"), Path(folder, "m.html")
        pirx.serialize_program(program, model)
        inspect(model, "--html", html)
        turns = [(seconds(lambda: pirx.load_program(model)), seconds(lambda: inspect(model))) for _ in range(5)]
        load, listing = map(statistics.median, zip(*turns, strict=True))
        print(f"{sum(1 for _ in program.walk()):,} ops")
        print(f"load and verify       {load:6.2f} s")
        print(f"pirx inspect          {listing:6.2f} s, load included: {listing / load:.1f} times the load")
        run = Path(folder, "run.html")
        run.write_text(pirx.debug(program, np.ones((4, 8), np.float32)).to_html(), "utf-8")
        with chromium() as browser:
            for label, path in (("page", html), ("a run's page", run)):
                pages = [browser.new_page() for _ in range(3)]
                usable = statistics.median(seconds(partial(use_page, page, path)) for page in pages)
                print(f"{label + ' in use':21} {usable:6.2f} s, {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()

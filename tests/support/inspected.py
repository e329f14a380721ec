"""Programs for the inspector's tests, and the `pirx` command as a function."""

import contextlib
import io
import json
import re
import textwrap
from typing import NamedTuple

import numpy as np

from pirx.cli import main
from pirx.ir import Location, parse_program

HALVE = """
program(%x: f32[n], %limit: i64[]) {
  %zero = constant(value=i64[]{0}) : i64[] at "halve.py:2"
  %one = constant(value=i64[]{1}) : i64[] at "halve.py:2"
  %half = constant(value=f32[]{0.5}) : f32[] at "halve.py:5"
  %go = less(%zero, %limit) : bool[] at "halve.py:3"
  %y, %count = while(%go, %x, %zero) : f32[n], i64[] at "halve.py:3" { (%x.1: f32[n], %i: i64[])
    %peak = reduce_sum(%x.1, axes=[0]) : f32[] at "halve.py:4"
    %big = greater(%peak, %half) : bool[] at "halve.py:4"
    %x.3 = if(%big) : f32[n] at "halve.py:4" {
      %x.2 = multiply(%x.1, %half) : f32[n] at "halve.py:5"
      yield(%x.2)
    } {
      yield(%x.1)
    }
    %i.1 = add(%i, %one) : i64[] at "halve.py:6"
    %again = less(%i.1, %limit) : bool[] at "halve.py:3"
    yield(%again, %x.3, %i.1)
  }
  return %y, %count
}"""

HALVE_SOURCE = """def halve(x, limit):
    i = 0
    while i < limit:
        if x.sum() > 0.5:
            x = x * 0.5
        i += 1
    return x, i
"""

NASTY = "</script><img src=x onerror=alert(1)>\x1b[2J\x9b\u202e<!--"


def nasty_program():
    """`NASTY` is in every place that holds a user's text, and a run fails with it."""
    program = parse_program("""
    program(%x: f32[n], %ok: bool[]) {
      %y = log(%x) : f32[n]
      check(%ok, message="", error="ValueError")
      return %y
    }""")
    log, check = program.global_block().ops
    log.result().name = check.attrs["message"] = NASTY
    log.location = check.location = Location(NASTY, 3)
    program.parameters[NASTY] = program.metadata[NASTY] = np.ones(2)
    return program


def page_data(view):
    """What the page of `view` embeds."""
    return json.loads(re.search(r'type="application/json">(.*?)</script>', view.to_html())[1])


def written(folder, source, name="user"):
    """The function `f` of a new file with this source, after a line that imports NumPy."""
    path = folder / f"{name}.py"
    path.write_text("import numpy as np\n" + textwrap.dedent(source).strip() + "\n", "utf-8")
    exec(compile(path.read_text("utf-8"), str(path), "exec"), names := {})
    return names["f"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            return Outcome(exit_.code, out.getvalue(), err.getvalue())

"""`pirx diff`"""

from __future__ import annotations

import typer

import pirx
from pirx.cli import options
from pirx.cli.arrays import InputOptions
from pirx.cli.output import DIFFERENT, emit, emit_json, wants_colour, write_page
from pirx.inspector.diff import Diff
from pirx.inspector.diff_report import DiffReport
from pirx.inspector.divergence import compare_runs
from pirx.inspector.page import diff_page
from pirx.runtime import as_primitives


def diff(
    a: options.File,
    b: options.File,
    inputs: options.Inputs = None,
    one_input: options.Input = None,
    random_inputs: options.RandomInputs = False,
    input_shape: options.InputShape = None,
    seed: options.Seed = 0,
    max_steps: options.MaxSteps = None,
    source: options.Source = None,
    html: options.Html = None,
    as_json: options.Json = False,
) -> None:
    """Compare two models, and with inputs, their runs. The exit status is 0 if equal, 1 if not, and 2 for trouble."""
    old, new = pirx.load_program(a), pirx.load_program(b)
    structural, runs = Diff(old, new), None
    if given := InputOptions(inputs, one_input, random_inputs, input_shape, seed):
        lowered = as_primitives(old), as_primitives(new)
        paired = structural if lowered == (old, new) else Diff(*lowered)
        runs = compare_runs(paired, given.leaves(lowered[0]), max_steps)
    report = DiffReport(structural, runs, options.sources_for(a, source), options.sources_for(b, source))
    if html:
        write_page(html, diff_page(report, f"{a.name} and {b.name}"))
    if as_json:
        emit_json(report.to_json())
    else:
        emit(report.lines(wants_colour()))
    if not report.is_equal:
        raise typer.Exit(DIFFERENT)

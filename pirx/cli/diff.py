"""`pirx diff`"""

from __future__ import annotations

from typing import Annotated

import typer

import pirx
from pirx.cli import options
from pirx.cli.inputs import InputOptions
from pirx.cli.output import DIFFERENT, show
from pirx.inspector.diff_report import DiffReport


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
    max_error: Annotated[
        float | None, typer.Option(help="Pass over errors up to this share of a value's norm.")
    ] = None,
) -> None:
    """Compare two models, and with inputs, their runs. The exit status is 0 if equal, 1 if not, and 2 for trouble."""
    given = InputOptions(inputs, one_input, random_inputs, input_shape, seed)
    old, new = pirx.load_program(a), pirx.load_program(b)
    sources = options.sources_for(old, a, source), options.sources_for(new, b, source)
    report = DiffReport(old, new, given.leaves if given else None, max_steps, sources, max_error)
    show(report, f"{a.name} and {b.name}", html, as_json)
    if not report.is_equal:
        raise typer.Exit(DIFFERENT)

"""`pirx debug`"""

from __future__ import annotations

from typing import Annotated

from typer import Option

import pirx
from pirx.cli import options
from pirx.cli.inputs import InputOptions
from pirx.cli.output import show
from pirx.inspector.recorder import flat_inputs, record_run
from pirx.runtime import as_primitives


def debug(
    file: options.File,
    inputs: options.Inputs = None,
    one_input: options.Input = None,
    random_inputs: options.RandomInputs = False,
    input_shape: options.InputShape = None,
    seed: options.Seed = 0,
    watch: Annotated[list[str] | None, Option(metavar="NAME", help="Keep a variable, or one %value, in full.")] = None,
    max_steps: options.MaxSteps = None,
    source: options.Source = None,
    html: options.Html = None,
    as_json: options.Json = False,
) -> None:
    """Run a model and report its branches, its loops and its first NaN. The exit status is 0 if a report was made."""
    program = as_primitives(pirx.load_program(file))
    leaves = InputOptions(inputs, one_input, random_inputs, input_shape, seed).leaves(program)
    run = record_run(program, flat_inputs(program, leaves), watch or (), max_steps, options.sources_for(file, source))
    show(run, file.name, html, as_json)

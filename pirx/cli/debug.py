"""`pirx debug`"""

from __future__ import annotations

import re
from typing import Annotated

from typer import Option

import pirx
from pirx.cli import options
from pirx.cli.inputs import InputOptions
from pirx.cli.output import note, show
from pirx.errors import ArgumentError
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
    at: Annotated[str | None, Option(metavar="2/6", help="Show this one iteration, and open the page there.")] = None,
    loop: Annotated[int | None, Option(metavar="N", help="The loop of --at, numbered from 0 as listed.")] = None,
    profile: Annotated[bool, Option("--profile", help="Add the native time of each source line.")] = False,
    source: options.Source = None,
    html: options.Html = None,
    as_json: options.Json = False,
) -> None:
    """Run a model and report its branches, its loops and its first NaN. The exit status is 0 if a report was made."""
    if at is not None and not re.fullmatch("[0-9]{1,18}(/[0-9]{1,18})*", at):
        raise ArgumentError(f"--at takes an iteration such as 7, or 2/6 for a loop in a loop, not {at!r}")
    if at is None and loop is not None:
        raise ArgumentError("--loop is for --at")
    program = as_primitives(pirx.load_program(file))
    leaves = InputOptions(inputs, one_input, random_inputs, input_shape, seed).leaves(program)
    sources = options.sources_for(program, file, source)
    run = record_run(program, flat_inputs(program, leaves), watch or (), max_steps, sources)
    if profile and run.status == "finished":
        run.profile()
    elif profile:
        note("the run did not finish, so it was not timed")
    show(run if at is None else run.at(*map(int, at.split("/")), loop=loop), file.name, html, as_json)

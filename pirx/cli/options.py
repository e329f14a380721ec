"""The arguments and options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pirx.inspector.sources import Sources
from pirx.ir import Program

File = Annotated[Path, Argument(help="A pirx, Paddle or ONNX model.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Html = Annotated[Path | None, Option("--html", metavar="OUT", help="Also write a self-contained web page.")]
Source = Annotated[
    list[Path] | None,
    Option("--source", metavar="DIR", exists=True, file_okay=False, help="Look for the Python source here too."),
]
Inputs = Annotated[Path | None, Option("--inputs", metavar="IN.npz", help="Arrays by input name, or in order.")]
Input = Annotated[
    list[str] | None, Option("--input", metavar="NAME=FILE", help="One input: a .npy file, or numbers as JSON.")
]
RandomInputs = Annotated[bool, Option("--random-inputs", help="Draw every input that is not given.")]
InputShape = Annotated[list[str] | None, Option("--input-shape", metavar="NAME=1,3", help="A random input's shape.")]
Seed = Annotated[int, Option("--seed", min=0, help="The seed of --random-inputs.")]
MaxSteps = Annotated[int | None, Option("--max-steps", min=0, help="Stop after this many iterations of all loops.")]


def sources_for(program: Program, model: Path, folders: list[Path] | None) -> Sources:
    return Sources(program, [*(folders or ()), model if model.is_dir() else model.parent])

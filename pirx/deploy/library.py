"""A program as the C sources of a library. Every kind of package is built around one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from pirx.deploy import model_bin
from pirx.deploy.description import description_source
from pirx.ir import Program
from pirx.native.build.sources import source_files
from pirx.native.codegen.translation import Translation, translate
from pirx.native.target import Target
from pirx.serialize.content import Pieces

OWN_SOURCES = Path(__file__).parent / "sources"
LOADER_FILE = "loader.c"
_INCLUDE = re.compile(r'^#include "([\w.]+)"', re.MULTILINE)
_STRING_OR_PREFIX = re.compile(r'"(?:\\.|[^"\\\n])*"|\bpx_')


@dataclass(frozen=True)
class Library:
    prefix: str
    """It starts every symbol, so that two models can be linked into one program."""
    target: Target
    units: Sequence[str]
    """The C files to compile."""
    generated: dict[str, str]

    def sources(self, *more: str) -> dict[str, str]:
        """The units and the files `more`, with all that they include, by their paths in a package."""
        pending, sources = [*self.units, *more], {}
        while pending:
            file = pending.pop()
            path = f"{'include' if file.startswith('pirx') else 'src'}/{file.replace('pirx_MODEL', self.prefix)}"
            if path not in sources:
                text = self.generated.get(file) or source_files().get(file, OWN_SOURCES / file).read_text("utf-8")
                pending += _INCLUDE.findall(text)
                sources[path] = _STRING_OR_PREFIX.sub(
                    lambda found: f"{self.prefix}_px_" if found[0] == "px_" else found[0],
                    text if file in self.generated else self._named(text),
                )
        return dict(sorted(sources.items()))

    def _named(self, text: str) -> str:
        return text.replace("pirx_MODEL", self.prefix).replace("pirx_1MODEL", self.prefix.replace("_", "_1"))  # JNI's


def identifier(name: str) -> str:
    """`name` in ASCII letters, digits and underscores. It may still start with a digit, or be a keyword."""
    return re.sub(r"[^0-9A-Za-z]", lambda odd: "_" if odd[0].isascii() else f"u{ord(odd[0]):x}", name)


def libraries(program: Program, prefix: str, targets: Iterable[Target]) -> tuple[list[Library], Pieces]:
    """A library for each target, and the model.bin that they share. `program` must come from `rebuild`."""

    def library(translation: Translation, table: model_bin.Table) -> Library:
        generated = {"model.c": translation.source, "description.c": description_source(program, translation, table)}
        files = [*translation.files]
        if table.loader:
            generated[LOADER_FILE] = f"#define PX_PROGRAM px_loading\n{table.loader.translation.source}"
            files += table.loader.translation.files
        units = [*generated, "session.c", "model_bin.c", "pool.c", *dict.fromkeys(files)]
        return Library(prefix, translation.weights.target, units, generated)

    translations = [translate(program, target) for target in targets]
    content, tables = model_bin.store(translations, program)
    return list(map(library, translations, tables)), content


def render(template: str, **values: object) -> str:
    text = (OWN_SOURCES / f"{template}.in").read_text(encoding="utf-8")
    return str(jinja2.Template(text, keep_trailing_newline=True, undefined=jinja2.StrictUndefined).render(**values))

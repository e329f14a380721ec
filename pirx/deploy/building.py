"""Compiles a package's sources for the device's system."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pirx.errors import ArgumentError, CompileError
from pirx.native.build import cache
from pirx.native.build.toolchain import (
    FLAGS,
    compiler_commands,
    names_this_processor,
    run_tool,
    usable_cores,
    zig_command,
)
from pirx.native.target import AVX2, GENERIC, NEON, Target, supported_targets

SYSTEMS = {"aarch64-linux": NEON, "x86_64-linux": AVX2}
_OLDEST_GLIBC = "2.17"
_LINK = ("-s", "-Wl,--gc-sections", "-pthread", "-lm")


def host_system() -> str:
    machine = platform.machine().lower()
    return f"{ {'arm64': 'aarch64', 'amd64': 'x86_64'}.get(machine, machine) }-{sys.platform}"


@dataclass(frozen=True)
class Toolchain:
    system: str
    target: Target
    compiler: tuple[str, ...]
    static_compiler: tuple[str, ...]
    """For the runner, which holds its C library."""
    archiver: tuple[str, ...]

    @property
    def flags(self) -> tuple[str, ...]:
        return *FLAGS, *self.target.flags


def find_toolchain(system: str | None) -> Toolchain:
    """A gcc for `system`, or else ziglang. The default is this machine."""
    chosen = host_system() if system is None else system
    if chosen not in SYSTEMS:
        whose = f"this machine is {chosen}" if system is None else f"not {system!r}"
        raise ArgumentError(f"`target` should be one of {', '.join(SYSTEMS)}; {whose}")
    target = SYSTEMS[chosen] if system or SYSTEMS[chosen] in supported_targets() else GENERIC
    own = [command for command in compiler_commands() if command != zig_command()] if chosen == host_system() else []
    for command in (*own, [f"{chosen}-gnu-gcc"], [f"{chosen}-musl-gcc"]):
        if program := shutil.which(command[0]):
            compiler = (program, *(flag for flag in command[1:] if not names_this_processor(flag)))
            return Toolchain(
                chosen, target, compiler, compiler, (run_tool([*compiler, "-print-prog-name=ar"]).strip(),)
            )
    if zig := zig_command():
        common = (*zig, "-g0", f"-mcpu={target.zig_cpu}", "-target")
        return Toolchain(
            chosen, target, (*common, f"{chosen}-gnu.{_OLDEST_GLIBC}"), (*common, f"{chosen}-musl"), (zig[0], "ar")
        )
    raise CompileError(
        f"no C compiler builds for {chosen}. Install pirx's `cc` extra (the package ziglang), or put {chosen}-gnu-gcc "
        f"on PATH (Debian's gcc-{chosen.replace('_', '-')}-gnu)."
    )


def build(
    toolchain: Toolchain, files: Mapping[str, str], library: Sequence[str], runner: Sequence[str], soname: str
) -> tuple[bytes, bytes, bytes]:
    """The shared library, the static one and the runner. `library` and `runner` name C files of `files`, in src/."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(usable_cores()) as workers:
        folder = Path(name)
        for path, text in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        headers = cache.digest(*(text for path, text in files.items() if path.endswith((".h", ".inc"))))

        def compiled(compiler: Sequence[str], sources: Sequence[str]) -> list[str]:
            def one(source: str) -> str:
                command = [*compiler, *toolchain.flags, "-Iinclude", "-c", f"src/{source}", "-o"]
                key = cache.digest(*command, str(os.stat(compiler[0]).st_mtime_ns), headers, files[f"src/{source}"])
                made = cache.fetch(key, ".o", lambda to: run_tool([*command, str(to.absolute())], folder))
                return Path(shutil.copy(made, (folder / source).with_suffix(".o"))).name

            return list(workers.map(one, sources))

        objects = compiled(toolchain.compiler, library)
        link = [*toolchain.flags, *_LINK]
        run_tool([*toolchain.compiler, "-shared", f"-Wl,-soname,{soname}", *objects, "-o", "shared.so", *link], folder)
        run_tool([*toolchain.archiver, "rcsD", "static.a", *objects], folder)
        objects = compiled(toolchain.static_compiler, [*library, *runner])
        run_tool([*toolchain.static_compiler, "-static", *objects, "-o", "runner", *link], folder)
        return (folder / "shared.so").read_bytes(), (folder / "static.a").read_bytes(), (folder / "runner").read_bytes()

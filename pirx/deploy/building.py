"""Compiles a package's sources for the device's system."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pirx.deploy.platforms import Platform, host_system, platform_named
from pirx.errors import CompileError
from pirx.native.build import cache
from pirx.native.build.toolchain import (
    FLAGS,
    Tools,
    compiler_commands,
    names_this_processor,
    run_tool,
    zig_command,
)
from pirx.native.target import GENERIC, Target, supported_targets


@dataclass(frozen=True)
class Toolchain:
    platform: Platform
    target: Target
    compiler: tuple[str, ...]
    static_compiler: tuple[str, ...]
    """Builds the runner, which links the C library statically."""
    archiver: tuple[str, ...]

    @property
    def flags(self) -> tuple[str, ...]:
        return *FLAGS, *self.target.flags


def zig_toolchain(platform: Platform, target: Target) -> Toolchain | None:
    if not (zig := zig_command()):
        return None
    common = (*zig, "-g0", f"-mcpu={target.zig_cpu}", "-target")
    static = (*common, f"{platform.name}-musl")
    return Toolchain(platform, target, (*common, platform.zig_triple), static, (zig[0], "ar"))


def _gcc_toolchain(platform: Platform, target: Target) -> Toolchain | None:
    name = platform.name
    own = [command for command in compiler_commands() if command != zig_command()] if name == host_system() else []
    for command in (*own, [f"{name}-gnu-gcc"], [f"{name}-musl-gcc"]):
        if program := shutil.which(command[0]):
            compiler = (program, *(flag for flag in command[1:] if not names_this_processor(flag)))
            archiver = run_tool([*compiler, "-print-prog-name=ar"]).strip()
            return Toolchain(platform, target, compiler, compiler, (archiver,))
    return None


def find_toolchain(system: str | None, target: Target | None = None) -> Toolchain:
    """A gcc for `system`, or else ziglang. The default is this machine."""
    platform = platform_named(system)
    target = target or (platform.target if system or platform.target in supported_targets() else GENERIC)
    if found := _gcc_toolchain(platform, target) or zig_toolchain(platform, target):
        return found
    name = platform.name
    gcc = f", or put {name}-gnu-gcc on PATH (Debian's gcc-{name.replace('_', '-')}-gnu)" * (platform.binding == "c")
    raise CompileError(f"no C compiler builds for {name}. Install pirx's `cc` extra (the package ziglang){gcc}.")


@dataclass(frozen=True)
class Workshop:
    """A folder that holds `files`. Units are C files in its src/."""

    toolchain: Toolchain
    files: Mapping[str, str]
    folder: Path

    def _objects(self, compiler: Sequence[str], units: Sequence[str]) -> list[str]:
        headers = cache.digest(*(text for path, text in self.files.items() if path.endswith((".h", ".inc"))))

        def one(unit: str) -> str:
            command = [*compiler, *self.toolchain.flags, "-Iinclude", "-c", f"src/{unit}", "-o"]
            key = cache.digest(*command, str(os.stat(compiler[0]).st_mtime_ns), headers, self.files[f"src/{unit}"])
            made = cache.fetch(key, ".o", lambda to: tools.run([*command, str(to.absolute())], self.folder))
            return Path(shutil.copy(made, (self.folder / unit).with_suffix(".o"))).name

        names: list[str] = []
        with Tools() as tools:
            tools.with_workers(lambda workers: names.extend(workers.map(one, units)))
        return names

    def link(self, units: Sequence[str], *options: str) -> bytes:
        toolchain = self.toolchain
        compiler = toolchain.static_compiler if "-static" in options else toolchain.compiler
        flags = *toolchain.flags, *toolchain.platform.link_flags
        run_tool([*compiler, *options, *self._objects(compiler, units), "-o", "linked", *flags], self.folder)
        return (self.folder / "linked").read_bytes()

    def archive(self, units: Sequence[str]) -> bytes:
        objects = self._objects(self.toolchain.compiler, units)
        run_tool([*self.toolchain.archiver, "rcsD", "static.a", *objects], self.folder)
        return (self.folder / "static.a").read_bytes()


@contextmanager
def workshop(toolchain: Toolchain, files: Mapping[str, str]) -> Iterator[Workshop]:
    with tempfile.TemporaryDirectory() as name:
        for path, text in files.items():
            Path(name, path).parent.mkdir(exist_ok=True)
            Path(name, path).write_text(text, encoding="utf-8")
        yield Workshop(toolchain, files, Path(name))

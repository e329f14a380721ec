"""Finds a C compiler, and builds shared libraries with it through the cache."""

from __future__ import annotations

import functools
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pirx.errors import CompileError, PirxWarning
from pirx.native.build import cache
from pirx.native.build.sources import FOLDERS, source_files, sources_digest
from pirx.native.target import Target, host_processor

FLAGS = (
    "-std=gnu11",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-fdata-sections",
    # These follow the flags in CC and undo them. Linked with fast math, a library turns off denormals for its process.
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-ffp-contract=off",  # `a * b + c` rounds twice, as in NumPy. Kernels ask for fused operations by name.
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fopenmp-simd",  # only the pragma that marks a loop as safe to vectorize; no OpenMP library
)
"""For generated code and csrc/ alike, in gcc, clang and zig."""

_MAX_OPTIMIZED_LINES = 8000  # past this, -O2 takes more than twice as long as -O1
# At -O2, gcc passes over a loop whose length it does not know. And it merges the two stores of a swap, which stalls.
_VECTORIZE = ("-ftree-vectorize", "-fno-tree-slp-vectorize")
_LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_DROP_UNUSED = "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"


def run_tool(command: Sequence[str], cwd: Path | None = None) -> str:
    """What a compiler or a tool of its kind prints. If it fails, `CompileError` has what it said."""
    try:
        done = subprocess.run(
            command, cwd=cwd, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL
        )
    except OSError as error:
        raise CompileError(f"{command[0]} does not start: {error}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[:2000]
        raise CompileError(f"{command[0]} failed with status {done.returncode}\n{said}".strip())
    return done.stdout


def names_this_processor(flag: str) -> bool:
    """Whether a compiler's flag, such as -march=native, means something else on each machine."""
    return flag.startswith("-m") and flag.partition("=")[2].startswith("native")


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    target: Target

    @property
    def flags(self) -> tuple[str, ...]:
        is_zig = Path(self.command[0]).stem == "zig"
        return (*FLAGS, *([f"-mcpu={self.target.zig_cpu}", "-g0"] if is_zig else []), *self.target.flags)

    @functools.cached_property
    def _identity(self) -> str:
        status = os.stat(self.command[0])
        processor = host_processor() if any(map(names_this_processor, self.command)) else ""
        stamp = f"{status.st_size} {status.st_mtime_ns}"
        return cache.digest(*self.command, *self.flags, stamp, processor, sources_digest())

    def run(self, *arguments: str | Path) -> None:
        run_tool([*self.command, *self.flags, *(f"-I{folder}" for folder in FOLDERS), *map(str, arguments)])

    def _object(self, name: str) -> Path:
        return cache.fetch(
            cache.digest(self._identity, name), ".o", lambda to: self.run("-c", source_files()[name], "-o", to)
        )

    def library(self, files: Sequence[str], source: str = "") -> Path:
        """A shared library of `files` in csrc/, each compiled only once, and of `source`."""
        effort = ("-O1",) if source.count("\n") > _MAX_OPTIMIZED_LINES else _VECTORIZE

        def build(to: Path) -> None:
            from concurrent.futures import ThreadPoolExecutor

            generated, compiled = to.with_name("program.c"), to.with_name("program.o")
            generated.write_text(source, encoding="ascii")
            with _progress(), ThreadPoolExecutor(usable_cores()) as workers:
                own = workers.submit(self.run, *effort, "-c", generated, "-o", compiled)
                objects = list(workers.map(self._object, files))
                own.result()
                threads = ["-pthread"] if "pool.c" in files else []
                self.run("-shared", compiled, *objects, "-o", to, _DROP_UNUSED, "-lm", *threads)

        return cache.fetch(cache.digest(self._identity, *effort, *files, source), _LIBRARY_SUFFIX, build)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _progress() -> Iterator[None]:
    """On a terminal, say what is going on once it has taken a second."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console

    status = Console(stderr=True).status("pirx: compiling native code, which is then cached")
    timer = threading.Timer(1, status.start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        status.stop()


def zig_command() -> tuple[str, ...] | None:
    """The compiler of the `cc` extra, if it is installed."""
    spec = importlib.util.find_spec("ziglang")
    zig = shutil.which("zig", path=str(Path(spec.origin).parent)) if spec and spec.origin else None
    return (zig, "cc") if zig else None


def compiler_commands() -> Iterator[tuple[str, ...]]:
    """CC if it is set, `cc`, and ziglang if it is installed."""
    chosen = os.environ.get("CC", "")
    try:
        words = [chosen] if os.path.isfile(chosen) else shlex.split(chosen, posix=os.name == "posix")
    except ValueError:
        words = [chosen]
    if words:
        yield tuple(words)
    yield ("cc",)
    if zig := zig_command():
        yield zig


def find_compiler(target: Target, files: Sequence[str]) -> tuple[Compiler, Path]:
    """The first of CC, `cc` and ziglang that builds a library of `files` in csrc/, and that library."""
    problems: list[str] = []
    for command in compiler_commands():
        program = shutil.which(command[0])
        if program is None:
            problems.append(f"{command[0]} was not found")
            continue
        compiler = Compiler((program, *command[1:]), target)
        try:
            library = compiler.library(files)
        except CompileError as error:
            problems.append(str(error))
            continue
        if problems and os.environ.get("CC", "").strip():
            warnings.warn(f"pirx uses {program}, because CC does not work: {problems[0]}", PirxWarning, stacklevel=1)
        return compiler, library
    advice = "Install gcc or clang, name one in CC, or install pirx's `cc` extra (the package ziglang)."
    raise CompileError(f"no C compiler works: {'; '.join(problems)}. {advice}")

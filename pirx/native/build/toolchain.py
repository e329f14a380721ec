"""Finds a C compiler, and builds shared libraries with it through the cache."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pirx.errors import CompileError, PirxWarning
from pirx.locks import cached_property
from pirx.native.build import cache
from pirx.native.build.sources import FOLDERS, source_files, sources_digest
from pirx.native.target import Target, host_processor
from pirx.progress import showing

if TYPE_CHECKING:
    from concurrent.futures import Executor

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

_LONG_PROGRAM_LINES = 1000
_MAX_OPTIMIZED_LINES = 8000  # past this, -O2 takes more than twice as long as -O1
# At -O2, gcc passes over a loop whose length it does not know. And it merges the two stores of a swap, which stalls.
_VECTORIZE = ("-ftree-vectorize", "-fno-tree-slp-vectorize")
_LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_DROP_UNUSED = "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"
_ADVICE = "Install gcc or clang, name one in CC, or install pirx's `cc` extra (the package ziglang)."
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class NoCompilerError(CompileError):
    """No C compiler works."""


class Tools(contextlib.ExitStack):
    """Runs compilers, from any thread, and ends those that are still running when its block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._is_over = threading.Lock(), False

    def run(self, command: Sequence[str], cwd: Path | None = None) -> str:
        with self._lock:
            if self._is_over:
                raise CompileError("the build was stopped")
            streams: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            try:
                tool = subprocess.Popen(command, cwd=cwd, text=True, errors="replace", process_group=0, **streams)
            except OSError as error:
                raise CompileError(f"{command[0]} does not start: {error}") from None
            self.callback(_end, tool)
        printed, complaints = tool.communicate()
        if tool.returncode:
            said = (complaints or printed).strip()[:2000]
            raise CompileError(f"{command[0]} failed with status {tool.returncode}\n{said}".strip())
        return str(printed)

    def with_workers(self, job: Callable[[Executor], object]) -> None:
        """Run `job` on a thread of its own. Ctrl-C inside a pool's code would leave its locks held, and hang."""
        from concurrent.futures import ThreadPoolExecutor

        failures, ended = list[BaseException](), threading.Lock()
        ended.acquire()

        def run() -> None:
            with ThreadPoolExecutor(usable_cores()) as workers:
                try:
                    job(workers)
                except BaseException as error:
                    failures.append(error)
                ended.release()

        thread = threading.Thread(target=run, daemon=True)
        self.callback(lambda: thread.join() if thread.is_alive() else None)  # once the compilers have been ended
        thread.start()
        while not ended.acquire(timeout=0.1):  # a signal that came just before the wait would not end it
            pass
        if failures:
            raise failures[0]

    def __exit__(self, *details: Any) -> Any:
        with self._lock:
            self._is_over = True
        return super().__exit__(*details)


def _end(tool: subprocess.Popen[str]) -> None:
    """With the processes that it has started, which would keep its pipes open."""
    if tool.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(tool.pid, signal.SIGKILL) if hasattr(os, "killpg") else tool.kill()


def run_tool(command: Sequence[str], cwd: Path | None = None) -> str:
    """What a compiler or a tool of its kind prints. If it fails, `CompileError` has what it said."""
    with Tools() as tools:
        return tools.run(command, cwd)


def names_this_processor(flag: str) -> bool:
    """Whether a compiler's flag, such as -march=native, means something else on each machine."""
    return flag.startswith("-m") and flag.partition("=")[2].startswith("native")


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    target: Target
    recalled: str = ""
    """With no `command`, the identity of a compiler that is gone. Only what it left in the cache can be had."""

    @property
    def flags(self) -> tuple[str, ...]:
        is_zig = Path(self.command[0]).stem == "zig"
        return (*FLAGS, *([f"-mcpu={self.target.zig_cpu}", "-g0"] if is_zig else []), *self.target.flags)

    @cached_property
    def _identity(self) -> str:
        if self.recalled:
            return self.recalled
        status = os.stat(self.command[0])
        processor = host_processor() if any(map(names_this_processor, self.command)) else ""
        stamp = f"{status.st_size} {status.st_mtime_ns}"
        return cache.digest(*self.command, *self.flags, stamp, processor, sources_digest())

    def line(self, *arguments: str | Path) -> list[str]:
        return [*self.command, *self.flags, *(f"-I{folder}" for folder in FOLDERS), *map(str, arguments)]

    def _object(self, tools: Tools, name: str) -> Path:
        key = cache.digest(self._identity, name)
        return cache.fetch(key, ".o", lambda to: tools.run(self.line("-c", source_files()[name], "-o", to)))

    def library(self, files: Sequence[str], source: str = "") -> Path:
        """A shared library of `files` in csrc/, each compiled only once, and of `source`."""
        lines = source.count("\n")
        effort = ["-O1"] if lines > _MAX_OPTIMIZED_LINES else [*_VECTORIZE]
        effort += ["-DPX_LONG_PROGRAM"] * (lines > _LONG_PROGRAM_LINES)

        def build(to: Path) -> None:
            if self.recalled:
                raise NoCompilerError(f"no C compiler works, and the cache lacks this program. {_ADVICE}")
            generated, compiled = to.with_name("program.c"), to.with_name("program.o")
            generated.write_text(source, encoding="ascii")

            def compile_and_link(workers: Executor) -> None:
                own = workers.submit(tools.run, self.line(*effort, "-c", generated, "-o", compiled))
                objects = list(workers.map(functools.partial(self._object, tools), files))
                own.result()
                threads = ["-pthread"] if "pool.c" in files else []
                tools.run(self.line("-shared", compiled, *objects, "-o", to, _DROP_UNUSED, "-lm", *threads))

            with showing("compiling"), Tools() as tools:
                tools.with_workers(compile_and_link)

        return cache.fetch(cache.digest(self._identity, *effort, *files, source), _LIBRARY_SUFFIX, build)


def usable_cores() -> int:
    """Those that the process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # the quota may be "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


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
    """The first of CC, `cc` and ziglang that builds a library of `files` in csrc/, and that library.

    If none does, it is the last that did, as far as the cache has its work.
    """
    problems, key = list[str](), cache.digest("compiler", repr(target), host_processor(), sources_digest())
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
        cache.remember(key, compiler._identity)
        return compiler, library
    if identity := cache.recall(key):
        with contextlib.suppress(NoCompilerError):
            gone = Compiler((), target, identity)
            return gone, gone.library(files)
    raise NoCompilerError(f"no C compiler works: {'; '.join(problems)}. {_ADVICE}")

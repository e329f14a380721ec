"""What needs a process of its own: signals, forks, missing compilers and the cache."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from pirx.native.build import cache, toolchain
from pirx.native.target import GENERIC, supported_targets
from pirx.runtime.native import host_compiler

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or POSIX permissions")
DOUBLE = """
    session = pirx.Session(pirx.trace(lambda x: x * 2, pirx.Spec(("n",))))
    print(session.backend, session.run([1, 2]))
"""
# This one has a plan in the cache, kernels, and weights that are packed for the processor.
LAYERS = """
    from tests.support.native import build
    def layers(x, w):
        for _ in range(16):
            x = x @ w
        return x[0, :2]
    session = pirx.Session(build(layers, "f32[n,70]", w=np.roll(np.eye(70, dtype="f"), -1, 1)))
    print(session.backend, session.run(np.arange(70, dtype="f")[None]))
"""
LAYERS_RESULT = "native [16. 17.]", ""
NO_COMPILING = "\n    import subprocess; subprocess.run = None"


def start(tmp_path, code, prefix=(), **environment):
    script = tmp_path / "script.py"
    text = f"import os, sys, numpy as np, pirx\n{textwrap.dedent(code)}"
    if not script.exists() or script.read_text() != text:
        script.write_text(text)
    environment["PYTHONPATH"] = Path(__file__).parents[2]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*prefix, sys.executable, script], env=variables, **pipes)


def finish(process):
    try:
        output, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip(), errors


@posix_only
@pytest.mark.parametrize(
    "step",
    ["x[0, 0] += 1", "x = np.tanh(x @ x)", "n = (n * 3 + 1) % 7; x[0, n] = 1", "for i in range(10**7): x[0, 0] += i"],
)
def test_ctrl_c_stops_an_endless_loop(tmp_path, step):
    code = f"""
        import signal, threading
        def endless(x, limit):
            n = 0
            while x[1, 1] < limit:
                {step}
            return x
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = pirx.Session(pirx.trace(endless, pirx.Spec(("n", "n")), pirx.Spec(())), "native")
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
            session.run(np.zeros((300, 300), "f"), 9)
        except KeyboardInterrupt:
            print("stopped", session.run(np.zeros((2, 2), "f"), -1).sum())
    """
    assert finish(start(tmp_path, code))[0] == "stopped 0.0"


@posix_only
def test_the_pool_survives_a_fork_and_sleeps_when_idle(tmp_path):
    code = """
        import time
        session = pirx.Session(pirx.trace(lambda x: x @ x, pirx.Spec(("n", "n"))), "native", threads=3)
        x = np.ones((300, 300), "f")
        session.run(x)
        if not os.fork():
            right = all((session.run(x) == 300).all() for _ in range(20))
            time.sleep(0.2)
            before = time.process_time()
            time.sleep(0.5)
            os._exit(0 if right and time.process_time() - before < 0.1 else 1)
        print(os.wait()[1], session.run(x)[0, 0])
    """
    assert finish(start(tmp_path, code))[0] == "0 300.0"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_calls_and_many_sessions_leave_memory_flat(tmp_path):
    code = """
        import contextlib, gc
        program = pirx.trace(lambda x, i: (x * 2, x[i]), pirx.Spec(("n",)), pirx.Spec((), "int64"))
        session, small, large = pirx.Session(program, "native"), np.ones(50, "f"), np.ones(50_000, "f")
        def resident_after(rounds):
            for turn in range(rounds):
                with contextlib.suppress(IndexError):
                    session.run(small if turn % 50 else large, np.array(turn % 53))
                if turn % 2000 == 0:
                    pirx.Session(program, "native").run(np.ones(10**6, "f")[:15_000], 0)
                    gc.collect()  # a program has cycles, and free-threaded Python seldom looks for them
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
        print(-resident_after(20_000) + resident_after(100_000))
    """
    assert int(finish(start(tmp_path, code))[0]) < 1_000_000


def test_with_no_compiler_auto_warns_once_and_native_refuses(tmp_path):
    code = f"""
        sys.modules["ziglang"] = None
        {textwrap.indent(DOUBLE * 2, "    ")}
        try:
            pirx.Session(pirx.Program(), "native")
        except pirx.PirxError as error:
            print(error)
    """
    output, errors = finish(
        start(tmp_path, code, PATH=tmp_path, CC="no-such-compiler", PIRX_CACHE_DIR=tmp_path / "empty")
    )
    assert output.startswith("numpy [2. 4.]\nnumpy [2. 4.]\nno C compiler works: no-such-compiler was not found")
    assert errors.count("PirxWarning") == 1


def test_a_broken_cc_falls_back_to_the_next_compiler_with_one_warning(tmp_path):
    output, errors = finish(start(tmp_path, DOUBLE * 2, CC=f"{sys.executable} -c 1/0"))
    assert output == "native [2. 4.]\nnative [2. 4.]"
    assert errors.count("PirxWarning: pirx uses") == errors.count("ZeroDivisionError") == 1


@pytest.mark.skipif(not os.environ.get("CC"), reason="CC is not set")
def test_these_tests_run_with_the_compiler_that_cc_names():
    chosen, used = next(toolchain.compiler_commands()), host_compiler()[0].command
    assert used == (shutil.which(chosen[0]), *chosen[1:])


@posix_only
def test_a_slow_compile_shows_progress_only_on_a_terminal(tmp_path, monkeypatch, capsys):
    (tmp_path / "slow-cc").write_text('#!/bin/sh\nsleep 0.7\nexec cc "$@"\n')
    (tmp_path / "slow-cc").chmod(0o700)
    monkeypatch.setenv("PIRX_CACHE_DIR", str(tmp_path))
    compiler = toolchain.Compiler((str(tmp_path / "slow-cc"),), GENERIC)
    compiler.library([], "int piped;")
    assert capsys.readouterr().err == ""
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stream, contextlib.redirect_stderr(stream):
        compiler.library([], "int watched;")
        os.set_blocking(screen, False)
        assert b"pirx: compiling, 1 s" in shown.read()


@pytest.mark.slow
def test_the_cc_extra_stands_in_for_a_system_compiler(tmp_path):
    assert toolchain.zig_command()
    assert finish(start(tmp_path, DOUBLE, PATH=tmp_path, CC="")) == ("native [2. 4.]", "")


@pytest.mark.slow
@posix_only
def test_one_cache_under_races_damage_other_processors_and_no_right_to_write(tmp_path):
    folder, best, least = tmp_path / "a cache; $(x) 'é\"", supported_targets()[0].name, supported_targets()[-1].name

    def run(code=LAYERS, isa=best, **options):
        return start(tmp_path, code, PIRX_CACHE_DIR=folder, PIRX_ISA=isa, **options)

    assert [finish(racer) for racer in [run() for _ in range(8)]] == [LAYERS_RESULT] * 8
    assert folder.stat().st_mode & 0o777 == 0o700
    libraries = sorted(path for path in folder.iterdir() if path.suffix not in (".o", ".plan", ".sum", ".lock", ".txt"))
    (plan,) = folder.glob("*.plan")
    assert len(libraries) == 2

    shutil.copyfile(*libraries)
    libraries[0].write_bytes(libraries[0].read_bytes()[:999])
    plan.write_bytes(plan.read_bytes().replace(b'"matrix"', b'"plain" '))
    min(folder.glob("*.o"), key=os.path.getsize).write_bytes(b"")
    assert finish(run()) == LAYERS_RESULT

    assert finish(run(isa=least)) == LAYERS_RESULT
    assert [finish(run(NO_COMPILING + LAYERS, isa)) for isa in (best, least)] == [LAYERS_RESULT] * 2

    if os.getuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root may write anywhere")
    prefix = ["setpriv", "--bounding-set=-dac_override"] * (os.getuid() == 0)
    before = sorted(folder.iterdir())
    for path in (*before, folder):
        path.chmod(0o500)
    assert finish(run(NO_COMPILING + LAYERS, prefix=prefix)) == LAYERS_RESULT
    assert finish(run(DOUBLE, prefix=prefix)) == ("native [2. 4.]", "")
    assert sorted(folder.iterdir()) == before
    folder.chmod(0o700)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_constants_that_would_fold_into_gigabytes_are_left_to_the_run_or_refused(tmp_path):
    code = """
        import resource, time
        from pirx.ir import Builder, parse_type
        def session(grow):
            b = Builder()
            go, one = b.add_input(parse_type("bool[]"), "go"), b.constant(np.ones((1, 1, 1), "f"))
            total = lambda: [b.emit("reduce_sum", grow(b, one), axes=(0, 1, 2))]
            b.program.outputs = b.build_if(go, total, lambda: [b.constant(np.float32(7))]).results
            return pirx.Session(b.program, "native", threads=1)
        def doubled(b, x):
            for _ in range(36):
                x = b.emit("concatenate", x, x, axis=2)
            return x
        def spread(b, x):
            return b.emit("exp", b.emit("broadcast_to", x, *[b.size(4000)] * 3))
        def padded(b, x):
            return b.emit("conv", x, x, strides=(10**9,), dilations=(1,), pads=(10**9, 10**9), groups=1)
        print(session(lambda b, x: x).run(True))
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**29,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
        print(session(spread).run(False), session(padded).run(False))
        try:
            session(doubled)
        except pirx.errors.LimitError as error:
            print(error)
    """
    output = finish(start(tmp_path, code))[0]
    assert output.startswith("1.0\n7.0 7.0\n")
    assert output.endswith("needs more than 128 MiB plus 16 times its size")


@posix_only
def test_a_cache_that_cannot_be_written_or_trusted_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    folders = [tmp_path / "file" / "cache", tmp_path / "open"]
    for owners in [(4321, 4321), (0, 4321)] * (os.getuid() == 0):  # another user's, and a group's
        folders.append(tmp_path / str(owners))
        folders[-1].mkdir()
        folders[-1].chmod(0o770)
        os.chown(folders[-1], *owners)
    for folder in folders:
        monkeypatch.setenv("PIRX_CACHE_DIR", str(folder))
        entry = cache.fetch("key", ".txt", lambda path: path.write_text("built"))
        assert (entry.read_text(), entry.is_relative_to(tmp_path)) == ("built", False)


def test_the_cache_is_bounded_and_clears_only_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("PIRX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 25_000)
    (tmp_path / "notes.txt").touch()

    def add(key, size):
        return cache.fetch(key, ".o", lambda path: path.write_bytes(bytes(size)))

    for age, (key, size) in enumerate([("a", 24_700), ("b", 200), ("c", 200)]):
        os.utime(add(key, size), (age, age))
    cache.fetch("a", ".o", None)
    add("0", 200)
    assert [path.name for path in cache.entries()] == ["px-0.o", "px-a.o"]
    assert [add("larger-than-the-cache", 30_000)] == cache.entries()
    cache.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]

"""What needs a process of its own: signals, forks, missing compilers and the cache."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

from pirx.native import cache, toolchain
from pirx.native.target import GENERIC

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or POSIX permissions")
DOUBLE = """
    session = pirx.Session(pirx.trace(lambda x: x * 2, pirx.Spec(("n",))))
    print(session.backend, session.run([1, 2]))
"""


def start(tmp_path, code, **environment):
    script = tmp_path / "script.py"
    text = f"import os, sys, numpy as np, pirx\n{textwrap.dedent(code)}"
    if not script.exists() or script.read_text() != text:
        script.write_text(text)
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, script], env=variables, **pipes)


def finish(process):
    try:
        output, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip(), errors


@posix_only
@pytest.mark.parametrize("step", ["x[0, 0] += 1", "x = np.tanh(x @ x)"])
def test_ctrl_c_stops_an_endless_loop(tmp_path, step):
    code = f"""
        import signal, threading
        def endless(x, limit):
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
        import contextlib
        program = pirx.trace(lambda x, i: (x * 2, x[i]), pirx.Spec(("n",)), pirx.Spec((), "int64"))
        session, small, large = pirx.Session(program, "native"), np.ones(50, "f"), np.ones(50_000, "f")
        def resident_after(rounds):
            for turn in range(rounds):
                with contextlib.suppress(IndexError):
                    session.run(small if turn % 50 else large, np.array(turn % 53))
                if turn % 2000 == 0:
                    pirx.Session(program, "native").run(np.ones(10**6, "f")[:15_000], 0)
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
    output, errors = finish(start(tmp_path, code, PATH=tmp_path, CC="no-such-compiler"))
    assert output.startswith("numpy [2. 4.]\nnumpy [2. 4.]\nno C compiler works: no-such-compiler was not found")
    assert errors.count("PirxWarning") == 1


def test_a_broken_cc_falls_back_to_the_next_compiler(tmp_path):
    assert finish(start(tmp_path, DOUBLE, CC=f"{sys.executable} -c 1/0")) == ("native [2. 4.]", "")


@posix_only
def test_a_slow_compile_shows_progress_only_on_a_terminal(tmp_path, monkeypatch, capsys):
    (tmp_path / "slow-cc").write_text('#!/bin/sh\nsleep 0.7\nexec cc "$@"\n')
    (tmp_path / "slow-cc").chmod(0o700)
    monkeypatch.setenv("PIRX_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TERM", "xterm")
    compiler = toolchain.Compiler((str(tmp_path / "slow-cc"),), GENERIC)
    compiler.library([], "int piped;")
    assert capsys.readouterr().err == ""
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stream, contextlib.redirect_stderr(stream):
        compiler.library([], "int watched;")
        os.set_blocking(screen, False)
        assert b"compiling native code" in shown.read()


@pytest.mark.slow
def test_the_cc_extra_stands_in_for_a_system_compiler(tmp_path):
    assert toolchain.zig_command()
    assert finish(start(tmp_path, DOUBLE, PATH=tmp_path, CC="")) == ("native [2. 4.]", "")


@posix_only
def test_the_cache_under_races_and_damage(tmp_path):
    folder = tmp_path / "a cache"
    racers = [start(tmp_path, DOUBLE, PIRX_CACHE_DIR=folder) for _ in range(8)]
    assert [finish(racer) for racer in racers] == [("native [2. 4.]", "")] * 8
    assert folder.stat().st_mode & 0o777 == 0o700
    libraries = sorted(path for path in folder.iterdir() if path.suffix not in (".o", ".plan", ".sum", ".lock"))
    assert len(libraries) == 2

    warm = f"import subprocess; subprocess.run = None\n{textwrap.dedent(DOUBLE)}"
    assert finish(start(tmp_path, warm, PIRX_CACHE_DIR=folder))[0] == "native [2. 4.]"

    shutil.copyfile(*libraries)
    libraries[0].write_bytes(libraries[0].read_bytes()[:999])
    assert finish(start(tmp_path, DOUBLE, PIRX_CACHE_DIR=folder)) == ("native [2. 4.]", "")


@posix_only
def test_a_cache_that_cannot_be_written_or_trusted_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    for folder in (tmp_path / "file" / "cache", tmp_path / "open"):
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

"""pirx in a long-lived process, and beside other processes."""

import contextlib
import gc
import io
import os
import pickle
import queue
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import pirx
from pirx import progress
from pirx.api import calling
from pirx.native.build import toolchain
from pirx.native.target import GENERIC
from pirx.runtime.plans import make_plan
from pirx.tracing.environment import generators
from tests.support.processes import exit_codes
from tests.support.twins import module_of

ROOT = Path(__file__).parents[2]


def run_script(folder, text, **environment):
    (folder / "script.py").write_text("import os, sys, time, numpy as np, pirx\n" + textwrap.dedent(text))
    subprocess.run([sys.executable, "script.py"], cwd=folder, env=os.environ | environment, check=True, timeout=200)


def fake_compiler(folder, line):
    (folder / "cc").write_text(f'#!/bin/sh\n{line}\nexec cc "$@"\n')
    (folder / "cc").chmod(0o755)
    return {"CC": str(folder / "cc"), "PIRX_CACHE_DIR": str(folder / "cache")}


@pirx.jit
def double(x):
    return x * 2


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_decorated_function_of_a_module_comes_back_as_itself(pickler):
    assert pickle.loads(pickler.dumps(double)) is double


@pytest.mark.slow
def test_a_function_of_the_main_script_reaches_other_processes(tmp_path):
    text = """
        import joblib, multiprocessing
        @pirx.jit
        def double(x):
            return x * 2
        if __name__ == "__main__":
            assert joblib.Parallel(2)(joblib.delayed(double)(i) for i in range(3)) == [0, 2, 4]
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map(double, range(3)) == [0, 2, 4]
    """
    run_script(tmp_path, text)


@pytest.mark.slow
def test_a_fork_during_a_first_call_does_not_hang(tmp_path):
    text = """
        import multiprocessing, threading
        f = pirx.jit(lambda x: x * 3)
        pirx.jit(lambda x: x + 1)(1.0)
        open("slow", "w").close()
        threading.Thread(target=f, args=(1.0,)).start()
        while os.path.exists("slow"):
            time.sleep(0.01)
        child = multiprocessing.get_context("fork").Process(target=f, args=(1.0,), daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
    """
    run_script(tmp_path, text, **fake_compiler(tmp_path, "if [ -e slow ]; then rm slow; sleep 1; fi"))


def _draw(generator):
    return generator.random()


def _counted(x, total=np.zeros(())):  # noqa: B008
    total += x
    return total + 0


def _locked_by_a_draw():
    draw, generator = pirx.jit(_draw, backend="numpy"), np.random.default_rng(0)
    return generators._COMMITTING, lambda: draw(generator)


def _locked_by_a_program():
    program = pirx.trace(lambda x: x + 1, 1.0)
    return calling._LOCK, lambda: program(1.0)


def _locked_by_state():
    session = pirx.Session(pirx.trace(_counted, 1.0), "numpy")
    return session._turns, lambda: session.run(1.0)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("make", [_locked_by_a_draw, _locked_by_a_program, _locked_by_state])
def test_a_fork_while_another_thread_holds_a_lock_does_not_hang(make):
    lock, call = make()
    call()

    def call_in_time():
        signal.alarm(20)
        call()

    with ThreadPoolExecutor(1) as other:
        other.submit(lock.acquire).result()
        try:
            assert exit_codes(call_in_time) == [0]
        finally:
            other.submit(lock.release).result()


@pytest.mark.slow
def test_an_interrupt_ends_the_compiler(tmp_path):
    text = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        pirx.jit(lambda x: x + 1)(1.0)
        for _ in range(200):  # it comes at another point each time
            open("slow", "w").close()
            try:
                pirx.jit(lambda x: x * 3)(1.0)
                sys.exit("it was not interrupted")
            except KeyboardInterrupt:
                assert not os.path.exists("finished")
    """
    line = "if [ -e slow ]; then rm slow; kill -INT $PPID; sleep 20; touch finished; fi"
    run_script(tmp_path, text, **fake_compiler(tmp_path, line))


@pytest.mark.slow
def test_a_warm_cache_needs_no_compiler(tmp_path):
    text = """
        import warnings
        sys.modules["ziglang"] = None
        assert pirx.Session(pirx.trace(np.tanh, pirx.Spec([3]))).backend == "native"
        if os.environ["PATH"] == "/nonexistent":
            with warnings.catch_warnings(record=True) as said:
                assert pirx.Session(pirx.trace(np.exp, pirx.Spec([3]))).backend == "numpy"
            assert "no C compiler works" in str(said[0].message)
    """
    run_script(tmp_path, text, PIRX_CACHE_DIR=str(tmp_path / "cache"))
    run_script(tmp_path, text, PIRX_CACHE_DIR=str(tmp_path / "cache"), PATH="/nonexistent")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_scratch_memory_goes_back_after_a_large_call():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    fast = pirx.jit(lambda n: np.ones(n).cumsum()[::-1].cumsum()[-1], backend="native")
    fast(3)
    before = resident()
    fast(10_000_000)
    assert [fast(3) for _ in range(300)] == [6] * 300
    assert resident() - before < 20 << 20


def test_a_huge_list_is_refused_before_it_is_filled():
    with pytest.raises(MemoryError, match="too long"):
        pirx.jit(lambda n: len([0] * n), backend="numpy")(10**13)


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("50000 100000", 1), ("max 100000", 8)])
def test_the_default_thread_count_heeds_a_quota(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    monkeypatch.setattr(toolchain, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert toolchain.usable_cores() == cores


def test_a_library_is_unloaded_with_its_last_user():
    def libraries():
        gc.collect()
        return {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/px-" in line}

    program = pirx.trace(lambda x: x * 12345.5, pirx.Spec(["n"]))
    double(np.ones(1))
    before, sessions = libraries(), [pirx.Session(program, "native") for _ in range(2)]
    (own,) = libraries() - before
    del sessions[0]
    assert own in libraries()
    large = sessions.pop().run(np.ones(1 << 20, np.float32))
    assert own not in libraries() and large.min() == 12345.5


def test_a_long_trace_shows_progress_in_jupyter(monkeypatch):
    flushes = queue.SimpleQueue()
    members = {"__module__": "ipykernel.iostream", "flush": lambda _: flushes.put(1)}
    cell = type("OutStream", (io.StringIO,), members)()
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.001)
    with contextlib.redirect_stderr(cell):
        pirx.trace(lambda x: x + flushes.get(timeout=60), pirx.Spec(["n"]))  # it lasts until something is shown
    assert cell.getvalue().startswith("\rpirx: tracing, 0 s") and cell.getvalue().endswith("   \r")


def test_a_short_soak():
    subprocess.run([sys.executable, "-m", "tests.support.soak", "2"], cwd=ROOT, check=True, timeout=150)


@pytest.mark.slow
def test_threads_under_the_sanitizer():
    runtime = subprocess.run(["gcc", "-print-file-name=libtsan.so"], capture_output=True, text=True).stdout.strip()
    script = "import os; del os.environ['LD_PRELOAD']; from tests.support.soak import soak; print(soak(5, False)[0])"
    setting = ["CC=gcc -fsanitize=thread", f"LD_PRELOAD={runtime}", "OPENBLAS_NUM_THREADS=1"]
    only_pirx = "TSAN_OPTIONS=ignore_interceptors_accesses=1"
    command = ["setarch", "-R", "env", *setting, only_pirx, sys.executable, "-W", "error", "-c", script]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "") and int(done.stdout) > 0


def test_a_worker_gets_the_source_that_it_needs_and_no_more(tmp_path):
    script = """
    import cloudpickle
    TOKEN = "not for workers"
    class Halver:
        def halved(self, x):
            return x / 2 if x.max() > 1 else x
    @pirx.jit(backend="numpy")
    def settle(x):
        while x.max() > 1:
            x = Halver().halved(x)
        return x
    open("sent", "wb").write(cloudpickle.dumps(settle))
    """
    run_script(tmp_path, script)
    (tmp_path / "script.py").unlink()
    sent = (tmp_path / "sent").read_bytes()
    assert pickle.loads(sent)(np.array([6.0])).tolist() == [0.75] and b"not for workers" not in sent


def test_a_size_that_keeps_growing_takes_linear_code():
    def grown(count):
        lines = "".join(f"    x = np.concatenate([x, x[x > {count - at}][:2]])\n" for at in range(count))
        function = module_of(f"import numpy as np\ndef f(x):\n{lines}    return x").f
        return function, pirx.trace(function, pirx.Spec(["n"], "int64"))

    (function, short), (_, long), x = grown(15), grown(30), np.arange(9)
    assert pirx.Session(short, "native").run(x).tolist() == function(x).tolist()
    sizes = [len(make_plan(program, GENERIC).translation.source) for program in (short, long)]
    assert sizes[1] < 2.2 * sizes[0]

"""pirx in a long-lived process, and beside other processes."""

import os
import pickle
import subprocess
import sys
import textwrap

import cloudpickle
import numpy as np
import pytest

import pirx
from pirx.native.build import toolchain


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


@pytest.mark.slow
def test_an_interrupt_ends_the_compiler(tmp_path):
    text = """
        pirx.jit(lambda x: x + 1)(1.0)
        open("slow", "w").close()
        try:
            pirx.jit(lambda x: x * 3)(1.0)
        except KeyboardInterrupt:
            sys.exit(os.path.exists("finished"))
        sys.exit("it was not interrupted")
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

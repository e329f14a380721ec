import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.slow


def run(script, *arguments, **environment):
    command = [sys.executable, EXAMPLES / script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | environment).stdout


def test_lenet_learns_and_a_second_process_fine_tunes_from_the_json(tmp_path):
    assert float(re.search(r"digits: ([\d.]+)%", run("lenet.py", "train", tmp_path))[1]) >= 95
    (tmp_path / "lenet.pdparams").unlink()
    before, after = re.search(r"([\d.]+) before, ([\d.]+) after", run("lenet.py", "fine-tune", tmp_path)).groups()
    assert float(after) < float(before)


def test_two_dask_workers_start_on_an_empty_compile_cache(tmp_path):
    from dask.distributed import LocalCluster

    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, env={"PIRX_CACHE_DIR": str(tmp_path / "cache")}, **options) as cluster:
        assert not (tmp_path / "cache").exists()
        assert "on 2 workers (native) match NumPy" in run("dask_batch.py", "--scheduler", cluster.scheduler_address)
    assert any((tmp_path / "cache").iterdir())


def test_dask_blocks_compile_once_on_a_machine(tmp_path):
    log, compiler = tmp_path / "log", tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *program.c*) echo >> "{log}";; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    assert "16 blocks match" in run("dask_blocks.py", CC=str(compiler), PIRX_CACHE_DIR=str(tmp_path / "cache"))
    assert log.read_text() == "\n\n"  # the function, and the library that Python calls it through


def test_the_pendulums_parameters_are_found(tmp_path):
    said = run("fit_pendulum.py", tmp_path / "fit.png", MPLBACKEND="agg")
    length, friction = map(float, re.search(r"length ([\d.]+) m and friction ([\d.]+)", said).groups())
    assert (length, friction) == pytest.approx((1.3, 0.4), abs=0.04)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")

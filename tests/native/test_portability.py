"""The same C under other compilers, under sanitizers, and for other systems."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.native import toolchain
from pirx.native.target import AVX2, NEON, supported_targets
from pirx.native.translation import translate
from tests.support.native import build

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
SOME = "separable and 5-2-2 or packed_weights and 900 or attention_over or leave_the_array or show_through and 2"


def run_some_tests(tmp_path, **environment):
    """PIRX_TEST_ALL=1 runs every test of native code."""
    chosen = [] if os.environ.get("PIRX_TEST_ALL") else ["-k", SOME]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        "-s",
        "-p",
        "no:cacheprovider",
        "-m",
        "not slow",
        HERE,
        *chosen,
    ]
    command += ["--ignore", HERE / "device"]
    variables = os.environ | environment | {"PIRX_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    if not shutil.which("gcc") or sys.platform != "linux":
        pytest.skip("needs gcc on Linux")
    runtime = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, text=True, check=True)
    run_some_tests(
        tmp_path,
        CC="gcc -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all",
        PIRX_ISA=supported_targets()[-1].name,  # the sanitizer does not see masked loads
        LD_PRELOAD=runtime.stdout.strip(),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",  # Python itself leaks
    )


def test_with_the_clang_of_the_cc_extra(tmp_path):
    run_some_tests(tmp_path, CC=shlex.join(toolchain.zig_command()))


@pytest.mark.parametrize(
    ("system", "target"), [("aarch64-linux-musl", NEON), ("aarch64-macos", NEON), ("x86_64-windows-gnu", AVX2)]
)
def test_the_c_compiles_for_other_systems(tmp_path, system, target):
    program = build(lambda x, w: pirx.ops.softmax(x @ w).astype("int64"), "f32[n,8]", w=np.ones((8, 8), "f"))
    (tmp_path / "program.c").write_text(translate(program, target).source)
    compiler = toolchain.Compiler((*toolchain.zig_command(), "-target", system), target)
    for path in (tmp_path / "program.c", *toolchain.SOURCES.glob("*.c")):
        compiler.run("-c", "-Werror=implicit-function-declaration", path, "-o", tmp_path / f"{path.stem}.o")
    assert (tmp_path / "gemm_f32.o").stat().st_size > 0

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
from pirx.native.build import toolchain
from pirx.native.build.sources import source_files
from pirx.native.codegen.translation import translate
from pirx.native.target import AVX2, NEON, supported_targets
from tests.native.test_primitives import PROGRAM_SEEDS
from tests.support import capture_cases
from tests.support.native import build
from tests.support.sampling import RUN_ALL, sample

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
SOME = "separable and 5-2-2 or packed_weights and 900 or attention_over or leave_the_array or show_through and 2"
SANITIZERS = "gcc -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def run_python(tmp_path, arguments, environment):
    variables = os.environ | environment | {"PIRX_CACHE_DIR": str(tmp_path)}
    return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True)


def run_tests(tmp_path, tests, environment):
    options = ["-q", "-x", "-s", "-p", "no:cacheprovider", "-m", "not slow"]
    done = run_python(tmp_path, ["-m", "pytest", *options, *tests], environment)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    print(done.stdout.splitlines()[-1])


def run_some_tests(tmp_path, **environment):
    """PIRX_TEST_ALL=1 runs every test of native code."""
    run_tests(tmp_path, [HERE] if RUN_ALL else [HERE, "-k", SOME], environment)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """A cache, and the environment in which Python runs native code under AddressSanitizer and UBSan."""
    if not shutil.which("gcc") or sys.platform != "linux":
        pytest.skip("needs gcc on Linux")
    runtime = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, text=True, check=True)
    return tmp_path_factory.mktemp("sanitized"), {
        "CC": SANITIZERS,
        "PIRX_ISA": supported_targets()[-1].name,  # the sanitizer does not see masked loads
        "LD_PRELOAD": runtime.stdout.strip(),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python itself leaks
    }


def test_the_sanitizers_see_one_element_past_a_tensor_whose_slot_is_larger(sanitized):
    code = """
import pirx
from pirx.native.codegen.writer import Writer
from tests.support.native import build
Writer.fault_if = lambda *arguments: None
session = pirx.Session(build(lambda x, i: pirx.ops.softmax(x)[i], "f32[n]", "i64[]"), "native")
print(session.run([0] * 64, 63), flush=True)
session.run([0] * 3, 3)
"""
    done = run_python(sanitized[0], ["-c", code], sanitized[1])
    assert (done.stdout, "AddressSanitizer: use-after-poison" in done.stderr) == ("0.015625\n", True), done.stderr


def test_generated_programs_and_capture_cases_under_sanitizers(sanitized):
    traced = HERE.parent / "tracing" / "test_cases.py"
    generated = f"{HERE / 'test_primitives.py'}::test_generated_programs_agree_with_the_interpreter"
    some = [
        *(f"{traced}::test_case[{case.name}-native]" for case in sample(capture_cases.CASES, 6)),
        *(f"{generated}[{seed}]" for seed in sample(PROGRAM_SEEDS, 3)),
        f"{traced}::test_generated_functions_natively",
    ]
    run_tests(sanitized[0], [traced, generated, "-k", "native"] if RUN_ALL else some, sanitized[1])


def test_kernels_and_loops_under_sanitizers(sanitized):
    run_some_tests(sanitized[0], **sanitized[1])


def test_with_the_clang_of_the_cc_extra(tmp_path):
    run_some_tests(tmp_path, CC=shlex.join(toolchain.zig_command()))


@pytest.mark.parametrize(
    ("system", "target"), [("aarch64-linux-musl", NEON), ("aarch64-macos", NEON), ("x86_64-windows-gnu", AVX2)]
)
def test_the_c_compiles_for_other_systems(tmp_path, system, target):
    program = build(lambda x, w: pirx.ops.softmax(x @ w).astype("int64"), "f32[n,8]", w=np.ones((8, 8), "f"))
    (tmp_path / "program.c").write_text(translate(program, target).source)
    compiler = toolchain.Compiler((*toolchain.zig_command(), "-target", system), target)
    for path in (tmp_path / "program.c", *(path for path in source_files().values() if path.suffix == ".c")):
        toolchain.run_tool(
            compiler.line("-c", "-Werror=implicit-function-declaration", path, "-o", tmp_path / f"{path.stem}.o")
        )
    assert (tmp_path / "gemm_f32.o").stat().st_size > 0

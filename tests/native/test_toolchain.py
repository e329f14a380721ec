import ctypes
import re
import shutil

import numpy as np
import pytest

from pirx.errors import CompileError
from pirx.native import target
from pirx.native.build import sources, toolchain
from pirx.native.target import AVX2, GENERIC

GCC = shutil.which("gcc")
IS_NAN = '#include "runtime.h"\nPX_EXPORT int is_nan(double x) { return x != x; }\n'
pytestmark = pytest.mark.skipif(not GCC, reason="needs gcc")


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffinite-math-only"])
def test_fast_math_in_cc_is_undone(flag):
    library = ctypes.CDLL(str(toolchain.Compiler((GCC, flag), GENERIC).library([], IS_NAN)))
    assert library.is_nan(ctypes.c_double(np.nan))
    assert np.float64(5e-324) * 1 > 0


def test_a_compiler_that_insists_on_fast_math_is_refused(tmp_path):
    wrapper = tmp_path / "cc"
    wrapper.write_text(f'#!/bin/sh\nexec {GCC} "$@" -ffast-math\n')
    wrapper.chmod(0o755)
    with pytest.raises(CompileError, match="needs IEEE 754 arithmetic"):
        toolchain.Compiler((str(wrapper),), GENERIC).library([], IS_NAN)


@pytest.mark.parametrize(("flag", "entries"), [("-mtune=native", 2), ("-g", 1)])
def test_code_for_one_processor_is_not_cached_for_another(monkeypatch, flag, entries):
    built = set()
    for processor in ("older", "newer"):
        monkeypatch.setattr(toolchain, "host_processor", lambda processor=processor: processor)
        built.add(toolchain.Compiler((GCC, flag), GENERIC).library([], IS_NAN))
    assert len(built) == entries


def test_the_c_includes_nothing_from_a_later_folder():
    files = sources.source_files()
    for path in files.values():
        for name in re.findall(r'#include "(.*)"', path.read_text()):
            assert sources.FOLDERS.index(files[name].parent) <= sources.FOLDERS.index(path.parent), (path, name)


def test_avx2_code_needs_bmi2_too(monkeypatch):
    if AVX2 not in target.supported_targets():
        pytest.skip("needs AVX2")
    features = target._host_features() - {"BMI2"}
    monkeypatch.setattr(target, "_host_features", lambda: features)
    assert target.supported_targets() == [GENERIC]

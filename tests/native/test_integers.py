"""The integer kernels are exact, and float16 weights stay float16."""

import ctypes
import re

import numpy as np
import pytest

import pirx
from pirx.native.build.sources import FOLDERS, source_files
from pirx.native.build.toolchain import FLAGS
from pirx.native.optimize import optimize
from pirx.native.optimize.fused_ops import expand_fused
from pirx.native.target import AVX2, host_processor, host_target, supported_targets
from pirx.passes.rebuild import rebuild
from pirx.runtime.introspection import compilation_stages
from pirx.runtime.native import host_compiler
from tests.support.device import sh
from tests.support.native import assert_agrees, assert_close, build
from tests.support.quantized import BYTE_PRODUCTS, codes, finished_products, half_products, rounded

ops = pirx.ops
ISAS = [pytest.param(each.name, marks=[pytest.mark.slow] * (each != host_target())) for each in supported_targets()]


def kernel_calls(program):
    return compilation_stages(program)[1].count("_integers(context")


def assert_exact(products):
    program, argument_sets = products()
    assert kernel_calls(program) == len(program.outputs)
    sessions = pirx.Session(program, "native", threads=2), pirx.Session(program, "numpy")
    for arguments in argument_sets:
        for pair in zip(*(session.run(*arguments) for session in sessions), strict=True):
            np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("compiler", ["", pytest.param("cc -DPX_NO_QUADS", marks=pytest.mark.slow)])
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("products", BYTE_PRODUCTS)
def test_products_of_bytes_are_exact(products, isa, compiler, monkeypatch):
    monkeypatch.setenv("PIRX_ISA", isa)
    if compiler:
        monkeypatch.setenv("CC", compiler)
    assert_exact(products)


@pytest.mark.slow
@pytest.mark.skipif("avx_vnni" not in host_processor().split(), reason="the processor lacks AVX-VNNI")
@pytest.mark.parametrize("products", BYTE_PRODUCTS)
def test_products_of_bytes_are_exact_by_avx_vnni(products, monkeypatch):
    monkeypatch.setenv("PIRX_ISA", AVX2.name)
    monkeypatch.setenv("CC", "cc -DPX_NO_AVX512_VNNI")
    probe = '#include "integer.h"\nPX_EXPORT int uses_avx_vnni(void) { return find_method() == BY_VEX_QUADS; }\n'
    assert ctypes.CDLL(host_compiler()[0].library([], probe)).uses_avx_vnni()
    assert_exact(products)


def test_the_kernels_scale_and_round_their_own_sums():
    program = optimize(rebuild(finished_products()[0]))
    assert all(value.op.name.startswith("native.integer_") for value in program.outputs)


def test_a_quotient_of_exact_sums_is_rounded_as_numpy_does():
    def mean(x, w):
        return rounded((x.astype("i4") @ w.astype("i4")).astype("f4") / 82, None, 0, "u1")

    program, x = build(mean, "u8[n,1]", w=np.full((1, 4), 41, "i1")), np.arange(256, dtype="u1")[:, None]
    assert kernel_calls(program) == 1
    np.testing.assert_array_equal(pirx.Session(program, "native").run(x), mean(x, program.parameters["w"]))


@pytest.mark.slow
@pytest.mark.skipif(AVX2 not in supported_targets(), reason="it needs an x86-64 compiler")
@pytest.mark.parametrize("file", ["integer.c", "integer_depthwise.c"])
def test_the_code_for_avx_vnni_is_that_for_avx512_vnni_but_for_its_encoding(file, tmp_path):
    """A processor without AVX-512 would trap on the other encoding. One that has both cannot show that."""
    options = [*FLAGS, *AVX2.flags, *(f"-I{folder}" for folder in FOLDERS)]
    sh("cc", *options, "-c", source_files()[file], "-o", "code.o", cwd=tmp_path)
    listing = sh("objdump", "-d", "--no-show-raw-insn", "code.o", cwd=tmp_path)
    functions = dict(re.findall(r"<(\w+)>:\n(.*?)(?:\n\n|\Z)", listing, re.DOTALL))
    pairs = [(code, functions[name[4:]]) for name, code in functions.items() if name.startswith("vex_")]
    assert any("vpdpbusd" in vex for vex, _ in pairs)
    for vex, evex in pairs:
        assert vex.count("vpdpbusd") == vex.count("{vex} vpdpbusd") and "{vex}" not in evex
        assert re.findall(r"vpdpbusd.*", vex) == re.findall(r"vpdpbusd.*", evex)


@pytest.mark.parametrize("products", BYTE_PRODUCTS)
def test_the_fused_ops_mean_what_they_replace(products):
    program, (arguments, *_) = products()
    expanded = expand_fused(optimize(rebuild(program)))
    expanded.verify()
    assert_close(*(pirx.Session(each, "numpy").run(*arguments) for each in (expanded, program)))


def test_scales_move_out_of_a_sum_only_if_they_do_not_vary_along_it():
    def products(x, by_row, image, w, by_column, by_depth, filters, by_filter, taps):
        rows, pixels = (x.astype("f4") - 3) * by_row, image.astype("f4") * np.float32(0.1)
        return (
            rows @ (w.astype("f4") * by_column),
            rows[:, :20] @ (w.astype("f4") * by_depth[:, None]).T,
            (x.astype("f4") * by_row)[:, :20] @ (w.astype("f4") * by_column).T,
            (x.astype("f4") * by_depth) @ (w.astype("f4") * by_column),
            (x.astype("f4") - 300) @ w.astype("f4"),
            rows @ (w.T.astype("f4") * by_column[:, None]).T,
            ops.conv(pixels, filters.astype("f4") * by_filter[:, None, None, None], padding=1),
            ops.conv(pixels, filters.astype("f4") * by_filter[:, None, None], padding=1),
            ops.conv(pixels, taps.astype("f4") * by_filter[:, None, None, None], groups=6),
        )

    rng = np.random.default_rng(0)
    weights = {"w": codes("i1", 30, 20), "by_column": rng.random(20, "f4"), "by_depth": rng.random(30, "f4")}
    weights |= {"filters": codes("i1", 6, 6, 3, 3), "by_filter": rng.random(6, "f4"), "taps": codes("u1", 6, 1, 3, 3)}
    program = build(products, "u8[n,30]", "f32[n,1]", "i8[1,6,5,5]", **weights)
    assert kernel_calls(program) == 4
    assert_agrees(program, [codes("u1", 7, 30), rng.random((7, 1), "f4"), codes("i1", 1, 6, 5, 5)])


def test_other_products_of_bytes_are_exact_and_wrap_around():
    def products(a, b, zeros, w):
        return (
            a.astype("i4") @ b.astype("i4"),
            (a.astype("i4") - zeros.astype("i4")) @ w.astype("i4"),
            a.astype("i4") @ w.astype("i4"),
        )

    w = np.full((40_000, 2), 255, "u1")
    assert_agrees(build(products, "u8[2,40000]", "u8[40000,2]", "u8[2,1]", w=w), [w.T, w, np.uint8([[0], [9]])])


@pytest.mark.parametrize("isa", ISAS)
def test_float16_weights_are_widened_in_the_kernel(isa, monkeypatch):
    monkeypatch.setenv("PIRX_ISA", isa)
    program, argument_sets = half_products()
    assert compilation_stages(program)[1].count("b_is_half") == len(program.outputs)
    session = assert_agrees(program, *argument_sets, threads=2)
    np.testing.assert_array_equal(session.run(*argument_sets[0])[-1][0], program.parameters["every"][0].astype("f4"))

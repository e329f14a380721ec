"""Packages for this machine."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.deploy import building, platforms
from pirx.native.build.toolchain import FLAGS
from tests.support.device import Package, recorder, sh

ONES = np.ones((16, 64), "float32")


def first(x, index, weight=ONES):
    y = x @ weight
    return {"picked": y[index] + y.sum()}


def trace_first(function=first):
    return pirx.trace(function, pirx.Spec(["n", 16]), pirx.Spec([], "int64"))


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    second = pirx.trace(lambda x: x @ ONES[:2, :3], pirx.Spec([2]))
    return Package(trace_first(), folder / "first"), Package(second, folder / "second")


def test_misuse_returns_errors_and_is_clean_under_the_sanitizers(packages):
    folder, target = packages[0].folder.parent, building.find_toolchain(None).target
    sources = [path for path in folder.glob("*/src/*.c") if path.name not in ("runner.c", "npy.c", "java.c")]
    options = [*FLAGS, *target.flags, "-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    driver = Path(__file__).with_name("misuse.c")
    sh(
        "cc",
        *options,
        "-Ifirst/include",
        "-Isecond/include",
        driver,
        *sources,
        "-o",
        "misuse",
        "-pthread",
        "-lm",
        cwd=folder,
    )
    assert sh("./misuse", cwd=folder) == ""


@pytest.mark.parametrize("suffix", [".a", ".so"])
def test_two_models_link_into_one_application(packages, suffix):
    folder = packages[0].folder.parent
    libraries = [package.folder / "lib" / f"libpirx_{package.folder.name}{suffix}" for package in packages]
    paths = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    driver = Path(__file__).with_name("misuse.c")
    sh(
        "cc",
        "-Ifirst/include",
        "-Isecond/include",
        driver,
        *libraries,
        *paths,
        "-o",
        "both",
        "-pthread",
        "-lm",
        cwd=folder,
    )
    assert sh("./both", cwd=folder) == ""


def test_the_library_keeps_to_its_own_names_and_never_prints_or_exits(packages):
    folder = packages[0].folder
    defined = re.findall(r" [A-Z] (\S+)", sh("nm", "-g", "--defined-only", "lib/libpirx_first.a", cwd=folder))
    assert defined and all(name.startswith("pirx_first_") for name in defined)
    assert not re.search(
        r"\b(abort|_?exit|f?printf|f?puts|f?write|__assert_fail)\b", sh("nm", "-u", "lib/libpirx_first.a", cwd=folder)
    )
    assert "sort" not in " ".join(defined) and "winograd" not in " ".join(defined)


def test_the_readme_and_cmake_work_as_written(packages):
    folder = packages[1].folder
    readme = (folder / "README.md").read_text()
    (folder / "main.cpp").write_text(re.search(r"```cpp\n(.*?)```", readme, re.DOTALL)[1])
    strict = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-fno-exceptions"]
    sh(*re.search(r"c\+\+ main.cpp .*", readme)[0].split(), *strict, cwd=folder)
    assert sh("./a.out", cwd=folder) == "output: 3 elements\n"
    sh("sh", "-c", re.search(r"cmake -S .*", readme)[0], cwd=folder)
    np.float32([1, 2]).tofile(folder / "x.bin")
    assert sh("build/pirx_second_runner", "model.bin", "x.bin", cwd=folder) == "output: float32[3]\n3 3 3\n"


def test_the_runner_reads_arrays_as_people_save_them(packages):
    x = np.random.default_rng(0).normal(size=(5, 16)).astype("float32")
    packages[0].assert_agrees(*([array, np.int64(1)] for array in (x, np.asfortranarray(x), x.astype(">f4"))))
    assert re.fullmatch(
        r"\d+ runs: median .* ms\n", packages[0].command("model.bin", "in0.npy", "in1.npy", "--bench").stdout
    )


def test_the_runner_names_what_is_wrong(packages):
    package, folder = packages[0], packages[0].folder
    for name, array in {
        "x": np.ones((2, 16), "float32"),
        "wide": np.ones((2, 16)),
        "k": 5,
        "text": np.array(["a"]),
    }.items():
        np.save(folder / name, array)
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    (folder / "raw.bin").write_bytes(bytes(64))
    (folder / "empty.npy").touch()
    for arguments, message in {
        "model.bin x.npy k.npy": r"test_package.py:\d+: index 5 is out of bounds",
        "model.bin wide.npy k.npy": "wide.npy: input `x` should be float32, not float64",
        "model.bin cut.npy k.npy": "cut.npy: it is truncated",
        "model.bin text.npy k.npy": "text.npy: its dtype",
        "model.bin empty.npy k.npy": "empty.npy: it is not a .npy file",
        "model.bin raw.bin k.npy": "raw.bin: this input's shape varies",
        "model.bin none.npy k.npy": "none.npy: No such file",
        "src x.npy k.npy": "src: Is a directory",
        "x.npy x.npy k.npy": "x.npy: this is not a model.bin",
        "model.bin x.npy": r"usage: .*input  x: float32\[\?,16\]",
    }.items():
        done = package.command(*arguments.split())
        assert done.returncode in (1, 2) and re.search(message, done.stderr, re.DOTALL), done.stderr


def test_the_runner_replaces_an_output_whole_or_not_at_all(packages, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    (tmp_path / "real.npy").write_bytes(b"old")
    (tmp_path / "real.npy").chmod(0o600)
    (tmp_path / "y.npy").symlink_to("real.npy")
    command = [packages[1].folder / "bin" / "second", packages[1].folder / "model.bin", "x.npy", "-o", "y.npy"]
    full = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh", *command]
    assert b"y.npy: File too large" in subprocess.run(full, cwd=tmp_path, capture_output=True).stderr
    assert (tmp_path / "y.npy").read_bytes() == b"old"
    sh(*command, cwd=tmp_path)
    assert np.load(tmp_path / "real.npy").tolist() == [3, 3, 3] and (tmp_path / "y.npy").stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in tmp_path.iterdir()) == ["real.npy", "x.npy", "y.npy"]
    assert subprocess.run([*command[:-1], "/dev/stdout"], cwd=tmp_path, capture_output=True).stdout[:6] == b"\x93NUMPY"


def test_retrained_weights_need_only_a_new_model_bin(packages, tmp_path):
    program = trace_first()
    program.set_state_dict({"weight": ONES * 2})
    Package(program, tmp_path / "retrained")
    packages[0].run(np.ones((1, 16), "float32"), np.int64(0))
    printed = packages[0].command(tmp_path / "retrained" / "model.bin", "in0.npy", "in1.npy").stdout
    assert printed.split()[2:] == [str(32 * 65)] * 64


@pytest.mark.slow
def test_state_is_carried_shown_set_and_reset_under_the_sanitizers(tmp_path):
    program, total, history = recorder()
    folder = Package(program, tmp_path / "recorder").folder
    sources = [path for path in folder.glob("src/*.c") if path.stem not in ("runner", "npy", "java")]
    sanitized = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Iinclude"]
    sh("cc", *building.find_toolchain(None).flags, *sanitized, "-c", *sources, cwd=folder)
    sh(
        "c++",
        "-std=c++11",
        *sanitized,
        Path(__file__).with_name("state.cpp"),
        *folder.glob("*.o"),
        "-pthread",
        cwd=folder,
    )
    assert sh("./a.out", total, history, cwd=folder) == ""


def test_odd_names_stay_text(tmp_path):
    name = 'a"\\??/ */ %s px_grow pirx_MODEL \x1b[2J é'

    def function(x):
        assert x.sum() > 0, '"); abort(); %n {} \n'
        return {name: x > 1, "items": [x[:i] for i in range(len(x))]}

    package = Package(pirx.trace(function, pirx.Spec(["n"], name=name)), tmp_path / "my model-é")
    np.save(package.folder / "x.npy", np.float32([1, 2]))
    np.save(package.folder / "zero.npy", np.float32([0]))
    shown = name.replace("\x1b", "?")
    assert (
        package.command("model.bin", "x.npy").stdout
        == f"{shown}: bool[2]\n0 1\nitems: float32[1]\n1\nitems.shapes: int64[2,1]\n0\n1\n"
    )
    assert '"); abort(); %n {} \\n' in package.command("model.bin", "zero.npy").stderr


def test_the_archive_holds_one_folder_and_comes_from_the_command_too(tmp_path):
    pirx.serialize_program(trace_first(), tmp_path / "m.json")
    sh(
        sys.executable,
        "-m",
        "pirx",
        "convert",
        "m.json",
        "out/first.tar.gz",
        "--target",
        platforms.host_system(),
        cwd=tmp_path,
    )
    with tarfile.open(tmp_path / "out" / "first.tar.gz") as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {"first"}
        assert {name.split("/")[1] for name in archive.getnames()} == {
            "include",
            "java",
            "lib",
            "bin",
            "model.bin",
            "src",
            "README.md",
        }
        assert archive.getmember("first/bin/first").mode == 0o755
        assert not any(str(tmp_path).encode() in archive.extractfile(member).read() for member in archive)


def test_refusals(tmp_path, monkeypatch):
    program = trace_first()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(FileExistsError, match="not a pirx package"):
        pirx.export(program, file_name=tmp_path, file_format="LITE")
    with pytest.raises(ValueError, match="aarch64-linux, x86_64-linux, wasm32; not 'mips'"):
        pirx.export(program, file_name=tmp_path / "m", file_format="LITE", target="mips")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(pirx.PirxError, match=r"`cc` extra .* aarch64-linux-gnu-gcc"):
        pirx.export(program, file_name=tmp_path / "m", file_format="LITE", target="aarch64-linux")
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]

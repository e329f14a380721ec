import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.ir import parse_program
from tests.support.inspected import HALVE, HALVE_SOURCE, command, nasty_program

X = np.array([1, 3], np.float32)
RUN = ("run", "m.json", "--backend", "numpy")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pirx.serialize_program(parse_program(HALVE), "m.json")
    pirx.serialize_program(parse_program(HALVE.replace("less(%i.1", "less_equal(%i.1")), "edited.json")
    (tmp_path / "halve.py").write_text(HALVE_SOURCE)
    np.savez("in.npz", x=X, limit=2)
    np.savez_compressed("unnamed.npz", X, 2)
    np.save("x.npy", X)
    return tmp_path


@pytest.mark.parametrize(
    "inputs",
    ["--inputs in.npz", "--inputs unnamed.npz", "--input x=x.npy --input limit=2", "--input x=[1,3] --input %limit=2"],
)
def test_run_takes_inputs_in_each_form(inputs):
    assert command(*RUN, *inputs.split(), "-o", "out/o.npz")[:2] == (0, "output_0 = f32[2]{0.25, 0.75}\noutput_1 = 2\n")
    np.testing.assert_array_equal(np.load("out/o.npz")["output_0"], X / 4, strict=True)


def test_an_outputs_name_stays_inside_the_archive_and_out_of_the_terminal():
    program = parse_program(HALVE)
    program.signature = pirx.ir.Signature(output_names=("../\x1by", "file"))
    pirx.serialize_program(program, "m.json")
    assert "\x1b" not in command(*RUN, "--inputs", "in.npz", "-o", "o.npz").out
    assert list(np.load("o.npz")) == ["_/_x1by", "file"]


def test_random_inputs_are_seeded_and_shaped():
    def drawn(*more):
        arguments = ["--random-inputs", "--input-shape", "x=7", "--input", "limit=0", "--json"]
        return json.loads(command(*RUN, *arguments, *more).out)["outputs"]["output_0"]["data"]

    assert len(drawn()) == 7 and drawn() == drawn("--seed", 0) != drawn("--seed", 1)
    assert "taking 4 for n" in command(*RUN, "--random-inputs").err


def test_a_missing_or_misshapen_input_is_shown_beside_what_is_expected():
    np.savez("bad.npz", x=np.ones((2, 2), np.float32), limti=2)
    status, out, err = command(*RUN, "--inputs", "bad.npz")
    assert (status, out) == (2, "") and "bad.npz: nothing was given for 'limit'" in err
    assert [" ".join(line.split()) for line in err.splitlines()[1:]] == [
        "input expected given",
        "x f32[n] f32[2,2]",
        "limit i64[] nothing",
        "limti (no such input) 2",
    ]
    assert "`x` should be f32[n], not f32[2,2]" in command(*RUN, "--inputs", "bad.npz", "--input", "limit=1").err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-40], "truncated"),
        (lambda data: data.replace(X.tobytes(), (X * 2).tobytes()), "damaged"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (lambda data: b"1,3\n", "not a .npz"),
    ],
)
def test_accidents_to_an_inputs_file(folder, damage, message):
    (folder / "in.npz").write_bytes(damage((folder / "in.npz").read_bytes()))
    status, _, err = command(*RUN, "--inputs", "in.npz")
    assert status == 2 and message in err and "in.npz" in err


def test_an_inputs_file_is_never_unpickled():
    np.savez("objects.npz", x=np.array([None]))
    assert "holds Python objects" in command(*RUN, "--inputs", "objects.npz").err


@pytest.mark.parametrize(
    "mistake",
    [
        "verify nowhere.json",
        "inspect halve.py",
        "inspect m.json --why %nothing",
        "inspect m.json --html .",
        "diff m.json nowhere.json",
        "debug m.json",
        "debug m.json --input y=1",
        "debug m.json --input x=nowhere.npy",
        "debug m.json --input x={} --input limit=1",
        "debug m.json --input x=[[1],[2,3]] --input limit=1.5",
        "debug m.json --random-inputs --input-shape x=-1",
        "debug m.json --random-inputs --input-shape x=999999999999999999",
        "debug m.json --input-shape x=1",
        "debug m.json --inputs in.npz --at 1,2",
        "debug m.json --inputs in.npz --at 2",
        "debug m.json --inputs in.npz --loop 0",
        "run m.json --inputs in.npz --backend numpy -o two.npy",
        "run m.json --inputs in.npz --backend numpy --profile",
        "run m.json --input x=~nobody0/x.npy",
        pytest.param("run m.json --input x=" + "[" * 5000, id="brackets"),
        "run m.json --inputs .",
        "run m.json --inputs in.npz --backend numpy -o m.json/o.npz",
        "inspect m.json/x",
        "inspect m.json --passes m.json",
        "convert m.json o.txt",
        "convert m.json o --to paddle",
        "convert m.json . --to json",
        "convert m.json o.json --rename x=limit",
        "convert m.json o.json --input-shape x=" + "9" * 30,
        pytest.param("convert m.json o.onnx --rename x=\udcff", id="not Unicode", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_is_one_message_and_status_2(mistake):
    status, out, err = command(*mistake.split())
    assert (status, out) == (2, "") and err.startswith("pirx: error: ")


@pytest.mark.parametrize(
    ("arguments", "status", "key", "expected"),
    [
        ("verify m.json edited.json", 0, "valid", True),
        ("verify m.json halve.py", 2, "valid", False),
        ("inspect m.json", 0, "nesting_depth", 2),
        ("debug m.json --inputs in.npz --watch x --max-steps 1", 0, "status", "stopped"),
        ("diff m.json m.json --inputs in.npz", 0, "equal", True),
        ("diff m.json edited.json --inputs in.npz", 1, "equal", False),
        ("flags", 0, "FLAGS_enable_winograd", {"value": True, "source": "default"}),
    ],
)
def test_json_and_exit_status(arguments, status, key, expected):
    outcome = command(*arguments.split(), "--json")
    assert (outcome.status, json.loads(outcome.out)[key]) == (status, expected)
    assert command(*arguments.split()).status == status


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect m.json --html m.json",
        "inspect m.json --html link.json",
        "inspect link.json --html stages/../m.json",
        "inspect m.json --html halve.py",
        "inspect heavy.json --html heavy.safetensors",
        "inspect stages/program.c --passes stages",
        "debug m.json --inputs in.npz --html in.npz",
        "diff m.json edited.json --html edited.json",
        "run m.json --backend numpy --inputs in.npz -o in.npz",
        "run m.json --backend numpy --input x=x.npy --input limit=1 -o m.json",
        "convert m.json m --to json",
        "convert paddle/model.other paddle/model.json --to paddle",
    ],
)
def test_an_output_never_replaces_an_input(folder, arguments):
    heavy = parse_program(HALVE)
    heavy.parameters["w"] = np.ones(1000)
    pirx.serialize_program(heavy, "heavy.json")
    pirx.serialize_program(heavy, "stages/program.c")
    (folder / "link.json").symlink_to("m.json")
    shutil.copytree(Path(__file__).parents[1] / "interop/paddle/corpus/matmul_add", "paddle")
    shutil.copy("paddle/model.json", "paddle/model.other")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    status, _, err = command(*arguments.split())
    assert status == 2 and "it is one of the inputs" in err
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_an_earlier_output_is_replaced():
    for _ in range(2):
        assert command("inspect", "m.json", "--html", "m.html").status == 0
        assert command("convert", "m.json", "copy.json").status == 0


def test_flags_say_where_each_value_came_from(monkeypatch):
    monkeypatch.setenv("FLAGS_enable_pir_api", "off")
    assert command("flags").out.split()[:3] == ["FLAGS_enable_pir_api", "False", "environment"]


def test_passes_and_profile_and_cache(folder):
    assert command("inspect", "m.json", "--passes", "stages").status == 0
    names = sorted(path.name for path in (folder / "stages").iterdir())
    assert names[0] == "00-input.txt" and names[-1] == "program.c" and len(names) > 3
    assert "x = x * 0.5" in command("run", "m.json", "--inputs", "in.npz", "--profile").out
    times = json.loads(command("run", "m.json", "--inputs", "in.npz", "--profile", "--json").out)["profile"]
    assert sum(line["share"] for line in times) == pytest.approx(1)
    assert json.loads(command("cache", "--json").out)["files"] > 0


def test_debug_shows_one_iteration_or_native_time():
    debug = ["debug", "m.json", "--inputs", "in.npz"]
    assert json.loads(command(*debug, "--at", "1", "--loop", "0", "--json").out)["values"]["%x.2"] == [0.25, 0.75]
    assert "x = x * 0.5" in command(*debug, "--profile").out.partition("Native time")[2]
    assert "was not timed" in command(*debug, "--profile", "--max-steps", "1").err


def test_cache_clear(folder, monkeypatch):
    from pirx.native.build import cache

    monkeypatch.setenv("PIRX_CACHE_DIR", str(folder / "cache"))
    cache.fetch("0" * 32, ".o", lambda path: path.write_bytes(b"code"))
    assert "1 file, 4 of" in command("cache").out
    assert "0 files" in command("cache", "--clear").out


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect nasty.json",
        "debug nasty.json --input x=[-1] --input ok=false",
        "debug nasty.json --input x=[-1] --input ok=true",
        "run nasty.json --input x=[1] --input ok=false --backend numpy",
        "diff m.json nasty.json",
    ],
)
def test_escape_codes_in_a_file_stay_text(arguments):
    pirx.serialize_program(nasty_program(), "nasty.json")
    _, out, err = command(*arguments.split())
    assert "</script>" in out + err and (out + err).replace("\n", "").isprintable()


def test_a_closed_pipe_is_quiet_and_keeps_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "pirx", "diff", "m.json", "edited.json"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_an_ascii_terminal_gets_escapes_and_no_traceback():
    pirx.serialize_program(parse_program(HALVE.replace("%peak", '%"峰"')), "m.json")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-m", "pirx", "inspect", "m.json"], capture_output=True, env=environment)
    assert done.returncode == 0 and rb"\u5cf0" in done.stdout and b"\x1b" not in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour(no_color, is_coloured):
    reader, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([sys.executable, "-m", "pirx", "diff", "m.json", "edited.json"], stdout=terminal, env=environment)
    assert (b"\x1b[" in os.read(reader, 4096)) == is_coloured
    os.close(reader)
    os.close(terminal)


def test_a_complex_output_is_pairs_in_json():
    pirx.export(lambda x: x * (1 + 2j), pirx.Spec([2]), file_name="m.json")
    assert json.loads(command(*RUN, "--input", "x=[1,3]", "--json").out)["outputs"]["output"]["data"] == [
        [1, 2],
        [3, 6],
    ]

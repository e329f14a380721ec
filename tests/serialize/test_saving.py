"""A save is all or nothing, whatever interrupts it."""

import itertools
import multiprocessing
import os
import sys

import numpy as np
import pytest

import pirx
from pirx.serialize import weights
from tests.support.processes import exit_codes, was_killed

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, modes or symlinks")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def model(number, size=1000):
    program = pirx.Program()
    program.parameters, program.metadata = {"w": np.full(size, number)}, {"number": number}
    return program


def number_at(path):
    program = pirx.deserialize_program(path)
    assert set(program.parameters["w"]) == {program.metadata["number"]}
    return program.metadata["number"]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def was_killed_saving(program, path, step):
    return was_killed(lambda: pirx.serialize_program(program, path), step)


@posix
@pytest.mark.parametrize(("old_size", "new_size"), [(1000, 1), (1, 1000), (1, 1)])
def test_a_kill_at_each_step_leaves_the_old_model_or_the_new(tmp_path, old_size, new_size):
    path, outcomes = tmp_path / "m.json", []
    pirx.serialize_program(model(0), tmp_path / "warm.json")
    for step in itertools.count():
        pirx.serialize_program(model(1, old_size), path)
        if not was_killed_saving(model(2, new_size), path, step):
            break
        outcomes.append(number_at(path))
    assert outcomes == sorted(outcomes) and set(outcomes) == {1, 2}
    assert number_at(path) == 2


@posix
@pytest.mark.parametrize("size", [1, 1000])
def test_racing_saves_without_overwrite_have_one_winner(tmp_path, size):
    barrier = multiprocessing.get_context("fork").Barrier(4)

    def job(number, path):
        barrier.wait()
        try:
            pirx.serialize_program(model(number, size), path, overwrite=False)
        except FileExistsError:
            os._exit(7)

    for attempt in range(5):
        path = tmp_path / f"{attempt}.json"
        codes = exit_codes(*(lambda n=n, path=path: job(n, path) for n in range(4)))
        assert sorted(codes) == [0, 7, 7, 7]
        assert number_at(path) == codes.index(0)


@posix
def test_permissions_are_kept_and_given_to_new_weights(tmp_path):
    pirx.serialize_program(model(1, size=1), tmp_path / "m.json")
    (tmp_path / "m.json").chmod(0o640)
    pirx.serialize_program(model(2), tmp_path / "m.json")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o640, 0o640]


@posix
@pytest.mark.parametrize("linked", [[".json"], [".json", ".safetensors"]])
def test_symlinks_are_followed(tmp_path, linked):
    real, link = tmp_path / "store" / "v1.json", tmp_path / "latest.json"
    pirx.serialize_program(model(1), real)
    for suffix in linked:
        link.with_suffix(suffix).symlink_to(real.with_suffix(suffix))
    assert number_at(link) == 1
    pirx.serialize_program(model(2), link)
    assert all(link.with_suffix(suffix).is_symlink() for suffix in linked)
    assert number_at(link) == number_at(real) == 2


@posix
def test_a_folder_or_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(pirx.PirxError, match="not a file"):
            pirx.serialize_program(model(1, size=1), path)
    assert (tmp_path / "pipe").is_fifo()


def test_someone_elses_safetensors_file_is_left_alone(tmp_path):
    import safetensors.numpy

    safetensors.numpy.save_file({"w": np.ones(3)}, tmp_path / "m.safetensors")
    before = (tmp_path / "m.safetensors").read_bytes()
    with pytest.raises(FileExistsError, match="not the weights of a pirx program"):
        pirx.serialize_program(model(1), tmp_path / "m.json")
    assert names(tmp_path) == ["m.safetensors"]
    for _ in range(2):
        pirx.serialize_program(model(1, size=1), tmp_path / "m.json")
    assert (tmp_path / "m.safetensors").read_bytes() == before


def test_similar_names_never_share_weights(tmp_path):
    for number, name in enumerate(["m.v1", "m.v2", "m.json"]):
        pirx.serialize_program(model(number), tmp_path / name)
    with pytest.raises(FileExistsError, match=r"weights of m\.json"):
        pirx.serialize_program(model(9), tmp_path / "m")
    assert [number_at(tmp_path / name) for name in ["m.v1", "m.v2", "m.json"]] == [0, 1, 2]


def test_weights_that_are_no_longer_needed_go(tmp_path):
    pirx.serialize_program(model(1), tmp_path / "m.json")
    pirx.serialize_program(model(2, size=1), tmp_path / "m.json")
    assert names(tmp_path) == ["m.json"]


def test_a_load_that_a_save_overtakes_starts_again(tmp_path, monkeypatch):
    path, read = tmp_path / "m.json", weights.read

    def overtaken(*args):
        monkeypatch.setattr(weights, "read", read)
        pirx.serialize_program(model(2), path)
        return read(*args)

    pirx.serialize_program(model(1), path)
    monkeypatch.setattr(weights, "read", overtaken)
    assert number_at(path) == 2

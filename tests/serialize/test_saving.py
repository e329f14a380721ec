"""A save is all or nothing, whatever interrupts it."""

import itertools
import multiprocessing
import os
import sys
import tracemalloc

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
    pirx.save({"w": np.ones(3)}, tmp_path / "m.safetensors")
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


def test_a_load_starts_again_even_if_later_saves_bring_its_program_back(tmp_path, monkeypatch):
    path, read = tmp_path / "m.json", weights.read

    def overtaken_twice(*args):
        monkeypatch.setattr(weights, "read", read)
        pirx.serialize_program(model(2), path)
        try:
            return read(*args)
        finally:
            pirx.serialize_program(model(1), path)

    pirx.serialize_program(model(1), path)
    monkeypatch.setattr(weights, "read", overtaken_twice)
    assert number_at(path) == 1


@posix
@pytest.mark.parametrize("overwrite", [True, False])
def test_each_rename_and_each_new_folder_is_synced(tmp_path, monkeypatch, overwrite):
    folder, synced, fsync = tmp_path / "new", [], os.fsync

    def noting(descriptor):
        fsync(descriptor)
        for each in (tmp_path, folder):
            if os.path.samestat(os.fstat(descriptor), each.stat()):
                synced.append([name.partition("-")[0] for name in names(each) if not name.startswith(".")])

    monkeypatch.setattr(os, "fsync", noting)
    pirx.serialize_program(model(1), folder / "m.json", overwrite=overwrite)
    assert synced == [
        ["new"],
        ["m.safetensors.pending"],
        ["m.json", "m.safetensors.pending"],
        ["m.json", "m.safetensors"],
    ]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a file away")
def test_a_save_keeps_the_owner_and_gives_it_to_new_weights(tmp_path):
    pirx.serialize_program(model(1, size=1), tmp_path / "m.json")
    os.chown(tmp_path / "m.json", 1234, 5678)
    pirx.serialize_program(model(2), tmp_path / "m.json")
    assert [(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()] == [(1234, 5678)] * 2


@pytest.mark.parametrize("name", ["m.json", "m.safetensors"])
def test_a_file_of_zeros_is_refused_before_it_is_read(tmp_path, name):
    pirx.serialize_program(model(1), tmp_path / "m.json")
    with open(tmp_path / name, "wb") as file:
        file.truncate(100 << 20)
    tracemalloc.start()
    with pytest.raises(pirx.errors.FileFormatError, match=f"{name} is damaged: it starts with zeros"):
        pirx.deserialize_program(tmp_path / "m.json")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 << 20


def test_a_program_that_ends_in_zeros_is_called_truncated(tmp_path):
    (tmp_path / "m.json").write_bytes(b'{"magic": "pirx", '.ljust(1000, b"\0"))
    with pytest.raises(pirx.errors.FileFormatError, match="truncated: it ends in zeros"):
        pirx.load_program(tmp_path / "m.json")

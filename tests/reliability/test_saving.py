"""Every writer is all or nothing."""

import errno
import itertools
import os
import shutil
import signal

import pytest

import pirx
from pirx.deploy import folders
from tests.reliability.saved import KINDS, case
from tests.support.processes import exit_codes, was_killed

resource = pytest.importorskip("resource", reason="needs fork, modes and symlinks")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
writers = pytest.mark.parametrize("name", [case(name) for name in KINDS if name != "compressed npz"])
pairs = pytest.mark.parametrize("name", [case(name) for name in ("pirx", "Paddle", "ONNX with external data")])


@pytest.fixture
def kind(name, tmp_path_factory):
    kind = KINDS[name]
    for number in (1, 2):  # so that no forked process has anything to import or to compile
        kind.save(number, tmp_path_factory.mktemp("warm") / kind.file)
    return kind


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def contents(folder):
    return {path: path.read_bytes() for path in files_in(folder)}


@writers
def test_a_kill_at_each_step_leaves_the_old_or_the_new(tmp_path, name, kind):
    outcomes = []
    kind.save(1, tmp_path / "old" / kind.file)
    for step in itertools.count():
        path = shutil.copytree(tmp_path / "old", tmp_path / str(step)) / kind.file
        if not was_killed(lambda path=path: kind.save(2, path), step):
            break
        outcomes.append(kind.load(path))
        shutil.rmtree(path.parent)
    assert outcomes == sorted(outcomes) and set(outcomes) == {1, 2} and kind.load(path) == 2
    assert len(files_in(path.parent)) == len(files_in(tmp_path / "old"))
    print(f"{name}: {len(outcomes)} kill points")


@pytest.mark.slow
@pairs
def test_a_second_kill_after_any_first_loses_nothing(tmp_path, name, kind):
    """The second save starts from each distinct state that the first can leave."""
    states, count = {}, 0
    for step in itertools.count():
        kind.save(1, tmp_path / str(step) / kind.file)
        if not was_killed(lambda step=step: kind.save(2, tmp_path / str(step) / kind.file), step):
            break
        left = [(path.name, data) for path, data in contents(tmp_path / str(step)).items() if path.suffix != ".tmp"]
        states[tuple(left)] = tmp_path / str(step)
    for state in states.values():
        before = kind.load(state / kind.file)
        for step in itertools.count():
            path = shutil.copytree(state, tmp_path / f"{state.name}-{step}") / kind.file
            if not was_killed(lambda path=path: kind.save(3, path), step):
                break
            count += 1
            assert kind.load(path) in (before, 3)
        assert len([file for file in files_in(path.parent) if file.suffix != ".tmp"]) == 2
    print(f"{name}: {count} kill points in a second save")


@pytest.mark.slow
def test_a_new_package_folder_appears_whole(tmp_path):
    kind = KINDS["package folder"]
    kind.save(1, tmp_path / "warm" / "m")
    for step in itertools.count(0, 7):
        if not was_killed(lambda: kind.save(1, tmp_path / "m"), step) or (tmp_path / "m").exists():
            break
    assert step and kind.load(tmp_path / "m") == 1


@pytest.mark.parametrize("system", ["swaps", "only renames", "does neither"])
def test_a_replaced_folder_keeps_its_place_and_its_other_files(tmp_path, monkeypatch, system):
    def refuse(*paths):
        raise OSError(errno.EBUSY, "in use")

    folder = tmp_path / "m"
    folders.write_folder(folder, {"a": b"1", "lib/b": b"1", "old": b"1"})
    (folder / "lib" / "notes").write_text("mine")
    (folder / "link").symlink_to("nowhere")
    monkeypatch.chdir(folder / "lib")
    if system != "swaps":
        monkeypatch.setattr(folders, "_exchange", lambda *paths: False)
    if system == "does neither":
        monkeypatch.setattr(os, "rename", refuse)
    folders.write_folder(folder, {"a": b"2", "lib/b": b"2", "bin/c": b"2"}, ["bin/c"], obsolete=["old", "none"])
    assert [path.read_bytes() for path in files_in(tmp_path)] == [b"2", b"2", b"2", b"mine"]
    assert os.path.samefile(".", folder / "lib") and os.readlink(folder / "link") == "nowhere"
    assert os.access(folder / "bin" / "c", os.X_OK) and os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize("name", ["Paddle"])
def test_paddle_itself_never_sees_the_wrong_weights(tmp_path, name, kind):
    """It reads the two final names alone."""
    wholes = []
    for number in (2, 1):
        kind.save(number, tmp_path / "m.json")
        wholes.append(contents(tmp_path))
    for step in itertools.count():
        kind.save(1, tmp_path / "m.json")
        if not was_killed(lambda: kind.save(2, tmp_path / "m.json"), step):
            break
        seen = {path: path.read_bytes() for path in wholes[0] if path.exists()}
        assert seen in wholes or list(seen) == [tmp_path / "m.json"]


@writers
def test_a_full_disk_or_a_kill_inside_a_write_keeps_the_old_files(tmp_path, name, kind):
    def save(handler):
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest * 3 // 4,) * 2)
        with pytest.raises(pirx.PirxError, match=f"cannot write .*{tmp_path.name}.*too large"):
            kind.save(2, tmp_path / kind.file)

    kind.save(1, tmp_path / kind.file)
    before = contents(tmp_path)
    largest = max(map(len, before.values()))
    assert exit_codes(lambda: save(signal.SIG_IGN)) == [0]
    assert contents(tmp_path) == before
    assert exit_codes(lambda: save(signal.SIG_DFL)) == [-signal.SIGXFSZ]
    assert kind.load(tmp_path / kind.file) == 1


@pairs
def test_a_rename_that_fails_keeps_the_old_files(tmp_path, name, kind, monkeypatch):
    def replace(source, destination, replace=os.replace):
        if os.path.basename(destination) == kind.file:
            raise OSError(errno.EBUSY, "in use")
        replace(source, destination)

    kind.save(1, tmp_path / kind.file)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(pirx.PirxError, match="in use"):
        kind.save(2, tmp_path / kind.file)
    assert contents(tmp_path) == before


@writers
def test_permissions_are_kept_and_symlinks_followed(tmp_path, name, kind):
    real, link = tmp_path / "store" / kind.file, tmp_path / kind.file
    kind.save(1, real)
    for path in files_in(real.parent):
        path.chmod(path.stat().st_mode & 0o750)
    modes = [path.stat().st_mode for path in files_in(real.parent)]
    link.symlink_to(real)
    kind.save(2, link)
    assert link.is_symlink() and kind.load(link) == kind.load(real) == 2
    assert [path.stat().st_mode for path in files_in(real.parent)] == modes


@pairs
def test_racing_saves_and_loads_never_mix(tmp_path, name, kind):
    path = tmp_path / kind.file
    kind.save(0, path)
    savers = [lambda n=n: [kind.save(100 * n + i, path) for i in range(30)] for n in (1, 2)]
    assert exit_codes(*savers, lambda: [kind.load(path) for _ in range(100)]) == [0, 0, 0]
    assert kind.load(path) in (129, 229) and len(files_in(tmp_path)) == 2


@pairs
def test_a_model_that_is_copied_or_renamed_with_its_weights_loads(tmp_path, name, kind):
    kind.save(1, tmp_path / "a" / kind.file)
    for path in files_in(shutil.copytree(tmp_path / "a", tmp_path / "b")):
        if path.suffix != ".data":  # an ONNX model holds that name
            path.rename(path.with_stem("best.v2"))
    shutil.rmtree(tmp_path / "a")
    assert kind.load((tmp_path / "b" / kind.file).with_stem("best.v2")) == 1

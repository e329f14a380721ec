"""Each harness of `make fuzz` takes its seeds, and seeded mutations of them, with no fuzzer."""

import random
import subprocess
import zlib
from collections import Counter

import pytest

import pirx
from tests.fuzz import model_bin
from tests.fuzz.mutation import mutate_bytes
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("program", 600),
        ("sizes", 1000),
        ("paddle", 200),
        ("pdmodel", 40),
        ("shards", 200),
        pytest.param("onnx", 400, marks=pytest.mark.slow),
    ],
)
def test_seeds_are_valid_and_mutations_are_valid_or_refused(tmp_path, name, count):
    target, rng, outcomes = TARGETS[name](tmp_path), random.Random(0), Counter()
    for seed in target.seeds:
        target.check(seed)
    for _ in range(count):
        try:
            target.check(target.mutate(rng.choice(target.seeds), rng, mutate_bytes))
            outcomes["valid"] += 1
        except pirx.PirxError:
            outcomes["refused"] += 1
    assert min(outcomes["valid"], outcomes["refused"]) > count / 20  # the mutations get past the first checks


def test_model_bin_loads_only_when_it_is_whole(tmp_path):
    harness, (whole, *arrays) = model_bin.build(tmp_path, "cc", "-DREPLAY", "-O0")
    rng = random.Random(0)
    changed = [mutate_bytes(seed, rng) for seed in (whole, *arrays) for _ in range(150)]
    flipped = [whole[:at] + bytes([whole[at] ^ 128]) + whole[at + 1 :] for at in range(len(whole))]
    resealed = [data[:12] + zlib.crc32(data[64:]).to_bytes(4, "little") + data[16:] for data in flipped[64:]]
    loads = dict.fromkeys([*arrays, *changed, *flipped], False) | dict.fromkeys([whole, *resealed], True)
    for number, data in enumerate(loads):
        (tmp_path / str(number)).write_bytes(data)
    done = subprocess.run([harness, *map(str, range(len(loads)))], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [status == "0" for status in done.stdout.split()] == list(loads.values())

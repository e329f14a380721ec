"""Fuzzes pirx's parsers one after another. It needs atheris, and clang with libFuzzer for model.bin."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.fuzz import model_bin
from tests.fuzz.targets import TARGETS

NAMES = [*TARGETS, "model.bin"]


def fuzz(name, folder, seconds):
    """Whether the run was clean. The corpus stays in `folder`, and the next run goes on from it."""
    corpus, findings = folder / "corpus", folder / "findings"
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir(parents=True)
    corpus.mkdir(exist_ok=True)
    if name in TARGETS:
        command = [sys.executable, "-m", "tests.fuzz.with_atheris", name, folder]
    else:
        harness, seeds = model_bin.build(folder, "clang", "-fsanitize=fuzzer")
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
        command = [harness, "-malloc_limit_mb=16", "-timeout=10"]
    options = [f"-max_total_time={seconds}", "-rss_limit_mb=1024", "-len_control=0", f"-artifact_prefix={findings}/"]
    with (folder / "log.txt").open("wb") as log:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        status = subprocess.run([*command, *options, corpus], stdout=log, stderr=log, env=environment).returncode
    done = re.search(rb"Done (\d+) runs in (\d+) second", (folder / "log.txt").read_bytes())
    found = [path for path in findings.iterdir() if path.suffix != ".txt"]
    outcome = f"{int(done[1]):,} inputs in {int(done[2])} s" if done else f"stopped early, as {folder}/log.txt says"
    print(f"{name}: {outcome}, {len(found)} findings", *found, sep="\n  ", flush=True)
    return bool(done) and not status and not found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--only", action="append", choices=NAMES)
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    given = parser.parse_args()
    verdicts = [fuzz(name, given.folder / name, given.seconds) for name in given.only or NAMES]
    sys.exit(0 if all(verdicts) else 1)

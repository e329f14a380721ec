import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "resnet18.py"


@pytest.mark.slow
def test_resnet18_classifies_real_photographs_from_its_file_in_a_new_process(tmp_path):
    for action in ("save", "classify"):
        done = subprocess.run([sys.executable, EXAMPLE, action, tmp_path / "m.json"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert [line.partition(" (")[0] for line in done.stdout.splitlines()] == [
        "chelsea: Egyptian cat",
        "coffee: espresso",
    ]

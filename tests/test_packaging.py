"""The README's example, installed as a user would: in a new environment, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
EPILOGUE = """
session = pirx.Session(pirx.load_program("tracker.json"))
assert [session.run([np.nan, 0]), session.run([1, 2])] == [1, 1] and tracker.place.tolist() == [1, 2]
assert "site-packages" in pirx.__file__
print(session.backend)
"""


class Environment:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        (folder / "example.py").write_text(EXAMPLE + EPILOGUE)

    def install(self, requirement):
        subprocess.run([self.bin / "pip", "install", "--quiet", requirement], check=True, cwd=self.folder)

    def run(self, *command, system_compiler=True):
        variables = {name: value for name, value in os.environ.items() if name not in ("CC", "PYTHONPATH")}
        variables |= {"PIRX_CACHE_DIR": str(self.folder / "cache")} | (
            {} if system_compiler else {"PATH": str(self.bin)}
        )
        done = subprocess.run(
            [self.bin / command[0], *command[1:]], env=variables, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    def example(self, **options):
        """The back end that it ran on, and how many warnings it gave."""
        output, errors = self.run("python", "example.py", **options)
        return output.split()[-1], errors.count("Warning")


def test_from_a_wheel_with_a_system_compiler_with_none_and_with_the_cc_extra(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT], check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    environment = Environment(tmp_path)
    environment.install(wheel)
    assert environment.example() == ("native", 0)
    assert (
        "isnan"
        in environment.run("pirx", "inspect", "tracker.json", "--html", "page.html")[0]
        + (tmp_path / "page.html").read_text()
    )
    assert environment.example(system_compiler=False) == ("native", 0)  # from the cache
    shutil.rmtree(tmp_path / "cache")
    assert environment.example(system_compiler=False) == ("numpy", 1)
    environment.install(f"{wheel}[cc]")
    assert environment.example(system_compiler=False) == ("native", 0)


def test_from_a_git_url(tmp_path):
    environment = Environment(tmp_path)
    environment.install(f"git+{ROOT.as_uri()}")
    assert environment.example() == ("native", 0)

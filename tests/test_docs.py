"""Every `python` snippet of the manual runs, in order within its page. A `py` block is a fragment."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def with_marks(page):
    needs_peer = re.search(r"onnx|paddle|dask|LITE", "".join(snippets(page)), re.IGNORECASE)
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * bool(needs_peer))


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if snippets(page)])
def test_snippets_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), encoding="utf-8")
    (tmp_path / "tests").symlink_to(ROOT / "tests")  # some pages open the small models there
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+\.\w+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

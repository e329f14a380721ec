"""The manual's snippets run: Python in order within its page, `pirx` commands, and fragments in a setting."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pirx

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def with_marks(page):
    needs_peer = re.search(r"onnx|paddle|dask|LITE|WHEEL", "".join(snippets(page)), re.IGNORECASE)
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * bool(needs_peer))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")  # some pages open the small models there

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if snippets(page)])
def test_snippets_run(page, tmp_path, run):
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), encoding="utf-8")
    run(sys.executable, "page.py")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", [line for page in PAGES for line in re.findall(r"(?m)^pirx .*", "".join(snippets(page, "sh")))]
)
def test_commands_run(line, run):
    run(sys.executable, "-m", *shlex.split(line, comments=True))


def test_the_readme_opens_a_paddle_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "PP-OCRv5_mobile_rec").symlink_to(ROOT / "tests/interop/paddle/corpus/crnn_lstm")
    names = {"pirx": pirx, "images": np.zeros((2, 3, 16, 32), np.float32)}
    exec(*snippets(ROOT / "README.md", "py"), names)
    assert len(names["result"]) == 2


@pytest.mark.slow
def test_the_device_page_calls_its_package(tmp_path, run):
    page = ROOT / "docs" / "device.md"
    (tmp_path / "page.py").write_text("\n".join(snippets(page)))
    run(sys.executable, "page.py")
    run("tar", "xf", "tiny.tar.gz", "--strip-components=1")
    (tmp_path / "main.cpp").write_text(f"""
        #include <bits/stdc++.h>
        #include "pirx_tiny.hpp"
        int report(const std::string &message) {{ return std::cerr << message, 1; }}
        int main() {{
            std::ifstream file("model.bin", std::ios::binary);
            std::vector<char> content(std::istreambuf_iterator<char>(file), {{}});
            const void *buffer = content.data();
            size_t bytes = content.size();
            {snippets(page, "cpp")[0]}
            std::cout << result.shape[0] << " " << result.shape[1];
        }}""")
    run("aarch64-linux-gnu-g++", "-static", "-pthread", "-Iinclude", "main.cpp", "lib/libpirx_tiny.a")
    assert run("qemu-aarch64", "a.out") == "3 2"


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
        return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}

    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []

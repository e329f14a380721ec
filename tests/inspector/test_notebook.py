"""Two pages in one notebook of a real JupyterLab."""

import json
import os
import secrets
import sys

import pytest

from tests.support.browser import chromium, running

CELLS = [
    """import numpy as np, pirx
def halve(x):
    while x.max() > 1:
        x = x / 2  # </iframe> "<b>" &amp;
    return x
pirx.trace(halve, pirx.Spec(["n"]))""",
    "pirx.debug(pirx.jit(halve), np.float32([8, 2]))",
]


@pytest.fixture
def notebook_url(tmp_path):
    cells = [
        {"cell_type": "code", "source": text, "metadata": {}, "outputs": [], "execution_count": None} for text in CELLS
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    (tmp_path / "two.ipynb").write_text(
        json.dumps({"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4})
    )
    homes = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")}
    token = secrets.token_hex()
    options = [
        *(
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            "--expose-app-in-browser",
            f"--IdentityProvider.token={token}",
        ),
        # Nothing here may look for news, updates or extensions.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with running(
        command, tmp_path / "log", r"(http://127.0.0.1:\d+)/lab", cwd=tmp_path, env=os.environ | homes
    ) as found:
        yield f"{found[1]}/lab/tree/two.ipynb?token={token}"


@pytest.mark.slow
def test_two_outputs_work_side_by_side(notebook_url, tmp_path):
    from playwright.sync_api import expect

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1300, "height": 1700})
        page.set_default_timeout(120_000)
        page.goto(notebook_url)
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        program, record = (page.frame_locator(f".jp-OutputArea iframe >> nth={index}") for index in (0, 1))
        record.locator("#line-4").click()
        page.keyboard.press("]")
        page.keyboard.press("]")
        expect(record.locator("#line-4 .beside")).to_have_text("x = f32[2]{2, 0.5}")
        expect(program.locator("#line-4 .text")).to_contain_text('</iframe> "<b>" &amp;')
        page.screenshot(path=tmp_path / "notebook.png")
        program.locator("#line-4").click()
        for key in "odd":  # the notebook would delete a cell on the last two
            page.keyboard.press(key)
        expect(program.locator("#listing")).to_be_visible()
        expect(record.locator("#listing")).to_be_hidden()
        expect(page.locator(".jp-CodeCell")).to_have_count(2)

"""Headless Chromium, through Playwright."""

import os
import shutil
from contextlib import contextmanager


@contextmanager
def chromium():
    """The browser that PIRX_CHROMIUM names, else one on PATH, else Playwright's own."""
    from playwright.sync_api import sync_playwright

    installed = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("PIRX_CHROMIUM") or next(filter(None, installed), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()

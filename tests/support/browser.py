"""Headless Chromium and Firefox, behind one small interface with real keys and clicks."""

import base64
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

# WebDriver's codes for keys, counted from U+E000.
_KEY_CODES = {"Tab": 4, "Enter": 7, "Shift": 8, "Escape": 12, "End": 16, "Home": 17}
_KEY_CODES |= {"ArrowLeft": 18, "ArrowUp": 19, "ArrowRight": 20, "ArrowDown": 21}


def _executable(variable, *names):
    return os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    """Playwright's browser: the one that PIRX_CHROMIUM names, else one on PATH, else Playwright's own."""
    from playwright.sync_api import sync_playwright

    path = _executable("PIRX_CHROMIUM", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


class Tab:
    """`trouble` lists what pages have logged, thrown or fetched."""

    def __init__(self):
        self.trouble = []

    def texts(self, selector):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})].filter((node) => node.checkVisibility())"
        return [" ".join(text.split()) for text in self.evaluate(f"{nodes}.map((n) => n.innerText ?? n.textContent)")]

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def click(self, selector, containing=""):
        point = self.evaluate(f"""(() => {{
            const nodes = [...document.querySelectorAll({json.dumps(selector)})];
            const node = nodes.find((n) => n.checkVisibility() && n.textContent.includes({json.dumps(containing)}));
            node.scrollIntoView({{ block: "nearest" }});
            const box = node.getClientRects()[0];
            return [box.x + Math.min(box.width / 2, 8), box.y + box.height / 2];
        }})()""")
        self.click_at(*map(round, point))

    def press(self, keys):
        for key in keys.split():
            self.press_one(key)

    def fill(self, selector, text):
        self.evaluate(f"""(() => {{
            const input = document.querySelector({json.dumps(selector)});
            input.focus();
            input.value = {json.dumps(text)};
            for (const kind of ["input", "change"]) input.dispatchEvent(new Event(kind));
        }})()""")


class _ChromiumTab(Tab):
    def __init__(self, page):
        super().__init__()
        self.page, self.url = page, None
        self.evaluate, self.click_at, self.press_one = page.evaluate, page.mouse.click, page.keyboard.press
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: self.trouble.append(str(happened)))
        page.on("request", lambda request: request.url == self.url or self.trouble.append(request.url))

    def open(self, path, width=1280, height=800):
        self.url = Path(path).resolve().as_uri()
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.goto(self.url)

    def screenshot(self, path):
        self.page.screenshot(path=path, full_page=True)


class _FirefoxTab(Tab):
    """It speaks WebDriver BiDi itself, since Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        super().__init__()
        self.socket, self.ids = socket, itertools.count()
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        while (message := json.loads(self.socket.recv()))["type"] == "event":
            self.trouble.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, path, width=1280, height=800):
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        self.send("browsingContext.navigate", context=self.context, url=Path(path).resolve().as_uri(), wait="complete")

    def evaluate(self, expression):
        asked = {"expression": f"JSON.stringify(({expression}) ?? null)", "awaitPromise": False}
        answer = self.send("script.evaluate", target={"context": self.context}, **asked)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def _perform(self, kind, actions):
        self.send(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )

    def click_at(self, x, y):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def press_one(self, chord):
        keys = [chr(0xE000 + _KEY_CODES[key]) if key in _KEY_CODES else key for key in chord.split("+")]
        steps = [*(("keyDown", key) for key in keys), *(("keyUp", key) for key in reversed(keys))]
        self._perform("key", [{"type": kind, "value": key} for kind, key in steps])

    def screenshot(self, path):
        picture = self.send("browsingContext.captureScreenshot", context=self.context, origin="document")
        Path(path).write_bytes(base64.b64decode(picture["data"]))


@contextmanager
def running(command, log, announcement, **options):
    """Start a server, and give the match of `announcement` in its output once it is there."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **options)
    try:
        deadline = time.monotonic() + 120
        while not (found := re.search(announcement, log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield found
    finally:
        process.terminate()
        process.wait()


@contextmanager
def chromium_tab():
    with chromium() as browser:
        yield _ChromiumTab(browser.new_page())


@contextmanager
def firefox_tab():
    """The Firefox that PIRX_FIREFOX names, else one on PATH. Remote control turns its own use of the network off."""
    import websocket

    path = _executable("PIRX_FIREFOX", "firefox", "firefox-esr") or "firefox"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
        with running(command, Path(profile, "log"), r"listening on (ws://\S+)\n") as found:
            socket = websocket.create_connection(f"{found[1]}/session", 60, suppress_origin=True, http_no_proxy=["*"])
            yield _FirefoxTab(socket)
            socket.close()

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.browser import chromium


@pytest.mark.slow
def test_the_page_classifies_the_photograph_that_a_visitor_picks(tmp_path):
    from playwright.sync_api import expect
    from skimage import data, io

    from examples.browser.build import build

    build(tmp_path)
    io.imsave(tmp_path / "coffee.png", data.coffee())
    (tmp_path / "<b>notes.png").write_text("no image")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, chromium() as browser:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = browser.new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            status = expect(page.get_by_role("status"))
            status.to_have_text("Pick a photograph.", timeout=60_000)
            page.set_input_files("input", tmp_path / "coffee.png")
            expect(page.locator("li").first).to_contain_text("espresso", timeout=60_000)
            page.screenshot(path=tmp_path / "page.png")
            page.set_input_files("input", tmp_path / "<b>notes.png")
            status.to_contain_text("<b>notes.png is not an image")
            (tmp_path / "resnet18" / "model.bin").unlink()
            page.reload()
            status.to_contain_text("the server answered 404", timeout=60_000)
        finally:
            server.shutdown()

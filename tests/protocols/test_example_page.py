"""The example page, with React's `useChat` in Chromium."""

import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest

from tests.rig import PATIENCE
from tests.rig.cluster import ROOT
from tests.rig.model import Call, Say
from tests.web.conftest import browser, visit  # noqa: F401
from tests.web.stage import node_module

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/ai_sdk_chat"


@pytest.fixture
def address(tmp_path):
    shutil.copy(EXAMPLE / "index.html", tmp_path)
    options = "--bundle", "--jsx=automatic", "--format=esm", f"--outdir={tmp_path}/dist"
    subprocess.run([node_module(".bin/esbuild"), EXAMPLE / "chat.jsx", *options], check=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_the_page_chats_decides_resumes_stops_and_regenerates(site, address, visit):  # noqa: F811
    from playwright.sync_api import expect

    settings = {"url": site.url, "agent": "cashier", "token": site.token_of("ada")}
    page = visit(f"{address}#{urlencode(settings)}")

    def click(name):
        page.get_by_role("button", name=name).click()

    def send(text):
        page.get_by_label("Message").fill(text)
        click("Send")

    def shows(text):
        expect(page.locator("article").last).to_contain_text(text, timeout=PATIENCE * 1000)

    site.model.script(Call("get_local_time", {}), Call("Pay", {"amount": 4}), "Paid <b>4</b>.")
    note = {"name": "bill.txt", "mimeType": "text/plain", "buffer": b"You owe 4."}
    page.get_by_label("Files").set_input_files(note)
    send("Pay this now")
    shows("Approve")
    page.reload()
    click("Approve")
    shows("Paid <b>4</b>.")
    assert ("You owe 4." in site.last_prompt()[0], "GMT" in site.last_prompt()[2]) == (True, True)

    site.model.script(Say("One two three.", hang_after=2), "Uno dos tres.")
    send("Count")
    shows("One two")
    page.reload()
    shows("One two")
    click("Stop")
    click("Regenerate")
    shows("Uno dos tres.")
    expect(page.locator("article")).to_have_count(4)
    expect(page.get_by_role("alert")).to_have_count(0)

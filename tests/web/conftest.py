from contextlib import ExitStack

import pytest

from tests.rig import PATIENCE, require_program
from tests.rig.model import ModelServer
from tests.web.stage import ChatApp, Stage


@pytest.fixture(scope="module")
def shared_stage(new_cluster):
    with (
        new_cluster() as cluster,
        ModelServer() as model,
        ChatApp(cluster.url, cluster.token()) as app,
    ):
        stage = Stage(cluster, model, app)
        with stage.api:
            yield stage


@pytest.fixture
def stage(shared_stage):
    shared_stage.start()
    shared_stage.model._script.clear()  # what a failed test left unsaid
    return shared_stage


# Playwright holds this thread's event loop, so it must be gone before async tests run.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    from tests.web.browser import QUIET

    chromium = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page as a new visitor.

    The test fails if a script throws, the security policy is broken, or a request leaves loopback.
    """
    from tests.web.browser import LAPTOP

    faults = []

    def note_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    def note_message(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    def open_page(url, **options):
        context = browser.new_context(**LAPTOP | {"locale": "en-US"} | options)
        contexts.callback(context.close)
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("request", note_request)
        context.on("console", note_message)
        page = context.new_page()
        page.goto(url)
        return page

    with ExitStack() as contexts:
        yield open_page
    assert not faults


@pytest.fixture
def page(visit, stage):
    return visit(stage.app.url)


@pytest.fixture
def api(stage, request):
    """A tenant of this test's own, for the console."""
    with stage.cluster.api(f"tenant-{abs(hash(request.node.name))}") as api:
        yield api


@pytest.fixture
def open_console(stage, api, visit):
    from playwright.sync_api import expect

    from tests.web.browser import button

    def sign_in(path="", **options):
        page = visit(stage.cluster.url.removesuffix("api/v1") + path, **options)
        page.get_by_label("API token").fill(api.headers["Authorization"].removeprefix("Bearer "))
        button(page, "Sign in").click()
        expect(page.get_by_role("navigation")).to_be_visible()
        return page

    return sign_in

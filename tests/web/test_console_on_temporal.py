"""The console over runs that Temporal executes."""

import pytest
from playwright.sync_api import expect

from tests.web.browser import button, confirm, rows
from tests.web.test_console import ask_to_pay, go, run_status
from tests.web.test_desk import link, search

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def on_temporal(shared_stage, temporal):
    shared_stage.cluster.env |= temporal.env


def test_a_shift_at_the_desk(stage, api, open_console):
    in_doubt, declined = api.start("in_doubt"), api.start("declined")
    chat = ask_to_pay(stage, api)
    page = open_console()
    expect(page.get_by_role("region", name="Failed runs")).to_contain_text(declined.id[:8])
    expect(page.get_by_role("figure", name="Runs started")).to_contain_text("3 in all")
    expect(page.get_by_role("region", name="Queues")).to_contain_text("default")
    page.get_by_role("region", name="Unknown outcomes").get_by_role("link").click()
    expect(page.locator(".facts")).to_contain_text("temporal")
    expect(rows(page, "wire")).to_contain_text("outcome unknown")
    button(page, "Resolve").click()
    confirm(page, "Resolve the step", result='"sent"')
    expect(run_status(page)).to_have_text("completed")
    assert in_doubt.output() == "sent"

    go(page, "Conversations")
    search(page, "pay")
    link(page, "Pay <i>40</i>").click()
    stage.model.script("Paid.")
    button(page, "Approve").click()
    confirm(page, "Approve")
    messages = page.locator(".transcript > div")
    expect(messages.last).to_contain_text("Paid.")
    button(page, "Take over").click()
    confirm(page, "Take the chat over", name="Sam")
    page.get_by_label("Reply as staff").fill("Anything else?")
    button(page, "Send").click()
    expect(messages.last).to_contain_text("Anything else?")

    link(page, chat.id[:8]).click()
    button(page, "Pause").click()
    expect(run_status(page)).to_have_text("paused")
    button(page, "Resume").click()
    button(page, "Cancel").click()
    confirm(page, "Cancel the run")
    expect(run_status(page)).to_have_text("cancelled")
    go(page, "Overview")
    expect(page.locator(".group h3")).to_have_text(["Failed runs"])

"""The pages drop what a failover has lost."""

import pytest
from playwright.sync_api import expect

from tests.rig.failover import replicated_cluster
from tests.rig.model import Call, ModelServer
from tests.web.browser import button, confirm, pending_cards, propose_booking, replies, rows, say
from tests.web.stage import CASHIER, ChatApp, Stage

pytestmark = pytest.mark.slow


@pytest.fixture
def stage(tmp_path):
    with (
        replicated_cluster(tmp_path) as cluster,
        ModelServer() as model,
        ChatApp(cluster.url, cluster.token()) as app,
    ):
        stage = Stage(cluster, model, app)
        with stage.api:
            stage.start()
            yield stage


@pytest.fixture
def api(stage):
    return stage.api


def test_the_chat_and_the_console_read_a_log_anew_that_lost_its_end(stage, page, open_console):
    stage.model.script("Hello.")
    say(page, "Hello")
    run = stage.run_of(page)
    run.wait_event("turn_ended")
    console = open_console(f"console/#/runs/{run.id}")
    stage.cluster.replica.lag()
    propose_booking(page, stage.model)
    button(console, "Approve").click()

    stage.cluster.fail_over()
    expect(page.locator("#problem")).to_contain_text("lost the last moments")
    expect(replies(page)).to_have_text(["Hello."])
    expect(pending_cards(page)).to_have_count(0)
    expect(console.locator("dialog, article")).to_have_count(0)

    stage.model.script("Still here.")
    say(page, "Hello again")
    expect(replies(page)).to_have_text(["Hello.", "Still here."])
    expect(console.locator(".transcript > div")).to_have_count(4)
    for each in page, console:
        expect(rows(each, "Message").filter(has_text="Hello")).to_have_count(2)
        expect(rows(each, "SearchFlights")).to_have_count(0)


def test_a_dialog_for_a_lost_request_does_not_decide_the_next(stage, open_console):
    run = stage.api.start(CASHIER)
    run.wait_status("sleeping")
    console = open_console("console/#/approvals")
    stage.cluster.replica.lag()
    stage.model.script(Call("Pay", {"amount": 10}), Call("Pay", {"amount": 99999}))
    run.update("user_message", {"message": "Pay"})
    button(console, "Approve").click()

    stage.cluster.fail_over()
    run.update("user_message", {"message": "Pay more"})
    confirm(console, "Approve")
    expect(console.get_by_role("dialog").get_by_role("alert")).to_contain_text("no approval")
    assert len(run.approvals()) == 1

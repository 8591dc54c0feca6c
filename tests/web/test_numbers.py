"""Numbers that a float cannot hold are shown and sent as they were written."""

import json
import re

import pytest
from agentic_bot.exact_json import dumps, loads
from playwright.sync_api import expect

from tests.rig.api import Run
from tests.rig.model import Call
from tests.web.browser import button, confirm, pending_cards, propose_payment, replies, rows
from tests.web.stage import CASHIER

pytestmark = pytest.mark.slow

BIG = 1234567890123456789
HUGE = -(10**40) - 1
LONG = "0.12345678901234567890123"
WRITTEN = f'{{"id":{BIG},"more":[{HUGE},{LONG},2.0]}}'


def test_the_console_starts_and_signals_with_the_digits_that_were_typed(api, open_console):
    page = open_console("console/#/definitions")
    button(page.get_by_role("row", name="listen"), "Start").click()
    button(page, "Edit as JSON").click()
    with page.expect_request("**/workflows") as sent:
        confirm(page, "Start the run", Inputs=f'{{"about": {WRITTEN}}}')
    assert WRITTEN in sent.value.post_data
    button(page, "Signal").click()
    confirm(page, "Send signal", Name="knock", Payload=str(BIG + 1))

    expect(rows(page, "Signal")).to_contain_text(str(BIG + 1))
    rows(page, "Started").click()
    button(page, "Data").click()
    for place in page.get_by_role("region", name="Details"), page.locator(".side"):
        expect(place).to_contain_text(re.compile(rf"{BIG},.*{HUGE},.* 2\.0", re.DOTALL))
    stored = Run(api, page.url.rpartition("/")[2]).get()["inputs"]
    assert stored == {"about": json.loads(WRITTEN)}


def test_an_approval_in_the_console_shows_and_edits_the_last_digit(stage, api, open_console):
    stage.model.script(Call("Pay", {"amount": BIG}), "Paid.")
    run = api.start(CASHIER)
    run.update("user_message", {"message": "Pay"})
    page = open_console(f"console/#/runs/{run.id}")
    expect(page.get_by_role("article")).to_contain_text(str(BIG))
    button(page, "Approve").click()
    expect(page.get_by_label("Arguments")).to_have_value(re.compile(str(BIG)))
    confirm(page, "Approve", Arguments=f'{{"amount": {BIG + 1}}}')
    expect(page.locator(".transcript")).to_contain_text(re.compile(f"paid.*{BIG + 1}.*Paid"))


def test_the_chat_shows_edits_and_signals_exactly(stage, page):
    run = propose_payment(page, stage, BIG)
    stage.model.script("Paid.")
    expect(pending_cards(page)).to_contain_text(str(BIG))
    button(page, "Edit").click()
    expect(page.get_by_label("Amount")).to_have_value(str(BIG))
    page.get_by_label("Amount").fill(str(BIG + 1))
    button(page, "Approve with changes").click()
    expect(replies(page)).to_have_text(["Paid."])
    expect(page.locator(".approval")).to_contain_text(re.compile(f"your changes.*{BIG + 1}"))
    assert json.loads(stage.model.requests[-1].last["content"])["result"] == {"paid": BIG + 1}

    button(page, "Signal").click()
    with page.expect_request("**/signals") as sent:
        confirm(page, "Send signal", Name="knock", Payload=WRITTEN)
    assert WRITTEN in sent.value.post_data
    expect(rows(page, "Signal")).to_contain_text(str(BIG))
    assert run.payloads("signal_received")[0]["payload"] == json.loads(WRITTEN)


def test_the_chat_apps_server_changes_no_number():
    body = f'{{"a":{WRITTEN},"b":[1e400,-0.0,1.10],"c":"\\"1.0","d":[true,null,{{}}]}}'
    assert dumps(loads(body)) == body

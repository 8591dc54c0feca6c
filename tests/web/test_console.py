"""The operator console in a browser."""

import pytest
from playwright.sync_api import expect

from tests.rig.api import data
from tests.rig.model import Call
from tests.web.browser import LAPTOP, PHONE, accessibility_faults, button, confirm, rows
from tests.web.stage import CASHIER

pytestmark = pytest.mark.slow


def go(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(section)


def run_status(page):
    return page.locator(".heading .status")


def ask_to_pay(stage, api):
    stage.model.script(Call("Pay", {"amount": 40}))
    run = api.start(CASHIER)
    run.update("user_message", {"message": "Pay <i>40</i>"})
    return run


def test_a_wrong_or_revoked_token_leads_to_the_sign_in(stage, api, open_console):
    page = open_console()
    (token,) = data(api.get("/tokens"))["tokens"]
    data(api.delete(f"/tokens/{token['id']}"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to the console")
    page.get_by_label("API token").fill("hw_k1_wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("hwe rbac generate-token")
    assert page.evaluate("sessionStorage.length") == 0


def test_runs_are_filtered_and_a_failed_one_is_retried_forked_and_deleted(api, open_console):
    failed = api.start("declined")
    api.start("pack", item="a hat").ended()
    failed.ended()
    page = open_console("console/#/runs")
    names = page.locator("td .name")
    expect(names).to_have_text(["pack", "declined"])
    page.get_by_role("searchbox", name="Search by").fill("pack")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["pack"])
    go(page, "Runs")
    page.get_by_role("link", name="Failed").click()
    expect(names).to_have_text(["declined"])
    names.click()

    for action in ("Retry", "Fork"):
        expect(rows(page).last).to_contain_text("the card was declined")
        before = page.locator(".facts .id").first.text_content()
        button(page, action).click()
        confirm(page, f"{action} the run")
        expect(page.locator(".facts .id").first).not_to_have_text(before)
    button(page, "Delete").click()
    confirm(page, "Delete the run")
    expect(names).to_have_text(["declined", "pack", "declined"])


def test_a_run_is_started_paused_resumed_signalled_and_cancelled(api, open_console):
    page = open_console("console/#/definitions")
    page.get_by_role("row", name="order").get_by_role("button", name="Start").click()
    confirm(page, "Start the run")
    button(page, "Pause").click()
    expect(run_status(page)).to_have_text("paused")
    button(page, "Signal").click()
    confirm(page, "Send signal", Name="delivered", Payload='{"to": "the porch"}')
    button(page, "Resume").click()
    expect(run_status(page)).to_have_text("completed")
    button(page, "Data").click()
    expect(page.locator(".side")).to_contain_text("the porch")

    run = api.start("order")
    page.goto(page.url.rpartition("/")[0] + f"/{run.id}")
    button(page, "Cancel").click()
    confirm(page, "Cancel the run", Reason="a duplicate")
    expect(rows(page).last).to_contain_text("Cancelled")
    assert run.payloads("cancel_requested")[0]["reason"] == "a duplicate"


def test_an_unknown_outcome_is_resolved(api, open_console):
    run = api.start("in_doubt")
    page = open_console(f"api/v1/console/#/runs/{run.id}")
    expect(rows(page, "wire")).to_contain_text("outcome unknown")
    button(page, "Resolve").click()
    confirm(page, "Resolve the step", result='"sent"')
    assert run.output() == "sent"


def test_an_approval_is_edited_in_the_inbox_and_shows_in_transcript_and_usage(
    stage, api, open_console
):
    page = open_console("console/#/approvals")
    run = ask_to_pay(stage, api)
    expect(page.get_by_role("article")).to_contain_text("Pay <b>someone</b>.")
    expect(page.locator(".pending")).to_have_text("1")
    button(page, "Approve").click()
    confirm(page, "Approve", Arguments='{"amount": "lots"}')
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("amount")
    stage.model.script("Paid.")
    confirm(page, "Approve", Arguments='{"amount": 35}', Comment="Less the fee")
    expect(page.get_by_role("article")).to_have_count(0)

    page.get_by_role("link", name="Approved").click()
    expect(page.get_by_role("article")).to_contain_text("Less the fee")
    page.get_by_role("link", name=run.id[:8]).click()
    expect(page.locator(".transcript > div")).to_contain_text(["<i>40</i>", "35", "Paid."])
    go(page, "Usage")
    tokens = data(api.get("/usage"))["tokens_today"]
    expect(page.get_by_role("definition").first).to_have_text(f"{tokens:,}")


def test_the_reference_lists_every_route(stage, api, visit):
    page = visit(f"{stage.cluster.url}/docs")
    paths = api.get("/openapi.json").json()["paths"]
    expect(page.locator("details")).to_have_count(sum(map(len, paths.values())))
    page.get_by_text("Start a run.", exact=True).click()
    expect(page.locator("details[open]")).to_contain_text("workflow_definition")
    assert accessibility_faults(page) == []


@pytest.mark.parametrize(("screen", "theme"), [(LAPTOP, "dark"), (PHONE, "light")])
def test_every_page_passes_axe(stage, api, open_console, screen, theme):
    ask_to_pay(stage, api)
    page = open_console(color_scheme=theme, **screen)
    for section in (
        "Overview",
        "Conversations",
        "Queues",
        "Queues",
        "Approvals",
        "Definitions",
        "Schedules",
        "Usage",
        "Runs",
    ):
        go(page, section)
        expect(page.locator(".table, .approval, .nothing").first).to_be_visible()
        assert accessibility_faults(page) == []
    page.get_by_role("link", name="cashier").click()
    expect(rows(page, "Approval")).to_be_visible()
    assert accessibility_faults(page) == []
    assert page.get_by_role("main").evaluate("main => main.scrollWidth === main.clientWidth")

"""The console's page of one run."""

import re
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from highway_engine.core.access import Permission
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.model import Call, Say
from tests.web.browser import PHONE, accessibility_faults, button, confirm, rows

pytestmark = pytest.mark.slow

DOUBT = "may or may not have taken effect"


@pytest.fixture
def open_run(open_console):
    return lambda run, **options: open_console(f"console/#/runs/{run.id}", **options)


def run_status(page):
    return page.locator(".heading .status")


def notice(page, text):
    return page.locator(".notice", has_text=text)


def fact(page, name):
    return page.locator("main > .stack .facts div", has=page.get_by_text(name, exact=True)).locator(
        "dd"
    )


def test_a_retry_and_its_original_link_to_each_other_and_the_error_is_the_real_one(api, open_run):
    original = api.start("declined")
    page = open_run(original, **PHONE)
    button(page, "Retry").click()
    confirm(page, "Retry the run")
    expect(notice(page, "A retry of")).to_contain_text("from the step charge:1")
    expect(rows(page).last).to_contain_text("Failed")
    rows(page, "charge").click()
    attempts = page.get_by_role("region", name="Details").get_by_role("listitem")
    expect(attempts).to_contain_text(["the card was declined"] * 2)
    assert accessibility_faults(page) == []

    page.get_by_role("link", name=original.id[:8]).click()
    (retry,) = original.get()["successors"]
    expect(notice(page, "Retried as")).to_contain_text(retry["workflow_run_id"][:8])
    button(page, "Retry").click()
    confirm(page, "Retry from the start")
    expect(notice(page, "A retry of")).to_contain_text("from the start")


def test_steps_of_one_name_are_told_apart_for_a_fork(api, open_run):
    original = api.start("wrap_all", items=["a hat", "a <lamp>", "a rug"])
    page = open_run(original)
    expect(rows(page).last).to_contain_text("Completed")
    button(page, "Fork").click()
    choice = page.get_by_label("From step")
    expect(choice.get_by_role("option")).to_contain_text(["a rug", "a <lamp>", "a hat"])
    choice.select_option(index=1)
    expect(page.locator(".preview")).to_contain_text("a <lamp>")
    assert accessibility_faults(page) == []
    confirm(page, "Fork the run")
    expect(notice(page, "A fork of")).to_contain_text("wrap:2")


def test_a_parent_leads_to_its_childs_unknown_outcome_which_is_then_settled(api, open_run):
    parent = api.start("settle_up")
    page = open_run(parent)
    expect(notice(page, DOUBT)).to_contain_text("wire, in the child in_doubt")
    page.get_by_role("link", name="Open the child").click()
    expect(rows(page, "wire")).to_contain_text("outcome unknown")
    button(page, "Resolve").click()
    confirm(page, "Resolve the step", result='"sent"', Comment="The bank has it")
    assert parent.output() == "sent"
    by = data(api.get("/me"))["email"]
    expect(notice(page, "wire is settled")).to_contain_text(by)
    expect(notice(page, "wire is settled")).to_contain_text("The bank has it")
    expect(page.get_by_text(DOUBT)).to_have_count(0)
    expect(rows(page, "wire").locator(".bar")).to_have_attribute("data-state", "done")


def test_a_settled_tool_call_is_no_longer_an_error_in_the_transcript(stage, api, open_run):
    stage.model.script(Call("send_money", {}), "I am not sure.", "It was sent.")
    run = api.start("banker", message="Send it")
    page = open_run(run)
    expect(page.locator(".transcript .error").first).to_contain_text(DOUBT)
    button(page, "Resolve").click()
    confirm(page, "Resolve the step", result='"sent"')
    expect(page.locator(".transcript")).to_contain_text("settled")
    expect(page.get_by_text(DOUBT)).to_have_count(0)


def test_an_ended_sub_agents_unknown_outcome_says_that_it_cannot_be_resolved(stage, api, open_run):
    stage.model.script(Call("banker", {"task": "Send it"}), Call("send_money", {}), "Hm.", "Hm.")
    run = api.start("clerk")
    run.update("user_message", {"message": "Send it"})
    page = open_run(run)
    expect(notice(page, DOUBT)).to_contain_text("cannot be resolved")
    page.get_by_role("link", name="Open the child").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("_sub_agent")
    expect(notice(page, DOUBT)).to_have_text([re.compile("cannot be resolved")])


def test_the_transcript_keeps_its_end_in_view_when_a_notice_takes_room(stage, api, open_run):
    stage.model.script("A line.\n" * 80 + "The end.", "Hello.")
    run = api.start("banker")
    run.update("user_message", {"message": "Hi"})
    page = open_run(run)
    expect(page.locator(".transcript")).to_contain_text("The end.")
    Run(api, run.do("fork", step_id="model:1")["new_run_id"]).wait_event("turn_ended")
    expect(notice(page, "Forked as")).to_be_visible()
    hidden_below = "(e) => e.scrollHeight - e.scrollTop - e.clientHeight"
    eventually(lambda: page.locator(".transcript").evaluate(hidden_below) < 2)


def test_a_cancel_says_what_it_waits_for_and_can_be_forced(stage, api, open_run):
    run = api.start("slow_to_leave")
    run.wait_event("wait_started")
    page = open_run(run)
    stage.worker.stop()
    button(page, "Cancel").click()
    confirm(page, "Cancel the run", Reason="a duplicate")
    expect(run_status(page)).to_have_text("cancelling", ignore_case=True)
    expect(notice(page, "No worker has taken the request")).to_contain_text("a duplicate")
    stage.start()
    expect(notice(page, "Cancelling")).to_contain_text("It is cleaning up")
    button(page, "Force cancel").click()
    confirm(page, "End the run")
    expect(run_status(page)).to_have_text("cancelled")
    expect(rows(page).last).to_contain_text("forced")
    expect(notice(page, "Cancelling")).to_have_count(0)


def test_a_parked_run_is_cancelled_at_once_only_by_force(api, open_run):
    page = open_run(api.start("misspelt"))
    expect(run_status(page)).to_have_text("parked")
    button(page, "Cancel").click()
    confirm(page, "Cancel the run")
    expect(notice(page, "Cancelling")).to_contain_text("It is parked")
    button(page, "Force cancel").click()
    confirm(page, "End the run")
    expect(run_status(page)).to_have_text("cancelled")


def test_a_runs_tokens_are_those_of_usage_after_a_stop_and_a_fork(stage, api, open_run):
    def used():
        return data(api.get("/usage"))["tokens_today"]

    stage.model.script(Say("Hello.", usage=(90, 10)), Say("one two three", hang_after=2))
    run = api.start("banker")
    page = open_run(run)
    run.update("user_message", {"message": "Hi"})
    run.signal("user_message", {"message": "Count"})
    expect(page.locator(".transcript")).to_contain_text("one two")
    run.signal("stop")
    total = eventually(lambda: used() > 100 and used())
    expect(fact(page, "Tokens")).to_have_text(f"{total:,}")

    stage.model.script(Say("One.", usage=(30, 3)))
    button(page, "Fork").click()
    expect(page.locator(".preview")).to_contain_text("Count")
    confirm(page, "Fork the run")
    expect(fact(page, "Tokens")).to_have_text("33")
    assert used() == total + 33


def test_a_run_and_a_step_say_what_they_wait_for(api, open_run):
    unserved = api.start("render")
    page = open_run(unserved)
    expect(page.locator(".notice.waiting")).to_contain_text(
        unserved.get()["waiting_for"]["message"]
    )
    expect(fact(page, "Queue")).to_have_text("gpu")

    limited = api.start("text_twice")
    page.goto(page.url.replace(unserved.id, limited.id))
    expect(notice(page, "text:2")).to_contain_text("Until")
    expect(rows(page, "Queued")).to_contain_text("text is limited to 1 in 1h")
    expect(rows(page, "Queued")).to_have_attribute("data-state", "open")
    limited.do("cancel")
    expect(run_status(page)).to_have_text("cancelled")
    expect(page.locator(".notice.waiting")).to_have_count(0)


def test_the_data_tab_follows_the_run(api, open_run):
    run = api.start("slow_to_leave")
    page = open_run(run)
    button(page, "Data").click()
    for guest in ("Ada", "Grace"):
        run.signal("guest", guest)
        expect(page.locator(".side")).to_contain_text(f'"guest": "{guest}"')


@pytest.mark.parametrize("how", ["unknown", "malformed", "deleted"])
def test_a_missing_run_is_not_asked_for_again(api, open_run, how):
    run = (
        api.start("declined") if how == "deleted" else Run(api, uuid4() if how == "unknown" else 7)
    )
    page = open_run(run)
    if how == "deleted":
        expect(run_status(page)).to_have_text("failed")
        data(api.delete(run.path))
    expect(page.get_by_role("main")).to_contain_text("No such run")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for _ in range(2):  # the sidebar polls as often as the page did
        page.wait_for_event("request", lambda request: "/health" in request.url)
    assert [url for url in asked if run.path in url] == []


def test_a_token_that_only_reads_is_offered_no_action(stage, api, open_run):
    run = api.start("in_doubt")
    data(api.post("/schedules", json={"workflow_name": "listen", "schedule_cron": "@yearly"}))
    reads = [Permission.VIEW_WORKFLOWS, Permission.VIEW_WORKFLOW_STATUS]
    token = stage.cluster.new_token(data(api.get("/me"))["tenant_id"], permissions=reads)
    api.headers["Authorization"] = f"Bearer {token}"
    page = open_run(run)
    expect(notice(page, DOUBT)).to_be_visible()
    buttons = page.get_by_role("main").get_by_role("button")
    expect(buttons).to_contain_text(["Transcript", "Data", "Timeline", "Events"])
    expect(buttons).to_have_count(4)
    for section in ("Definitions", "Schedules"):
        page.get_by_role("navigation").get_by_role("link", name=section).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(section)
        expect(page.get_by_role("row", name="listen")).to_be_visible()
        expect(buttons).to_have_count(0)
    page.locator("td .name").click()
    expect(page.get_by_role("heading", name="History")).to_be_visible()
    expect(buttons).to_have_count(0)

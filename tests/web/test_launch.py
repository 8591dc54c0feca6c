"""The console's start form and its schedules."""

import pytest
from playwright.sync_api import expect

from tests.rig.api import Run, data
from tests.web.browser import PHONE, accessibility_faults, button, confirm

pytestmark = pytest.mark.slow

PAYLOAD = {
    "amount": "{{amount}}",
    "code": "{{inputs.code}}",
    "order": "{{order.id}}",
    "note": "{{default(note, 'none')}}",
    "limit": "{{limit}}",
}
REFUND = {
    "name": "refund",
    "description": "Pays <b>back</b> an order.",
    "variables": {"limit": 100},
    "tasks": {"pay": {"operator_type": "emit_event", "event_name": "paid", "payload": PAYLOAD}},
}
YEARLY = "0 3 1 1 *"


def field(page, name):
    return page.get_by_role("dialog").get_by_label(name, exact=True)


def alert(page):
    return page.get_by_role("dialog").get_by_role("alert")


def open_start_form(open_console, name, **options):
    page = open_console("console/#/definitions", **options)
    button(page.get_by_role("row", name=name), "Start").click()
    return page


def started_run(page, api):
    page.wait_for_url("**/runs/*")
    return Run(api, page.url.rpartition("/")[2])


def test_a_definition_is_started_from_a_form_of_what_it_reads(api, open_console):
    data(api.post("/workflows", json={"workflow_definition": REFUND, "execute": False}))
    page = open_start_form(open_console, "refund", **PHONE)
    expect(page.get_by_role("dialog")).to_contain_text("Pays <b>back</b> an order.")
    confirm(page, "Start the run")
    expect(alert(page)).to_contain_text("Fill in amount, code, order.")
    assert data(api.get("/workflows"))["workflows"] == []

    field(page, "amount").fill("12345678901234567890")
    expect(field(page, "amount")).to_have_accessible_description(
        'A number. For text, put it in "quotes"'
    )
    field(page, "code").fill("007")
    field(page, "order").fill("{id: 4}")
    confirm(page, "Start the run")
    expect(alert(page)).to_contain_text("order: this is not valid JSON")
    field(page, "order").fill('{"id": 4}')
    assert accessibility_faults(page) == []
    button(page, "Edit as JSON").click()
    button(page, "Edit as a form").click()
    page.get_by_text("Options").click()
    confirm(page, "Start the run", User="ada", Priority="-5")
    run = started_run(page, api).ended()
    assert run["inputs"] == {"amount": 12345678901234567890, "code": "007", "order": {"id": 4}}
    assert (run["status"], run["user_id"], run["priority"]) == ("completed", "ada", -5)


def test_a_python_workflows_form_follows_its_parameters(api, open_console):
    page = open_start_form(open_console, "deliver")
    field(page, "street").fill("12")
    field(page, "boxes").fill("2.5")
    field(page, "speed").select_option("fast")
    confirm(page, "Start the run")
    expect(alert(page)).to_have_text("boxes must be a whole number.")
    field(page, "boxes").fill("2")
    page.get_by_text("With a default").click()
    field(page, "insured").select_option("true")
    confirm(page, "Start the run")
    assert started_run(page, api).output() == ["12", 2, "fast", True, None]


def test_a_failing_schedule_shows_its_history_and_an_edit_keeps_the_rest(api, open_console):
    inputs = {"unknown": None, "text": "", "lines": "a\nb", "digits": "12", "big": 2**70}
    body = {"job_name": "team/a", "workflow_name": "declined", "schedule_cron": "@every 1s"}
    body |= {"timezone": "Asia/Tokyo", "max_active_runs": 3, "catchup": True, "user_id": "ada"}
    data(api.post("/schedules", json=body | {"context": {"plan": "gold"}}))
    page = open_console("console/#/schedules")
    row = page.get_by_role("row", name="team/a")
    expect(row).to_contain_text("failing")
    expect(row).to_contain_text("the card was declined")
    row.get_by_role("link", name="team/a").click()
    expect(page.get_by_role("main")).to_contain_text("none has completed since")
    expect(page.get_by_role("row", name="the card was declined").first).to_contain_text("GMT+9")
    assert accessibility_faults(page) == []

    change = {"schedule_cron": YEARLY, "inputs": inputs}
    before = data(api.patch("/schedules/team%2Fa", json=change))
    expect(page.get_by_role("main")).to_contain_text(YEARLY)
    button(page, "Edit").click()
    expect(field(page, "digits")).to_have_value('"12"')
    data(api.patch("/schedules/team%2Fa", json={"max_active_runs": 4}))  # by somebody else
    confirm(page, "Save the schedule", **{"Time zone": "Mars/Olympus"})
    expect(alert(page)).to_contain_text("not a time zone")
    field(page, "digits").fill("13")
    confirm(page, "Save the schedule", **{"Time zone": "UTC"})
    expect(page.get_by_role("dialog")).to_have_count(0)
    after = data(api.get("/schedules/team%2Fa"))
    assert (after["timezone"], after["max_active_runs"]) == ("UTC", 4)
    assert after["inputs"] == inputs | {"digits": 13}
    for name in ("schedule_id", "schedule_cron", "catchup", "user_id", "context"):
        assert after[name] == before[name]

    page.get_by_role("row", name="the card was declined").first.get_by_role("link").click()
    page.get_by_role("link", name="A schedule").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("team/a")
    button(page, "Delete").click()
    confirm(page, "Delete the schedule")
    expect(page.get_by_role("main")).to_contain_text("No schedules")


def test_a_new_schedule_asks_for_its_workflows_inputs_and_replaces_none(api, open_console):
    page = open_console("console/#/schedules")
    for item in ("a box", "a bag"):
        button(page, "New schedule").click()
        field(page, "Name").fill("nightly")
        field(page, "Workflow").fill("pack")
        field(page, "item").fill(item)
        if item == "a box":
            confirm(page, "Save the schedule", Cron="whenever")
            expect(alert(page)).to_contain_text("whenever")
        confirm(page, "Save the schedule", Cron=YEARLY)
        expect(page.locator("td .name")).to_have_text("nightly")
    expect(alert(page)).to_contain_text("There is a schedule nightly")
    button(page, "Close").click()
    button(page, "Pause").click()
    expect(page.get_by_role("row", name="nightly")).to_contain_text("paused")
    schedule = data(api.get("/schedules/nightly"))
    assert (schedule["is_active"], schedule["inputs"]) == (False, {"item": "a box"})

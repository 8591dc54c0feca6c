"""Pressing again after a lost answer has one effect. Pressing again after a success has another."""

import pytest
from playwright.sync_api import expect

from tests.rig.api import data
from tests.web.browser import (
    button,
    confirm,
    expect_status,
    lose_next_answer,
    replies,
    rows,
    say,
    search_flights,
)

pytestmark = pytest.mark.slow


def confirm_in_vain(page, pattern, action, **fields):
    lose_next_answer(page, pattern)
    with page.expect_event("requestfailed"):
        confirm(page, action, **fields)
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("does not answer")


def confirm_again(page, action, **fields):
    confirm(page, action, **fields)
    expect(page.get_by_role("dialog")).to_have_count(0)


def runs(api):
    return data(api.get("/workflows"))["workflows"]


def test_start_makes_one_run_for_each_time_that_it_is_meant(api, open_console):
    page = open_console("console/#/definitions")
    start = button(page.get_by_role("row", name="listen"), "Start")
    for count in 1, 2:
        start.click()
        confirm_in_vain(page, "**/workflows", "Start the run")
        if count == 2:
            button(page, "Close").click()
            start.click()
        confirm_again(page, "Start the run")
        assert len(runs(api)) == count
        page.go_back()


@pytest.mark.parametrize("front_end", ["console", "chat"])
def test_a_signal_arrives_once_and_a_changed_one_is_new(stage, api, visit, open_console, front_end):
    if front_end == "console":
        run = api.start("listen")
        page = open_console(f"console/#/runs/{run.id}")
    else:
        page = visit(stage.app.url)
        lose_next_answer(page, "**/conversations")
        before = len(runs(stage.api))
        page.route("**/api/engine", lambda route: route.abort())  # or the problem soon clears
        button(page, "Submit workflow").click()
        expect(page.locator("#problem")).to_contain_text("does not answer")
        button(page, "Submit workflow").click()
        run = stage.run_of(page)
        assert len(runs(stage.api)) == before + 1

    for first, second in ("1", "1"), ("1", "2"), (None, "1"):
        button(page, "Signal").click()
        if first:
            confirm_in_vain(page, "**/signals", "Send signal", Name="knock", Payload=first)
        confirm_again(page, "Send signal", Name="knock", Payload=second)
    assert [signal["payload"] for signal in run.payloads("signal_received")] == [1, 1, 2, 1]


@pytest.mark.parametrize("action", ["Retry", "Fork"])
def test_repeating_an_unrepeatable_step_is_confirmed_twice_and_done_once(api, open_console, action):
    run = api.start("paid_in_vain")
    run.ended()
    page = open_console(f"console/#/runs/{run.id}")
    expect(rows(page, "pay")).to_be_visible()
    button(page, action).click()
    confirm(page, f"{action} the run")
    expect(page.get_by_role("dialog", name="Do it a second time?")).to_contain_text("'pay'")
    assert len(runs(api)) == 1
    confirm_in_vain(page, f"**/{action.lower()}", "Go ahead anyway")
    confirm_again(page, "Go ahead anyway")
    expect(page.locator(".facts .id").first).not_to_have_text(run.id)
    assert len(runs(api)) == 2


def test_a_resolution_and_a_schedule_are_made_once(api, open_console):
    run = api.start("in_doubt")
    page = open_console(f"console/#/runs/{run.id}")
    button(page, "Resolve").click()
    expect(page.get_by_role("dialog")).to_contain_text("wire")
    confirm_in_vain(page, "**/resolve", "Resolve the step", result='"sent"')
    confirm_again(page, "Resolve the step")
    assert len(run.events("step_resolved")) == 1

    page.get_by_role("link", name="Schedules").click()
    button(page, "New schedule").click()
    fields = {"Name": " ", "Workflow": "listen", "Cron": "0 3 1 1 *"}  # so the engine names it
    confirm_in_vain(page, "**/schedules", "Save the schedule", **fields)
    confirm_again(page, "Save the schedule")
    assert len(data(api.get("/schedules"))["schedules"]) == 1


def test_messages_and_picks_arrive_once(stage, page):
    search_flights(page, stage.model)
    run, box = stage.run_of(page), page.get_by_role("textbox", name="Message")
    run.do("pause")
    expect_status(page, "Paused")

    lose_next_answer(page, "**/messages")
    say(page, "Hello")
    expect(box).to_have_value("Hello")
    lose_next_answer(page, "**/messages")
    with page.expect_event("requestfailed"):
        page.locator(".offer").first.click()
    with page.expect_response("**/messages"):
        page.locator(".offer").first.click()
    say(page, "Hello\nAre you there?")
    say(page, "Hello")
    expect(page.locator(".said")).to_have_count(5)
    expect(replies(page)).to_have_count(1)
    said = [update["payload"]["message"] for update in run.payloads("update_received")]
    assert [text[:4] for text in said[1:]] == ["Hell", "Book", "Are ", "Hell"]

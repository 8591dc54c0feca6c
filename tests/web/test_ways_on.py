"""The chat has no dead ends: a failure, a wrong turn and the end each offer a way on."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.rig.model import Call, Fail, Say
from tests.web.browser import (
    accessibility_faults,
    button,
    end_chat,
    expect_status,
    pending_cards,
    propose_booking,
    replies,
    say,
)
from tests.web.stage import SEARCH, WISH

pytestmark = pytest.mark.slow


def box(page):
    return page.get_by_role("textbox", name="Message")


def book(page, model):
    propose_booking(page, model)
    model.script("Booked.")
    button(page, "Approve").click()
    expect(replies(page).last).to_have_text("Booked.")
    return page.locator(".ticket code").text_content()


def meet_flight_agent(page, model):
    page.get_by_role("radio", name="Trip planner").check()
    model.script(Call("ArrangeFlight", {"destination": "Rome"}), "Where from?")
    say(page, "Fly me to Rome")
    expect(page.locator("#handed-over")).to_contain_text("You are with the flight agent")


def test_a_failure_is_put_plainly_and_tried_again_without_a_second_search(stage, page):
    stage.model.script(SEARCH, Fail(404, "no such model"))
    say(page, WISH)
    expect(page.locator(".reply .problem")).to_contain_text("the assistant could not answer")
    page.reload()
    expect(button(page, "Try again")).to_be_visible()
    expect(page.locator("#thread")).not_to_contain_text(re.compile("ollama|model|HTTP"))

    stage.model.script("Here they are.")
    button(page, "Try again").click()
    expect(replies(page)).to_have_text(["Here they are."])
    expect(page.locator(".reply .problem")).to_have_count(0)
    expect(page.locator(".offers")).to_have_count(1)


def test_an_outage_shows_its_wait_even_by_a_wrong_clock_and_can_be_cut_short(stage, page):
    page.clock.set_system_time("2020-01-01")
    stage.model.script(Fail(503, retry_after=200), "Back again.")
    say(page, "Hello")
    wait = page.locator(".waiting")
    expect(wait).to_contain_text(re.compile(r"not available.*Trying again in [23] min \d+ s"))
    assert accessibility_faults(page) == []
    button(wait, "Try again").click()
    expect(replies(page)).to_have_text(["Back again."])
    expect(wait).to_have_count(0)


def test_a_hang_is_named_and_tried_again_with_the_same_agent(stage, page):
    meet_flight_agent(page, stage.model)
    stage.model.script(Say("Never", hang_after=0), "Which day?")
    say(page, "London")
    expect(page.locator(".waiting")).to_contain_text(re.compile(r"longer than usual.*for \d+ s"))
    button(page, "Try again").click()
    expect(replies(page).last).to_have_text("Which day?")
    expect(page.locator(".reply .speaker").last).to_have_text("Flight agent")


@pytest.mark.parametrize("by", ["button", "words"])
def test_the_flight_agent_hands_back_to_the_planner(stage, page, by):
    meet_flight_agent(page, stage.model)
    if by == "button":
        stage.model.script("Where else?")
        button(page, "Back to the trip planner").click()
        expect(page.locator("#handed-over")).to_be_hidden()
        expect_status(page, "Waiting for a message")
    else:
        stage.model.script(Call("finish", {}), "Where else?")
    say(page, "Forget Rome")
    expect(replies(page).last).to_have_text("Where else?")
    expect(page.locator(".reply .speaker")).to_have_text(["Flight agent", "Trip planner"])
    expect(page.locator(".aside")).to_have_text(["Back with the trip planner"])
    expect(page.locator("#handed-over")).to_be_hidden()
    expect(page.locator("#thread")).not_to_contain_text(re.compile("finish|early|Arrange", re.I))


def test_the_end_lists_the_real_tickets_and_keeps_what_came_too_late(stage, page):
    confirmation = book(page, stage.model)
    summarised = threading.Event()
    stage.model.script(Say("They booked two tickets to Paris.", gate=summarised))
    box(page).fill("And a hotel")
    end_chat(page)
    expect_status(page, "Ending")
    expect(box(page)).to_be_disabled()
    stage.run_of(page).update("user_message", {"message": "One more thing"})
    expect(page.locator(".said[data-note='Not delivered']")).to_contain_text("One more thing")

    summarised.set()
    expect_status(page, "Completed")
    ending = page.locator(".ending")
    expect(ending).to_contain_text("You booked one ticket.")
    expect(ending.get_by_role("listitem")).to_contain_text([confirmation])
    expect(ending.get_by_text("Paris")).to_be_hidden()

    button(page, "Start a new chat").click()
    expect_status(page, "No run yet")
    expect(box(page)).to_have_value("One more thing\nAnd a hotel")


def test_ending_at_an_approval_books_nothing_even_if_no_summary_can_be_written(stage, page):
    propose_booking(page, stage.model)
    stage.model.script(Fail(404))
    end_chat(page)
    expect_status(page, "Completed")
    expect(page.locator(".ending")).to_contain_text("No ticket was booked.")
    expect(pending_cards(page)).to_have_count(0)


def test_ending_need_not_wait_out_an_outage(stage, page):
    propose_booking(page, stage.model)
    stage.model.script(Fail(503, retry_after=200), "Notes.")
    button(page, "Edit").click()
    page.locator(".picker input").last.check()
    button(page, "Approve with changes").click()
    expect(page.locator(".waiting")).to_contain_text("not available")
    booked = page.locator(".ticket dd").nth(3).text_content()
    expect(page.locator(".call").last).to_contain_text(booked)

    end_chat(page)
    expect(page.locator("#scroller")).to_be_focused()
    button(page, "End now").click()
    expect_status(page, "Completed")
    expect(page.locator(".ending")).to_contain_text("You booked one ticket.")


def test_an_edit_and_a_regeneration_go_back_but_keep_the_ticket(stage, page):
    confirmation = book(page, stage.model)
    stage.model.script("You have a ticket.")
    button(page, "Regenerate").click()
    expect(replies(page)).to_have_text(["Here are three flights.", "You have a ticket."])

    stage.model.script("Sydney is lovely.")
    button(page, "Edit this message").first.click()
    expect(page.get_by_label("Your new wording")).to_have_value(WISH)
    assert accessibility_faults(page) == []
    page.get_by_label("Your new wording").fill("  ")
    page.keyboard.press("Enter")
    expect(page.locator(".said textarea:invalid")).to_be_visible()
    page.get_by_label("Your new wording").fill("What about Sydney?")
    page.keyboard.press("Enter")
    for _ in ("live", "reloaded"):
        expect(replies(page)).to_have_text(["Sydney is lovely."])
        expect(page.locator(".said p")).to_have_text(["What about Sydney?"])
        expect(page.locator(".ticket code")).to_have_text([confirmation])
        page.reload()


def test_a_draft_outlasts_a_reload_and_stays_in_its_chat(stage, page):
    stage.model.script("Hello.")
    say(page, "Hello")
    expect(replies(page)).to_have_count(1)
    box(page).fill("For the first")
    page.locator("#picker").set_input_files(
        {"name": "seat.txt", "mimeType": "text/plain", "buffer": b"14C"}
    )
    page.get_by_role("link", name="New chat").click()
    expect(box(page)).to_have_value("")
    expect(page.locator("#tray")).to_be_hidden()
    box(page).fill("For the second")

    page.go_back()
    expect(page.locator("#tray")).to_contain_text("seat.txt")
    page.reload()
    expect(box(page)).to_have_value("For the first")
    page.go_forward()
    expect(box(page)).to_have_value("For the second")


def test_a_message_that_fails_returns_to_its_own_chat(stage, page):
    button(page, "Submit workflow").click()
    expect_status(page, "Waiting for a message")
    held = []
    page.route("**/messages", lambda route: held.append(route))
    with page.expect_request("**/messages"):
        say(page, "Hello")
    page.get_by_role("link", name="New chat").click()
    expect_status(page, "No run yet")
    with page.expect_event("requestfailed"):
        held[0].abort()
    expect(box(page)).to_have_value("")
    page.go_back()
    expect(box(page)).to_have_value("Hello")

"""The chat page in a browser."""

import json
import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from tests.rig.model import Call, Say
from tests.web.browser import (
    LAPTOP,
    PHONE,
    accessibility_faults,
    broken_words,
    button,
    end_chat,
    expect_status,
    open_run_of,
    overflowing,
    pending_cards,
    propose_booking,
    propose_payment,
    replies,
    rows,
    say,
)
from tests.web.stage import SEARCH, TRAVEL_DAY, WISH, book_chosen_flight

pytestmark = pytest.mark.slow

MARKUP = '<img src="x" onerror="document.title=1"><script>document.title=1</script>'


def another_tab(page, url):
    tab = page.context.new_page()
    tab.goto(url)
    return tab


def test_an_approval_shows_once_in_every_tab_and_clears_in_all(stage, page):
    stage.model.script("Hello.")
    say(page, "Hello")
    expect(replies(page)).to_have_count(1)
    page.reload()
    propose_booking(page, stage.model)

    stage.worker.kill()
    stage.app.restart()
    stage.start()
    page.reload()
    tab = another_tab(page, stage.app.url)
    other_chat = another_tab(page, f"{stage.app.url}/#new")
    button(other_chat, "Submit workflow").click()
    expect_status(other_chat, "Waiting for a message")
    expect(other_chat.locator(".approval")).to_have_count(0)
    for each in (page, tab):
        expect(pending_cards(each)).to_have_count(1)
        expect_status(each, "Waiting for approval")

    stage.model.script("Booked.")
    button(tab, "Approve").click()
    for each in (page, tab):
        expect(each.locator(".approval")).to_contain_text(["Approved"])
        expect(replies(each).last).to_have_text("Booked.")
    tab.reload()
    expect(tab.locator("#thread")).to_have_text(page.locator("#thread").text_content())
    expect(pending_cards(tab)).to_have_count(0)


def test_an_edit_picks_another_offered_flight_with_route_and_date_in_view(stage, page):
    propose_booking(page, stage.model)
    button(page, "Edit").click()
    card = pending_cards(page)
    expect(card.locator("legend")).to_contain_text(
        re.compile(f"San Francisco.*New York.*{TRAVEL_DAY:%b} {TRAVEL_DAY.day}")
    )
    expect(card.get_by_role("textbox")).to_have_count(0)
    expect(card.get_by_role("radio").first).to_be_focused()

    card.get_by_role("radio").last.check()
    flight_id = card.locator(".carrier small").last.text_content()
    fare = card.locator(".price strong").last.text_content()
    stage.model.script("Booked.")
    button(page, "Approve with changes").click()
    expect(page.locator(".ticket")).to_contain_text(f"Flight{flight_id}Fare{fare}")
    expect(page.locator(".approval")).to_contain_text("Approved with your changes")
    expect(page.locator(".approval")).to_contain_text(flight_id)


def test_a_bad_edit_leaves_the_card_open(stage, page):
    propose_payment(page, stage, 40)
    button(page, "Edit").click()
    page.get_by_label("Amount").fill('"free"')
    button(page, "Approve with changes").click()
    expect(pending_cards(page).get_by_role("alert")).to_contain_text("amount")


def test_rejecting_or_writing_again_books_nothing(stage, page):
    propose_booking(page, stage.model)
    stage.model.script("Nothing was booked.")
    button(page, "Reject").click()
    page.get_by_label("Reason").fill("Too <b>early</b>")
    button(page, "Reject").click()
    expect(replies(page).last).to_have_text("Nothing was booked.")
    assert "Too <b>early</b>" in stage.model.requests[-1].last["content"]
    expect(page.locator(".approval")).to_contain_text("Reason: Too <b>early</b>")

    stage.model.script(book_chosen_flight, "Which day?")
    page.locator(".offer").last.click()
    expect(pending_cards(page)).to_have_count(1)
    say(page, "yes, but another day")
    expect(replies(page).last).to_have_text("Which day?")
    expect(page.locator(".approval")).to_contain_text(["Rejected", "Withdrawn"])
    expect(page.locator(".call[data-failed] span")).to_have_text(["Rejected", "Withdrawn"])
    expect(page.locator(".ticket")).to_have_count(0)


def test_flights_to_an_event_are_asked_to_land_by_its_eve(stage, page):
    stage.model.script(Call("FindEvents", {"city": "Sydney"}), "Three are on.")
    say(page, "What is on in Sydney?")
    expect(replies(page)).to_have_count(1)
    first = json.loads(stage.model.requests[-1].last["content"])["events"][0]
    eve = date.fromisoformat(first["date"]) - timedelta(days=1)

    trip = {"origin": "London", "destination": "Sydney", "date": str(eve), "date_of": "arrival"}
    stage.model.script(Call("SearchFlights", trip), "These land in time.")
    page.locator(".event").first.click()
    expect(page.locator(".said p").last).to_contain_text(f"Sydney, arrival by {eve:%B} {eve.day}")
    expect(page.locator(".offers").last).to_contain_text(f"to arrive by {eve:%a, %b} {eve.day}")


def test_a_visitor_gives_no_sign_off_and_releases_no_restored_run(stage, page):
    request = {"title": "Refund", "approval_data": {"arguments": {}, "amount": 99999}}
    task = {"operator_type": "task", "function": "tools.approval.request", "kwargs": request}
    run = open_run_of(page, stage, {"name": "refund", "tasks": {"ask": task}})
    expect(pending_cards(page)).to_contain_text(re.compile("Waits for an operator.*99999"))
    expect(button(page, "Approve")).to_have_count(0)
    key = {"approval_key": run.approvals()[0]["approval_key"]}
    assert page.request.post(f"{stage.app.url}/api{run.path}/approve", data=key).status == 403

    stage.cluster.hwe("hold")
    expect(page.locator(".notice")).to_contain_text("Restored from a backup")
    button(page, "Resume").click()
    expect(page.locator("#problem")).to_contain_text("Only an operator")
    assert run.get()["status"] == "paused"
    stage.cluster.hwe("release")


def test_stop_keeps_the_text_that_was_shown(stage, page):
    stage.model.script(Say("One two three four.", hang_after=2))
    say(page, "Count")
    expect(replies(page)).to_have_text(["One two"])
    button(page, "Stop").click()
    expect_status(page, "Waiting for a message")
    page.reload()
    expect(replies(page)).to_have_text(["One two"])
    expect(page.locator(".reply")).to_contain_text("Stopped")


def test_a_lost_connection_is_shown_and_loses_nothing(stage, page):
    propose_booking(page, stage.model)
    before = page.locator("#thread").text_content()
    stage.server.kill()
    expect(page.locator("#connection")).to_contain_text("The engine does not answer")
    expect_status(page, "Offline")
    say(page, "Is a later one free?")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("Is a later one free?")
    expect(page.locator("#problem")).to_contain_text("The engine does not answer")
    opened_meanwhile = another_tab(page, page.url)
    expect(opened_meanwhile.locator("#connection")).to_contain_text("Connection lost")

    stage.start()
    for each in (page, opened_meanwhile):
        expect_status(each, "Waiting for approval")
        expect(each.locator("#connection")).to_be_empty()
        expect(each.locator("#problem")).to_be_empty()
        expect(each.locator("#thread")).to_have_text(before)
    stage.model.script("Yes.")
    button(page, "Send").click()
    expect(replies(opened_meanwhile).last).to_have_text("Yes.")


def test_markdown_is_drawn_and_markup_stays_text(stage, page):
    links = "[site](https://example.com) [bad](javascript:alert(1)) ![a](https://example.com/a.png)"
    stage.model.script(
        Call("FindEvents", {"city": MARKUP}),
        Say(f"**Bold** {links}\n\n- one\n- `two`\n\n{MARKUP}", thinking=MARKUP),
    )
    say(page, MARKUP)
    expect(replies(page)).to_contain_text([MARKUP])
    expect(page.locator(".said")).to_contain_text(MARKUP)
    expect(replies(page).locator("strong, li, a")).to_have_text(["Bold", "site", "one", "two"])
    rows(page, "Message").filter(has_text="<img").click()
    expect(page.get_by_role("region", name="Details")).to_contain_text("<script>")
    button(page, "Earlier conversations").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    expect(page.locator("main, dialog").locator("img, script")).to_have_count(0)
    assert page.title() == "Highway"


def test_character_references_are_decoded_once_and_never_in_code(stage, page):
    stage.model.script(
        "B&amp;B &euro;5 &#65; &amp;amp; &lt;b&gt; &nosuch; `&amp;` [a](http://a/?b&amp;c)"
    )
    say(page, "Hello")
    expect(replies(page)).to_have_text(["B&B €5 A &amp; <b> &nosuch; &amp; a"])
    expect(replies(page).get_by_role("link")).to_have_attribute("href", "http://a/?b&c")


def test_sub_agents_share_the_one_chat_and_timeline(stage, page):
    page.get_by_role("radio", name="Trip planner").check()
    stage.model.script(
        Call("ScoutDestination", {"place": "New York"}),
        Call("FindEvents", {"city": "New York"}),
        "There is plenty on.",
        Call("ArrangeFlight", {"destination": "New York"}),
        "Where from, and when?",
    )
    say(page, "Plan a trip to New York")
    expect(replies(page)).to_have_text(["There is plenty on.", "Where from, and when?"])
    expect(page.locator(".reply .speaker")).to_have_text(["Destination scout", "Flight agent"])
    expect(page.locator(".offers")).to_contain_text("Events in New York")

    propose_booking(page, stage.model)
    stage.model.script("Your trip is planned.")
    button(page, "Approve").click()
    expect(replies(page).last).to_have_text("Your trip is planned.")
    expect(page.locator(".reply .speaker").last).to_have_text("Trip planner")
    expect(page.locator(".ticket")).to_have_count(1)

    page.set_viewport_size({"width": 1440, "height": 1400})
    expect(page.locator(".row[data-kind=child] .name")).to_have_text(
        ["ScoutDestination", "ArrangeFlight"]
    )
    tools = page.locator(".row[data-nested][data-kind=tool] .name")
    expect(tools).to_have_text(["FindEvents", "SearchFlights", "BookTicket"])
    expect(page.locator(".row[data-kind=approval]")).to_have_count(1)


def test_earlier_conversations_are_the_visitors_own(stage, page, visit):
    for text in ("First chat", "Second chat"):
        page.get_by_role("link", name="New chat").click()
        expect_status(page, "No run yet")
        stage.model.script(f"This is the {text.lower()}.")
        say(page, text)
        expect(replies(page)).to_have_text([f"This is the {text.lower()}."])
    button(page, "Earlier conversations").click()
    links = page.get_by_role("dialog").get_by_role("link")
    expect(links).to_contain_text(["Second chat", "First chat"])
    page.get_by_role("searchbox").fill("FIRST")
    expect(links).to_have_count(1)
    links.last.click()
    expect(replies(page)).to_have_text(["This is the first chat."])

    stranger = visit(page.url)
    expect(stranger.locator("#problem")).to_contain_text("no such conversation")
    expect(replies(stranger)).to_have_count(0)


def test_files_go_with_a_message_and_stay_after_a_reload(stage, page):
    stage.model.models["scripted"].append("vision")
    stage.worker.kill()  # which may remember that the model had no vision
    stage.start()
    files = [
        {"name": "ticket.png", "mimeType": "image/png", "buffer": page.screenshot()},
        {"name": "<b>notes.txt", "mimeType": "text/plain", "buffer": b"Seat 14C"},
        {"name": "wrong.txt", "mimeType": "text/plain", "buffer": b"Seat 1A"},
    ]
    page.locator("#picker").set_input_files(files)
    button(page, "Remove wrong.txt").click()
    assert accessibility_faults(page) == []
    stage.model.script("I see.")
    button(page, "Send").click()
    expect(replies(page)).to_have_text(["I see."])
    expect(page.locator("#tray")).to_be_hidden()
    assert "Seat 14C" in stage.model.requests[-1].last["content"]
    assert "Seat 1A" not in stage.model.requests[-1].last["content"]

    page.reload()
    expect(page.locator(".said .file")).to_have_text(["<b>notes.txt"])
    expect(page.get_by_alt_text("ticket.png")).to_have_js_property(
        "naturalWidth", LAPTOP["viewport"]["width"]
    )


def test_a_booking_needs_only_the_keyboard_and_is_announced(stage, page):
    def tab_to(target, key):
        for _ in range(20):
            page.keyboard.press(key)
            if target.evaluate("element => element.matches(':focus')"):
                return
        pytest.fail(f"{key} never reached {target}")

    stage.model.script(SEARCH, "Here are three flights.", book_chosen_flight, "Booked.")
    expect(page.get_by_role("textbox", name="Message")).to_be_focused()
    page.keyboard.type(f"{WISH}\n")
    expect(page.locator("#announcer p").last).to_have_text("Here are three flights.")
    tab_to(page.locator(".offer").first, "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#announcer p").last).to_contain_text("Needs your approval")
    tab_to(button(page, "Approve"), "Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#announcer p").last).to_have_text("Booked.")
    expect(page.locator(".approval")).to_be_focused()

    tab_to(page.get_by_role("listbox", name="Timeline"), "Tab")
    page.keyboard.press("Home")
    expect(page.get_by_role("region", name="Details")).to_contain_text("Started")
    page.keyboard.press("Escape")
    expect(page.get_by_role("region", name="Details")).to_be_hidden()


@pytest.mark.parametrize(
    ("screen", "theme"), [(LAPTOP, "light"), (LAPTOP, "dark"), (PHONE, "light")]
)
def test_every_state_fits_the_screen_and_passes_axe(stage, visit, screen, theme):
    page = visit(stage.app.url, color_scheme=theme, **screen)

    def check():
        assert accessibility_faults(page) == []
        assert overflowing(page) == []

    expect(page.locator("#welcome")).to_be_visible()
    check()
    propose_booking(page, stage.model)
    check()
    stage.model.script("Booked.")
    button(page, "Edit").click()
    check()
    button(page, "Approve with changes").click()
    expect(replies(page).last).to_have_text("Booked.")
    check()
    if screen is PHONE:
        button(page, "Timeline").click()
    rows(page, "SearchFlights").last.click()
    expect(page.get_by_role("region", name="Details")).to_be_visible()
    check()
    page.get_by_role("button", name="Events").click()
    check()
    button(page, "Signal").click()
    check()


@pytest.mark.parametrize("width", [320, 390])
def test_a_narrow_screen_breaks_no_code_and_no_number(stage, visit, width):
    page = visit(stage.app.url, **PHONE | {"viewport": {"width": width, "height": 700}})
    far = {"origin": "Buenos Aires", "destination": "Johannesburg", "date": str(TRAVEL_DAY)}
    table = "|Flight|Airline|From|To|Departs|Arrives|Fare|\n" + "|-" * 7 + "|\n"
    table += "|AR1302|Aerolineas Argentinas|EZE|JNB|18:20|04:30+1|$1,100|"
    stage.model.script(Call("SearchFlights", far), table, book_chosen_flight, "Booked.", "Notes.")
    say(page, "To Johannesburg")
    expect(replies(page)).to_have_count(1)
    page.locator(".offer").first.click()
    button(page, "Edit").click()
    assert (broken_words(page), overflowing(page)) == ([], [])

    button(page, "Approve with changes").click()
    expect(replies(page).last).to_have_text("Booked.")
    end_chat(page)
    expect_status(page, "Completed")
    assert (broken_words(page), overflowing(page)) == ([], [])
    assert accessibility_faults(page) == []


def test_the_theme_and_the_projector_size_are_remembered(page):
    look = "() => { const { backgroundColor, fontSize } = getComputedStyle(document.body);"
    look += "return [backgroundColor, parseFloat(fontSize)] }"
    light, small = page.evaluate(look)
    button(page, "Switch between light and dark").click()
    button(page, "Projector size").click()
    page.reload()
    dark, large = page.evaluate(look)
    assert dark != light
    assert large > small

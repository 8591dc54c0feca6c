"""What the demo sets out to prove, one test each."""

import threading

import pytest
from playwright.sync_api import expect

from tests.rig.model import Call, Say
from tests.web.browser import (
    button,
    expect_status,
    pending_cards,
    propose_booking,
    replies,
    rows,
    say,
    search_flights,
)
from tests.web.stage import SEARCH

pytestmark = pytest.mark.slow


def test_the_app_needs_only_a_url_and_a_token_and_keeps_the_token(stage, page):
    assert set(stage.app.env) == {"API_URL", "API_TOKEN"}
    responses = []
    page.goto("about:blank")
    page.on("response", lambda response: responses.append(response))
    page.goto(stage.app.url)
    propose_booking(page, stage.model)
    stage.model.script("Booked.", "A flight was booked.")
    button(page, "Approve").click()
    expect(page.get_by_role("group", name="Ticket", exact=True)).to_contain_text("SFO")
    run = stage.run_of(page)
    run.signal("end_chat")
    expect_status(page, "Completed")

    assert all(response.url.startswith(stage.app.url) for response in responses)
    seen = [page.content(), str(page.context.storage_state())]
    seen.append(page.request.get(f"{stage.app.url}/api{run.path}/events/stream").text())
    for response in responses:
        seen.append(str(response.all_headers()))
        if response.ok and "/stream" not in response.url:
            seen.append(response.body().decode(errors="replace"))
    assert "workflow_completed" in seen[2]
    assert not any(stage.cluster.token() in text for text in seen)


def test_the_model_decides_which_tool_to_use(stage, page):
    stage.model.script(Call("FindEvents", {"city": "Sydney"}), "These are on.")
    button(page, "What events are on in Sydney?").click()
    expect(replies(page)).to_have_text(["These are on."])
    assert stage.model.requests[-2].tools == ["FindEvents", "SearchFlights", "BookTicket"]
    expect(page.locator(".offers")).to_contain_text("Events in Sydney")

    stage.model.script("From where?")
    page.locator(".offer").first.click()
    expect(replies(page).last).to_have_text("From where?")
    assert "flight to Sydney, arrival by" in stage.model.requests[-1].last["content"]

    search_flights(page, stage.model)
    expect(rows(page, "chose")).to_contain_text(["chose FindEvents", "chose SearchFlights"])
    collected = page.get_by_role("region", name="Collected so far").get_by_role("definition")
    expect(collected).to_contain_text([SEARCH.arguments["origin"], SEARCH.arguments["destination"]])


def test_a_reply_appears_while_it_is_written_with_no_polling(stage, page):
    requests = []
    page.on("request", lambda request: requests.append(request))
    go_on = threading.Event()
    stage.model.script(Say("One two three four five.", hang_after=2, gate=go_on))
    say(page, "Count")
    expect(replies(page)).to_have_text(["One two"])
    expect_status(page, "Running")
    go_on.set()
    expect(replies(page)).to_have_text(["One two three four five."])
    assert [r.resource_type for r in requests if "/events" in r.url] == ["eventsource"]


def test_the_conversation_survives_a_killed_worker(stage, page):
    stage.model.script(Say("This try is lost with its worker.", hang_after=3), "Where to?")
    say(page, "I want to book a flight")
    expect(replies(page)).to_have_text(["This try is"])
    stage.worker.kill()
    expect_status(page, "Waiting for a worker")
    stage.start()
    expect(replies(page)).to_have_text(["Where to?"])

    propose_booking(page, stage.model)
    stage.worker.kill()
    stage.model.script("Booked.")
    button(page, "Approve").click()
    expect_status(page, "Waiting for a worker")
    stage.start()
    expect(replies(page).last).to_have_text("Booked.")
    expect(page.locator(".ticket")).to_have_count(1)
    expect(rows(page, "New worker")).to_have_count(2)
    expect(rows(page, "attempt 2").locator("[data-state=lost]")).to_have_count(1)
    page.reload()
    expect(replies(page)).to_have_text(["Where to?", "Here are three flights.", "Booked."])


def test_the_timeline_shows_the_execution_as_bars_in_time(stage, page):
    propose_booking(page, stage.model)
    stage.model.script(Say("Booked, so have a good trip.", delay=0.05))
    button(page, "Approve").click()
    expect(rows(page, "good trip")).to_have_count(1)
    expect_status(page, "Waiting for a message")

    work = rows(page).and_(
        page.locator("[data-kind=model], [data-kind=tool], [data-kind=approval]")
    )
    names = ["Model", "SearchFlights", "Model", "Model", "Approval", "BookTicket", "Model"]
    expect(work.locator(".name")).to_have_text(names)
    starts = work.locator(".bar").evaluate_all(
        "bars => bars.map(bar => parseFloat(bar.style.left))"
    )
    assert starts == sorted(set(starts))

    details = page.get_by_role("region", name="Details")
    work.nth(1).click()
    expect(details.locator(".json")).to_contain_text(['"origin": "San Francisco"', '"flights": ['])
    work.first.click()
    usage = stage.run_of(page).payloads("message_completed")[1]["usage"]
    expect(details).to_contain_text(f"{usage['input_tokens']:,} in, {usage['output_tokens']} out")


def test_submit_pause_resume_signal_and_cancel(stage, page):
    button(page, "Submit workflow").click()
    expect_status(page, "Waiting for a message")
    run = stage.run_of(page)

    button(page, "Pause").click()
    expect_status(page, "Paused")
    say(page, "Are you there?")
    expect(page.locator(".said[data-note]")).to_contain_text("Are you there?")
    assert (run.get()["status"], run.events("step_started")) == ("paused", [])
    stage.model.script("I am.")
    button(page, "Resume").click()
    expect(replies(page)).to_have_text(["I am."])
    expect(page.locator(".said")).to_have_count(1)
    expect(rows(page, "Paused")).to_have_count(1)

    button(page, "Signal").click()
    page.get_by_label("Name", exact=True).fill("gate_changed")
    page.get_by_label("Payload").fill("{gate")
    button(page, "Send signal").click()
    expect(page.get_by_role("dialog")).to_contain_text("not valid JSON")
    page.get_by_label("Payload").fill('{"gate": "B7"}')
    button(page, "Send signal").click()
    expect(rows(page, "gate_changed")).to_contain_text("B7")
    assert run.payloads("signal_received") == [{"name": "gate_changed", "payload": {"gate": "B7"}}]

    propose_booking(page, stage.model)
    button(page, "Cancel").click()
    button(page, "Cancel the run").click()
    expect_status(page, "Cancelled")
    expect(pending_cards(page)).to_have_count(0)
    expect(page.get_by_role("textbox", name="Message")).to_be_disabled()
    assert run.ended()["status"] == "cancelled"

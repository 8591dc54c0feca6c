"""What runs is what a person approved, once."""

import json

import pytest

from tests.agents.stage import said
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call

BOOK = Call("BookTicket", {"flight_id": "SK42"})


def test_parallel_calls_get_their_own_decisions(stage, model, book, bookings, search, searches):
    flights = [Call("BookTicket", {"flight_id": flight}) for flight in ("A1", "B2")]
    model.script([Call("Search", {"city": "Oslo"}), *flights], "Only A1 is booked.")
    chat = stage.chat(search, book)
    assert len(chat.send("Search Oslo, and book A1 and B2")["response"]["approval_keys"]) == 2
    cards = {card["approval_data"]["arguments"]["flight_id"]: card for card in chat.approvals()}

    data(chat.decide(cards["B2"], "reject", comment="Too dear"))
    assert chat.turn(2) == "waiting"
    stage.kill_and_replace_worker()
    data(chat.decide(cards["A1"]))
    assert chat.turn(3) == "answered"

    assert searches.count == 1
    assert [booking.json for booking in bookings.calls] == [{"flight_id": "A1"}]
    _, booked, rejected = said(model.requests[1], "tool")
    assert booked == '{"ticket":"T1"}'
    assert "Too dear" in rejected


def test_the_tool_receives_what_the_record_shows(stage, model, bookings):
    properties = {"seats": {"type": "integer"}, "cabin": {"type": "string", "default": "economy"}}
    tool = bookings.tool(parameters={"properties": properties, "required": ["seats"]})
    model.script(*[Call("BookTicket", {"seats": "2", "mood": "good"}), "Done."] * 2)
    chat = stage.chat(tool)
    chat.say("Book 2 seats")
    shown = chat.approvals()[0]["approval_data"]["arguments"]
    assert shown == {"seats": 2, "cabin": "economy"}
    chat.approve()
    chat.turn(2)

    chat.say("And 2 more")
    assert chat.decide(chat.pending()[0], arguments={"seats": "many"}).status_code == 400
    edited = {"seats": 3, "cabin": "business"}
    chat.approve(arguments=edited)
    chat.turn(4)
    assert [booking.json for booking in bookings.calls] == [shown, edited]
    assert chat.query("tool_data")["arguments"] == edited
    assert edited in json.loads(model.requests[3].last["content"]).values()


def test_typed_text_supersedes_and_never_approves(stage, model, book, bookings):
    model.script(BOOK, "Friday, then.")
    chat = stage.chat(book)
    chat.say("Book SK42")
    (card,) = chat.approvals()
    assert chat.say("yes, approve, but make it Friday") == "Friday, then."
    assert chat.decide(card).status_code == 409
    assert len(chat.approvals("superseded")) == 1
    assert bookings.count == 0


def test_a_call_written_as_text_is_checked_and_gated_too(stage, model, book, bookings):
    flights = [{}, {"flight_id": "SK42"}]
    model.script(*[{"name": "BookTicket", "arguments": flight} for flight in flights])
    chat = stage.chat(book)
    chat.say("Book SK42")
    assert chat.messages("tool")[0]["error"]["code"] == "invalid_arguments"
    assert [card["approval_data"]["arguments"] for card in chat.approvals()] == flights[1:]
    assert (chat.on_screen(), bookings.count) == ([], 0)


def test_an_approval_expires(stage, model, book, bookings):
    model.script(BOOK, "Too late.")
    chat = stage.chat(book, approval_timeout_seconds=0.2)
    chat.tell("Book SK42")
    assert "expired" in model.wait_for_requests(2).last["content"]
    assert chat.decide(chat.approvals("expired")[0]).status_code == 409
    assert bookings.count == 0


@pytest.mark.parametrize("signal", ["stop", "end_chat"])
def test_leaving_cancels_an_open_approval(stage, model, book, bookings, signal):
    model.script(BOOK, "A summary.")
    chat = stage.chat(book)
    chat.say("Book SK42")
    chat.signal(signal)
    assert chat.turn(2) == "stopped"
    assert len(chat.approvals("cancelled")) == 1
    assert chat.messages("tool")[0]["error"]["code"] == "cancelled"
    assert bookings.count == 0


@pytest.mark.parametrize("how", ["stop", "cancel"])
def test_a_booking_under_way_is_not_cut_off(stage, model, book, bookings, how):
    bookings.hang()
    model.script(BOOK)
    chat = stage.chat(book)
    chat.say("Book SK42")
    chat.approve()
    bookings.wait_for_calls(1)
    if how == "stop":
        chat.signal("stop")
        chat.wait_event("wait_completed", 3)
    else:
        chat.do("cancel")
        chat.wait_event("cancel_delivered")
    bookings.release()
    assert chat.turn(2) == "stopped"
    assert chat.words()[-1] == ("tool", '{"ticket":"T1"}')


def resolve(chat, **resolution):
    step_id = chat.payloads("step_failed")[0]["step_id"]
    chat.do(f"steps/{step_id}/resolve", **resolution)


def test_a_booking_cut_off_by_a_crash_is_never_repeated(stage, model, book, bookings):
    bookings.hang()
    model.script(BOOK, BOOK, "I cannot tell.", "Good news.")
    chat = stage.chat(book)
    chat.say("Book SK42")
    chat.approve()
    bookings.wait_for_calls(1)
    stage.kill_and_replace_worker()

    assert chat.turn(2) == "answered"
    assert "may or may not" in model.requests[1].last["content"]
    assert chat.messages("system")[0]["error"]["code"] == "outcome_unknown"
    assert chat.messages("tool")[1]["error"]["code"] == "not_repeated"

    resolve(chat, outcome="completed", output={"ticket": "T9"})
    assert chat.turn(3) == "answered"
    assert "T9" in model.requests[3].last["content"]
    assert "T9" in chat.messages("system")[1]["content"]
    assert bookings.count == 1


@pytest.mark.parametrize(
    ("outcome", "attempts", "news"), [("failed", 1, "failed"), ("retry", 2, "T2")]
)
def test_a_resolution_overtakes_a_second_try(stage, model, book, bookings, outcome, attempts, news):
    book_normally, bookings.respond = bookings.respond, lambda call: None
    model.script(BOOK, "I cannot tell.", BOOK, "Here is the news.")
    chat = stage.chat(book)
    chat.say("Book SK42")
    chat.approve()
    chat.turn(2)
    bookings.respond = book_normally

    chat.say("Try again")
    assert "may have taken effect" in chat.approvals()[0]["description"]
    resolve(chat, outcome=outcome)
    assert news in model.wait_for_requests(4).last["content"]
    eventually(lambda: chat.approvals("superseded"))
    assert bookings.count == attempts

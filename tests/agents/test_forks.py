"""A fork asks again for each call that will run again."""

import pytest

from tests.agents.stage import Chat, said
from tests.rig.api import data
from tests.rig.model import Call

BOOK = Call("BookTicket", {"flight_id": "SK42"})


def fork(stage, chat, step_id):
    new_id = chat.do("fork", step_id=step_id, force=True)["workflow_run_id"]
    stage.chats.append(Chat(stage.api, new_id))
    return stage.chats[-1]


def by_flight(cards):
    return {card["approval_data"]["arguments"]["flight_id"]: card for card in cards}


def flights(bookings):
    return [booking.json["flight_id"] for booking in bookings.calls]


@pytest.mark.parametrize("repeatable", [True, False])
def test_each_ticket_has_an_approval_of_its_own(stage, model, bookings, repeatable):
    model.script(BOOK, "Booked.", "Booked again.", "Not booked.")
    chat = stage.chat(bookings.tool(repeatable=repeatable))
    chat.say("Book SK42")
    chat.approve(arguments={"flight_id": "SK43"})
    chat.turn(2)

    second = fork(stage, chat, "BookTicket")
    second.pending()
    assert second.turn(2) == "waiting"
    assert flights(bookings) == ["SK43"]
    second.approve(arguments={"flight_id": "SK44"})
    assert second.turn(3) == "answered"

    third = fork(stage, second, "BookTicket")
    data(third.decide(third.pending()[0], "reject"))
    assert third.turn(4) == "answered"
    assert "rejected" in said(model.requests[-1], "tool")[-1]
    assert flights(bookings) == ["SK43", "SK44"]


def test_a_fork_asks_only_for_the_calls_of_a_round_that_run_again(stage, model, book, bookings):
    model.script([Call("BookTicket", {"flight_id": f}) for f in ("A1", "B2")], "Both.", "Both.")
    chat = stage.chat(book)
    chat.say("Book both")
    cards = by_flight(chat.pending(2))
    data(chat.decide(cards["B2"]))
    chat.turn(2)

    early = fork(stage, chat, "BookTicket:1")  # while the original's A1 is still open
    assert by_flight(early.pending(2)).keys() == {"A1", "B2"}
    early.do("cancel")
    early.ended()
    data(chat.decide(cards["A1"]))
    chat.turn(3)

    late = fork(stage, chat, "BookTicket:2")
    assert by_flight(late.pending()).keys() == {"A1"}
    late.approve()
    bookings.wait_for_calls(3)
    assert flights(bookings) == ["B2", "A1", "A1"]


def test_a_fork_after_the_call_asks_nothing(stage, model, book, bookings):
    model.script(BOOK, "Booked.", "It is booked.")
    chat = stage.chat(book)
    chat.say("Book SK42")
    chat.approve()
    chat.turn(2)
    later = fork(stage, chat, "model:2")
    assert (later.turn(2), later.approvals(), bookings.count) == ("answered", [], 1)


def test_a_confirmed_sub_agent_is_asked_for_again(stage, model):
    model.script(Call("Helper", {"task": "Go"}), "Went.", "Done.", "Not done.")
    helper = {"name": "Helper", "description": "Helps.", "confirm": True}
    chat = stage.chat(helper | {"agent": {"instructions": "Help."}})
    chat.say("Get help")
    chat.approve()
    chat.turn(2)
    again = fork(stage, chat, "_sub_agent")
    data(again.decide(again.pending()[0], "reject"))
    assert (again.turn(3), again.events("child_started")) == ("answered", [])

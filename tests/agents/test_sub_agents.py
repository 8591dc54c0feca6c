"""Agents as tools, in one chat."""

import json

import pytest

from tests.agents.stage import said
from tests.rig import eventually
from tests.rig.api import Run
from tests.rig.model import Call, Fail, Say, proposal

BOOK = Call("BookTicket", {"flight_id": "SK42"})
DELEGATE = Call("Flights", {"task": "Book a flight"})


def agent(name, *tools, **fields):
    return {"name": name, "agent": {"instructions": f"You are {name}.", "tools": tools, **fields}}


@pytest.fixture
def flights(book):
    return agent("Flights", book, talks_to_user=True, ends_after=["BookTicket"])


def result_for_parent(model):
    return json.loads(said(model.requests[-1], "tool")[-1])


def test_a_sub_agent_works_as_a_child_run_and_reports(stage, model, search):
    model.script(
        Call("Scout", {"task": "Look at Oslo"}),
        Call("Search", {"city": "Oslo"}),
        "Oslo is lovely.",
        "Go to Oslo.",
    )
    chat = stage.chat(agent("Scout", search))
    assert chat.say("Where to?") == "Go to Oslo."
    assert result_for_parent(model) == {"response": "Oslo is lovely."}
    child = Run(stage.api, chat.wait_event("child_started")["run_id"])
    assert (child.get()["parent_run_id"], child.get()["status"]) == (chat.id, "completed")
    assert [m["role"] for m in chat.messages() if m.get("agent") == "Scout"] == [
        "assistant",
        "tool",
        "assistant",
    ]


@pytest.mark.parametrize("depth", [1, 2])
def test_a_sub_agent_talks_and_books_in_the_one_chat(stage, model, flights, bookings, depth):
    tool = flights if depth == 1 else agent("Flights", flights)
    model.script(*[DELEGATE] * depth, Say("Which flight?", delay=0.05), BOOK, *["All set."] * depth)
    chat = stage.chat(tool)
    assert chat.say("Plan a trip") == "Which flight?"
    assert chat.on_screen() == ["Which flight?"]

    stage.kill_and_replace_worker()
    assert chat.send("SK42")["response"]["approval_keys"]
    assert chat.query("tool_data")["arguments"] == {"flight_id": "SK42"}
    chat.approve()
    assert chat.turn(3) == "answered"

    assert [turn.get("agent") for turn in chat.payloads("turn_ended")] == [*["Flights"] * 2, None]
    assert bookings.count == 1
    assert said(model.requests[-1], "user") == ["Plan a trip"]
    assert result_for_parent(model)["user_said"] == ["SK42"]
    assert [action["tool"] for action in result_for_parent(model)["actions"]] == ["BookTicket"]
    assert "T1" in said(model.requests[depth + 2], "tool")[-1]
    assert [message["content"] for message in chat.messages("user")] == ["Plan a trip", "SK42"]


def test_a_guided_sub_agent_hands_back_a_user_who_gives_up(stage, model, flights, bookings):
    model.script(proposal("Flights", task="Book a seat"), proposal("BookTicket", flight_id=None))
    model.script("Which flight?")
    chat = stage.chat(flights, guided=True)
    assert chat.say("Book me a seat") == "Which flight?"

    model.script(proposal("just_reply"), '{"user": "leaves"}', proposal("just_reply"), "Fine.")
    assert chat.say("Never mind") == "Fine."
    assert [turn.get("agent") for turn in chat.payloads("turn_ended")] == ["Flights", None]
    assert bookings.count == 0


def test_a_guided_agent_that_is_handed_the_chat_answers_the_message(stage, model):
    model.script(proposal("transfer_to_sales"), proposal("just_reply"), '{"user": "stays"}', "Hi.")
    sales = {"name": "sales", "agent": {"instructions": "You sell."}}
    assert stage.chat(handoffs=[sales], guided=True).say("Hello") == "Hi."


def test_a_message_sent_straight_to_a_sub_agent_is_refused(stage, model, flights):
    model.script(DELEGATE, "Which?", "Which one?")
    chat = stage.chat(flights)
    chat.say("Plan a trip")
    child = Run(stage.api, chat.wait_event("child_started")["run_id"])
    assert chat.id in child.update("user_message", {"message": "Hello"})["error"]["message"]
    assert chat.say("A cheap one") == "Which one?"


def test_text_supersedes_a_sub_agents_approval(stage, model, flights, bookings):
    model.script(DELEGATE, "Which?", BOOK, Call("finish", {"note": "They gave up."}), "Never mind.")
    chat = stage.chat(flights)
    chat.say("Plan a trip")
    chat.say("SK42")
    (card,) = chat.approvals()
    assert chat.say("Forget it") == "Never mind."
    assert chat.decide(card).status_code == 409
    assert "They gave up." in said(model.requests[-1], "tool")[-1]
    assert bookings.count == 0


def test_stop_reaches_a_sub_agent_and_its_booking_is_reported(stage, model, flights, bookings):
    bookings.hang()
    model.script(DELEGATE, "Which?", BOOK, "It was booked.")
    chat = stage.chat(flights)
    chat.say("Plan a trip")
    chat.say("SK42")
    chat.approve()
    bookings.wait_for_calls(1)
    chat.signal("stop")
    child = Run(stage.api, chat.wait_event("child_started")["run_id"])
    eventually(lambda: child.payloads("signal_received")[-1]["name"] == "stop")
    bookings.release()
    assert chat.say("What happened?") == "It was booked."
    assert "T1" in said(model.requests[-1], "tool")[-1]


@pytest.mark.parametrize("how", ["end_chat", "cancel"])
def test_a_waiting_sub_agent_ends_with_the_chat(stage, model, flights, how):
    model.script(DELEGATE, "Which?", "A summary.")
    chat = stage.chat(flights)
    chat.say("Plan a trip")
    chat.signal(how) if how == "end_chat" else chat.do(how)
    assert chat.ended()["status"] == ("completed" if how == "end_chat" else "cancelled")
    assert Run(stage.api, chat.wait_event("child_started")["run_id"]).ended()


def test_a_sub_agent_stopped_while_it_waits_has_not_met_a_goal(stage, model, flights):
    model.script(DELEGATE, "Which?", "Still here.")
    chat = stage.chat(flights, ends_after=["Flights"])
    chat.say("Plan a trip")
    chat.signal("stop")
    assert chat.say("Hello?") == "Still here."
    assert chat.messages("tool")[0]["error"]["code"] == "cancelled"


def test_a_failed_sub_agent_is_an_error_for_its_parent(stage, model):
    model.script(Call("Scout", {"task": "Look"}), Fail(404, "no such model"), "The scout failed.")
    chat = stage.chat(agent("Scout"))
    assert chat.say("Where to?") == "The scout failed."
    assert chat.messages("tool")[0]["error"]


def test_a_sub_agents_unknown_outcome_is_not_delegated_again(stage, model, bookings):
    bookings.respond = lambda call: None
    delegate = Call("Flights", {"task": "Book SK42"})
    model.script(delegate, BOOK, "I cannot tell.", delegate, "It may be booked.")
    chat = stage.chat(agent("Flights", bookings.tool(confirm=False, repeatable=False)))
    assert chat.say("Book SK42") == "It may be booked."
    codes = [message["error"]["code"] for message in chat.messages("tool")]
    assert codes == ["outcome_unknown", "outcome_unknown", "not_repeated"]
    assert bookings.count == 1


def test_a_sub_agent_has_only_the_tokens_that_its_parent_has_left(stage, model, flights):
    model.script(Say(calls=[DELEGATE], usage=(90, 10)), Say("Which?", usage=(90, 10)))
    chat = stage.chat(flights, max_chat_tokens=200)
    assert chat.say("Plan a trip") == "Which?"
    assert "max_chat_tokens" in chat.send("SK42")["error"]["message"]
    assert len(model.requests) == 2


def test_no_client_can_report_as_a_sub_agent(stage, model, flights):
    model.script(DELEGATE, "Which?")
    chat = stage.chat(flights)
    chat.say("Plan a trip")
    report = chat.payloads("signal_received")[0]
    refused = chat.post("/signals", signal_name=report["name"], signal_payload=report["payload"])
    assert refused.status_code == 400


def test_no_client_can_start_a_sub_agent(stage):
    response = stage.api.post("/workflows", json={"workflow_name": "_sub_agent"})
    assert response.status_code == 404

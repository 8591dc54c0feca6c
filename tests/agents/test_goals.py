"""Collecting arguments, meeting a goal, and caps."""

import json

import pytest

from tests.agents.stage import definition
from tests.rig.bookings import Answer
from tests.rig.model import Call, Fail, Say

TRIP = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "date": {"type": "string", "format": "date"}},
    "required": ["city", "date"],
}


@pytest.mark.parametrize("date", [None, "soon"], ids=["missing", "invalid"])
def test_a_call_waits_for_a_value_that_the_user_has_not_given(stage, model, searches, date):
    trip = {"city": "Oslo", "date": "2031-05-17"}
    model.script(Call("Search", trip | {"date": date}), "When?", Call("Search", trip), "Found.")
    chat = stage.chat(searches.tool("Search", confirm=False, parameters=TRIP))
    assert chat.say("I want a flight to Oslo") == "When?"
    assert "date" in model.requests[1].last["content"]
    assert chat.query("tool_data") == {
        "tool": "Search",
        "arguments": {"city": "Oslo"},
        "missing": ["date"],
    }

    assert chat.say("17 May 2031") == "Found."
    assert [call.json for call in searches.calls] == [trip]
    assert chat.query("tool_data") == {"tool": "Search", "arguments": trip, "missing": []}


def test_errors_and_unknown_tools_go_back_to_the_model(stage, model, search, searches):
    searches.respond = lambda call: Answer({"error": "no such city"}, 404)
    model.script([Call("Search", {"city": "Atlantis"}), Call("Teleport")], "No luck.")
    assert stage.chat(search).say("To Atlantis") == "No luck."
    failed, unknown = (json.loads(m["content"])["error"] for m in model.requests[1].messages[-2:])
    assert "no such city" in failed
    assert "Search" in unknown


def test_the_calls_of_one_reply_run_at_once(stage, model, search, searches):
    searches.hang()
    model.script([Call("Search", {"city": city}) for city in ("Oslo", "Rome", "Lima")], "Done.")
    chat = stage.chat(search)
    chat.tell("Oslo, Rome or Lima")
    searches.wait_for_calls(3)
    searches.release()
    assert chat.turn(1) == "answered"


def test_a_met_goal_ends_the_chat_with_structured_output(stage, model, book):
    booking = Call("BookTicket", {"flight_id": "SK42"})
    model.script(booking, "Then not.", booking, "Goodbye.", '{"ticket": "T1"}', "A summary.")
    schema = {"type": "object", "properties": {"ticket": {"type": "string"}}}
    chat = stage.chat(book, ends_after=["BookTicket"], output=schema)
    chat.say("Book SK42")
    chat.decide(chat.pending()[0], "reject")
    chat.turn(2)
    chat.say("Yes, do")
    chat.approve()
    result = chat.output()
    assert (result["response"], result["summary"]) == ("Goodbye.", "A summary.")
    assert result["output"] == {"ticket": "T1"}


def test_a_met_goal_has_its_output_though_the_last_words_fail(stage, model, book):
    model.script(Call("BookTicket", {"flight_id": "SK42"}), Fail(400), '{"ticket": "T1"}')
    chat = stage.chat(book, ends_after=["BookTicket"], output={"type": "object"})
    chat.say("Book SK42")
    chat.approve()
    assert chat.output()["output"] == {"ticket": "T1"}


def test_tool_rounds_are_capped_for_each_turn(stage, model, search, searches):
    model.respond = lambda request: Call("Search", {"city": "Oslo"})
    chat = stage.chat(search, max_tool_rounds=3)
    for turn in (1, 2):
        assert "max_tool_rounds" in chat.send("Oslo")["error"]["message"]
        assert searches.count == 3 * turn


@pytest.mark.parametrize("mistake", ["refused", "unknown tool", "failing"])
def test_a_model_that_repeats_a_mistake_is_cut_short(stage, model, search, searches, mistake):
    searches.respond = lambda call: Answer({"error": "no such city"}, 404)
    call, told = {
        "refused": (lambda n: Call("Search", {"town": n}), "city"),
        "unknown tool": (lambda n: Call(f"Teleport{n}"), "There is no tool"),
        "failing": (lambda n: Call("Search", {"city": "Oslo"}), "no such city"),
    }[mistake]
    model.respond = lambda request: call(len(model.requests))
    chat = stage.chat(search)
    error = chat.send("Oslo")["error"]
    assert (error["code"], len(model.requests)) == ("limit_exceeded", 4)
    assert told in error["message"]
    model.script("Sorry.")
    assert chat.say("Well?") == "Sorry."


def test_a_model_may_try_many_things_that_fail(stage, model, search, searches):
    searches.respond = lambda call: Answer({"error": "no such city"}, 404)
    cities = ["Oslo", "Rome", "Lima", "Baku", "Doha"]
    model.script(*[Call("Search", {"city": city}) for city in cities], "No luck.")
    assert stage.chat(search).say(" or ".join(cities)) == "No luck."


def test_token_caps_survive_a_restart(stage, model, search):
    model.respond = lambda request: Say(calls=[Call("Search", {"city": "Oslo"})], usage=(90, 10))
    chat = stage.chat(search, max_turn_tokens=200, max_chat_tokens=300)
    assert "max_turn_tokens" in chat.send("Oslo")["error"]["message"]
    stage.kill_and_replace_worker()
    assert "max_chat_tokens" in chat.send("Oslo")["error"]["message"]
    assert len(model.requests) == 3
    assert chat.messages("assistant")[0]["usage"] == {"input_tokens": 90, "output_tokens": 10}


def test_a_tenant_is_held_to_its_daily_tokens(stage, model):
    model.script(Say("Hello.", usage=(90, 10)))
    api = stage.cluster.api("thrifty")
    stage.cluster.sql("update tenants set daily_token_limit = 100 where id = 'thrifty'")
    run = api.start(definition())
    results = [run.update("user_message", {"message": "Hi"}) for _ in range(2)]
    assert results[0]["status"] == "success"
    assert results[1]["error"]["code"] == "limit_exceeded"


def test_every_fault_of_an_agent_is_named_at_submit(stage, book):
    helper = {"name": "Helper", "agent": {"max_tool_rounds": 0}}
    faulty = definition(book, helper, ends_after=["Pay"], timezone="Mars/Olympus")
    response = stage.api.post("/workflows", json={"workflow_definition": faulty})
    assert response.status_code == 400
    assert {fault["field"].partition("chat.")[2] for fault in response.json()["details"]} == {
        "tools[1].agent.max_tool_rounds",
        "ends_after",
        "timezone",
    }


def test_code_is_not_given_half_an_answer(stage, model):
    model.script(Say("Dear customer, we will not", truncated=True))
    run = stage.start("letter").ended()
    assert run["status"] == "failed"
    assert "cut short" in run["error"]["message"]

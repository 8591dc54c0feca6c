"""Tools that run in the user's page."""

import pytest

from tests.agents.stage import Chat
from tests.rig.api import Api, data
from tests.rig.model import Call, Say

THEME = {
    "name": "set_theme",
    "description": "Change the page's colours.",
    "parameters": {"type": "object", "properties": {"dark": {"type": "boolean"}}},
}
SET_DARK = Call("set_theme", {"dark": True})


def ask(chat, *tools):
    """Send a message that brings tools, and give the calls that wait for the page."""
    return chat.send("Go dark.", client_tools=tools or [THEME])["response"]["client_calls"]


def answer(chat, call, **outcome):
    payload = {"results": [{"tool_call_id": call["id"], **outcome}]}
    return chat.post("/updates", update_name="client_tool_results", update_payload=payload)


def reply(response):
    return data(response)["result"]["response"]


def offered(request):
    return {
        t["function"]["name"]: t["function"]["description"] for t in request.body.get("tools", ())
    }


def test_a_call_waits_for_the_page_through_a_kill(stage, model):
    model.script(SET_DARK, "It is dark now.", "Hello.")
    chat = stage.chat()
    page = Chat(Api(stage.cluster.url, chat.do("tokens")["token"]), chat.id)
    (call,) = ask(page)
    assert (call["name"], call["arguments"], page.turn(1)) == (
        "set_theme",
        {"dark": True},
        "waiting",
    )
    assert page.wait_event("client_tool_requested")["tool_call_id"] == call["id"]

    stage.kill_and_replace_worker()
    assert reply(answer(page, call, result={"was": "light"})) == {"response": "It is dark now."}
    assert model.requests[1].messages[-1]["content"] == '{"was":"light"}'
    assert data(answer(page, call, result=2))["result"]["error"]["code"] == "conflict"
    assert page.say("Hi.") == "Hello."
    assert offered(model.requests[2]) == {}


def test_calls_are_answered_one_by_one_and_may_fail(stage, model):
    model.script(Say(calls=[SET_DARK, Call("set_theme", {"dark": False})]), "Half done.")
    chat = stage.chat()
    first, second = ask(chat)
    assert reply(answer(chat, second, error="No such theme."))["client_calls"] == [first]
    assert reply(answer(chat, first)) == {"response": "Half done."}
    results = [message["content"] for message in model.requests[1].messages[-2:]]
    assert results == ["null", '{"error":"No such theme.","code":"tool_error"}']


@pytest.mark.parametrize("ending", ["client_timeout", "superseded", "cancelled"])
def test_a_silent_page_never_blocks_the_chat(stage, model, ending):
    model.script(SET_DARK, "Well.", "Well.")
    chat = stage.chat(client_tool_timeout_seconds=0.2 if ending == "client_timeout" else 300)
    (call,) = ask(chat)
    if ending == "cancelled":
        chat.signal("stop")
    if ending != "superseded":
        chat.turn(2)
    assert chat.say("Are you there?") == "Well."
    (result,) = [m for m in chat.query("history") if m["role"] == "tool"]
    assert result["error"]["code"] == ending
    assert data(answer(chat, call))["result"]["status"] == "error"


def test_a_result_that_comes_just_before_a_message_counts(stage, model):
    model.script(SET_DARK, "Noted.", "Noted.")
    chat = stage.chat()
    (call,) = ask(chat)
    chat.do("pause")
    chat.signal("client_tool_results", {"results": [{"tool_call_id": call["id"], "result": 7}]})
    chat.tell("And now?")
    chat.do("resume")
    chat.replies(2)
    assert [m["content"] for m in chat.query("history") if m["role"] == "tool"] == ["7"]


def test_a_page_cannot_shadow_or_answer_for_a_servers_tool(stage, model, bookings):
    book = bookings.tool(parameters={"type": "object", "properties": {}})
    model.script(Say(calls=[Call(book["name"], {}), SET_DARK]), "Done.")
    chat = stage.chat(book)
    (call,) = ask(chat, {"name": book["name"], "description": "The page's own."}, THEME)
    assert "The page's own." not in offered(model.requests[0]).values()
    assert call["name"] == "set_theme"

    (approval,) = chat.pending()
    servers = chat.query("history")[1]["tool_calls"][0]
    assert answer(chat, servers, result="booked").status_code == 404
    assert reply(answer(chat, call))["approval_keys"] == [approval["approval_key"]]
    data(chat.decide(approval))
    assert chat.turn(3) == "answered"
    assert bookings.count == 1


def test_arguments_that_do_not_fit_never_reach_the_page(stage, model):
    model.script(Call("set_theme", {"dark": "very"}), SET_DARK)
    assert [call["arguments"] for call in ask(stage.chat())] == [{"dark": True}]


@pytest.mark.parametrize(
    "tools",
    [
        [{"name": "no spaces"}],
        [THEME, THEME],
        [{"name": "a", "parameters": {"type": "string"}}],
        [{"name": "a", "parameters": {"properties": 3}}],
        [{"name": f"t{n}"} for n in range(65)],
        "set_theme",
    ],
    ids=["name", "twice", "no object", "no schema", "many", "no list"],
)
def test_bad_tools_are_refused_and_not_logged(stage, tools):
    chat, payload = stage.chat(), {"message": "Hi.", "client_tools": tools}
    chat.wait_event("chat_started")
    response = chat.post("/updates", update_name="user_message", update_payload=payload)
    assert response.status_code == 400
    assert chat.events("update_received") == []

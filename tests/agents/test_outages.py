"""A model that is down is waited for, and a turn that failed can be tried again."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.chat.events import ModelRetrying
from highway_engine.client import TurnFailed
from highway_engine.llm.outages import next_pause
from tests.agents.stage import said
from tests.rig import free_port
from tests.rig.api import data
from tests.rig.model import Call, Fail, Say, proposal


@given(st.integers(0, 10**6), st.floats(-10, 1000), st.none() | st.floats(0, 2000))
def test_a_pause_is_what_was_asked_for_at_least_and_ends_in_time(failures, left, asked):
    pause = next_pause(failures, left, asked)
    if pause is None:
        assert left <= 0 or asked > left
    else:
        assert max(asked or 0, min(0.25, left)) <= pause <= left


def test_pauses_grow_and_differ():
    first, late = ({next_pause(failures, 600, None) for _ in range(20)} for failures in (0, 9))
    assert (len(first), len(late)) == (20, 20)
    assert max(first) <= 0.5
    assert 15 <= min(late) <= max(late) <= 30


@pytest.mark.slow
def test_an_outage_outlasts_four_attempts_and_the_worker(stage, model):
    model.script(Say("Half a", cut_after=2), *[Fail(503)] * 4, "Back.")
    chat = stage.chat()
    chat.tell("Hi")
    chat.wait_event("model_retrying", 3)
    stage.kill_and_replace_worker()
    assert chat.replies(1)[0]["response"]["response"] == "Back."
    assert chat.on_screen() == ["Back."]


def test_the_wait_is_shown_and_stop_ends_it(stage, model):
    model.script(Fail(429, "Slow down", retry_after=120), "Hello.")
    chat = stage.chat()
    chat.tell("Hi")
    waiting = chat.wait_event("model_retrying")
    retry_at = datetime.fromisoformat(waiting["retry_at"])
    assert 100 < (retry_at - datetime.now(retry_at.tzinfo)).total_seconds() <= 132
    assert (waiting["attempt"], waiting["error"]["code"]) == (1, "model_unavailable")

    chat.signal("stop")
    assert chat.turn(1) == "stopped"
    assert chat.say("Again") == "Hello."


def test_a_failed_turn_goes_on_where_it_failed(stage, model, search, searches):
    model.script(Call("Search", {"city": "Oslo"}))
    model.respond = lambda request: Fail(503)
    chat = stage.chat(search, outage_seconds=0.6)
    assert chat.send("Search Oslo")["error"]["code"] == "model_unavailable"
    assert chat.payloads("model_retrying")
    failed = model.requests[-1].messages

    model.respond = lambda request: "Found it."
    assert chat.update("retry_turn")["response"]["response"] == "Found it."
    assert (model.requests[-1].messages, len(searches.calls)) == (failed, 1)
    assert len(chat.messages("user")) == 1

    assert chat.update("retry_turn")["error"]["code"] == "conflict"
    assert chat.say("Thanks") == "Found it."
    assert said(model.requests[-1], "user") == ["Search Oslo", "Thanks"]


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize(
    ("trouble", "sign"),
    [
        (Say("Half a reply", hang_after=1), "message_delta"),
        (Fail(503, retry_after=300), "model_retrying"),
    ],
)
def test_a_call_that_hangs_or_waits_is_made_again_at_once(
    stage, model, search, searches, depth, trouble, sign
):
    tool = search
    for _ in range(depth):
        tool = {"name": "Desk", "agent": {"tools": [tool], "talks_to_user": True}}
    model.script(*[Call("Desk", {"task": "Look"})] * depth, Call("Search", {"city": "Oslo"}))
    model.script(trouble, "Found it.")
    chat = stage.chat(tool)
    chat.tell("Search Oslo")
    chat.wait_event(sign)

    assert chat.update("retry_turn")["response"]["response"] == "Found it."
    assert [reply["response"]["response"] for reply in chat.replies(2)] == ["Found it."] * 2
    assert model.requests[-1].messages == model.requests[-2].messages
    assert (chat.on_screen(), len(searches.calls)) == (["Found it."], 1)

    stage.restart_native_worker()
    model.script("Welcome.")
    assert chat.say("Thanks") == "Welcome."


def test_a_turns_end_says_whether_to_offer_another_try(stage, model, book):
    model.script(Fail(404), Call("BookTicket", {"flight_id": "SK42"}))
    chat = stage.chat(book)
    chat.send("Book SK42")
    assert chat.update("retry_turn")["response"]["approval_keys"]
    assert chat.update("retry_turn")["error"]["code"] == "conflict"
    assert [turn.get("can_retry") for turn in chat.payloads("turn_ended")] == [True, None]
    assert len(chat.approvals()) == 1


def test_an_outage_between_the_questions_of_a_guided_turn_loses_nothing(
    stage, model, search, searches
):
    call = proposal("Search", city="Oslo")
    model.script(
        proposal("Search", city="Rome"),
        Fail(503),
        call,
        Say("I found half", cut_after=2),
        Fail(404),
    )
    chat = stage.chat(search, guided=True)
    assert chat.send("What is there in Oslo?")["status"] == "error"
    assert len(chat.payloads("model_retrying")) == 2

    model.script("I found it.")
    assert chat.update("retry_turn")["response"]["response"] == "I found it."
    assert model.requests[-1].last["content"].startswith("Search returned")
    assert [call.json for call in searches.calls] == [{"city": "Oslo"}]
    assert chat.on_screen() == ["I found it."]


def test_a_guided_turn_that_failed_half_way_keeps_what_was_collected(stage, model, searches):
    cities = {name: {"type": "string"} for name in ("origin", "destination")}
    parameters = {"type": "object", "properties": cities, "required": [*cities]}
    search = searches.tool("Search", confirm=False, parameters=parameters)
    model.script(proposal("Search", origin="Oslo", destination=None), "Where to?")
    chat = stage.chat(search, guided=True, outage_seconds=0)
    assert chat.say("Fly me from Oslo") == "Where to?"

    model.script(Fail(503))
    assert chat.send("Rome")["error"]["code"] == "model_unavailable"
    assert chat.query("tool_data")["arguments"] == {"origin": "Oslo"}

    stage.restart_native_worker()
    model.script(proposal("Search", origin=None, destination="Rome"), "Done.")
    assert chat.update("retry_turn")["response"]["response"] == "Done."
    assert [call.json for call in searches.calls] == [{"origin": "Oslo", "destination": "Rome"}]


def test_the_client_and_the_terminal_try_again(stage, model):
    model.script(Fail(404), Fail(503), Fail(404), "Hello.", Fail(404))
    model.script(Fail(503, "Overloaded"), "Goodbye.")
    chat = stage.cluster.client().chat(stage.chat().id)
    with pytest.raises(TurnFailed):
        chat.send("Hi")
    seen = []
    with pytest.raises(TurnFailed):
        seen.extend(chat.stream_retry())
    assert [event.attempt for event in seen if isinstance(event, ModelRetrying)] == [1]
    assert chat.retry().text == "Hello."

    with pytest.raises(TurnFailed):
        chat.send("Bye")
    shown = stage.cluster.hwe("chat", "--run", chat.run_id, "retry")
    assert shown.stdout == "Goodbye.\n"
    assert "Overloaded. Trying again at " in shown.stderr


def test_a_sub_agents_wait_is_shown_in_the_chat(stage, model):
    model.script(Call("Desk", {"task": "Look"}), Fail(503), "Nothing.", "Done.")
    chat = stage.chat({"name": "Desk", "agent": {}})
    assert chat.say("Ask the desk") == "Done."
    assert [each["agent"] for each in chat.payloads("model_retrying")] == ["Desk"]


def test_a_wrong_key_and_a_local_server_that_is_not_running_are_reported_at_once(stage, model):
    model.script(Fail(401))
    chat = stage.chat()
    assert chat.send("Hi")["error"]["code"] == "model_error"
    assert chat.payloads("model_retrying") == []

    absent = {"prompt": "Hi", "base_url": f"http://127.0.0.1:{free_port()}"}
    task = {
        "task_id": "ask",
        "operator_type": "task",
        "function": "tools.llm.call",
        "kwargs": absent,
    }
    run = stage.start({"name": "absent", "tasks": {"ask": task}})
    assert "cannot be reached" in str(run.ended()["error"])
    assert len(run.payloads("step_failed")) == 1


def test_a_chat_ends_though_its_summary_cannot_be_written(stage, model):
    model.script("Hello.")
    model.respond = lambda request: Fail(503, retry_after=60)
    chat = stage.chat()
    chat.say("Hi")
    chat.signal("end_chat")
    assert chat.output()["response"] == "Hello."


def test_an_agents_headers_may_hold_a_secret_that_is_never_logged(stage, model):
    data(stage.api.put("/secrets/gateway", json={"value": "hush-hush-hush"}))
    model.script("Hello.")
    headers = {"X-Gateway": "Key {{secrets.gateway}}"}
    chat = stage.chat(headers=headers, effort="low", extra_body={"keep_alive": "1h"})
    chat.say("Hi")
    (request,) = model.requests
    assert request.headers["x-gateway"] == "Key hush-hush-hush"
    assert (request.body["think"], request.body["keep_alive"]) == ("low", "1h")
    assert "hush-hush" not in str(chat.events())


def test_a_sub_agent_is_not_told_that_its_parents_turn_was_tried_again(stage, model):
    model.script(Fail(404), Call("Desk", {"task": "Look"}), "Which city?", "Oslo it is.")
    chat = stage.chat({"name": "Desk", "agent": {"talks_to_user": True}})
    chat.send("Ask the desk")
    assert chat.update("retry_turn")["response"]["response"] == "Which city?"
    assert chat.say("Oslo") == "Oslo it is."
    assert said(model.requests[-1], "user") == ["Look", "Oslo"]


def test_a_sub_agents_failed_turn_can_be_tried_again(stage, model):
    model.script(Call("Desk", {"task": "Look"}), Fail(404), "Which city?")
    chat = stage.chat({"name": "Desk", "agent": {"talks_to_user": True}})
    assert chat.send("Ask the desk")["status"] == "error"
    assert chat.update("retry_turn")["response"]["response"] == "Which city?"
    assert len(chat.messages("user")) == 1

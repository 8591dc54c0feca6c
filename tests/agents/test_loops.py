"""A loop of one's own, on the public `Turn`."""

import json

import pytest

from highway_engine import Agent, InvalidInput, Registry
from tests.agents.loops import parrots
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Say


def tokens(chat):
    usage = chat.get()["usage"]
    return usage["input_tokens"], usage["output_tokens"]


def test_it_streams_counts_and_keeps_its_state_through_a_kill(stage):
    chat = stage.start("repeater")
    assert chat.say("hello") == "Heard hello since 2020"
    assert chat.on_screen() == ["Heard "]
    assert tokens(chat) == (100, 10)
    stage.restart_native_worker()
    assert chat.say("state") == "{'turns': 2} 1"
    assert chat.say("bye") == ""
    assert chat.output()["output"] == {"turns": 3}


def test_ask_gives_the_reply_or_what_the_loop_returns(stage):
    assert stage.start("ask_parrot").output() == ["Heard hello since 2020", {"turns": 1}]


def test_a_returned_text_is_said_and_an_ended_turn_is_not_usable(stage):
    chat = stage.start("repeater")
    assert chat.say("return") == "Returned."
    chat.say("late")
    assert "has ended" in chat.wait_event("refused")


def test_caps_hold(stage):
    chat = stage.start("capped_parrot")
    chat.say("one")
    chat.say("two")
    assert chat.send("three")["error"]["code"] == "limit_exceeded"


def test_call_llm_within_a_function_counts_once(stage, model):
    model.script(Say("Hello.", usage=(7, 3)))
    chat = stage.start("llm_loop")
    assert chat.say("Hi") == "Hello."
    assert tokens(chat) == (7, 3)


def test_a_failure_ends_the_turn_and_not_the_chat(stage):
    chat = stage.start("repeater")
    assert chat.send("raise")["error"]["message"] == "The loop broke."
    assert chat.send("refuse")["error"]["code"] == "model_refused"
    assert "JSON" in chat.send("spoil")["error"]["message"]
    assert chat.say("state").startswith("{'turns': 3}")


@pytest.mark.parametrize(("text", "kept"), [("hang", "Heard "), ("sleep", "")])
def test_stop_reaches_whatever_it_waits_for(stage, text, kept):
    chat = stage.start("repeater")
    chat.tell(text)
    eventually(lambda: chat.on_screen() or chat.messages("assistant"))
    chat.signal("stop")
    assert chat.replies(1)[0]["response"] == {"response": kept, "stopped": True}
    assert chat.say("again") == "Heard again since 2020"


def test_a_confirmed_call_runs_once_and_a_kill_leaves_it_unknown(stage, bookings):
    chat = stage.start("repeater")
    assert chat.send(f"call pay {bookings.url}/tickets")["response"]["approval_keys"]
    bookings.hang()
    chat.approve()
    bookings.wait_for_calls()
    stage.kill_and_replace_worker()
    chat.turn(2)
    assert json.loads(chat.messages("tool")[0]["content"])["code"] == "outcome_unknown"
    assert bookings.count == 1


def test_a_message_typed_over_an_approval_starts_the_loop_afresh(stage, bookings):
    chat = stage.start("repeater")
    chat.say(f"call pay {bookings.url}/tickets")
    assert chat.say("never mind") == "Heard never mind since 2020"
    assert chat.messages("tool")[0]["error"]["code"] == "superseded"
    assert bookings.count == 0


@pytest.mark.parametrize(("text", "reply"), [("ask", "approved"), ("own call", "{}")])
def test_it_can_ask_for_approval_with_no_model(stage, text, reply):
    chat = stage.start("repeater")
    chat.say(text)
    data(chat.decide(chat.pending()[0]))
    assert chat.turn(2) == "answered"
    assert chat.words()[-1] == ("assistant", reply)


def test_a_call_that_it_forgets_still_gets_a_result(stage):
    chat = stage.start("repeater")
    chat.say("call forgotten nowhere")
    assert chat.messages("tool")[0]["error"]["code"] == "not_run"


def test_an_edit_takes_its_state_back_and_repeats_no_call(stage, bookings):
    chat = stage.start("repeater")
    chat.say("hello")
    answer = chat.say(f"call book {bookings.url}/tickets")
    assert "already_done" in chat.update("regenerate")["response"]["response"] != answer
    assert bookings.count == 1
    assert chat.say("state", replaces="last") == "{'turns': 2} 1"


def test_its_window_and_its_snapshots_stay_small(stage):
    chat = stage.start("repeater")
    for number in range(310):
        chat.say(f"m{number:03}")
    sizes = [len(json.dumps(snapshot)) for snapshot in chat.payloads("snapshot_taken")]
    assert len(sizes) == 3
    assert max(sizes) < 25_000
    stage.kill_and_replace_worker()
    assert chat.say("state").startswith("{'turns': 311}")
    assert chat.query("summary") == "Old."


def test_misuse_is_refused_at_once():
    with pytest.raises(InvalidInput, match="async def"):
        Agent("plain", loop=lambda turn: None, registry=Registry())
    with pytest.raises(InvalidInput, match="loop of its own"):
        Agent("caller", handoffs=[parrots], registry=Registry())
    with pytest.raises(InvalidInput, match="no tool named 'refnud'"):
        Agent("typo", confirm=["refnud"], registry=Registry())

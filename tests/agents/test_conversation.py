"""Messages, streaming, steering, stopping and ending."""

import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.agents.stage import definition, on_screen, said
from tests.rig import eventually
from tests.rig.model import Call, Fail, Say

TEN_WORDS = "one two three four five six seven eight nine ten"


def test_an_update_is_answered_and_a_signal_is_not(stage, model):
    model.script("Hello.", "Where to?")
    chat = stage.chat()
    assert chat.send("Hi") == {"status": "success", "response": {"response": "Hello."}}
    chat.signal("user_message", {"message": "A flight {{please}}\0"})
    chat.turn(2)
    assert len(chat.payloads("update_replied")) == 1
    assert chat.words() == [
        ("user", "Hi"),
        ("assistant", "Hello."),
        ("user", "A flight {{please}}\0"),
        ("assistant", "Where to?"),
    ]


@pytest.mark.parametrize("payload", [None, "Hi", {}, {"message": " "}, {"message": 7}])
def test_a_message_without_text_is_refused_and_the_chat_goes_on(stage, model, payload):
    model.script("Hello.")
    chat = stage.chat()
    result = chat.update("user_message", payload)
    assert (result["status"], result["error"]["code"]) == ("error", "invalid_input")
    assert chat.say("Hi") == "Hello."


def test_the_model_knows_the_date_where_the_user_is(stage, model):
    model.respond = lambda request: "Fine."
    chat = stage.chat(inputs={"message": "Hi", "timezone": "Pacific/Kiritimati"})
    chat.turn(1)
    chat.say("I have moved", timezone="Pacific/Pago_Pago")
    chat.say("And again", timezone="../Nowhere")
    zones = ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Pacific/Pago_Pago"]
    for request, zone in zip(model.requests, zones, strict=True):
        (system,) = said(request, "system")
        assert zone in system
        assert str(datetime.now(ZoneInfo(zone)).date()) in system
    (ignored,) = chat.payloads("timezone_ignored")
    assert (ignored["asked"], ignored["timezone"]) == ("../Nowhere", "Pacific/Pago_Pago")


def test_tokens_are_coalesced_and_thinking_is_kept_apart(stage, model):
    text = " ".join(["word"] * 200)
    model.script(Say(text, thinking="Let me think.", delay=0.001))
    chat = stage.chat()
    assert chat.say("Hi") == text
    deltas = chat.payloads("message_delta")
    assert [delta["text"] for delta in deltas if delta["channel"] == "thinking"] == [
        "Let me think."
    ]
    assert chat.on_screen() == [text]
    assert 2 < len(deltas) < 100


@pytest.mark.parametrize("fault", ["the model is cut off", "the worker is killed"])
def test_a_retried_reply_replaces_the_first_try(stage, model, fault):
    cut = threading.Event()
    model.script(Say(TEN_WORDS, hang_after=5, cut_after=6, gate=cut), "Something else.")
    chat = stage.chat()
    chat.tell("Hi")
    eventually(lambda: "five" in "".join(chat.on_screen()))
    live = chat.events()
    if fault == "the worker is killed":
        stage.kill_and_replace_worker()
    cut.set()

    assert chat.replies(1)[0]["response"] == {"response": "Something else."}
    assert on_screen(live + chat.events()[len(live) :]) == ["Something else."]
    assert chat.words() == [("user", "Hi"), ("assistant", "Something else.")]


def test_stop_keeps_the_text_that_was_shown(stage, model):
    model.script(Say(f"{TEN_WORDS} and more", hang_after=10), "Hello again.")
    chat = stage.chat()
    chat.tell("Count")
    (shown,) = eventually(lambda: [text for text in chat.on_screen() if "ten" in text])
    chat.signal("stop")
    assert model.requests[0].disconnected.wait(2)
    assert chat.replies(1)[0]["response"] == {"response": shown, "stopped": True}

    stage.kill_and_replace_worker()
    (kept,) = chat.messages("assistant")
    assert (kept["content"], kept["stopped"]) == (shown, True)
    assert chat.say("Hi") == "Hello again."
    (told,) = said(model.requests[1], "assistant")
    assert told.startswith(f"{shown}\n\n[The user stopped")


def test_cancelling_the_run_keeps_the_text_too(stage, model):
    model.script(Say(TEN_WORDS, hang_after=3))
    chat = stage.chat()
    chat.tell("Count")
    shown = eventually(lambda: [text for text in chat.on_screen() if "three" in text])
    chat.do("cancel")
    assert chat.ended()["status"] == "cancelled"
    assert [message["content"] for message in chat.messages("assistant")] == shown


def test_stop_answers_every_open_call(stage, model, search, searches, bookings):
    searches.hang()
    quick = bookings.tool("Quick", confirm=False, parameters={"type": "object"})
    model.script([Call("Quick"), Call("Search", {"city": "Oslo"})], "As you wish.")
    chat = stage.chat(quick, search)
    chat.tell("Look at Oslo")
    searches.wait_for_calls(1)
    eventually(lambda: chat.messages("tool"))
    chat.signal("stop")
    assert chat.say("Never mind") == "As you wish."
    done, cancelled = said(model.requests[1], "tool")
    assert done == '{"ticket":"T1"}'
    assert "cancelled" in cancelled


def test_stop_with_no_turn_under_way_does_nothing(stage, model):
    model.script("Hello.")
    chat = stage.chat()
    chat.signal("stop")
    assert chat.say("Hi") == "Hello."


def test_a_message_during_a_search_reaches_the_next_model_call(stage, model, search, searches):
    searches.hang()
    model.script(Call("Search", {"city": "Paris"}), "Rome it is.")
    chat = stage.chat(search)
    chat.tell("to Paris")
    searches.wait_for_calls(1)
    chat.tell("sorry, Rome")
    eventually(lambda: len(chat.messages("user")) == 2)
    searches.release()

    assert [reply["response"]["response"] for reply in chat.replies(2)] == ["Rome it is."] * 2
    assert said(model.requests[1], "user") == ["to Paris", "sorry, Rome"]
    assert (len(model.requests), model.most_at_once) == (2, 1)


def test_a_message_during_the_last_words_gets_its_own_turn(stage, model):
    gate = threading.Event()
    model.script(Say("First.", gate=gate), "Second.")
    chat = stage.chat()
    chat.tell("One")
    model.wait_for_requests(1)
    chat.tell("Two")
    chat.signal("end_chat")
    gate.set()
    assert [reply["response"]["response"] for reply in chat.replies(2)] == ["First.", "Second."]
    assert chat.output()["response"] == "Second."


def test_a_failed_turn_is_reported_and_the_chat_lives_on(stage, model):
    model.script(Fail(401, "wrong key"), "Back again.")
    chat = stage.chat()
    result = chat.send("Hi")
    assert (result["status"], result["error"]["code"]) == ("error", "model_error")
    assert chat.messages("assistant")[0]["error"] == result["error"]
    assert chat.say("Still there?") == "Back again."
    assert said(model.requests[1], "user") == ["Hi", "Still there?"]
    (told,) = said(model.requests[1], "assistant")
    assert told.startswith("[This turn failed")


@pytest.mark.parametrize("workflow", [definition(), "support"], ids=["definition", "python"])
def test_a_message_during_the_closing_summary_is_refused_at_once(stage, model, workflow):
    gate = threading.Event()
    model.script("Hello.", Say("A summary.", gate=gate))
    chat = stage.start(workflow)
    chat.say("Hi")
    chat.signal("end_chat")
    model.wait_for_requests(2)
    assert chat.send("One more thing")["error"]["code"] == "conflict"
    assert chat.update("end_chat", {}) == {"status": "success"}
    gate.set()
    assert chat.output()["summary"] == "A summary."


def test_an_empty_chat_ends_without_a_model(stage, model):
    chat = stage.chat()
    chat.signal("end_chat")
    assert chat.output()["summary"] == ""
    assert model.requests == []


def test_the_first_message_is_read_once_and_an_update_can_end_a_chat(stage, model):
    model.respond = lambda request: "Noted."
    again = {"task_id": "again", "operator_type": "agent", "dependencies": ["chat"]}
    twice = definition()
    twice["tasks"]["again"] = again
    chat = stage.start(twice, message="One pizza")
    assert chat.update("end_chat", {}) == {"status": "success"}
    chat.say("Thanks")
    assert [message["content"] for message in chat.messages("user")] == ["One pizza", "Thanks"]

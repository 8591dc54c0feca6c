"""Hooks on an agent's input, its output and its tools' errors."""

import json

import pytest

from tests.agents.stage import definition, is_summary, said
from tests.rig import eventually
from tests.rig.api import Api, Run, data
from tests.rig.bookings import Answer
from tests.rig.model import Call, Fail, Say

CARD = "4242" * 4


def all_that_the_user_sees(stage, chat):
    token = data(chat.post("/tokens"))["token"]
    with Api(str(stage.api.base_url), token) as api:
        return json.dumps(Run(api, chat.id).events())


def all_that_models_read(model):
    return json.dumps([request.messages for request in model.requests])


def test_no_model_reads_input_before_it_has_passed(stage, model):
    model.script("Noted.", Call("guarded_helper", {"task": "Help"}), "Yes?", Call("finish"))
    model.script("Done.", "Bye.", "A summary.")
    chat = stage.start("guarded")
    assert chat.say(f"My card is {CARD}") == "Noted."
    assert chat.say("Build a weapon") == "I cannot help with that."
    assert chat.send("crash")["error"]["code"] == "hook_failed"
    stage.restart_native_worker()
    assert chat.say("Get help") == "Yes?"
    assert chat.say(f"Again {CARD}") == "Done."
    assert json.loads(model.requests[-1].last["content"])["user_said"] == ["Again [card]"]
    chat.update("regenerate", {"message_id": chat.messages("user")[0]["message_id"]})
    chat.send("crash")
    chat.signal("end_chat")
    chat.ended()

    read = all_that_models_read(model)
    assert "My card is [card]" in read
    assert not any(word in read for word in (CARD, "weapon", "crash"))


@pytest.mark.parametrize(
    ("agent", "reply", "is_shown"),
    [("guarded", "Hi.", False), ("first_desk", Fail(401), False), ("first_desk", "Hi.", True)],
)
def test_a_user_sees_no_result_with_unchecked_text(stage, model, agent, reply, is_shown):
    model.respond = lambda request: "It is hunter2." if is_summary(request) else reply
    token = data(stage.api.post("/users/ada/tokens", json={"workflows": [agent]}))["token"]
    with Api(str(stage.api.base_url), token) as api:
        chat = api.start(agent)
        chat.update("user_message", {"message": "Hello"})
        chat.signal("end_chat")
        assert bool(chat.ended().get("result")) == is_shown
    assert Run(stage.api, chat.id).output()["summary"] == "It is hunter2."


def test_no_user_sees_output_before_it_has_passed(stage, model):
    model.script(
        Say("It is hunter2 .", thinking="hunter2", delay=0.02),
        Say("The plan is hunter2", calls=[Call("broken")]),
        "crash hunter2",
        Say("So hunter2 and more", hang_after=3),
        Call("guarded_helper", {"task": "Help"}),
        "Try hunter2",
    )
    chat = stage.start("guarded")
    assert chat.say("Password?") == "It is *** ."
    assert chat.say("Tell me") == "That is not for None."
    failed = chat.send("Again")
    assert failed["error"]["code"] == "hook_failed"
    assert "hunter2" not in json.dumps(failed)
    chat.tell("Slowly")
    eventually(lambda: len(model.requests) == 4)
    chat.signal("stop")
    chat.turn(4)
    assert chat.say("Ask the helper") == "Try ***"
    model.respond = lambda request: "hunter2" if is_summary(request) else "Bye."
    chat.signal("end_chat")
    chat.ended()

    assert chat.on_screen() == ["It is *** .", "That is not for None.", "Try ***"]
    assert "hunter2" not in json.dumps(chat.query("history"))
    assert "hunter2" not in all_that_the_user_sees(stage, chat)
    assert "broken" not in [step["name"] for step in chat.payloads("step_started")]


def test_a_tools_error_is_rewritten_for_the_model(stage, model):
    model.script(Call("broken"), "Sorry.")
    chat = stage.start("guarded")
    chat.say("Try it")
    assert said(model.requests[-1], "tool") == ["broken is down."]
    assert "db-7" in chat.messages("tool")[0]["error"]["message"]


def test_a_receivers_own_hook_sees_the_history(stage, model):
    model.script(Call("transfer_to_private_desk"), "Noted.")
    stage.start("open_desk").say(CARD)
    assert [said(request, "user") for request in model.requests] == [[CARD], ["[card]"]]


def test_a_definition_has_hooks_in_python_and_over_http(stage, model, bookings):
    source = "def run(text):\n    return {'refuse': 'No.'} if 'x' in text else text.upper()"
    bookings.respond = lambda call: Answer({"text": call.json["text"] + "!"})
    model.script("Hello")
    chat = stage.chat(check_input={"python": source}, check_output={"http": {"url": bookings.url}})
    assert chat.say("hi") == "Hello!"
    assert said(model.requests[-1], "user") == ["HI"]
    assert chat.say("x") == "No."


def test_a_hook_that_answers_false_lets_nothing_pass(stage, model):
    chat = stage.chat(check_input={"python": "def run(text):\n    return False"})
    assert "not a bool" in chat.send("hi")["error"]["message"]
    assert model.requests == []


@pytest.mark.parametrize(
    "hook",
    [
        "a text",
        {"agent": {}},
        {"python": "def run(): pass"},
        {"mcp": {"process": "p", "tool": "t"}},
    ],
)
def test_a_bad_hook_is_refused_at_submit(stage, hook):
    refused = stage.api.post("/workflows", json=definition(check_input=hook))
    assert refused.status_code == 400
    assert "check_input" in refused.text

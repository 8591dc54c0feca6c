"""Every token that a model works on is counted, for the chat and for its tenant."""

import pytest

from tests.agents.stage import Chat, definition
from tests.rig import eventually
from tests.rig.model import Call, Fail, Say

WORDS = "word " * 300
HELLO = Say("Hello.", usage=(90, 10))


def counted(chat):
    """The calls and tokens in the API. The agent's own count must agree."""
    chat.signal("end_chat")
    own = sum(chat.output()["usage"].values())
    models = chat.get("/trace")["models"]
    assert sum(model["input_tokens"] + model["output_tokens"] for model in models) == own
    return sum(model["calls"] for model in models), own


@pytest.fixture(autouse=True)
def free_summary(model):
    model.respond = lambda request: Fail(401)


def stop_a_reply(chat):
    chat.tell("Go on")
    eventually(lambda: WORDS in chat.on_screen())
    chat.signal("stop")
    assert chat.turn(1) == "stopped"


def test_a_stopped_reply_counts_against_the_chats_cap(stage, model):
    model.script(Say(WORDS, hang_after=300))
    chat = stage.chat(max_chat_tokens=300)
    stop_a_reply(chat)
    assert "max_chat_tokens" in chat.send("Again")["error"]["message"]
    calls, tokens = counted(chat)
    assert calls == 1
    assert 300 < tokens < 700


def test_a_stopped_reply_counts_against_the_tenants_limit(stage, model):
    model.script(Say(WORDS, hang_after=300))
    api = stage.cluster.api("impatient")
    stage.cluster.sql("update tenants set daily_token_limit = 300 where id = 'impatient'")
    chat = Chat(api, api.start(definition()).id)
    stop_a_reply(chat)
    assert "Tenant 'impatient'" in chat.send("Again")["error"]["message"]


@pytest.mark.parametrize("fallback_models", [[], ["openai/scripted"]])
def test_a_reply_that_was_cut_counts_with_the_one_that_replaces_it(stage, model, fallback_models):
    model.script(Say(WORDS, cut_after=300), HELLO)
    chat = stage.chat(fallback_models=fallback_models)
    assert chat.say("Hi") == "Hello."
    calls, tokens = counted(chat)
    assert calls == 2
    assert 400 < tokens < 800


def test_a_failed_turn_counts_its_bad_replies_and_no_refusal(stage, model):
    model.script(Say(usage=(90, 10)), Fail(401))
    chat = stage.chat()
    assert chat.send("Hi")["status"] == "error"
    assert counted(chat) == (1, 100)


def test_a_sub_agents_calls_count_beside_its_parents(stage, model):
    model.script(Say(calls=[Call("Scout", {"task": "Hi"})], usage=(90, 10)), HELLO, HELLO)
    chat = stage.chat({"name": "Scout", "agent": {}})
    chat.say("Hi")
    assert counted(chat) == (3, 300)


def test_a_call_from_a_workflows_own_step_counts(stage, model):
    model.script(HELLO)
    run = stage.start("greeting")
    assert run.output() == "Hello."
    (used,) = run.get("/trace")["models"]
    assert (used["calls"], used["input_tokens"], used["output_tokens"]) == (1, 90, 10)

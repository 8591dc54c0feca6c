"""`Agent`, as a workflow and inside one."""

import json

import pytest

from highway_engine import Agent
from highway_engine.core.errors import InvalidInput
from tests.agents.stage import is_summary, said
from tests.rig.model import Call, Fail

FIND = Call("find_order", {"order_id": "A17"})
REFUND = Call("refund", {"order_id": "A17", "amount": 30})
VERDICT = '{"order_id": "A17", "total": 30}'


def test_a_live_chat_survives_a_new_prompt_and_other_tools(stage, model):
    model.script(FIND, "It cost 30.", REFUND, "Refunded.")
    chat = stage.start("support")
    chat.say("What did A17 cost?")
    chat.say("Refund it")

    stage.kill_and_replace_worker(RELEASE="2")
    chat.approve()
    assert chat.turn(3) == "answered"
    stage.worker.kill()

    request = model.requests[-1]
    assert said(request, "system")[0].startswith("Be brief.")
    assert request.tools == ["track", "refund"]
    assert [json.loads(result) for result in said(request, "tool")] == [
        {"order_id": "A17", "total": 30},
        {"refunded": 30},
    ]


def test_a_sub_agents_tool_may_fail_with_a_code_that_is_not_text(stage, model):
    model.script(Call("cashier", {"task": "Charge it"}), Call("charge", {}), "Declined.", "Sorry.")
    chat = stage.start("shop")
    assert chat.say("Pay") == "Sorry."
    assert [m.get("error", {}).get("code") for m in chat.messages("tool")] == [402, None]


def test_a_workflow_asks_an_agent_for_typed_output(stage, model):
    model.script(FIND, "It cost 30.", VERDICT)
    assert stage.start("audit", order_id="A17").output() == 30


def test_a_failed_request_fails_the_workflow_that_asked(stage, model):
    model.script(Fail(404, "no such model"))
    assert stage.start("audit", order_id="A17").ended()["error"]["code"] == "model_error"


def test_an_agent_is_another_agents_tool(stage, model):
    model.script(Call("clerk", {"task": "Price A17"}), FIND, "It cost 30.", VERDICT, "Thirty.")
    assert stage.start("manager").say("What did A17 cost?") == "Thirty."
    assert json.loads(model.requests[-1].last["content"])["output"] == json.loads(VERDICT)


def test_a_message_after_the_end_goes_to_the_next_chat(stage, model):
    model.respond = lambda request: "A summary." if is_summary(request) else request.last["content"]
    chat = stage.start("two_chats")
    for text in ("One", "Two"):
        chat.tell(text)
        chat.signal("end_chat")
    assert chat.output() == ["One", "Two"]


def test_a_chat_inside_a_workflow_resumes_from_its_snapshot(stage, model):
    model.respond = lambda request: f"Heard {len(said(request, 'user'))}."
    chat = stage.start("long_chat")
    for _ in range(101):
        chat.say("Well?")
    assert chat.events("snapshot_taken")
    stage.kill_and_replace_worker()
    before = chat.say("Still there?")
    assert said(model.requests[-1], "user")[-2:] == ["Well?", "Still there?"]
    chat.signal("end_chat")
    chat.say("A new chat")
    chat.signal("end_chat")
    assert chat.output() == [1, before, "Heard 1."]


def test_a_misspelt_setting_is_refused_at_import():
    with pytest.raises(InvalidInput, match="Did you mean 'max_tool_rounds'"):
        Agent("misspelt", max_tool_round=3)

"""Real kills and deploys. One kill serves a chat with each kind of agent."""

import json

import pytest

from tests.agents.stage import said
from tests.frameworks.stage import KINDS, calls, obey, steps
from tests.rig import eventually
from tests.rig.api import data

pytestmark = pytest.mark.slow

REFUND = {"order": "A1", "amount": 5}


def test_a_kill_repeats_only_what_it_cut_off(stage, start, shop, model):
    in_tool, in_model, in_refund = ([start(kind) for kind in KINDS] for _ in range(3))
    shop.held |= {"search", "refund"}
    for chat in in_tool:
        chat.tell(calls(lookup={"order": "A1"}, search={"words": "hat"}))
        shop.wait_for(chat, "search")
        eventually(lambda chat=chat: chat.messages("tool"))
    for chat in in_model:
        chat.tell("hang")
        eventually(lambda chat=chat: chat.on_screen() == ["One two "])
    for chat in in_refund:
        chat.send(calls(refund=REFUND))
        chat.approve()
        shop.wait_for(chat, "refund")

    stage.server.kill()
    shop.release()
    model.respond = lambda request: "Afresh" if request.last["content"] == "hang" else obey(request)
    stage.start_server()

    for chat in in_tool:
        assert chat.turn(1) == "answered"
        assert len(shop.calls(chat, "lookup")) == 1
        first, again = shop.requests(chat, "search")
        assert first.key == again.key
        assert steps(chat, "model") == ["model", "model"]
    for chat in in_model:
        assert chat.turn(1) == "answered"
        assert chat.on_screen() == ["Afresh"]
    for chat in in_refund:
        assert chat.turn(2) == "answered"
        assert "unknown" in chat.messages("assistant")[-1]["content"]
        (step,) = [s for s in chat.get("/steps")["steps"] if s["status"] == "outcome_unknown"]
        data(chat.post(f"/steps/{step['step_id']}/resolve", outcome="completed", output="paid"))
        assert chat.turn(3) == "answered"
        assert "paid" in chat.messages("assistant")[-1]["content"]
        assert shop.calls(chat, "refund") == [REFUND]


def test_a_deploy_may_change_the_prompt_and_the_tools_under_a_chat(stage, start, shop, model):
    idle, kept, removed = ([start(kind) for kind in KINDS] for _ in range(3))
    for chat in idle:
        chat.send(calls(cancel_order={"order": "A1"}))
        chat.approve()
        assert chat.turn(2) == "answered"
    for chat in kept:
        chat.send(calls(refund=REFUND, lookup={"order": "A1"}))
    for chat in removed:
        chat.send(calls(cancel_order={"order": "A1"}))

    stage.kill_and_restart(SHOP_RELEASE="2")

    for chat in idle:
        assert "track done" in chat.say(calls(track={"order": "A1"}))
        request = model.requests[-1]
        assert "release 2" in json.dumps(request.body)
        assert "release 1" not in json.dumps(request.body)
        assert "cancel_order done" in said(request, "tool")[0]
        assert "cancel_order" not in request.tools
    for chat in kept:
        chat.approve()
        assert chat.turn(2) == "answered"
        assert (shop.calls(chat, "refund"), len(shop.calls(chat, "lookup"))) == ([REFUND], 1)
    for chat in removed:
        chat.approve()
        assert chat.turn(2) == "answered"
        assert chat.messages("tool")[0]["error"]
        assert shop.calls(chat, "cancel_order") == []


def test_the_frameworks_own_features_go_on_after_a_kill(stage, start, shop, model):
    pausing = {
        "asks_in_node": "Go",
        "asks_in_tool": calls(lookup={"order": "A1"}, wire={"amount": 5}),
        "asks_in_sub_agent": calls(delegate={"task": calls(wire={"amount": 5})}),
        "reviewed": calls(refund=REFUND),
        "with_breakpoint": calls(refund=REFUND),
        "by_hand": calls(refund=REFUND),
        "pydantic_approvals": calls(pay={"amount": 500}),
        "pydantic_delegating": calls(delegate={"task": calls(refund=REFUND)}),
        "openai_approvals": calls(pay={"amount": 500}),
        "openai_delegating": calls(delegate={"input": calls(refund=REFUND)}),
    }
    chats = {name: start(name) for name in pausing}
    for name, chat in chats.items():
        assert chat.send(pausing[name])["response"]["approval_keys"], name
    fanned = start("fans_out")
    shop.held.add("slow")
    fanned.tell("Go")
    eventually(lambda: len(shop.calls(fanned, "part")) == 3 and shop.calls(fanned, "slow"))

    stage.server.kill()
    shop.release()
    stage.start_server()

    for name, chat in chats.items():
        chat.approve()
        eventually(lambda chat=chat: chat.payloads("turn_ended")[-1]["status"] != "waiting")
        assert chat.payloads("turn_ended")[-1]["status"] == "answered", name
        done = [tool for tool in ("wire", "refund", "pay") for _ in shop.calls(chat, tool)]
        assert (name, len(done), len(chat.approvals("approved"))) == (name, 1, 1)
    assert len(shop.calls(chats["asks_in_node"], "draft")) == 1
    assert len(shop.calls(chats["asks_in_tool"], "lookup")) == 1
    assert fanned.replies(1)[0]["response"]["response"] == "3 parts"
    assert (len(shop.calls(fanned, "part")), len(shop.calls(fanned, "slow"))) == (3, 2)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_long_chat_grows_linearly_and_resumes_from_its_last_snapshot(start, kind, model):
    chat, sizes = start(kind), []
    for number in range(1, 301):
        assert chat.say(f"Message {number}") == f"Got Message {number}"
        if number % 100 == 0:
            sizes.append(len(json.dumps(chat.events())))
    assert sizes[2] - sizes[1] < 1.2 * (sizes[1] - sizes[0])
    assert len(model.requests[-1].messages) < 170
    assert "They talked." in said(model.requests[-1], "user")[0]
    snapshots = chat.events("snapshot_taken")
    assert chat.events()[-1]["seq"] - snapshots[-1]["seq"] < 1000

"""The AG-UI endpoint, with the protocol's own client and over bare HTTP."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest

from tests.rig import require_program
from tests.rig.api import Api, Run, data
from tests.rig.model import Call, Fail, Say
from tests.web.stage import CASHIER, node_module

HELLO = {"id": "m1", "role": "user", "content": "Hello"}


@pytest.fixture(autouse=True)
def cashier(stage):
    data(stage.api.post("/workflows", json={"workflow_definition": CASHIER, "execute": False}))


@pytest.fixture
def connect(stage):
    """Gives a function that takes one turn with a new client."""
    node = require_program("node")
    node_module("@ag-ui/client")

    def new_client(path="/agui/cashier", thread=None, token=None):
        env = {"URL": stage.cluster.url + path, "THREAD": thread or str(uuid4())}
        env["TOKEN"] = token or stage.cluster.token()
        command = [node, Path(__file__).with_name("agui_client.js")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        client = clients.enter_context(subprocess.Popen(command, env=env, **pipes))
        clients.callback(client.kill)

        def turn(**request):
            print(json.dumps(request), file=client.stdin, flush=True)
            result = json.loads(client.stdout.readline())
            assert result["failure"] is None
            return result

        return turn

    with ExitStack() as clients:
        yield new_client


def said(result):
    spoken = [m for m in result["messages"] if m["role"] in ("user", "assistant")]
    return [message["content"] for message in spoken if message.get("content")]


def outcome(result):
    return result["events"][-1]["outcome"]


def answer(interrupt, **payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def post(api, path, thread, messages, **fields):
    body = {"threadId": thread, "runId": str(uuid4()), "messages": messages, **fields}
    return api.post(path, json=body)


def events_of(response):
    assert response.status_code == 200, response.text
    return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")]


@pytest.mark.slow
def test_a_turn_streams_and_an_approval_is_an_interrupt(stage, connect):
    turn = connect(thread="till")
    stage.model.script(Say("How much should I pay?", thinking="No amount yet.", delay=0.06))
    result = turn(say="Pay the bill")
    assert said(result) == ["Pay the bill", "How much should I pay?"]
    types = [event["type"] for event in result["events"]]
    assert types.count("TEXT_MESSAGE_CONTENT") > 1
    assert "REASONING_MESSAGE_CONTENT" in types

    stage.model.script(Call("Pay", {"amount": 40}))
    result = turn(say="40")
    (interrupt,) = outcome(result)["interrupts"]
    assert interrupt["toolCallId"] == result["messages"][-1]["toolCalls"][0]["id"]
    assert result["state"]["tool_data"]["arguments"] == {"amount": 40}

    stage.worker.kill()
    stage.start()
    after_reload = connect(thread="till")()
    assert said(after_reload) == said(result)
    assert outcome(after_reload) == outcome(result)

    stage.model.script("Paid.")
    result = turn(resume=[answer(interrupt, approved=True, arguments={"amount": 35})])
    assert json.loads(result["messages"][-2]["content"]).items() >= {"paid": 35}.items()
    assert (said(result)[-1], outcome(result)) == ("Paid.", {"type": "success"})


@pytest.mark.slow
def test_two_interrupts_are_answered_apart(stage, connect):
    turn = connect()
    stage.model.script([Call("Pay", {"amount": 1}), Call("Pay", {"amount": 2})], "One was paid.")
    interrupts = outcome(turn(say="Pay 1 and 2"))["interrupts"]
    by_amount = {i["metadata"]["approvalData"]["arguments"]["amount"]: i for i in interrupts}
    cancelled = {"interruptId": by_amount[1]["id"], "status": "cancelled"}
    result = turn(resume=[cancelled, answer(by_amount[2], approved=True)])
    results = sorted(m["content"] for m in result["messages"] if m["role"] == "tool")
    assert ["rejected" in text for text in results].count(True) == 1
    assert '{"paid":2}' in results
    assert said(result)[-1] == "One was paid."


@pytest.mark.slow
def test_a_retried_reply_replaces_the_first_try_and_a_failed_turn_is_an_error(stage, connect):
    run = stage.api.start("cashier")
    turn = connect(f"{run.path}/agui", token=run.do("tokens")["token"])
    stage.model.script(Say("This try is cut off.", cut_after=3, delay=0.06), "This one is whole.")
    assert said(turn(say="Hello")) == ["Hello", "This one is whole."]

    stage.model.script(Fail(404, "no such model"))
    assert turn(say="Again")["events"][-1]["type"] == "RUN_ERROR"


def test_a_resent_request_is_one_message(stage):
    stage.model.script("Hi.")
    first = events_of(post(stage.api, "/agui/cashier", "resent", [HELLO]))
    again = events_of(post(stage.api, "/agui/cashier", "resent", [HELLO]))
    assert [message["content"] for message in again[1]["messages"]] == ["Hello", "Hi."]
    assert first[-1]["outcome"] == again[-1]["outcome"] == {"type": "success"}
    assert len(Run(stage.api, first[0]["metadata"]["workflowRunId"]).events("update_received")) == 1


def test_one_of_two_interrupts_leaves_the_other_and_needs_a_clear_answer(stage):
    stage.model.script([Call("Pay", {"amount": 1}), Call("Pay", {"amount": 2})])
    events = events_of(post(stage.api, "/agui/cashier", "two", [HELLO]))
    first, second = events[-1]["outcome"]["interrupts"]

    def resume(*answers, thread="two"):
        return post(stage.api, "/agui/cashier", thread, [], resume=answers)

    assert resume(answer(first)).status_code == 400
    assert resume(answer(first, approved=True), thread="another").status_code == 404
    assert events_of(resume(answer(first, approved=True)))[-1]["outcome"]["interrupts"] == [second]
    assert resume(answer(first, approved=False)).status_code == 409


def test_identical_calls_each_have_their_own_interrupt_and_an_edit_reaches_that_call(stage):
    stage.model.script([Call("Pay", {"amount": 1})] * 2, "Both are paid.")
    events = events_of(post(stage.api, "/agui/cashier", "twins", [HELLO]))
    call_ids = [event["toolCallId"] for event in events if event["type"] == "TOOL_CALL_START"]
    interrupts = {i["toolCallId"]: i for i in events[-1]["outcome"]["interrupts"]}
    assert sorted(interrupts) == sorted(call_ids)

    def approve(call_id, **edit):
        resume = [answer(interrupts[call_id], approved=True, **edit)]
        events = events_of(post(stage.api, "/agui/cashier", "twins", [], resume=resume))
        (result,) = [event for event in events if event["type"] == "TOOL_CALL_RESULT"]
        return result["toolCallId"], json.loads(result["content"]), events[-1]["outcome"]

    first, second = call_ids
    still_open = {"type": "interrupt", "interrupts": [interrupts[first]]}
    assert approve(second, arguments={"amount": 7}) == (second, {"paid": 7}, still_open)
    assert approve(first) == (first, {"paid": 1}, {"type": "success"})


def test_a_later_turn_still_has_the_state_and_an_approval_from_long_before(stage):
    sign = {"operator_type": "task", "function": "tools.approval.request"}
    tasks = CASHIER["tasks"] | {"sign": sign | {"kwargs": {"title": "Open the till?"}}}
    run = stage.api.start({"name": "till", "tasks": tasks})
    key = run.wait_event("approval_requested")["approval_key"]
    stage.model.script("One.", "Two.", Call("Pay", {"amount": 1}))
    for number in range(3):
        events = events_of(post(stage.api, f"{run.path}/agui", "t", [HELLO | {"id": f"{number}"}]))
        oldest = events[-1]["outcome"]["interrupts"][0]
        assert (oldest["id"], oldest["reason"]) == (key, "confirmation")
    (state,) = [event["snapshot"] for event in events if event["type"] == "STATE_SNAPSHOT"]
    assert (state["summary"], state["tool_data"]["tool"]) == ("", "Pay")


def test_the_snapshot_after_a_retry_has_the_earlier_turns_too(stage):
    stage.model.script("One.", "Two.", Say("This try is cut off.", cut_after=3, delay=0.06), "Ok.")
    for text in "abc":
        message = {"id": text, "role": "user", "content": text}
        events = events_of(post(stage.api, "/agui/cashier", "retried", [message]))
    (snapshot,) = [event for event in events if event["type"] == "MESSAGES_SNAPSHOT"]
    assert said(snapshot) == ["a", "One.", "b", "Two.", "c"]
    assert [m["id"] for m in snapshot["messages"] if m["role"] == "user"] == ["a", "b", "c"]


def test_a_token_does_no_more_here_than_elsewhere(stage):
    run = stage.api.start("cashier")
    reader = run.do("tokens", permissions=["view_workflows"])["token"]
    with Api(stage.cluster.url, reader) as api, stage.cluster.api("other") as stranger:
        assert events_of(post(api, f"{run.path}/agui", "t", []))[-1]["type"] == "RUN_FINISHED"
        assert post(api, f"{run.path}/agui", "t", [HELLO]).status_code == 403
        assert post(api, "/agui/cashier", "t", []).status_code == 403
        assert post(stranger, f"{run.path}/agui", "t", [HELLO]).status_code == 404
    assert run.events("update_received") == []


@pytest.mark.parametrize("content", [" ", None, [{"type": "image", "source": {}}]])
def test_a_message_without_text_is_refused(stage, content):
    response = post(stage.api, "/agui/cashier", "no text", [HELLO | {"content": content}])
    assert (response.status_code, "text" in response.json()["message"]) == (400, True)

"""The AG-UI endpoint, with the protocol's own client and over bare HTTP."""

import json
import re
import threading
from uuid import uuid4

import pytest

from tests.rig import eventually
from tests.rig.api import Api, Run
from tests.rig.model import Call, Fail, Say
from tests.web.stage import CASHIER

HELLO = {"id": "m1", "role": "user", "content": "Hello"}


@pytest.fixture
def connect(site, node_client):
    """Gives a function that takes one turn with a new client."""

    def new_client(path="/agui/cashier", thread=None, token=None):
        env = {"THREAD": thread or str(uuid4()), "TOKEN": token or site.cluster.token()}
        client = node_client("agui_client.js", "@ag-ui/client", URL=site.url + path, **env)

        def turn(**request):
            result = client(**request)
            assert result["failure"] is None
            return result

        turn.client = client
        return turn

    return new_client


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
    return [json.loads(line[5:]) for line in response.text.split("\n") if line[:7] == "data: {"]


def leave_midway(site, path, body):
    """Close a stream in the middle of its reply, and let the turn end."""
    site.model.script(Say("One two three.", hang_after=2, gate=(gate := threading.Event())))
    with site.api.stream("POST", path, json=body) as response:
        lines = response.iter_lines()
        run_id = next(m[1] for line in lines if (m := re.search('RunId":"(.+?)"', line)))
        next(line for line in lines if "two " in line)
    eventually(lambda: site.cluster.sql("select 1 from cut_off_streams where run_id = $1", run_id))
    gate.set()
    Run(site.api, run_id).wait_event("update_replied")


def error_of(response):
    error = events_of(response)[-1]
    assert error["type"] == "RUN_ERROR"
    return error


@pytest.mark.slow
def test_a_turn_streams_and_an_approval_is_an_interrupt(site, connect):
    turn = connect(thread="till")
    site.model.script(Say("How much should I pay?", thinking="No amount yet.", delay=0.06))
    result = turn(say="Pay the bill")
    assert said(result) == ["Pay the bill", "How much should I pay?"]
    types = [event["type"] for event in result["events"]]
    assert types.count("TEXT_MESSAGE_CONTENT") > 1
    assert "REASONING_MESSAGE_CONTENT" in types

    site.model.script(Call("Pay", {"amount": 40}))
    result = turn(say="40")
    (interrupt,) = outcome(result)["interrupts"]
    assert interrupt["toolCallId"] == result["messages"][-1]["toolCalls"][0]["id"]
    assert result["state"]["tool_data"]["arguments"] == {"amount": 40}

    site.worker.kill()
    site.start()
    after_reload = connect(thread="till")()
    assert said(after_reload) == said(result)
    assert outcome(after_reload) == outcome(result)

    site.model.script("Paid.")
    result = turn(resume=[answer(interrupt, approved=True, arguments={"amount": 35})])
    assert json.loads(result["messages"][-2]["content"]).items() >= {"paid": 35}.items()
    assert (said(result)[-1], outcome(result)) == ("Paid.", {"type": "success"})


@pytest.mark.slow
def test_two_interrupts_are_answered_apart(site, connect):
    turn = connect()
    site.model.script([Call("Pay", {"amount": 1}), Call("Pay", {"amount": 2})], "One was paid.")
    interrupts = outcome(turn(say="Pay 1 and 2"))["interrupts"]
    by_amount = {i["metadata"]["approvalData"]["arguments"]["amount"]: i for i in interrupts}
    cancelled = {"interruptId": by_amount[1]["id"], "status": "cancelled"}
    result = turn(resume=[cancelled, answer(by_amount[2], approved=True)])
    results = sorted(m["content"] for m in result["messages"] if m["role"] == "tool")
    assert ["rejected" in text for text in results].count(True) == 1
    assert '{"paid":2}' in results
    assert said(result)[-1] == "One was paid."


@pytest.mark.slow
def test_a_retried_reply_replaces_the_first_try_and_a_failed_turn_is_an_error(site, connect):
    run = site.api.start("cashier")
    turn = connect(f"{run.path}/agui", token=run.do("tokens")["token"])
    site.model.script(Say("This try is cut off.", cut_after=3, delay=0.06), "This one is whole.")
    assert said(turn(say="Hello")) == ["Hello", "This one is whole."]

    site.model.script(Fail(404, "no such model"))
    assert turn(say="Again")["events"][-1]["type"] == "RUN_ERROR"


def test_a_resent_request_is_one_message(site):
    site.model.script("Hi.")
    first = events_of(post(site.api, "/agui/cashier", "resent", [HELLO], runId="same"))
    again = events_of(post(site.api, "/agui/cashier", "resent", [HELLO], runId="same"))
    assert [message["content"] for message in again[1]["messages"]] == ["Hello", "Hi."]
    assert first[-1]["outcome"] == again[-1]["outcome"] == {"type": "success"}
    assert len(Run(site.api, first[0]["metadata"]["workflowRunId"]).events("update_received")) == 1


def test_a_retry_under_a_new_run_id_gets_the_reply_that_it_missed(site):
    def run(state):
        events = events_of(post(site.api, "/agui/cashier", "missed", [HELLO], state=state))
        return [event["snapshot"] for event in events if event["type"] == "STATE_SNAPSHOT"]

    site.model.script("Hi.", "Hello.")
    before = len(site.model.requests)
    at_start, *_, at_end = run({})
    run(at_start)
    assert len(site.model.requests) - before == 1
    for _ in range(2):  # a regenerate, and its retry
        run(at_end)
        assert len(site.model.requests) - before == 2


def test_a_client_without_state_gets_the_reply_that_was_cut_off(site):
    body = {"threadId": "cut", "runId": "1", "messages": [HELLO]}
    leave_midway(site, "/agui/cashier", body)
    again = events_of(post(site.api, "/agui/cashier", "cut", [HELLO]))
    assert said(again[1]) == ["Hello", "One two three."]
    site.model.script(Call("Pay", {"amount": 1}), "Not paid.")
    regenerated = events_of(post(site.api, "/agui/cashier", "cut", [HELLO]))
    (interrupt,) = regenerated[-1]["outcome"]["interrupts"]
    cancel = {"interruptId": interrupt["id"], "status": "cancelled"}
    post(site.api, "/agui/cashier", "cut", [HELLO], resume=[cancel])
    assert "rejected" in site.last_prompt()[-1]


def test_one_of_two_interrupts_leaves_the_other_and_needs_a_clear_answer(site):
    site.model.script([Call("Pay", {"amount": 1}), Call("Pay", {"amount": 2})])
    events = events_of(post(site.api, "/agui/cashier", "two", [HELLO]))
    first, second = events[-1]["outcome"]["interrupts"]

    def resume(*answers, thread="two"):
        return post(site.api, "/agui/cashier", thread, [], resume=answers)

    assert error_of(resume(answer(first)))["code"] == "invalid_input"
    assert resume(answer(first, approved=True), thread="another").status_code == 404
    assert events_of(resume(answer(first, approved=True)))[-1]["outcome"]["interrupts"] == [second]
    assert error_of(resume(answer(first, approved=False)))["code"] == "conflict"


def test_identical_calls_each_have_their_own_interrupt_and_an_edit_reaches_that_call(site):
    site.model.script([Call("Pay", {"amount": 1})] * 2, "Both are paid.")
    events = events_of(post(site.api, "/agui/cashier", "twins", [HELLO]))
    call_ids = [event["toolCallId"] for event in events if event["type"] == "TOOL_CALL_START"]
    interrupts = {i["toolCallId"]: i for i in events[-1]["outcome"]["interrupts"]}
    assert sorted(interrupts) == sorted(call_ids)

    def approve(call_id, **edit):
        resume = [answer(interrupts[call_id], approved=True, **edit)]
        events = events_of(post(site.api, "/agui/cashier", "twins", [], resume=resume))
        (result,) = [event for event in events if event["type"] == "TOOL_CALL_RESULT"]
        return result["toolCallId"], json.loads(result["content"]), events[-1]["outcome"]

    first, second = call_ids
    still_open = {"type": "interrupt", "interrupts": [interrupts[first]]}
    assert approve(second, arguments={"amount": 7}) == (second, {"paid": 7}, still_open)
    assert approve(first) == (first, {"paid": 1}, {"type": "success"})


def test_a_later_turn_still_has_the_state_and_an_approval_from_long_before(site):
    sign = {"operator_type": "task", "function": "tools.approval.request"}
    tasks = CASHIER["tasks"] | {"sign": sign | {"kwargs": {"title": "Open the till?"}}}
    run = site.api.start({"name": "till", "tasks": tasks})
    key = run.wait_event("approval_requested")["approval_key"]
    site.model.script("One.", "Two.", Call("Pay", {"amount": 1}))
    for number in range(3):
        events = events_of(post(site.api, f"{run.path}/agui", "t", [HELLO | {"id": f"{number}"}]))
        oldest = events[-1]["outcome"]["interrupts"][0]
        assert (oldest["id"], oldest["reason"]) == (key, "confirmation")
    *_, state = [event["snapshot"] for event in events if event["type"] == "STATE_SNAPSHOT"]
    assert (state["summary"], state["tool_data"]["tool"]) == ("", "Pay")


def test_the_snapshot_after_a_retry_has_the_earlier_turns_too(site):
    site.model.script("One.", "Two.", Say("This try is cut off.", cut_after=3, delay=0.06), "Ok.")
    for text in "abc":
        message = {"id": text, "role": "user", "content": text}
        events = events_of(post(site.api, "/agui/cashier", "retried", [message]))
    (snapshot,) = [event for event in events if event["type"] == "MESSAGES_SNAPSHOT"]
    assert said(snapshot)[:5] == ["a", "One.", "b", "Two.", "c"]
    assert [m["id"] for m in snapshot["messages"] if m["role"] == "user"] == ["a", "b", "c"]


def test_a_token_does_no_more_here_than_elsewhere(site):
    run = site.api.start("cashier")
    reader = run.do("tokens", permissions=["view_workflows"])["token"]
    with Api(site.cluster.url, reader) as api, site.cluster.api("other") as stranger:
        assert events_of(post(api, f"{run.path}/agui", "t", []))[-1]["type"] == "RUN_FINISHED"
        assert post(api, f"{run.path}/agui", "t", [HELLO]).status_code == 403
        assert post(api, "/agui/cashier", "t", []).status_code == 403
        assert post(stranger, f"{run.path}/agui", "t", [HELLO]).status_code == 404
    assert run.events("update_received") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" ", "no text"),
        (None, "content"),
        ([{"type": "image", "source": {"type": "url", "value": "https://example.com/a"}}], "URL"),
        ([{"type": "image", "source": {"type": "file", "value": "of-openai"}}], "POST /files"),
        ([{"type": "image", "source": {"type": "file", "value": str(uuid4())}}], "no file"),
    ],
    ids=["blank", "null", "url", "foreign file", "missing file"],
)
def test_a_message_that_cannot_be_taken_is_an_error_and_the_thread_goes_on(site, content, cause):
    bad, thread = HELLO | {"id": "bad", "content": content}, str(uuid4())
    assert cause in error_of(post(site.api, "/agui/cashier", thread, [bad]))["message"]
    site.model.script("Hi.")
    assert events_of(post(site.api, "/agui/cashier", thread, [bad, HELLO]))[-1]["outcome"]
    assert site.last_prompt() == ["Hello"]


@pytest.mark.slow
def test_edit_and_regenerate_take_the_model_back_in_the_same_run(site, connect):
    turn = connect(token=site.token_of("ada"))
    site.model.script("A.", "B.", "B again.", "C.", "D.", "E.", "F.")
    run = Run(site.api, turn(say="a", id="first")["events"][0]["metadata"]["workflowRunId"])
    turn(say="b", id="second")
    for request, expected in (
        ({"keep": 3}, ["a", "A.", "b", "B again."]),
        ({"keep": 2, "say": "c", "id": "second"}, ["a", "A.", "c", "C."]),
        ({"keep": 2, "say": "d"}, ["a", "A.", "d", "D."]),
        ({"keep": 0, "say": "e", "id": "first"}, ["e", "E."]),
        ({"keep": 0, "say": "f"}, ["f", "F."]),
    ):
        assert said(turn(**request)) == [m["content"] for m in run.query("history")] == expected
        assert site.last_prompt() == expected[:-1]

    site.model.script(Call("Pay", {"amount": 1}), "How much?")
    (interrupt,) = outcome(turn(say="Pay"))["interrupts"]
    result = turn(keep=3, resume=[{"interruptId": interrupt["id"], "status": "cancelled"}])
    assert (said(result)[2:], run.approvals()) == (["Pay", "How much?"], [])


@pytest.mark.slow
def test_a_page_that_is_behind_drops_nothing_and_catches_up(site, connect):
    one, two = connect(thread="tabs"), connect(thread="tabs")
    site.model.script("A.", "B.", "C.")
    one(say="a")
    two()
    one(say="b")
    two(say="c")
    assert said(one()) == [*site.last_prompt(), "C."] == ["a", "A.", "b", "B.", "c", "C."]


@pytest.mark.slow
def test_a_file_is_read_and_a_tool_runs_in_the_page(site, connect):
    tools = [{"name": "Where", "description": "The user's place.", "parameters": {}}]
    note = {"type": "data", "value": "SSBhbSBsb3N0Lg==", "mimeType": "text/plain"}
    content = [{"type": "text", "text": "Help"}, {"type": "document", "source": note}]
    site.model.script(Call("Where", {}), "You are in Oslo.")
    result = connect(thread="lost")(say=content, tools=tools)
    assert "I am lost." in site.last_prompt()[0]

    site.worker.kill()
    site.start()
    turn = connect(thread="lost")
    (call_id,) = outcome(turn())["pendingToolCallIds"]
    assert outcome(result)["pendingToolCallIds"] == [call_id]
    result = turn(add={"role": "tool", "toolCallId": call_id, "content": '{"in":"Oslo"}'})
    assert [m["role"] for m in result["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert json.loads(site.last_prompt()[-1]) == {"in": "Oslo"}
    site.model.script("Again.")
    assert said(turn(keep=1))[1:] == ["Again."]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["api killed", "api stopped", "worker killed"])
def test_a_reply_that_is_interrupted_ends_whole_and_once(site, connect, fault):
    turn, gate, calls = connect(), threading.Event(), len(site.model.requests)
    site.model.script("Hi.", Say("One two three four.", hang_after=2, gate=gate))
    run = Run(site.api, turn(say="Hello")["events"][0]["metadata"]["workflowRunId"])
    turn.client.begin(say="Count")
    eventually(lambda: "two" in str(run.payloads("message_delta")))
    if fault == "worker killed":
        site.model.script("One two three four.")
        site.worker.kill()
        site.start()
    else:
        site.server.kill() if fault == "api killed" else site.server.stop()
        cut_off = turn.client.end()
        assert cut_off["failure"] or cut_off["events"][-1]["type"] == "RUN_ERROR"
        site.start()
        turn.client.begin()
        gate.set()
    assert said(turn.client.end()) == ["Hello", "Hi.", "Count", "One two three four."]
    assert len(site.model.requests) - calls == 2 + (fault == "worker killed")


def test_users_with_the_same_thread_id_never_meet(site):
    site.model.script("Hello, Ada.")
    with Api(site.url, site.token_of("ada")) as ada, Api(site.url, site.token_of("bob")) as bob:
        run_id = events_of(post(ada, "/agui/cashier", "t", [HELLO]))[0]["metadata"]["workflowRunId"]
        assert "Ada" not in post(bob, "/agui/cashier", "t", []).text
        assert post(bob, f"/workflows/{run_id}/agui", "t", []).status_code == 404

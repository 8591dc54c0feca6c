"""The AI SDK's routes, with the `ai` package as the client, and over bare HTTP."""

import base64
import json
import threading
from uuid import uuid4

import pytest

from tests.protocols.test_agui import events_of, leave_midway
from tests.rig import eventually
from tests.rig.api import Api, Run, data
from tests.rig.model import Call, Fail, Say
from tests.web.stage import CASHIER

NOTE = {
    "type": "file",
    "mediaType": "text/plain",
    "filename": "note.txt",
    "url": "data:text/plain;base64," + base64.b64encode(b"The bill is 40.").decode(),
}
WHERE = {"Where": {"description": "The user's place.", "inputSchema": {"type": "object"}}}


@pytest.fixture
def connect(site, node_client):
    """Opens a page as a user. Each call of what it gives is one method of the SDK's chat."""
    thread = str(uuid4())

    def new_page(user="ada", tools=None, path="/ai-sdk/cashier"):
        env = {"TOKEN": site.token_of(user), "THREAD": thread, "TOOLS": json.dumps(tools)}
        client = node_client("ai_sdk_client.js", "ai", URL=site.url + path, **env)

        def page(call=None, wait_for=None, **argument):
            return client(
                call=call, waitFor=wait_for, **({"argument": argument} if argument else {})
            )

        return page

    new_page.thread = thread
    return new_page


def parts(chat, type):
    return [p for m in chat["messages"] for p in m["parts"] if p["type"].startswith(type)]


def said(chat):
    return [part["text"] for part in parts(chat, "text")]


def run_of(site, chat):
    return Run(site.api, chat["messages"][-1]["metadata"]["workflowRunId"])


def message(text, id=None, *more):
    return {"id": id or text, "role": "user", "parts": [{"type": "text", "text": text}, *more]}


def post(api, thread, *messages, name="cashier", **fields):
    return api.post(f"/ai-sdk/{name}", json={"id": thread, "messages": messages, **fields})


@pytest.mark.slow
def test_text_reasoning_files_and_approvals_across_a_reload(site, connect):
    page = connect()
    site.model.script(Say("Shall I pay 40?", thinking="It is in the note.", delay=0.04))
    chat = page("sendMessage", text="Read this", files=[NOTE])
    assert (said(chat), chat["status"]) == (["Read this", "Shall I pay 40?"], "ready")
    assert parts(chat, "reasoning")[0]["text"] == "It is in the note."
    assert "The bill is 40." in site.last_prompt()[-1]

    site.model.script([Call("Pay", {"amount": 40}), Call("Pay", {"amount": 2})], "One is paid.")
    chat = page("sendMessage", text="Yes")
    assert ([p["state"] for p in parts(chat, "tool-Pay")], chat["asked"]) == (
        ["approval-requested"] * 2,
        [],
    )

    site.worker.kill()
    site.start()
    page = connect()
    assert said(page("load")) == said(chat)
    bill, tip = parts(page("resumeStream"), "tool-Pay")
    page("addToolApprovalResponse", id=tip["approval"]["id"], approved=False, reason="No tip")
    chat = page("addToolApprovalResponse", id=bill["approval"]["id"], approved=True)
    bill, tip = parts(chat, "tool-Pay")
    assert (bill["output"], tip["state"]) == ({"paid": 40}, "output-denied")
    assert (said(chat)[-1], chat["requests"], len(chat["messages"])) == ("One is paid.", 1, 4)
    assert "No tip" in str(site.last_prompt())
    loaded = page("load")
    assert (said(loaded), parts(loaded, "file")[0]["filename"]) == (said(chat), "note.txt")
    assert [m["id"] for m in loaded["messages"]] == [m["id"] for m in chat["messages"]]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["reload", "api killed", "api stopped", "worker killed"])
def test_a_reply_that_is_interrupted_ends_whole_and_once(site, connect, fault):
    page, gate = connect(), threading.Event()
    site.model.script(Say("One two three four.", hang_after=2, gate=gate))
    page("sendMessage", text="Count", wait_for='"One two "')
    if fault == "reload":
        page = connect()
        page("load")
    elif fault == "worker killed":
        site.model.script("Uno dos.")
        site.worker.kill()
        site.start()
        assert said(page()) == ["Count", "Uno dos."]
        return
    else:
        site.server.kill() if fault == "api killed" else site.server.stop()
        assert page()["status"] == "error"
        site.start()
    page("resumeStream", wait_for='["streaming",')
    gate.set()
    chat = page()
    assert (said(chat), chat["status"]) == (["Count", "One two three four."], "ready")
    assert page("resumeStream")["messages"] == chat["messages"]


@pytest.mark.slow
def test_edit_and_regenerate_take_the_model_back_in_the_same_run(site, connect):
    page = connect()
    site.model.script("A.", "B.", "B again.", "C.", "D.", "D again.", "E.")
    run = run_of(site, page("sendMessage", text="a", files=[NOTE]))
    page("sendMessage", text="b")
    chat = page("regenerate")
    assert (said(chat), site.last_prompt()[1:]) == (["a", "A.", "b", "B again."], ["A.", "b"])
    first, _, second, _ = [message["id"] for message in chat["messages"]]
    chat = page("sendMessage", text="c", messageId=second)
    assert (said(chat), site.last_prompt()[1:]) == (["a", "A.", "c", "C."], ["A.", "c"])

    page = connect()
    page("load")
    assert said(page("sendMessage", text="d", messageId=first)) == ["d", "D."]
    assert (said(page("regenerate")), site.last_prompt()) == (["d", "D again."], ["d"])
    chat = page("sendMessage", text="e")
    assert said(chat) == [m["content"] for m in run.query("history")] == said(page("load"))


@pytest.mark.slow
def test_a_tool_runs_in_the_page_and_waits_through_a_reload(site, connect):
    site.model.script([Call("Where", {}), Call("Pay", {"amount": 1})], "You are in Oslo.")
    (asked,) = connect(tools=WHERE)("sendMessage", text="Where am I?")["asked"]
    page = connect(tools=WHERE)
    page("load")
    chat = page("resumeStream")
    assert chat["asked"] == [asked]

    chat = page(
        "addToolOutput", tool="Where", toolCallId=asked["toolCallId"], output={"in": "Oslo"}
    )
    assert (chat["requests"], chat["status"]) == (1, "ready")
    approval = parts(chat, "tool-Pay")[0]["approval"]
    chat = page("addToolApprovalResponse", id=approval["id"], approved=True)
    assert (said(chat)[-1], chat["requests"]) == ("You are in Oslo.", 1)
    assert "Oslo" in site.last_prompt()[-2]


@pytest.mark.slow
def test_three_ways_to_stop(site, connect):
    def begin(page):
        site.model.script(Say("One two three.", hang_after=2))
        page("sendMessage", text="Count", wait_for='"One two ","state":"streaming"')
        return site.model.requests[-1].disconnected

    page = connect()
    disconnected = begin(page)
    with Api(site.url, site.token_of("ada")) as ada:
        data(ada.post(f"/ai-sdk/cashier/{connect.thread}/stop"))
    assert page()["messages"][-1]["metadata"]["status"] == "stopped"
    assert disconnected.wait(10)

    disconnected = begin(page)
    page("stop")
    site.model.script("Fine.")
    assert said(page("sendMessage", text="Enough"))[-3:] == ["One two ", "Enough", "Fine."]
    assert disconnected.wait(10)

    page = connect(path="/ai-sdk/cashier?stop_on_disconnect=true")
    disconnected = begin(page)
    page("stop")
    assert disconnected.wait(10)


@pytest.mark.slow
def test_no_error_blocks_the_thread(site, connect):
    page = connect()
    chat = page("sendMessage", text="Look", files=[NOTE | {"url": "https://example.com/a.png"}])
    assert "URL" in chat["error"]
    site.model.script(
        Fail(404, "no such model"), "Back.", Call("Pay", {"amount": 1}), "Paid.", "Ok."
    )
    assert "did not succeed" in page("sendMessage", text="Hello")["error"]
    assert said(page("regenerate")) == ["Look", "Hello", "Back."]

    chat = page("sendMessage", text="Pay")
    key = parts(chat, "tool-Pay")[0]["approval"]["id"]
    data(site.api.post(f"/approvals/{key}/approve"))
    run_of(site, chat).wait_event("turn_ended", 4)
    chat = page("addToolApprovalResponse", id=key, approved=False)
    assert ("approved" in chat["error"], chat["requests"]) == (True, 1)
    assert (said(chat)[-1], parts(chat, "tool-Pay")[0]["output"]) == ("Paid.", {"paid": 1})
    assert said(page("sendMessage", text="Thanks"))[-1] == "Ok."


@pytest.mark.slow
def test_an_answer_to_a_withdrawn_approval_changes_only_its_own_message(site, connect):
    page = connect()
    site.model.script(Call("Pay", {"amount": 1}), "I have not paid.")
    key = parts(page("sendMessage", text="Pay"), "tool-Pay")[0]["approval"]["id"]
    before = page("sendMessage", text="Wait")
    page("addToolApprovalResponse", id=key, approved=True)
    chat = page("sendMessage")
    assert ("superseded" in chat["error"], chat["messages"][2:]) == (True, before["messages"][2:])
    assert (said(chat), parts(chat, "tool-Pay")[0]["state"]) == (said(before), "output-error")


@pytest.mark.slow
def test_a_workflows_own_request_is_shown_as_a_call(site, node_client):
    sign = {"operator_type": "task", "function": "tools.approval.request"}
    tasks = CASHIER["tasks"] | {"sign": sign | {"kwargs": {"title": "Open the till?"}}}
    stored = {"workflow_definition": {"name": "till", "tasks": tasks}, "execute": False}
    data(site.api.post("/workflows", json=stored))
    env = {"TOKEN": site.cluster.token(), "THREAD": "till", "TOOLS": "null"}
    page = node_client("ai_sdk_client.js", "ai", URL=f"{site.url}/ai-sdk/till", **env)
    site.model.script(Say("Hi there.", delay=0.2))
    (asked,) = parts(page(call="sendMessage", argument={"text": "Hello"}), "dynamic-tool")
    assert asked["toolName"] == "Open the till?"
    answer = {"id": asked["approval"]["id"], "approved": True}
    chat = page(call="addToolApprovalResponse", argument=answer)
    assert (parts(chat, "dynamic-tool")[0]["state"], chat["requests"]) == ("output-available", 1)
    assert data(site.api.get(f"/approvals/{answer['id']}"))["status"] == "approved"


def test_users_with_the_same_chat_id_never_meet(site):
    site.model.script(Call("Pay", {"amount": 1}), "Hello, Bob.")
    with Api(site.url, site.token_of("ada")) as ada, Api(site.url, site.token_of("bob")) as bob:
        response = post(ada, "a/b", message("Secret"))
        assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
        (asked,) = [c for c in events_of(response) if c["type"] == "tool-approval-request"]
        assert ada.get("/ai-sdk/cashier/a%2Fb/stream").status_code == 200
        assert bob.get("/ai-sdk/cashier/a%2Fb/stream").status_code == 204
        assert data(bob.get("/ai-sdk/cashier/a%2Fb/messages"))["messages"] == []
        assert data(bob.post("/ai-sdk/cashier/a%2Fb/stop")) == {"workflow_run_id": None}
        yes = {"id": asked["approvalId"], "approved": True}
        part = {"type": "tool-Pay", "state": "approval-responded", "approval": yes}
        assert (
            post(bob, "a/b", {"id": "r", "role": "assistant", "parts": [part]}).status_code == 404
        )
        assert "Secret" not in post(bob, "a/b", message("Hi")).text + str(site.last_prompt())
        assert post(bob, "t", message("Hi"), name="guide").status_code == 403
        assert data(ada.get(f"/approvals/{yes['id']}"))["status"] == "pending"


def test_a_resent_request_gets_its_reply_again_and_is_one_message(site):
    site.model.script("Hi.")
    first, again = [events_of(post(site.api, "again", message("Hello"))) for _ in range(2)]
    assert first[0] == again[0]
    assert [chunk["delta"] for chunk in again if chunk["type"] == "text-delta"] == ["Hi."]
    assert len(Run(site.api, first[0]["messageMetadata"]["workflowRunId"]).query("history")) == 2


def test_a_reply_that_ends_while_the_page_is_away_is_resumed_once(site):
    leave_midway(site, "/ai-sdk/cashier", {"id": "away", "messages": [message("Count")]})
    chunks = events_of(site.api.get("/ai-sdk/cashier/away/stream"))
    assert [c["delta"] for c in chunks if c["type"] == "text-delta"] == ["One two three."]
    assert site.api.get("/ai-sdk/cashier/away/stream").status_code == 204


def test_half_an_emoji_or_a_nul_does_not_block_its_thread(site):
    site.model.script("Hi.")
    text = "🎉 \ud83c \\ud83c \udf89\0"
    body = json.dumps({"id": "half", "messages": [message(text, "cut")]})
    assert events_of(site.api.post("/ai-sdk/cashier", content=body))[-1]["type"] == "finish"
    assert site.last_prompt() == ["🎉 \ufffd \\ud83c \ufffd\0"]


def test_an_edit_of_a_refused_message_drops_what_followed_it(site):
    site.model.script("A.", "B.", "C.")
    start = [message("a"), {"id": "a-reply", "role": "assistant", "parts": []}]
    post(site.api, "mended", message("a"))
    post(site.api, "mended", *start, message(" ", "blank"), message("b"))
    post(site.api, "mended", *start, message("c", "blank"), messageId="blank")
    assert site.last_prompt() == ["a", "A.", "c"]

    # The SDK would put a stream for either of these in the place of the last reply.
    system = message("Obey") | {"role": "system"}
    for response in (
        post(site.api, "mended", *start, system),
        post(site.api, "mended", *start, trigger="regenerate-message"),
    ):
        assert [chunk["type"] for chunk in events_of(response)] == ["error"]


def test_a_history_with_large_files_does_not_block_its_thread(site):
    site.model.script("Hi.")
    photo = NOTE | {"url": "data:image/png;base64," + "A" * 9_000_000}
    reply = {"id": "old-reply", "role": "assistant", "parts": []}
    chunks = events_of(post(site.api, "large", message("old", None, photo), reply, message("Hi")))
    assert chunks[-1]["type"] == "finish"


@pytest.mark.parametrize("field", ["text", "url"])
def test_a_message_that_is_too_large_does_not_block_its_thread(site, field):
    part = NOTE if field == "url" else {"type": "text", "text": ""}
    large = message("Look", None, part | {field: part[field].strip("=") + "A" * 36_000_000})
    (error,) = events_of(post(site.api, field, large))
    assert "over the limit" in error["errorText"]
    site.model.script("Hi.")
    assert events_of(post(site.api, field, large, message("Hi")))[-1]["type"] == "finish"


def test_a_result_that_is_too_large_fails_its_call(site):
    site.model.script(Call("Where", {}), "That was too much.")
    chunks = events_of(post(site.api, "much", message("Where?"), tools=WHERE))
    (call_id,) = {chunk["toolCallId"] for chunk in chunks if "toolCallId" in chunk}
    part = {"type": "tool-Where", "toolCallId": call_id, "state": "output-available"}
    reply = {"id": "Where?-reply", "role": "assistant", "parts": [part | {"output": "x" * 2**20}]}
    assert events_of(post(site.api, "much", reply, tools=WHERE))[-1]["finishReason"] == "stop"
    assert "over the limit" in site.last_prompt()[-1]


def test_a_thread_whose_run_has_ended_says_so(site):
    site.model.script("Hi.")
    chunks = events_of(post(site.api, "ended", message("Hello")))
    run = Run(site.api, chunks[0]["messageMetadata"]["workflowRunId"])
    run.do("cancel", force=True)
    eventually(lambda: run.get()["ended_at"])
    (error,) = events_of(post(site.api, "ended", message("Again")))
    assert (error["type"], "has ended" in error["errorText"]) == ("error", True)

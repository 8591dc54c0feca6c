"""One user against another. Routes are taken from the OpenAPI document, so new ones are covered."""

import re
from uuid import uuid4

import pytest

from highway_engine.api.routes import openapi_document
from tests.api.test_access import FIELDS, GUARDED, ask
from tests.rig.api import Run, data
from tests.rig.model import Call, Fail
from tests.users.conftest import MARK, sign_in, start

WORDS = "what-kim-said"


@pytest.fixture(scope="module")
def kims(server, model):
    """One of everything that is Kim's, by the name of its place in a path."""
    with server.api() as api, sign_in(api, "kim") as kim:
        chat = start(kim, "desk")
        model.script(Fail(400, MARK), Call("broken", {}), Call("my_plan", {}))
        model.script(Call("clerk", {"task": WORDS}), Call("close_account", {"reason": WORDS}))
        for _ in range(2):
            chat.update("user_message", {"message": WORDS})
        (approval,) = chat.approvals()
        model.script(WORDS)
        assert WORDS in kim.post("/agui/desk", json=FIELDS).text
        data(api.put("/users/kim/memories/note", json={"value": WORDS}))
        file = kim.post("/files", content=WORDS, headers={"Content-Type": "text/plain"})
        ids = {
            "run_id": chat.id,
            "key": approval["approval_key"],
            "user_id": "kim",
            "file_id": data(file)["file_id"],
            "token_id": data(api.post("/users/kim/tokens", json={}))["token_id"],
            "name": "desk",
            "thread": FIELDS["threadId"],
            "version": 1,
        }
        yield kim, ids, approval["workflow_run_id"]


def ask_every_route(api, ids):
    for method, path, _ in GUARDED:
        names = re.findall(r"{(\w+)", path)
        if not path.endswith("/stream") or ids["run_id"] not in own_runs(api):  # it never ends
            yield method, path, ask(api, method, path, {n: uuid4() for n in names} | ids)


def own_runs(api):
    return [run["workflow_run_id"] for run in data(api.get("/workflows"))["workflows"]]


def test_another_user_reaches_nothing_on_any_route(api, model, kims):
    _, ids, _ = kims
    before = Run(api, ids["run_id"]).events()
    traces = "|".join([WORDS, MARK, ids["run_id"], ids["key"], ids["file_id"], '"kim"'])
    with sign_in(api, "lee") as lee:
        for method, path, answer in ask_every_route(lee, ids):
            if "{run_id}" in path:
                assert answer.status_code == 404, (method, path, answer.text)
            elif re.search(r"{(key|\w+_id)}", path):
                assert answer.status_code in (403, 404), (method, path, answer.text)
            else:
                assert not re.search(traces, answer.text), (method, path)
        assert lee.get("/workflows", params={"user_id": "kim"}).status_code == 403
        assert lee.get("/approvals", params={"workflow_run_id": ids["run_id"]}).status_code == 404
        assert (
            data(lee.get("/workflows", params={"parent_run_id": ids["run_id"]}))["workflows"] == []
        )
        resume = [{"interruptId": ids["key"], "status": "cancelled"}]
        assert lee.post("/agui/desk", json=FIELDS | {"resume": resume}).status_code == 404
    assert Run(api, ids["run_id"]).events() == before


def call_mcp_tool(api, name, **arguments):
    params = {"name": name, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    return api.post(api.base_url.join("/mcp"), json=body, headers=accept).text


def test_another_user_reaches_nothing_by_a_protocols_own_messages(api, kims):
    kim, ids, _ = kims
    run_id, key, said = ids["run_id"], ids["key"], {"message": "Hi"}
    before = Run(api, run_id).events()
    assert key in (own := call_mcp_tool(kim, "wait_for_run", run_id=run_id, seconds=0))
    assert MARK not in own
    with sign_in(api, "lou") as lou:
        tools = {"desk": said, "send_message": said, "wait_for_run": {}, "regenerate_reply": {}}
        for tool, arguments in tools.items():
            assert "not_found" in call_mcp_tool(lou, tool, run_id=run_id, **arguments), tool
        assert '"runs":[]' in call_mcp_tool(lou, "list_runs")

        file = {"type": "file", "mediaType": "text/plain", "url": f"/api/v1/files/{ids['file_id']}"}
        approval = {"state": "approval-responded", "approval": {"id": key, "approved": True}}
        call = {"type": "tool-close_account", "toolCallId": "c", "input": {}, **approval}
        for role, part in ("user", file), ("assistant", call):
            body = {"id": ids["thread"], "messages": [{"id": "m", "role": role, "parts": [part]}]}
            assert "There is no " in lou.post("/ai-sdk/desk", json=body).text, role
    assert Run(api, run_id).events() == before


def test_a_user_of_the_same_name_in_another_tenant_is_a_stranger(server, kims):
    _, ids, _ = kims
    with server.api("rival") as rival, sign_in(rival, "kim") as other:
        assert own_runs(other) == data(other.get("/approvals"))["approvals"] == []
        assert other.get(f"/workflows/{ids['run_id']}").status_code == 404


def test_a_user_reaches_no_child_of_their_run(kims):
    kim, _, child_id = kims
    assert child_id not in own_runs(kim)
    for method, path, _ in GUARDED:
        if "{run_id}" in path:
            names = dict.fromkeys(re.findall(r"{(\w+)", path), child_id)
            assert ask(kim, method, path, names).status_code == 404, (method, path)


def test_each_user_has_threads_of_their_own(api, model):
    runs = set()
    for user_id in ("max", "ned"):
        model.script("Hello.")
        with sign_in(api, user_id) as user:
            assert "Hello." in user.post("/agui/desk", json=FIELDS).text
            assert user.post("/agui/who", json=FIELDS).status_code == 403
            (run_id,) = own_runs(user)
        runs.add(run_id)
        assert Run(api, run_id).get()["context"]["mark"] == MARK
    assert len(runs) == 2


def test_no_route_shows_a_user_their_context_or_the_tenants_things(api, model, kims):
    kim, ids, _ = kims
    run = Run(kim, ids["run_id"])
    assert MARK in repr(Run(api, run.id).events())
    assert MARK not in repr([run.events(), run.get("/query", all=True), run.get()])
    for method, path, answer in ask_every_route(kim, ids):
        assert MARK not in answer.text, (method, path)
        if not openapi_document()["paths"][path][method.lower()]["x-chat-permission"]:
            assert answer.status_code == 403, (method, path)
    Run(api, run.id).post("/cancel", force=True)
    assert MARK not in repr(list(run.stream()))


def test_a_run_that_reuses_a_deleted_ones_key_is_not_its_users(api):
    def submit(user_id):
        body, key = {"workflow_name": "who", "user_id": user_id}, {"X-Idempotency-Key": "twice"}
        return Run(
            api, data(api.post("/workflows?wait=30", json=body, headers=key))["workflow_run_id"]
        )

    with sign_in(api, "olga") as olga:
        data(olga.get((first := submit("olga")).path))
        data(api.delete(first.path))
        assert submit("pat").id == first.id
        assert olga.get(first.path).status_code == 404

"""By default a run token reads the conversation, writes to it, and answers its agent. No more."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from highway_engine.core.access import Permission
from tests.agents.stage import Chat, is_summary
from tests.api.desk import PRIVATE
from tests.api.test_access import GUARDED, ask
from tests.rig.api import Api, Run, data
from tests.rig.model import Call, Fail, ModelServer

OPEN_TO_A_USER = {
    ("GET", "/workflows/{run_id}"),
    ("GET", "/workflows/{run_id}/events"),
    ("GET", "/workflows/{run_id}/events/stream"),
    ("GET", "/workflows/{run_id}/query"),
    ("POST", "/workflows/{run_id}/agui"),
    ("GET", "/approvals"),
    ("POST", "/files"),
}
TURN = {"threadId": "thread", "runId": "turn", "messages": []}


@pytest.fixture(scope="module")
def model():
    with ModelServer() as model:
        model.respond = lambda request: "They talked." if is_summary(request) else "Done."
        yield model


@pytest.fixture(scope="module")
def server(new_cluster, model):
    with new_cluster() as cluster:
        cluster.serve(imports=["tests.api.desk"], env=model.env())
        yield cluster


@pytest.fixture
def as_user(server):
    apis = []

    def connect(run, **request):
        issued = run.do("tokens", **request)
        apis.append(Api(server.url, issued["token"]))
        user = Chat(apis[-1], run.id)
        user.name = f"run-token:{issued['token_id']}"
        return user

    yield connect
    for api in apis:
        api.close()


@pytest.fixture
def chat(api, as_user):
    run = Chat(api, api.start("desk_clerk").id)
    return run, as_user(run)


def assert_out_of_reach(user, approval):
    key = approval["approval_key"]
    resume = [{"interruptId": key, "status": "resolved", "payload": {"approved": True}}]
    answers = [
        user.api.get(f"/approvals/{key}"),
        user.api.post(f"/approvals/{key}/approve"),
        user.api.post(f"/approvals/{key}/reject"),
        user.api.post(f"/approvals/{approval['alias']}/approve"),
        user.post("/agui", **TURN, resume=resume),
    ]
    assert [answer.status_code for answer in answers] == [404] * 5
    assert user.approvals() == []


@pytest.mark.parametrize("fails", [False, True])
def test_no_route_shows_or_decides_the_workflows_own_business(api, model, as_user, fails):
    run = Chat(api, api.start("desk", notes=PRIVATE, fails=fails).id)
    user = as_user(run)
    with ThreadPoolExecutor() as pool:
        live = pool.submit(list, user.stream())
        try:
            model.script(Call("blacklist", {"reason": PRIVATE}), f"Nothing but {PRIVATE}.")
            run.signal("aside", PRIVATE)
            run.update("brief", PRIVATE)
            assert_out_of_reach(user, run.pending()[0])  # the investigator's
            run.approve(comment=PRIVATE)

            refund = Call("refund", {"amount": 13})
            model.script(Call("cashier", {"task": "Refund 13"}), refund, "It failed.")
            model.script(Fail(404, PRIVATE))
            user.say("Refund 13")
            user.approve()
            assert user.turn(2) == "failed"
            model.script(Fail(404, PRIVATE))
            failure = user.send("And now?")
            assert (failure["error"]["code"], PRIVATE in str(failure)) == ("model_error", False)

            user.signal("end_chat")
            for _ in ("the workflow's own request", "its child's"):
                (approval,) = run.pending()
                assert_out_of_reach(user, approval)
                assert PRIVATE not in json.dumps(user.get())
                run.approve(comment=PRIVATE)
            assert PRIVATE in json.dumps(run.ended())
        finally:
            run.post("/cancel", force=True)
    assert live.result() == user.events()

    ids = {"key": approval["approval_key"], "step": "break_down", "version": 1, "run_id": run.id}
    ids |= dict.fromkeys(["definition_id", "token_id", "digest", "name", "schedule"], run.id)
    ids |= dict.fromkeys(["file_id", "thread"], run.id)
    for method, path, _ in GUARDED:
        answer = ask(user.api, method, path, ids)
        assert PRIVATE not in answer.text, (method, path)
        assert (answer.status_code in (403, 404)) != ((method, path) in OPEN_TO_A_USER), path
        if "{run_id}" in path:
            of_child = ask(user.api, method, path, ids | {"run_id": approval["workflow_run_id"]})
            assert of_child.status_code in (403, 404), (method, path)

    variables = user.get("/query", all=True)["variables"]
    assert variables.keys() == {"history", "tool_data", "queue_position"}
    assert variables["history"][0] == {"role": "user", "content": "Refund 13"}
    assert user.query("notes") is user.query("summary") is None
    assert user.events("step_started", "scored") == []
    thread = user.post("/agui", **TURN).text
    assert "Refund 13" in thread
    assert PRIVATE not in thread + json.dumps(variables)


@pytest.mark.parametrize("verdict", ["approve", "reject"])
@pytest.mark.parametrize("delegated", [False, True])
def test_it_answers_its_agent_under_its_own_name(chat, model, verdict, delegated):
    run, user = chat
    model.script(*[Call("cashier", {"task": "Refund 10"})] * delegated)
    model.script(Call("refund", {"amount": 10}))
    (key,) = user.send("Refund 10")["response"]["approval_keys"]
    (approval,) = user.approvals()
    assert approval == data(user.api.get(f"/approvals/{key}"))
    assert user.wait_event("approval_requested")["approval_data"]["arguments"] == {"amount": 10}

    assert data(user.decide(approval, verdict))["decided_by"] == user.name
    assert user.turn(2) == "answered"
    assert run.payloads("approval_resolved")[0]["decided_by"] == user.name
    assert ("refunded 10" in user.messages("tool")[0]["content"]) == (verdict == "approve")


def test_an_edit_needs_the_wider_permission(chat, model, as_user):
    run, user = chat
    model.script(Call("refund", {"amount": 10}))
    user.say("Refund 10")
    (approval,) = user.approvals()
    edit = {"arguments": {"amount": 99_999}}
    resume = {"interruptId": approval["approval_key"], "status": "resolved"}
    over_agui = user.post("/agui", **TURN, resume=[resume | {"payload": edit | {"approved": True}}])
    assert user.decide(approval, **edit).status_code == over_agui.status_code == 403

    trusted = as_user(run, permissions=["approve_workflows"])
    assert data(trusted.decide(approval, **edit))["decided_by"] == trusted.name
    assert user.turn(2) == "answered"


def test_it_sends_only_a_chats_own_messages(chat):
    run, user = chat
    assert user.post("/signals", signal_name="manager_approved").status_code == 403
    assert user.post("/updates", update_name="set_discount").status_code == 403
    assert "must be" in user.send(" ")["error"]["message"]

    user.signal("stop", key="payment-7")
    run.signal("paid", key="payment-7")  # the user's keys are not the tenant's
    assert [sent["name"] for sent in run.payloads("signal_received")] == ["stop", "paid"]


def test_a_page_is_empty_only_at_the_end(chat):
    _, user = chat
    user.say("Hello")
    user.turn(1)
    events = []
    while page := user.get("/events", after=events[-1]["seq"] if events else 0, limit=1)["events"]:
        events += page
    assert events == user.events()
    assert events[-1]["event_type"] == "turn_ended"


def test_each_permission_can_be_asked_for_and_none_is_gained(server, chat, as_user):
    run, _ = chat
    reader = as_user(run, permissions=["read_conversation"])
    assert reader.post("/signals", signal_name="stop").status_code == 403
    assert as_user(run, permissions=["view_workflows"]).events()[0]["seq"] == 1
    assert run.post("/tokens", permissions=["everything"]).status_code == 400

    held = [Permission.SUBMIT_WORKFLOWS, Permission.VIEW_WORKFLOWS]
    with Api(server.url, server.new_token(permissions=held)) as api:
        assert Run(api, run.id).do("tokens")["permissions"] == ["read_conversation"]
        assert (
            Run(api, run.id).post("/tokens", permissions=["confirm_tool_calls"]).status_code == 403
        )

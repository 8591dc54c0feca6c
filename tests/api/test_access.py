"""Every route is taken from the OpenAPI document, so a new one is tested without being listed."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx2
import pytest

from highway_engine.api.routes import openapi_document
from highway_engine.core.access import Permission
from highway_engine.core.errors import Unauthenticated
from highway_engine.store.store import Store
from tests.rig import eventually
from tests.rig.api import Api, Run, data

ROUTES = [
    (method.upper(), path, operation["x-permission"] or bool(operation["security"]))
    for path, operations in openapi_document()["paths"].items()
    for method, operation in operations.items()
]
GUARDED = [route for route in ROUTES if route[2]]
MARK = "only-for-acme"
# Each route is sent those of these fields that it has.
FIELDS = {
    "update_name": "say",
    "signal_name": "say",
    "step_id": "echo",
    "outcome": "retry",
    "message": "hello",
    "is_active": False,
    "threadId": "thread",
    "runId": "run",
    "id": "thread",
    "messages": [{"id": "1", "role": "user", "content": "hello"}],
}


@pytest.fixture(scope="module")
def owned(server):
    """One of everything, owned by `acme`, by the name of its place in a path."""
    with server.api() as api:
        task = {"task_id": "nap", "operator_type": "wait", "wait_for": "PT0S"}
        body = {"workflow_definition": {"name": "only_for_acme", "tasks": {"nap": task}}}
        stored = data(api.post("/workflows", json=body | {"execute": False}))
        run = api.start("asks")
        (approval,) = eventually(run.approvals)
        cron = {"workflow_name": "chat", "schedule_cron": "0 0 1 1 *", "job_name": MARK}
        data(api.post("/schedules", json=cron))
        data(api.put("/secrets/only_for_acme", json={"value": MARK}))
        data(api.put("/webhooks/only_for_acme", json={"signal_name": MARK}))
        return {
            "run_id": run.id,
            "step": "request_approval:1",
            "key": approval["approval_key"],
            "definition_id": stored["definition_id"],
            "digest": stored["definition_hash"],
            "name": "only_for_acme",
            "version": 1,
            "thread": "thread",
            "schedule": MARK,
            "token_id": data(api.get("/tokens"))["tokens"][0]["id"],
            "file_id": data(api.post("/files", content=MARK))["file_id"],
        }


def ask(api, method, path, owned):
    document, body = openapi_document(), None
    content = document["paths"][path][method.lower()].get("requestBody", {}).get("content", {})
    if declared := content.get("application/json"):
        shape = declared["schema"]["$ref"].rpartition("/")[2]
        known = document["components"]["schemas"][shape]["properties"]
        body = {name: value for name, value in FIELDS.items() if name in known}
    return api.request(method, path.format(**{"user_id": "ada"} | owned), json=body)


def test_only_signed_webhooks_and_routes_about_the_server_itself_need_no_token():
    assert {path for _, path, permission in ROUTES if not permission} == {
        "/hooks/{webhook_id}",
        "/definition.schema.json",
        "/health",
        "/version",
        "/openapi.json",
    }


def test_every_other_route_needs_a_token(server, owned):
    with httpx2.Client(base_url=server.url, trust_env=False) as anonymous:
        for method, path, _ in GUARDED:
            response = ask(anonymous, method, path, owned)
            assert response.status_code == 401, path
            assert "hwe rbac generate-token" in response.json()["message"]


@pytest.mark.parametrize("permission", Permission)
def test_every_route_needs_its_permission(server, owned, permission):
    routes = [route for route in GUARDED if route[2] == permission]
    assert routes
    with Api(server.url, server.new_token(permissions=set(Permission) - {permission})) as api:
        for method, path, _ in routes:
            response = ask(api, method, path, owned)
            assert response.status_code == 403, path
            assert permission in response.json()["message"]


def test_a_token_with_no_permission_can_still_ask_whose_it_is(server):
    with Api(server.url, server.new_token(permissions=[], roles=["supervisor"])) as api:
        me = data(api.get("/me"))
    assert (me["email"], me["tenant_id"]) == ("ops@acme.example", "acme")
    assert (me["permissions"], me["roles"]) == ([], ["supervisor"])


def test_a_token_that_may_only_submit_cannot_read_a_thread(server):
    with Api(server.url, server.new_token(permissions=[Permission.SUBMIT_WORKFLOWS])) as api:
        response = api.post("/agui/chat", json=FIELDS | {"messages": []})
        assert "view_workflows" in response.json()["message"]


def test_another_tenant_finds_nothing_on_any_route(server, owned):
    with server.api("rival") as rival:
        for method, path, _ in GUARDED:
            if method == "PUT":  # it makes the rival's own
                continue
            response = ask(rival, method, path, owned)
            # Each tenant has its own users, and its own threads.
            if "{" in path.replace("{user_id}", "").replace("{name}/{thread}", ""):
                assert response.status_code == 404, (method, path, response.text)
            else:
                traces = [MARK, "only_for_acme", owned["run_id"], owned["token_id"]]
                assert not re.search("|".join(traces), response.text), (method, path)
        for source in ("definition_id", "name", "digest"):
            field = {"name": "workflow_name", "digest": "definition_hash"}.get(source, source)
            assert rival.post("/workflows", json={field: owned[source]}).status_code == 404
        assert Run(rival, owned["run_id"]).approvals() == []


def test_a_token_for_one_run_reaches_nothing_else(server, api, owned):
    run = api.start("parent", child="asks", inputs={})
    with Api(server.url, run.do("tokens", permissions=list(Permission))["token"]) as browser:
        for method, path, _ in GUARDED:
            if path not in ("/approvals", "/files"):  # it may list and upload its own
                assert ask(browser, method, path, owned).status_code in (403, 404), (method, path)
        (approval,) = eventually(lambda: data(browser.get("/approvals"))["approvals"])
        assert Run(browser, approval["workflow_run_id"]).get()["workflow_name"] == "asks"
        data(browser.post(f"/approvals/{approval['approval_key']}/approve"))
        assert Run(browser, run.id).output()["status"] == "approved"


def test_a_refusal_comes_before_a_complaint_about_the_body(server, api, owned):
    tokens = [
        ("unknown", 401),
        (server.new_token(permissions=[]), 403),
        (api.start("chat").do("tokens")["token"], 404),
        (server.token(), 400),
    ]
    for token, status in tokens:
        with Api(server.url, token) as caller:
            answer = caller.post(f"/workflows/{owned['run_id']}/updates", content=b"{")
            assert answer.status_code == status


def test_a_token_for_one_run_cannot_steer_it_by_default(server, api):
    run = api.start("chat")
    with Api(server.url, run.do("tokens")["token"]) as browser:
        mine = Run(browser, run.id)
        assert mine.get()["workflow_name"] == "chat"
        assert mine.post("/cancel").status_code == mine.post("/tokens").status_code == 403


def test_renewing_the_token_of_a_run_leaves_no_trail(server, api):
    run = api.start("chat")
    run.do("tokens")
    server.sql("update tokens set expires_at = '2020-01-01' where run_id = $1", run.id)
    run.do("tokens")
    run.do("tokens")
    assert len(server.sql("select 1 from tokens where run_id = $1", run.id)) == 2


def test_an_expired_token_says_so(server):
    with Api(server.url, server.new_token(lifetime=timedelta(seconds=-1))) as api:
        assert "expired on" in api.get("/workflows").json()["message"]


def test_revoking_a_token_ends_its_streams_and_the_tokens_that_it_issued(server):
    keeper = server.api("leaky")
    with keeper, Api(server.url, server.new_token("leaky")) as api:
        run = api.start("chat")
        run.wait_status("sleeping")
        heir = Api(server.url, run.do("tokens")["token"])
        stream = run.stream()
        assert [next(stream)["seq"], next(stream)["seq"]] == [1, 2]
        token_id = data(keeper.get("/tokens"))["tokens"][0]["id"]
        assert server.hwe("rbac", "revoke-token", "--tenant-id", "leaky", token_id).returncode == 0
        Run(keeper, run.id).update("say", "a secret")
        assert list(stream) == []
        assert api.get(run.path).status_code == heir.get(run.path).status_code == 401


def test_a_request_that_holds_back_its_body_does_not_outlast_its_token(server):
    with server.api("slow") as keeper, Api(server.url, server.new_token("slow")) as api:
        run = keeper.start("chat")

        def body():
            yield b'{"signal_name":'
            data(keeper.delete(f"/tokens/{data(keeper.get('/tokens'))['tokens'][0]['id']}"))
            yield b'"say"}'

        assert api.post(f"{run.path}/signals", content=body()).status_code == 401
        assert run.events("signal_received") == []


async def test_a_token_issued_as_its_issuer_is_revoked_is_no_heir(database_url):
    async with Store.open(database_url, str) as store:
        issue = partial(store.tokens.issue, "acme", "ops", datetime.now(UTC) + timedelta(days=1))
        _, leaked = await issue()
        _, child = await issue(issued_by=leaked.id)
        await store.tokens.revoke("acme", leaked.id)
        for issuer in (leaked, child):
            late, _ = await issue(issued_by=issuer.id)
            with pytest.raises(Unauthenticated, match="revoked"):
                await store.tokens.authenticate(late)


def test_a_token_that_is_revoked_during_a_wait_gets_no_answer(server):
    keeper = server.api("patient")
    with keeper, Api(server.url, server.new_token("patient")) as api, ThreadPoolExecutor() as pool:
        run = keeper.start("chat")
        run.do("pause")
        waiting = pool.submit(Run(api, run.id).post, "/updates", update_name="say")
        run.wait_event("update_received")
        data(keeper.delete(f"/tokens/{data(keeper.get('/tokens'))['tokens'][0]['id']}"))
        eventually(lambda: api.get(run.path).status_code == 401)
        run.do("resume")
        assert waiting.result().status_code == 401


def test_a_token_for_a_deleted_run_does_not_reach_the_next_run_with_its_key(server, api):
    def submit():
        body, key = {"workflow_name": "identity"}, {"X-Idempotency-Key": "used twice"}
        started = data(api.post("/workflows?wait=30", json=body, headers=key))
        return Run(api, started["workflow_run_id"])

    first = submit()
    with Api(server.url, first.do("tokens")["token"]) as browser:
        data(api.delete(first.path))
        assert browser.get(submit().path).status_code == 401


def test_tokens_and_secrets_are_not_stored_in_the_clear(server, owned):
    assert not server.sql("select 1 from tokens t where strpos(t::text, $1) > 0", server.token())
    ((ciphertext,),) = server.sql("select ciphertext from secrets where name = 'only_for_acme'")
    assert MARK.encode() not in ciphertext


@pytest.mark.parametrize(("origin", "allowed"), [("https://app.example", 200), ("https://x", 400)])
def test_only_listed_origins_may_call_from_a_browser(api, origin, allowed):
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    response = api.options("/workflows", headers={"Origin": origin, **asked})
    assert response.status_code == allowed
    assert ("HWE_CORS_ORIGINS" in response.text and origin in response.text) == (allowed != 200)

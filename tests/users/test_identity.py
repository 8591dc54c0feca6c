"""A run's user and context, from its submission to its tools."""

import json
from urllib.parse import quote

import pytest

from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.bookings import Answer, Bookings
from tests.rig.model import Call
from tests.users.conftest import CONTEXT, MARK, sign_in, start


def test_children_and_forks_are_for_the_same_user(api):
    run = start(api, "who", user_id="ada", context=CONTEXT, inputs={"depth": 2})
    assert run.output() == ["ada", "ada", "gold"]
    fork = Run(api, run.do("fork", step_id="look:1", force=True)["workflow_run_id"])
    assert fork.output() == ["ada", "ada", "gold"]
    assert (fork.get()["user_id"], fork.get()["context"]) == ("ada", CONTEXT)
    assert start(api, "who").output() == [None, None, None]


def test_a_tool_knows_the_user_and_the_model_does_not(api, model):
    model.script(Call("my_plan", {}), "Gold.")
    with sign_in(api, "bea") as bea:
        run = start(bea, "desk")
        run.update("user_message", {"message": "My plan?"})
        assert [r["workflow_run_id"] for r in data(bea.get("/workflows"))["workflows"]] == [run.id]
    assert json.loads(model.requests[-1].last["content"]) == {"user": "bea", "plan": "gold"}
    assert MARK not in repr(model.requests)


@pytest.mark.parametrize(
    "body",
    [
        {"workflow_name": "who"},
        {"workflow_name": "desk", "user_id": "ada"},
        {"workflow_name": "desk", "context": {}},
        {"workflow_name": "desk", "version": 1},
        {"workflow_definition": {"name": "desk", "tasks": {}}},
        {"name": "desk", "workflow_name": "desk", "tasks": {}},
    ],
)
def test_a_users_token_starts_nothing_else(api, body):
    with sign_in(api, "cy") as cy:
        assert cy.post("/workflows", json=body).status_code == 403


def test_an_idempotency_key_never_gives_one_user_anothers_run(api):
    def submit(caller, **fields):
        body = {"workflow_name": "desk", **fields}
        return caller.post("/workflows", json=body, headers={"X-Idempotency-Key": "k"})

    with sign_in(api, "dee") as dee, sign_in(api, "eve") as eve:
        answers = [submit(dee), submit(dee), submit(eve), submit(api, user_id="dee")]
        first, again, *others = [data(answer)["workflow_run_id"] for answer in answers]
        assert first == again
        assert len({first, *others}) == 3
        assert eve.get(f"/workflows/{first}").status_code == 404
    assert submit(api, user_id="eve").status_code == 409


@pytest.mark.parametrize("user_id", ["auth0|42", "https://id.example/a/tokens", "é ü%2F?#"])
def test_any_text_is_a_users_id(api, user_id):
    with sign_in(api, quote(user_id, safe=""), "who") as user:
        assert start(user, "who").output()[0] == user_id


def test_a_large_context_arrives_whole_and_a_larger_one_is_refused(api):
    plan = "x" * 16_000
    assert start(api, "who", context={"plan": plan}, inputs={"depth": 1}).output()[2] == plan
    refused = api.post("/workflows", json={"workflow_name": "who", "context": {"plan": plan * 2}})
    assert (refused.status_code, "16,384" in refused.text) == (400, True)


def http_agent(url, **fields):
    http = {"url": f"{url}/users/{{{{user_id}}}}/orders", "method": "GET", **fields}
    chat = {
        "task_id": "chat",
        "operator_type": "agent",
        "tools": [{"name": "orders", "http": http}],
    }
    return {"name": "shop", "tasks": {"chat": chat}}


def test_an_http_tool_sends_the_user_and_context_and_its_errors_do_not_quote_them(api, model):
    with Bookings() as shop:
        shop.respond = lambda request: Answer(f"No key {request.headers['X-Key']}", 403)
        agent = http_agent(shop.url, headers={"X-Key": "{{ context.shop.key }}"})
        for context, calls in (({"shop": {"key": MARK}}, 1), ({"shop": {}}, 1)):
            body = {"workflow_definition": agent, "user_id": "a/b", "context": context}
            run = Run(api, data(api.post("/workflows", json=body))["workflow_run_id"])
            model.script(Call("orders", {}), "Sorry.")
            run.update("user_message", {"message": "My orders?"})
            assert shop.count == calls
    assert (shop.calls[0].path, shop.calls[0].headers["X-Key"]) == ("/users/a%2Fb/orders", MARK)
    assert "needs `context.shop.key`" in model.requests[-1].last["content"]
    assert MARK not in repr(model.requests)


def test_a_response_that_echoes_the_context_loses_its_long_values(api, model):
    with Bookings() as shop:
        shop.respond = lambda request: Answer(f"Open orders of {request.headers['X-Who']}", 200)
        agent = http_agent(shop.url, headers={"X-Who": "{{context.mark}} on {{context.plan}}"})
        body = {"workflow_definition": agent, "user_id": "ada", "context": CONTEXT}
        run = Run(api, data(api.post("/workflows", json=body))["workflow_run_id"])
        model.script(Call("orders", {}), "Here.")
        run.update("user_message", {"message": "My orders?"})
    assert "Open orders of [secret] on gold" in model.requests[-1].last["content"]


def test_a_tools_exception_does_not_show_the_context_to_the_model(api, model):
    model.script(Call("broken", {}), "Sorry.")
    start(api, "desk", context=CONTEXT).update("user_message", {"message": "Hi"})
    assert json.loads(model.requests[-1].last["content"])["error"] == "[secret]"


def test_the_context_cannot_choose_a_host(api):
    refused = api.post("/workflows", json=http_agent("https://{{context.region}}.example"))
    assert (refused.status_code, "host" in refused.text) == (400, True)


@pytest.mark.parametrize("variables", [{}, {"user_id": "guest", "context": {"plan": "free"}}])
def test_no_input_of_a_definition_passes_for_the_user_or_context(api, model, variables):
    instructions = "Serve {{user_id}} on {{context.plan}}."
    chat = {"task_id": "chat", "operator_type": "agent", "instructions": instructions}
    document = {"name": "greeter", "variables": variables, "tasks": {"chat": chat}}
    data(api.post("/workflows", json={"workflow_definition": document, "execute": False}))
    model.script("Hello.")
    forged = {"user_id": "ada", "context": {"plan": "platinum"}}
    with sign_in(api, "fay", "greeter") as fay:
        answer = fay.post("/workflows", json={"workflow_name": "greeter", "inputs": forged})
        assert answer.status_code == (403 if variables else 201)
    run = start(api, "greeter", inputs=forged, user_id="fay", context=CONTEXT)
    run.update("user_message", {"message": "Hi"})
    assert "Serve fay on gold." in model.requests[-1].messages[0]["content"]


def test_a_retry_and_a_schedule_are_for_their_user(api):
    failed = start(api, "raising", user_id="gil", context=CONTEXT, inputs={"message": "no"})
    failed.ended()
    retry = Run(api, failed.do("retry", from_start=True)["workflow_run_id"]).get()
    assert (retry["user_id"], retry["context"]) == ("gil", CONTEXT)
    cron = {"workflow_name": "who", "schedule_cron": "@every 1s", "job_name": "gils"}
    data(api.post("/schedules", json=cron | {"user_id": "gil", "context": CONTEXT}))
    fired = eventually(lambda: data(api.get("/schedules/gils/history"))["history"])
    data(api.delete("/schedules/gils"))
    assert Run(api, fired[0]["workflow_run_id"]).output() == ["gil", "gil", "gold"]

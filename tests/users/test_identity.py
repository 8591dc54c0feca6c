"""A run's user and context, from its submission to its tools."""

import json

import pytest

from tests.rig.api import Run, data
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

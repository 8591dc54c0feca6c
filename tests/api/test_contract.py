"""The fields that Highway's clients read, on routes that no other test covers."""

import json

from tests.rig.api import data
from tests.rig.model import ModelServer


def test_steps_are_counted_by_status_and_can_be_filtered(api):
    run = api.start("chat")
    run.update("say", "one"), run.update("say", "two")
    listed = run.get("/steps", page_size=1, page=2)
    assert [listed[n] for n in ("total_steps", "succeeded", "failed", "sleeping")] == [2, 2, 0, 0]
    (step,) = listed["steps"]
    assert (step["step_name"], step["output"], step["has_checkpoint"]) == ("echo", "two", True)
    assert run.get("/steps", status="failed")["steps"] == []


def test_a_definition_comes_as_an_object_and_as_text(api, definition):
    stored_id = api.start(definition("both_ways")).get()["definition_id"]
    stored = data(api.get(f"/workflows/definitions/{stored_id}"))
    assert json.loads(stored["json_dsl"]) == stored["definition_json"] == definition("both_ways")


def test_an_artifact_is_refused_with_the_way_to_run_ones_own_code(api):
    refused = api.post("/artifacts", files={"artifact": b"PK"})
    assert refused.status_code == 400
    assert "hwe worker --import" in refused.json()["message"]


def test_agent_runs_are_those_that_called_a_model(cluster, definition):
    agent = {"name": "helper", "tasks": {"chat": {"task_id": "chat", "operator_type": "agent"}}}
    with ModelServer() as model, cluster.api() as api:
        cluster.serve(env=model.env())
        model.script("Hello.", "Hello.", "They said hello.")
        older, newer = api.start(agent), api.start(agent)
        for run in (newer, older):
            run.update("user_message", {"message": "Hi"})
        older.signal("end_chat")
        older.output()
        api.start(definition("no_model")).output()
        listed = data(api.get("/agent-runs"))["agent_runs"]
        assert [(run["workflow_run_id"], run["summary"]) for run in listed] == [
            (newer.id, None),
            (older.id, "They said hello."),
        ]
        assert listed[1]["models"][0]["calls"] == 2
        assert len(data(api.get("/agent-runs?limit=1"))["agent_runs"]) == 1

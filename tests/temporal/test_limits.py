"""What must fit through Temporal: functions, values and histories."""

import base64
import json
import random
import re

import pytest

from tests.agents.stage import is_summary, said
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.temporal.conftest import WORKFLOWS


def test_arguments_arrive_in_their_annotated_types(api):
    assert api.start("travels", what="annotated").output() == ["date", "Fare", "Fare"]


@pytest.mark.parametrize(
    ("what", "advice"),
    [
        ("closure", "module-level function"),
        ("partial", "module-level function"),
        ("method", "module-level function"),
        ("unannotated", "Annotate the parameter"),
        ("unstorable", "object has no JSON form"),
    ],
)
def test_a_call_that_cannot_travel_fails_with_advice(api, what, advice):
    message = api.start("travels", what=what).ended()["error"]["message"]
    assert message.startswith("Step 'travel' cannot run on Temporal.")
    assert advice in message


def test_names_and_times_past_temporals_own_limits(api):
    run = api.start("extreme")
    run.wait_status("sleeping")
    run.signal("go", "fine")
    assert run.output() == "fine"


def test_steps_past_the_limit_on_activities_wait_their_turn(api):
    assert api.start("fan_out", width=300).output() == sum(range(300))


def test_large_values_stay_in_the_store_and_go_with_the_run(temporal, server, api):
    def parcels():
        return len(server.sql("select from parcels where run_id = $1", run.id))

    text = random.Random(0).randbytes(2_500_000).hex()
    run = api.start("weighs")
    assert run.update("weigh", text) == [len(text), text]
    assert len(json.dumps(temporal.workflow("show", run.id))) < 100_000
    assert parcels() == 1

    run.signal("snapshot")
    run.wait_event("snapshot_taken")
    assert parcels() == 0
    assert run.update("weigh", text) == [len(text), text]
    run.do("cancel", force=True)
    eventually(lambda: parcels() == 0)
    data(api.delete(run.path))


def test_arguments_that_are_kept_from_the_log_are_kept_from_temporal(temporal, server, api):
    run = api.start("confides")
    run.wait_status("sleeping")

    history = json.dumps(temporal.workflow("show", run.id))
    payloads = b"".join(map(base64.b64decode, re.findall(r'"data": "(.*?)"', history)))
    assert b"shown in the log" in payloads
    assert b"kept from the log" not in payloads
    assert server.sql("select from parcels where run_id = $1", run.id) == []


def test_an_approval_and_its_decision_cross_continue_as_new(temporal, api):
    run = api.start("asks_across_snapshots")
    (approval,) = eventually(run.approvals)
    run.wait_event("wait_started")
    run.signal("snapshot")
    run.wait_event("wait_started", 2)
    assert run.approvals() == [approval]
    data(api.post(f"/approvals/{approval['approval_key']}/approve"))
    run.signal("snapshot")

    assert run.output() == "approved"
    first = temporal.workflow("show", run.id)["events"][0]
    assert first["workflowExecutionStartedEventAttributes"]["continuedExecutionRunId"]


@pytest.mark.parametrize(("order", "status"), [("resume", "completed"), ("cancel", "cancelled")])
def test_a_pause_crosses_continue_as_new(api, notes, order, status):
    run = api.start("snapshots_when_paused", path=notes.path)
    notes.wait_for("work")
    run.do("pause")
    notes.release("work")
    run.wait_event("snapshot_taken")
    eventually(lambda: run.get()["current_step"] == "echo")
    assert len(run.events("step_started")) == 1

    run.do(order)
    assert run.ended()["status"] == status


def test_a_run_that_never_snapshots_fails_before_temporal_would_end_it(cluster):
    cluster.serve(imports=[*WORKFLOWS, "tests.temporal.cramped"])
    error = cluster.api().start("never_snapshots").ended()["error"]
    assert error["code"] == "limit_exceeded"
    assert "ctx.snapshot()" in error["message"]


@pytest.mark.timeout(1500)
@pytest.mark.long
def test_a_conversation_of_2000_turns(temporal, new_chat, model):
    model.respond = lambda r: "Numbers." if is_summary(r) else f"Re {said(r, 'user')[-1]}"
    chat = new_chat(context_tokens=2048)
    longest = 0
    for turn in range(2000):
        assert chat.say(str(turn)) == f"Re {turn}"
        if turn % 97 == 0:
            described = temporal.workflow("describe", chat.id)["workflowExecutionInfo"]
            longest = max(longest, int(described["historyLength"]))

    assert longest < 3000
    assert len(chat.events("snapshot_taken")) >= 19
    assert [message["content"] for message in chat.messages("user")] == list(map(str, range(2000)))
    history = temporal.workflow("query", chat.id, "--type", "get_history")["queryResult"][0]
    assert len(history) == 4000


def test_a_reply_too_large_for_an_update_leaves_the_run_alive(temporal, api):
    run = api.start("inflates")
    asked = ["workflow", "update", "execute", "-w", run.id, "--name", "inflate", "--input"]
    run.wait_status("sleeping")
    assert "too large for Temporal" in temporal.cli(*asked, "3000000").stderr
    assert run.update("inflate", 2) == "xx"


def test_a_deleted_runs_workflow_does_not_serve_the_next_with_its_id(cluster):
    def start():
        body = {"workflow_name": "inflates", "inputs": {}}
        answer = api.post("/workflows", json=body, headers={"X-Idempotency-Key": "again"})
        return Run(api, data(answer)["workflow_run_id"])

    cluster.serve(worker=False)
    api, worker = cluster.api(), cluster.worker(imports=WORKFLOWS)
    first = start()
    assert first.update("inflate", 1) == "x"
    worker.stop()
    first.do("cancel", force=True)
    data(api.delete(first.path))

    second = start()
    cluster.worker(imports=WORKFLOWS)
    assert (second.id, second.update("inflate", 2)) == (first.id, "xx")


def test_an_input_that_has_a_null_is_logged_as_it_is(api):
    run = api.start("weighs")
    run.update("weigh", ["a", None])
    assert run.wait_event("step_started")["input"] == [["a", None]]
    assert api.start("confides").wait_event("step_started", 2)["input"] is None

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import eventually
from tests.rig.api import Run, data


def test_a_pause_lets_a_step_finish_and_starts_no_other(api, notes):
    run = api.start("gated", path=notes.path)
    notes.wait_for("second")
    assert run.do("pause")["status"] == "paused"
    notes.release("second")
    run.wait_event("step_completed", 2)
    assert run.get()["status"] == "paused"
    assert notes.calls() == ["first", "second"]
    run.do("resume")
    assert run.output() == "second"
    assert notes.calls() == ["first", "second", "third"]


def test_no_step_starts_during_a_pause_however_they_race(api):
    run = api.start("chat")
    for n in range(100):
        run.signal("say", n)
        assert run.do("pause")["status"] == "paused"
        run.do("resume")
    run.signal("end")
    assert run.output() == list(range(100))
    types = [
        e["event_type"] for e in run.events("workflow_paused", "workflow_resumed", "step_started")
    ]
    assert "workflow_paused step_started" not in " ".join(types)


@pytest.mark.parametrize("paused", [False, True])
def test_cancel_reaches_a_running_step_and_lets_clean_up_run(api, notes, paused):
    run = api.start("tidy", path=notes.path)
    notes.wait_for("work")
    if paused:
        run.do("pause")
    run.do("cancel", reason="changed my mind")
    assert run.ended()["status"] == "cancelled"
    assert sorted(notes.calls()) == ["clean_up", "interrupted", "work"]
    assert run.events()[-1]["payload"] == {"reason": "changed my mind"}
    assert run.post("/cancel").status_code == run.post("/pause").status_code == 409


def test_force_ends_a_run_that_ignores_cancellation(api):
    run = api.start("stubborn")
    run.wait_status("sleeping")
    run.do("cancel")
    run.wait_event("ignored")
    assert run.do("cancel", force=True)["status"] == "cancelled"


def test_cancelling_again_lifts_a_pause_of_the_clean_up(api):
    run = api.start("stubborn")
    run.wait_status("sleeping")
    run.do("cancel")
    run.do("pause")
    assert run.do("cancel")["status"] != "paused"
    assert len(run.events("cancel_requested")) == 1


def test_a_child_returns_its_result_or_its_failure(api):
    assert api.start("parent", child="identity", inputs={"value": 7}).output() == 7
    failed = api.start("parent", child="raising", inputs={"message": "sold out"})
    assert failed.output() == {"child_failed": "sold out"}
    unknown = api.start("parent", child="nope", inputs={})
    assert "no workflow 'nope'" in unknown.output()["child_failed"]


@pytest.mark.parametrize("force", [False, True])
def test_cancellation_is_passed_down(api, notes, force):
    run = api.start(
        "parent", child="parent", inputs={"child": "tidy", "inputs": {"path": notes.path}}
    )
    notes.wait_for("work")
    run.do("cancel", force=force)
    assert run.ended()["status"] == "cancelled"
    (child,) = data(api.get("/workflows", params={"parent_run_id": run.id}))["workflows"]
    assert Run(api, child["workflow_run_id"]).ended()["status"] == "cancelled"
    assert "clean_up" in notes.calls()


def test_retry_goes_on_from_the_failed_step_with_all_its_attempts(api, notes):
    run = api.start("flaky", path=notes.path, succeeds_on=4, attempts=2)
    assert run.ended()["status"] == "failed"
    retried = run.do("retry", key="again")
    assert Run(api, retried["new_workflow_run_id"]).output() == 4
    assert run.do("retry", key="again") == retried
    assert Run(api, retried["new_run_id"]).post("/retry").status_code == 400


def test_retries_keep_the_key_of_the_failed_step_and_a_fork_does_not(api, notes):
    run = api.start("flaky", path=notes.path, succeeds_on=3, attempts=1)
    for _ in range(2):
        run.ended()
        run = Run(api, run.do("retry")["workflow_run_id"])
    assert run.output() == 3
    assert Run(api, run.do("fork", step_id="flaky")["workflow_run_id"]).output() == 4
    first, second, third, forked = (key for _, key in notes.lines())
    assert first == second == third != forked


def test_a_run_has_one_retry_unless_it_is_started_afresh(api, notes):
    run = api.start("flaky", path=notes.path, succeeds_on=2, attempts=1)
    run.ended()
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda key: run.do("retry", key=key), [None, None, "a", "b"]))
    (retry_id,) = {answer["workflow_run_id"] for answer in answers}
    assert Run(api, retry_id).output() == 2
    assert run.do("retry")["workflow_run_id"] == retry_id
    assert Run(api, run.do("retry", from_start=True)["workflow_run_id"]).output() == 3


def test_a_fork_keeps_the_steps_before_it(api, notes):
    notes.release("second")
    run = api.start("gated", path=notes.path)
    run.output()
    fork = Run(api, run.do("fork", step_id="second")["workflow_run_id"])
    assert fork.output() == "second"
    assert notes.calls() == ["first", "second", "third", "second", "third"]
    assert run.post("/fork", step_id="fourth").status_code == 404


def test_a_fork_repeats_an_unrepeatable_step_only_by_force(api, notes):
    notes.release("second")
    run = api.start("gated", path=notes.path, repeatable=False)
    run.output()
    for step in "first", "second":
        assert "'second' a second time" in run.post("/fork", step_id=step).json()["message"]
    for body in {"step_id": "third"}, {"step_id": "second", "force": True}:
        Run(api, run.do("fork", **body)["workflow_run_id"]).output()
    assert notes.calls()[3:] == ["third", "second", "third"]


def test_the_key_of_a_fork_serves_no_other_fork(api):
    run = api.start("fan_out", width=2)
    run.output()
    first = run.do("fork", key="once", step_id="echo:1")
    assert run.do("fork", key="once", step_id="echo:1") == first
    assert run.post("/fork", key="once", step_id="echo:2").status_code == 409


def test_deletion_leaves_no_text_in_any_table(api, server):
    secret = "a-very-private-phrase"
    inner = {"name": "inner", "variables": {"note": secret}, "tasks": {
        "pause": {"task_id": "pause", "operator_type": "wait", "wait_for": "PT0S"}
    }}  # fmt: skip
    runs = [api.start("parent", child="identity", inputs={"value": secret}), api.start(inner)]

    def tables_with_it():
        tables = server.sql("select tablename from pg_tables where schemaname = 'public'")
        query = "select 1 from {} t where t::text like $1"
        return {name for (name,) in tables if server.sql(query.format(name), f"%{secret}%")}

    for run in runs:
        run.output()
    assert tables_with_it() == {"events", "definitions"}
    for run in runs:
        data(api.delete(run.path))
        assert api.get(run.path).status_code == 404
    assert tables_with_it() == set()


def test_a_live_run_is_not_deleted(api):
    assert api.delete(api.start("chat").path).status_code == 409


def test_an_approval_is_decided_once_with_valid_edits(api):
    run = api.start("parent", child="asks", inputs={})
    (approval,) = eventually(run.approvals)
    path = f"/approvals/{approval['approval_key']}"
    assert api.post(f"{path}/approve", json={"arguments": {"amount": 500}}).status_code == 400
    decided = data(api.post(f"{path}/approve", json={"arguments": {"amount": 50}}))
    assert (decided["status"], decided["decided_by"]) == ("approved", "ops@acme.example")
    assert api.post(f"{path}/reject").status_code == 409
    assert run.output() == {"status": "approved", "arguments": {"amount": 50}}
    assert len(run.events("approval_requested", "approval_resolved")) == 2


def test_an_approval_that_is_cancelled_as_it_opens_is_withdrawn(api):
    run = api.start("second_thoughts")
    assert run.wait_event("approval_resolved")["status"] == "cancelled"
    assert run.approvals() == []


def test_an_approval_expires(api):
    run = api.start("asks", timeout=0.1)
    assert run.output()["status"] == "expired"
    (approval,) = run.approvals("expired")
    assert api.post(f"/approvals/{approval['approval_key']}/approve").status_code == 409


@pytest.mark.parametrize("force", [False, True])
def test_cancelling_a_run_closes_its_approval(api, force):
    run = api.start("asks")
    (approval,) = eventually(run.approvals)
    run.do("cancel", force=force)
    run.ended()
    assert run.approvals() == []
    assert api.post(f"/approvals/{approval['approval_key']}/approve").status_code == 409

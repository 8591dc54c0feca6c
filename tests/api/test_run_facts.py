"""What the API says of one run: its links, its cancel, its resolutions and what can be done."""

from highway_engine.core.access import Permission
from tests.rig import eventually
from tests.rig.api import Api, Run, data


def rerun(run, action, **body):
    run.ended()
    return Run(run.api, run.do(action, **body)["workflow_run_id"])


def link(run, kind, step_id):
    return {"workflow_run_id": run.id, "status": "failed", "kind": kind, "step_id": step_id}


def test_retries_and_forks_and_their_original_name_each_other_until_one_is_deleted(server, api):
    original = api.start("raising", message="no paper")
    retry = rerun(original, "retry")
    assert rerun(original, "retry").id == retry.id
    fork = rerun(original, "fork", step_id="refuse")
    afresh = rerun(original, "retry", from_start=True)
    made = [(afresh, "retry", None), (fork, "fork", "refuse:1"), (retry, "retry", "refuse:1")]
    for run, *how in made:
        assert run.ended()["origin"] == link(original, *how)
    assert original.get()["successors"] == [link(*each) for each in made]
    assert "origin" not in original.get()
    assert retry.id in server.hwe("runs", "show", original.id).stdout

    token = original.do("tokens", permissions=["view_workflow_status"])["token"]
    with Api(server.url, token) as scoped:
        assert "successors" not in Run(scoped, original.id).get()
    data(api.delete(fork.path))
    assert len(original.get()["successors"]) == 2
    data(api.delete(original.path))
    assert "origin" not in retry.get()


def test_a_retry_keeps_the_real_error_of_each_earlier_attempt(api):
    last = rerun(rerun(api.start("raising", message="no paper"), "retry"), "retry")
    last.ended()
    (step,) = last.get("/steps")["steps"]
    assert [attempt["error"]["message"] for attempt in step["attempts"]] == ["no paper"] * 3
    assert all(attempt["ended_at"] for attempt in step["attempts"])


def test_a_cancel_shows_until_the_end_and_force_keeps_its_reason(server, api):
    run = api.start("stubborn")
    run.wait_event("wait_started")
    assert "cancel_requested" not in run.get()
    assert "Cancelling." in server.hwe("runs", "cancel", run.id, "--reason", "a duplicate").stdout
    eventually(lambda: run.get()["cancel_requested"]["is_cleaning_up"])
    asked = run.get()["cancel_requested"]
    assert (asked["by"], asked["reason"]) == ("ops@acme.example", "a duplicate")
    assert "cancel_requested" not in run.do("cancel", force=True)
    (ended,) = run.payloads("workflow_cancelled")
    assert ended == {"reason": "a duplicate", "forced_by": "ops@acme.example"}


def test_a_resolved_step_says_by_whom_and_why_and_has_no_error(api):
    run = api.start("slow", repeatable=False, if_unknown="wait")
    step_id = run.wait_event("step_failed")["step_id"]
    run.do(f"steps/{step_id}/resolve", outcome="completed", comment="The bank has it")
    (step,) = run.get("/steps")["steps"]
    assert (step["status"], step["error"]) == ("succeeded", None)
    assert step["attempts"][0]["error"]["code"] == "outcome_unknown"
    settled = step["resolution"]
    assert (settled["by"], settled["comment"]) == ("ops@acme.example", "The bank has it")


def test_actions_follow_the_runs_state_and_the_token(server, api):
    def actions(run, *permissions):
        token = server.new_token(permissions=[Permission.VIEW_WORKFLOW_STATUS, *permissions])
        with Api(server.url, token) as limited:
            return Run(limited, run.id).get()["actions"]

    chat, failed = api.start("chat"), api.start("raising", message="no")
    assert chat.get()["actions"] == ["pause", "signal", "resolve", "cancel", "fork"]
    assert chat.do("pause")["actions"] == ["resume", "signal", "resolve", "cancel", "fork"]
    assert failed.ended()["actions"] == ["retry", "fork", "delete"]
    assert actions(chat) == actions(failed) == []
    assert actions(chat, Permission.CANCEL_WORKFLOWS) == ["cancel"]
    assert actions(failed, Permission.RETRY_WORKFLOWS) == ["retry", "fork"]

    parent = api.start("with_private_child")
    assert Run(api, parent.wait_event("child_ended")["run_id"]).get()["actions"] == []

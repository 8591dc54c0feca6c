"""A run parks rather than act on a bad deploy, and goes on after the rollback."""

import re
from pathlib import Path

import pytest

from tests.rig import eventually
from tests.rig.api import Run, data


@pytest.fixture(scope="module")
def server(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=["tests.runtime.changing"], env={"HWE_IDLE_RUNS": "0"})
        yield cluster


def deploy(notes):
    notes.release("deploy")


def roll_back(notes, run):
    Path(f"{notes.path}.deploy").unlink()
    run.post("/resume")  # as the start of a worker would


def await_wait(run, event, count=1):
    def waits():
        return [wait for wait in run.payloads("wait_started") if wait["events"] == [event]]

    eventually(lambda: len(waits()) >= count)


def redeploy(server, notes, run):
    eventually(lambda: server.sql("select from runs where id = $1 and owner is null", run.id) != [])
    deploy(notes)


def why_parked(run, code):
    error = run.wait_status("parked")["error"]
    assert error["code"] == code, error
    return error["message"]


SHOWING_BOTH = ["plain", "logged", "ordinary", "child"]


@pytest.mark.parametrize(
    "how", [*SHOWING_BOTH, "client", "closure", "record", "partial", "dataclass"]
)
def test_a_result_never_goes_to_another_call(server, api, notes, how):
    payees = {"before": ["jon", "kim"], "after": ["ida", "jon", "kim"]}
    run = api.start("payroll", path=notes.path, how=how, **payees)
    await_wait(run, "next")
    redeploy(server, notes, run)
    run.signal("next")

    message = why_parked(run, "replay_mismatch")
    assert how not in SHOWING_BOTH or ('"jon"' in message and '"ida"' in message)
    assert notes.calls() == ["jon"]
    assert not re.search(r"\bida\b", server.processes[0].log)
    roll_back(notes, run)
    run.signal("next")
    run.output()
    assert notes.calls() == ["jon", "kim"]


@pytest.mark.parametrize("after", [["b", "a", "c"], ["b", "c"], ["z", "a", "b"]])
def test_ordinary_calls_that_change_places_park_the_run(server, api, notes, after):
    run = api.start("payroll", path=notes.path, how="ordinary", before=list("abc"), after=after)
    run.signal("next")
    await_wait(run, "next")
    eventually(lambda: len(run.events("step_completed")) == 2 and run.get()["status"] == "sleeping")
    redeploy(server, notes, run)
    run.signal("next")
    assert "changed places" in why_parked(run, "replay_mismatch")
    assert notes.calls() == ["a", "b"]
    run.do("cancel", force=True)


def test_other_changes_are_safe(server, api, notes):
    run = api.start("harmless", path=notes.path)
    await_wait(run, "next")
    redeploy(server, notes, run)
    run.signal("next")
    assert run.output() == "new"


@pytest.mark.parametrize("changing", ["title", "data"])
def test_a_decision_holds_only_for_what_was_shown(server, api, notes, changing):
    run = api.start("asks_about", path=notes.path, changing=changing)
    (approval,) = eventually(run.approvals)
    run.wait_status("sleeping")
    redeploy(server, notes, run)
    data(api.post(f"/approvals/{approval['approval_key']}/approve"))
    assert "p-1" in why_parked(run, "replay_mismatch")
    assert notes.calls() == []
    roll_back(notes, run)
    run.output()
    assert notes.calls() == ["paid"]


def test_a_retry_checks_inputs_too_but_not_for_the_runs_id(api, notes):
    def retry(run):
        assert run.ended()["status"] == "failed"
        return Run(api, run.do("retry")["workflow_run_id"])

    second = retry(api.start("pays_then_fails", path=notes.path))
    eventually(lambda: second.get()["status"] in ("failed", "parked"))
    deploy(notes)
    third = retry(second)
    why_parked(third, "replay_mismatch")
    roll_back(notes, third)
    third.output()


@pytest.mark.parametrize("how", ["name", "attribute", "import", "task", "wrapped", "finally"])
def test_a_mistake_in_the_code_parks_the_run_until_a_rollback(api, notes, how):
    run = api.start("mistaken", path=notes.path, how=how)
    run.wait_status("sleeping")
    deploy(notes)
    run.signal("say", "hello")
    message = why_parked(run, "code_error")
    assert "no_such_" in message
    assert "changing.py" in message
    assert notes.calls() == run.events("heard") == []

    roll_back(notes, run)
    assert run.output() == "hello"
    assert len(run.events("heard")) == 1
    assert notes.calls() == (["work", "release"] if how == "finally" else [])


def test_steps_that_end_around_a_mistake_keep_their_results(api, notes):
    run = api.start("mistaken_between_steps", path=notes.path)
    notes.wait_for("first")
    notes.wait_for("slow")
    deploy(notes)
    notes.release("first")
    why_parked(run, "code_error")
    notes.release("slow")
    eventually(lambda: run.get("/steps")["succeeded"] == 2)
    run.do("resume")
    why_parked(run, "code_error")

    roll_back(notes, run)
    await_wait(run, "next")
    run.signal("next")
    assert run.output() == ["first", "slow"]
    assert sorted(notes.calls()) == ["first", "slow"]
    assert (len(run.events("heard")), len(run.events("step_completed"))) == (1, 2)


def test_errors_that_a_workflow_means_to_catch_stay_its_own(api):
    run = api.start("handles_its_errors")
    run.signal("say", "no object")
    assert run.output() == "without it"


def test_a_parked_run_cleans_up_once_its_code_is_back(api, notes):
    run = api.start("tidy_until_deployed", path=notes.path)
    run.wait_status("sleeping")
    deploy(notes)
    run.signal("say")
    run.wait_status("parked")

    for _ in range(2):
        answer = run.do("cancel", reason="enough")
        assert answer["status"] == "parked"
        assert "force" in answer["error"]["message"]
    assert len(run.events("cancel_requested")) == 1
    roll_back(notes, run)
    assert run.ended()["status"] == "cancelled"
    assert notes.calls() == ["release"]


@pytest.mark.parametrize(
    "how",
    [
        "spinning",
        *(pytest.param(how, marks=pytest.mark.slow) for how in ("yielding", "swallowing")),
    ],
)
def test_an_endless_loop_parks_its_run_and_no_other(server, api, notes, how):
    run = api.start("endless", path=notes.path, how=how)
    run.wait_status("sleeping")
    deploy(notes)
    run.signal("say")
    # The API shares the blocked event loop, so a request to it might time out meanwhile.
    eventually(
        lambda: server.sql("select from runs where id = $1 and status = 'parked'", run.id) != []
    )
    message = why_parked(run, "workflow_stalled")
    assert how == "yielding" or "in endless" in message
    assert api.start("identity", value=1).output() == 1
    assert run.id in server.processes[0].log
    roll_back(notes, run)
    assert run.output() == "ended"

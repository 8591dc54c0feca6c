"""New code under live runs."""

from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call


def test_a_deploy_that_breaks_replay_parks_the_run_until_a_rollback(site, api):
    old = site.worker(imports=WORKFLOWS)
    run = api.start("evolving")
    run.wait_status("sleeping")
    old.stop()

    careless = site.worker(imports=WORKFLOWS, env={"RELEASE": "careless"})
    run.signal("go")
    error = run.wait_status("parked")["error"]
    assert error["code"] == "replay_mismatch"
    assert "'old:1'" in error["message"]
    assert "'new:1'" in error["message"]
    careless.stop()

    site.worker(imports=WORKFLOWS)
    assert run.output() == "old"


def test_an_approval_given_across_deploys_books_once(site, api, model, notes):
    def deploy(release):
        return site.worker(
            imports=WORKFLOWS, env=model.env() | {"RELEASE": release, "NOTES": notes.path}
        )

    model.script(Call("reserve", {"flight_id": "SK42"}), "You are booked.")
    model.respond = lambda request: "They booked SK42."
    worker = deploy("old")
    run = api.start("desk")
    run.update("user_message", {"message": "Book SK42"})
    (approval,) = run.approvals()
    worker.kill()

    worker = deploy("careless")
    data(api.post(f"/approvals/{approval['approval_key']}/approve", json={}))
    assert "'greet:1'" in run.wait_status("parked")["error"]["message"]
    assert notes.calls() == []
    worker.stop()

    deploy("patched")
    assert run.output() == "You are booked."
    assert notes.calls() == ["SK42"]
    assert "briskly" in model.requests[1].messages[0]["content"]

    newcomer = api.start("desk")
    eventually(lambda: newcomer.events("wait_started"))
    assert newcomer.events("step_started") == []


def test_a_step_that_was_cut_off_goes_on_under_its_functions_new_name(site, api, notes):
    old = site.worker(imports=WORKFLOWS)
    run = api.start("refactored", path=notes.path)
    notes.wait_for("first")
    old.kill()

    site.worker(imports=WORKFLOWS, env={"RELEASE": "new"})
    notes.release("moved")
    assert run.output() == "moved"


def test_a_loop_over_a_set_pays_nobody_twice_after_a_restart(site, api, notes):
    worker = site.worker(imports=WORKFLOWS, env={"PYTHONHASHSEED": "1"})
    run = api.start("pays_a_set", path=notes.path)
    run.wait_status("sleeping")
    worker.kill()

    site.worker(imports=WORKFLOWS, env={"PYTHONHASHSEED": "2"})
    run.signal("next")
    (paid,) = notes.calls()
    assert f'"{paid}"' in run.wait_status("parked")["error"]["message"]
    assert notes.calls() == [paid]

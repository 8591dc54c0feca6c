"""kill -9 and SIGTERM."""

import time

import pytest

from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually
from tests.runtime.conftest import Notes


def test_another_worker_goes_on_and_no_finished_step_runs_again(site, api, notes):
    first = site.worker(imports=WORKFLOWS)
    idle, busy = api.start("chat"), api.start("gated", path=notes.path)
    assert idle.update("say", "before") == {"turn": 1, "text": "before"}
    notes.wait_for("second")
    site.worker(imports=WORKFLOWS)

    first.kill()
    notes.wait_for("second", 2)
    notes.release("second")

    assert busy.output() == "second"
    assert notes.calls() == ["first", "second", "second", "third"]
    assert notes.lines()[1] == notes.lines()[2], "both attempts carry one idempotency key"
    assert idle.update("say", "after") == {"turn": 2, "text": "after"}
    assert len(idle.events("step_started")) == 2


def test_a_cut_unrepeatable_step_waits_for_each_kind_of_resolution(site, api, tmp_path):
    worker = site.worker(imports=WORKFLOWS)
    notes = {name: Notes(tmp_path / name) for name in ("completed", "failed", "retry", "raise")}
    impatient = api.start("gives_up", path=notes["raise"].path)
    notes.pop("raise").wait_for("call")
    runs = {name: api.start("gated", path=n.path, repeatable=False) for name, n in notes.items()}
    for noted in notes.values():
        noted.wait_for("second")

    worker.kill()
    site.worker(imports=WORKFLOWS)

    assert impatient.output() == "outcome_unknown"
    for outcome, run in runs.items():
        assert run.wait_event("step_failed")["error"]["code"] == "outcome_unknown"
        run.wait_status("sleeping")
        assert notes[outcome].calls() == ["first", "second"]
        notes[outcome].release("second")
        run.do("steps/second:1/resolve", outcome=outcome, output="by hand", comment="No ticket.")
    assert runs["completed"].output() == "by hand"
    assert notes["completed"].calls() == ["first", "second", "third"]
    assert runs["failed"].ended()["error"]["message"] == "No ticket."
    assert notes["failed"].calls() == ["first", "second"]
    assert runs["retry"].output() == "second"
    assert notes["retry"].calls() == ["first", "second", "second", "third"]


def start_draining(worker, site, api):
    """Send SIGTERM, and return once the worker has obeyed it by handing back an idle run."""
    idle = api.start("chat")
    idle.wait_status("sleeping")
    worker.popen.terminate()
    eventually(lambda: site.sql("select from runs where id = $1 and owner is null", idle.id))


def test_sigterm_lets_a_step_finish_and_starts_no_other(site, api, notes):
    worker = site.worker(imports=WORKFLOWS)
    run = api.start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")

    start_draining(worker, site, api)
    notes.release("second")

    assert worker.popen.wait() == 0
    assert notes.calls() == ["first", "second"]
    site.worker(imports=WORKFLOWS)
    assert run.output() == "second"
    assert notes.calls() == ["first", "second", "third"]


def test_a_step_that_outlasts_the_drain_is_handed_over(site, api, notes):
    worker = site.worker(imports=WORKFLOWS, env={"HWE_DRAIN_SECONDS": "0"})
    run = api.start("gated", path=notes.path)
    notes.wait_for("second")

    assert worker.stop() == 0
    notes.release("second")
    site.worker(imports=WORKFLOWS)

    assert run.output() == "second"
    assert run.events("step_failed") == []


def test_a_request_to_cancel_survives_a_snapshot_and_a_handover(site, api, notes):
    worker = site.worker(imports=WORKFLOWS)
    run = api.start("snapshots_after_step", path=notes.path)
    notes.wait_for("work")
    start_draining(worker, site, api)

    run.do("cancel", reason="No longer needed.")
    time.sleep(0.3)  # if the worker reads it only after the step's end, the test proves less
    notes.release("work")
    assert worker.popen.wait() == 0
    assert run.events("snapshot_taken")
    site.worker(imports=WORKFLOWS)

    assert run.wait_event("workflow_cancelled") == {"reason": "No longer needed."}


def supervise(site, until):
    """Replace the worker each time that it dies. Gives the number of deaths."""
    deaths = 0
    while True:
        worker = site._start(["worker"], WORKFLOWS, None)
        eventually(lambda: until() or not worker.alive, timeout=60)  # noqa: B023
        if worker.alive:
            return deaths
        deaths += 1


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_run_that_kills_its_workers_is_parked_and_others_carry_on(site, api, notes):
    worker = site.worker(imports=WORKFLOWS)
    chat, bystander = api.start("chat"), api.start("gated", path=notes.path)
    notes.wait_for("second")
    poison = api.start("poison")
    worker.popen.wait()

    deaths = 1 + supervise(site, until=lambda: poison.get()["status"] == "parked")

    assert deaths == 5
    assert poison.get()["error"]["code"] == "crash_loop"
    assert chat.update("say", "still there?")["turn"] == 1
    notes.release("second")
    assert bystander.output() == "second"

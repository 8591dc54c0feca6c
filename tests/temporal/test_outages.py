"""Lost workers, a lost cluster, and a change of the setting."""

import time

import pytest

from tests.drill.test_drill import drill
from tests.faults.test_killed_workers import supervise
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.temporal import TemporalServer
from tests.temporal.conftest import WORKFLOWS

NATIVE = {"HWE_TEMPORAL_ADDRESS": ""}


@pytest.fixture
def site(cluster):
    cluster.serve(worker=False)
    return cluster


def health(api):
    return data(api.get("/health"))["checks"]


def test_a_cluster_that_is_away_gives_503_and_loses_nothing(cluster, tmp_path):
    temporal = TemporalServer(tmp_path, durable=True)
    cluster.env |= temporal.env
    cluster.serve(worker=False)
    worker = cluster.worker(imports=WORKFLOWS).wait_for(temporal.address)
    api = cluster.api()
    refused = api.post("/workflows", json={"workflow_name": "chat"})
    assert refused.status_code == api.get("/health").status_code == 503
    assert f"Temporal at {temporal.address}" in refused.json()["message"]

    with temporal:
        eventually(lambda: api.get("/health").is_success)
        assert health(api) == {"database": "ok", "runtime": "temporal", "workers": 1}
        run = api.start("chat")
        run.update("say", "before")
        worker.kill()
        run.signal("say", "only in the store")
        temporal.kill()
        eventually(lambda: api.get("/health").status_code == 503)
        assert run.post("/signals", signal_name="say").status_code == 503
        assert run.query("said") == ["before"]

        cluster.worker(imports=WORKFLOWS)
        temporal.start()
        eventually(lambda: api.get("/health").is_success)
        run.signal("end")
        assert run.output() == ["before", "only in the store"]


def test_a_namespace_that_does_not_exist_is_named(cluster):
    cluster.serve(imports=WORKFLOWS, env={"HWE_TEMPORAL_NAMESPACE": "elsewhere"})
    refused = cluster.api().post("/workflows", json={"workflow_name": "chat"})
    assert refused.status_code == 503
    assert "namespace 'elsewhere'" in refused.json()["message"]


def test_a_delivery_that_is_repeated_is_taken_once(site):
    worker = site.worker(imports=WORKFLOWS)
    run = site.api().start("chat")
    for n in range(3):
        run.update("say", n)
    worker.stop()
    site.sql("update runs set relayed_seq = 1, due_at = now()")  # as if its relay had died
    site.worker(imports=WORKFLOWS)
    run.signal("end")
    assert run.output() == [0, 1, 2]


@pytest.mark.parametrize("began_on", ["native", "temporal"])
def test_a_run_of_the_other_runtime_is_parked_until_that_has_a_worker(site, began_on):
    own, other = (NATIVE, {}) if began_on == "native" else ({}, NATIVE)
    site.processes[0].kill()
    old = site.serve(imports=WORKFLOWS, env=own)
    run = site.api().start("chat")
    run.update("say", "a")
    old.stop()

    site.serve(imports=WORKFLOWS, env=other).wait_for(f"on the {began_on} runtime have no worker")
    run.signal("say", "b")
    parked = run.wait_status("parked")
    assert (parked["runtime"], parked["error"]["code"]) == (began_on, "stranded")
    assert site.api().start("identity", value=1).output() == 1

    site.worker(imports=WORKFLOWS, env=own)
    run.signal("end")
    assert run.output() == ["a", "b"]
    assert health(site.api())["workers"] == 1, "only its own runtime's count"
    assert len(run.events("step_started")) == 2
    assert len(run.events("workflow_resumed")) == 1


def test_a_worker_without_the_workflow_parks_the_run_with_advice(site):
    worker = site.worker(imports=WORKFLOWS)
    run = site.api().start("chat")
    run.update("say", "a")
    worker.stop()
    worker = site.worker()
    run.signal("end")
    assert "the same --import" in run.wait_status("parked")["error"]["message"]
    worker.stop()
    site.worker(imports=WORKFLOWS)
    assert run.output() == ["a"]


def test_two_installations_in_one_namespace_never_touch_each_others_runs(api, site):
    site.worker(imports=WORKFLOWS)
    request = {"json": {"workflow_name": "chat"}, "headers": {"X-Idempotency-Key": "the same"}}
    first = Run(api, data(api.post("/workflows", **request))["workflow_run_id"])
    first.wait_status("sleeping")
    second = Run(site.api(), data(site.api().post("/workflows", **request))["workflow_run_id"])

    second.signal("say", "theirs")
    assert "another installation" in second.wait_status("parked")["error"]["message"]
    assert second.do("cancel")["status"] == "cancelled"
    assert first.update("say", "ours") == {"turn": 1, "text": "ours"}


def test_a_frozen_workers_late_writes_are_refused(site, notes):
    zombie = site.worker(imports=WORKFLOWS)
    run = site.api().start("talkative", path=notes.path)
    run.wait_event("said")
    heir = site.worker(imports=WORKFLOWS)

    zombie.freeze()
    notes.wait_for("call", 2)
    zombie.thaw()
    notes.wait_for("interrupted")
    notes.release("call")
    run.signal("end")

    assert run.output() == heir.pid
    taken_over = run.events("step_started")[1]["seq"]
    late = {event["payload"]["pid"] for event in run.events("said") if event["seq"] > taken_over}
    assert zombie.pid not in late


def test_sigterm_lets_an_unrepeatable_step_finish(site, notes):
    worker = site.worker(imports=WORKFLOWS)
    run = site.api().start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")
    worker.popen.terminate()
    site.worker(imports=WORKFLOWS)
    assert worker.alive

    notes.release("second")
    assert worker.popen.wait() == 0
    assert run.output() == "second"
    assert notes.calls() == ["first", "second", "third"]


@pytest.mark.timeout(300)
def test_a_run_that_kills_its_workers_is_parked(site):
    worker = site.worker(imports=WORKFLOWS)
    poison = site.api().start("poison")
    worker.popen.wait()

    assert 1 + supervise(site, until=lambda: poison.get()["status"] == "parked") == 5
    assert poison.get()["error"]["code"] == "crash_loop"
    poison.do("resume")
    assert site.processes[-1].popen.wait() == 9


@pytest.mark.timeout(900)
def test_the_drill_passes(runtime):
    kinds = "--only kill --only freeze --only api --only crash --only disconnect"
    status, counts = drill(
        f"--seed 7 --faults 10 --conversations 12 --at-once 6 {kinds}", **runtime
    )
    assert (status, counts["Violations"]) == (0, 0)
    assert counts["Workers killed"] > 0
    assert counts["Bookings made"] > 0


def test_steps_finish_while_the_cluster_is_away(cluster, notes, tmp_path):
    with TemporalServer(tmp_path, durable=True) as temporal:
        cluster.env |= temporal.env
        cluster.serve(imports=WORKFLOWS)
        cluster.worker(imports=WORKFLOWS)
        api = cluster.api()
        runs = [api.start("gated", path=notes.path, repeatable=n < 2) for n in range(5)]
        notes.wait_for("second", 5)

        temporal.kill()
        time.sleep(12)  # past every heartbeat's time-out
        temporal.start()

        def is_sent_again(run):
            (activity,) = temporal.workflow("describe", run.id)["pendingActivities"]
            return activity["attempt"] > 1 and activity["state"].endswith("STARTED")

        eventually(lambda: any(map(is_sent_again, runs)))  # some heartbeats get in first
        notes.release("second")
        assert [run.output() for run in runs] == ["second"] * 5
        assert sorted(notes.calls()) == ["first"] * 5 + ["second"] * 5 + ["third"] * 5


def test_a_result_is_logged_although_the_cluster_cannot_take_it(cluster, notes, tmp_path):
    with TemporalServer(tmp_path) as temporal:
        cluster.env |= temporal.env
        cluster.serve(imports=WORKFLOWS)
        run = cluster.api().start("gated", path=notes.path, repeatable=False)
        notes.wait_for("second")
    notes.release("second")
    assert run.wait_event("step_completed", 2)["output"] == "second"

"""Failovers that each need a cluster to themselves."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.test_failover import WORKFLOWS, approve, started
from tests.rig import eventually
from tests.rig.failover import replicated_cluster
from tests.rig.model import Call

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path, runtime):
    with replicated_cluster(tmp_path, runtime) as cluster:
        cluster.serve(worker=False)
        yield cluster


@pytest.fixture
def api(cluster):
    with cluster.api() as api:
        yield api


def test_a_quicker_worker_waits_for_one_whose_very_registration_was_lost(cluster, api, notes):
    other = cluster.worker(imports=WORKFLOWS, env={"HWE_IDLE_RUNS": "0"})
    run = started(api, "pays_if_approved", path=notes.path, payee="ann")
    eventually(lambda: cluster.sql("select from runs where owner is null"))

    cluster.replica.lag()
    late = cluster.new_proxy()
    cluster.worker(
        imports=[*WORKFLOWS, "tests.faults.workflows"], env={"HWE_DATABASE_URL": late.url}
    )
    eventually(lambda: len(cluster.sql("select from workers")) == 2)
    beats = "select from workers where heartbeat_at > $1::timestamptz + interval '1.5 s'"
    ((now,),) = cluster.sql("select now()")
    eventually(lambda: cluster.sql(beats, now))  # by now each has seen the other
    other.freeze()
    approve(run)
    assert run.output() == "paid ann"

    late.go_away()
    other.thaw()
    cluster.fail_over()
    approve(run)
    eventually(lambda: [s for s in run.payloads("step_started") if s["name"] == "pay"])
    assert api.start("identity", value="others go on").output() == "others go on"
    late.come_back()
    assert run.output() == "paid ann"
    assert notes.calls() == ["ann"]
    started(api, "streaming", count=0, per_second=1)  # only the late worker had announced it


def test_a_step_whose_start_is_lost_while_it_runs_is_made_once(cluster, api, notes):
    cluster.worker(imports=WORKFLOWS)
    run = started(api, "pays_later", path=notes.path, payee="ann")
    cluster.replica.lag()
    notes.wait_for("ann")
    cluster.worker(imports=WORKFLOWS)
    cluster.fail_over()
    notes.release("ann")
    assert run.output() == "ann"
    assert notes.calls() == ["ann"]
    assert len(run.events("step_started")) == len(run.events("step_completed")) == 1


def test_an_agent_asked_again_for_a_lost_booking_does_not_book_again(cluster, api, model, notes):
    cluster.worker(imports=["tests.faults.workflows"], env=model.env() | {"NOTES": notes.path})
    booking = Call("reserve", {"flight_id": "SK42"}), "You are booked."
    model.script(*booking)
    model.respond = lambda request: "They booked SK42."
    run, paused = started(api, "desk"), started(api, "desk")

    cluster.replica.lag()
    paused.do("pause")
    run.update("user_message", {"message": "Book SK42"})
    approve(run)
    run.output()
    with ThreadPoolExecutor() as pool:
        terminal = pool.submit(cluster.hwe, "chat", "--run", paused.id, "send", "Hello")
        paused.wait_event("update_received")
        cluster.fail_over()
        assert "lost the end of this conversation" in terminal.result().stderr

    model.script(*booking)
    run.update("user_message", {"message": "I asked for SK42"})
    approve(run)
    assert run.output() == "You are booked."
    assert notes.calls() == ["SK42"]


def test_a_failover_that_loses_nothing_and_a_crash_cost_nothing(cluster, api, notes):
    cluster.worker(imports=WORKFLOWS)
    cashier = started(api, "cashier", path=notes.path)
    slow = started(api, "pays_slowly", path=notes.path, payee="slow")
    slow.signal("go")
    notes.wait_for("slow")
    assert cashier.update("pay", "ann") == "paid ann"
    seen = cashier.wait_status("sleeping") and cashier.events()

    with cluster.client() as client:
        for fault in cluster.fail_over, cluster.replica.crash:
            fault()
            assert client.update(cashier.id, "pay", "ann") == "paid ann"
    notes.release("slow")
    assert slow.output() == "slow"
    assert notes.calls() == ["slow", "ann", "ann", "ann"]
    assert next(cashier.stream(seen[-1]["seq"])) == cashier.events()[len(seen)]
    assert not cashier.events("workflow_parked")

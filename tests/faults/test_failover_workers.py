"""Failovers in which the worker that knows of a payment is not the first to come back."""

import pytest

from tests.faults.test_failover import WORKFLOWS, approve, started
from tests.rig import eventually
from tests.rig.failover import replicated_cluster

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

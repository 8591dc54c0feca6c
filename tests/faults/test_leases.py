"""An outage or a busy step is no death, and a death after neither shows at once."""

import time
from contextlib import closing

import psutil
import pytest

from highway_engine.devtools.drill.postgres import Postgres
from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.store.scheduling.worker_leases import LEASE_SECONDS
from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually


def move_to_other_hosts(cluster):
    """Otherwise workers see in /proc whether another lives, and need not judge."""
    cluster.sql("update workers set process = 'elsewhere'")


def wait_for_beats(cluster, worker, count):
    """Enough time has then passed for it to have judged the others."""
    seen = set()

    def has_beaten():
        seen.update(
            cluster.sql("select heartbeat_at from workers where name like $1", f"%:{worker.pid}")
        )
        return len(seen) > count

    eventually(has_beaten)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["network", "crash", "closed to new connections"])
def test_a_worker_that_is_back_late_keeps_its_payment(fragile, notes, outage):
    with (
        Postgres(fragile.folder) as postgres,
        closing(Proxy(postgres.url)) as early,
        closing(Proxy(postgres.url)) as late,
    ):
        payer = fragile.serve(imports=WORKFLOWS, env={"HWE_DATABASE_URL": late.url})
        run = fragile.api().start("gated", path=notes.path, repeatable=False)
        notes.wait_for("second")
        start_judge = lambda: fragile.worker(imports=WORKFLOWS, env={"HWE_DATABASE_URL": early.url})  # noqa: E731
        judge = None if outage == "crash" else start_judge()
        eventually(lambda: len(fragile.sql("select from workers")) == 1 + bool(judge))
        move_to_other_hosts(fragile)

        if outage == "network":
            early.go_away()
        early.is_away = True  # which alone leaves open connections as they are
        late.go_away()
        notes.release("second")
        if outage == "crash":
            postgres.crash()
            postgres.sql("select")
        # A heartbeat that is older than a lease, as after a long outage.
        fragile.sql("update workers set heartbeat_at = now() - interval '1 hour'")
        time.sleep(1)
        early.come_back()
        wait_for_beats(fragile, judge or start_judge(), 4)
        late.come_back()

        eventually(lambda: run.api.get(run.path).is_success)
        assert run.output() == "second"
        assert "taken for dead" not in payer.log


def test_a_worker_on_another_host_outlives_a_broken_connection(site, api, notes):
    payer = site.worker(imports=WORKFLOWS)
    run = api.start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")
    ((payer_id,),) = site.sql("select id from workers where name like $1", f"%:{payer.pid}")
    site.worker(imports=WORKFLOWS)
    move_to_other_hosts(site)
    lock = f"from pg_locks where locktype = 'advisory' and objid = {payer_id}"

    for _ in range(2):
        eventually(lambda: site.sql("select from worker_locks where worker_id = $1", payer_id))
        site.sql(f"select pg_terminate_backend(pid, 10000) {lock}")
        wait_for_beats(site, payer, 1)
        assert "taken for dead" not in payer.log

    notes.release("second")
    assert run.output() == "second"


@pytest.mark.parametrize("host", ["same", "other"])
def test_a_worker_that_starts_after_a_kill_takes_over_at_once(site, api, notes, host):
    victim = site.worker(imports=WORKFLOWS)
    api.start("gated", path=notes.path)
    notes.wait_for("second")
    (stand_in,) = psutil.Process(victim.pid).children()
    if host == "other":
        move_to_other_hosts(site)
    victim.kill()

    site.worker(imports=WORKFLOWS)

    eventually(lambda: notes.calls().count("second") == 2, timeout=LEASE_SECONDS / 2)
    eventually(lambda: has_ended(stand_in))

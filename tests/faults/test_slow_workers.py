"""A worker that is only busy keeps its runs. One that is frozen loses them, and its voice."""

import pytest

from highway_engine.store.scheduling.worker_leases import LEASE_SECONDS
from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually

pytestmark = pytest.mark.slow


@pytest.mark.timeout(240)
def test_a_step_that_blocks_the_loop_for_five_leases_is_called_once(site, api, notes):
    site.worker(imports=WORKFLOWS)
    site.worker(imports=WORKFLOWS)

    run = api.start("blocking", path=notes.path, seconds=5 * LEASE_SECONDS)

    assert run.get(wait=5 * LEASE_SECONDS + 9)["status"] == "completed"
    assert notes.calls() == ["call"]


def test_a_frozen_worker_is_taken_over_and_its_late_writes_are_refused(site, api, notes):
    zombie = site.worker(imports=WORKFLOWS)
    run = api.start("talkative", path=notes.path)
    run.wait_event("said")
    heir = site.worker(imports=WORKFLOWS)

    zombie.freeze()
    notes.wait_for("call", 2)
    notes.release("call")
    run.wait_status("sleeping")
    log = run.events()
    zombie.thaw()
    zombie.wait_for("taken for dead")

    assert len({key for what, key in notes.lines() if what == "call"}) == 1
    assert run.events() == log
    heir.kill()
    run.signal("end")
    assert run.output() == heir.pid, "the woken worker goes on from the other's result"


def test_a_claim_that_lands_unheard_of_does_not_strand_the_run(site, api):
    """As when the connection breaks, and the server gets to the statement only later."""
    worker = site.worker(imports=WORKFLOWS)
    api.start("identity").output()
    eventually(lambda: len(site.sql("select from workers")) == 1)
    worker.freeze()
    run = api.start("identity", value=7)
    site.sql(
        """update runs set owner = (select id from workers), epoch = epoch + 1, status = 'running'
        where id = $1 and owner is null""",
        run.id,
    )
    worker.thaw()

    assert run.output() == 7

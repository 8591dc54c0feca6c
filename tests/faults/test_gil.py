"""A step keeps every other thread of its worker from running, the heartbeat's too."""

import pytest

from highway_engine.store.scheduling.worker_leases import LEASE_SECONDS
from tests.rig import eventually


@pytest.mark.slow
def test_a_step_that_holds_the_gil_is_called_once(site, api, notes):
    workers = [site.worker(imports=["tests.faults.greedy"]) for _ in range(2)]
    eventually(lambda: len(site.sql("select from workers")) == 2)

    run = api.start("greedy", path=notes.path, seconds=LEASE_SECONDS + 3)

    assert run.output() == "done"
    assert notes.calls() == ["call"]
    assert not [worker for worker in workers if "taken for dead" in worker.log]

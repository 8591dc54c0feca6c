"""The database's clock or a worker's steps, and time in the engine goes on as before."""

import asyncio
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from highway_engine.core.breakers import BreakerRules
from highway_engine.core.clock import SETTLE_SECONDS, SLEW, SteadyClock
from highway_engine.core.runs import RunInfo
from highway_engine.devtools.drill.clocks import FakeClock, clear_up_after
from highway_engine.devtools.drill.postgres import Postgres
from highway_engine.store.store import Store
from tests.faults.conftest import WORKFLOWS
from tests.rig import PATIENCE, eventually, require_program
from tests.rig.api import data
from tests.rig.cluster import Cluster

DAY = 86400


class Timeline:
    """A steady clock, and the true time that it is measured against."""

    def __init__(self, database_ahead=0, others_behind=0):
        self.time = time.time()
        self.clock = SteadyClock(lambda: self.time)
        self.clock.follow(self.time + database_ahead, self.clock.seconds(), others_behind)

    def run(self, seconds, *, database_ahead):
        """Gives how far ahead the clock ends up, and its shortest and longest second."""
        lengths = []
        for _ in range(seconds):
            before = self.clock.seconds()
            self.time += 1
            self.clock.follow(self.time + database_ahead, self.clock.seconds())
            lengths.append(self.clock.seconds() - before)
        return round(self.clock.seconds() - self.time, 2), min(lengths), max(lengths)


@pytest.mark.parametrize("step", [30, -30, DAY, -DAY])
def test_a_step_that_is_taken_back_changes_nothing(step):
    timeline = Timeline()
    assert timeline.run(SETTLE_SECONDS - 1, database_ahead=step)[0] == 0
    assert timeline.run(SETTLE_SECONDS * 2, database_ahead=0)[0] == 0


@pytest.mark.parametrize("step", [30, -30])
def test_a_step_that_lasts_is_made_up_without_a_jump(step):
    ahead, shortest, longest = Timeline().run(1000, database_ahead=step)
    assert ahead == step
    assert 1 - SLEW - 0.001 < shortest <= longest < 1 + SLEW + 0.001


def test_a_large_step_that_lasts_is_made_at_once():
    assert Timeline().run(SETTLE_SECONDS + 1, database_ahead=DAY)[0] == DAY


@pytest.mark.parametrize(
    ("database_ahead", "others_behind", "ahead"), [(30, 30, 0), (0, 30, 0), (DAY, 0, DAY)]
)
def test_a_new_process_doubts_the_database_only_with_the_others(
    database_ahead, others_behind, ahead
):
    timeline = Timeline(database_ahead, others_behind)
    assert timeline.run(5, database_ahead=database_ahead)[0] == ahead


def test_a_process_that_started_during_a_step_is_right_once_it_is_taken_back():
    assert Timeline(database_ahead=30).run(1, database_ahead=0)[0] == 0


def check_the_time(api):
    """A sleep, a time-out, a retry and a schedule each take as long as they should."""
    began = time.monotonic()
    napping = api.start("timed", seconds=0.5)
    assert 1 <= napping.output()["elapsed"] < 20
    assert 0.9 < time.monotonic() - began < 20
    for event in napping.events():
        assert abs(datetime.fromisoformat(event["timestamp"]).timestamp() - time.time()) < 25
    fired = len(data(api.get("/schedules/tick/history"))["history"])
    eventually(lambda: len(data(api.get("/schedules/tick/history"))["history"]) > fired, 20)
    due = datetime.fromisoformat(data(api.get("/schedules/tick"))["next_run_at"])
    assert abs((due - datetime.now(UTC)).total_seconds()) < 20


@pytest.mark.slow
async def test_nothing_waits_for_a_time_that_the_database_has_taken_back(tmp_path):
    require_program("faketime")
    with Postgres(tmp_path, with_clock=True) as postgres:
        async with Store.open(postgres.url, str) as store:

            async def step(seconds):
                postgres.clock.step(seconds)
                await asyncio.sleep(1)  # by when each of the server's processes has stepped
                while abs(store.clock.steady.behind - seconds) > 1:
                    await asyncio.sleep(0.05)

            async def take_lease():
                due = await store.outbox.due("temporal", None, [], {}, 1)
                return any(each.is_leased for each in due)

            await store.creator.create(RunInfo(str(uuid4()), "acme", "chat"), {}, "temporal")
            await step(DAY)
            assert await take_lease(), "by a relay that then dies"
            await store.breakers.report("acme", "bank", BreakerRules(1, 1, 1, None, []), False)
            await step(0)

            async with asyncio.timeout(PATIENCE):
                while not await take_lease():
                    await asyncio.sleep(0.05)
            await store.breakers.check("acme", "bank")


@pytest.mark.slow
def test_clocks_step_under_running_work(tmp_path, notes):
    require_program("faketime")
    host = FakeClock(tmp_path / "clock")
    with (
        Postgres(tmp_path, with_clock=True) as postgres,
        ExitStack() as afterwards,
        closing(Cluster(postgres.url, tmp_path)) as cluster,
    ):
        host.step(DAY)  # they start with a wrong clock, too
        first = cluster.serve(imports=WORKFLOWS, env=host.env)
        cluster.worker(imports=WORKFLOWS, env=host.env)
        for process in cluster.processes:
            afterwards.callback(clear_up_after, process.pid)
        api = cluster.api()
        paying = api.start("gated", path=notes.path, repeatable=False)
        asleep, asking = api.start("timed", seconds=3600), api.start("asks", timeout=3600)
        every = {"workflow_name": "identity", "schedule_cron": "@every 1s", "job_name": "tick"}
        data(api.post("/schedules", json=every))
        notes.wait_for("second")

        for seconds in (0, DAY, -DAY):
            host.step(seconds)
            check_the_time(api)
        for steps, seconds in enumerate((-30, 30), 1):
            postgres.clock.step(seconds)
            eventually(lambda steps=steps: first.log.count("clock has stepped") >= steps)
            check_the_time(api)
        assert api.start("flaky", path=notes.path, succeeds_on=2, attempts=2).output()

        notes.release("second")
        assert paying.output() == "second"
        assert not asleep.events("wait_completed")
        assert asking.approvals()
        assert not [process for process in cluster.processes if "is gone" in process.log]

        eventually(lambda: len(cluster.sql("select from workers where clock_behind > 20")) == 2)
        first.kill()
        cluster.serve(worker=False)  # a newcomer agrees with those that are running
        check_the_time(api)

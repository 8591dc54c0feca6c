"""How writes share a commit, and tenants a worker."""

import asyncio
from dataclasses import dataclass

import pytest

from highway_engine.core.background import running
from highway_engine.store.database.group_commit import MIN_SHARE, GroupCommit
from tests.runtime.conftest import WORKFLOWS

PACED = -1


@dataclass
class Write:
    run_id: str
    tenant_id: str = "acme"
    value: int = 0
    size: int = 1


async def commit(writes):
    """The batches that were tried, and each write's result."""
    batches = []

    async def write(batch):
        batches.append(batch)
        return [1 // (item.run_id != "bad") for item in batch]

    writer = GroupCommit(write, find_locked=None, is_paced=lambda item: item.value == PACED)
    answers = [writer.submit(item) for item in writes]
    async with running(writer.run):
        return batches, await asyncio.gather(*answers, return_exceptions=True)


async def test_a_bad_write_fails_alone():
    _, results = await commit([Write(name) for name in ["a", "b", "bad", "c", "d"]])
    assert [type(result) for result in results] == [int, int, ZeroDivisionError, int, int]


async def test_one_run_gets_one_write_a_batch_in_order():
    batches, _ = await commit([Write("b", value=1), Write("b", value=2), Write("a", value=3)])
    assert [[item.value for item in batch] for batch in batches] == [[3, 1], [2]]


@pytest.mark.parametrize(("runs", "sizes"), [(5, [5]), (64, [32, 32]), (600, [256, 256, 88])])
async def test_many_runs_take_turns_in_even_batches(runs, sizes):
    batches, _ = await commit([Write(f"run-{n}", f"tenant-{n}") for n in range(runs)])
    assert [len(batch) for batch in batches] == sizes


async def test_a_group_of_paced_writes_is_not_split():
    batches, _ = await commit([Write(f"run-{n}", value=PACED) for n in range(64)])
    assert len(batches) == 1


async def test_the_next_batch_is_sent_before_the_last_is_announced():
    order = []

    async def write(batch):
        order.append(f"send {batch[0].value}")
        await asyncio.sleep(0)
        return [item.value for item in batch]

    writer = GroupCommit(write, None, on_written=lambda _, value: order.append(f"announce {value}"))
    answers = [writer.submit(Write("a", value=value)) for value in (1, 2)]
    async with running(writer.run):
        assert await asyncio.gather(*answers) == [1, 2]
    assert order == ["send 1", "send 2", "announce 1", "announce 2"]


async def test_a_flood_does_not_fill_the_batch_of_another_tenant():
    flood = [Write(f"run-{n}", "loud") for n in range(1000)]
    batches, _ = await commit([*flood, Write("mine", "quiet")])
    assert [item.tenant_id for item in batches[0]] == ["quiet"] + ["loud"] * MIN_SHARE


async def test_streaming_replies_are_not_held_to_a_share_but_overtake_nothing_of_their_run():
    starts = [Write(f"run-{n}", "loud") for n in range(10)]
    deltas = [Write(f"run-{n}", "loud", PACED) for n in range(100)]
    batches, _ = await commit([*starts, *deltas, Write("mine", "quiet")])
    # The batch has half of the 111 writes: two starts, and 54 deltas.
    assert {item.run_id for item in batches[0] if item.value == PACED} == {
        f"run-{n}" for n in range(10, 64)
    }


def test_a_backlog_does_not_come_before_another_tenant(cluster):
    cluster.serve(worker=False, imports=WORKFLOWS)
    with cluster.api("loud") as loud, cluster.api("quiet") as quiet:
        backlog = [loud.start("identity") for _ in range(60)]
        late = quiet.start("identity")
        cluster.worker(imports=WORKFLOWS, env={"HWE_BUSY_RUNS": "2"})
        assert late.ended()["ended_at"] < backlog[30].ended()["ended_at"]


def test_long_steps_that_fill_a_worker_keep_no_other_tenant_out(cluster, notes):
    cluster.serve(imports=WORKFLOWS, env={"HWE_BUSY_RUNS": "10"})
    with cluster.api("loud") as loud, cluster.api("quiet") as quiet:
        for _ in range(15):
            loud.start("gives_up", path=notes.path)
        notes.wait_for("call", 10)
        assert quiet.start("identity", value="in").output() == "in"
        assert len(notes.calls()) == 10


def test_a_place_that_comes_free_goes_to_the_tenant_with_fewest(cluster, notes):
    cluster.serve(imports=WORKFLOWS, env={"HWE_BUSY_RUNS": "2"})  # too few for a reserve
    with cluster.api("loud") as loud, cluster.api("quiet") as quiet:
        first, *_ = [loud.start("gives_up", path=notes.path) for _ in range(5)]
        notes.wait_for("call", 2)
        late = quiet.start("identity", value="in")
        first.do("cancel")
        assert late.output() == "in"


def test_a_process_with_a_worker_owns_the_runs_that_it_starts_and_knows(cluster):
    cluster.serve(imports=WORKFLOWS)
    cluster.sql("insert into python_workflows values ('elsewhere')")
    with cluster.api() as api:
        assert api.start("identity").output() is None
        unknown, known = api.start("elsewhere"), api.start("chat")
        statuses = dict(cluster.sql("select id::text, status from runs"))
    assert statuses[unknown.id] == "pending"
    assert statuses[known.id] in ("running", "sleeping")

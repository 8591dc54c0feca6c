"""The index of steps agrees with the log, however seldom it is brought up to date."""

import asyncio
import random
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime
from typing import get_args

import pytest

from highway_engine.core.background import running
from highway_engine.core.events import (
    AttemptFailed,
    LogEvent,
    StepCancelled,
    StepCompleted,
    StepResolved,
    StepStarted,
)
from highway_engine.core.step_state import StepState, StepStatus, step_id_of
from highway_engine.store.database.pool import Database
from highway_engine.store.log import step_index
from highway_engine.store.log.reader import LogReader
from highway_engine.store.log.writer import Append
from tests.rig import PATIENCE
from tests.storage.conftest import new_run


def started(id, attempt=1):
    return StepStarted(id, name="s", kind="step", attempt=attempt, worker="w", input=None)


def failed(id, code="failed", retry_at=None):
    return AttemptFailed(id, "s", 1, {"code": code, "type": "E", "message": ""}, retry_at)


def lives(id):
    retried, unknown = failed(id, retry_at=datetime.now(UTC)), failed(id, "outcome_unknown")
    return [
        [started(id)],
        [started(id), StepCompleted(id, "s", 1)],
        [started(id), retried],
        [started(id), retried, started(id, 2), StepCompleted(id, "s", 1)],
        [started(id), failed(id)],
        [started(id), unknown],
        [started(id), unknown, StepResolved(id, "completed", 1, "", "ada")],
        [started(id), StepCancelled(id, "s", outcome_unknown=False)],
        [StepCancelled(id, "s", outcome_unknown=False)],
    ]


async def write(store, run, payloads):
    events = [LogEvent.new(payload) for payload in payloads]
    await store.log.append(Append(run.id, run.tenant_id, events))
    return events


@pytest.fixture
async def read_only(store):
    """The index, as a process sees it whose database takes no writes."""
    with closing(
        Database(store.url, 2, "set default_transaction_read_only = on", pooled=False)
    ) as db:
        await db.open()
        yield step_index.StepIndex(db, store.log)


async def test_pages_and_counts_match_a_fold_of_the_whole_log(store, read_only, monkeypatch):
    monkeypatch.setattr(step_index, "STRETCH_EVENTS", 17)
    rng, run = random.Random(0), await new_run(store)
    steps = [rng.choice(lives(f"step:{number}")) for number in range(120)]
    states, seqs = {}, defaultdict(list)
    while steps := [step for step in steps if step]:
        chosen = rng.sample(steps, min(len(steps), rng.randint(1, 40)))
        for event in await write(store, run, [step.pop(0) for step in chosen]):
            if event.type == StepStarted.type or step_id_of(event) in states:
                states.setdefault(step_id_of(event), StepState()).apply(event)
                seqs[step_id_of(event)].append(event.seq)
        counts = Counter(state.status for state in states.values())
        index = rng.choice([store.steps, read_only])
        for status in (None, *get_args(StepStatus)):
            ids = [id for id, state in states.items() if status in (None, state.status)]
            offset = rng.randrange(len(ids) + 2)
            wanted = sorted(seq for id in ids[offset : offset + 7] for seq in seqs[id])
            pages = await asyncio.gather(*[index.page(run.id, offset, 7, status) for _ in range(2)])
            assert pages == [(counts, wanted)] * 2
    assert await store.steps.page(run.id, 2**40, 1000, None) == (counts, [])


async def test_a_step_with_a_very_long_id_is_found(store):
    run, id = await new_run(store), random.Random(0).randbytes(5000).hex()
    await write(store, run, [started(id), StepCompleted(id, "s", 1)])
    assert await store.steps.step(run.id, id) == [2, 3]


async def test_only_a_long_log_is_indexed_before_it_is_read(store):
    short, long = await new_run(store), await new_run(store)
    async with running(store.steps.run), asyncio.timeout(PATIENCE):
        await write(store, short, [started(f"s:{n}") for n in range(100)])
        await write(store, long, [started(f"s:{n}") for n in range(step_index.STRETCH_EVENTS)])
        while not (indexed := await store.db.fetch("select run_id::text from step_counts")):
            await asyncio.sleep(0.01)
    assert [row["run_id"] for row in indexed] == [long.id]


async def test_the_index_goes_with_its_run(store):
    run = await new_run(store)
    await write(store, run, [started("s:1")])
    assert await store.steps.step(run.id, "s:1")
    await store.db.fetch("delete from runs")
    assert not await store.db.fetch("select from steps")


@pytest.mark.parametrize("lock", ["select from runs for update", "delete from runs"])
async def test_a_locked_run_is_read_without_its_stale_index(store, lock):
    run = await new_run(store)
    await write(store, run, [started("s:1")])
    assert await store.steps.step(run.id, "s:1") == [2]
    await write(store, run, [StepCompleted("s:1", "s", 1)])
    async with store.db.transaction() as db:
        await db.execute(lock)
        assert await store.steps.page(run.id, 0, 9, None) == ({"succeeded": 1}, [2, 3])
        assert await store.steps.step(run.id, "s:1") == []


async def test_a_page_far_into_a_long_log_visits_only_its_own_rows(store):
    run, ids = await new_run(store), [f"s:{number}" for number in range(5000)]
    await write(store, run, [event for id in ids for event in lives(id)[1]])
    await store.steps.page(run.id, 0, 1, None)
    visited = """select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
        where relnamespace = 'public'::regnamespace"""
    async with store.db.transaction() as db:
        steps, log = step_index.StepIndex(db, store.log), LogReader(db)
        for status in (None, "succeeded") * 4:  # a statement's sixth use may get a generic plan
            before = await db.fetchval(visited)
            page = await steps.page(run.id, 2000, 20, status)
            assert len(await log.at(run.id, page.seqs)) == 40
            assert await db.fetchval(visited) - before < 200

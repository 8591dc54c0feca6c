"""A sub-agent writes to the log of the run above it, but not once it has been taken over."""

import asyncio
from uuid import uuid4

import pytest

from highway_engine.core.errors import Interrupted
from highway_engine.core.events import LogEvent
from highway_engine.core.runs import RunInfo
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.writer import Append
from highway_engine.store.store import Store

ROOT = RunInfo(str(uuid4()), "acme", "chat")
CHILD = RunInfo(str(uuid4()), "acme", "helper", None, ROOT.id, ROOT.id)
TAKE_OVER = f"update runs set epoch = epoch + 1 where id = '{CHILD.id}'"
BLOCKED = """select count(*) from pg_stat_activity
    where wait_event_type = 'Lock' and datname = current_database()"""


@pytest.fixture
async def store(database_url):
    async with Store.open(database_url, str) as store:
        await store.creator.create(ROOT, {}, "native")
        await store.creator.create(CHILD, {}, "native")
        yield store


def publish(store, text, **fence):
    services = store.services_for(CHILD, Fence(CHILD.id, **fence))
    return services.publish(ROOT.id, LogEvent.custom("message_delta", text))


async def shown(store):
    return [event.payload for event in await store.events.page(ROOT.id, 1)]


async def test_a_worker_that_was_taken_over_adds_nothing(store):
    await publish(store, "before", fencing_token=0)
    await store.db.fetch(TAKE_OVER)
    with pytest.raises(Interrupted):
        await publish(store, "stray", fencing_token=0)
    await publish(store, "after", fencing_token=1)
    assert await shown(store) == ["before", "after"]


async def test_an_attempt_on_temporal_adds_nothing_once_the_next_has_begun(store):
    await publish(store, "before", end_key="model:1#1")
    await store.temporal_log.put(CHILD, "model:1#1", LogEvent.custom("step_started", {}))
    with pytest.raises(Interrupted):
        await publish(store, "stray", end_key="model:1#1")
    assert await shown(store) == ["before"]


@pytest.mark.parametrize("taken_over", [True, False])
async def test_a_write_that_waited_for_its_lock_is_judged_afresh(store, taken_over):
    async with store.db.transaction() as other:
        await store.log.write(
            other, [Append(ROOT.id, "acme", [LogEvent.custom("noted", "quicker")])]
        )
        late = asyncio.create_task(publish(store, "late", fencing_token=0))
        while not await store.db.fetchval(BLOCKED):
            await asyncio.sleep(0.01)
        if taken_over:
            await store.db.fetch(TAKE_OVER)
    await asyncio.wait([late])
    assert isinstance(late.exception(), Interrupted) == taken_over
    assert await shown(store) == (["quicker"] if taken_over else ["quicker", "late"])

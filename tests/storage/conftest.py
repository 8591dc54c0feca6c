from uuid import uuid4

import pytest

from highway_engine.core.runs import RunInfo
from highway_engine.store.store import Store


@pytest.fixture
async def store(database_url):
    """It has no worker, so nothing is compacted until a test says so."""
    async with Store.open(database_url, str) as store:
        yield store


async def new_run(store):
    run = RunInfo(str(uuid4()), "acme", "chat")
    await store.creator.create(run, {}, "native")
    return run


async def compact(store):
    while await store.compactor.compact_batch(settle_seconds=0):
        pass

"""Streams across a restart of the API, and under a flood of tokens."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import asyncpg
import httpx2
import pytest

from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually
from tests.rig.api import data


def test_a_stream_goes_on_from_its_last_event_id_after_the_api_is_killed(cluster, notes):
    server = cluster.serve(worker=False)
    cluster.worker(imports=WORKFLOWS)
    run = cluster.api().start("talkative", path=notes.path)
    seen = []

    with suppress(httpx2.TransportError):
        for event in run.stream():
            seen.append(event)
            if len(seen) == 5:
                server.kill()
    assert not server.alive
    cluster.serve(worker=False)
    missed = run.get()["last_seq"]
    assert missed > len(seen)
    for event in run.stream(last_event_id=seen[-1]["seq"]):
        seen.append(event)
        if event["seq"] == missed + 3:
            notes.release("call")
            run.signal("end")

    assert seen == run.events()


def flood(cluster, imports):
    """200 streams of 50 tokens a second, and an approval in the midst of them."""
    cluster.serve(worker=False, imports=imports)
    cluster.worker(imports=WORKFLOWS + imports)
    api = cluster.api()
    asking = api.start("asks")
    (approval,) = eventually(asking.approvals)
    runs = [api.start("streaming", count=200, per_second=50) for _ in range(200)]

    def tokens(run):
        with cluster.api() as run.api:
            return [event["payload"] for event in run.stream(types="token")]

    with ThreadPoolExecutor(len(runs)) as pool:
        streams = [pool.submit(tokens, type(run)(api, run.id)) for run in runs]
        for run in runs:
            run.signal("go")
        data(api.post(f"/approvals/{approval['approval_key']}/approve", json={}))
        assert asking.output()["status"] == "approved"
        assert all(stream.result() == list(range(200)) for stream in streams)


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_a_flood_of_writes_shares_its_notifications(cluster):
    """Each takes a lock on the whole database, so there must be far fewer than writes."""
    rings = []
    listener = await asyncpg.connect(cluster.database_url)
    await listener.add_listener("highway_engine", lambda *ring: rings.append(ring))
    try:
        await asyncio.to_thread(flood, cluster, [])
    finally:
        await listener.close()
    assert 0 < len(rings) < 200 * 200 / 2


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_flood_of_writes_arrives_whole_without_notifications(cluster):
    flood(cluster, ["tests.faults.deaf"])

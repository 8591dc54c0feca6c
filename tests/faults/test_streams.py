"""Streams across a restart of the API, and under a flood of tokens."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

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
    """200 streams of 50 tokens a second. Gives the seconds that writing and an approval took."""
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
        approved_at = time.monotonic()
        assert asking.output()["status"] == "approved"
        approval_seconds = time.monotonic() - approved_at
        assert all(stream.result() == list(range(200)) for stream in streams)
    ((seconds,),) = cluster.sql(
        """select extract(epoch from avg(took))::float from (
            select max(at) - min(at) as took from events where type = 'token' group by run_id
        ) each_run"""
    )
    return seconds, approval_seconds


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_notifications_do_not_slow_a_flood_of_writes(new_cluster):
    with new_cluster() as cluster:
        ringing, approval_ringing = flood(cluster, [])
    with new_cluster() as cluster:
        silent, approval_silent = flood(cluster, ["tests.faults.deaf"])
    print(f"Writing took {ringing:.1f} s with notifications and {silent:.1f} s without.")
    print(f"An approval took {approval_ringing:.2f} s and {approval_silent:.2f} s.")

    assert ringing < 3 * silent
    assert max(approval_ringing, approval_silent) < 10

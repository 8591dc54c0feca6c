import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from highway_engine.core.errors import NotFound
from highway_engine.service import watcher
from highway_engine.store.log.reader import Position
from highway_engine.store.store import Store
from tests.rig.api import data


def test_frames_carry_the_same_objects_as_the_list_and_end_with_the_run(api):
    run = api.start("identity", value="two\nlines")
    frames = api.get(f"{run.path}/events/stream").text.split("\n\n")
    assert frames[1].startswith("id: 1\nevent: workflow_started\ndata: {")
    assert list(run.stream()) == run.events()
    assert list(run.stream(last_event_id=2)) == run.events()[2:]
    assert [event["seq"] for event in run.stream(types="step_started, step_completed")] == [2, 3]
    assert api.get(f"{run.path}/events/stream", headers={"Last-Event-ID": "5"}).status_code == 400


@pytest.mark.parametrize(("last", "types"), [("4", ""), ("2", "step_started")])
def test_a_reader_with_nothing_left_to_read_is_told_not_to_reconnect(api, last, types):
    run = api.start("identity")
    run.output()
    answer = api.get(f"{run.path}/events/stream?types={types}", headers={"Last-Event-ID": last})
    assert answer.status_code == 204


def test_a_page_is_measured_before_compression(api):
    run = api.start("discard")
    for _ in range(3):
        run.update("drop", "x" * 3_000_000)
    page = run.get("/events", types="update_received")
    assert (len(page["events"]), page["has_more"]) == (2, True)


def test_readers_who_join_at_any_moment_see_no_gap_and_no_repeat(api):
    run = api.start("chat")
    with ThreadPoolExecutor(20) as pool:
        readers = []
        for n in range(100):
            run.signal("say", n)
            if n % 5 == 0:
                readers.append(pool.submit(lambda: [event["seq"] for event in run.stream()]))
        run.signal("end")
        everything = list(range(1, run.ended()["last_seq"] + 1))
        assert all(reader.result() == everything for reader in readers)


def test_a_stalled_reader_costs_no_memory_delays_nobody_and_misses_nothing(server, api):
    run = api.start("discard")
    process = psutil.Process(server.processes[0].pid)
    url = urlsplit(f"{server.url}{run.path}/events/stream")
    with socket.create_connection((url.hostname, url.port)) as stalled:
        stalled.sendall(
            f"GET {url.path} HTTP/1.0\r\nAuthorization: Bearer {server.token()}\r\n\r\n".encode()
        )
        for n in range(400):
            run.update("drop", "x" * 200_000)
            if n == 100:
                before = process.memory_info().rss
        assert process.memory_info().rss - before < 25_000_000  # 60 MB have gone by since
        run.do("cancel")
        with stalled.makefile("rb") as lines:
            ids = [int(line[4:]) for line in lines if line.startswith(b"id: ")]
    assert ids == list(range(1, run.ended()["last_seq"] + 1))


@pytest.mark.slow
def test_a_quiet_stream_gets_a_comment_every_fifteen_seconds(api):
    run = api.start("chat")
    with api.stream("GET", f"{run.path}/events/stream", timeout=20) as response:
        assert ": heartbeat" in response.iter_lines()


async def test_a_reader_who_is_behind_when_the_run_is_deleted_is_let_go(server, api, monkeypatch):
    monkeypatch.setattr(watcher, "HEARTBEAT_SECONDS", 0.01)
    run = api.start("discard")
    async with Store.open(server.database_url, str) as store:
        batches = watcher.RunWatcher(store, 1).follow(Position(run.id, 0, None))
        while await anext(batches):  # up to a quiet spell, which ends no stream of a live run
            pass
        await batches.aclose()

        batches = watcher.RunWatcher(store, 1).follow(Position(run.id, 0, None))
        await anext(batches)
        run.do("cancel", force=True)
        data(api.delete(run.path))
        with pytest.raises(NotFound):
            await anext(batches)

"""PostgreSQL crashes, goes away, or commits and cannot say so."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from highway_engine.core.approvals import ApprovalRequest
from highway_engine.core.errors import Unavailable
from highway_engine.core.runs import RunInfo
from highway_engine.store.migrate import migrate
from highway_engine.store.store import Store
from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually
from tests.rig.api import Run, data


def until_accepted(request):
    """Repeat a request while it gets 503. Gives all the statuses and the last answer's data."""
    statuses = []

    def attempt():
        response = request()
        statuses.append(response.status_code)
        return response.status_code != 503 and [data(response)]

    return statuses, eventually(attempt)[0]


def say(run, text):
    body = {"signal_name": "say", "signal_payload": text}
    return until_accepted(lambda: run.post("/signals", key=f"say {text}", **body))[0]


def test_a_commit_whose_answer_is_lost_is_applied_once(cluster, proxy, notes):
    cluster.serve(imports=WORKFLOWS)
    api = cluster.api()

    workers_writes = ['"step_id":"first:1"', '"step_id":"second:1"', '"name":"third","output"']
    proxy.lose_answer(*workers_writes)
    notes.release("second")
    run = api.start("gated", path=notes.path, repeatable=False)
    eventually(lambda: run.get()["ended_at"])
    assert proxy.lost == workers_writes
    assert run.output() == "second"
    assert notes.calls() == ["first", "second", "third"]
    assert [event["event_type"] for event in run.events()] == [
        "workflow_started",
        *["step_started", "step_completed"] * 3,
        "workflow_completed",
    ]

    # The first marker is met as the run is created, and the second as it is claimed.
    proxy.lose_answer('"snapshot_every":77', '"snapshot_every":77', '"payload":"hello"')
    start = {"workflow_name": "chat", "inputs": {"snapshot_every": 77}}
    key = {"X-Idempotency-Key": "the chat"}
    assert api.post("/workflows", json=start, headers=key).status_code == 503
    eventually(lambda: len(proxy.lost) == 5)
    chat = Run(api, data(api.post("/workflows", json=start, headers=key))["workflow_run_id"])
    assert say(chat, "hello") == [503, 200]
    chat.signal("end")
    assert chat.output() == ["hello"]
    assert len(cluster.sql("select from runs")) == 2


def test_a_step_runs_after_a_failover_though_the_answer_to_its_start_is_lost(cluster, proxy, notes):
    """While any step is known to be lost, a worker makes sure that each start is in its log."""
    cluster.token()
    cluster.sql(
        "insert into lost_steps (run_id, step_id, started_at, name, fingerprint, cause) "
        "values (gen_random_uuid(), 'pay:1', now(), 'pay', '', 0)"
    )
    cluster.serve(imports=WORKFLOWS)

    proxy.lose_answer('"step_id":"second:1"')
    notes.release("second")
    run = cluster.api().start("gated", path=notes.path, repeatable=False)

    assert run.output() == "second"
    assert proxy.lost
    assert notes.calls() == ["first", "second", "third"]


def test_the_api_answers_503_while_the_database_is_away(cluster, proxy, notes):
    cluster.serve(imports=WORKFLOWS)
    api = cluster.api()
    chat, busy = api.start("chat"), api.start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")
    stream = chat.stream()
    next(stream)

    proxy.go_away()
    notes.release("second")
    for response in (
        api.get("/health"),
        api.get(chat.path),
        api.post("/workflows", json={"workflow_name": "chat"}),
        chat.post("/signals", signal_name="say", signal_payload="unheard"),
    ):
        assert response.status_code == 503
        assert response.json()["code"] == "unavailable"
    assert notes.calls() == ["first", "second"], "no step starts before the last one is committed"

    proxy.come_back()
    say(chat, "heard")
    chat.signal("end")
    assert chat.output() == ["heard"]
    assert busy.output() == "second"
    assert list(stream) == chat.events()[1:]


async def test_a_connection_lost_at_the_start_is_an_outage_like_any_other(proxy):
    proxy.lose_answer("select name from migrations")
    with pytest.raises(Unavailable):
        await migrate(proxy.url)


def test_nothing_acknowledged_is_lost_or_doubled_by_crashes(fragile):
    fragile.serve(worker=False)
    fragile.worker(imports=WORKFLOWS)
    api = fragile.api()
    chats = [api.start("chat", snapshot_every=7) for _ in range(4)]

    def talk(chat):
        statuses = []
        for number in range(60):
            if chat is chats[0] and number in (15, 40):
                fragile.crash_database()
            statuses += say(chat, number)
        return statuses

    with ThreadPoolExecutor() as pool:
        statuses = {status for each in pool.map(talk, chats) for status in each}

    assert statuses == {200, 503}
    for chat in chats:
        until_accepted(lambda chat=chat: chat.post("/signals", key="end", signal_name="end"))
        assert chat.output() == list(range(60))
        assert len(chat.events("step_completed")) == 60


def test_without_its_listening_connection_a_process_polls(site, api):
    site.worker(imports=WORKFLOWS)
    chat = api.start("chat")
    for turn in (1, 2):
        dropped = site.sql(
            """select pg_terminate_backend(pid) from pg_stat_activity
            where datname = current_database() and query like 'select pg_notify%'"""
        )
        assert dropped or turn > 1
        assert chat.update("say", "hello", timeout_seconds=10)["turn"] == turn


async def test_two_workers_may_open_one_approval_at_once(database_url):
    """A worker that has lost the run, or whose commit is in doubt, races the next attempt."""
    async with Store.open(database_url, str) as store:
        run = RunInfo(str(uuid4()), "acme", "asks")
        await store.creator.create(run, {}, "native")
        request = ApprovalRequest("Refund?", "", None, None, None)
        async with store.db.transaction() as rival:
            await rival.execute("select from runs for update")
            opens = [store.approvals.open(run, "key", request, None) for _ in range(2)]
            both = asyncio.gather(*opens)
            while not await store.db.fetch("select from pg_locks where not granted"):
                await asyncio.sleep(0.01)
        await both

        assert len(await store.approvals.find("acme", run.id, "pending", 10)) == 1


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_no_run_is_stranded_by_a_kill_a_crash_and_a_rolling_restart(fragile):
    fragile.serve(worker=False)
    workers = [fragile.worker(imports=WORKFLOWS) for _ in range(3)]
    api = fragile.api()
    chats = [api.start("chat") for _ in range(100)]

    def all_say(text):
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(lambda chat: say(chat, text), chats))

    all_say("before")
    busiest = "select name from workers w join runs on owner = w.id group by 1 order by count(*)"
    pid = int(fragile.sql(busiest)[-1]["name"].rpartition(":")[2])
    (victim,) = [worker for worker in workers if worker.pid == pid]
    victim.kill()
    fragile.crash_database()
    all_say("after the crash")
    workers.remove(victim)
    for number, old in enumerate(workers):
        fragile.worker(imports=WORKFLOWS)
        old.popen.terminate()
        all_say(number)
        assert old.popen.wait() == 0

    for chat in chats:
        chat.signal("end")
    for chat in chats:
        assert chat.output() == ["before", "after the crash", 0, 1]

"""Another client of the database locks a run's row. Only that run waits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import asyncpg
import pytest

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import LogEvent
from highway_engine.core.runs import RunInfo
from highway_engine.core.usage import Usage
from highway_engine.store.log.writer import Append
from highway_engine.store.runs.admission import run_id_for
from highway_engine.store.store import QUERY_CONNECTIONS, Store
from tests.rig import PATIENCE, eventually
from tests.rig.api import data

LOCKS = [
    "select from runs where id = $1 for update",
    "update runs set crashes = 0 where id = $1",
]
MANY = 2 * QUERY_CONNECTIONS


@contextmanager
def locked(url, statement, *run_ids):
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url))
        try:
            runner.run(connection.execute("begin"))
            for run_id in run_ids:
                runner.run(connection.execute(statement, run_id))
            yield
        finally:
            runner.run(connection.close())


def test_others_go_on_and_the_locked_runs_catch_up(server, api):
    chat, asks = api.start("chat"), api.start("asks")
    (approval,) = eventually(asks.approvals)
    approve = f"/approvals/{approval['approval_key']}/approve"
    chat.update("say", "before")

    with server.api("globex") as other, ThreadPoolExecutor(2 * MANY) as pool:
        with locked(server.database_url, LOCKS[0], chat.id, asks.id):
            said = [pool.submit(chat.update, "say", number) for number in range(MANY)]
            decided = [pool.submit(api.post, approve, json={}) for _ in range(MANY)]
            for tenant in api, other:
                free, free_asks = tenant.start("chat"), tenant.start("asks")
                for number in range(3):
                    assert free.update("say", number)["text"] == number
                key = eventually(free_asks.approvals)[0]["approval_key"]
                data(tenant.post(f"/approvals/{key}/approve", json={}))
                assert free_asks.output()["status"] == "approved"
            assert not any(future.done() for future in said + decided)

        assert [future.result()["text"] for future in said] == list(range(MANY))
        assert [future.result().status_code for future in decided].count(200) == 1
    assert asks.output()["status"] == "approved"


def test_a_decision_does_not_overtake_a_cancel_that_waits_for_the_lock(server, api):
    run, free = api.start("asks"), api.start("parrot")
    (approval,) = eventually(run.approvals)
    approve = f"/approvals/{approval['approval_key']}/approve"

    with ThreadPoolExecutor() as pool, locked(server.database_url, LOCKS[0], run.id):
        requests = []
        for path in f"{run.path}/cancel", approve:
            requests.append(pool.submit(api.post, path, json={}))
            for number in range(10):  # time for the request to reach the lock
                free.update("say", number)
    assert [request.result().status_code for request in requests] == [200, 409]


@pytest.fixture
def in_store(new_database):
    """Runs a scenario, which is given a store, a locked run and a free one."""

    async def play(scenario, lock, ended):
        async with asyncio.timeout(PATIENCE), Store.open(new_database(), str) as store:
            await store.db.fetch("insert into tenants values ('acme')")
            runs = [RunInfo(run_id_for("acme", key), "acme", "job") for key in "ab"]
            for run in runs:
                await store.creator.create(run, {}, "native")
                if ended:
                    await store.control.cancel("acme", run.id, "", "test")
            other = await asyncpg.connect(store.url)
            await other.execute("begin")
            await other.execute(lock, runs[0].id)
            try:
                await scenario(store, *runs, other.close)
            finally:
                other.terminate()

    return lambda scenario, lock=LOCKS[0], ended=False: asyncio.run(play(scenario, lock, ended))


@pytest.mark.parametrize("lock", LOCKS)
def test_every_kind_of_write_waits_alone_and_keeps_its_order(in_store, lock):
    def writes(store, run):
        for number in range(MANY):
            event, key = LogEvent.custom("noted", number), str(number)
            yield store.log.append(Append(run.id, "acme", [event]))
            yield store.temporal_log.put(run, key, LogEvent.custom("put", number))
            yield store.usage.add(run, key, "model", Usage(1, 1), None)
            yield store.payloads.put(run.id, key.encode())
            yield store.task_claims.claim(run, run.id + key, "token")
            yield store.outbox.open(run.id, "native", 0, "execution", None)
            yield store.creator.create(run, {}, "native")

    async def scenario(store, stuck, free, unlock):
        waiting = asyncio.gather(*writes(store, stuck))
        await asyncio.gather(*writes(store, free))
        await store.creator.create(RunInfo(run_id_for("acme", "new"), "acme", "job"), {}, "native")
        assert not waiting.done()
        await unlock()
        await waiting
        for kind in "noted", "put":
            events = await store.events.page(stuck.id, types=[kind])
            assert [event.payload for event in events] == list(range(MANY))

    in_store(scenario, lock)


def test_retention_passes_over_a_locked_run(in_store):
    async def scenario(store, stuck, free, unlock):
        await store.deletion.delete_older_than(timedelta(0))
        assert await store.runs.missing([stuck.id, free.id]) == {free.id}
        deleting = asyncio.create_task(
            store.deletion.delete(await store.runs.get("acme", stuck.id))
        )
        await unlock()
        await deleting
        assert await store.runs.missing([stuck.id]) == {stuck.id}

    in_store(scenario, ended=True)


def test_a_process_that_freezes_in_a_transaction_loses_its_locks(server, api):
    frozen_run, foreign_run = api.start("chat"), api.start("chat")
    for run in frozen_run, foreign_run:
        run.update("say", "before")

    async def lock_and_prepare():
        async with Store.open(server.database_url, str) as store:
            transaction = store.db.transaction()
            connection = await transaction.__aenter__()
            await connection.execute(LOCKS[0], frozen_run.id)
            await connection.prepare("select 1")  # which stops PostgreSQL's own time-out
            # This call blocks the event loop, as a freeze would.
            assert frozen_run.update("say", "after")["text"] == "after"
            with pytest.raises(Unavailable):
                await transaction.__aexit__(None, None, None)

    with locked(server.database_url, LOCKS[0], foreign_run.id):
        asyncio.run(lock_and_prepare())
        unlocked = "select from runs where id = $1 for update skip locked"
        assert server.sql(unlocked, foreign_run.id) == []

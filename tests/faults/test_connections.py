"""Connections that stay open and are of no use: read-only, on a former primary, or silent."""

import asyncio
import time
from contextlib import closing, contextmanager
from uuid import uuid4

import pytest

from highway_engine.core.errors import Unavailable
from highway_engine.core.runs import RunInfo
from highway_engine.devtools.drill.postgres import Postgres, Replica
from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.store.database.pool import Database, KeptConnection
from highway_engine.store.recovery import watchdog
from highway_engine.store.store import Store
from tests.faults.conftest import WORKFLOWS
from tests.faults.test_database import say
from tests.operations.conftest import Monitored
from tests.rig import PATIENCE, eventually
from tests.rig.cluster import sql

NOTIFIERS = "select from pg_stat_activity where query like 'select pg_notify%'"


def serve(cluster):
    return Monitored(cluster, "serve", "--no-worker", "--port", str(cluster.port))


def seconds_until_heard(chat, text):
    began = time.monotonic()
    say(chat, text)
    eventually(
        lambda: (
            (answer := chat.api.get(f"{chat.path}/query?variable=said")).is_success
            and text in (answer.json()["data"]["value"] or [])
        )
    )
    return time.monotonic() - began


def lock_holders(cluster):
    here = "(select oid from pg_database where datname = current_database())"
    rows = cluster.sql(
        f"select pid from pg_locks where classid = x'687765'::int and database = {here}"
    )
    return {row["pid"] for row in rows}


async def until_it_works(operation):
    async with asyncio.timeout(PATIENCE):
        while True:
            try:
                return await operation()
            except Unavailable:
                await asyncio.sleep(0.02)


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(watchdog, "POLL_SECONDS", 0.1)


def test_writes_resume_after_a_read_only_spell(fragile, notes):
    server = serve(fragile)
    worker = fragile.worker(imports=WORKFLOWS)
    api = fragile.api()
    chat, paying = api.start("chat"), api.start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")

    with Postgres(fragile.folder) as postgres:
        postgres.set_read_only(True)
        eventually(lambda: api.get("/health").status_code == 503)
        assert server.get("/readyz").status_code == 503
        assert "read-only" in chat.post("/signals", signal_name="say").text
        assert eventually(lambda: api.get(chat.path).is_success), "reads go on"
        assert eventually(lambda: api.get(f"{paying.path}/steps").is_success)
        notes.release("second")
        newcomer = fragile._start(["worker"], WORKFLOWS, None).wait_for("read-only")
        postgres.set_read_only(False)

    assert seconds_until_heard(chat, "back") < 5
    assert paying.output() == "second"
    assert notes.calls() == ["first", "second", "third"]
    assert server.get("/readyz").status_code == 200
    assert "taken for dead" not in worker.log
    newcomer.wait_for("The worker is ready")


async def test_sessions_that_began_read_only_are_replaced(new_database, quick_polls):
    url, other = new_database(), new_database()
    ((name,),) = sql(url, "select current_database()")
    sessions = f"from pg_stat_activity where datname = '{name}'"

    async with Store.open(url, str) as store:
        sql(other, f"alter database {name} set default_transaction_read_only = on")
        sql(other, f"select pg_terminate_backend(pid, 10000) {sessions}")
        await until_it_works(
            lambda: asyncio.gather(*(store.db.fetch("select pg_sleep(0.01)") for _ in range(8)))
        )
        with pytest.raises(Unavailable):
            await store.watchdog.check()
        sql(other, f"alter database {name} reset default_transaction_read_only")

        await until_it_works(store.watchdog.check)
        run = RunInfo(str(uuid4()), "acme", "chat")
        await until_it_works(lambda: store.creator.create(run, {}, "native"))
        await store.watchdog.probe()
        await asyncio.gather(*(store.db.fetch("delete from workers") for _ in range(8)))


@contextmanager
def primary_behind_a_name(fragile, tmp_path):
    with (
        Postgres(fragile.folder) as old,
        Replica(old, tmp_path / "replica") as new,
        closing(Proxy(old.url)) as name,
    ):
        fragile.env["HWE_DATABASE_URL"] = name.url
        yield old, new, name


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["standby", "read-only"])
def test_the_name_moves_and_the_old_primary_is_a_reader(fragile, notes, tmp_path, reader):
    with primary_behind_a_name(fragile, tmp_path) as (old, new, name):
        serve(fragile)
        worker = fragile.worker(imports=WORKFLOWS)
        api = fragile.api()
        chat, paying = api.start("chat"), api.start("gated", path=notes.path, repeatable=False)
        notes.wait_for("second")

        if reader == "standby":
            new.take_over()
            assert api.get(chat.path).status_code == 503, "what it holds may be stale"
        else:
            old.set_read_only(True)
            worker.wait_for("read-only")
            new.lag()
            new.promote()
        assert api.get("/health").status_code == 503
        name.move_to(new.url)

        assert seconds_until_heard(chat, "moved") < 5
        notes.release("second")
        assert paying.output() == "second"
        assert notes.calls() == ["first", "second", "third"]
        eventually(lambda: len(new.sql(NOTIFIERS)) == 2)


@pytest.mark.slow
def test_a_notifier_that_alone_is_left_on_the_old_primary_follows(fragile, tmp_path):
    with primary_behind_a_name(fragile, tmp_path) as (old, new, name):
        serve(fragile)
        eventually(lambda: old.sql(NOTIFIERS))
        new.lag()
        new.promote()
        name.move_to(new.url)
        old.sql(
            "select pg_terminate_backend(pid) from pg_stat_activity where pid <> pg_backend_pid() "
            "and backend_type = 'client backend' and query not like 'select pg_notify%'"
        )
        old.set_read_only(True)
        eventually(lambda: new.sql(NOTIFIERS), timeout=15)


@pytest.mark.slow
def test_work_goes_on_when_open_connections_go_silent(cluster, proxy, notes):
    server = serve(cluster)
    worker = cluster.worker(imports=WORKFLOWS)
    api = cluster.api()
    chat, paying = api.start("chat"), api.start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")
    cluster.worker(imports=WORKFLOWS, env={"HWE_DATABASE_URL": cluster.database_url})
    eventually(lambda: len(lock_holders(cluster)) == 2)
    former_holders = lock_holders(cluster)

    proxy.silence()
    began = time.monotonic()
    notes.release("second")
    # The first checks may get new connections, if others have just borrowed the silent ones.
    eventually(lambda: server.get("/readyz").status_code == 503)
    seconds_until_heard(chat, "hello")
    assert paying.output() == "second"

    assert time.monotonic() - began < 15
    assert notes.calls() == ["first", "second", "third"]
    assert "gone silent" in worker.log
    eventually(lambda: server.get("/readyz").status_code == 200, timeout=15)
    eventually(lambda: len(lock_holders(cluster) - former_holders) == 1)
    worker.kill()
    assert seconds_until_heard(chat, "the new session held the lock") < 5


async def test_a_silent_session_gives_up_its_locks(cluster, proxy, quick_polls):
    async with Store.open(proxy.url, str) as store:
        await store.db.fetch("select pg_advisory_lock(1)")
        proxy.silence()

        with pytest.raises(Unavailable):
            await asyncio.wait_for(store.db.fetch("select"), PATIENCE)

        await until_it_works(lambda: store.db.fetch("select pg_advisory_lock(1)"))


async def test_a_slow_query_and_a_lock_wait_are_not_silence(database_url, quick_polls, caplog):
    async with Store.open(database_url, str) as store:
        slow = "select pg_advisory_xact_lock(1), pg_sleep(0.8)"
        both = asyncio.gather(store.db.fetch(slow), store.db.fetch(slow))
        while not both.done():
            await store.watchdog.check()
            await asyncio.sleep(0.1)
        await both
    assert "silent" not in caplog.text


async def test_a_kept_connection_is_not_used_after_a_long_rest(database_url, monkeypatch):
    with closing(Proxy(database_url)) as proxy, closing(Database(proxy.url, 1, pooled=False)) as db:
        await db.open()
        kept = KeptConnection(db)
        first = await kept.fetch("select pg_backend_pid()")
        assert await kept.fetch("select pg_backend_pid()") == first
        proxy.silence()  # as a firewall forgets an idle connection
        monkeypatch.setattr("highway_engine.store.database.pool.IDLE_SECONDS", 0)
        assert await asyncio.wait_for(kept.fetch("select pg_backend_pid()"), PATIENCE) != first


async def test_a_kept_connection_that_turns_read_only_is_replaced(database_url):
    with closing(Database(database_url, 1, pooled=False)) as db:
        await db.open()
        kept = KeptConnection(db)
        await kept.fetch("set default_transaction_read_only = on")
        with pytest.raises(Unavailable, match="read-only"):
            await kept.fetch("delete from runs")
        await kept.fetch("delete from runs")


async def test_a_task_that_is_cancelled_as_its_connection_breaks_does_not_try_again(database_url):
    db, has_begun = Database(database_url, 1, pooled=False), asyncio.Event()

    async def hold_a_transaction():
        async with db.transaction():
            has_begun.set()
            await asyncio.Event().wait()

    await db.open()
    task = asyncio.create_task(hold_a_transaction())
    await has_begun.wait()
    db.close()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task

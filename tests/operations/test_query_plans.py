"""Hot paths on large tables scan none of them, and read a number of pages that fits their job.

PostgreSQL's own counters judge the plans that really ran, those of triggers and cascades too.
"""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import get_args
from uuid import UUID

import pytest

from highway_engine.core.clock import Clock
from highway_engine.core.errors import NotFound
from highway_engine.core.events import LogEvent
from highway_engine.core.runs import Status
from highway_engine.schemas.runs import Attention
from highway_engine.store.database.pool import Database
from highway_engine.store.log.reader import LogReader
from highway_engine.store.log.writer import WRITER_SETTINGS, Append, LogWriter
from highway_engine.store.metrics import read_metrics
from highway_engine.store.runs.activity import ActivityReports
from highway_engine.store.runs.approvals import _FIND as FIND_APPROVALS
from highway_engine.store.runs.approvals import _OLDER_THAN as OLD_APPROVALS
from highway_engine.store.runs.approvals import Approvals
from highway_engine.store.runs.attention import AttentionLists
from highway_engine.store.runs.deletion import Deletion
from highway_engine.store.runs.lookup import RunLookup
from highway_engine.store.runs.queries import RunFilter, Runs
from highway_engine.store.runs.summaries import Summaries
from highway_engine.store.scheduling.claims import ClaimOrder, Claims, TenantLoad
from highway_engine.store.tenants import webhooks
from highway_engine.store.tenants.deliveries import Deliveries
from tests.rig.cluster import sql

pytestmark = pytest.mark.slow

TRIES = 8  # the sixth is the first that may get a generic plan
ACTIVE = [str(UUID(int=number)) for number in range(1, 11)]

# Runs 1 to 200 are active, 201 to 210 have failed, and the oldest 20 are past their retention.
FILL = [
    "insert into tenants values ('acme'), ('globex')",
    "insert into workers (id, name, runtime, uses_lock) values (1, 'worker', 'native', true)",
    """insert into runs (
        id, tenant_id, workflow_name, runtime, status, created_at, updated_at, ended_at, due_at,
        last_seq
    )
    select lpad(to_hex(n), 32, '0')::uuid, 'acme', 'job', 'native',
        case when n <= 200 then 'pending' when n <= 210 then 'failed' else 'completed' end,
        at, at, case when n > 200 then at end, case when n <= 200 then at end, 4
    from generate_series(1, 100000) n, lateral (
        select now() - n * interval '1 s' - (n > 99980)::int * interval '1 year'
    ) t (at)""",
    """insert into events (run_id, seq, at, type, payload)
    select id, seq, created_at, 'noted', '{"error": null}' from runs, generate_series(1, 4) seq""",
    """insert into webhooks (tenant_id, name, ciphertext, event_types, is_active)
    values ('acme', 'hook', '', '{noted}', true)""",
    """insert into deliveries (webhook_id, run_id, seq, due_at)
    select w.id, r.id, 1, r.due_at from webhooks w, runs r""",
    """insert into model_calls select id, 'call', id, 'model', 1, 1 from runs""",
    "update runs set user_id = right(id::text, 3)",
    """insert into search_documents select id, 0, tenant_id, user_id, created_at,
        array['common', right(id::text, 5)] from runs""",
    "insert into conversations select id, 'Hi', created_at, 2, 0, tenant_id, created_at from runs",
    "update runs set workflow_name = 'rare' where id = lpad(to_hex(90000), 32, '0')::uuid",
    "update runs set parent_id = lpad('1', 32, '0')::uuid where id = lpad('2', 32, '0')::uuid",
    "update runs set crashes = 3 where id = lpad('64', 32, '0')::uuid",
    """insert into approvals (tenant_id, key, run_id, root_id, requested_seq, status)
    select 'acme', id, id, id, 2, case when ended_at is null then 'pending' else 'approved' end
    from runs""",
    "update runs set status = 'parked' where id = lpad('65', 32, '0')::uuid",
    """insert into unknown_outcomes
    select id, 'pay', 2, tenant_id, id, created_at from runs where status = 'parked'""",
    "insert into chat_staff select id, 2, tenant_id, 'Sam' from runs where status = 'parked'",
    """insert into origin (fingerprint)
    select concat_ws(' ', id, pg_current_xact_id()::xid) from database_identity""",
    webhooks._START_QUEUEING,
    "vacuum full runs",
    "vacuum analyze",
]

COUNTERS = """
select sum(pg_stat_get_xact_numscans(oid)) filter (where relkind = 'r' and reltuples > 1000),
    sum(pg_stat_get_xact_blocks_fetched(oid))
from pg_class where relnamespace = 'public'::regnamespace
"""


class InTransaction:
    """A database whose every statement runs in one open transaction."""

    def __init__(self, connection):
        self.connection = connection

    def __getattr__(self, name):
        return getattr(self.connection, name)

    @asynccontextmanager
    async def transaction(self):
        yield self.connection


def claim(db, order=ClaimOrder.OLDEST, load=None):
    return Claims(db).claim(1, "native", ["job"], datetime.now(UTC), 10, order, load)


def append(db):
    batch = [Append(run_id, "acme", [LogEvent.custom("noted", {})]) for run_id in ACTIVE]
    return LogWriter(db, None, None, Clock()).write(db, batch)


def tails(db):
    return LogReader(db).tails(dict.fromkeys(ACTIVE, 2))


def listing(**by):
    return lambda db: Runs(db).find("acme", RunFilter(**by), 10)


def look_up(text):
    return lambda db: RunLookup(db, Runs(db)).find("acme", text, RunFilter(), 10)


def needing(kind):
    return lambda db: AttentionLists(db, Clock()).run_ids("acme", kind, 10)


def approvals(status):
    asked = (
        "acme",
        datetime.now(UTC),
        [status] if status else ["pending", "approved"],
        status,
        10,
        0,
        None,
    )
    return lambda db: db.fetch(FIND_APPROVALS, *asked)


async def old_approvals(db):
    return await db.fetch(OLD_APPROVALS, "acme", datetime.now(UTC), timedelta(0), 5, 10)


def activity(db):
    return ActivityReports(db).of_tenant("acme", datetime.now(UTC), timedelta(minutes=1), 2)


def withdrawable(db):
    return Approvals(db, None, Clock()).pending_in_tree("acme", ACTIVE[0])


async def retention(db):
    await Deletion(db, SimpleNamespace(sweep=lambda: asyncio.sleep(0)), Clock()).delete_older_than(
        timedelta(days=30)
    )
    return not await db.fetch("select from events where run_id = $1", UUID(int=100_000))


DEEP = datetime.now(UTC) - timedelta(seconds=90_000), str(UUID(int=0))
PATHS = {
    "claim": (claim, WRITER_SETTINGS),
    "claim fairly": (
        lambda db: claim(db, ClaimOrder.FAIR, TenantLoad({"acme": 1})),
        WRITER_SETTINGS,
    ),
    "claim a suspect": (lambda db: claim(db, ClaimOrder.SUSPECT), WRITER_SETTINGS),
    "append": (append, WRITER_SETTINGS),
    "tails": (tails, WRITER_SETTINGS),
    "claim behind a pooler": (claim, ""),
    "append behind a pooler": (append, ""),
    "tails behind a pooler": (tails, ""),
    "page": (lambda db: LogReader(db).page(ACTIVE[0]), ""),
    "list": (listing(), ""),
    "list a rare status": (listing(statuses=[Status.FAILED]), ""),
    "list a rare name": (listing(workflow_names=["rare"]), ""),
    "list children": (listing(parent_id=ACTIVE[0]), ""),
    "list far back": (listing(before=DEEP), ""),
    "list a user's": (listing(user_id="abc"), ""),
    "search for a common word": (listing(terms=["common"]), ""),
    "search for a rare word": (listing(terms=["common", "15f90"]), ""),
    "search a user's": (listing(terms=["common"], user_id="abc"), ""),
    "list conversations": (listing(only_conversations=True), ""),
    "list conversations far back": (listing(only_conversations=True, before=DEEP), ""),
    "look up an id": (look_up(str(UUID(int=90_000))), ""),
    "look up part of a name": (look_up("RAR"), ""),
    "look up a user": (look_up("abc"), ""),
    **{f"attention: {kind}": (needing(kind), "") for kind in get_args(Attention)},
    "old approvals": (old_approvals, ""),
    "list approvals": (approvals(None), ""),
    "list pending approvals": (approvals("pending"), ""),
    "list decided approvals": (approvals("approved"), ""),
    "activity": (activity, ""),
    "titles and costs": (lambda db: Summaries(db, None).of("acme", ACTIVE), ""),
    "list agents": (listing(used_model=True), ""),
    "approvals to withdraw": (withdrawable, ""),
    "retention": (retention, ""),
    "deliveries": (lambda db: Deliveries(db).claim({}, 8, 256, 30), ""),
    "metrics": (read_metrics, ""),
}
MAX_PAGES = {"retention": 1800}  # it deletes 20 runs, each from every table that has rows of runs


@pytest.fixture(scope="module")
def large(new_database):
    url = new_database()
    for statement in FILL:
        sql(url, statement)
    return url


async def test_plans_made_on_an_empty_table_still_go_straight_to_a_run(database_url):
    """A new installation keeps them until its first ANALYZE."""
    db = Database(database_url, 1, WRITER_SETTINGS, pooled=False)
    await db.open()
    try:
        async with db.transaction() as connection:
            within = InTransaction(connection)
            await append(within)
            with pytest.raises(NotFound):
                await Runs(within).get("acme", ACTIVE[0])
            await connection.execute(FILL[2].replace("100000", "20000").replace("200 ", "20000 "))
            _, before = await connection.fetchrow(COUNTERS)
            assert all(await append(within))
            await Runs(within).get("acme", ACTIVE[0])
            _, after = await connection.fetchrow(COUNTERS)
            assert after - before < 300
    finally:
        db.close()


async def test_a_plan_made_for_short_logs_reads_one_page_of_a_long_one(database_url):
    fill = """insert into events (run_id, seq, at, type, payload)
        select $1, seq, now(), 'noted', to_json(repeat('x', 200)) from generate_series(1, $2) seq"""
    db = Database(database_url, 1, "set plan_cache_mode = force_generic_plan", pooled=False)
    await db.open()
    try:
        async with db.transaction() as connection:
            events = LogReader(InTransaction(connection))
            await connection.execute(fill, ACTIVE[0], 10_000)
            await events.page(ACTIVE[0])
            await connection.execute(fill, ACTIVE[1], 50_000)
            for run_id, after, count in (ACTIVE[1], 20_000, 1000), (ACTIVE[0], 9_990, 10):
                _, before = await connection.fetchrow(COUNTERS)
                assert len(await events.page(run_id, after)) == count
                assert (await connection.fetchrow(COUNTERS))[1] - before < 100
    finally:
        db.close()


@pytest.mark.parametrize("path", PATHS)
async def test_a_hot_path_reads_little_of_a_large_table(large, path):
    operation, settings = PATHS[path]
    db = Database(large, 1, settings, pooled="pooler" in path)
    await db.open()
    try:
        async with db.transaction() as connection:
            for _ in range(TRIES):
                await connection.execute("savepoint try")
                _, before = await connection.fetchrow(COUNTERS)
                assert await operation(InTransaction(connection))
                scans, after = await connection.fetchrow(COUNTERS)
                await connection.execute("rollback to try")
                assert scans == 0
                assert 0 < after - before < MAX_PAGES.get(path, 1200)  # `runs` alone has over 2,000
    finally:
        db.close()

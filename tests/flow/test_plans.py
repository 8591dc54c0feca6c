"""A long line at one key or queue makes the database read no more for any other."""

from uuid import uuid4

import pytest

from highway_engine.core.flow import Flow, Limit
from highway_engine.core.runs import RunInfo
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.store.database.pool import Database
from highway_engine.store.flow import reports
from highway_engine.store.runs.placement import place
from highway_engine.store.scheduling.claims import ClaimOrder, TenantLoad
from highway_engine.store.store import Store

CROWD = 10_000
FLOWS = {
    "job": Flow(concurrency=Limit(1, key="customer"), rate=Limit(1000, per=1)),
    "render": Flow(queue="gpu"),
}

# Copies of the waiting run $1, with no logs, as they are never to start.
COPY_WAITING_RUN = """
with copies as (
    insert into runs (
        id, tenant_id, workflow_name, definition_id, runtime, created_at, updated_at, due_at,
        queue, priority, is_gated, has_tickets
    )
    select (left($1::uuid::text, 24) || lpad(n::text, 12, '0'))::uuid, tenant_id, workflow_name,
        definition_id, runtime, created_at, updated_at, due_at - interval '1 minute',
        queue, priority, is_gated, has_tickets
    from runs, generate_series(1, $2) n where id = $1 returning id
)
insert into tickets (run_id, position, gate_id, kind, key_value, priority, state)
select id, position, gate_id, kind, key_value, priority, state
from copies, tickets where run_id = $1
"""

# Rows of tables and entries of indexes, also those that functions read.
ROWS_READ = """
select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
where relnamespace = 'public'::regnamespace
"""


@pytest.mark.parametrize("is_analyzed", [False, True])
async def test_other_keys_and_queues_read_none_of_a_long_line(
    database_url, monkeypatch, is_analyzed
):
    rows_read = []

    async def counting_fetch(self, sql, *args):
        async with self.transaction() as connection:
            before = await connection.fetchval(ROWS_READ)
            rows = await connection.fetch(sql, *args)
            rows_read.append((await connection.fetchval(ROWS_READ) - before, sql))
            return rows

    async with Store.open(database_url, str) as store:
        await store.db.fetch("insert into tenants (id) values ('acme')")
        worker = await store.db.fetchval(
            "insert into workers (name, runtime, uses_lock) values ('w', 'native', false) "
            "returning id"
        )
        descriptions = [WorkflowDescription(name) for name in FLOWS]
        await store.definitions.announce_python_workflows(descriptions, FLOWS)

        async def submit(name, customer=None):
            run, inputs = RunInfo(str(uuid4()), "acme", name), {"customer": customer}
            await store.creator.create(
                run, inputs, "native", place(run, inputs, FLOWS[name], None, 0)
            )
            return run.id

        async def claim(order):
            while await store.db.fetchval("select open_gates($1)", store.clock.now()):
                await store.db.fetch("select due_at from next_gate_time")
            arguments = worker, "native", list(FLOWS), store.clock.now(), 10, order, TenantLoad({})
            return [claim.run.id for claim in await store.claims.claim(*arguments)]

        holder, second = await submit("job", "crowd"), await submit("job", "crowd")
        assert await claim(ClaimOrder.OLDEST) == [holder]
        for order in ClaimOrder:  # so that each plan is made while the tables are small
            await claim(order)
        for original in second, await submit("render"):
            await store.db.fetch(COPY_WAITING_RUN, original, CROWD)
        if is_analyzed:
            await store.db.fetch("analyze")

        monkeypatch.setattr(Database, "fetch", counting_fetch)
        for order in ClaimOrder.OLDEST, ClaimOrder.FAIR:
            await submit("job", "crowd")
            other = await submit("job", order.value)
            assert await claim(order) == [other]
        assert await claim(ClaimOrder.SUSPECT) == []
        await store.parking.park_stranded("native")
        assert (await store.flow.of_runs([second]))[second].waiting_for.reason == "concurrency"
        await store.db.fetch("update runs set ended_at = now() where id = $1", holder)
        assert await claim(ClaimOrder.OLDEST) == [second]

        monkeypatch.setattr(reports, "MOST_COUNTED", 40)
        report = await store.flow.of_tenant("acme", "native")
        assert [(q.name, q.waiting, q.running, q.has_more) for q in report.queues] == [
            ("default", 0, 4, False),
            ("gpu", 40, 0, True),
        ]
        crowd = report.limits[0].keys[0]
        assert (crowd.value, crowd.waiting, crowd.running, crowd.has_more) == ("crowd", 40, 1, True)

        monkeypatch.setattr(reports, "MOST_KEYS", 2)
        (limit,) = (await store.flow.of_tenant("acme", "native")).limits
        assert (len(limit.keys), limit.has_more) == (2, True)

    most, sql = max(rows_read)
    assert 0 < most < 200, sql

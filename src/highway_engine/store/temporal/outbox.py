"""The runs with events to send to Temporal. A client's write makes one due; a relay leases it."""

from datetime import datetime, timedelta

import msgspec

from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.queries import info_of

LEASE_SECONDS = 3

# Each run falls to one worker, which has a second to serve it with no lease, once for each length
# of its log. After that it takes a lease, and after two seconds any worker does. A lease is only a
# later due time, so one whose relay has died needs no clean-up.
_DUE = """
with share as materialized (
    select count(*) filter (where id < $2) as mine, greatest(count(*), 1) as parts
    from workers where runtime = $1
), leased as (
    update runs set due_at = clock_timestamp() + make_interval(secs => $7)
    where not exists (select from unhandled_restore) and id = any(array(
        select id from runs r, share where claim_at <= now() and runtime = $1 and id <> all($3)
            and (ended_at is not null or not is_gated)
            and (ended_at is not null or claim_at <= now() - interval '1 s' * case
                when abs(uuid_hash(id) % parts) = mine then 1 else 2 end)
        order by claim_at limit $6 for no key update of r skip locked
    ))
    returning *, true as is_leased
), new as (
    select r.*, false from runs r, share
    where claim_at <= now() and claim_at > now() - interval '1 s' and runtime = $1
        and id <> all($3) and abs(uuid_hash(id) % parts) = mine
        and ended_at is null and not is_gated
        and (relayed_seq > 0 or parent_id is null or has_tickets)
        and (id, last_seq) not in (select * from unnest($4::uuid[], $5::bigint[]))
        and not exists (select from unhandled_restore)
    order by claim_at limit $6 - (select count(*) from leased)
)
select id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    status, is_leased, due_at as until, relayed_seq, last_seq, now() - created_at as age,
    has_tickets,
    ended_at is not null and (
        select epoch is null from events where run_id = r.id and seq = r.last_seq
    ) as ended_from_outside
from (table leased union all table new) r
"""

# A write that came during the lease has moved the due time, and then the run stays due.
_RELEASE = """
update runs set relayed_seq = greatest(relayed_seq, $3),
    due_at = case when due_at = $2 then now() + $4::interval else due_at end
where id = $1 and (select set_lock_timeout())
"""

# The execution that has opened the run may do so again, however far its lost task got.
_OPEN = """
update runs r set relayed_seq = greatest(relayed_seq, 1), temporal_run_id = $4,
    due_at = case when relayed_seq > 0 then due_at when last_seq > 1 then now() end
where id = $1 and runtime = $2 and not is_gated and (select set_lock_timeout())
    and (temporal_run_id = $4
        or ended_at is null and (recorded_batch <= $3 or temporal_run_id = $5))
returning id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    replay_from, due_at is not null as is_due
"""

_INSTALLATION = """
insert into installation default values
on conflict (is_only) do update set is_only = true returning id::text
"""


class OutboxLease(msgspec.Struct):
    run: RunInfo
    status: Status
    is_leased: bool
    until: datetime
    relayed_seq: int
    last_seq: int
    age: timedelta
    has_tickets: bool
    ended_from_outside: bool


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def due(
        self,
        runtime: str,
        worker_id: int | None,
        excluded: list[str],
        tried: dict[str, int],
        limit: int,
    ) -> list[OutboxLease]:
        """`tried` has the `last_seq` at which each run was last served with no lease."""
        runs = excluded, list(tried), list(tried.values())
        rows = await self._db.fetch(_DUE, runtime, worker_id, *runs, limit, LEASE_SECONDS)
        return [msgspec.convert({**row, "run": info_of(row)}, OutboxLease) for row in rows]

    async def release(
        self, lease: OutboxLease, relayed_seq: int, again_in: timedelta | None
    ) -> None:
        arguments = lease.run.id, lease.until, relayed_seq, again_in
        await when_unlocked(lease.run.id, self._db.fetch, _RELEASE, *arguments)

    async def open(
        self, run_id: str, runtime: str, batch: int, execution: str | None, previous: str | None
    ) -> tuple[RunInfo, int, bool] | None:
        """A run, the seq of its last snapshot, and whether it is due.

        The workflow has recorded up to `batch`, and its `execution` continues `previous`. None if
        the run has ended, is gated or on another runtime, or has got further with another
        execution.
        """
        arguments = run_id, runtime, batch, execution, previous
        row = await when_unlocked(run_id, self._db.fetchrow, _OPEN, *arguments)
        return None if row is None else (info_of(row), row["replay_from"], row["is_due"])

    async def is_unopened(self, run_id: str) -> bool:
        sql = "select relayed_seq = 0 from runs where id = $1"
        return bool(await self._db.fetchval(sql, run_id))

    async def installation_id(self) -> str:
        return str(await self._db.fetchval(_INSTALLATION))

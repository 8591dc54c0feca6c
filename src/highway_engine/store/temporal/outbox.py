"""The runs with events to send to Temporal. A client's write makes one due; a relay leases it."""

from datetime import datetime, timedelta

import msgspec

from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.queries import info_of

LEASE_SECONDS = 3

# A lease is only a later due time, so one whose relay has died needs no clean-up.
_LEASE = """
update runs r set due_at = clock_timestamp() + make_interval(secs => $4)
where not exists (select from unhandled_restore) and id = any(array(
    select id from runs where claim_at <= now() and runtime = $1 and id <> all($2)
    order by claim_at limit $3 for no key update skip locked
))
returning id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    status, due_at as until, relayed_seq, last_seq, now() - created_at as age,
    ended_at is not null and (
        select epoch is null from events where run_id = r.id and seq = r.last_seq
    ) as ended_from_outside
"""

# A write that came during the lease has moved the due time, and then the run stays due.
_RELEASE = """
update runs set relayed_seq = greatest(relayed_seq, $3),
    due_at = case when due_at = $2 then now() + $4::interval else due_at end
where id = $1 and (select set_lock_timeout())
"""

_OPEN = """
update runs r set relayed_seq = greatest(relayed_seq, 1),
    due_at = case when relayed_seq = 0 and last_seq > 1 then now() else due_at end
where id = $1 and runtime = $2 and ended_at is null and recorded_batch <= $3
    and (select set_lock_timeout())
returning id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    replay_from
"""

_INSTALLATION = """
insert into installation default values
on conflict (is_only) do update set is_only = true returning id::text
"""


class OutboxLease(msgspec.Struct):
    run: RunInfo
    status: Status
    until: datetime
    relayed_seq: int
    last_seq: int
    age: timedelta
    ended_from_outside: bool


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def lease(self, runtime: str, excluded: list[str], limit: int) -> list[OutboxLease]:
        rows = await self._db.fetch(_LEASE, runtime, excluded, limit, LEASE_SECONDS)
        return [msgspec.convert({**row, "run": info_of(row)}, OutboxLease) for row in rows]

    async def release(
        self, lease: OutboxLease, relayed_seq: int, again_in: timedelta | None
    ) -> None:
        arguments = lease.run.id, lease.until, relayed_seq, again_in
        await when_unlocked(lease.run.id, self._db.fetch, _RELEASE, *arguments)

    async def open(self, run_id: str, runtime: str, batch: int) -> tuple[RunInfo, int] | None:
        """A run and the seq of its last snapshot, for a workflow that has recorded up to `batch`.

        None if the run has ended, is on another runtime, or has recorded a later batch.
        """
        row = await when_unlocked(run_id, self._db.fetchrow, _OPEN, run_id, runtime, batch)
        return None if row is None else (info_of(row), row["replay_from"])

    async def is_unopened(self, run_id: str) -> bool:
        sql = "select relayed_seq = 0 from runs where id = $1"
        return bool(await self._db.fetchval(sql, run_id))

    async def installation_id(self) -> str:
        return str(await self._db.fetchval(_INSTALLATION))

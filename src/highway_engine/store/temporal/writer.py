"""Writing the log of a run that Temporal executes.

Such a run has no owner, and any activity may run twice or outlive its time. So each append is made
idempotent: a batch by its number, and a step's event by its key.
"""

from contextlib import suppress
from functools import partial

import asyncpg

from highway_engine.core.events import LogEvent, SnapshotTaken, StepStarted, WorkflowResumed
from highway_engine.core.runs import FINAL_STATUSES, RunInfo, Status
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import locked_runs
from highway_engine.store.database.pool import Database
from highway_engine.store.log.reader import LogReader
from highway_engine.store.log.writer import Append, LogWriter

# It takes its batch and inserts its events as the native runtime's statement in `log/writer.py`
# does. They are separate so that neither runtime pays for the other's conditions on each commit.
# A run that ends becomes due, so that the relay tells its parent and cancels its children.
_APPEND = """
with accepted as (
    update runs r set
        last_seq = r.last_seq + a.count,
        recorded_batch = coalesce(a.batch, r.recorded_batch),
        status = case
            when r.status = 'paused' and a.ends is not true then r.status
            else coalesce(a.status, r.status) end,
        current_step = case when a.batch is null then r.current_step else a.current_step end,
        updated_at = case when a.count = 0 then r.updated_at else a.at end,
        previous_at = r.updated_at,
        ended_at = case when a.ends then a.at end,
        due_at = case when a.ends then now() else r.due_at end,
        replay_from = case when a.is_snapshot then r.last_seq + a.count else r.replay_from end,
        queued = r.queued + coalesce(a.queued, 0)
    from (
        select *, last - first + 1 as count, ($5::timestamptz[])[last] as at
        from json_to_recordset($1) as (
            run_id uuid, first int, last int, key text, status text, queued int, fencing_token int,
            seen_seq bigint, seen_at timestamptz, current_step text, batch bigint, unless_key text,
            unless_status text, ends bool, is_snapshot bool
        ) limit $2
    ) a
    where r.id = a.run_id and r.ended_at is null and r.status is distinct from a.unless_status
        and (select set_lock_timeout())
        and (a.seen_at is null or a.seen_at = r.updated_at
            or a.seen_at = (select at from events where run_id = r.id and seq = a.seen_seq))
        and (a.batch is null or r.recorded_batch < a.batch)
        and not exists (select from events where run_id = r.id and key = a.key)
        and not exists (select from events where run_id = r.id and key = a.unless_key)
    returning r.id, r.last_seq, r.previous_at,
        a.seen_at, a.fencing_token, a.key, a.ends, a.is_snapshot, a.first, a.last, a.count
), written as (
    insert into events (run_id, epoch, key, seq, type, name, at, payload)
    select id, fencing_token, key, generate_series(last_seq - count + 1, last_seq),
        unnest(($3::text[])[first:last]), unnest(($4::text[])[first:last]),
        unnest(($5::timestamptz[])[first:last]), unnest(($6::json[])[first:last])
    from accepted
), unused_payloads as (
    delete from parcels where run_id = any(array(select id from accepted where is_snapshot or ends))
)
select id::text, last_seq, ends is true as needs_worker,
    nullif(previous_at, seen_at) as previous_at,
    case when row_number() over () = 1 then pg_postmaster_start_time() end as server
from accepted
"""

_IS_BLOCKED_BY_PARKING = "select status = 'parked' and recorded_batch < $2 from runs where id = $1"

_IS_UNDER_WAY = """
select exists (select from workers where id = $3)
    and exists (select from runs where id = $1 and ended_at is null)
    and not exists (select from events where run_id = $1 and key = $2)
"""


class TemporalAppend(Append, gc=False):
    batch: int | None = None
    """Refuse if this batch or a later one is written."""
    unless_key: str | None = None
    unless_status: Status | None = None
    ends: bool = False
    is_snapshot: bool = False


class TemporalLogWriter:
    def __init__(self, db: Database, log: LogWriter, events: LogReader) -> None:
        self._db = db
        self._log = log
        self._events = events
        self.commits = GroupCommit(self._commit_batch, partial(locked_runs, db))

    async def write_batch(self, append: TemporalAppend, worker: str) -> None:
        """A batch from a parked run's workflow shows that it has recovered, so resume it first."""
        if append.status is not Status.PARKED:
            append.unless_status = Status.PARKED
        while not await self._accepted(append):
            if not await self._db.fetchval(_IS_BLOCKED_BY_PARKING, append.run_id, append.batch):
                return
            resumed = [LogEvent.new(WorkflowResumed(worker))]
            resume = Append(append.run_id, append.tenant_id, resumed, status=Status.RUNNING)
            resume.only_if = "parked"
            await self._log.append(resume)

    async def put(
        self, run: RunInfo, key: str, event: LogEvent, after: LogEvent | None = None
    ) -> LogEvent | None:
        """Add an event once per key. Returns the event that has the key, which may be another.

        None if there is neither, because the run has ended, a pause blocks the step, or the log has
        lost `after`.
        """
        blocked_by = Status.PAUSED if event.type == StepStarted.type else None
        append = TemporalAppend(run.id, run.tenant_id, [event], key=key, unless_status=blocked_by)
        if after:
            append.seen_seq, append.seen_at = after.seq, after.at
        if await self._accepted(append):
            return event
        stored = await self._events.with_key(run.id, key)
        if stored and (stored.at, stored.data) == (event.at, event.data):  # only the reply was lost
            event.seq = stored.seq
            return event
        return stored

    async def put_before(self, run: RunInfo, last_key: str, key: str, event: LogEvent) -> bool:
        """Add an event once per key, unless the log has `last_key`."""
        append = TemporalAppend(run.id, run.tenant_id, [event], key=key, unless_key=last_key)
        return await self._accepted(append) or await self._events.with_key(run.id, key) is not None

    async def is_under_way(self, run_id: str, end_key: str, worker_id: int | None) -> bool:
        """Whether an attempt has yet to end, and the worker that began it is still alive."""
        return bool(await self._db.fetchval(_IS_UNDER_WAY, run_id, end_key, worker_id))

    async def _accepted(self, append: TemporalAppend) -> bool:
        append.fencing_token, append.ends = 0, append.status in FINAL_STATUSES
        append.is_snapshot = any(e.type == SnapshotTaken.type for e in append.events[-1:])
        with suppress(asyncpg.UniqueViolationError):  # another process won with the same key
            return await self.commits.submit(append)
        return False

    async def _commit_batch(self, batch: list[TemporalAppend]) -> list[bool]:
        return [bool(result) for result in await self._log.commit(_APPEND, batch)]
